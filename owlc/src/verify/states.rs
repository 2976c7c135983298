//! Counters and the states of runs.
//!
//! In Owl a counter simply exists for each run. In Rust it lives in the caller's hands,
//! in a state or nowhere, and a state can be used twice unless it is consumed. These
//! checks make sure that the difference cannot repeat a nonce.

use std::collections::{BTreeMap, BTreeSet};

use super::Subject;
use super::datum::Datum;
use super::interface::parameter_types;
use super::meaning::Meaning;
use super::paths::Paths;
use super::refusal::{Locate, Result, refuse};
use super::rust::{Handle, Machine, Ty, Value};
use super::signature::{Role, Signature, ticket};
use super::sweep::sweep;
use super::term::{Node, Source, Term, Terms};
use crate::spec::{self, Function};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Home {
    /// Its key derives from a sample of this call, so it starts at zero.
    Fresh,
    /// In the state that this parameter is a ticket for.
    Ticket(usize),
    /// In a parameter of its own.
    Supplied,
}

/// For one routine, by counter.
pub(super) type Homes = BTreeMap<String, Home>;

/// Finds where each counter must live, from the keys that the tree uses it with.
pub(super) fn homes(
    subject: &Subject<'_>,
    signature: &Signature<'_>,
    paths: &Paths<'_>,
) -> Result<Homes> {
    let zeros = spec::zeros(subject.program, subject.settings, subject.specification);
    let mut homes = Homes::new();
    for role in &signature.roles {
        if let Role::Handle(Handle::Counter(name)) = role {
            homes.insert(name.clone(), Home::Supplied);
        }
    }
    let arguments = signature.arguments(subject, paths)?;
    sweep(paths, |meaning: Option<Meaning<'_>>| {
        let mut meaning = match meaning {
            Some(meaning) => meaning,
            None => {
                let mut meaning = Meaning::new(subject, paths, BTreeMap::new(), true);
                meaning.start(signature.routine, arguments.clone())?;
                meaning
            }
        };
        let goes_on = meaning.step()?;
        let nonces = meaning
            .nonces
            .iter()
            .cloned()
            .flat_map(|(counter, key, span)| {
                let keys = paths.terms.cases(key).into_iter();
                keys.map(move |key| (counter.clone(), key, span))
            });
        for (counter, key, span) in nonces {
            let home = if zeros.contains_key(&counter) {
                home(subject, signature, &paths.terms, &arguments, key).in_owl(span)?
            } else {
                Home::Supplied
            };
            let is_shared = matches!(home, Home::Ticket(_))
                && homes.iter().any(|it| *it.1 == home && *it.0 != counter);
            let is_missing = home == Home::Supplied && !homes.contains_key(&counter);
            if is_shared || is_missing || *homes.entry(counter.clone()).or_insert(home) != home {
                return refuse(format!(
                    "the Rust does not keep the counter `{counter}` with this key"
                ))
                .in_owl(span);
            }
        }
        meaning.trace.releases.clear();
        meaning.settle(&[]);
        Ok(goes_on.then(|| (meaning.place(), meaning)))
    })?;
    Ok(homes)
}

/// Of a counter that the specification starts at zero.
fn home(
    subject: &Subject<'_>,
    signature: &Signature<'_>,
    terms: &Terms,
    arguments: &[Datum],
    key: Term,
) -> Result<Home> {
    if let Node::Unknown(unknown) = terms.node(key)
        && let Source::Parameter(index) = unknown.source
        && parameter_types(signature.routine)
            .nth(index)
            .is_some_and(|ty| subject.interface.has_state(ty))
    {
        let is_key = |field: &Datum| matches!(field, Datum::Leaf(term) if *term == key);
        return match (&signature.roles[index], &arguments[index]) {
            (Role::Ticket(_), Datum::Struct(fields)) if fields.iter().any(is_key) => {
                Ok(Home::Ticket(index))
            }
            _ => {
                refuse("this key is in a state, so the function must take a ticket for that state")
            }
        };
    }
    Ok(Home::Fresh)
}

/// The counter that each kind of state gives tickets for, by the struct's Rust path.
pub(super) type Carried = BTreeMap<String, String>;

/// Checks that the routines agree on where each counter lives.
pub(super) fn carried(signatures: &[Signature<'_>], all: &[Homes]) -> Result<Carried> {
    let mut carried = Carried::new();
    for (signature, homes) in signatures.iter().zip(all) {
        for (name, home) in homes {
            if let Home::Ticket(index) = home
                && let Role::Ticket(Ty::Own(state)) = &signature.roles[*index]
                && carried
                    .insert(format!("own::{state}"), name.clone())
                    .is_some_and(|other| other != *name)
            {
                return refuse(format!("`{state}` gives tickets for two counters"))
                    .in_owl(signature.routine.span);
            }
        }
    }
    let with = |wanted: fn(&Home) -> bool| -> BTreeSet<String> {
        all.iter()
            .flatten()
            .filter(|(_, home)| wanted(home))
            .map(|(name, _)| name.clone())
            .collect()
    };
    match with(|home| *home == Home::Supplied)
        .intersection(&with(|home| *home != Home::Supplied))
        .next()
    {
        Some(name) => refuse(format!(
            "the caller keeps the counter `{name}` for one routine but not for another"
        )),
        None => Ok(carried),
    }
}

/// The value of each counter when the routine is called.
pub(super) fn starts(homes: &Homes, terms: &Terms) -> BTreeMap<String, Term> {
    let start = |name, home| match home {
        Home::Fresh => terms.int(0),
        Home::Ticket(index) => ticket(terms, index),
        Home::Supplied => terms.counter(name),
    };
    homes
        .iter()
        .map(|(name, home)| (name.clone(), start(name, *home)))
        .collect()
}

/// One finished path, on both sides.
pub(super) struct Ending<'a> {
    pub subject: &'a Subject<'a>,
    pub homes: &'a Homes,
    pub carried: &'a Carried,
    pub meaning: &'a Meaning<'a>,
    pub machine: &'a Machine<'a>,
    /// The slots as they were at the call.
    pub slots: &'a BTreeMap<usize, Option<Value>>,
    pub signature: &'a Signature<'a>,
    pub result: &'a Value,
}

impl Ending<'_> {
    pub(super) fn check(&self) -> Result<()> {
        self.check_counters()?;
        let states = self.states_in(self.result);
        let emptied = self
            .slots
            .iter()
            .filter(|(index, _)| self.machine.slots[index].is_none());
        let consumed: BTreeMap<usize, &Value> = emptied
            .filter_map(|(index, old)| Some((*index, old.as_ref()?)))
            .collect();
        if states.is_empty() && !consumed.is_empty() {
            return refuse("the Rust consumes a state on a path that gives it no successor");
        }
        for part in states.iter().flat_map(|state| state.parts()) {
            let Value::Bytes { term, secret: true } = part else {
                continue;
            };
            for unknown in self.machine.paths.terms.ingredients(*term) {
                if let Source::Parameter(index) = unknown.source
                    && !consumed.contains_key(&index)
                    && parameter_types(self.signature.routine)
                        .nth(index)
                        .is_some_and(|ty| self.subject.interface.has_state(ty))
                {
                    return refuse(format!(
                        "a new state derives from `{}`, whose state is not consumed",
                        unknown.label
                    ));
                }
            }
        }
        self.check_handover(&states, consumed.into_values())
    }

    fn states_in<'v>(&self, value: &'v Value) -> Vec<&'v Value> {
        let states = &self.subject.interface.states;
        let is_state = |name: &str| {
            name.strip_prefix("own::")
                .is_some_and(|name| states.contains(name))
        };
        value
            .parts()
            .into_iter()
            .filter(|part| matches!(part, Value::Struct(name, _) if is_state(name)))
            .collect()
    }

    fn check_counters(&self) -> Result<()> {
        let (meaning, paths) = (self.meaning, self.machine.paths);
        for (name, &count) in &meaning.increments {
            match self.homes.get(name) {
                Some(Home::Ticket(_)) if count > 1 => {
                    return refuse(format!("`{name}` needs more than one ticket"));
                }
                Some(_) => {}
                None => return refuse(format!("the Rust does not keep the counter `{name}`")),
            }
        }
        for (name, &value) in &self.machine.counters {
            let holds = if self.machine.excuse.is_none() {
                paths.proves_equal(value, meaning.counter(name, &meaning.increments))?
            } else {
                // Cut short by the caller's fault, it must be past every nonce that has left.
                let last = self.machine.trace.effects.len().checked_sub(1);
                let used = last
                    .and_then(|last| meaning.increments_before.get(last))
                    .cloned();
                let used = meaning.counter(name, &used.unwrap_or_default());
                paths.proves(paths.terms.apply(Function::AtMost, &[used, value]))?
            };
            if !holds {
                return refuse(format!(
                    "the Rust leaves the counter `{name}` at {}",
                    paths.terms.show(value, 3)
                ));
            }
        }
        Ok(())
    }

    /// A new state's counter goes on from that of the state consumed or of this call, or starts at zero.
    fn check_handover<'v>(
        &self,
        states: &[&Value],
        consumed: impl Iterator<Item = &'v Value>,
    ) -> Result<()> {
        let paths = self.machine.paths;
        let counters = |value: &Value| -> Vec<Term> {
            let issued = |part: &Value| {
                if let Value::Counter(issued) = part {
                    Some(*issued)
                } else {
                    None
                }
            };
            value.parts().into_iter().filter_map(issued).collect()
        };
        let mut running: Vec<Term> = consumed.flat_map(counters).collect();
        let increments = &self.meaning.increments;
        let is_running = |name: &&String| {
            self.carried.values().any(|it| it == *name)
                && self.homes.get(*name) == Some(&Home::Fresh)
        };
        running.extend(
            increments
                .keys()
                .filter(is_running)
                .map(|name| self.meaning.counter(name, increments)),
        );
        let new = counters(self.result);
        let kinds = states.iter().filter_map(|state| match state {
            Value::Struct(name, _) => self.carried.get(name),
            _ => None,
        });
        let are_distinct = running.is_empty() && kinds.collect::<BTreeSet<_>>().len() == new.len();
        if (new.len() > 1 && !are_distinct) || (!states.is_empty() && running.len() > new.len()) {
            return refuse("each counter must pass to exactly one new state");
        }
        let expected = running.first().copied().unwrap_or(paths.terms.int(0));
        for found in new {
            if !paths.proves_equal(found, expected)? {
                let [found, expected] = [found, expected].map(|term| paths.terms.show(term, 2));
                return refuse(format!(
                    "the new state's counter is {found} and must be {expected}"
                ));
            }
        }
        Ok(())
    }
}
