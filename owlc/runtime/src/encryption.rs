//! Probabilistic encryption, under a shared key or a public one.

use crate::primitives::TAG_LEN;
use crate::secret::raw;
use crate::{
    Cipher, Data, Declassify, Entropy, Fault, Hash, Secret, SecretVec, dh_combine, dh_public, kdf,
    open_vec, sample, secret_array,
};

const CIPHER: Cipher = Cipher::ChaCha20Poly1305;
const NONCE_LEN: usize = 12;

/// `prefix`, then the ciphertext and its tag.
fn seal_after(
    prefix: &[u8],
    key: &Secret<32>,
    nonce: &dyn Data,
    plaintext: &dyn Data,
) -> Result<Vec<u8>, Fault> {
    let mut message = prefix.to_vec();
    message.resize(prefix.len() + raw(plaintext).len() + TAG_LEN, 0);
    CIPHER.seal(key, nonce, plaintext, b"", &mut message[prefix.len()..])?;
    Ok(message)
}

/// A random nonce of 12 bytes, then ChaCha20-Poly1305. Halts unless the key has 32 bytes.
///
/// Random nonces of this size are safe for up to 2^32 messages under one key.
pub fn encrypt(
    key: &dyn Data,
    plaintext: &dyn Data,
    entropy: &mut dyn Entropy,
) -> Result<Vec<u8>, Fault> {
    let key = secret_array(key)?;
    let nonce = sample::<NONCE_LEN>(entropy).0;
    seal_after(&nonce, &key, &nonce, plaintext)
}

/// The inverse of [`encrypt`].
pub fn decrypt(key: &dyn Data, ciphertext: &dyn Data, token: Declassify) -> Option<SecretVec> {
    let (nonce, sealed) = raw(ciphertext).split_first_chunk::<NONCE_LEN>()?;
    open_vec(CIPHER, key, nonce, &sealed, b"", token)
}

/// Binding both public keys keeps an equivalent encoding of the ephemeral from decrypting.
fn message_key(shared: &Secret<32>, ephemeral: &[u8; 32], recipient: &dyn Data) -> Secret<32> {
    kdf(Hash::Sha256, b"owl pkenc", [shared], [ephemeral, recipient])
}

/// DHIES: an ephemeral X25519 key, then ChaCha20-Poly1305 under a key from HKDF-SHA256.
///
/// `key` is the [`dh_public`] of the recipient's secret. Halts as [`dh_combine`] does.
pub fn public_encrypt(
    key: &dyn Data,
    plaintext: &dyn Data,
    entropy: &mut dyn Entropy,
) -> Result<Vec<u8>, Fault> {
    let secret = sample(entropy);
    let ephemeral = dh_public(&secret);
    let key = message_key(&dh_combine(key, &secret)?, &ephemeral, key);
    seal_after(&ephemeral, &key, b"", plaintext)
}

/// The inverse of [`public_encrypt`].
pub fn public_decrypt(
    key: &dyn Data,
    ciphertext: &dyn Data,
    token: Declassify,
) -> Option<SecretVec> {
    let (ephemeral, sealed) = raw(ciphertext).split_first_chunk()?;
    let secret = secret_array(key).ok()?;
    let key = message_key(
        &dh_combine(ephemeral, &secret).ok()?,
        ephemeral,
        &dh_public(&secret),
    );
    open_vec(CIPHER, &key, b"", &sealed, b"", token)
}
