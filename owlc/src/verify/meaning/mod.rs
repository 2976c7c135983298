//! Runs an interaction tree along one path, a step at a time.

mod expressions;

use std::collections::{BTreeMap, BTreeSet};

use rpds::List;

use super::Subject;
use super::datum::Datum;
use super::merge::{Merge, Mergeable};
use super::paths::Paths;
use super::refusal::{Locate, Place, Result, Stop, refuse};
use super::sweep::Run;
use super::term::{Sort, Term};
use super::trace::{Effect, Release, Trace};
use crate::concrete::ir::{Routine, Secrecy, Type, Var};
use crate::diagnostic::Span;
use crate::resolve::Operator;
use crate::spec::{Alternative, Fault, Function, Node, Part, Tree};

/// By counter.
pub(super) type Increments = BTreeMap<String, usize>;

#[derive(Clone)]
pub(super) struct Meaning<'a> {
    subject: &'a Subject<'a>,
    paths: &'a Paths<'a>,
    /// Each counter's value after so many increments. Any other is unknown at the call.
    starts: BTreeMap<String, (Term, usize)>,
    /// Whether messages pass through a network. If not, the one input is there from the start.
    has_network: bool,
    /// Whether some path that leads here has taken an input or made an output.
    has_messages: bool,
    /// The variables, the innermost first, each with the depth of its call.
    scope: List<((usize, Var), Datum)>,
    depth: usize,
    /// The [`Node::Bind`]s in progress, the outermost first.
    binds: Vec<Bind<'a>>,
    /// The tree that runs next, unless the innermost bind's next step does.
    next: Option<&'a Tree>,
    result: &'a Type,
    /// The routine's result, or why it halts, once it has ended.
    pub outcome: Option<std::result::Result<Datum, Fault>>,
    pub trace: Trace<Datum, Span>,
    /// The most on any path that leads here.
    pub increments: Increments,
    /// The increments that came before each of the trace's effects.
    pub increments_before: Vec<Increments>,
    /// Each nonce's counter and key, since paths last met.
    pub nonces: Vec<(String, Term, Span)>,
    /// Of the last step, which in the end is the one that gave the result.
    pub span: Span,
}

#[derive(Clone)]
struct Bind<'a> {
    steps: &'a [(Var, Tree)],
    last: &'a Tree,
    /// How many of the steps are done.
    done: usize,
    /// The variables and the depth of calls before the first step.
    outer: (usize, usize),
}

/// What a node leads to.
enum Next<'a> {
    Value(Datum),
    Tree(&'a Tree),
}

enum Exit {
    Halt(Fault),
    Stop(Stop),
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

type Flow<T> = std::result::Result<T, Exit>;

impl<'a> Meaning<'a> {
    pub(super) fn new(
        subject: &'a Subject<'a>,
        paths: &'a Paths<'a>,
        starts: BTreeMap<String, Term>,
        has_network: bool,
    ) -> Self {
        Self {
            subject,
            paths,
            starts: starts
                .into_iter()
                .map(|(name, start)| (name, (start, 0)))
                .collect(),
            has_network,
            has_messages: false,
            scope: List::new(),
            depth: 0,
            binds: Vec::new(),
            next: None,
            result: &Type::Unit,
            outcome: None,
            trace: Trace::new(),
            increments: Increments::new(),
            increments_before: Vec::new(),
            nonces: Vec::new(),
            span: Span::default(),
        }
    }

    /// The routine has a body.
    pub(super) fn start(&mut self, routine: &'a Routine, arguments: Vec<Datum>) -> Result<()> {
        (self.span, self.result) = (routine.span, &routine.result);
        let entered = self
            .call(&routine.name, arguments)
            .and_then(|next| self.follow(next));
        self.absorb(entered)
    }

    /// Runs until a step of some bind is done. Gives false if the routine ends instead.
    pub(super) fn step(&mut self) -> Result<bool> {
        while self.outcome.is_none() {
            let tree = self
                .next
                .take()
                .or_else(|| self.binds.last().map(Bind::next));
            let tree = tree.expect("a routine that has not ended has a tree to run");
            let ran = self.tree(tree).and_then(|next| self.follow(next));
            self.increments_before
                .resize(self.trace.effects.len(), self.increments.clone());
            self.absorb(ran)?;
            if self.next.is_none() {
                break;
            }
        }
        Ok(self.outcome.is_none())
    }

    /// Takes in a halt.
    fn absorb(&mut self, flow: Flow<()>) -> Result<()> {
        match flow {
            Ok(()) => {}
            Err(Exit::Halt(fault)) => self.outcome = Some(Err(fault)),
            Err(Exit::Stop(stop)) => return Err(stop).in_owl(self.span),
        }
        Ok(())
    }

    /// A value ends the innermost step in progress, or else the routine.
    fn follow(&mut self, next: Next<'a>) -> Flow<()> {
        let value = match next {
            Next::Value(value) => value,
            Next::Tree(tree) => {
                self.next = Some(tree);
                return Ok(());
            }
        };
        while self
            .binds
            .pop_if(|bind| bind.done == bind.steps.len())
            .is_some()
        {}
        let Some(bind) = self.binds.last_mut() else {
            self.outcome = Some(Ok(self.fit(value, self.result)?));
            return Ok(());
        };
        while self.scope.len() > bind.outer.0 + bind.done {
            self.scope.drop_first_mut();
        }
        let var = bind.steps[bind.done].0;
        (self.depth, bind.done) = (bind.outer.1, bind.done + 1);
        self.set(var, value);
        Ok(())
    }

    /// Whether the step that was just done binds the last of `vars`, within steps that bind the others.
    pub(super) fn is_after(&self, vars: &[usize]) -> bool {
        let Some((inner, outer)) = self.binds.split_last().filter(|_| self.next.is_none()) else {
            return false;
        };
        let steps = outer.iter().filter_map(|bind| bind.steps.get(bind.done));
        steps
            .chain(inner.steps[..inner.done].last())
            .map(|(var, _)| &var.0)
            .eq(vars)
    }

    /// How far the tree has run. It grows with each step.
    pub(super) fn place(&self) -> Vec<usize> {
        self.binds.iter().map(|bind| bind.done).collect()
    }

    /// Forgets what has been compared with the Rust, but for permissions that it has yet to use.
    pub(super) fn settle(&mut self, used: &[Release<Place>]) {
        let mut permissions = std::mem::take(&mut self.trace.releases);
        permissions.retain(|permission| !permission.is_among(used));
        permissions
            .iter_mut()
            .for_each(|permission| permission.after = 0);
        self.trace.settle();
        self.trace.releases = permissions;
        for (name, count) in &self.increments {
            let value = self.counter(name, &self.increments);
            self.starts.insert(name.clone(), (value, *count));
        }
        self.increments_before.clear();
        self.nonces.clear();
    }

    /// A counter's value after `increments`, and no less than it was when paths last met.
    pub(super) fn counter(&self, name: &str, increments: &Increments) -> Term {
        let terms = &self.paths.terms;
        let (start, counted) = self
            .starts
            .get(name)
            .copied()
            .unwrap_or_else(|| (terms.counter(name), 0));
        let since = increments
            .get(name)
            .map_or(0, |count| count.saturating_sub(counted));
        terms.apply(Function::Sum, &[start, terms.int(since)])
    }

    fn set(&mut self, var: Var, value: Datum) {
        self.scope.push_front_mut(((self.depth, var), value));
    }

    fn call(&mut self, name: &str, arguments: Vec<Datum>) -> Flow<Next<'a>> {
        let program = self.subject.program;
        let Some(routine) = program.routine(name) else {
            return Ok(refuse(format!("`{name}` is not declared"))?);
        };
        let arguments = routine.parameters.iter().zip(arguments);
        let arguments = arguments.map(|(var, value)| self.fit(value, &routine.variable(*var).ty));
        let arguments = arguments.collect::<Flow<Vec<_>>>()?;
        if let Some(definition) = self.subject.specification.get(name) {
            self.depth += 1;
            for (var, value) in routine.parameters.iter().zip(arguments) {
                self.set(*var, value);
            }
            return Ok(Next::Tree(&definition.tree));
        }
        let at = self
            .trace
            .perform(Effect::Host(name.to_owned(), arguments), &self.span);
        Ok(Next::Value(Datum::answer(
            self.paths,
            program,
            &routine.result,
            at,
        )?))
    }

    fn tree(&mut self, tree: &'a Tree) -> Flow<Next<'a>> {
        self.paths.step()?;
        self.span = tree.span;
        Ok(Next::Tree(match &tree.node {
            Node::Call(name, arguments) => {
                let arguments = self.all(arguments)?;
                return self.call(name, arguments);
            }
            Node::Bind(steps, last) => {
                let bind = Bind {
                    steps,
                    last,
                    done: 0,
                    outer: (self.scope.len(), self.depth),
                };
                self.binds.push_mut(bind).next()
            }
            Node::If(condition, then, otherwise) => {
                let condition = self.sorted(condition, Sort::Bool)?;
                if self.paths.decide(condition)? {
                    then
                } else {
                    otherwise
                }
            }
            Node::Case(value, arms) => {
                if let Datum::Variant(name, _, payload) = self.expr(value)?.decided(self.paths)?
                    && let Some(arm) = arms.iter().find(|arm| arm.variant == *name)
                {
                    if let Some((var, payload)) = arm.payload.zip(payload.clone()) {
                        self.set(var, *payload);
                    }
                    &arm.tree
                } else {
                    refuse("no arm fits this value")?
                }
            }
            Node::Unpack(value, vars, then) => {
                let Datum::Struct(fields) = self.expr(value)? else {
                    return Ok(refuse("this is not a struct")?);
                };
                vars.iter()
                    .zip(fields)
                    .for_each(|(var, field)| self.set(*var, field));
                then
            }
            Node::Parse {
                bytes,
                declassify,
                alternatives,
                otherwise,
            } => {
                let bytes = self.bytes(bytes)?;
                for alternative in alternatives {
                    if self.parses(bytes, alternative, *declassify)? {
                        return Ok(Next::Tree(&alternative.tree));
                    }
                }
                otherwise
            }
            leaf => return self.leaf(leaf).map(Next::Value),
        }))
    }

    /// A node that has no tree within it.
    fn leaf(&mut self, node: &Node) -> Flow<Datum> {
        let terms = &self.paths.terms;
        match node {
            Node::Ret(value) => self.expr(value),
            Node::Halt(fault) => Err(Exit::Halt(*fault)),
            Node::Input if self.has_network => {
                Ok(Datum::Leaf(self.trace.receive(terms, &self.span)))
            }
            Node::Input => {
                if std::mem::replace(&mut self.has_messages, true) {
                    refuse("this input must come from a network, and the Rust takes none")?;
                }
                Ok(Datum::Leaf(terms.input()))
            }
            Node::Output(message) => {
                let message = self.bytes(message)?;
                self.has_messages = true;
                self.trace.perform(Effect::Output(message), &self.span);
                Ok(Datum::Unit)
            }
            Node::Sample(length) => Ok(Datum::Leaf(self.trace.sample(terms, *length, &self.span))),
            Node::Declassify(function, operands) => {
                let operands = self.leaves(operands)?;
                self.trace.release(*function, &operands, &self.span);
                self.apply(*function, &operands)
            }
            Node::Counter(name) => self.read_counter(name),
            Node::Increment(name) => {
                *self.increments.entry(name.clone()).or_default() += 1;
                Ok(Datum::Unit)
            }
            Node::Nonce { counter, key } => {
                let key = self.expr(key)?;
                let length = self.subject.settings.algorithms.cipher.key_length();
                let key = self.fit(key, &Type::Bytes(Secrecy::Secret, Some(length)))?;
                self.nonces.push((counter.clone(), key.leaf()?, self.span));
                let nonce = self.read_counter(counter);
                *self.increments.entry(counter.clone()).or_default() += 1;
                nonce
            }
            _ => unreachable!("`tree` runs the nodes that have trees"),
        }
    }

    /// Binds the alternative's parts, and says whether `bytes` is made of them.
    fn parses(
        &mut self,
        mut bytes: Term,
        alternative: &Alternative,
        declassify: bool,
    ) -> Result<bool> {
        let terms = &self.paths.terms;
        let mut parts = &alternative.parts[..];
        if let [earlier @ .., (Part::Padding, var)] = parts {
            if declassify {
                self.trace.release(Function::Unpadded, &[bytes], &self.span);
            }
            let [unpadded, padding] = terms.unpad(bytes);
            var.iter()
                .for_each(|var| self.set(*var, Datum::Leaf(padding)));
            (bytes, parts) = (unpadded, earlier);
        }
        let number = |operator, of| terms.apply(Function::Operator(operator), &[of]);
        let (mut start, mut holds, whole) =
            (terms.int(0), terms.boolean(true), terms.length(bytes));
        let (mut fills, mut fields) = (Function::Equal, Vec::new());
        for (position, (part, var)) in parts.iter().enumerate() {
            let later = parts[position + 1..].iter().map(|it| &it.0);
            let length = match part {
                Part::Constant(constant) => terms.int(constant.len()),
                Part::Fixed(length) => terms.int(*length),
                Part::Rest | Part::Counted(_) => {
                    let taken = terms.apply(
                        Function::Sum,
                        &[start, terms.int(Part::fixed_length(later))],
                    );
                    terms.apply(Function::Difference, &[whole, taken])
                }
                Part::Varint if !declassify => {
                    number(Operator::VarintLength, terms.after(bytes, start))
                }
                Part::Prefixed(at) if !declassify && *at < position => match parts[*at].0 {
                    Part::Varint => number(Operator::FromVarint, fields[*at]),
                    _ => number(Operator::FromBig, fields[*at]),
                },
                Part::Varint | Part::Prefixed(_) | Part::Padding => {
                    return refuse("no parser finds this field");
                }
            };
            let mut field = terms.apply(Function::Slice, &[bytes, start, length]);
            let test = match part {
                Part::Constant(constant) => {
                    let found = std::mem::replace(&mut field, terms.bytes(constant));
                    Some([found, field])
                }
                Part::Counted(at) => {
                    match fields.get(*at).and_then(|&it| terms.counting(it, field)) {
                        None => {
                            return refuse("a count is an earlier field of at most eight bytes");
                        }
                        test => test,
                    }
                }
                _ => None,
            };
            fields.push(field);
            if let Some(operands) = test {
                if declassify {
                    self.trace.release(Function::Equal, &operands, &self.span);
                }
                holds = terms.apply(
                    Function::And,
                    &[holds, terms.apply(Function::Equal, &operands)],
                );
            }
            if let Some(var) = var {
                self.trace.note(field, &self.span);
                self.set(*var, Datum::Leaf(field));
            }
            match part {
                Part::Rest | Part::Counted(_) if position + 1 == parts.len() => {
                    fills = Function::AtMost
                }
                _ => start = terms.apply(Function::Sum, &[start, length]),
            }
        }
        self.paths
            .decide(terms.apply(Function::And, &[terms.apply(fills, &[start, whole]), holds]))
    }
}

impl<'a> Bind<'a> {
    fn next(&self) -> &'a Tree {
        self.steps
            .get(self.done)
            .map_or(self.last, |(_, tree)| tree)
    }
}

/// Only settled meanings are merged, each of which has just done a step.
impl Run for Meaning<'_> {
    fn is_like(&self, other: &Self) -> bool {
        let rest = |bind: &Bind<'_>| (std::ptr::from_ref(bind.last).addr(), bind.done, bind.outer);
        self.binds.iter().map(rest).eq(other.binds.iter().map(rest))
    }

    fn merge(all: &[&Self], merge: &mut Merge<'_>) -> Result<Option<Self>> {
        let Some(scope) = merge.scopes(all.iter().map(|it| it.scope.clone()).collect())? else {
            return Ok(None);
        };
        let mut merged = Self {
            scope,
            has_messages: all.iter().any(|it| it.has_messages),
            trace: Trace::merge(all.iter().map(|it| &it.trace)),
            ..all[0].clone()
        };
        for name in all
            .iter()
            .flat_map(|it| it.increments.keys())
            .collect::<BTreeSet<_>>()
        {
            let values = all.iter().map(|it| it.counter(name, &it.increments));
            let Some(value) = merge.term(values.enumerate().collect())? else {
                return Ok(None);
            };
            let most = all
                .iter()
                .filter_map(|it| it.increments.get(name))
                .fold(0, |a, b| a.max(*b));
            merged.increments.insert(name.clone(), most);
            merged.starts.insert(name.clone(), (value, most));
        }
        Ok(Some(merged))
    }
}
