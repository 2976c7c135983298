//! Evaluates the pure expressions at the leaves of a tree.

use super::{Exit, Flow, Meaning};
use crate::concrete::ir::Type;
use crate::spec::{Expr, Fault, Function};
use crate::verify::datum::Datum;
use crate::verify::merge::Mergeable;
use crate::verify::refusal::{Result, refuse};
use crate::verify::term::{Sort, Term};

impl Meaning<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Flow<Datum> {
        let terms = &self.paths.terms;
        Ok(match expr {
            Expr::Var(var) => match self.scope.iter().find(|it| it.0 == (self.depth, *var)) {
                Some((_, value)) => value.clone(),
                None => refuse("a variable is not bound")?,
            },
            Expr::Unit => Datum::Unit,
            Expr::Bool(value) => Datum::Leaf(terms.boolean(*value)),
            Expr::Int(value) => Datum::Leaf(terms.int(*value)),
            Expr::Bytes(value) => Datum::Leaf(terms.bytes(value)),
            Expr::Name(name) => match self.subject.program.name(name) {
                Some(declared) => Datum::Leaf(terms.name(name, declared.length)),
                None => refuse(format!("`{name}` is not declared"))?,
            },
            Expr::PublicKey(name) => Datum::Leaf(terms.public_key(name)),
            Expr::Apply(function, operands) => {
                let operands = self.leaves(operands)?;
                self.apply(*function, &operands)?
            }
            Expr::Struct(_, fields) => Datum::Struct(self.all(fields)?),
            Expr::Variant(name, tag, payload) => {
                let payload = payload.as_ref().map(|it| self.expr(it)).transpose()?;
                Datum::Variant(name.clone(), *tag, payload.map(Box::new))
            }
            Expr::IsVariant(name, value) => match self.expr(value)?.decided(self.paths)? {
                Datum::Variant(found, ..) => Datum::Leaf(terms.boolean(found == name)),
                _ => refuse("this is not an enum")?,
            },
            Expr::Serialize(value) => Datum::Leaf(self.expr(value)?.serialize(self.paths)?),
            Expr::Fit(value, ty) => {
                let value = self.expr(value)?;
                self.fit(value, ty)?
            }
        })
    }

    /// Structs and enums were fitted when they were built.
    pub(super) fn fit(&self, value: Datum, ty: &Type) -> Flow<Datum> {
        let terms = &self.paths.terms;
        match (value, ty) {
            (Datum::Leaf(bytes), Type::Bytes(_, Some(length)))
                if terms.sort(bytes) == Sort::Bytes(None)
                    && !self.paths.decide(terms.has_length(bytes, *length))? =>
            {
                Err(Exit::Halt(Fault::Length))
            }
            (Datum::Variant(name, tag, Some(payload)), Type::Option(ty)) => Ok(Datum::Variant(
                name,
                tag,
                Some(Box::new(self.fit(*payload, ty)?)),
            )),
            (either @ Datum::Either(..), _) if !self.plainly_fits(&either, ty) => {
                self.fit(either.decided(self.paths)?.clone(), ty)
            }
            (value, _) => Ok(value),
        }
    }

    /// Whether `fit` would not halt, whichever variant the value is.
    fn plainly_fits(&self, value: &Datum, ty: &Type) -> bool {
        let terms = &self.paths.terms;
        match (value, ty) {
            (Datum::Leaf(bytes), Type::Bytes(_, Some(length))) => {
                terms.sort(*bytes) != Sort::Bytes(None)
                    || terms.length(*bytes) == terms.int(*length)
            }
            (Datum::Variant(_, _, Some(payload)), Type::Option(ty)) => {
                self.plainly_fits(payload, ty)
            }
            (Datum::Either(_, both), _) => both.iter().all(|it| self.plainly_fits(it, ty)),
            _ => true,
        }
    }

    pub(super) fn read_counter(&mut self, name: &str) -> Flow<Datum> {
        let format = self.subject.settings.algorithms.counter;
        self.apply(
            Function::Encode(format),
            &[self.counter(name, &self.increments)],
        )
    }

    pub(super) fn apply(&mut self, function: Function, operands: &[Term]) -> Flow<Datum> {
        let term = self.paths.call(function, operands)?.map_err(Exit::Halt)?;
        Ok(Datum::Leaf(self.trace.note(term, &self.span)))
    }

    pub(super) fn all(&mut self, values: &[Expr]) -> Flow<Vec<Datum>> {
        values.iter().map(|value| self.expr(value)).collect()
    }

    pub(super) fn leaves(&mut self, values: &[Expr]) -> Flow<Vec<Term>> {
        Ok(self
            .all(values)?
            .iter()
            .map(Datum::leaf)
            .collect::<Result<_>>()?)
    }

    pub(super) fn bytes(&mut self, value: &Expr) -> Flow<Term> {
        self.sorted(value, Sort::Bytes(None))
    }

    pub(super) fn sorted(&mut self, value: &Expr, sort: Sort) -> Flow<Term> {
        let term = self.expr(value)?.leaf()?;
        if self.paths.terms.sort(term) != sort {
            refuse("this value is of the wrong kind")?;
        }
        Ok(term)
    }
}
