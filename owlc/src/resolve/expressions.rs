//! Resolves the bodies of routines.

use super::TypeItem;
use super::scope::{Namespace, Resolver, count};
use crate::diagnostic::{Result, Span, refuse};
use crate::syntax::ast::*;

impl<'a> Resolver<'a> {
    pub fn expr(&mut self, expr: &'a Expr) -> Result<()> {
        let has_effect = matches!(
            *expr.kind,
            ExprKind::Input { .. }
                | ExprKind::Output(..)
                | ExprKind::Call(..)
                | ExprKind::Crypto(..)
                | ExprKind::GetCounter(_)
                | ExprKind::IncrementCounter(_)
        );
        if self.in_proof && has_effect {
            return refuse(
                expr.span,
                "a proof cannot do this, because proofs are erased",
                "move it out of the `proof` or `forall` block",
            );
        }
        self.scoped(expr.span, |resolver| resolver.expr_kind(expr))
    }

    fn proof(&mut self, body: &'a Expr) -> Result<()> {
        let outer = std::mem::replace(&mut self.in_proof, true);
        self.expr(body)?;
        self.in_proof = outer;
        Ok(())
    }

    fn with_variable(&mut self, binder: &'a Ident, body: &'a Expr) -> Result<()> {
        self.bind(Namespace::Variable, binder);
        self.expr(body)
    }

    fn expr_kind(&mut self, expr: &'a Expr) -> Result<()> {
        match &*expr.kind {
            ExprKind::Atom(atom) => self.atom(atom),
            ExprKind::Block { body, proof: false } => self.expr(body),
            ExprKind::Block { body, proof: true } => self.proof(body),
            ExprKind::Let {
                binder,
                ty,
                value,
                body,
            } => {
                ty.iter().try_for_each(|ty| self.ty(ty))?;
                self.expr(value)?;
                self.with_variable(binder, body)
            }
            ExprKind::Input {
                binder,
                endpoint,
                body,
            } => {
                endpoint
                    .iter()
                    .for_each(|endpoint| self.bind(Namespace::Endpoint, endpoint));
                self.with_variable(binder, body)
            }
            ExprKind::Output(value, endpoint) => {
                self.atom(value)?;
                endpoint.iter().try_for_each(|endpoint| match endpoint {
                    Endpoint::Variable(name) => self.local(Namespace::Endpoint, name),
                    Endpoint::Locality(locality) => self.locality(locality),
                })
            }
            ExprKind::If(condition, then, otherwise) => {
                self.atom(condition)?;
                self.expr(then)?;
                self.expr(otherwise)
            }
            ExprKind::Guard(value, body) | ExprKind::OpenType(value, body) => {
                self.atom(value).and_then(|()| self.expr(body))
            }
            ExprKind::Case {
                scrutinee,
                arms,
                validation,
            } => {
                self.expr(scrutinee)?;
                self.arms(scrutinee.span, arms)?;
                validation.iter().try_for_each(|(ty, otherwise)| {
                    self.ty(ty)?;
                    self.validation(ty, arms)?;
                    self.expr(otherwise)
                })
            }
            ExprKind::Parse {
                value,
                ty,
                binders,
                body,
                otherwise,
            } => {
                self.atom(value)?;
                self.ty(ty)?;
                let Some(TypeItem::Struct(structure)) = self.items.type_item(ty) else {
                    return refuse(
                        ty.span,
                        "`parse` needs a struct",
                        "take an enum or an option apart with `case`",
                    );
                };
                let name = Ident {
                    span: ty.span,
                    text: structure.name.text.clone(),
                };
                count(&name, "field", binders.len(), structure.fields.len())?;
                otherwise
                    .iter()
                    .try_for_each(|otherwise| self.expr(otherwise))?;
                self.bind_all(Namespace::Variable, binders)?;
                self.expr(body)
            }
            ExprKind::Call(used, arguments) => self.call(used, arguments),
            ExprKind::Crypto(operation, arguments) => {
                self.operation(expr.span, operation, arguments)
            }
            ExprKind::GetCounter(counter) | ExprKind::IncrementCounter(counter) => {
                self.counter(counter)
            }
            ExprKind::Pack(index, body) => self
                .local(Namespace::Index, index)
                .and_then(|()| self.expr(body)),
            ExprKind::Unpack {
                index,
                binder,
                value,
                body,
            } => {
                self.atom(value)?;
                self.bind(Namespace::Index, index);
                self.with_variable(binder, body)
            }
            ExprKind::LetGhost {
                binder,
                value,
                body,
            } => self
                .atom(value)
                .and_then(|()| self.with_variable(binder, body)),
            ExprKind::Lemma(lemma, arguments) => {
                if let Lemma::CrossDh(name) = lemma {
                    self.name(name)?;
                }
                let (name, arity) = match lemma {
                    Lemma::CollisionResistance => ("crh_lemma", 2),
                    Lemma::KdfInjective => ("kdf_inj_lemma", 2),
                    Lemma::DisjointNotEqual => ("disjoint_not_eq_lemma", 2),
                    Lemma::IsConstant => ("is_constant_lemma", 1),
                    Lemma::CrossDh(_) => ("cross_dh_lemma", 1),
                };
                self.arguments(
                    &Ident {
                        span: expr.span,
                        text: name.to_owned(),
                    },
                    arguments,
                    arity,
                )
            }
            ExprKind::Assert(prop) | ExprKind::Assume(prop) => self.prop(prop),
            ExprKind::Admit | ExprKind::Debug => Ok(()),
            ExprKind::Choose {
                binder,
                domain,
                such_that,
                body,
            } => {
                self.bind_quantified(binder, *domain);
                self.prop(such_that)?;
                self.expr(body)
            }
            ExprKind::Forall {
                binders,
                assuming,
                body,
            } => {
                binders
                    .iter()
                    .for_each(|(binder, domain)| self.bind_quantified(binder, *domain));
                assuming.iter().try_for_each(|prop| self.prop(prop))?;
                self.proof(body)
            }
            ExprKind::Split { on, when, body, .. } => {
                match on {
                    Split::Prop(prop) => self.prop(prop)?,
                    Split::NameOf(value) => self.atom(value)?,
                }
                when.iter().try_for_each(|prop| self.prop(prop))?;
                self.expr(body)
            }
            ExprKind::FalseElim { when, body } => when
                .iter()
                .try_for_each(|prop| self.prop(prop))
                .and_then(|()| self.expr(body)),
        }
    }

    /// Requires exactly one arm for each variant of one enum.
    fn arms(&mut self, scrutinee: Span, arms: &'a [Arm]) -> Result<()> {
        let mut missing: Vec<(&str, bool)> = match self.items.enum_of(arms) {
            Some(enumeration) => enumeration
                .variants
                .iter()
                .map(|(name, payload)| (name.text.as_str(), payload.is_some()))
                .collect(),
            None => vec![("Some", true), ("None", false)],
        };
        for arm in arms {
            let variant = &arm.variant;
            let Some(position) = missing.iter().position(|&(name, _)| name == variant.text) else {
                let message = format!(
                    "`{}` is not a variant that this `case` still lacks",
                    variant.text
                );
                return refuse(
                    variant.span,
                    message,
                    "give one arm to each variant of one enum, or to `Some` and `None`",
                );
            };
            let (name, has_payload) = missing.remove(position);
            if has_payload != arm.binder.is_some() {
                let (has, binder) = if has_payload { ("a", " x") } else { ("no", "") };
                return refuse(
                    variant.span,
                    format!("`{name}` has {has} payload"),
                    format!("write `| {name}{binder} =>`"),
                );
            }
            self.scoped(variant.span, |resolver| {
                resolver.bind_all(Namespace::Variable, &arm.binder)?;
                resolver.expr(&arm.body)
            })?;
        }
        match missing.first() {
            Some((name, _)) => refuse(
                scrutinee,
                format!("this `case` has no arm for `{name}`"),
                format!("add `| {name} ..`"),
            ),
            None => Ok(()),
        }
    }

    fn validation(&self, ty: &Type, arms: &[Arm]) -> Result<()> {
        match (self.items.type_item(ty), self.items.enum_of(arms)) {
            (Some(TypeItem::Enum(named)), Some(taken_apart))
                if std::ptr::eq(named, taken_apart) =>
            {
                Ok(())
            }
            (None, None) => Ok(()),
            _ => refuse(
                ty.span,
                "the arms are not the variants of this type",
                "name their enum, or `Option T`, after `as`",
            ),
        }
    }

    fn call(&mut self, used: &'a Indexed, arguments: &'a [Atom]) -> Result<()> {
        let name = &used.name;
        self.expand(Namespace::Routine, name)?;
        let Some(def) = self.items.defs.get(name.text.as_str()) else {
            let message = format!(
                "`{}` is called before its declaration is complete",
                name.text
            );
            return refuse(
                name.span,
                message,
                "Owl has no recursion: no routine may call itself, directly or through others",
            );
        };
        self.called.entry(&name.text).or_insert(name.span);
        self.indices(used, &def.head)?;
        self.arguments(name, arguments, def.parameters.len())
    }

    fn counter(&mut self, used: &Indexed) -> Result<()> {
        self.items.algorithms.insert("counter");
        self.global(Namespace::Counter, &used.name)?;
        self.indices(used, &self.items.counters[used.name.text.as_str()].head)
    }

    fn operation(
        &mut self,
        span: Span,
        operation: &'a Operation,
        arguments: &'a [Atom],
    ) -> Result<()> {
        let (name, arity) = match operation {
            Operation::Kdf {
                salt_hints,
                ikm_hints,
                slice,
            } => {
                self.lengths(&slice.row)?;
                for hint in salt_hints.iter().chain(ikm_hints) {
                    if let Some(odh) = &hint.odh {
                        self.global(Namespace::Odh, &odh.name)?;
                        self.indices(odh, &self.items.odhs[odh.name.text.as_str()].head)?;
                    }
                    hint.indices
                        .iter()
                        .try_for_each(|index| self.local(Namespace::Index, index))?;
                }
                ("kdf", 3)
            }
            Operation::AeadEncrypt(counter, pattern) => {
                self.counter(counter)?;
                self.nonce_pattern(pattern.as_ref())?;
                ("st_aead_enc", 3)
            }
            Operation::AeadDecrypt => ("st_aead_dec", 4),
            Operation::Encrypt => ("aenc", 2),
            Operation::Decrypt => ("adec", 2),
            Operation::PkEncrypt => ("pkenc", 2),
            Operation::PkDecrypt => ("pkdec", 2),
            Operation::Mac => ("mac", 2),
            Operation::MacVerify => ("mac_vrfy", 3),
            Operation::Sign => ("sign", 2),
            Operation::Verify => ("vrfy", 3),
        };
        self.items.algorithms.extend(match operation {
            Operation::Kdf { .. } => &["hash"][..],
            Operation::AeadEncrypt(..) | Operation::AeadDecrypt => &["cipher", "counter"],
            Operation::Encrypt | Operation::Decrypt => &["cipher"],
            Operation::Mac | Operation::MacVerify => &["mac"],
            Operation::PkEncrypt | Operation::PkDecrypt | Operation::Sign | Operation::Verify => {
                &[]
            }
        });
        self.items.computes_macs |= matches!(operation, Operation::Mac | Operation::MacVerify);
        self.items.uses_random_nonces |=
            matches!(operation, Operation::Encrypt | Operation::Decrypt);
        self.arguments(
            &Ident {
                span,
                text: name.to_owned(),
            },
            arguments,
            arity,
        )
    }
}
