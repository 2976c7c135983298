//! Notices requests that cross the tunnel while nothing comes back.
//!
//! Packets are looked at only once data has flowed one way for a while, or while requests
//! wait. A tunnel whose traffic is answered pays only for one sample a second.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;

use crate::packet::{icmp, ip, request};
use crate::{Instant, Problem};

/// An answer may take this long.
const ANSWER_TIME: Duration = Duration::from_secs(2);
/// Requests that have not been repeated for this long are forgotten.
const MEMORY: Duration = Duration::from_secs(120);
/// For this long after the way beyond has worked, a port that stays silent is its own fault.
const TRUST: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Sent,
    Received,
}

/// Requests in one direction that have had no answer.
pub(super) struct Requests {
    pub direction: Direction,
    /// That of the latest.
    destination: IpAddr,
    first: Instant,
    latest: Instant,
    /// One alone may simply have been lost.
    are_several: bool,
    /// All of them open TCP connections.
    are_connections: bool,
    /// How much had come from the peer before the first.
    rx_bytes: u64,
}

/// When a packet between the tunnel's own network and beyond was last seen, by direction and
/// by IP version.
#[derive(Default)]
pub(super) struct Crossings([[Option<Instant>; 2]; 2]);

impl Crossings {
    pub fn note(&mut self, direction: Direction, packet: &[u8], now: Instant) {
        if let Some(header) = ip::Header::parse(packet)
            && !are_neighbours(header.source, header.destination)
            && icmp::is_host(header.destination)
        {
            self.0[direction as usize][usize::from(header.source.is_ipv6())] = Some(now);
        }
    }

    /// The last that went against these requests, as their answers would.
    fn against(&self, requests: &Requests) -> Option<Instant> {
        let back = match requests.direction {
            Direction::Sent => Direction::Received,
            Direction::Received => Direction::Sent,
        };
        self.0[back as usize][usize::from(requests.destination.is_ipv6())]
    }
}

/// Brings `waiting` up to date with a packet that has crossed the tunnel.
pub(super) fn observe(
    waiting: &mut Option<Requests>,
    (direction, packet): (Direction, &[u8]),
    rx_bytes: u64,
    now: Instant,
) {
    let Some(header) = ip::Header::parse(packet) else {
        return;
    };
    waiting.take_if(|requests| {
        now >= requests.latest + MEMORY
            || requests.direction != direction && requests.are_answered_by(&header, packet)
    });
    if !request::expects_answer(&header, packet) {
        return;
    }
    let is_beyond = |destination| !are_neighbours(header.source, destination);
    let is_connection = matches!(header.upper_layer(packet), Some((ip::TCP, _)));
    match waiting {
        Some(requests) if requests.direction != direction => {}
        // All that lies beyond the tunnel's own network takes the same way.
        Some(requests)
            if requests.destination == header.destination
                || is_beyond(requests.destination) && is_beyond(header.destination) =>
        {
            requests.destination = header.destination;
            requests.latest = now;
            requests.are_several = true;
            requests.are_connections &= is_connection;
        }
        // A request to a neighbour, such as a DNS query to the peer, displaces nothing.
        Some(requests) if requests.are_several && !is_beyond(header.destination) => {}
        _ => {
            *waiting = Some(Requests {
                direction,
                destination: header.destination,
                first: now,
                latest: now,
                are_several: false,
                are_connections: is_connection,
                rx_bytes,
            });
        }
    }
}

impl Requests {
    /// The problem, if it is one yet, and when it was last seen.
    pub fn problem(
        &self,
        crossings: &Crossings,
        rx_bytes: u64,
        now: Instant,
    ) -> Option<(Problem, Instant)> {
        // A ping still counts, since an answer may have come from another address of the peer's
        // own host, which proves no forwarding.
        let has_worked = crossings
            .against(self)
            .is_some_and(|at| self.latest < at + TRUST);
        if self.are_connections && has_worked {
            return None;
        }
        let problem = match self.direction {
            Direction::Received => Problem::Unanswered(self.destination),
            // Until the peer has been heard again, the tunnel itself may be what fails.
            Direction::Sent if rx_bytes == self.rx_bytes => return None,
            Direction::Sent => Problem::NoReturnTraffic(self.destination),
        };
        let is_due = (self.first + ANSWER_TIME..self.latest + MEMORY).contains(&now);
        (self.are_several && is_due).then_some((problem, self.latest))
    }

    /// A packet from anywhere beyond the tunnel's own network shows that the way back
    /// works, and an error tells the sender all that we could.
    fn are_answered_by(&self, header: &ip::Header, packet: &[u8]) -> bool {
        header.source == self.destination
            || !are_neighbours(header.source, header.destination)
            || icmp::is_error(header, packet) == Some(true)
    }
}

/// The device does not know the link's prefixes, so it takes the usual sizes of a network.
fn are_neighbours(one: IpAddr, other: IpAddr) -> bool {
    let len = if one.is_ipv4() { 24 } else { 64 };
    IpNet::new(one, len).is_ok_and(|network| network.contains(&other))
}
