//! Which counters start at zero. All others are the caller's.
//!
//! A counter starts at zero only if every key that it serves is fresh: it descends from
//! a whole sample, by functions that lose nothing of it, and from call to call only
//! through secret fields of states. `verify` proves that such a state is consumed.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::{Expr, Function, Node, Specification, Tree, named_within, states};
use crate::concrete::ir::{Program, Routine, Secrecy, Type, Var};
use crate::settings::{KEY_LENGTH, Settings};

/// Fewer random bytes than this could repeat.
const SHORTEST_SAMPLE: usize = 16;
/// Calls are inlined, which may take exponential time. Past this, no counter starts at zero.
const MOST_STEPS: usize = 1 << 20;

/// Why a counter may start at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zero {
    /// Its keys all come from one sample in one way, so no two calls make the same.
    ForItsKey,
    /// Two runs might agree on a key, but the counter has a session index.
    /// `check` proves that no other run has this instance.
    ForItsRun,
}

/// The sample that a value comes from and the steps on the way, as a number
/// that stands for them. It is `None` if there are several, or if a step may hide
/// whose sample it was, as a concatenation or Diffie-Hellman does.
type Lineage = Option<usize>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    /// A sample of this call.
    Sample,
    /// It is a field of the state that is this parameter.
    Field(usize),
    /// It comes from a state in some other way, so it has no counter until it is stored.
    Inherited,
}

#[derive(Clone)]
enum Value {
    /// No run has been found to get here.
    Never,
    Stale,
    Fresh(Lineage, Source),
    Struct(Rc<[Value]>),
    /// The payloads of the variants that it may be.
    Variants(Rc<BTreeMap<String, Value>>),
}

struct Analysis<'a> {
    program: &'a Program,
    trees: &'a Specification<'a>,
    states: BTreeSet<&'a str>,
    /// What the routines store in each field of each state.
    fields: BTreeMap<(&'a str, usize), Value>,
    /// The keys of each counter.
    keys: BTreeMap<&'a str, Value>,
    /// The counters that the routine at hand uses, and whether it has a key for each.
    used: BTreeMap<&'a str, bool>,
    /// Numbers the lineages: each is an earlier one, and a step.
    lineages: BTreeMap<(Lineage, String), usize>,
    has_changed: bool,
    steps: usize,
}

/// The counters that start at zero.
pub(crate) fn zeros<'a>(
    program: &'a Program,
    settings: &Settings,
    trees: &'a Specification<'a>,
) -> BTreeMap<String, Zero> {
    let mut analysis = Analysis {
        program,
        trees,
        states: states(program, settings),
        fields: BTreeMap::new(),
        keys: BTreeMap::new(),
        used: BTreeMap::new(),
        lineages: BTreeMap::new(),
        has_changed: true,
        steps: 0,
    };
    let exported = program.exported(&settings.package.export);
    let exported: Vec<_> = exported.into_iter().map(|(routine, _)| routine).collect();
    while std::mem::take(&mut analysis.has_changed) {
        for routine in &exported {
            analysis.run(routine, &exported);
        }
        if analysis.steps > MOST_STEPS {
            return BTreeMap::new();
        }
    }
    let zero = |(counter, key): (&str, Value)| match key {
        Value::Fresh(Some(_), _) => Some((counter.to_owned(), Zero::ForItsKey)),
        Value::Fresh(None, _) if program.counters_of_runs.contains(counter) => {
            Some((counter.to_owned(), Zero::ForItsRun))
        }
        _ => None,
    };
    analysis.keys.into_iter().filter_map(zero).collect()
}

impl<'a> Analysis<'a> {
    fn run(&mut self, routine: &'a Routine, exported: &[&'a Routine]) {
        let parameter = |(index, var): (usize, &Var)| match self.state(&routine.variable(*var).ty) {
            Some((name, count)) => {
                let field = |at| match self.fields.get(&(name, at)) {
                    Some(Value::Fresh(lineage, _)) => Value::Fresh(*lineage, Source::Field(index)),
                    Some(Value::Never) | None => Value::Never,
                    Some(_) => Value::Stale,
                };
                Value::Struct((0..count).map(field).collect())
            }
            None => Value::Stale,
        };
        let arguments = routine.parameters.iter().enumerate().map(parameter);
        let mut result = self.call(&routine.name, arguments.collect());
        // Without the key there is no state to find the counter in.
        for (counter, has_key) in std::mem::take(&mut self.used) {
            if !has_key {
                self.keys.insert(counter, Value::Stale);
            }
        }
        // Of two states that share a sample, one could be turned into a twin of the other.
        let has_states = |ty: &Type| self.states_in(ty) > 0;
        let given = named_within(self.program, [&routine.result]);
        let turns_one = |other: &&Routine| {
            let taken = other.parameters.iter().map(|&var| &other.variable(var).ty);
            has_states(&other.result)
                && (named_within(self.program, taken).intersection(&given))
                    .any(|name| self.states.contains(name.as_str()))
        };
        if self.states_in(&routine.result) > 1 && exported.iter().any(turns_one) {
            result = Value::Stale;
        }
        self.store(&result, &routine.result);
    }

    /// The name and the number of fields of a type that is a state.
    fn state(&self, ty: &Type) -> Option<(&'a str, usize)> {
        let Type::Struct(name) = ty else { return None };
        let name = *self.states.get(name.as_str())?;
        Some((name, self.program.parts(ty).len()))
    }

    /// The most states that one value of the type holds.
    fn states_in(&self, ty: &Type) -> usize {
        let parts = self.program.parts(ty).into_iter();
        let counts = parts.map(|part| self.states_in(part));
        match ty {
            Type::Struct(_) => counts.fold(self.state(ty).iter().len(), usize::saturating_add),
            _ => counts.max().unwrap_or(0),
        }
    }

    /// Notes what the states hold in a value that the caller gets.
    fn store(&mut self, value: &Value, ty: &Type) {
        let program = self.program;
        match ty {
            Type::Struct(_) => {
                for (at, part) in program.parts(ty).into_iter().enumerate() {
                    let field = value.field(at);
                    self.store(&field, part);
                    let Some((name, _)) = self.state(ty) else {
                        continue;
                    };
                    // Whoever holds the state can copy a public field.
                    let is_hidden = matches!(part, Type::Bytes(Secrecy::Secret, _));
                    let field = if is_hidden { field } else { Value::Stale };
                    let old = self.fields.entry((name, at)).or_insert(Value::Never);
                    let new = old.join(&field);
                    self.has_changed |= new.rank() != old.rank();
                    *old = new;
                }
            }
            Type::Enum(name) => {
                for variant in program.enumeration(name).iter().flat_map(|it| &it.variants) {
                    if let Some(payload) = &variant.payload {
                        self.store(&value.payload(&variant.name), payload);
                    }
                }
            }
            Type::Option(payload) => self.store(&value.payload("Some"), payload),
            Type::Unit | Type::Bool | Type::Int | Type::Bytes(..) => {}
        }
    }

    fn call(&mut self, name: &str, arguments: Vec<Value>) -> Value {
        match self.trees.get(name) {
            Some(definition) if self.steps <= MOST_STEPS => {
                let parameters = definition.routine.parameters.iter().copied();
                self.tree(&definition.tree, &mut parameters.zip(arguments).collect())
            }
            _ => Value::Stale,
        }
    }

    fn tree(&mut self, tree: &'a Tree, scope: &mut BTreeMap<Var, Value>) -> Value {
        self.steps += 1;
        match &tree.node {
            Node::Ret(value) => return self.expr(value, scope),
            Node::Sample(length) if *length >= SHORTEST_SAMPLE => {
                let lineage = self.lineage(None, format!("{tree:p}"));
                return Value::Fresh(lineage, Source::Sample);
            }
            Node::Call(name, arguments) => {
                let arguments = arguments.iter().map(|it| self.expr(it, scope)).collect();
                return self.call(name, arguments);
            }
            Node::Counter(counter) | Node::Increment(counter) => {
                self.used.entry(counter).or_insert(false);
                return Value::Stale;
            }
            Node::Nonce { counter, key } => {
                self.used.insert(counter, true);
                let key = match self.expr(key, scope) {
                    Value::Fresh(_, Source::Inherited) => Value::Stale,
                    key => key,
                };
                let keys = self.keys.entry(counter).or_insert(Value::Never);
                *keys = keys.join(&key);
                return Value::Stale;
            }
            Node::Bind(steps, last) => {
                for (var, step) in steps {
                    let value = self.tree(step, scope);
                    scope.insert(*var, value);
                }
                return self.tree(last, scope);
            }
            Node::Halt(_) => return Value::Never,
            Node::Case(value, arms) => {
                let value = self.expr(value, scope);
                for arm in arms {
                    scope.extend(arm.payload.map(|var| (var, value.payload(&arm.variant))));
                }
            }
            Node::Unpack(value, fields, _) => {
                let value = self.expr(value, scope);
                scope.extend((0..).zip(fields).map(|(at, var)| (*var, value.field(at))));
            }
            // What `Parse` binds is left out of the scope: fresh bytes may have a part that is not.
            Node::If(..) | Node::Parse { .. } => {}
            _ => return Value::Stale,
        }
        let ways = tree.node.ways().into_iter();
        ways.fold(Value::Never, |all, way| all.join(&self.tree(way, scope)))
    }

    fn expr(&mut self, expr: &Expr, scope: &BTreeMap<Var, Value>) -> Value {
        match expr {
            Expr::Var(var) => scope.get(var).cloned().unwrap_or(Value::Stale),
            Expr::Fit(value, _) => self.expr(value, scope),
            Expr::Struct(_, fields) => {
                Value::Struct(fields.iter().map(|it| self.expr(it, scope)).collect())
            }
            Expr::Variant(name, _, payload) => {
                let payload = payload
                    .iter()
                    .map(|it| (name.clone(), self.expr(it, scope)));
                Value::Variants(Rc::new(payload.collect()))
            }
            // Among shorter outputs the adversary could search for a collision.
            Expr::Apply(Function::Slice, operands) => match operands.as_slice() {
                [
                    Expr::Apply(Function::Kdf(_), inputs),
                    Expr::Int(start),
                    Expr::Int(KEY_LENGTH..),
                ] => self.mix(Some(format!("kdf from {start}")), inputs, scope),
                _ => Value::Stale,
            },
            Expr::Apply(function @ (Function::Hash(_) | Function::Hmac(_)), operands) => {
                self.mix(Some(format!("{function:?}")), operands, scope)
            }
            Expr::Apply(Function::Concat, operands) => self.mix(None, operands, scope),
            // A point of small order halts, so the result has all the randomness of the exponent.
            Expr::Apply(Function::DhShared, operands) => self.mix(None, &operands[1..], scope),
            _ => Value::Stale,
        }
    }

    /// The result of a function that is fresh if one operand is. With a `step`, equal
    /// results have equal operands.
    fn mix(
        &mut self,
        step: Option<String>,
        operands: &[Expr],
        scope: &BTreeMap<Var, Value>,
    ) -> Value {
        let values: Vec<_> = operands.iter().map(|it| self.expr(it, scope)).collect();
        if values.iter().any(|value| matches!(value, Value::Never)) {
            return Value::Never;
        }
        let fresh = values
            .iter()
            .enumerate()
            .filter_map(|(at, value)| match value {
                Value::Fresh(lineage, Source::Sample) => Some((Source::Sample, *lineage, at)),
                Value::Fresh(lineage, _) => Some((Source::Inherited, *lineage, at)),
                _ => None,
            });
        let best = fresh.min_by_key(|&(source, lineage, _)| (source, lineage.is_none()));
        let Some((source, lineage, at)) = best else {
            return Value::Stale;
        };
        let next = lineage.zip(step);
        let lineage = next.and_then(|(_, step)| self.lineage(lineage, format!("{step} of {at}")));
        Value::Fresh(lineage, source)
    }

    fn lineage(&mut self, earlier: Lineage, step: String) -> Lineage {
        let next = self.lineages.len();
        Some(*self.lineages.entry((earlier, step)).or_insert(next))
    }
}

impl Value {
    fn field(&self, at: usize) -> Self {
        match self {
            Self::Never => Self::Never,
            Self::Struct(fields) => fields.get(at).cloned().unwrap_or(Self::Stale),
            _ => Self::Stale,
        }
    }

    fn payload(&self, variant: &str) -> Self {
        match self {
            Self::Never => Self::Never,
            Self::Variants(payloads) => payloads.get(variant).cloned().unwrap_or(Self::Never),
            _ => Self::Stale,
        }
    }

    /// What is true of a value that is either.
    fn join(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Never, only) | (only, Self::Never) => only.clone(),
            (Self::Fresh(a, from_a), Self::Fresh(b, from_b)) => Self::Fresh(
                a.filter(|_| a == b),
                if from_a == from_b {
                    *from_a
                } else {
                    Source::Inherited
                },
            ),
            (Self::Struct(a), Self::Struct(b)) => {
                Self::Struct(a.iter().zip(&**b).map(|(a, b)| a.join(b)).collect())
            }
            (Self::Variants(a), Self::Variants(b)) => {
                let names = a.keys().chain(b.keys());
                let joined =
                    names.map(|name| (name.clone(), self.payload(name).join(&other.payload(name))));
                Self::Variants(Rc::new(joined.collect()))
            }
            _ => Self::Stale,
        }
    }

    /// A join that changes what is known of a field raises its rank.
    fn rank(&self) -> u8 {
        match self {
            Self::Never => 0,
            Self::Fresh(Some(_), _) => 1,
            Self::Fresh(None, _) => 2,
            _ => 3,
        }
    }
}
