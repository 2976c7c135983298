//! Bounds how large a value can be, so that neither the verifier nor the code that it
//! accepts can be made to double one over and over.

use super::refusal::{Result, exceeds};
use super::term::{Node, Sort, Term, Terms};
use crate::spec::Function::{Concat, Decrypted, Encrypt, Opened, Seal, Slice, Sum, Xor};

/// Of one concatenation. It also bounds the inputs whose bytes one value holds.
const MOST_PARTS: u128 = 4096;
/// Of the bytes in one value that have a fixed length.
const MOST_BYTES: u128 = 16 << 20;
/// Of all the literals of one function, with those that concatenation makes of others.
const MOST_LITERAL_BYTES: usize = 64 << 20;
/// No function but concatenation adds more to the length of an operand.
const OVERHEAD: u128 = 64;

/// An integer, or the length of some bytes, is at most `fixed` plus so many `unknowns`.
#[derive(Clone, Copy, Default)]
pub(super) struct Bulk {
    pub fixed: u128,
    pub unknowns: u128,
}

impl Bulk {
    const UNKNOWN: Self = Self {
        fixed: 0,
        unknowns: 1,
    };

    fn fixed(fixed: u128) -> Self {
        Self { fixed, unknowns: 0 }
    }

    fn with(self, other: Self, combine: fn(u128, u128) -> u128) -> Self {
        Self {
            fixed: combine(self.fixed, other.fixed),
            unknowns: combine(self.unknowns, other.unknowns),
        }
    }
}

impl Terms {
    /// Of an integer or of bytes.
    pub(super) fn bulk(&self, term: Term) -> Bulk {
        if let Some(bulk) = self.bulks.borrow().get(&term) {
            return *bulk;
        }
        let fold = |terms: &[Term], start, combine| {
            terms.iter().fold(Bulk::fixed(start), |all, it| {
                all.with(self.bulk(*it), combine)
            })
        };
        let bulk = match self.node(term) {
            Node::Int(value) => Bulk::fixed(value),
            _ if self.sort(term) == Sort::Bytes(None)
                && let Node::Int(length) = self.node(self.length(term)) =>
            {
                Bulk::fixed(length)
            }
            Node::Merged(merged) => fold(&merged.cases, 0, u128::max),
            Node::Apply(Concat | Sum, operands) => fold(&operands, 0, u128::saturating_add),
            Node::Apply(Xor, operands) => fold(&operands, 0, u128::max),
            Node::Apply(Slice, operands) => self.bulk(operands[0]),
            Node::Apply(Seal(_) | Opened(_), operands) => {
                fold(&operands[2..3], OVERHEAD, u128::saturating_add)
            }
            Node::Apply(Encrypt(_) | Decrypted(_), operands) => {
                fold(&operands[1..2], OVERHEAD, u128::saturating_add)
            }
            _ => Bulk::UNKNOWN,
        };
        self.bulks.borrow_mut().insert(term, bulk);
        bulk
    }

    /// Refuses a term that has just been computed, if it is too large.
    pub(super) fn check_size(&self, term: Term) -> Result<()> {
        if self.sort(term) != Sort::Bytes(None) {
            return Ok(());
        }
        let parts = if let Node::Apply(Concat, parts) = self.node(term) {
            parts.len()
        } else {
            1
        };
        let Bulk { fixed, unknowns } = self.bulk(term);
        if unknowns.max(parts as u128) > MOST_PARTS {
            exceeds(format!("a value has more than {MOST_PARTS} parts"))
        } else if fixed > MOST_BYTES {
            exceeds(format!("a value can have more than {MOST_BYTES} bytes"))
        } else if self.literal_bytes.get() > MOST_LITERAL_BYTES {
            exceeds(format!(
                "the constants come to more than {MOST_LITERAL_BYTES} bytes"
            ))
        } else {
            Ok(())
        }
    }
}
