//! The reasons why a peer carries no traffic.
//!
//! They are for people. Nothing in the protocol depends on them, so some rest on messages
//! that were not authenticated.

use std::net::{IpAddr, SocketAddr};

/// A likely reason why traffic to or from a peer is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Problem {
    /// There is something to send, and no address to send it to.
    NoEndpoint,
    /// Our initiations get no response.
    NoResponse,
    /// The peer's response did not decrypt, or it does not use the keys of ours.
    WrongPresharedKey,
    /// The peer's initiations are older than one that it sent before.
    StaleTimestamp,
    /// The peer sent a packet from this address, which is not among its allowed IPs.
    SourceNotAllowed(IpAddr),
    /// The driver could not send the last datagram. This is the system's error number.
    SendFailed(i32),
    /// The host routes the datagrams for the peer back into the tunnel.
    RoutingLoop,
    /// Requests that went through the peer to this address get no answer, though the peer
    /// itself is heard.
    NoReturnTraffic(IpAddr),
    /// The host has taken the peer's requests for this address, and gives back no answer.
    Unanswered(IpAddr),
    /// Two devices use the peer's key: one at its endpoint, and one at this address.
    KeyInUseTwice(SocketAddr),
}

impl Problem {
    /// The stable name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoEndpoint => "no-endpoint",
            Self::NoResponse => "no-response",
            Self::WrongPresharedKey => "wrong-preshared-key",
            Self::StaleTimestamp => "stale-timestamp",
            Self::SourceNotAllowed(_) => "source-not-allowed",
            Self::SendFailed(_) => "send-failed",
            Self::RoutingLoop => "routing-loop",
            Self::NoReturnTraffic(_) => "no-return-traffic",
            Self::Unanswered(_) => "unanswered",
            Self::KeyInUseTwice(_) => "key-in-use-twice",
        }
    }

    /// The address or the error number as text, if the problem has one.
    pub fn detail(self) -> Option<String> {
        match self {
            Self::SourceNotAllowed(ip) | Self::NoReturnTraffic(ip) | Self::Unanswered(ip) => {
                Some(ip.to_string())
            }
            Self::KeyInUseTwice(other) => Some(other.to_string()),
            Self::SendFailed(errno) => Some(errno.to_string()),
            _ => None,
        }
    }

    /// The problem with this [`name`](Self::name) and [`detail`](Self::detail), if there is one.
    pub fn from_parts(name: &str, detail: Option<&str>) -> Option<Self> {
        Some(match name {
            "no-endpoint" => Self::NoEndpoint,
            "no-response" => Self::NoResponse,
            "wrong-preshared-key" => Self::WrongPresharedKey,
            "stale-timestamp" => Self::StaleTimestamp,
            "source-not-allowed" => Self::SourceNotAllowed(detail?.parse().ok()?),
            "send-failed" => Self::SendFailed(detail?.parse().ok()?),
            "routing-loop" => Self::RoutingLoop,
            "no-return-traffic" => Self::NoReturnTraffic(detail?.parse().ok()?),
            "unanswered" => Self::Unanswered(detail?.parse().ok()?),
            "key-in-use-twice" => Self::KeyInUseTwice(detail?.parse().ok()?),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Problem::{self, *};

    #[test]
    fn a_problem_is_read_back_from_its_name_and_detail() {
        let source = SourceNotAllowed("fd00::1".parse().unwrap());
        let plain = [NoEndpoint, NoResponse, WrongPresharedKey, StaleTimestamp];
        let (ip, other) = ([10, 0, 0, 1].into(), "[fe80::1%2]:3".parse().unwrap());
        let of_paths = [
            RoutingLoop,
            NoReturnTraffic(ip),
            Unanswered(ip),
            KeyInUseTwice(other),
        ];
        for problem in plain
            .into_iter()
            .chain([source, SendFailed(101)])
            .chain(of_paths)
        {
            let read = Problem::from_parts(problem.name(), problem.detail().as_deref());
            assert_eq!(read, Some(problem));
        }
        assert_eq!(Problem::from_parts("send-failed", None), None);
        assert_eq!(Problem::from_parts("of-a-later-release", None), None);
    }
}
