//! What the daemon gives up, what it can still do, and where it has less to begin with.

use std::os::unix::process::ExitStatusExt;

use netns_tests::Family::V4;
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{Daemon, Key, Launch, Namespace, Signal, Tunnel, thread_status};
use nix::errno::Errno;
use nix::libc;

use crate::common::{OK, is_bound, log_lines, lone_daemon};
use crate::faults::{Call, Tracer, refusing};

/// CAP_NET_ADMIN and CAP_NET_BIND_SERVICE.
const KEPT: &str = "0000000000001400";
const NONE: &str = "0000000000000000";

#[track_caller]
fn assert_every_thread(daemon: &Daemon, field: &str, expected: &str) {
    // An answer shows that start-up is over.
    daemon.stats();
    let values = thread_status(daemon, field);
    assert!(values.len() >= 3, "threads: {values:?}");
    assert!(values.iter().all(|it| it == expected), "{field} {values:?}");
}

/// Whether another process of the same user and capabilities can look inside.
fn is_dumpable(daemon: &Daemon) -> bool {
    daemon.stats();
    let pid = daemon.process.pid();
    let lesser = "setpriv --bounding-set=-all,+net_admin,+net_bind_service";
    let line = format!("{lesser} head -c 0 /proc/{pid}/environ");
    let outcome = daemon.namespace.try_run(&line);
    outcome
        .inspect_err(|error| assert!(error.contains("Permission denied"), "{error}"))
        .is_ok()
}

#[test]
fn every_thread_is_confined_by_default() {
    let daemon = Daemon::start(&Namespace::new(), Launch::ours().env("WG_THREADS", "3"));
    let own_status = std::fs::read_to_string("/proc/thread-self/status").unwrap();
    let (_, inherited) = own_status.split_once("Seccomp_filters:\t").unwrap();
    let inherited: u32 = inherited.lines().next().unwrap().parse().unwrap();
    for (field, expected) in [
        ("CapEff", KEPT),
        ("CapPrm", KEPT),
        ("CapInh", NONE),
        ("CapAmb", NONE),
        ("CapBnd", NONE),
        ("NoNewPrivs", "1"),
        ("Seccomp_filters", &(inherited + 1).to_string()),
    ] {
        assert_every_thread(&daemon, field, expected);
    }
    assert!(!is_dumpable(&daemon));
    assert_eq!(log_lines(&daemon, "carrying on"), 0);
}

#[test]
fn mark_and_port_can_still_be_changed() {
    let Tunnel { client, server } = Tunnel::new(Ours, Go);
    client.set("fwmark 0x77 listen-port 53");
    let sockets = client.namespace.run("ss -Haune");
    let changed = |line: &str| line.contains(":53 ") && line.contains("fwmark:0x77");
    assert!(sockets.lines().all(changed), "{sockets}");
    client.reach(&server);
    assert_eq!(server.peer(client.keys.public).endpoint.unwrap().port(), 53);
    client.set("fwmark off");
    assert!(!client.namespace.run("ss -Haune").contains("fwmark"));
}

#[test]
fn ordinary_use_meets_no_refused_system_call() {
    let Tunnel { mut client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "3"), Go);
    let tracer = Tracer::attach(&client, "-e status=failed");
    let (name, key) = (client.name.clone(), Key::random().hex());
    let request = format!("set=1\nlisten_port=0\npublic_key={key}\nendpoint=[fe80::1%lo]:1");
    assert_eq!(client.request(&request), OK);
    client.transfer(&server, V4, 1 << 18);
    let abroad = Namespace::new();
    let line = format!("ip link set {name} netns {}", abroad.path());
    client.namespace.run(&line);
    abroad.run(&format!("ip link set {name} up; wg show {name}"));
    client.process.signal(Signal::SIGTERM);
    assert_eq!(client.process.wait().code(), Some(0));

    let trace = tracer.detach();
    assert!(trace.contains("EAGAIN"), "nothing was traced: {trace}");
    // The C library tries clone3 first, and is meant to be refused.
    let mut refused = trace.lines().filter(|line| line.contains("ENOSYS"));
    assert_eq!(refused.find(|line| !line.contains("clone3")), None);
}

#[test]
fn a_protection_that_a_container_forbids_costs_one_line() {
    let dumpable = [(0, libc::PR_SET_DUMPABLE as u64)];
    let forbidden: [(Call, _); 3] = [
        ((libc::SYS_capset, &[]), "capabilities"),
        ((libc::SYS_prctl, &dumpable), "core dumps"),
        ((libc::SYS_seccomp, &[]), "system calls"),
    ];
    for (call, words) in forbidden {
        let configure = || Tunnel::builder(Ours, Ours).configure();
        let Tunnel { client, server } = refusing(&[call], Errno::EPERM, configure);
        client.reach(&server);
        assert_eq!(log_lines(&client, "carrying on"), 1);
        assert_eq!(log_lines(&client, words), 1);
        assert_eq!(is_dumpable(&client), call.0 == libc::SYS_prctl);
    }
}

#[test]
fn landlock_is_entered_before_any_thread_starts() {
    let traced = "trace=landlock_create_ruleset,landlock_restrict_self,clone,clone3";
    let launch = Launch::ours().under(&["strace", "-D", "-e", traced]);
    let daemon = Daemon::start(&Namespace::new(), launch);
    daemon.stats();
    let trace = daemon.process.log();
    let (start_up, _) = trace.split_once("clone").unwrap();
    let result = |call| {
        let line = start_up.lines().find(|line| line.contains(call));
        line.map(|line| line.rsplit_once("= ").unwrap().1)
    };
    let kernel_has_it = !result("landlock_create_ruleset").unwrap().starts_with('-');
    assert_eq!(
        result("landlock_restrict_self"),
        kernel_has_it.then_some("0")
    );
}

#[test]
fn a_kernel_without_landlock_costs_no_line() {
    let call: Call = (libc::SYS_landlock_create_ruleset, &[]);
    let daemon = refusing(&[call], Errno::ENOSYS, lone_daemon);
    assert_every_thread(&daemon, "Seccomp", "2");
    assert_eq!(log_lines(&daemon, "carrying on"), 0);
}

#[test]
fn without_no_new_privs_it_says_so_and_serves() {
    let call: Call = (libc::SYS_prctl, &[(0, libc::PR_SET_NO_NEW_PRIVS as u64)]);
    let daemon = refusing(&[call], Errno::EPERM, lone_daemon);
    assert_every_thread(&daemon, "CapEff", KEPT);
    assert_eq!(log_lines(&daemon, "cannot set no_new_privs"), 1);
}

#[test]
fn it_runs_with_net_admin_alone_and_read_only_sysctls() {
    let launch = Launch::ours()
        .with_mounts("mount --bind -o ro /proc/sys /proc/sys")
        .under(&["setpriv", "--bounding-set=-all,+net_admin"]);
    let Tunnel { client, server } = Tunnel::new(launch, Go);
    client.set("fwmark 1");
    client.transfer(&server, V4, 1 << 18);
    assert_every_thread(&client, "CapEff", "0000000000001000");
    assert_eq!(log_lines(&client, "cannot"), 0);
}

#[test]
fn without_any_capability_only_a_real_mark_is_refused() {
    // The interface's name is the last argument.
    let own_link = r#"for name; do :; done; ip tuntap add "$name" mode tun user 0; exec "$@""#;
    let launch = Launch::ours()
        .under(&["sh", "-ec", own_link, "sh"])
        .under(&["setpriv", "--bounding-set=-all"]);
    let Tunnel { client, server } = Tunnel::new(launch, Go);
    assert_every_thread(&client, "CapEff", NONE);
    assert_eq!(client.request("set=1\nfwmark=0"), OK);
    assert_eq!(client.request("set=1\nfwmark=1"), "errno=-1\n");
    assert_eq!(
        client.request("set=1\nfwmark=1\nlisten_port=7000"),
        "errno=-1\n"
    );
    assert_eq!(client.show("fwmark"), "off");
    assert!(!is_bound(&client.namespace, 7000));
    client.reach(&server);
}

#[test]
fn a_panic_in_another_thread_ends_the_process() {
    let Tunnel { mut client, server } = Tunnel::builder(Ours, Go).configure();
    // The handshake thread will not go on without randomness.
    let _tracer = Tracer::attach(&client, "-e trace=getrandom -e inject=getrandom:error=EIO");
    client.namespace.ping(server.inner(V4), 1, "-W 0.1");
    assert_eq!(client.process.wait().signal(), Some(libc::SIGABRT));
    assert_eq!(log_lines(&client, "internal error"), 1);
    assert!(!client.namespace.has_link(&client.name));
}

#[test]
fn no_secret_reaches_the_log_or_the_statistics() {
    let preshared = Key::random();
    let launch = Launch::ours().env("WG_LOG_LEVEL", "trace");
    let tunnel = Tunnel::builder(launch, Go).preshared_key(preshared);
    let Tunnel { client, .. } = tunnel.connect();
    let secrets = [client.keys.private, preshared];
    for (hex, base64) in secrets.map(|key| (key.hex(), key.to_string())) {
        for line in [
            format!("private_key={hex}0"),
            format!("private_key={base64}"),
            format!("private_key {hex}"),
            format!("preshared_key={hex}"),
            format!("{hex}=1"),
            format!("listen_port={hex}"),
        ] {
            assert_ne!(client.request(&format!("set=1\n{line}")), OK);
        }
    }
    assert_eq!(log_lines(&client, "refused line 2"), 12);
    let said = client.process.log() + &client.request("stats=1");
    for secret in secrets {
        let bytes = format!("{:?}", secret.0);
        for form in [&secret.hex(), &secret.to_string(), &bytes] {
            assert!(!said.contains(&form[1..17]), "{said}");
        }
    }
}
