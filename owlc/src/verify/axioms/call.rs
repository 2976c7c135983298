//! One call of an axiom: its operands, and the steps that axioms are made of.

use std::ops::Range;

use super::AXIOMS;
use crate::resolve::{Kind, Operator};
use crate::settings::{Hash, Mac};
use crate::spec::{Cipher, Function, Scheme};
use crate::verify::merge::Mergeable;
use crate::verify::refusal::{Result, refuse};
use crate::verify::rust::{Handle, Machine, Value};
use crate::verify::term::{Node, Term, Terms};
use crate::verify::trace::Effect;

/// A scratch has no state that matters: Rust's borrows keep its value from changing while it is in use.
pub(super) const SCRATCH: &str = "rt::Scratch";

/// What an operand may be, or what a result is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Secrecy {
    Public,
    Secret,
    Any,
}

pub(super) use Secrecy::{Any, Public, Secret};

impl Secrecy {
    pub(super) fn of(self, term: Term) -> Value {
        Value::Bytes {
            term,
            secret: self != Public,
        }
    }
}

pub(in crate::verify) struct Call<'c, 'a> {
    pub(super) machine: &'c mut Machine<'a>,
    pub(super) name: &'c str,
    constants: Vec<usize>,
    /// Of the `Secret` that a `let` declares the call to give.
    declared_length: Option<usize>,
    operands: Vec<Value>,
}

impl<'a> Call<'_, 'a> {
    pub(in crate::verify) fn function(
        machine: &mut Machine<'a>,
        name: &str,
        constants: Vec<usize>,
        declared_length: Option<usize>,
        operands: Vec<Value>,
    ) -> Result<Value> {
        let Some((.., axiom)) = AXIOMS
            .iter()
            .find(|it| (it.0, it.1) == (name, operands.len()))
        else {
            return refuse(format!(
                "`{name}` with these operands is not among the axioms"
            ));
        };
        // A fault leaves only the way to the `Err`. An empty slot is one from the start.
        let is_inert = [
            "Option.ok_or",
            "Slot.as_ref",
            "Ticket.redeem",
            "rt::classify",
        ]
        .contains(&name);
        if let Some(fault) = machine.excuse.filter(|_| !is_inert) {
            return refuse(format!("the Rust goes on after `Fault::{fault}`"));
        }
        #[cfg(test)]
        super::tests::record(name);
        let value = axiom(&mut Call {
            machine,
            name,
            constants,
            declared_length,
            operands,
        })?;
        for part in value.parts() {
            if let Value::Bytes { term, .. } = part {
                machine.trace.note(*term, &machine.place);
            }
        }
        Ok(value)
    }

    pub(in crate::verify) fn method(
        machine: &mut Machine<'a>,
        method: &str,
        constants: Vec<usize>,
        mut operands: Vec<Value>,
    ) -> Result<Value> {
        if method != "clone" {
            operands[0] = operands[0].decided(machine.paths)?.clone();
        }
        let receiver = match &operands[0] {
            Value::Handle(Handle::Host) if machine.excuse.is_none() => {
                let (name, answer) = (machine.host)(method, machine.trace.position())?;
                machine
                    .trace
                    .perform(Effect::Host(name, operands.split_off(1)), &machine.place);
                return Ok(answer);
            }
            Value::Handle(Handle::Output) => "Output",
            Value::Handle(Handle::Network) => "Network",
            Value::Handle(Handle::Reader(_)) => "Reader",
            Value::Handle(Handle::Slot(_)) => "Slot",
            Value::Handle(Handle::Counter(_)) | Value::Counter(_) | Value::SharedCounter => {
                "Counter"
            }
            Value::Handle(_) => "Handle",
            Value::Ticket(..) => "Ticket",
            Value::Variant(name, None) if name == SCRATCH => "Scratch",
            _ if method == "clone" => "Any",
            Value::Bytes { secret: true, .. } => "Bytes",
            Value::Variant(name, _) if name == "std::Some" || name == "std::None" => "Option",
            _ => "Any",
        };
        Self::function(
            machine,
            &format!("{receiver}.{method}"),
            constants,
            None,
            operands,
        )
    }

    // The operands.

    pub(super) fn terms(&self) -> &'a Terms {
        &self.machine.paths.terms
    }

    pub(super) fn operand(&self, index: usize) -> &Value {
        &self.operands[index]
    }

    pub(super) fn wrong<T>(&self, index: usize, expected: &str) -> Result<T> {
        refuse(format!(
            "operand {} of `{}` must be {expected}",
            index + 1,
            self.name
        ))
    }

    fn term(&self, index: usize, value: &Value, allowed: Secrecy) -> Result<Term> {
        match value {
            Value::Bytes { secret: true, .. } if allowed == Public => {
                self.wrong(index, "public, but it is a secret")
            }
            Value::Bytes { term, .. } => Ok(*term),
            _ => self.wrong(index, "bytes"),
        }
    }

    pub(super) fn bytes(&self, index: usize, allowed: Secrecy) -> Result<Term> {
        self.term(index, self.operand(index), allowed)
    }

    pub(super) fn each(&self, indices: Range<usize>, allowed: Secrecy) -> Result<Vec<Term>> {
        indices.map(|index| self.bytes(index, allowed)).collect()
    }

    /// An array of parts, as their concatenation.
    pub(super) fn joined(&self, index: usize, allowed: Secrecy) -> Result<Term> {
        let Value::List(parts) = self.operand(index) else {
            return self.wrong(index, "an array of parts");
        };
        let parts = parts.iter().map(|part| self.term(index, part, allowed));
        self.pure(Function::Concat, &parts.collect::<Result<Vec<_>>>()?)
    }

    pub(super) fn int(&self, index: usize) -> Result<Term> {
        match self.operand(index) {
            Value::Int(term) => Ok(*term),
            Value::Literal(number) => Ok(self.terms().int(*number)),
            _ => self.wrong(index, "an integer"),
        }
    }

    pub(super) fn handle(&self, index: usize, expected: &Handle) -> Result<()> {
        match self.operand(index) {
            Value::Handle(handle) if handle == expected => Ok(()),
            _ => self.wrong(index, &format!("the routine's {expected:?}")),
        }
    }

    /// A generic argument.
    pub(super) fn constant(&self, index: usize) -> Result<usize> {
        match self.constants.get(index) {
            Some(constant) => Ok(*constant),
            None => refuse(format!("`{}` needs its lengths spelt out", self.name)),
        }
    }

    pub(super) fn number(&self, index: usize) -> Result<Term> {
        Ok(self.terms().int(self.constant(index)?))
    }

    pub(super) fn declared_length(&self) -> Result<Term> {
        self.declared_length
            .map_or_else(|| self.number(0), |length| Ok(self.terms().int(length)))
    }

    pub(super) fn fixed_length(&self, bytes: Term) -> Result<usize> {
        match self.terms().node(self.terms().length(bytes)) {
            Node::Int(length) if let Ok(length) = length.try_into() => Ok(length),
            _ => refuse(format!("`{}` needs bytes of a fixed length", self.name)),
        }
    }

    pub(super) fn hash(&self, index: usize) -> Result<Hash> {
        hash(self.operand(index)).map_or_else(|| self.wrong(index, "a hash"), Ok)
    }

    pub(super) fn mac(
        &self,
        index: usize,
        function: fn(Mac, Option<Hash>) -> Function,
    ) -> Result<Function> {
        match self.operand(index) {
            Value::Variant(name, None) if name == "rt::Mac::Blake2s" => {
                Ok(function(Mac::Blake2s128, None))
            }
            Value::Variant(name, Some(inner))
                if name == "rt::Mac::Hmac" && hash(inner).is_some() =>
            {
                Ok(function(Mac::Hmac128, hash(inner)))
            }
            Value::Variant(name, None) if name == "rt::Mac::Aes128" => {
                Ok(function(Mac::Aes128, None))
            }
            Value::Variant(name, None) if name == "rt::Mac::ChaCha20" => {
                Ok(function(Mac::ChaCha20, None))
            }
            _ => self.wrong(index, "a MAC"),
        }
    }

    pub(super) fn cipher(&self, index: usize) -> Result<Cipher> {
        match self.operand(index) {
            Value::Variant(name, _) if name == "rt::Cipher::ChaCha20Poly1305" => {
                Ok(Cipher::ChaCha20Poly1305)
            }
            Value::Variant(name, _) if name == "rt::Cipher::XChaCha20Poly1305" => {
                Ok(Cipher::XChaCha20Poly1305)
            }
            Value::Variant(name, _) if name == "rt::Cipher::Aes128Gcm" => Ok(Cipher::Aes128Gcm),
            _ => self.wrong(index, "a cipher"),
        }
    }

    // Computing.

    pub(super) fn decide(&self, condition: Term) -> Result<bool> {
        self.machine.paths.decide(condition)
    }

    pub(super) fn insist(&self, claim: Term, otherwise: &str) -> Result<()> {
        if self.machine.paths.proves(claim)? {
            Ok(())
        } else {
            refuse(otherwise)
        }
    }

    /// A function that must not halt here.
    pub(super) fn pure(&self, function: Function, operands: &[Term]) -> Result<Term> {
        let outcome = self.machine.paths.call(function, operands)?;
        outcome.or_else(|_| {
            refuse(format!(
                "an operand of `{}` may have the wrong length",
                self.name
            ))
        })
    }

    /// As [`Self::pure`], for a public result, which needs the tree's permission if an operand is secret.
    pub(super) fn reveal(&mut self, function: Function, operands: &[Term]) -> Result<Term> {
        self.release_if_secret(function, operands);
        self.pure(function, operands)
    }

    /// A function that gives a `Result` of bytes.
    pub(super) fn may_halt(
        &mut self,
        function: Function,
        operands: &[Term],
        result: Secrecy,
    ) -> Result<Value> {
        if result == Public {
            self.release_if_secret(function, operands);
        }
        Ok(match self.machine.paths.call(function, operands)? {
            Ok(term) => result.of(term).ok(),
            Err(fault) => Value::fault(&format!("{fault:?}")),
        })
    }

    /// One of the source's operators, on bytes of this secrecy. A width is a generic argument.
    pub(super) fn operator(&self, operator: Operator, secrecy: Secrecy) -> Result<Value> {
        let (_, kinds, result) = operator.signature();
        let operand = |(index, kind): (usize, &Kind)| match kind {
            _ if index == self.operands.len() => self.number(0),
            Kind::Bytes => self.bytes(index, secrecy),
            Kind::Number | Kind::Bool => self.int(index),
        };
        let operands = kinds
            .iter()
            .enumerate()
            .map(operand)
            .collect::<Result<Vec<_>>>()?;
        let value = match (
            self.machine
                .paths
                .call(Function::Operator(operator), &operands)?,
            result,
        ) {
            (Err(fault), _) => return Ok(Value::fault(&format!("{fault:?}"))),
            (Ok(term), Kind::Bool) => Value::Bool(term),
            (Ok(term), Kind::Number) => Value::Int(term),
            (Ok(term), Kind::Bytes) => secrecy.of(term),
        };
        Ok(if operator.may_halt() {
            value.ok()
        } else {
            value
        })
    }

    /// Goes on with the bytes in a `Result`.
    pub(super) fn then(
        &mut self,
        first: Value,
        next: fn(&mut Self, Term) -> Result<Value>,
    ) -> Result<Value> {
        match &first {
            Value::Variant(_, Some(inner)) if let Value::Bytes { term, .. } = **inner => {
                next(self, term)
            }
            _ => Ok(first),
        }
    }

    fn release_if_secret(&mut self, function: Function, operands: &[Term]) {
        let mut parts = self.operands.iter().flat_map(Value::parts);
        if parts.any(|part| {
            matches!(
                part,
                Value::Bytes { secret: true, .. } | Value::Handle(Handle::Entropy)
            )
        }) {
            self.release(function, operands);
        }
    }

    pub(super) fn release(&mut self, function: Function, operands: &[Term]) {
        self.machine
            .trace
            .release(function, operands, &self.machine.place);
    }

    pub(super) fn sized(&self, bytes: Term, length: Term, value: Value) -> Result<Value> {
        let fits =
            self.decide(self.pure(Function::Equal, &[self.terms().length(bytes), length])?)?;
        Ok(if fits {
            value.ok()
        } else {
            Value::fault("Length")
        })
    }

    pub(super) fn array(&self, bytes: Term, result: Secrecy) -> Result<Value> {
        self.sized(bytes, self.number(0)?, result.of(bytes))
    }

    /// The plaintext, if the tag holds. The operands start with the cipher at `first`.
    pub(super) fn open(&mut self, first: usize) -> Result<Option<Term>> {
        let (cipher, operands) = (self.cipher(first)?, self.each(first + 1..first + 5, Any)?);
        self.checked(Function::Opens(cipher), Function::Opened(cipher), &operands)
    }

    pub(super) fn decrypt(&mut self, scheme: Scheme) -> Result<Value> {
        let text = self.checked(
            Function::Decrypts(scheme),
            Function::Decrypted(scheme),
            &self.each(0..2, Any)?,
        )?;
        Ok(Value::option(text.map(|text| Secret.of(text))))
    }

    fn checked(
        &mut self,
        check: Function,
        value: Function,
        operands: &[Term],
    ) -> Result<Option<Term>> {
        let holds = self.reveal(check, operands)?;
        self.decide(holds)?
            .then(|| self.pure(value, operands))
            .transpose()
    }

    pub(super) fn encrypt(&mut self, scheme: Scheme) -> Result<Value> {
        let operands = [
            self.bytes(0, Any)?,
            self.bytes(1, Any)?,
            self.sample(2, scheme.coins())?,
        ];
        self.may_halt(Function::Encrypt(scheme), &operands, Public)
    }
}

fn hash(value: &Value) -> Option<Hash> {
    match value {
        Value::Variant(name, _) if name == "rt::Hash::Blake2s" => Some(Hash::Blake2s),
        Value::Variant(name, _) if name == "rt::Hash::Sha256" => Some(Hash::Sha256),
        _ => None,
    }
}
