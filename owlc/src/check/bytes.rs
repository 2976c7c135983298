//! Builds terms in the vocabulary of `theory.smt2`.

use super::terms::{Shape, Sort, Term, Terms};

/// A shorter name could be guessed, and the theory says that no declared one is.
pub(super) const MIN_NAME_LENGTH: usize = 16;
/// Longer concatenations are left unflattened, which bounds the cost of doubling one.
pub(super) const MAX_PARTS: usize = 64;
const MAX_MERGED_LITERAL: usize = 4096;
/// Where the arithmetic of generated code stops.
const GREATEST: u64 = u64::MAX;

impl Terms {
    pub fn integer(&self, value: usize) -> Term {
        self.make(Shape::Integer(value as u64), Sort::Int)
    }

    pub fn as_integer(&self, term: Term) -> Option<u64> {
        match *self.node(term).shape {
            Shape::Integer(value) => Some(value),
            _ => None,
        }
    }

    pub fn sum(&self, a: Term, b: Term) -> Term {
        self.arithmetic("+", u64::checked_add, a, b)
    }

    pub fn product(&self, a: Term, b: Term) -> Term {
        self.arithmetic("*", u64::checked_mul, a, b)
    }

    fn arithmetic(
        &self,
        operator: &'static str,
        fold: fn(u64, u64) -> Option<u64>,
        a: Term,
        b: Term,
    ) -> Term {
        match self
            .as_integer(a)
            .zip(self.as_integer(b))
            .and_then(|(a, b)| fold(a, b))
        {
            Some(value) => self.make(Shape::Integer(value), Sort::Int),
            None => self.apply(operator, [a, b], Sort::Int),
        }
    }

    /// What running code holds in place of `exact`.
    pub fn saturated(&self, exact: Term) -> Term {
        if self.as_integer(exact).is_some() {
            return exact;
        }
        let greatest = self.make(Shape::Integer(GREATEST), Sort::Int);
        self.apply("minimum", [exact, greatest], Sort::Int)
    }

    /// Undoes [`Self::saturated`].
    pub fn unsaturated(&self, integer: Term) -> Term {
        self.arguments(integer, "minimum")
            .map_or(integer, |operands| operands[0])
    }

    /// Whether two values are equal. No length that running code measures reaches
    /// the greatest number, so a comparison with one is exact.
    pub fn compared(&self, a: Term, b: Term) -> Term {
        let (first, second) = (self.arguments(a, "number"), self.arguments(b, "number"));
        let is_length = |integer| self.arguments(integer, "size").is_some();
        match (first.as_deref(), second.as_deref()) {
            (Some(&[a]), Some(&[b])) if is_length(a) || is_length(b) => {
                self.equal(self.unsaturated(a), self.unsaturated(b))
            }
            _ => self.equal(a, b),
        }
    }

    /// An integer as a value of the program.
    pub fn number(&self, integer: Term) -> Term {
        self.bytes("number", [integer])
    }

    pub fn number_of(&self, value: Term) -> Term {
        if let Some(digits) = self.as_literal(value).filter(|digits| digits.len() <= 8) {
            let number = digits
                .iter()
                .fold(0, |high, low| high << 8 | u64::from(*low));
            return self.make(Shape::Integer(number), Sort::Int);
        }
        self.arguments(value, "number").map_or_else(
            || self.apply("number-of", [value], Sort::Int),
            |inner| inner[0],
        )
    }

    pub fn bytes(&self, function: &'static str, arguments: impl Into<Vec<Term>>) -> Term {
        self.apply(function, arguments, Sort::Bytes)
    }

    pub fn literal(&self, bytes: &[u8]) -> Term {
        self.make(Shape::Literal(bytes.to_vec()), Sort::Bytes)
    }

    pub fn as_literal(&self, term: Term) -> Option<Vec<u8>> {
        match &*self.node(term).shape {
            Shape::Literal(bytes) => Some(bytes.clone()),
            _ => None,
        }
    }

    /// A formula as a value of the program.
    pub fn boolean(&self, formula: Term) -> Term {
        self.if_else(formula, self.literal(&[1]), self.literal(&[0]))
    }

    pub fn is_true(&self, value: Term) -> Term {
        self.equal(value, self.literal(&[1]))
    }

    pub fn is_boolean(&self, value: Term) -> Term {
        self.or([self.is_true(value), self.equal(value, self.literal(&[0]))])
    }

    pub fn size(&self, value: Term) -> Term {
        self.as_literal(value).map_or_else(
            || self.apply("size", [value], Sort::Int),
            |bytes| self.integer(bytes.len()),
        )
    }

    pub fn has_size(&self, value: Term, size: Term) -> Term {
        self.equal(self.size(value), size)
    }

    /// Whether `long` is `extra` bytes longer than `short`.
    pub fn is_longer_by(&self, long: Term, short: Term, extra: usize) -> Term {
        self.has_size(long, self.sum(self.size(short), self.integer(extra)))
    }

    /// The operands of a concatenation, or the term itself.
    pub fn parts(&self, mut term: Term) -> Vec<Term> {
        let mut parts = Vec::new();
        while let Some(&[first, rest]) = self.arguments(term, "append").as_deref()
            && parts.len() < MAX_PARTS
        {
            parts.push(first);
            term = rest;
        }
        parts.push(term);
        parts
    }

    /// Nests to the right and merges literals, so that grouping does not matter up to [`MAX_PARTS`].
    pub fn concatenation(&self, operands: impl IntoIterator<Item = Term>) -> Term {
        let operands = Vec::from_iter(operands);
        let flat: Vec<_> = operands
            .iter()
            .flat_map(|&operand| self.parts(operand))
            .collect();
        let mut parts: Vec<Term> = Vec::new();
        for part in if flat.len() > MAX_PARTS {
            operands
        } else {
            flat
        } {
            match (
                parts.last().and_then(|&last| self.as_literal(last)),
                self.as_literal(part),
            ) {
                (_, Some(next)) if next.is_empty() => {}
                (Some(last), Some(next)) if last.len() + next.len() <= MAX_MERGED_LITERAL => {
                    parts.pop();
                    parts.push(self.literal(&[last, next].concat()));
                }
                _ => parts.push(part),
            }
        }
        let joined = parts
            .into_iter()
            .rev()
            .reduce(|rest, first| self.bytes("append", [first, rest]));
        joined.unwrap_or_else(|| self.literal(&[]))
    }

    /// `position` counts from zero. An option's variants are `Some`, then `None`.
    pub fn variant(&self, position: usize, payload: Term) -> Term {
        self.bytes("variant", [self.integer(position), payload])
    }

    pub fn is_variant(&self, value: Term, position: usize) -> Term {
        let tag = self
            .arguments(value, "variant")
            .map_or_else(|| self.apply("tag", [value], Sort::Int), |parts| parts[0]);
        self.equal(tag, self.integer(position))
    }

    /// The inputs and the place of a piece of a KDF's output, if it is short enough to guess.
    pub fn short_derivation(&self, name: Term) -> Option<Vec<Term>> {
        let arguments = self
            .arguments(name, "kdf")
            .or_else(|| self.arguments(name, "expand"))?;
        (self.as_integer(arguments[4])? < MIN_NAME_LENGTH as u64).then_some(arguments)
    }

    /// A name is its value, unless it is short: then a secret one may well equal a
    /// corrupt one, and corruption belongs to the way in which it was derived.
    pub fn corrupt(&self, name: Term) -> Term {
        let way = if self.arguments(name, "expand").is_some() {
            "expansion"
        } else {
            "derivation"
        };
        let identity = self
            .short_derivation(name)
            .map_or(name, |arguments| self.bytes(way, arguments));
        self.apply("corrupt", [identity], Sort::Bool)
    }

    pub fn secret(&self, name: Term) -> Term {
        self.not(self.corrupt(name))
    }

    pub fn has_origin(&self, value: Term, origin: &'static str) -> Term {
        self.equal(
            self.apply("origin", [value], Sort::Origin),
            self.apply(origin, [], Sort::Origin),
        )
    }

    pub fn in_group(&self, value: Term) -> Term {
        self.apply("in-group", [value], Sort::Bool)
    }

    pub fn shared_secret(&self, a: Term, b: Term) -> Term {
        self.bytes("dh", [self.bytes("dhpk", [a]), b])
    }

    pub fn is_declared_name(&self, term: Term) -> bool {
        matches!(*self.node(term).shape, Shape::Declared("name", ..))
    }

    /// A name or an index in the words of a message.
    pub fn describe(&self, term: Term) -> String {
        match &*self.node(term).shape {
            Shape::Variable { name, .. } => name.clone(),
            Shape::Declared(_, name, indices) if indices.is_empty() => name.clone(),
            Shape::Declared(_, name, indices) => {
                let indices: Vec<_> = indices.iter().map(|&index| self.describe(index)).collect();
                format!("{name}<{}>", indices.join(","))
            }
            Shape::Apply("expand", _) => "KDF_EXPAND(..)".to_owned(),
            Shape::Apply("kdf", _) => "KDF(..)".to_owned(),
            Shape::Apply(function, _) => (*function).to_owned(),
            _ => "..".to_owned(),
        }
    }
}
