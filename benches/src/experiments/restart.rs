//! How long a tunnel is silent when systemd starts its server again.

use std::thread;
use std::time::Duration;

use netns_tests::{End, Family, Implementation, KeyPair, Launch, Link, Machine, Namespace, PORT};

use super::Turn;
use super::metrics::*;
use crate::contender::Kind;
use crate::pinger::Pinger;
use crate::results::Reading;

const PING_INTERVAL: Duration = Duration::from_millis(10);
/// Traffic before and after, which the silence lies between.
const SETTLE: Duration = Duration::from_millis(500);

/// Another daemon gets the fastest restart that its tools allow. If it exits while it starts,
/// the wait for it ends too, so that systemd tries again at once.
const RIVAL_UNIT: &str = "[Service]
ExecStart=/usr/local/bin/rival -f wg0
ExecStartPost=bash -ec 'until wg show wg0; do kill -0 $MAINPID; sleep 0.01; done; \
    wg setconf wg0 <(wg-quick strip wg0); ip address add 10.0.0.2/24 dev wg0; ip link set wg0 up'
Restart=always
RestartSec=200ms";

pub fn restart(turn: Turn) -> Vec<Reading> {
    outage(turn, "systemctl restart $unit")
}

pub fn crash(turn: Turn) -> Vec<Reading> {
    outage(turn, "systemctl kill --signal KILL $unit")
}

/// The client is wireguard-go and does all the sending, and the server's file has no
/// endpoint for it: the case in which the protocol itself is slowest to recover.
fn outage(turn: Turn, cause: &str) -> Vec<Reading> {
    let (near, far) = (Namespace::new(), Namespace::new());
    let [link, far_link] = Link::join(&near, &far, 0);
    let client = End::start(&near, link, 1, Launch::from(Implementation::Go));
    let (keys, machine) = (
        KeyPair::generate(),
        Machine::boot(&far, &turn.builds.daemon),
    );
    machine.configure(&format!(
        "[Interface]\nPrivateKey = {}\nListenPort = {PORT}\nAddress = 10.0.0.2/24\n\
         [Peer]\nPublicKey = {}\nAllowedIPs = 10.0.0.1",
        keys.private, client.keys.public
    ));
    let unit = match turn.contender.kind {
        Kind::Daemon(Implementation::Ours) => "wg-daemon@wg0",
        Kind::Daemon(Implementation::Go) => {
            machine.copy_in(&Implementation::Go.program(), "/usr/local/bin/rival");
            machine.run(&format!(
                "cat >/etc/systemd/system/rival.service <<'END'\n{RIVAL_UNIT}\nEND"
            ));
            "rival"
        }
        _ => panic!("this experiment is for ours and go"),
    };
    machine.run(&format!("systemctl start {unit}"));
    let (server, endpoint) = ([10, 0, 0, 2].into(), far_link.address(Family::V4));
    client.set(&format!(
        "peer {} allowed-ips {server} endpoint {endpoint}:{PORT}",
        keys.public
    ));
    near.reach(server);

    let pinger = Pinger::start(&near, server, PING_INTERVAL);
    thread::sleep(SETTLE);
    let before = client.peer(keys.public).last_handshake;
    // Handshake times are in whole seconds, and the new one must differ.
    thread::sleep(Duration::from_secs(1));
    machine.run(&format!("unit={unit}; {cause}"));
    netns_tests::wait_until("a new handshake", || {
        client.peer(keys.public).last_handshake > before
    });
    near.reach(server);
    thread::sleep(SETTLE);
    vec![(OUTAGE, pinger.stop().longest_silence().as_secs_f64())]
}
