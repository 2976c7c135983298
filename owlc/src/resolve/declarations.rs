//! Resolves declarations and enters them in the tables.

use super::scope::{Extent, Namespace, Resolver, distinct};
use super::{Function, TypeItem};
use crate::diagnostic::{Diagnostic, Result, refuse};
use crate::syntax::ast::*;

impl<'a> Resolver<'a> {
    pub fn declaration(&mut self, declaration: &'a Declaration) -> Result<()> {
        self.extent = Extent::default();
        self.scoped(declaration.span, |resolver| {
            resolver.declaration_kind(&declaration.kind)
        })?;
        self.mentions.push(self.mentioned.take());
        Ok(())
    }

    fn declaration_kind(&mut self, kind: &'a DeclarationKind) -> Result<()> {
        match kind {
            DeclarationKind::Locality { name, arity } => {
                self.declare(Namespace::Locality, name)?;
                self.items
                    .localities
                    .insert(&name.text, (&name.text, *arity));
            }
            DeclarationKind::LocalityAlias { name, target } => {
                self.global(Namespace::Locality, target)?;
                self.declare(Namespace::Locality, name)?;
                let target = self.items.localities[target.text.as_str()];
                self.items.localities.insert(&name.text, target);
            }
            DeclarationKind::Name(name) => self.name_declaration(name)?,
            DeclarationKind::NameType(definition) => {
                self.definition(definition, |resolver, body| match &*body.kind {
                    NameTypeKind::Kdf(_, table) => {
                        resolver.scoped(body.span, |it| it.kdf_table(table, Some(definition)))
                    }
                    _ => resolver.name_type(body),
                })?;
                self.declare(Namespace::NameType, &definition.head.name)?;
                self.items
                    .name_types
                    .insert(&definition.head.name.text, definition);
            }
            DeclarationKind::Predicate(definition) => {
                self.definition(definition, Self::prop)?;
                self.declare(Namespace::Predicate, &definition.head.name)?;
                self.items
                    .predicates
                    .insert(&definition.head.name.text, definition);
            }
            DeclarationKind::Func(definition) => {
                self.definition(definition, Self::atom)?;
                self.declare_function(&definition.head.name, Function::Macro(definition))?;
            }
            DeclarationKind::UninterpretedFunc { name, arity } => {
                self.declare_function(name, Function::Uninterpreted { arity: *arity })?;
            }
            DeclarationKind::Type { name, definition } => {
                definition.iter().try_for_each(|ty| self.ty(ty))?;
                self.declare(Namespace::Type, name)?;
                self.items.types.insert(
                    &name.text,
                    definition
                        .as_ref()
                        .map_or(TypeItem::Abstract, TypeItem::Alias),
                );
            }
            DeclarationKind::Struct(structure) => self.structure(structure)?,
            DeclarationKind::Enum(enumeration) => self.enumeration(enumeration)?,
            DeclarationKind::Counter(counter) => {
                self.bind_all(Namespace::Index, counter.head.indices.iter())?;
                self.locality(&counter.locality)?;
                self.declare(Namespace::Counter, &counter.head.name)?;
                self.items.counters.insert(&counter.head.name.text, counter);
            }
            DeclarationKind::Odh(odh) => {
                self.bind_all(Namespace::Index, odh.head.indices.iter())?;
                self.name(&odh.left)?;
                self.name(&odh.right)?;
                self.kdf_table(&odh.table, None)?;
                self.declare(Namespace::Odh, &odh.head.name)?;
                self.items.odhs.insert(&odh.head.name.text, odh);
            }
            DeclarationKind::Corr {
                indices,
                variables,
                from,
                to,
            } => {
                self.bind_all(Namespace::Index, indices)?;
                self.bind_all(Namespace::Variable, variables)?;
                self.label(from)?;
                self.label(to)?;
            }
            DeclarationKind::CorrGroup {
                indices,
                variables,
                labels,
            } => {
                self.bind_all(Namespace::Index, indices)?;
                self.bind_all(Namespace::Variable, variables)?;
                labels.iter().try_for_each(|label| self.label(label))?;
            }
            DeclarationKind::DefHeader { head, locality } => {
                self.declare(Namespace::Routine, &head.name)?;
                self.header(head, locality)?;
            }
            DeclarationKind::Def(def) => self.def(def)?,
            DeclarationKind::Include(_) | DeclarationKind::SolverOption => {}
        }
        Ok(())
    }

    fn definition<Body>(
        &mut self,
        definition: &'a Macro<Body>,
        body: impl FnOnce(&mut Self, &'a Body) -> Result<()>,
    ) -> Result<()> {
        self.bind_all(Namespace::Index, definition.head.indices.iter())?;
        self.bind_all(Namespace::Variable, &definition.parameters)?;
        body(self, &definition.body)
    }

    fn name_declaration(&mut self, name: &'a NameDeclaration) -> Result<()> {
        self.bind_all(Namespace::Index, name.head.indices.iter())?;
        match &name.definition {
            NameDefinition::Base { ty, localities } => {
                self.name_type(ty)?;
                localities
                    .iter()
                    .try_for_each(|locality| self.locality(locality))?;
            }
            NameDefinition::Alias { parameters, target } => {
                self.bind_all(Namespace::Variable, parameters)?;
                self.name(target)?;
            }
            NameDefinition::Abstract => {}
        }
        let shape = |name: &NameDeclaration| {
            (
                name.head.indices.sessions.len(),
                name.head.indices.parties.len(),
            )
        };
        let completes_abstract_name = self
            .items
            .names
            .get(name.head.name.text.as_str())
            .is_some_and(|earlier| {
                matches!(
                    (&earlier.definition, &name.definition),
                    (NameDefinition::Abstract, NameDefinition::Base { .. })
                ) && shape(earlier) == shape(name)
            });
        if completes_abstract_name {
            self.redeclare(Namespace::Name, &name.head.name);
        } else {
            self.declare(Namespace::Name, &name.head.name)?;
        }
        self.items.names.insert(&name.head.name.text, name);
        Ok(())
    }

    fn declare_function(&mut self, name: &Ident, function: Function<'a>) -> Result<()> {
        self.declare(Namespace::Function, name)?;
        match self.items.functions.insert(name.text.clone(), function) {
            Some(Function::BuiltIn(_)) => refuse(
                name.span,
                format!("`{}` is built in", name.text),
                "choose another name",
            ),
            Some(_) => refuse(
                name.span,
                format!("`{}` is already in use as a field", name.text),
                "rename one of the two",
            ),
            None => Ok(()),
        }
    }

    fn fields(&mut self, fields: &'a [Field]) -> Result<()> {
        distinct(Namespace::Variable, fields.iter().map(|field| &field.name))?;
        for field in fields {
            self.ty(&field.ty)?;
            self.bind(Namespace::Variable, &field.name);
        }
        Ok(())
    }

    fn structure(&mut self, structure: &'a Struct) -> Result<()> {
        self.bind_all(Namespace::Index, &structure.indices)?;
        self.bind_all(Namespace::Variable, &structure.parameters)?;
        self.fields(&structure.fields)?;
        self.declare(Namespace::Type, &structure.name)?;
        self.items
            .types
            .insert(&structure.name.text, TypeItem::Struct(structure));
        self.declare_function(&structure.name, Function::Struct(structure))?;
        for (position, field) in structure.fields.iter().enumerate() {
            self.fields
                .entry(&field.name.text)
                .or_default()
                .push(Function::Field(structure, position));
        }
        Ok(())
    }

    fn enumeration(&mut self, enumeration: &'a Enum) -> Result<()> {
        if enumeration.variants.len() > usize::from(u8::MAX) {
            return refuse(
                enumeration.name.span,
                "an enum has at most 255 variants",
                "its tag is one byte: nest two enums",
            );
        }
        self.bind_all(Namespace::Index, &enumeration.indices)?;
        self.bind_all(Namespace::Variable, &enumeration.parameters)?;
        enumeration
            .variants
            .iter()
            .flat_map(|(_, payload)| payload)
            .try_for_each(|ty| self.ty(ty))?;
        self.declare(Namespace::Type, &enumeration.name)?;
        self.items
            .types
            .insert(&enumeration.name.text, TypeItem::Enum(enumeration));
        for (position, (name, _)) in enumeration.variants.iter().enumerate() {
            self.declare_function(name, Function::Variant(enumeration, position))?;
            let test = Ident {
                span: name.span,
                text: format!("{}?", name.text),
            };
            self.declare_function(&test, Function::IsVariant(enumeration, position))?;
        }
        Ok(())
    }

    fn header(&mut self, head: &'a Indexed, locality: &'a Locality) -> Result<()> {
        self.bind_all(Namespace::Index, head.indices.iter())?;
        self.locality(locality)?;
        let Some((first, first_locality)) = self.headers.insert(&head.name.text, (head, locality))
        else {
            return Ok(());
        };
        let shape = |head: &Indexed, locality: &Locality| {
            let position = |party: &Ident| {
                head.indices
                    .iter()
                    .position(|index| index.text == party.text)
            };
            let parties: Vec<_> = locality.parties.iter().map(position).collect();
            (
                head.indices.sessions.len(),
                head.indices.parties.len(),
                self.items.locality(locality),
                parties,
            )
        };
        if shape(head, locality) == shape(first, first_locality) {
            return Ok(());
        }
        let message = format!(
            "`{}` was announced with other indices or at another locality",
            head.name.text
        );
        Err(
            Diagnostic::new(head.name.span, message, "make the two declarations agree")
                .note(Some(first.name.span), "announced here"),
        )
    }

    fn def(&mut self, def: &'a Def) -> Result<()> {
        let name = &def.head.name;
        // Only an announcement may come first: a header, or a signature before its body.
        if let Some(earlier) = self.items.defs.remove(name.text.as_str())
            && (earlier.body.is_some() || def.body.is_none())
        {
            self.declare(Namespace::Routine, name)?;
        }
        self.header(&def.head, &def.locality)?;
        self.redeclare(Namespace::Routine, name);
        self.fields(&def.parameters)?;
        def.requires.iter().try_for_each(|prop| self.prop(prop))?;
        self.ty(&def.result)?;
        let signature = self.mentioned.take();
        // Nothing else rests on a body, so resolution goes on after a fault in one.
        let outcome = def.body.iter().try_for_each(|body| self.expr(body));
        if self.faults.note(outcome).is_none() {
            (self.in_proof, self.extent) = (false, Extent::default());
        }
        self.mentioned.replace(signature);
        if let Some(&call) = self.called.get(name.text.as_str()) {
            let message = format!("`{}` is called before its body is given", name.text);
            return Err(Diagnostic::new(
                call,
                message,
                "Owl has no recursion: no routine may call itself, directly or through others",
            )
            .note(Some(name.span), "the body is here"));
        }
        self.redeclare(Namespace::Routine, name);
        self.items.defs.insert(&name.text, def);
        Ok(())
    }
}
