//! Where a proposition may mention `happened`, or the corruption of a derived name.
//!
//! An event that has not happened may yet do so, whereas the prover keeps each fact
//! for the rest of the routine. So a fact must be one that no later call can make false.

use super::meaning::Meaning;
use super::terms::Term;
use super::values::Scope;
use crate::diagnostic::{Diagnostic, Result, Span};
use crate::syntax::ast::{self, Connective, LabelKind, NameKind, PropKind};

/// What a proposition depends on: first of all, a `happened` of each sign.
#[derive(Clone, Copy, Default)]
struct Events {
    /// One by which the proposition can become true.
    affirmed: Option<Span>,
    /// One by which it can become false.
    denied: Option<Span>,
    /// The first derived name in a label.
    derived: Option<Span>,
}

impl Events {
    fn negated(self) -> Self {
        Self {
            affirmed: self.denied,
            denied: self.affirmed,
            ..self
        }
    }

    fn with(self, other: Self) -> Self {
        Self {
            affirmed: self.affirmed.or(other.affirmed),
            denied: self.denied.or(other.denied),
            derived: self.derived.or(other.derived),
        }
    }
}

impl<'a> Meaning<'a> {
    /// A proposition that becomes a fact, and so must stay true.
    pub fn lasting(self, prop: &'a ast::Prop, scope: &Scope<'a>) -> Result<Term> {
        let Some(event) = self.events(prop).denied else {
            return self.prop(prop, scope);
        };
        let message = "this could become false when an event happens";
        let hint = "outside an `assert`, keep `happened` out of `!`, `<==>` and the left of `==>`";
        Err(Diagnostic::new(prop.span, message, hint).note(Some(event), "the event"))
    }

    /// A proposition that decides between cases, and so must stay as it is.
    pub fn timeless(self, prop: &'a ast::Prop, scope: &Scope<'a>) -> Result<Term> {
        let events = self.events(prop);
        let Some(event) = events.affirmed.or(events.denied) else {
            return self.prop(prop, scope);
        };
        let message = "this condition could change when an event happens";
        let hint = "state `happened` in a refinement or a `requires`, not in a condition";
        Err(Diagnostic::new(prop.span, message, hint).note(Some(event), "the event"))
    }

    /// The condition of a KDF's row. Rows decide which derived names are corrupt, so one
    /// that asked could say "secret if corrupt, and public if secret", and prove anything.
    pub fn row_condition(self, prop: &'a ast::Prop, scope: &Scope<'a>) -> Result<Term> {
        let Some(name) = self.events(prop).derived else {
            return self.timeless(prop, scope);
        };
        let message = "a row cannot depend on whether a derived name is corrupt";
        let hint = "the rows decide that: ask about the declared names that it is derived from";
        Err(Diagnostic::new(prop.span, message, hint).note(Some(name), "the derived name"))
    }

    fn derived_name(self, label: &'a ast::Label) -> Option<Span> {
        match &*label.kind {
            LabelKind::Name(name) => {
                matches!(*self.items.behind_aliases(name).kind, NameKind::Derived(..))
                    .then_some(name.span)
            }
            LabelKind::Join(left, right) => {
                self.derived_name(left).or_else(|| self.derived_name(right))
            }
            LabelKind::JoinAll(_, inner) => self.derived_name(inner),
            LabelKind::Static | LabelKind::Adversary | LabelKind::Top | LabelKind::OfType(_) => {
                None
            }
        }
    }

    fn events(self, prop: &'a ast::Prop) -> Events {
        match &*prop.kind {
            PropKind::Happened(..) => Events {
                affirmed: Some(prop.span),
                ..Events::default()
            },
            PropKind::Not(inner) => self.events(inner).negated(),
            PropKind::Binary(connective, left, right) => {
                let (left, right) = (self.events(left), self.events(right));
                let both = left.with(right);
                match connective {
                    Connective::And | Connective::Or => both,
                    Connective::Implies => left.negated().with(right),
                    Connective::Iff => both.with(both.negated()),
                }
            }
            PropKind::Quantified(_, _, body) | PropKind::Let(_, _, body) => self.events(body),
            PropKind::Apply(name, ..) => {
                self.events(&self.items.predicates[name.text.as_str()].body)
            }
            PropKind::Aad(name, _) => (self.items.aad_condition(name))
                .map_or_else(Events::default, |condition| self.events(condition)),
            PropKind::Flows(from, to) => Events {
                derived: self.derived_name(from).or_else(|| self.derived_name(to)),
                ..Events::default()
            },
            // The rows behind `in_odh` are themselves held to `row_condition`.
            PropKind::InOdh(_)
            | PropKind::Constant(_)
            | PropKind::Equal(..)
            | PropKind::IndexEqual(..)
            | PropKind::HonestPkEnc(..) => Events::default(),
        }
    }
}
