//! All that the verifier believes of the pure functions: a few identities, the
//! lengths of results, and when a function halts. Cryptography is otherwise uninterpreted.

use std::collections::BTreeMap;

use super::term::{Node, Sort, Term, Terms};
use crate::resolve::{Kind, Operator as Op};
use crate::settings::{CounterFormat, Mac};
use crate::spec::Function::{self, *};
use crate::spec::{Cipher, Fault, Scheme};

/// The greatest value of a counter, and of a program's own integers.
pub(super) const GREATEST: u128 = u64::MAX as u128;
const KEY: usize = 32;
const TAG: usize = 16;
const MOST_ZEROS: usize = 1 << 16;

impl Terms {
    /// The value of `function`, where it does not halt. The operands have the right sorts.
    /// Bytes that are plainly empty become the empty literal, as they do within a concatenation.
    pub(super) fn apply(&self, function: Function, operands: &[Term]) -> Term {
        let nodes: Vec<Node> = operands.iter().map(|operand| self.node(*operand)).collect();
        let int = |value: u128| self.intern(Node::Int(value));
        let as_written = || self.intern(Node::Apply(function, operands.to_vec()));
        match (function, &nodes[..]) {
            (Identity, _) => operands[0],
            (Length, _) => self.length(operands[0]),
            (Concat, _) => self.concat(operands),
            (Operator(Op::AtMost), _) => self.apply(AtMost, operands),
            (Operator(Op::Minus), _) => self.apply(Difference, operands),
            (Operator(Op::Slice), _) => self.apply(Slice, operands),
            (Operator(operator), [Node::Int(number), Node::Int(width)])
                if let Some(digits) = operator.digits(*number, *width) =>
            {
                self.bytes(&digits)
            }
            (Add, _) => {
                let sum = self.apply(Sum, operands);
                match self.bulk(sum) {
                    bulk if bulk.unknowns == 0 && bulk.fixed <= GREATEST => sum,
                    _ => self.apply(Minimum, &[sum, int(GREATEST)]),
                }
            }
            (Not, [Node::Apply(Not, operand)]) => operand[0],
            (Not, [Node::Bool(value)]) => self.boolean(!value),
            (And, [Node::Bool(true), _] | [_, Node::Bool(false)]) => operands[1],
            (And, [_, Node::Bool(true)] | [Node::Bool(false), _]) => operands[0],
            (Equal, [left, right]) if left == right => self.boolean(true),
            (Equal, [Node::Int(_), Node::Int(_)]) => self.boolean(false),
            (AtMost, [Node::Int(left), Node::Int(right)]) => self.boolean(left <= right),
            (Sum, [Node::Int(left), Node::Int(right)]) => {
                left.checked_add(*right).map_or_else(as_written, int)
            }
            (Difference, [Node::Int(left), Node::Int(right)]) => int(left.saturating_sub(*right)),
            (Minimum, [Node::Int(left), Node::Int(right)]) => int(*left.min(right)),
            (Minimum, [Node::Int(0), _] | [_, Node::Int(0)]) => int(0),
            (Multiply, [Node::Int(left), Node::Int(right)]) => {
                int(left.saturating_mul(*right).min(GREATEST))
            }
            (Sum | Difference, [_, Node::Int(0)]) => operands[0],
            (Sum, [Node::Apply(Sum, inner), Node::Int(_)])
                if matches!(self.node(inner[1]), Node::Int(_)) =>
            {
                self.apply(Sum, &[inner[0], self.apply(Sum, &[inner[1], operands[1]])])
            }
            (Slice, [_, Node::Int(0), _]) if self.length(operands[0]) == operands[2] => operands[0],
            (Encode(CounterFormat::Le64), [Node::Int(n)]) => self.bytes(&n.to_le_bytes()[..8]),
            (Encode(CounterFormat::Be96), [Node::Int(n)]) => self.bytes(&n.to_be_bytes()[4..]),
            (Xor | Slice | Opened(_) | Decrypted(_), _)
                if self.length_of(function, operands) == int(0) =>
            {
                self.bytes(&[])
            }
            _ => as_written(),
        }
    }

    /// One list, without empty parts or two literals in a row.
    fn concat(&self, operands: &[Term]) -> Term {
        let flat = operands
            .iter()
            .flat_map(|&operand| match self.node(operand) {
                Node::Apply(Concat, parts) => parts,
                _ => vec![operand],
            });
        let (mut parts, mut literal) = (Vec::new(), Vec::new());
        for part in flat
            .filter(|part| self.length(*part) != self.int(0))
            .map(Some)
            .chain([None])
        {
            if let Some(Node::Bytes(bytes)) = part.map(|part| self.node(part)) {
                literal.extend(bytes);
                continue;
            }
            if !literal.is_empty() {
                parts.push(self.intern(Node::Bytes(std::mem::take(&mut literal))));
            }
            parts.extend(part);
        }
        match parts[..] {
            [] => self.bytes(&[]),
            [only] => only,
            _ => self.intern(Node::Apply(Concat, parts)),
        }
    }

    pub(super) fn length(&self, term: Term) -> Term {
        if let Some(length) = self.lengths.borrow().get(&term) {
            return *length;
        }
        let length = match self.node(term) {
            Node::Bytes(bytes) => self.int(bytes.len()),
            Node::Unknown(unknown) if let Sort::Bytes(Some(length)) = unknown.sort => {
                self.int(length)
            }
            Node::Merged(merged) if let Sort::Bytes(Some(length)) = merged.sort => self.int(length),
            Node::Apply(function, operands) if function != Operator(Op::ToVarint) => {
                self.length_of(function, &operands)
            }
            _ => self.intern(Node::Apply(Length, vec![term])),
        };
        self.lengths.borrow_mut().insert(term, length);
        length
    }

    fn length_of(&self, function: Function, operands: &[Term]) -> Term {
        let of = |index: usize| self.length(operands[index]);
        let adjust = |how, index, by| self.apply(how, &[of(index), self.int(by)]);
        match function {
            Concat => self.total((0..operands.len()).map(of)),
            Slice => operands[2],
            Kdf(_) => operands[3],
            Expand(_) => operands[2],
            Operator(Op::ToBig | Op::ToLittle) => operands[1],
            Operator(Op::Zeros) => operands[0],
            Xor => self.apply(Minimum, &[of(0), of(1)]),
            Encode(format) => self.int(format.length()),
            Hash(_) | Hmac(_) | DhPublic | DhShared => self.int(KEY),
            Mac(..) => self.int(TAG),
            Sign => self.int(64),
            Seal(_) => adjust(Sum, 2, TAG),
            Opened(_) => adjust(Difference, 2, TAG),
            Encrypt(scheme) => adjust(Sum, 1, scheme.coins() + TAG),
            Decrypted(scheme) => adjust(Difference, 1, scheme.coins() + TAG),
            _ => unreachable!("{function} does not give bytes"),
        }
    }

    /// A sum in which a term that comes n times takes about log n additions.
    fn total(&self, terms: impl Iterator<Item = Term>) -> Term {
        let (mut counts, mut fixed, mut sum) = (BTreeMap::<Term, usize>::new(), self.int(0), None);
        let add = |left, right| self.apply(Sum, &[left, right]);
        for term in terms {
            match self.node(term) {
                Node::Int(_) => fixed = add(fixed, term),
                _ => *counts.entry(term).or_default() += 1,
            }
        }
        for (mut multiple, count) in counts {
            for bit in 0..=count.ilog2() {
                if bit > 0 {
                    multiple = add(multiple, multiple);
                }
                if count >> bit & 1 == 1 {
                    sum = Some(sum.map_or(multiple, |sum| add(sum, multiple)));
                }
            }
        }
        sum.map_or(fixed, |sum| add(sum, fixed))
    }

    pub(super) fn sort(&self, term: Term) -> Sort {
        match self.node(term) {
            Node::Unknown(unknown) if !matches!(unknown.sort, Sort::Bytes(_)) => unknown.sort,
            Node::Merged(merged) if merged.sort == Sort::Int => Sort::Int,
            Node::Bool(_) => Sort::Bool,
            Node::Apply(Operator(operator), _) => sort_of(operator.signature().2),
            Node::Apply(Unpadded, _) => Sort::Int,
            Node::Apply(Not | And | Equal | AtMost | IsGroupElement, _) => Sort::Bool,
            Node::Apply(MacHolds(..) | Opens(_) | Decrypts(_) | SignatureHolds, _) => Sort::Bool,
            Node::Int(_) | Node::Apply(Sum | Difference | Minimum | Multiply | Length, _) => {
                Sort::Int
            }
            _ => Sort::Bytes(None),
        }
    }

    /// Whether `function` takes such operands.
    pub(super) fn accepts(&self, function: Function, operands: &[Term]) -> bool {
        let sorts: Vec<Sort> = operands.iter().map(|operand| self.sort(*operand)).collect();
        let (bytes, int) = (Sort::Bytes(None), Sort::Int);
        match function {
            Not => sorts == [Sort::Bool],
            And => sorts == [Sort::Bool; 2],
            Equal => matches!(sorts[..], [left, right] if left == right),
            AtMost | Sum | Difference | Minimum | Add | Multiply => sorts == [int; 2],
            Encode(_) => sorts == [int],
            Slice => sorts == [bytes, int, int],
            Kdf(_) => sorts == [bytes, bytes, bytes, int],
            Expand(_) => sorts == [bytes, bytes, int],
            Operator(Op::ToBig | Op::ToLittle) => {
                sorts == [int; 2] && matches!(self.node(operands[1]), Node::Int(_))
            }
            Operator(operator) => {
                sorts
                    .into_iter()
                    .eq(operator.signature().1.iter().copied().map(sort_of))
            }
            Concat => sorts.iter().all(|sort| *sort == bytes),
            Identity | Length | Unpadded | Hash(_) | DhPublic | IsGroupElement => sorts == [bytes],
            Xor | Hmac(_) | Mac(..) | DhShared | Decrypts(_) | Decrypted(_) | Sign => {
                sorts == [bytes; 2]
            }
            MacHolds(..) | Encrypt(_) | SignatureHolds => sorts == [bytes; 3],
            Seal(_) | Opens(_) | Opened(_) => sorts == [bytes; 4],
        }
    }

    pub(super) fn has_length(&self, bytes: Term, length: usize) -> Term {
        self.apply(Equal, &[self.length(bytes), self.int(length)])
    }

    /// Two values that are equal just if `count`, of at most eight bytes, is the length
    /// of `bytes` as a big-endian number.
    pub(super) fn counting(&self, count: Term, bytes: Term) -> Option<[Term; 2]> {
        let Node::Int(width @ ..=8) = self.node(self.length(count)) else {
            return None;
        };
        let format = CounterFormat::Be96;
        let zeros = self.bytes(&vec![0; format.length() - width as usize]);
        Some([
            self.apply(Concat, &[zeros, count]),
            self.apply(Encode(format), &[self.length(bytes)]),
        ])
    }

    /// What must hold, in order, for `function` not to halt. `check` proves that none
    /// of it tells a secret, so a new requirement needs a goal in `check/justify` too.
    pub(super) fn requirements(&self, function: Function, operands: &[Term]) -> Vec<(Term, Fault)> {
        let sized =
            |index: usize, length| (self.has_length(operands[index], length), Fault::Length);
        let key = |index| sized(index, KEY);
        let at_most = |left, right| (self.apply(AtMost, &[left, right]), Fault::Length);
        let strong = || (self.apply(IsGroupElement, &operands[..1]), Fault::WeakKey);
        match function {
            DhPublic | Sign | Encrypt(Scheme::SharedKey) => vec![key(0)],
            Opens(cipher) => vec![sized(0, cipher.key_length())],
            Operator(Op::FromBig | Op::FromLittle | Op::FromVarint) => {
                vec![at_most(self.length(operands[0]), self.int(8))]
            }
            Operator(Op::ToBig | Op::ToLittle) => match self.node(operands[1]) {
                Node::Int(width @ ..8) => vec![at_most(
                    operands[0],
                    self.intern(Node::Int((1 << (8 * width)) - 1)),
                )],
                _ => Vec::new(),
            },
            Operator(Op::ToVarint) => {
                vec![at_most(operands[0], self.intern(Node::Int(GREATEST >> 2)))]
            }
            Operator(Op::Zeros) => vec![at_most(operands[0], self.int(MOST_ZEROS))],
            Operator(Op::Slice) => vec![at_most(
                self.apply(Sum, &operands[1..]),
                self.length(operands[0]),
            )],
            Mac(mac @ (Mac::Aes128 | Mac::ChaCha20), _) => {
                vec![sized(0, mac.key_length()), sized(1, 16)]
            }
            DhShared => vec![key(1), key(0), strong()],
            Encrypt(Scheme::PublicKey) => vec![key(0), strong()],
            Seal(cipher) => {
                let longest = if cipher == Cipher::XChaCha20Poly1305 {
                    24
                } else {
                    12
                };
                vec![
                    sized(0, cipher.key_length()),
                    at_most(self.length(operands[1]), self.int(longest)),
                ]
            }
            Mac(Mac::Blake2s128, _) => {
                let length = self.length(operands[0]);
                vec![at_most(self.int(1), length), at_most(length, self.int(KEY))]
            }
            _ => Vec::new(),
        }
    }

    /// The least and the greatest value of a number that Z3 does not know the function of.
    pub(super) fn range(&self, term: Term) -> Option<(u128, u128)> {
        match self.node(term) {
            Node::Apply(Operator(Op::VarintLength), _) => Some((1, 8)),
            Node::Apply(Operator(_) | Unpadded, _) if self.sort(term) == Sort::Int => {
                Some((0, GREATEST))
            }
            _ => None,
        }
    }

    /// The bytes without the zeros at their end, and those zeros.
    pub(super) fn unpad(&self, bytes: Term) -> [Term; 2] {
        let length = self.apply(Unpadded, &[bytes]);
        [
            self.apply(Slice, &[bytes, self.int(0), length]),
            self.after(bytes, length),
        ]
    }

    /// The bytes from `start` on.
    pub(super) fn after(&self, bytes: Term, start: Term) -> Term {
        let length = self.apply(Difference, &[self.length(bytes), start]);
        self.apply(Slice, &[bytes, start, length])
    }

    /// What else is true of a boolean term's operands when the term is true.
    pub(super) fn consequence(&self, term: Term) -> Option<Term> {
        let at_least = |bytes, length| self.apply(AtMost, &[self.int(length), self.length(bytes)]);
        match self.node(term) {
            Node::Apply(Opens(_), operands) => Some(at_least(operands[2], TAG)),
            Node::Apply(IsGroupElement, operands) => Some(self.has_length(operands[0], KEY)),
            _ => None,
        }
    }
}

fn sort_of(kind: Kind) -> Sort {
    match kind {
        Kind::Bool => Sort::Bool,
        Kind::Number => Sort::Int,
        Kind::Bytes => Sort::Bytes(None),
    }
}
