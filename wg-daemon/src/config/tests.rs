use proptest::prelude::*;

use super::*;

const PRIVATE: &str = "GEG2XLlu0iuhlHzcqlHsmpx/0WzeWGTCHfVQ1Dd+bUo=";
const SHARED: &str = "q1Vh0kWcN8r5+Yb3TzPmE7uLxJd9oAfG2iSsC4eRw6M=";
const FIRST: &str = "AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=";
const SECOND: &str = "AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI=";

fn clean() -> String {
    format!(
        "[Interface]
PrivateKey = {PRIVATE}
ListenPort = 51820
FwMark = 0x1f
Address = 10.0.0.1/24
Address = fd00::1/64
DNS = 10.0.0.2
DNS = corp.example
MTU = 1400
Table = off
SaveConfig = true
PostUp = echo \"a  #b\" %i

[Peer]
# Name = Zoë’s laptop
PublicKey = {FIRST}
PresharedKey = {SHARED}
AllowedIPs = 10.0.0.2/32, fd00::2/128
Endpoint = vpn.example:51820
PersistentKeepalive = 25

[Peer]
PublicKey = {SECOND}
Endpoint = [2001:db8::1]:51820
"
    )
}

fn read(text: impl AsRef<[u8]>) -> (Config, Vec<String>) {
    let parse::Parsed {
        config,
        diagnostics: problems,
        ..
    } = parse::parse(text.as_ref(), 0o600);
    let describe = |problem: &diagnostic::Diagnostic| {
        let severity = if problem.is_error { "error" } else { "warning" };
        format!("{} {severity}: {}", problem.line, problem.cause)
    };
    (config, problems.listed.iter().map(describe).collect())
}

fn rendered(config: &Config) -> String {
    let mut text = Vec::new();
    write::render(config, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The problems of the clean file after one replacement.
fn problems_with(from: &str, to: &str) -> Vec<String> {
    assert!(clean().contains(from), "{from}");
    read(clean().replacen(from, to, 1)).1
}

#[test]
fn a_clean_file_is_written_back_as_it_was() {
    let (config, problems) = read(clean());
    assert_eq!(problems, [""; 0]);
    assert_eq!((config.listen_port, config.fwmark), (Some(51820), Some(31)));
    assert_eq!(config.dns.search, ["corp.example"]);
    assert_eq!(rendered(&config), clean());
}

#[test]
fn files_as_people_save_them_read_like_the_clean_one() {
    let text = clean();
    let windows = text.replace('\n', "\r\n");
    let marked = format!("\u{feff}{windows}");
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let code_page = |c| if c == '’' { 0x92 } else { c as u8 };
    let swap = |from: &str, to: &str| {
        assert!(text.contains(from), "{from}");
        text.replace(from, to).into_bytes()
    };
    let variants: [Vec<u8>; _] = [
        windows.clone().into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(&windows, u16::to_le_bytes),
        text.replace("%i", "%i # für")
            .chars()
            .map(code_page)
            .collect(),
        text.trim_end().into(),
        format!("{windows}\x1a").into(),
        swap("\n", "\r"),
        swap("\n", "\r\r\n"),
        swap("\n", " \t\n\n  "),
        swap(" = ", "="),
        swap(" = ", "\u{a0}=\t\u{200b}"),
        swap("[Peer]", "\u{feff}[ PEER ] # another"),
        swap("ListenPort = 51820", "listen port = 51 820"),
        swap("0x1f", "0X1F"),
        swap("off", "OFF"),
        swap("true", "True"),
        swap("# Name =", "##NAME="),
        swap("/24\nAddress =", "/24 "),
        swap("/32, fd00::2/128", " / 32,, fd00::2,"),
        swap("/32, ", "/32\nAllowedIPs = "),
        swap("/128", "/128, +10.9.0.0/16, -10.9.0.0/16, 10.0.0.2"),
        swap("[2001:db8::1]:51820", "2001:db8::1:51820\nAllowedIPs ="),
        swap("MTU", "DNS =\nPreUp =\n[Interface]\nMTU"),
    ];
    for (index, variant) in variants.iter().enumerate() {
        let (config, problems) = read(variant);
        assert_eq!(problems, [""; 0], "variant {index}");
        assert_eq!(rendered(&config), text, "variant {index}");
    }
}

#[test]
fn what_is_wrong_is_refused_with_line_and_cause() {
    for (from, to, expected) in [
        (
            "= 51820",
            "= 70000",
            "3 error: ListenPort: \"70000\" is not",
        ),
        ("= 51820", "=", "3 error: ListenPort: no value"),
        ("ListenPort", "ListenProt", "did you mean ListenPort?"),
        ("ListenPort", "Jc", "3 error: unknown key \"Jc\""),
        ("ListenPort", "; ListenPort", "starts with '#'"),
        ("ListenPort =", "Endpoint =", "belongs under [Peer]"),
        ("0x1f", "0x100000000", "4 error: FwMark"),
        ("10.0.0.1/24", "10.0.0.1/33", "from 0 to 32"),
        ("10.0.0.1/24", "10.0.0.010/24", "not an IP address"),
        ("DNS = 10.0.0.2", "DNS = 10.0.0.256", "7 error: DNS"),
        ("1400", "1200", "9 error: MTU: an IPv6 Address"),
        ("off", "no-such-table", "10 error: Table"),
        ("true", "yes", "neither true nor false"),
        ("bUo=", "=", "2 error: PrivateKey: a key has 44"),
        ("bUo=", "b!o=", "not a key in base64"),
        ("[Peer]", "[Peers]", "14 error: unknown section"),
        ("PublicKey", "#", "14 error: this peer has no PublicKey"),
        ("25\n\n[Peer]", "25\n\n", "is a [Peer] line missing?"),
        ("example:51820", "example", "has no port"),
        ("example:51820", "example:70000", "from 0 to 65535"),
        (PRIVATE, &format!("\"{PRIVATE}\""), "without quotes"),
        (FIRST, &format!("“{FIRST}”"), "without quotes"),
        ("10.0.0.1/24", "10.0.0.1/255.0.255.0", "from 0 to 32"),
        ("vpn.example", "10.1", "neither an IP address nor a host"),
        ("[2001:db8::1]:51820", "2001:db8::1", "[ADDRESS]:PORT"),
        ("[2001:db8::1]:51820", "2001:db8::1:a", "[ADDRESS]:PORT"),
        ("= 25", "= -1", "20 error: PersistentKeepalive"),
        ("MTU", "M\0T\0U", "9 error: a NUL byte"),
        (
            FIRST,
            PRIVATE,
            "16 error: PublicKey: this is our own private",
        ),
    ] {
        let mut problems = problems_with(from, to);
        problems.retain(|problem| problem.contains(" error: "));
        assert!(
            problems.len() == 1 && problems[0].contains(expected),
            "{to}: {problems:?}"
        );
    }
}

#[test]
fn an_empty_file_is_refused() {
    for text in ["", "\u{feff}\r\n", "# [Interface]\n"] {
        let refusal = "0 error: the file has no [Interface] or [Peer] section";
        assert_eq!(read(text).1, [refusal]);
    }
}

#[test]
fn every_error_is_reported() {
    let (_, problems) = read("MTU = 1\n[Interface]\nMTU = 1\nAddress = a, b\n[Peer]\n");
    let lines: Vec<_> = problems.iter().map(|problem| &problem[..3]).collect();
    assert_eq!(lines, ["0 w", "1 e", "3 e", "4 e", "4 e", "5 e"]);
}

#[test]
fn classic_mistakes_draw_a_warning() {
    let own = read(clean()).0.private_key.unwrap().public_key();
    let own = show_key(own.as_bytes());
    let last = "Endpoint = [2001:db8::1]:51820";
    for (from, to, expected) in [
        (
            last,
            "AllowedIPs = 10.0.0.2",
            "24 warning: AllowedIPs overlap",
        ),
        (last, "AllowedIPs = ::/0", "18 warning: AllowedIPs overlap"),
        (last, "AllowedIPs = 10.1.0.1/24", "means 10.1.0.0/24"),
        (SECOND, &own, "23 warning: this is our own public key"),
        (
            SECOND,
            FIRST,
            "23 warning: the peer on line 14 has the same",
        ),
        ("MTU", "MTU = 1300\nMTU", "overrides the one on line 9"),
        ("MTU = 1400", "ExcludedApplications = a.b", "Android"),
        ("MTU = 1400", "includedapplications = a.b, c", "Android"),
    ] {
        let problems = problems_with(from, to);
        assert!(
            problems.len() == 1 && problems[0].contains(expected),
            "{to}: {problems:?}"
        );
    }
    let problems = parse::parse(clean().as_bytes(), 0o644).diagnostics;
    assert!(problems.listed[0].cause.contains("readable by others"));
}

#[test]
fn what_wg_quick_raises_is_read_with_a_warning_that_says_how() {
    let (endpoint, dns) = ("Endpoint = [2001:db8::1]:51820\n", "DNS = 10.0.0.2\n");
    let (key, zeros) = (format!("PrivateKey = {PRIVATE}\n"), show_key(&[0; 32]));
    let url = "DNS = https://dns.example/query\n";
    for (line, written, read_as, warning) in [
        (endpoint, "Endpoint = 0.0.0.0:0\n", "", "as no endpoint"),
        (endpoint, "Endpoint = [::]:0\n", "", "as no endpoint"),
        (
            endpoint,
            "Endpoint = 2001:db8::2:443\n",
            "Endpoint = [2001:db8::2]:443\n",
            "is read as [2001:db8::2]:443",
        ),
        (dns, "DNS = 10.0.0.2:53\n", dns, "as the server 10.0.0.2"),
        (dns, "DNS = 10.0.0.2/32\n", dns, "as the server 10.0.0.2"),
        (
            dns,
            "DNS = [fd00::2]:53\n",
            "DNS = fd00::2\n",
            "server fd00::2",
        ),
        (dns, url, url, "is passed on as a name server"),
        ("/24", "/255.255.255.0", "/24", "is read as 10.0.0.1/24"),
        (
            &key,
            &format!("PrivateKey = {zeros}\n"),
            "",
            "read as no key",
        ),
        (
            "/128",
            "/128, -192.168.0.0/16",
            "/128",
            "--exclude 192.168.0.0/16",
        ),
        ("1400", "65535", "65535", "use 1280 to 65475"),
    ] {
        assert!(clean().contains(line), "{line}");
        let (config, said) = read(clean().replace(line, written));
        assert!(
            said.len() == 1 && said[0].contains(" warning: ") && said[0].contains(warning),
            "{written}: {said:?}"
        );
        assert_eq!(rendered(&config), clean().replace(line, read_as));
    }
}

#[test]
fn a_missing_key_draws_no_warning_if_a_hook_may_set_it() {
    let warns = |hook| !read(format!("[Interface]\n{hook}")).1.is_empty();
    assert!(warns(""));
    assert!(warns("PostUp = /sbin/iptables -A FORWARD -j ACCEPT; ip a"));
    assert!(warns("PostDown = wg set %i private-key /dev/null"));
    assert!(!warns("PostUp = ip a && wg set %i private-key <(pass wg)"));
    assert!(!warns("PreUp = /etc/wireguard/load-key %i"));
}

#[test]
fn ipv6_routes_need_the_mtu_of_ipv6() {
    let said = |interface| {
        let peer = format!("[Peer]\nPublicKey = {FIRST}\nAllowedIPs = ::/0");
        read(format!(
            "[Interface]\nPrivateKey = {PRIVATE}\n{interface}\n{peer}"
        ))
        .1
    };
    let refusal =
        "3 error: MTU: a route for IPv6 AllowedIPs needs at least 1280; use 1280 to 65475";
    assert_eq!(said("MTU = 1260"), [refusal]);
    assert_eq!(said("MTU = 1260\nTable = off"), [""; 0]);
}

#[test]
fn an_endpoint_inside_the_tunnels_own_routes_draws_a_warning() {
    let said = |interface, allowed| {
        read(format!(
            "[Interface]\nPrivateKey = {PRIVATE}\n{interface}\n[Peer]\nPublicKey = {FIRST}\n\
             Endpoint = 192.0.2.1:51820\nAllowedIPs = {allowed}"
        ))
        .1
        .concat()
    };
    let halves = "0.0.0.0/1, 128.0.0.0/1";
    assert!(said("", halves).contains("inside the AllowedIPs 128.0.0.0/1"));
    assert!(said("", "0.0.0.0/0, 192.0.2.1").contains("inside the AllowedIPs 192.0.2.1/32"));
    assert_eq!(said("", "0.0.0.0/0, 10.0.0.0/8, ::/1"), "");
    assert_eq!(said("Table = off", halves), "");
    assert_eq!(said("PreUp = ip route add 192.0.2.1 dev eth0", halves), "");
}

#[test]
fn long_lists_keep_their_order_through_repeats_and_removals() {
    let hosts = || (0..100_000).map(|n| std::net::Ipv4Addr::from_bits(0x0a00_0000 + n));
    let lines = |start: &str| {
        hosts()
            .map(|ip| format!("{start}{ip}\n"))
            .collect::<String>()
    };
    let (config, said) = read(format!(
        "[Interface]\nPrivateKey = {PRIVATE}\n{0}{0}[Peer]\nPublicKey = {FIRST}\n{1}\
         AllowedIPs = 192.0.2.1\n{2}AllowedIPs = 10.0.0.7",
        lines("Address = "),
        lines("AllowedIPs = "),
        lines("AllowedIPs = -"),
    ));
    assert_eq!(said, [""; 0]);
    assert!(
        config
            .addresses
            .iter()
            .map(IpNet::addr)
            .eq(hosts().map(IpAddr::V4))
    );
    let allowed = format!("{:?}", config.peers[0].allowed_ips);
    assert_eq!(allowed, "[192.0.2.1/32, 10.0.0.7/32]");
}

#[test]
fn a_saved_file_larger_than_a_pipes_limit_is_read_again() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("wg0.conf");
    let mut config = read(clean()).0;
    config.hooks.post_down = vec!["x".repeat(1 << 20); 17];
    save(&config, &path).unwrap();
    assert!(Config::load_quietly(&path).unwrap() == config);
}

#[test]
fn a_prefix_given_twice_goes_to_the_later_peer() {
    let (config, _) = read(clean() + "AllowedIPs = 10.0.0.2");
    let nets = |peer: &PeerConfig| format!("{:?}", peer.allowed_ips);
    assert_eq!(nets(&config.peers[0]), "[fd00::2/128]");
    assert_eq!(nets(&config.peers[1]), "[10.0.0.2/32]");
}

#[test]
fn no_message_shows_a_secret_wherever_it_is_put() {
    for key in ["", "PrivateKey", "PrivateKey:", "[", "Name ="]
        .map(String::from)
        .into_iter()
        .chain(clean().lines().map(|line| line.replace('=', "=#")))
    {
        let key = key.split('#').next().unwrap();
        for secret in [PRIVATE, &PRIVATE[..43], &PRIVATE[1..], &PRIVATE[20..]] {
            let text = format!("[Interface]\n{key} {secret}\n[Peer]\n{key} {secret}\n");
            let said = read(text).1.concat();
            assert!(!said.contains(&PRIVATE[22..30]), "{said}");
        }
    }
}

#[test]
fn a_name_stands_in_its_section_or_directly_above_it() {
    let names = |layout: &str| {
        let text = layout.replace('1', &format!("PublicKey={FIRST}"));
        let (config, _) = read(text.replace('2', &format!("PublicKey={SECOND}")));
        let names: Vec<_> = config.peers.into_iter().map(|peer| peer.name).collect();
        names.join(",")
    };
    assert_eq!(names("#Name=a\n[Peer]\n1\n#Name=b\n[Peer]\n2"), "a,b");
    assert_eq!(names("[Peer]\n1\n#Name=a\n[Peer]\n2\n#Name=b"), "a,b");
    assert_eq!(names("[Peer]\n1\n\n#Name=b\n[Peer]\n2"), ",b");
    assert_eq!(names("[Interface]\n#Name=us\n\n[Peer]\n1"), "");
    assert_eq!(names("[Peer]\n#Name=a\n1\n\n#Name=b\n#[Peer]\n#2"), "a");
    assert_eq!(names("[Peer]\n1\n#[Peer]\n#Name=b\n#x\n[Peer]\n2"), ",");
    assert_eq!(
        names("[Peer]\n1\n#[Peer]\n#Name=b\n\n#Name=c\n[Peer]\n2"),
        ",c"
    );
    assert_eq!(names("[Peer] #Name=a#=\n1"), "a#=");
    assert_eq!(
        names("[Peer]\n1\n#Name=\x1b[J\u{202e}"),
        r"\u{1b}[J\u{202e}"
    );
    assert_eq!(
        names(&format!("[Peer]\n1\n#Name={}", "é".repeat(200))).len(),
        254
    );
}

#[test]
fn names_are_read_from_the_comments_of_other_tools() {
    for (layout, expected) in [
        (
            "# Client: a (b) (7f-3)\n[Peer]\n@\n\n# Client: c (8)\n[Peer]\n%",
            "a (b),c",
        ),
        (
            "### begin a ###\n[Peer]\n@\n### end a ###\n### begin b ###\n[Peer]\n%\n### end b ###",
            "a,b",
        ),
        (
            "#[disabled] ### begin a ###\n#[disabled] [Peer]\n#[disabled] @\n[Peer]\n%",
            "",
        ),
        (
            "# ID: x\n# Name:   a\n# Email: e\n\n# Notes:\n[Peer]\n@\n\n# Name:\n[Peer]\n%",
            "a,",
        ),
        (
            "[Peer]\n# peer1\n@\n\n[Peer]\n# peer_phone\n%",
            "peer1,phone",
        ),
        (
            "[Peer]\n# friendly_name = a b\n@\n[Peer]\n#friendly_name=c\n%",
            "a b,c",
        ),
        (
            "[Peer]\n# peer_a\n# Name = b\n@\n[Peer]\n# peer review due\n%",
            "b,",
        ),
        ("# Client: a (1)\n#[Peer]\n#@\n\n[Peer]\n%", ""),
        ("# Name: us\n[Interface]\n[Peer]\n@", ""),
    ] {
        let text = layout.replace('@', &format!("PublicKey={FIRST}"));
        let (config, _) = read(text.replace('%', &format!("PublicKey={SECOND}")));
        let names: Vec<_> = config.peers.into_iter().map(|peer| peer.name).collect();
        assert_eq!(names.join(","), expected, "{layout}");
    }
}

#[test]
fn a_file_over_the_limit_is_refused() {
    let error = Config::read(Path::new("/dev/zero"), None).unwrap_err();
    assert!(error.to_string().contains("16 MiB"), "{error}");
}

#[test]
fn conf_is_a_name_or_a_path() {
    let located = |text| locate(Path::new(text));
    assert_eq!(located("wg0"), Path::new("/etc/wireguard/wg0.conf"));
    assert_eq!(located("wg0.conf"), Path::new("wg0.conf"));
    assert_eq!(interface_of(&located("a/b.c.conf")).unwrap(), "b.c");
    for bad in ["a/wg0", "a/$(id).conf", "a/sixteen-letters-.conf"] {
        assert!(interface_of(&located(bad)).is_err(), "{bad}");
    }
}

proptest! {
    #[test]
    fn a_damaged_file_is_refused_or_survives_saving(
        damage in prop::collection::vec((0..clean().len(), any::<u8>()), 1..4),
    ) {
        let mut bytes = clean().into_bytes();
        for (position, byte) in damage {
            bytes[position] = byte;
        }
        let parse::Parsed { config, diagnostics: problems, .. } = parse::parse(&bytes, 0o600);
        if problems.verdict(Path::new("")).is_ok() {
            prop_assert_eq!(read(rendered(&config)).0, config);
        }
    }
}
