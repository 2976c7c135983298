//! mac1, mac2 and cookies (whitepaper, section 5.3).

use owl_generated::runtime::Output;
use owl_generated::{CookieIssuer, CookieResult, EnvelopeResult, Verdict, cookies};

use crate::{COOKIE_REPLY_LEN, Entropy, Identity, Reject, Remote};

/// The secret from which we make cookies. The caller replaces it every two minutes.
pub struct CookieSecret(CookieIssuer);

impl CookieSecret {
    /// Draws a new secret, which voids the cookies of the last.
    pub fn generate(rng: &mut dyn Entropy) -> Self {
        Self(cookies::new_cookie_issuer(rng))
    }
}

/// A peer's cookie for our address, which keys mac2 of our handshake messages.
pub struct Cookie(pub(crate) [u8; 16]);

/// mac1 of the handshake message that we last sent to a peer.
#[derive(Clone, Copy)]
pub struct SentMac(pub(crate) [u8; 16]);

impl SentMac {
    /// Decrypts a cookie reply, if it answers that message.
    pub fn open_cookie_reply(&self, remote: &Remote, datagram: &[u8]) -> Result<Cookie, Reject> {
        match cookies::receive_cookie_reply(&remote.peer, &self.0, datagram) {
            CookieResult::CookieOpened(cookie) => Ok(Cookie(cookie)),
            CookieResult::CookieRefused(reason) => Err(Reject::refused(reason)),
        }
    }
}

impl Identity {
    /// Checks mac1 of an initiation or a response, without any Diffie-Hellman.
    ///
    /// This is for filtering early: whatever answers a message checks it again.
    pub fn check_mac1(&self, datagram: &[u8]) -> Result<(), Reject> {
        match cookies::check_mac1(&self.public, datagram) {
            EnvelopeResult::EnvelopeOpened(_) => Ok(()),
            EnvelopeResult::EnvelopeRefused(reason) => Err(Reject::refused(reason)),
        }
    }

    /// Checks mac2 of an initiation or a response from `source`, an address and port.
    pub fn check_mac2(
        &self,
        secret: &CookieSecret,
        datagram: &[u8],
        source: &[u8],
    ) -> Result<(), Reject> {
        cookies::check_mac2(&secret.0, source, datagram)
            .map_err(Reject::halted)
            .and_then(accepted)
    }

    /// Answers an initiation or a response with the cookie for `source`.
    pub fn cookie_reply(
        &self,
        secret: &CookieSecret,
        datagram: &[u8],
        source: &[u8],
        rng: &mut dyn Entropy,
        out: &mut [u8; COOKIE_REPLY_LEN],
    ) -> Result<(), Reject> {
        let out = &mut Output::new(out);
        cookies::send_cookie_reply(&self.public, &secret.0, source, rng, datagram, out)
            .map_err(Reject::halted)
            .and_then(accepted)
    }
}

fn accepted(verdict: Verdict) -> Result<(), Reject> {
    match verdict {
        Verdict::Accepted => Ok(()),
        Verdict::Refused(reason) => Err(Reject::refused(reason)),
    }
}
