//! Cryptographic operations, and their fusion with the caller's buffers.

use super::bytes::for_secrecy;
use super::value::{self, Form, Origin, Piece, Value};
use super::{Exit, Lowering};
use crate::build::code::Code;
use crate::build::facts::Site;
use crate::concrete::ir::{Crypto, Secrecy, Type, Var};
use crate::diagnostic::{Result, refuse};
use crate::settings::{
    Cipher, Hash, KEY_LENGTH, Mac, NONCE_LENGTH, Primitive, SAMPLE_LENGTH, TAG_LENGTH,
};

/// The most that HKDF can derive.
const LONGEST_DERIVATION: usize = 255 * KEY_LENGTH;

/// The operands of an AEAD call.
struct Aead {
    /// In the order of the runtime's functions.
    arguments: String,
    /// Of the plaintext or the ciphertext.
    length: Option<usize>,
    origin: Origin,
}

impl Lowering<'_> {
    pub(super) fn crypto(&mut self, crypto: &Crypto, site: Site) -> Result<Value> {
        let (hash, cipher) = (
            self.hash_algorithm(),
            self.context.settings.algorithms.cipher,
        );
        Ok(match *crypto {
            Crypto::Hash(var) => {
                let pieces = self.pieces(var)?;
                let secrecy = value::secrecy(&pieces);
                let call = format!(
                    "{}({hash}, {})",
                    for_secrecy("hash", secrecy),
                    self.list(&pieces)
                );
                self.computed("hash", call, secrecy, KEY_LENGTH)
                    .from(value::origin(&pieces))
                    .into()
            }
            Crypto::Function(primitive, ref arguments) => {
                self.function(primitive, arguments, site)?
            }
            Crypto::IsGroupElement(var) => {
                let call = format!("rt::is_group_element({})", self.whole(var)?.argument());
                Value::Bool(self.define("is_element", call))
            }
            Crypto::DhPublic(var) => {
                let call = format!("rt::dh_public({})", self.key(var, KEY_LENGTH)?.argument());
                self.computed("public_key", call, Secrecy::Public, KEY_LENGTH)
                    .into()
            }
            Crypto::DhCombine { public, secret } => {
                let (public, secret) = (self.whole(public)?, self.key(secret, KEY_LENGTH)?);
                let call = format!(
                    "rt::dh_combine({}, {})?",
                    public.argument(),
                    secret.argument()
                );
                let shared = self.computed("shared", call, Secrecy::Secret, KEY_LENGTH);
                shared.from(public.origin.and(secret.origin)).into()
            }
            Crypto::Kdf {
                salt,
                ikm,
                info,
                ref lengths,
                index,
                expands,
            } => self.kdf([salt, ikm, info], lengths, index, expands)?.into(),
            Crypto::Seal {
                ref counter,
                mask,
                key,
                plaintext,
                aad,
            } => {
                let key = self.key(key, cipher.key_length())?;
                self.pair(counter, &key)?;
                let mut nonce = self.read_counter(counter, "nonce")?;
                self.increment(counter)?;
                if let Some(mask) = mask {
                    // A shorter mask would cut the counter, and so repeat nonces.
                    let fitted =
                        self.fit(self.get(mask)?, &Type::Bytes(Secrecy::Secret, nonce.length));
                    let mask = self.serialize(fitted).map(|pieces| self.gather(pieces))?;
                    nonce = self.xor(&nonce, &mask, "nonce");
                }
                let aead = self.aead(cipher, &key, &nonce, plaintext, aad)?;
                self.seal(aead, site).into()
            }
            Crypto::Open {
                key,
                ciphertext,
                aad,
                nonce,
            } => {
                let (key, nonce) = (self.key(key, cipher.key_length())?, self.whole(nonce)?);
                let usual = self.context.settings.algorithms.counter.length();
                if let Some(length) = nonce.length.filter(|length| *length != usual) {
                    let outcome = if length > NONCE_LENGTH {
                        "so nothing decrypts"
                    } else {
                        "so the cipher pads it with zeros"
                    };
                    let message = format!(
                        "this nonce has {length} bytes and a counter has {usual}, {outcome}"
                    );
                    self.learned.warnings.insert((
                        self.span,
                        message,
                        "pass the sender's counter, in all its `|counter|` bytes",
                    ));
                }
                let aead = self.aead(cipher, &key, &nonce, ciphertext, aad)?;
                self.open(aead, site)
            }
            Crypto::Mac { key, message } => {
                let secrecy = self.declared_secrecy(&site);
                let arguments = self.mac_arguments(key, message, "the routine halts here")?;
                let call = format!("{}({arguments})?", for_secrecy("mac", secrecy));
                self.computed("tag", call, secrecy, TAG_LENGTH).into()
            }
            Crypto::MacVerify { key, message, tag } => {
                let (arguments, tag) = (
                    self.mac_arguments(key, message, "no tag verifies")?,
                    self.whole(tag)?,
                );
                let call = format!(
                    "rt::mac_verify({arguments}, {}, Declassify)",
                    tag.argument()
                );
                Value::Checked {
                    flag: self.temporary("authentic", call),
                    payload: self.pieces(message)?,
                }
            }
            Crypto::Encrypt { key, plaintext } => {
                self.randomised("encrypt", key, plaintext, NONCE_LENGTH + TAG_LENGTH)?
            }
            Crypto::Decrypt { key, ciphertext } => self.decrypt("decrypt", key, ciphertext)?,
            Crypto::PublicEncrypt { key, plaintext } => {
                self.randomised("public_encrypt", key, plaintext, KEY_LENGTH + TAG_LENGTH)?
            }
            Crypto::PublicDecrypt { key, ciphertext } => {
                self.decrypt("public_decrypt", key, ciphertext)?
            }
            Crypto::Sign { key, message } => {
                let (key, message) = (self.key(key, KEY_LENGTH)?, self.whole(message)?);
                let secrecy = self.declared_secrecy(&site);
                let function = for_secrecy("sign", secrecy);
                let call = format!("{function}({}, {})?", key.argument(), message.argument());
                self.computed("signature", call, secrecy, 2 * KEY_LENGTH)
                    .from(message.origin)
                    .into()
            }
            Crypto::Verify {
                key,
                message,
                signature,
            } => {
                let (key, message) = (self.whole(key)?, self.whole(message)?);
                let operands = [&key, &message, &self.whole(signature)?].map(Piece::argument);
                let call = format!("rt::verify({}, Declassify)", operands.join(", "));
                Value::Checked {
                    flag: self.temporary("authentic", call),
                    payload: vec![message],
                }
            }
        })
    }

    fn hash_algorithm(&self) -> &'static str {
        match self.context.settings.algorithms.hash {
            Hash::Sha256 => "Hash::Sha256",
            Hash::Blake2s => "Hash::Blake2s",
        }
    }

    /// Binds the array that a deterministic call gives, unless this path has it already.
    fn computed(&mut self, fallback: &str, call: String, secrecy: Secrecy, length: usize) -> Piece {
        if let Some(known) = self.path.computed.get(&call) {
            return known.clone();
        }
        let piece = Piece::owned(self.define(fallback, call.clone()), secrecy, Some(length));
        self.path.computed.insert_mut(call, piece.clone());
        piece
    }

    fn kdf(
        &mut self,
        [salt, ikm, info]: [Var; 3],
        lengths: &[usize],
        index: usize,
        expands: bool,
    ) -> Result<Piece> {
        let total = lengths
            .iter()
            .fold(0usize, |sum, length| sum.saturating_add(*length));
        let Some(&length) = lengths.get(index).filter(|_| total <= LONGEST_DERIVATION) else {
            return refuse(
                self.span,
                "this asks for more than the KDF gives",
                format!("select one of its parts, and derive at most {LONGEST_DERIVATION} bytes"),
            );
        };
        let (salt, ikm, info) = (self.whole(salt)?, self.pieces(ikm)?, self.pieces(info)?);
        let origin = salt
            .origin
            .and(value::origin(&ikm))
            .and(value::origin(&info));
        let (hash, salt) = (self.hash_algorithm(), salt.argument());
        let call = if expands {
            format!("rt::expand({hash}, {salt}, {})", self.list(&info))
        } else {
            format!(
                "rt::kdf({hash}, {salt}, {}, {})",
                self.list(&ikm),
                self.list(&info)
            )
        };
        let key = format!("{total} bytes of {call}");
        let is_whole = lengths.len() == 1;
        let output = self.path.computed.get(&key).cloned().unwrap_or_else(|| {
            let name = self.variable(self.target.filter(|_| is_whole).unwrap_or("derived"));
            self.code.push(Code::Let {
                pattern: format!("{name}: Secret<{total}>"),
                value: call,
            });
            Piece::owned(name, Secrecy::Secret, Some(total)).from(origin)
        });
        self.path.computed.insert_mut(key, output.clone());
        if is_whole {
            return Ok(output);
        }
        let start: usize = lengths[..index].iter().sum();
        let part = format!("{}.part::<{start}, {length}>()", output.expression);
        Ok(self
            .computed("part", part, Secrecy::Secret, length)
            .from(origin))
    }

    fn function(&mut self, primitive: Primitive, arguments: &[Var], site: Site) -> Result<Value> {
        match (primitive, arguments) {
            (Primitive::Hmac, &[key, message]) => {
                let (hash, key, message) = (
                    self.hash_algorithm(),
                    self.whole(key)?,
                    self.pieces(message)?,
                );
                let call = format!(
                    "rt::hmac({hash}, {}, {})",
                    key.argument(),
                    self.list(&message)
                );
                let origin = key.origin.and(value::origin(&message));
                Ok(self
                    .computed("digest", call, Secrecy::Secret, KEY_LENGTH)
                    .from(origin)
                    .into())
            }
            (Primitive::ExtendedSeal | Primitive::ExtendedOpen, &[key, nonce, text, aad]) => {
                let (key, nonce) = (self.key(key, KEY_LENGTH)?, self.whole(nonce)?);
                let aead = self.aead(Cipher::XChaCha20Poly1305, &key, &nonce, text, aad)?;
                let seals = primitive == Primitive::ExtendedSeal;
                Ok(if seals {
                    self.seal(aead, site).into()
                } else {
                    self.open(aead, site)
                })
            }
            _ => self.mistyped(&format!("{} arguments", primitive.arity())),
        }
    }

    fn aead(
        &mut self,
        cipher: Cipher,
        key: &Piece,
        nonce: &Piece,
        text: Var,
        aad: Var,
    ) -> Result<Aead> {
        let (text, aad) = (self.whole(text)?, self.whole(aad)?);
        let operands = [key, nonce, &text, &aad].map(Piece::argument).join(", ");
        Ok(Aead {
            arguments: format!("Cipher::{cipher:?}, {operands}"),
            length: text.length,
            origin: key.origin.and(text.origin),
        })
    }

    /// A ciphertext of unknown length waits for the `output` that may take it.
    fn seal(
        &mut self,
        Aead {
            arguments, length, ..
        }: Aead,
        site: Site,
    ) -> Piece {
        let length = length.map(|length| length.saturating_add(TAG_LENGTH));
        let call = match length {
            Some(length) => format!("rt::seal::<{length}>({arguments})?"),
            None if self.context.facts.unfused.contains(&site) => {
                format!(
                    "{}({arguments})?",
                    self.with_room("rt::seal_vec".to_owned(), None)
                )
            }
            None => {
                let piece = Piece::owned(arguments, Secrecy::Public, None);
                return Piece {
                    form: Form::Sealing(site),
                    least: TAG_LENGTH,
                    ..piece
                };
            }
        };
        Piece {
            least: TAG_LENGTH,
            ..Piece::owned(self.define("ciphertext", call), Secrecy::Public, length)
        }
    }

    /// A plaintext of unknown length goes straight to the exit, if all paths send it there.
    fn open(
        &mut self,
        Aead {
            arguments,
            length,
            origin,
        }: Aead,
        site: Site,
    ) -> Value {
        let length = length.map(|length| length.saturating_sub(TAG_LENGTH));
        let mut payload = Piece::owned(String::new(), Secrecy::Secret, length).from(origin);
        let holding = self.context.result_holding(self.exported);
        let is_fused = self.path.exit == Exit::Untouched
            && self.context.has_exit(&self.exported.result, holding)
            && !self.context.facts.unfused.contains(&site);
        let call = match length {
            Some(length) => format!("rt::open::<{length}>({arguments}, Declassify)"),
            None if is_fused => {
                self.path.exit = Exit::Written(site.clone());
                self.fused.push(site.clone());
                payload.form = Form::Delivered(site);
                format!("rt::open_into(exit, {arguments}, Declassify)?")
            }
            None => format!(
                "{}({arguments}, Declassify)",
                self.with_room("rt::open_vec".to_owned(), None)
            ),
        };
        Value::Opened {
            variable: self.define("opened", call),
            payload,
        }
    }

    /// Of a result. Public bytes may stand for a secret operand, and the result is secret all the same.
    fn declared_secrecy(&self, (routine, target): &Site) -> Secrecy {
        let program = self.context.program;
        let routine = program.routine(routine);
        routine.map_or(Secrecy::Secret, |it| {
            program.secrecy(&it.variable(*target).ty)
        })
    }

    /// `outcome` says what follows from an operand of a length that the algorithm does not take.
    fn mac_arguments(&mut self, key: Var, message: Var, outcome: &str) -> Result<String> {
        let mac = self.context.settings.algorithms.mac;
        if matches!(mac, Mac::Aes128 | Mac::ChaCha20) {
            self.warn_of_length(&self.pieces(key)?, mac.key_length(), outcome);
            self.warn_of_length(&self.pieces(message)?, SAMPLE_LENGTH, outcome);
        }
        let algorithm = match mac {
            Mac::Blake2s128 => "Mac::Blake2s".to_owned(),
            Mac::Aes128 => "Mac::Aes128".to_owned(),
            Mac::ChaCha20 => "Mac::ChaCha20".to_owned(),
            Mac::Hmac128 => format!("Mac::Hmac({})", self.hash_algorithm()),
        };
        let (key, message) = (self.whole(key)?, self.pieces(message)?);
        Ok(format!(
            "{algorithm}, {}, {}",
            key.argument(),
            self.list(&message)
        ))
    }

    fn randomised(
        &mut self,
        function: &str,
        key: Var,
        plaintext: Var,
        overhead: usize,
    ) -> Result<Value> {
        let (key, plaintext) = (self.whole(key)?, self.whole(plaintext)?);
        let call = format!(
            "rt::{function}({}, {}, entropy)?",
            key.argument(),
            plaintext.argument()
        );
        let length = plaintext
            .length
            .map(|length| length.saturating_add(overhead));
        let piece = Piece::owned(self.define("ciphertext", call), Secrecy::Public, None);
        Ok(Piece {
            length,
            least: overhead,
            ..piece
        }
        .into())
    }

    fn decrypt(&mut self, function: &str, key: Var, ciphertext: Var) -> Result<Value> {
        let (key, ciphertext) = (self.whole(key)?, self.whole(ciphertext)?);
        let call = format!(
            "rt::{function}({}, {}, Declassify)",
            key.argument(),
            ciphertext.argument()
        );
        let origin = key.origin.and(ciphertext.origin);
        let payload = Piece::owned(String::new(), Secrecy::Secret, None).from(origin);
        Ok(Value::Opened {
            variable: self.define("opened", call),
            payload,
        })
    }
}
