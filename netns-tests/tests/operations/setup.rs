//! `init`, `peer` and `key`, as a new user meets them.

use netns_tests::{Implementation, Key, KeyPair, Link, Namespace, unique_name};

use crate::site::{Site, assert_has, assert_same};

const WG_QUICK: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/wg-quick-userspace");
const INIT: &str = "wg-daemon init wg0 --endpoint 198.18.1.1";

#[test]
fn three_commands_take_a_stock_client_through_the_server_to_a_third_host() {
    let (site, client) = (Site::new(), Namespace::new());
    Link::join(&site.namespace, &client, 1);
    client.run("ip route add default via 198.18.1.1");
    let state = || site.surroundings() + &site.run("sysctl net.ipv4.ip_forward");
    site.namespace.sysctl("net/ipv4/ip_forward", "0");
    let before = state();

    let name = unique_name();
    site.run(&format!(
        "{INIT} --nat; wg-daemon up wg0; wg-daemon peer add wg0 laptop --full-tunnel >{name}.conf"
    ));
    let (go, file) = (
        Implementation::Go.program(),
        site.path(&format!("{name}.conf")),
    );
    let wg_quick = |verb| {
        let (go, file) = (go.display(), file.display());
        client.run(&format!(
            "WG_QUICK_USERSPACE_IMPLEMENTATION={go} {WG_QUICK} {verb} {file}"
        ))
    };
    wg_quick("up");
    // The third host has no route back to the tunnel's addresses, so this needs the NAT.
    let third_host = "198.19.0.1".parse().unwrap();
    client.reach(third_host);
    let status = site.status();
    assert_eq!(status["peers"][0]["name"], "laptop");
    assert_eq!(status["problems"], serde_json::json!([]));

    let said = site.run("wg-daemon peer remove wg0 laptop 2>&1");
    assert_has(&said, &["removed peer", "laptop"]);
    assert_eq!(client.ping(third_host, 1, "-W 0.3"), 0);
    wg_quick("down");
    site.run("wg-daemon down wg0");
    assert_same(&state(), &before, "after down");
}

#[test]
fn forwarding_stays_on_for_another_gateway_and_for_a_host_that_had_it() {
    let site = Site::new();
    site.namespace.sysctl("net/ipv4/ip_forward", "0");
    let after = |script| site.run(&format!("{script}; sysctl -n net.ipv4.ip_forward"));
    site.run(&format!(
        "{INIT} --nat; wg-daemon init wg1 --endpoint a.example:4000 --address 10.9.0.0/24 --nat"
    ));
    assert_eq!(
        after("wg-daemon up wg0; wg-daemon up wg1; wg-daemon down wg0"),
        "1"
    );
    assert_eq!(after("wg-daemon down wg1"), "0");
    site.namespace.sysctl("net/ipv4/ip_forward", "1");
    assert_eq!(after("wg-daemon up wg0; wg-daemon down wg0"), "1");
    assert_eq!(site.run("nft list tables"), "");
}

#[test]
fn edits_at_once_lose_nothing_and_leave_the_rest_alone() {
    let (site, stray) = (Site::new(), Key::random());
    site.run(&format!(
        "{INIT} --address 10.8.0.1/24,fd08::/64; wg-daemon up wg0
         wg set wg0 peer {stray} allowed-ips 10.8.0.2"
    ));
    site.edit("[Interface]", "# mine\n[Interface]\nMTU = 1300");
    let before = site.read("wireguard/wg0.conf");
    let each = |verb| {
        site.run(&format!(
            "seq 6 | xargs -P 6 -I @ sh -c 'wg-daemon peer {verb} wg0 \"$0\" >@.out' '$(id) #=é @'"
        ))
    };
    each("add");
    let listed = site.run("wg-daemon peer list wg0");
    for number in 1..=6 {
        let address = format!("\t10.8.0.{}/32,fd08::", number + 2);
        assert_has(&listed, &[&format!("$(id) #=é {number}\t"), &address]);
        let key = site.run(&format!("sed -n 's/PrivateKey = //p' {number}.out"));
        let public = site.run(&format!("echo {key} | wg pubkey"));
        assert_has(&site.run("wg show wg0 peers"), &[&public]);
        assert_eq!(
            site.run(&format!("grep -rlsF {key} wireguard run || true")),
            ""
        );
    }
    each("remove");
    assert_eq!(site.read("wireguard/wg0.conf"), before);
    assert_eq!(site.run("wg show wg0 peers"), stray.to_string());
    assert_has(&site.run("ip link show wg0"), &["mtu 1420"]);
}

#[test]
fn a_refused_command_changes_nothing() {
    let (site, keys) = (Site::new(), KeyPair::generate());
    let file = site.run(&format!(
        "{INIT} --address 10.8.0.1/29; wg-daemon up wg0
         wg-daemon peer add wg0 own --public-key {}",
        keys.public
    ));
    assert!(!file.contains("PrivateKey"), "{file}");
    assert_eq!(site.run("stat -c %a wireguard/wg0.conf"), "600");
    let state = || site.run("cat wireguard/wg0.conf; wg show wg0 dump; ls -A wireguard");
    let refuse = |command: &str, expected| {
        let before = state();
        site.refuse(command, expected);
        assert_same(&state(), &before, command);
    };
    refuse(INIT, "exists already");
    refuse("wg-daemon peer add wg0 own", "exists already");
    let same_key = format!("wg-daemon peer add wg0 b --public-key {}", keys.public);
    refuse(&same_key, "public key already");
    refuse("(wg-daemon peer add wg0 b >/dev/full)", "write the output");
    refuse("wg-daemon peer remove wg0 b", "no peer has");
    site.run("wg-daemon peer add wg0 $'a\\nPostUp = id' && exit 1; test $? = 2");
    let zeros = "A".repeat(43);
    for wrong in [&format!("--public-key {zeros}="), "--endpoint 0.0.0.0"] {
        site.run(&format!(
            "wg-daemon peer add wg0 b {wrong} && exit 1; test $? = 2"
        ));
    }
    site.run("for name in b c d e; do wg-daemon peer add wg0 $name; done");
    refuse("wg-daemon peer add wg0 f", "every address in 10.8.0.0/29");

    // A draft with the same name is not the running interface's file.
    site.run("mkdir draft; cp wireguard/wg0.conf draft; wg-daemon peer remove draft/wg0.conf b");
    assert_eq!(site.run("wg show wg0 peers | wc -l"), "5");
    site.edit("ListenPort", "ListenProt");
    refuse("wg-daemon peer remove wg0 b", "did you mean ListenPort");
}

/// Reads the code that `--qr` has drawn, as a phone would.
pub fn decode_qr(code: &str) -> String {
    let lines = code
        .lines()
        .filter_map(|line| line.strip_prefix("\x1b[30;107m")?.strip_suffix("\x1b[0m"));
    let rows = lines.flat_map(|line| {
        ['▀', '▄'].map(|half| {
            line.chars()
                .map(|c| c == half || c == '█')
                .collect::<Vec<_>>()
        })
    });
    let rows: Vec<_> = rows.collect();
    const SCALE: usize = 4;
    let (width, height) = (SCALE * rows[0].len(), SCALE * rows.len());
    let is_dark = |x: usize, y: usize| rows[y / SCALE][x / SCALE];
    let mut image = rqrr::PreparedImage::prepare_from_bitmap(width, height, is_dark);
    image.detect_grids()[0].decode().unwrap().1
}

#[test]
fn the_qr_code_decodes_to_the_clients_file() {
    let site = Site::new();
    site.run(&format!(
        "{INIT}; wg-daemon peer add wg0 phone --qr --dns 10.8.0.1 >file 2>code"
    ));
    assert_eq!(decode_qr(&site.read("code")), site.read("file"));
    assert_has(
        &site.read("file"),
        &["DNS = 10.8.0.1", "Endpoint = 198.18.1.1:51820"],
    );
}

#[test]
fn keys_are_those_of_wg() {
    let site = Site::new();
    site.run("wg-daemon key new >a; wg-daemon key new >b; wg-daemon key psk >c");
    assert_ne!(site.read("a"), site.read("b"));
    assert_eq!(site.run("base64 -d c | wc -c"), "32");
    let public = site.run("wg pubkey <a");
    assert_eq!(site.run("wg-daemon key public <a"), public);
    let saved_on_windows = "sed 's/$/\\r/' a | iconv -t utf-16 | wg-daemon key public";
    assert_eq!(site.run(saved_on_windows), public);
    site.refuse("echo nonsense | wg-daemon key public", "44 characters");
}

#[test]
fn a_slip_says_what_it_created_and_down_removes_that() {
    let site = Site::new();
    let before = site.surroundings();
    for word in ["stauts", "genkey", "wg0.conf", "peer"] {
        site.run(&format!("wg-daemon {word} >said 2>&1"));
        assert!(site.namespace.has_link(word));
        let said = site.read("said");
        let cure = said
            .split('`')
            .find(|part| part.starts_with("wg-daemon down"));
        site.run(cure.unwrap_or_else(|| panic!("{said}")));
        assert_same(&site.surroundings(), &before, word);
    }
}
