//! Evaluates pure expressions.

use owl_runtime::{self as rt, Fault};

use super::crypto::key_array;
use super::{Outcome, Run, Scope, Stop, Value};
use crate::tree::{Form, Node};

impl<'a> Run<'a> {
    pub(super) fn bytes(&mut self, atom: &Node, scope: &Scope<'a>) -> Outcome<Vec<u8>> {
        self.atom(atom, scope)?.wire(self.program)
    }

    pub(super) fn condition(&mut self, atom: &Node, scope: &Scope<'a>) -> Outcome<bool> {
        match self.atom(atom, scope)? {
            Value::Bool(truth) => Ok(truth),
            _ => Err(Stop::Stuck),
        }
    }

    /// Runs a step of the proof. Nobody sees it, and where it has no value it gives `None`.
    pub(super) fn ghostly<T>(
        &mut self,
        step: impl FnOnce(&mut Self) -> Outcome<T>,
    ) -> Outcome<Option<T>> {
        let outer = std::mem::replace(&mut self.in_proof, true);
        let outcome = step(self);
        self.in_proof = outer;
        match outcome {
            Err(Stop::Halt(_) | Stop::Stuck) => Ok(None),
            other => other.map(Some),
        }
    }

    pub(super) fn ghost(&mut self, atom: &Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        Ok(self
            .ghostly(|run| run.atom(atom, scope))?
            .unwrap_or(Value::Unknown))
    }

    /// An argument for a field, payload or parameter of type `ty`.
    pub(super) fn argument(
        &mut self,
        atom: &Node,
        ty: &'a Node,
        scope: &Scope<'a>,
    ) -> Outcome<Value<'a>> {
        if self.program.is_erased(ty) {
            self.ghost(atom, scope)
        } else {
            self.atom(atom, scope)
        }
    }

    pub(super) fn atom(&mut self, atom: &Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        use Value::{Bool, Bytes};
        Ok(match atom.form {
            Form::Var => scope.get(atom.word())?.clone(),
            Form::Hex => Bytes(atom.bytes()),
            Form::Number => Value::Number(atom.number()),
            Form::Unit => Value::Unit,
            Form::True | Form::False => Bool(atom.form == Form::True),
            Form::Get => Bytes(self.name(&atom[0], scope)?.0),
            Form::GetVk => {
                let key = self.name(&atom[0], scope)?.0;
                Bytes(
                    rt::verification_key(&key_array(&self.stand_in(&key, Form::SigKey))?).to_vec(),
                )
            }
            Form::GetEncPk => {
                let key = self.name(&atom[0], scope)?.0;
                Bytes(self.point(&key, Form::PkeKey)?)
            }
            Form::Concat => {
                Bytes([self.bytes(&atom[0], scope)?, self.bytes(&atom[1], scope)?].concat())
            }
            Form::Xor => {
                let (left, right) = (self.bytes(&atom[0], scope)?, self.bytes(&atom[1], scope)?);
                Bytes(left.iter().zip(right).map(|(a, b)| a ^ b).collect())
            }
            Form::Hash => {
                Bytes(rt::hash(rt::Hash::Sha256, [&self.bytes(&atom[0], scope)?]).to_vec())
            }
            Form::Length => Value::Number(self.bytes(&atom[0], scope)?.len()),
            Form::Plus => match (self.atom(&atom[0], scope)?, self.atom(&atom[1], scope)?) {
                (Value::Number(a), Value::Number(b)) => Value::Number(a.saturating_add(b)),
                _ => return Err(Stop::Stuck),
            },
            Form::Eq | Form::CheckNonce => {
                let (left, right) = (self.atom(&atom[0], scope)?, self.atom(&atom[1], scope)?);
                Bool(left.equals(&right, self.program).ok_or(Stop::Stuck)?)
            }
            Form::Both => Bool(self.condition(&atom[0], scope)? & self.condition(&atom[1], scope)?),
            Form::Negate => Bool(!self.condition(&atom[0], scope)?),
            Form::Point => {
                let key = self.bytes(&atom[0], scope)?;
                Bytes(self.point(&key, Form::Dh)?)
            }
            Form::Combine => {
                let (point, key) = (self.bytes(&atom[0], scope)?, self.bytes(&atom[1], scope)?);
                Bytes(self.combine(&point, &key)?)
            }
            Form::IsPoint => Bool(rt::is_group_element(&self.bytes(&atom[0], scope)?)),
            Form::Just => Value::optional(Some(self.atom(&atom[0], scope)?)),
            Form::Nothing => Value::optional(None),
            Form::Is => Bool(
                match (self.atom(&atom[1], scope)?, self.program.variant(&atom[0])) {
                    (Value::Optional(payload), None) => {
                        payload.is_some() == (atom.word() == "Some")
                    }
                    (value, Some((item, wanted))) => match value.read_as(item, self.program)? {
                        Some(Value::Variant(_, position, _)) => position == wanted,
                        // Owl does not say which variant malformed bytes are.
                        _ if self.in_proof => return Err(Stop::Stuck),
                        _ => false,
                    },
                    _ => return Err(Stop::Stuck),
                },
            ),
            Form::GhostKdf => Bytes(self.derive(&atom[0], &atom[1], &atom.parts[2..], scope)?.0),
            Form::Apply => self.apply(&atom[0], &atom[1].parts, scope)?,
            _ => self.operator(atom, scope)?,
        })
    }

    /// A constructor, a `func` or a field.
    fn apply(
        &mut self,
        function: &Node,
        arguments: &[Node],
        scope: &Scope<'a>,
    ) -> Outcome<Value<'a>> {
        let program = self.program;
        if let Some(item) = program.find(Form::Struct, function) {
            if item[1].parts.len() != arguments.len() {
                return Err(Stop::Stuck);
            }
            let fields = item[1].parts.iter().zip(arguments);
            let fields = fields.map(|(field, atom)| self.part(atom, &field[1], scope));
            return Ok(Value::Struct(item, fields.collect::<Outcome<_>>()?));
        }
        if let Some((item, position)) = program.variant(function) {
            let payload = match (item[1][position].parts.get(1), arguments) {
                (None, []) => Value::Unit,
                (Some(ty), [atom]) => self.part(atom, ty, scope)?,
                _ => return Err(Stop::Stuck),
            };
            return Ok(Value::Variant(item, position, Box::new(payload)));
        }
        let [argument] = arguments else {
            return Err(Stop::Stuck);
        };
        match (
            self.atom(argument, scope)?,
            program.find(Form::Func, function),
        ) {
            (value, Some(func)) => {
                self.atom(&func[2], &Scope::default().with(func[1].word(), value))
            }
            (Value::Struct(item, fields), None) => {
                let position = item[1]
                    .parts
                    .iter()
                    .position(|field| field.word() == function.word());
                Ok(fields[position.ok_or(Stop::Stuck)?].clone())
            }
            _ => Err(Stop::Stuck),
        }
    }

    /// A field or payload. Bytes that lack its length halt the routine.
    fn part(&mut self, atom: &Node, ty: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        let value = self.argument(atom, ty, scope)?;
        match (value.wire(self.program), self.program.fixed_length(ty)) {
            (Ok(bytes), Some(length)) if bytes.len() != length && !self.program.is_erased(ty) => {
                Err(Stop::Halt(Fault::Length))
            }
            _ => Ok(value),
        }
    }
}
