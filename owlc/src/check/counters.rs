//! Counters, and the nonces that are made from them.
//!
//! The checker never knows a counter's number. It knows only that two reads agree
//! if nothing in between could have moved the counter, which is what ties the
//! result of `get_counter` to the nonce of the next encryption.

use super::context::{Checked, Checker};
use super::crypto::{CLEAR_HINT, GoodKey};
use super::goals::Goals;
use super::keys::Unfolded;
use super::terms::{FALSE, Sort, TRUE, Term, Terms};
use super::values::{Scope, Value};
use crate::diagnostic::Span;
use crate::syntax::ast::{self, NameTypeKind};

/// The value of one instance of a counter.
#[derive(Clone)]
struct Reading<'a> {
    counter: &'a str,
    indices: Vec<Term>,
    count: Term,
}

/// The counters that have been read on this path, and cannot have moved since.
#[derive(Clone, Default)]
pub(super) struct Counts<'a>(Vec<Reading<'a>>);

impl Counts<'_> {
    fn find(&self, counter: &str, indices: &[Term]) -> Option<Term> {
        let mut readings = self.0.iter();
        let found = readings.find(|it| it.counter == counter && it.indices == indices);
        found.map(|reading| reading.count)
    }

    /// For a step at which other code may run.
    pub fn forget(&mut self) {
        self.0.clear();
    }

    /// What is known once a branch, taken under `condition`, has led from these readings to `after`.
    pub fn through_branch(mut self, terms: &Terms, condition: Term, after: &Self) -> Self {
        for reading in &mut self.0 {
            let moved = after.find(reading.counter, &reading.indices);
            let moved = moved.unwrap_or_else(|| terms.fresh("count", Sort::Bytes));
            reading.count = terms.if_else(condition, moved, reading.count);
        }
        self
    }
}

impl<'a> Checker<'a> {
    /// Requires the counter to be this party's, and returns its indices.
    fn counter(&self, used: &'a ast::Indexed, scope: &Scope<'a>) -> Checked<Vec<Term>> {
        let declared = self.meaning.items.counters[used.name.text.as_str()];
        let inner = self.meaning.real_instance(used, &declared.head, scope)?;
        self.meaning.held_here(
            &used.name,
            std::slice::from_ref(&declared.locality),
            &inner,
            self.mode(),
        )?;
        Ok(scope.indices(used.indices.iter()))
    }

    fn as_count(&mut self, count: Term) -> Value<'a> {
        let terms = self.terms;
        self.accept((terms.public(count), self.has_counter_length(count)))
    }

    fn has_counter_length(&self, value: Term) -> Term {
        let length = self.meaning.formats.settings.algorithms.counter.length();
        self.terms.has_size(value, self.terms.integer(length))
    }

    fn any_count(&mut self) -> Value<'a> {
        self.as_count(self.terms.fresh("count", Sort::Bytes))
    }

    /// The value that the counter has now.
    pub fn read_count(&mut self, used: &'a ast::Indexed, scope: &Scope<'a>) -> Checked<Value<'a>> {
        let (counter, indices) = (used.name.text.as_str(), self.counter(used, scope)?);
        if let Some(count) = self.counts.find(counter, &indices) {
            return Ok(self.as_count(count));
        }
        let value = self.any_count();
        self.counts.0.push(Reading {
            counter,
            indices,
            count: value.term,
        });
        Ok(value)
    }

    /// Reads the counter and moves it on.
    pub fn spend_count(&mut self, used: &'a ast::Indexed, scope: &Scope<'a>) -> Checked<Term> {
        let count = self.read_count(used, scope)?.term;
        // Indices that are spelt differently may be equal, so every instance may have moved.
        let readings = &mut self.counts.0;
        readings.retain(|reading| reading.counter != used.name.text);
        Ok(count)
    }

    /// The nonce under which a message was sealed, if it opens under `given`.
    ///
    /// The cipher pads a short nonce with zeros, so one of another length may open
    /// the message too. Only one of the counter's length is the sender's own.
    pub fn nonce_of_sender(&self, given: Term) -> Term {
        let unknown = self.terms.fresh("nonce", Sort::Bytes);
        self.terms
            .if_else(self.has_counter_length(given), given, unknown)
    }

    /// A nonce never repeats if a key has one counter and one injective pattern.
    pub fn require_fresh_nonce(
        &mut self,
        span: Span,
        keys: &[GoodKey<'a>],
        counter: &'a ast::Indexed,
        pattern: Option<&'a ast::NoncePattern>,
        scope: &Scope<'a>,
    ) -> Checked<()> {
        let (meaning, terms) = (self.meaning, self.terms);
        let instance = self.counter(counter, scope)?;
        let count = self.any_count();
        let mut goals = Goals::default();
        let mut nonce = count.term;
        if let Some(pattern) = pattern {
            let value = self.atom(&pattern.nonce, &scope.with(&pattern.counter, count.clone()))?;
            goals.extend(
                value
                    .contents
                    .must_be_public(terms, "the nonce", CLEAR_HINT),
            );
            nonce = value.term;
        }
        let injective = match terms.arguments(nonce, "exclusive-or").as_deref() {
            _ if nonce == count.term => TRUE,
            Some(&[a, b]) if a == count.term || b == count.term => {
                let base = if a == count.term { b } else { a };
                if terms.subterms([base]).contains(&count.term) {
                    FALSE
                } else {
                    terms.has_size(base, terms.size(count.term))
                }
            }
            _ => FALSE,
        };
        for key in keys {
            let Unfolded {
                kind: NameTypeKind::StAead(aead),
                scope,
                ..
            } = meaning.unfold(key.key.ty, &key.key.scope)?
            else {
                continue;
            };
            let own = meaning
                .counter_instance(aead, &scope)
                .filter(|_| aead.counter.text == counter.name.text);
            let mut unique = Goals::one(
                own.map_or(FALSE, |own| terms.all_equal(&own, &instance)),
                format!(
                    "a nonce could repeat: this is not provably the one instance of `{}` that belongs to the key",
                    aead.counter.text
                ),
                "where the `st_aead` type is written, bind indices of the same names as its counter declares, and encrypt with those",
            );
            let hint = "use the key's own pattern, of the form `xor(i, base)` with a base of `|counter|` bytes";
            unique.add(
                terms.equal(
                    nonce,
                    meaning.nonce(aead.pattern.as_ref(), &scope, count.term)?,
                ),
                "a nonce could repeat: this is not the key's nonce pattern",
                hint,
            );
            unique.add(
                injective,
                "a nonce could repeat: the pattern may map two counts to one nonce",
                hint,
            );
            goals.extend(
                unique
                    .when(terms, key.condition)
                    .demanded_by(aead.counter.span),
            );
        }
        self.require(span, goals)
    }
}
