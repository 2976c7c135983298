//! Refuses propositions that are defined by themselves.
//!
//! Two propositions reach declarations that come later: `in_odh` stands for the rows of
//! every `odh`, and `aad(k)` for the condition of a key that may so far be abstract. A
//! cycle through one would be a definition such as "p holds if it does not", from which
//! anything follows. Every cycle passes through one of the two, so the search starts there.

use std::collections::HashMap;

use super::Items;
use super::scope::Extent;
use crate::diagnostic::{Diagnostic, Result};
use crate::syntax::ast::{DeclarationKind, Prop, PropKind};

/// Also holds each of `uses` to the bounds on a declaration, once it is expanded.
pub(super) fn refuse_cycles<'a>(items: &Items<'a>, uses: &[&'a Prop]) -> Result<()> {
    let tables = items
        .declarations
        .iter()
        .filter_map(|item| match &*item.kind {
            DeclarationKind::Odh(odh) => Some(&odh.table.cases),
            _ => None,
        });
    let mut search = Search {
        items,
        odh_conditions: tables.flatten().map(|case| &case.condition).collect(),
        visited: HashMap::new(),
    };
    uses.iter()
        .try_for_each(|prop| search.visit(prop, 0).map(drop))
}

struct Search<'s, 'a> {
    items: &'s Items<'a>,
    odh_conditions: Vec<&'a Prop>,
    /// The extent of each proposition, or `None` while its parts are being visited.
    visited: HashMap<*const Prop, Option<Extent>>,
}

impl<'a> Search<'_, 'a> {
    fn visit(&mut self, prop: &'a Prop, depth: usize) -> Result<Extent> {
        if let Some(&known) = self.visited.get(&std::ptr::from_ref(prop)) {
            return known.ok_or_else(|| {
                Diagnostic::new(
                    prop.span,
                    "this proposition is defined in terms of itself",
                    "`in_odh` stands for the rows of every `odh`, and `aad(k)` for the condition of `k`: neither may lead back here",
                )
            });
        }
        Extent {
            nodes: 0,
            height: depth,
        }
        .bounded(prop.span)?;
        self.visited.insert(prop, None);
        let mut extent = Extent {
            nodes: 1,
            height: 1,
        };
        for part in self.parts(prop) {
            let part = self.visit(part, depth + 1)?;
            extent.nodes += part.nodes;
            extent.height = extent.height.max(part.height + 1);
            extent.bounded(prop.span)?;
        }
        self.visited.insert(prop, Some(extent));
        Ok(extent)
    }

    /// The propositions whose meaning is part of that of `prop`.
    fn parts(&self, prop: &'a Prop) -> Vec<&'a Prop> {
        match &*prop.kind {
            PropKind::Not(inner)
            | PropKind::Quantified(_, _, inner)
            | PropKind::Let(_, _, inner) => vec![inner],
            PropKind::Binary(_, left, right) => vec![left, right],
            PropKind::Apply(name, ..) => vec![&self.items.predicates[name.text.as_str()].body],
            PropKind::Aad(name, _) => self.items.aad_condition(name).into_iter().collect(),
            PropKind::InOdh(_) => self.odh_conditions.clone(),
            PropKind::Constant(_)
            | PropKind::Equal(..)
            | PropKind::IndexEqual(..)
            | PropKind::Flows(..)
            | PropKind::Happened(..)
            | PropKind::HonestPkEnc(..) => Vec::new(),
        }
    }
}
