//! What a type says of a value in a run: whether the value fits, and which parts are public.

use super::numbers::varint_length;
use super::props::{Truth, and};
use super::value::tag;
use super::{Mark, Outcome, Run, Scope, Stop, Token, Value, Violation, Visibility};
use crate::tree::{Form, Node};

/// A value as its type presents it.
pub(super) struct Typed<'a> {
    /// A struct that passed for data is bytes from here on.
    pub value: Value<'a>,
    pub fits: Truth,
    pub tokens: Vec<(Token, Visibility)>,
}

impl<'a> Run<'a> {
    /// Holds the program to its claim that `value` has the type `ty`, and shows what that makes public.
    pub(super) fn claim(
        &mut self,
        value: Value<'a>,
        ty: &'a Node,
        scope: &Scope<'a>,
    ) -> Outcome<Typed<'a>> {
        let typed = self.typed(value, ty, scope)?;
        self.require(typed.fits, Violation::Refinement)?;
        let visible = typed
            .tokens
            .iter()
            .filter_map(|(token, visibility)| match visibility {
                Visibility::Public => Some(*token),
                Visibility::Counted => Some(Token::Hidden),
                Visibility::Secret => None,
            });
        self.show(visible.collect());
        Ok(typed)
    }

    pub(super) fn require(&self, truth: Truth, violation: Violation) -> Outcome<()> {
        if truth == Some(false) && self.is_ideal() {
            Err(Stop::Wrong(violation))
        } else {
            Ok(())
        }
    }

    pub(super) fn is_secret(&mut self, label: &'a Node, scope: &Scope<'a>) -> Outcome<bool> {
        let mut is_secret = false;
        for name in self.program.secrets(label) {
            is_secret |= self
                .ghostly(|run| run.name(name, scope))?
                .ok_or(Stop::Stuck)?
                .1;
        }
        Ok(is_secret)
    }

    /// Of a type that is neither compound nor ghost.
    pub(super) fn visibility(&mut self, ty: &'a Node, scope: &Scope<'a>) -> Outcome<Visibility> {
        Ok(match ty.form {
            _ if !self.is_secret(ty, scope)? => Visibility::Public,
            Form::Data | Form::Varint | Form::Padding => Visibility::Secret,
            // Its length is as secret as the field that states it.
            Form::Prefixed => Visibility::Secret,
            Form::Measured if self.is_secret(&ty[1], scope)? => Visibility::Secret,
            _ => Visibility::Counted,
        })
    }

    pub(super) fn typed(
        &mut self,
        value: Value<'a>,
        ty: &'a Node,
        scope: &Scope<'a>,
    ) -> Outcome<Typed<'a>> {
        let opaque = |value, fits| Typed {
            value,
            fits,
            tokens: Vec::new(),
        };
        let public = |token| (token, Visibility::Public);
        Ok(match (ty.form, value) {
            (Form::WithNonce, value) => self.typed(value, &ty[0], scope)?,
            (Form::Ghost, value) => opaque(value, Some(true)),
            (Form::Refined, value) => {
                let typed = self.typed(value, &ty[1], scope)?;
                let holds = self.prop(&ty[2], &scope.with(ty.word(), typed.value.clone()))?;
                Typed {
                    fits: and(typed.fits, holds),
                    ..typed
                }
            }
            (Form::Either, value) => match self.prop(&ty[0], scope)? {
                Some(truth) => self.typed(value, &ty[if truth { 1 } else { 2 }], scope)?,
                None => return Err(Stop::Stuck),
            },
            (_, Value::Unknown) => opaque(Value::Unknown, None),
            (Form::Exists, Value::Packed(session, inner)) => {
                let typed = self.typed(
                    *inner,
                    &ty[1],
                    &scope.with(ty.word(), Value::Index(session)),
                )?;
                Typed {
                    value: Value::Packed(session, Box::new(typed.value)),
                    ..typed
                }
            }
            (Form::Optional, Value::Optional(None)) => Typed {
                tokens: vec![public(Token::Mark(Mark::None))],
                ..opaque(Value::optional(None), Some(true))
            },
            (Form::Optional, Value::Optional(Some(payload))) => {
                let mut typed = self.typed(*payload, &ty[0], scope)?;
                typed.tokens.insert(0, public(Token::Mark(Mark::Some)));
                Typed {
                    value: Value::optional(Some(typed.value)),
                    ..typed
                }
            }
            (Form::Exists | Form::Optional, _) => return Err(Stop::Stuck),
            (Form::Declared, value) => {
                if let Some(alias) = self.program.find(Form::Alias, ty) {
                    return self.typed(value, &alias[1], &Scope::default());
                }
                let item = self.program.item(ty).ok_or(Stop::Stuck)?;
                let inner = self.scope_of(&ty[0], scope)?;
                match value.read_as(item, self.program)? {
                    Some(Value::Struct(_, fields)) => self.typed_struct(item, fields, inner)?,
                    Some(Value::Variant(_, position, payload)) => {
                        let mut typed = match item[1][position].parts.get(1) {
                            Some(ty) => self.typed(*payload, ty, &inner)?,
                            None => opaque(*payload, Some(true)),
                        };
                        typed.tokens.insert(0, public(tag(position)));
                        Typed {
                            value: Value::Variant(item, position, Box::new(typed.value)),
                            ..typed
                        }
                    }
                    _ => opaque(value, Some(false)),
                }
            }
            (_, value) => {
                let visibility = self.visibility(ty, scope)?;
                let tokens = value.tokens(self.program).unwrap_or_default();
                let value = value.wire(self.program).map_or(value, Value::Bytes);
                Typed {
                    fits: self.fits_plainly(&value, ty, scope)?,
                    value,
                    tokens: tokens
                        .into_iter()
                        .map(|token| (token, visibility))
                        .collect(),
                }
            }
        })
    }

    /// The scope inside a struct or an enum, whose ghost parameter is always called `z`.
    pub(super) fn scope_of(&mut self, item: &Node, scope: &Scope<'a>) -> Outcome<Scope<'a>> {
        Ok(match item.form {
            Form::ItemOver => Scope::default().with("z", self.ghost(&item[1], scope)?),
            _ => Scope::at(scope.session(item)?),
        })
    }

    fn typed_struct(
        &mut self,
        item: &'a Node,
        fields: Vec<Value<'a>>,
        mut scope: Scope<'a>,
    ) -> Outcome<Typed<'a>> {
        let (mut values, mut fits, mut tokens) = (Vec::new(), Some(true), Vec::new());
        for (value, field) in fields.into_iter().zip(&item[1].parts) {
            let typed = self.typed(value, &field[1], &scope)?;
            scope = scope.with(field.word(), typed.value.clone());
            fits = and(fits, typed.fits);
            values.push(typed.value);
            if !self.program.is_erased(&field[1]) {
                tokens.extend(typed.tokens);
            }
        }
        Ok(Typed {
            value: Value::Struct(item, values),
            fits,
            tokens,
        })
    }

    fn fits_plainly(
        &mut self,
        value: &Value<'a>,
        ty: &'a Node,
        scope: &Scope<'a>,
    ) -> Outcome<Truth> {
        Ok(match (ty.form, value) {
            (Form::Data | Form::Measured, _)
            | (Form::Bool, Value::Bool(_))
            | (Form::UnitType, Value::Unit) => Some(true),
            (Form::Sized, Value::Bytes(bytes)) => Some(bytes.len() == ty[1].number()),
            (Form::Prefixed, Value::Bytes(bytes)) => self
                .stated_length(&ty[1], scope)?
                .map(|length| length == bytes.len()),
            (Form::Varint, Value::Bytes(bytes)) => Some(bytes.len() == varint_length(bytes)),
            (Form::Padding, Value::Bytes(bytes)) => Some(bytes.iter().all(|byte| *byte == 0)),
            (_, Value::Bytes(bytes)) => self
                .only_value(ty, scope)?
                .map(|(only, exists)| exists && only == *bytes),
            _ => None,
        })
    }

    /// The one value of a type that has at most one, and whether it has that.
    pub(super) fn only_value(
        &mut self,
        ty: &'a Node,
        scope: &Scope<'a>,
    ) -> Outcome<Option<(Vec<u8>, bool)>> {
        self.ghostly(|run| match ty.form {
            Form::Const => Ok((ty.bytes(), true)),
            Form::NameOf | Form::SecName | Form::PubName => {
                let (bytes, is_secret) = run.name(&ty[0], scope)?;
                Ok((
                    bytes,
                    ty.form == Form::NameOf || is_secret == (ty.form == Form::SecName),
                ))
            }
            Form::PointOf => {
                let key = run.name(&ty[0], scope)?.0;
                Ok((run.point(&key, Form::Dh)?, true))
            }
            _ => Err(Stop::Stuck),
        })
    }
}
