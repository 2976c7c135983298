//! Samples and counters that start at zero, which only the whole program can justify.
//!
//! In Owl a name has one value and a counter one history for each list of indices.
//! A call of an exported routine may therefore sample a name only if one of its session
//! indices is new: the routine is given nothing that already speaks of that index.

use std::collections::{BTreeMap, BTreeSet};

use super::Specified;
use super::trees::departure;
use crate::concrete::ir::{Purpose, Routine};
use crate::diagnostic::{Result, Span, refuse};
use crate::resolve::Items;
use crate::spec::{self, Node, Tree, Zero};
use crate::syntax::ast::NameDefinition;

/// For each index of something, its position among a routine's own, if it is one of them.
pub(super) type Indices = Vec<Option<usize>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    Name,
    Counter,
    Host,
}

/// What one routine does with its indices.
#[derive(Clone, Default)]
pub(in crate::check) struct Usage {
    pub(super) routine: String,
    /// The indices of which its parameters and its `requires` say something.
    pub(super) given: BTreeSet<usize>,
    /// Those of which its result says something, if the host implements it.
    pub(super) answered: BTreeSet<usize>,
    pub(super) instances: BTreeSet<(Kind, String, Indices)>,
    pub(super) supplied: BTreeSet<String>,
    pub(super) calls: Vec<(String, Indices)>,
    /// The structs that its parameters are, and those that its result may hold.
    pub(super) takes: Vec<(String, Indices)>,
    pub(super) gives: Vec<(String, Indices)>,
}

/// A routine with all that it calls.
#[derive(Clone, Default)]
struct Run {
    instances: BTreeSet<(Kind, String, Indices)>,
    supplied: BTreeSet<String>,
    answered: BTreeSet<usize>,
    samples: Samples,
}

/// For each name, how often some path samples it, and a place where it does.
type Samples = BTreeMap<String, (usize, Span)>;

/// An exported routine.
struct Root<'r> {
    routine: &'r Routine,
    usage: &'r Usage,
    run: &'r Run,
    /// The indices that are new on each call, because it samples a name with them.
    new: BTreeSet<usize>,
}

/// `usages` come in the order of the source, where a routine follows those that it calls.
pub(super) fn check(items: &Items<'_>, specified: &Specified<'_>, usages: &[Usage]) -> Result<()> {
    let mut runs = BTreeMap::new();
    for usage in usages {
        let run = inline(specified, usage, &runs);
        runs.insert(usage.routine.as_str(), run);
    }
    let exported = specified
        .program
        .exported(&specified.settings.package.export);
    let mut roots = Vec::new();
    for usage in usages {
        if let Some((routine, _)) = exported.iter().find(|(it, _)| it.name == usage.routine) {
            let run = &runs[usage.routine.as_str()];
            single_instances(routine, run)?;
            roots.push(Root {
                routine,
                usage,
                run,
                new: new_indices(items, usage, run)?,
            });
        }
    }
    for root in &roots {
        for (name, &(_, span)) in &root.run.samples {
            let samplers = roots.iter().filter(|it| it.run.samples.contains_key(name));
            if samplers.count() > 1 {
                return Err(departure(
                    span,
                    &format!("samples `{name}` in two routines"),
                ));
            }
            if roots.iter().any(|it| it.run.supplied.contains(name)) {
                let fault = format!("samples `{name}`, and also takes it from the caller");
                return Err(departure(span, &fault));
            }
        }
    }
    counters(specified, &roots)
}

fn inline(specified: &Specified<'_>, usage: &Usage, earlier: &BTreeMap<&str, Run>) -> Run {
    let mut run = Run {
        instances: usage.instances.clone(),
        supplied: usage.supplied.clone(),
        answered: usage.answered.clone(),
        samples: Samples::new(),
    };
    for (callee, given) in &usage.calls {
        let inner = &earlier[callee.as_str()];
        let outer = |indices: &Indices| indices.iter().map(|&at| given[at?]).collect();
        let instances = inner.instances.iter();
        run.instances
            .extend(instances.map(|(kind, name, at)| (*kind, name.clone(), outer(at))));
        run.supplied.extend(inner.supplied.iter().cloned());
        run.answered
            .extend(inner.answered.iter().filter_map(|&at| given[at]));
        if !specified.trees.contains_key(callee.as_str()) {
            run.instances
                .insert((Kind::Host, callee.clone(), given.clone()));
        }
    }
    if let Some(definition) = specified.trees.get(usage.routine.as_str()) {
        run.samples = samples(&definition.tree, None, definition.routine, earlier);
    }
    run
}

fn samples(
    tree: &Tree,
    purpose: Option<&Purpose>,
    routine: &Routine,
    callees: &BTreeMap<&str, Run>,
) -> Samples {
    let (parts, combine): (Vec<_>, fn(usize, usize) -> usize) = match (&tree.node, purpose) {
        (Node::Sample(_), Some(Purpose::Sample(name))) => {
            return Samples::from([(name.clone(), (1, tree.span))]);
        }
        (Node::Call(callee, _), _) => return callees[callee.as_str()].samples.clone(),
        (Node::Bind(steps, last), _) => {
            let steps = steps.iter().map(|(var, step)| {
                let variable = routine.variables.get(var.0);
                (step, variable.and_then(|it| it.purpose.as_ref()))
            });
            let parts = steps.chain([(&**last, None)]).collect();
            (parts, usize::saturating_add)
        }
        (node, _) => {
            let ways = node.ways().into_iter().map(|way| (way, None));
            (ways.collect(), usize::max)
        }
    };
    let mut all = Samples::new();
    for (part, purpose) in parts {
        for (name, (count, span)) in samples(part, purpose, routine, callees) {
            let so_far = all.get(&name).map_or(0, |&(count, _)| count);
            all.insert(name, (combine(so_far, count), span));
        }
    }
    all
}

/// Indices are erased, so two instances would become one.
fn single_instances(routine: &Routine, run: &Run) -> Result<()> {
    let mut pairs = run.instances.iter().zip(run.instances.iter().skip(1));
    match pairs.find(|(a, b)| (a.0, &a.1) == (b.0, &b.1)) {
        Some(((_, name, _), _)) => {
            let fault = format!("takes two instances of `{name}` for one");
            Err(departure(routine.span, &fault))
        }
        None => Ok(()),
    }
}

fn new_indices(items: &Items<'_>, usage: &Usage, run: &Run) -> Result<BTreeSet<usize>> {
    let supplied = run.supplied.iter();
    let supplied = supplied.flat_map(|name| run.indices(Kind::Name, name).iter().flatten());
    let old: BTreeSet<_> = supplied.chain(&usage.given).chain(&run.answered).collect();
    let mut new = BTreeSet::new();
    for (name, &(count, span)) in &run.samples {
        let declared = items.names[name.as_str()];
        let sessions = run.indices(Kind::Name, name).iter();
        let sessions = sessions.take(declared.head.indices.sessions.len());
        let own: Vec<_> = sessions.flatten().filter(|at| !old.contains(at)).collect();
        let fault = match &declared.definition {
            _ if count > 1 => "twice on one path",
            NameDefinition::Base { localities, .. } if localities.len() != 1 => {
                "although another locality holds it too"
            }
            _ if own.is_empty() => "on each call, although no session index of it is new",
            _ => {
                new.extend(own);
                continue;
            }
        };
        return Err(departure(span, &format!("samples `{name}` {fault}")));
    }
    Ok(new)
}

impl Run {
    fn indices(&self, kind: Kind, name: &str) -> &[Option<usize>] {
        let found = self
            .instances
            .iter()
            .find(|it| it.0 == kind && it.1 == name);
        found.map_or(&[], |(_, _, indices)| indices)
    }
}

/// Two runs may agree on a key although each put a sample into it. Its counter may then
/// start at zero only if the instance is new, and reaches no one but this run's states.
fn counters(specified: &Specified<'_>, roots: &[Root<'_>]) -> Result<()> {
    let states = spec::states(specified.program, specified.settings);
    // The positions among a state's indices that may hold an index of another run.
    let mut foreign = BTreeSet::<(&str, usize)>::new();
    let owns = |root: &Root<'_>, index: Option<usize>, foreign: &BTreeSet<(&str, usize)>| {
        let Some(index) = index else { return false };
        if !root.run.samples.is_empty() {
            return root.new.contains(&index);
        }
        let mut taken = root.usage.takes.iter().filter(|it| states.contains(&*it.0));
        taken.all(|(state, indices)| {
            let is_own = |at| indices[at] == Some(index) && !foreign.contains(&(&**state, at));
            (0..indices.len()).any(is_own)
        })
    };
    loop {
        let known = foreign.len();
        for root in roots {
            for (state, indices) in &root.usage.gives {
                for (at, &index) in indices.iter().enumerate() {
                    if !owns(root, index, &foreign) {
                        foreign.insert((state, at));
                    }
                }
            }
        }
        if foreign.len() == known {
            break;
        }
    }
    let zeros = spec::zeros(specified.program, specified.settings, specified.trees);
    for (counter, _) in zeros.iter().filter(|(_, zero)| **zero == Zero::ForItsRun) {
        // It must be the same index of the counter everywhere, or two runs could each own one.
        let mut candidates: Option<Vec<usize>> = None;
        for root in roots {
            let mut used = root.run.instances.iter();
            let Some((.., indices)) = used.find(|it| it.0 == Kind::Counter && it.1 == *counter)
            else {
                continue;
            };
            let candidates = candidates.get_or_insert_with(|| (0..indices.len()).collect());
            candidates.retain(|&at| owns(root, indices[at], &foreign));
            if candidates.is_empty() {
                return refuse(
                    root.routine.span,
                    format!(
                        "a nonce could repeat: `{counter}` would start at zero, but another run may have this instance of it"
                    ),
                    "index the counter by the session that samples a secret for its key, and pass that index on in each state",
                );
            }
        }
    }
    Ok(())
}
