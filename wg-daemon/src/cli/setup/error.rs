//! Why a set-up command failed. Each message names the cause and the cure.

use std::path::PathBuf;

use ipnet::IpNet;

use crate::{config, manager, platform};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] config::Error),
    #[error(transparent)]
    Platform(#[from] platform::Error),
    #[error(transparent)]
    Manager(#[from] manager::Error),
    #[error("{0} exists already; choose another name, or remove it first")]
    FileExists(PathBuf),
    #[error("--nat translates only IPv4; give an IPv4 --address too")]
    NatWithoutIpv4,
    #[error("the file has no Address with room for peers; write one such as 10.8.0.1/24")]
    NoSubnet,
    #[error("every address in {0} is taken; remove a peer, or widen the Address")]
    SubnetFull(IpNet),
    #[error("a peer named {0:?} exists already; choose another name, or remove that peer first")]
    NameTaken(String),
    #[error("the file has that public key already, as a peer's or as the interface's own")]
    KeyTaken,
    #[error("no peer has the name or public key {0:?}; `wg-daemon peer list` shows them")]
    NoSuchPeer(String),
    #[error("{1} peers are named {0:?}; give the public key of the one to remove")]
    AmbiguousName(String, usize),
    #[error("the file does not say where clients find this server; give --endpoint HOST[:PORT]")]
    NoEndpoint,
    #[error(
        "the file has no PrivateKey and the interface is not up, so its public key is unknown; \
         raise it, or give --private-key-file"
    )]
    NoServerKey,
    #[error("standard input is not a private key: {0}")]
    NotAKey(String),
    #[error("the client's file is too long for a QR code; leave out --qr")]
    TooLongForQr,
}
