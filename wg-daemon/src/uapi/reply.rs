//! Writes replies.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use zeroize::Zeroizing;

use crate::daemon::Interface;
use crate::platform::clock;
use wg_engine::{DropReason, PeerReport, Trouble};

const BUFFER_LEN: usize = 32 << 10;
/// Longer than any line, so that the buffer never moves and leaves a key behind.
const LINE_ROOM: usize = 1 << 10;

pub struct Reply<W> {
    sink: W,
    buffer: Zeroizing<String>,
}

impl<W: Write> Reply<W> {
    pub fn new(sink: W) -> Self {
        Self {
            sink,
            buffer: Zeroizing::new(String::with_capacity(BUFFER_LEN + LINE_ROOM)),
        }
    }

    /// The body of `get`.
    pub fn configuration(&mut self, interface: &Interface) -> io::Result<()> {
        let device = &interface.datapath.device;
        if let Some(key) = device.private_key() {
            self.line("private_key", Hex(&key.to_bytes()))?;
        }
        self.port_and_mark(interface)?;
        for peer in device.peer_reports(clock::now().instant) {
            self.line("public_key", Hex(peer.key.as_bytes()))?;
            let key = peer.preshared_key.as_ref().map(|key| key.to_bytes());
            self.line("preshared_key", Hex(&key.unwrap_or_default()))?;
            self.line("protocol_version", 1)?;
            self.peer(&peer)?;
        }
        Ok(())
    }

    /// The body of `stats`, which holds no secret.
    pub fn statistics(&mut self, interface: &Interface) -> io::Result<()> {
        let datapath = interface.datapath;
        let device = &datapath.device;
        let now = clock::now().instant;
        let (gso, gro) = datapath
            .sockets()
            .map_or((false, false), |s| (s.gso, s.gro));
        self.line("version", env!("CARGO_PKG_VERSION"))?;
        if let Some(key) = device.public_key() {
            self.line("own_public_key", Hex(key.as_bytes()))?;
        }
        self.port_and_mark(interface)?;
        self.line("link_up", device.is_up())?;
        self.line("cipher", wg_glue::cipher_name())?;
        self.line("workers", datapath.workers())?;
        self.line("tun_offload", datapath.tun.has_offloads())?;
        self.line("tun_merge", datapath.is_merging())?;
        self.line("udp_gso", gso)?;
        self.line("udp_gro", gro)?;
        self.line("changes", interface.changes())?;
        self.line("handshakes", device.handshakes())?;
        self.line("live_indices", device.live_indices())?;
        for &reason in DropReason::ALL {
            self.line(format_args!("drop_{}", reason.name()), device.drops(reason))?;
        }
        for seen in device.strangers() {
            let age = (now - seen.last_seen).as_secs();
            let facts = format!("{age},{},{}", seen.attempts, seen.from);
            let stranger = match seen.key {
                Some(key) => format!("unknown-peer,{facts},{}", Hex(key.as_bytes())),
                None => format!("wrong-server-key,{facts}"),
            };
            self.line("stranger", stranger)?;
        }
        for peer in device.peer_reports(now) {
            self.line("public_key", Hex(peer.key.as_bytes()))?;
            self.peer(&peer)?;
            for (trouble, age) in peer.troubles {
                let age = age.as_secs();
                let trouble = match trouble {
                    Trouble::NoEndpoint => format!("no-endpoint,{age}"),
                    Trouble::NoResponse => format!("no-response,{age}"),
                    Trouble::WrongPresharedKey => format!("wrong-preshared-key,{age}"),
                    Trouble::StaleTimestamp => format!("stale-timestamp,{age}"),
                    Trouble::SourceNotAllowed(ip) => format!("source-not-allowed,{age},{ip}"),
                    Trouble::SendFailed(errno) => format!("send-failed,{age},{errno}"),
                };
                self.line("trouble", trouble)?;
            }
        }
        Ok(())
    }

    /// Ends the reply. `wg` expects a failure as a negative number.
    pub fn finish(&mut self, errno: i32) -> io::Result<()> {
        self.line("errno", -errno)?;
        self.buffer.push('\n');
        self.flush()
    }

    fn port_and_mark(&mut self, interface: &Interface) -> io::Result<()> {
        let (port, mark) = interface.port_and_mark();
        if port != 0 {
            self.line("listen_port", port)?;
        }
        if mark != 0 {
            self.line("fwmark", mark)?;
        }
        Ok(())
    }

    fn peer(&mut self, peer: &PeerReport) -> io::Result<()> {
        if let Some(endpoint) = peer.endpoint {
            self.line("endpoint", endpoint)?;
        }
        let handshake = peer.last_handshake.unwrap_or_default();
        self.line("last_handshake_time_sec", handshake.as_secs())?;
        self.line("last_handshake_time_nsec", handshake.subsec_nanos())?;
        self.line("tx_bytes", peer.tx_bytes)?;
        self.line("rx_bytes", peer.rx_bytes)?;
        self.line("persistent_keepalive_interval", peer.keepalive_seconds)?;
        if !peer.name.is_empty() {
            self.line("name", &peer.name)?;
        }
        let mut prefixes = peer.allowed_ips.iter();
        prefixes.try_for_each(|prefix| self.line("allowed_ip", prefix))
    }

    fn line(&mut self, key: impl Display, value: impl Display) -> io::Result<()> {
        writeln!(self.buffer, "{key}={value}").map_err(io::Error::other)?;
        if self.buffer.len() >= BUFFER_LEN {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(self.buffer.as_bytes())?;
        self.buffer.clear();
        Ok(())
    }
}

/// The whole reply to `stats`, for a reader inside the daemon.
pub fn statistics(interface: &Interface) -> io::Result<Vec<u8>> {
    let mut reply = Reply::new(Vec::new());
    reply.statistics(interface)?;
    reply.finish(0)?;
    Ok(reply.sink)
}

/// A key in hexadecimal, encoded in constant time.
pub struct Hex<'a>(pub &'a [u8; 32]);

impl Display for Hex<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut digits = Zeroizing::new([0; 64]);
        f.write_str(base16ct::lower::encode_str(self.0, &mut *digits).map_err(|_| fmt::Error)?)
    }
}
