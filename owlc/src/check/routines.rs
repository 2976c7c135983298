//! Checks a routine by running it on unknown values.
//!
//! Each branch is visited once. What depends on corruption stays in the
//! conditions of a value's forms, and the solver does the splitting, so
//! `pcase`, `corr_case` and `false_elim` are accepted but have nothing to do.

use super::atoms::Mode;
use super::context::{Checked, Checker};
use super::goals::Goals;
use super::terms::{Sort, TRUE, Term};
use super::values::{Form, Index, IndexKind, Scope, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::ast::{self, Atom, Expr, ExprKind, Ident};

/// The type that an expression must have.
pub(super) struct Expected<'a> {
    ty: &'a ast::Type,
    scope: Scope<'a>,
    is_result: bool,
}

pub(super) const BRANCH_HINT: &str =
    "the adversary sees which way a routine goes: branch only on public data";

impl<'a> Checker<'a> {
    pub fn routine(&mut self, def: &'a ast::Def) -> Checked<()> {
        let (meaning, terms) = (self.meaning, self.terms);
        let mut scope = Scope::default();
        for (names, kind) in [
            (&def.head.indices.sessions, IndexKind::Session),
            (&def.head.indices.parties, IndexKind::Party),
        ] {
            for name in names {
                scope = scope.with_index(
                    name,
                    Index {
                        term: terms.fresh(&name.text, Sort::Index),
                        kind: Some(kind),
                    },
                );
            }
        }
        self.site.locality = meaning.items.locality(&def.locality);
        self.site.parties = scope.indices(&def.locality.parties);
        let (scope, parameters, facts) = meaning.assume_fields(&def.parameters, &scope)?;
        self.prover.learn(facts);
        for requirement in &def.requires {
            self.prover.learn(meaning.lasting(requirement, &scope)?);
        }
        let arguments = parameters.iter().map(|parameter| parameter.term);
        self.prover.learn(meaning.happened(
            &def.head.name,
            scope.indices(def.head.indices.iter()),
            arguments,
        ));
        let name = &def.head.name.text;
        if def.body.is_none() {
            let result = terms.fresh("result", Sort::Bytes);
            let result = self.accept(meaning.assume(result, &def.result, &scope)?);
            self.supplied(&def.result, &format!("{name}: the result"), &result)?;
        } else if meaning.is_exported(def) {
            for (field, value) in def.parameters.iter().zip(&parameters) {
                let called = format!("{name}: {}", field.name.text);
                self.supplied(&field.ty, &called, value)?;
            }
        }
        if self.is_contradictory()? {
            let message =
                format!("the signature of `{name}` contradicts itself or the declarations");
            let hint = "anything could be proved from it: weaken its types or its `requires`";
            return Err(Diagnostic::new(def.head.name.span, message, hint).into());
        }
        if let Some(body) = &def.body {
            self.expr(
                body,
                &scope,
                Some(&Expected {
                    ty: &def.result,
                    scope: scope.clone(),
                    is_result: true,
                }),
            )?;
        }
        Ok(())
    }

    pub fn mode(&self) -> Mode<'_> {
        Mode::Code(&self.site)
    }

    pub fn atom(&mut self, atom: &'a Atom, scope: &Scope<'a>) -> Checked<Value<'a>> {
        let value = self.meaning.atom(atom, scope, self.mode())?;
        self.require_pending()?;
        Ok(value)
    }

    fn require_pending(&mut self) -> Checked<()> {
        self.site
            .pending
            .take()
            .into_iter()
            .try_for_each(|(span, goals)| self.require(span, goals))
    }

    /// Checks an expression, and notes what was known around it.
    pub fn expr(
        &mut self,
        expr: &'a Expr,
        scope: &Scope<'a>,
        expected: Option<&Expected<'a>>,
    ) -> Checked<Value<'a>> {
        let before = self.visits.point(self.prover.facts());
        let value = self.apply_rule(expr, scope, expected)?;
        self.visits
            .record(expr, scope, before, self.prover.facts(), &value);
        Ok(value)
    }

    fn apply_rule(
        &mut self,
        expr: &'a Expr,
        scope: &Scope<'a>,
        expected: Option<&Expected<'a>>,
    ) -> Checked<Value<'a>> {
        let (meaning, terms, span) = (self.meaning, self.terms, expr.span);
        let value = match &*expr.kind {
            ExprKind::Block { body, proof: false } => return self.expr(body, scope, expected),
            ExprKind::Let {
                binder,
                ty,
                value,
                body,
            } => {
                let value = self.bound_value(value, ty.as_ref(), scope)?;

                return self.expr(body, &scope.with(binder, value), expected);
            }
            ExprKind::Input { binder, body, .. } => {
                self.counts.forget();
                return self.expr(
                    body,
                    &scope.with(binder, terms.public(terms.fresh(&binder.text, Sort::Bytes))),
                    expected,
                );
            }
            ExprKind::Unpack {
                index,
                binder,
                value,
                body,
            } => {
                let value = self.atom(value, scope)?;
                let scope = self.unpack(index, binder, &value, scope);
                return self.expr(body, &scope, expected);
            }
            ExprKind::If(condition, then, otherwise) => {
                return self.conditional(condition, then, Some(otherwise), scope, expected);
            }
            ExprKind::Guard(condition, then) => {
                return self.conditional(condition, then, None, scope, expected);
            }
            ExprKind::Case {
                scrutinee,
                arms,
                validation,
            } => {
                return self.case(
                    scrutinee,
                    arms,
                    validation.as_ref().map(|(_, otherwise)| otherwise),
                    scope,
                    expected,
                );
            }
            ExprKind::Parse {
                value,
                ty,
                binders,
                body,
                otherwise,
            } => {
                let (inner, fields) = self.parse(value, ty, binders, otherwise.is_some(), scope)?;
                let parsed = if otherwise.is_some() {
                    terms.fresh("parsed", Sort::Bool)
                } else {
                    TRUE
                };
                let mut branches = vec![self.branch(parsed, |checker| {
                    checker.prover.learn(fields);
                    checker.expr(body, &inner, expected)
                })?];
                if let Some(otherwise) = otherwise {
                    branches.push(self.branch(terms.not(parsed), |checker| {
                        checker.expr(otherwise, scope, expected)
                    })?);
                }
                return Ok(self.rejoin(&branches));
            }
            ExprKind::LetGhost { .. }
            | ExprKind::Choose { .. }
            | ExprKind::Split { .. }
            | ExprKind::FalseElim { .. }
            | ExprKind::OpenType(..) => {
                return self.proof_scope(expr, scope, expected);
            }
            ExprKind::Block { proof: true, .. }
            | ExprKind::Lemma(..)
            | ExprKind::Assert(_)
            | ExprKind::Assume(_)
            | ExprKind::Admit
            | ExprKind::Forall { .. }
            | ExprKind::Debug => {
                self.proof_step(expr, scope)?;
                terms.unit()
            }
            ExprKind::Atom(atom)
                if expected.is_some_and(|expected| meaning.is_ghost(expected.ty)) =>
            {
                terms.ghost(meaning.term(atom, scope)?)
            }
            ExprKind::Atom(atom) => self.atom(atom, scope)?,
            ExprKind::Pack(index, inner) => {
                let inner = self.expr(inner, scope, None)?;
                terms.value(inner.term, Form::Packed(scope.index(index).term, inner))
            }
            ExprKind::Output(atom, _) => {
                let hint =
                    "encrypt it first, or declare with `corr` when the adversary may know it";
                let value = self.atom(atom, scope)?;
                self.require(
                    atom.span,
                    value.contents.must_be_public(terms, "the network", hint),
                )?;
                if self.is_contradictory()? {
                    self.findings.unreachable_outputs.push(span);
                }
                self.counts.forget();
                terms.unit()
            }
            ExprKind::Call(callee, arguments) => self.call(span, callee, arguments, scope)?,
            ExprKind::Crypto(operation, arguments) => {
                self.operation(span, operation, arguments, scope)?
            }
            ExprKind::GetCounter(counter) => self.read_count(counter, scope)?,
            ExprKind::IncrementCounter(counter) => {
                self.spend_count(counter, scope)?;
                terms.unit()
            }
        };
        self.finish(span, value, expected)
    }

    /// Ends a path with `value`.
    fn finish(
        &mut self,
        span: Span,
        value: Value<'a>,
        expected: Option<&Expected<'a>>,
    ) -> Checked<Value<'a>> {
        if let Some(expected) = expected {
            self.require(
                span,
                self.meaning
                    .demand_result(&value, expected.ty, &expected.scope)?,
            )?;
            if expected.is_result && self.is_contradictory()? {
                self.findings.unreachable.push(span);
            }
        }
        Ok(value)
    }

    fn bound_value(
        &mut self,
        value: &'a Expr,
        ty: Option<&'a ast::Type>,
        scope: &Scope<'a>,
    ) -> Checked<Value<'a>> {
        let Some(ty) = ty else {
            return self.expr(value, scope, None);
        };
        let value = self.expr(
            value,
            scope,
            Some(&Expected {
                ty,
                scope: scope.clone(),
                is_result: false,
            }),
        )?;
        // These know more than their type says, such as the values of ghost fields.
        let is_built = matches!(
            value.forms.as_slice(),
            [(
                _,
                Form::Struct { .. } | Form::Enum { .. } | Form::Packed(..)
            )]
        );
        if is_built && !self.meaning.is_ghost(ty) {
            return Ok(value);
        }
        Ok(self.accept(self.meaning.assume(value.term, ty, scope)?))
    }

    /// Checks one branch. What it learns holds afterwards in the runs that took it.
    pub fn branch(
        &mut self,
        condition: Term,
        check: impl FnOnce(&mut Self) -> Checked<Value<'a>>,
    ) -> Checked<(Term, Value<'a>)> {
        let before = self.counts.clone();
        let (value, learnt) = self.supposing(condition, check)?;
        self.counts = before.through_branch(self.terms, condition, &self.counts);
        self.prover
            .learn(self.terms.implies(condition, self.terms.and(learnt)));
        Ok((condition, value))
    }

    /// The value after branches of which exactly one was taken.
    pub fn rejoin(&mut self, branches: &[(Term, Value<'a>)]) -> Value<'a> {
        self.prover.learn(
            self.terms
                .or(branches.iter().map(|&(condition, _)| condition)),
        );
        self.accept(self.terms.choice("joined", branches))
    }

    /// Without an `otherwise` this is `guard`, which yields `None`.
    fn conditional(
        &mut self,
        condition: &'a Atom,
        then: &'a Expr,
        otherwise: Option<&'a Expr>,
        scope: &Scope<'a>,
        expected: Option<&Expected<'a>>,
    ) -> Checked<Value<'a>> {
        let (terms, span) = (self.terms, condition.span);
        let value = self.atom(condition, scope)?;
        self.require(
            span,
            value
                .contents
                .must_be_public(terms, "a branch", BRANCH_HINT),
        )?;
        let holds = terms.is_true(value.term);
        let then = self.branch(holds, |checker| checker.expr(then, scope, expected))?;
        let otherwise = self.branch(terms.not(holds), |checker| match otherwise {
            Some(otherwise) => checker.expr(otherwise, scope, expected),
            None => checker.finish(span, terms.option(None), expected),
        })?;
        Ok(self.rejoin(&[then, otherwise]))
    }

    /// In a run where the value is not packed, such as after a corrupt key, the index is arbitrary.
    fn unpack(
        &mut self,
        index: &'a Ident,
        binder: &'a Ident,
        value: &Value<'a>,
        scope: &Scope<'a>,
    ) -> Scope<'a> {
        let terms = self.terms;
        let witness = terms.fresh(&index.text, Sort::Index);
        let mut forms = Vec::new();
        for (condition, form) in &value.forms {
            if let Form::Packed(packed, inner) = form {
                self.prover
                    .learn(terms.implies(*condition, terms.equal(witness, *packed)));
                forms.extend(inner.forms_when(terms, *condition));
            } else {
                forms.push((*condition, form.clone()));
            }
        }
        scope
            .with_ghost_indices([index], &[witness])
            .with(binder, terms.value_of(value.term, forms))
    }

    fn call(
        &mut self,
        span: Span,
        callee: &'a ast::Indexed,
        arguments: &'a [Atom],
        scope: &Scope<'a>,
    ) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.meaning, self.terms);
        let def = meaning.items.defs[callee.name.text.as_str()];
        let inner = meaning.real_instance(callee, &def.head, scope)?;
        meaning.held_here(
            &callee.name,
            std::slice::from_ref(&def.locality),
            &inner,
            self.mode(),
        )?;
        let values = meaning.arguments(
            def.parameters.iter().map(|parameter| &parameter.ty),
            arguments,
            scope,
            self.mode(),
        )?;
        self.require_pending()?;
        let (inner, goals) = meaning.demand_fields(&values, &def.parameters, &inner)?;
        for (argument, goals) in arguments.iter().zip(goals) {
            self.require(argument.span, goals)?;
        }
        for requirement in &def.requires {
            let message = format!(
                "cannot prove the precondition `{}`",
                meaning.brief(requirement.span)
            );
            let goal = Goals::one(
                meaning.prop(requirement, &inner)?,
                message,
                "test for it before the call, or require it of this routine too",
            );
            self.require(span, goal.demanded_by(requirement.span))?;
        }
        // Only a body that is one pure value, as an event's is, leaves the counters alone for certain.
        if !matches!(
            def.body.as_ref().map(|body| &*body.kind),
            Some(ExprKind::Atom(_))
        ) {
            self.counts.forget();
        }
        let arguments = values.iter().map(|value| value.term);
        self.prover.learn(meaning.happened(
            &callee.name,
            scope.indices(callee.indices.iter()),
            arguments,
        ));
        Ok(self.accept(meaning.assume(
            terms.fresh(&callee.name.text, Sort::Bytes),
            &def.result,
            &inner,
        )?))
    }
}
