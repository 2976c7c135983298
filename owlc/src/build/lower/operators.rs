//! The functions on numbers and parts of bytes.

use super::Lowering;
use super::bytes::for_secrecy;
use super::value::{self, Origin, Piece, Value};
use crate::concrete::ir::{Secrecy, Type, Var};
use crate::diagnostic::Result;
use crate::resolve::{Kind, Operator};

/// The most bytes that the runtime reads as a number.
const WIDEST_NUMBER: usize = 8;
/// The most zeros that the runtime has.
const MOST_ZEROS: u128 = 1 << 16;
/// The least number that no varint holds.
const VARINT_LIMIT: u128 = 1 << 62;

/// Why `operator` halts in every run, if it does, and a hint. Each of the `arguments` is
/// Rust, which for a constant number is its digits. `bytes` is the operand that is no number.
fn certain_halt(
    operator: Operator,
    arguments: &[String],
    bytes: &[Piece],
) -> Option<(String, &'static str)> {
    let constant = |position: usize| arguments.get(position)?.parse::<u128>().ok();
    match operator {
        Operator::FromBig | Operator::FromLittle | Operator::FromVarint => {
            let least = value::least_length(bytes);
            let fault = format!(
                "this has at least {least} bytes where a number has at most {WIDEST_NUMBER}"
            );
            (least > WIDEST_NUMBER).then_some((fault, "read a part of it, with `slice`"))
        }
        Operator::ToBig | Operator::ToLittle => {
            let (number, width) = (constant(0)?, constant(1)?);
            let fault = format!("{number} does not fit a width of {width}");
            operator
                .digits(number, width)
                .is_none()
                .then_some((fault, "give a greater width"))
        }
        Operator::ToVarint => {
            let number = constant(0).filter(|number| *number >= VARINT_LIMIT)?;
            Some((
                format!("{number} does not fit a varint"),
                "a varint holds numbers below 2^62",
            ))
        }
        Operator::Slice => {
            let length = value::length(bytes)?;
            let end = constant(1)
                .unwrap_or(0)
                .saturating_add(constant(2).unwrap_or(0));
            let fault = format!("this has {length} bytes where the slice needs at least {end}");
            (end > length as u128).then_some((fault, "`slice` takes a start and then a length"))
        }
        Operator::Zeros => {
            let count = constant(0).filter(|count| *count > MOST_ZEROS)?;
            Some((
                format!("this asks for {count} zeros where the limit is {MOST_ZEROS}"),
                "concatenate several `zeros`",
            ))
        }
        Operator::AtMost
        | Operator::Minus
        | Operator::BitAnd
        | Operator::BitOr
        | Operator::VarintLength => None,
    }
}

impl Lowering<'_> {
    pub(super) fn operator(
        &mut self,
        operator: Operator,
        operands: &[Var],
        target: Var,
    ) -> Result<Value> {
        let (mut arguments, mut secrecy, mut origin) =
            (Vec::new(), Secrecy::Public, Origin::default());
        let mut bytes = Vec::new();
        for var in operands {
            arguments.push(match self.get(*var)? {
                Value::Int(text) => text,
                _ => {
                    bytes = self.pieces(*var)?;
                    let piece = self.whole(*var)?;
                    (secrecy, origin) = (piece.secrecy, piece.origin.and(origin));
                    piece.argument()
                }
            });
        }
        if let Some((fault, hint)) = certain_halt(operator, &arguments, &bytes) {
            let message = format!("{fault}, so the routine halts here");
            self.learned.warnings.insert((self.span, message, hint));
        }
        if let [left, right] = &arguments[..]
            && let (Ok(left), Ok(right)) = (left.parse::<u128>(), right.parse())
        {
            if let Some(digits) = operator.digits(left, right) {
                return Ok(Piece::literal(digits).into());
            } else if operator == Operator::Minus {
                return Ok(Value::Int(left.saturating_sub(right).to_string()));
            }
        }
        let (name, _, result) = operator.signature();
        let is_array = matches!(operator, Operator::ToBig | Operator::ToLittle);
        let function = match operator {
            Operator::Minus => "usize::saturating_sub".to_owned(),
            _ if is_array => format!("rt::{name}::<{}>", arguments.remove(1)),
            _ => for_secrecy(name, secrecy),
        };
        let halt = if operator.may_halt() { "?" } else { "" };
        let call = format!("{function}({}){halt}", arguments.join(", "));
        Ok(match (result, &self.routine().variable(target).ty) {
            (Kind::Bool, _) => Value::Bool(self.define("holds", call)),
            (Kind::Bytes, &Type::Bytes(_, length)) => {
                let piece = Piece::owned(
                    self.define("bytes", call),
                    secrecy,
                    length.filter(|_| is_array),
                );
                Piece { length, ..piece }.from(origin).into()
            }
            _ => Value::Int(self.define("number", call)),
        })
    }
}
