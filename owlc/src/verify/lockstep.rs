//! Runs a function and its tree side by side, from one `rt::meet` to the next.
//!
//! `rt::meet` names a step of the tree. It is a hint, and is not trusted: the two sides
//! must have done the same so far, and a wrong hint can only make the proof fail.

use std::collections::BTreeMap;

use super::Subject;
use super::compare::Comparison;
use super::datum::Datum;
use super::meaning::Meaning;
use super::merge::{Merge, Mergeable};
use super::paths::Paths;
use super::refusal::{Locate, Result, refuse};
use super::rust::{Handle, Machine, Progress, Thread, Value};
use super::signature::{Embedding, Signature};
use super::states::{self, Carried, Ending, Homes};
use super::sweep::{Run, sweep};
use super::term::Source;

/// How many of a path's last conditions a refusal shows.
const SHOWN_CONDITIONS: usize = 4;

/// The proof of one function.
pub(super) struct Lockstep<'a> {
    pub subject: &'a Subject<'a>,
    pub signature: &'a Signature<'a>,
    pub homes: &'a Homes,
    pub carried: &'a Carried,
    pub paths: &'a Paths<'a>,
    /// Whether runs merge where the Rust says that they meet.
    pub merges: bool,
}

/// Both sides on one path.
#[derive(Clone)]
struct Pair<'a> {
    machine: Machine<'a>,
    thread: Thread<'a>,
    meaning: Meaning<'a>,
    /// As they were at the call.
    slots: BTreeMap<usize, Option<Value>>,
}

impl Lockstep<'_> {
    pub(super) fn prove(&self) -> Result<()> {
        let (subject, paths) = (self.subject, self.paths);
        let host = |method: &str, at: usize| {
            let Some((routine, method)) = subject.interface.host.get(method) else {
                return refuse(format!("`{method}` is not a method of the host"));
            };
            let answer = Datum::answer(paths, subject.program, &routine.result, at)?;
            let mut embedding = Embedding::new(subject, &paths.terms, Source::Effect(at));
            Ok((
                routine.name.clone(),
                embedding.value(&answer, &routine.result, &method.result)?,
            ))
        };
        sweep(paths, |pair| {
            let pair = pair.map_or_else(
                || self.start(Machine::new(subject.package, paths, &host)),
                Ok,
            );
            pair.and_then(|pair| self.advance(pair))
                .amend(|it| it.path = self.conditions())
        })
    }

    fn start<'a>(&'a self, mut machine: Machine<'a>) -> Result<Pair<'a>> {
        let (subject, signature, paths) = (self.subject, self.signature, self.paths);
        let arguments = signature.arguments(subject, paths)?;
        let values = signature.values(subject, &arguments, &mut machine)?;
        let mut thread = Thread::default();
        if let Some(function) = signature.function {
            machine.place = function.place.clone();
            thread = machine.start(function, values)?;
        }
        let starts = states::starts(self.homes, &paths.terms);
        let mut meaning = Meaning::new(subject, paths, starts, signature.has(Handle::Network));
        meaning.start(signature.routine, arguments)?;
        let slots = machine.slots.clone();
        Ok(Pair {
            machine,
            thread,
            meaning,
            slots,
        })
    }

    /// Goes on to the next meeting, which it gives by its line and column, or to the end.
    fn advance<'a>(&self, mut pair: Pair<'a>) -> Result<Option<((usize, usize), Pair<'a>)>> {
        loop {
            let meeting = match pair.machine.resume(&mut pair.thread)? {
                Progress::Done(result) => return self.finish(pair, &result).map(|()| None),
                Progress::Meets(meeting) => meeting,
            };
            if !self.merges || pair.machine.excuse.is_some() {
                continue;
            }
            while !pair.meaning.is_after(&meeting.step) && pair.meaning.step()? {}
            if pair.meaning.outcome.is_none() {
                let outcome = self.comparison(&pair).effects();
                outcome
                    .in_rust(&pair.machine.place)
                    .in_owl(pair.meaning.span)?;
                pair.meaning.settle(&pair.machine.trace.releases);
                pair.machine.trace.settle();
                return Ok(Some((meeting.place, pair)));
            }
        }
    }

    fn finish(&self, mut pair: Pair<'_>, result: &Value) -> Result<()> {
        let (subject, signature, paths) = (self.subject, self.signature, self.paths);
        let mut result = result.all_decided(paths)?;
        if !signature.can_halt {
            result = result.ok();
        }
        // Of a function that the caller has failed, only the start of the tree matters.
        while !(pair.machine.excuse.is_some() && self.comparison(&pair).has_caught_up())
            && pair.meaning.step()?
        {}
        for (index, slot) in &mut pair.slots {
            if let (Some(state), None) = (slot, &pair.machine.slots[index]) {
                *state = state.all_decided(paths)?;
            }
        }
        let Pair {
            machine,
            meaning,
            slots,
            ..
        } = &pair;
        let (homes, carried, result) = (self.homes, self.carried, &result);
        let outcome = self
            .comparison(&pair)
            .check(result, &signature.routine.result)
            .and_then(|()| {
                Ending {
                    subject,
                    homes,
                    carried,
                    meaning,
                    machine,
                    slots,
                    signature,
                    result,
                }
                .check()
            });
        match signature.function {
            Some(_) => outcome.in_rust(&machine.place).in_owl(meaning.span),
            None => {
                outcome.amend(|it| it.message = "the crate has no function for this def".to_owned())
            }
        }
    }

    fn comparison<'a>(&'a self, pair: &'a Pair<'a>) -> Comparison<'a> {
        Comparison {
            subject: self.subject,
            meaning: &pair.meaning,
            machine: &pair.machine,
        }
    }

    fn conditions(&self) -> Vec<String> {
        let choices = self.paths.choices();
        let shown = choices[choices.len().saturating_sub(SHOWN_CONDITIONS)..].iter();
        let show = |&(term, value)| {
            format!(
                "{}{}",
                if value { "" } else { "not " },
                self.paths.terms.show(term, 2)
            )
        };
        shown.map(show).collect()
    }
}

impl Run for Pair<'_> {
    /// Runs that stop at one `rt::meet` have the same Rust left to do. No slot was
    /// empty at the call, since that is an excuse, so they agree on `slots`.
    fn is_like(&self, other: &Self) -> bool {
        self.machine.is_like(&other.machine) && self.meaning.is_like(&other.meaning)
    }

    fn merge(runs: &[&Self], merge: &mut Merge<'_>) -> Result<Option<Self>> {
        let (machines, threads): (Vec<_>, Vec<_>) =
            runs.iter().map(|it| (&it.machine, &it.thread)).unzip();
        let rust = Machine::merge(&machines, merge)?.zip(Thread::merge(&threads, merge)?);
        merge.change_sides();
        let meanings: Vec<_> = runs.iter().map(|it| &it.meaning).collect();
        let both = rust.zip(Meaning::merge(&meanings, merge)?);
        Ok(both.map(|((machine, thread), meaning)| Self {
            machine,
            thread,
            meaning,
            slots: runs[0].slots.clone(),
        }))
    }
}
