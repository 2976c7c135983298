//! Evaluates Rust expressions along one path.
//!
//! rustc checks types and borrows, so this only has to agree with it on code that compiles.
//! Nothing that it accepts can panic: there is no indexing, arithmetic operator or loop.

use std::collections::BTreeMap;

use rpds::List;
use syn::{BinOp, Expr, Pat, UnOp};

use super::machine::{Handle, Machine, Value};
use super::types::Scope;
use crate::spec;
use crate::verify::axioms::Call;
use crate::verify::merge::Mergeable;
use crate::verify::refusal::Stop;
use crate::verify::term::Term;

const RUNTIME_ENUMS: [&str; 4] = ["rt::Cipher", "rt::Fault", "rt::Hash", "rt::Mac"];

pub(super) enum Exit {
    Return(Value),
    Stop(Stop),
}

impl From<Stop> for Exit {
    fn from(stop: Stop) -> Self {
        Self::Stop(stop)
    }
}

pub(super) type Flow<T> = Result<T, Exit>;

pub(super) struct Frame<'f, 'a> {
    pub machine: &'f mut Machine<'a>,
    pub scope: &'a Scope,
    /// The innermost first.
    pub locals: &'f mut List<(String, Value)>,
}

impl<'a> Frame<'_, 'a> {
    pub(super) fn expr(&mut self, expr: &'a Expr) -> Flow<Value> {
        self.machine.paths.step()?;
        let terms = &self.machine.paths.terms;
        Ok(match expr {
            Expr::Paren(inner) => self.expr(&inner.expr)?,
            Expr::Reference(inner) => self.expr(&inner.expr)?,
            Expr::Block(_) | Expr::If(_) | Expr::Match(_) => self.nested(expr)?,
            Expr::Tuple(tuple) => Value::Tuple(self.all(&tuple.elems)?),
            Expr::Array(array) => Value::List(self.all(&array.elems)?),
            Expr::Call(call) => self.call(call, None)?,
            Expr::Lit(literal) => match &literal.lit {
                syn::Lit::Bool(value) => Value::Bool(terms.boolean(value.value)),
                syn::Lit::ByteStr(bytes) => Value::Bytes {
                    term: terms.bytes(&bytes.value()),
                    secret: false,
                },
                syn::Lit::Int(int)
                    if matches!(int.suffix(), "usize" | "u64")
                        && let Ok(number) = int.base10_parse() =>
                {
                    Value::Int(terms.int(number))
                }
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
                (Value::Tuple(ref items), syn::Member::Unnamed(at))
                    if let Some(item) = items.get(at.index as usize) =>
                {
                    item.clone()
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
            Expr::Try(attempt) => match self
                .expr(&attempt.expr)?
                .decided(self.machine.paths)?
                .clone()
            {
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

    fn binary(&mut self, binary: &'a syn::ExprBinary) -> Flow<Value> {
        let terms = &self.machine.paths.terms;
        if let BinOp::And(_) | BinOp::Or(_) = binary.op {
            let (left, is_or) = (
                self.boolean(&binary.left)?,
                matches!(binary.op, BinOp::Or(_)),
            );
            if !is_or && is_inert(&binary.right) {
                let both = [left, self.boolean(&binary.right)?];
                return Ok(Value::Bool(terms.apply(spec::Function::And, &both)));
            }
            let left = self.machine.paths.decide(left)?;
            let is_settled = left == is_or;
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

    /// No boolean is secret: one that depends on a secret comes from an axiom that records it.
    pub(super) fn boolean(&mut self, condition: &'a Expr) -> Flow<Term> {
        match self.expr(condition)? {
            Value::Bool(term) => Ok(term),
            _ => self.unmodelled(condition, "condition"),
        }
    }

    /// `length` is that of the `Secret` which the call is declared to give.
    pub(super) fn call(&mut self, call: &'a syn::ExprCall, length: Option<usize>) -> Flow<Value> {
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
    pub(super) fn bind(&mut self, pattern: &Pat, value: &Value) -> Flow<bool> {
        let outer = self.locals.len();
        let value = match pattern {
            Pat::Wild(_) => value,
            _ if binding(pattern).is_some() => value,
            _ => value.decided(self.machine.paths)?,
        };
        let fits = match (pattern, value) {
            (Pat::Wild(_), _) => true,
            _ if let Some(name) = binding(pattern) => {
                self.locals.push_front_mut((name, value.clone()));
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
            self.leave(outer);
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
            .find(|(local, _)| *local == name)
            .map(|(_, value)| value)
    }

    fn all(&mut self, exprs: impl IntoIterator<Item = &'a Expr>) -> Flow<Vec<Value>> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    pub(super) fn unmodelled<T>(&self, item: &impl syn::spanned::Spanned, what: &str) -> Flow<T> {
        Ok(self
            .scope
            .place
            .of(item)
            .refuse(format!("this {what} is not modelled"))?)
    }
}

/// Whether evaluating it does nothing, so that it does not matter whether that happens.
fn is_inert(expr: &Expr) -> bool {
    match expr {
        Expr::Path(_) => true,
        Expr::Field(access) => is_inert(&access.base),
        Expr::Unary(unary) => is_inert(&unary.expr),
        _ => false,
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
