//! Taking values apart with `case` and `parse`.
//!
//! A value that has the type keeps what is known of its parts. Any other is
//! read as bytes, and its parts get its label and the lengths that were checked.

use super::context::{Checked, Checker};
use super::goals::Goals;
use super::routines::{BRANCH_HINT, Expected};
use super::terms::{FALSE, Sort, TRUE, Term};
use super::values::{Form, Scope, Value};
use crate::diagnostic::Diagnostic;
use crate::resolve::TypeItem;
use crate::syntax::ast::{self, Atom, AtomKind, Expr, ExprKind, Ident, Operation};

impl<'a> Checker<'a> {
    pub fn case(
        &mut self,
        scrutinee: &'a Expr,
        arms: &'a [ast::Arm],
        otherwise: Option<&'a Expr>,
        scope: &Scope<'a>,
        expected: Option<&Expected<'a>>,
    ) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.meaning, self.terms);
        let value = self.expr(scrutinee, scope, None)?;
        if otherwise.is_none() {
            self.require_stated_corruption(scrutinee, scope)?;
        }
        let enumeration = meaning.items.enum_of(arms);
        let payloads_of = |form: &Form<'a>| match form {
            Form::Enum {
                declaration,
                payloads,
                ..
            } if declaration.map(std::ptr::from_ref) == enumeration.map(std::ptr::from_ref) => {
                Some(payloads.clone())
            }
            _ => None,
        };
        let is_bytes = value.is(terms, |form| payloads_of(form).is_none());
        let mut goals = value
            .contents
            .must_be_public(terms, "a branch", BRANCH_HINT);
        if otherwise.is_none() {
            goals.add(
                FALSE,
                "this may be malformed, and the `case` has no `otherwise`",
                "write `case x as T { .. otherwise => .. }`",
            );
        }
        self.require(scrutinee.span, goals.when(terms, is_bytes))?;

        let malformed = if otherwise.is_some() {
            terms.fresh("malformed", Sort::Bool)
        } else {
            FALSE
        };
        let lengths = enumeration
            .map(|item| meaning.wire_lengths(item.variants.iter().map(|(_, ty)| ty.as_ref())));
        let mut branches = Vec::new();
        for arm in arms {
            let position = match enumeration {
                Some(enumeration) => enumeration
                    .variants
                    .iter()
                    .take_while(|(name, _)| name.text != arm.variant.text)
                    .count(),
                None => usize::from(arm.variant.text == "None"),
            };
            let is_variant = match (enumeration, position) {
                (None, 1) => terms.not(terms.is_variant(value.term, 0)),
                _ => terms.is_variant(value.term, position),
            };
            branches.push(self.branch(
                terms.and([is_variant, terms.not(malformed)]),
                |checker| {
                    let Some(binder) = &arm.binder else {
                        return checker.expr(&arm.body, scope, expected);
                    };
                    let mut cases: Vec<_> = value
                        .forms
                        .iter()
                        .filter_map(|(condition, form)| {
                            Some((*condition, payloads_of(form)?[position].clone()?))
                        })
                        .collect();
                    if is_bytes != FALSE {
                        let bytes = terms.bytes("payload", [value.term]);
                        let is_ghost = enumeration
                            .and_then(|item| item.variants[position].1.as_ref())
                            .is_some_and(|ty| meaning.is_ghost(ty));
                        if let Some(length) = lengths.as_ref().and_then(|lengths| lengths[position])
                        {
                            checker.prover.learn(
                                terms.implies(
                                    is_bytes,
                                    terms.has_size(bytes, terms.integer(length)),
                                ),
                            );
                        }
                        cases.push((
                            is_bytes,
                            if is_ghost {
                                terms.ghost(bytes)
                            } else {
                                terms.public(bytes)
                            },
                        ));
                    }
                    let payload = checker.accept(terms.choice(&binder.text, &cases));
                    checker.expr(&arm.body, &scope.with(binder, payload), expected)
                },
            )?);
        }
        if let Some(otherwise) = otherwise {
            branches.push(self.branch(malformed, |checker| {
                checker.expr(otherwise, scope, expected)
            })?);
        }
        Ok(self.rejoin(&branches))
    }

    /// Owl has the programmer say that `adec(get(k), ..)` has two types, one for each
    /// state of `k`. The checker could do without, but the program would not be Owl.
    fn require_stated_corruption(&mut self, scrutinee: &'a Expr, scope: &Scope<'a>) -> Checked<()> {
        if self.splits == 0
            && let ExprKind::Crypto(Operation::Decrypt, arguments) = &*scrutinee.kind
            && let AtomKind::Get(name) = &*arguments[0].kind
        {
            let key = self.meaning.name(name, scope)?.term;
            if !self.is_evident(self.terms.secret(key))?
                && !self.is_evident(self.terms.corrupt(key))?
            {
                let name = self.meaning.brief(name.span);
                let message =
                    format!("the type of this decryption depends on whether `{name}` is corrupt");
                return Err(Diagnostic::new(
                    scrutinee.span,
                    message,
                    format!("write `corr_case {name} in` before the `case`"),
                )
                .into());
            }
        }
        Ok(())
    }

    /// The scope with the fields bound, and what holds of them if parsing succeeds.
    pub fn parse(
        &mut self,
        atom: &'a Atom,
        ty: &'a ast::Type,
        binders: &'a [Ident],
        has_otherwise: bool,
        scope: &Scope<'a>,
    ) -> Checked<(Scope<'a>, Term)> {
        let (meaning, terms) = (self.meaning, self.terms);
        let value = self.atom(atom, scope)?;
        let Some(TypeItem::Struct(structure)) = meaning.items.type_item(ty) else {
            unreachable!("resolution lets only a struct be parsed");
        };
        let mut cases: Vec<(Term, Vec<Value<'a>>)> = Vec::new();
        let mut typed = Goals::default();
        for (condition, form) in &value.forms {
            match form {
                Form::Struct {
                    declaration,
                    indices: Some(_),
                    fields,
                } if std::ptr::eq(*declaration, structure) => {
                    cases.push((*condition, fields.clone()))
                }
                // One that was built here splits into the same fields only if it has its type.
                Form::Struct {
                    declaration,
                    indices: None,
                    fields,
                } if std::ptr::eq(*declaration, structure) => {
                    let goals =
                        meaning.demand(&terms.value(value.term, form.clone()), ty, scope)?;
                    cases.push((
                        terms.and([*condition, goals.formula(terms)]),
                        fields.clone(),
                    ));
                    typed.extend(goals.when(terms, *condition));
                }
                _ => typed.add(
                    terms.not(*condition),
                    "this may be malformed, and the `parse` has no `otherwise`",
                    "add `otherwise` and what to do then",
                ),
            }
        }
        let mut facts = Vec::new();
        let is_bytes = terms.not(terms.or(cases.iter().map(|&(condition, _)| condition)));
        if !has_otherwise {
            self.require(atom.span, typed)?;
        } else if !typed.0.is_empty() {
            // Parsing looks at the length, and at the contents only to match a constant or find an end.
            let inspected = if meaning.has_delimiter(structure)
                || structure
                    .fields
                    .iter()
                    .any(|field| meaning.formats.constant(&field.ty).is_some())
            {
                &value.contents
            } else {
                &value.length
            };
            self.require(
                atom.span,
                inspected
                    .must_be_public(terms, "a branch", BRANCH_HINT)
                    .when(terms, is_bytes),
            )?;
            let (fields, fact) = self.wire_fields(&value, structure);
            facts.push(terms.implies(is_bytes, fact));
            cases.push((is_bytes, fields));
        }
        let mut scope = scope.clone();
        for (position, binder) in binders.iter().enumerate() {
            let field: Vec<_> = cases
                .iter()
                .map(|(condition, fields)| (*condition, fields[position].clone()))
                .collect();
            let (field, fact) = terms.choice(&binder.text, &field);
            scope = scope.with(binder, field);
            facts.push(fact);
        }
        Ok((scope, terms.and(facts)))
    }

    fn wire_fields(&self, bytes: &Value<'a>, structure: &'a ast::Struct) -> (Vec<Value<'a>>, Term) {
        let (meaning, terms) = (self.meaning, self.terms);
        let lengths = meaning.wire_lengths(structure.fields.iter().map(|field| Some(&field.ty)));
        // Only the last field on the wire can take what is left. Otherwise, unless the bytes
        // themselves say where the fields end, nothing is known of the cuts.
        let on_the_wire = structure
            .fields
            .iter()
            .zip(&lengths)
            .filter(|(field, _)| !meaning.is_ghost(&field.ty));
        let has_cuts = on_the_wire
            .rev()
            .skip(1)
            .all(|(_, length)| length.is_some());
        let has_delimiter = meaning.has_delimiter(structure);
        let (mut fields, mut facts) = (Vec::new(), Vec::new());
        for (field, length) in structure.fields.iter().zip(lengths) {
            let term = terms.fresh(&field.name.text, Sort::Bytes);
            if meaning.is_ghost(&field.ty) {
                fields.push(terms.ghost(term));
                continue;
            }
            facts.extend(length.map(|length| terms.has_size(term, terms.integer(length))));
            facts.extend(
                meaning
                    .formats
                    .constant(&field.ty)
                    .map(|constant| terms.equal(term, terms.literal(&constant))),
            );
            let length = if has_cuts && !has_delimiter {
                &bytes.length
            } else {
                &bytes.contents
            };
            fields.push(terms.value(
                term,
                Form::Data {
                    contents: bytes.contents.clone(),
                    length: length.clone(),
                },
            ));
        }
        facts.push(terms.equal(bytes.term, meaning.wire_form(&fields)));
        (
            fields,
            if has_cuts || has_delimiter {
                terms.and(facts)
            } else {
                TRUE
            },
        )
    }
}
