//! What one path does that can be observed. The tree and the Rust each leave a trace.

use std::collections::HashMap;

use super::term::{Sort, Source, Term, Terms};
use crate::spec::Function;

/// `V` is the side's kind of value, and `P` its kind of place.
#[derive(Clone)]
pub(super) struct Trace<V, P> {
    /// No path that leads here had more effects before those in `effects`.
    settled: usize,
    pub effects: Vec<(Effect<V>, P)>,
    pub releases: Vec<Release<P>>,
    /// Where each term was first computed, for messages.
    pub made: HashMap<Term, P>,
}

#[derive(Clone)]
pub(super) enum Effect<V> {
    Input,
    Output(Term),
    Sample(usize),
    /// A routine without a body, by its name in the source.
    Host(String, Vec<V>),
}

/// The result of `function` becomes public. It is identified by its operands: two
/// different checks reveal different things even on a path where both are true.
#[derive(Clone)]
pub(super) struct Release<P> {
    pub function: Function,
    pub operands: Vec<Term>,
    /// How many of `effects` came before.
    pub after: usize,
    pub place: P,
}

impl<P> Release<P> {
    pub(super) fn is_among<Q>(&self, others: &[Release<Q>]) -> bool {
        others
            .iter()
            .any(|it| it.function == self.function && it.operands == self.operands)
    }
}

impl<V, P: Clone> Trace<V, P> {
    pub(super) fn new() -> Self {
        Self {
            settled: 0,
            effects: Vec::new(),
            releases: Vec::new(),
            made: HashMap::new(),
        }
    }

    /// Records an effect and gives its position, which identifies what it yields on both sides.
    pub(super) fn perform(&mut self, effect: Effect<V>, place: &P) -> usize {
        self.effects.push((effect, place.clone()));
        self.position() - 1
    }

    /// Of the next effect. No earlier effect on the path has had it.
    pub(super) fn position(&self) -> usize {
        self.settled + self.effects.len()
    }

    /// Forgets what has been compared with the other side's.
    pub(super) fn settle(&mut self) {
        *self = Self {
            settled: self.position(),
            ..Self::new()
        };
    }

    /// Of settled traces. It keeps the releases that they all have.
    pub(super) fn merge<'a>(all: impl Iterator<Item = &'a Self>) -> Self
    where
        Self: 'a,
    {
        let (mut merged, mut is_first) = (Self::new(), true);
        for trace in all {
            if std::mem::take(&mut is_first) {
                merged.releases.clone_from(&trace.releases);
            }
            merged
                .releases
                .retain(|release| release.is_among(&trace.releases));
            merged.settled = merged.settled.max(trace.position());
        }
        merged
    }

    pub(super) fn receive(&mut self, terms: &Terms, place: &P) -> Term {
        let at = self.perform(Effect::Input, place);
        terms.unknown(
            Source::Effect(at),
            &format!("message{at}"),
            Sort::Bytes(None),
        )
    }

    pub(super) fn sample(&mut self, terms: &Terms, length: usize, place: &P) -> Term {
        let at = self.perform(Effect::Sample(length), place);
        terms.unknown(
            Source::Sample(at),
            &format!("sample{at}"),
            Sort::Bytes(Some(length)),
        )
    }

    pub(super) fn release(&mut self, function: Function, operands: &[Term], place: &P) {
        let (operands, after, place) = (operands.to_vec(), self.effects.len(), place.clone());
        self.releases.push(Release {
            function,
            operands,
            after,
            place,
        });
    }

    pub(super) fn note(&mut self, term: Term, place: &P) -> Term {
        self.made.entry(term).or_insert_with(|| place.clone());
        term
    }
}
