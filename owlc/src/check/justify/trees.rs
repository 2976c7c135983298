//! Follows a routine's tree beside its outline.
//!
//! Each node must be the outline's next step, on the same values. The only
//! exceptions are pure expressions and conversions, which have goals of their own.

use std::collections::{BTreeSet, HashMap};

use super::outline::{Action, OTHERWISE, Outline, Step, Way};
use super::visits::{Point, Visits};
use crate::check::context::{Checked, Checker};
use crate::check::goals::Goals;
use crate::check::terms::{TRUE, Term};
use crate::check::values::Value;
use crate::concrete::ir::{Program, Purpose, Routine, Var};
use crate::diagnostic::{Diagnostic, Span};
use crate::spec::{Alternative, Cipher, Expr, Fault, Function, Node, Tree};

const COMPILER_HINT: &str = "this is a fault of owlc and not of the program: please report it";

pub(super) struct Walk<'a, 'w> {
    pub checker: &'w mut Checker<'a>,
    pub visits: &'w Visits<'a>,
    pub program: &'w Program,
    pub routine: &'w Routine,
    /// What remains of the innermost way.
    pub outline: Outline<'a>,
    /// Values whose forms the source has established, each from some point on.
    pub known: Vec<(Point, Value<'a>)>,
    /// The names that the source fetches, or takes a public key of.
    pub names: HashMap<String, Value<'a>>,
    /// Those that the tree takes from its caller.
    pub supplied: BTreeSet<String>,
    pub variables: HashMap<Var, Value<'a>>,
    /// Of the variable that is being bound.
    pub purpose: Option<&'w Purpose>,
    /// What holds within a conversion, besides the facts.
    pub guard: Term,
    pub span: Span,
}

/// A way through a branch of the tree: its name, the variables that it binds, and its code.
type Arm<'t> = (&'t str, Vec<Var>, &'t Tree);

impl<'a, 'w> Walk<'a, 'w> {
    pub fn tree(&mut self, tree: &'w Tree) -> Checked<Value<'a>> {
        self.span = tree.span;
        match &tree.node {
            Node::Ret(value) => self.expr(value),
            Node::Declassify(function, operands) => self.declassify(*function, operands),
            Node::Input => self.perform(Action::Input, &[]),
            Node::Output(message) => {
                let message = self.expr(message)?;
                self.perform(Action::Output, &[message])
            }
            Node::Sample(length) => match self.purpose {
                Some(Purpose::Sample(name)) => self.sample(name, *length),
                _ => self.perform(Action::Coins(*length), &[]),
            },
            Node::Call(name, arguments) => {
                let arguments = self.all(arguments)?;
                let Some(callee) = self.program.routine(name) else {
                    return self.departs("calls an unknown routine");
                };
                for (argument, &parameter) in arguments.iter().zip(&callee.parameters) {
                    self.fit(argument, &callee.variable(parameter).ty)?;
                }
                self.perform(Action::Call(name), &arguments)
            }
            Node::Counter(name) => self.perform(Action::Counter(name), &[]),
            Node::Increment(name) => self.perform(Action::Increment(name), &[]),
            Node::Nonce { counter, key } => {
                let key = self.expr(key)?;
                self.length_is_public(&key)?;
                self.perform(Action::Nonce(counter), &[key])
            }
            Node::Bind(steps, last) => {
                let outer = self.purpose;
                for (var, step) in steps {
                    let variable = self.routine.variables.get(var.0);
                    self.purpose = variable.and_then(|variable| variable.purpose.as_ref());
                    let value = match self.purpose {
                        Some(Purpose::Conversion) => self.conversion(step)?,
                        _ => self.tree(step)?,
                    };
                    self.bind(*var, &value);
                }
                self.purpose = None;
                let value = self.tree(last);
                self.purpose = outer;
                value
            }
            Node::If(condition, then, otherwise) => {
                let condition = self.expr(condition)?;
                let step = match self.purpose {
                    Some(Purpose::Function(name)) => self.opening(name, &condition)?,
                    _ => self.step(Action::If, std::slice::from_ref(&condition))?,
                };
                let arms = vec![("true", vec![], &**then), ("false", vec![], otherwise)];
                self.branch(step, arms)
            }
            Node::Case(value, arms) => {
                let value = self.expr(value)?;
                self.variant_is_public(&value)?;
                let step = self.step(Action::Case, &[value])?;
                let arms = arms
                    .iter()
                    .map(|arm| (&*arm.variant, Vec::from_iter(arm.payload), &arm.tree));
                self.branch(step, arms.collect())
            }
            Node::Unpack(value, fields, then) => {
                let value = self.expr(value)?;
                let Some(Action::Parse(name)) = self.next_action() else {
                    return self.departs("takes a struct apart where the source does not");
                };
                self.holds_its_constants(&value, name)?;
                let step = self.step(Action::Parse(name), &[value])?;
                self.branch(step, vec![(name, fields.clone(), then)])
            }
            Node::Parse {
                bytes,
                alternatives,
                otherwise,
                ..
            } => self.parse(bytes, alternatives, otherwise),
            Node::Halt(_) => self.departs("halts where the source goes on"),
        }
    }

    fn parse(
        &mut self,
        bytes: &Expr,
        alternatives: &'w [Alternative],
        otherwise: &'w Tree,
    ) -> Checked<Value<'a>> {
        let bytes = self.expr(bytes)?;
        let action = match self.next_action() {
            Some(action @ Action::Parse(_)) => action,
            _ => Action::Case,
        };
        let format = self.format(alternatives, action == Action::Case)?;
        self.parsing_is_public(&bytes, format)?;
        let step = self.step(action, &[bytes])?;
        let arm = |alternative: &'w Alternative| {
            let bound = alternative.parts.iter().filter_map(|(_, var)| *var);
            (&*alternative.name, bound.collect(), &alternative.tree)
        };
        let mut arms: Vec<_> = alternatives.iter().map(arm).collect();
        if step.ways.iter().any(|way| way.name == OTHERWISE) {
            arms.push((OTHERWISE, Vec::new(), otherwise));
        } else if !matches!(otherwise.node, Node::Halt(Fault::Malformed)) {
            return self.departs("goes on with malformed bytes");
        }
        self.branch(step, arms)
    }

    /// Follows each arm along the way of the same name, and gives the value after the branch.
    fn branch(&mut self, mut step: Step<'a>, arms: Vec<Arm<'w>>) -> Checked<Value<'a>> {
        let (terms, span) = (self.checker.terms, self.span);
        let mut ends = Vec::new();
        for (name, variables, tree) in arms {
            let Some(at) = step.ways.iter().position(|way| way.name == name) else {
                return self.departs(&format!("has an arm `{name}` that the source lacks"));
            };
            let way = step.ways.remove(at);
            for (var, value) in variables.into_iter().zip(&way.bound) {
                self.bind(var, value);
            }
            ends.push(self.within(way.outline, |walk| walk.tree(tree))?);
        }
        self.span = span;
        // A value that is already a struct or an enum cannot be malformed.
        if let Some(way) = step.ways.iter().find(|way| way.name != OTHERWISE) {
            return self.departs(&format!("lacks the arm `{}`", way.name));
        }
        // Where the value is ghost, every arm gives `()` in its place.
        let unit = terms.unit();
        if ends.iter().all(|(found, _)| found.term == unit.term) {
            return Ok(unit);
        }
        for (found, outline) in ends {
            let outer = std::mem::replace(&mut self.outline, outline);
            self.same(&found, &self.outline.value.clone(), "the value of a branch")?;
            self.outline = outer;
        }
        Ok(step.result)
    }

    /// Runs `follow`, which must take all the steps of `outline`.
    pub fn within(
        &mut self,
        outline: Outline<'a>,
        follow: impl FnOnce(&mut Self) -> Checked<Value<'a>>,
    ) -> Checked<(Value<'a>, Outline<'a>)> {
        let outer = std::mem::replace(&mut self.outline, outline);
        let purpose = self.purpose.take();
        let value = follow(self)?;
        self.is_finished()?;
        self.purpose = purpose;
        Ok((value, std::mem::replace(&mut self.outline, outer)))
    }

    pub fn is_finished(&mut self) -> Checked<()> {
        let Some(step) = self.outline.steps.front() else {
            return Ok(());
        };
        self.span = step.span;
        self.departs("leaves this step out")
    }

    /// The branch within a `func` that the settings bind to a decryption.
    fn opening(&mut self, name: &str, holds: &Value<'a>) -> Checked<Step<'a>> {
        let (meaning, cipher) = (self.checker.meaning, Cipher::XChaCha20Poly1305);
        let operands = meaning.terms.node(holds.term).shape.children();
        let like_holds = |term| meaning.opaque(term, std::slice::from_ref(holds));
        let operands: Vec<_> = operands.into_iter().map(like_holds).collect();
        if holds.term != meaning.primitive(Function::Opens(cipher), &operands) {
            return self.departs("decrypts without checking the tag");
        }
        let plaintext = meaning.plaintext(Function::Opened(cipher), &operands);
        Ok(Step {
            action: Action::If,
            result: self.bound_function(name, Function::Opens(cipher), &operands)?,
            operands,
            point: self.point(),
            span: self.span,
            ways: Way::of_check(meaning, plaintext, self.point()),
        })
    }

    /// Whether the name may be sampled here depends on the whole program, and is decided later.
    fn sample(&mut self, name: &str, length: usize) -> Checked<Value<'a>> {
        let (terms, value) = (self.checker.terms, self.name(name));
        let claim = terms.has_size(value.term, terms.integer(length));
        self.insist(claim, &format!("samples a value that is not `{name}`"))?;
        Ok(value)
    }

    fn next_action(&self) -> Option<Action<'a>> {
        self.outline.steps.front().map(|step| step.action)
    }

    pub fn perform(&mut self, action: Action<'_>, operands: &[Value<'a>]) -> Checked<Value<'a>> {
        Ok(self.step(action, operands)?.result)
    }

    /// Takes the outline's next step, which must be this one.
    fn step(&mut self, action: Action<'_>, operands: &[Value<'a>]) -> Checked<Step<'a>> {
        let expected = match self.outline.steps.front() {
            Some(step) if step.action == action && step.operands.len() == operands.len() => {
                step.operands.clone()
            }
            _ => return self.departs(&format!("has a step `{action:?}` that the source lacks")),
        };
        for (found, expected) in operands.iter().zip(&expected) {
            self.same(found, expected, &format!("an operand of `{action:?}`"))?;
        }
        Ok(self.outline.steps.pop_front().expect("it was just seen"))
    }

    pub fn bind(&mut self, var: Var, value: &Value<'a>) {
        self.variables
            .insert(var, self.checker.meaning.unpacked(value));
    }

    /// Nothing happens between here and the next step, so what holds there holds here.
    pub fn point(&self) -> Point {
        let next = self.outline.steps.front();
        next.map_or(self.outline.end, |step| step.point)
    }

    pub fn require(&mut self, goals: Goals) -> Checked<()> {
        let goals = goals.when(self.checker.terms, self.guard);
        if goals.0.is_empty() {
            return Ok(());
        }
        let (facts, prover) = (self.visits.facts_at(self.point()), &mut self.checker.prover);
        let pairs = prover.facts().iter().zip(&facts);
        let shared = pairs.take_while(|(held, wanted)| held == wanted).count();
        prover.forget(shared);
        facts[shared..].iter().for_each(|&fact| prover.learn(fact));
        self.checker.require(self.span, goals)
    }

    pub fn same(&mut self, found: &Value<'a>, expected: &Value<'a>, what: &str) -> Checked<()> {
        let claim = self.checker.terms.equal(found.term, expected.term);
        self.insist(claim, &format!("differs from the source in {what}"))
    }

    /// Proves what is true of any specification that is compiled correctly.
    fn insist(&mut self, claim: Term, fault: &str) -> Checked<()> {
        if claim == TRUE {
            return Ok(());
        }
        let message = format!("the specification {fault}");
        self.require(Goals::one(claim, message, COMPILER_HINT))
    }

    pub fn departs<T>(&self, fault: &str) -> Checked<T> {
        Err(departure(self.span, fault).into())
    }
}

/// The refusal of a specification that no correct compiler gives.
pub(super) fn departure(span: Span, fault: &str) -> Box<Diagnostic> {
    Diagnostic::new(span, format!("the specification {fault}"), COMPILER_HINT)
}
