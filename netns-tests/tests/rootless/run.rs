//! `wg-daemon run`.

use std::io::Read;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::sync::mpsc;
use std::thread;

use netns_tests::{Process, Signal, wait_until};

use crate::site::*;

/// Runs a script as the command, and gives all that was printed.
fn inside(site: &Site, script: &str) -> String {
    site.user.write("script", script);
    site.user
        .run("wg-daemon run wg0.conf -- bash -e script 2>&1")
}

/// Starts a script as the command, and waits until it has printed `ready`.
fn start(site: &Site, script: &str) -> Process {
    site.user.write("script", script);
    let run = site.user.spawn("wg-daemon run wg0.conf -- bash script");
    wait_until("the command", || run.log().contains("ready"));
    run
}

#[test]
fn real_clients_work_and_reach_nothing_but_the_tunnel() {
    let site = Site::new();
    let _dns = site.start_dns();
    let iperf = site.server.namespace.spawn("iperf3 --server --forceflush");
    wait_until("iperf3", || iperf.log().contains("listening"));
    let output = inside(
        &site,
        "curl -sS http://web/ http://six.corp/
         echo dig $(dig +short web.corp)
         iperf3 --client web.corp --bytes 5M --bidir >/dev/null
         ping -c 1 -W 30 10.0.0.2 >/dev/null; ping -c 1 localhost >/dev/null
         curl -s http://198.18.0.2/ || echo outside $?
         echo links $(ip -brief link | cut -d' ' -f1) $(ip link show wg0 | grep -o 'mtu [0-9]*')
         wg-daemon status",
    );
    let expected = ["from 10.0.0.1", "from fd00::1", "dig 10.0.0.2", "outside 7"];
    expect_text(&output, &expected);
    expect_text(&output, &["links lo wg0 mtu 1420", "serves no interface"]);
}

#[test]
fn a_full_tunnel_from_a_pipe_takes_everything() {
    let site = Site::new();
    site.edit("s|^AllowedIPs.*|AllowedIPs = 0.0.0.0/0, ::/0|; s|/32,.*||");
    let page = site
        .user
        .run("wg-daemon run <(cat wg0.conf) -- curl -sS http://198.18.0.2/");
    expect_text(&page, &["from 10.0.0.1"]);
}

#[test]
fn the_command_keeps_its_user_environment_directory_and_streams() {
    let site = Site::new();
    let show = "sh -c 'id -u; id -g; pwd; umask; env | grep -v ^_= | sort; ls /proc/$$/fd; cat
                grep -E \"^(Sig(Blk|Ign)|CapEff)\" /proc/self/status; ulimit -n'";
    let with = |prefix| {
        let script = format!(
            "umask 27; trap '' HUP; export A='b c'; echo input | {prefix} {show} 2>&1 7<&0"
        );
        site.user.run(&script)
    };
    assert_eq!(with("wg-daemon run wg0.conf --"), with(""));

    // Root keeps its access to other users' files, but cannot uncover the key.
    let as_root = site.user.run_as_root(
        "wg-daemon run wg0.conf -- sh -c 'touch made; umount wg0.conf; id -u; wc -c <wg0.conf' 2>/dev/null",
    );
    assert_eq!(as_root, "0\n0");
    assert!(site.user.path("made").exists());
}

#[test]
fn a_key_on_the_terminal_reaches_the_command_once() {
    let site = Site::new();
    site.user.write(
        "script",
        "trap 'echo interrupted >>log' INT; test -t 0 && echo terminal >log; touch ready
         until read -r line; do :; done; exit 3",
    );
    let status = site.user.run(
        "{ until [ -e ready ]; do sleep 0.05; done; printf '\\3'
           until grep -q interrupted log; do sleep 0.05; done; sleep 0.3; echo; } |
         env --default-signal script -qec 'exec wg-daemon run wg0.conf -- sh script' /dev/null >/dev/null || echo $?; cat log",
    );
    assert_eq!(status, "3\nterminal\ninterrupted");
}

#[test]
fn signals_reach_the_command_and_its_end_is_ours() {
    let site = Site::new();
    let mut run = start(
        &site,
        "trap 'echo got USR1' USR1; trap 'exit 9' TERM; echo ready; while :; do sleep 0.1; done",
    );
    run.signal(Signal::SIGUSR1);
    wait_until("the signal", || run.log().contains("got USR1"));
    run.signal(Signal::SIGTERM);
    assert_eq!(run.wait().code(), Some(9));

    let mut run = start(&site, "echo ready; exec sleep 600");
    run.signal(Signal::SIGHUP);
    assert_eq!(run.wait().signal(), Some(Signal::SIGHUP as i32));
    for (rest, status) in [
        ("wg0.conf -- true", 0),
        ("wg0.conf -- /", 126),
        ("wg0.conf -- no-such-program", 127),
        ("./absent.conf -- true", 125),
    ] {
        let mut run = site.user.spawn(&format!("wg-daemon run {rest}"));
        assert_eq!(run.wait().code(), Some(status), "{rest}");
    }
    assert_eq!(site.files(), "");
}

#[test]
fn nothing_remains_however_it_ends() {
    let site = Site::new();
    let is_alive = |pid: &str| Path::new(&format!("/proc/{pid}/ns/net")).exists();
    let script = "(setsid sh -c 'sleep 600 & echo $! >stray; wait' &)
                  until [ -s stray ]; do sleep 0.05; done; echo $$ >command; echo ready; exec sleep 600";
    let mut run = start(&site, script);
    let (daemon, stray) = (daemon_of(&run, &site), site.user.run("cat stray"));
    run.signal(Signal::SIGTERM);
    run.wait();
    assert!(!is_alive(&daemon) && !is_alive(&stray));
    assert_eq!(site.files(), "");
    // What the caller's shell has started for us is not the command's.
    site.user
        .run("wg-daemon run wg0.conf -- echo kept > >(cat >/dev/null; sleep 0.5; touch kept)");
    wait_until("the shell's own child", || site.user.path("kept").exists());

    let run = start(&site, "echo $$ >command; echo ready; exec sleep 600");
    let (daemon, command) = (daemon_of(&run, &site), site.user.run("cat command"));
    run.signal(Signal::SIGKILL);
    wait_until("both to end", || !is_alive(&daemon) && !is_alive(&command));
    inside(&site, "true");
    assert_eq!(site.files(), "");
}

#[test]
fn without_the_daemon_the_command_has_no_network() {
    let site = Site::new();
    let mut run = start(
        &site,
        "curl -sS http://10.0.0.2/; echo ready; while ip link show wg0 >/dev/null; do sleep 0.05; done
         curl -s http://10.0.0.2/ http://198.18.0.2/",
    );
    site.user
        .run(&format!("kill -KILL {}", daemon_of(&run, &site)));
    assert_eq!(run.wait().code(), Some(7));
    assert_eq!(run.log().matches("from 10.0.0.1").count(), 1);
    assert_eq!(site.files(), "");
}

#[test]
fn the_command_cannot_reach_the_keys() {
    let site = Site::new();
    let run = start(
        &site,
        "echo ready; until [ -e go ]; do sleep 0.05; done; . ./go; echo done",
    );
    let (parent, daemon) = (run.pid(), daemon_of(&run, &site));
    let attempts = format!(
        "grep -c PrivateKey wg0.conf /proc/{parent}/cwd/wg0.conf || true
         for root in '' /proc/{parent}/root /proc/{daemon}/root; do
             printf 'get=1\\n\\n' | socat - UNIX:$root/run/user/4242/wg-daemon-4242/'wg0\\:1.sock' || true
         done
         for pid in {parent} {daemon}; do (exec </proc/$pid/mem) && echo memory is open; done; true"
    );
    expect_text(&site.user.run(&attempts), &["wg0.conf:1", "private_key="]);
    site.user.write("next", &attempts);
    site.user.run("mv next go");
    wait_until("the attempts", || run.log().contains("done"));
    for success in ["wg0.conf:1", "private_key=", "memory is open"] {
        assert!(!run.log().contains(success), "{}", run.log());
    }
}

#[test]
fn no_look_up_reaches_the_hosts_resolvers() {
    let site = Site::new();
    let dns = site.start_dns();
    let host_dns = start_dns(&site.user.namespace, "127.0.0.53", "--address=/#/192.0.2.1");
    // The layout of systemd-resolved, in a copy of /etc.
    site.user.run_as_root(
        "mkdir -p /run/nscd /run/systemd/resolve /run/dbus /run/copy
         cp -a /etc/ld.so.cache /etc/hosts /run/copy; mount --bind /run/copy /etc
         echo nameserver 127.0.0.53 >/run/systemd/resolve/stub-resolv.conf
         ln -s ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf
         echo 'hosts: files resolve dns' >/etc/nsswitch.conf",
    );
    let bind = |name| UnixListener::bind(site.user.path(&format!("/run/{name}"))).unwrap();
    let _others = [
        "systemd/resolve/io.systemd.Resolve",
        "dbus/system_bus_socket",
    ]
    .map(bind);
    let (nscd, (note, requests)) = (bind("nscd/socket"), mpsc::channel());
    thread::spawn(move || {
        for mut client in nscd.incoming().flatten() {
            let mut request = [0; 256];
            let len = client.read(&mut request).unwrap_or(0);
            let _ = note.send(String::from_utf8_lossy(&request[..len]).into_owned());
        }
    });
    let nscd_heard = |name| requests.try_iter().any(|it: String| it.contains(name));
    site.user
        .run_as_root("find /run -type s -exec chmod 666 {} +");
    expect_text(
        &site.user.run("getent ahostsv4 control.corp"),
        &["192.0.2.1"],
    );
    assert!(nscd_heard("control") && host_dns.log().contains("control"));

    let output = inside(
        &site,
        "getent ahostsv4 web; getent ahostsv4 secret.corp || true
         find /run/ -type s -printf 'socket %p\n'; cat /etc/nsswitch.conf",
    );
    expect_text(&output, &["10.0.0.2", "hosts: files dns"]);
    assert!(!output.contains("socket"), "{output}");
    assert!(dns.log().contains("secret.corp") && !host_dns.log().contains("secret"));
    assert!(!nscd_heard("secret"));
}

#[test]
fn what_is_denied_is_named_with_its_cure() {
    let site = Site::new();
    let fail = |prefix: &str| {
        let line = format!("{prefix} wg-daemon run wg0.conf -- touch ran 2>&1 || echo status $?");
        site.user.run(&line)
    };
    // This limit belongs to the user namespace that it is set in.
    let limited = "unshare -r sh -c 'echo 0 >/proc/sys/user/max_user_namespaces; exec \"$@\"' sh env WG_RUN_DIR=$HOME";
    let expected = ["user namespace", "`wg-daemon proxy`", "status 125"];
    expect_text(&fail(limited), &expected);
    expect_text(&fail(limited), &["sysctl user.max_user_namespaces="]);
    // A container's filter refuses the first call, and Ubuntu's AppArmor the second.
    for call in ["unshare", "mount"] {
        let strace = format!("strace -fo /dev/null -e trace={call} -e inject={call}:error=EPERM");
        expect_text(&fail(&strace), &expected);
    }
    for denial in ["chmod 600", "rm"] {
        site.user.run_as_root(&format!("{denial} /dev/net/tun"));
        expect_text(
            &fail(""),
            &["--device /dev/net/tun", "`wg-daemon proxy`", "status 125"],
        );
    }
    assert!(!site.user.path("ran").exists() && site.files().is_empty());
    let _proxy = site.proxy("-L 4000:10.0.0.2:7");
    expect_echo(&site.connect(4000), 1000);
}

#[test]
fn a_file_may_have_a_name_that_no_link_can() {
    let site = Site::new();
    site.user.run(
        "for name in all default lo; do
             cp wg0.conf $name.conf; wg-daemon run ./$name.conf -- test -f $name.conf
         done",
    );
}
