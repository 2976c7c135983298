//! The values of the built-in functions.

use super::atoms::Mode;
use super::bytes::MAX_PARTS;
use super::labels::Label;
use super::meaning::Meaning;
use super::terms::{FALSE, TRUE, Term};
use super::values::{Form, Key, PublicKey, Value};
use crate::resolve::BuiltIn;
use crate::syntax::ast::NameTypeKind;

impl<'a> Meaning<'a> {
    pub fn contents(self, values: &[Value<'a>]) -> Label {
        values.iter().fold(Label::default(), |label, value| {
            label.join(self.terms, &value.contents)
        })
    }

    /// A result whose contents and length may depend on all of `values`.
    pub fn opaque(self, term: Term, values: &[Value<'a>]) -> Value<'a> {
        self.terms.value(
            term,
            Form::Data {
                contents: self.contents(values),
                length: self.contents(values),
            },
        )
    }

    /// A result whose length depends only on the lengths of `values`.
    fn combined(self, term: Term, values: &[Value<'a>]) -> Value<'a> {
        let length = values.iter().fold(Label::default(), |label, value| {
            label.join(self.terms, &value.length)
        });
        self.terms.value(
            term,
            Form::Data {
                contents: self.contents(values),
                length,
            },
        )
    }

    /// Variants are chosen by public branches, so the tag of a true enum is public.
    pub fn variant_test(self, value: &Value<'a>, answer: Term) -> Value<'a> {
        let terms = self.terms;
        let mut label = Label::default();
        label.include(
            terms,
            value.is(terms, |form| !matches!(form, Form::Enum { .. })),
            &value.contents,
        );
        terms.data(terms.boolean(answer), label)
    }

    pub fn built_in(self, function: BuiltIn, values: &[Value<'a>], mode: Mode<'_>) -> Value<'a> {
        let terms = self.terms;
        let term = |position: usize| values[position].term;
        let fixed_size = |term| terms.data(term, self.contents(values));
        let boolean = |formula| fixed_size(terms.boolean(formula));
        let is_code = matches!(mode, Mode::Code(_));
        // Proofs count without bound, and running code saturates. For sums and products
        // of natural numbers, to do so at the last step is to do so at each.
        let integer = |position| match terms.number_of(term(position)) {
            held if is_code => terms.unsaturated(held),
            exact => exact,
        };
        let number = |exact| {
            fixed_size(terms.number(if is_code {
                terms.saturated(exact)
            } else {
                exact
            }))
        };
        match function {
            BuiltIn::Unit | BuiltIn::BothLemmas => terms.unit(),
            BuiltIn::True => boolean(TRUE),
            BuiltIn::False => boolean(FALSE),
            BuiltIn::Zero => terms.public(terms.number(terms.integer(0))),
            BuiltIn::Some if values[0].is_erased() => {
                terms.option(Some(terms.data(term(0), Label::ghost())))
            }
            BuiltIn::Some | BuiltIn::None => terms.option(values.first().cloned()),
            BuiltIn::IsSome => self.variant_test(&values[0], terms.is_variant(term(0), 0)),
            BuiltIn::IsNone => {
                self.variant_test(&values[0], terms.not(terms.is_variant(term(0), 0)))
            }
            BuiltIn::CheckNonce if is_code => self.check_nonce(&values[0], &values[1]),
            BuiltIn::Equal if is_code => boolean(terms.compared(term(0), term(1))),
            BuiltIn::Equal | BuiltIn::CheckNonce => boolean(terms.equal(term(0), term(1))),
            BuiltIn::And => boolean(terms.and([terms.is_true(term(0)), terms.is_true(term(1))])),
            BuiltIn::Not => boolean(terms.not(terms.is_true(term(0)))),
            BuiltIn::IsGroupElement => boolean(terms.in_group(term(0))),
            BuiltIn::Length => {
                terms.data(terms.number(terms.size(term(0))), values[0].length.clone())
            }
            BuiltIn::Plus => number(terms.sum(integer(0), integer(1))),
            BuiltIn::Times => number(terms.product(integer(0), integer(1))),
            BuiltIn::CipherLength | BuiltIn::PkCipherLength => {
                number(terms.sum(integer(0), terms.integer(self.formats.overhead(function))))
            }
            BuiltIn::Hash => fixed_size(terms.bytes("crh", [term(0)])),
            BuiltIn::Xor => self.combined(terms.bytes("exclusive-or", [term(0), term(1)]), values),
            BuiltIn::Concat => {
                let whole = terms.concatenation([term(0), term(1)]);
                let parts: Vec<_> = values.iter().flat_map(parts).collect();
                if parts.len() > MAX_PARTS {
                    self.combined(whole, values)
                } else {
                    terms.value(whole, Form::Concatenation(parts))
                }
            }
            BuiltIn::DhPublic => self.public_half(PublicKey::Dh, &values[0]),
            BuiltIn::VerifyKey => self.public_half(PublicKey::Verify, &values[0]),
            BuiltIn::EncryptKey => self.public_half(PublicKey::Encrypt, &values[0]),
            BuiltIn::DhCombine => self.dh_combine(values),
            BuiltIn::Operator(operator) => self.operator(operator, values),
        }
    }

    fn public_half(self, kind: PublicKey, secret: &Value<'a>) -> Value<'a> {
        let half = |form: &Form<'a>| match form {
            Form::Name(key) if kind.belongs_to(self.kind(key.ty)) => {
                Form::PublicKey(kind, key.clone())
            }
            _ => Form::Data {
                contents: secret.contents.clone(),
                length: Label::default(),
            },
        };
        let forms = secret
            .forms
            .iter()
            .map(|(condition, form)| (*condition, half(form)))
            .collect();
        self.terms.value_of(kind.of(self.terms, secret.term), forms)
    }

    fn dh_combine(self, values: &[Value<'a>]) -> Value<'a> {
        let terms = self.terms;
        let (point, exponent) = (&values[0], &values[1]);
        let mut forms = Vec::new();
        for (guard, form) in &exponent.forms {
            let key = match form {
                Form::Name(key) if PublicKey::Dh.belongs_to(self.kind(key.ty)) => key,
                _ => {
                    forms.push((
                        *guard,
                        Form::Data {
                            contents: self.contents(values),
                            length: Label::default(),
                        },
                    ));
                    continue;
                }
            };
            forms.extend(
                point
                    .forms_when(terms, *guard)
                    .into_iter()
                    .map(|(condition, form)| match form {
                        Form::PublicKey(PublicKey::Dh, theirs) => {
                            (condition, Form::SharedSecret(theirs.term, key.term))
                        }
                        _ => (
                            condition,
                            Form::Combined {
                                point: point.clone(),
                                exponent: key.term,
                            },
                        ),
                    }),
            );
        }
        terms.value_of(terms.bytes("dh", [point.term, exponent.term]), forms)
    }

    /// Comparing with a nonce reveals nothing of it, because a value that does
    /// not depend on the nonce equals it only by luck.
    fn check_nonce(self, a: &Value<'a>, b: &Value<'a>) -> Value<'a> {
        let terms = self.terms;
        let mut label = Label::default();
        let mut equal = vec![terms.equal(a.term, b.term)];
        for (own, other) in [(a, b), (b, a)] {
            let other_is_name = other.is(
                terms,
                |form| matches!(form, Form::Name(key) if self.is_unguessable(key)),
            );
            let mut hidden = Vec::new();
            for (condition, form) in &own.forms {
                if let Form::Name(key) = form
                    && self.is_unguessable(key)
                {
                    let is_nonce = if let NameTypeKind::Nonce(_) = self.kind(key.ty) {
                        TRUE
                    } else {
                        other_is_name
                    };
                    hidden.push(terms.and([*condition, is_nonce]));
                    equal.push(terms.implies(
                        *condition,
                        terms.or([
                            other_is_name,
                            Label::of(key.term).flows(terms, &other.contents),
                        ]),
                    ));
                }
            }
            label.include(terms, terms.not(terms.or(hidden)), &own.contents);
        }
        terms.data(terms.boolean(terms.and(equal)), label)
    }

    /// Declared names are, by their declaration's check. A derived one may be short.
    fn is_unguessable(self, key: &Key<'a>) -> bool {
        self.terms.short_derivation(key.term).is_none()
    }
}

/// The operands of a concatenation, or the value itself.
pub(super) fn parts<'a>(value: &Value<'a>) -> Vec<Value<'a>> {
    match value.forms.as_slice() {
        [(_, Form::Concatenation(parts))] => parts.clone(),
        _ => vec![value.clone()],
    }
}
