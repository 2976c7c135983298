//! The steps of axioms that read or change state: buffers, counters, slots and readers.

use super::call::{Call, Public, Secrecy, Secret};
use crate::resolve::Operator;
use crate::spec::Function;
use crate::verify::refusal::{Result, refuse};
use crate::verify::rust::{Handle, Value};
use crate::verify::term::{Node, Sort, Source, Term};
use crate::verify::theory::GREATEST;
use crate::verify::trace::Effect;

impl Call<'_, '_> {
    pub(super) fn perform(&mut self, effect: Effect<Value>) {
        self.machine.trace.perform(effect, &self.machine.place);
    }

    pub(super) fn sample(&mut self, entropy: usize, length: usize) -> Result<Term> {
        self.handle(entropy, &Handle::Entropy)?;
        Ok(self
            .machine
            .trace
            .sample(self.terms(), length, &self.machine.place))
    }

    pub(super) fn receive(&mut self) -> Term {
        self.machine
            .trace
            .receive(self.terms(), &self.machine.place)
    }

    /// A fault for which the caller is to blame.
    pub(super) fn excused(&mut self, fault: &'static str) -> Value {
        self.machine.excuse = Some(fault);
        Value::fault(fault)
    }

    pub(super) fn network_works(&mut self) -> Result<bool> {
        let source = Source::Caller(self.machine.trace.position());
        let works = self.decide(self.terms().unknown(
            source,
            &format!("{} works", self.name),
            Sort::Bool,
        ))?;
        self.machine.excuse = (!works).then_some("Network");
        Ok(works)
    }

    /// The size of the caller's buffer is unknown, and so is whether `bytes` fit.
    pub(super) fn has_room(&self, operand: usize, buffer: Handle, bytes: Term) -> Result<bool> {
        self.handle(operand, &buffer)?;
        let room =
            self.terms()
                .unknown(Source::Caller(0), &format!("room in {buffer:?}"), Sort::Int);
        self.decide(self.pure(Function::AtMost, &[self.terms().length(bytes), room])?)
    }

    pub(super) fn write(&mut self, message: Term) -> Result<Value> {
        if std::mem::replace(&mut self.machine.has_output, true) {
            return refuse("this overwrites the message in the output buffer");
        }
        self.perform(Effect::Output(message));
        Ok(Value::UNIT.ok())
    }

    pub(super) fn deliver(&mut self, plaintext: Term) -> Result<Value> {
        match self
            .machine
            .delivered
            .replace((plaintext, self.machine.place.clone()))
        {
            Some(_) => refuse("this overwrites the plaintext in the exit buffer"),
            None => Ok(Value::Delivered(plaintext)),
        }
    }

    pub(super) fn slot(&self) -> Result<Option<Value>> {
        match self.operand(0) {
            Value::Handle(Handle::Slot(index)) => Ok(self.machine.slots[index].clone()),
            _ => self.wrong(0, "a state's slot"),
        }
    }

    pub(super) fn counter(&self) -> Result<Term> {
        match self.operand(0) {
            Value::Counter(issued) => Ok(*issued),
            Value::Handle(Handle::Counter(name)) => Ok(self.machine.counters[name]),
            Value::SharedCounter => refuse(
                "this reads a counter that threads share, so its value can change at any time",
            ),
            _ => self.wrong(0, "a counter"),
        }
    }

    pub(super) fn advance(&mut self) -> Result<Value> {
        let Value::Handle(Handle::Counter(name)) = self.operand(0).clone() else {
            return self.wrong(0, "a counter of the caller's");
        };
        let next = self.pure(Function::Sum, &[self.counter()?, self.terms().int(1)])?;
        if !self.decide(self.pure(
            Function::AtMost,
            &[next, self.terms().intern(Node::Int(GREATEST))],
        )?)? {
            return Ok(self.excused("CounterExhausted"));
        }
        self.machine.counters.insert(name, next);
        Ok(Value::UNIT.ok())
    }

    pub(super) fn reader(&mut self, bytes: Term, secret: bool) -> Value {
        self.machine
            .readers
            .push((bytes, secret, self.terms().int(0)));
        Value::Handle(Handle::Reader(self.machine.readers.len() - 1))
    }

    fn cursor(&mut self) -> Result<(Term, Secrecy, &mut Term)> {
        let Value::Handle(Handle::Reader(index)) = *self.operand(0) else {
            return self.wrong(0, "a reader");
        };
        let (bytes, secret, position) = &mut self.machine.readers[index];
        Ok((*bytes, if *secret { Secret } else { Public }, position))
    }

    /// The reader's next `length` bytes, if it has them.
    pub(super) fn read(&mut self, length: usize) -> Result<Option<(Term, Secrecy)>> {
        self.read_some(self.terms().int(length))
    }

    /// Public bytes, as many as `operator` reads in `count`.
    pub(super) fn read_counted(&mut self, operator: Operator, count: Term) -> Result<Value> {
        let length = self.pure(Function::Operator(operator), &[count])?;
        if self.cursor()?.1 != Public {
            return self.wrong(0, "a reader of public bytes");
        }
        Ok(Value::option(
            self.read_some(length)?.map(|(field, kind)| kind.of(field)),
        ))
    }

    /// All but the last `later` bytes, if it has those.
    pub(super) fn read_before(&mut self, later: Term) -> Result<Option<(Term, Secrecy)>> {
        let (terms, (bytes, _, &mut start)) = (self.terms(), self.cursor()?);
        let (taken, whole) = (
            terms.apply(Function::Sum, &[start, later]),
            terms.length(bytes),
        );
        if !self.decide(terms.apply(Function::AtMost, &[taken, whole]))? {
            return Ok(None);
        }
        self.read_some(terms.apply(Function::Difference, &[whole, taken]))
    }

    /// Cuts the zeros off the end of a reader that has read nothing.
    pub(super) fn padding(&mut self) -> Result<Value> {
        let (terms, (bytes, secrecy, &mut start)) = (self.terms(), self.cursor()?);
        if start != terms.int(0) {
            return self.wrong(0, "a reader at its first byte");
        }
        if secrecy == Secret {
            self.release(Function::Unpadded, &[bytes]);
        }
        let [unpadded, padding] = terms.unpad(bytes);
        if let Value::Handle(Handle::Reader(index)) = *self.operand(0) {
            self.machine.readers[index].0 = unpadded;
        }
        Ok(secrecy.of(padding))
    }

    fn read_some(&mut self, length: Term) -> Result<Option<(Term, Secrecy)>> {
        let (terms, (bytes, secrecy, &mut start)) = (self.terms(), self.cursor()?);
        let end = terms.apply(Function::Sum, &[start, length]);
        if !self.decide(terms.apply(Function::AtMost, &[end, terms.length(bytes)]))? {
            return Ok(None);
        }
        *self.cursor()?.2 = end;
        Ok(Some((
            terms.apply(Function::Slice, &[bytes, start, length]),
            secrecy,
        )))
    }

    pub(super) fn rest(&mut self) -> Result<(Term, Secrecy)> {
        let (terms, (bytes, secrecy, &mut start)) = (self.terms(), self.cursor()?);
        Ok((terms.after(bytes, start), secrecy))
    }
}
