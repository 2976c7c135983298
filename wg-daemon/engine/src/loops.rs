//! Routing loops. Each pass through a tunnel gives a packet a new hop limit, so
//! nothing else would end one.

use std::net::SocketAddr;
use std::sync::atomic::Ordering::Relaxed;

use wg_glue::Header;

use super::DropReason;
use super::peer::LockedPeer;
use crate::packet::segment::Frame;

impl LockedPeer<'_, '_> {
    /// Whether a frame for this peer, which is at `remote`, is to go no further.
    /// If so, it has been counted.
    pub fn drops_as_loop(&mut self, frame: &Frame, remote: SocketAddr) -> bool {
        let (header, packet) = (frame.header(), frame.packet());
        let Some(payload) = header.udp_payload(packet) else {
            return false;
        };
        let (port, counters) = (self.device.listen_port.load(Relaxed), &self.device.counters);
        if header.is_udp_between(packet, port, remote) && self.is_our_message(payload) {
            if counters.add_drops(DropReason::RoutingLoop, frame.count()) {
                log::error!(
                    "datagrams for {self} are routed back into this interface; if a reload \
                     cleared the mark of a full tunnel, put FwMark in the configuration file, \
                     otherwise add a route to {} outside the tunnel",
                    remote.ip()
                );
            }
            return true;
        }

        // Two tunnels routed through each other wrap the same packet for ever, and
        // breed by fragmenting it. Neither can see that, but neither is ever answered.
        let suspect = self.state.timers.silent
            && matches!(Header::parse(payload), Some(Header::Transport { .. }));
        if suspect {
            counters.add_drops(DropReason::SuspectedLoop, frame.count());
            self.state.timers.keys_wanted(self.cx.now.instant);
        }
        suspect
    }

    /// Addresses and ports alone do not tell: a host behind us may be a client of
    /// the same server, from the same port.
    fn is_our_message(&self, payload: &[u8]) -> bool {
        match Header::parse(payload) {
            Some(Header::Transport { receiver }) => {
                let keypair = self.state.keys.for_sending(self.now());
                keypair.is_some_and(|keypair| keypair.session.peer_index() == receiver)
            }
            Some(_) => payload.starts_with(&self.state.handshake.last_start),
            None => false,
        }
    }
}
