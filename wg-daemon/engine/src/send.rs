//! From the TUN device to the network.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use wg_glue::{REKEY_AFTER_MESSAGES, Session, TRANSPORT_OVERHEAD, Ticket};

use super::keys::Role;
use super::limits::REKEY_AFTER_TIME;
use super::peer::LockedPeer;
use super::{Context, Device, DropReason, Output, Route, Trouble};
use crate::packet::segment::Frame;
use crate::packet::{ecn, icmp};

/// The kernel's default pace for its own ICMP errors.
const ICMP_INTERVAL: Duration = Duration::from_millis(1);
const ICMP_BURST: u32 = 50;

impl Device {
    /// Sends a frame's packets to the peer that owns their destination, or holds
    /// them until there are keys. One lookup and one reservation serve the whole
    /// frame, and no lock is held while `cx.out` is given datagrams.
    pub fn send(&self, frame: Frame, cx: &mut Context) {
        let destination = frame.header().destination;
        let peer = self.config.read().allowed_ips.lookup(destination).cloned();
        let Some(peer) = peer else {
            return self.refuse(&frame, DropReason::NoRoute, cx);
        };
        let mut locked = self.lock(&peer, cx);
        if !locked.is_running() {
            return self.count_drops(DropReason::NotRunning, frame.count());
        }
        let traffic_class = ecn::encapsulate(frame.header().traffic_class);
        let Some(route) = locked.state.route(&peer, traffic_class) else {
            locked.note(Trouble::NoEndpoint);
            drop(locked);
            return self.refuse(&frame, DropReason::NoEndpoint, cx);
        };
        if locked.drops_as_loop(&frame, route.endpoint.remote) {
            return;
        }

        let mtu = self.mtu.load(Relaxed);
        let session = locked.sending_session();
        let Some(mut tickets) = session
            .as_ref()
            .and_then(|keys| keys.reserve(frame.count()))
        else {
            return locked.hold(frame, traffic_class, mtu);
        };
        locked.transport_sent(frame.count(), frame.padded_len(mtu));
        drop(locked);
        frame.emit(mtu, |padded| seal(tickets.next(), padded, &route, cx.out));
    }

    /// Drops a frame and tells its sender at once, as a router would.
    fn refuse(&self, frame: &Frame, reason: DropReason, cx: &mut Context) {
        self.count_drops(reason, frame.count());
        let mut buffer = [0; icmp::MAX_LEN];
        let now = cx.now.instant;
        if let Some(error) = icmp::unreachable(frame.header(), frame.packet(), &mut buffer)
            && self.icmp_rate.lock().take(now, ICMP_INTERVAL, ICMP_BURST)
        {
            cx.out.inject(error);
        }
    }
}

impl LockedPeer<'_, '_> {
    /// The keys to send with. Asks for new ones if these are missing or getting old.
    fn sending_session(&mut self) -> Option<Arc<Session>> {
        let now = self.now();
        let state = &mut *self.state;
        // The jitter keeps two ends that both initiated from crossing again.
        let rekey_age = REKEY_AFTER_TIME + state.timers.jitter();
        let keypair = state.keys.for_sending(now);
        if keypair.is_none_or(|keypair| {
            keypair.session.sent() >= REKEY_AFTER_MESSAGES
                || keypair.role == Role::Initiator && now >= keypair.born + rekey_age
        }) {
            state.timers.keys_wanted(now);
        }
        keypair.map(|keypair| Arc::clone(&keypair.session))
    }

    fn hold(&mut self, frame: Frame, traffic_class: u8, mtu: usize) {
        frame.emit(mtu, |padded| {
            let budget = &self.device.held_bytes;
            let dropped = self.state.held.push(padded, traffic_class, budget);
            self.device.count_drops(DropReason::NoKeys, dropped);
        });
    }

    /// Sends what waited for keys, ahead of any newer packet.
    pub fn send_held(&mut self) {
        for packet in self.state.held.take(&self.device.held_bytes) {
            if !self.send_one(&packet.padded, packet.traffic_class) {
                self.device.count_drops(DropReason::NoKeys, 1);
            }
        }
        self.cx.out.flush();
    }

    /// Without keys this starts a handshake, which ends in a keepalive of its own.
    pub fn send_keepalive(&mut self) {
        self.send_one(&[], 0);
    }

    fn send_one(&mut self, padded: &[u8], traffic_class: u8) -> bool {
        let session = self.sending_session();
        let tickets = session.as_ref().and_then(|session| session.reserve(1));
        let (Some(mut tickets), Some(route)) =
            (tickets, self.state.route(self.peer, traffic_class))
        else {
            return false;
        };
        self.transport_sent(1, padded.len());
        seal(tickets.next(), padded, &route, self.cx.out);
        true
    }

    fn transport_sent(&mut self, messages: usize, padded_len: usize) {
        let now = self.now();
        self.state.tx_bytes += (padded_len + messages * TRANSPORT_OVERHEAD) as u64;
        self.state.timers.message_sent(now);
        if padded_len > 0 {
            self.state.timers.data_sent(now);
        }
    }
}

fn seal(ticket: Option<Ticket>, padded: &[u8], route: &Route, out: &mut dyn Output) {
    let ticket = ticket.expect("a ticket was reserved for each packet");
    let datagram = out.datagram(route, padded.len() + TRANSPORT_OVERHEAD);
    let sealed = ticket.seal(padded, datagram);
    sealed.expect("the datagram was sized for its packet");
}
