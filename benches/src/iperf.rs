//! Driving iperf3. Every figure is the receiver's.

use std::net::IpAddr;

use netns_tests::{Namespace, Process, wait_until};
use serde_json::Value;

/// The opening stretch of a run that is left out, while TCP finds its pace.
const WARM_UP_SECONDS: f64 = 0.4;

/// A run under way.
pub struct Iperf {
    server: Process,
    client: Process,
}

/// What arrived.
pub struct Delivered {
    /// Payload bytes a second, after the warm-up.
    pub rate: f64,
    /// Payload bytes in all.
    pub bytes: f64,
}

impl Iperf {
    /// Starts sending from `from` to `target`, an address of `to`.
    pub fn start(
        from: &Namespace,
        to: &Namespace,
        target: IpAddr,
        seconds: u32,
        options: &str,
    ) -> Self {
        let line = format!("iperf3 --client {target} --time {seconds} {options}");
        Self::start_by(to, target, || from.spawn(&line))
    }

    /// Starts a server on `target`, an address of `to`, and then the caller's client.
    pub fn start_by(to: &Namespace, target: IpAddr, client: impl FnOnce() -> Process) -> Self {
        let server = to.spawn(&format!(
            "iperf3 --server --one-off --json --interval 0.25 --bind {target}"
        ));
        wait_until("iperf3 to listen", || {
            !to.run("ss -Hltn sport = 5201").is_empty()
        });
        let client = client();
        Self { server, client }
    }

    /// As [`Self::finish`], for a client with `--reverse` and `--json`.
    pub fn finish_reversed(self) -> Delivered {
        let (client, server) = (self.server, self.client);
        Self { server, client }.finish()
    }

    /// Waits for the end.
    pub fn finish(mut self) -> Delivered {
        assert!(
            self.client.wait().success() && self.server.wait().success(),
            "iperf3 failed"
        );
        Delivered::parse(&self.server.log()).expect("a report from iperf3")
    }
}

impl Delivered {
    pub fn gigabits(&self) -> f64 {
        self.rate * 8.0 / 1e9
    }

    fn parse(log: &str) -> Option<Self> {
        let report: Value = serde_json::from_str(&log[log.find('{')?..=log.rfind('}')?]).ok()?;
        let duration = report["start"]["test_start"]["duration"].as_f64()?;
        let (mut all_bytes, mut bytes, mut seconds) = (0.0, 0.0, 0.0);
        for interval in report["intervals"].as_array()? {
            let number = |name| interval["sum"][name].as_f64();
            all_bytes += number("bytes")?;
            // The receiver's last, short interval is spent waiting for the sender's goodbye.
            if (WARM_UP_SECONDS..duration - 0.1).contains(&number("start")?) {
                bytes += number("bytes")?;
                seconds += number("seconds")?;
            }
        }
        (seconds > 0.0).then(|| Self {
            rate: bytes / seconds,
            bytes: all_bytes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rate_leaves_out_the_warm_up_and_the_goodbye() {
        let log = r#"warning
            {"start": {"test_start": {"duration": 1}}, "intervals": [
                {"sum": {"start": 0.0, "seconds": 0.5, "bytes": 10}},
                {"sum": {"start": 0.5, "seconds": 0.5, "bytes": 100}},
                {"sum": {"start": 1.0, "seconds": 0.2, "bytes": 1}}]}"#;
        let delivered = Delivered::parse(log).unwrap();
        assert_eq!((delivered.rate, delivered.bytes), (200.0, 111.0));
        assert!(Delivered::parse(r#"{"error": "refused"}"#).is_none());
    }
}
