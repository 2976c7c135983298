//! Symbolic booleans, integers and byte strings. Equal terms are one term.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, HashMap};

use super::bulk::Bulk;
use crate::spec::{Function, literal};

const SHOWN_BYTES: usize = 128;
const SHOWN_OPERANDS: usize = 16;

/// An index into [`Terms`], greater than those of its operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(pub usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Node {
    Bool(bool),
    Int(u128),
    Bytes(Vec<u8>),
    Unknown(Unknown),
    Apply(Function, Vec<Term>),
    Merged(Merged),
}

/// The value of a variable after paths have met: one of `cases`, and unknown to Z3.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Merged {
    /// Tells it from another with the same cases.
    number: usize,
    pub sort: Sort,
    pub cases: Vec<Term>,
}

/// A value that the caller, the network or chance chooses.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Unknown {
    pub source: Source,
    /// Tells apart the unknowns of one source, and shows in messages.
    pub label: String,
    pub sort: Sort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Source {
    Parameter(usize),
    Name,
    PublicKey,
    Counter,
    /// What the effect at this position of a run gave.
    Effect(usize),
    Sample(usize),
    /// The message of a routine that has no network.
    Input,
    /// The size of a buffer, whether a slot is full, the number on a ticket.
    Caller(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Sort {
    Bool,
    /// As an unknown, from 0 to 2^64 - 1.
    Int,
    /// An unknown may have a fixed length.
    Bytes(Option<usize>),
}

#[derive(Default)]
pub(super) struct Terms {
    nodes: RefCell<Vec<Node>>,
    known: RefCell<HashMap<Node, Term>>,
    pub lengths: RefCell<HashMap<Term, Term>>,
    pub bulks: RefCell<HashMap<Term, Bulk>>,
    /// Of all literals together.
    pub literal_bytes: Cell<usize>,
}

impl Terms {
    /// The term for `node`, as it stands. [`Terms::apply`] also simplifies.
    pub(super) fn intern(&self, node: Node) -> Term {
        *self
            .known
            .borrow_mut()
            .entry(node)
            .or_insert_with_key(|node| {
                if let Node::Bytes(bytes) = node {
                    self.literal_bytes.update(|total| total + bytes.len());
                }
                self.nodes.borrow_mut().push(node.clone());
                Term(self.count() - 1)
            })
    }

    pub(super) fn count(&self) -> usize {
        self.nodes.borrow().len()
    }

    pub(super) fn node(&self, term: Term) -> Node {
        self.nodes.borrow()[term.0].clone()
    }

    pub(super) fn boolean(&self, value: bool) -> Term {
        self.intern(Node::Bool(value))
    }

    pub(super) fn int(&self, value: usize) -> Term {
        self.intern(Node::Int(value as u128))
    }

    pub(super) fn bytes(&self, value: &[u8]) -> Term {
        self.intern(Node::Bytes(value.to_vec()))
    }

    pub(super) fn unknown(&self, source: Source, label: &str, sort: Sort) -> Term {
        if sort == Sort::Bytes(Some(0)) {
            return self.bytes(&[]);
        }
        let label = label.to_owned();
        self.intern(Node::Unknown(Unknown {
            source,
            label,
            sort,
        }))
    }

    pub(super) fn merged(&self, sort: Sort, cases: Vec<Term>) -> Term {
        let number = self.count();
        self.intern(Node::Merged(Merged {
            number,
            sort,
            cases,
        }))
    }

    /// The terms that `term` is on the paths that have met, or else `term` itself.
    pub(super) fn cases(&self, term: Term) -> Vec<Term> {
        let (mut pending, mut seen, mut cases) = (vec![term], BTreeSet::new(), Vec::new());
        while let Some(term) = pending.pop() {
            match self.node(term) {
                _ if !seen.insert(term) => {}
                Node::Merged(merged) => pending.extend(merged.cases),
                _ => cases.push(term),
            }
        }
        cases
    }

    /// The unknowns that a key may be derived from. Public keys, tags and ciphertexts pass
    /// nothing on, and a plaintext is its sender's choice.
    pub(super) fn ingredients(&self, term: Term) -> BTreeSet<Unknown> {
        use Function::*;
        let (mut pending, mut seen, mut found) = (vec![term], BTreeSet::new(), BTreeSet::new());
        while let Some(term) = pending.pop() {
            match self.node(term) {
                Node::Unknown(unknown) => drop(found.insert(unknown)),
                Node::Apply(
                    Concat | Slice | Xor | Hash(_) | Hmac(_) | Kdf(_) | Expand(_) | DhShared,
                    operands,
                )
                | Node::Merged(Merged {
                    cases: operands, ..
                }) if seen.insert(term) => {
                    pending.extend(operands);
                }
                _ => {}
            }
        }
        found
    }

    /// The term for a message, with what lies deeper than `depth` left out.
    pub(super) fn show(&self, term: Term, depth: usize) -> String {
        match self.node(term) {
            Node::Bool(value) => value.to_string(),
            Node::Int(value) => value.to_string(),
            Node::Bytes(bytes) if bytes.len() > SHOWN_BYTES => {
                literal(&bytes[..SHOWN_BYTES]) + ".."
            }
            Node::Bytes(bytes) => literal(&bytes),
            Node::Merged(_) if depth == 0 => "one of(..)".to_owned(),
            Node::Merged(merged) => {
                format!("one of({})", self.show_all(&merged.cases, depth - 1, ", "))
            }
            Node::Unknown(unknown) => unknown.label,
            Node::Apply(function, _) if depth == 0 => format!("{function}(..)"),
            Node::Apply(Function::Concat, parts) => self.show_all(&parts, depth - 1, " ++ "),
            Node::Apply(function, operands) => {
                format!("{function}({})", self.show_all(&operands, depth - 1, ", "))
            }
        }
    }

    fn show_all(&self, terms: &[Term], depth: usize, between: &str) -> String {
        let shown = terms
            .iter()
            .take(SHOWN_OPERANDS)
            .map(|it| self.show(*it, depth));
        let more = (terms.len() > SHOWN_OPERANDS).then(|| "..".to_owned());
        shown.chain(more).collect::<Vec<_>>().join(between)
    }
}
