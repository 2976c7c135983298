//! The problems of the running interface, for `/healthz` and the metrics page.
//!
//! Peers are judged one at a time, so a slow reader holds no list of them.

use std::collections::BTreeMap;
use std::fmt::Write;

use crate::config::show_key;
use crate::daemon::interface::Interface;
use crate::diagnosis::{self, Advice, CODES_OF_REPORTS, Host, HostAccess};
use crate::platform::clock;
use crate::uapi::{PeerReport, Report};

/// How many peers are judged before other tasks get a turn.
const PEERS_PER_TURN: usize = 256;
/// How many peers `/healthz` names.
const MAX_LISTED: usize = 100;

pub struct Examination {
    interface: &'static Interface,
    report: Report,
    host: Option<Host>,
    peers: Box<dyn Iterator<Item = (usize, PeerReport)>>,
    /// Those of the peers so far, by code.
    counts: BTreeMap<String, u64>,
}

pub struct Verdict {
    pub outage: Option<&'static str>,
    pub is_healthy: bool,
    /// Every code is there, so that a series exists before its first problem.
    pub counts: BTreeMap<String, u64>,
}

impl Examination {
    pub async fn begin(interface: &'static Interface, access: Option<HostAccess>) -> Self {
        let mut report = interface.report();
        report.private_key = None;
        Self {
            interface,
            host: Host::of(access, &report).await,
            report,
            peers: Box::new(interface.peers().enumerate()),
            counts: CODES_OF_REPORTS.map(|code| (code.into(), 0)).into(),
        }
    }

    /// The next peer that has problems.
    pub async fn next(&mut self) -> Option<(PeerReport, Vec<Advice>)> {
        loop {
            let (number, mut peer) = self.peers.next()?;
            if number % PEERS_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
            let strangers = &self.report.strangers;
            if strangers.iter().any(|it| peer.endpoint == Some(it.from)) {
                self.report.peers.push(peer.clone());
            }
            let problems = diagnosis::of_peer(&mut peer, None, self.host.as_mut()).await;
            if !problems.is_empty() {
                self.count(&problems);
                return Some((peer, problems));
            }
        }
    }

    fn count(&mut self, problems: &[Advice]) {
        for problem in problems {
            *self.counts.entry(problem.code.clone()).or_default() += 1;
        }
    }

    /// For when [`Self::next`] has gone through all the peers.
    pub async fn finish(mut self) -> Verdict {
        let outage = diagnosis::outage(&self.report, self.interface.is_responsive().await);
        let is_healthy = outage.is_none() && self.counts.values().all(|count| *count == 0);
        let now = clock::now().unix.as_secs();
        let own = diagnosis::of_interface(&self.report, self.host.as_ref(), now);
        self.count(&own);
        Verdict {
            outage,
            is_healthy,
            counts: self.counts,
        }
    }

    /// What is wrong, if anything. It has codes but no messages, which would give peers'
    /// addresses to anybody who asks.
    pub async fn complaints(mut self) -> Option<String> {
        let (mut text, mut count) = (String::new(), 0);
        // Writing to a string cannot fail.
        while let Some((peer, problems)) = self.next().await {
            count += 1;
            if count <= MAX_LISTED {
                let codes = Vec::from_iter(problems.into_iter().map(|problem| problem.code));
                let label = diagnosis::label(&show_key(peer.public_key.as_bytes()), &peer.name);
                let _ = writeln!(text, "{label}: {}", codes.join(", "));
            }
        }
        if count > MAX_LISTED {
            let _ = writeln!(text, "and {} more peers", count - MAX_LISTED);
        }
        let verdict = self.finish().await;
        if let Some(outage) = verdict.outage {
            text.insert_str(0, &format!("{outage}\n"));
        }
        (!verdict.is_healthy).then_some(text)
    }
}
