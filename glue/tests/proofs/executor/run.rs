//! One path through the source: its variables, what is known on it, and what must be proved.

use super::solver::Claim;
use super::source::Items;
use super::value::{Place, Step, Value};

/// Why evaluation does not go on to the next expression.
pub enum Stop {
    Return(Value),
    /// The path has checked one turn of a loop, which is all that it was for.
    PathEnds,
    Unmodelled(String),
}

pub type Flow<T> = Result<T, Stop>;

/// What a theorem says that the functions outside the source do, given a name and arguments.
pub type Outside = fn(&mut Run<'_>, &str, &[Value]) -> Option<Value>;

/// How a theorem accounts for a `for` loop. Nothing in it is trusted.
#[derive(Clone)]
pub struct Loop {
    /// The one table that the loop changes.
    pub table: Place,
    pub most_turns: u64,
    /// Of the table before the loop, the table now, the first value and the turns done.
    pub invariant: fn(&str, &str, &str, &str) -> String,
}

pub struct Run<'a> {
    pub(super) items: &'a Items,
    pub outside: Outside,
    pub for_loop: Option<Loop>,
    pub(super) variables: Vec<Value>,
    pub(super) has_used_atomic: bool,
    /// The declarations and facts so far, in SMT-LIB.
    known: String,
    claims: Vec<Claim>,
    /// The side to take at each branch. Past its end, the path takes the first.
    choices: Vec<bool>,
    branches: usize,
}

pub fn unmodelled<T>(what: impl Into<String>) -> Flow<T> {
    Err(Stop::Unmodelled(what.into()))
}

impl<'a> Run<'a> {
    pub(super) fn new(items: &'a Items, choices: Vec<bool>) -> Self {
        Self {
            items,
            outside: |_, _, _| None,
            for_loop: None,
            variables: Vec::new(),
            has_used_atomic: false,
            known: String::new(),
            claims: Vec::new(),
            choices,
            branches: 0,
        }
    }

    pub(super) fn finish(self) -> (Vec<Claim>, Vec<bool>) {
        (self.claims, self.choices)
    }

    /// Adds declarations or definitions, in SMT-LIB.
    pub fn declare(&mut self, commands: &str) {
        self.known += commands;
    }

    pub fn unknown(&mut self, name: &str, bits: u32) -> Value {
        self.declare(&format!("(declare-const {name} (_ BitVec {bits}))"));
        Value::Number(bits, name.to_owned())
    }

    pub fn unknown_table(&mut self, name: &str, length: u64) -> Value {
        let sort = "(Array (_ BitVec 64) (_ BitVec 64))";
        self.declare(&format!("(declare-const {name} {sort})"));
        Value::Table(length, name.to_owned())
    }

    pub fn assume(&mut self, fact: &str) {
        self.declare(&format!("(assert {fact})"));
    }

    /// States that `goal` holds here, and that some values do lead here.
    pub fn claim(&mut self, name: &'static str, goal: &str) {
        self.state(name, goal, true);
    }

    /// States a condition without which the code would panic, and goes on where it holds.
    pub(super) fn require(&mut self, name: &'static str, goal: &str) {
        self.state(name, goal, false);
        self.assume(goal);
    }

    fn state(&mut self, name: &'static str, goal: &str, must_be_reached: bool) {
        self.claims.push(Claim {
            name,
            known: self.known.clone(),
            goal: goal.to_owned(),
            must_be_reached,
        });
    }

    /// True on this path and false on another, or the reverse.
    pub fn either(&mut self) -> bool {
        if self.branches == self.choices.len() {
            self.choices.push(true);
        }
        self.branches += 1;
        self.choices[self.branches - 1]
    }

    /// Whether `condition` holds on this path. Another path takes the other side.
    pub fn branch(&mut self, condition: &str) -> bool {
        let holds = self.either();
        self.assume(&format!("(= {condition} {holds})"));
        holds
    }

    /// Makes a variable.
    pub fn store(&mut self, value: Value) -> Place {
        self.variables.push(value);
        Place {
            variable: self.variables.len() - 1,
            steps: Vec::new(),
        }
    }

    pub fn read(&self, place: &Place) -> Flow<Value> {
        let whole = self.variables[place.variable].clone();
        place
            .steps
            .iter()
            .try_fold(whole, |it, step| part(&it, step))
    }

    pub(super) fn write(&mut self, place: &Place, new: Value) -> Flow<()> {
        let mut outer = place.clone();
        let Some(step) = outer.steps.pop() else {
            self.variables[place.variable] = new;
            return Ok(());
        };
        let mut whole = self.read(&outer)?;
        match (&mut whole, step, new) {
            (Value::Record(_, fields), Step::Field(name), new) => drop(fields.insert(name, new)),
            (Value::Table(_, table), Step::Element(index), Value::Number(64, new)) => {
                *table = format!("(store {table} {index} {new})");
            }
            (Value::List(items), Step::Slice(range), Value::List(new))
                if range.len() == new.len() =>
            {
                items.splice(range, new);
            }
            (_, step, new) => return unmodelled(format!("writing {new:?} to {step:?}")),
        }
        self.write(&outer, whole)
    }

    /// Follows references, as a field access or a method call does.
    pub(super) fn referent(&self, place: Place) -> Flow<Place> {
        match self.read(&place)? {
            Value::Reference(target) => self.referent(target),
            _ => Ok(place),
        }
    }
}

fn part(whole: &Value, step: &Step) -> Flow<Value> {
    let part = match (whole, step) {
        (Value::Record(_, fields), Step::Field(name)) => fields.get(name).cloned(),
        (Value::Table(_, table), Step::Element(index)) => {
            Some(Value::Number(64, format!("(select {table} {index})")))
        }
        (Value::List(items), Step::Slice(range)) => {
            items.get(range.clone()).map(|it| Value::List(it.to_vec()))
        }
        _ => None,
    };
    part.map_or_else(|| unmodelled(format!("{step:?} of {whole:?}")), Ok)
}
