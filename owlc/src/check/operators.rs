//! The values of the functions on numbers and parts of bytes.
//!
//! A result has the labels of all operands. `justify` adds the goals of those that may halt.

use super::labels::Label;
use super::meaning::Meaning;
use super::terms::{Sort, Term};
use super::values::{Form, Value};
use crate::resolve::{Kind, Operator};

impl<'a> Meaning<'a> {
    pub fn operator(self, operator: Operator, values: &[Value<'a>]) -> Value<'a> {
        let (terms, (_, kinds, result)) = (self.terms, operator.signature());
        // A sum that running code has saturated is taken as it is held.
        let operand = |(value, kind): (&Value<'a>, &Kind)| match kind {
            Kind::Number => terms.number_of(value.term),
            Kind::Bytes | Kind::Bool => value.term,
        };
        let operands: Vec<_> = values.iter().zip(kinds).map(operand).collect();
        let term = self.operation(operator, &operands);
        let (term, length) = match result {
            Kind::Bool => (terms.boolean(term), Label::default()),
            Kind::Number => (terms.number(term), Label::default()),
            // The last operand alone decides how long each of these is.
            Kind::Bytes => (term, values[values.len() - 1].contents.clone()),
        };
        let contents = self.contents(values);
        terms.value(term, Form::Data { contents, length })
    }

    fn operation(self, operator: Operator, operands: &[Term]) -> Term {
        let terms = self.terms;
        let constants: Vec<_> = operands.iter().map(|it| terms.as_integer(*it)).collect();
        if let [Some(number), Some(width)] = constants[..]
            && let Some(digits) = operator.digits(number.into(), width.into())
        {
            return terms.literal(&digits);
        }
        let (function, sort) = match operator {
            Operator::FromBig => return terms.number_of(operands[0]),
            Operator::AtMost => ("<=", Sort::Bool),
            Operator::Minus => ("difference", Sort::Int),
            Operator::BitAnd => ("bit-and", Sort::Int),
            Operator::BitOr => ("bit-or", Sort::Int),
            Operator::FromLittle => ("from-little", Sort::Int),
            Operator::FromVarint => ("from-varint", Sort::Int),
            Operator::VarintLength => ("varint-length", Sort::Int),
            Operator::ToBig => ("to-big", Sort::Bytes),
            Operator::ToLittle => ("to-little", Sort::Bytes),
            Operator::ToVarint => ("to-varint", Sort::Bytes),
            Operator::Slice => ("slice", Sort::Bytes),
            Operator::Zeros => ("zeros", Sort::Bytes),
        };
        terms.apply(function, operands, sort)
    }
}
