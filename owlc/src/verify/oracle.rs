//! Puts questions about terms to Z3.
//!
//! A question has only the conditions that bear on it, and looks into only a few layers of
//! cryptography, so its size does not grow with the code before it. To leave something
//! out can lose a proof, but never makes one.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet, BinaryHeap, HashMap};
use std::fmt::Write;
use std::rc::Rc;

use super::refusal::{Result, exceeds};
use super::term::{Node, Sort, Term, Terms};
use super::theory::GREATEST;
use crate::solver::{Answer, Solver};
use crate::spec::Function;

/// Of Z3's own, for one question.
const MOST_STEPS: u32 = 10_000_000;

/// How many hashes, ciphers and the like within each other a question spells out.
const LAYERS: usize = 2;

/// A boolean term and its value.
pub(super) type Condition = (Term, bool);

pub(super) struct Oracle<'a> {
    solver: &'a RefCell<Solver>,
    /// Whether each list of conditions contradicts itself.
    answers: RefCell<HashMap<Vec<Condition>, bool>>,
    unknowns: RefCell<HashMap<Term, Rc<[Term]>>>,
    /// Conditions that matter only to a question about this other term.
    subjects: RefCell<HashMap<Term, Term>>,
    layers: usize,
    /// How many questions Z3 has had, and how many terms they had in all.
    pub questions: Cell<usize>,
    pub terms_sent: Cell<usize>,
}

impl<'a> Oracle<'a> {
    pub(super) fn new(solver: &'a RefCell<Solver>) -> Self {
        let (answers, unknowns, subjects, questions, terms_sent) = Default::default();
        Self {
            solver,
            answers,
            unknowns,
            subjects,
            layers: LAYERS,
            questions,
            terms_sent,
        }
    }

    /// From now on, spells out every layer.
    pub(super) fn look_deep(&mut self) {
        self.layers = usize::MAX;
    }

    /// Leaves `condition` out of questions that have nothing to do with `subject`.
    pub(super) fn confine(&self, condition: Term, subject: Term) {
        self.subjects.borrow_mut().insert(condition, subject);
    }

    pub(super) fn proves_equal(
        &self,
        terms: &Terms,
        given: &[Condition],
        left: Term,
        right: Term,
    ) -> Result<bool> {
        Ok(terms.accepts(Function::Equal, &[left, right])
            && self.refutes(
                terms,
                given,
                (terms.apply(Function::Equal, &[left, right]), false),
            )?)
    }

    /// Whether `claim` is impossible where `given` holds. Only `unsat` counts.
    pub(super) fn refutes(
        &self,
        terms: &Terms,
        given: &[Condition],
        claim: Condition,
    ) -> Result<bool> {
        if terms.node(claim.0) == Node::Bool(!claim.1) {
            return Ok(true);
        }
        let conditions = self.bearing_on(terms, given, claim);
        if conditions.len() == 1 && matches!(terms.node(claim.0), Node::Unknown(_)) {
            return Ok(false);
        }
        if let Some(answer) = self.answers.borrow().get(&conditions) {
            return Ok(*answer);
        }
        let answer = self.ask(terms, &conditions)?;
        self.answers.borrow_mut().insert(conditions, answer);
        Ok(answer)
    }

    /// `claim`, and the conditions that are linked to it by their unknowns or have none.
    fn bearing_on(&self, terms: &Terms, given: &[Condition], claim: Condition) -> Vec<Condition> {
        let mut linked: BTreeSet<Term> = self.unknowns(terms, claim.0).iter().copied().collect();
        let subject = |term| self.subjects.borrow().get(&term).copied().unwrap_or(term);
        let mut others: Vec<_> = given
            .iter()
            .map(|it| (*it, self.unknowns(terms, subject(it.0))))
            .collect();
        let mut conditions = vec![claim];
        loop {
            let before = linked.len();
            others.retain(|(condition, unknowns)| {
                let bears = unknowns.is_empty() || unknowns.iter().any(|it| linked.contains(it));
                if bears {
                    conditions.push(*condition);
                    linked.extend(self.unknowns(terms, condition.0).iter());
                }
                !bears
            });
            if linked.len() == before {
                return conditions;
            }
        }
    }

    fn unknowns(&self, terms: &Terms, term: Term) -> Rc<[Term]> {
        let mut known = self.unknowns.borrow_mut();
        Rc::clone(known.entry(term).or_insert_with(|| {
            let is_unknown = |(term, layers): &(Term, usize)| {
                *layers == 0 || matches!(terms.node(*term), Node::Unknown(_) | Node::Merged(_))
            };
            let all = within(terms, [term], self.layers).into_iter();
            all.filter(is_unknown).map(|it| it.0).collect()
        }))
    }

    fn ask(&self, terms: &Terms, conditions: &[Condition]) -> Result<bool> {
        let needed = within(terms, conditions.iter().map(|it| it.0), self.layers);
        self.questions.update(|count| count + 1);
        self.terms_sent.update(|count| count + needed.len());
        let mut script = Script {
            terms,
            declarations: BTreeSet::new(),
            facts: String::new(),
        };
        needed
            .into_iter()
            .for_each(|(term, layers)| script.define(term, layers > 0));
        for (term, value) in conditions {
            script.state(format_args!("(= t{} {value})", term.0));
        }
        let declarations: String = script.declarations.into_iter().collect();
        let mut solver = self.solver.borrow_mut();
        solver.send(&format!(
            "(push)(declare-sort Bytes 0)(declare-fun length (Bytes) Int)\
             (declare-fun literal (Bytes) Int){declarations}{}",
            script.facts
        ))?;
        let answer = solver.check(MOST_STEPS)?;
        solver.send("(pop)")?;
        match answer {
            Answer::OutOfSteps => {
                exceeds(format!("a question takes Z3 more than {MOST_STEPS} steps"))
            }
            answer => Ok(answer == Answer::Unsat),
        }
    }
}

/// The terms, and all that their definitions mention. Each comes with the layers that are
/// left to spell out, and one that has none left stands as an unknown.
fn within(
    terms: &Terms,
    roots: impl IntoIterator<Item = Term>,
    layers: usize,
) -> BTreeMap<Term, usize> {
    // A term comes up first with the most layers that any use leaves it.
    let mut pending: BinaryHeap<_> = roots
        .into_iter()
        .map(|term| (layers.saturating_add(1), term))
        .collect();
    let mut found = BTreeMap::new();
    while let Some((outer, term)) = pending.pop() {
        if found.contains_key(&term) {
            continue;
        }
        let (is_bytes, node) = (matches!(terms.sort(term), Sort::Bytes(_)), terms.node(term));
        let is_layer = is_bytes
            && matches!(node, Node::Apply(function, _) if !matches!(function, Function::Concat | Function::Slice));
        let left = outer - usize::from(is_layer);
        found.insert(term, left);
        if let (Node::Apply(_, operands), 1..) = (node, left) {
            pending.extend(operands.into_iter().map(|operand| (left, operand)));
        }
        let known = is_bytes
            .then(|| terms.length(term))
            .or(terms.consequence(term));
        pending.extend(known.map(|it| (outer, it)));
    }
    found
}

struct Script<'a> {
    terms: &'a Terms,
    declarations: BTreeSet<String>,
    facts: String,
}

impl Script<'_> {
    fn state(&mut self, fact: std::fmt::Arguments<'_>) {
        let _ = write!(self.facts, "(assert {fact})");
    }

    /// Declares `term` and states what is known of it. Each fact is true of all real values.
    fn define(&mut self, term: Term, is_spelt_out: bool) {
        let (name, sort) = (format!("t{}", term.0), self.terms.sort(term));
        self.declarations
            .insert(format!("(declare-const {name} {})", sort_name(sort)));
        match self.terms.node(term) {
            _ if !is_spelt_out => {}
            Node::Bool(value) => self.state(format_args!("(= {name} {value})")),
            Node::Int(value) => self.state(format_args!("(= {name} {value})")),
            // Different literals are different terms, so this tells them apart.
            Node::Bytes(_) => self.state(format_args!("(= (literal {name}) {})", term.0)),
            Node::Unknown(_) if sort == Sort::Int => {
                self.state(format_args!("(<= 0 {name} {GREATEST})"))
            }
            Node::Merged(_) if sort == Sort::Int => self.state(format_args!("(<= 0 {name})")),
            Node::Unknown(_) | Node::Merged(_) => {}
            Node::Apply(function, operands) => {
                let value = self.application(function, &operands, sort);
                self.state(format_args!("(= {name} {value})"));
            }
        }
        if let Sort::Bytes(_) = sort {
            let length = self.terms.length(term).0;
            self.state(format_args!("(= (length {name}) t{length})"));
            self.state(format_args!("(<= 0 (length {name}))"));
        }
        if let Some((least, greatest)) = self.terms.range(term) {
            self.state(format_args!("(<= {least} {name} {greatest})"));
        }
        if let Some(consequence) = self.terms.consequence(term) {
            self.state(format_args!("(=> {name} t{})", consequence.0));
        }
    }

    fn application(&mut self, function: Function, operands: &[Term], sort: Sort) -> String {
        let names: Vec<String> = operands
            .iter()
            .map(|operand| format!("t{}", operand.0))
            .collect();
        interpreted(function, &names).unwrap_or_else(|| {
            let symbol = format!("|{function:?}/{}|", operands.len());
            let sorts: Vec<_> = operands
                .iter()
                .map(|operand| sort_name(self.terms.sort(*operand)))
                .collect();
            self.declarations.insert(format!(
                "(declare-fun {symbol} ({}) {})",
                sorts.join(" "),
                sort_name(sort)
            ));
            format!("({symbol} {})", names.join(" "))
        })
    }
}

/// The functions that Z3 knows the meaning of.
fn interpreted(function: Function, operands: &[String]) -> Option<String> {
    let both = |body: &str| format!("(let ((a {}) (b {})) {body})", operands[0], operands[1]);
    Some(match function {
        Function::Not => format!("(not {})", operands[0]),
        Function::Length => format!("(length {})", operands[0]),
        Function::And => both("(and a b)"),
        Function::Equal => both("(= a b)"),
        Function::AtMost => both("(<= a b)"),
        Function::Sum => both("(+ a b)"),
        Function::Difference => both("(ite (<= a b) 0 (- a b))"),
        Function::Minimum => both("(ite (<= a b) a b)"),
        _ => return None,
    })
}

fn sort_name(sort: Sort) -> &'static str {
    match sort {
        Sort::Bool => "Bool",
        Sort::Int => "Int",
        Sort::Bytes(_) => "Bytes",
    }
}
