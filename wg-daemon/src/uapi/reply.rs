//! Writes a report as the reply to `get`, `stats` or `events`.
//!
//! The text goes through one buffer, which is erased afterwards. The buffer never moves,
//! which would leave a key behind.

use std::fmt::{self, Display, Write as _};
use std::io;

use tokio::io::{AsyncWrite, AsyncWriteExt};
use wg_engine::PeerReport;
use wg_engine::uapi::{Hex, write_peer, write_peer_with_keys};
use zeroize::Zeroizing;

use super::events::PeerEvent;
use super::report::Report;

const BUFFER_LEN: usize = 32 << 10;
/// Longer than the lines that are written between two looks at the buffer.
const SPARE_LEN: usize = 8 << 10;

pub struct Reply<W> {
    sink: W,
    buffer: Zeroizing<String>,
}

impl<W: AsyncWrite + Unpin> Reply<W> {
    pub fn new(sink: W) -> Self {
        Self {
            sink,
            buffer: Zeroizing::new(String::with_capacity(BUFFER_LEN + SPARE_LEN)),
        }
    }

    pub fn sink(&self) -> &W {
        &self.sink
    }

    /// The body of `get`.
    pub async fn configuration(
        &mut self,
        report: &Report,
        peers: impl Iterator<Item = PeerReport>,
    ) -> io::Result<()> {
        if let Some(key) = &report.private_key {
            self.line("private_key", Hex(&key.to_bytes()));
        }
        self.port_and_mark(report);
        for mut peer in peers {
            self.peer(&mut peer, write_peer_with_keys).await?;
        }
        Ok(())
    }

    /// The body of `stats`, which holds no secret.
    pub async fn statistics(
        &mut self,
        report: &Report,
        peers: impl Iterator<Item = PeerReport>,
    ) -> io::Result<()> {
        self.line("version", &report.version);
        if let Some(key) = report.public_key {
            self.line("own_public_key", Hex(key.as_bytes()));
        }
        self.port_and_mark(report);
        self.line("link_up", report.link_up);
        if let Some(namespace) = report.namespace {
            self.line("namespace", namespace);
        }
        self.line("cipher", &report.cipher);
        self.line("workers", report.workers);
        for (name, is_on) in &report.offloads {
            self.line(name, is_on);
        }
        self.line("changes", report.changes);
        self.line("handshakes", report.handshakes);
        self.line("live_indices", report.live_indices);
        for (reason, count) in &report.drops {
            self.line(format_args!("drop_{reason}"), count);
        }
        for stranger in &report.strangers {
            self.line("stranger", stranger);
        }
        for (destination, age) in &report.unroutable {
            self.line("no_route", format_args!("{},{destination}", age.as_secs()));
        }
        for mut peer in peers {
            self.line("public_key", Hex(peer.public_key.as_bytes()));
            self.peer(&mut peer, write_peer).await?;
            for (problem, age) in &peer.problems {
                let (name, age) = (problem.name(), age.as_secs());
                let detail = problem.detail().map(|detail| format!(",{detail}"));
                let detail = detail.unwrap_or_default();
                self.line("trouble", format_args!("{name},{age}{detail}"));
            }
        }
        Ok(())
    }

    /// The body of `events`.
    pub async fn events(&mut self, events: &[PeerEvent], lost: u64) -> io::Result<()> {
        self.line("lost_events", lost);
        for event in events {
            self.line("event", event);
            self.make_room().await?;
        }
        Ok(())
    }

    /// Ends the reply. `wg` expects a failure as a negative number.
    pub async fn finish(&mut self, errno: i32) -> io::Result<()> {
        self.line("errno", -errno);
        self.buffer.push('\n');
        self.flush().await
    }

    fn port_and_mark(&mut self, report: &Report) {
        if report.listen_port != 0 {
            self.line("listen_port", report.listen_port);
        }
        if report.fwmark != 0 {
            self.line("fwmark", report.fwmark);
        }
    }

    async fn peer(
        &mut self,
        peer: &mut PeerReport,
        write: fn(&PeerReport, &mut String) -> fmt::Result,
    ) -> io::Result<()> {
        // They come last, and may be far more than the buffer holds.
        let prefixes = std::mem::take(&mut peer.allowed_ips);
        write(peer, &mut self.buffer).map_err(io::Error::other)?;
        for prefix in prefixes {
            self.make_room().await?;
            self.line("allowed_ip", prefix);
        }
        self.make_room().await
    }

    fn line(&mut self, key: impl Display, value: impl Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.buffer, "{key}={value}");
    }

    async fn make_room(&mut self) -> io::Result<()> {
        if self.buffer.len() >= BUFFER_LEN {
            self.flush().await?;
            // A fast reader would otherwise keep the thread for megabytes at a time.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    async fn flush(&mut self) -> io::Result<()> {
        self.sink.write_all(self.buffer.as_bytes()).await?;
        self.buffer.clear();
        Ok(())
    }
}
