//! The state of one check: the facts so far, and how a failed goal becomes a message.

use super::atoms::Site;
use super::counters::Counts;
use super::goals::{Goal, Goals};
use super::justify::Visits;
use super::meaning::Meaning;
use super::prover::Prover;
use super::terms::{FALSE, Term, Terms};
use super::values::Value;
use crate::Error;
use crate::diagnostic::{Diagnostic, Span};
use crate::solver::Answer;

/// Z3's steps for one goal. The largest goal of the WireGuard proof takes a small part of this.
const STEPS_TO_PROVE: u32 = 50_000_000;
/// For a question whose answer only adds to a report.
const STEPS_TO_EXPLORE: u32 = 1_000_000;
/// How many names a message tries, to say under which corruption a goal fails.
const NAMES_TO_TRY: usize = 12;

pub(super) enum Stop {
    Refused(Box<Diagnostic>),
    Solver(Error),
}

impl From<Box<Diagnostic>> for Stop {
    fn from(diagnostic: Box<Diagnostic>) -> Self {
        Self::Refused(diagnostic)
    }
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Solver(error)
    }
}

pub(super) type Checked<T> = Result<T, Stop>;

/// What a reader must know to judge a successful check.
#[derive(Default)]
pub(super) struct Findings {
    pub assumptions: Vec<Span>,
    pub secret_verifications: Vec<Span>,
    pub unreachable: Vec<Span>,
    pub unreachable_outputs: Vec<Span>,
    /// Keys that the adversary may corrupt only with their messages, and what those are.
    pub exposures: Vec<(Span, String)>,
    /// Derived keys that come from a caller or the host, and their name types.
    pub supplied_keys: Vec<(Span, String)>,
    /// What is sound, but unlikely to be what the author meant.
    pub warnings: Vec<Diagnostic>,
    pub questions: usize,
}

pub(super) struct Checker<'a> {
    pub meaning: Meaning<'a>,
    pub terms: &'a Terms,
    pub prover: Prover<'a>,
    pub findings: Findings,
    pub site: Site<'a>,
    pub counts: Counts<'a>,
    /// How many `pcase` and `corr_case` enclose the current expression.
    pub splits: usize,
    pub visits: Visits<'a>,
}

impl<'a> Checker<'a> {
    pub fn new(meaning: Meaning<'a>, prover: Prover<'a>) -> Self {
        Self {
            meaning,
            terms: meaning.terms,
            prover,
            findings: Findings::default(),
            site: Site::default(),
            counts: Counts::default(),
            splits: 0,
            visits: Visits::default(),
        }
    }

    /// Learns what comes with a value, and returns the value.
    pub fn accept(&mut self, (value, fact): (Value<'a>, Term)) -> Value<'a> {
        self.prover.learn(fact);
        value
    }

    /// Runs `check` with `condition` as a fact, and returns what it learnt there.
    pub fn supposing<T>(
        &mut self,
        condition: Term,
        check: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<(T, Vec<Term>)> {
        let before = self.prover.facts().len();
        self.prover.learn(condition);
        let given = self.prover.facts().len();
        let result = check(self)?;
        let learnt = self.prover.forget(given);
        self.prover.forget(before);
        Ok((result, learnt))
    }

    /// Whether `claim` is quick to prove. No typing rule rests on a `false` from here.
    pub fn is_evident(&mut self, claim: Term) -> Checked<bool> {
        Ok(self.prover.refute_negation(claim, STEPS_TO_EXPLORE)? == Answer::Unsat)
    }

    pub fn is_contradictory(&mut self) -> Checked<bool> {
        self.is_evident(FALSE)
    }

    pub fn require(&mut self, span: Span, goals: Goals) -> Checked<()> {
        for goal in goals.0 {
            match self.prover.refute_negation(goal.claim, STEPS_TO_PROVE)? {
                Answer::Unsat => {}
                answer => return Err(self.explain(span, goal, answer)?.into()),
            }
        }
        Ok(())
    }

    fn explain(&mut self, span: Span, goal: Goal, answer: Answer) -> Checked<Box<Diagnostic>> {
        let mut diagnostic = Diagnostic::new(span, goal.message, goal.hint);
        if let Some(source) = goal.source {
            diagnostic = diagnostic.note(Some(source), "required here");
        }
        if answer == Answer::OutOfSteps {
            return Ok(diagnostic.note(None, "the solver gave up; if the claim is true, an `assert` of a smaller step may help it"));
        }
        let circumstances = self.circumstances(goal.claim)?;
        if circumstances.is_empty() {
            return Ok(diagnostic);
        }
        Ok(diagnostic.note(
            None,
            format!("this arises when {}", circumstances.join(" and ")),
        ))
    }

    /// The corruptions without which `claim` would hold.
    fn circumstances(&mut self, claim: Term) -> Checked<Vec<String>> {
        let terms = self.terms;
        let names_in = |roots: &[Term]| {
            let subterms = terms.subterms(roots.iter().copied()).into_iter();
            subterms
                .filter(|&term| terms.is_declared_name(term) && terms.node(term).free.is_empty())
                .collect::<Vec<_>>()
        };
        let mut names = names_in(&[claim]);
        for name in names_in(self.prover.facts()) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        let mut circumstances = Vec::new();
        for name in names.into_iter().take(NAMES_TO_TRY) {
            for (state, word) in [
                (terms.corrupt(name), "corrupt"),
                (terms.secret(name), "secret"),
            ] {
                if self.is_evident(terms.or([state, claim]))? && !self.is_evident(state)? {
                    // Two witnesses of one existential type are spelt alike.
                    let text = format!("`{}` is {word}", terms.describe(name));
                    if !circumstances.contains(&text) {
                        circumstances.push(text);
                    }
                    break;
                }
            }
        }
        Ok(circumstances)
    }
}
