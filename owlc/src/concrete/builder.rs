//! The state of one routine while it is concretised.

use std::collections::HashMap;

use super::formats::Formats;
use super::instances::HOST;
use super::ir::{self, Block, End, Op, Purpose, Secrecy, Statement, Type, Var, Variable};
use super::{Sampling, Uses};
use crate::diagnostic::{Result, Sources, Span, refuse};
use crate::resolve::Operator;
use crate::syntax::ast::{self, Ident};

/// How the code for an expression ends.
pub(super) enum Outcome {
    /// It is part of the proof, and has no value at run time.
    Ghost,
    Value(Var),
    Branches(End),
}

/// The identifiers in scope. A ghost variable has no [`Var`].
#[derive(Default)]
pub(super) struct Scope<'a> {
    pub variables: Vec<(&'a str, Option<Var>)>,
    /// Within a `func` or an alias, the routine's index behind each of its own.
    pub indices: HashMap<&'a str, &'a str>,
}

pub(super) struct Builder<'a> {
    pub formats: Formats<'a>,
    /// Without its routines.
    pub program: &'a ir::Program,
    def: &'a ast::Def,
    pub scope: Scope<'a>,
    variables: Vec<Variable>,
    /// Of the block being built.
    statements: Vec<Statement>,
    /// The payload of each option that is known to be `Some` or `None`.
    pub options: HashMap<Var, Option<Var>>,
    /// The numbers that are the same on every run.
    pub constants: HashMap<Var, usize>,
    pub to_sample: Vec<String>,
    /// The names that have a variable on the current path.
    held: Vec<(String, Var)>,
    /// Every `get` so far.
    pub gets: Vec<String>,
    pub uses: Uses,
    /// What the routines before this one use, which are all that it can call.
    callees: &'a HashMap<&'a str, Uses>,
}

impl<'a> Builder<'a> {
    pub fn new(
        formats: Formats<'a>,
        program: &'a ir::Program,
        callees: &'a HashMap<&'a str, Uses>,
        def: &'a ast::Def,
    ) -> Self {
        Self {
            formats,
            program,
            def,
            scope: Scope::default(),
            variables: Vec::new(),
            statements: Vec::new(),
            options: HashMap::new(),
            constants: HashMap::new(),
            to_sample: Vec::new(),
            held: Vec::new(),
            gets: Vec::new(),
            uses: Uses::default(),
            callees,
        }
    }

    pub fn routine(
        mut self,
        sources: &Sources,
        sampling: &Sampling,
    ) -> Result<(ir::Routine, Uses)> {
        let def = self.def;
        self.to_sample.extend(sampling.names.iter().cloned());
        let mut parameters = Vec::new();
        for parameter in &def.parameters {
            let var = self.formats.format(&parameter.ty)?.map(|ty| self.fresh(ty));
            self.bind(&parameter.name, var);
            parameters.extend(var);
        }
        let result = self.formats.format(&def.result)?;
        let body = def.body.as_ref().map(|body| {
            let mut block = self.block(body.span, |builder| {
                for name in &sampling.on_entry {
                    builder.secret_of(name, body.span);
                }
                builder.expr(body)
            })?;
            self.convert_leaves(&mut block, result.as_ref())?;
            Ok(block)
        });
        let body: Result<_> = body.transpose();
        let routine = ir::Routine {
            name: def.head.name.text.clone(),
            locality: self.formats.items.locality(&def.locality).to_owned(),
            file: sources.stem(def.head.name.span),
            per_run: !def.head.indices.sessions.is_empty(),
            parameters,
            result: result.unwrap_or(Type::Unit),
            body: body?,
            variables: self.variables,
            span: def.head.name.span,
        };
        self.uses.secret.extend(self.gets);
        Ok((routine, self.uses))
    }

    pub fn fresh(&mut self, ty: Type) -> Var {
        self.variables.push(Variable {
            name: None,
            ty,
            purpose: None,
        });
        Var(self.variables.len() - 1)
    }

    pub fn ty(&self, var: Var) -> &Type {
        &self.variables[var.0].ty
    }

    pub fn secrecy(&self, var: Var) -> Secrecy {
        self.program.secrecy(self.ty(var))
    }

    pub fn length(&self, var: Var) -> Option<usize> {
        self.program.wire_length(self.ty(var))
    }

    pub fn emit(&mut self, op: Op, ty: Type, span: Span) -> Var {
        let target = self.fresh(ty);
        match op {
            Op::Some(payload) => self.options.insert(target, Some(payload)),
            Op::None => self.options.insert(target, None),
            _ => None,
        };
        let both = |a, b| Some((*self.constants.get(a)?, *self.constants.get(b)?));
        let constant = match &op {
            Op::Int(number) => Some(*number),
            Op::Add(a, b) => both(a, b).map(|(a, b)| a.saturating_add(b)),
            Op::Multiply(a, b) => both(a, b).map(|(a, b)| a.saturating_mul(b)),
            Op::Operator(Operator::Minus, it) => {
                both(&it[0], &it[1]).map(|(a, b)| a.saturating_sub(b))
            }
            _ => None,
        };
        self.constants
            .extend(constant.map(|number| (target, number)));
        self.statements.push(Statement { target, op, span });
        target
    }

    pub fn mark(&mut self, var: Var, purpose: Purpose) -> Var {
        self.variables[var.0].purpose = Some(purpose);
        var
    }

    pub fn bind(&mut self, name: &'a Ident, var: Option<Var>) {
        if let Some(var) = var.filter(|_| name.text != "_") {
            self.variables[var.0]
                .name
                .get_or_insert_with(|| name.text.clone());
        }
        self.scope.variables.push((&name.text, var));
    }

    /// Collects the code that `build` emits into a block of its own.
    pub fn block(
        &mut self,
        span: Span,
        build: impl FnOnce(&mut Self) -> Result<Outcome>,
    ) -> Result<Block> {
        let outer = std::mem::take(&mut self.statements);
        let (bound, held) = (self.scope.variables.len(), self.held.len());
        let (end, span) = match build(self)? {
            Outcome::Ghost => (End::Return(self.emit(Op::Unit, Type::Unit, span)), span),
            Outcome::Value(var) => {
                let last = self
                    .statements
                    .last()
                    .filter(|statement| statement.target == var);
                (
                    End::Return(var),
                    last.map_or(span, |statement| statement.span),
                )
            }
            Outcome::Branches(end) => (end, span),
        };
        self.scope.variables.truncate(bound);
        self.held.truncate(held);
        Ok(Block {
            statements: std::mem::replace(&mut self.statements, outer),
            end,
            span,
        })
    }

    /// The value of a name: sampled once on each path, or supplied by the caller.
    pub fn secret_of(&mut self, name: &str, span: Span) -> Var {
        self.gets.push(name.to_owned());
        if let Some(&(_, var)) = self.held.iter().find(|(held, _)| held == name) {
            return var;
        }
        let ty = Type::Bytes(
            Secrecy::Secret,
            self.program.name(name).map(|name| name.length),
        );
        if !self.to_sample.iter().any(|sampled| sampled == name) {
            return self.emit(Op::Get(name.to_owned()), ty, span);
        }
        let var = self.emit(Op::Sample(name.to_owned()), ty, span);
        self.held.push((name.to_owned(), var));
        self.mark(var, Purpose::Sample(name.to_owned()))
    }

    pub fn index(&self, index: &'a Ident) -> &'a str {
        self.scope
            .indices
            .get(index.text.as_str())
            .unwrap_or(&index.text.as_str())
    }

    pub fn single_instance(&mut self, what: &'static str, used: &'a ast::Indexed) -> Result<()> {
        let indices = used
            .indices
            .iter()
            .map(|index| self.index(index).to_owned());
        let indices = indices.collect();
        self.uses.instances.add(what, &used.name, indices)
    }

    /// Calls are inlined, and the host is not told the indices of a routine that it implements.
    pub fn instances_of_call(&mut self, def: &ast::Def, call: &'a ast::Indexed) -> Result<()> {
        if def.body.is_none() {
            return self.single_instance(HOST, call);
        }
        let callee = &self.callees[call.name.text.as_str()].instances;
        self.uses.instances.add_call(callee, &def.head, call)
    }

    /// Requires the routine's locality to be among the `holders` of `name`.
    pub fn held_here(&self, name: &Ident, holders: &[ast::Locality]) -> Result<()> {
        let items = self.formats.items;
        let here = items.locality(&self.def.locality);
        if holders.iter().any(|holder| items.locality(holder) == here) {
            return Ok(());
        }
        let hint = format!(
            "declare `{}` with `@ {here}`, or move this code to its locality",
            name.text
        );
        refuse(
            name.span,
            format!("`{}` is not available at the locality `{here}`", name.text),
            hint,
        )
    }
}
