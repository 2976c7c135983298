//! The functions on numbers and parts of bytes.

use super::Lowering;
use super::bytes::for_secrecy;
use super::value::{Origin, Piece, Value};
use crate::concrete::ir::{Secrecy, Type, Var};
use crate::diagnostic::Result;
use crate::resolve::{Kind, Operator};

impl Lowering<'_> {
    pub(super) fn operator(
        &mut self,
        operator: Operator,
        operands: &[Var],
        target: Var,
    ) -> Result<Value> {
        let (mut arguments, mut secrecy, mut origin) =
            (Vec::new(), Secrecy::Public, Origin::default());
        for var in operands {
            arguments.push(match self.get(*var)? {
                Value::Int(text) => text,
                _ => {
                    let piece = self.whole(*var)?;
                    (secrecy, origin) = (piece.secrecy, piece.origin.and(origin));
                    piece.argument()
                }
            });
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
