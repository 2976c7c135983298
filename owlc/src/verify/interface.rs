//! The crate's types against the source's, and what they let a caller do.

use std::collections::{BTreeMap, BTreeSet};

use super::names;
use super::refusal::{Locate, Result, refuse};
use super::rust::{Crate, Declaration, Function, Getter, Kind, Ty};
use crate::concrete::ir::{Program, Routine, Secrecy, Struct, Type};
use crate::settings::Settings;
use crate::spec::{hands_out, named_within, states};

pub(super) struct Interface<'a> {
    program: &'a Program,
    settings: &'a Settings,
    package: &'a Crate,
    /// The Rust name of each struct and enum of the source that has one.
    rust_names: BTreeMap<&'a str, &'a str>,
    /// The Rust names of the structs that hold the secrets of one run.
    pub states: BTreeSet<&'a str>,
    /// By the method's name.
    pub host: BTreeMap<&'a str, (&'a Routine, &'a Function)>,
}

impl<'a> Interface<'a> {
    pub(super) fn check(
        program: &'a Program,
        settings: &'a Settings,
        package: &'a Crate,
        exported: &[&Routine],
    ) -> Result<Self> {
        let all_states = states(program, settings);
        let (rust_names, states, host) = Default::default();
        let mut this = Self {
            program,
            settings,
            package,
            rust_names,
            states,
            host,
        };
        for (rust, declaration) in &package.types {
            let owl: Vec<&String> = match declaration.kind {
                Kind::Struct => program.structs.iter().map(|item| &item.name).collect(),
                Kind::Enum => program.enums.iter().map(|item| &item.name).collect(),
            };
            let owl: Vec<_> = owl.into_iter().map(|name| (name.clone(), name)).collect();
            if names::find(rust, &owl).is_none_or(|owl| this.rust_names.insert(owl, rust).is_some())
            {
                return declaration
                    .place
                    .refuse(format!("`{rust}` is not a type of the source"));
            }
        }
        let bodiless = program
            .routines
            .iter()
            .filter(|routine| routine.body.is_none());
        let bodiless: Vec<_> = bodiless
            .map(|routine| (routine.name.clone(), routine))
            .collect();
        for method in &package.host {
            let Some(routine) = names::find(&method.name, &bodiless) else {
                return method
                    .place
                    .refuse(format!("`{}` is not a def without a body", method.name));
            };
            this.check_method(routine, method)
                .in_rust(&method.place)
                .in_owl(routine.span)?;
            this.host.insert(&method.name, (routine, method));
        }
        let answers = this.host.values().map(|(routine, _)| &routine.result);
        let accepted = named_within(
            program,
            exported
                .iter()
                .flat_map(|routine| parameter_types(routine))
                .chain(answers),
        );
        for item in &program.structs {
            let Some((rust, declaration)) = this.declaration(&item.name) else {
                continue;
            };
            let builders = || {
                exported
                    .iter()
                    .filter(|routine| hands_out(program, routine, &item.name))
            };
            let is_sealed = accepted.contains(&item.name) && builders().next().is_some();
            let is_state = all_states.contains(item.name.as_str());
            this.states.extend(is_state.then_some(rust));
            this.check_struct(item, declaration, is_sealed, is_state)
                .in_rust(&declaration.place)
                .in_owl(item.span)?;
        }
        for item in &program.enums {
            let Some((_, declaration)) = this.declaration(&item.name) else {
                continue;
            };
            let fits = |(variant, (name, ty)): (
                &crate::concrete::ir::Variant,
                &(String, Option<Ty>),
            )| {
                let payloads = (variant.payload.as_ref(), ty.as_ref());
                names::spells(name, &variant.name)
                    && (payloads == (None, None)
                        || matches!(payloads, (Some(owl), Some(ty)) if this.holds(ty, owl, false)))
            };
            let is_same = item.variants.len() == declaration.members.len()
                && item.variants.iter().zip(&declaration.members).all(fits);
            if !is_same || !declaration.getters.is_empty() {
                return declaration
                    .place
                    .refuse(format!("this differs from the enum `{}`", item.name))
                    .in_owl(item.span);
            }
        }
        // Only results are searched for a state's successor.
        for (routine, method) in this.host.values() {
            if parameter_types(routine).any(|ty| this.has_state(ty)) {
                return method
                    .place
                    .refuse("the host could keep the state of a run")
                    .in_owl(routine.span);
            }
        }
        Ok(this)
    }

    /// The Rust name and declaration of a struct or enum of the source.
    pub(super) fn declaration(&self, owl: &str) -> Option<(&'a str, &'a Declaration)> {
        let rust = *self.rust_names.get(owl)?;
        Some((rust, &self.package.types[rust]))
    }

    pub(super) fn is_exit(&self, name: &str) -> bool {
        self.settings.package.exits.iter().any(|exit| exit == name)
    }

    /// Whether `ty` is how Rust holds a value of the source's type `owl`.
    pub(super) fn holds(&self, ty: &Ty, owl: &Type, is_exit: bool) -> bool {
        match (ty, owl) {
            (Ty::Option(ty), Type::Option(owl)) => self.holds(ty, owl, is_exit),
            (_, Type::Bytes(Secrecy::Secret, _)) if is_exit => ty.is_runtime("Delivered"),
            (Ty::Opaque(ty), Type::Bytes(Secrecy::Secret, length)) => **ty == Ty::Secret(*length),
            (_, Type::Bytes(Secrecy::Secret, length)) => *ty == Ty::Secret(*length),
            (_, Type::Bytes(Secrecy::Public, length)) => *ty == Ty::Public(*length),
            (Ty::Own(rust), Type::Struct(owl) | Type::Enum(owl)) => {
                self.rust_names.get(&**owl) == Some(&&**rust)
            }
            (Ty::Tuple(items), Type::Unit) => items.is_empty(),
            (Ty::Bool, Type::Bool) | (Ty::Usize, Type::Int) => true,
            _ => false,
        }
    }

    /// Refuses a type through which its holder could reach a `Secret`, and so use it at will.
    pub(super) fn check_hidden(&self, ty: &Ty) -> Result<()> {
        match ty {
            Ty::Secret(_) => refuse("this gives the caller a secret"),
            Ty::Option(inner) => self.check_hidden(inner),
            Ty::Own(name) if let Some(item) = self.package.types.get(name) => {
                let open = item
                    .members
                    .iter()
                    .filter(|(member, _)| item.open.contains(member));
                open.filter_map(|(_, ty)| ty.as_ref())
                    .try_for_each(|ty| self.check_hidden(ty))
                    .in_rust(&item.place)
            }
            _ => Ok(()),
        }
    }

    /// Whether a value of the type can hold the state of a run.
    pub(super) fn has_state(&self, owl: &Type) -> bool {
        let named = named_within(self.program, [owl]);
        named
            .iter()
            .filter_map(|name| self.rust_names.get(&***name))
            .any(|rust| self.states.contains(rust))
    }

    fn check_method(&self, routine: &Routine, method: &Function) -> Result<()> {
        let mut parameters = parameter_types(routine).zip(&method.parameters);
        if routine.parameters.len() != method.parameters.len()
            || !parameters.all(|(owl, (_, ty))| self.holds(ty, owl, false))
            || !self.holds(&method.result, &routine.result, false)
        {
            return refuse(format!("this differs from the def `{}`", routine.name));
        }
        method
            .parameters
            .iter()
            .try_for_each(|(_, ty)| self.check_hidden(ty))
    }

    /// A sealed struct is one that routines both return and accept: they rely on what is in it.
    fn check_struct(
        &self,
        item: &Struct,
        declaration: &Declaration,
        is_sealed: bool,
        is_state: bool,
    ) -> Result<()> {
        let counter = counter_field(declaration).filter(|_| is_state);
        if declaration.members.len() != item.fields.len() + usize::from(counter.is_some()) {
            return refuse(format!(
                "this has other fields than the struct `{}`",
                item.name
            ));
        }
        let mut public = BTreeSet::new();
        for (field, (name, ty)) in item.fields.iter().zip(&declaration.members) {
            let is_exit = self.is_exit(&format!("{}.{}", item.name, field.name));
            if !names::spells(name, &field.name)
                || !ty
                    .as_ref()
                    .is_some_and(|ty| self.holds(ty, &field.ty, is_exit))
            {
                return refuse(format!("`{name}` differs from the field `{}`", field.name));
            }
            public.extend((self.program.secrecy(&field.ty) == Secrecy::Public).then_some(name));
        }
        if let Some(name) = declaration.open.first().filter(|_| is_sealed) {
            return refuse(format!("the caller could read and change `{name}`"));
        }
        if is_state && declaration.derives.contains("Clone") {
            return refuse("the caller could copy the state of a run");
        }
        let is_hidden_secret =
            |(name, _): &(String, _)| !public.contains(name) && !declaration.open.contains(name);
        if declaration.derives.contains("PartialEq")
            && declaration.members.iter().any(is_hidden_secret)
        {
            return refuse("the caller could compare the secrets in this struct");
        }
        for Getter {
            name,
            field,
            is_counter,
            place,
        } in &declaration.getters
        {
            // A method named `clone` would hide the derived one, which is an axiom.
            let is_plain = name == field && public.contains(field) && name != "clone";
            if !(if *is_counter {
                counter == Some(field)
            } else {
                is_plain
            }) {
                return place.refuse(format!("`{name}` must give the public field of that name"));
            }
        }
        Ok(())
    }
}

/// The field, after those of the source, in which a state keeps its counter.
pub(super) fn counter_field(declaration: &Declaration) -> Option<&String> {
    let (name, ty) = declaration.members.last()?;
    ty.as_ref()?.is_runtime("Counter").then_some(name)
}

pub(super) fn parameter_types(routine: &Routine) -> impl Iterator<Item = &Type> {
    routine
        .parameters
        .iter()
        .map(|var| &routine.variable(*var).ty)
}
