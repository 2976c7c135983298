//! Runs statements and branches. What is left to do is data, so that a function can stop
//! at an `rt::meet` and go on from there on several paths.

use rpds::List;
use syn::{Expr, Pat, Stmt};

use super::items::Function;
use super::machine::{Machine, Value};
use super::run::{Exit, Flow, Frame};
use super::stack::DEEPEST_CALL;
use super::types::{Scope, Ty};
use crate::verify::merge::Merge;
use crate::verify::refusal::{Locate, Result};

/// A call in progress.
#[derive(Clone, Default)]
pub(in crate::verify) struct Thread<'a> {
    scope: Option<&'a Scope>,
    /// The innermost first.
    locals: List<(String, Value)>,
    /// The last comes first.
    rest: Vec<Rest<'a>>,
}

/// What to do with the value at hand.
#[derive(Clone)]
enum Rest<'a> {
    /// It is the block's value if no statement is left.
    Statements(&'a [Stmt]),
    /// Pass it out of a scope, which leaves this many variables.
    Leave(usize),
    Discard,
    Bind(&'a syn::Local),
    /// There must be none, since it is that of a `let`'s `else`.
    Diverge(&'a syn::Local),
}

pub(in crate::verify) enum Progress {
    Done(Value),
    Meets(Meeting),
}

/// A call of `rt::meet`.
pub(in crate::verify) struct Meeting {
    /// Its line and column.
    pub place: (usize, usize),
    /// The step of the tree that it names, after those that it is within.
    pub step: Vec<usize>,
}

impl Thread<'_> {
    /// The threads have stopped at the same meeting.
    pub(in crate::verify) fn merge(
        threads: &[&Self],
        merge: &mut Merge<'_>,
    ) -> Result<Option<Self>> {
        let locals = merge.scopes(threads.iter().map(|it| it.locals.clone()).collect())?;
        Ok(locals.map(|locals| Self {
            locals,
            ..threads[0].clone()
        }))
    }
}

impl<'a> Machine<'a> {
    pub(in crate::verify) fn start(
        &self,
        function: &'a Function,
        arguments: Vec<Value>,
    ) -> Result<Thread<'a>> {
        let is_callable = arguments.len() == function.parameters.len() && self.depth < DEEPEST_CALL;
        let Some(body) = function.body.as_ref().filter(|_| is_callable) else {
            return self.place.refuse(format!(
                "this call has the wrong arguments, or is more than {DEEPEST_CALL} deep on the stack"
            ));
        };
        let names = function.parameters.iter().map(|(name, _)| name.clone());
        Ok(Thread {
            scope: Some(&self.package.scopes[&function.module]),
            locals: names
                .zip(arguments)
                .fold(List::new(), |all, it| all.push_front(it)),
            rest: vec![Rest::Statements(&body.stmts)],
        })
    }

    /// Runs up to the next meeting that is a statement of the function, or to its end.
    pub(in crate::verify) fn resume(&mut self, thread: &mut Thread<'a>) -> Result<Progress> {
        let Some(scope) = thread.scope else {
            return Ok(Progress::Done(Value::UNIT));
        };
        self.depth += 1;
        let mut frame = Frame {
            machine: self,
            scope,
            locals: &mut thread.locals,
        };
        let outcome = frame.drive(&mut thread.rest, None);
        self.depth -= 1;
        match outcome {
            Ok(progress) => Ok(progress),
            Err(Exit::Return(value)) => Ok(Progress::Done(value)),
            Err(Exit::Stop(stop)) => Err(stop).in_rust(&self.place),
        }
    }

    /// Runs a function to its end.
    pub(in crate::verify) fn run(
        &mut self,
        function: &'a Function,
        arguments: Vec<Value>,
    ) -> Result<Value> {
        let (mut thread, readers) = (self.start(function, arguments)?, self.readers.len());
        loop {
            if let Progress::Done(value) = self.resume(&mut thread)? {
                if !value
                    .parts()
                    .iter()
                    .any(|it| matches!(it, Value::Handle(_)))
                {
                    self.readers.truncate(readers);
                }
                return Ok(value);
            }
        }
    }
}

impl<'a> Frame<'_, 'a> {
    /// A block or a branch within another expression, where no path can stop.
    pub(super) fn nested(&mut self, expr: &'a Expr) -> Flow<Value> {
        let (mut rest, mut first) = (Vec::new(), Some(expr));
        loop {
            if let Progress::Done(value) = self.drive(&mut rest, first.take())? {
                return Ok(value);
            }
        }
    }

    fn drive(&mut self, rest: &mut Vec<Rest<'a>>, mut next: Option<&'a Expr>) -> Flow<Progress> {
        let mut value = Value::UNIT;
        loop {
            while let Some(expr) = next.take() {
                value = Value::UNIT;
                match expr {
                    Expr::Block(_) | Expr::If(_) | Expr::Match(_) => {
                        next = self.enter(expr, rest)?
                    }
                    _ => value = self.expr(expr)?,
                }
            }
            match rest.pop() {
                None => return Ok(Progress::Done(value)),
                Some(Rest::Leave(outer)) => self.leave(outer),
                Some(Rest::Discard) => value = Value::UNIT,
                Some(Rest::Bind(local)) => {
                    let pattern = if let Pat::Type(typed) = &local.pat {
                        &typed.pat
                    } else {
                        &local.pat
                    };
                    if !self.bind(pattern, &std::mem::replace(&mut value, Value::UNIT))? {
                        rest.push(Rest::Diverge(local));
                        next = local
                            .init
                            .as_ref()
                            .and_then(|it| Some(&*it.diverge.as_ref()?.1));
                    }
                }
                Some(Rest::Diverge(local)) => {
                    return self.unmodelled(local, "`let`, whose pattern can fail,");
                }
                Some(Rest::Statements([])) => {}
                Some(Rest::Statements([statement, later @ ..])) => {
                    rest.push(Rest::Statements(later));
                    match statement {
                        Stmt::Local(local) => {
                            rest.push(Rest::Bind(local));
                            match self.initialiser(local)? {
                                (Expr::Call(call), Some(Ty::Secret(length))) => {
                                    value = self.call(call, length)?
                                }
                                (expr, _) => next = Some(expr),
                            }
                        }
                        Stmt::Expr(expr, Some(_)) => {
                            if let Some(meeting) = self.meeting(expr)? {
                                return Ok(Progress::Meets(meeting));
                            }
                            rest.push(Rest::Discard);
                            next = Some(expr);
                        }
                        Stmt::Expr(expr, None) => next = Some(expr),
                        _ => return self.unmodelled(statement, "statement"),
                    }
                }
            }
        }
    }

    /// Opens the scope of a block, or of the branch that is taken. Gives an expression
    /// if that is what comes next, and not statements.
    fn enter(&mut self, expr: &'a Expr, rest: &mut Vec<Rest<'a>>) -> Flow<Option<&'a Expr>> {
        self.machine.paths.step()?;
        rest.push(Rest::Leave(self.locals.len()));
        match expr {
            Expr::Block(inner) => rest.push(Rest::Statements(&inner.block.stmts)),
            Expr::If(branch) if self.condition(&branch.cond)? => {
                rest.push(Rest::Statements(&branch.then_branch.stmts))
            }
            Expr::If(branch) => return Ok(branch.else_branch.as_ref().map(|it| &*it.1)),
            Expr::Match(choice) => return self.arm(choice).map(Some),
            _ => return self.unmodelled(expr, "expression"),
        }
        Ok(None)
    }

    fn arm(&mut self, choice: &'a syn::ExprMatch) -> Flow<&'a Expr> {
        let value = self.expr(&choice.expr)?;
        for arm in &choice.arms {
            if arm.guard.is_some() {
                return self.unmodelled(arm, "guard");
            }
            if self.bind(&arm.pat, &value)? {
                return Ok(&arm.body);
            }
        }
        self.unmodelled(choice, "`match`, in which no arm fits,")
    }

    fn condition(&mut self, condition: &'a Expr) -> Flow<bool> {
        let Expr::Let(test) = condition else {
            let term = self.boolean(condition)?;
            return Ok(self.machine.paths.decide(term)?);
        };
        let value = self.expr(&test.expr)?;
        self.bind(&test.pat, &value)
    }

    /// The value of a `let`, and its type if that is written.
    fn initialiser(&self, local: &'a syn::Local) -> Flow<(&'a Expr, Option<Ty>)> {
        match (&local.init, &local.pat) {
            (Some(init), Pat::Type(typed)) => Ok((&init.expr, Some(self.scope.ty(&typed.ty)?))),
            (Some(init), _) => Ok((&init.expr, None)),
            (None, _) => self.unmodelled(local, "`let` without a value"),
        }
    }

    /// Recognises `rt::meet(&[1, 2])`.
    fn meeting(&self, expr: &Expr) -> Flow<Option<Meeting>> {
        if let Expr::Call(call) = expr
            && let Expr::Path(function) = &*call.func
            && self.scope.callee(&function.path)?.0 == "rt::meet"
            && let [Expr::Reference(operand)] = call.args.iter().collect::<Vec<_>>()[..]
            && let Expr::Array(numbers) = &*operand.expr
        {
            let start = call.paren_token.span.open().start();
            let step = numbers.elems.iter().map(|it| self.scope.number(it));
            let (place, step) = ((start.line, start.column), step.collect::<Result<_>>()?);
            return Ok(Some(Meeting { place, step }));
        }
        Ok(None)
    }

    pub(super) fn leave(&mut self, outer: usize) {
        while self.locals.len() > outer {
            self.locals.drop_first_mut();
        }
    }
}
