//! `run` beside `up`, and `proxy` beside a forwarder on wireguard-go's netstack. The server is
//! always wireguard-go, and only `up` has privilege.

use std::fs;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use netns_tests::Family::V4;
use netns_tests::{
    End, Implementation, KeyPair, Link, Namespace, PATIENCE, PORT, Process, User, wait_until,
};
use nix::sys::socket::{setsockopt, sockopt::ReceiveTimeout};
use nix::sys::time::TimeVal;

use super::metrics::*;
use super::{Turn, megabytes};
use crate::contender::Kind;
use crate::delay_line::DelayLine;
use crate::iperf::Iperf;
use crate::results::Reading;

const SERVER: &str = "10.0.0.2";
/// iperf3's port, which a forwarder takes on loopback too.
const SERVICE: u16 = 5201;
/// With loss, TCP takes many round trips to settle.
const LOSSY_TIME_FACTOR: u32 = 5;
const CONNECTIONS: usize = 1000;
const BYTES_EACH_WAY: usize = 256 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Up,
    Down,
}

struct Site {
    user: User,
    server: End,
    _line: Option<DelayLine>,
}

pub fn run_stream(turn: Turn, direction: Direction) -> Vec<Reading> {
    let site = Site::new(turn, false);
    if turn.contender.label != "up" {
        let client = |line: &str| {
            site.user
                .spawn(&format!("wg-daemon run wg0.conf -- {line}"))
        };
        return vec![site.iperf(SERVER, turn.seconds, direction, client)];
    }
    site.user.run_as_root("wg-daemon up ./wg0.conf");
    let reading = site.iperf(SERVER, turn.seconds, direction, |line| {
        site.user.spawn(line)
    });
    site.user.run_as_root("wg-daemon down ./wg0.conf");
    vec![reading]
}

/// From the start of `run` until its command has a server's first line. The bare command has
/// that over the wire.
pub fn run_start(turn: Turn) -> Vec<Reading> {
    let site = Site::new(turn, false);
    let listener = site.listen();
    let (prefix, server) = match turn.contender.kind {
        Kind::Bare => ("", site.server.link.address(V4).to_string()),
        _ => ("wg-daemon run wg0.conf --", SERVER.into()),
    };
    let greeter = thread::spawn(move || listener.accept()?.0.write_all(b"hello\n"));
    let times = site.user.run(&format!(
        "echo $EPOCHREALTIME
         {prefix} bash -ec 'read -r </dev/tcp/{server}/{SERVICE}; echo $EPOCHREALTIME'"
    ));
    greeter.join().expect("the server").expect("greet");
    let times: Vec<f64> = times.lines().flat_map(str::parse).collect();
    vec![(START_TIME, 1e3 * (times[1] - times[0]))]
}

pub fn proxy_stream(turn: Turn, direction: Direction, is_lossy: bool) -> Vec<Reading> {
    let site = Site::new(turn, is_lossy);
    let forwarder = site.forwarder(turn);
    let seconds = turn.seconds * if is_lossy { LOSSY_TIME_FACTOR } else { 1 };
    let reading = site.iperf("127.0.0.1", seconds, direction, |it| site.user.spawn(it));
    vec![reading, site.peak_memory(&forwarder)]
}

/// All connections are open before any sends, and then all send and receive at once.
pub fn proxy_crowd(turn: Turn) -> Vec<Reading> {
    let site = Site::new(turn, false);
    let host = &site.user.namespace;
    host.run(&format!(
        "prlimit --pid {} --nofile=4096:",
        std::process::id()
    ));
    let (listener, forwarder) = (site.listen(), site.forwarder(turn));
    let open = |_| {
        let near = host.enter(|| TcpStream::connect(("127.0.0.1", SERVICE)));
        [near.expect("connect"), listener.accept().expect("accept").0]
    };
    let pairs: Vec<_> = (0..CONNECTIONS).map(open).collect();
    let (start, bytes) = (Instant::now(), &vec![0; BYTES_EACH_WAY]);
    let send = |mut stream: &TcpStream| stream.write_all(bytes).expect("send");
    let receive = |stream: &TcpStream| {
        stream
            .set_read_timeout(Some(2 * PATIENCE))
            .expect("set a timeout");
        let received = io::copy(&mut stream.take(bytes.len() as u64), &mut io::sink());
        assert_eq!(received.expect("receive"), bytes.len() as u64);
    };
    thread::scope(|scope| {
        for [near, far] in &pairs {
            scope.spawn(move || (send(near), receive(near)));
            scope.spawn(move || (receive(far), send(far)));
        }
    });
    let bits = (2 * 8 * CONNECTIONS * BYTES_EACH_WAY) as f64;
    let rate = bits / start.elapsed().as_secs_f64() / 1e9;
    vec![site.peak_memory(&forwarder), (THROUGHPUT, rate)]
}

impl Site {
    /// A lossy wire has a round trip of 20 ms, and loses one datagram in a thousand each way.
    fn new(turn: Turn, is_lossy: bool) -> Self {
        let hosts = [Namespace::new(), Namespace::new()];
        let line = is_lossy.then(|| DelayLine::join(&hosts, Duration::from_millis(10)));
        let join = if is_lossy { Link::adopt } else { Link::join };
        let [_, link] = join(&hosts[0], &hosts[1], 0);
        for host in hosts.iter().filter(|_| is_lossy) {
            // Without the offload, a loss is of one datagram and not of a whole batch.
            host.run(
                "ethtool --offload veth0 tx-udp-segmentation off
                 nft 'add table inet t; add chain inet t in { type filter hook input priority 0; }'
                 nft 'add rule inet t in iif veth0 numgen random mod 1000 0 drop'",
            );
        }
        let program = match turn.contender.kind {
            Kind::Daemon(Implementation::Ours) => turn.contender.program(turn.builds),
            _ => turn.builds.daemon.clone(),
        };
        let user = User::new(&hosts[0], &program);
        let server = End::start(&hosts[1], link, 2, Implementation::Go);
        let (keys, theirs) = (KeyPair::generate(), server.keys.public);
        server.set(&format!("peer {} allowed-ips 10.0.0.1", keys.public));
        let (private, endpoint) = (keys.private, format!("198.18.0.2:{PORT}"));
        let file = format!(
            "[Interface]\nPrivateKey = {private}\nAddress = 10.0.0.1/24\n\
             [Peer]\nPublicKey = {theirs}\nEndpoint = {endpoint}\nAllowedIPs = {SERVER}/32\n"
        );
        user.write("wg0.conf", &file);
        let (private, theirs) = (private.hex(), theirs.hex());
        let settings = format!(
            "private_key={private}\npublic_key={theirs}\nendpoint={endpoint}\nallowed_ip={SERVER}/32\n"
        );
        user.write("settings", &settings);
        Self {
            user,
            server,
            _line: line,
        }
    }

    fn listen(&self) -> TcpListener {
        let bind = || TcpListener::bind(("0.0.0.0", SERVICE));
        let listener = self.server.namespace.enter(bind).expect("listen");
        // A client that never comes must fail the turn, and not hang the run.
        let limit = TimeVal::new(PATIENCE.as_secs() as _, 0);
        setsockopt(&listener, ReceiveTimeout, &limit).expect("set a timeout");
        listener
    }

    fn forwarder(&self, turn: Turn) -> Process {
        if turn.contender.kind == Kind::Daemon(Implementation::Ours) {
            let forward = format!("-L {SERVICE}:{SERVER}:{SERVICE}");
            return self.user.start_proxy(&format!("wg0.conf {forward}"));
        }
        fs::copy(&turn.builds.netstack, self.user.path("netstack")).expect("copy the baseline");
        let line = format!("./netstack 10.0.0.1 127.0.0.1:{SERVICE} {SERVER}:{SERVICE} settings");
        let baseline = self.user.spawn(&line);
        wait_until("the baseline", || baseline.log().contains("listening on"));
        baseline
    }

    fn iperf(
        &self,
        target: &str,
        seconds: u32,
        direction: Direction,
        spawn: impl FnOnce(&str) -> Process,
    ) -> Reading {
        let reverse = if direction == Direction::Down {
            "--reverse"
        } else {
            ""
        };
        let line =
            format!("iperf3 --client {target} --time {seconds} --json --interval 0.25 {reverse}");
        let run = Iperf::start_by(&self.server.namespace, self.server.inner(V4), || {
            spawn(&line)
        });
        let delivered = match direction {
            Direction::Up => run.finish(),
            Direction::Down => run.finish_reversed(),
        };
        (THROUGHPUT, delivered.gigabits())
    }

    /// Pages that the processes share count once for each.
    fn peak_memory(&self, forwarder: &Process) -> Reading {
        let pid = forwarder.pid();
        let kibibytes = self.user.namespace.run(&format!(
            "for pid in {pid} $(pgrep --parent {pid}); do cat /proc/$pid/status; done |
             awk '/^VmHWM/ {{ sum += $2 }} END {{ print sum }}'"
        ));
        let kibibytes: u64 = kibibytes.parse().expect("a number");
        (FORWARDER_MEMORY, megabytes(kibibytes << 10))
    }
}
