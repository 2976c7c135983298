//! Writes the lines of the reply to a `get`. The caller's buffer receives secret keys.

use std::fmt::{self, Display, Write};

use zeroize::Zeroizing;

use crate::{Device, Instant, PeerReport};

/// Writes the device's keys and all of its peers. The driver supplies the port and the mark,
/// which are left out if they are zero.
pub fn write_configuration(
    device: &Device,
    listen_port: u16,
    fwmark: u32,
    now: Instant,
    out: &mut impl Write,
) -> fmt::Result {
    if let Some(key) = device.private_key() {
        writeln!(out, "private_key={}", Hex(&key.to_bytes()))?;
    }
    if listen_port != 0 {
        writeln!(out, "listen_port={listen_port}")?;
    }
    if fwmark != 0 {
        writeln!(out, "fwmark={fwmark}")?;
    }
    let mut peers = device.peer_reports(now);
    peers.try_for_each(|peer| write_peer_with_keys(&peer, out))
}

/// Writes one peer's part of [`write_configuration`], for a driver that streams its reply.
pub fn write_peer_with_keys(peer: &PeerReport, out: &mut impl Write) -> fmt::Result {
    writeln!(out, "public_key={}", Hex(peer.public_key.as_bytes()))?;
    let key = peer.preshared_key.as_ref().map(|key| key.to_bytes());
    writeln!(out, "preshared_key={}", Hex(&key.unwrap_or_default()))?;
    writeln!(out, "protocol_version=1")?;
    write_lines(peer, !peer.name_is_private, out)
}

/// Writes a peer's lines other than its keys, with its name even if that is private.
pub fn write_peer(peer: &PeerReport, out: &mut impl Write) -> fmt::Result {
    write_lines(peer, true, out)
}

fn write_lines(peer: &PeerReport, with_name: bool, out: &mut impl Write) -> fmt::Result {
    let mut line = |key, value: &dyn Display| writeln!(out, "{key}={value}");
    if let Some(endpoint) = &peer.endpoint {
        line("endpoint", endpoint)?;
    }
    let handshake = peer.last_handshake.unwrap_or_default();
    line("last_handshake_time_sec", &handshake.as_secs())?;
    line("last_handshake_time_nsec", &handshake.subsec_nanos())?;
    line("tx_bytes", &peer.tx_bytes)?;
    line("rx_bytes", &peer.rx_bytes)?;
    line("persistent_keepalive_interval", &peer.keepalive_seconds)?;
    if with_name && !peer.name.is_empty() {
        line("name", &peer.name)?;
    }
    let mut prefixes = peer.allowed_ips.iter();
    prefixes.try_for_each(|prefix| line("allowed_ip", prefix))
}

/// Displays a key as 64 hexadecimal digits.
pub struct Hex<'a>(pub &'a [u8; 32]);

impl Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = Zeroizing::new([0; 64]);
        f.write_str(base16ct::lower::encode_str(self.0, &mut *digits).map_err(|_| fmt::Error)?)
    }
}
