//! `wg-daemon status`: each daemon's report, checked against the host, with a cure for each
//! problem. It changes nothing, and sends no packet unless it is asked to probe.

mod check;
mod events;
mod output;
mod probe;
mod survey;
mod text;
mod watch;

use std::io::{self, Write};
use std::net::IpAddr;

use super::error::Error;
use super::options::parse_tunnel_name;
use crate::manager;
use crate::platform::clock;
use survey::{Depth, Survey};

#[derive(clap::Args)]
pub struct StatusCommand {
    /// The interface to show [default: all]
    #[arg(value_name = "IFNAME", value_parser = parse_tunnel_name)]
    interface: Option<String>,

    /// Print JSON
    #[arg(long)]
    json: bool,

    /// Ping through the tunnel to find the path's MTU: each peer, or only this address
    #[arg(long, value_name = "ADDRESS", require_equals = true)]
    probe: Option<Option<IpAddr>>,

    /// Exit with 1 if an interface is missing or a peer has a problem, and print only that
    #[arg(long)]
    check: bool,

    /// Show live rates, the busiest peer first
    #[arg(long, conflicts_with_all = ["json", "probe", "check", "events"])]
    watch: bool,

    /// Stream connects, roams, silences and problems as JSON lines
    #[arg(long, conflicts_with_all = ["probe", "check"])]
    events: bool,
}

impl StatusCommand {
    pub fn run(self) -> Result<(), Error> {
        let survey = Survey::new(self.interface.clone());
        manager::block_on(async {
            match self {
                Self { watch: true, .. } => watch::run(survey).await,
                Self { events: true, .. } => events::run(survey).await,
                _ => self.show(survey).await,
            }
        })
    }

    async fn show(&self, mut survey: Survey) -> Result<(), Error> {
        let depth = Depth {
            probe: self.probe.map(Into::into),
            checks_threads: self.check,
        };
        let (status, mut outcome) = survey.take(depth).await?;
        let is_empty = status.interfaces.is_empty() && status.problems.is_empty();
        if is_empty && self.interface.is_some() {
            return outcome;
        }
        let mut out = io::BufWriter::new(io::stdout().lock());
        let written = if self.json {
            let written = serde_json::to_writer_pretty(&mut out, &status);
            written.map_err(Into::into).and_then(|()| writeln!(out))
        } else if self.check {
            check::write(&mut out, &status)
        } else if is_empty && outcome.is_ok() {
            writeln!(out, "{}", Error::NoInterface)
        } else {
            text::write(&mut out, &status, clock::now().unix.as_secs())
        };
        if self.check {
            outcome = outcome.and(check::judge(&status));
        }
        Error::of_output(written.and_then(|()| out.flush())).and(outcome)
    }
}
