//! Fits a value to the format that its use expects. Every declassification is made here.

use super::builder::{Builder, Outcome};
use super::formats::describe;
use super::ir::{Arm, Block, End, Op, Part, Purpose, Secrecy, Type, Var};
use crate::diagnostic::{Result, Span, refuse};
use crate::resolve::TypeItem;

impl Builder<'_> {
    pub fn convert(&mut self, var: Var, to: &Type, span: Span) -> Result<Var> {
        let from = self.ty(var).clone();
        match (&from, to) {
            _ if from == *to => Ok(var),
            (Type::Bytes(_, Some(a)), Type::Bytes(_, Some(b))) if a != b => {
                mismatch(&from, to, span)
            }
            (Type::Bytes(Secrecy::Secret, length), Type::Bytes(Secrecy::Public, _)) => Ok(self
                .emit(
                    Op::Declassify(var),
                    Type::Bytes(Secrecy::Public, *length),
                    span,
                )),
            (Type::Bytes(..), Type::Bytes(..)) => Ok(var),
            (Type::Struct(_) | Type::Enum(_), Type::Bytes(..)) => {
                let bytes = self.bytes(var, span)?;
                self.convert(bytes, to, span)
            }
            (Type::Bytes(..), Type::Struct(name)) => {
                let end = self.parse_struct(var, name, span)?;
                Ok(self.conversion(end, to, span))
            }
            (Type::Bytes(..), Type::Enum(name)) => {
                let end = self.parse_enum(var, name, span)?;
                Ok(self.conversion(end, to, span))
            }
            (Type::Option(from), Type::Option(payload)) => {
                self.convert_option(var, from, payload, span)
            }
            _ => mismatch(&from, to, span),
        }
    }

    /// The value as bytes of its own secrecy.
    pub fn bytes(&mut self, var: Var, span: Span) -> Result<Var> {
        match self.ty(var) {
            Type::Bytes(..) => Ok(var),
            ty @ (Type::Struct(_) | Type::Enum(_)) => {
                self.require_wire_form(ty, span)?;
                Ok(self.emit(
                    Op::Serialize(var),
                    Type::Bytes(self.secrecy(var), self.length(var)),
                    span,
                ))
            }
            ty => mismatch(ty, &Type::Bytes(Secrecy::Public, None), span),
        }
    }

    fn require_wire_form(&self, ty: &Type, span: Span) -> Result<()> {
        for part in self.program.parts(ty) {
            if matches!(part, Type::Bool | Type::Int | Type::Option(_)) {
                let message = format!(
                    "{} has no wire format, because it holds {}",
                    describe(ty),
                    describe(part)
                );
                return refuse(
                    span,
                    message,
                    "a message holds bytes, structs and enums: use an enum in its place",
                );
            }
            self.require_wire_form(part, span)?;
        }
        Ok(())
    }

    /// The bytes from which the struct `name` is read. A length that they hold becomes a number, so they must be public.
    pub fn readable(&mut self, bytes: Var, name: &str, span: Span) -> Result<Var> {
        let mut fields = self
            .program
            .structure(name)
            .into_iter()
            .flat_map(|it| &it.fields);
        if fields.any(|field| matches!(field.delimiter, Some(Part::Prefixed(_) | Part::Varint))) {
            return self.convert(bytes, &Type::Bytes(Secrecy::Public, None), span);
        }
        Ok(bytes)
    }

    /// Variables for the fields of the struct `name`, when it is read from `bytes`.
    pub fn wire_fields(&mut self, bytes: Var, name: &str, span: Span) -> Result<Vec<Var>> {
        let ty = Type::Struct(name.to_owned());
        self.require_wire_form(&ty, span)?;
        if let TypeItem::Struct(structure) = self.formats.items.types[name] {
            self.formats.require_testable_lengths(structure)?;
        }
        let fields = self
            .program
            .structure(name)
            .map_or(&[][..], |structure| &structure.fields);
        let layout = self.program.layout(fields);
        let has_end = |at: usize| match &layout[at + 1..] {
            [] => true,
            [fixed @ .., Part::Padding] => fixed
                .iter()
                .all(|part| matches!(part, Part::Fixed(_) | Part::Constant(_))),
            _ => false,
        };
        if let Some(at) = (0..fields.len()).find(|&at| layout[at] == Part::Rest && !has_end(at)) {
            let field = &fields[at];
            let message = format!(
                "`{name}` cannot be parsed, because its field `{}` has no fixed length",
                field.name
            );
            return refuse(
                span,
                message,
                "give it one, as in `Data<adv> |16|`; only the last field may take the rest",
            );
        }
        Ok(fields
            .iter()
            .map(|field| self.wire_part(bytes, &field.ty))
            .collect())
    }

    /// A variable for a field or payload of `bytes`.
    pub fn wire_part(&mut self, bytes: Var, ty: &Type) -> Var {
        self.fresh(Type::Bytes(
            self.secrecy(bytes),
            self.program.wire_length(ty),
        ))
    }

    fn parse_struct(&mut self, bytes: Var, name: &str, span: Span) -> Result<End> {
        let bytes = self.readable(bytes, name, span)?;
        let fields = self.wire_fields(bytes, name, span)?;
        let (program, ty) = (self.program, Type::Struct(name.to_owned()));
        let then = self.block(span, |builder| {
            let parts = fields.iter().zip(program.parts(&ty));
            let values = parts
                .map(|(&field, ty)| builder.convert(field, ty, span))
                .collect::<Result<_>>()?;
            Ok(Outcome::Value(builder.emit(
                Op::Struct(name.to_owned(), values),
                ty.clone(),
                span,
            )))
        })?;
        Ok(End::Parse {
            bytes,
            format: name.to_owned(),
            fields,
            then: Box::new(then),
            otherwise: None,
        })
    }

    pub fn require_parsable_enum(&self, name: &str, span: Span) -> Result<()> {
        self.require_wire_form(&Type::Enum(name.to_owned()), span)
    }

    fn parse_enum(&mut self, bytes: Var, name: &str, span: Span) -> Result<End> {
        self.require_parsable_enum(name, span)?;
        let mut arms = Vec::new();
        for variant in self
            .program
            .enumeration(name)
            .into_iter()
            .flat_map(|item| &item.variants)
        {
            let payload = variant
                .payload
                .as_ref()
                .map(|ty| (self.wire_part(bytes, ty), ty));
            let body = self.block(span, |builder| {
                let value = payload
                    .map(|(var, ty)| builder.convert(var, ty, span))
                    .transpose()?;
                let op = Op::Variant(name.to_owned(), variant.name.clone(), value);
                Ok(Outcome::Value(builder.emit(
                    op,
                    Type::Enum(name.to_owned()),
                    span,
                )))
            })?;
            arms.push(Arm {
                variant: variant.name.clone(),
                payload: payload.map(|(var, _)| var),
                body,
            });
        }
        Ok(End::ParseEnum {
            bytes,
            format: name.to_owned(),
            arms,
            otherwise: None,
        })
    }

    fn convert_option(&mut self, var: Var, from: &Type, to: &Type, span: Span) -> Result<Var> {
        let ty = Type::Option(Box::new(to.clone()));
        let rebuild = |builder: &mut Self, payload: Option<Var>| -> Result<Var> {
            let op = match payload {
                Some(payload) => Op::Some(builder.convert(payload, to, span)?),
                None => Op::None,
            };
            Ok(builder.emit(op, ty.clone(), span))
        };
        if let Some(&payload) = self.options.get(&var) {
            return rebuild(self, payload);
        }
        let mut arms = Vec::new();
        for (variant, payload) in [("Some", Some(self.fresh(from.clone()))), ("None", None)] {
            let body = self.block(span, |builder| {
                rebuild(builder, payload).map(Outcome::Value)
            })?;
            arms.push(Arm {
                variant: variant.to_owned(),
                payload,
                body,
            });
        }
        Ok(self.conversion(End::Case { value: var, arms }, &ty, span))
    }

    fn conversion(&mut self, end: End, ty: &Type, span: Span) -> Var {
        let var = self.nested(end, ty, span);
        self.mark(var, Purpose::Conversion)
    }

    fn nested(&mut self, end: End, ty: &Type, span: Span) -> Var {
        self.emit(
            Op::Block(Box::new(Block {
                statements: Vec::new(),
                end,
                span,
            })),
            ty.clone(),
            span,
        )
    }

    /// Makes every branch of `block` yield a `to`, or nothing if that is ghost.
    pub fn convert_leaves(&mut self, block: &mut Block, to: Option<&Type>) -> Result<()> {
        for (leaf, var) in leaves(block) {
            let span = leaf.span;
            let tail = self.block(span, |builder| match to {
                Some(to) => builder.convert(var, to, span).map(Outcome::Value),
                None => Ok(Outcome::Ghost),
            })?;
            leaf.statements.extend(tail.statements);
            leaf.end = tail.end;
        }
        Ok(())
    }

    /// Gives the branches of `end` one format, `annotation` if there is one, and binds their value.
    pub fn rejoin(
        &mut self,
        end: End,
        annotation: Option<Option<Type>>,
        span: Span,
    ) -> Result<Option<Var>> {
        let mut block = Block {
            statements: Vec::new(),
            end,
            span,
        };
        let ty = match annotation {
            Some(ty) => ty,
            None => Some(self.common_format(&mut block)?),
        };
        self.convert_leaves(&mut block, ty.as_ref())?;
        let var = self.nested(block.end, ty.as_ref().unwrap_or(&Type::Unit), span);
        Ok(ty.map(|_| var))
    }

    fn common_format(&self, block: &mut Block) -> Result<Type> {
        // A bare `None()` fits any option, so it has no say.
        let mut typed = leaves(block)
            .into_iter()
            .filter(|(_, var)| self.options.get(var) != Some(&None));
        let Some((_, first)) = typed.next() else {
            return Ok(Type::Option(Box::new(Type::Unit)));
        };
        typed.try_fold(self.ty(first).clone(), |so_far, (leaf, var)| {
            self.join(&so_far, self.ty(var), leaf.span)
        })
    }

    fn join(&self, a: &Type, b: &Type, span: Span) -> Result<Type> {
        let is_data = |ty: &Type| matches!(ty, Type::Bytes(..) | Type::Struct(_) | Type::Enum(_));
        match (a, b) {
            _ if a == b => Ok(a.clone()),
            (Type::Option(a), Type::Option(b)) => {
                Ok(Type::Option(Box::new(self.join(a, b, span)?)))
            }
            _ if is_data(a) && is_data(b) => {
                let length = self
                    .program
                    .wire_length(a)
                    .filter(|&length| self.program.wire_length(b) == Some(length));
                Ok(Type::Bytes(
                    self.program.secrecy(a).max(self.program.secrecy(b)),
                    length,
                ))
            }
            _ => {
                let message = format!(
                    "this branch yields {}, but an earlier one yields {}",
                    describe(b),
                    describe(a)
                );
                refuse(
                    span,
                    message,
                    "make all branches yield the same kind of value",
                )
            }
        }
    }
}

/// The blocks in which `block` can end, with the value of each.
fn leaves(block: &mut Block) -> Vec<(&mut Block, Var)> {
    if let End::Return(var) = block.end {
        return vec![(block, var)];
    }
    let inner: Vec<&mut Block> = match &mut block.end {
        End::Return(_) => Vec::new(),
        End::If {
            then, otherwise, ..
        } => vec![then, otherwise],
        End::Unpack { then, .. } => vec![then],
        End::Case { arms, .. } => arms.iter_mut().map(|arm| &mut arm.body).collect(),
        End::Parse {
            then, otherwise, ..
        } => [&mut **then]
            .into_iter()
            .chain(otherwise.as_deref_mut())
            .collect(),
        End::ParseEnum {
            arms, otherwise, ..
        } => arms
            .iter_mut()
            .map(|arm| &mut arm.body)
            .chain(otherwise.as_deref_mut())
            .collect(),
    };
    inner.into_iter().flat_map(leaves).collect()
}

pub(super) fn mismatch<T>(found: &Type, expected: &Type, span: Span) -> Result<T> {
    let hint = match (found, expected) {
        (Type::Option(_), _) => "take the option apart with `case`",
        (_, Type::Option(_)) => "wrap the value in `Some(..)`",
        (Type::Int, Type::Bytes(..)) => {
            "write bytes in hexadecimal, as in `0x01`, or convert the number with `to_be`"
        }
        (Type::Bytes(..), Type::Int) => "read bytes as a number with `from_be` or `from_le`",
        _ => "change the value, or the type that is declared for it",
    };
    refuse(
        span,
        format!("expected {}, found {}", describe(expected), describe(found)),
        hint,
    )
}
