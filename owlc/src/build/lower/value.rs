//! What lowering knows about the value of a variable.
//!
//! Structs, variants and concatenations stay symbolic until something needs
//! them in memory, which is how they come to cost nothing.

use std::rc::Rc;

use super::shape::Variants;
use crate::build::facts::{Holding, Site};
use crate::build::identifiers::literal;
use crate::concrete::ir::{Secrecy, Type};

#[derive(Clone, Debug)]
pub(super) enum Value {
    Unit,
    /// A literal, a variable, a field or the negation of one.
    Bool(String),
    /// A literal, a variable or a field.
    Int(String),
    /// The concatenation of the pieces.
    Bytes(Vec<Piece>),
    Struct(String, Vec<Value>),
    /// Of the named enum, or else of an option.
    Variant {
        owner: Option<String>,
        name: String,
        payload: Option<Box<Value>>,
    },
    /// A struct, an enum or an option that exists at run time.
    Place(Place),
    /// The option in a variable, whose payload is like `payload`.
    Opened {
        variable: String,
        payload: Piece,
    },
    /// `Some` of the pieces if the flag is set.
    Checked {
        flag: String,
        payload: Vec<Piece>,
    },
    /// An enum or an option, as the variable of a join holds it.
    Joined {
        expression: String,
        access: Access,
        variants: Rc<Variants>,
    },
}

#[derive(Clone, Debug)]
pub(super) struct Place {
    pub expression: String,
    pub access: Access,
    pub ty: Type,
    pub holding: Holding,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Owned,
    Reference,
    /// `Option<&T>`.
    OptionOfReference,
}

/// Where the secrets in a value come from.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Origin {
    /// A bit for each parameter that contributes.
    pub parameters: u64,
    /// The parameter that the value is, or is a field of.
    pub within: Option<usize>,
}

impl Origin {
    pub fn parameter(index: usize) -> Self {
        Self {
            parameters: 1 << index,
            within: Some(index),
        }
    }

    /// Of a value that is one or the other.
    pub fn or(self, other: Self) -> Self {
        Self {
            within: self.within.filter(|_| self.within == other.within),
            ..self.and(other)
        }
    }

    /// Of a value computed from both.
    pub fn and(self, other: Self) -> Self {
        Self {
            parameters: self.parameters | other.parameters,
            within: None,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub expression: String,
    pub form: Form,
    pub secrecy: Secrecy,
    pub length: Option<usize>,
    /// Without a length, the fewest bytes that it can have. Only warnings rest on it.
    pub least: usize,
    pub origin: Origin,
}

#[derive(Clone, Debug)]
pub(super) enum Form {
    Literal,
    /// A `[u8; N]` or a `Secret<N>`.
    Array,
    /// A reference to one.
    ArrayReference,
    /// A slice or a vector.
    Loose,
    /// A ciphertext not yet computed. The expression is the cipher's arguments.
    Sealing(Site),
    /// A plaintext that is already in the exit buffer.
    Delivered(Site),
}

impl Piece {
    pub fn literal(bytes: Vec<u8>) -> Self {
        Self {
            expression: literal(&bytes),
            secrecy: Secrecy::Public,
            length: Some(bytes.len()),
            least: 0,
            form: Form::Literal,
            origin: Origin::default(),
        }
    }

    /// An array if the length is known, else a vector.
    pub fn owned(expression: String, secrecy: Secrecy, length: Option<usize>) -> Self {
        let form = if length.is_some() {
            Form::Array
        } else {
            Form::Loose
        };
        Self {
            expression,
            form,
            secrecy,
            length,
            least: 0,
            origin: Origin::default(),
        }
    }

    /// Public bytes carry no secret, so they have no origin.
    pub fn from(self, origin: Origin) -> Self {
        if self.secrecy == Secrecy::Secret {
            Self { origin, ..self }
        } else {
            self
        }
    }

    pub fn through(self, access: Access) -> Self {
        match self.form {
            Form::Array if access != Access::Owned => Self {
                form: Form::ArrayReference,
                ..self
            },
            _ => self,
        }
    }

    /// As an argument for `&dyn Data`, or for `&Secret<N>` if it is one.
    pub fn argument(&self) -> String {
        match self.form {
            Form::Literal | Form::ArrayReference => self.expression.clone(),
            _ => format!("&{}", self.expression),
        }
    }
}

impl From<Piece> for Value {
    fn from(piece: Piece) -> Self {
        Self::Bytes(vec![piece])
    }
}

pub(super) fn secrecy(pieces: &[Piece]) -> Secrecy {
    pieces
        .iter()
        .map(|piece| piece.secrecy)
        .max()
        .unwrap_or(Secrecy::Public)
}

pub(super) fn length(pieces: &[Piece]) -> Option<usize> {
    pieces
        .iter()
        .try_fold(0usize, |sum, piece| sum.checked_add(piece.length?))
}

pub(super) fn origin(pieces: &[Piece]) -> Origin {
    pieces
        .iter()
        .fold(Origin::default(), |all, piece| all.and(piece.origin))
}

impl Value {
    pub fn option(payload: Option<Value>) -> Self {
        let name = if payload.is_some() { "Some" } else { "None" };
        Self::Variant {
            owner: None,
            name: name.to_owned(),
            payload: payload.map(Box::new),
        }
    }

    pub fn origin(&self) -> Origin {
        match self {
            Self::Unit | Self::Bool(_) | Self::Int(_) => Origin::default(),
            Self::Bytes(pieces)
            | Self::Checked {
                payload: pieces, ..
            } => origin(pieces),
            Self::Struct(_, fields) => fields
                .iter()
                .fold(Origin::default(), |all, field| all.and(field.origin())),
            Self::Variant { payload, .. } => {
                payload.as_ref().map(|v| v.origin()).unwrap_or_default()
            }
            Self::Place(place) => place.origin,
            Self::Opened { payload, .. } => payload.origin,
            Self::Joined { variants, .. } => variants.origin(),
        }
    }
}

impl Place {
    /// The value that lies here.
    pub fn read(self) -> Value {
        let scalar = match self.access {
            Access::Owned => self.expression.clone(),
            _ => format!("*{}", self.expression),
        };
        match self.ty {
            Type::Unit => Value::Unit,
            Type::Bool => Value::Bool(scalar),
            Type::Int => Value::Int(scalar),
            Type::Bytes(Secrecy::Secret, length) if self.holding == Holding::Opaque => {
                let inner = format!("{}.0", self.expression);
                Piece::owned(inner, Secrecy::Secret, length)
                    .from(self.origin)
                    .into()
            }
            Type::Bytes(secrecy, length) => {
                let piece = Piece::owned(self.expression, secrecy, length);
                piece.through(self.access).from(self.origin).into()
            }
            Type::Struct(_) | Type::Enum(_) | Type::Option(_) => Value::Place(self),
        }
    }
}

/// The fewest bytes that the pieces can have together.
pub(super) fn least_length(pieces: &[Piece]) -> usize {
    let lengths = pieces.iter().map(|it| it.length.unwrap_or(it.least));
    lengths.fold(0, usize::saturating_add)
}
