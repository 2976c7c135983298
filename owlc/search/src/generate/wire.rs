//! Generates numbers, their forms as bytes, and structs whose bytes say where the fields end.

use super::{Generator, public, sized};
use crate::tree::Form::{self, *};
use crate::tree::{Node, node};

/// Small ones, and those at which a form grows.
const NUMBERS: [usize; 10] = [0, 1, 1, 2, 2, 3, 63, 64, 255, 256];

#[rustfmt::skip]
const ARITHMETIC: &[(Form, u32)] = &[
    (Number, 4), (Length, 3), (FromBig, 3), (FromLittle, 1), (FromVarint, 1), (VarintLength, 1),
    (Plus, 1), (Minus, 2), (BitAnd, 1), (BitOr, 1),
];
/// The productions after these have numbers as parts.
const SIMPLE: usize = 6;

impl Generator {
    /// A number, and the type of data that is as secret.
    pub(super) fn number(&mut self, depth: usize) -> (Node, Node) {
        let productions = if depth == 0 {
            &ARITHMETIC[..SIMPLE]
        } else {
            ARITHMETIC
        };
        match self.choose(productions) {
            Number => (
                node!(Number, NUMBERS[self.rng.usize(..NUMBERS.len())]),
                public(),
            ),
            Length => (node!(Length, self.computation(0).0), public()),
            form @ (Plus | Minus | BitAnd | BitOr) => {
                let (a, b) = (self.number(depth - 1), self.number(depth - 1));
                (
                    Node::new(form, vec![a.0, b.0]),
                    self.mixture(&[&a.1, &b.1], None),
                )
            }
            form => {
                let (atom, ty) = if self.chance(15) {
                    self.computation(0)
                } else {
                    (self.atom(&public()), public())
                };
                (Node::new(form, vec![atom]), ty)
            }
        }
    }

    /// Bytes that are made from numbers, and about what type they have.
    pub(super) fn encoding(&mut self) -> (Node, Node) {
        let (number, ty) = self.number(1);
        match self.choose(&[
            (Slice, 4),
            (ToBig, 2),
            (ToLittle, 1),
            (ToVarint, 1),
            (Zeros, 1),
        ]) {
            Slice => {
                let (bytes, source) = self.computation(0);
                let small = node!(Number, self.rng.usize(..3));
                let [start, length] = if self.chance(50) {
                    [small, number]
                } else {
                    [number, small]
                };
                (
                    node!(Slice, bytes, start, length),
                    self.mixture(&[&source, &ty], None),
                )
            }
            form @ (ToBig | ToLittle) => {
                let width = [1, 2, 2, 3, 8, 12][self.rng.usize(..6)];
                (
                    Node::new(form, vec![number, width.into()]),
                    self.mixture(&[&ty], Some(width)),
                )
            }
            form => (Node::new(form, vec![number]), self.mixture(&[&ty], None)),
        }
    }

    /// The fields of a struct with a length prefix or with padding.
    pub(super) fn delimited_fields(&mut self) -> Vec<Node> {
        let (first, label) = (self.fresh("p"), self.label());
        let mostly_public = if self.chance(10) {
            self.label()
        } else {
            node!(Adv)
        };
        let rest = node!(Measured, &label, node!(Adv));
        let count = node!(Var, &first);
        let mut types = match self.choose(&[(Prefixed, 1), (Varint, 1), (Padding, 1)]) {
            Prefixed => vec![
                node!(Sized, mostly_public, 1),
                node!(Prefixed, node!(Adv), count),
                rest,
            ],
            Varint => vec![
                node!(Varint, mostly_public),
                node!(Prefixed, label, node!(FromVarint, count)),
                public(),
            ],
            _ => {
                let byte = self.fresh("x");
                let claim = node!(Differs, node!(Var, &byte), node!(Hex, "0x00"));
                let marker = if self.slips() {
                    sized(1)
                } else {
                    node!(Refined, byte, sized(1), claim)
                };
                vec![rest, marker, node!(Padding, mostly_public)]
            }
        };
        if self.chance(25) {
            types.remove(if types[2].form == Padding { 0 } else { 2 });
        }
        let words = [first, self.fresh("p"), self.fresh("p")];
        Vec::from_iter(
            words
                .into_iter()
                .zip(types)
                .map(|(word, ty)| node!(Field, word, ty)),
        )
    }

    /// A value for one of those fields.
    pub(super) fn delimited(&mut self, ty: &Node) -> Node {
        match ty.form {
            Varint => node!(ToVarint, self.number(0).0),
            Padding => node!(Zeros, self.number(0).0),
            _ => {
                let source = self.atom(&node!(Measured, &ty[0], node!(Adv)));
                let length = if ty[1].form == FromVarint {
                    ty[1].clone()
                } else {
                    node!(FromBig, &ty[1])
                };
                node!(
                    Slice,
                    node!(Concat, source, node!(Hex, "0x0102")),
                    node!(Number, 0),
                    length
                )
            }
        }
    }
}
