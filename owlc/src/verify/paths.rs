//! Follows every path through a computation, asking Z3 which branches are possible.
//!
//! The computation is run once per path. It calls [`Paths::decide`] at each branch,
//! which replays the previous run up to the last branch with a side left to take.

use std::cell::{Cell, RefCell};

use super::oracle::{Condition, Oracle};
use super::refusal::{Result, exceeds, refuse};
use super::term::{Node, Term, Terms};
use crate::solver::Solver;
use crate::spec::{Fault, Function};

/// Of one function.
const MOST_PATHS: usize = 10_000;
/// Of all its paths together. Calls can double the work at each level.
const MOST_STEPS: usize = 5_000_000;

pub(super) struct Paths<'a> {
    pub terms: Terms,
    pub oracle: Oracle<'a>,
    /// What holds where the exploration starts.
    given: RefCell<Vec<Condition>>,
    trail: RefCell<Vec<Branch>>,
    /// How much of the trail this run has passed.
    position: Cell<usize>,
    pub steps: Cell<usize>,
    /// One, and one more for each fork.
    pub count: Cell<usize>,
    pub most_paths: usize,
}

#[derive(Clone, Copy)]
struct Branch {
    condition: Term,
    taken: bool,
    /// Whether the other side is possible too, be it explored or not.
    is_choice: bool,
}

impl<'a> Paths<'a> {
    pub(super) fn new(solver: &'a RefCell<Solver>) -> Self {
        Self {
            terms: Terms::default(),
            oracle: Oracle::new(solver),
            given: RefCell::default(),
            trail: RefCell::default(),
            position: Cell::new(0),
            steps: Cell::new(0),
            count: Cell::new(1),
            most_paths: MOST_PATHS,
        }
    }

    /// Runs `run` on every path on which `given` holds. It must be deterministic.
    pub(super) fn explore(
        &self,
        given: Vec<Condition>,
        mut run: impl FnMut() -> Result<()>,
    ) -> Result<()> {
        self.given.replace(given);
        self.trail.borrow_mut().clear();
        loop {
            self.position.set(0);
            run()?;
            let mut trail = self.trail.borrow_mut();
            let Some(open) = trail
                .iter()
                .rposition(|branch| branch.is_choice && branch.taken)
            else {
                return Ok(());
            };
            trail.truncate(open + 1);
            trail[open].taken = false;
            self.count.update(|count| count + 1);
            if self.count.get() > self.most_paths {
                return exceeds(format!("there are more than {MOST_PATHS} paths"));
            }
        }
    }

    /// The value of `condition` on this path, which forks if both are possible.
    pub(super) fn decide(&self, condition: Term) -> Result<bool> {
        match self.terms.node(condition) {
            Node::Bool(value) => return Ok(value),
            Node::Apply(Function::Not, operand) => return Ok(!self.decide(operand[0])?),
            _ => {}
        }
        if let Some(known) = self.known(condition) {
            return Ok(known);
        }
        if self.position.get() == self.trail.borrow().len() {
            let choices = self.choices();
            let refutes = |value| {
                self.oracle
                    .refutes(&self.terms, &choices, (condition, value))
            };
            let (never, always) = (refutes(true)?, refutes(false)?);
            if never && always {
                return refuse("the verifier's assumptions contradict each other");
            }
            let (taken, is_choice) = (!never, !never && !always);
            self.trail.borrow_mut().push(Branch {
                condition,
                taken,
                is_choice,
            });
        }
        let branch = self.trail.borrow()[self.position.get()];
        assert_eq!(
            branch.condition, condition,
            "a replay must meet the same branches"
        );
        self.position.update(|position| position + 1);
        Ok(branch.taken)
    }

    fn known(&self, condition: Term) -> Option<bool> {
        let (given, trail) = (self.given.borrow(), self.trail.borrow());
        let passed = trail[..self.position.get()]
            .iter()
            .map(|it| (it.condition, it.taken));
        Some(
            passed
                .chain(given.iter().copied())
                .find(|it| it.0 == condition)?
                .1,
        )
    }

    /// Whether `claim` holds for every input that takes this path.
    pub(super) fn proves(&self, claim: Term) -> Result<bool> {
        self.oracle
            .refutes(&self.terms, &self.choices(), (claim, false))
    }

    pub(super) fn proves_equal(&self, left: Term, right: Term) -> Result<bool> {
        self.oracle
            .proves_equal(&self.terms, &self.choices(), left, right)
    }

    /// Applies a function that may halt.
    pub(super) fn call(
        &self,
        function: Function,
        operands: &[Term],
    ) -> Result<std::result::Result<Term, Fault>> {
        if !self.terms.accepts(function, operands) {
            return refuse(format!("{function} does not take these operands"));
        }
        for (requirement, fault) in self.terms.requirements(function, operands) {
            if !self.decide(requirement)? {
                return Ok(Err(fault));
            }
        }
        let term = self.terms.apply(function, operands);
        self.terms.check_size(term).map(|()| Ok(term))
    }

    /// Counts a step of work, and refuses a function that takes too many.
    pub(super) fn step(&self) -> Result<()> {
        self.steps.update(|steps| steps + 1);
        if self.steps.get() > MOST_STEPS {
            return exceeds(format!("the paths have more than {MOST_STEPS} steps"));
        }
        Ok(())
    }

    /// The conditions that single out this path.
    pub(super) fn choices(&self) -> Vec<Condition> {
        let mut choices = self.given.borrow().clone();
        let trail = self.trail.borrow();
        let passed = trail[..self.position.get()]
            .iter()
            .filter(|it| it.is_choice);
        choices.extend(passed.map(|branch| (branch.condition, branch.taken)));
        choices
    }
}
