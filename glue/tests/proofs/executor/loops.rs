//! `for` loops over a range, by induction on an invariant that the theorem gives.

use syn::{Expr, ExprForLoop, RangeLimits};

use super::expressions::Scope;
use super::run::{Flow, Run, Stop, unmodelled};
use super::value::Value;

impl Run<'_> {
    /// The usual rule: the invariant holds at the start, any one turn keeps it, and so it holds at
    /// the end. One path checks the turn, and another goes on from the end.
    pub(super) fn for_loop(&mut self, it: &ExprForLoop, scope: &Scope) -> Flow<Value> {
        const KEPT: &str = "the loop keeps its invariant";
        let (Some(rule), Expr::Range(range)) = (self.for_loop.take(), &*it.expr) else {
            return unmodelled("a loop without an invariant");
        };
        let [first, last] = self.bounds(range, scope)?;
        let (enters, more) = match range.limits {
            RangeLimits::Closed(_) => (format!("(bvule {first} {last})"), 1),
            RangeLimits::HalfOpen(_) => (format!("(bvult {first} {last})"), 0),
        };
        if !self.branch(&enters) {
            return Ok(Value::unit());
        }
        let span = format!("(bvsub {last} {first})");
        let longest = rule.most_turns - more;
        self.require(
            "the loop is short",
            &format!("(bvule {span} (_ bv{longest} 64))"),
        );
        let turns = format!("(bvadd {span} (_ bv{more} 64))");

        let Value::Table(length, before) = self.read(&rule.table)? else {
            return unmodelled("a loop over something other than a table");
        };
        let invariant = |table: &str, done: &str| (rule.invariant)(&before, table, &first, done);
        self.require(KEPT, &invariant(&before, "(_ bv0 64)"));
        let table = self.unknown_table("loop-table", length);
        self.write(&rule.table, table.clone())?;
        if self.either() {
            self.assume(&invariant("loop-table", &turns));
            return Ok(Value::unit());
        }

        self.unknown("loop-done", 64);
        self.assume(&format!("(bvult loop-done {turns})"));
        self.assume(&invariant("loop-table", "loop-done"));
        let (variables, mut inner) = (self.variables.clone(), scope.clone());
        let current = Value::Number(64, format!("(bvadd {first} loop-done)"));
        self.bind(&it.pat, current, &mut inner)?;
        self.block(&it.body, &inner)?;
        let after = self.read(&rule.table)?.term();
        self.require(KEPT, &invariant(&after, "(bvadd loop-done (_ bv1 64))"));
        self.write(&rule.table, table)?;
        match self.variables.starts_with(&variables) {
            true => Err(Stop::PathEnds),
            false => unmodelled("a loop that changes more than its table"),
        }
    }
}
