//! What `run` and `proxy` have in common.

use netns_tests::{Key, Signal, wait_until};

use crate::site::*;

const COMMANDS: [&str; 2] = [
    "run wg0.conf OPTIONS -- touch ran",
    "proxy wg0.conf OPTIONS --stdio 10.0.0.2:7",
];

#[test]
fn several_at_once_with_one_name_show_in_status_and_metrics() {
    let site = Site::new();
    site.user.run("mkdir a b");
    site.add_client("a/wg0.conf", 3);
    site.add_client("b/wg0.conf", 4);
    site.user
        .run("sed -i '1a ListenPort = 40000' wg0.conf ?/wg0.conf");
    let mut proxy = site.proxy("--wait 30 --socks5 1080 --metrics 9001");
    let runs = [("a", 9002), ("b", 9003)].map(|(directory, port)| {
        let run = site.user.spawn(&format!(
            "wg-daemon run {directory}/wg0.conf --metrics {port} -- sh -c 'curl -sS 10.0.0.2; sleep 600'"
        ));
        wait_until("its page", || run.log().contains("from 10.0.0."));
        run
    });
    expect_text(
        &runs[1].log(),
        &["from 10.0.0.4", "instead of ListenPort 40000"],
    );

    let status = site.user.run("wg-daemon status");
    expect_text(
        &status,
        &["interface: wg0:1", "interface: wg0:2", "interface: wg0:3"],
    );
    assert!(
        !status.contains("never") && !status.contains("problem"),
        "{status}"
    );
    expect_text(
        &site.user.run("wg-daemon status wg0:1"),
        &["listening port: 40000"],
    );
    let by_file = site.user.run("wg-daemon status wg0");
    assert_eq!(by_file.matches("interface: wg0:").count(), 3);
    for number in 1..=3 {
        let page = site
            .user
            .run(&format!("curl -sS localhost:900{number}/metrics"));
        expect_text(&page, &[&format!("interface=\"wg0:{number}\"")]);
    }
    let written = site
        .user
        .run("find /run /dev/net -user 4242 ! -path '/run/user/4242*'");
    assert_eq!(written, "");

    proxy.signal(Signal::SIGTERM);
    assert!(proxy.wait().success());
    assert!(!site.files().contains("wg0:1"));
}

#[test]
fn waiting_for_a_handshake_fails_with_the_diagnosis() {
    let site = Site::new();
    let fail = |command: &str, seconds| {
        let command = command.replace("OPTIONS", &format!("--wait {seconds}"));
        site.user
            .try_run(&format!("wg-daemon {command}"))
            .unwrap_err()
    };
    site.edit(&format!("$a PresharedKey = {}", Key::random()));
    expect_text(
        &fail(COMMANDS[0], 3.0),
        &["no handshake within 3 s", "preshared keys differ"],
    );
    site.edit("s/:51820/:1/");
    for command in COMMANDS {
        expect_text(&fail(command, 0.2), &["198.18.0.2:1 does not answer"]);
    }
    site.edit("s/198.18.0.2:1/nowhere.example:1/");
    expect_text(
        &fail(COMMANDS[0], 0.2),
        &["nowhere.example:1 has not resolved"],
    );
    assert!(!site.user.path("ran").exists() && site.files().is_empty());
}

#[test]
fn an_endpoints_name_is_followed() {
    let site = Site::new();
    site.add_client("wg1.conf", 3);
    site.user.run("sed -i s/198.18.0.2:/vpn.example:/ wg?.conf");
    site.user
        .run_as_root("echo 198.18.0.77 vpn.example >/etc/hosts");
    let _proxy = site.proxy("-L 4000:10.0.0.2:7");
    let mut run = site
        .user
        .spawn("wg-daemon run wg1.conf -- sh -c 'echo ready; curl -sS 10.0.0.2'");
    wait_until("the command", || run.log().contains("ready"));
    let stream = site.connect(4000);
    site.user
        .run_as_root("echo 198.18.0.2 vpn.example >/etc/hosts");
    expect_echo(&stream, 1000);
    assert!(run.wait().success());
}

#[test]
fn what_needs_privilege_is_left_out_with_a_warning() {
    let site = Site::new();
    site.edit("1a PostUp = touch hooked\\nPreDown = touch hooked\\nFwMark = 7\\nSaveConfig = true");
    let before = site.user.run("cat wg0.conf");
    for command in COMMANDS {
        let output = site.user.run(&format!(
            "wg-daemon {} 2>&1",
            command.replace("OPTIONS", "")
        ));
        expect_text(
            &output,
            &["hooks are not run", "FwMark is not set", "SaveConfig"],
        );
    }
    assert!(site.user.path("ran").exists() && !site.user.path("hooked").exists());
    assert_eq!(site.user.run("cat wg0.conf"), before);

    site.edit("/^Address/d");
    let refused = site.user.try_run("wg-daemon run wg0.conf -- true");
    expect_text(&refused.unwrap_err(), &["has no Address"]);
}

#[test]
fn a_run_time_directory_that_others_can_use_is_refused() {
    let site = Site::new();
    site.user
        .run_as_root("mkdir -m 1777 /run/shared; mkdir -m 777 /run/shared/wg-daemon-4242");
    let refused = site
        .user
        .try_run("WG_RUN_DIR=/run/shared wg-daemon run wg0.conf -- true");
    expect_text(
        &refused.unwrap_err(),
        &["it is not yours alone", "WG_RUN_DIR"],
    );
}

#[test]
fn the_proxy_ends_with_its_daemon() {
    let site = Site::new();
    let mut proxy = site.proxy("--socks5 1080");
    site.user
        .run(&format!("kill -KILL {}", daemon_of(&proxy, &site)));
    assert_eq!(proxy.wait().code(), Some(1));
    expect_text(&proxy.log(), &["the daemon ended"]);
    assert_eq!(site.files(), "");
}

#[test]
fn under_nohup_the_proxy_outlives_its_terminal() {
    let site = Site::new();
    let line = "nohup wg-daemon proxy wg0.conf -L 4000:10.0.0.2:7";
    let mut proxy = site.user.spawn(line);
    wait_until("the proxy", || proxy.log().contains("listening"));
    proxy.signal(Signal::SIGHUP);
    expect_echo(&site.connect(4000), 100_000);
    assert_eq!(proxy.exited(), None);
}

#[test]
fn the_key_can_come_from_a_file_of_its_own() {
    let site = Site::new();
    let output = site.user.run(
        "umask 77; sed -n 's/^PrivateKey = //p' wg0.conf >key; sed -i /^PrivateKey/d wg0.conf
         wg-daemon run wg0.conf --private-key-file key -- sh -c 'wc -c <key; curl -sS 10.0.0.2'",
    );
    assert!(output.starts_with("0\nfrom 10.0.0.1"), "{output}");
}
