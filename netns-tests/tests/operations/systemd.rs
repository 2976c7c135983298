use netns_tests::{Capture, Datagram, Implementation, Key, Machine, wait_until};

use crate::site::{FULL_TUNNEL, Site, assert_has, assert_same};

const HOOKS: &str = "PostUp = sysctl -q net.ipv4.conf.%i.forwarding=1; echo up >>/run/hooks\n\
                     PostDown = echo down >>/run/hooks";
/// A unit that is not running has 0 here, which `kill` would take for the test's own group.
const MAIN: &str = "$(systemctl show --value -p MainPID wg-daemon@wg0 | grep -vx 0)";
const BAD_DROP_IN: &str = "/etc/systemd/system/wg-daemon@.service.d/wrong.conf";
const DAEMON: &str = "$(pgrep --newest --exact wg-daemon)";

pub fn boot(site: &Site) -> Machine {
    let machine = Machine::boot(&site.namespace, &Implementation::Ours.program());
    machine.configure(&site.read("wireguard/wg0.conf"));
    machine
}

/// Starts the unit with one more setting.
fn start_with(machine: &Machine, setting: &str) {
    machine.run(&format!(
        "printf '[Service]\n{setting}\n' |
         install -D -m 644 /dev/stdin /etc/systemd/system/wg-daemon@.service.d/test.conf
         systemctl daemon-reload; systemctl start wg-daemon@wg0"
    ));
}

pub fn property(machine: &Machine, name: &str) -> String {
    machine.run(&format!("systemctl show --value -p {name} wg-daemon@wg0"))
}

/// Restarts the unit with a variable that it must refuse.
fn restart_with_bad(machine: &Machine, variable: &str) {
    machine.run(&format!(
        "printf '[Service]\\nEnvironment={variable}\\n' >{BAD_DROP_IN}; systemctl daemon-reload
         systemctl restart wg-daemon@wg0 && exit 1; true"
    ));
}

/// Runs `cause`, and waits until systemd has started the unit again.
fn expect_restart(machine: &Machine, cause: &str) {
    let before = property(machine, "InvocationID");
    machine.run(cause);
    wait_until(&format!("a restart after {cause}"), || {
        property(machine, "InvocationID") != before && property(machine, "SubState") == "running"
    });
}

#[test]
fn a_full_tunnel_never_leaks_until_it_is_stopped() {
    let site = Site::new();
    let (us, server, secret) = (site.keys.public, site.server.keys.public, Key::random());
    let set_key = |peer| format!("peer {peer} preshared-key <(echo {secret})");
    site.server.set(&set_key(us));
    let hooks = format!("{HOOKS}\nPostUp = wg set %i {}", set_key(server));
    site.configure(&hooks, FULL_TUNNEL);
    let before = site.surroundings();
    let machine = boot(&site);
    machine.run("chown 1000 /etc/wireguard/wg0.conf");
    start_with(&machine, "Environment=WG_THREADS=3");
    site.reach_server();
    let state = || site.surroundings() + &machine.run("ip link show wg0; wg showconf wg0");
    let raised = state();

    // Counts what reaches the gateway in the clear.
    let gateway = &site.server.namespace;
    gateway.run(
        "nft 'add table ip t; add chain ip t c { type filter hook prerouting priority 0; }
        add rule ip t c iifname veth0 ip daddr 192.0.2.1 counter'",
    );
    let leaked = || !gateway.run("nft list table ip t").contains("packets 0");
    let _ping = site.namespace.spawn("ping -q -i 0.01 -w 120 192.0.2.1");
    for cause in [
        "systemctl restart wg-daemon@wg0",
        &format!("kill -KILL {MAIN}"),
        &format!("kill -KILL {DAEMON}"),
        "dpkg --install /share/*.deb",
    ] {
        expect_restart(&machine, cause);
        site.reach_server();
        assert_same(&state(), &raised, cause);
    }
    // With a bad file it stays closed, and keeps trying.
    machine.run(
        "echo nonsense >>/etc/wireguard/wg0.conf; systemctl restart wg-daemon@wg0 && exit 1; true",
    );
    expect_restart(
        &machine,
        "sed -i /nonsense/d /etc/wireguard/wg0.conf; systemctl restart wg-daemon@wg0",
    );
    // And so with a bad option.
    for variable in ["WG_THREADS=many", "WG_LOG_FILE=/missing/log"] {
        restart_with_bad(&machine, variable);
        let mend =
            format!("rm {BAD_DROP_IN}; systemctl daemon-reload; systemctl restart wg-daemon@wg0");
        expect_restart(&machine, &mend);
    }
    site.reach_server();
    assert!(!leaked());
    assert_eq!(machine.run("cat /run/hooks"), "up");

    machine.run("systemctl stop wg-daemon@wg0");
    assert_same(&site.surroundings(), &before, "stopped");
    assert_eq!(
        machine.run("cat /run/hooks; ls -A /run/wireguard"),
        "up\ndown"
    );
    assert_eq!(property(&machine, "Result"), "success");
    wait_until("the counter to see the plain route", leaked);

    // A stop while it keeps trying undoes everything too.
    machine.run("systemctl start wg-daemon@wg0");
    restart_with_bad(&machine, "WG_THREADS=many");
    let refusals = "journalctl -u wg-daemon@wg0 -o cat | grep -c 'invalid value'";
    let earlier = machine.run(refusals);
    wait_until("the next try", || machine.run(refusals) != earlier);
    machine.run("systemctl stop wg-daemon@wg0");
    assert_same(&site.surroundings(), &before, "stopped between tries");
    assert_eq!(machine.run("cat /run/hooks"), "up\ndown\nup\ndown");
}

#[test]
fn a_server_is_reloaded_watched_and_finds_its_peers_again() {
    let site = Site::new();
    site.configure(
        "ListenPort = 4000\nSaveConfig = true",
        "AllowedIPs = 10.0.0.2, fd00::2",
    );
    let machine = boot(&site);
    // The key is a credential, which SaveConfig must keep out of the file.
    machine.run(
        "sed -n 's/PrivateKey = //p' /etc/wireguard/wg0.conf >/root/key
         sed -i /PrivateKey/d /etc/wireguard/wg0.conf",
    );
    let credential = "LoadCredential=key:/root/key\nEnvironment=WG_PRIVATE_KEY_FILE=%%d/key";
    start_with(&machine, &format!("WatchdogSec=4s\n{credential}"));
    site.server.set(&format!(
        "peer {} endpoint 198.18.0.1:4000",
        site.keys.public
    ));
    site.server.namespace.reach("10.0.0.1".parse().unwrap());
    let told = "journalctl -u wg-daemon@wg0 -o cat PRIORITY=6 | grep -c '^peer .* connected from'";
    wait_until("the journal", || machine.try_run(told).is_ok());
    assert_eq!(
        machine.run("journalctl -u wg-daemon@wg0 -q -p warning -t wg-daemon"),
        ""
    );

    let noted = "grep -q 198.18.0.2: /run/wireguard/wg0.endpoints";
    wait_until("the endpoint to be noted", || {
        machine.try_run(noted).is_ok()
    });
    // The file gives no endpoint and nothing is being sent, so only memory can explain this.
    let capture = Capture::start(&site.server.namespace, "veth0");
    expect_restart(&machine, &format!("kill -KILL {MAIN}"));
    let is_ours = |d: &Datagram| d.payload.len() == 148 && d.source.port() == 4000;
    wait_until("an initiation", || capture.datagrams().iter().any(is_ours));

    // One worker hangs while every other thread, the control socket's too, goes on.
    let worker = site.worker_thread();
    let tracer = std::thread::spawn(move || hold_until_killed(worker));
    expect_restart(&machine, "wg show wg0");
    tracer.join().unwrap();
    assert_has(
        &machine.run("journalctl -u wg-daemon@wg0"),
        &["Watchdog timeout"],
    );
    site.reach_server();

    let (process, filed, added) = (property(&machine, "MainPID"), Key::random(), Key::random());
    machine.run(&format!(
        "printf '[Peer]\nPublicKey = {filed}\nAllowedIPs = 10.7.0.0/16\n' >>/etc/wireguard/wg0.conf
         systemctl reload wg-daemon@wg0; wg set wg0 peer {added}"
    ));
    assert_has(&machine.run("ip route"), &["10.7.0.0/16 dev wg0"]);
    assert_eq!(property(&machine, "MainPID"), process);
    let peers = machine.run("systemctl restart wg-daemon@wg0; wg show wg0 peers");
    assert_has(&peers, &[&filed.to_string(), &added.to_string()]);

    let edited = machine.run(
        "sed -i 's/SaveConfig = true/# mine/' /etc/wireguard/wg0.conf
         systemctl restart wg-daemon@wg0; cat /etc/wireguard/wg0.conf",
    );
    assert_has(&edited, &["# mine"]);
    assert!(!edited.contains("PrivateKey"), "{edited}");

    // A start that cannot work is not tried again.
    machine.run("systemctl start wg-daemon@missing || true; systemctl is-failed wg-daemon@missing");
    machine.run("dpkg --remove wg-daemon");
    assert!(!site.namespace.has_link("wg0"));
}

/// Stops one thread of a daemon that the test started, which no signal can do.
pub fn hold_until_killed(thread: i32) {
    use nix::sys::ptrace;
    use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};

    let thread = nix::unistd::Pid::from_raw(thread);
    ptrace::seize(thread, ptrace::Options::empty()).unwrap();
    ptrace::interrupt(thread).unwrap();
    while let Ok(WaitStatus::PtraceEvent(..)) = waitpid(thread, Some(WaitPidFlag::__WALL)) {}
}
