//! How long `wg-daemon up` takes, and the memory that its tunnel holds when idle.

use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io::Write, thread};

use netns_tests::{End, Family, Implementation, KeyPair, Link, Namespace, unique_name};

use super::metrics::*;
use super::{Turn, megabytes};
use crate::results::Reading;

/// Long enough for the handshake's work and the first log lines to be over.
const SETTLE: Duration = Duration::from_millis(200);

pub fn start_up(turn: Turn) -> Vec<Reading> {
    let (near, far) = (Namespace::new(), Namespace::new());
    let [_, link] = Link::join(&near, &far, 0);
    let server = End::start(&far, link, 2, Implementation::Go);
    let keys = KeyPair::generate();
    server.set(&format!("peer {} allowed-ips 10.0.0.1", keys.public));

    let directory = tempfile::tempdir().expect("create a directory");
    let endpoint = server.endpoint(Family::V4).to_string();
    let path = write_client_file(directory.path(), &keys, &server, &endpoint);

    let program = turn.contender.program(turn.builds);
    let time = |verb| {
        near.enter(|| {
            let start = Instant::now();
            let mut command = std::process::Command::new(&program);
            let status = command.arg(verb).arg(&path).status();
            assert!(status.expect("run wg-daemon").success(), "{verb} failed");
            start.elapsed()
        })
    };
    let start_time = time("up");
    near.reach(server.inner(Family::V4));
    thread::sleep(SETTLE);
    let readings = vec![
        (START_TIME, 1e3 * start_time.as_secs_f64()),
        (IDLE_MEMORY, memory(&near, "Rss")),
        (IDLE_SHARE, memory(&near, "Pss")),
    ];
    time("down");
    readings
}

/// Writes the file of a client at 10.0.0.1 whose only peer is `server`, and returns its path.
pub fn write_client_file(
    directory: &Path,
    keys: &KeyPair,
    server: &End,
    endpoint: &str,
) -> PathBuf {
    let path = directory.join(unique_name() + ".conf");
    let mut options = fs::File::options();
    let file = options.write(true).create(true).mode(0o600).open(&path);
    let text = format!(
        "[Interface]\nPrivateKey = {}\nAddress = 10.0.0.1/24\n\
         [Peer]\nPublicKey = {}\nAllowedIPs = 10.0.0.2\nEndpoint = {endpoint}\n",
        keys.private, server.keys.public,
    );
    file.and_then(|mut file| file.write_all(text.as_bytes()))
        .expect("write the configuration");
    path
}

/// The sum of one figure of `smaps_rollup` over the manager and the packet process.
fn memory(host: &Namespace, figure: &str) -> f64 {
    let lines = host.run(&format!(
        "for pid in $(pgrep --ns $$ --nslist net --exact wg-daemon); do
             awk '$1 == \"{figure}:\" {{ print $2 }}' /proc/$pid/smaps_rollup
         done"
    ));
    assert_eq!(lines.lines().count(), 2, "expected two processes");
    let kibibytes = lines
        .lines()
        .map(|line| line.parse::<u64>().expect("a size"));
    megabytes(1024 * kibibytes.sum::<u64>())
}
