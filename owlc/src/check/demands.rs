//! What a type demands of a value that is claimed to have it.
//!
//! This is the mirror of `types`, and the checker is sound only while the two agree:
//! whatever `assume` says of a type's values, `demand` must have proved of each of them.
//!
//! | Type | Assumed | Demanded |
//! |---|---|---|
//! | One value, such as `Name(n)` | The value, with its label | An equal value, with no greater label |
//! | `Data`, `Bool` | Labels, and a length or a range | Flows to those labels, and the same fact |
//! | `x : T {P}`, `if`, `exists` | The proposition, or a witness | The same proposition, of the real value or witness |
//! | Struct, enum, option | Parts of their types, of which the bytes are made | The real parts, as witnesses |
//! | A ghost type | No secret, and no bytes as a payload | That it is erased, or else just that |

use super::goals::Goals;
use super::labels::GHOST_HINT;
use super::meaning::Meaning;
use super::terms::{FALSE, Sort, TRUE, Term};
use super::values::{Form, Scope, Value};
use crate::diagnostic::Result;
use crate::resolve::TypeItem;
use crate::syntax::ast::{self, TypeKind};

const LABEL_HINT: &str = "add the secret to the type's label, encrypt the value, or declare with `corr` when the adversary may know it";
const FORM_HINT: &str = "give a value of that type, or allow for the corrupt case with `if sec(k) then T else Data<adv>`";

impl<'a> Meaning<'a> {
    /// A goal that holds if every value of type `a` has type `b`.
    pub fn is_subtype(
        self,
        a: (&'a ast::Type, &Scope<'a>),
        b: (&'a ast::Type, &Scope<'a>),
    ) -> Result<Term> {
        let (value, fact) = self.assume(self.terms.fresh("message", Sort::Bytes), a.0, a.1)?;
        Ok(self
            .terms
            .implies(fact, self.demand(&value, b.0, b.1)?.formula(self.terms)))
    }

    /// What must be proved for `value`, as it is, to have type `ty`.
    pub fn demand(self, value: &Value<'a>, ty: &'a ast::Type, scope: &Scope<'a>) -> Result<Goals> {
        // Nothing erases the payload of an option or the message of a key, and yet
        // whoever holds a ghost type takes it to cover no secret.
        let goals = self.unless_erased(value, ty, value.contents.is_public(self.terms));
        Ok(goals.and(self.demand_result(value, ty, scope)?))
    }

    /// Demands `claim` of a value that stays in running code although its type is a ghost type.
    fn unless_erased(self, value: &Value<'a>, ty: &ast::Type, claim: Term) -> Goals {
        if !self.is_ghost(ty) || value.is_erased() {
            return Goals::default();
        }
        let message = format!(
            "this value is not erased, so it cannot have the ghost type `{}`",
            self.brief(ty.span)
        );
        let hint = "only fields, enum payloads, arguments and results are erased: give this place a `Data` type";
        Goals::one(claim, message, hint).demanded_by(ty.span)
    }

    /// The same for the result of an expression, which is erased if `ty` is a ghost type.
    pub fn demand_result(
        self,
        value: &Value<'a>,
        ty: &'a ast::Type,
        scope: &Scope<'a>,
    ) -> Result<Goals> {
        let terms = self.terms;
        self.spend_step(ty.span)?;
        let place = || format!("a value of type `{}`", self.brief(ty.span));
        let goals = match &*ty.kind {
            _ if let Some(only) = self.singleton(ty, scope)? => {
                let mut goals = self.demand_identity(value, &only, ty)?;
                // Even so: which of several constants a value is may itself be a secret.
                goals.extend(
                    value
                        .contents
                        .must_flow(terms, &only.contents, &place(), LABEL_HINT),
                );
                goals
            }
            TypeKind::Ghost => Goals::default(),
            TypeKind::Bool(_) | TypeKind::Data { .. } | TypeKind::Sized { .. } => {
                let (contents, length, fact) = self.data_type(value.term, ty, scope)?;
                let mut goals = value
                    .contents
                    .must_flow(terms, &contents, &place(), LABEL_HINT);
                goals.extend(value.length.must_flow(
                    terms,
                    &length,
                    &format!("the length of {}", place()),
                    LABEL_HINT,
                ));
                goals.add(
                    fact,
                    self.mismatch(ty),
                    "test the length with `eq(length(x), n)`, or get the value from `parse`",
                );
                goals
            }
            TypeKind::Refined(variable, base, refinement) => {
                let mut goals = self.demand_result(value, base, scope)?;
                let claim = self.lasting(refinement, &scope.with(variable, value.clone()))?;
                let message = match variable.text.as_str() {
                    "_" if matches!(*base.kind, TypeKind::Name(_)) => self.mismatch(ty),
                    _ => format!(
                        "cannot prove the refinement `{}`",
                        self.brief(refinement.span)
                    ),
                };
                goals.add(
                    claim,
                    message,
                    "establish it first by a test, a call or a decryption, or weaken the type",
                );
                goals
            }
            TypeKind::If(condition, then, otherwise) => {
                let condition = self.timeless(condition, scope)?;
                let mut goals = self
                    .demand_result(value, then, scope)?
                    .when(terms, condition);
                goals.extend(
                    self.demand_result(value, otherwise, scope)?
                        .when(terms, terms.not(condition)),
                );
                goals
            }
            TypeKind::Declared(name, _)
                if let TypeItem::Alias(definition) = self.items.types[name.text.as_str()] =>
            {
                self.demand_result(value, definition, &Scope::default())?
            }
            _ => {
                let mut goals = Goals::default();
                for (condition, form) in &value.forms {
                    goals.extend(
                        self.demand_form(value.term, form, ty, scope)?
                            .when(terms, *condition),
                    );
                }
                goals
            }
        };
        Ok(goals.demanded_by(ty.span))
    }

    fn demand_identity(self, value: &Value<'a>, only: &Value<'a>, ty: &ast::Type) -> Result<Goals> {
        let terms = self.terms;
        let mut goals = Goals::one(
            terms.equal(value.term, only.term),
            self.mismatch(ty),
            FORM_HINT,
        );
        // The term of a derived name does not say what it may be used for.
        if let [(_, Form::Name(wanted))] = only.forms.as_slice()
            && !terms.is_declared_name(wanted.term)
        {
            for (condition, form) in &value.forms {
                let same = match form {
                    Form::Name(key) => {
                        self.same_name_type((key.ty, &key.scope), (wanted.ty, &wanted.scope))?
                    }
                    _ => FALSE,
                };
                let message = format!(
                    "cannot prove that this is a derived key of the name type `{}`",
                    self.brief(wanted.ty.span)
                );
                goals.add(
                    terms.implies(*condition, same),
                    message,
                    "check the hints of its `kdf`, and the condition under which it is secret",
                );
            }
            goals.add(
                self.derived_key_invariant(only)?,
                "this key may be corrupt while its messages are secret",
                LABEL_HINT,
            );
        }
        Ok(goals)
    }

    /// For the types that a value has by its form: structs, enums, options, existentials and abstract types.
    fn demand_form(
        self,
        term: Term,
        form: &Form<'a>,
        ty: &'a ast::Type,
        scope: &Scope<'a>,
    ) -> Result<Goals> {
        match (form, &*ty.kind) {
            (Form::Packed(witness, inner), TypeKind::Exists(index, body)) => {
                return self.demand_result(
                    inner,
                    body,
                    &scope.with_ghost_indices([index], &[*witness]),
                );
            }
            (_, TypeKind::Exists(..)) => {
                return Ok(Goals::one(
                    FALSE,
                    self.mismatch(ty),
                    "give the index with `pack<i>(value)`",
                ));
            }
            (
                Form::Enum {
                    declaration: None,
                    payloads,
                    ..
                },
                TypeKind::Option(payload),
            ) => {
                return self.demand_payloads(term, payloads, [Some(payload), None], scope);
            }
            (Form::Ghost, _) => return Ok(Goals::one(FALSE, self.mismatch(ty), GHOST_HINT)),
            (_, TypeKind::Declared(name, parameters)) => {
                match (form, self.declared_type(name, parameters, scope)?) {
                    (Form::Abstract(label), _) if *label == self.abstract_type(name) => {
                        return Ok(Goals::default());
                    }
                    (
                        Form::Struct {
                            declaration,
                            indices,
                            fields,
                        },
                        (TypeItem::Struct(wanted), inner, at),
                    ) if std::ptr::eq(*declaration, wanted) => {
                        let count = wanted.indices.len();
                        return self.demand_instance(indices.as_deref(), &at, count, ty, || {
                            let goals = self.demand_fields(fields, &wanted.fields, &inner)?.1;
                            Ok(goals.into_iter().fold(Goals::default(), Goals::and))
                        });
                    }
                    (
                        Form::Enum {
                            declaration: Some(declaration),
                            indices,
                            payloads,
                        },
                        (TypeItem::Enum(wanted), inner, at),
                    ) if std::ptr::eq(*declaration, wanted) => {
                        let count = wanted.indices.len();
                        return self.demand_instance(indices.as_deref(), &at, count, ty, || {
                            let types = wanted.variants.iter().map(|(_, ty)| ty.as_ref());
                            self.demand_payloads(term, payloads, types, &inner)
                        });
                    }
                    _ => {}
                }
            }
            _ => {}
        }
        Ok(Goals::one(FALSE, self.mismatch(ty), FORM_HINT))
    }

    /// A struct or an enum that is `known` to have one instance of its type has the
    /// `wanted` one if they are equal. The first `indices` of each must be, but under
    /// other ghost arguments its `parts` may fit all the same.
    fn demand_instance(
        self,
        known: Option<&[Term]>,
        wanted: &[Term],
        indices: usize,
        ty: &ast::Type,
        parts: impl FnOnce() -> Result<Goals>,
    ) -> Result<Goals> {
        let terms = self.terms;
        let Some(known) = known else { return parts() };
        let goals = Goals::one(
            terms.all_equal(&known[..indices], &wanted[..indices]),
            self.mismatch(ty),
            "its indices must be provably the same",
        );
        Ok(
            match terms.all_equal(&known[indices..], &wanted[indices..]) {
                TRUE => goals,
                same => goals.and(parts()?.when(terms, terms.not(same))),
            },
        )
    }

    /// The goals of each field or parameter, and the scope that binds them all.
    pub fn demand_fields(
        self,
        values: &[Value<'a>],
        fields: &'a [ast::Field],
        scope: &Scope<'a>,
    ) -> Result<(Scope<'a>, Vec<Goals>)> {
        let (mut scope, mut goals) = (scope.clone(), Vec::new());
        for (value, field) in values.iter().zip(fields) {
            goals.push(self.demand(value, &field.ty, &scope)?);
            scope = scope.with(&field.name, value.clone());
        }
        Ok((scope, goals))
    }

    fn demand_payloads(
        self,
        term: Term,
        payloads: &[Option<Value<'a>>],
        types: impl IntoIterator<Item = Option<&'a ast::Type>>,
        scope: &Scope<'a>,
    ) -> Result<Goals> {
        let mut goals = Goals::default();
        for (position, pair) in payloads.iter().zip(types).enumerate() {
            if let (Some(payload), Some(ty)) = pair {
                // A ghost payload is also taken to add no bytes.
                let is_empty = self.terms.equal(payload.term, self.terms.unit().term);
                goals.extend(
                    self.unless_erased(payload, ty, is_empty)
                        .and(self.demand(payload, ty, scope)?)
                        .when(self.terms, self.terms.is_variant(term, position)),
                );
            }
        }
        Ok(goals)
    }

    fn mismatch(self, ty: &ast::Type) -> String {
        format!(
            "cannot prove that this has the type `{}`",
            self.brief(ty.span)
        )
    }
}
