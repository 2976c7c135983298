//! Statements and expressions, evaluated in Rust's order.

use std::collections::BTreeMap;

use syn::{BinOp, Block, Expr, ExprRange, Lit, RangeLimits, Stmt, UnOp};

use super::numbers::{bits_of, cast, constant, like, sized};
use super::run::{Flow, Run, Stop, unmodelled};
use super::source::{Home, text};
use super::value::{Place, Step, Value};

/// The names that an expression can see.
#[derive(Clone, Debug, PartialEq)]
pub struct Scope {
    pub home: Home,
    variables: BTreeMap<String, Place>,
}

impl Scope {
    pub fn new(home: &Home) -> Self {
        Self {
            home: home.clone(),
            variables: BTreeMap::new(),
        }
    }

    pub fn define(&mut self, name: &str, place: Place) {
        self.variables.insert(name.to_owned(), place);
    }

    fn variable(&self, expression: &Expr) -> Option<&Place> {
        self.variables.get(&text(expression))
    }
}

impl Run<'_> {
    pub(super) fn block(&mut self, block: &Block, scope: &Scope) -> Flow<Value> {
        let (mut scope, mut result) = (scope.clone(), Value::unit());
        for statement in &block.stmts {
            result = Value::unit();
            match statement {
                Stmt::Local(syn::Local {
                    pat,
                    init: Some(init),
                    ..
                }) if init.diverge.is_none() => {
                    let value = self.evaluate(&init.expr, &scope)?;
                    self.bind(pat, value, &mut scope)?;
                }
                Stmt::Expr(expression, None) => result = self.evaluate(expression, &scope)?,
                Stmt::Expr(expression, Some(_)) => drop(self.evaluate(expression, &scope)?),
                other => return unmodelled(format!("the statement `{}`", text(other))),
            }
        }
        Ok(result)
    }

    pub(super) fn evaluate(&mut self, expression: &Expr, scope: &Scope) -> Flow<Value> {
        let refusal = || unmodelled(format!("the expression `{}`", text(expression)));
        if let Some(place) = self.named_place(expression, scope)? {
            return self.read(&place);
        }
        match expression {
            Expr::Paren(it) => self.evaluate(&it.expr, scope),
            Expr::Block(it) if it.label.is_none() => self.block(&it.block, scope),
            Expr::Lit(it) => match &it.lit {
                Lit::Bool(truth) => Ok(Value::Bool(truth.value.to_string())),
                Lit::Int(int) => match (int.base10_parse(), int.suffix(), bits_of(int.suffix())) {
                    (Ok(number), "", _) => Ok(Value::Literal(number)),
                    (Ok(number), _, Some(bits)) => Ok(Value::constant(bits, number)),
                    _ => refusal(),
                },
                _ => refusal(),
            },
            Expr::Path(it) if it.qself.is_none() => self.item(&it.path, scope),
            Expr::Cast(it) => cast(&self.evaluate(&it.expr, scope)?, &it.ty),
            Expr::Reference(it) => Ok(Value::Reference(self.place(&it.expr, scope)?)),
            Expr::Assign(it) => {
                let new = self.evaluate(&it.right, scope)?;
                self.assign(&it.left, scope, |_, old| like(old, new))
            }
            Expr::Binary(it) => match it.op {
                BinOp::AddAssign(_) | BinOp::BitOrAssign(_) | BinOp::BitXorAssign(_) => {
                    let right = self.evaluate(&it.right, scope)?;
                    self.assign(&it.left, scope, |run, old| run.operate(&it.op, old, &right))
                }
                _ => {
                    let left = self.evaluate(&it.left, scope)?;
                    let right = self.evaluate(&it.right, scope)?;
                    self.operate(&it.op, &left, &right)
                }
            },
            Expr::Tuple(it) => Ok(Value::tuple("", self.each(&it.elems, scope)?)),
            Expr::Array(it) => Ok(Value::List(self.each(&it.elems, scope)?)),
            Expr::Repeat(it) => {
                let item = self.evaluate(&it.expr, scope)?;
                Ok(Value::List(vec![item; self.known_number(&it.len, scope)?]))
            }
            Expr::Range(it) if matches!(it.limits, RangeLimits::HalfOpen(_)) => {
                let [start, end] = self.bounds(it, scope)?.map(|it| Value::Number(64, it));
                Ok(Value::record("Range", [("start", start), ("end", end)]))
            }
            Expr::Struct(it) if it.rest.is_none() => {
                let mut fields = BTreeMap::new();
                for field in &it.fields {
                    fields.insert(text(&field.member), self.evaluate(&field.expr, scope)?);
                }
                self.construct(&self.resolve(&it.path, scope), fields)
            }
            Expr::Closure(it) if it.capture.is_none() => {
                Ok(Value::Closure(Box::new(it.clone()), scope.clone()))
            }
            Expr::Call(it) => {
                let function = self.evaluate(&it.func, scope)?;
                let arguments = self.each(&it.args, scope)?;
                self.apply(&function, arguments)
            }
            Expr::MethodCall(it) if it.turbofish.is_none() => {
                let receiver = self.place(&it.receiver, scope)?;
                let receiver = self.referent(receiver)?;
                let before = self.read(&receiver)?;
                let arguments = self.each(&it.args, scope)?;
                // Rust would have copied a receiver that is passed by value before the arguments ran.
                if self.read(&receiver)? != before {
                    return refusal();
                }
                self.method(&receiver, &text(&it.method), arguments)
            }
            Expr::If(it) => {
                let mut inner = scope.clone();
                match (self.condition(&it.cond, &mut inner)?, &it.else_branch) {
                    (true, _) => self.block(&it.then_branch, &inner),
                    (false, Some((_, otherwise))) => self.evaluate(otherwise, scope),
                    (false, None) => Ok(Value::unit()),
                }
            }
            Expr::Match(it) => {
                let value = self.evaluate(&it.expr, scope)?;
                for arm in &it.arms {
                    let mut inner = scope.clone();
                    if self.matches(&arm.pat, value.clone(), &mut inner)?
                        && match &arm.guard {
                            Some((_, guard)) => self.condition(guard, &mut inner)?,
                            None => true,
                        }
                    {
                        return self.evaluate(&arm.body, &inner);
                    }
                }
                refusal()
            }
            Expr::Try(it) => match self.evaluate(&it.expr, scope)? {
                value if value.is("Some") || value.is("Ok") => Ok(value.at("0").clone()),
                value if value.is("None") || value.is("Err") => Err(Stop::Return(value)),
                _ => refusal(),
            },
            Expr::Return(syn::ExprReturn {
                expr: Some(result), ..
            }) => Err(Stop::Return(self.evaluate(result, scope)?)),
            Expr::ForLoop(it) => self.for_loop(it, scope),
            _ => refusal(),
        }
    }

    fn each<'e>(
        &mut self,
        list: impl IntoIterator<Item = &'e Expr>,
        scope: &Scope,
    ) -> Flow<Vec<Value>> {
        list.into_iter()
            .map(|it| self.evaluate(it, scope))
            .collect()
    }

    fn condition(&mut self, condition: &Expr, scope: &mut Scope) -> Flow<bool> {
        if let Expr::Let(it) = condition {
            let value = self.evaluate(&it.expr, scope)?;
            return self.matches(&it.pat, value, scope);
        }
        match self.evaluate(condition, scope)? {
            Value::Bool(term) => Ok(self.branch(&term)),
            other => unmodelled(format!("the condition {other:?}")),
        }
    }

    fn assign(
        &mut self,
        target: &Expr,
        scope: &Scope,
        change: impl FnOnce(&mut Self, &Value) -> Flow<Value>,
    ) -> Flow<Value> {
        let Some(place) = self.named_place(target, scope)? else {
            return unmodelled(format!("an assignment to `{}`", text(target)));
        };
        let new = change(self, &self.read(&place)?)?;
        self.write(&place, new)?;
        Ok(Value::unit())
    }

    /// The place that an expression names, or a temporary that holds its value.
    fn place(&mut self, expression: &Expr, scope: &Scope) -> Flow<Place> {
        match self.named_place(expression, scope)? {
            Some(place) => Ok(place),
            None => self.evaluate(expression, scope).map(|it| self.store(it)),
        }
    }

    /// `None`, with nothing evaluated, unless the expression names a place.
    fn named_place(&mut self, expression: &Expr, scope: &Scope) -> Flow<Option<Place>> {
        Ok(Some(match expression {
            Expr::Paren(it) => return self.named_place(&it.expr, scope),
            Expr::Field(it) => {
                let base = self.place(&it.base, scope)?;
                self.referent(base)?.field(&text(&it.member))
            }
            Expr::Unary(it) if matches!(it.op, UnOp::Deref(_)) => {
                match self.evaluate(&it.expr, scope)? {
                    Value::Reference(place) => place,
                    other => return unmodelled(format!("dereferencing {other:?}")),
                }
            }
            Expr::Index(it) => {
                let base = self.place(&it.expr, scope)?;
                let base = self.referent(base)?;
                base.then(self.index(&self.read(&base)?, &it.index, scope)?)
            }
            _ => return Ok(scope.variable(expression).cloned()),
        }))
    }

    fn index(&mut self, array: &Value, index: &Expr, scope: &Scope) -> Flow<Step> {
        match (array, index) {
            (Value::List(items), Expr::Range(it))
                if matches!(it.limits, RangeLimits::HalfOpen(_)) =>
            {
                let mut bound = |given: &Option<Box<Expr>>, default| match given {
                    Some(given) => self.known_number(given, scope),
                    None => Ok(default),
                };
                Ok(Step::Slice(
                    bound(&it.start, 0)?..bound(&it.end, items.len())?,
                ))
            }
            (Value::Table(length, _), _) => {
                let index = sized(64, &self.evaluate(index, scope)?)?;
                self.require(
                    "every index is in bounds",
                    &format!("(bvult {index} (_ bv{length} 64))"),
                );
                Ok(Step::Element(index))
            }
            _ => unmodelled(format!("the index `{}`", text(index))),
        }
    }

    fn known_number(&mut self, expression: &Expr, scope: &Scope) -> Flow<usize> {
        let term = sized(64, &self.evaluate(expression, scope)?)?;
        match constant(&term) {
            Some(number) => Ok(number as usize),
            None => unmodelled(format!("the size `{}`", text(expression))),
        }
    }

    pub(super) fn bounds(&mut self, range: &ExprRange, scope: &Scope) -> Flow<[String; 2]> {
        if let (Some(start), Some(end)) = (&range.start, &range.end)
            && let [Value::Number(64, start), Value::Number(64, end)] =
                &self.each([&**start, &**end], scope)?[..]
        {
            return Ok([start.clone(), end.clone()]);
        }
        unmodelled(format!("the range `{}`", text(range)))
    }
}
