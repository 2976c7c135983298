//! Writes replies.

use std::fmt::{self, Display, Write as _};
use std::io::{self, Write};

use zeroize::Zeroizing;

use crate::daemon::Interface;
use crate::platform::clock;
use wg_engine::DropReason;
use wg_engine::uapi::{Hex, write_configuration, write_peer};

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
        let ((port, mark), now) = (interface.port_and_mark(), clock::now().instant);
        write_configuration(device, port, mark, now, self).map_err(io::Error::other)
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
            self.line("public_key", Hex(peer.public_key.as_bytes()))?;
            write_peer(&peer, self).map_err(io::Error::other)?;
            for (problem, age) in peer.problems {
                let (name, age) = (problem.name(), age.as_secs());
                let detail = problem.detail().map(|detail| format!(",{detail}"));
                self.line(
                    "trouble",
                    format_args!("{name},{age}{}", detail.unwrap_or_default()),
                )?;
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

    fn line(&mut self, key: impl Display, value: impl Display) -> io::Result<()> {
        writeln!(self, "{key}={value}").map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(self.buffer.as_bytes())?;
        self.buffer.clear();
        Ok(())
    }
}

impl<W: Write> fmt::Write for Reply<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.buffer.push_str(text);
        if self.buffer.len() >= BUFFER_LEN {
            self.flush().map_err(|_| fmt::Error)?;
        }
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
