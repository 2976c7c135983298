//! What a type says about a value that is known to have it.
//!
//! Each fact here must be one that `demands` proves; its table pairs the two.

use super::atoms::Mode;
use super::labels::Label;
use super::meaning::Meaning;
use super::terms::{FALSE, Sort, TRUE, Term, Terms};
use super::values::{Form, PublicKey, Scope, Value};
use crate::diagnostic::Result;
use crate::resolve::TypeItem;
use crate::syntax::ast::{self, Domain, Ident, Parameter, TypeKind};

impl<'a> Meaning<'a> {
    /// Whether values of this type are erased.
    pub fn is_ghost(self, ty: &ast::Type) -> bool {
        match &*ty.kind {
            TypeKind::Ghost => true,
            TypeKind::Refined(_, inner, _) | TypeKind::Exists(_, inner) => self.is_ghost(inner),
            TypeKind::If(_, then, otherwise) => self.is_ghost(then) || self.is_ghost(otherwise),
            TypeKind::Declared(name, _) => {
                matches!(self.items.types[name.text.as_str()], TypeItem::Alias(ty) if self.is_ghost(ty))
            }
            _ => false,
        }
    }

    /// The value `term` of type `ty`, and what the type says about it.
    pub fn assume(
        self,
        term: Term,
        ty: &'a ast::Type,
        scope: &Scope<'a>,
    ) -> Result<(Value<'a>, Term)> {
        let (value, fact) = self.assume_form(term, ty, scope)?;
        Ok((
            if self.is_ghost(ty) {
                self.terms.ghost(term)
            } else {
                value
            },
            fact,
        ))
    }

    fn assume_form(
        self,
        term: Term,
        ty: &'a ast::Type,
        scope: &Scope<'a>,
    ) -> Result<(Value<'a>, Term)> {
        let terms = self.terms;
        self.spend_step(ty.span)?;
        if let Some(only) = self.singleton(ty, scope)? {
            let fact = terms.and([
                terms.equal(term, only.term),
                self.derived_key_invariant(&only)?,
            ]);
            return Ok((terms.value_of(term, only.forms.clone()), fact));
        }
        let (form, fact) = match &*ty.kind {
            TypeKind::Bool(_) | TypeKind::Data { .. } | TypeKind::Sized { .. } => {
                let (contents, length, fact) = self.data_type(term, ty, scope)?;
                (Form::Data { contents, length }, fact)
            }
            TypeKind::Refined(variable, base, refinement) => {
                let (value, fact) = self.assume(term, base, scope)?;
                let refinement = self.lasting(refinement, &scope.with(variable, value.clone()))?;
                return Ok((value, terms.and([fact, refinement])));
            }
            TypeKind::If(condition, then, otherwise) => {
                let condition = self.timeless(condition, scope)?;
                let (mut forms, mut facts) = (Vec::new(), Vec::new());
                for (guard, ty) in [(condition, then), (terms.not(condition), otherwise)] {
                    let (value, fact) = self.assume(term, ty, scope)?;
                    forms.extend(value.forms_when(terms, guard));
                    facts.push(terms.implies(guard, fact));
                }
                return Ok((terms.value_of(term, forms), terms.and(facts)));
            }
            TypeKind::Exists(index, body) => {
                let (scope, witness) = self.bind(scope, [(index, Domain::Index)], Terms::fresh);
                let (inner, fact) = self.assume(term, body, &scope)?;
                (Form::Packed(witness[0], inner), fact)
            }
            TypeKind::Option(payload) => {
                let (payloads, fact) = self.assume_variants(term, [Some(payload), None], scope)?;
                (
                    Form::Enum {
                        declaration: None,
                        indices: None,
                        payloads,
                    },
                    fact,
                )
            }
            TypeKind::Declared(name, parameters) => {
                let (item, inner, indices) = self.declared_type(name, parameters, scope)?;
                match item {
                    TypeItem::Alias(definition) => return self.assume(term, definition, &inner),
                    TypeItem::Abstract => (Form::Abstract(self.abstract_type(name)), TRUE),
                    TypeItem::Struct(declaration) => {
                        let (_, fields, fact) = self.assume_fields(&declaration.fields, &inner)?;
                        let fact = terms.and([fact, terms.equal(term, self.wire_form(&fields))]);
                        (
                            Form::Struct {
                                declaration,
                                indices: Some(indices),
                                fields,
                            },
                            fact,
                        )
                    }
                    TypeItem::Enum(declaration) => {
                        let types = declaration
                            .variants
                            .iter()
                            .map(|(_, payload)| payload.as_ref());
                        let (payloads, fact) = self.assume_variants(term, types, &inner)?;
                        (
                            Form::Enum {
                                declaration: Some(declaration),
                                indices: Some(indices),
                                payloads,
                            },
                            fact,
                        )
                    }
                }
            }
            _ => (Form::Ghost, TRUE),
        };
        Ok((terms.value(term, form), fact))
    }

    /// Any values of these fields or parameters, and the scope that binds them.
    pub fn assume_fields(
        self,
        fields: &'a [ast::Field],
        scope: &Scope<'a>,
    ) -> Result<(Scope<'a>, Vec<Value<'a>>, Term)> {
        let (mut scope, mut values, mut facts) = (scope.clone(), Vec::new(), Vec::new());
        for field in fields {
            let (value, fact) = self.assume(
                self.terms.fresh(&field.name.text, Sort::Bytes),
                &field.ty,
                &scope,
            )?;
            scope = scope.with(&field.name, value.clone());
            values.push(value);
            facts.push(fact);
        }
        Ok((scope, values, self.terms.and(facts)))
    }

    fn assume_variants(
        self,
        term: Term,
        types: impl IntoIterator<Item = Option<&'a ast::Type>>,
        scope: &Scope<'a>,
    ) -> Result<(Vec<Option<Value<'a>>>, Term)> {
        let terms = self.terms;
        let (mut payloads, mut cases) = (Vec::new(), Vec::new());
        for (position, ty) in types.into_iter().enumerate() {
            let (payload, fact) = ty
                .map(|ty| self.assume(terms.fresh("payload", Sort::Bytes), ty, scope))
                .transpose()?
                .unzip();
            let is_this = terms.equal(
                term,
                terms.variant(position, self.wire_form(payload.as_slice())),
            );
            cases.push(terms.and([
                terms.is_variant(term, position),
                is_this,
                fact.unwrap_or(TRUE),
            ]));
            payloads.push(payload);
        }
        Ok((payloads, terms.or(cases)))
    }

    /// A struct is its bytes and nothing more: equal structs may differ in their
    /// ghosts, and in where one field of free length ends.
    pub fn wire_form(self, fields: &[Value<'a>]) -> Term {
        self.terms.concatenation(
            fields
                .iter()
                .filter(|field| !field.is_erased())
                .map(|field| field.term),
        )
    }

    /// The declaration behind a type, the scope inside it, and the instance: its
    /// indices, then its ghost arguments. Inside, an argument is only its term, so
    /// equal instances are the same type.
    pub fn declared_type(
        self,
        name: &Ident,
        parameters: &'a [Parameter],
        scope: &Scope<'a>,
    ) -> Result<(TypeItem<'a>, Scope<'a>, Vec<Term>)> {
        let item = self.items.types[name.text.as_str()];
        let (own_indices, own_values) = item.binders();
        let mut instance = scope.indices(parameters.iter().filter_map(Parameter::index));
        let mut inner = Scope::default().with_ghost_indices(own_indices, &instance);
        let arguments = parameters.iter().filter_map(Parameter::value);
        for (own, argument) in own_values.iter().zip(arguments) {
            let term = self.term(argument, scope)?;
            inner = inner.with(own, self.terms.ghost(term));
            instance.push(term);
        }
        Ok((item, inner, instance))
    }

    /// The only value of a type that has one.
    pub fn singleton(self, ty: &'a ast::Type, scope: &Scope<'a>) -> Result<Option<Value<'a>>> {
        let terms = self.terms;
        Ok(Some(match &*ty.kind {
            TypeKind::Unit => terms.unit(),
            TypeKind::Const(bytes) => terms.public(terms.literal(bytes)),
            TypeKind::Name(name) => self.name(name, scope)?,
            TypeKind::DhPublic(name) => self.public_key(PublicKey::Dh, name, scope)?,
            TypeKind::VerifyKey(name) => self.public_key(PublicKey::Verify, name, scope)?,
            TypeKind::EncryptKey(name) => self.public_key(PublicKey::Encrypt, name, scope)?,
            TypeKind::SharedSecret(a, b) => {
                let (a, b) = (
                    self.key_pair(PublicKey::Dh, a, scope)?.term,
                    self.key_pair(PublicKey::Dh, b, scope)?.term,
                );
                terms.value(terms.shared_secret(a, b), Form::SharedSecret(a, b))
            }
            _ => return Ok(None),
        }))
    }

    /// For a declared key this is an axiom. A derived one carries it in its type.
    pub fn derived_key_invariant(self, value: &Value<'a>) -> Result<Term> {
        match value.forms.as_slice() {
            [(_, Form::Name(key))] if !self.terms.is_declared_name(key.term) => {
                self.falls_with_its_messages(key)
            }
            _ => Ok(TRUE),
        }
    }

    /// The labels of the contents and the length of `Bool` or `Data`, and what it says of `term`.
    pub fn data_type(
        self,
        term: Term,
        ty: &'a ast::Type,
        scope: &Scope<'a>,
    ) -> Result<(Label, Label, Term)> {
        let terms = self.terms;
        Ok(match &*ty.kind {
            TypeKind::Bool(label) => (
                self.label(label, scope)?,
                Label::default(),
                terms.is_boolean(term),
            ),
            TypeKind::Data {
                label,
                length_label,
            } => (
                self.label(label, scope)?,
                self.label(length_label.as_ref().unwrap_or(label), scope)?,
                TRUE,
            ),
            TypeKind::Sized { label, length } => {
                let length = self.atom(length, scope, Mode::Ghost)?;
                (
                    self.label(label, scope)?,
                    length.contents.clone(),
                    terms.has_size(term, terms.number_of(length.term)),
                )
            }
            _ => (Label::default(), Label::default(), FALSE),
        })
    }
}
