//! Taking values apart: the variants of enums and options, and the fields of structs.

use std::collections::BTreeMap;

use super::value::{Access, Form, Origin, Piece, Place, Value};
use super::{Exit, Lowering};
use crate::build::code::Code;
use crate::build::facts::Holding;
use crate::build::identifiers::{camel, snake, type_name};
use crate::concrete::ir::Type;
use crate::diagnostic::Result;

impl Lowering<'_> {
    /// Branches on an enum or an option, and runs `lower` with each variant.
    /// `names` has wishes for the variables of payloads.
    pub(super) fn split(
        &mut self,
        value: Value,
        names: &BTreeMap<String, String>,
        lower: &mut dyn FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let wish = |variant: &str| names.get(variant).map_or("payload", String::as_str);
        let (pattern, value, payload) = match value {
            Value::Checked { flag, payload } => (None, flag, Value::Bytes(payload)),
            Value::Opened { variable, payload } => {
                let name = self.variable(wish("Some"));
                let payload = Piece {
                    expression: name.clone(),
                    ..payload
                };
                (
                    Some(name),
                    format!("&{variable}"),
                    payload.through(Access::Reference).into(),
                )
            }
            Value::Joined {
                expression,
                access,
                variants,
            } => {
                return self.split_joined(scrutinee(&expression, access), &variants, &wish, lower);
            }
            Value::Place(place) => {
                let Type::Option(ty) = &place.ty else {
                    return self.split_enum(&place, &wish, lower);
                };
                let name = self.variable(wish("Some"));
                let payload = place.payload(&name, ty, place.holding);
                (
                    Some(name),
                    scrutinee(&place.expression, place.access),
                    payload,
                )
            }
            _ => return self.mistyped("an enum or an option"),
        };
        let is_fused = matches!(&payload, Value::Bytes(pieces)
            if pieces.iter().any(|piece| matches!(piece.form, Form::Delivered(_))));
        let then = self.branch(|this| lower(this, Value::option(Some(payload))))?;
        let otherwise = self.branch(|this| {
            if is_fused {
                this.path.exit = Exit::Untouched;
            }
            lower(this, Value::option(None))
        })?;
        let pattern = pattern.map(|name| format!("Some({name})"));
        self.code.push(Code::If {
            pattern,
            value,
            then,
            otherwise,
        });
        Ok(())
    }

    fn split_enum<'n>(
        &mut self,
        place: &Place,
        wish: &dyn Fn(&str) -> &'n str,
        lower: &mut dyn FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let owner = match &place.ty {
            Type::Enum(name) => self.context.program.enumeration(name),
            _ => None,
        };
        let Some(owner) = owner else {
            return self.mistyped("an enum or an option");
        };
        let holding = self.context.payload_holding(&owner.name);
        let mut arms = Vec::new();
        for variant in &owner.variants {
            let mut pattern = format!("{}::{}", type_name(&owner.name), camel(&variant.name));
            let body = self.branch(|this| {
                let payload = variant.payload.as_ref().map(|ty| {
                    let name = this.variable(wish(&variant.name));
                    pattern = format!("{pattern}({name})");
                    Box::new(place.payload(&name, ty, holding))
                });
                let (owner, name) = (Some(owner.name.clone()), variant.name.clone());
                lower(
                    this,
                    Value::Variant {
                        owner,
                        name,
                        payload,
                    },
                )
            })?;
            arms.push((pattern, body));
        }
        self.code.push(Code::Match {
            value: scrutinee(&place.expression, place.access),
            arms,
        });
        Ok(())
    }

    /// Binds a variable to what `compute` makes of whichever variant `value` is.
    pub(super) fn for_each_variant(
        &mut self,
        value: Value,
        wish: &str,
        compute: &mut dyn FnMut(&mut Self, Value) -> Result<String>,
    ) -> Result<String> {
        // What a branch hands to the caller must outlast the branch.
        let (mut consumed, mut exit) = (self.path.consumed, Exit::Untouched);
        let mut handed_over = self.path.handed_over.clone();
        let body = self.branch(|this| {
            this.split(value, &BTreeMap::new(), &mut |this, known| {
                let result = compute(this, known)?;
                this.code.push(Code::Yield(result));
                consumed |= this.path.consumed;
                handed_over.extend(this.path.handed_over.iter().cloned());
                if !matches!(exit, Exit::Written(_)) && this.path.exit != Exit::Untouched {
                    exit = this.path.exit.clone();
                }
                Ok(())
            })
        })?;
        (self.path.consumed, self.path.exit, self.path.handed_over) = (consumed, exit, handed_over);
        let name = self.variable(wish);
        self.code.push(Code::Join {
            name: Some(name.clone()),
            body,
        });
        Ok(name)
    }

    /// The fields of a struct.
    pub(super) fn fields(&self, value: Value) -> Result<Vec<Value>> {
        let (place, owner) = match &value {
            Value::Struct(_, fields) => return Ok(fields.clone()),
            Value::Place(
                place @ Place {
                    ty: Type::Struct(name),
                    ..
                },
            ) => (place, self.context.program.structure(name)),
            _ => return self.mistyped("a struct"),
        };
        let fields = owner.into_iter().flat_map(|owner| {
            owner.fields.iter().map(move |field| {
                let is_bytes = matches!(field.ty, Type::Bytes(..));
                Place {
                    expression: format!("{}.{}", place.expression, snake(&field.name)),
                    access: Access::Owned,
                    ty: field.ty.clone(),
                    holding: self.context.field_holding(owner, field),
                    origin: Origin {
                        within: place.origin.within.filter(|_| is_bytes),
                        ..place.origin
                    },
                }
            })
        });
        Ok(fields.map(Place::read).collect())
    }
}

fn scrutinee(expression: &str, access: Access) -> String {
    let borrow = if access == Access::Owned { "&" } else { "" };
    format!("{borrow}{expression}")
}

impl Place {
    pub(super) fn payload(&self, variable: &str, ty: &Type, holding: Holding) -> Value {
        let origin = Origin {
            within: None,
            ..self.origin
        };
        let (expression, ty) = (variable.to_owned(), ty.clone());
        Self {
            expression,
            access: Access::Reference,
            ty,
            holding,
            origin,
        }
        .read()
    }
}
