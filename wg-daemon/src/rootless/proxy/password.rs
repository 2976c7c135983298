//! The password that SOCKS and HTTP clients must give. Any user name goes with it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use blake2::{Blake2s256, Digest};
use zeroize::Zeroizing;

use crate::rootless::Error;

const VARIABLE: &str = "WG_PROXY_PASSWORD";
/// SOCKS cannot carry a longer one.
const MAX_LEN: usize = 255;

/// Only a hash is kept and compared, so the time that a check takes tells nothing.
#[derive(Clone, Copy, PartialEq)]
pub struct Password([u8; 32]);

impl Password {
    /// From the file if there is one, or else from the variable.
    pub fn find(file: Option<&Path>) -> Result<Option<Self>, Error> {
        let (source, password) = match (file, std::env::var_os(VARIABLE)) {
            (Some(path), _) => (path.display().to_string(), Self::read(path)),
            (None, Some(text)) if !text.is_empty() => {
                (VARIABLE.into(), Self::parse(text.as_encoded_bytes()))
            }
            (None, _) => return Ok(None),
        };
        password
            .map(Some)
            .map_err(|error| Error::Password(source, error))
    }

    fn read(path: &Path) -> io::Result<Self> {
        let mut text = Zeroizing::new(Vec::with_capacity(4 * MAX_LEN));
        File::open(path)?
            .take(2 * MAX_LEN as u64)
            .read_to_end(&mut text)?;
        Self::parse(&text)
    }

    /// What an editor or `echo` adds around a line is not part of it.
    fn parse(text: &[u8]) -> io::Result<Self> {
        let mut line = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        while let [rest @ .., b'\r' | b'\n'] = line {
            line = rest;
        }
        let fault = match line.len() {
            0 => "it is empty",
            _ if line.iter().any(u8::is_ascii_control) => "it must be one line of UTF-8 text",
            1..=MAX_LEN => return Ok(Self::of(line)),
            _ => "it is longer than the 255 bytes that SOCKS can carry",
        };
        Err(io::Error::other(fault))
    }

    pub fn of(text: &[u8]) -> Self {
        Self(Blake2s256::digest(text).into())
    }
}

#[test]
fn a_password_is_one_line_however_it_was_saved() {
    for saved in ["a b", "a b\n", "\u{feff}a b\r\n\r\n"] {
        assert!(Password::parse(saved.as_bytes()).unwrap() == Password::of(b"a b"));
    }
    for saved in ["", "\n", "user\npassword", "a\0b\0", &"a".repeat(256)] {
        assert!(Password::parse(saved.as_bytes()).is_err());
    }
}
