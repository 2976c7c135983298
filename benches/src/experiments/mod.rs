//! What is measured. Every turn gets new namespaces and new daemons.

mod criterion;
mod hub;
mod load;
pub mod metrics;
mod peer_add;
mod restart;
mod roaming;
mod rootless;
mod scale;
mod speed;
mod start_up;

use std::fmt;

use crate::contender::{Builds, Contender};
use crate::results::Reading;
use crate::row::Row;
use rootless::Direction::{Down, Up};

/// The label of our daemon with 10,000 idle peers.
pub const CROWDED: &str = "ours:peers=10000";

/// The label of the Go package's example.
pub const IN_GO: &str = "ours-in-go";

/// A row, or one point of a sweep.
pub struct Experiment {
    pub row: Row,
    pub point: Option<u32>,
    pub contenders: Vec<Contender>,
    pub rounds: u32,
}

impl Experiment {
    /// Close comparisons get more rounds and sweeps fewer, for a run of about half an hour.
    pub fn all_of(row: Row) -> Vec<Self> {
        const TWO: &[&str] = &["ours", "go"];
        const FOUR: &[&str] = &["ours", "go", "boringtun", "gotatun"];
        const RELEASE: &[&str] = &["ours", "release"];
        let (names, rounds, points): (&[&str], _, &[u32]) = match row {
            Row::Stream => (
                &["ours", "go", "boringtun", "gotatun", "no-cipher"],
                21,
                &[],
            ),
            Row::EightStreams | Row::SmallSegments | Row::LoadedLatency => (TWO, 5, &[]),
            Row::ReleaseStream | Row::ReleaseEightStreams | Row::StartUp => (RELEASE, 31, &[]),
            Row::ReleaseIdle => (RELEASE, 101, &[]),
            Row::HubUdp | Row::HubTcp => (TWO, 3, &[]),
            Row::FullLink | Row::DeadLink | Row::Reconnect | Row::Dial => (TWO, 1, &[]),
            // wireguard-go cannot hold so many peers.
            Row::Syncconf => (RELEASE, 3, &[]),
            Row::Udp => (FOUR, 5, &[]),
            Row::IdleLatency => (FOUR, 101, &[]),
            Row::OtherPeers => (&["ours", CROWDED], 9, &[]),
            Row::GoPackage => (&[IN_GO, "go"], 11, &[]),
            Row::Handshake => (&["ours", "boringtun"], 9, &[]),
            Row::Seal | Row::Open => (&["ours", "bare"], 5, &[64, 256, 512, 1024, 1420]),
            Row::Delay => (&["ours", "go", "bare"], 5, &[0, 1, 2, 5, 10]),
            Row::Restart | Row::Crash => (TWO, 1, &[]),
            Row::NetworkChange => (TWO, 3, &[]),
            Row::PeerAdd => (&["ours"], 1, &[]),
            Row::RunUp | Row::RunDown => (&["ours", "up"], 11, &[]),
            Row::RunStart => (&["ours", "bare"], 21, &[]),
            Row::ProxyUp | Row::ProxyDown => (&["ours", "netstack"], 7, &[]),
            Row::ProxyLossyUp | Row::ProxyLossyDown => (&["ours", "netstack"], 5, &[]),
            Row::ProxyCrowd => (&["ours", "netstack"], 1, &[]),
            Row::Mss => (TWO, 3, &[100, 200, 400, 600, 1000, 1380]),
            Row::Flood | Row::Malformed | Row::Unreachable | Row::Setconf | Row::AllowedIps => {
                (TWO, 1, &[])
            }
        };
        let at = |point| {
            // The target at this size is a matter of a few percent.
            let rounds = if point == Some(1420) { 25 } else { rounds };
            let contenders = names.iter().map(|name| Contender::named(name)).collect();
            Self {
                row,
                point,
                contenders,
                rounds,
            }
        };
        match points {
            [] => vec![at(None)],
            _ => points.iter().map(|&point| at(Some(point))).collect(),
        }
    }

    /// One turn. The first reading is the headline. Panics if the turn cannot be had.
    pub fn turn(&self, contender: &Contender, builds: &Builds, seconds: u32) -> Vec<Reading> {
        let turn = Turn {
            contender,
            builds,
            seconds,
        };
        let point = self.point.unwrap_or_default();
        match self.row {
            Row::Stream | Row::OtherPeers | Row::ReleaseStream => speed::tcp(turn, ""),
            Row::GoPackage => speed::tcp(turn, ""),
            Row::EightStreams | Row::ReleaseEightStreams => speed::tcp(turn, "--parallel 8"),
            Row::SmallSegments => speed::tcp(turn, "--set-mss 200"),
            Row::Mss => speed::tcp(turn, &format!("--set-mss {point}")),
            Row::Delay => speed::delayed(turn, point),
            Row::Udp => speed::udp(turn),
            Row::IdleLatency | Row::ReleaseIdle => speed::idle_latency(turn),
            Row::StartUp => start_up::start_up(turn),
            Row::LoadedLatency => speed::loaded_latency(turn),
            Row::Handshake => criterion::handshakes(turn),
            Row::Seal => criterion::transport(turn, "seal", point),
            Row::Open => criterion::transport(turn, "open", point),
            Row::HubUdp => hub::udp(turn),
            Row::HubTcp => hub::tcp(turn),
            Row::FullLink => hub::beside_full_link(turn),
            Row::DeadLink => hub::beside_dead_link(turn),
            Row::Reconnect => hub::reconnect(turn),
            Row::Dial => hub::dial(turn),
            Row::Syncconf => hub::syncconf(turn),
            Row::Flood => load::flood(turn),
            Row::Malformed => load::malformed(turn),
            Row::Unreachable => load::unreachable(turn),
            Row::Setconf => scale::setconf(turn),
            Row::AllowedIps => scale::allowed_ips(turn),
            Row::PeerAdd => peer_add::peer_add(turn),
            Row::RunUp => rootless::run_stream(turn, Up),
            Row::RunDown => rootless::run_stream(turn, Down),
            Row::RunStart => rootless::run_start(turn),
            Row::ProxyUp => rootless::proxy_stream(turn, Up, false),
            Row::ProxyDown => rootless::proxy_stream(turn, Down, false),
            Row::ProxyLossyUp => rootless::proxy_stream(turn, Up, true),
            Row::ProxyLossyDown => rootless::proxy_stream(turn, Down, true),
            Row::ProxyCrowd => rootless::proxy_crowd(turn),
            Row::Restart => restart::restart(turn),
            Row::Crash => restart::crash(turn),
            Row::NetworkChange => roaming::network_change(turn),
        }
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.row.title())?;
        self.point
            .map_or(Ok(()), |point| write!(formatter, " at {point}"))
    }
}

#[derive(Clone, Copy)]
struct Turn<'a> {
    contender: &'a Contender,
    builds: &'a Builds,
    seconds: u32,
}

impl Turn<'_> {
    fn launch(self) -> netns_tests::Launch {
        self.contender.launch(self.builds)
    }
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}
