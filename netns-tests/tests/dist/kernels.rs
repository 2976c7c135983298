//! The shipped programs inside each architecture's own kernel, against that kernel's WireGuard.

use netns_tests::{Architecture, Guest, Key, KeyPair, Namespace};

use crate::{directory, unpack};

#[test]
#[ignore = "run by `make test-dist`"]
fn arm64_passes_the_vectors_of_the_primitives() {
    let (host, tests) = (Namespace::new(), directory("WG_ARM64_TESTS"));
    let mut guest = Guest::boot(&host, Architecture::Arm64, Some(&tests));
    assert_eq!(guest.run("uname -m"), "aarch64");

    let report = guest.run("/primitives --color never");
    for test in [
        "every_arm64_cpu_gets_the_vector_cipher",
        "chacha20poly1305_passes_wycheproof",
    ] {
        assert!(report.contains(&format!("::{test} ... ok")), "{report}");
    }
}

#[test]
#[ignore = "run by `make test-dist`"]
fn arm64_runs_a_tunnel_in_its_sandbox() {
    let host = Namespace::new();
    let files = unpack(&host, Architecture::Arm64);
    let mut guest = Guest::boot(&host, Architecture::Arm64, Some(files.path()));
    run_tunnel(&mut guest, "neon");
    // The package's program is the same code, so it need only load.
    guest.run("/deb/usr/bin/wg-daemon key new");
}

#[test]
#[ignore = "run by `make test-dist`"]
fn amd64_runs_a_tunnel_on_a_cpu_without_avx() {
    let host = Namespace::new();
    let files = unpack(&host, Architecture::Amd64);
    let mut guest = Guest::boot(&host, Architecture::Amd64, Some(files.path()));
    run_tunnel(&mut guest, "portable");
}

/// The kernel's link is in a second namespace, and its socket on the first one's loopback.
fn run_tunnel(guest: &mut Guest, cipher: &str) {
    let program = "/static/wg-daemon";
    let (ours, theirs, preshared) = (KeyPair::generate(), KeyPair::generate(), Key::random());
    let (our_secret, our_key) = (ours.private, ours.public);
    let (their_secret, their_key) = (theirs.private, theirs.public);
    guest.run(&format!(
        r"umask 77; cd /tmp; ip link set lo up
         printf '[Interface]\nPrivateKey={our_secret}\nListenPort=1\nMTU=1420\nAddress=10.0.0.1/24,fd00::1/64\n' >wg0.conf
         printf '[Peer]\nPublicKey={their_key}\nPresharedKey={preshared}\n' >>wg0.conf
         printf 'AllowedIPs=10.0.0.2,fd00::2\nEndpoint=127.0.0.1:2\n' >>wg0.conf
         echo {their_secret} >private; echo {preshared} >preshared
         ip link add wg1 type wireguard
         wg set wg1 listen-port 2 private-key private peer {our_key} preshared-key preshared allowed-ips 10.0.0.1,fd00::1
         touch far; unshare --net=far true; ip link set wg1 netns $(nsenter -nfar sh -c 'sleep 60 >/dev/null & echo $!')
         nsenter -nfar sh -ec 'ip address add 10.0.0.2/24 dev wg1; ip address add fd00::2/64 dev wg1; ip link set wg1 up'
         head -c 300000 /dev/urandom >sent
         strace -D -f -Z -o trace {program} up --threads 2 ./wg0.conf >log 2>&1 || (cat log; false)"
    ));
    // The daemon initiates. Then a stream goes out by one family, and comes back by the other.
    guest.run("ping -c 1 -W 30 10.0.0.2");
    guest.run(&format!(
        "cd /tmp; (nsenter -nfar nc -l -p 7 -e sh -c 'cat >far-copy' &)
         (nsenter -nfar nc -l -p 8 -e cat far-copy &)
         {}",
        until("[ $(nsenter -nfar netstat -ltn | grep -c LISTEN) = 2 ]")
    ));
    let explain = format!("({program} status; cat /tmp/log; tail /tmp/trace; false)");
    for transfer in ["nc 10.0.0.2 7 </tmp/sent", "nc fd00::2 8 | cmp /tmp/sent"] {
        guest.run(&format!("timeout 60 {transfer} || {explain}"));
    }
    // The kernel initiates, having forgotten the session.
    guest.run(&format!(
        "cd /tmp; nsenter -nfar sh -ec 'ip link set wg1 down; ip link set wg1 up; ping -c 1 -W 30 10.0.0.1'
         wg set wg0 listen-port 3; ping -c 1 -W 30 10.0.0.2; {program} reload ./wg0.conf"
    ));

    let status = guest.run(&format!("{program} status wg0 --json"));
    let status: serde_json::Value = status.parse().unwrap();
    assert_eq!(status["interfaces"][0]["cipher"], cipher);
    let daemon = guest.run(
        "for id in $(pidof wg-daemon); do ! grep -q ready-fd /proc/$id/cmdline || echo $id; done",
    );
    let modes = guest.run(&format!("grep -h Seccomp: /proc/{daemon}/task/*/status"));
    assert!(
        modes.lines().count() > 2 && modes.lines().all(|mode| mode.ends_with('2')),
        "{modes}"
    );

    guest.run(&format!(
        "cd /tmp; {program} down ./wg0.conf; test ! -e /run/wireguard/wg0.sock
         nsenter -nfar ip link delete wg1; umount far; {}",
        until("! pidof strace")
    ));
    guest.run("grep -q EAGAIN /tmp/trace");
    // Some C libraries try clone3 first, and are meant to be refused.
    assert_eq!(guest.run("grep ENOSYS /tmp/trace | sed /clone3/d"), "");
}

/// A command that waits for `condition`, and fails if it does not come.
fn until(condition: &str) -> String {
    format!("timeout 60 sh -c 'until {condition}; do sleep 0.2; done'")
}
