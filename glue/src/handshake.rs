//! The states of a handshake. Each step consumes the state before it.

#![expect(
    clippy::result_large_err,
    reason = "a failure hands the state back, and a box would let forgeries cause allocation"
)]

use std::sync::Arc;

use owl_generated::runtime::Output;
use owl_generated::{
    AwaitingResponse, ClaimResult, ConfirmResult, Request, RequestResult, ResponseResult,
    initiator, responder,
};

use crate::identity::Fingerprint;
use crate::transport::check_header;
use crate::{
    Cookie, Entropy, INITIATION_LEN, Identity, Opened, PublicKey, RESPONSE_LEN, Reject, Remote,
    SentMac, Session, Timestamp,
};

impl Identity {
    /// Starts a handshake under a new ephemeral key. The peer will address its
    /// messages to `index`.
    pub fn initiate(
        &self,
        remote: &Remote,
        index: u32,
        timestamp: Timestamp,
        cookie: Option<&Cookie>,
        rng: &mut dyn Entropy,
        out: &mut [u8; INITIATION_LEN],
    ) -> Result<(InitiationSent, SentMac), Reject> {
        let state = initiator::initiate(
            &self.public,
            remote.peer_of(self)?,
            &index.to_le_bytes(),
            &timestamp.0,
            cookie.map(|cookie| &cookie.0),
            rng,
            &mut Output::new(out),
        )
        .map_err(Reject::halted)?;
        let mac = SentMac(*state.awaiting_mac1());
        let sent = InitiationSent {
            state: Some(state),
            ends: (self.fingerprint.clone(), remote.key()),
        };
        Ok((sent, mac))
    }

    /// Authenticates an initiation. `lookup` is called at most once, with the static
    /// key that the initiation claims; a peer with any other key counts as none.
    pub fn receive_initiation(
        &self,
        datagram: &[u8],
        mut lookup: impl FnMut(&PublicKey) -> Option<Arc<Remote>>,
    ) -> Result<InitiationReceived, Reject> {
        let claim = match responder::receive_initiation(&self.public, &self.static_key, datagram)
            .map_err(Reject::halted)?
        {
            ClaimResult::Claimed(claim) => claim,
            ClaimResult::ClaimRefused(reason) => return Err(Reject::refused(reason)),
        };
        let peer = PublicKey::from_bytes(*claim.claimed_key());
        let remote = lookup(&peer).ok_or(Reject::UnknownPeer(peer))?;
        match responder::authenticate(remote.peer_of(self)?, &claim) {
            RequestResult::Requested(request) => Ok(InitiationReceived {
                request,
                peer,
                remote,
            }),
            RequestResult::OtherPeer => Err(Reject::UnknownPeer(peer)),
            RequestResult::RequestRefused(reason) => Err(Reject::refused(reason)),
        }
    }
}

/// The initiator, waiting for a response.
pub struct InitiationSent {
    /// The generated routine empties this when it succeeds.
    state: Option<AwaitingResponse>,
    /// Who began the handshake, and with whom.
    ends: (Fingerprint, PublicKey),
}

impl InitiationSent {
    /// Completes the handshake, with `remote`'s preshared key. A failure hands the
    /// state back, so that a forged response does not cost the handshake.
    ///
    /// The public keys must be those that began it, or the peer is unknown.
    pub fn receive_response(
        mut self,
        identity: &Identity,
        remote: &Remote,
        datagram: &[u8],
    ) -> Result<Session, (Self, Reject)> {
        let has_same_ends = self.ends.0 == identity.fingerprint && self.ends.1 == remote.key();
        let Some(peer) = remote.peer_of(identity).ok().filter(|_| has_same_ends) else {
            return Err((self, Reject::UnknownPeer(remote.key())));
        };
        match initiator::receive_response(
            &identity.public,
            peer,
            &mut self.state,
            &identity.static_key,
            datagram,
        ) {
            Ok(ResponseResult::Established(keys)) => Ok(Session(keys)),
            Ok(ResponseResult::ResponseRefused(reason)) => Err((self, Reject::refused(reason))),
            Err(fault) => Err((self, Reject::halted(fault))),
        }
    }
}

/// The responder, holding an authentic initiation that may yet be a replay.
pub struct InitiationReceived {
    request: Request,
    peer: PublicKey,
    remote: Arc<Remote>,
}

impl InitiationReceived {
    /// Who made the initiation.
    pub fn peer(&self) -> PublicKey {
        self.peer
    }

    /// When the peer made it. Respond only if the peer's
    /// [`LatestTimestamp`](crate::LatestTimestamp) accepts this.
    pub fn timestamp(&self) -> Timestamp {
        Timestamp(*self.request.request_timestamp())
    }

    /// Answers the peer that `lookup` gave, under a new ephemeral key. The peer will
    /// address its messages to `index`.
    pub fn respond(
        self,
        index: u32,
        cookie: Option<&Cookie>,
        rng: &mut dyn Entropy,
        out: &mut [u8; RESPONSE_LEN],
    ) -> Result<(Unconfirmed, SentMac), Reject> {
        let state = responder::respond(
            &self.remote.peer,
            &self.request,
            &index.to_le_bytes(),
            cookie.map(|cookie| &cookie.0),
            rng,
            &mut Output::new(out),
        )
        .map_err(Reject::halted)?;
        let mac = SentMac(*state.unconfirmed_mac1());
        Ok((Unconfirmed(Some(state)), mac))
    }
}

/// The responder before the first transport message. It has no way to send.
pub struct Unconfirmed(Option<owl_generated::Unconfirmed>);

impl Unconfirmed {
    /// Opens the first transport message as [`Session::open`] would, which shows that
    /// the initiator holds the same keys. A failure hands the state back.
    pub fn confirm(
        mut self,
        datagram: &[u8],
        out: &mut [u8],
    ) -> Result<(Session, Opened), (Self, Reject)> {
        if let Err(reason) = check_header(datagram) {
            return Err((self, reason));
        }
        match responder::confirm(&mut self.0, datagram, out) {
            Ok(ConfirmResult::Confirmed(confirmation)) => Ok((
                Session(confirmation.confirmed_session),
                Opened::new(&confirmation.first_packet),
            )),
            Ok(ConfirmResult::ConfirmRefused(reason)) => Err((self, Reject::refused(reason))),
            Err(fault) => Err((self, Reject::halted(fault))),
        }
    }
}
