//! Clients that die, stall or crowd in, at the control socket and at the metrics page.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpStream};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;

use netns_tests::Implementation::Ours;
use netns_tests::{
    Daemon, Key, Launch, Namespace, PATIENCE, Signal, unique_name, wait_until, while_paused,
};
use nix::sys::socket::{setsockopt, sockopt};

use crate::common::{OK, is_bound, log_lines, lone_daemon};
use crate::control::{connect, converse};

fn add_peers(daemon: &Daemon, count: usize) {
    let peers = (0..count).map(|_| format!("public_key={}\n", Key::random().hex()));
    let request = format!("set=1\n{}", String::from_iter(peers));
    assert_eq!(daemon.request(&request), OK);
}

fn connect_to_metrics(daemon: &Daemon) -> TcpStream {
    let stream = daemon
        .namespace
        .enter(|| TcpStream::connect("127.0.0.1:9586"));
    let stream = stream.unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream
}

fn start_scrape(daemon: &Daemon) -> TcpStream {
    let mut stream = connect_to_metrics(daemon);
    setsockopt(&stream, sockopt::RcvBuf, &(32 << 10)).unwrap();
    stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
    stream.read_exact(&mut [0]).unwrap();
    stream
}

fn count_peer_samples(mut scrape: TcpStream) -> usize {
    let mut page = String::new();
    scrape.read_to_string(&mut page).unwrap();
    page.matches("\nwg_daemon_peer_").count()
}

#[test]
fn a_set_whose_client_dies_before_its_end_is_not_applied() {
    let daemon = lone_daemon();
    let start = format!("set=1\nfwmark=1\npublic_key={}\n", Key::random().hex());
    let cut_off = [start.clone() + "allowed_ip=10.1.2.3/3", start];
    for (number, text) in (1..).zip(&cut_off) {
        drop(connect(&daemon, text));
        wait_until("the refusal", || log_lines(&daemon, "went away") == number);
        assert_eq!(daemon.request("get=1"), OK);
    }
    assert_eq!(converse(&daemon, &cut_off[0]), "errno=0\n\n");
    assert!(daemon.show("allowed-ips").ends_with("0.0.0.0/3"));
}

#[test]
fn a_whole_set_is_applied_though_its_client_does_not_wait() {
    let daemon = lone_daemon();
    while_paused(&daemon, || drop(connect(&daemon, "set=1\nfwmark=1\n\n")));
    wait_until("the mark", || daemon.show("fwmark") == "0x1");
}

#[test]
fn stalled_scrapers_hold_up_nobody_lose_nothing_and_take_little_memory() {
    const PEERS: usize = 5000;
    let host = Namespace::new();
    host.sysctl("net/ipv4/tcp_wmem", "4096 65536 65536");
    let daemon = Daemon::start(&host, Launch::ours().env("WG_METRICS", "9586"));
    add_peers(&daemon, PEERS);
    let before = daemon.process.memory();
    let mut stalled: Vec<_> = (0..12).map(|_| start_scrape(&daemon)).collect();
    // Silent clients give way before those that are being answered.
    let _silent: Vec<_> = (0..40).map(|_| connect_to_metrics(&daemon)).collect();

    assert_eq!(count_peer_samples(start_scrape(&daemon)), 3 * PEERS);
    assert_eq!(daemon.request("health=1"), OK);
    // One page has 2 MB.
    assert!(daemon.process.memory() < before + (8 << 20));
    assert_eq!(count_peer_samples(stalled.remove(0)), 3 * PEERS);
}

#[test]
fn idle_clients_give_way_to_wg_and_to_a_slow_reader_when_descriptors_are_few() {
    let launch = Launch::ours().under(&["prlimit", "--nofile=256"]);
    let daemon = Daemon::start(&Namespace::new(), launch.env("WG_THREADS", "4"));
    add_peers(&daemon, 5000);
    let mut slow = connect(&daemon, "get=1\n\n");
    slow.shutdown(Shutdown::Write).unwrap();
    slow.read_exact(&mut [0]).unwrap();
    let mut idle: Vec<_> = (0..260).map(|_| connect(&daemon, "")).collect();

    daemon.set("listen-port 7000");
    assert!(is_bound(&daemon.namespace, 7000));
    assert_eq!(idle[0].read(&mut [0]).unwrap(), 0);
    let mut rest = String::new();
    slow.read_to_string(&mut rest).unwrap();
    assert!(rest.ends_with("errno=0\n\n"));
}

#[test]
fn a_client_gives_way_when_the_descriptors_run_out_all_the_same() {
    let daemon = lone_daemon();
    let mut idle: Vec<_> = (0..40).map(|_| connect(&daemon, "")).collect();
    daemon.stats();
    let line = format!("prlimit --pid {} --nofile=40", daemon.process.pid());
    daemon.namespace.run(&line);
    idle.extend((0..40).map(|_| connect(&daemon, "")));
    assert_eq!(daemon.request("get=1"), OK);
}

#[test]
fn with_a_manager_a_signal_is_passed_on_and_only_the_manager_stops_it() {
    let (host, name) = (Namespace::new(), unique_name());
    let (mut manager, theirs) = UnixStream::pair().unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let mut command = host.command(Ours.program());
    command.args(["-f", "--manager-fd=0", &name]);
    command.stdin(OwnedFd::from(theirs)).stderr(Stdio::null());
    let mut child = command.spawn().unwrap();
    let answers = || host.try_run(&format!("wg show {name}")).is_ok();
    wait_until("the control socket", answers);

    let pid = nix::unistd::Pid::from_raw(child.id().cast_signed());
    nix::sys::signal::kill(pid, Signal::SIGTERM).unwrap();
    manager.read_exact(&mut [0]).unwrap();
    assert!(answers());
    drop(manager);
    assert_eq!(child.wait().unwrap().code(), Some(0));
}
