//! Turns symbolic values into Rust values that own their contents.

use super::bytes::for_secrecy;
use super::value::{self, Access, Form, Piece, Place, Value};
use super::{Exit, Lowering};
use crate::build::code::Code;
use crate::build::facts::{Holding, Traits};
use crate::build::identifiers::{camel, snake, type_name};
use crate::concrete::ir::{Secrecy, Type};
use crate::diagnostic::{Result, refuse};

impl Lowering<'_> {
    /// Ends a path with the routine's result.
    pub(super) fn finish(&mut self, value: Value) -> Result<()> {
        let holding = self.context.result_holding(self.exported);
        let mut result = self.store(value, &self.exported.result, holding)?;
        if let Exit::Written(site) = &self.path.exit {
            // A plaintext that this path keeps back must never touch the exit.
            self.learned.unfused.insert(site.clone());
        }
        let consumed = self.path.consumed;
        if consumed != 0 {
            result = self.temporary("result", result);
        }
        for index in (0..self.parameters.len()).filter(|index| consumed >> index & 1 == 1) {
            self.learned
                .consumed
                .insert((self.exported.name.clone(), index));
            self.code
                .push(Code::Effect(format!("*{} = None", self.parameters[index])));
        }
        self.code.push(Code::Yield(result));
        Ok(())
    }

    /// An expression of the type `context.owned(ty, holding)`.
    pub(super) fn store(&mut self, value: Value, ty: &Type, holding: Holding) -> Result<String> {
        match (value, ty) {
            (_, Type::Unit) => Ok("()".to_owned()),
            (Value::Bool(text), Type::Bool) | (Value::Int(text), Type::Int) => Ok(text),
            (Value::Bytes(pieces), &Type::Bytes(secrecy, length)) => match (secrecy, holding) {
                (Secrecy::Secret, Holding::Delivered) => self.deliver(pieces),
                (Secrecy::Secret, Holding::Opaque) => {
                    Ok(format!("Opaque({})", self.copy(pieces, secrecy, length)?))
                }
                _ => self.copy(pieces, secrecy, length),
            },
            (Value::Place(place), Type::Struct(_) | Type::Enum(_))
                if place.ty == *ty && self.context.traits(ty, holding) >= Traits::Clone =>
            {
                let is_copy = self.context.traits(ty, holding) == Traits::Copy;
                Ok(duplicate(
                    &place.expression,
                    place.access == Access::Owned,
                    is_copy,
                ))
            }
            (Value::Struct(name, fields), Type::Struct(expected)) if name == *expected => {
                self.store_struct(&name, fields)
            }
            (Value::Place(place), Type::Struct(name)) if place.ty == *ty => {
                self.store_struct(name, self.fields(Value::Place(place))?)
            }
            (
                Value::Variant {
                    owner: None,
                    payload,
                    ..
                },
                Type::Option(ty),
            ) => match payload {
                Some(payload) => Ok(format!("Some({})", self.store(*payload, ty, holding)?)),
                None => Ok("None".to_owned()),
            },
            (
                Value::Variant {
                    owner: Some(owner),
                    name,
                    payload,
                },
                Type::Enum(expected),
            ) if owner == *expected => {
                self.learned.built.insert(owner.clone());
                let variant = format!("{}::{}", type_name(&owner), camel(&name));
                let Some((payload, ty)) = payload.zip(self.variant(&owner, &name)?.1) else {
                    return Ok(variant);
                };
                Ok(format!(
                    "{variant}({})",
                    self.store(*payload, ty, Holding::Opaque)?
                ))
            }
            (
                unknown @ (Value::Opened { .. }
                | Value::Checked { .. }
                | Value::Joined { .. }
                | Value::Place(Place {
                    ty: Type::Enum(_) | Type::Option(_),
                    ..
                })),
                Type::Enum(_) | Type::Option(_),
            ) => self.for_each_variant(unknown, "copy", &mut |this, known| {
                this.store(known, ty, holding)
            }),
            _ => self.mistyped(&format!(
                "a value of type `{}`",
                self.context.owned(ty, holding)
            )),
        }
    }

    fn store_struct(&mut self, name: &str, values: Vec<Value>) -> Result<String> {
        let Some(owner) = self.context.program.structure(name) else {
            return self.mistyped("a struct");
        };
        self.learned.built.insert(name.to_owned());
        if self.exported.per_run {
            self.learned.built_per_run.insert(name.to_owned());
        }
        let is_state = self.context.is_state(name);
        let mut fields = Vec::new();
        for (field, value) in owner.fields.iter().zip(values) {
            if is_state {
                self.path.consumed |= value.origin().parameters & self.states();
            }
            let stored = self.store(value, &field.ty, self.context.field_holding(owner, field))?;
            let field = snake(&field.name);
            fields.push(if stored == field {
                field
            } else {
                format!("{field}: {stored}")
            });
        }
        if is_state {
            fields.extend(self.hand_over_counter(name)?);
        }
        Ok(format!("{} {{ {} }}", type_name(name), fields.join(", ")))
    }

    /// A bit for each parameter that holds the state of a run.
    fn states(&self) -> u64 {
        let types = self
            .exported
            .parameters
            .iter()
            .map(|var| &self.exported.variable(*var).ty);
        let holds_state = |ty| self.context.traits(ty, Holding::Plain) < Traits::Clone;
        types
            .enumerate()
            .map(|(index, ty)| u64::from(holds_state(ty)) << index)
            .sum()
    }

    fn copy(
        &mut self,
        pieces: Vec<Piece>,
        secrecy: Secrecy,
        length: Option<usize>,
    ) -> Result<String> {
        if value::secrecy(&pieces) > secrecy {
            return self.mistyped("public bytes");
        }
        let Some(length) = length else {
            return Ok(format!(
                "{}({})",
                for_secrecy("concat", secrecy),
                self.list(&pieces)
            ));
        };
        let is_loose = !self.has_length(&pieces, length);
        let piece = self.gather(pieces);
        Ok(match piece.form {
            _ if is_loose || matches!(piece.form, Form::Loose) => {
                format!(
                    "{}::<{length}>({})?",
                    for_secrecy("array", secrecy),
                    piece.argument()
                )
            }
            _ if piece.secrecy < secrecy => format!("Secret::from_bytes({})", piece.argument()),
            _ => {
                let is_owned = matches!(piece.form, Form::Array);
                duplicate(&piece.expression, is_owned, secrecy == Secrecy::Public)
            }
        })
    }

    fn deliver(&mut self, pieces: Vec<Piece>) -> Result<String> {
        match (
            std::mem::replace(&mut self.path.exit, Exit::Delivered),
            &pieces[..],
        ) {
            (Exit::Delivered, _) => {
                return refuse(
                    self.span,
                    "this result has two plaintexts for one exit",
                    "list only one of them under `exits` in the settings file",
                );
            }
            (
                Exit::Written(_),
                [
                    Piece {
                        form: Form::Delivered(_),
                        expression,
                        ..
                    },
                ],
            ) => {
                return Ok(format!("*{expression}"));
            }
            (Exit::Written(site), _) => drop(self.learned.unfused.insert(site)),
            (Exit::Untouched, _) => {}
        }
        let plaintext = self.gather(pieces).argument();
        Ok(self.temporary("delivered", format!("rt::deliver(exit, {plaintext})?")))
    }
}

fn duplicate(expression: &str, is_owned: bool, is_copy: bool) -> String {
    match (is_copy, is_owned) {
        (true, true) => expression.to_owned(),
        (true, false) => format!("*{expression}"),
        (false, _) => format!("{expression}.clone()"),
    }
}
