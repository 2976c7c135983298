//! The meaning of names, labels and propositions, as terms.
//!
//! [`Meaning`] never asks the solver and learns nothing, so all of it may run
//! under a quantifier.

use std::cell::Cell;

use super::atoms::Mode;
use super::labels::Label;
use super::terms::{FALSE, Sort, TRUE, Term, Terms};
use super::values::{Form, Index, Key, PublicKey, Scope, Value};
use crate::concrete::formats::Formats;
use crate::diagnostic::{Result, Sources, Span, refuse};
use crate::resolve::Items;
use crate::syntax::ast::{
    self, Connective, Domain, Ident, LabelKind, NameDefinition, NameKind, NameTypeKind, PropKind,
};

#[derive(Clone, Copy)]
pub(super) struct Meaning<'a> {
    pub terms: &'a Terms,
    pub items: &'a Items<'a>,
    /// Lengths are those of the generated code.
    pub formats: Formats<'a>,
    pub sources: &'a Sources,
    /// How many steps this job has taken.
    pub steps: &'a Cell<usize>,
}

/// Bounds the parts of the program that one job visits, and the terms that it makes.
/// Resolution bounds each declaration, but uses of them can multiply, and the solver
/// is given every term. WireGuard's largest routine takes about 5,000.
const MAX_STEPS: usize = 200_000;

/// How to make the unknowns of a binder: [`Terms::fresh`] or [`Terms::bound`].
pub(super) type Unknown = fn(&Terms, &str, Sort) -> Term;

impl<'a> Meaning<'a> {
    /// Counts the visit of one part of the program.
    pub fn spend_step(self, span: Span) -> Result<()> {
        self.steps.set(self.steps.get() + 1);
        if self.steps.get() + self.terms.next().0 <= MAX_STEPS {
            return Ok(());
        }
        let hint = format!(
            "one routine may take {MAX_STEPS} steps: split it, or simplify the types that it uses"
        );
        refuse(span, "the check grows too large here", hint)
    }

    pub fn term(self, atom: &'a ast::Atom, scope: &Scope<'a>) -> Result<Term> {
        Ok(self.atom(atom, scope, Mode::Ghost)?.term)
    }

    pub fn all_terms(self, atoms: &'a [ast::Atom], scope: &Scope<'a>) -> Result<Vec<Term>> {
        atoms.iter().map(|atom| self.term(atom, scope)).collect()
    }

    /// Extends `scope` with an unknown for each binder, and returns the unknowns.
    pub fn bind(
        self,
        scope: &Scope<'a>,
        binders: impl IntoIterator<Item = (&'a Ident, Domain)>,
        unknown: Unknown,
    ) -> (Scope<'a>, Vec<Term>) {
        let (mut scope, mut unknowns) = (scope.clone(), Vec::new());
        for (name, domain) in binders {
            let term = unknown(
                self.terms,
                &name.text,
                if domain == Domain::Index {
                    Sort::Index
                } else {
                    Sort::Bytes
                },
            );
            scope = match domain {
                Domain::Index => scope.with_index(name, Index { term, kind: None }),
                Domain::Bytes => scope.with(name, self.terms.ghost(term)),
            };
            unknowns.push(term);
        }
        (scope, unknowns)
    }

    /// The scope of a declaration with any indices and any arguments.
    pub fn generic(
        self,
        indices: impl IntoIterator<Item = &'a Ident>,
        parameters: &'a [Ident],
        unknown: Unknown,
    ) -> (Scope<'a>, Vec<Term>) {
        let indices = indices.into_iter().map(|index| (index, Domain::Index));
        self.bind(
            &Scope::default(),
            indices.chain(parameters.iter().map(|name| (name, Domain::Bytes))),
            unknown,
        )
    }

    /// The scope inside the declaration `head`, for its use `used` with `arguments`.
    pub fn enter(
        self,
        head: &'a ast::Indexed,
        parameters: &'a [Ident],
        used: &ast::Indexed,
        arguments: &'a [ast::Atom],
        scope: &Scope<'a>,
    ) -> Result<Scope<'a>> {
        let inner = scope.enter(head.indices.iter(), used.indices.iter());
        let pairs = parameters.iter().zip(self.all_terms(arguments, scope)?);
        Ok(pairs.fold(inner, |inner, (parameter, term)| {
            inner.with(parameter, self.terms.ghost(term))
        }))
    }

    /// A name behind any aliases, with the scope that it is written in.
    pub fn unalias(
        self,
        name: &'a ast::Name,
        scope: &Scope<'a>,
    ) -> Result<(&'a ast::Name, Scope<'a>)> {
        if let NameKind::Declared(used, arguments) = &*name.kind
            && let declared = self.items.names[used.name.text.as_str()]
            && let NameDefinition::Alias { parameters, target } = &declared.definition
        {
            return self.unalias(
                target,
                &self.enter(&declared.head, parameters, used, arguments, scope)?,
            );
        }
        Ok((name, scope.clone()))
    }

    pub fn name(self, name: &'a ast::Name, scope: &Scope<'a>) -> Result<Value<'a>> {
        let (name, scope) = self.unalias(name, scope)?;
        let key = match &*name.kind {
            NameKind::Derived(slice, ty, inputs) => Key {
                term: self.derived(slice, &self.all_terms(inputs, &scope)?)?,
                ty,
                scope,
            },
            NameKind::Declared(used, _) => {
                let declared = self.items.names[used.name.text.as_str()];
                let term = self.terms.declared(
                    "name",
                    &used.name.text,
                    scope.indices(used.indices.iter()),
                    Sort::Bytes,
                );
                let NameDefinition::Base { ty, .. } = &declared.definition else {
                    return Ok(self.terms.data(term, Label::of(term)));
                };
                Key {
                    term,
                    ty,
                    scope: scope.enter(declared.head.indices.iter(), used.indices.iter()),
                }
            }
        };
        Ok(self.terms.value(key.term, Form::Name(key)))
    }

    /// A name that must be of the kind that `accepts` picks, which is called `what`.
    pub fn key(
        self,
        name: &'a ast::Name,
        scope: &Scope<'a>,
        what: &str,
        accepts: impl Fn(&NameTypeKind) -> bool,
    ) -> Result<Key<'a>> {
        match self.name(name, scope)?.forms.as_slice() {
            [(_, Form::Name(key))] if accepts(self.kind(key.ty)) => Ok(key.clone()),
            _ => refuse(
                name.span,
                format!("`{}` is not {what}", self.sources.quote(name.span)),
                "use a name of that name type",
            ),
        }
    }

    /// A name that has a public key of this kind.
    pub fn key_pair(
        self,
        public: PublicKey,
        name: &'a ast::Name,
        scope: &Scope<'a>,
    ) -> Result<Key<'a>> {
        let what = match public {
            PublicKey::Dh => "a `DH` name",
            PublicKey::Verify => "a `sigkey`",
            PublicKey::Encrypt => "a `pkekey`",
        };
        self.key(name, scope, what, |kind| public.belongs_to(kind))
    }

    /// One piece of a KDF's output, given salt, IKM and info.
    pub fn derived(self, slice: &ast::KdfSlice, inputs: &[Term]) -> Result<Term> {
        let lengths = slice
            .row
            .iter()
            .map(|name| self.formats.length_constant(name))
            .collect::<Result<Vec<_>>>()?;
        let place = [lengths[..slice.index].iter().sum(), lengths[slice.index]]
            .map(|bytes| self.terms.integer(bytes));
        let function = if slice.expands { "expand" } else { "kdf" };
        Ok(self.terms.bytes(function, [inputs, &place].concat()))
    }

    pub fn abstract_type(self, name: &Ident) -> Term {
        self.terms
            .declared("type", &name.text, Vec::new(), Sort::Bytes)
    }

    pub fn label(self, label: &'a ast::Label, scope: &Scope<'a>) -> Result<Label> {
        Ok(match &*label.kind {
            LabelKind::Static | LabelKind::Adversary => Label::default(),
            LabelKind::Top => Label::of(self.terms.bytes("top", [])),
            LabelKind::Name(name) => Label::of(self.name(name, scope)?.term),
            LabelKind::OfType(name) => Label::of(self.abstract_type(name)),
            LabelKind::Join(left, right) => self
                .label(left, scope)?
                .join(self.terms, &self.label(right, scope)?),
            LabelKind::JoinAll(index, inner) => {
                let (scope, variables) = self.bind(scope, [(index, Domain::Index)], Terms::bound);
                self.label(inner, &scope)?.over(self.terms, variables[0])
            }
        })
    }

    pub fn happened(
        self,
        routine: &Ident,
        mut indices: Vec<Term>,
        arguments: impl IntoIterator<Item = Term>,
    ) -> Term {
        indices.extend(arguments);
        self.terms
            .declared("happened", &routine.text, indices, Sort::Bool)
    }

    pub fn prop(self, prop: &'a ast::Prop, scope: &Scope<'a>) -> Result<Term> {
        let terms = self.terms;
        self.spend_step(prop.span)?;
        Ok(match &*prop.kind {
            PropKind::Constant(true) => TRUE,
            PropKind::Constant(false) => FALSE,
            PropKind::Not(inner) => terms.not(self.prop(inner, scope)?),
            PropKind::Binary(connective, left, right) => {
                let (left, right) = (self.prop(left, scope)?, self.prop(right, scope)?);
                match connective {
                    Connective::And => terms.and([left, right]),
                    Connective::Or => terms.or([left, right]),
                    Connective::Implies => terms.implies(left, right),
                    Connective::Iff => terms.equal(left, right),
                }
            }
            PropKind::Equal(left, right) => {
                terms.equal(self.term(left, scope)?, self.term(right, scope)?)
            }
            PropKind::IndexEqual(left, right) => {
                terms.equal(scope.index(left).term, scope.index(right).term)
            }
            PropKind::Flows(from, to) => self
                .label(from, scope)?
                .flows(terms, &self.label(to, scope)?),
            PropKind::Happened(used, arguments) => self.happened(
                &used.name,
                scope.indices(used.indices.iter()),
                self.all_terms(arguments, scope)?,
            ),
            PropKind::Quantified(quantifier, binders, body) => {
                let (scope, variables) = self.bind(
                    scope,
                    binders.iter().map(|(name, domain)| (name, *domain)),
                    Terms::bound,
                );
                terms.quantified(*quantifier, &variables, &[], self.prop(body, &scope)?)
            }
            PropKind::Let(name, value, body) => self.prop(
                body,
                &scope.with(name, self.atom(value, scope, Mode::Ghost)?),
            )?,
            PropKind::Apply(name, indices, arguments) => {
                let arguments =
                    [scope.indices(indices), self.all_terms(arguments, scope)?].concat();
                terms.declared("predicate", &name.text, arguments, Sort::Bool)
            }
            PropKind::Aad(name, value) => {
                let key = self.key(name, scope, "an `st_aead` key", |kind| {
                    matches!(kind, NameTypeKind::StAead(_))
                })?;
                self.allows_aad(&key, self.term(value, scope)?)?
            }
            PropKind::InOdh(inputs) => {
                let inputs = self.all_terms(inputs, scope)?;
                let mut cases = Vec::new();
                for row in self.odh_rows(inputs[0], inputs[2], Terms::bound)? {
                    let holds = terms.and([terms.equal(inputs[1], row.secret), row.row.condition]);
                    cases.push(terms.exists(&row.row.unknowns, holds));
                }
                terms.or(cases)
            }
            PropKind::HonestPkEnc(name, value) => {
                let key = self.key_pair(PublicKey::Encrypt, name, scope)?;
                terms.apply(
                    "honest-ciphertext",
                    [key.term, self.term(value, scope)?],
                    Sort::Bool,
                )
            }
        })
    }
}
