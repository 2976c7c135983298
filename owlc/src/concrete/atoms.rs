//! Concretises pure expressions.

use super::builder::{Builder, Scope};
use super::conversions::mismatch;
use super::formats::MAX_FIXED_LENGTH;
use super::instances::NAME;
use super::ir::{Crypto, Op, Purpose, Secrecy, Type, Var};
use crate::diagnostic::{Result, Span, refuse};
use crate::resolve::{BuiltIn, Function, Kind, Operator};
use crate::settings::KEY_LENGTH;
use crate::syntax::ast::{self, Atom, AtomKind, Ident, NameDefinition, NameKind, Parameter};

pub(super) const PUBLIC_BYTES: Type = Type::Bytes(Secrecy::Public, None);

impl<'a> Builder<'a> {
    /// `None` for a ghost value. Whatever is computed from one is ghost too.
    pub fn atom(&mut self, atom: &'a Atom) -> Result<Option<Var>> {
        let span = atom.span;
        let (op, ty) = match &*atom.kind {
            AtomKind::Variable(name) => {
                let binding = self
                    .scope
                    .variables
                    .iter()
                    .rfind(|(bound, _)| *bound == name.text);
                return Ok(binding.and_then(|&(_, var)| var));
            }
            AtomKind::GhostKdf(..) => return Ok(None),
            AtomKind::Apply(name, parameters, arguments) => {
                return self.application(span, name, parameters, arguments);
            }
            AtomKind::Bytes(bytes) => (
                Op::Bytes(bytes.clone()),
                Type::Bytes(Secrecy::Public, Some(bytes.len())),
            ),
            AtomKind::Integer(number) => match u32::try_from(*number) {
                Ok(number) => (Op::Int(number as usize), Type::Int),
                Err(_) => {
                    return refuse(
                        span,
                        "a number in running code must be below 2^32",
                        "numbers are lengths: write other constants as bytes",
                    );
                }
            },
            AtomKind::Length(name) => (Op::Int(self.formats.length_constant(name)?), Type::Int),
            AtomKind::Get(name) => {
                let (name, holders) = self.base_name(name)?;
                self.held_here(name, holders)?;
                return Ok(Some(self.secret_of(&name.text, span)));
            }
            AtomKind::GetEncryptKey(name) | AtomKind::GetVerifyKey(name) => {
                let name = self.base_name(name)?.0.text.clone();
                self.uses.public.insert(name.clone());
                if self.to_sample.contains(&name) {
                    let op = Op::Crypto(Crypto::DhPublic(self.secret_of(&name, span)));
                    let var = self.emit(op, Type::Bytes(Secrecy::Public, Some(KEY_LENGTH)), span);
                    return Ok(Some(self.mark(var, Purpose::EncryptKey)));
                }
                (
                    Op::GetPublic(name),
                    Type::Bytes(Secrecy::Public, Some(KEY_LENGTH)),
                )
            }
        };
        Ok(Some(self.emit(op, ty, span)))
    }

    pub fn value(&mut self, atom: &'a Atom) -> Result<Var> {
        self.atom(atom)?
            .map_or_else(|| ghost_in_code(atom.span), Ok)
    }

    pub fn value_as(&mut self, atom: &'a Atom, ty: &Type) -> Result<Var> {
        let var = match self.atom(atom)? {
            Some(var) => var,
            // A lemma is a ghost that passes for `()`.
            None if *ty == Type::Unit => self.emit(Op::Unit, Type::Unit, atom.span),
            None => return ghost_in_code(atom.span),
        };
        self.convert(var, ty, atom.span)
    }

    pub fn value_as_bytes(&mut self, atom: &'a Atom) -> Result<Var> {
        let var = self.value(atom)?;
        self.bytes(var, atom.span)
    }

    /// The arguments for those of `fields` that are not ghost.
    pub fn arguments(
        &mut self,
        fields: impl IntoIterator<Item = &'a ast::Type>,
        arguments: &'a [Atom],
    ) -> Result<Vec<Var>> {
        let mut values = Vec::new();
        for (field, argument) in fields.into_iter().zip(arguments) {
            if let Some(ty) = self.formats.format(field)? {
                values.push(self.value_as(argument, &ty)?);
            }
        }
        Ok(values)
    }

    /// The declared name behind any aliases, and the localities that hold it.
    fn base_name(&mut self, name: &'a ast::Name) -> Result<(&'a Ident, &'a [ast::Locality])> {
        let NameKind::Declared(used, _) = &*name.kind else {
            return refuse(
                name.span,
                "a derived name cannot be fetched",
                "compute it with `kdf`",
            );
        };
        let declared = self.formats.items.names[used.name.text.as_str()];
        match &declared.definition {
            NameDefinition::Base { localities, .. } => {
                self.single_instance(NAME, used)?;
                Ok((&used.name, localities))
            }
            NameDefinition::Alias { target, .. } => {
                self.inside(&declared.head, used.indices.iter(), Vec::new(), |builder| {
                    builder.base_name(target)
                })
            }
            NameDefinition::Abstract => refuse(
                name.span,
                "an abstract name has no value",
                "declare its name type and its localities",
            ),
        }
    }

    /// Runs `build` in the scope of a definition.
    fn inside<T>(
        &mut self,
        head: &'a ast::Indexed,
        indices: impl Iterator<Item = &'a Ident>,
        variables: Vec<(&'a str, Option<Var>)>,
        build: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let indices = head
            .indices
            .iter()
            .zip(indices)
            .map(|(own, given)| (own.text.as_str(), self.index(given)))
            .collect();
        let outer = std::mem::replace(&mut self.scope, Scope { variables, indices });
        let built = build(self);
        self.scope = outer;
        built
    }

    fn application(
        &mut self,
        span: Span,
        name: &Ident,
        parameters: &'a [Parameter],
        arguments: &'a [Atom],
    ) -> Result<Option<Var>> {
        let function = self.formats.items.function(name);
        let (op, ty) = match function {
            Function::Field(..) | Function::BuiltIn(BuiltIn::BothLemmas) => return Ok(None),
            Function::Macro(definition) => {
                let mut variables = Vec::new();
                for (parameter, argument) in definition.parameters.iter().zip(arguments) {
                    variables.push((parameter.text.as_str(), self.atom(argument)?));
                }
                let indices = parameters.iter().filter_map(Parameter::index);
                return self.inside(&definition.head, indices, variables, |builder| {
                    builder.atom(&definition.body)
                });
            }
            Function::Struct(structure) => {
                let values =
                    self.arguments(structure.fields.iter().map(|field| &field.ty), arguments)?;
                (
                    Op::Struct(name.text.clone(), values),
                    Type::Struct(name.text.clone()),
                )
            }
            Function::Variant(enumeration, position) => {
                let payload = self
                    .arguments(&enumeration.variants[position].1, arguments)?
                    .pop();
                let enumeration = &enumeration.name.text;
                (
                    Op::Variant(enumeration.clone(), name.text.clone(), payload),
                    Type::Enum(enumeration.clone()),
                )
            }
            Function::IsVariant(enumeration, position) => {
                let Some(value) = self.atom(&arguments[0])? else {
                    return Ok(None);
                };
                let value =
                    self.convert(value, &Type::Enum(enumeration.name.text.clone()), span)?;
                (
                    Op::IsVariant(enumeration.variants[position].0.text.clone(), value),
                    Type::Bool,
                )
            }
            Function::Uninterpreted { .. } => {
                let Some(operands) = self.operands(arguments)? else {
                    return Ok(None);
                };
                self.primitive(name, &operands)?
            }
            Function::BuiltIn(function) => {
                let Some(operands) = self.operands(arguments)? else {
                    return Ok(None);
                };
                self.built_in(name, function, &operands)?
            }
        };
        let var = self.emit(op, ty, span);
        Ok(Some(match function {
            Function::BuiltIn(BuiltIn::CheckNonce) => self.mark(var, Purpose::NonceCheck),
            Function::Uninterpreted { .. } => self.mark(var, Purpose::Function(name.text.clone())),
            _ => var,
        }))
    }

    /// `None` if any of them is ghost.
    fn operands(&mut self, arguments: &'a [Atom]) -> Result<Option<Vec<(Var, Span)>>> {
        arguments
            .iter()
            .map(|argument| Ok(self.atom(argument)?.map(|var| (var, argument.span))))
            .collect()
    }

    fn primitive(&mut self, name: &Ident, operands: &[(Var, Span)]) -> Result<(Op, Type)> {
        let Some(&primitive) = self.formats.settings.functions.get(&name.text) else {
            let hint =
                "bind it to a primitive under `[functions]` in the settings file beside the source";
            return refuse(
                name.span,
                format!("the function `{}` has no implementation", name.text),
                hint,
            );
        };
        if primitive.arity() != operands.len() {
            let message = format!(
                "the primitive behind `{}` takes {} arguments",
                name.text,
                primitive.arity()
            );
            return refuse(
                name.span,
                message,
                "make the function's arity and the settings file agree",
            );
        }
        let values = operands
            .iter()
            .map(|&(var, span)| self.bytes(var, span))
            .collect::<Result<Vec<_>>>()?;
        let lengths: Vec<_> = values.iter().map(|&var| self.length(var)).collect();
        Ok((
            Op::Crypto(Crypto::Function(primitive, values)),
            primitive.result(&lengths),
        ))
    }

    fn operator(&mut self, operator: Operator, operands: &[(Var, Span)]) -> Result<(Op, Type)> {
        let (name, kinds, result) = operator.signature();
        let mut values = Vec::new();
        for (&(var, span), kind) in operands.iter().zip(kinds) {
            values.push(match kind {
                Kind::Bytes if operator == Operator::Slice => self.bytes(var, span)?,
                Kind::Bytes => self.convert(var, &PUBLIC_BYTES, span)?,
                Kind::Number | Kind::Bool => self.convert(var, &Type::Int, span)?,
            });
        }
        let last = values
            .last()
            .and_then(|var| self.constants.get(var))
            .copied();
        let length = last.filter(|length| *length <= MAX_FIXED_LENGTH);
        let ty = match (operator, result) {
            (_, Kind::Bool) => Type::Bool,
            (_, Kind::Number) => Type::Int,
            (Operator::Slice, _) => Type::Bytes(self.secrecy(values[0]), length),
            (Operator::ToVarint, _) => PUBLIC_BYTES,
            (Operator::ToBig | Operator::ToLittle, _) if !matches!(length, Some(1..=16)) => {
                return refuse(
                    operands[1].1,
                    format!("the width of `{name}` must be a constant from 1 to 16"),
                    "write the widest form, and take a `slice` of it",
                );
            }
            _ => Type::Bytes(Secrecy::Public, length),
        };
        Ok((Op::Operator(operator, values), ty))
    }

    fn built_in(
        &mut self,
        name: &Ident,
        function: BuiltIn,
        operands: &[(Var, Span)],
    ) -> Result<(Op, Type)> {
        let bytes = |builder: &mut Self, at: usize| builder.bytes(operands[at].0, operands[at].1);
        let typed = |builder: &mut Self, at: usize, ty: &Type| {
            builder.convert(operands[at].0, ty, operands[at].1)
        };
        let key = |secrecy| Type::Bytes(secrecy, Some(KEY_LENGTH));
        Ok(match function {
            BuiltIn::Unit | BuiltIn::BothLemmas => (Op::Unit, Type::Unit),
            BuiltIn::True | BuiltIn::False => (Op::Bool(function == BuiltIn::True), Type::Bool),
            BuiltIn::Zero => (Op::Int(0), Type::Int),
            BuiltIn::Some => (
                Op::Some(operands[0].0),
                Type::Option(Box::new(self.ty(operands[0].0).clone())),
            ),
            BuiltIn::None => (Op::None, Type::Option(Box::new(Type::Unit))),
            BuiltIn::IsSome | BuiltIn::IsNone => match self.ty(operands[0].0) {
                Type::Option(_) => (
                    Op::IsVariant(name.text.replace('?', ""), operands[0].0),
                    Type::Bool,
                ),
                found => {
                    return mismatch(found, &Type::Option(Box::new(PUBLIC_BYTES)), operands[0].1);
                }
            },
            BuiltIn::Equal | BuiltIn::CheckNonce => match self.ty(operands[0].0).clone() {
                ty @ (Type::Int | Type::Bool) => {
                    (Op::Equal(operands[0].0, typed(self, 1, &ty)?), Type::Bool)
                }
                _ => (Op::Equal(bytes(self, 0)?, bytes(self, 1)?), Type::Bool),
            },
            BuiltIn::And => (
                Op::And(typed(self, 0, &Type::Bool)?, typed(self, 1, &Type::Bool)?),
                Type::Bool,
            ),
            BuiltIn::Not => (Op::Not(typed(self, 0, &Type::Bool)?), Type::Bool),
            BuiltIn::Length => (Op::Length(bytes(self, 0)?), Type::Int),
            BuiltIn::Plus => (
                Op::Add(typed(self, 0, &Type::Int)?, typed(self, 1, &Type::Int)?),
                Type::Int,
            ),
            BuiltIn::Times => (
                Op::Multiply(typed(self, 0, &Type::Int)?, typed(self, 1, &Type::Int)?),
                Type::Int,
            ),
            BuiltIn::CipherLength | BuiltIn::PkCipherLength => {
                let overhead = self.emit(
                    Op::Int(self.formats.overhead(function)),
                    Type::Int,
                    name.span,
                );
                (Op::Add(typed(self, 0, &Type::Int)?, overhead), Type::Int)
            }
            BuiltIn::Concat => {
                let (a, b) = (bytes(self, 0)?, bytes(self, 1)?);
                let length = self
                    .length(a)
                    .zip(self.length(b))
                    .and_then(|(a, b)| a.checked_add(b));
                (
                    Op::Concat(a, b),
                    Type::Bytes(self.secrecy(a).max(self.secrecy(b)), length),
                )
            }
            BuiltIn::Xor => {
                let (a, b) = (bytes(self, 0)?, bytes(self, 1)?);
                let length = self.length(a).zip(self.length(b)).map(|(a, b)| a.min(b));
                (
                    Op::Xor(a, b),
                    Type::Bytes(self.secrecy(a).max(self.secrecy(b)), length),
                )
            }
            BuiltIn::Hash => {
                let operand = bytes(self, 0)?;
                (
                    Op::Crypto(Crypto::Hash(operand)),
                    key(self.secrecy(operand)),
                )
            }
            BuiltIn::IsGroupElement => (
                Op::Crypto(Crypto::IsGroupElement(typed(self, 0, &PUBLIC_BYTES)?)),
                Type::Bool,
            ),
            BuiltIn::DhPublic => (
                Op::Crypto(Crypto::DhPublic(typed(self, 0, &key(Secrecy::Secret))?)),
                key(Secrecy::Public),
            ),
            BuiltIn::DhCombine => {
                let (public, secret) = (
                    typed(self, 0, &key(Secrecy::Public))?,
                    typed(self, 1, &key(Secrecy::Secret))?,
                );
                (
                    Op::Crypto(Crypto::DhCombine { public, secret }),
                    key(Secrecy::Secret),
                )
            }
            BuiltIn::Operator(operator) => self.operator(operator, operands)?,
            BuiltIn::VerifyKey | BuiltIn::EncryptKey => {
                return refuse(
                    name.span,
                    format!("`{}` is not supported in running code", name.text),
                    "use `get_vk(name)` or `get_encpk(name)`",
                );
            }
        })
    }
}

pub(super) fn ghost_in_code<T>(span: Span) -> Result<T> {
    refuse(
        span,
        "this value is ghost, so it does not exist at run time",
        "compute it with `kdf` in place of `gkdf`, or take a struct apart with `parse`",
    )
}
