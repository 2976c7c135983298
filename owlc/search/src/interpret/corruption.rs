//! The choices of corrupt names that a program allows.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::program::{Program, protected};
use crate::tree::{Form, Node};

/// Sessions of one parity are corrupt together, so two stand for all.
pub const SESSIONS: usize = 2;

/// Up to this many instances of names, every choice is tried.
const EXHAUSTIVE: usize = 4;

/// A set of names that is closed under the `corr` rules and under what keys protect.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Corruption(BTreeSet<(String, usize)>);

impl Corruption {
    pub fn contains(&self, name: &str, session: usize) -> bool {
        self.0
            .iter()
            .any(|(word, at)| word == name && *at == session % SESSIONS)
    }

    /// The least choice first. Of many names: each alone, and then sets that `seed` picks.
    pub fn choices(program: Program<'_>, seed: u64) -> Vec<Self> {
        let names = program
            .all(Form::Name)
            .flat_map(|name| instances(&name[0], None));
        let names = Vec::from_iter(names.take(u64::BITS as usize));
        let mut rng = Rng::with_seed(seed);
        let masks: Vec<u64> = match names.len() {
            count @ ..=EXHAUSTIVE => (0..1 << count).collect(),
            count => {
                let singles = (0..count).map(|bit| 1 << bit);
                [0].into_iter()
                    .chain(singles)
                    .chain((0..8).map(|_| rng.u64(..)))
                    .collect()
            }
        };
        let mut choices = Vec::new();
        for mask in masks {
            let chosen = names
                .iter()
                .enumerate()
                .filter(|(bit, _)| mask >> bit & 1 == 1);
            let choice = Self(chosen.map(|(_, name)| name.clone()).collect()).closed(program);
            if !choices.contains(&choice) {
                choices.push(choice);
            }
        }
        choices
    }

    fn closed(mut self, program: Program<'_>) -> Self {
        let rules = Vec::from_iter(program.0.iter().filter_map(|rule| match rule.form {
            Form::Corr | Form::CorrEach => {
                Some((program.secrets(&rule[0]), program.secrets(&rule[1])))
            }
            Form::Name => Some((vec![&rule[0]], program.secrets(protected(&rule[1])?))),
            _ => None,
        }));
        loop {
            let before = self.0.len();
            for (premises, conclusions) in &rules {
                for session in 0..SESSIONS {
                    let at = |names: &[&Node]| {
                        Vec::from_iter(names.iter().flat_map(|name| instances(name, Some(session))))
                    };
                    if at(premises).iter().all(|name| self.0.contains(name)) {
                        self.0.extend(at(conclusions));
                    }
                }
            }
            if self.0.len() == before {
                return self;
            }
        }
    }
}

/// The instances that `name` stands for, where `i` is `session` and any other index is free.
fn instances(name: &Node, session: Option<usize>) -> Vec<(String, usize)> {
    let sessions = match (name.form, session) {
        (Form::Derived | Form::Expanded, _) => 0..0,
        (Form::Plain | Form::Over, _) => 0..1,
        (_, Some(session)) if name[1].word() == "i" => session..session + 1,
        _ => 0..SESSIONS,
    };
    sessions
        .map(|session| (name.word().to_owned(), session))
        .collect()
}
