//! A symbolic executor for the small part of Rust in which the counters are written.
//!
//! A theorem is a function that makes unknown inputs, calls the source on them and states claims.
//! It is run once for each path through the source. Every possible panic is a claim too: an
//! overflow, a division by zero, a shift by too much, or an index out of bounds.
//!
//! The executor is trusted. It refuses whatever it does not model, and it leaves types and
//! borrows to rustc. It takes `usize` to have 64 bits.

mod calls;
mod expressions;
mod library;
mod loops;
mod numbers;
mod patterns;
mod run;
mod solver;
mod source;
mod value;

pub use run::{Flow, Loop, Run};
pub use source::Source;
pub use value::Value;

use run::Stop;

/// Calls the source on unknown values, and states claims about the outcome.
pub type Theorem = fn(&mut Run<'_>) -> Flow<()>;

/// Why a theorem was not proved.
#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    /// The source uses something that the executor does not model.
    Unmodelled(String),
    /// Z3 found values for which this claim is false.
    Refuted(&'static str),
    /// No values reach this claim, so that it would hold for no good reason.
    Vacuous(&'static str),
}

fn prove(source: &Source, theorem: Theorem) -> Result<(), Failure> {
    let items = source.items().map_err(Failure::Unmodelled)?;
    let (mut claims, mut choices) = (Vec::new(), Vec::new());
    loop {
        let mut run = Run::new(&items, choices);
        match theorem(&mut run) {
            Ok(()) | Err(Stop::PathEnds) => {}
            Err(Stop::Unmodelled(what)) => return Err(Failure::Unmodelled(what)),
            Err(Stop::Return(_)) => unreachable!("a call catches its own return"),
        }
        let (stated, made) = run.finish();
        claims.extend(stated);
        // The next path takes the other side of the last branch that still has one.
        let Some(last) = made.iter().rposition(|taken| *taken) else {
            return solver::decide(claims);
        };
        choices = [&made[..last], &[false]].concat();
    }
}

/// Requires that `theorem` holds of the source as it ships.
#[track_caller]
pub fn holds(theorem: Theorem) {
    assert_eq!(prove(&Source::load(), theorem), Ok(()));
}

/// Plants each fault, given as the old text, the new text and the claim that it must make false.
#[track_caller]
pub fn refutes(theorem: Theorem, file: &str, faults: &[(&str, &str, &'static str)]) {
    let mut wrong = Vec::new();
    for (old, new, claim) in faults {
        let verdict = prove(&Source::load().replace(file, old, new), theorem);
        if verdict != Err(Failure::Refuted(claim)) {
            wrong.push(format!("with `{new}` for `{old}`: {verdict:?}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Makes each edit, given as the old text, the new text and part of the reason for refusing it.
#[track_caller]
pub fn refuses(theorem: Theorem, file: &str, edits: &[(&str, &str, &str)]) {
    for (old, new, reason) in edits {
        match prove(&Source::load().replace(file, old, new), theorem) {
            Err(Failure::Unmodelled(what)) if what.contains(reason) => {}
            verdict => panic!("with `{new}`: {verdict:?}"),
        }
    }
}
