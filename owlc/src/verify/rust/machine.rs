//! The values of running Rust, and the state of one path through it.

use std::collections::BTreeMap;

use super::items::Crate;
use crate::verify::merge::{Merge, Mergeable};
use crate::verify::paths::Paths;
use crate::verify::refusal::{Place, Result};
use crate::verify::term::Term;
use crate::verify::trace::Trace;

/// A shared reference is the value that it points to. What the function can change is
/// behind a [`Handle`], and what others can change is a [`Value::SharedCounter`].
#[derive(Clone, Debug)]
pub(in crate::verify) enum Value {
    Bool(Term),
    /// A `usize` or a `u64`.
    Int(Term),
    /// An integer of whichever type rustc infers for it.
    Literal(usize),
    /// `secret` follows the data, so it also covers a secret that arrives as a plain slice.
    Bytes {
        term: Term,
        secret: bool,
    },
    Tuple(Vec<Value>),
    /// An array of operands.
    List(Vec<Value>),
    Struct(String, BTreeMap<String, Value>),
    /// By its full path, as `std::Some` or `rt::Fault::Length`.
    Variant(String, Option<Box<Value>>),
    /// The first variant if the term is true, and else the second.
    Either(Term, Box<[Value; 2]>),
    Opaque(Box<Value>),
    /// Stands for these bytes in the exit buffer.
    Delivered(Term),
    /// A counter that nobody can advance during the call.
    Counter(Term),
    /// A counter behind a shared reference, which other threads can advance at any time.
    SharedCounter,
    /// A state, and the number of a nonce.
    Ticket(Box<Value>, Term),
    Handle(Handle),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::verify) enum Handle {
    Entropy,
    Network,
    Host,
    Output,
    Exit,
    /// By the position of its parameter.
    Slot(usize),
    /// By its name in the source.
    Counter(String),
    Reader(usize),
}

impl Value {
    pub(in crate::verify) const UNIT: Self = Self::Tuple(Vec::new());

    pub(in crate::verify) fn variant(path: &str, payload: Option<Self>) -> Self {
        Self::Variant(path.to_owned(), payload.map(Box::new))
    }

    pub(in crate::verify) fn option(payload: Option<Self>) -> Self {
        Self::variant(
            if payload.is_some() {
                "std::Some"
            } else {
                "std::None"
            },
            payload,
        )
    }

    pub(in crate::verify) fn ok(self) -> Self {
        Self::variant("std::Ok", Some(self))
    }

    pub(in crate::verify) fn fault(name: &str) -> Self {
        Self::variant(
            "std::Err",
            Some(Self::variant(&format!("rt::Fault::{name}"), None)),
        )
    }

    /// The value and every value within it.
    pub(in crate::verify) fn parts(&self) -> Vec<&Self> {
        let inner: Vec<&Self> = match self {
            Self::Tuple(items) | Self::List(items) => items.iter().collect(),
            Self::Either(_, both) => both.iter().collect(),
            Self::Struct(_, fields) => fields.values().collect(),
            Self::Variant(_, Some(inner)) | Self::Opaque(inner) | Self::Ticket(inner, _) => {
                vec![inner]
            }
            _ => Vec::new(),
        };
        [self]
            .into_iter()
            .chain(inner.into_iter().flat_map(Self::parts))
            .collect()
    }
}

impl Mergeable for Value {
    fn either(condition: Term, then: Self, otherwise: Self) -> Self {
        Self::Either(condition, Box::new([then, otherwise]))
    }

    fn as_either(&self) -> Option<(Term, &Self, &Self)> {
        match self {
            Self::Either(condition, both) => Some((*condition, &both[0], &both[1])),
            _ => None,
        }
    }

    fn is_variant(&self) -> bool {
        matches!(self, Self::Variant(..))
    }

    fn is_like(&self, other: &Self) -> bool {
        use Value::*;
        match (self, other) {
            (Bool(_), Bool(_))
            | (Int(_), Int(_))
            | (Opaque(_), Opaque(_))
            | (SharedCounter, SharedCounter) => true,
            (Literal(a), Literal(b)) => a == b,
            (Bytes { secret: a, .. }, Bytes { secret: b, .. }) => a == b,
            (Tuple(a), Tuple(b)) | (List(a), List(b)) => a.len() == b.len(),
            (Struct(a, ours), Struct(b, theirs)) => a == b && ours.keys().eq(theirs.keys()),
            (Variant(a, ours), Variant(b, theirs)) => a == b && ours.is_some() == theirs.is_some(),
            (Delivered(a), Delivered(b))
            | (Counter(a), Counter(b))
            | (Ticket(_, a), Ticket(_, b)) => a == b,
            (Handle(a), Handle(b)) => a == b,
            _ => false,
        }
    }

    fn contents(&mut self) -> (Option<&mut Term>, Vec<&mut Self>) {
        match self {
            Self::Bool(term) | Self::Int(term) | Self::Bytes { term, .. } => {
                (Some(term), Vec::new())
            }
            Self::Tuple(items) | Self::List(items) => (None, items.iter_mut().collect()),
            Self::Struct(_, fields) => (None, fields.values_mut().collect()),
            Self::Variant(_, Some(inner)) | Self::Opaque(inner) | Self::Ticket(inner, _) => {
                (None, vec![inner])
            }
            _ => (None, Vec::new()),
        }
    }
}

/// Gives a method's name in the source, and its answer to the call at a position among the effects.
type Host<'a> = &'a dyn Fn(&str, usize) -> Result<(String, Value)>;

#[derive(Clone)]
pub(in crate::verify) struct Machine<'a> {
    pub package: &'a Crate,
    pub paths: &'a Paths<'a>,
    pub host: Host<'a>,
    pub trace: Trace<Value, Place>,
    /// The fault that the caller's buffers, state or network have made unavoidable.
    pub excuse: Option<&'static str>,
    pub slots: BTreeMap<usize, Option<Value>>,
    pub counters: BTreeMap<String, Term>,
    /// Each reader's bytes, whether they are secret, and its position.
    /// Those of a helper are dropped when it returns, unless it returns one.
    pub readers: Vec<(Term, bool, Term)>,
    pub has_output: bool,
    /// What has been written to the exit buffer.
    pub delivered: Option<(Term, Place)>,
    /// Of the last step, which in the end is the one that gave the result.
    pub place: Place,
    pub depth: usize,
}

impl<'a> Machine<'a> {
    pub(in crate::verify) fn new(package: &'a Crate, paths: &'a Paths<'a>, host: Host<'a>) -> Self {
        Self {
            package,
            paths,
            host,
            trace: Trace::new(),
            excuse: None,
            slots: BTreeMap::new(),
            counters: BTreeMap::new(),
            readers: Vec::new(),
            has_output: false,
            delivered: None,
            place: Place::default(),
            depth: 0,
        }
    }

    /// Whether two machines without an excuse, whose traces are settled, can be merged.
    pub(in crate::verify) fn is_like(&self, other: &Self) -> bool {
        let delivered = |it: &Self| it.delivered.as_ref().map(|it| it.0);
        let full = |it: &Self| it.slots.values().map(Option::is_some).collect::<Vec<_>>();
        self.readers == other.readers
            && delivered(self) == delivered(other)
            && full(self) == full(other)
    }

    pub(in crate::verify) fn merge(all: &[&Self], merge: &mut Merge<'_>) -> Result<Option<Self>> {
        let mut merged = all[0].clone();
        for (name, value) in &mut merged.counters {
            match merge.term(all.iter().map(|it| it.counters[name]).enumerate().collect())? {
                Some(term) => *value = term,
                None => return Ok(None),
            }
        }
        merged.trace = Trace::merge(all.iter().map(|it| &it.trace));
        merged.has_output = all.iter().any(|it| it.has_output);
        Ok(Some(merged))
    }
}
