//! Runs a Rust function along one path.
//!
//! rustc checks types and borrows, so this only has to agree with it on code that compiles.
//! Nothing that it accepts can panic: there is no indexing, arithmetic operator or loop.

use std::collections::BTreeMap;

use syn::{BinOp, Expr, Pat, Stmt, UnOp};

use super::items::Function;
use super::machine::{Handle, Machine, Value};
use super::stack::DEEPEST_CALL;
use super::types::{Scope, Ty};
use crate::spec;
use crate::verify::axioms::Call;
use crate::verify::refusal::{Locate, Result, Stop};

const RUNTIME_ENUMS: [&str; 4] = ["rt::Cipher", "rt::Fault", "rt::Hash", "rt::Mac"];

enum Exit {
    Return(Value),
    Stop(Stop),
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

type Flow<T> = std::result::Result<T, Exit>;

impl Machine<'_> {
    pub(in crate::verify) fn run(
        &mut self,
        function: &Function,
        arguments: Vec<Value>,
    ) -> Result<Value> {
        let is_callable = arguments.len() == function.parameters.len() && self.depth < DEEPEST_CALL;
        let Some(body) = function.body.as_ref().filter(|_| is_callable) else {
            return self
                .place
                .refuse(format!("this call has the wrong arguments, or is more than {DEEPEST_CALL} deep on the stack"));
        };
        let names = function.parameters.iter().map(|(name, _)| name.clone());
        let (scope, locals) = (
            &self.package.scopes[&function.module],
            names.zip(arguments).collect(),
        );
        self.depth += 1;
        let outcome = Frame {
            machine: self,
            scope,
            locals,
        }
        .block(body);
        self.depth -= 1;
        match outcome {
            Ok(value) | Err(Exit::Return(value)) => Ok(value),
            Err(Exit::Stop(stop)) => Err(stop).in_rust(&self.place),
        }
    }
}

struct Frame<'f, 'a> {
    machine: &'f mut Machine<'a>,
    scope: &'f Scope,
    /// The innermost last.
    locals: Vec<(String, Value)>,
}

impl Frame<'_, '_> {
    fn scoped<T>(&mut self, run: impl FnOnce(&mut Self) -> Flow<T>) -> Flow<T> {
        let outer = self.locals.len();
        let value = run(self)?;
        self.locals.truncate(outer);
        Ok(value)
    }

    fn block(&mut self, block: &syn::Block) -> Flow<Value> {
        self.scoped(|this| {
            let mut last = Value::UNIT;
            for statement in &block.stmts {
                last = match statement {
                    Stmt::Local(local) => this.local(local).map(|()| Value::UNIT)?,
                    Stmt::Expr(expr, None) => this.expr(expr)?,
                    Stmt::Expr(expr, Some(_)) => this.expr(expr).map(|_| Value::UNIT)?,
                    _ => return this.unmodelled(statement, "statement"),
                };
            }
            Ok(last)
        })
    }

    fn local(&mut self, local: &syn::Local) -> Flow<()> {
        let Some(init) = &local.init else {
            return self.unmodelled(local, "`let` without a value");
        };
        let (pattern, annotation) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(self.scope.ty(&typed.ty)?)),
            pattern => (pattern, None),
        };
        let value = match (&*init.expr, annotation) {
            (Expr::Call(call), Some(Ty::Secret(length))) => self.call(call, length)?,
            (expr, _) => self.expr(expr)?,
        };
        if !self.bind(pattern, &value)? {
            if let Some((_, otherwise)) = &init.diverge {
                self.expr(otherwise)?;
            }
            return self.unmodelled(local, "`let`, whose pattern can fail,");
        }
        Ok(())
    }

    fn expr(&mut self, expr: &Expr) -> Flow<Value> {
        self.machine.paths.step()?;
        let terms = &self.machine.paths.terms;
        Ok(match expr {
            Expr::Paren(inner) => self.expr(&inner.expr)?,
            Expr::Reference(inner) => self.expr(&inner.expr)?,
            Expr::Block(inner) => self.block(&inner.block)?,
            Expr::Tuple(tuple) => Value::Tuple(self.all(&tuple.elems)?),
            Expr::Array(array) => Value::List(self.all(&array.elems)?),
            Expr::Call(call) => self.call(call, None)?,
            Expr::Lit(literal) => match &literal.lit {
                syn::Lit::Bool(value) => Value::Bool(terms.boolean(value.value)),
                syn::Lit::ByteStr(bytes) => Value::Bytes {
                    term: terms.bytes(&bytes.value()),
                    secret: false,
                },
                _ => Value::Literal(self.scope.number(expr)?),
            },
            Expr::Path(path) => match self.variable(&path.path) {
                Some(value) => value.clone(),
                None => {
                    self.machine.place = self.scope.place.of(path);
                    Value::Variant(self.constructor(&path.path)?, None)
                }
            },
            Expr::Unary(unary) => match (unary.op, self.expr(&unary.expr)?) {
                (UnOp::Not(_), Value::Bool(term)) => {
                    Value::Bool(terms.apply(spec::Function::Not, &[term]))
                }
                (UnOp::Deref(_), value) if !matches!(value, Value::Handle(_)) => value,
                _ => return self.unmodelled(expr, "operator"),
            },
            Expr::Binary(binary) => self.binary(binary)?,
            Expr::Field(access) => match (self.expr(&access.base)?, &access.member) {
                (Value::Struct(_, ref fields), syn::Member::Named(name))
                    if let Some(field) = fields.get(&name.to_string()) =>
                {
                    field.clone()
                }
                (Value::Opaque(secret), syn::Member::Unnamed(_)) => *secret,
                _ => return self.unmodelled(expr, "field"),
            },
            Expr::Struct(literal) => {
                let mut fields = BTreeMap::new();
                for field in &literal.fields {
                    let syn::Member::Named(name) = &field.member else {
                        return self.unmodelled(field, "field");
                    };
                    fields.insert(name.to_string(), self.expr(&field.expr)?);
                }
                self.machine.place = self.scope.place.of(&literal.path);
                Value::Struct(self.scope.resolve(&literal.path)?.0, fields)
            }
            Expr::MethodCall(call) => {
                let mut operands = vec![self.expr(&call.receiver)?];
                operands.extend(self.all(&call.args)?);
                let constants = self
                    .scope
                    .constants(call.turbofish.iter().flat_map(|it| &it.args))?;
                self.machine.place = self.scope.place.of(&call.method);
                Call::method(self.machine, &call.method.to_string(), constants, operands)?
            }
            Expr::Try(attempt) => match self.expr(&attempt.expr)? {
                Value::Variant(name, Some(value)) if name == "std::Ok" || name == "std::Some" => {
                    *value
                }
                Value::Variant(name, fault) if name == "std::Err" || name == "std::None" => {
                    return Err(Exit::Return(Value::Variant(name, fault)));
                }
                _ => return self.unmodelled(expr, "use of `?`"),
            },
            Expr::Return(exit) => {
                let value = exit
                    .expr
                    .as_ref()
                    .map(|value| self.expr(value))
                    .transpose()?;
                self.machine.place = self.scope.place.at(exit.return_token.span);
                return Err(Exit::Return(value.unwrap_or(Value::UNIT)));
            }
            Expr::If(branch) => {
                let taken = self.scoped(|this| {
                    let holds = this.condition(&branch.cond)?;
                    holds.then(|| this.block(&branch.then_branch)).transpose()
                })?;
                match (taken, &branch.else_branch) {
                    (Some(value), _) => value,
                    (None, Some((_, otherwise))) => self.expr(otherwise)?,
                    (None, None) => Value::UNIT,
                }
            }
            Expr::Match(choice) => self.choose(choice)?,
            Expr::Assign(assignment) => {
                if let Expr::Unary(syn::ExprUnary {
                    op: UnOp::Deref(_),
                    expr: target,
                    ..
                }) = &*assignment.left
                    && matches!(self.expr(&assignment.right)?, Value::Variant(name, _) if name == "std::None")
                    && let Value::Handle(Handle::Slot(index)) = self.expr(target)?
                {
                    self.machine.slots.insert(index, None);
                    return Ok(Value::UNIT);
                }
                return self.unmodelled(expr, "assignment");
            }
            _ => return self.unmodelled(expr, "expression"),
        })
    }

    fn binary(&mut self, binary: &syn::ExprBinary) -> Flow<Value> {
        let terms = &self.machine.paths.terms;
        if let BinOp::And(_) | BinOp::Or(_) = binary.op {
            let left = self.truth(&binary.left)?;
            let is_settled = left == matches!(binary.op, BinOp::Or(_));
            return if is_settled {
                Ok(Value::Bool(terms.boolean(left)))
            } else {
                self.expr(&binary.right)
            };
        }
        let equal = match (self.expr(&binary.left)?, self.expr(&binary.right)?) {
            (Value::Bool(left), Value::Bool(right)) | (Value::Int(left), Value::Int(right)) => {
                terms.apply(spec::Function::Equal, &[left, right])
            }
            (Value::Int(term), Value::Literal(number))
            | (Value::Literal(number), Value::Int(term)) => {
                terms.apply(spec::Function::Equal, &[term, terms.int(number)])
            }
            // Every other use of a literal shows that its type has 64 bits. Here
            // the type could be any, set even by code that no path reaches.
            (Value::Literal(left), Value::Literal(right)) => {
                if i8::try_from(left.max(right)).is_err() {
                    return self.unmodelled(
                        binary,
                        "comparison, of literals that may not fit their type,",
                    );
                }
                terms.boolean(left == right)
            }
            _ => {
                return self.unmodelled(binary, "operator, on anything but booleans and integers,");
            }
        };
        match binary.op {
            BinOp::Eq(_) => Ok(Value::Bool(equal)),
            BinOp::Ne(_) => Ok(Value::Bool(terms.apply(spec::Function::Not, &[equal]))),
            _ => self.unmodelled(binary, "operator"),
        }
    }

    fn choose(&mut self, choice: &syn::ExprMatch) -> Flow<Value> {
        let value = self.expr(&choice.expr)?;
        for arm in &choice.arms {
            if arm.guard.is_some() {
                return self.unmodelled(arm, "guard");
            }
            let run = |this: &mut Self| {
                this.bind(&arm.pat, &value)?
                    .then(|| this.expr(&arm.body))
                    .transpose()
            };
            if let Some(result) = self.scoped(run)? {
                return Ok(result);
            }
        }
        self.unmodelled(choice, "`match`, in which no arm fits,")
    }

    fn condition(&mut self, condition: &Expr) -> Flow<bool> {
        let Expr::Let(test) = condition else {
            return self.truth(condition);
        };
        let value = self.expr(&test.expr)?;
        self.bind(&test.pat, &value)
    }

    /// No boolean is secret: one that depends on a secret comes from an axiom that records it.
    fn truth(&mut self, condition: &Expr) -> Flow<bool> {
        match self.expr(condition)? {
            Value::Bool(term) => Ok(self.machine.paths.decide(term)?),
            _ => self.unmodelled(condition, "condition"),
        }
    }

    /// `length` is that of the `Secret` which the call is declared to give.
    fn call(&mut self, call: &syn::ExprCall, length: Option<usize>) -> Flow<Value> {
        let path = match &*call.func {
            Expr::Path(path) if self.variable(&path.path).is_none() => &path.path,
            other => return self.unmodelled(other, "call"),
        };
        let mut arguments = self.all(&call.args)?;
        self.machine.place = self.scope.place.of(path);
        let (name, generics) = self.scope.callee(path)?;
        if let Some(function) = self.machine.package.functions.get(&name) {
            return Ok(self.machine.run(function, arguments)?);
        }
        if name
            .rsplit("::")
            .next()
            .is_some_and(|last| last.starts_with(char::is_uppercase))
        {
            let (Some(payload), []) = (arguments.pop().map(Box::new), &arguments[..]) else {
                return self.unmodelled(call, "constructor");
            };
            return Ok(match name.as_str() {
                "own::Opaque" => Value::Opaque(payload),
                _ => Value::Variant(self.constructor(path)?, Some(payload)),
            });
        }
        let constants = self.scope.constants(generics)?;
        Ok(Call::function(
            self.machine,
            &name,
            constants,
            length,
            arguments,
        )?)
    }

    /// Binds the pattern's names if the value fits it, and otherwise none.
    fn bind(&mut self, pattern: &Pat, value: &Value) -> Flow<bool> {
        let outer = self.locals.len();
        let fits = match (pattern, value) {
            (Pat::Wild(_), _) => true,
            _ if let Some(name) = binding(pattern) => {
                self.locals.push((name, value.clone()));
                true
            }
            (Pat::Ident(word), Value::Variant(name, _))
                if word.ident == "None" && word.subpat.is_none() =>
            {
                self.constructor(&word.ident.clone().into())? == *name
            }
            (Pat::Path(path), Value::Variant(name, _)) if path.qself.is_none() => {
                self.constructor(&path.path)? == *name
            }
            (Pat::TupleStruct(tuple), Value::Variant(name, payload))
                if tuple.qself.is_none() && tuple.elems.len() == 1 =>
            {
                match (self.constructor(&tuple.path)? == *name, payload) {
                    (true, Some(payload)) => self.bind(&tuple.elems[0], payload)?,
                    _ => false,
                }
            }
            (Pat::Tuple(tuple), Value::Tuple(items)) if tuple.elems.len() == items.len() => {
                let mut pairs = tuple.elems.iter().zip(items);
                pairs.try_fold(true, |fits, (pattern, item)| {
                    Flow::Ok(self.bind(pattern, item)? && fits)
                })?
            }
            _ => return self.unmodelled(pattern, "pattern"),
        };
        if !fits {
            self.locals.truncate(outer);
        }
        Ok(fits)
    }

    /// The full path of a variant, or of the token `Declassify`.
    fn constructor(&self, path: &syn::Path) -> Flow<String> {
        let (name, generics) = self.scope.resolve(path)?;
        let (owner, last) = name.rsplit_once("::").unwrap_or_default();
        let is_variant = match owner
            .strip_prefix("own::")
            .and_then(|it| self.machine.package.types.get(it))
        {
            Some(item) => item.kind == super::Kind::Enum && item.open.contains(last),
            None if owner == "std" => ["Some", "None", "Ok", "Err"].contains(&last),
            None => RUNTIME_ENUMS.contains(&owner) && last.starts_with(char::is_uppercase),
        };
        if generics.is_empty() && (is_variant || name == "rt::Declassify") {
            Ok(name)
        } else {
            self.unmodelled(path, "name")
        }
    }

    fn variable(&self, path: &syn::Path) -> Option<&Value> {
        let name = path.get_ident()?.to_string();
        self.locals
            .iter()
            .rfind(|(local, _)| *local == name)
            .map(|(_, value)| value)
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Flow<Vec<Value>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn unmodelled<T>(&self, item: &impl syn::spanned::Spanned, what: &str) -> Flow<T> {
        Ok(self
            .scope
            .place
            .of(item)
            .refuse(format!("this {what} is not modelled"))?)
    }
}

/// The variable that a pattern binds, if that is all it does. No constant or
/// variant in scope starts with a small letter, so such a name is a new variable.
pub(super) fn binding(pattern: &Pat) -> Option<String> {
    let Pat::Ident(word) = pattern else {
        return None;
    };
    let name = word.ident.to_string();
    (word.by_ref.is_none() && word.subpat.is_none() && !name.starts_with(char::is_uppercase))
        .then_some(name)
}
