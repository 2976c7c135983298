//! What holds of all values of a type at once: the secrets in them, and their length.

use super::labels::Label;
use super::meaning::Meaning;
use super::terms::{Term, Terms};
use super::values::Scope;
use crate::concrete::ir;
use crate::diagnostic::Result;
use crate::resolve::TypeItem;
use crate::syntax::ast::{self, Domain, TypeKind};

impl<'a> Meaning<'a> {
    /// A label that covers every value of `ty`, because `demand` lets no other secret in.
    /// Lengths need no part of their own: a value's contents include its length.
    pub fn covering_label(self, ty: &'a ast::Type, scope: &Scope<'a>) -> Result<Label> {
        let terms = self.terms;
        self.spend_step(ty.span)?;
        Ok(match &*ty.kind {
            TypeKind::Bool(label)
            | TypeKind::Data { label, .. }
            | TypeKind::Sized { label, .. } => self.label(label, scope)?,
            TypeKind::Name(name) => Label::of(self.name(name, scope)?.term),
            TypeKind::SharedSecret(a, b) => Label::of(self.name(a, scope)?.term)
                .join(terms, &Label::of(self.name(b, scope)?.term)),
            TypeKind::Option(inner) | TypeKind::Refined(_, inner, _) => {
                self.covering_label(inner, scope)?
            }
            TypeKind::If(_, then, otherwise) => self
                .covering_label(then, scope)?
                .join(terms, &self.covering_label(otherwise, scope)?),
            TypeKind::Exists(index, body) => {
                let (scope, variables) = self.bind(scope, [(index, Domain::Index)], Terms::bound);
                self.covering_label(body, &scope)?.over(terms, variables[0])
            }
            TypeKind::Declared(name, parameters) => {
                let (item, inner, _) = self.declared_type(name, parameters, scope)?;
                if let TypeItem::Abstract = item {
                    return Ok(Label::of(self.abstract_type(name)));
                }
                let (parts, inner, variables) = self.parts_of(item, &inner);
                let mut label = Label::default();
                for part in parts.into_iter().flatten() {
                    label = label.join(terms, &self.covering_label(part, &inner)?);
                }
                variables
                    .into_iter()
                    .fold(label, |label, variable| label.over(terms, variable))
            }
            TypeKind::Unit
            | TypeKind::Ghost
            | TypeKind::Const(_)
            | TypeKind::VerifyKey(_)
            | TypeKind::DhPublic(_)
            | TypeKind::EncryptKey(_) => Label::default(),
        })
    }

    /// The types of the fields, payloads or definition of `item`, and their
    /// scope, in which the fields are bound variables.
    fn parts_of(
        self,
        item: TypeItem<'a>,
        scope: &Scope<'a>,
    ) -> (Vec<Option<&'a ast::Type>>, Scope<'a>, Vec<Term>) {
        let (parts, fields): (_, &[ast::Field]) = match item {
            TypeItem::Abstract => (Vec::new(), &[]),
            TypeItem::Alias(definition) => (vec![Some(definition)], &[]),
            TypeItem::Enum(enumeration) => (
                enumeration
                    .variants
                    .iter()
                    .map(|(_, ty)| ty.as_ref())
                    .collect(),
                &[],
            ),
            TypeItem::Struct(structure) => (
                structure
                    .fields
                    .iter()
                    .map(|field| Some(&field.ty))
                    .collect(),
                &structure.fields,
            ),
        };
        let (scope, variables) = self.bind(
            scope,
            fields.iter().map(|field| (&field.name, Domain::Bytes)),
            Terms::bound,
        );
        (parts, scope, variables)
    }

    /// Whether the contents of the bytes say where some field of the struct ends.
    pub fn has_delimiter(self, structure: &ast::Struct) -> bool {
        let mut fields = structure.fields.iter();
        fields.any(|field| self.formats.delimiter(structure, field).is_some())
    }

    /// The length that generated code insists on when it parses each of `types`, if any.
    pub fn wire_lengths(
        self,
        types: impl IntoIterator<Item = Option<&'a ast::Type>>,
    ) -> Vec<Option<usize>> {
        // A type without a format is fine in a proof, and just has no length.
        let mut program = ir::Program::default();
        for item in self.items.types.values() {
            match item {
                TypeItem::Struct(structure) => {
                    program.structs.extend(self.formats.structure(structure))
                }
                TypeItem::Enum(enumeration) => {
                    program.enums.extend(self.formats.enumeration(enumeration))
                }
                TypeItem::Abstract | TypeItem::Alias(_) => {}
            }
        }
        types
            .into_iter()
            .map(|ty| program.wire_length(&self.formats.format(ty?).ok()??))
            .collect()
    }
}
