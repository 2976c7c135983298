//! The command lines, variables and descriptors of wireguard-go and boringtun.

use std::fs;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use netns_tests::Family::V4;
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{
    Daemon, End, KeyPair, Launch, Link, Namespace, PATIENCE, Signal, Tunnel, transfer, unique_name,
    wait_until,
};

use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::common::{log_lines, lone_daemon};
use crate::faults::Tracer;

fn program() -> String {
    format!("'{}'", Ours.program().display())
}

fn socket_path(name: &str) -> PathBuf {
    format!("/var/run/wireguard/{name}.sock").into()
}

/// Ends a daemon in the background as wg-quick does.
fn delete(host: &Namespace, name: &str) {
    host.run(&format!("ip link delete {name}"));
    wait_until("the socket to go", || !socket_path(name).exists());
}

#[test]
fn a_flag_or_a_variable_keeps_it_in_the_foreground() {
    for (variable, flag) in [("", "--foreground"), ("WG_PROCESS_FOREGROUND=1", "")] {
        let (host, name) = (Namespace::new(), unique_name());
        let mut process = host.spawn(&format!("env {variable} {} {flag} {name}", program()));
        wait_until("the socket", || {
            UnixStream::connect(socket_path(&name)).is_ok()
        });
        host.run(&format!("wg show {name}"));
        process.signal(Signal::SIGTERM);
        assert_eq!(process.wait().code(), Some(0));
        assert!(!host.has_link(&name), "another process was serving");
    }
}

/// `wg` removes a socket that does not listen, and the daemon would then fail or stop.
#[test]
fn wg_may_look_for_the_socket_while_the_daemon_starts() {
    let (host, name) = (Namespace::new(), unique_name());
    let slow = "strace -f -o /dev/null -e trace=listen -e inject=listen:delay_enter=500ms";
    let _process = host.spawn(&format!("{slow} {} -f {name}", program()));
    wait_until("wg", || host.try_run(&format!("wg show {name}")).is_ok());
    delete(&host, &name);
}

#[test]
fn asking_or_calling_it_wrongly_makes_no_link() {
    let host = Namespace::new();
    let (links, program) = (host.run("ip -brief link"), program());
    let version = host.run(&format!("{program} --version"));
    assert!(version.contains(env!("CARGO_PKG_VERSION")), "{version}");
    assert!(host.run(&format!("{program} --help")).contains("Usage"));
    for wrong in ["", "-f", "one two", "a/b", "sixteen-letters-x", "-t 0 x"] {
        let status = host.run(&format!("{program} {wrong} 2>/dev/null || echo $?"));
        assert_eq!(status, "2", "{wrong:?}");
    }
    assert_eq!(host.run("ip -brief link"), links);
}

#[test]
fn a_pattern_in_the_name_is_expanded_for_link_and_socket() {
    let (host, stem) = (Namespace::new(), unique_name() + "x");
    host.run(&format!("{0} {stem}%d; {0} {stem}%d", program()));
    for number in 0..2 {
        host.run(&format!("wg show {stem}{number}"));
        delete(&host, &format!("{stem}{number}"));
    }
}

#[test]
fn in_the_background_output_is_kept_only_if_a_level_is_asked_for() {
    for (variable, kept) in [
        ("", false),
        ("LOG_LEVEL=silent", false),
        ("LOG_LEVEL=error", true),
        ("LOG_LEVEL=verbose", true),
        ("LOG_LEVEL=debug", true),
    ] {
        let (host, name) = (Namespace::new(), unique_name());
        let log = tempfile::NamedTempFile::new().unwrap();
        let path = log.path().display();
        host.run(&format!("{variable} {} {name} &>{path}", program()));
        let mut stream = UnixStream::connect(socket_path(&name)).unwrap();
        stream.write_all(b"set=1\nwrong\n\n").unwrap();
        stream.read_exact(&mut [0]).unwrap();
        let log = fs::read_to_string(&log).unwrap();
        assert_eq!(log.contains("refused"), kept, "{variable}: {log}");
        delete(&host, &name);
    }
}

#[test]
fn boringtuns_flags_and_variables_are_taken() {
    let logs = tempfile::tempdir().unwrap();
    let [first, second] = ["1", "2"].map(|name| format!("{}/{name}", logs.path().display()));
    let flags = format!(
        "-t 3 -v debug -l {first} --tun-fd -1 --uapi-fd -1 --disable-drop-privileges \
         --disable-connected-udp --disable-multi-queue"
    );
    let by_flags = flags.split(' ').fold(Launch::ours(), Launch::arg);
    let by_variables = Launch::ours()
        .env("WG_THREADS", "3")
        .env("WG_LOG_LEVEL", "trace")
        .env("WG_LOG_FILE", &second)
        .env("WG_TUN_FD", "-1")
        .env("WG_UAPI_FD", "-1")
        .env("WG_SUDO", "1");
    let Tunnel { client, server } = Tunnel::new(by_flags, by_variables);
    for (end, log, multi_queue) in [(&client, first, false), (&server, second, true)] {
        assert_eq!(end.stat("workers"), "3");
        assert!(fs::read_to_string(log).unwrap().contains("initiation"));
        let link = end.namespace.run(&format!("ip -d link show {}", end.name));
        assert_eq!(link.contains("multi_queue"), multi_queue, "{link}");
    }
}

/// A new link's name and an open descriptor of it. Making one takes an ioctl, so
/// a daemon is started to do that, and stopped once its descriptor is copied.
fn open_tun(host: &Namespace, offload_header: bool) -> (String, OwnedFd) {
    let launch = Launch::ours().arg("--disable-multi-queue");
    let launch = launch.env("WG_TUN_OFFLOAD", &offload_header.to_string());
    let maker = Daemon::start(host, launch);
    let pid = maker.process.pid();
    let mut open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let is_tun = |path| fs::read_link(path).is_ok_and(|to| to == Path::new("/dev/net/tun"));
    let entry = open.find(|entry| is_tun(entry.path())).unwrap();
    let number = entry.file_name().to_str().unwrap().parse().unwrap();
    let pid = Pid::from_raw(pid.cast_signed()).unwrap();
    let process = pidfd_open(pid, PidfdFlags::empty()).unwrap();
    let tun = pidfd_getfd(process, number, PidfdGetfdFlags::empty()).unwrap();
    (maker.name.clone(), tun)
}

/// Runs a command line that puts a daemon in the background, with descriptors 3 and 4.
fn start_with(host: &Namespace, line: &str, third: OwnedFd, fourth: OwnedFd) {
    let mut shell = host.command("sh");
    shell.args(["-c", &format!("{line} 3<&0 4>&1 </dev/null >/dev/null")]);
    assert!(
        shell
            .stdin(third)
            .stdout(fourth)
            .status()
            .unwrap()
            .success()
    );
}

#[test]
fn it_takes_an_open_link_and_a_listening_socket_as_wireguard_go_does() {
    for offload_header in [false, true] {
        let (host, far) = (Namespace::new(), Namespace::new());
        let [_, link] = Link::join(&host, &far, 0);
        let server = End::start(&far, link, 2, Go);
        let (name, tun) = open_tun(&host, offload_header);
        let listener = UnixListener::bind(socket_path(&name)).unwrap();
        let line = format!("WG_TUN_FD=3 WG_UAPI_FD=4 {} {name}", program());
        start_with(&host, &line, tun, listener.into());

        let KeyPair { private, public } = KeyPair::generate();
        server.set(&format!("peer {public} allowed-ips 10.0.0.1"));
        let (peer, endpoint) = (server.keys.public, server.endpoint(V4));
        host.run(&format!(
            "wg set {name} private-key <(echo {private}) \
                 peer {peer} endpoint {endpoint} allowed-ips 10.0.0.2
             ip address add 10.0.0.1/24 dev {name}
             ip link set {name} up"
        ));
        transfer(&host, &far, server.inner(V4), 1 << 18);
        transfer(&far, &host, [10, 0, 0, 1].into(), 1 << 18);
        delete(&host, &name);
    }
}

#[test]
fn it_takes_one_open_connection_as_boringtun_does_and_ends_with_it() {
    let host = Namespace::new();
    let (name, tun) = open_tun(&host, false);
    let (mut ours, theirs) = UnixStream::pair().unwrap();
    let line = format!("{} --tun-fd 3 --uapi-fd 4 {name}", program());
    start_with(&host, &line, tun, theirs.into());
    assert!(!socket_path(&name).exists());

    ours.set_read_timeout(Some(PATIENCE)).unwrap();
    ours.write_all(b"set=1\nlisten_port=7\n\nget=1\n\n")
        .unwrap();
    let expected = b"errno=0\n\nlisten_port=7\nerrno=0\n\n";
    let mut replies = expected.map(|_| 0);
    ours.read_exact(&mut replies).unwrap();
    assert_eq!(&replies, expected);
    drop(ours);
    wait_until("the link to go", || !host.has_link(&name));
}

#[test]
fn a_descriptor_of_the_wrong_kind_is_named_and_nothing_is_left() {
    let (host, name) = (Namespace::new(), unique_name());
    for variable in ["WG_TUN_FD", "WG_UAPI_FD"] {
        for third in ["3</dev/null", "3<&-"] {
            let line = format!("{variable}=3 {} {name} {third}", program());
            let message = host.try_run(&line).unwrap_err();
            assert!(message.contains(variable), "{message}");
            assert!(!host.has_link(&name) && !socket_path(&name).exists());
        }
    }
}

#[test]
fn a_persistent_link_is_joined_and_outlives_the_daemon() {
    for (mode, threads) in [("", 2), ("multi_queue", 1), ("multi_queue", 2)] {
        let make = format!(r#"for name; do :; done; ip tuntap add "$name" mode tun {mode}"#);
        let launch = Launch::ours().under(&["sh", "-ec", &format!("{make}; exec \"$@\""), "sh"]);
        let launch = launch.env("WG_THREADS", &threads.to_string());
        let Tunnel { mut client, .. } = Tunnel::new(launch, Go);
        client.process.signal(Signal::SIGTERM);
        assert_eq!(client.process.wait().code(), Some(0));
        assert!(client.namespace.has_link(&client.name));
    }
}

#[test]
fn a_stale_socket_is_replaced_by_one_that_only_its_owner_can_use() {
    let (host, name) = (Namespace::new(), unique_name());
    fs::create_dir_all("/var/run/wireguard").unwrap();
    drop(UnixListener::bind(socket_path(&name)).unwrap());
    host.run(&format!("umask 0; {} {name}; wg show {name}", program()));
    let mode = fs::metadata(socket_path(&name))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o700);
    delete(&host, &name);
}

#[test]
fn a_name_and_a_port_are_free_as_soon_as_the_link_is_deleted() {
    let (host, name) = (Namespace::new(), unique_name());
    let up = format!(
        "{} {name}; wg set {name} listen-port 7; ip link set {name} up",
        program()
    );
    host.run(&format!(
        "for round in 1 2 3 4 5; do {up}; ip link delete {name}; done; {up}"
    ));
    delete(&host, &name);
}

#[test]
fn removing_the_socket_ends_the_daemon() {
    let mut daemon = lone_daemon();
    fs::remove_file(daemon.socket_path()).unwrap();
    assert_eq!(daemon.process.wait().code(), Some(0));
    assert!(!daemon.namespace.has_link(&daemon.name));
}

#[test]
fn a_link_that_cannot_be_read_is_a_failure() {
    let Tunnel { mut client, server } = Tunnel::new(Ours, Go);
    let _tracer = Tracer::attach(&client, "-P /dev/net/tun -e inject=read:error=EIO");
    client.namespace.ping(server.inner(V4), 1, "-W 0.1");
    assert_eq!(client.process.wait().code(), Some(1));
    assert_eq!(log_lines(&client, "Input/output error"), 1);
    assert!(!client.socket_path().exists());
}
