//! Which declarations one must read to understand another.
//!
//! A name's type says how the proof uses the name, not what a statement about it means,
//! so it is left out unless `aad` or `in_odh` makes it part of a proposition. Of a routine
//! only the signature counts.

use std::collections::BTreeSet;

use super::Items;
use super::scope::{Namespace, Resolver};
use crate::syntax::ast::{Declaration, DeclarationKind, NameDeclaration, NameDefinition};

/// What one declaration refers to.
#[derive(Default)]
pub(super) struct Mentions {
    pub globals: BTreeSet<(Namespace, String)>,
    pub has_condition: bool,
}

/// Whether a declaration says only how keys may be used.
fn is_about_keys(declaration: &Declaration) -> bool {
    match &*declaration.kind {
        DeclarationKind::Name(NameDeclaration { definition, .. }) => {
            !matches!(definition, NameDefinition::Alias { .. })
        }
        DeclarationKind::NameType(_) | DeclarationKind::Odh(_) => true,
        _ => false,
    }
}

impl Resolver<'_> {
    /// For each declaration, the positions of those that it rests on directly.
    pub fn dependencies(&self) -> Vec<Vec<usize>> {
        let declarations = self.items.declarations;
        let odhs: Vec<_> = (0..declarations.len())
            .filter(|&at| matches!(*declarations[at].kind, DeclarationKind::Odh(_)))
            .collect();
        let of = |(declaration, mentions): (_, &Mentions)| {
            let follows_keys = mentions.has_condition || is_about_keys(declaration);
            let globals = mentions.globals.iter().filter(|(namespace, _)| {
                !matches!(
                    namespace,
                    Namespace::Locality | Namespace::Counter | Namespace::Routine
                )
            });
            globals
                .filter_map(|global| self.position_of(global))
                .filter(|&at| follows_keys || !is_about_keys(&declarations[at]))
                .chain(odhs.iter().copied().take_while(|_| mentions.has_condition))
                .collect()
        };
        declarations.iter().zip(&self.mentions).map(of).collect()
    }
}

impl<'a> Items<'a> {
    /// The declarations that those at `roots` rest on, directly or not, in the program's order.
    pub fn definitions_behind(
        &self,
        roots: impl IntoIterator<Item = usize>,
    ) -> Vec<&'a Declaration> {
        let (mut pending, mut found) = (Vec::from_iter(roots), BTreeSet::new());
        while let Some(at) = pending.pop() {
            pending.extend(
                self.dependencies[at]
                    .iter()
                    .filter(|&&next| found.insert(next)),
            );
        }
        found.into_iter().map(|at| &self.declarations[at]).collect()
    }
}
