//! Which handshake messages get the cost of a Diffie-Hellman (whitepaper, section 5.3).
//!
//! The data path does only the two MAC checks and queues the message. Under
//! load, messages without a cookie go to a queue of their own, to be answered with
//! one, so a flood cannot crowd out those that have one.
//!
//! The first response to each of our initiations needs no cookie. It names a random index, so
//! nobody off the path can forge it, and its cost is bounded by our own initiations.

mod queues;

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arrayvec::ArrayVec;
use wg_glue::{COOKIE_REPLY_LEN, CookieSecret, Header, Identity, Reject};

use crate::config::Config;
use crate::limits::{COOKIE_SECRET_LIFETIME, MAX_QUEUED_HANDSHAKES};
use crate::rate_limit::SourceLimiter;
use crate::{Context, Device, DropReason, Endpoint, Instant, Route};
use queues::{Queued, Queues};

#[derive(Default)]
pub(crate) struct Admission {
    queues: Queues,
    secret: Option<(Arc<CookieSecret>, Instant)>,
    limiter: SourceLimiter,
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
        let identity = config.identity.as_deref().ok_or(DropReason::NotRunning)?;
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
            since: cx.now.instant,
        };
        let is_expected = self.claim_response(message, cx);
        let mut admission = self.admission.lock();
        let was_idle = admission.queues.is_empty();
        if is_expected {
            let expected = &mut admission.queues.expected;
            expected.push(queued, MAX_QUEUED_HANDSHAKES)?;
        } else {
            admission.push(identity, queued, cx)?;
        }
        if was_idle {
            cx.out.wake();
        }
        Ok(())
    }

    /// Whether `message` is the first response to an initiation of ours.
    fn claim_response(&self, message: &[u8], cx: &mut Context) -> bool {
        let Some(Header::Response { receiver }) = Header::parse(message) else {
            return false;
        };
        let peer = self.indices.peer(receiver);
        peer.is_some_and(|peer| self.lock(&peer, cx).claim_response(receiver))
    }

    /// Whether responses that we asked for are waiting.
    pub(crate) fn has_expected_responses(&self) -> bool {
        self.admission.lock().queues.expected.len() > 0
    }

    /// Handles one message from each queue. Returns whether there was any.
    pub(crate) fn serve_handshake_queues(&self, cx: &mut Context) -> bool {
        let config = self.config.read();
        let identity = config.identity.as_deref().filter(|_| self.is_up());
        let now = cx.now.instant;
        let (expected, admitted, cookieless) = {
            let queues = &mut self.admission.lock().queues;
            self.count_drops(DropReason::HandshakeQueueFull, queues.drop_abandoned(now));
            let (expected, admitted) = (queues.expected.pop(), queues.admitted.pop());
            (expected, admitted, queues.cookieless.pop())
        };
        if let Some(queued) = &cookieless {
            self.count_drops(DropReason::CookieRequired, 1);
            if let Some(identity) = identity {
                self.send_cookie(identity, queued, cx);
            }
        }
        let mut serve = |Queued { message, from, .. }: &Queued| {
            let result = match (identity, Header::parse(message)) {
                (None, _) => Err(DropReason::NotRunning),
                (Some(identity), Some(Header::Response { receiver })) => {
                    self.receive_response(&config, identity, receiver, message, *from, cx)
                }
                (Some(identity), _) => {
                    self.receive_initiation(&config, identity, message, *from, cx)
                }
            };
            result.map_err(|reason| self.dropped(reason, 1)).is_ok()
        };
        if let Some(queued) = &expected {
            serve(queued);
        }
        if let Some(succeeded) = admitted.as_ref().map(serve) {
            self.admission.lock().queues.note_outcome(succeeded, now);
        }
        expected.is_some() || admitted.is_some() || cookieless.is_some()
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
        if self.queues.is_under_load(&queued) {
            let remote = queued.from.remote;
            let source = source_bytes(remote);
            let checked = identity.check_mac2(self.secret(cx), &queued.message, &source);
            if checked.is_err() {
                return self.queues.push_cookieless(queued);
            }
            if !self.limiter.allow(remote.ip(), now) {
                return Err(DropReason::RateLimited);
            }
        }
        self.queues.admitted.push(queued, MAX_QUEUED_HANDSHAKES)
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
