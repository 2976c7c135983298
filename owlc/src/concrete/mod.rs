//! Concretisation: from an Owl program to what it does when it runs.
//!
//! Proofs are erased, each type becomes a format, and data is public only
//! where its label is literally `adv` or `static`. Wherever a secret meets a
//! public use, a declassification is inserted. Nothing here justifies one:
//! `owlc check` does that, on the finished specification.

mod atoms;
mod builder;
mod conversions;
mod expressions;
pub(crate) mod formats;
mod instances;
pub(crate) mod ir;
mod sampling;

use std::collections::{BTreeSet, HashMap};

use crate::diagnostic::{Faults, Result, Sources};
use crate::resolve::Items;
use crate::settings::Settings;
use crate::syntax::ast::DeclarationKind;
use builder::Builder;
use formats::Formats;
use instances::Instances;

pub(crate) fn concretise(
    items: &Items<'_>,
    sources: &Sources,
    settings: &Settings,
) -> Result<ir::Program> {
    let formats = Formats { items, settings };
    let mut program = ir::Program::default();
    let mut defs = Vec::new();
    for declaration in items.declarations {
        match &*declaration.kind {
            DeclarationKind::Name(name) => program.names.extend(formats.name(name)?),
            DeclarationKind::Struct(structure) => {
                program.structs.push(formats.structure(structure)?)
            }
            DeclarationKind::Enum(enumeration) => {
                program.enums.push(formats.enumeration(enumeration)?)
            }
            DeclarationKind::Counter(counter) if !counter.head.indices.sessions.is_empty() => {
                (program.counters_of_runs).insert(counter.head.name.text.clone());
            }
            DeclarationKind::Def(def)
                if std::ptr::eq(def, items.defs[def.head.name.text.as_str()]) =>
            {
                defs.push(def)
            }
            _ => {}
        }
    }

    // Who samples a name depends on who else uses it, so a trial run comes first.
    let (mut trials, mut all_uses) = (Vec::new(), HashMap::new());
    let mut faults = Faults::default();
    for def in &defs {
        let trial =
            Builder::new(formats, &program, &all_uses, def).routine(sources, &Sampling::default());
        let (routine, uses) = faults.note(trial).unzip();
        trials.extend(routine);
        all_uses.insert(def.head.name.text.as_str(), uses.unwrap_or_default());
    }
    faults.finish()?;
    let sampled = sampling::sampled_names(items, settings, &trials, &all_uses);
    let mut routines = Vec::new();
    for def in defs {
        let uses = &all_uses[def.head.name.text.as_str()];
        let sampling = Sampling {
            names: &uses.secret & &sampled,
            on_entry: &(&uses.in_inner_branch | &uses.public) & &sampled,
        };
        routines.push(
            Builder::new(formats, &program, &all_uses, def)
                .routine(sources, &sampling)?
                .0,
        );
    }
    program.routines = routines;
    Ok(program)
}

/// The names that a routine uses.
#[derive(Default)]
struct Uses {
    secret: BTreeSet<String>,
    public: BTreeSet<String>,
    /// Secrets first needed on a branch that rejoins the rest of the routine.
    in_inner_branch: BTreeSet<String>,
    instances: Instances,
}

/// The names that a routine samples.
#[derive(Default)]
struct Sampling {
    names: BTreeSet<String>,
    /// Those that cannot wait for their first use, which may go out of scope.
    on_entry: BTreeSet<String>,
}
