//! `status --watch`: each peer's rates since the last look, the busiest first.
//!
//! On a terminal each table replaces the last. No mode of the terminal outlasts a write, so an
//! interruption leaves nothing to restore.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::io::{self, Write};
use std::time::Instant;

use super::output::{InterfaceStatus, PeerStatus, Status};
use super::survey::{self, Depth, Survey};
use super::text::{ago, bytes};
use crate::cli::error::Error;
use crate::config::printable;
use crate::platform::{clock, terminal};

/// Goes to the top, clears the screen, and cuts long lines off.
const BEGIN_SCREEN: &str = "\x1b[H\x1b[J\x1b[?7l";
const END_SCREEN: &str = "\x1b[?7h";
const HEADINGS: [&str; 7] = [
    "INTERFACE",
    "PEER",
    "RECEIVING",
    "SENDING",
    "HANDSHAKE",
    "ENDPOINT",
    "PROBLEM",
];
/// The columns that are aligned to the right.
const RATES: std::ops::Range<usize> = 2..4;
/// How much of a name, and of the key of a peer without one, is shown.
const NAME_WIDTH: usize = 24;
const KEY_WIDTH: usize = 12;

type Row = [String; HEADINGS.len()];

pub async fn run(mut survey: Survey) -> Result<(), Error> {
    let mut earlier = Vec::new();
    loop {
        let start = Instant::now();
        let (status, outcome) = survey.take(Depth::default()).await?;
        let rest = survey::rest_after(start);
        let mut lines = match outcome {
            Err(error) if survey::is_lasting(&error) => return Err(error),
            Err(error) => vec![error.to_string()],
            Ok(()) if status.interfaces.is_empty() => vec![Error::NoInterface.to_string()],
            Ok(()) => Vec::new(),
        };
        lines.extend(remarks(&status));
        let height = terminal::height();
        // The headings take a line, and so do the count of the rest and the cursor.
        let room = height.map_or(usize::MAX, |all| all.saturating_sub(lines.len() + 3));
        let now = clock::now().unix.as_secs();
        lines.extend(table(&status.interfaces, &earlier, room, now));
        let text = lines.join("\n");
        let screen = match height {
            Some(_) => format!("{BEGIN_SCREEN}{text}{END_SCREEN}\n"),
            None => format!("{text}\n\n"),
        };
        if let Err(error) = io::stdout().write_all(screen.as_bytes()) {
            return Error::of_output(Err(error));
        }
        earlier = status.interfaces;
        tokio::time::sleep(rest).await;
    }
}

/// What is wrong, but with no one peer.
fn remarks(status: &Status) -> impl Iterator<Item = String> {
    let of_interfaces = status.interfaces.iter().filter_map(|interface| {
        let codes = interface.problems.iter().map(|problem| &*problem.code);
        let mut faults = Vec::from_iter(interface.outage.into_iter().chain(codes));
        faults.sort_unstable();
        faults.dedup();
        let name = printable(&interface.name);
        (!faults.is_empty()).then(|| format!("{name}: {}", faults.join(", ")))
    });
    of_interfaces.chain(status.problems.iter().map(|it| it.message.clone()))
}

/// Bytes a second, received and sent. A peer that is new, or whose counters have started again,
/// has none yet.
type Rates = Option<(u64, u64)>;

fn rates<'a>(
    interface: &'a InterfaceStatus,
    earlier: &'a [InterfaceStatus],
) -> impl Iterator<Item = (&'a InterfaceStatus, &'a PeerStatus, Rates)> {
    let earlier = earlier.iter().find(|it| it.name == interface.name);
    let peers = earlier.iter().flat_map(|it| &it.peers);
    let peers: HashMap<_, _> = peers.map(|peer| (&peer.public_key, peer)).collect();
    let of_peer = move |peer: &PeerStatus| {
        let seconds = (interface.read_at - earlier?.read_at).as_secs_f64();
        let rate = |new: u64, old| Some((new.checked_sub(old)? as f64 / seconds) as u64);
        let old = peers.get(&peer.public_key)?;
        rate(peer.rx_bytes, old.rx_bytes).zip(rate(peer.tx_bytes, old.tx_bytes))
    };
    let peers = interface.peers.iter();
    peers.map(move |peer| (interface, peer, of_peer(peer)))
}

fn table(
    interfaces: &[InterfaceStatus],
    earlier: &[InterfaceStatus],
    room: usize,
    now: u64,
) -> Vec<String> {
    let mut peers = Vec::from_iter(interfaces.iter().flat_map(|it| rates(it, earlier)));
    peers.sort_by_key(|(_, peer, rates)| {
        let total = rates.map_or(0, |(received, sent)| received.saturating_add(sent));
        Reverse((total, !peer.problems.is_empty(), peer.last_handshake))
    });
    let shown = peers.iter().take(room);
    let shown = shown.map(|(interface, peer, rates)| row(&interface.name, peer, *rates, now));
    let headings = (!interfaces.is_empty()).then(|| HEADINGS.map(String::from));
    let mut lines = align(&Vec::from_iter(headings.into_iter().chain(shown)));
    if peers.len() > room {
        lines.push(format!("and {} more", peers.len() - room));
    }
    lines
}

fn row(interface: &str, peer: &PeerStatus, rates: Rates, now: u64) -> Row {
    let label = match &peer.name {
        Some(name) => shorten(&printable(name), NAME_WIDTH),
        None => shorten(&peer.public_key, KEY_WIDTH),
    };
    let rate = |rate: Option<u64>| rate.map_or("-".into(), |rate| bytes(rate) + "/s");
    let handshake = peer.last_handshake.map(|at| ago(now.saturating_sub(at)));
    let codes = Vec::from_iter(peer.problems.iter().map(|problem| &*problem.code));
    [
        printable(interface),
        label,
        rate(rates.map(|rates| rates.0)),
        rate(rates.map(|rates| rates.1)),
        handshake.unwrap_or("never".into()),
        peer.endpoint.map_or("none".into(), |it| it.to_string()),
        codes.join(", "),
    ]
}

fn shorten(text: &str, width: usize) -> String {
    match text.chars().count() > width {
        true => text.chars().take(width - 1).chain(['…']).collect(),
        false => text.into(),
    }
}

fn align(rows: &[Row]) -> Vec<String> {
    // A rate's column is as wide as any rate, so that the table stays still.
    const RATE_WIDTH: usize = "1023.99 KiB/s".len();
    let widest = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: [_; HEADINGS.len()] = std::array::from_fn(|at| widest(at).unwrap_or(0));
    let cell = |(column, text): (usize, &String)| match RATES.contains(&column) {
        true => format!("{text:>RATE_WIDTH$}  "),
        false => format!("{text:width$}  ", width = widths[column]),
    };
    let line = |row: &Row| String::from_iter(row.iter().enumerate().map(cell));
    rows.iter().map(|row| line(row).trim_end().into()).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    /// Each peer is a name, and the bytes that it has received and sent.
    fn interface(read_at: Instant, peers: &[(&str, u64, u64)]) -> [InterfaceStatus; 1] {
        let peer = |&(name, rx_bytes, tx_bytes): &(&str, _, _)| PeerStatus {
            public_key: name.into(),
            rx_bytes,
            tx_bytes,
            ..PeerStatus::default()
        };
        let peers = peers.iter().map(peer).collect();
        [survey::describe(
            "wg0",
            (Default::default(), read_at),
            Vec::new(),
            peers,
        )]
    }

    #[test]
    fn rates_are_per_second_and_the_busiest_come_first_as_far_as_there_is_room() {
        let start = Instant::now();
        let earlier = interface(start, &[("idle", 9000, 9), ("reset", 7, 7), ("busy", 0, 0)]);
        let peers = [("idle", 9000, 9), ("reset", 0, 0), ("busy", 4096, 10)];
        let later = interface(start + Duration::from_secs(2), &peers);
        let words = |room| {
            let lines = table(&later, &earlier, room, 0).into_iter().skip(1);
            Vec::from_iter(lines.map(|it| Vec::from_iter(it.split_whitespace()).join(" ")))
        };
        let busy = "wg0 busy 2.00 KiB/s 5 B/s never none";
        let others = [
            "wg0 idle 0 B/s 0 B/s never none",
            "wg0 reset - - never none",
        ];
        assert_eq!(words(3), [busy, others[0], others[1]]);
        assert_eq!(words(1), [busy, "and 2 more"]);
    }
}
