//! Concretises the bodies of routines.

use super::atoms::{PUBLIC_BYTES, ghost_in_code};
use super::builder::{Builder, Outcome};
use super::conversions::mismatch;
use super::ir::{Arm, Block, Crypto, End, Op, Secrecy, Type, Var};
use crate::diagnostic::{Result, refuse};
use crate::resolve::{BuiltIn, Function, TypeItem};
use crate::settings::{NONCE_LENGTH, TAG_LENGTH};
use crate::syntax::ast::{self, Atom, AtomKind, Expr, ExprKind, Ident, Operation};

impl<'a> Builder<'a> {
    pub fn expr(&mut self, expr: &'a Expr) -> Result<Outcome> {
        let span = expr.span;
        let (op, ty) = match &*expr.kind {
            ExprKind::Block { proof: true, .. }
            | ExprKind::Forall { .. }
            | ExprKind::Lemma(..)
            | ExprKind::Assert(_)
            | ExprKind::Assume(_)
            | ExprKind::Admit
            | ExprKind::Debug => return Ok(Outcome::Ghost),
            ExprKind::Block { body, .. }
            | ExprKind::Pack(_, body)
            | ExprKind::Split { body, .. }
            | ExprKind::FalseElim { body, .. }
            | ExprKind::OpenType(_, body)
            | ExprKind::Choose {
                domain: ast::Domain::Index,
                body,
                ..
            } => return self.expr(body),
            ExprKind::LetGhost { binder, body, .. } | ExprKind::Choose { binder, body, .. } => {
                return self.with(binder, None, body);
            }
            ExprKind::Atom(atom) => {
                return Ok(self.atom(atom)?.map_or(Outcome::Ghost, Outcome::Value));
            }
            ExprKind::Let {
                binder,
                ty,
                value,
                body,
            } => {
                let var = self.bound_value(value, ty.as_ref())?;
                return self.with(binder, var, body);
            }
            ExprKind::Unpack {
                binder,
                value,
                body,
                ..
            } => {
                let var = self.atom(value)?;
                return self.with(binder, var, body);
            }
            ExprKind::Input { binder, body, .. } => {
                let var = self.emit(Op::Input, PUBLIC_BYTES, binder.span);
                return self.with(binder, Some(var), body);
            }
            ExprKind::If(condition, then, otherwise) => {
                return self.conditional(condition, then, Some(otherwise));
            }
            ExprKind::Guard(condition, then) => return self.conditional(condition, then, None),
            ExprKind::Case {
                scrutinee,
                arms,
                validation,
            } => {
                return self.case(
                    scrutinee,
                    arms,
                    validation.as_ref().map(|(_, otherwise)| otherwise),
                );
            }
            ExprKind::Parse {
                value,
                ty,
                binders,
                body,
                otherwise,
            } => return self.parse(value, ty, binders, body, otherwise.as_ref()),
            ExprKind::Output(value, _) => {
                (Op::Output(self.value_as(value, &PUBLIC_BYTES)?), Type::Unit)
            }
            ExprKind::Call(callee, arguments) => {
                let def = self.formats.items.defs[callee.name.text.as_str()];
                self.held_here(&callee.name, std::slice::from_ref(&def.locality))?;
                self.instances_of_call(def, callee)?;
                let values = self.arguments(
                    def.parameters.iter().map(|parameter| &parameter.ty),
                    arguments,
                )?;
                let result = self.formats.format(&def.result)?;
                let var = self.emit(
                    Op::Call(callee.name.text.clone(), values),
                    result.clone().unwrap_or(Type::Unit),
                    span,
                );
                return Ok(result.map_or(Outcome::Ghost, |_| Outcome::Value(var)));
            }
            ExprKind::Crypto(operation, arguments) => {
                let (crypto, ty) = self.operation(operation, arguments)?;
                (Op::Crypto(crypto), ty)
            }
            ExprKind::GetCounter(counter) => (
                Op::GetCounter(self.counter(counter)?),
                Type::Bytes(Secrecy::Public, self.formats.settings.length("counter")),
            ),
            ExprKind::IncrementCounter(counter) => {
                (Op::IncrementCounter(self.counter(counter)?), Type::Unit)
            }
        };
        Ok(Outcome::Value(self.emit(op, ty, span)))
    }

    fn with(&mut self, binder: &'a Ident, var: Option<Var>, body: &'a Expr) -> Result<Outcome> {
        self.bind(binder, var);
        let outcome = self.expr(body);
        self.scope.variables.pop();
        outcome
    }

    fn branch(&mut self, body: &'a Expr) -> Result<Box<Block>> {
        self.block(body.span, |builder| builder.expr(body))
            .map(Box::new)
    }

    /// Evaluates the right side of a `let`.
    fn bound_value(
        &mut self,
        value: &'a Expr,
        annotation: Option<&ast::Type>,
    ) -> Result<Option<Var>> {
        let annotation = annotation.map(|ty| self.formats.format(ty)).transpose()?;
        if annotation == Some(None) && matches!(*value.kind, ExprKind::Atom(_)) {
            return Ok(None);
        }
        let earlier_gets = self.gets.len();
        match (self.expr(value)?, annotation) {
            (Outcome::Branches(end), annotation) => {
                self.uses
                    .in_inner_branch
                    .extend(self.gets[earlier_gets..].iter().cloned());
                self.rejoin(end, annotation, value.span)
            }
            (Outcome::Ghost, _) | (_, Some(None)) => Ok(None),
            // Bytes stay unparsed until a `parse` or a `case`, which can say what to do if they are malformed.
            (Outcome::Value(var), Some(Some(Type::Struct(_) | Type::Enum(_))))
                if matches!(self.ty(var), Type::Bytes(..)) =>
            {
                Ok(Some(var))
            }
            (Outcome::Value(var), Some(Some(ty))) => self.convert(var, &ty, value.span).map(Some),
            (Outcome::Value(var), None) => Ok(Some(var)),
        }
    }

    /// Without an `otherwise` this is `guard`, which yields `None`.
    fn conditional(
        &mut self,
        condition: &'a Atom,
        then: &'a Expr,
        otherwise: Option<&'a Expr>,
    ) -> Result<Outcome> {
        let span = condition.span;
        let condition = self.value_as(condition, &Type::Bool)?;
        let then = self.branch(then)?;
        let otherwise = match otherwise {
            Some(otherwise) => self.branch(otherwise)?,
            None => Box::new(self.block(span, |builder| {
                Ok(Outcome::Value(builder.emit(
                    Op::None,
                    Type::Option(Box::new(Type::Unit)),
                    span,
                )))
            })?),
        };
        Ok(Outcome::Branches(End::If {
            condition,
            then,
            otherwise,
        }))
    }

    fn case(
        &mut self,
        scrutinee: &'a Expr,
        arms: &'a [ast::Arm],
        otherwise: Option<&'a Expr>,
    ) -> Result<Outcome> {
        let span = scrutinee.span;
        let Some(value) = self.bound_value(scrutinee, None)? else {
            return ghost_in_code(span);
        };
        let enumeration = self
            .formats
            .items
            .enum_of(arms)
            .and_then(|item| self.program.enumeration(&item.name.text));
        let Some(enumeration) = enumeration else {
            let Type::Option(payload) = self.ty(value).clone() else {
                return mismatch(self.ty(value), &Type::Option(Box::new(PUBLIC_BYTES)), span);
            };
            let payload = self.fresh(*payload);
            let arms = self.arms(arms, vec![("Some", Some(payload)), ("None", None)])?;
            return Ok(Outcome::Branches(End::Case { value, arms }));
        };
        let format = enumeration.name.clone();
        let variants = enumeration
            .variants
            .iter()
            .map(|variant| (variant.name.as_str(), variant.payload.as_ref()));
        if *self.ty(value) == Type::Enum(format.clone()) {
            let variants = variants
                .map(|(name, ty)| (name, ty.map(|ty| self.fresh(ty.clone()))))
                .collect();
            return Ok(Outcome::Branches(End::Case {
                value,
                arms: self.arms(arms, variants)?,
            }));
        }
        let bytes = self.bytes(value, span)?;
        self.require_parsable_enum(&format, span)?;
        let variants = variants
            .map(|(name, ty)| (name, ty.map(|ty| self.wire_part(bytes, ty))))
            .collect();
        let arms = self.arms(arms, variants)?;
        let otherwise = otherwise.map(|body| self.branch(body)).transpose()?;
        Ok(Outcome::Branches(End::ParseEnum {
            bytes,
            format,
            arms,
            otherwise,
        }))
    }

    /// Puts the arms in the order of `variants`, each of which comes with its payload.
    fn arms(
        &mut self,
        arms: &'a [ast::Arm],
        variants: Vec<(&str, Option<Var>)>,
    ) -> Result<Vec<Arm>> {
        let mut ordered = Vec::new();
        for (variant, payload) in variants {
            for arm in arms.iter().filter(|arm| arm.variant.text == variant) {
                let body = self.block(arm.body.span, |builder| {
                    arm.binder
                        .iter()
                        .for_each(|binder| builder.bind(binder, payload));
                    builder.expr(&arm.body)
                })?;
                ordered.push(Arm {
                    variant: variant.to_owned(),
                    payload,
                    body,
                });
            }
        }
        Ok(ordered)
    }

    fn parse(
        &mut self,
        value: &'a Atom,
        ty: &ast::Type,
        binders: &'a [Ident],
        body: &'a Expr,
        otherwise: Option<&'a Expr>,
    ) -> Result<Outcome> {
        let Some(TypeItem::Struct(structure)) = self.formats.items.type_item(ty) else {
            unreachable!("resolution lets only a struct be parsed");
        };
        let format = structure.name.text.clone();
        let whole = Type::Struct(format.clone());
        let mut source = self.value(value)?;
        let is_typed = *self.ty(source) == whole;
        let fields: Vec<Var> = if is_typed {
            self.program
                .parts(&whole)
                .into_iter()
                .map(|ty| self.fresh(ty.clone()))
                .collect()
        } else {
            source = self.bytes(source, value.span)?;
            source = self.readable(source, &format, value.span)?;
            self.wire_fields(source, &format, ty.span)?
        };
        let then = Box::new(self.block(body.span, |builder| {
            let mut remaining = fields.iter().copied();
            for (binder, field) in binders.iter().zip(&structure.fields) {
                let var = builder
                    .formats
                    .format(&field.ty)?
                    .and_then(|_| remaining.next());
                builder.bind(binder, var);
            }
            builder.expr(body)
        })?);
        Ok(Outcome::Branches(if is_typed {
            End::Unpack {
                value: source,
                fields,
                then,
            }
        } else {
            let otherwise = otherwise.map(|body| self.branch(body)).transpose()?;
            End::Parse {
                bytes: source,
                format,
                fields,
                then,
                otherwise,
            }
        }))
    }

    fn counter(&mut self, used: &'a ast::Indexed) -> Result<String> {
        let declared = self.formats.items.counters[used.name.text.as_str()];
        self.held_here(&used.name, std::slice::from_ref(&declared.locality))?;
        self.single_instance("counter", used)?;
        Ok(used.name.text.clone())
    }

    /// The `base` of `pattern i. xor(i, base)`.
    fn nonce_mask(&mut self, pattern: &'a ast::NoncePattern) -> Result<Option<Var>> {
        let is_counter = |atom: &Atom| matches!(&*atom.kind, AtomKind::Variable(name) if name.text == pattern.counter.text);
        if is_counter(&pattern.nonce) {
            return Ok(None);
        }
        if let AtomKind::Apply(name, _, operands) = &*pattern.nonce.kind
            && let Function::BuiltIn(BuiltIn::Xor) = self.formats.items.function(name)
            && let Some(position) = operands.iter().position(is_counter)
        {
            // As a ghost, the counter cannot enter the base.
            self.bind(&pattern.counter, None);
            let mask = self.value_as_bytes(&operands[1 - position]);
            self.scope.variables.pop();
            return mask.map(Some);
        }
        refuse(
            pattern.nonce.span,
            "this nonce pattern is not supported",
            "write `pattern i. xor(i, base)`, or no pattern",
        )
    }

    fn operation(
        &mut self,
        operation: &'a Operation,
        arguments: &'a [Atom],
    ) -> Result<(Crypto, Type)> {
        let operands = arguments
            .iter()
            .map(|argument| self.value_as_bytes(argument))
            .collect::<Result<Vec<_>>>()?;
        let (key, text) = (operands[0], operands[1]);
        let length = self.length(text);
        let sealed = |overhead: usize| {
            Type::Bytes(
                Secrecy::Public,
                length.and_then(|length| length.checked_add(overhead)),
            )
        };
        let opened = |overhead: usize| {
            Type::Option(Box::new(Type::Bytes(
                Secrecy::Secret,
                length.and_then(|length| length.checked_sub(overhead)),
            )))
        };
        let verified = Type::Option(Box::new(self.ty(text).clone()));
        let public_key_overhead = self.formats.overhead(BuiltIn::PkCipherLength);
        let settings = self.formats.settings;
        Ok(match operation {
            Operation::Kdf { slice, .. } => {
                let lengths = slice
                    .row
                    .iter()
                    .map(|name| self.formats.length_constant(name))
                    .collect::<Result<Vec<_>>>()?;
                let ty = Type::Bytes(Secrecy::Secret, Some(lengths[slice.index]));
                (
                    Crypto::Kdf {
                        salt: key,
                        ikm: text,
                        info: operands[2],
                        lengths,
                        index: slice.index,
                        expands: slice.expands,
                    },
                    ty,
                )
            }
            Operation::AeadEncrypt(counter, pattern) => {
                let mask = pattern
                    .as_ref()
                    .map_or(Ok(None), |pattern| self.nonce_mask(pattern))?;
                (
                    Crypto::Seal {
                        counter: self.counter(counter)?,
                        mask,
                        key,
                        plaintext: text,
                        aad: operands[2],
                    },
                    sealed(TAG_LENGTH),
                )
            }
            Operation::AeadDecrypt => (
                Crypto::Open {
                    key,
                    ciphertext: text,
                    aad: operands[2],
                    nonce: operands[3],
                },
                opened(TAG_LENGTH),
            ),
            Operation::Encrypt => (
                Crypto::Encrypt {
                    key,
                    plaintext: text,
                },
                sealed(NONCE_LENGTH + TAG_LENGTH),
            ),
            Operation::Decrypt => (
                Crypto::Decrypt {
                    key,
                    ciphertext: text,
                },
                opened(NONCE_LENGTH + TAG_LENGTH),
            ),
            Operation::PkEncrypt => (
                Crypto::PublicEncrypt {
                    key,
                    plaintext: text,
                },
                sealed(public_key_overhead),
            ),
            Operation::PkDecrypt => (
                Crypto::PublicDecrypt {
                    key,
                    ciphertext: text,
                },
                opened(public_key_overhead),
            ),
            Operation::Mac => (
                Crypto::Mac { key, message: text },
                Type::Bytes(self.secrecy(text), settings.length("maclen")),
            ),
            Operation::MacVerify => (
                Crypto::MacVerify {
                    key,
                    message: text,
                    tag: operands[2],
                },
                verified,
            ),
            Operation::Sign => (
                Crypto::Sign { key, message: text },
                Type::Bytes(self.secrecy(text), settings.length("signature")),
            ),
            Operation::Verify => (
                Crypto::Verify {
                    key,
                    message: text,
                    signature: operands[2],
                },
                verified,
            ),
        })
    }
}
