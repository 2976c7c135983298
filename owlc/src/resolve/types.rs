//! Resolves what has no effect: values, names, labels, types and propositions.

use super::scope::{Namespace, Resolver, count};
use super::{BuiltIn, DerivedName, Function};
use crate::diagnostic::{Result, refuse};
use crate::syntax::ast::*;

impl<'a> Resolver<'a> {
    pub fn atoms(&mut self, atoms: &'a [Atom]) -> Result<()> {
        atoms.iter().try_for_each(|atom| self.atom(atom))
    }

    pub fn arguments(&mut self, of: &Ident, atoms: &'a [Atom], expected: usize) -> Result<()> {
        count(of, "argument", atoms.len(), expected)?;
        self.atoms(atoms)
    }

    pub fn atom(&mut self, atom: &'a Atom) -> Result<()> {
        self.scoped(atom.span, |resolver| match &*atom.kind {
            AtomKind::Variable(name) => resolver.local(Namespace::Variable, name),
            AtomKind::Bytes(_) | AtomKind::Integer(_) => Ok(()),
            AtomKind::Length(name) => resolver.lengths([name]),
            AtomKind::Apply(name, parameters, arguments) => {
                resolver.application(name, parameters, arguments)
            }
            AtomKind::Get(name) | AtomKind::GetEncryptKey(name) | AtomKind::GetVerifyKey(name) => {
                resolver.name(name)
            }
            AtomKind::GhostKdf(slice, inputs) => resolver
                .lengths(&slice.row)
                .and_then(|()| resolver.atoms(inputs)),
        })
    }

    /// Notes length constants. The settings give their values.
    pub fn lengths(&mut self, names: impl IntoIterator<Item = &'a Ident>) -> Result<()> {
        let names = names.into_iter().map(|name| name.text.as_str());
        self.items.lengths.extend(names);
        Ok(())
    }

    fn function(&mut self, name: &Ident) -> Result<Function<'a>> {
        if let Some(&function) = self.items.functions.get(&name.text) {
            return Ok(function);
        }
        match self.fields.get(name.text.as_str()).map(Vec::as_slice) {
            Some(&[field]) => {
                self.items.functions.insert(name.text.clone(), field);
                Ok(field)
            }
            Some(_) => refuse(
                name.span,
                format!("several structs have a field `{}`", name.text),
                "rename all but one of them",
            ),
            None => Err(self.unknown(Namespace::Function, name)),
        }
    }

    fn application(
        &mut self,
        name: &Ident,
        parameters: &'a [Parameter],
        arguments: &'a [Atom],
    ) -> Result<()> {
        self.mention(Namespace::Function, name);
        let (indices, arity) = match self.function(name)? {
            Function::BuiltIn(function) => {
                if function == BuiltIn::Hash {
                    self.items.algorithms.insert("hash");
                }
                if let (BuiltIn::Some | BuiltIn::None, [Parameter::Type(ty)]) =
                    (function, parameters)
                {
                    self.ty(ty)?;
                    return self.arguments(name, arguments, function.arity());
                }
                (0, function.arity())
            }
            Function::Macro(definition) => {
                self.expand(Namespace::Function, name)?;
                (
                    definition.head.indices.iter().count(),
                    definition.parameters.len(),
                )
            }
            Function::Uninterpreted { arity } => (0, arity),
            Function::Struct(structure) => (structure.indices.len(), structure.fields.len()),
            // The argument's own type gives the indices, so they may be left out.
            Function::Field(..) if parameters.is_empty() => (0, 1),
            Function::Field(structure, _) => (structure.indices.len(), 1),
            Function::Variant(enumeration, position) => (
                enumeration.indices.len(),
                enumeration.variants[position].1.iter().count(),
            ),
            Function::IsVariant(..) => (0, 1),
        };
        self.index_parameters(name, parameters, indices)?;
        self.arguments(name, arguments, arity)
    }

    fn index_parameters(
        &self,
        of: &Ident,
        parameters: &[Parameter],
        expected: usize,
    ) -> Result<()> {
        parameters
            .iter()
            .try_for_each(|parameter| match parameter {
                Parameter::Index(index) => self.local(Namespace::Index, index),
                Parameter::Value(_) => Ok(()),
                Parameter::Type(ty) => refuse(
                    ty.span,
                    format!("`{}` takes no type", of.text),
                    "only `Some` and `None` take one",
                ),
            })?;
        let given = parameters.iter().filter_map(Parameter::index).count();
        count(of, "index", given, expected).map_err(|mut diagnostic| {
            diagnostic.hint =
                "give the indices of its declaration, as in `<session i, pid n>`".to_owned();
            diagnostic
        })
    }

    pub fn name(&mut self, name: &'a Name) -> Result<()> {
        self.scoped(name.span, |resolver| match &*name.kind {
            NameKind::Declared(used, arguments) => {
                resolver.global(Namespace::Name, &used.name)?;
                let declared = resolver.items.names[used.name.text.as_str()];
                resolver.indices(used, &declared.head)?;
                let NameDefinition::Alias { parameters, .. } = &declared.definition else {
                    return resolver.arguments(&used.name, arguments, 0);
                };
                resolver.expand(Namespace::Name, &used.name)?;
                resolver.arguments(&used.name, arguments, parameters.len())
            }
            NameKind::Derived(slice, ty, inputs) => {
                resolver.lengths(&slice.row)?;
                resolver.name_type(ty)?;
                let binders = resolver.binders(name.span)?;
                let derived = DerivedName { slice, ty, binders };
                resolver.items.derived_names.push(derived);
                resolver.atoms(inputs)
            }
        })
    }

    pub fn name_type(&mut self, ty: &'a NameType) -> Result<()> {
        // The algorithm decides the length of such a key.
        self.items.algorithms.extend(match *ty.kind {
            NameTypeKind::EncKey(_) | NameTypeKind::StAead(_) => Some("cipher"),
            NameTypeKind::MacKey(_) => Some("mac"),
            _ => None,
        });
        self.scoped(ty.span, |resolver| match &*ty.kind {
            NameTypeKind::Dh => Ok(()),
            NameTypeKind::Nonce(length) => resolver.lengths([length]),
            NameTypeKind::SigKey(ty)
            | NameTypeKind::EncKey(ty)
            | NameTypeKind::PkeKey(ty)
            | NameTypeKind::MacKey(ty) => resolver.ty(ty),
            NameTypeKind::StAead(aead) => {
                resolver.scoped(aead.plaintext.span, |resolver| {
                    resolver.bind_all(Namespace::Variable, &aead.nonce_variable)?;
                    resolver.ty(&aead.plaintext)
                })?;
                resolver.global(Namespace::Counter, &aead.counter)?;
                resolver.nonce_pattern(aead.pattern.as_ref())?;
                resolver.bind_all(
                    Namespace::Variable,
                    aead.key_variable.iter().chain([&aead.aad_variable]),
                )?;
                resolver.prop(&aead.aad)
            }
            NameTypeKind::Kdf(_, table) => resolver.kdf_table(table, None),
            NameTypeKind::Apply(used, arguments) => {
                resolver.expand(Namespace::NameType, &used.name)?;
                let declared = resolver.items.name_types[used.name.text.as_str()];
                resolver.indices(used, &declared.head)?;
                resolver.arguments(&used.name, arguments, declared.parameters.len())
            }
        })
    }

    pub fn nonce_pattern(&mut self, pattern: Option<&'a NoncePattern>) -> Result<()> {
        let Some(pattern) = pattern else {
            return Ok(());
        };
        self.scoped(pattern.nonce.span, |resolver| {
            resolver.bind(Namespace::Variable, &pattern.counter);
            resolver.atom(&pattern.nonce)
        })
    }

    /// `own` is the `nametype` that the table is the body of. An output may have that type again,
    /// which is the one recursion in Owl: each pass unfolds it a step at a time.
    pub fn kdf_table(&mut self, table: &'a KdfTable, own: Option<&Macro<NameType>>) -> Result<()> {
        self.bind_all(
            Namespace::Variable,
            [&table.other, &table.info].into_iter().chain(&table.key),
        )?;
        table.cases.iter().try_for_each(|case| {
            self.scoped(case.condition.span, |resolver| {
                resolver.bind_all(Namespace::Index, &case.indices)?;
                resolver.prop(&case.condition)?;
                case.outputs
                    .iter()
                    .try_for_each(|(_, ty)| match (&*ty.kind, own) {
                        (NameTypeKind::Apply(used, arguments), Some(own))
                            if used.name.text == own.head.name.text =>
                        {
                            resolver.indices(used, &own.head)?;
                            resolver.arguments(&used.name, arguments, own.parameters.len())
                        }
                        _ => resolver.name_type(ty),
                    })
            })
        })
    }

    pub fn label(&mut self, label: &'a Label) -> Result<()> {
        self.scoped(label.span, |resolver| match &*label.kind {
            LabelKind::Static | LabelKind::Adversary | LabelKind::Top => Ok(()),
            LabelKind::Name(name) => resolver.name(name),
            LabelKind::OfType(name) => resolver.expand(Namespace::Type, name),
            LabelKind::Join(left, right) => {
                resolver.label(left).and_then(|()| resolver.label(right))
            }
            LabelKind::JoinAll(index, label) => {
                resolver.bind(Namespace::Index, index);
                resolver.label(label)
            }
        })
    }

    pub fn ty(&mut self, ty: &'a Type) -> Result<()> {
        self.scoped(ty.span, |resolver| match &*ty.kind {
            TypeKind::Unit | TypeKind::Ghost | TypeKind::Const(_) => Ok(()),
            TypeKind::Bool(label) => resolver.label(label),
            TypeKind::Data {
                label,
                length_label,
            } => [label]
                .into_iter()
                .chain(length_label)
                .try_for_each(|label| resolver.label(label)),
            TypeKind::Sized { label, length } => {
                resolver.label(label).and_then(|()| resolver.atom(length))
            }
            TypeKind::Option(payload) => resolver.ty(payload),
            TypeKind::Name(name)
            | TypeKind::VerifyKey(name)
            | TypeKind::DhPublic(name)
            | TypeKind::EncryptKey(name) => resolver.name(name),
            TypeKind::SharedSecret(left, right) => {
                resolver.name(left).and_then(|()| resolver.name(right))
            }
            TypeKind::Refined(variable, base, fact) => {
                resolver.ty(base)?;
                resolver.bind(Namespace::Variable, variable);
                resolver.prop(fact)
            }
            TypeKind::If(condition, then, otherwise) => {
                resolver.prop(condition)?;
                resolver.ty(then)?;
                resolver.ty(otherwise)
            }
            TypeKind::Exists(index, body) => {
                resolver.bind(Namespace::Index, index);
                resolver.ty(body)
            }
            TypeKind::Declared(name, parameters) => {
                resolver.expand(Namespace::Type, name)?;
                let (indices, own) = resolver.items.types[name.text.as_str()].binders();
                resolver.index_parameters(name, parameters, indices.len())?;
                let mut values = parameters.iter().filter_map(Parameter::value);
                count(name, "ghost argument", values.clone().count(), own.len())?;
                values.try_for_each(|value| resolver.atom(value))
            }
        })
    }

    pub fn bind_quantified(&mut self, variable: &'a Ident, domain: Domain) {
        let namespace = match domain {
            Domain::Index => Namespace::Index,
            Domain::Bytes => Namespace::Variable,
        };
        self.bind(namespace, variable);
    }

    pub fn prop(&mut self, prop: &'a Prop) -> Result<()> {
        if let PropKind::Aad(..) | PropKind::InOdh(_) = *prop.kind {
            self.conditions.push(prop);
            self.mentioned.get_mut().has_condition = true;
        }
        self.scoped(prop.span, |resolver| match &*prop.kind {
            PropKind::Constant(_) => Ok(()),
            PropKind::Not(inner) => resolver.prop(inner),
            PropKind::Binary(_, left, right) => {
                resolver.prop(left).and_then(|()| resolver.prop(right))
            }
            PropKind::Equal(left, right) => resolver.atom(left).and_then(|()| resolver.atom(right)),
            PropKind::IndexEqual(left, right) => [left, right]
                .into_iter()
                .try_for_each(|index| resolver.local(Namespace::Index, index)),
            PropKind::Flows(from, to) => resolver.label(from).and_then(|()| resolver.label(to)),
            PropKind::Happened(used, arguments) => {
                resolver.global(Namespace::Routine, &used.name)?;
                // An event is told apart by its indices in order, whichever side of `@` they are on.
                let given: Vec<_> = used.indices.iter().cloned().collect();
                let (declared, _) = resolver.headers[used.name.text.as_str()];
                resolver.index_list(
                    &used.name,
                    "index",
                    &given,
                    declared.indices.iter().count(),
                )?;
                // A header does not say how many parameters the routine has.
                let def = resolver.items.defs.get(used.name.text.as_str());
                resolver.arguments(
                    &used.name,
                    arguments,
                    def.map_or(arguments.len(), |def| def.parameters.len()),
                )
            }
            PropKind::Quantified(_, variables, body) => {
                variables
                    .iter()
                    .for_each(|(variable, domain)| resolver.bind_quantified(variable, *domain));
                resolver.prop(body)
            }
            PropKind::Let(variable, value, body) => {
                resolver.atom(value)?;
                resolver.bind(Namespace::Variable, variable);
                resolver.prop(body)
            }
            PropKind::Apply(name, indices, arguments) => {
                resolver.expand(Namespace::Predicate, name)?;
                let declared = resolver.items.predicates[name.text.as_str()];
                resolver.index_list(
                    name,
                    "index",
                    indices,
                    declared.head.indices.sessions.len(),
                )?;
                resolver.arguments(name, arguments, declared.parameters.len())
            }
            PropKind::Aad(name, value) | PropKind::HonestPkEnc(name, value) => {
                resolver.name(name).and_then(|()| resolver.atom(value))
            }
            PropKind::InOdh(inputs) => resolver.atoms(inputs),
        })
    }
}
