//! The typing rules of encryption, MACs and signatures.
//!
//! Each has two halves. Under a secret key of the right kind, the key's name
//! type is demanded or given. Under anything else the operation is one that the
//! adversary could have done itself, so its inputs must be public.

use super::context::{Checked, Checker};
use super::goals::Goals;
use super::keys::Unfolded;
use super::labels::{GHOST_HINT, Label};
use super::terms::{Sort, TRUE, Term};
use super::values::{Form, Key, PublicKey, Scope, Value};
use crate::diagnostic::Span;
use crate::resolve::BuiltIn;
use crate::settings::{NONCE_LENGTH, TAG_LENGTH};
use crate::syntax::ast::{self, Atom, NameTypeKind, Operation};

pub(super) const CLEAR_HINT: &str = "only the message is hidden: everything else must be public";
const WEAK_KEY_HINT: &str = "use a secret key of the right name type, or declare with `corr` that the message falls with the key";
const WRONG_KEY_HINT: &str = "a secret may serve only as the kind of key that its name type says";

/// An argument of an operation.
pub(super) struct Operand<'a> {
    pub span: Span,
    pub value: Value<'a>,
}

/// A key that is secret and of the right kind whenever `condition` holds.
pub(super) struct GoodKey<'a> {
    pub condition: Term,
    pub key: Key<'a>,
    message: &'a ast::Type,
    scope: Scope<'a>,
}

impl<'a> Checker<'a> {
    pub fn operation(
        &mut self,
        span: Span,
        operation: &'a Operation,
        arguments: &'a [Atom],
        scope: &Scope<'a>,
    ) -> Checked<Value<'a>> {
        let terms = self.terms;
        let mut operands = Vec::new();
        for argument in arguments {
            let value = self.atom(argument, scope)?;
            let ghosts = value
                .contents
                .0
                .iter()
                .filter(|member| member.name.is_none());
            let is_real = terms.not(terms.or(ghosts.map(|member| member.condition)));
            self.require(
                argument.span,
                Goals::one(
                    is_real,
                    "a ghost value could reach running code",
                    GHOST_HINT,
                ),
            )?;
            self.require(
                argument.span,
                value.length.must_be_public(
                    terms,
                    "the length of an operand",
                    "lengths are never hidden: use `Data<l, |adv|>`",
                ),
            )?;
            operands.push(Operand {
                span: argument.span,
                value,
            });
        }
        if let Operation::Kdf {
            salt_hints,
            ikm_hints,
            slice,
        } = operation
        {
            return self.kdf(span, salt_hints, ikm_hints, slice, &operands, scope);
        }
        let nonce = match operation {
            Operation::AeadEncrypt(counter, _) => self.spend_count(counter, scope)?,
            Operation::AeadDecrypt => self.nonce_of_sender(operands[3].value.term),
            _ => terms.literal(&[]),
        };
        let (keys, bad_key) = self.good_keys(operation, &operands[0], nonce)?;
        let overhead = match operation {
            Operation::Encrypt | Operation::Decrypt => NONCE_LENGTH + TAG_LENGTH,
            Operation::PkEncrypt | Operation::PkDecrypt => {
                self.meaning.formats.overhead(BuiltIn::PkCipherLength)
            }
            _ => TAG_LENGTH,
        };
        match operation {
            Operation::Encrypt | Operation::PkEncrypt | Operation::AeadEncrypt(..) => {
                let message = &operands[1];
                // Anyone can encrypt public data to a public key.
                let matters = if let Operation::PkEncrypt = operation {
                    terms.not(message.value.contents.is_public(terms))
                } else {
                    TRUE
                };
                self.require_message(&keys, message, matters)?;
                let exposed = message.value.contents.must_be_public(
                    terms,
                    "the adversary, under a key that it may know",
                    WEAK_KEY_HINT,
                );
                self.require(message.span, exposed.when(terms, bad_key))?;
                if let Operation::AeadEncrypt(counter, pattern) = operation {
                    self.require_aad(&keys, &operands[2])?;
                    self.require_fresh_nonce(span, &keys, counter, pattern.as_ref(), scope)?;
                }
                let ciphertext = terms.fresh("ciphertext", Sort::Bytes);
                Ok(self.accept((
                    terms.public(ciphertext),
                    terms.is_longer_by(ciphertext, message.value.term, overhead),
                )))
            }
            Operation::Decrypt | Operation::PkDecrypt | Operation::AeadDecrypt => {
                self.decrypt(operation, keys, &operands, overhead)
            }
            Operation::Mac | Operation::Sign => {
                self.authenticate(operation, &keys, bad_key, &operands)
            }
            _ => self.verify(span, operation, &keys, &operands),
        }
    }

    /// The cases in which `operand` is a secret key for `operation`, and the condition that it is none.
    /// For an encryption, `nonce` is the count that the key's pattern turns into the nonce.
    fn good_keys(
        &mut self,
        operation: &Operation,
        operand: &Operand<'a>,
        nonce: Term,
    ) -> Checked<(Vec<GoodKey<'a>>, Term)> {
        use NameTypeKind::{EncKey, MacKey, PkeKey, SigKey, StAead};
        let (meaning, terms) = (self.meaning, self.terms);
        let mut keys = Vec::new();
        for (condition, form) in &operand.value.forms {
            let key = match (operation, form) {
                (Operation::PkEncrypt, Form::PublicKey(PublicKey::Encrypt, key))
                | (Operation::Verify, Form::PublicKey(PublicKey::Verify, key)) => key,
                (_, Form::Name(key)) => match (operation, meaning.kind(key.ty)) {
                    (Operation::Encrypt | Operation::Decrypt, EncKey(_))
                    | (Operation::AeadEncrypt(..) | Operation::AeadDecrypt, StAead(_))
                    | (Operation::PkDecrypt, PkeKey(_))
                    | (Operation::Mac | Operation::MacVerify, MacKey(_))
                    | (Operation::Sign, SigKey(_)) => key,
                    _ => continue,
                },
                _ => continue,
            };
            let Unfolded { kind, scope, .. } = meaning.unfold(key.ty, &key.scope)?;
            let nonce = match (operation, kind) {
                (Operation::AeadEncrypt(..), StAead(aead)) => {
                    meaning.nonce(aead.pattern.as_ref(), &scope, nonce)?
                }
                _ => nonce,
            };
            if let Some((message, scope)) = meaning.message_of(kind, &scope, nonce) {
                keys.push(GoodKey {
                    condition: terms.and([*condition, terms.secret(key.term)]),
                    key: key.clone(),
                    message,
                    scope,
                });
            }
        }
        let bad_key = terms.not(terms.or(keys.iter().map(|key| key.condition)));
        // The result of `mac` carries the label of such a key.
        if !matches!(operation, Operation::Mac) {
            let misused = operand.value.contents.must_be_public(
                terms,
                "an operation that it is not a key for",
                WRONG_KEY_HINT,
            );
            self.require(operand.span, misused.when(terms, bad_key))?;
        }
        Ok((keys, bad_key))
    }

    fn require_message(
        &mut self,
        keys: &[GoodKey<'a>],
        message: &Operand<'a>,
        matters: Term,
    ) -> Checked<()> {
        for key in keys {
            let goals = self
                .meaning
                .demand(&message.value, key.message, &key.scope)?;
            self.require(
                message.span,
                goals.when(self.terms, self.terms.and([key.condition, matters])),
            )?;
        }
        Ok(())
    }

    fn require_aad(&mut self, keys: &[GoodKey<'a>], aad: &Operand<'a>) -> Checked<()> {
        let mut goals =
            aad.value
                .contents
                .must_be_public(self.terms, "the associated data", CLEAR_HINT);
        for key in keys {
            let allowed = self.terms.implies(
                key.condition,
                self.meaning.allows_aad(&key.key, aad.value.term)?,
            );
            let goal = Goals::one(
                allowed,
                "cannot prove the key's condition on associated data",
                "establish the `aad` proposition first",
            );
            goals.extend(goal.demanded_by(key.key.ty.span));
        }
        self.require(aad.span, goals)
    }

    fn decrypt(
        &mut self,
        operation: &Operation,
        mut keys: Vec<GoodKey<'a>>,
        operands: &[Operand<'a>],
        overhead: usize,
    ) -> Checked<Value<'a>> {
        let terms = self.terms;
        for operand in &operands[1..] {
            self.require(
                operand.span,
                operand.value.contents.must_be_public(
                    terms,
                    "a decryption, whose success is public",
                    CLEAR_HINT,
                ),
            )?;
        }
        let (ciphertext, plaintext) = (
            operands[1].value.term,
            terms.fresh("plaintext", Sort::Bytes),
        );
        let mut facts = vec![terms.is_longer_by(ciphertext, plaintext, overhead)];
        for key in &mut keys {
            if let Operation::PkDecrypt = operation {
                key.condition = terms.and([
                    key.condition,
                    terms.apply("honest-ciphertext", [key.key.term, ciphertext], Sort::Bool),
                ]);
            } else if let Some(aad) = operands.get(2) {
                facts.push(terms.implies(
                    key.condition,
                    self.meaning.allows_aad(&key.key, aad.value.term)?,
                ));
            }
        }
        self.authentic(&keys, &terms.public(plaintext), facts)
    }

    /// An option of a message, which has the key's type under a good key and is `untrusted` otherwise.
    fn authentic(
        &mut self,
        keys: &[GoodKey<'a>],
        untrusted: &Value<'a>,
        mut facts: Vec<Term>,
    ) -> Checked<Value<'a>> {
        let terms = self.terms;
        let mut forms = untrusted.forms_when(
            terms,
            terms.not(terms.or(keys.iter().map(|key| key.condition))),
        );
        for key in keys {
            let (message, fact) = self
                .meaning
                .assume(untrusted.term, key.message, &key.scope)?;
            forms.extend(message.forms_when(terms, key.condition));
            facts.push(terms.implies(key.condition, fact));
        }
        let (some, none) = (
            terms.option(Some(terms.value_of(untrusted.term, forms))),
            terms.option(None),
        );
        let result = terms.fresh("result", Sort::Bytes);
        facts.push(terms.equal(result, some.term));
        let fact = terms.if_else(
            terms.is_variant(result, 0),
            terms.and(facts),
            terms.equal(result, none.term),
        );
        Ok(self.accept((terms.value_of(result, some.forms.clone()), fact)))
    }

    /// A MAC or a signature does not hide its message.
    fn authenticate(
        &mut self,
        operation: &Operation,
        keys: &[GoodKey<'a>],
        bad_key: Term,
        operands: &[Operand<'a>],
    ) -> Checked<Value<'a>> {
        let terms = self.terms;
        self.require_message(keys, &operands[1], TRUE)?;
        let mut label = operands[1].value.contents.clone();
        label.include(terms, bad_key, &operands[0].value.contents);
        for key in keys {
            label.include(terms, key.condition, &self.meaning.protected_by(&key.key)?);
        }
        let constant = if let Operation::Mac = operation {
            "maclen"
        } else {
            "signature"
        };
        let length = self.meaning.formats.length_constant(&ast::Ident {
            span: operands[0].span,
            text: constant.to_owned(),
        })?;
        let tag = terms.fresh("tag", Sort::Bytes);
        Ok(self.accept((
            terms.data(tag, label),
            terms.has_size(tag, terms.integer(length)),
        )))
    }

    fn verify(
        &mut self,
        span: Span,
        operation: &Operation,
        keys: &[GoodKey<'a>],
        operands: &[Operand<'a>],
    ) -> Checked<Value<'a>> {
        let terms = self.terms;
        // Owl lets a signature travel inside a ciphertext, as secret as what it signs.
        let mut allowed = Label::default();
        if let Operation::Verify = operation {
            for key in keys {
                allowed.include(terms, key.condition, &self.meaning.protected_by(&key.key)?);
            }
        }
        for operand in &operands[1..] {
            let hint = "verify only public data, or a signature on data that the key's type covers";
            self.require(
                operand.span,
                operand.value.contents.must_flow(
                    terms,
                    &allowed,
                    "a verification, whose success is public",
                    hint,
                ),
            )?;
        }
        // No type shows that the outcome then says nothing about the secrets, so the reader is told.
        if !self.is_evident(
            terms.and(
                operands[1..]
                    .iter()
                    .map(|operand| operand.value.contents.is_public(terms)),
            ),
        )? {
            self.findings.secret_verifications.push(span);
        }
        self.authentic(keys, &operands[1].value, Vec::new())
    }
}
