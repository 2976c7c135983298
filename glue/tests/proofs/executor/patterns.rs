//! Matching. The variant of an enum is known on each path, so only a guard makes a branch.

use syn::Pat;

use super::expressions::Scope;
use super::numbers::typed;
use super::run::{Flow, Run, unmodelled};
use super::source::text;
use super::value::Value;

impl Run<'_> {
    /// Binds the variables of a pattern that rustc has found to match always.
    pub(super) fn bind(&mut self, pattern: &Pat, value: Value, scope: &mut Scope) -> Flow<()> {
        match self.matches(pattern, value, scope)? {
            true => Ok(()),
            false => unmodelled(format!("the refutable pattern `{}`", text(pattern))),
        }
    }

    /// Whether `value` matches. If it does, `scope` gains the pattern's variables.
    pub(super) fn matches(&mut self, pattern: &Pat, value: Value, scope: &mut Scope) -> Flow<bool> {
        match (pattern, value) {
            (Pat::Wild(_), _) => Ok(true),
            (Pat::Type(it), value) => self.matches(&it.pat, typed(&it.ty, value)?, scope),
            (Pat::Ident(it), value @ Value::Record(..)) if it.ident == "None" => {
                Ok(value.is("None"))
            }
            // A name in capitals would be a constant to compare with.
            (Pat::Ident(it), value)
                if it.by_ref.is_none()
                    && it.subpat.is_none()
                    && !text(&it.ident).starts_with(char::is_uppercase) =>
            {
                scope.define(&text(&it.ident), self.store(value));
                Ok(true)
            }
            (Pat::TupleStruct(it), Value::Record(name, fields)) => {
                if name != self.resolve(&it.path, scope) {
                    return Ok(false);
                }
                self.all_match(
                    &Vec::from_iter(&it.elems),
                    fields.into_values().collect(),
                    scope,
                )
            }
            (Pat::Slice(it), Value::List(mut items)) => {
                let mut patterns = Vec::from_iter(&it.elems);
                if let Some(Pat::Ident(first)) = it.elems.first()
                    && matches!(&first.subpat, Some((_, rest)) if matches!(**rest, Pat::Rest(_)))
                    && first.by_ref.is_none()
                {
                    patterns.remove(0);
                    let leading = items.drain(..items.len() - patterns.len()).collect();
                    scope.define(&text(&first.ident), self.store(Value::List(leading)));
                }
                self.all_match(&patterns, items, scope)
            }
            (_, value) => unmodelled(format!("the pattern `{}` for {value:?}", text(pattern))),
        }
    }

    fn all_match(&mut self, patterns: &[&Pat], parts: Vec<Value>, scope: &mut Scope) -> Flow<bool> {
        if patterns.len() != parts.len() {
            return unmodelled("a pattern that leaves out fields");
        }
        for (pattern, part) in patterns.iter().zip(parts) {
            if !self.matches(pattern, part, scope)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
