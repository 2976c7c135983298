//! How a value is held in a variable where branches meet.
//!
//! No type of the source is built for that, so a join changes nothing that a caller sees.
//! A struct is a tuple. Variants are nested `Result`s, of just those that some branch gives.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Lowering;
use super::value::{self, Access, Form, Origin, Piece, Place, Value};
use crate::build::code::Code;
use crate::build::facts::Holding;
use crate::build::formats::tuple;
use crate::concrete::ir::{Secrecy, Type};
use crate::diagnostic::Result;

#[derive(Clone, Debug)]
pub(super) enum Shape {
    Unit,
    Bool,
    Int,
    Bytes {
        secrecy: Secrecy,
        length: Option<usize>,
        /// Whether every branch has the bytes in an array, which it can copy without a check.
        is_array: bool,
        origin: Origin,
    },
    Struct(String, Vec<Shape>),
    Variants(Rc<Variants>),
}

#[derive(Clone, Debug)]
pub(super) struct Variants {
    /// The enum, or `None` for an option.
    pub owner: Option<String>,
    payloads: BTreeMap<String, Option<Shape>>,
}

impl Shape {
    /// The shape that can hold what either does, if they are of one type.
    pub fn or(self, other: Self) -> Option<Self> {
        Some(match (self, other) {
            (same @ Self::Unit, Self::Unit)
            | (same @ Self::Bool, Self::Bool)
            | (same @ Self::Int, Self::Int) => same,
            (
                Self::Bytes {
                    secrecy,
                    length,
                    is_array,
                    origin,
                },
                Self::Bytes {
                    secrecy: its_secrecy,
                    length: its_length,
                    is_array: is_too,
                    origin: its_origin,
                },
            ) => Self::Bytes {
                secrecy: secrecy.max(its_secrecy),
                length: length.filter(|_| length == its_length),
                is_array: is_array && is_too && length == its_length,
                origin: origin.or(its_origin),
            },
            (Self::Struct(name, ours), Self::Struct(_, theirs)) => Self::Struct(
                name,
                ours.into_iter()
                    .zip(theirs)
                    .map(|(a, b)| a.or(b))
                    .collect::<Option<_>>()?,
            ),
            (Self::Variants(mut ours), Self::Variants(theirs)) => {
                let payloads = &mut Rc::make_mut(&mut ours).payloads;
                for (name, payload) in theirs.payloads.clone() {
                    let payload = match (payloads.remove(&name).flatten(), payload) {
                        (Some(ours), Some(theirs)) => Some(ours.or(theirs)?),
                        (_, payload) => payload,
                    };
                    payloads.insert(name, payload);
                }
                Self::Variants(ours)
            }
            _ => return None,
        })
    }

    /// Whether Rust holds it as `()`.
    pub fn is_unit(&self) -> bool {
        match self {
            Self::Unit => true,
            Self::Struct(_, fields) => fields.iter().all(Self::is_unit),
            Self::Variants(it) => {
                it.payloads.len() == 1 && it.payloads.values().flatten().all(Self::is_unit)
            }
            _ => false,
        }
    }

    /// The value that `expression` holds in this shape.
    pub fn read(&self, expression: String, access: Access) -> Value {
        let scalar = |ty| {
            let (expression, holding, origin) =
                (expression.clone(), Holding::Plain, Origin::default());
            Place {
                expression,
                access,
                ty,
                holding,
                origin,
            }
            .read()
        };
        match self {
            Self::Unit => Value::Unit,
            Self::Bool => scalar(Type::Bool),
            Self::Int => scalar(Type::Int),
            &Self::Bytes {
                secrecy,
                length,
                is_array,
                origin,
            } => {
                let piece = Piece::owned(expression, secrecy, length.filter(|_| is_array));
                Piece { length, ..piece }
                    .through(access)
                    .from(origin)
                    .into()
            }
            Self::Struct(name, fields) => {
                let field = |(index, field): (usize, &Self)| match fields.len() {
                    1 => field.read(expression.clone(), access),
                    _ => field.read(format!("{expression}.{index}"), Access::Owned),
                };
                Value::Struct(name.clone(), fields.iter().enumerate().map(field).collect())
            }
            Self::Variants(variants) => match variants.payloads.first_key_value() {
                Some((name, _)) if variants.payloads.len() == 1 => {
                    variants.read(name, expression, access)
                }
                _ => Value::Joined {
                    expression,
                    access,
                    variants: Rc::clone(variants),
                },
            },
        }
    }
}

impl Variants {
    fn read(&self, name: &str, payload: String, access: Access) -> Value {
        let payload = self.payloads[name]
            .as_ref()
            .map(|it| Box::new(it.read(payload, access)));
        Value::Variant {
            owner: self.owner.clone(),
            name: name.to_owned(),
            payload,
        }
    }

    /// The expression or the pattern of a variant.
    fn wrap(&self, name: &str, payload: &str) -> String {
        if self.owner.is_none() && self.payloads.len() == 2 {
            return if name == "Some" {
                format!("Some({payload})")
            } else {
                name.to_owned()
            };
        }
        // Each level halves the variants that are left.
        let mut index = self.payloads.keys().take_while(|it| *it != name).count();
        let (mut left, mut levels) = (self.payloads.len(), Vec::new());
        while left > 1 {
            let half = left / 2;
            levels.push(if index < half { "Ok" } else { "Err" });
            (index, left) = if index < half {
                (index, half)
            } else {
                (index - half, left - half)
            };
        }
        levels
            .iter()
            .rev()
            .fold(payload.to_owned(), |inner, level| {
                format!("{level}({inner})")
            })
    }

    pub fn origin(&self) -> Origin {
        let origins = self
            .payloads
            .keys()
            .map(|name| self.read(name, String::new(), Access::Owned).origin());
        origins.fold(Origin::default(), Origin::and)
    }
}

impl Lowering<'_> {
    pub(super) fn shape_of(&self, value: &Value) -> Result<Shape> {
        let variants = |owner: Option<&String>, all: Vec<(&str, Option<Value>)>| {
            let mut payloads = BTreeMap::new();
            for (name, payload) in all {
                payloads.insert(
                    name.to_owned(),
                    payload.map(|it| self.shape_of(&it)).transpose()?,
                );
            }
            Ok(Shape::Variants(Rc::new(Variants {
                owner: owner.cloned(),
                payloads,
            })))
        };
        let option = |payload: Value| variants(None, vec![("Some", Some(payload)), ("None", None)]);
        match value {
            Value::Unit => Ok(Shape::Unit),
            Value::Bool(_) => Ok(Shape::Bool),
            Value::Int(_) => Ok(Shape::Int),
            Value::Bytes(pieces) => Ok(Shape::Bytes {
                secrecy: value::secrecy(pieces),
                length: value::length(pieces),
                is_array: match &pieces[..] {
                    [piece] => matches!(
                        piece.form,
                        Form::Literal | Form::Array | Form::ArrayReference
                    ),
                    several => several.is_empty(),
                },
                origin: if let [piece] = &pieces[..] {
                    piece.origin
                } else {
                    value::origin(pieces)
                },
            }),
            Value::Struct(name, _)
            | Value::Place(Place {
                ty: Type::Struct(name),
                ..
            }) => {
                let fields = self.fields(value.clone())?;
                Ok(Shape::Struct(
                    name.clone(),
                    fields
                        .iter()
                        .map(|it| self.shape_of(it))
                        .collect::<Result<_>>()?,
                ))
            }
            Value::Variant {
                owner,
                name,
                payload,
            } => variants(owner.as_ref(), vec![(name, payload.as_deref().cloned())]),
            Value::Opened { payload, .. } => option(payload.clone().into()),
            Value::Checked { payload, .. } => option(Value::Bytes(payload.clone())),
            Value::Joined { variants, .. } => Ok(Shape::Variants(Rc::clone(variants))),
            Value::Place(place) => match &place.ty {
                Type::Option(ty) => option(place.payload("", ty, place.holding)),
                Type::Enum(name) if let Some(owner) = self.context.program.enumeration(name) => {
                    let holding = self.context.payload_holding(name);
                    let payload = |ty: &Type| place.payload("", ty, holding);
                    let all = owner
                        .variants
                        .iter()
                        .map(|it| (&*it.name, it.payload.as_ref().map(payload)));
                    variants(Some(name), all.collect())
                }
                _ => self.mistyped("a struct, an enum or an option"),
            },
        }
    }

    /// An expression that holds `value` in `shape`.
    pub(super) fn pack(&mut self, value: Value, shape: &Shape) -> Result<String> {
        match (value, shape) {
            _ if shape.is_unit() => Ok("()".to_owned()),
            // Without its type, a literal could be taken for a narrower integer.
            (Value::Int(text), _) if text.parse::<usize>().is_ok() => Ok(text + "usize"),
            (Value::Bool(text) | Value::Int(text), _) => Ok(text),
            (
                value,
                &Shape::Bytes {
                    secrecy,
                    length,
                    is_array,
                    ..
                },
            ) => self.store(
                value,
                &Type::Bytes(secrecy, length.filter(|_| is_array)),
                Holding::Plain,
            ),
            (value, Shape::Struct(_, shapes)) => {
                let fields = self.fields(value)?.into_iter().zip(shapes);
                Ok(tuple(
                    &fields
                        .map(|(field, shape)| self.pack(field, shape))
                        .collect::<Result<Vec<_>>>()?,
                ))
            }
            (Value::Variant { name, payload, .. }, Shape::Variants(variants)) => {
                let packed = match payload.zip(variants.payloads[&name].as_ref()) {
                    Some((payload, shape)) => self.pack(*payload, shape)?,
                    None => "()".to_owned(),
                };
                Ok(variants.wrap(&name, &packed))
            }
            (unknown, _) => {
                self.for_each_variant(unknown, "copy", &mut |this, known| this.pack(known, shape))
            }
        }
    }

    /// As [`Self::split`], for a [`Value::Joined`].
    pub(super) fn split_joined<'n>(
        &mut self,
        scrutinee: String,
        variants: &Variants,
        wish: &dyn Fn(&str) -> &'n str,
        lower: &mut dyn FnMut(&mut Self, Value) -> Result<()>,
    ) -> Result<()> {
        let mut arms = Vec::new();
        for (name, payload) in &variants.payloads {
            let mut variable = "()".to_owned();
            let body = self.branch(|this| {
                if payload.as_ref().is_some_and(|it| !it.is_unit()) {
                    variable = this.variable(wish(name));
                }
                lower(
                    this,
                    variants.read(name, variable.clone(), Access::Reference),
                )
            })?;
            arms.push((variants.wrap(name, &variable), body));
        }
        self.code.push(match <[_; 2]>::try_from(arms) {
            Ok([(_, otherwise), (pattern, then)]) => Code::If {
                pattern: Some(pattern),
                value: scrutinee,
                then,
                otherwise,
            },
            Err(arms) => Code::Match {
                value: scrutinee,
                arms,
            },
        });
        Ok(())
    }
}
