//! The values of running Rust, and the state of one path through it.

use std::collections::BTreeMap;

use super::items::Crate;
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

/// Gives a method's name in the source, and its answer to the call at a position among the effects.
type Host<'a> = &'a dyn Fn(&str, usize) -> Result<(String, Value)>;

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
}
