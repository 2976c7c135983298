//! Derived keys that come from outside the program.
//!
//! A key that a `kdf` gives has the type of a row, so its secrecy and its uses are proved. One that
//! a caller or the host supplies has only the type that is written for it. Nothing shows that it
//! is secret, or that it is not also in use under another type, so the report lists it as a premise.

use std::collections::HashSet;

use super::context::{Checked, Checker};
use super::meaning::Meaning;
use super::terms::{TRUE, Term};
use super::values::{Form, Key, Value};
use crate::resolve::TypeItem;
use crate::syntax::ast::{self, TypeKind};

impl<'a> Meaning<'a> {
    /// Whether code outside the program can call `def`.
    pub fn is_exported(self, def: &ast::Def) -> bool {
        self.items
            .is_exported(def, &self.formats.settings.package.export)
    }

    /// The declared types within `roots`, each with whether it stands under an `if` there.
    fn declared_types(
        self,
        roots: impl Iterator<Item = &'a ast::Type>,
    ) -> HashSet<(&'a str, bool)> {
        let mut pending: Vec<_> = roots.map(|ty| (ty, false)).collect();
        let mut found = HashSet::new();
        while let Some((ty, under_if)) = pending.pop() {
            let parts = match &*ty.kind {
                _ if self.is_ghost(ty) => continue,
                TypeKind::Option(inner)
                | TypeKind::Refined(_, inner, _)
                | TypeKind::Exists(_, inner) => vec![inner],
                TypeKind::If(_, then, otherwise) => vec![then, otherwise],
                TypeKind::Declared(name, _) if found.insert((name.text.as_str(), under_if)) => {
                    match self.items.types[name.text.as_str()] {
                        TypeItem::Alias(definition) => vec![definition],
                        TypeItem::Struct(it) => it.fields.iter().map(|it| &it.ty).collect(),
                        TypeItem::Enum(it) => it.variants.iter().flat_map(|it| &it.1).collect(),
                        TypeItem::Abstract => continue,
                    }
                }
                _ => continue,
            };
            let under_if = under_if || matches!(*ty.kind, TypeKind::If(..));
            pending.extend(parts.into_iter().map(|part| (part, under_if)));
        }
        found
    }

    /// The types in `ty` that exported routines return. Only generated code can build such a
    /// struct, except under an `if`, where it may be held as plain bytes.
    fn returned_types(self, ty: &'a ast::Type) -> HashSet<&'a str> {
        let exported = self.items.defs.values().filter(|def| self.is_exported(def));
        let returned = self.declared_types(exported.map(|def| &def.result));
        let accepted = self.declared_types([ty].into_iter());
        let names = accepted.iter().map(|&(name, _)| name);
        names
            .filter(|&name| returned.contains(&(name, false)) && !accepted.contains(&(name, true)))
            .collect()
    }

    /// Each derived key in `value`, with the condition under which it is there. The structs
    /// in `returned` are left out, because generated code lets nobody else build them.
    fn supplied_keys(self, value: &Value<'a>, returned: &HashSet<&str>) -> Vec<(Term, Key<'a>)> {
        let terms = self.terms;
        let (mut pending, mut keys) = (vec![(TRUE, value)], Vec::new());
        while let Some((outer, value)) = pending.pop() {
            for (condition, form) in &value.forms {
                let condition = terms.and([outer, *condition]);
                match form {
                    Form::Name(key) if !terms.is_declared_name(key.term) => {
                        keys.push((condition, key.clone()))
                    }
                    Form::Struct {
                        declaration,
                        fields,
                        ..
                    } if !returned.contains(declaration.name.text.as_str()) => {
                        pending.extend(fields.iter().map(|field| (condition, field)));
                    }
                    Form::Enum { payloads, .. } => {
                        for (position, payload) in payloads.iter().enumerate() {
                            let is_this =
                                terms.and([condition, terms.is_variant(value.term, position)]);
                            pending.extend(payload.iter().map(|payload| (is_this, payload)));
                        }
                    }
                    Form::Packed(_, inner) => pending.push((condition, inner)),
                    _ => {}
                }
            }
        }
        keys
    }
}

impl<'a> Checker<'a> {
    /// Notes the derived keys in a value from outside, which the report calls `called`.
    pub fn supplied(&mut self, ty: &'a ast::Type, called: &str, value: &Value<'a>) -> Checked<()> {
        let (meaning, terms, span) = (self.meaning, self.terms, ty.span);
        // Most values hold no derived key at all, which spares the search of every result.
        if meaning.supplied_keys(value, &HashSet::new()).is_empty() {
            return Ok(());
        }
        for (condition, key) in meaning.supplied_keys(value, &meaning.returned_types(ty)) {
            self.refuse_cycles_through(span, &key)?;
            let entry = format!("{called} as {}", meaning.sources.quote(key.ty.span));
            self.findings.supplied_keys.push((span, entry));
            // Its type says that it is corrupt only if its messages are.
            if let Some(exposure) = self.exposure(called, &key)?
                && !self.is_evident(terms.implies(condition, terms.secret(key.term)))?
            {
                self.findings.exposures.push((span, exposure));
            }
        }
        Ok(())
    }
}
