//! Bounds the stack that a public function can take.
//!
//! A frame has room for all its code, whether or not a path reaches it, so this reads the
//! text and not the paths. It counts as an unoptimised build does: every value that an
//! expression makes or a pattern binds has a place of its own. Every count errs upwards.

use std::collections::BTreeMap;

use syn::{Expr, Pat, Stmt};

use super::items::{Crate, Function};
use super::size::{Size, Sizes, WORD};
use super::types::Scope;
use crate::verify::axioms::{self, Yield};
use crate::verify::refusal::{Locate, Place, Result, exceeds};

/// Half of what Rust gives a new thread. The primitives' fixed frames come on top.
const MOST_BYTES: usize = 1 << 20;
/// The copies of its result that a function of the runtime, or `?`, may hold at once.
const COPIES: usize = 4;
/// Helpers are parsers, which call nothing.
pub(super) const DEEPEST_CALL: usize = 16;

/// The most bytes that any public function takes.
pub(in crate::verify) fn bound(package: &Crate) -> Result<usize> {
    let mut stacks = Stacks {
        package,
        sizes: Sizes::of(package),
        known: BTreeMap::new(),
        depth: 0,
    };
    let mut public = package.functions.iter().filter(|(_, it)| it.is_public);
    public.try_fold(0, |most, (path, _)| Ok(most.max(stacks.of(path)?)))
}

struct Stacks<'a> {
    package: &'a Crate,
    sizes: Sizes<'a>,
    /// By the function's full path.
    known: BTreeMap<String, usize>,
    depth: usize,
}

impl Stacks<'_> {
    /// The function's own frame, and those of its largest callee.
    fn of(&mut self, path: &str) -> Result<usize> {
        if let Some(bytes) = self.known.get(path) {
            return Ok(*bytes);
        }
        let function = &self.package.functions[path];
        if self.depth == DEEPEST_CALL {
            return function.place.refuse(format!(
                "calls are recursive or more than {DEEPEST_CALL} deep, so the stack has no bound"
            ));
        }
        self.depth += 1;
        let mut frame = Frame {
            scope: &self.package.scopes[&function.module],
            stacks: self,
            locals: BTreeMap::new(),
            bound: Vec::new(),
            place: function.place.clone(),
            bytes: 0,
            callee: 0,
            unknowns: 0,
            largest: 0,
        };
        let bytes = frame.function(function)?;
        self.depth -= 1;
        self.known.insert(path.to_owned(), bytes);
        Ok(bytes)
    }
}

struct Frame<'s, 'a> {
    stacks: &'s mut Stacks<'a>,
    scope: &'a Scope,
    /// The variables of each name, the innermost last.
    locals: BTreeMap<String, Vec<Size>>,
    /// Their names, in the order of binding.
    bound: Vec<String>,
    place: Place,
    bytes: usize,
    callee: usize,
    /// How many places hold a part of unknown size. No variable has such a part, so rustc
    /// infers its type from a value or a declaration that is at most `largest` bytes.
    unknowns: usize,
    largest: usize,
}

impl Frame<'_, '_> {
    fn function(&mut self, function: &Function) -> Result<usize> {
        self.signature(function)?;
        for (name, ty) in &function.parameters {
            self.declare(name.clone(), self.stacks.sizes.ty(ty));
        }
        if let Some(body) = &function.body {
            self.block(body)?;
        }
        Ok(self.total())
    }

    /// Makes room for a function's arguments and result, and gives the size of the result.
    fn signature(&mut self, function: &Function) -> Result<Size> {
        for (_, ty) in &function.parameters {
            self.hold(self.stacks.sizes.ty(ty), 1)?;
        }
        self.hold(self.stacks.sizes.ty(&function.result), 1)
    }

    fn total(&self) -> usize {
        let unknown = self.unknowns.saturating_mul(self.largest);
        (self.bytes.saturating_add(self.callee)).saturating_add(unknown)
    }

    /// Makes room for so many copies of a value.
    fn hold(&mut self, size: Size, copies: usize) -> Result<Size> {
        self.largest = self.largest.max(size.bytes());
        self.unknowns += size.unknowns() * copies;
        self.bytes = self
            .bytes
            .saturating_add(size.bytes().saturating_mul(copies));
        if self.total() > MOST_BYTES {
            let message = format!("the function could take more than {MOST_BYTES} bytes of stack");
            return exceeds(message).in_rust(&self.place);
        }
        Ok(size)
    }

    fn declare(&mut self, name: String, size: Size) {
        self.locals.entry(name.clone()).or_default().push(size);
        self.bound.push(name);
    }

    fn scoped(&mut self, run: impl FnOnce(&mut Self) -> Result<Size>) -> Result<Size> {
        let outer = self.bound.len();
        let size = run(self)?;
        for name in self.bound.split_off(outer) {
            self.locals.entry(name).or_default().pop();
        }
        Ok(size)
    }

    fn block(&mut self, block: &syn::Block) -> Result<Size> {
        self.scoped(|this| {
            let mut last = Size::NOTHING;
            for statement in &block.stmts {
                last = match statement {
                    Stmt::Local(local) => this.local(local).map(|()| Size::NOTHING)?,
                    Stmt::Expr(expr, None) => this.value(expr)?,
                    Stmt::Expr(expr, Some(_)) => this.value(expr).map(|_| Size::NOTHING)?,
                    _ => return this.unmodelled(statement),
                };
            }
            Ok(last)
        })
    }

    fn local(&mut self, local: &syn::Local) -> Result<()> {
        self.place = self.scope.place.at(local.let_token.span);
        let Some(init) = &local.init else {
            return self.unmodelled(local);
        };
        let mut size = self.value(&init.expr)?;
        if let Some((_, otherwise)) = &init.diverge {
            self.value(otherwise)?;
        }
        let mut pattern = &local.pat;
        if let Pat::Type(typed) = pattern {
            let declared = self.stacks.sizes.ty(&self.scope.ty(&typed.ty)?);
            size = size.unify(self.hold(declared, 1)?);
            pattern = &typed.pat;
        }
        // The bytes of a literal are not on the stack.
        self.bind(
            pattern,
            size,
            usize::from(!matches!(*init.expr, Expr::Lit(_))),
        )
    }

    fn bind(&mut self, pattern: &Pat, size: Size, copies: usize) -> Result<()> {
        match pattern {
            Pat::Wild(_) | Pat::Path(_) => {}
            Pat::Ident(word) if word.ident == "None" && word.subpat.is_none() => {}
            _ if let Some(name) = super::run::binding(pattern) => {
                if size.unknowns() > 0 {
                    let place = self.scope.place.of(pattern);
                    return place.refuse(format!(
                        "the stack that `{name}` takes is unknown: give its type"
                    ));
                }
                self.hold(Size::Whole(WORD), 1)?;
                if copies > 0 {
                    self.hold(size.clone(), copies)?;
                }
                self.declare(name, size);
            }
            Pat::Tuple(tuple) => {
                for (index, item) in tuple.elems.iter().enumerate() {
                    self.bind(item, size.part(index), copies)?;
                }
            }
            Pat::TupleStruct(variant) if variant.elems.len() == 1 => {
                let index = usize::from(self.scope.resolve(&variant.path)?.0 == "std::Err");
                self.bind(&variant.elems[0], size.part(index), copies)?;
            }
            _ => return self.unmodelled(pattern),
        }
        Ok(())
    }

    /// An expression that is only looked at, so that a variable or a field is not copied.
    fn borrowed(&mut self, expr: &Expr) -> Result<Size> {
        self.hold(Size::Whole(WORD), 1)?;
        match expr {
            Expr::Path(path) => {
                let name = path.path.get_ident().map(ToString::to_string);
                let local = name.and_then(|name| self.locals.get(&name)?.last().cloned());
                local.map_or_else(|| self.constructor(&path.path, Size::NOTHING), Ok)
            }
            Expr::Field(access) => {
                let whole = self.borrowed(&access.base)?;
                Ok(match &access.member {
                    syn::Member::Named(name) => self.stacks.sizes.field(&name.to_string()),
                    syn::Member::Unnamed(index) => whole.part(index.index as usize),
                })
            }
            _ => self.value(expr),
        }
    }

    fn value(&mut self, expr: &Expr) -> Result<Size> {
        let size = match expr {
            Expr::Paren(inner) => return self.value(&inner.expr),
            Expr::Block(inner) => return self.block(&inner.block),
            Expr::Reference(inner) => return self.borrowed(&inner.expr),
            Expr::Lit(literal) => {
                let size = self.hold(Size::Whole(WORD), 1)?;
                return Ok(match &literal.lit {
                    syn::Lit::ByteStr(bytes) => Size::Whole(WORD + bytes.value().len()),
                    _ => size,
                });
            }
            Expr::Path(_) | Expr::Field(_) => self.borrowed(expr)?,
            Expr::Unary(unary) => self.borrowed(&unary.expr)?,
            Expr::Tuple(tuple) => Size::tuple(self.all(&tuple.elems)?),
            Expr::Array(array) => {
                let items = self.all(&array.elems)?.into_iter();
                let item = items.fold(Size::Unknown, Size::unify);
                self.hold(item.clone(), array.elems.len())?;
                Size::Parts(vec![item; array.elems.len()])
            }
            Expr::Binary(syn::ExprBinary { left, right, .. })
            | Expr::Assign(syn::ExprAssign { left, right, .. }) => {
                self.all([&**left, right]).map(|_| Size::Whole(WORD))?
            }
            Expr::Struct(literal) => {
                self.all(literal.fields.iter().map(|field| &field.expr))?;
                self.constructor(&literal.path, Size::NOTHING)?
            }
            Expr::Try(attempt) => {
                let whole = self.value(&attempt.expr)?;
                self.hold(whole, COPIES)?.part(0)
            }
            Expr::Return(exit) => self.all(exit.expr.as_deref()).map(|_| Size::NOTHING)?,
            Expr::Let(test) => {
                let size = self.value(&test.expr)?;
                self.bind(&test.pat, size, 1).map(|()| Size::Whole(WORD))?
            }
            Expr::If(branch) => {
                let then = self.scoped(|this| {
                    this.value(&branch.cond)?;
                    this.block(&branch.then_branch)
                })?;
                let otherwise = self.all(branch.else_branch.as_ref().map(|it| &*it.1))?;
                otherwise.into_iter().fold(then, Size::unify)
            }
            Expr::Match(choice) => {
                let (whole, mut size) = (self.value(&choice.expr)?, Size::NOTHING);
                for arm in &choice.arms {
                    size = size.unify(self.scoped(|this| {
                        this.bind(&arm.pat, whole.clone(), 1)?;
                        this.all(arm.guard.as_ref().map(|it| &*it.1))?;
                        this.value(&arm.body)
                    })?);
                }
                size
            }
            Expr::Call(call) => self.call(call)?,
            Expr::MethodCall(call) => self.method(call)?,
            _ => return self.unmodelled(expr),
        };
        self.hold(size, 1)
    }

    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Size>> {
        exprs.into_iter().map(|expr| self.value(expr)).collect()
    }

    /// The value that a variant or a struct with this path makes of `payload`.
    fn constructor(&self, path: &syn::Path, payload: Size) -> Result<Size> {
        let (name, generics) = self.scope.resolve(path)?;
        Ok(match name.split("::").collect::<Vec<_>>()[..] {
            _ if !generics.is_empty() => return self.unmodelled(path),
            ["std", "Some"] | ["own", "Opaque"] => Size::Parts(vec![payload]),
            ["std", "None"] => Size::Parts(vec![Size::Unknown]),
            ["std", "Ok"] => Size::Parts(vec![payload, Size::Unknown]),
            ["std", "Err"] => Size::Parts(vec![Size::Unknown, payload]),
            ["own", owner, ..] => self.stacks.sizes.own(owner),
            ["rt", .., last] if last.starts_with(char::is_uppercase) => Size::Whole(WORD),
            _ => return self.unmodelled(path),
        })
    }

    fn call(&mut self, call: &syn::ExprCall) -> Result<Size> {
        let Expr::Path(syn::ExprPath { path, .. }) = &*call.func else {
            return self.unmodelled(call);
        };
        let (name, generics) = self.scope.callee(path)?;
        let is_local = |it: &syn::Ident| {
            self.locals
                .get(&it.to_string())
                .is_some_and(|it| !it.is_empty())
        };
        if path.get_ident().is_some_and(is_local) {
            return self.unmodelled(call);
        }
        self.place = self.scope.place.of(path);
        if let Some(function) = self.stacks.package.functions.get(&name) {
            self.all(&call.args)?;
            self.callee = self.callee.max(self.stacks.of(&name)?);
            return self.signature(function);
        }
        match axioms::yields(|axiom| axiom == name) {
            Some(result) => self.runtime(result, self.scope.constants(generics)?, &call.args),
            None => {
                let payload = self.all(&call.args)?.pop().unwrap_or(Size::NOTHING);
                self.constructor(path, payload)
            }
        }
    }

    /// The receiver's type is not known here, so this allows for every method of that name.
    fn method(&mut self, call: &syn::ExprMethodCall) -> Result<Size> {
        self.place = self.scope.place.of(&call.method);
        let name = call.method.to_string();
        let hosted = self.stacks.package.host.iter().find(|it| it.name == name);
        let result = axioms::yields(|axiom| axiom.split_once('.').is_some_and(|it| it.1 == name));
        let Some(result) = result.or(hosted.map(|_| Yield::Small)) else {
            return self.unmodelled(call);
        };
        let constants = self
            .scope
            .constants(call.turbofish.iter().flat_map(|it| &it.args))?;
        let size = self.runtime(
            result,
            constants,
            [&*call.receiver].into_iter().chain(&call.args),
        )?;
        let answer = hosted.map(|method| self.signature(method)).transpose()?;
        let getter = self.stacks.sizes.getter(&name);
        Ok(answer.into_iter().chain(getter).fold(size, Size::or))
    }

    fn runtime<'e>(
        &mut self,
        result: Yield,
        constants: Vec<usize>,
        operands: impl IntoIterator<Item = &'e Expr>,
    ) -> Result<Size> {
        let mut sizes = Vec::new();
        for operand in operands {
            sizes.push(match (operand, result) {
                // The runtime takes an array of parts as references.
                (Expr::Array(parts), Yield::Small | Yield::Generic) => {
                    parts
                        .elems
                        .iter()
                        .try_for_each(|it| self.borrowed(it).map(drop))?;
                    self.hold(Size::Whole(WORD * parts.elems.len()), COPIES)?
                }
                _ => self.borrowed(operand)?,
            });
        }
        let longest = constants.into_iter().max();
        let size = match (result, longest) {
            (Yield::Small, _) => Size::SMALL,
            (Yield::Generic, Some(length)) => Size::Whole(length.saturating_add(WORD)),
            (Yield::Generic, None) => Size::Unknown,
            (Yield::Operand, _) => sizes.into_iter().next().unwrap_or(Size::NOTHING),
            (Yield::Operands, _) => Size::Parts(sizes).whole(),
        };
        // A derived `clone` has a frame for each level of a type.
        let levels = if result == Yield::Operand {
            self.stacks.sizes.levels
        } else {
            0
        };
        self.hold(size, COPIES + 2 * levels)
    }

    fn unmodelled<T>(&self, item: &impl syn::spanned::Spanned) -> Result<T> {
        let place = self.scope.place.of(item);
        place.refuse("this is not modelled, so the stack that it takes is unknown")
    }
}
