//! What lowering learns about the whole program, and the Rust types that follow.
//!
//! A routine's shape depends on facts that only lowering finds, such as which
//! structs are states. So lowering repeats until a pass learns nothing new.

use std::collections::{BTreeMap, BTreeSet};

use super::identifiers::type_name;
use crate::concrete::ir::{Field, Program, Routine, Secrecy, Struct, Type, Var};
use crate::diagnostic::Span;
use crate::settings::Settings;
use crate::spec::{Zero, hands_out};

/// A statement, as its routine and its target.
pub(super) type Site = (String, Var);

/// Where an exported routine finds a nonce counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// Its key is born in this call, so it counts from zero.
    Local,
    /// Beside its key, in the state that is this parameter.
    Carried(usize),
    /// In a parameter of its own.
    Supplied,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Facts {
    /// Structs and enums of which generated code hands out values.
    pub built: BTreeSet<String>,
    /// Those that a routine with a session index hands out.
    pub built_per_run: BTreeSet<String>,
    /// Structs and enums that generated code takes from its caller.
    pub accepted: BTreeSet<String>,
    /// The routines without a body that are called.
    pub host: BTreeSet<String>,
    /// The counter that a state holds.
    pub carried: BTreeMap<String, String>,
    /// By exported routine and counter.
    pub homes: BTreeMap<(String, String), Home>,
    /// The parameters that a routine turns into a new state.
    pub consumed: BTreeSet<(String, usize)>,
    /// Routines whose messages need a `Network`.
    pub interactive: BTreeSet<String>,
    /// Routines in which all branches meet again, since copies of the rest would be too many.
    pub joined: BTreeSet<String>,
    /// Encryptions and decryptions that need a buffer of their own.
    pub unfused: BTreeSet<Site>,
    /// What cannot be as its author meant, each with its hint.
    pub warnings: BTreeSet<(Span, String, &'static str)>,
}

impl Facts {
    /// What the specification has settled. The checker relies on a struct that it counts as
    /// handed out, so the caller must not fill one even if lowering never stores it.
    pub fn given(program: &Program, settings: &Settings) -> Self {
        let mut facts = Self::default();
        for (routine, _) in program.exported(&settings.package.export) {
            for Struct { name, .. } in &program.structs {
                if hands_out(program, routine, name) {
                    facts.built.insert(name.clone());
                    if routine.per_run {
                        facts.built_per_run.insert(name.clone());
                    }
                }
            }
        }
        facts
    }
}

/// All that a pass reads.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub program: &'a Program,
    pub settings: &'a Settings,
    pub facts: &'a Facts,
    /// The counters that the specification starts at zero.
    pub zeros: &'a BTreeMap<String, Zero>,
}

/// How the secret bytes in a value are held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Holding {
    /// In a private field, or made by the caller.
    Plain,
    /// Where the caller can reach them, so wrapped in `Opaque`.
    Opaque,
    /// In the caller's exit buffer.
    Delivered,
}

/// The traits that a Rust type has; each level has those of the ones before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Traits {
    Debug,
    Clone,
    Eq,
    Copy,
}

impl Context<'_> {
    /// Whether callers can neither make nor alter the struct.
    pub fn is_sealed(self, name: &str) -> bool {
        self.facts.built.contains(name) && self.facts.accepted.contains(name)
    }

    /// Whether the struct holds secrets of one run, so that it must not be copied.
    pub fn is_state(self, name: &str) -> bool {
        self.is_sealed(name)
            && self.facts.built_per_run.contains(name)
            && self.program.secrecy(&Type::Struct(name.to_owned())) == Secrecy::Secret
    }

    pub fn result_holding(self, routine: &Routine) -> Holding {
        let is_exit = self.settings.package.exits.contains(&routine.name);
        if is_exit {
            Holding::Delivered
        } else {
            Holding::Opaque
        }
    }

    pub fn field_holding(self, owner: &Struct, field: &Field) -> Holding {
        let path = format!("{}.{}", owner.name, field.name);
        if self.settings.package.exits.contains(&path) {
            Holding::Delivered
        } else if self.is_sealed(&owner.name) {
            Holding::Plain
        } else {
            self.payload_holding(&owner.name)
        }
    }

    pub fn payload_holding(self, owner: &str) -> Holding {
        if self.facts.built.contains(owner) {
            Holding::Opaque
        } else {
            Holding::Plain
        }
    }

    /// The fields or payloads of a type, with how each is held.
    pub fn members(self, ty: &Type, holding: Holding) -> Vec<(Type, Holding)> {
        let parts = self.program.parts(ty).into_iter().cloned();
        match ty {
            Type::Struct(name) => {
                let owner = self.program.structure(name).into_iter();
                let holdings = owner.flat_map(|owner| {
                    owner
                        .fields
                        .iter()
                        .map(move |field| self.field_holding(owner, field))
                });
                parts.zip(holdings).collect()
            }
            Type::Enum(name) => parts
                .map(|part| (part, self.payload_holding(name)))
                .collect(),
            _ => parts.map(|part| (part, holding)).collect(),
        }
    }

    /// Whether a value of the type stands for bytes in the exit buffer.
    pub fn has_exit(self, ty: &Type, holding: Holding) -> bool {
        let mut members = self.members(ty, holding).into_iter();
        (matches!(ty, Type::Bytes(Secrecy::Secret, _)) && holding == Holding::Delivered)
            || members.any(|(ty, holding)| self.has_exit(&ty, holding))
    }

    pub fn traits(self, ty: &Type, holding: Holding) -> Traits {
        let own = match ty {
            Type::Bytes(Secrecy::Secret, _)
                if holding == Holding::Opaque && !self.settings.package.comparable =>
            {
                Traits::Clone
            }
            Type::Bytes(Secrecy::Secret, _) if holding != Holding::Delivered => Traits::Eq,
            Type::Bytes(Secrecy::Public, None) => Traits::Eq,
            Type::Struct(name) if self.is_state(name) => Traits::Debug,
            Type::Struct(name)
                if self.is_sealed(name) && self.program.secrecy(ty) == Secrecy::Secret =>
            {
                Traits::Clone
            }
            _ => Traits::Copy,
        };
        let members = self.members(ty, holding).into_iter();
        members
            .map(|(ty, holding)| self.traits(&ty, holding))
            .fold(own, Ord::min)
    }

    /// The Rust type that owns a value.
    pub fn owned(self, ty: &Type, holding: Holding) -> String {
        match ty {
            Type::Unit => "()".to_owned(),
            Type::Bool => "bool".to_owned(),
            Type::Int => "usize".to_owned(),
            Type::Bytes(Secrecy::Public, Some(length)) => format!("[u8; {length}]"),
            Type::Bytes(Secrecy::Public, None) => "Vec<u8>".to_owned(),
            Type::Bytes(Secrecy::Secret, length) => match (holding, length) {
                (Holding::Delivered, _) => "Delivered".to_owned(),
                (Holding::Opaque, _) => format!("Opaque<{}>", self.owned(ty, Holding::Plain)),
                (Holding::Plain, Some(length)) => format!("Secret<{length}>"),
                (Holding::Plain, None) => "SecretVec".to_owned(),
            },
            Type::Struct(name) | Type::Enum(name) => type_name(name),
            Type::Option(payload) => format!("Option<{}>", self.owned(payload, holding)),
        }
    }
}

/// Adds the structs and enums in `ty`, at any depth, to `names`.
pub(super) fn collect_types(program: &Program, ty: &Type, names: &mut BTreeSet<String>) {
    if let Type::Struct(name) | Type::Enum(name) = ty
        && !names.insert(name.clone())
    {
        return;
    }
    for part in program.parts(ty) {
        collect_types(program, part, names);
    }
}
