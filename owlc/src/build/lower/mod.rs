//! Lowers one exported routine to a Rust function.
//!
//! Lowering is partial evaluation. It walks each path through the routine,
//! steps into calls, and emits code only for what is not known beforehand.

mod bytes;
mod control;
mod counters;
mod crypto;
mod join;
mod members;
mod operations;
mod operators;
mod parse;
mod shape;
mod signature;
mod store;
mod value;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use rpds::RedBlackTreeMap;

use super::code::Code;
use super::facts::{Context, Facts, Site};
use super::formats::Formats;
use super::identifiers::{numbered, numbered_from, snake};
use crate::concrete::ir::{Block, Routine, Var};
use crate::diagnostic::{Result, Span, refuse};
use join::Arrival;
use value::{Piece, Value};

pub(super) use counters::COUNTER_FIELD;
pub(super) use signature::{Function, lower};

/// Names that generated functions use for their own purposes.
const RESERVED: [&str; 7] = [
    "entropy", "exit", "host", "input", "network", "output", "rt",
];

struct Lowering<'a> {
    context: Context<'a>,
    /// What the next pass will read.
    learned: &'a mut Facts,
    formats: &'a mut Formats,
    exported: &'a Routine,
    /// The Rust names of its parameters.
    parameters: Vec<String>,
    /// The variable that borrows the contents of each consumed parameter.
    borrowed: BTreeMap<usize, String>,
    /// The variable with the number of each ticket, by parameter.
    tickets: BTreeMap<usize, String>,
    /// The parameters that the source leaves implicit, by what they hold.
    supplied: BTreeMap<Supplied, String>,
    /// Every variable of the function, on any path.
    variables: BTreeSet<String>,
    /// The code of the block being written.
    code: Vec<Code>,
    path: Path<'a>,
    /// The source that is being lowered.
    span: Span,
    /// The source's name for the value that is being computed.
    target: Option<&'a str>,
    /// The branches of the innermost join, so far.
    arrivals: Vec<Arrival<'a>>,
    /// How often the code after each block or call has been written.
    copies: BTreeMap<Vec<usize>, usize>,
    /// The decryptions that write straight to the exit.
    fused: Vec<Site>,
    steps: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Supplied {
    Name(String),
    PublicKey(String),
    Counter(String),
}

/// A call in progress, and its variables. Branches can share them, since each variable is
/// bound in one place, and a branch is finished before the next begins.
type Scope<'a> = (&'a Routine, Rc<RefCell<BTreeMap<Var, Value>>>);

/// What holds on the way to the current statement. Each branch takes a copy, so what
/// grows with the code is in structures that copies share.
#[derive(Clone, Default)]
struct Path<'a> {
    /// One for each call in progress.
    scopes: Vec<Scope<'a>>,
    /// Where to go on when the current block yields; the last comes first.
    resumes: Vec<Resume<'a>>,
    /// The Rust variables in scope, each with the last number that was put after its name.
    variables: RedBlackTreeMap<String, usize>,
    /// Results that can be used again, by the expression that made them.
    computed: RedBlackTreeMap<String, Piece>,
    /// How often each counter was incremented, on the branches that did so most.
    increments: BTreeMap<String, u64>,
    /// Where that depends on the branch: the variable with the counter's number,
    /// and the increments that it covers.
    counted: BTreeMap<String, (String, u64)>,
    /// The counters that were handed to a new state.
    handed_over: BTreeSet<String>,
    /// A bit for each parameter that was turned into a new state.
    consumed: u64,
    has_input: bool,
    has_output: bool,
    exit: Exit,
    depth: usize,
}

#[derive(Clone, Default, PartialEq, Eq)]
enum Exit {
    #[default]
    Untouched,
    /// This decryption may have written to it, and the result has yet to say so.
    Written(Site),
    Delivered,
}

#[derive(Clone)]
enum Resume<'a> {
    /// Binds the target of the statement at `index` and runs those after it.
    After {
        block: &'a Block,
        index: usize,
        leaves_call: bool,
    },
    /// Ends a branch of the join that binds `target`.
    Join { target: Var },
}

impl<'a> Lowering<'a> {
    fn routine(&self) -> &'a Routine {
        self.path
            .scopes
            .last()
            .map_or(self.exported, |(routine, _)| routine)
    }

    fn get(&self, var: Var) -> Result<Value> {
        let value = self
            .path
            .scopes
            .last()
            .and_then(|(_, values)| values.borrow().get(&var).cloned());
        value.map_or_else(|| self.mistyped("a value that exists at run time"), Ok)
    }

    fn set(&mut self, var: Var, value: Value) {
        if let Some((_, values)) = self.path.scopes.last() {
            values.borrow_mut().insert(var, value);
        }
    }

    /// The source's name for `var`, or else `fallback`.
    fn name_of(&self, var: Var, fallback: &str) -> String {
        let name = self.routine().variable(var).name.as_deref();
        name.filter(|name| *name != "_")
            .unwrap_or(fallback)
            .to_owned()
    }

    /// A Rust variable that shadows no other.
    fn variable(&mut self, wish: &str) -> String {
        let (base, variables) = (snake(wish), &mut self.path.variables);
        let (name, number) =
            numbered_from(&base, variables.get(&base).copied().unwrap_or(1), |name| {
                RESERVED.contains(&name)
                    || variables.contains_key(name)
                    || self.supplied.values().any(|taken| taken == name)
            });
        variables.insert_mut(name.clone(), 1);
        variables.insert_mut(base, number);
        self.variables.insert(name.clone());
        name
    }

    /// Emits a `let` for an intermediate value.
    fn temporary(&mut self, wish: &str, value: String) -> String {
        let name = self.variable(wish);
        self.code.push(Code::Let {
            pattern: name.clone(),
            value,
        });
        name
    }

    /// Emits the `let` of the current statement, under the source's name if it has one.
    fn define(&mut self, fallback: &str, value: String) -> String {
        self.temporary(self.target.unwrap_or(fallback), value)
    }

    /// The parameter through which the caller supplies something.
    fn supply(&mut self, what: Supplied) -> String {
        if let Some(name) = self.supplied.get(&what) {
            return name.clone();
        }
        let wish = match &what {
            Supplied::Name(name) | Supplied::Counter(name) => snake(name),
            Supplied::PublicKey(name) => snake(&format!("{name}_public")),
        };
        let name = numbered(&wish, |name| {
            RESERVED.contains(&name) || self.variables.contains(name)
        });
        self.variables.insert(name.clone());
        self.supplied.insert(what, name.clone());
        name
    }

    fn mistyped<T>(&self, expected: &str) -> Result<T> {
        refuse(
            self.span,
            format!("this needs {expected}"),
            "check the types of the operands, and annotate a `let` if its type is unclear",
        )
    }
}
