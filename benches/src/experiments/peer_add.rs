//! How long `wg-daemon peer add` takes on a large server, and whether its other peers notice.

use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use netns_tests::{End, Family, Implementation, Link, Namespace, PORT, unique_name};

use super::Turn;
use super::metrics::*;
use super::scale::idle_peers;
use crate::pinger::Pinger;
use crate::results::Reading;

const OTHER_PEERS: u32 = 10_000;
const ADDITIONS: usize = 10;
const PING_INTERVAL: Duration = Duration::from_millis(1);

pub fn peer_add(turn: Turn) -> Vec<Reading> {
    let (near, far) = (Namespace::new(), Namespace::new());
    let [link, _] = Link::join(&near, &far, 0);
    let client = End::start(&near, link, 2, Implementation::Go);

    let directory = tempfile::tempdir().expect("create a directory");
    let (name, program) = (unique_name(), turn.contender.program(turn.builds));
    let path = directory.path().join(format!("{name}.conf"));
    let command = |verb: &str, rest: &str| {
        let (program, path) = (program.display(), path.display());
        far.run(&format!("{program} {verb} {path} {rest}"))
    };
    let options = format!("--endpoint 198.18.0.2:{PORT} --address 10.0.0.1/8");
    command("init", &options);
    let file = fs::File::options().append(true).open(&path);
    let peers = format!(
        "[Peer]\nPublicKey={}\nAllowedIPs={}\n{}",
        client.keys.public,
        client.inner(Family::V4),
        idle_peers(OTHER_PEERS)
    );
    file.and_then(|mut file| file.write_all(peers.as_bytes()))
        .expect("add the peers");
    command("up", "");
    let key = far.run(&format!("wg show {name} public-key"));
    client.set(&format!(
        "peer {key} allowed-ips 10.0.0.1 endpoint 198.18.0.2:{PORT}"
    ));
    let server = [10, 0, 0, 1].into();
    near.reach(server);

    let pinger = Pinger::start(&near, server, PING_INTERVAL);
    let time = |number| {
        let start = Instant::now();
        command("peer add", &format!("client-{number}"));
        start.elapsed()
    };
    let longest = (0..ADDITIONS).map(time).max().unwrap_or_default();
    let pings = pinger.stop();
    let peers = far.run(&format!("wg show {name} peers")).lines().count();
    command("down", "");
    assert_eq!(peers, 1 + OTHER_PEERS as usize + ADDITIONS, "peers served");
    vec![
        (LONGEST_ADDITION, longest.as_secs_f64()),
        (PINGS_ANSWERED, pings.percent_answered()),
        (SLOW_ROUND_TRIP, pings.round_trip(0.99)),
    ]
}
