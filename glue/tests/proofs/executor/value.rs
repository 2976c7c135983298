//! Values on one path. Their shape is known, and their numbers and truths are SMT-LIB terms.

use std::collections::BTreeMap;

use super::expressions::Scope;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    /// An integer literal that has yet to meet the value or the type that gives it a width.
    Literal(u64),
    /// An unsigned integer of so many bits.
    Number(u32, String),
    Bool(String),
    /// An array that is indexed by constants only.
    List(Vec<Value>),
    /// An array of so many `u64`, as an SMT array.
    Table(u64, String),
    /// A struct, an enum's variant or a tuple, whose name is empty.
    Record(String, BTreeMap<String, Value>),
    Reference(Place),
    Closure(Box<syn::ExprClosure>, Scope),
    /// A function or a constructor that has not been called.
    Function(String),
}

/// A variable, or a part of one.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub(super) variable: usize,
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Field(String),
    Element(String),
    Slice(std::ops::Range<usize>),
}

impl Place {
    pub fn field(&self, name: &str) -> Self {
        self.then(Step::Field(name.to_owned()))
    }

    pub(super) fn then(&self, step: Step) -> Self {
        let mut place = self.clone();
        place.steps.push(step);
        place
    }
}

impl Value {
    pub fn record<const N: usize>(name: &str, fields: [(&str, Self); N]) -> Self {
        let fields = fields.map(|(field, value)| (field.to_owned(), value));
        Self::Record(name.to_owned(), fields.into())
    }

    /// A record whose fields are numbered.
    pub fn tuple(name: &str, fields: impl IntoIterator<Item = Self>) -> Self {
        let fields = fields.into_iter().enumerate();
        let fields = fields.map(|(position, value)| (position.to_string(), value));
        Self::Record(name.to_owned(), fields.collect())
    }

    pub fn unit() -> Self {
        Self::tuple("", [])
    }

    pub fn constant(bits: u32, number: u64) -> Self {
        Self::Number(bits, format!("(_ bv{number} {bits})"))
    }

    /// The bytes of a term of `bits` bits, the most significant first.
    pub fn bytes_of(bits: u32, term: &str) -> Vec<Self> {
        let byte = |low| Self::Number(8, format!("((_ extract {} {low}) {term})", low + 7));
        (0..bits).step_by(8).rev().map(byte).collect()
    }

    /// Whether this is a record of that name.
    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Record(own, _) if own == name)
    }

    /// The part that a theorem expects at a path of fields such as `0.numbers.start`.
    #[track_caller]
    pub fn at(&self, path: &str) -> &Self {
        path.split('.').fold(self, |value, field| match value {
            Self::Record(_, fields) if fields.contains_key(field) => &fields[field],
            other => panic!("no field `{field}` in {other:?}"),
        })
    }

    /// The term that a theorem expects here. Bytes are joined, the first as the most significant.
    #[track_caller]
    pub fn term(&self) -> String {
        match self {
            Self::Number(_, term) | Self::Bool(term) | Self::Table(_, term) => term.clone(),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::term).collect();
                format!("(concat {})", items.join(" "))
            }
            other => panic!("no term for {other:?}"),
        }
    }
}
