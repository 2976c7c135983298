//! Nonce counters: where each one lives, and that none of its values is used twice.

use std::collections::BTreeSet;

use super::value::Piece;
use super::{Lowering, Supplied};
use crate::build::code::Code;
use crate::build::facts::{Home, collect_types};
use crate::concrete::ir::{Secrecy, Type};
use crate::diagnostic::{Result, refuse};
use crate::settings::CounterFormat;

/// The field of a state that holds its counter.
pub(in crate::build) const COUNTER_FIELD: &str = "nonce_counter";

impl Lowering<'_> {
    pub(super) fn home(&self, counter: &str) -> Home {
        let key = (self.exported.name.clone(), counter.to_owned());
        self.context
            .facts
            .homes
            .get(&key)
            .copied()
            .unwrap_or(Home::Supplied)
    }

    fn state_parameter(&self, index: usize) -> Option<&String> {
        match &self.exported.variable(self.exported.parameters[index]).ty {
            Type::Struct(name) if self.context.is_state(name) => Some(name),
            _ => None,
        }
    }

    /// Learns where `counter` must live from a key that it is used with.
    pub(super) fn pair(&mut self, counter: &str, key: &Piece) -> Result<()> {
        let within = key.origin.within;
        let home = match within.and_then(|index| Some((index, self.state_parameter(index)?))) {
            _ if !self.context.zeros.contains_key(counter) => Home::Supplied,
            Some((index, state)) => {
                self.carry(&state.clone(), counter)?;
                Home::Carried(index)
            }
            None => Home::Local,
        };
        let entry = self
            .learned
            .homes
            .entry((self.exported.name.clone(), counter.to_owned()));
        if *entry.or_insert(home) != home {
            return refuse(
                self.span,
                format!("the counter `{counter}` serves keys that live in different places"),
                "declare a counter for each key",
            );
        }
        Ok(())
    }

    fn carry(&mut self, state: &str, counter: &str) -> Result<()> {
        let carried = self.learned.carried.entry(state.to_owned());
        let other = carried.or_insert_with(|| counter.to_owned());
        if other != counter {
            return refuse(
                self.span,
                format!("`{state}` would hold the counters `{other}` and `{counter}`"),
                "put each key that encrypts in a struct of its own",
            );
        }
        Ok(())
    }

    /// The present value of a counter, as bytes.
    pub(super) fn read_counter(&mut self, counter: &str, wish: &str) -> Result<Piece> {
        let increments = self.path.increments.get(counter).copied().unwrap_or(0);
        let key = format!("counter {counter} {increments}");
        if let Some(known) = self.path.computed.get(&key) {
            return Ok(known.clone());
        }
        let number = match self.home(counter) {
            Home::Local => self.count(counter),
            Home::Supplied => format!(
                "{}.issued()",
                self.supply(Supplied::Counter(counter.to_owned()))
            ),
            Home::Carried(index) => match self.tickets.get(&index) {
                Some(number) if increments == 0 => number.clone(),
                _ => {
                    return refuse(
                        self.span,
                        format!("`{counter}` is used again after this call's one ticket is spent"),
                        "encrypt one message in a call, and read the counter before that",
                    );
                }
            },
        };
        let format = self.context.settings.algorithms.counter;
        let encode = match format {
            CounterFormat::Le64 => "le64",
            CounterFormat::Be96 => "be96",
        };
        let variable = self.temporary(wish, format!("rt::{encode}({number})"));
        let piece = Piece::owned(variable, Secrecy::Public, Some(format.length()));
        self.path.computed.insert_mut(key, piece.clone());
        Ok(piece)
    }

    pub(super) fn increment(&mut self, counter: &str) -> Result<()> {
        if self.home(counter) == Home::Supplied {
            let parameter = self.supply(Supplied::Counter(counter.to_owned()));
            self.code
                .push(Code::Effect(format!("{parameter}.advance()?")));
        } else {
            // Refuses a second use of a ticket.
            self.read_counter(counter, "nonce")?;
        }
        *self.path.increments.entry(counter.to_owned()).or_default() += 1;
        Ok(())
    }

    /// The field that gives a new state its counter, going on from where it stands.
    pub(super) fn hand_over_counter(&mut self, state: &str) -> Result<Option<String>> {
        let facts = self.context.facts;
        let (mut issued, consumed) = ("0".to_owned(), self.path.consumed);
        // A counter that ends up in some state travels through every state on the way.
        for counter in self.path.increments.clone().into_keys() {
            if self.home(&counter) == Home::Local && facts.carried.values().any(|c| *c == counter) {
                self.carry(state, &counter)?;
                issued = self.count(&counter);
            }
        }
        for index in (0..self.parameters.len()).filter(|index| consumed >> index & 1 == 1) {
            let ty = &self.exported.variable(self.exported.parameters[index]).ty;
            let mut inside = BTreeSet::new();
            collect_types(self.context.program, ty, &mut inside);
            for (old, counter) in facts
                .carried
                .iter()
                .filter(|(old, _)| inside.contains(*old))
            {
                if self.state_parameter(index) != Some(old) || self.tickets.contains_key(&index) {
                    return refuse(
                        self.span,
                        format!(
                            "this moves a key out of `{old}`, where others may be using its counter"
                        ),
                        "take that struct as a parameter of its own, in a routine that does not encrypt with it",
                    );
                }
                let old = self.parameters[index].clone();
                self.carry(state, counter)?;
                issued = format!(
                    "{}.{COUNTER_FIELD}.issued()",
                    self.borrowed.get(&index).unwrap_or(&old)
                );
            }
        }
        let Some(counter) = facts.carried.get(state) else {
            return Ok(None);
        };
        if !self.path.handed_over.insert(counter.clone()) {
            return refuse(
                self.span,
                format!("this result has two states that count with `{counter}`"),
                "declare a counter for each",
            );
        }
        Ok(Some(format!("{COUNTER_FIELD}: Counter::new({issued})")))
    }
}
