//! The settings file: what Owl source leaves open, such as the algorithms.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::concrete::ir::{Secrecy, Type};
use crate::resolve::{Function, Items};

/// Bytes that an authentication tag adds to a ciphertext.
pub(crate) const TAG_LENGTH: usize = 16;
/// Bytes of the random nonce that `aenc` puts before a ciphertext.
pub(crate) const NONCE_LENGTH: usize = 12;
/// Bytes of every group element and hash, and of every key but those of AES.
pub(crate) const KEY_LENGTH: usize = 32;
const AES_KEY_LENGTH: usize = 16;
/// Bytes of the message from which `aes128` and `chacha20` make a mask.
pub(crate) const SAMPLE_LENGTH: usize = 16;
/// The least room that the runtime's `Scratch` has.
pub(crate) const SMALLEST_SCRATCH: usize = 1536;

/// The contents of `NAME.toml` beside `NAME.owl`. Every key has a default.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(rename = "crate")]
    pub package: Package,
    pub algorithms: Algorithms,
    /// The keys that the file has under `[algorithms]`.
    #[serde(skip)]
    pub chosen_algorithms: Vec<String>,
    /// Binds each uninterpreted `func`.
    pub functions: BTreeMap<String, Primitive>,
    /// Gives the program's own `|name|` constants, in bytes.
    pub lengths: BTreeMap<String, u16>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Package {
    pub name: Option<String>,
    /// The path of owl-runtime, from the generated crate.
    pub runtime: Option<String>,
    /// Routines to export although another routine calls them.
    pub export: Vec<String>,
    /// Where a decryption may leave the crate: `routine` or `struct.field`.
    pub exits: Vec<String>,
    /// Whether callers may compare the secrets that routines return, and so test guesses.
    pub comparable: bool,
    /// Intermediate values of up to this many bytes are on the stack. With 0, all are on the heap.
    pub scratch: u16,
    /// Whether the code will be a module of another crate. No file can say so.
    #[serde(skip)]
    pub is_module: bool,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Algorithms {
    /// Behind `crh`, HKDF and HMAC.
    pub hash: Hash,
    /// Behind `st_aead_enc` and `st_aead_dec`.
    pub cipher: Cipher,
    pub mac: Mac,
    pub counter: CounterFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Hash {
    #[default]
    Sha256,
    Blake2s,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
pub(crate) enum Mac {
    /// HMAC cut to its first 16 bytes.
    #[default]
    #[serde(rename = "hmac-128")]
    Hmac128,
    /// Keyed BLAKE2s with 16 bytes of output.
    #[serde(rename = "blake2s-128")]
    Blake2s128,
    /// One block of AES, for messages of 16 bytes.
    #[serde(rename = "aes128")]
    Aes128,
    /// Key stream at the counter and nonce that a message of 16 bytes holds.
    #[serde(rename = "chacha20")]
    ChaCha20,
}

impl Mac {
    pub(crate) fn key_length(self) -> usize {
        if self == Self::Aes128 {
            AES_KEY_LENGTH
        } else {
            KEY_LENGTH
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Cipher {
    #[default]
    ChaCha20Poly1305,
    /// Only behind a `func`.
    #[serde(skip)]
    XChaCha20Poly1305,
    Aes128Gcm,
}

impl Cipher {
    pub(crate) fn key_length(self) -> usize {
        if self == Self::Aes128Gcm {
            AES_KEY_LENGTH
        } else {
            KEY_LENGTH
        }
    }
}

/// A counter as bytes. Zeros before them fill the cipher's nonce.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum CounterFormat {
    #[default]
    Le64,
    Be96,
}

impl CounterFormat {
    pub(crate) fn length(self) -> usize {
        match self {
            Self::Le64 => 8,
            Self::Be96 => 12,
        }
    }
}

/// What an uninterpreted `func` can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub(crate) enum Primitive {
    /// Of key, nonce, plaintext and associated data.
    #[serde(rename = "xchacha20poly1305-seal")]
    ExtendedSeal,
    /// Of key, nonce, ciphertext and associated data.
    #[serde(rename = "xchacha20poly1305-open")]
    ExtendedOpen,
    /// Of key and message, uncut.
    #[serde(rename = "hmac")]
    Hmac,
}

impl Primitive {
    pub(crate) fn arity(self) -> usize {
        match self {
            Self::ExtendedSeal | Self::ExtendedOpen => 4,
            Self::Hmac => 2,
        }
    }

    /// The type of the result, given the arguments' lengths.
    pub(crate) fn result(self, lengths: &[Option<usize>]) -> Type {
        let text = lengths.get(2).copied().flatten();
        match self {
            Self::ExtendedSeal => Type::Bytes(
                Secrecy::Public,
                text.and_then(|n| n.checked_add(TAG_LENGTH)),
            ),
            Self::ExtendedOpen => Type::Option(Box::new(Type::Bytes(
                Secrecy::Secret,
                text.and_then(|n| n.checked_sub(TAG_LENGTH)),
            ))),
            Self::Hmac => Type::Bytes(Secrecy::Secret, Some(KEY_LENGTH)),
        }
    }
}

/// A settings file that exists but cannot be used.
#[derive(Debug)]
pub(crate) struct SettingsError {
    pub path: PathBuf,
    /// With the line and an excerpt, where there is one.
    pub message: String,
}

impl Settings {
    /// Reads the settings beside `source`, or gives the defaults if there are none.
    pub(crate) fn beside(source: &Path) -> Result<Self, SettingsError> {
        let path = source.with_extension("toml");
        let parsed = match std::fs::read_to_string(&path) {
            Ok(text) => Self::parse(&text).map_err(|error| error.to_string()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Self::default()),
            Err(error) => Err(error.to_string()),
        };
        parsed.map_err(|message| SettingsError { path, message })
    }

    fn parse(text: &str) -> Result<Self, toml::de::Error> {
        let (settings, table): (Self, toml::Table) = (toml::from_str(text)?, toml::from_str(text)?);
        let algorithms = table.get("algorithms").and_then(toml::Value::as_table);
        Ok(Self {
            chosen_algorithms: algorithms
                .into_iter()
                .flat_map(|it| it.keys().cloned())
                .collect(),
            ..settings
        })
    }

    /// Refuses what the program could not obey.
    pub(crate) fn fit(&self, items: &Items<'_>) -> Result<(), String> {
        for (name, &given) in &self.lengths {
            if let Some(fixed) = self
                .fixed_length(name)
                .filter(|it| *it != usize::from(given))
            {
                return Err(format!(
                    "`[lengths]` gives `{name}` {given} bytes, but with these algorithms it has {fixed}"
                ));
            }
        }
        if items.uses_random_nonces && self.algorithms.cipher != Cipher::ChaCha20Poly1305 {
            return Err("`aenc` and `adec` need the default `cipher`".to_owned());
        }
        Ok(())
    }

    /// A sentence for each entry that has no effect on the program.
    pub(crate) fn idle_entries(&self, items: &Items<'_>) -> Vec<String> {
        let mut idle = Vec::new();
        let mut uses_hmac = items.computes_macs && self.algorithms.mac == Mac::Hmac128;
        for (name, primitive) in &self.functions {
            match items.functions.get(name) {
                Some(Function::Uninterpreted { .. }) => uses_hmac |= *primitive == Primitive::Hmac,
                _ => idle.push(format!(
                    "`[functions]` binds `{name}`, but the program has no `func {name} arity`"
                )),
            }
        }
        // An entry for a fixed length is compared with it, which is an effect.
        for name in self.lengths.keys() {
            if self.fixed_length(name).is_none() && !items.lengths.contains(name.as_str()) {
                idle.push(format!(
                    "`[lengths]` gives `{name}`, but the program has no `|{name}|`"
                ));
            }
        }
        for key in &self.chosen_algorithms {
            let is_used = items.algorithms.contains(key.as_str())
                || match key.as_str() {
                    "cipher" => items.lengths.contains("enckey"),
                    "mac" => items.lengths.contains("mackey"),
                    "counter" => items.lengths.contains("counter"),
                    _ => uses_hmac,
                };
            if !is_used {
                idle.push(format!(
                    "`[algorithms]` sets `{key}`, but nothing in the program uses it"
                ));
            }
        }
        idle
    }

    /// The value of `|name|`. The algorithms fix all but `nonce` and the program's own.
    pub(crate) fn length(&self, name: &str) -> Option<usize> {
        let given = self.lengths.get(name).copied().map(usize::from);
        (self.fixed_length(name).or(given)).or((name == "nonce").then_some(16))
    }

    /// A length that `[lengths]` cannot change. Digits stand for themselves.
    pub(crate) fn fixed_length(&self, name: &str) -> Option<usize> {
        match name {
            "enckey" => Some(self.algorithms.cipher.key_length()),
            "mackey" => Some(self.algorithms.mac.key_length()),
            "kdfkey" | "sigkey" | "pkekey" | "pke_sk" | "pke_pk" | "vk" | "group" | "DH"
            | "crh" => Some(KEY_LENGTH),
            "maclen" => Some(16),
            "signature" => Some(64),
            "tag" => Some(1),
            "counter" => Some(self.algorithms.counter.length()),
            _ => name.parse::<u16>().ok().map(usize::from),
        }
    }
}
