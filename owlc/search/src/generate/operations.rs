//! Generates the statements that use keys.

use super::{Generator, public, sized};
use crate::program::{KEY_LENGTH, kind_of, length_of};
use crate::tree::Form::{self, *};
use crate::tree::{Node, node};

/// A key that is at hand.
struct Key {
    atom: Node,
    name_type: Node,
    /// When it is what its name type says.
    is_good: Node,
}

impl Generator {
    fn key(&mut self, forms: &[Form]) -> Option<Key> {
        let declared = self
            .usable(Name)
            .into_iter()
            .map(|(name, declaration)| Key {
                atom: node!(Get, &name),
                name_type: declaration[1].clone(),
                is_good: node!(Sec, name),
            });
        let held = self.variables.iter().filter_map(|variable| {
            let ty = if variable.ty.form == Either {
                &variable.ty[1]
            } else {
                &variable.ty
            };
            let name = matches!(ty.form, NameOf | SecName).then(|| &ty[0])?;
            Some(Key {
                atom: variable.atom(),
                name_type: self.program().name_type(name)?.clone(),
                is_good: if ty == &variable.ty {
                    node!(Sec, name)
                } else {
                    variable.ty[0].clone()
                },
            })
        });
        let keys = declared
            .chain(held)
            .filter(|key| forms.contains(&key.name_type.form));
        self.pick(keys.collect())
    }

    /// Often what the network has just said.
    fn untrusted(&mut self) -> Node {
        if self.chance(50) {
            self.input()
        } else {
            self.atom(&public())
        }
    }

    /// Encrypts, MACs or signs, and mostly sends the result.
    pub(super) fn protect(&mut self) -> Option<()> {
        let Key {
            atom: mut key,
            name_type,
            ..
        } = self.key(&[EncKey, AeadKey, PkeKey, MacKey, SigKey])?;
        let mut message_type = name_type[0].clone();
        let counters = self
            .usable(Counter)
            .into_iter()
            .filter(|(used, _)| name_type.mentions(used.word()));
        let counter = self.pick(counters.collect()).map(|(used, _)| used);
        if message_type.form == WithNonce {
            let count = self.let_in(node!(GetCounter, counter.clone()?), sized(8));
            message_type = message_type[0].substituted("count", &count);
        }
        let message = self.atom(&message_type);
        if self.chance(10) {
            self.statement();
        }
        if self.slips() {
            key = self.computation(0).0;
        }
        let (expr, ty) = match name_type.form {
            EncKey => (node!(Encrypt, key, message), public()),
            PkeKey if key.form == Get => (
                node!(PkEncrypt, node!(GetEncPk, &key[0]), message),
                public(),
            ),
            AeadKey => {
                let aad = if self.chance(70) {
                    node!(Hex, "0x")
                } else {
                    self.atom(&public())
                };
                let aad = self.establish(&name_type[1], "h", aad);
                (node!(Seal, counter?, key, message, aad), public())
            }
            MacKey | SigKey => {
                if self.suits(&name_type[0], &public()) {
                    self.perform(node!(Output, &message));
                }
                let (form, length) = if name_type.form == MacKey {
                    (Mac, 16)
                } else {
                    (Sign, 64)
                };
                (
                    Node::new(form, vec![key, message]),
                    self.mixture(&[&name_type[0]], Some(length)),
                )
            }
            _ => return None,
        };
        let is_public = self.suits(&ty, &public());
        let result = self.let_in(expr, ty);
        if is_public && self.chance(85) {
            self.perform(node!(Output, result));
        }
        Some(())
    }

    /// Decrypts or verifies.
    pub(super) fn unprotect(&mut self) -> Option<()> {
        let Key {
            atom: key,
            name_type,
            mut is_good,
        } = self.key(&[EncKey, AeadKey, PkeKey, MacKey, SigKey])?;
        let (text, mut message) = (self.untrusted(), name_type[0].clone());
        let expr = match name_type.form {
            EncKey => node!(Decrypt, key, text),
            PkeKey => {
                is_good = node!(Falsity);
                node!(PkDecrypt, key, text)
            }
            AeadKey => {
                let aad = if self.chance(70) {
                    node!(Hex, "0x")
                } else {
                    self.atom(&public())
                };
                let nonce = if self.chance(60) {
                    node!(Hex, Node::hex(&[0; 8]))
                } else {
                    self.untrusted()
                };
                if message.form == WithNonce {
                    message = message[0].substituted("count", &nonce);
                }
                node!(Unseal, key, text, aad, nonce)
            }
            MacKey => node!(MacVerify, key, text, self.input()),
            _ if key.form == Get => node!(Verify, node!(GetVk, &key[0]), text, self.input()),
            _ => return None,
        };
        self.let_in(
            expr,
            node!(Optional, node!(Either, is_good, message, public())),
        );
        Some(())
    }

    /// Derives one or two pieces of a row of a key or of an `odh`.
    pub(super) fn derive(&mut self) -> Option<()> {
        let odh = self.pick(self.usable(Odh));
        let key = self
            .key(&[SaltKey, IkmKey, ExpandKey, NamedKey])
            .filter(|_| odh.is_none() || self.chance(50));
        let (secret, table, is_good) = match (&key, &odh) {
            (Some(key), _) => (
                key.atom.clone(),
                self.program()
                    .expansions(&key.name_type)
                    .unwrap_or(&key.name_type[0])
                    .clone(),
                key.is_good.clone(),
            ),
            (None, Some((_, odh))) => {
                let mut point = node!(Point, node!(Get, &odh[1]));
                if self.chance(15) {
                    point = self.variable(|this, ty| this.suits(ty, &public()))?.atom();
                }
                let shared = node!(Combine, point, node!(Get, &odh[2]));
                (
                    shared,
                    odh[3].clone(),
                    node!(And, node!(Sec, &odh[1]), node!(Sec, &odh[2])),
                )
            }
            (None, None) => return None,
        };
        let position = self.rng.usize(..table[0].parts.len());
        let row = &table[0][position];
        let [other, info] = ["other", "info"].map(|variable| {
            let atom = if self.chance(50) {
                self.literal()
            } else {
                self.untrusted()
            };
            self.establish(&row[0], variable, atom)
        });
        let pieces = row[1]
            .substituted("other", &other)
            .substituted("info", &info);
        let kinds = Node::from(Vec::from_iter(
            pieces
                .parts
                .iter()
                .map(|piece| Node::new(kind_of(&piece[0]), Vec::new())),
        ));
        let expands = table.form == OwnTable;
        let (hint, none) = (vec![node!(Hint, position)], Vec::new());
        let (salt_hints, ikm_hints, salt, ikm) = match (key, odh) {
            (Some(key), _) if key.name_type.form != IkmKey => (hint, none, secret, other),
            (None, Some((name, _))) => (none, vec![node!(OdhHint, name, position)], other, secret),
            _ => (none, hint, other, secret),
        };
        for (index, piece) in pieces.parts.iter().enumerate() {
            if index > 0 && self.chance(30) {
                break;
            }
            let (name, expr) = if expands {
                (
                    node!(Expanded, &kinds, index, &piece[0], &salt, &info),
                    node!(Expand, salt_hints.clone(), &kinds, index, &salt, &info),
                )
            } else {
                (
                    node!(Derived, &kinds, index, &piece[0], &salt, &ikm, &info),
                    node!(
                        Kdf,
                        salt_hints.clone(),
                        ikm_hints.clone(),
                        &kinds,
                        index,
                        &salt,
                        &ikm,
                        &info
                    ),
                )
            };
            let length = length_of(&piece[0]);
            let ty = match piece.form {
                Public => sized(length),
                Strict => node!(Either, &is_good, node!(SecName, name), sized(length)),
                _ => node!(Either, &is_good, node!(NameOf, name), sized(length)),
            };
            self.let_in(expr, ty);
            if length == KEY_LENGTH && self.chance(50) {
                self.protect();
            }
        }
        Some(())
    }
}
