//! The two ends of a tunnel, with what is computed once for each.
//!
//! The model's theorems need that a host is not its own peer, and that a peer is used with the
//! identity that it was made for. Both are checked here, so a caller cannot break them.

use owl_generated::runtime::{self, Secret};
use owl_generated::{PeerResult, peers};

use crate::{PresharedKey, PrivateKey, PublicKey, Reject};

/// A value that two public keys share just if X25519 cannot tell them apart.
///
/// X25519 ignores a key's top bit, reduces the rest and discards any part of small order, so a key
/// has many encodings. Its result under any one scalar identifies them all. The scalar is no
/// secret, but the runtime's X25519 takes and gives nothing else.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Fingerprint(Secret<32>);

impl Fingerprint {
    /// `None` for a key of small order.
    fn of(key: &[u8; 32]) -> Option<Self> {
        let scalar = Secret::from_bytes(&[1; 32]);
        runtime::dh_combine(key, &scalar).ok().map(Self)
    }
}

/// Our static key, with its public key and the hashes of that.
pub struct Identity {
    pub(crate) static_key: Secret<32>,
    pub(crate) public: owl_generated::Identity,
    pub(crate) fingerprint: Fingerprint,
}

impl Identity {
    /// Costs two scalar multiplications.
    pub fn new(key: &PrivateKey) -> Self {
        let static_key = key.0.to_secret();
        let public = peers::own_identity(&static_key);
        let fingerprint = Fingerprint::of(public.public_key())
            .expect("no clamped scalar is a multiple of the base point's order");
        Self {
            static_key,
            public,
            fingerprint,
        }
    }

    /// The key that peers know us by.
    pub fn public_key(&self) -> PublicKey {
        PublicKey::from_bytes(*self.public.public_key())
    }
}

/// One peer as one [`Identity`] sees it: its public key, the preshared key, the
/// static-static secret and its MAC keys. Make a new one when any key changes:
/// to any other identity it is a [`Reject::UnknownPeer`].
pub struct Remote {
    pub(crate) peer: owl_generated::Peer,
    owner: Fingerprint,
}

impl Remote {
    /// Costs two scalar multiplications. Fails with [`Reject::WeakKey`] for a key of
    /// small order, and for any encoding of `identity`'s own key.
    pub fn new(
        identity: &Identity,
        key: PublicKey,
        psk: Option<&PresharedKey>,
    ) -> Result<Self, Reject> {
        let owner = identity.fingerprint.clone();
        if Fingerprint::of(key.as_bytes()).is_some_and(|theirs| theirs == owner) {
            return Err(Reject::WeakKey);
        }
        let psk = psk.map(|psk| psk.0.to_secret());
        match peers::add_peer(key.as_bytes(), psk.as_ref(), &identity.static_key)
            .map_err(Reject::halted)?
        {
            PeerResult::PeerReady(peer) => Ok(Self { peer, owner }),
            PeerResult::PeerRefused(reason) => Err(Reject::refused(reason)),
        }
    }

    pub(crate) fn key(&self) -> PublicKey {
        PublicKey::from_bytes(*self.peer.peer_identity().public_key())
    }

    /// The peer, for a routine that is also given `identity`'s keys.
    pub(crate) fn peer_of(&self, identity: &Identity) -> Result<&owl_generated::Peer, Reject> {
        match self.owner == identity.fingerprint {
            true => Ok(&self.peer),
            false => Err(Reject::UnknownPeer(self.key())),
        }
    }
}
