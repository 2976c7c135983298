//! Name resolution: finds what each identifier means, and refuses a program in
//! which one means nothing.
//!
//! Everything is declared before it is used, which rules out recursive definitions
//! but for those that `cycles` refuses. Later passes may therefore look an identifier
//! up in [`Items`] without a fallback, trust the number of its arguments and
//! indices, and expand definitions without a bound on their depth.

mod built_in;
mod cycles;
mod declarations;
mod expressions;
mod mentions;
mod scope;
mod types;

use std::collections::{HashMap, HashSet};

use crate::diagnostic::Result;
use crate::syntax::ast::*;
pub(crate) use built_in::{BuiltIn, Kind, Operator};

/// The program's declarations by name, one table for each namespace.
#[derive(Default)]
pub(crate) struct Items<'a> {
    pub declarations: &'a [Declaration],
    /// The locality behind any aliases, and its number of indices.
    pub localities: HashMap<&'a str, (&'a str, usize)>,
    pub names: HashMap<&'a str, &'a NameDeclaration>,
    pub name_types: HashMap<&'a str, &'a Macro<NameType>>,
    pub predicates: HashMap<&'a str, &'a Macro<Prop>>,
    pub types: HashMap<&'a str, TypeItem<'a>>,
    pub functions: HashMap<String, Function<'a>>,
    pub counters: HashMap<&'a str, &'a Counter>,
    pub odhs: HashMap<&'a str, &'a Odh>,
    /// The last declaration of each routine, which is the one with a body if any is.
    pub defs: HashMap<&'a str, &'a Def>,
    /// Each `KDF<..>` and `KDF_EXPAND<..>`, wherever it is written.
    pub derived_names: Vec<DerivedName<'a>>,
    /// Whether `aenc` or `adec` occurs, whose ciphertexts carry their nonce.
    pub uses_random_nonces: bool,
    /// The keys of `[algorithms]` that the program's operations and name types depend on.
    pub algorithms: HashSet<&'static str>,
    /// Whether `mac` or `mac_vrfy` occurs, which use the hash if the MAC is HMAC.
    pub computes_macs: bool,
    /// Each `|name|` that occurs.
    pub lengths: HashSet<&'a str>,
    /// The routines that another one calls.
    pub called: HashSet<&'a str>,
    /// See [`Self::definitions_behind`].
    dependencies: Vec<Vec<usize>>,
}

/// The name type of a derived name, which no declaration need give.
pub(crate) struct DerivedName<'a> {
    pub slice: &'a KdfSlice,
    pub ty: &'a NameType,
    /// The variables and indices in scope where it is written, outermost first.
    pub binders: Vec<(&'a Ident, Domain)>,
}

#[derive(Clone, Copy)]
pub(crate) enum TypeItem<'a> {
    Abstract,
    Alias(&'a Type),
    Struct(&'a Struct),
    Enum(&'a Enum),
}

impl<'a> TypeItem<'a> {
    /// Its indices and its ghost parameters.
    pub fn binders(self) -> (&'a [Ident], &'a [Ident]) {
        match self {
            Self::Struct(structure) => (&structure.indices, &structure.parameters),
            Self::Enum(enumeration) => (&enumeration.indices, &enumeration.parameters),
            Self::Abstract | Self::Alias(_) => (&[], &[]),
        }
    }
}

/// What can be applied to values. Fields and variants go by their position.
#[derive(Clone, Copy)]
pub(crate) enum Function<'a> {
    BuiltIn(BuiltIn),
    Macro(&'a Macro<Atom>),
    Uninterpreted { arity: usize },
    Struct(&'a Struct),
    Field(&'a Struct, usize),
    Variant(&'a Enum, usize),
    IsVariant(&'a Enum, usize),
}

impl<'a> Items<'a> {
    pub fn function(&self, name: &Ident) -> Function<'a> {
        self.functions[&name.text]
    }

    /// Whether `def` has a body and can be called from outside. The settings list `export`.
    pub fn is_exported(&self, def: &Def, export: &[String]) -> bool {
        let name = &def.head.name.text;
        def.body.is_some() && (!self.called.contains(name.as_str()) || export.contains(name))
    }

    /// The name of a locality, seen through aliases.
    pub fn locality(&self, locality: &Locality) -> &'a str {
        self.localities[locality.name.text.as_str()].0
    }

    /// The struct or enum that `ty` names, seen through aliases and refinements.
    pub fn type_item(&self, ty: &Type) -> Option<TypeItem<'a>> {
        match &*ty.kind {
            TypeKind::Declared(name, _) => match self.types[name.text.as_str()] {
                TypeItem::Alias(definition) => self.type_item(definition),
                item => Some(item),
            },
            TypeKind::Refined(_, base, _) => self.type_item(base),
            _ => None,
        }
    }

    /// A name type, seen through `nametype` declarations.
    pub fn name_kind(&self, ty: &'a NameType) -> &'a NameTypeKind {
        match &*ty.kind {
            NameTypeKind::Apply(used, _) => {
                self.name_kind(&self.name_types[used.name.text.as_str()].body)
            }
            kind => kind,
        }
    }

    /// The declared or derived name that `name` stands for.
    pub fn behind_aliases(&self, name: &'a Name) -> &'a Name {
        if let NameKind::Declared(used, _) = &*name.kind
            && let NameDefinition::Alias { target, .. } =
                &self.names[used.name.text.as_str()].definition
        {
            return self.behind_aliases(target);
        }
        name
    }

    /// What `aad(name)` stands for, if `name` is an `st_aead` key.
    pub fn aad_condition(&self, name: &'a Name) -> Option<&'a Prop> {
        let ty = match &*self.behind_aliases(name).kind {
            NameKind::Derived(_, ty, _) => ty,
            NameKind::Declared(used, _) => match &self.names[used.name.text.as_str()].definition {
                NameDefinition::Base { ty, .. } => ty,
                NameDefinition::Alias { .. } | NameDefinition::Abstract => return None,
            },
        };
        match self.name_kind(ty) {
            NameTypeKind::StAead(aead) => Some(&aead.aad),
            _ => None,
        }
    }

    /// The enum that a `case` takes apart, or `None` for an option.
    pub fn enum_of(&self, arms: &[Arm]) -> Option<&'a Enum> {
        match self.functions.get(&arms.first()?.variant.text)? {
            Function::Variant(enumeration, _) => Some(enumeration),
            _ => None,
        }
    }
}

pub(crate) fn resolve(declarations: &[Declaration]) -> Result<Items<'_>> {
    let mut resolver = scope::Resolver::new(declarations);
    for declaration in declarations {
        let outcome = resolver.declaration(declaration);
        if resolver.faults.note(outcome).is_none() || resolver.faults.are_many() {
            break;
        }
    }
    std::mem::take(&mut resolver.faults).finish()?;
    cycles::refuse_cycles(&resolver.items, &resolver.conditions)?;
    resolver.items.dependencies = resolver.dependencies();
    resolver.items.called = resolver.called.into_keys().collect();
    Ok(resolver.items)
}
