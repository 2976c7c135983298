//! What wg-daemon is meant to reach, and whether it did.

use crate::experiments::metrics::*;
use crate::experiments::{CROWDED, IN_GO};
use crate::results::{Results, Series, Summary};
use crate::row::Row::{self, *};
use Bound::{AtLeast, AtMost};

#[derive(Clone, Copy)]
pub enum Bound {
    AtLeast(f64),
    AtMost(f64),
}

/// A target beside what was measured for it.
pub struct Verdict {
    pub row: Row,
    pub measure: &'static str,
    pub bound: Bound,
    pub unit: &'static str,
    /// `None` if a contender that it depends on gave no reading.
    pub figure: Option<Summary>,
}

impl Verdict {
    /// The median decides. A turn of ours that failed outright misses every target of its row.
    pub fn is_met(&self, results: &Results) -> bool {
        let failed = |(row, turn): &(Row, String)| *row == self.row && turn.contains(", ours");
        !results.failures.iter().any(failed)
            && self.figure.is_some_and(|figure| match self.bound {
                AtLeast(least) => figure.median >= least,
                AtMost(most) => figure.median <= most,
            })
    }
}

type Target = (Row, &'static str, Bound, &'static str, Figure);

/// How a target's figure follows from the readings of its row.
#[derive(Clone, Copy)]
enum Figure {
    Ours(Metric),
    /// Ours over a rival's, at its lowest over the rivals and the row's points.
    Over(Metric, &'static [&'static str]),
    /// Ours over the bare cipher's at 1,420 bytes.
    Overhead,
    /// One of the row's series over another.
    Between((Metric, &'static str), (Metric, &'static str)),
    /// How much more ours is than a rival's.
    Growth(Metric, &'static str),
    /// The most memory in any turn of any speed experiment.
    PeakMemory,
}

const GO: &[&str] = &["go"];
const RELEASE: &[&str] = &["release"];
const TIMES_RELEASE: &str = "times the last release";
const NETSTACK: &[&str] = &["netstack"];
const TIMES_NETSTACK: &str = "times netstack";
const TIMES_GO: &str = "times wireguard-go";

#[rustfmt::skip]
const TARGETS: &[Target] = {
    use Figure::*;
    &[
        (Stream, "One TCP stream", AtLeast(2.0), TIMES_GO, Over(THROUGHPUT, GO)),
        (EightStreams, "Eight TCP streams", AtLeast(1.8), TIMES_GO, Over(THROUGHPUT, GO)),
        (SmallSegments, "TCP at MSS 200", AtLeast(1.5), TIMES_GO, Over(THROUGHPUT, GO)),
        (Udp, "64-byte UDP packets delivered", AtLeast(2.6), "times the best other",
            Over(PACKET_RATE, &["go", "boringtun", "gotatun"])),
        (IdleLatency, "Idle round trip", AtMost(0.8), TIMES_GO, Over(ROUND_TRIP, GO)),
        (IdleLatency, "Idle round trip", AtMost(1.1), "times boringtun", Over(ROUND_TRIP, &["boringtun"])),
        (IdleLatency, "CPU meanwhile: no spinning", AtMost(5.0), "% of a core", Ours(CPU)),
        (LoadedLatency, "Round trip beside a bulk transfer", AtMost(0.2), TIMES_GO, Over(ROUND_TRIP, GO)),
        // Level with wireguard-go, less 5% for noise.
        (Delay, "Worst point of the delay sweep", AtLeast(0.95), TIMES_GO, Over(THROUGHPUT, GO)),
        (Mss, "Worst point of the MSS sweep", AtLeast(0.95), TIMES_GO, Over(THROUGHPUT, GO)),
        (OtherPeers, "One stream among 10,000 other peers", AtLeast(0.95), "times one peer",
            Between((THROUGHPUT, CROWDED), (THROUGHPUT, "ours"))),
        (GoPackage, "Go package: one TCP stream", AtLeast(1.2), TIMES_GO,
            Between((THROUGHPUT, IN_GO), (THROUGHPUT, "go"))),
        (GoPackage, "Go package: peak memory", AtMost(0.5), TIMES_GO,
            Between((PEAK_MEMORY, IN_GO), (PEAK_MEMORY, "go"))),
        (Handshake, "Complete handshakes a second", AtLeast(1.2), "times boringtun",
            Over(HANDSHAKE_RATE, &["boringtun"])),
        (Seal, "Time to seal 1,420 bytes", AtMost(1.05), "times the bare cipher", Overhead),
        (Open, "Time to open 1,420 bytes", AtMost(1.05), "times the bare cipher", Overhead),
        (Stream, "Peak resident memory, any transfer", AtMost(16.0), "MB", PeakMemory),
        (ReleaseStream, "One TCP stream", AtLeast(0.97), TIMES_RELEASE, Over(THROUGHPUT, RELEASE)),
        (ReleaseStream, "One TCP stream: the gain", AtLeast(1.15), TIMES_RELEASE, Over(THROUGHPUT, RELEASE)),
        (ReleaseEightStreams, "Eight TCP streams", AtLeast(0.97), TIMES_RELEASE, Over(THROUGHPUT, RELEASE)),
        (ReleaseEightStreams, "Eight TCP streams: the gain", AtLeast(1.15), TIMES_RELEASE, Over(THROUGHPUT, RELEASE)),
        (ReleaseIdle, "Idle round trip", AtMost(1.03), TIMES_RELEASE, Over(ROUND_TRIP, RELEASE)),
        (StartUp, "Time for up", AtMost(1.5), TIMES_RELEASE, Over(START_TIME, RELEASE)),
        (StartUp, "Resident memory when idle", AtMost(2.0), "MB more than the last release", Growth(IDLE_MEMORY, "release")),

        (RunUp, "run, one stream up", AtLeast(0.95), "times up", Over(THROUGHPUT, &["up"])),
        (RunDown, "run, one stream down", AtLeast(0.95), "times up", Over(THROUGHPUT, &["up"])),
        (RunStart, "run, start to first reply", AtMost(100.0), "ms more than the command alone",
            Growth(START_TIME, "bare")),
        (ProxyUp, "proxy, one stream up", AtLeast(3.0), TIMES_NETSTACK, Over(THROUGHPUT, NETSTACK)),
        (ProxyDown, "proxy, one stream down", AtLeast(1.5), TIMES_NETSTACK, Over(THROUGHPUT, NETSTACK)),
        (ProxyLossyUp, "proxy, up with delay and loss", AtLeast(1.0), TIMES_NETSTACK, Over(THROUGHPUT, NETSTACK)),
        (ProxyLossyDown, "proxy, down with delay and loss", AtLeast(1.0), TIMES_NETSTACK, Over(THROUGHPUT, NETSTACK)),
        (ProxyUp, "proxy, memory with one stream up", AtMost(24.0), "MB", Ours(FORWARDER_MEMORY)),
        (ProxyDown, "proxy, memory with one stream down", AtMost(24.0), "MB", Ours(FORWARDER_MEMORY)),
        (ProxyCrowd, "proxy, memory with 1,000 connections", AtMost(128.0), "MB", Ours(FORWARDER_MEMORY)),

        (Flood, "Flood: pings answered", AtLeast(99.0), "%", Ours(PINGS_ANSWERED)),
        (Flood, "Flood: a new client connects", AtMost(12.0), "s", Ours(CONNECT_TIME)),
        (Flood, "Flood: it does so by cookie", AtLeast(1.0), "cookie reply", Ours(COOKIES)),
        (Malformed, "Malformed datagrams: pings answered", AtLeast(100.0), "%", Ours(PINGS_ANSWERED)),
        (Malformed, "Malformed datagrams: memory growth", AtMost(1.0), "MB", Ours(MEMORY_GROWTH)),
        (Unreachable, "Unreachable peers: peak memory", AtMost(64.0), "MB", Ours(PEAK_MEMORY)),
        (Unreachable, "Unreachable peers: pings answered", AtLeast(100.0), "%", Ours(PINGS_ANSWERED)),
        (Setconf, "100,000 peers: time to load", AtMost(15.0), "times 10,000",
            Between((TIME_FOR_MANY, "ours"), (TIME_FOR_FEW, "ours"))),
        (Setconf, "100,000 peers: memory for each", AtMost(1024.0), "bytes", Ours(MEMORY_FOR_MANY)),
        (Setconf, "100,000 peers: idle CPU", AtMost(1.0), "% of a core", Ours(IDLE_CPU)),
        (AllowedIps, "Allowed IPs of one peer read back", AtLeast(130_560.0), "prefixes", Ours(READ_BACK)),
        (PeerAdd, "peer add among 10,000 peers", AtMost(1.0), "s", Ours(LONGEST_ADDITION)),
        (PeerAdd, "peer add: another peer's pings answered", AtLeast(100.0), "%", Ours(PINGS_ANSWERED)),
        (HubUdp, "Hub: UDP at five times its capacity", AtLeast(1.5), TIMES_GO, Over(PACKET_RATE, GO)),
        (HubUdp, "Hub: UDP at five times its capacity", AtLeast(0.9), "times its own peak",
            Between((PACKET_RATE, "ours"), (PEAK_RATE, "ours"))),
        (HubUdp, "Hub: peak memory meanwhile", AtMost(16.0), "MB", Ours(PEAK_MEMORY)),
        (HubTcp, "Hub: one TCP stream from spoke to spoke", AtLeast(2.0), TIMES_GO, Over(THROUGHPUT, GO)),
        (HubTcp, "Hub: peak memory meanwhile", AtMost(16.0), "MB", Ours(PEAK_MEMORY)),
        (FullLink, "Beside a full link: pings answered", AtLeast(99.0), "%", Ours(PINGS_ANSWERED)),
        (FullLink, "Beside a full link: 99th percentile", AtMost(20_000.0), "µs", Ours(SLOW_ROUND_TRIP)),
        (DeadLink, "Beside a dead link: pings answered", AtLeast(99.0), "%", Ours(PINGS_ANSWERED)),
        (DeadLink, "Beside a dead link: 99th percentile", AtMost(20_000.0), "µs", Ours(SLOW_ROUND_TRIP)),
        (Reconnect, "5,000 peers reconnect", AtMost(6.0), "s", Ours(ALL_UP_TIME)),
        (Dial, "3,000 peers are dialled", AtMost(4.0), "s", Ours(ALL_UP_TIME)),
        (Syncconf, "wg syncconf of 100,000 peers: longest pause", AtMost(10.0), "ms", Ours(LONGEST_PAUSE)),
        (Syncconf, "wg syncconf of 100,000 peers: pings answered", AtLeast(100.0), "%", Ours(PINGS_ANSWERED)),
        (Restart, "Silence after systemctl restart", AtMost(1.0), "s", Ours(OUTAGE)),
        (Crash, "Silence after SIGKILL", AtMost(2.0), "s", Ours(OUTAGE)),
        (NetworkChange, "A download's stall at a change of network", AtMost(2.0), "s", Ours(OUTAGE)),
    ]
};

/// The targets of every row that was run.
pub fn verdicts(results: &Results) -> impl Iterator<Item = Verdict> {
    let was_run =
        |row| results.of(row).next().is_some() || results.failures.iter().any(|f| f.0 == row);
    TARGETS.iter().filter(move |target| was_run(target.0)).map(
        |&(row, measure, bound, unit, figure)| Verdict {
            row,
            measure,
            bound,
            unit,
            figure: figure.of(results, row),
        },
    )
}

impl Figure {
    fn of(self, results: &Results, row: Row) -> Option<Summary> {
        let find = |point, Metric(name, _), contender| results.find(row, point, name, contender);
        match self {
            Self::Ours(metric) => find(None, metric, "ours")?.summary(),
            Self::Over(metric, rivals) => {
                let ratios = results.of(row).flat_map(|&Series { point, .. }| {
                    rivals.iter().map(move |rival| {
                        find(point, metric, "ours")?.over(find(point, metric, rival)?)
                    })
                });
                let ratios: Vec<_> = ratios.collect::<Option<_>>()?;
                ratios
                    .into_iter()
                    .min_by(|a, b| a.median.total_cmp(&b.median))
            }
            Self::Overhead => {
                find(Some(1420), CALL_TIME, "ours")?.over(find(Some(1420), CALL_TIME, "bare")?)
            }
            Self::Between(above, below) => {
                find(None, above.0, above.1)?.over(find(None, below.0, below.1)?)
            }
            Self::Growth(metric, rival) => {
                let median = |contender| Some(find(None, metric, contender)?.summary()?.median);
                Some(Summary::of(&[median("ours")? - median(rival)?]))
            }
            Self::PeakMemory => {
                let ours =
                    |series: &&Series| ["ours", CROWDED].contains(&series.contender.as_str());
                let memory = results
                    .series
                    .iter()
                    .filter(|s| s.metric == PEAK_MEMORY.0 && !s.row.is_load());
                let most = memory
                    .filter(ours)
                    .filter_map(Series::summary)
                    .map(|summary| summary.most);
                Some(Summary::of(&[most.reduce(f64::max)?]))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(results: &Results) -> (Option<f64>, bool) {
        let verdict = verdicts(results).next().unwrap();
        (
            verdict.figure.map(|figure| figure.median),
            verdict.is_met(results),
        )
    }

    #[test]
    fn a_sweep_is_judged_by_its_worst_point() {
        let at = |results: Results, point, ours| {
            let results = results.with(Delay, Some(point), THROUGHPUT, "ours", &[ours]);
            results.with(Delay, Some(point), THROUGHPUT, "go", &[2.0])
        };
        let results = at(Results::default(), 0, 4.0);
        assert_eq!(first(&results), (Some(2.0), true));
        assert_eq!(first(&at(results, 1, 1.0)), (Some(0.5), false));
    }

    #[test]
    fn the_best_rival_counts_and_none_may_be_absent() {
        let add =
            |results: Results, (name, rate)| results.with(Udp, None, PACKET_RATE, name, &[rate]);
        let results = [("ours", 12.0), ("go", 1.0), ("boringtun", 4.0)]
            .into_iter()
            .fold(Results::default(), add);
        assert_eq!(first(&results), (None, false));
        let mut results = add(results, ("gotatun", 2.0));
        assert_eq!(first(&results), (Some(3.0), true));
        results
            .failures
            .push((Udp, "64-byte UDP, ours, round 2".into()));
        assert_eq!(first(&results), (Some(3.0), false));
    }
}
