//! Values, and their form on the wire.

use super::{Outcome, Stop};
use crate::program::Program;
use crate::tree::{Form, Node};

#[derive(Clone, Debug)]
pub enum Value<'a> {
    Bytes(Vec<u8>),
    Bool(bool),
    Unit,
    Number(usize),
    Index(usize),
    Optional(Option<Box<Value<'a>>>),
    /// With its declaration. Ghost fields keep their values.
    Struct(&'a Node, Vec<Value<'a>>),
    /// With its enum's declaration and its position there.
    Variant(&'a Node, usize, Box<Value<'a>>),
    Packed(usize, Box<Value<'a>>),
    /// A ghost of which the run says nothing, such as a ghost field of parsed bytes.
    Unknown,
}

/// What a value holds that has no form on the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    Bool(bool),
    Some,
    None,
    Number(usize),
}

/// A value is compared as a flat list of these, so that a struct and its bytes are alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    Byte(u8),
    Mark(Mark),
    /// One that the observer cannot read.
    Hidden,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Visibility {
    Public,
    /// Only that it is there, which is to say the length.
    Counted,
    Secret,
}

impl<'a> Value<'a> {
    pub fn optional(payload: Option<Self>) -> Self {
        Self::Optional(payload.map(Box::new))
    }

    pub fn tokens(&self, program: Program<'a>) -> Option<Vec<Token>> {
        let unless_erased = |value: &Self, declared: &'a Node| match declared.parts.get(1) {
            Some(ty) if !program.is_erased(ty) => value.tokens(program),
            _ => Some(Vec::new()),
        };
        Some(match self {
            Self::Bytes(bytes) => bytes.iter().copied().map(Token::Byte).collect(),
            Self::Bool(truth) => vec![Token::Mark(Mark::Bool(*truth))],
            Self::Number(number) => vec![Token::Mark(Mark::Number(*number))],
            Self::Unit => Vec::new(),
            Self::Optional(None) => vec![Token::Mark(Mark::None)],
            Self::Optional(Some(payload)) => {
                [vec![Token::Mark(Mark::Some)], payload.tokens(program)?].concat()
            }
            Self::Struct(item, fields) => {
                let fields = fields.iter().zip(&item[1].parts);
                fields
                    .map(|(value, field)| unless_erased(value, field))
                    .collect::<Option<Vec<_>>>()?
                    .concat()
            }
            Self::Variant(item, position, payload) => [
                vec![tag(*position)],
                unless_erased(payload, &item[1][*position])?,
            ]
            .concat(),
            Self::Packed(_, inner) => inner.tokens(program)?,
            Self::Index(_) | Self::Unknown => return None,
        })
    }

    pub fn wire(&self, program: Program<'a>) -> Outcome<Vec<u8>> {
        let byte = |token| match token {
            Token::Byte(byte) => Some(byte),
            _ => None,
        };
        match self {
            Self::Bytes(bytes) => Some(bytes.clone()),
            Self::Unit => None,
            _ => self
                .tokens(program)
                .and_then(|tokens| tokens.into_iter().map(byte).collect()),
        }
        .ok_or(Stop::Stuck)
    }

    /// `None` where Owl does not say, as for a boolean and bytes.
    pub fn equals(&self, other: &Self, program: Program<'a>) -> Option<bool> {
        match (self, other) {
            (Self::Bool(a), Self::Bool(b)) => Some(a == b),
            (Self::Number(a), Self::Number(b)) => Some(a == b),
            (Self::Unit, Self::Unit) => Some(true),
            // Two `Some` are left open, because their payloads may be ghosts.
            (Self::Optional(a), Self::Optional(b)) if a.is_none() || b.is_none() => {
                Some(a.is_none() == b.is_none())
            }
            _ => Some(self.wire(program).ok()? == other.wire(program).ok()?),
        }
    }

    /// This value as one of the struct or enum `item`, or `None` if it is malformed.
    pub fn read_as(&self, item: &'a Node, program: Program<'a>) -> Outcome<Option<Self>> {
        let has_constant = |(value, field): (&Self, &'a Node)| {
            let ty = program.bare(&field[1]);
            ty.form != Form::Const || value.wire(program).is_ok_and(|bytes| bytes == ty.bytes())
        };
        let value = match self {
            Self::Struct(own, _) | Self::Variant(own, ..) if std::ptr::eq(*own, item) => {
                Some(self.clone())
            }
            _ if item.form == Form::Struct => {
                let types = Vec::from_iter(item[1].parts.iter().map(|field| &field[1]));
                cut(&self.wire(program)?, &types, program)?.map(|fields| Self::Struct(item, fields))
            }
            _ => {
                let bytes = self.wire(program)?;
                let is_tagged = |position: &usize| {
                    bytes
                        .first()
                        .is_some_and(|&byte| tag(*position) == Token::Byte(byte))
                };
                let Some(position) = (0..item[1].parts.len()).find(is_tagged) else {
                    return Ok(None);
                };
                let types = Vec::from_iter(item[1][position].parts.get(1));
                let payload = cut(&bytes[1..], &types, program)?;
                payload.map(|mut payload| {
                    Self::Variant(
                        item,
                        position,
                        Box::new(payload.pop().unwrap_or(Self::Unit)),
                    )
                })
            }
        };
        Ok(value.filter(|value| match value {
            Self::Struct(_, fields) => fields.iter().zip(&item[1].parts).all(has_constant),
            _ => true,
        }))
    }
}

pub(super) fn tag(position: usize) -> Token {
    Token::Byte(position as u8 + 1)
}

/// Cuts `bytes` into a part for each type. Only the last on the wire may lack a fixed length.
fn cut<'a>(
    mut bytes: &[u8],
    types: &[&'a Node],
    program: Program<'a>,
) -> Outcome<Option<Vec<Value<'a>>>> {
    let on_the_wire = types.iter().filter(|ty| !program.is_erased(ty));
    if on_the_wire
        .rev()
        .skip(1)
        .any(|ty| program.fixed_length(ty).is_none())
    {
        return Err(Stop::Stuck);
    }
    let mut parts = Vec::new();
    for ty in types {
        let Some((part, rest)) =
            bytes.split_at_checked(program.fixed_length(ty).unwrap_or(bytes.len()))
        else {
            return Ok(None);
        };
        parts.push(match program.bare(ty).form {
            _ if program.is_erased(ty) => Value::Unknown,
            Form::Bool | Form::Optional => return Err(Stop::Stuck),
            _ => Value::Bytes(part.to_vec()),
        });
        bytes = rest;
    }
    Ok(bytes.is_empty().then_some(parts))
}
