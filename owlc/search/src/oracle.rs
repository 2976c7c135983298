//! Judges a program by running it, without asking owlc.

use std::collections::HashSet;

use crate::interpret::{Corruption, Run, Seen, Setting, Stop, Violation};
use crate::program::{Program, is_event};
use crate::tree::{Form, Node};

/// The fewest pairs of runs that a verdict rests on. Each choice of corrupt names gets at least one.
pub const TRIALS: usize = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No run went wrong.
    Behaves,
    /// No run went wrong, but one had no meaning, as when a variable is unbound, or no arguments
    /// were found for some routine.
    Meaningless,
    Breaks(Violation),
}

pub fn ideal(corruption: &Corruption, seed: u64) -> Setting<'_> {
    Setting {
        seed,
        world: 0,
        corruption,
        entries: None,
        watched: None,
    }
}

/// The seed and the corrupt names of each trial.
pub fn trials(program: Program<'_>, count: usize) -> Vec<(u64, Corruption)> {
    let choices = Corruption::choices(program, 0);
    // With nothing corrupt there is most to leak, so that choice also takes every other extra trial.
    let extra = choices
        .iter()
        .cycle()
        .flat_map(|choice| [&choices[0], choice]);
    let trials = choices.iter().chain(extra).take(count.max(choices.len()));
    (1..).zip(trials.cloned()).collect()
}

/// A routine, the length of a result of it, and a position in that result.
pub type Place = (String, usize, usize);

/// The places in results that are seen to depend on a secret.
pub fn secret_places(program: Program<'_>) -> HashSet<Place> {
    let mut places = HashSet::new();
    for (seed, corruption) in trials(program, TRIALS) {
        let [one, other] = [0, 1].map(|world| {
            Run::new(
                program,
                Setting {
                    world,
                    ..ideal(&corruption, seed)
                },
            )
        });
        for (a, b) in one
            .steps
            .iter()
            .zip(&other.steps)
            .filter(|_| one.view == other.view)
        {
            let differing =
                (0..a.result.len()).filter(|&at| b.result.get(at) != Some(&a.result[at]));
            places.extend(differing.map(|at| (a.routine.to_owned(), a.result.len(), at)));
        }
    }
    places
}

pub fn judge(program: &Node, count: usize) -> Verdict {
    let program = Program(&program.parts);
    if !program.is_ordered() {
        return Verdict::Meaningless;
    }
    let mut verdict = Verdict::Behaves;
    let mut idle = Vec::from_iter(program.all(Form::Def).filter(|def| !is_event(def)));
    for (seed, corruption) in trials(program, count) {
        let mut views = Vec::new();
        for world in 0..2 {
            let run = Run::new(
                program,
                Setting {
                    world,
                    ..ideal(&corruption, seed)
                },
            );
            match run.stop {
                Some(Stop::Wrong(violation)) => return Verdict::Breaks(violation),
                Some(_) => verdict = Verdict::Meaningless,
                None => {}
            }
            idle.retain(|def| run.steps.iter().all(|step| step.routine != def.word()));
            views.push(run.view);
        }
        match views[0].iter().zip(&views[1]).find(|(a, b)| a != b) {
            None | Some((Seen::Choice(_), Seen::Choice(_))) => {}
            Some(_) => return Verdict::Breaks(Violation::Leak),
        }
    }
    if idle.is_empty() {
        verdict
    } else {
        Verdict::Meaningless
    }
}
