//! What the type checker knew before and after each expression of a routine.

use std::collections::HashMap;

use crate::check::terms::Term;
use crate::check::values::{Scope, Value};
use crate::syntax::ast::Expr;

/// The facts at one point of a routine, as the last of them in [`Visits`].
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::check) struct Point(Option<usize>);

pub(super) struct Visit<'a> {
    pub scope: Scope<'a>,
    pub before: Point,
    pub after: Point,
    pub value: Value<'a>,
}

#[derive(Default)]
pub(in crate::check) struct Visits<'a> {
    by_expression: HashMap<*const Expr, Visit<'a>>,
    /// Each fact with those before it, so that points share what they have in common.
    facts: Vec<(Term, Point)>,
    /// The positions in `facts` of the latest point's facts.
    path: Vec<usize>,
}

impl<'a> Visits<'a> {
    pub fn point(&mut self, facts: &[Term]) -> Point {
        let pairs = self.path.iter().zip(facts);
        let shared = pairs.take_while(|&(&at, &fact)| self.facts[at].0 == fact);
        self.path.truncate(shared.count());
        for &fact in &facts[self.path.len()..] {
            self.facts.push((fact, Point(self.path.last().copied())));
            self.path.push(self.facts.len() - 1);
        }
        Point(self.path.last().copied())
    }

    /// `facts` are those that hold once `expr` has given `value`.
    pub fn record(
        &mut self,
        expr: &Expr,
        scope: &Scope<'a>,
        before: Point,
        facts: &[Term],
        value: &Value<'a>,
    ) {
        let visit = Visit {
            scope: scope.clone(),
            before,
            after: self.point(facts),
            value: value.clone(),
        };
        self.by_expression.insert(expr, visit);
    }

    pub(super) fn of(&self, expr: &Expr) -> &Visit<'a> {
        &self.by_expression[&std::ptr::from_ref(expr)]
    }

    /// Whether the facts at `later` begin with those at `earlier`.
    pub(super) fn leads_to(&self, earlier: Point, later: Point) -> bool {
        self.facts_at(later).starts_with(&self.facts_at(earlier))
    }

    pub(super) fn facts_at(&self, mut point: Point) -> Vec<Term> {
        let mut facts = Vec::new();
        while let Point(Some(at)) = point {
            facts.push(self.facts[at].0);
            point = self.facts[at].1;
        }
        facts.reverse();
        facts
    }
}
