//! Values, and their form on the wire.

use super::{Outcome, Stop, numbers};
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
            _ if item.form == Form::Struct => cut(&self.wire(program)?, &item[1].parts, program)?
                .map(|fields| Self::Struct(item, fields)),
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
                let carrier = &item[1].parts[position..][..item[1][position].parts.len() - 1];
                let payload = match carrier.first().map(|it| program.bare(&it[1]).form) {
                    // Only a struct looks into these.
                    Some(Form::Prefixed | Form::Varint | Form::Padding) => {
                        Some(vec![Self::Bytes(bytes[1..].to_vec())])
                    }
                    _ => cut(&bytes[1..], carrier, program)?,
                };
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

/// Cuts `bytes` into a part for each field. One that nothing delimits takes what the others leave.
fn cut<'a>(
    mut bytes: &[u8],
    fields: &'a [Node],
    program: Program<'a>,
) -> Outcome<Option<Vec<Value<'a>>>> {
    let mut parts: Vec<Value<'a>> = Vec::new();
    for (position, field) in fields.iter().enumerate() {
        let ty = program.bare(&field[1]);
        let later = fields[position + 1..].iter().map(|it| program.bare(&it[1]));
        let later = Vec::from_iter(later.filter(|ty| !program.is_erased(ty)));
        let length = match (ty.form, program.fixed_length(ty), &later[..]) {
            (_, Some(length), _) => Some(length),
            (Form::Varint, ..) => Some(numbers::varint_length(bytes)),
            (Form::Prefixed, ..) => {
                let at = fields[..position]
                    .iter()
                    .rposition(|it| it.word() == ty[1].word());
                let count = parts[at.ok_or(Stop::Stuck)?].wire(program)?;
                match (ty[1].form, ty[1].parts.first().map(|it| it.form)) {
                    (Form::Var, _) => numbers::big_endian(&count).ok(),
                    (Form::FromVarint, Some(Form::Var)) => numbers::varint(&count).ok(),
                    _ => return Err(Stop::Stuck),
                }
            }
            (Form::Padding, _, []) => bytes.iter().all(|byte| *byte == 0).then_some(bytes.len()),
            (_, _, []) => Some(bytes.len()),
            (_, _, [between @ .., last]) if last.form == Form::Padding => {
                let between = between.iter().map(|ty| program.fixed_length(ty));
                let end = bytes
                    .iter()
                    .rposition(|byte| *byte != 0)
                    .map_or(0, |at| at + 1);
                end.checked_sub(between.sum::<Option<usize>>().ok_or(Stop::Stuck)?)
            }
            _ => return Err(Stop::Stuck),
        };
        let Some((part, rest)) = length.and_then(|length| bytes.split_at_checked(length)) else {
            return Ok(None);
        };
        // The byte before padding is the last that is not zero.
        if matches!(later[..], [last] if last.form == Form::Padding) && part == [0] {
            return Ok(None);
        }
        parts.push(match ty.form {
            _ if program.is_erased(ty) => Value::Unknown,
            Form::Bool | Form::Optional => return Err(Stop::Stuck),
            _ => Value::Bytes(part.to_vec()),
        });
        bytes = rest;
    }
    Ok(bytes.is_empty().then_some(parts))
}
