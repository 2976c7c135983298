//! The engine's example, built as a user's crate that depends on it by git URL.

use std::process::Command;

use netns_tests::{
    End, Family, Implementation, KeyPair, Link, Namespace, PORT, transfer, wait_until,
};

/// `make test` builds it beforehand, so that nothing is built as root.
fn example() -> String {
    let root = std::env::var("WG_INSTALLED").unwrap_or_else(|_| {
        let root = format!("{}/example", env!("CARGO_TARGET_TMPDIR"));
        for script in ["install-snapshot", "install-example"] {
            let script = format!("{}/../scripts/{script}", env!("CARGO_MANIFEST_DIR"));
            let status = Command::new(script)
                .args([&root, &format!("{root}/build")])
                .status();
            assert!(status.unwrap().success());
        }
        root
    });
    format!("{root}/bin/tunnel")
}

#[test]
fn the_rust_example_carries_tcp_to_and_from_wireguard_go() {
    let (program, keys) = (example(), KeyPair::generate());
    let (host, other) = (Namespace::new(), Namespace::new());
    let [_wire, server_wire] = Link::join(&host, &other, 0);
    let server = End::start(&other, server_wire, 2, Implementation::Go);
    server.set(&format!("peer {} allowed-ips 10.0.0.1", keys.public));

    let configuration = format!(
        "private_key={}\nlisten_port={PORT}\npublic_key={}\nendpoint={}\nallowed_ip=10.0.0.2/32",
        keys.private.hex(),
        server.keys.public.hex(),
        server.endpoint(Family::V4),
    );
    let script = r#"exec "$0" 10.0.0.1 <<<"$1""#;
    let mut command = host.command("bash");
    let tunnel =
        netns_tests::Process::spawn(command.args(["-c", script, &program, &configuration]));
    wait_until("the example's link", || host.has_link("tun0"));
    host.reach(server.inner(Family::V4));
    transfer(&host, &other, server.inner(Family::V4), 100_000);
    transfer(&other, &host, [10, 0, 0, 1].into(), 100_000);
    assert!(
        tunnel.log().contains(" connected from "),
        "{}",
        tunnel.log()
    );
}
