//! How long a download stalls when the client changes network.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use netns_tests::{End, Family, Implementation, KeyPair, Link, Namespace, PORT};

use super::Turn;
use super::metrics::*;
use super::start_up::write_client_file;
use crate::contender::Kind;
use crate::results::Reading;

/// The server's address, which both networks lead to.
const SERVER: &str = "198.19.0.1";
/// The download before and after the change, which the stall lies between.
const SETTLE: Duration = Duration::from_secs(1);
const LONGEST_STALL: Duration = Duration::from_secs(120);
/// The server sends about 8 Mbit/s, in pieces of this many bytes.
const PIECE: usize = 1000;
const PIECE_INTERVAL: Duration = Duration::from_millis(1);

/// The server is wireguard-go. The client only acknowledges, so once the data stops it has nothing
/// to send from its new address.
pub fn network_change(turn: Turn) -> Vec<Reading> {
    let (near, far) = (Namespace::new(), Namespace::new());
    let [link, far_link] = Link::join(&near, &far, 0);
    Link::join(&near, &far, 1);
    far.run(&format!("ip address add {SERVER}/32 dev lo"));
    near.run("ip route add default via 198.18.0.2");
    let server = End::start(&far, far_link, 2, Implementation::Go);
    let (directory, endpoint) = (
        tempfile::tempdir().expect("create a directory"),
        format!("{SERVER}:{PORT}"),
    );
    let (mut rival, mut down) = (None, None);
    let key = if turn.contender.kind == Kind::Daemon(Implementation::Ours) {
        let keys = KeyPair::generate();
        let file = write_client_file(directory.path(), &keys, &server, &endpoint);
        let (program, file) = (turn.contender.program(turn.builds), file.display());
        near.run(&format!("{} up {file}", program.display()));
        down = Some(format!("{} down {file}", program.display()));
        keys.public
    } else {
        let client = rival.insert(End::start(&near, link, 1, turn.launch()));
        let key = server.keys.public;
        client.set(&format!(
            "peer {key} allowed-ips 10.0.0.2 endpoint {endpoint}"
        ));
        client.keys.public
    };
    server.set(&format!("peer {key} allowed-ips 10.0.0.1"));
    near.reach(server.inner(Family::V4));

    let stall = longest_stall(&near, &server, || {
        near.run("ip link set veth0 down; ip route add default via 198.18.1.2");
    });
    down.map(|down| near.run(&down));
    vec![(OUTAGE, stall.as_secs_f64())]
}

/// Downloads from before `change` until the data has flowed again for a while.
fn longest_stall(client: &Namespace, server: &End, change: impl FnOnce() + Send) -> Duration {
    let address = (server.inner(Family::V4), 0);
    let listener = server
        .namespace
        .enter(|| TcpListener::bind(address))
        .expect("listen");
    let address = listener.local_addr().expect("the listener's address");
    let mut download = client
        .enter(|| TcpStream::connect(address))
        .expect("connect");
    let (mut upload, _) = listener.accept().expect("accept");
    download
        .set_read_timeout(Some(LONGEST_STALL))
        .expect("set a timeout");
    upload
        .set_write_timeout(Some(LONGEST_STALL))
        .expect("set a timeout");
    thread::scope(|scope| {
        scope.spawn(move || {
            while upload.write_all(&[0; PIECE]).is_ok() {
                thread::sleep(PIECE_INTERVAL);
            }
        });
        let changing = scope.spawn(|| {
            thread::sleep(SETTLE);
            change();
            thread::sleep(SETTLE);
        });
        let (mut last, mut longest, mut buffer) = (Instant::now(), Duration::ZERO, [0; 1 << 16]);
        // The last read starts well after the change, so it cannot be of data from before it.
        let mut is_last = false;
        while !std::mem::replace(&mut is_last, changing.is_finished()) {
            let len = download.read(&mut buffer).expect("the download resumes");
            assert!(len > 0, "the server hung up");
            longest = longest.max(last.elapsed());
            last = Instant::now();
        }
        drop(download);
        longest
    })
}
