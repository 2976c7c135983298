//! Which handshake messages get the cost of a Diffie-Hellman (whitepaper, section 5.3).
//!
//! The data path does only the two MAC checks and queues the message. Under
//! load, messages without a cookie go to a second queue, to be answered with
//! one, so a flood cannot crowd out those that have one. Both queues have a bound.

use std::collections::{HashMap, VecDeque};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arrayvec::ArrayVec;
use wg_glue::{COOKIE_REPLY_LEN, CookieSecret, Header, INITIATION_LEN, Identity, Reject};

use crate::config::Config;
use crate::limits::{
    COOKIE_SECRET_LIFETIME, MAX_QUEUED_HANDSHAKES, UNDER_LOAD_DEPTH, UNDER_LOAD_LINGER,
};
use crate::rate_limit::{SourceLimiter, network_of};
use crate::{Context, Device, DropReason, Endpoint, Instant, Route};

/// Once the cookie queue is half full, the places that one source may take in it.
const FAIR_SHARE: usize = 8;

#[derive(Default)]
pub(crate) struct Admission {
    admitted: VecDeque<Queued>,
    cookieless: VecDeque<Queued>,
    cookieless_by_source: HashMap<IpAddr, usize>,
    under_load_until: Instant,
    secret: Option<(Arc<CookieSecret>, Instant)>,
    limiter: SourceLimiter,
}

struct Queued {
    message: ArrayVec<u8, INITIATION_LEN>,
    from: Endpoint,
}

impl Device {
    /// Queues an initiation or a response.
    pub(crate) fn admit(
        &self,
        message: &[u8],
        from: Endpoint,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let config = self.config.read();
        let identity = config.identity.as_ref().ok_or(DropReason::NotRunning)?;
        if let Err(reject) = identity.check_mac1(message) {
            if Header::parse(message) == Some(Header::Initiation) {
                self.strangers
                    .lock()
                    .note(None, from.remote, cx.now.instant);
            }
            return Err(reject.into());
        }
        let queued = Queued {
            message: message.try_into().map_err(|_| DropReason::Malformed)?,
            from,
        };
        let mut admission = self.admission.lock();
        let was_idle = admission.admitted.is_empty() && admission.cookieless.is_empty();
        admission.push(identity, queued, cx)?;
        if was_idle {
            cx.out.wake();
        }
        Ok(())
    }

    /// Handles one message from each queue. Returns whether there was any.
    pub(crate) fn serve_handshake_queue(&self, cx: &mut Context) -> bool {
        let config = self.config.read();
        let identity = config.identity.as_ref().filter(|_| self.is_up());
        let (admitted, cookieless) = self.admission.lock().pop();
        if let Some(queued) = &cookieless {
            self.count_drops(DropReason::CookieRequired, 1);
            if let Some(identity) = identity {
                self.send_cookie(identity, queued, cx);
            }
        }
        if let Some(Queued { message, from }) = &admitted {
            let result = match (identity, Header::parse(message)) {
                (None, _) => Err(DropReason::NotRunning),
                (Some(identity), Some(Header::Response { receiver })) => {
                    self.receive_response(&config, identity, receiver, message, *from, cx)
                }
                (Some(identity), _) => {
                    self.receive_initiation(&config, identity, message, *from, cx)
                }
            };
            if let Err(reason) = result {
                self.count_drops(reason, 1);
            }
        }
        admitted.is_some() || cookieless.is_some()
    }

    fn receive_initiation(
        &self,
        config: &Config,
        identity: &Identity,
        message: &[u8],
        from: Endpoint,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let received = identity.receive_initiation(message, |key| {
            self.lock(config.peers.get(key)?, cx).remote(identity)
        });
        if let Err(Reject::UnknownPeer(key)) = received {
            let mut strangers = self.strangers.lock();
            strangers.note(Some(key), from.remote, cx.now.instant);
        }
        let received = received?;
        let peer = config.peers.get(&received.peer());
        let peer = peer.ok_or(DropReason::UnknownPeer)?;
        self.lock(peer, cx)
            .respond(received, from, config.peers.len() == 1)
    }

    fn receive_response(
        &self,
        config: &Config,
        identity: &Identity,
        index: u32,
        message: &[u8],
        from: Endpoint,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let peer = self.indices.peer(index).ok_or(DropReason::UnknownIndex)?;
        let mut peer = self.lock(&peer, cx);
        peer.receive_response(identity, index, message, from, config.peers.len() == 1)
    }

    /// Whitepaper, section 5.4.7.
    fn send_cookie(&self, identity: &Identity, queued: &Queued, cx: &mut Context) {
        let mut reply = [0; COOKIE_REPLY_LEN];
        let source = source_bytes(queued.from.remote);
        // The reply is made outside the lock, which a flood takes for every datagram.
        let secret = Arc::clone(self.admission.lock().secret(cx));
        let made = identity.cookie_reply(&secret, &queued.message, &source, cx.rng, &mut reply);
        if made.is_ok() {
            let route = Route {
                endpoint: queued.from,
                traffic_class: 0,
                peer: None,
            };
            cx.out.datagram(&route, reply.len()).copy_from_slice(&reply);
        }
    }
}

impl Admission {
    fn push(
        &mut self,
        identity: &Identity,
        queued: Queued,
        cx: &mut Context,
    ) -> Result<(), DropReason> {
        let now = cx.now.instant;
        if self.admitted.len().max(self.cookieless.len()) >= UNDER_LOAD_DEPTH {
            self.under_load_until = now + UNDER_LOAD_LINGER;
        }
        if now < self.under_load_until {
            let remote = queued.from.remote;
            let source = source_bytes(remote);
            let checked = identity.check_mac2(self.secret(cx), &queued.message, &source);
            if checked.is_err() {
                return self.push_cookieless(queued);
            }
            if !self.limiter.allow(remote.ip(), now) {
                return Err(DropReason::RateLimited);
            }
        }
        if self.admitted.len() >= MAX_QUEUED_HANDSHAKES {
            return Err(DropReason::HandshakeQueueFull);
        }
        self.admitted.push_back(queued);
        Ok(())
    }

    fn push_cookieless(&mut self, queued: Queued) -> Result<(), DropReason> {
        let source = network_of(queued.from.remote.ip());
        let share = self.cookieless_by_source.get(&source).map_or(0, |n| *n);
        let limit = if share < FAIR_SHARE {
            MAX_QUEUED_HANDSHAKES
        } else {
            MAX_QUEUED_HANDSHAKES / 2
        };
        if self.cookieless.len() >= limit {
            return Err(DropReason::HandshakeQueueFull);
        }
        self.cookieless_by_source.insert(source, share + 1);
        self.cookieless.push_back(queued);
        Ok(())
    }

    fn pop(&mut self) -> (Option<Queued>, Option<Queued>) {
        let cookieless = self.cookieless.pop_front();
        if let Some(queued) = &cookieless {
            let source = network_of(queued.from.remote.ip());
            if let Some(share @ 2..) = self.cookieless_by_source.remove(&source) {
                self.cookieless_by_source.insert(source, share - 1);
            }
        }
        (self.admitted.pop_front(), cookieless)
    }

    fn secret(&mut self, cx: &mut Context) -> &Arc<CookieSecret> {
        let now = cx.now.instant;
        self.secret.take_if(|(_, expiry)| now >= *expiry);
        let generate = || {
            (
                CookieSecret::generate(cx.rng).into(),
                now + COOKIE_SECRET_LIFETIME,
            )
        };
        &self.secret.get_or_insert_with(generate).0
    }
}

/// What a cookie is bound to: the address and the port.
fn source_bytes(source: SocketAddr) -> ArrayVec<u8, 18> {
    let mut bytes = ArrayVec::new();
    match source.ip() {
        IpAddr::V4(ip) => bytes.extend(ip.octets()),
        IpAddr::V6(ip) => bytes.extend(ip.octets()),
    }
    bytes.extend(source.port().to_be_bytes());
    bytes
}
