//! Who makes each struct that crosses the interface: which are the states of runs, and which the caller fills.

use std::collections::BTreeSet;

use crate::concrete::ir::{Block, Op, Program, Routine, Secrecy, Type};
use crate::settings::Settings;

/// The structs that hold the secrets of one run: routines accept them, and one with a session index gives them.
pub(crate) fn states<'a>(program: &'a Program, settings: &Settings) -> BTreeSet<&'a str> {
    let exported = program.exported(&settings.package.export);
    let is_state = |name: &&String| {
        program.secrecy(&Type::Struct(name.to_string())) == Secrecy::Secret
            && (exported.iter()).any(|(it, _)| it.per_run && hands_out(program, it, name))
    };
    let structs = accepted_structs(program, settings);
    structs.filter(is_state).map(String::as_str).collect()
}

/// The structs that routines accept and never give, so that their fields are the caller's to fill.
pub(crate) fn filled_by_caller<'a>(program: &'a Program, settings: &Settings) -> BTreeSet<&'a str> {
    let exported = program.exported(&settings.package.export);
    let is_open = |name: &&String| !exported.iter().any(|(it, _)| hands_out(program, it, name));
    let structs = accepted_structs(program, settings);
    structs.filter(is_open).map(String::as_str).collect()
}

/// Those within the parameters of exported routines, and within what the host answers.
fn accepted_structs<'a>(
    program: &'a Program,
    settings: &Settings,
) -> impl Iterator<Item = &'a String> {
    let exported = program.exported(&settings.package.export);
    let parameters = exported.into_iter().flat_map(|(it, _)| parameter_types(it));
    let bodies = program.routines.iter().filter_map(|it| it.body.as_ref());
    let answers = bodies
        .flat_map(Block::operations)
        .filter_map(|op| match op {
            Op::Call(name, _) => program.routine(name).filter(|callee| callee.body.is_none()),
            _ => None,
        });
    let types = parameters.chain(answers.map(|host| &host.result));
    let names = named_within(program, types).into_iter();
    names.filter(|name| program.structure(name).is_some())
}

fn parameter_types(routine: &Routine) -> impl Iterator<Item = &Type> {
    let parameters = routine.parameters.iter();
    parameters.map(|&var| &routine.variable(var).ty)
}

/// The structs and enums in the types, at any depth.
pub(crate) fn named_within<'a>(
    program: &'a Program,
    types: impl IntoIterator<Item = &'a Type>,
) -> BTreeSet<&'a String> {
    let (mut pending, mut named): (Vec<&Type>, _) = (types.into_iter().collect(), BTreeSet::new());
    while let Some(ty) = pending.pop() {
        if !matches!(ty, Type::Struct(name) | Type::Enum(name) if !named.insert(name)) {
            pending.extend(program.parts(ty));
        }
    }
    named
}

/// Whether `routine`, with those that it calls, builds the struct and can pass it to the caller.
pub(crate) fn hands_out(program: &Program, routine: &Routine, name: &String) -> bool {
    let (mut pending, mut seen) = (vec![routine], BTreeSet::new());
    let (mut outgoing, mut is_built) = (vec![&routine.result], false);
    while let Some(routine) = pending.pop() {
        let Some(body) = &routine.body else {
            outgoing.extend(parameter_types(routine));
            continue;
        };
        for op in body.operations() {
            match op {
                Op::Struct(built, _) => is_built |= built == name,
                Op::Call(callee, _) if seen.insert(callee) => {
                    pending.extend(program.routine(callee))
                }
                _ => {}
            }
        }
    }
    is_built && named_within(program, outgoing).contains(name)
}
