//! `status --events`: one line of JSON for each thing that happens, until it is interrupted.
//!
//! The daemon tells of its peers' events, and keeps the latest, so none is missed between its
//! start and our finding it. Problems come from comparing one status with the last.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use serde::Serialize;

use super::output::InterfaceStatus;
use super::survey::{self, Depth, Survey, given};
use crate::cli::error::Error;
use crate::config::show_key;
use crate::diagnosis::Advice;
use crate::platform::clock;
use crate::uapi::{self, Client, Report};

/// The output, field for field.
#[derive(Clone, Default, Serialize)]
struct Line {
    time: u64,
    interface: String,
    event: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    public_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    endpoint: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_endpoint: Option<SocketAddr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Advice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u64>,
}

/// The `problem` lines that hold now. A peer has each code at most once. An interface may have
/// one for several addresses, which its messages tell apart.
type Problems = BTreeMap<(String, String), Line>;

/// Why an interface is no longer followed.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error(transparent)]
    Daemon(#[from] Error),
    #[error(transparent)]
    Output(#[from] io::Error),
}

pub async fn run(mut survey: Survey) -> Result<(), Error> {
    let (mut followed, mut followers) = (HashSet::new(), FuturesUnordered::new());
    let mut ticks = tokio::time::interval(survey::INTERVAL);
    ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let mut is_later = false;
    loop {
        tokio::select! {
            _ = ticks.tick() => {
                for name in survey.names()? {
                    if followed.insert(name.clone()) {
                        followers.push(async move { (follow(&name, is_later).await, name) });
                    }
                }
                is_later = true;
            }
            Some((end, name)) = followers.next() => {
                followed.remove(&name);
                match end {
                    Ok(()) => {}
                    Err(End::Output(error)) => return Error::of_output(Err(error)),
                    Err(End::Daemon(error)) => bear(error, &name, &mut survey)?,
                }
            }
        }
    }
}

/// Fails if there is no use in going on after `error`.
fn bear(error: Error, name: &str, survey: &mut Survey) -> Result<(), Error> {
    let is_of_all = survey.name.is_none();
    match error {
        Error::Control(uapi::Error::NotUp(_)) => {}
        Error::Control(uapi::Error::OtherDaemon(_)) if is_of_all => survey.pass_over(name),
        Error::NoEvents(_) if is_of_all => {
            log::warn!("{error}");
            survey.pass_over(name);
        }
        _ if survey::is_lasting(&error) => return Err(error),
        _ => log::warn!("{error}"),
    }
    Ok(())
}

/// Returns when the daemon has ended. What it did before we began is news only if it `is_new`.
async fn follow(interface: &str, is_new: bool) -> Result<(), End> {
    let inspect = async || survey::inspect(interface, Depth::default(), &mut Ok(())).await;
    let mut client = Client::connect(interface).await.map_err(Error::from)?;
    let past = client.events().await;
    let mut status = Some(inspect().await?);
    let past = past.map_err(|error| match error {
        uapi::Error::HungUp(name) => Error::NoEvents(name),
        error => error.into(),
    })?;
    Line::now(interface, "up").print()?;
    if is_new {
        print_events(interface, past)?;
    }
    let (mut known, mut due) = (Problems::new(), Instant::now() + survey::INTERVAL);
    loop {
        if let Some(status) = status.take() {
            let current = problems(status);
            print_missing(&known, &current, "resolved")?;
            print_missing(&current, &known, "problem")?;
            known = current;
        }
        let Ok(news) = client.events().await else {
            return Ok(Line::now(interface, "down").print()?);
        };
        print_events(interface, news)?;
        let start = Instant::now();
        if start >= due {
            // If this fails, the next request for events shows whether the daemon has ended.
            status = inspect().await.ok();
            due = Instant::now() + survey::rest_after(start);
        }
    }
}

fn print_events(interface: &str, news: Report) -> io::Result<()> {
    if news.lost_events > 0 {
        let mut line = Line::now(interface, "lost");
        line.count = Some(news.lost_events);
        line.print()?;
    }
    news.events.into_iter().try_for_each(|event| {
        let line = Line {
            time: event.time,
            public_key: Some(show_key(event.public_key.as_bytes())),
            name: given(event.name.to_string()),
            endpoint: event.endpoint,
            previous_endpoint: event.previous_endpoint,
            ..Line::now(interface, &event.kind)
        };
        line.print()
    })
}

fn problems(status: InterfaceStatus) -> Problems {
    let mut lines = Problems::new();
    let line_of = |problem| Line {
        problem: Some(problem),
        ..Line::now(&status.name, "problem")
    };
    for problem in status.problems {
        let key = (problem.message.clone(), problem.code.clone());
        lines.insert(key, line_of(problem));
    }
    for peer in status.peers {
        for problem in peer.problems {
            let key = (peer.public_key.clone(), problem.code.clone());
            let mut line = line_of(problem);
            (line.public_key, line.name) = (Some(peer.public_key.clone()), peer.name.clone());
            lines.insert(key, line);
        }
    }
    lines
}

/// Prints, as `event`, those of `these` that are not among the `others`.
fn print_missing(these: &Problems, others: &Problems, event: &str) -> io::Result<()> {
    let mut missing = these.iter().filter(|(key, _)| !others.contains_key(*key));
    missing.try_for_each(|(_, line)| {
        let mut line = line.clone();
        (line.time, line.event) = (clock::now().unix.as_secs(), event.into());
        line.print()
    })
}

impl Line {
    fn now(interface: &str, event: &str) -> Self {
        Self {
            time: clock::now().unix.as_secs(),
            interface: interface.into(),
            event: event.into(),
            ..Self::default()
        }
    }

    /// Standard output is flushed at each line's end.
    fn print(&self) -> io::Result<()> {
        writeln!(io::stdout(), "{}", serde_json::to_string(self)?)
    }
}
