//! Writes a configuration back to its file.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, absolute};

use zeroize::Zeroizing;

use super::{Config, PeerConfig, Table, comments, show_key};
use crate::platform::files;

/// Replaces the file, or the one that it links to, in a single step.
pub fn save(config: &Config, path: &Path) -> io::Result<()> {
    let text = config.to_text();
    files::replace(&path.canonicalize().or_else(|_| absolute(path))?, &text)
}

impl Config {
    /// The file that says this, and no more.
    pub fn to_text(&self) -> Zeroizing<Vec<u8>> {
        to_bytes(|out| render(self, out))
    }
}

/// Renders twice, first only to learn the length: a buffer that grew would leave keys behind.
pub(super) fn to_bytes(render: impl Fn(&mut dyn Write) -> io::Result<()>) -> Zeroizing<Vec<u8>> {
    let mut length = Length(0);
    render(&mut length).expect("counting cannot fail");
    let mut bytes = Zeroizing::new(Vec::with_capacity(length.0));
    render(&mut *bytes).expect("writing to memory cannot fail");
    bytes
}

pub(super) fn render(config: &Config, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "[Interface]")?;
    lines(
        out,
        &format!("# {}", comments::PUBLIC_ENDPOINT),
        &config.public_endpoint,
    )?;
    let key = config.private_key.as_ref().map(|k| secret(k.to_bytes()));
    lines(out, "PrivateKey", key.as_deref())?;
    lines(out, "ListenPort", config.listen_port)?;
    lines(out, "FwMark", config.fwmark.map(|m| format!("{m:#x}")))?;
    lines(out, "Address", &config.addresses)?;
    lines(
        out,
        "DNS",
        config.dns.servers.iter().chain(&config.dns.search),
    )?;
    lines(out, "MTU", config.mtu)?;
    match config.table {
        Table::Auto => {}
        Table::Off => lines(out, "Table", ["off"])?,
        Table::Number(number) => lines(out, "Table", [number])?,
    }
    lines(out, "SaveConfig", config.save.then_some(true))?;
    lines(out, "PreUp", &config.hooks.pre_up)?;
    lines(out, "PostUp", &config.hooks.post_up)?;
    lines(out, "PreDown", &config.hooks.pre_down)?;
    lines(out, "PostDown", &config.hooks.post_down)?;
    config
        .peers
        .iter()
        .try_for_each(|peer| render_peer(peer, out))
}

pub(super) fn render_peer(peer: &PeerConfig, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "\n[Peer]")?;
    lines(out, "# Name", Some(&peer.name).filter(|n| !n.is_empty()))?;
    lines(out, "PublicKey", [show_key(peer.key.as_bytes())])?;
    let key = peer.preshared_key.as_ref().map(|k| secret(k.to_bytes()));
    lines(out, "PresharedKey", key.as_deref())?;
    let nets: Vec<_> = peer.allowed_ips.iter().map(ToString::to_string).collect();
    lines(
        out,
        "AllowedIPs",
        (!nets.is_empty()).then(|| nets.join(", ")),
    )?;
    lines(out, "Endpoint", &peer.endpoint)?;
    let keepalive = Some(peer.keepalive_seconds).filter(|seconds| *seconds != 0);
    lines(out, "PersistentKeepalive", keepalive)?;
    Ok(())
}

fn secret(key: Zeroizing<[u8; 32]>) -> Zeroizing<String> {
    Zeroizing::new(show_key(&key))
}

fn lines(
    out: &mut dyn Write,
    key: &str,
    values: impl IntoIterator<Item: Display>,
) -> io::Result<()> {
    let mut values = values.into_iter();
    values.try_for_each(|value| writeln!(out, "{key} = {value}"))
}

/// Counts what is written to it.
struct Length(usize);

impl Write for Length {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0 += bytes.len();
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
