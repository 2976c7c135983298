//! The values of terms, computed from libcrux's portable crates and not through the runtime.
//! AES-GCM and the masks have only one implementation, which the RFCs' vectors test.

use libcrux_chacha20poly1305::{self as chacha, xchacha20_poly1305 as xchacha};

use owl_runtime::{gcm, mask};

use super::Prediction;
use super::world::{Outcome, World};
use crate::resolve::Operator as Op;
use crate::settings::{CounterFormat, Hash, Mac};
use crate::spec::{Cipher, Function, Scheme};
use crate::verify::rust::Value;
use crate::verify::term::{Node, Sort, Source, Term, Terms, Unknown};
use crate::verify::theory::GREATEST;
use crate::verify::trace::Effect;

/// The value of every term, as a literal.
pub(super) struct Evaluator<'a> {
    terms: &'a Terms,
    world: &'a World,
    values: Vec<Node>,
}

impl<'a> Evaluator<'a> {
    pub(super) fn new(terms: &'a Terms, world: &'a World) -> Self {
        let mut values: Vec<Node> = Vec::new();
        while values.len() < terms.count() {
            let term = Term(values.len());
            // Makes the terms that `check_facts` needs.
            let _ = (
                is_bytes(terms, term).then(|| terms.length(term)),
                terms.consequence(term),
            );
            values.push(match terms.node(term) {
                Node::Unknown(unknown) => input(world, &unknown),
                Node::Apply(function, operands) => apply(
                    function,
                    &operands
                        .iter()
                        .map(|it| values[it.0].clone())
                        .collect::<Vec<_>>(),
                ),
                literal => literal,
            });
        }
        Self {
            terms,
            world,
            values,
        }
    }

    /// What Z3 is told of each term must be true, on any path.
    pub(super) fn check_facts(&self) {
        for term in (0..self.values.len()).map(Term) {
            if is_bytes(self.terms, term) {
                assert_eq!(
                    self.bytes(term).len() as u128,
                    self.int(self.terms.length(term))
                );
            }
            if let Some((least, greatest)) = self.terms.range(term) {
                assert!((least..=greatest).contains(&self.int(term)));
            }
            if let Some(consequence) = self.terms.consequence(term) {
                assert!(!self.boolean(term) || self.boolean(consequence));
            }
        }
    }

    pub(super) fn outcome(&self, prediction: &Prediction) -> Outcome {
        let mut outcome = Outcome {
            result: self.show(&prediction.result),
            exit: self.world.exit(
                prediction
                    .delivered
                    .map(|it| self.bytes(it).to_vec())
                    .unwrap_or_default(),
            ),
            counter: self.int(prediction.counter).try_into().unwrap(),
            ..Outcome::default()
        };
        for effect in &prediction.effects {
            match effect {
                Effect::Sample(length) => outcome.samples.push(*length),
                Effect::Output(message) => outcome.sent.extend(self.bytes(*message)),
                Effect::Input | Effect::Host(..) => {}
            }
        }
        outcome
    }

    fn show(&self, value: &Value) -> String {
        match value {
            Value::Bool(term) => self.boolean(*term).to_string(),
            Value::Int(term) => self.int(*term).to_string(),
            Value::Bytes { term, secret: true } => format!("secret {:02x?}", self.bytes(*term)),
            Value::Bytes {
                term,
                secret: false,
            } => format!("{:02x?}", self.bytes(*term)),
            Value::Delivered(term) => format!("delivered {}", self.bytes(*term).len()),
            Value::Tuple(items) => format!(
                "({})",
                items
                    .iter()
                    .map(|it| self.show(it))
                    .collect::<Vec<_>>()
                    .join(", ")
            ),
            Value::Variant(path, payload) => {
                let payload = payload.as_ref().map(|it| format!("({})", self.show(it)));
                path.rsplit("::").next().unwrap().to_owned() + &payload.unwrap_or_default()
            }
            other => panic!("no case gives {other:?}"),
        }
    }

    pub(super) fn boolean(&self, term: Term) -> bool {
        let Node::Bool(value) = self.values[term.0] else {
            panic!("not a boolean")
        };
        value
    }

    fn int(&self, term: Term) -> u128 {
        let Node::Int(value) = self.values[term.0] else {
            panic!("not an integer")
        };
        value
    }

    fn bytes(&self, term: Term) -> &[u8] {
        let Node::Bytes(value) = &self.values[term.0] else {
            panic!("not bytes")
        };
        value
    }
}

fn is_bytes(terms: &Terms, term: Term) -> bool {
    matches!(terms.sort(term), Sort::Bytes(_))
}

fn input(world: &World, unknown: &Unknown) -> Node {
    match (unknown.source, &*unknown.label, unknown.sort) {
        (Source::Sample(at), _, Sort::Bytes(Some(length))) => Node::Bytes(world.sample(at, length)),
        (Source::Effect(_), ..) | (_, "c", _) => Node::Bytes(world.c.clone()),
        (_, "a", _) => Node::Bytes(world.a.clone()),
        (_, "b", _) => Node::Bytes(world.b.clone()),
        (_, "secret", _) => Node::Bytes(world.secret.clone()),
        (_, "key", _) => Node::Bytes(world.key.to_vec()),
        (_, "number", _) => Node::Int(world.number.into()),
        (_, "ticket", _) => Node::Int(world.ticket().into()),
        (_, "room in Output" | "room in Exit", _) => Node::Int(world.room as u128),
        (_, "full", _) => Node::Bool(world.flags[0]),
        (_, "Network.send works", _) => Node::Bool(world.flags[1]),
        (_, "Network.receive works", _) => Node::Bool(world.flags[2]),
        _ => panic!("no value for {unknown:?}"),
    }
}

/// Where a function halts or fails, its bytes are zeros of the usual length.
fn apply(function: Function, operands: &[Node]) -> Node {
    use {
        Function::*,
        Node::{Bool, Bytes, Int},
    };
    let or_zeros =
        |bytes: Option<Vec<u8>>, length: usize| Bytes(bytes.unwrap_or_else(|| vec![0; length]));
    match (function, operands) {
        (Not, [Bool(a)]) => Bool(!a),
        (And, [Bool(a), Bool(b)]) => Bool(*a && *b),
        (Equal, [a, b]) => Bool(a == b),
        (AtMost, [Int(a), Int(b)]) => Bool(a <= b),
        (Sum, [Int(a), Int(b)]) => Int(a + b),
        (Difference, [Int(a), Int(b)]) => Int(a.saturating_sub(*b)),
        (Minimum, [Int(a), Int(b)]) => Int(*a.min(b)),
        (Multiply, [Int(a), Int(b)]) => Int((a * b).min(GREATEST)),
        (Length, [Bytes(a)]) => Int(a.len() as u128),
        (Concat, parts) => Bytes(
            parts
                .iter()
                .flat_map(|it| {
                    if let Bytes(it) = it {
                        it.clone()
                    } else {
                        panic!()
                    }
                })
                .collect(),
        ),
        (Slice, [Bytes(a), Int(start), Int(length)]) => Bytes(
            a.iter()
                .copied()
                .chain(std::iter::repeat(0))
                .skip(*start as usize)
                .take(*length as usize)
                .collect(),
        ),
        (Xor, [Bytes(a), Bytes(b)]) => Bytes(a.iter().zip(b).map(|(a, b)| a ^ b).collect()),
        (Encode(CounterFormat::Le64), [Int(n)]) => {
            Bytes((0..8).map(|at| (n >> (8 * at)) as u8).collect())
        }
        (Encode(CounterFormat::Be96), [Int(n)]) => {
            Bytes((0..12).rev().map(|at| (n >> (8 * at)) as u8).collect())
        }
        (Operator(Op::BitAnd), [Int(a), Int(b)]) => Int(a & b),
        (Operator(Op::BitOr), [Int(a), Int(b)]) => Int(a | b),
        (Operator(Op::FromBig), [Bytes(a)]) => Int(number(a.iter())),
        (Operator(Op::FromLittle), [Bytes(a)]) => Int(number(a.iter().rev())),
        (Operator(Op::FromVarint), [Bytes(a)]) => {
            Int(number(a.iter()) % (1 << (8 * a.len().clamp(1, 8) - 2)))
        }
        (Operator(Op::VarintLength), [Bytes(a)]) => {
            Int([1, 2, 4, 8][a.first().map_or(0, |it| usize::from(it / 64))])
        }
        (Operator(Op::ToBig), [Int(n), Int(width)]) => {
            Bytes((0..*width).rev().map(|at| (n >> (8 * at)) as u8).collect())
        }
        (Operator(Op::ToLittle), [Int(n), Int(width)]) => {
            Bytes((0..*width).map(|at| (n >> (8 * at)) as u8).collect())
        }
        (Operator(Op::ToVarint), [Int(n)]) => Bytes(match *n {
            ..0x40 => vec![*n as u8],
            0x40..0x4000 => (*n as u16 | 1 << 14).to_be_bytes().to_vec(),
            0x4000..0x4000_0000 => (*n as u32 | 2 << 30).to_be_bytes().to_vec(),
            _ => (*n as u64 | 3 << 62).to_be_bytes().to_vec(),
        }),
        (Operator(Op::Zeros), [Int(n)]) => Bytes(vec![0; *n as usize]),
        (Unpadded, [Bytes(a)]) => Int(a
            .iter()
            .rposition(|it| *it != 0)
            .map_or(0, |at| at as u128 + 1)),
        (Expand(hash), [Bytes(key), Bytes(info), Int(n)]) => {
            Bytes(expand(hash, key, info, *n as usize))
        }
        (Hash(hash), [Bytes(a)]) => Bytes(digest(hash, a)),
        (Hmac(hash), [Bytes(key), Bytes(a)]) => Bytes(hmac(hash, key, a)),
        (Kdf(hash), [Bytes(salt), Bytes(ikm), Bytes(info), Int(n)]) => {
            Bytes(hkdf(hash, salt, ikm, info, *n as usize))
        }
        (Mac(kind, hash), [Bytes(key), Bytes(a)]) => or_zeros(mac(kind, hash, key, a), 16),
        (MacHolds(kind, hash), [Bytes(key), Bytes(a), Bytes(tag)]) => {
            Bool(mac(kind, hash, key, a).as_ref() == Some(tag))
        }
        (Seal(cipher), [Bytes(key), Bytes(nonce), Bytes(a), Bytes(aad)]) => {
            or_zeros(seal(cipher, key, nonce, a, aad), a.len() + 16)
        }
        (Opens(cipher), [Bytes(key), Bytes(nonce), Bytes(a), Bytes(aad)]) => {
            Bool(open(cipher, key, nonce, a, aad).is_some())
        }
        (Opened(cipher), [Bytes(key), Bytes(nonce), Bytes(a), Bytes(aad)]) => {
            or_zeros(open(cipher, key, nonce, a, aad), a.len().saturating_sub(16))
        }
        (DhPublic, [Bytes(secret)]) => or_zeros(dh(&BASE_POINT, secret), 32),
        (DhShared, [Bytes(public), Bytes(secret)]) => or_zeros(dh(public, secret), 32),
        (IsGroupElement, [Bytes(public)]) => Bool(dh(public, &[1; 32]).is_some()),
        (Encrypt(scheme), [Bytes(key), Bytes(a), Bytes(coins)]) => {
            or_zeros(encrypt(scheme, key, a, coins), a.len() + coins.len() + 16)
        }
        (Decrypts(scheme), [Bytes(key), Bytes(a)]) => Bool(decrypt(scheme, key, a).is_some()),
        (Decrypted(scheme), [Bytes(key), Bytes(a)]) => or_zeros(
            decrypt(scheme, key, a),
            a.len().saturating_sub(scheme.coins() + 16),
        ),
        (Sign, [Bytes(key), Bytes(a)]) => Bytes(
            libcrux_ed25519::sign(a, key[..].try_into().unwrap())
                .unwrap()
                .to_vec(),
        ),
        (SignatureHolds, [Bytes(key), Bytes(a), Bytes(signature)]) => {
            Bool(match (key[..].try_into(), signature[..].try_into()) {
                (Ok(key), Ok(signature)) => libcrux_ed25519::verify(a, key, signature).is_ok(),
                _ => false,
            })
        }
        _ => panic!("{function} does not take {operands:?}"),
    }
}

/// Of more than eight digits, the last eight count.
fn number<'a>(digits: impl Iterator<Item = &'a u8>) -> u128 {
    digits.fold(0, |high, low| (high * 256 + u128::from(*low)) & GREATEST)
}

const BASE_POINT: [u8; 32] = *b"\x09\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

fn blake2s(key: &[u8], message: &[u8], length: u8) -> Option<Vec<u8>> {
    let builder = libcrux_blake2::Blake2sBuilder::new_keyed_dynamic(key).ok()?;
    let (mut state, mut digest) = (
        builder.build_var_digest_len(length).ok()?,
        vec![0; length.into()],
    );
    state.update(message).ok()?;
    state.finalize(&mut digest).ok().map(|_| digest)
}

fn digest(hash: Hash, message: &[u8]) -> Vec<u8> {
    match hash {
        Hash::Sha256 => libcrux_sha2::sha256(message).to_vec(),
        Hash::Blake2s => blake2s(&[], message, 32).unwrap(),
    }
}

fn hmac(hash: Hash, key: &[u8], message: &[u8]) -> Vec<u8> {
    let mut key = if key.len() > 64 {
        digest(hash, key)
    } else {
        key.to_vec()
    };
    key.resize(64, 0);
    let keyed = |pad: u8, rest: &[u8]| {
        digest(
            hash,
            &key.iter()
                .map(|it| it ^ pad)
                .chain(rest.iter().copied())
                .collect::<Vec<_>>(),
        )
    };
    keyed(0x5c, &keyed(0x36, message))
}

fn hkdf(hash: Hash, salt: &[u8], ikm: &[u8], info: &[u8], length: usize) -> Vec<u8> {
    expand(hash, &hmac(hash, salt, ikm), info, length)
}

fn expand(hash: Hash, key: &[u8], info: &[u8], length: usize) -> Vec<u8> {
    let blocks = (1..=u8::MAX).scan(Vec::new(), |block, number| {
        *block = hmac(hash, key, &[block, info, &[number]].concat());
        Some(block.clone())
    });
    blocks.flatten().take(length).collect()
}

fn mac(kind: Mac, hash: Option<Hash>, key: &[u8], message: &[u8]) -> Option<Vec<u8>> {
    match kind {
        Mac::Aes128 => Some(mask::aes128(key.try_into().ok()?, message.try_into().ok()?).to_vec()),
        Mac::ChaCha20 => {
            Some(mask::chacha20(key.try_into().ok()?, message.try_into().ok()?).to_vec())
        }
        Mac::Hmac128 => Some(hmac(hash?, key, message)[..16].to_vec()),
        Mac::Blake2s128 => blake2s(key, message, 16).filter(|_| !key.is_empty()),
    }
}

fn padded<const N: usize>(nonce: &[u8]) -> Option<[u8; N]> {
    [&vec![0; N.checked_sub(nonce.len())?], nonce]
        .concat()
        .try_into()
        .ok()
}

fn seal(cipher: Cipher, key: &[u8], nonce: &[u8], text: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
    let mut sealed = vec![0; text.len() + 16];
    match cipher {
        Cipher::ChaCha20Poly1305 => {
            _ = chacha::encrypt(
                key.try_into().ok()?,
                text,
                &mut sealed,
                aad,
                &padded(nonce)?,
            )
            .ok()?
        }
        Cipher::XChaCha20Poly1305 => {
            _ = xchacha::encrypt(
                key.try_into().ok()?,
                text,
                &mut sealed,
                aad,
                &padded(nonce)?,
            )
            .ok()?
        }
        Cipher::Aes128Gcm => gcm::seal(
            key.try_into().ok()?,
            &padded(nonce)?,
            aad,
            text,
            &mut sealed,
        )
        .ok()?,
    }
    Some(sealed)
}

fn open(cipher: Cipher, key: &[u8], nonce: &[u8], sealed: &[u8], aad: &[u8]) -> Option<Vec<u8>> {
    let mut text = vec![0; sealed.len().checked_sub(16)?];
    match cipher {
        Cipher::ChaCha20Poly1305 => {
            _ = chacha::decrypt(
                key.try_into().ok()?,
                &mut text,
                sealed,
                aad,
                &padded(nonce)?,
            )
            .ok()?
        }
        Cipher::XChaCha20Poly1305 => {
            _ = xchacha::decrypt(
                key.try_into().ok()?,
                &mut text,
                sealed,
                aad,
                &padded(nonce)?,
            )
            .ok()?
        }
        Cipher::Aes128Gcm => gcm::open(
            key.try_into().ok()?,
            &padded(nonce)?,
            aad,
            sealed,
            &mut text,
        )
        .ok()?,
    }
    Some(text)
}

fn dh(public: &[u8], secret: &[u8]) -> Option<Vec<u8>> {
    let mut shared = [0; 32];
    libcrux_curve25519::ecdh(
        &mut shared,
        public.try_into().ok()?,
        secret.try_into().ok()?,
    )
    .ok()?;
    Some(shared.to_vec())
}

fn message_key(shared: &[u8], ephemeral: &[u8], recipient: &[u8]) -> Vec<u8> {
    hkdf(
        Hash::Sha256,
        b"owl pkenc",
        shared,
        &[ephemeral, recipient].concat(),
        32,
    )
}

fn encrypt(scheme: Scheme, key: &[u8], text: &[u8], coins: &[u8]) -> Option<Vec<u8>> {
    let cipher = Cipher::ChaCha20Poly1305;
    if scheme == Scheme::SharedKey {
        return Some([coins, &seal(cipher, key, coins, text, &[])?].concat());
    }
    let ephemeral = dh(&BASE_POINT, coins)?;
    let key = message_key(&dh(key, coins)?, &ephemeral, key);
    Some([ephemeral, seal(cipher, &key, &[], text, &[])?].concat())
}

fn decrypt(scheme: Scheme, key: &[u8], message: &[u8]) -> Option<Vec<u8>> {
    let (cipher, (head, sealed)) = (
        Cipher::ChaCha20Poly1305,
        message.split_at_checked(scheme.coins())?,
    );
    match scheme {
        Scheme::SharedKey => open(cipher, key, head, sealed, &[]),
        Scheme::PublicKey => open(
            cipher,
            &message_key(&dh(head, key)?, head, &dh(&BASE_POINT, key)?),
            &[],
            sealed,
            &[],
        ),
    }
}
