//! Ways to break a generated file. Edits that plainly keep its meaning are left out.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Lit, Pat, Stmt};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    SwappedArguments,
    SwappedFields,
    WrongVariable,
    ChangedConstant,
    ChangedOffset,
    ChangedVariant,
    DroppedCheck,
    DroppedStep,
    KeyInOutput,
    ReusedNonce,
    BranchOnSecret,
}

pub const KINDS: usize = Kind::BranchOnSecret as usize + 1;

pub struct Mutant {
    pub kind: Kind,
    /// The whole file.
    pub text: String,
    pub about: String,
}

/// What to put in place of the last word of a path.
const OTHER_VARIANTS: [(&str, &str); 6] = [
    ("Hash::", "Sha256"),
    ("Mac::", "Hmac(owl_runtime::Hash::Blake2s)"),
    ("Cipher::", "XChaCha20Poly1305"),
    ("Cipher::", "ChaCha20Poly1305"),
    ("Refusal::", "BadTag"),
    ("Fault::", "Length"),
];

/// A `let` whose value has one of these binds a secret.
const SECRET_MAKERS: [&str; 6] = [
    "sample::",
    "rt::kdf(",
    ".part::",
    "dh_combine(",
    "secret_hash(",
    "rt::classify(",
];

pub fn of(text: &str) -> Vec<Mutant> {
    let mut mutator = Mutator {
        text,
        mutants: Vec::new(),
        locals: Vec::new(),
    };
    mutator.visit_file(&syn::parse_file(text).unwrap());
    mutator.mutants
}

struct Mutator<'a> {
    text: &'a str,
    mutants: Vec<Mutant>,
    /// The variables in scope, with the text of their values.
    locals: Vec<(&'a str, &'a str)>,
}

fn range(item: &impl Spanned) -> Range<usize> {
    item.span().byte_range()
}

fn is_secret(value: &str) -> bool {
    SECRET_MAKERS.iter().any(|maker| value.contains(maker))
}

impl<'a> Mutator<'a> {
    fn source(&self, item: &impl Spanned) -> &'a str {
        &self.text[range(item)]
    }

    fn replace(&mut self, kind: Kind, range: Range<usize>, new: &str) {
        let (before, old, after) = (
            &self.text[..range.start],
            &self.text[range.clone()],
            &self.text[range.end..],
        );
        if old != new {
            let about = format!(
                "line {}, {kind:?}, {old:?} to {new:?}",
                before.split('\n').count()
            );
            self.mutants.push(Mutant {
                kind,
                text: [before, new, after].concat(),
                about,
            });
        }
    }

    /// Swaps each item with the next, unless neither is used.
    fn swap<'i, T: Spanned + 'i>(&mut self, kind: Kind, items: impl IntoIterator<Item = &'i T>) {
        let ranges: Vec<_> = items.into_iter().map(range).collect();
        for [left, right] in ranges.array_windows() {
            let [first, between, second] =
                [left.clone(), left.end..right.start, right.clone()].map(|it| &self.text[it]);
            if !(first.starts_with('_') && second.starts_with('_')) {
                self.replace(
                    kind,
                    left.start..right.end,
                    &[second, between, first].concat(),
                );
            }
        }
    }

    /// Puts the latest other variable of the same secrecy in place of one.
    fn confuse(&mut self, variable: &Expr) {
        let name = self.source(variable);
        let Some(&(_, value)) = self.locals.iter().rfind(|(local, _)| *local == name) else {
            return;
        };
        let is_alike = |other: &str| other != value && is_secret(other) == is_secret(value);
        if let Some(&(other, _)) = self.locals.iter().rfind(|(_, other)| is_alike(other)) {
            self.replace(Kind::WrongVariable, range(variable), other);
        }
    }

    fn leak_into(&mut self, list: &Expr) {
        let start = range(list).start + 1;
        for (key, _) in self
            .locals
            .clone()
            .into_iter()
            .filter(|(_, value)| is_secret(value))
        {
            let leak = format!("&owl_runtime::declassify_vec(&{key}, owl_runtime::Declassify), ");
            self.replace(Kind::KeyInOutput, start..start, &leak);
        }
    }
}

impl<'a> Visit<'_> for Mutator<'a> {
    fn visit_attribute(&mut self, _: &syn::Attribute) {}

    fn visit_type(&mut self, _: &syn::Type) {}

    fn visit_block(&mut self, block: &syn::Block) {
        let outer = self.locals.len();
        for statement in &block.stmts {
            self.visit_stmt(statement);
            match statement {
                Stmt::Expr(Expr::Try(_) | Expr::Assign(_), Some(_)) => {
                    self.replace(Kind::DroppedStep, range(statement), "")
                }
                Stmt::Local(syn::Local {
                    pat,
                    init: Some(init),
                    ..
                }) if init.diverge.is_none() => {
                    let name = self.source(if let Pat::Type(typed) = pat {
                        &*typed.pat
                    } else {
                        pat
                    });
                    let (value, end) = (self.source(&init.expr), range(statement).end);
                    if is_secret(value) {
                        let branch = format!(
                            " if owl_runtime::secret_equal(&{name}, b\"a guess\", owl_runtime::Declassify) {{}}"
                        );
                        self.replace(Kind::BranchOnSecret, end..end, &branch);
                    }
                    self.locals.push((name, value));
                }
                _ => {}
            }
        }
        self.locals.truncate(outer);
    }

    fn visit_pat_tuple(&mut self, tuple: &syn::PatTuple) {
        self.swap(Kind::SwappedFields, &tuple.elems);
    }

    fn visit_expr(&mut self, expr: &Expr) {
        let text = self.source(expr);
        match expr {
            Expr::Call(_) if text.starts_with("rt::meet(") => return,
            Expr::Call(_) if text.starts_with("u64::saturating_add(") => {}
            Expr::Call(_) if text.starts_with("rt::le64(") => {
                self.replace(Kind::ReusedNonce, range(expr), "rt::le64(0)")
            }
            Expr::Call(call) if !text.starts_with("rt::equal(") => {
                self.swap(Kind::SwappedArguments, &call.args)
            }
            Expr::MethodCall(call) => {
                self.swap(Kind::SwappedArguments, &call.args);
                if call.method == "write" || call.method == "write_sealed" {
                    self.leak_into(&call.args[0]);
                }
                if call.method == "write_sealed" {
                    self.replace(Kind::ReusedNonce, range(&call.args[3]), "b\"\"");
                }
            }
            Expr::Array(array) => self.swap(Kind::SwappedArguments, &array.elems),
            Expr::Tuple(tuple) => self.swap(Kind::SwappedFields, &tuple.elems),
            Expr::Struct(literal) => {
                let named: Vec<_> = literal
                    .fields
                    .iter()
                    .filter(|it| it.colon_token.is_some())
                    .collect();
                self.swap(Kind::SwappedFields, named.iter().map(|it| &it.expr));
            }
            Expr::If(branch) if !matches!(*branch.cond, Expr::Let(_)) => {
                self.replace(Kind::DroppedCheck, range(&branch.cond), "false");
                self.replace(
                    Kind::DroppedCheck,
                    range(&branch.cond),
                    &format!("!{}", self.source(&branch.cond)),
                );
            }
            Expr::Lit(syn::ExprLit {
                lit: Lit::Int(number),
                ..
            }) => {
                let number: usize = number.base10_parse().unwrap();
                let other = number.checked_sub(1).unwrap_or(1);
                self.replace(Kind::ChangedOffset, range(expr), &other.to_string());
            }
            Expr::Lit(syn::ExprLit {
                lit: Lit::ByteStr(bytes),
                ..
            }) => {
                let mut bytes = bytes.value();
                match bytes.last_mut() {
                    Some(last) => *last ^= 1,
                    None => bytes.push(1),
                }
                self.replace(
                    Kind::ChangedConstant,
                    range(expr),
                    &format!("b\"{}\"", bytes.escape_ascii()),
                );
            }
            Expr::Path(_) => {
                self.confuse(expr);
                for (owner, other) in OTHER_VARIANTS
                    .into_iter()
                    .filter(|(owner, _)| text.starts_with(owner))
                {
                    self.replace(Kind::ChangedVariant, range(expr), &[owner, other].concat());
                }
            }
            _ => {}
        }
        visit::visit_expr(self, expr);
    }
}
