//! The adversary: it calls routines in any order, and replays, splices and forges their inputs.
//!
//! It also plays the honest caller, who gives each routine arguments of its types. Its moves depend
//! only on its seed and on what it has seen.

use std::collections::BTreeMap;

use owl_runtime::{self as rt, Fault};

use super::corruption::SESSIONS;
use super::crypto::{CIPHER, Coins, MAC, key_array};
use super::{Outcome, Run, Scope, Seen, Stop, Token, Value, Visibility};
use crate::program::{KEY_LENGTH, LITERALS, is_event};
use crate::tree::{Form, Node};

/// How often it looks for arguments that a routine's type allows.
const ATTEMPTS: usize = 6;

/// A routine that a real run may call.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub def: &'a Node,
    /// Whether each call is a session of its own.
    pub opens_session: bool,
}

/// One call from outside, and all that came of it.
#[derive(Clone, Default)]
pub struct Step<'a> {
    pub routine: &'a str,
    pub session: usize,
    /// By parameter, each with the step that returned it, if one did.
    pub arguments: Vec<(&'a str, Value<'a>, Option<usize>)>,
    pub inputs: Vec<Vec<u8>>,
    /// The randomness of its encryptions.
    pub coins: Vec<Vec<u8>>,
    /// The counters that it used, as it found them.
    pub counters: BTreeMap<&'a str, u64>,
    pub outputs: Vec<Vec<u8>>,
    pub fault: Option<Fault>,
    pub result: Vec<(Token, Visibility)>,
    /// Whether it runs while another call waits for an input.
    interrupts: bool,
    /// The struct or enum in its result.
    state: Option<Value<'a>>,
}

impl<'a> Run<'a> {
    pub(super) fn sessions(&self) -> usize {
        self.steps
            .iter()
            .chain([&self.step])
            .map(|step| step.session + 1)
            .max()
            .unwrap_or(0)
    }

    pub(super) fn attack(&mut self) -> Outcome<()> {
        for name in self.program.all(Form::Name) {
            for scope in (0..if name[0].form == Form::At {
                SESSIONS
            } else {
                1
            })
                .map(Scope::at)
            {
                let (value, is_secret) = self.name(&name[0], &scope)?;
                if matches!(name[1].form, Form::Dh | Form::PkeKey) {
                    let point = self.point(&value, name[1].form)?;
                    self.knowledge.push(point);
                }
                if !is_secret {
                    self.open_keys
                        .extend((value.len() == KEY_LENGTH).then(|| value.clone()));
                    self.knowledge.push(value);
                }
            }
        }
        let defs = self.program.all(Form::Def).filter(|def| !is_event(def));
        let defs = Vec::from_iter(defs.map(|def| Entry {
            def,
            opens_session: false,
        }));
        let entries = self.setting.entries.unwrap_or(&defs);
        for turn in 0..(2 * entries.len() + 2).min(8 * entries.len()) {
            // The first round is in order, as an honest run would be.
            let entry = *entries
                .get(turn)
                .unwrap_or(&entries[self.moves.usize(..entries.len())]);
            let session = match entry.def[0].form {
                Form::Plain => 0,
                _ if entry.opens_session => self.sessions(),
                _ if self.is_ideal() => self.moves.usize(..3) % SESSIONS,
                _ => self.moves.usize(..self.sessions()),
            };
            self.take_turn(entry.def, session, false)?;
        }
        Ok(())
    }

    fn take_turn(&mut self, def: &'a Node, session: usize, interrupts: bool) -> Outcome<()> {
        let mut found = None;
        for attempt in 0..ATTEMPTS {
            self.step = Step {
                routine: def.word(),
                session,
                interrupts,
                ..Step::default()
            };
            if self.ghostly(|run| run.find_arguments(def))? == Some(true) {
                found = Some(attempt);
                break;
            }
        }
        self.view.push(Seen::Choice(found.unwrap_or(ATTEMPTS)));
        if found.is_none() {
            return Ok(());
        }
        let arguments = self
            .step
            .arguments
            .iter()
            .map(|(_, value, _)| value.clone())
            .collect();
        match self.call(def, session, arguments) {
            Ok(typed) => {
                let public = typed.tokens.iter().filter_map(|token| match token {
                    (Token::Byte(byte), Visibility::Public) => Some(*byte),
                    _ => None,
                });
                self.knowledge
                    .extend(Some(Vec::from_iter(public)).filter(|bytes| !bytes.is_empty()));
                self.step.result = typed.tokens;
                self.step.state = match typed.value {
                    Value::Optional(payload) => payload.map(|payload| *payload),
                    value => Some(value),
                };
            }
            Err(Stop::Halt(fault)) => {
                self.view.push(Seen::Halt(fault));
                self.step.fault = Some(fault);
            }
            Err(stop) => return Err(stop),
        }
        self.steps.push(self.step.clone());
        Ok(())
    }

    /// Whether the arguments that it put in the step surely meet the routine's type.
    fn find_arguments(&mut self, def: &'a Node) -> Outcome<bool> {
        let mut scope = Scope::at(self.step.session);
        for parameter in &def[1].parts {
            let (value, origin) = match self.earlier_result(&parameter[1]) {
                Some((origin, value)) => (value, Some(origin)),
                None => (self.invent(&parameter[1], &scope)?, None),
            };
            let typed = self.typed(value, &parameter[1], &scope)?;
            if typed.fits != Some(true) {
                return Ok(false);
            }
            scope = scope.with(parameter.word(), typed.value.clone());
            self.step
                .arguments
                .push((parameter.word(), typed.value, origin));
        }
        Ok(self.prop(&def[2], &scope)? == Some(true))
    }

    fn earlier_result(&mut self, ty: &'a Node) -> Option<(usize, Value<'a>)> {
        let ty = self.program.bare(ty);
        let wanted = self.program.item(ty)?;
        let results = self.steps.iter().enumerate().filter_map(|(origin, step)| {
            match step.state.as_ref()? {
                state @ (Value::Struct(item, _) | Value::Variant(item, ..))
                    if std::ptr::eq(*item, wanted)
                        && (ty[0].form != Form::ItemAt || step.session == self.step.session) =>
                {
                    Some((origin, state.clone()))
                }
                _ => None,
            }
        });
        self.moves.choice(Vec::from_iter(results))
    }

    /// A value that is likely to have this type, and that is as secret as the type allows.
    fn invent(&mut self, ty: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        let ty = self.program.bare(ty);
        Ok(match ty.form {
            Form::UnitType => Value::Unit,
            Form::Ghost => Value::Bytes(self.message()),
            Form::Optional if self.moves.u8(..4) == 0 => Value::optional(None),
            Form::Optional => Value::optional(Some(self.invent(&ty[0], scope)?)),
            Form::Either => {
                let truth = self.prop(&ty[0], scope)?.ok_or(Stop::Stuck)?;
                self.invent(&ty[if truth { 1 } else { 2 }], scope)?
            }
            Form::Exists => {
                let session = self.moves.usize(..SESSIONS);
                Value::Packed(
                    session,
                    Box::new(self.invent(&ty[1], &scope.with(ty.word(), Value::Index(session)))?),
                )
            }
            Form::Declared => {
                let item = self.program.item(ty).ok_or(Stop::Stuck)?;
                let mut scope = self.scope_of(&ty[0], scope)?;
                if item.form == Form::Enum {
                    let position = self
                        .moves
                        .choice(0..item[1].parts.len())
                        .ok_or(Stop::Stuck)?;
                    let payload = item[1][position]
                        .parts
                        .get(1)
                        .map(|ty| self.invent(ty, &scope))
                        .transpose()?;
                    return Ok(Value::Variant(
                        item,
                        position,
                        Box::new(payload.unwrap_or(Value::Unit)),
                    ));
                }
                let mut fields = Vec::new();
                for field in &item[1].parts {
                    let value = self.invent(&field[1], &scope)?;
                    scope = scope.with(field.word(), value.clone());
                    fields.push(value);
                }
                Value::Struct(item, fields)
            }
            Form::Varint | Form::Padding => {
                // Whether it is short or long, which is all that either holds.
                let (origin, is_secret) =
                    (self.moves.u64(..).to_le_bytes(), self.is_secret(ty, scope)?);
                let choice = usize::from(self.random(&origin, is_secret, 1)[0] % 2);
                let forms: [&[u8]; 2] = if ty.form == Form::Varint {
                    [&[1], &[0x40, 2]]
                } else {
                    [&[], &[0, 0]]
                };
                Value::Bytes(forms[choice].to_vec())
            }
            Form::Data | Form::Measured | Form::Sized | Form::Prefixed | Form::Bool => {
                let (mut bytes, origin) = (self.message(), self.moves.u64(..).to_le_bytes());
                let visibility = self.visibility(ty, scope)?;
                let length = match ty.form {
                    Form::Bool => 1,
                    Form::Sized => ty[1].number(),
                    Form::Prefixed => self
                        .stated_length(&ty[1], scope)?
                        .filter(|it| *it < 256)
                        .ok_or(Stop::Stuck)?,
                    _ if visibility == Visibility::Secret => {
                        usize::from(self.random(&origin[1..], true, 1)[0])
                    }
                    _ => bytes.len(),
                };
                if visibility != Visibility::Public || bytes.len() != length {
                    bytes = self.random(&origin, visibility != Visibility::Public, length);
                }
                if ty.form == Form::Bool {
                    Value::Bool(bytes[0] == 1)
                } else {
                    Value::Bytes(bytes)
                }
            }
            _ => Value::Bytes(self.only_value(ty, scope)?.ok_or(Stop::Stuck)?.0),
        })
    }

    pub(super) fn input(&mut self) -> Outcome<Vec<u8>> {
        // While a routine waits, another may run.
        if self.is_ideal() && !self.step.interrupts && self.moves.u8(..6) == 0 {
            let waiting = self.step.clone();
            let defs = self.program.all(Form::Def).filter(|def| !is_event(def));
            if let Some(def) = self.moves.choice(Vec::from_iter(defs)) {
                let session = if def[0].form == Form::At {
                    waiting.session
                } else {
                    0
                };
                self.take_turn(def, session, true)?;
            }
            self.step = waiting;
        }

        // Often it passes on an earlier call's messages in their order.
        let position = self.step.inputs.len();
        let replay = self
            .steps
            .iter()
            .rev()
            .find_map(|step| step.outputs.get(position))
            .cloned();
        let message = replay
            .filter(|_| self.moves.u8(..5) < 2)
            .unwrap_or_else(|| self.message());
        self.step.inputs.push(message.clone());
        Ok(message)
    }

    fn known(&mut self) -> Vec<u8> {
        let literal = LITERALS[self.moves.usize(..LITERALS.len())];
        let known = self
            .moves
            .choice(&self.knowledge)
            .filter(|_| self.moves.bool());
        known.map_or(literal, Vec::as_slice).to_vec()
    }

    fn message(&mut self) -> Vec<u8> {
        let mut bytes = self.known();
        let cut = [1, 2, 8, 16, KEY_LENGTH][self.moves.usize(..5)];
        match self.moves.u8(..16) {
            0 | 1 => bytes.extend(self.known()),
            2 => bytes.truncate(cut),
            3 => drop(bytes.drain(..cut.min(bytes.len()))),
            4 => bytes.resize(cut, 0),
            // This spoils a tag, and gives a point another encoding.
            5 => bytes
                .iter_mut()
                .rev()
                .take(1)
                .for_each(|last| *last ^= 0x80),
            6 => bytes.insert(0, self.moves.u8(1..4)),
            7..=9 => return self.forgery(&bytes).unwrap_or(bytes),
            _ => {}
        }
        bytes
    }

    fn forgery(&mut self, text: &[u8]) -> Option<Vec<u8>> {
        let key = self.moves.choice(&self.open_keys)?.clone();
        let mut coins = Coins((0..KEY_LENGTH).map(|_| self.moves.u8(..)).collect());
        let uses = |form: &Form| {
            self.program
                .0
                .iter()
                .any(|declaration| declaration.any(&|node| node.form == *form))
        };
        let checks = [
            Form::Decrypt,
            Form::PkDecrypt,
            Form::Unseal,
            Form::MacVerify,
            Form::Verify,
        ];
        let checks = Vec::from_iter(checks.into_iter().filter(uses));
        let signed = self.step.inputs.last().map_or(text, Vec::as_slice);
        match self.moves.choice(checks)? {
            Form::Decrypt => rt::encrypt(&key, &text, &mut coins).ok(),
            Form::PkDecrypt => {
                rt::public_encrypt(self.moves.choice(&self.knowledge)?, &text, &mut coins).ok()
            }
            Form::Unseal => rt::seal_vec(CIPHER, &key_array(&key).ok()?, &[0; 8], &text, b"").ok(),
            Form::MacVerify => rt::mac(MAC, &key, [&signed]).ok().map(Vec::from),
            _ => rt::sign(&key_array(&key).ok()?, &signed)
                .ok()
                .map(Vec::from),
        }
    }
}
