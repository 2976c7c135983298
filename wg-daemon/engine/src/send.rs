//! From the host to the network.
//!
//! A packet goes only to the peer that owns its destination (whitepaper, section 2). No lock
//! is held while it is sealed, so threads seal for one peer side by side.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::packet::segment::Frame;
use crate::packet::{ecn, icmp};
use crate::peer::{Direction, seal};
use crate::{Context, Device, DropReason, Problem, Route};

/// The kernel's default pace for its own ICMP errors.
const ICMP_INTERVAL: Duration = Duration::from_millis(1);
const ICMP_BURST: u32 = 50;

impl Device {
    /// Sends an IP packet to the peer that owns its destination. If there are no keys yet,
    /// the device keeps the packet and starts a handshake. It keeps a peer's last 128, and
    /// counts the others as [`DropReason::NoKeys`].
    ///
    /// An error only says why the packet was dropped. It has been counted, and the driver
    /// need do nothing.
    pub fn send(&self, packet: &[u8], cx: &mut Context) -> Result<(), DropReason> {
        let Some(frame) = Frame::plain(packet) else {
            return Err(self.dropped(DropReason::BadPacket, 1));
        };
        self.send_frame(frame, cx)
    }

    /// Does as [`send`](Self::send) for all of a frame's packets, with one lookup and one
    /// lock. It pads in place, where `send` copies a packet that needs padding.
    pub fn send_frame(&self, frame: Frame, cx: &mut Context) -> Result<(), DropReason> {
        let destination = frame.header().destination;
        let peer = self.config.read().allowed_ips.lookup(destination).cloned();
        let Some(peer) = peer else {
            return Err(self.refuse(&frame, DropReason::NoRoute, cx));
        };
        let mut locked = self.lock(&peer, cx);
        if !locked.is_running() {
            return Err(self.dropped(DropReason::NotRunning, frame.count()));
        }
        let Some(endpoint) = locked.endpoint() else {
            locked.note(Problem::NoEndpoint);
            drop(locked);
            return Err(self.refuse(&frame, DropReason::NoEndpoint, cx));
        };
        locked.check_for_loop(&frame, endpoint.remote)?;
        if locked.wants_to_observe(Direction::Sent) {
            locked.observe(Direction::Sent, frame.packet());
        }

        let traffic_class = ecn::encapsulate(frame.header().traffic_class);
        let mtu = self.mtu.load(Relaxed);
        let session = locked.sending_session();
        if session.is_some() && locked.is_backlogged(endpoint.remote) {
            return Err(self.dropped(DropReason::PeerBacklog, frame.count()));
        }
        let tickets = session
            .as_ref()
            .and_then(|keys| keys.reserve(frame.count()));
        let Some(mut tickets) = tickets else {
            locked.hold(frame, traffic_class, mtu);
            return Ok(());
        };
        locked.transport_sent(frame.count(), frame.padded_len(mtu));
        drop(locked);
        let route = Route::to_peer(&peer, endpoint, traffic_class);
        frame.emit(mtu, |padded| seal(tickets.next(), padded, &route, cx.out));
        Ok(())
    }

    /// Drops a frame and tells its sender at once, as a router would (whitepaper, section 3).
    fn refuse(&self, frame: &Frame, reason: DropReason, cx: &mut Context) -> DropReason {
        self.count_drops(reason, frame.count());
        let mut buffer = [0; icmp::MAX_LEN];
        let now = cx.now.instant;
        if let Some(error) = icmp::unreachable(frame.header(), frame.packet(), &mut buffer)
            && self.icmp_rate.lock().take(now, ICMP_INTERVAL, ICMP_BURST)
        {
            if reason == DropReason::NoRoute {
                self.unroutable.lock().note(frame.header().destination, now);
            }
            cx.out.inject(error);
        }
        reason
    }

    /// Counts dropped packets, and gives the reason back for the caller to return.
    pub(crate) fn dropped(&self, reason: DropReason, packets: usize) -> DropReason {
        self.count_drops(reason, packets);
        reason
    }
}
