use std::io::{Read, Write};
use std::os::unix::net::{UnixDatagram, UnixStream};

use netns_tests::{Key, PATIENCE, Signal, wait_until};

use crate::site::{SPLIT_TUNNEL, Site, assert_has};

#[test]
fn in_the_background_events_go_to_syslog() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.run("mkdir -p dev/net; cp -a /dev/null /dev/urandom dev; cp -a /dev/net/tun dev/net");
    let syslog = UnixDatagram::bind(site.path("dev/log")).unwrap();
    syslog.set_read_timeout(Some(PATIENCE)).unwrap();
    site.run(
        "mount -t tmpfs none /dev; cp -a dev/null dev/urandom dev/net /dev; ln -s $SITE/dev/log /dev
         wg-daemon up wg0",
    );
    let expect_line = |event: &str| {
        let mut buffer = [0; 1024];
        let len = syslog.recv(&mut buffer).unwrap();
        let parts = ["<30>wg-daemon[", "]: wg0: peer ", "(\"server\")", event];
        assert_has(str::from_utf8(&buffer[..len]).unwrap(), &parts);
    };
    site.reach_server();
    expect_line("connected from 198.18.0.2:51820");
    site.server.set("listen-port 4000");
    site.server.namespace.reach("10.0.0.1".parse().unwrap());
    expect_line("roamed from 198.18.0.2:51820 to 198.18.0.2:4000");
    // A new key makes it ask at once, instead of after 15 seconds of silence.
    site.run("wg set wg0 private-key <(wg genkey); ping -c 1 -W 0.1 10.0.0.2 || true");
    expect_line("went quiet");
}

#[test]
fn a_flood_of_events_is_cut_short() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.run("wg-daemon up wg0 --log log");
    let socket = UnixStream::connect(site.path("run/wireguard/wg0.sock"));
    let mut socket = socket.unwrap();
    let mut refused = |count| {
        for _ in 0..count {
            socket.write_all(b"set=1\nnonsense=1\n\n").unwrap();
            socket.read_exact(&mut [0; "errno=-22\n\n".len()]).unwrap();
        }
    };
    refused(3000);
    wait_until("a count of what was left out", || {
        refused(1);
        site.read("log").contains("lines suppressed")
    });
    assert!(site.read("log").lines().count() < 1500);
}

/// Logs a line in the packet process that no other call logs, and waits for it in `file`.
fn expect_logging_to(site: &Site, file: &str) {
    let peer = Key::random();
    site.run(&format!(
        "wg set wg0 peer {peer}; wg set wg0 peer {peer} remove"
    ));
    wait_until(&format!("a line in {file}"), || {
        site.read(file).contains(&format!("{peer} removed"))
    });
}

#[test]
fn the_log_file_is_followed_through_every_kind_of_rotation() {
    for start in [
        "wg-daemon up wg0 --log log",
        "WG_LOG_FILE=log wg-daemon wg0",
    ] {
        let site = Site::new();
        site.configure("", SPLIT_TUNNEL);
        site.run(start);
        for rotation in [
            "mv log old",
            "mv log old; install -m 640 -o nobody /dev/null log",
            "cp log old; : >log",
            "cp log old; rm log",
        ] {
            site.run(rotation);
            let old = site.read("old");
            expect_logging_to(&site, "log");
            assert!(
                site.read("old") == old && !site.read("log").contains('\0'),
                "{rotation}"
            );
        }
        site.run("mv log old; ip link delete wg0");
        wait_until("the last line", || site.read("log").contains("stopping"));
        let is_alone = || {
            site.namespace
                .try_run("pgrep --ns $$ --nslist net --runstates R,S,D wg-daemon")
                .is_err()
        };
        wait_until("every process to end", is_alone);
    }
}

#[test]
fn the_manager_follows_the_log_file_too() {
    let site = Site::new();
    site.configure("", "AllowedIPs = 10.7.0.0/16");
    site.run("wg-daemon up wg0 --log log; mv log old; ip route delete 10.7.0.0/16");
    wait_until("its line", || site.read("log").contains("put back"));
}

#[test]
fn a_name_that_is_no_longer_a_plain_file_leaves_the_log_where_it_was() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.run("wg-daemon up wg0 --log log; mv log old; touch other");
    for stand_in in ["ln -s other log", "ln other log", "mkfifo log", "mkdir log"] {
        site.run(stand_in);
        expect_logging_to(&site, "old");
        site.run("rm -r log");
    }
    assert_eq!(site.read("other"), "");
    expect_logging_to(&site, "log");
}

#[test]
fn the_last_line_tells_a_clean_stop_from_a_crash() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    let manager = "$(pgrep --ns $$ --nslist net --runstates R,S,D --oldest --exact wg-daemon)";
    let taken_down = "the interface was taken down";
    for (ending, why) in [
        ("wg-daemon down wg0".into(), taken_down),
        (format!("kill {manager}"), taken_down),
        (
            format!("kill -KILL {manager}"),
            "the manager has ended unexpectedly",
        ),
    ] {
        site.run(&format!("rm -f log; wg-daemon up wg0 --log log; {ending}"));
        site.expect_processes(0);
        let log = site.read("log");
        assert!(log.contains(&format!("stopping: {why}")), "{log}");
    }
    let proxy =
        site.spawn("env WG_RUN_DIR=$PWD wg-daemon proxy wg0 --socks5 1080 -v info --log proxied");
    wait_until("the proxy", || {
        site.run("ss -ltn").contains(":1080") && site.read("proxied").contains("serving")
    });
    site.signal(site.processes()[0], Signal::SIGTERM);
    site.expect_processes(0);
    drop(proxy);
    let log = site.read("proxied");
    assert!(log.contains("stopping: told to by the manager"), "{log}");
}
