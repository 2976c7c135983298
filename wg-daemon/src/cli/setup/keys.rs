//! `wg-daemon key`, and new keys for the other set-up commands.

use std::io;

use wg_engine::{Entropy, PresharedKey, PrivateKey};
use zeroize::Zeroizing;

use super::{Error, print_secret};
use crate::config::{self, show_key};
use crate::platform::OsEntropy;

#[derive(clap::Subcommand)]
pub enum KeyCommand {
    /// Print a new private key
    New,
    /// Print the public key of the private key on standard input
    Public,
    /// Print a new preshared key
    Psk,
}

impl KeyCommand {
    pub fn run(self) -> Result<(), Error> {
        let key = match self {
            Self::New => new_private_key().to_bytes(),
            Self::Psk => new_preshared_key().to_bytes(),
            Self::Public => {
                let private = config::read_private_key(io::stdin()).map_err(Error::NotAKey)?;
                Zeroizing::new(*private.public_key().as_bytes())
            }
        };
        print_secret(Zeroizing::new(show_key(&key)).as_bytes())?;
        print_secret(b"\n")
    }
}

pub fn new_private_key() -> PrivateKey {
    PrivateKey::from_bytes(&random_bytes())
}

pub fn new_preshared_key() -> PresharedKey {
    PresharedKey::from_bytes(&random_bytes())
}

fn random_bytes() -> Zeroizing<[u8; 32]> {
    let mut bytes = Zeroizing::new([0; 32]);
    OsEntropy.fill(&mut *bytes);
    bytes
}
