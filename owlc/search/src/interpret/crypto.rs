//! Names, and the operations on keys.
//!
//! Every operation is the runtime's own. In an ideal run each secret key has a stand-in, which is
//! the same in all worlds. An operation that the key is meant for uses the stand-in, and encrypts
//! zeros in place of the plaintext. Any other use sees the key itself, and so depends on the world.

use std::cell::RefCell;
use std::collections::HashMap;

use owl_runtime::{self as rt, Cipher, Declassify, Entropy, Fault, Secret};

use super::{Instance, Outcome, Run, Scope, Stop, Value, Violation};
use crate::program::{KEY_LENGTH, length_of};
use crate::tree::{Form, Node};

pub(super) const CIPHER: Cipher = Cipher::ChaCha20Poly1305;
pub(super) const MAC: rt::Mac = rt::Mac::Hmac(rt::Hash::Sha256);

#[derive(Clone)]
pub(super) struct Key<'a> {
    pub stand_in: Vec<u8>,
    pub role: Role<'a>,
    /// Its public half, once that is computed.
    point: Option<Vec<u8>>,
    /// The secret keys that it has encrypted, or that are derived from it.
    pub guards: Vec<Vec<u8>>,
}

#[derive(Clone)]
pub(super) enum Role<'a> {
    /// A key of this name type.
    Typed(&'a Node, Scope<'a>),
    /// The Diffie-Hellman result of two secret names.
    Shared,
}

/// Entropy that gives these bytes.
pub(super) struct Coins(pub Vec<u8>);

impl Entropy for Coins {
    fn fill(&mut self, bytes: &mut [u8]) {
        bytes.copy_from_slice(&self.0[..bytes.len()]);
    }
}

pub(super) fn key_array(bytes: &[u8]) -> Outcome<Secret<KEY_LENGTH>> {
    rt::secret_array(&bytes).map_err(Stop::Halt)
}

pub(super) fn reveal(secret: &dyn rt::Data) -> Vec<u8> {
    rt::declassify_vec(secret, Declassify)
}

/// Most runs meet the same few keys, and X25519 would take half of their time.
fn public_half(exponent: &[u8]) -> Outcome<Vec<u8>> {
    thread_local!(static KNOWN: RefCell<HashMap<Vec<u8>, [u8; KEY_LENGTH]>> = RefCell::default());
    let key = key_array(exponent)?;
    KNOWN.with_borrow_mut(|known| {
        if known.len() == 1 << 16 {
            known.clear();
        }
        Ok(known
            .entry(exponent.to_vec())
            .or_insert_with(|| rt::dh_public(&key))
            .to_vec())
    })
}

impl From<Fault> for Stop {
    fn from(fault: Fault) -> Self {
        Self::Halt(fault)
    }
}

impl<'a> Run<'a> {
    /// A name's value, and whether it is secret.
    pub(super) fn name(&mut self, name: &Node, scope: &Scope<'a>) -> Outcome<(Vec<u8>, bool)> {
        if let Form::Derived | Form::Expanded = name.form {
            return self.derive(&name[0], &name[1], &name.parts[3..], scope);
        }
        let declaration = self.program.find(Form::Name, name);
        let declaration = declaration
            .filter(|found| found[0].form == name.form)
            .ok_or(Stop::Stuck)?;
        let (word, session) = (declaration.word(), scope.session(name)?);
        let value = self.value_of(declaration, session);
        let is_secret = !self.setting.corruption.contains(word, session);
        if is_secret && !self.keys.contains_key(&value) {
            let stand_in = match self.is_ideal() {
                true => self.random(&origin((word, session)), false, value.len()),
                false => value.clone(),
            };
            self.register(
                &value,
                stand_in,
                Role::Typed(&declaration[1], Scope::at(session)),
            );
        }
        Ok((value, is_secret))
    }

    pub fn value_of(&self, declaration: &Node, session: usize) -> Vec<u8> {
        let name = (
            declaration.word(),
            if declaration[0].form == Form::At {
                session
            } else {
                0
            },
        );
        let is_secret = !self.setting.corruption.contains(name.0, name.1);
        self.random(&origin(name), is_secret, length_of(&declaration[1]))
    }

    pub fn is_secret_key(&self, bytes: &[u8]) -> bool {
        self.keys.contains_key(bytes)
    }

    pub(super) fn register(&mut self, value: &[u8], stand_in: Vec<u8>, role: Role<'a>) {
        if value.len() == KEY_LENGTH {
            let key = Key {
                stand_in,
                role,
                point: None,
                guards: Vec::new(),
            };
            self.keys.entry(value.to_vec()).or_insert(key);
        }
    }

    /// The value that goes with a stand-in which was computed.
    pub(super) fn disguised(&self, stand_in: &[u8], is_secret: bool) -> Vec<u8> {
        if self.is_ideal() {
            self.random(stand_in, is_secret, stand_in.len())
        } else {
            stand_in.to_vec()
        }
    }

    /// The name type of `key`, if it is a secret key of this form.
    pub(super) fn key_type(&self, key: &[u8], form: Form) -> Option<(&'a Node, Scope<'a>)> {
        match &self.keys.get(key)?.role {
            Role::Typed(ty, scope) if ty.form == form => Some((ty, scope.clone())),
            _ => None,
        }
    }

    pub(super) fn stand_in(&self, key: &[u8], form: Form) -> Vec<u8> {
        self.key_type(key, form)
            .map_or(key, |_| &self.keys[key].stand_in)
            .to_vec()
    }

    /// The public half of an X25519 key.
    pub(super) fn point(&mut self, key: &[u8], form: Form) -> Outcome<Vec<u8>> {
        let point = public_half(&self.stand_in(key, form))?;
        if self.key_type(key, form).is_some()
            && let Some(known) = self.keys.get_mut(key)
        {
            known.point = Some(point.clone());
        }
        Ok(point)
    }

    /// The secret key of this form whose public half is `point`, in any encoding that the adversary tries.
    fn owner(&self, point: &[u8], form: Form) -> Option<Vec<u8>> {
        let mut point = point.to_vec();
        *point.last_mut()? &= 0x7f;
        let mut keys = self.keys.iter();
        let found = keys.find(|(value, key)| {
            key.point.as_ref() == Some(&point) && self.key_type(value, form).is_some()
        });
        found.map(|(value, _)| value.clone())
    }

    pub(super) fn combine(&mut self, point: &[u8], key: &[u8]) -> Outcome<Vec<u8>> {
        let result = reveal(&rt::dh_combine(
            &point,
            &key_array(&self.stand_in(key, Form::Dh))?,
        )?);
        if self.key_type(key, Form::Dh).is_none() || self.owner(point, Form::Dh).is_none() {
            return Ok(result);
        }
        let value = self.disguised(&result, true);
        self.register(&value, result, Role::Shared);
        Ok(value)
    }

    pub(super) fn cryptography(&mut self, expr: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        let atoms = &expr.parts[usize::from(expr.form == Form::Seal)..];
        let message = self.atom(&atoms[1], scope)?;
        let mut operands: [Vec<u8>; 4] = Default::default();
        for (operand, atom) in operands.iter_mut().zip(atoms) {
            *operand = self.bytes(atom, scope)?;
        }
        let form = match expr.form {
            Form::Encrypt | Form::Decrypt => Form::EncKey,
            Form::Seal | Form::Unseal => Form::AeadKey,
            Form::PkEncrypt | Form::PkDecrypt => Form::PkeKey,
            Form::Mac | Form::MacVerify => Form::MacKey,
            _ => Form::SigKey,
        };
        let [own, text, third, nonce] = &operands;
        let (key, typed) = (self.stand_in(own, form), self.key_type(own, form));
        match (expr.form, &typed) {
            (Form::Encrypt | Form::Seal | Form::Mac | Form::Sign, Some((ty, inner))) => {
                let count = if form == Form::AeadKey {
                    self.count(&expr[0], scope, 0)?
                } else {
                    0
                };
                let count = Value::Bytes(count.to_le_bytes().to_vec());
                self.claim(message.clone(), &ty[0], &inner.with("count", count))?;
                if form == Form::AeadKey {
                    let holds =
                        self.unfold(&ty[1], &inner.with("h", Value::Bytes(third.clone())))?;
                    self.require(holds, Violation::Refinement)?;
                }
            }
            (Form::Encrypt | Form::Decrypt | Form::Seal | Form::Unseal, None) => {
                self.open_keys.push(own.clone())
            }
            _ => {}
        }
        let opened = match expr.form {
            Form::Encrypt | Form::Seal | Form::PkEncrypt => {
                return self.encrypt(expr, form, operands, message, scope);
            }
            Form::Mac => return Ok(Value::Bytes(rt::mac(MAC, &key, [text])?.to_vec())),
            Form::Sign => return Ok(Value::Bytes(rt::sign(&key_array(&key)?, text)?.to_vec())),
            Form::MacVerify | Form::Verify => {
                let is_valid = match form {
                    Form::MacKey => rt::mac_verify(MAC, &key, [text], third, Declassify),
                    _ => rt::verify(&key, text, third, Declassify),
                };
                return Ok(Value::optional(is_valid.then_some(message)));
            }
            Form::Decrypt => rt::decrypt(&key, text, Declassify),
            Form::PkDecrypt => rt::public_decrypt(&key, text, Declassify),
            _ => rt::open_vec(CIPHER, &key_array(&key)?, nonce, text, third, Declassify),
        };
        // The cipher pads a short nonce, so the ciphertext alone finds the plaintext.
        let ideal = self.plaintexts.get(&[own.clone(), text.clone()]).cloned();
        Ok(Value::optional(opened.map(|bytes| {
            ideal.unwrap_or(Value::Bytes(reveal(&bytes)))
        })))
    }

    fn encrypt(
        &mut self,
        expr: &'a Node,
        form: Form,
        [own, mut text, aad, _]: [Vec<u8>; 4],
        message: Value<'a>,
        scope: &Scope<'a>,
    ) -> Outcome<Value<'a>> {
        let (key, secret) = match form {
            Form::PkeKey => (own.clone(), self.owner(&own, form)),
            _ => (
                self.stand_in(&own, form),
                self.key_type(&own, form).map(|_| own),
            ),
        };
        let secret = secret.filter(|_| self.is_ideal());
        if let Some(secret) = &secret {
            self.guard(secret, &text)?;
            text.fill(0);
        }
        let sealed = if form == Form::AeadKey {
            let key = key_array(&key)?;
            let count = self.count(&expr[0], scope, 1)?;
            let is_new = secret
                .clone()
                .map(|secret| self.nonces.insert((secret, count)));
            self.require(is_new, Violation::NonceReuse)?;
            self.knowledge.push(count.to_le_bytes().to_vec());
            rt::seal_vec(CIPHER, &key, &count.to_le_bytes(), &text, &aad)?
        } else {
            let length = if form == Form::PkeKey { KEY_LENGTH } else { 12 };
            let coins = Vec::from_iter((0..length).map(|_| self.moves.u8(..)));
            self.step.coins.push(coins.clone());
            match form {
                Form::PkeKey => rt::public_encrypt(&key, &text, &mut Coins(coins))?,
                _ => rt::encrypt(&key, &text, &mut Coins(coins))?,
            }
        };
        self.plaintexts
            .extend(secret.map(|secret| ([secret, sealed.clone()], message)));
        Ok(Value::Bytes(sealed))
    }

    /// Notes that whoever has `key` gets the secret keys in `bytes`, which must not lead back to it.
    pub(super) fn guard(&mut self, key: &[u8], bytes: &[u8]) -> Outcome<()> {
        let inside = bytes
            .windows(KEY_LENGTH)
            .filter(|window| self.keys.contains_key(*window));
        let inside = Vec::from_iter(inside.map(<[u8]>::to_vec));
        let mut pending = inside.clone();
        while let Some(next) = pending.pop() {
            if next == key {
                return Err(Stop::Wrong(Violation::KeyCycle));
            }
            pending.extend(self.keys[&next].guards.iter().cloned());
        }
        if let Some(key) = self.keys.get_mut(key) {
            key.guards.extend(inside);
            key.guards.sort();
            key.guards.dedup();
        }
        Ok(())
    }
}

fn origin((word, session): Instance<'_>) -> Vec<u8> {
    format!("{word} {session}").into_bytes()
}
