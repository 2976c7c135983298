//! Indices are erased, so two instances of one name, counter or host routine would
//! become one. A routine, with all that it calls, may use only one of each.

use std::collections::BTreeMap;

use crate::diagnostic::{Diagnostic, Result, Span};
use crate::syntax::ast::{Ident, Indexed};

pub(super) const NAME: &str = "name";
pub(super) const HOST: &str = "host's routine";

/// For each kind of thing and its name, the routine's indices at its first use, and the place.
#[derive(Default)]
pub(super) struct Instances(BTreeMap<(&'static str, String), (Vec<String>, Span)>);

impl Instances {
    /// Each kind, name and list of indices.
    pub fn iter(&self) -> impl Iterator<Item = (&'static str, &str, &[String])> {
        let entries = self.0.iter();
        entries.map(|((what, name), (indices, _))| (*what, name.as_str(), indices.as_slice()))
    }

    pub fn add(&mut self, what: &'static str, name: &Ident, indices: Vec<String>) -> Result<()> {
        let Ident { span, text } = name;
        let (first, first_span) = self
            .0
            .entry((what, text.clone()))
            .or_insert((indices.clone(), *span));
        if *first == indices {
            return Ok(());
        }
        let message =
            format!("one routine uses the {what} `{text}` with two different lists of indices");
        let hint = "indices are erased: use one instance in each routine, or pass the other as a parameter";
        Err(Diagnostic::new(*span, message, hint).note(Some(*first_span), "first used here"))
    }

    /// Adds what the routine declared as `head` uses, as uses at its `call`.
    pub fn add_call(&mut self, callee: &Self, head: &Indexed, call: &Indexed) -> Result<()> {
        let given = |index: &String| {
            let mut pairs = head.indices.iter().zip(call.indices.iter());
            match pairs.find(|(own, _)| own.text == *index) {
                Some((_, given)) => given.text.clone(),
                // The callee bound it itself, so it is none of the caller's.
                None => format!("{}.{index}", head.name.text),
            }
        };
        for ((what, text), (indices, inner)) in &callee.0 {
            let name = Ident {
                span: call.name.span,
                text: text.clone(),
            };
            self.add(what, &name, indices.iter().map(given).collect())
                .map_err(|refusal| refusal.note(Some(*inner), "the call uses it here"))?;
        }
        Ok(())
    }
}
