//! Byte strings as operands: gathering pieces, fitting lengths and serialising.

use super::Lowering;
use super::value::{self, Form, Piece, Place, Value};
use crate::build::code::Code;
use crate::build::facts::Holding;
use crate::concrete::ir::{Secrecy, Type, Var};
use crate::diagnostic::{Result, refuse};
use crate::settings::SMALLEST_SCRATCH;

/// Longer constants get a variable, which keeps the lines that use them short.
const LONGEST_INLINE_LITERAL: usize = 40;

/// The runtime has a `secret_` twin of each function that could reveal its operand.
pub(super) fn for_secrecy(function: &str, secrecy: Secrecy) -> String {
    match secrecy {
        Secrecy::Public => format!("rt::{function}"),
        Secrecy::Secret => format!("rt::secret_{function}"),
    }
}

impl Lowering<'_> {
    pub(super) fn pieces(&self, var: Var) -> Result<Vec<Piece>> {
        match self.get(var)? {
            Value::Bytes(pieces) => Ok(pieces),
            _ => self.mistyped("bytes"),
        }
    }

    /// Makes a piece readable. If it was fused, the next pass will not fuse it.
    fn readable(&mut self, piece: Piece) -> Piece {
        match &piece.form {
            Form::Sealing(site) | Form::Delivered(site) => {
                self.learned.unfused.insert(site.clone());
                Piece {
                    form: Form::Loose,
                    ..piece
                }
            }
            Form::Literal if piece.expression.len() > LONGEST_INLINE_LITERAL => {
                if let Some(known) = self.path.computed.get(&piece.expression) {
                    return known.clone();
                }
                let expression = self.temporary("constant", piece.expression.clone());
                let named = Piece {
                    expression,
                    ..piece.clone()
                };
                self.path
                    .computed
                    .insert_mut(piece.expression, named.clone());
                named
            }
            _ => piece,
        }
    }

    /// An array of operands that stands for their concatenation.
    pub(super) fn list(&mut self, pieces: &[Piece]) -> String {
        let arguments = pieces
            .iter()
            .map(|piece| self.readable(piece.clone()).argument());
        format!("[{}]", arguments.collect::<Vec<_>>().join(", "))
    }

    /// How to call a `function` of the runtime that gives a vector, of at most `bound` bytes.
    /// If the settings allow, the bytes are put in a scratch on the stack instead.
    pub(super) fn with_room(&mut self, function: String, bound: Option<usize>) -> String {
        let most = usize::from(self.context.settings.package.scratch);
        if most == 0 {
            return function;
        }
        let room = bound.unwrap_or(most).min(most).max(SMALLEST_SCRATCH);
        let scratch = self.variable("scratch");
        self.code.push(Code::Let {
            pattern: format!("mut {scratch}"),
            value: format!("rt::scratch::<{room}>()"),
        });
        function.replacen("rt::", &format!("{scratch}."), 1)
    }

    /// The pieces as one, which takes a buffer if there are several.
    pub(super) fn gather(&mut self, pieces: Vec<Piece>) -> Piece {
        match &pieces[..] {
            [] => Piece::literal(Vec::new()),
            [piece] => self.readable(piece.clone()),
            _ => {
                let secrecy = value::secrecy(&pieces);
                let list = self.list(&pieces);
                let function =
                    self.with_room(for_secrecy("concat", secrecy), value::length(&pieces));
                let call = format!("{function}({list})");
                let piece = Piece::owned(self.temporary("bytes", call), secrecy, None);
                Piece {
                    length: value::length(&pieces),
                    ..piece
                }
                .from(value::origin(&pieces))
            }
        }
    }

    pub(super) fn whole(&mut self, var: Var) -> Result<Piece> {
        Ok(self.gather(self.pieces(var)?))
    }

    /// An operand as a `&Secret` of this length.
    pub(super) fn key(&mut self, var: Var, length: usize) -> Result<Piece> {
        let piece = self.whole(var)?;
        let is_array = matches!(piece.form, Form::Array | Form::ArrayReference);
        if is_array && piece.secrecy == Secrecy::Secret && piece.length == Some(length) {
            return Ok(piece);
        }
        let (origin, length) = (piece.origin, Some(length));
        let copy = self.store(
            piece.into(),
            &Type::Bytes(Secrecy::Secret, length),
            Holding::Plain,
        )?;
        Ok(Piece::owned(self.temporary("key", copy), Secrecy::Secret, length).from(origin))
    }

    /// Whether the pieces are known to have `expected` bytes. Warns if they never can.
    pub(super) fn has_length(&mut self, pieces: &[Piece], expected: usize) -> bool {
        self.warn_of_length(pieces, expected, "the routine halts here");
        value::length(pieces) == Some(expected)
    }

    /// Warns of the `outcome` if the pieces can never have `expected` bytes.
    pub(super) fn warn_of_length(&mut self, pieces: &[Piece], expected: usize, outcome: &str) {
        let least = value::least_length(pieces);
        let found = match value::length(pieces) {
            Some(length) => (length != expected).then(|| length.to_string()),
            None => (least > expected).then(|| format!("at least {least}")),
        };
        if let Some(found) = found {
            let message =
                format!("this has {found} bytes where {expected} are needed, so {outcome}");
            let hint = "check the order of the values, and the length in the type or under [lengths] in the settings file";
            self.learned.warnings.insert((self.span, message, hint));
        }
    }

    /// Makes sure that bytes have the length of their type.
    pub(super) fn fit(&mut self, value: Value, ty: &Type) -> Value {
        let (Value::Bytes(pieces), &Type::Bytes(_, Some(expected))) = (&value, ty) else {
            return value;
        };
        if self.has_length(pieces, expected) {
            return value;
        }
        let piece = self.gather(pieces.clone());
        let check = format!("rt::expect_length({}, {expected})?", piece.argument());
        self.code.push(Code::Effect(check));
        Piece {
            length: Some(expected),
            form: Form::Loose,
            ..piece
        }
        .into()
    }

    /// The wire form of a value.
    pub(super) fn serialize(&mut self, value: Value) -> Result<Vec<Piece>> {
        match value {
            Value::Unit => Ok(Vec::new()),
            Value::Bytes(pieces) => Ok(pieces),
            Value::Struct(..)
            | Value::Place(Place {
                ty: Type::Struct(_),
                ..
            }) => {
                let mut pieces = Vec::new();
                for field in self.fields(value)? {
                    pieces.extend(self.serialize(field)?);
                }
                Ok(pieces)
            }
            Value::Variant {
                owner: Some(owner),
                name,
                payload,
            } => {
                let mut pieces = vec![Piece::literal(vec![self.variant(&owner, &name)?.0])];
                pieces.extend(self.serialize(payload.map_or(Value::Unit, |payload| *payload))?);
                Ok(pieces)
            }
            Value::Place(Place {
                ty: Type::Enum(ref name),
                ..
            }) => self.serialize_enum(name.clone(), value),
            Value::Joined { ref variants, .. } if let Some(name) = variants.owner.clone() => {
                self.serialize_enum(name, value)
            }
            _ => refuse(
                self.span,
                "booleans, integers and options have no wire form",
                "use bytes or an enum in a value that is sent or encrypted",
            ),
        }
    }

    /// Of a value whose variant is not known.
    fn serialize_enum(&mut self, name: String, value: Value) -> Result<Vec<Piece>> {
        let (program, ty, origin) = (self.context.program, Type::Enum(name), value.origin());
        let (secrecy, length) = (program.secrecy(&ty), program.wire_length(&ty));
        let name = self.for_each_variant(value, "bytes", &mut |this, known| {
            let bytes = Value::Bytes(this.serialize(known)?);
            this.store(bytes, &Type::Bytes(secrecy, None), Holding::Plain)
        })?;
        let piece = Piece {
            length,
            ..Piece::owned(name, secrecy, None)
        };
        Ok(vec![piece.from(origin.and(origin))])
    }
}
