use tokio::io::{self, AsyncRead, AsyncReadExt};
use wg_engine::{PeerChange, PrefixChange};

use super::Settings;
use super::lines::MAX_LINE_LEN;
use super::request::{Refusal, Request, read_all};
use crate::platform::errno::{E2BIG, EINVAL, EIO, EPROTO};

const KEY: &str = "00112233445566778899aabbccddeeff00112233445566778899AABBCCDDEEFF";

/// The errno of each request that is answered.
fn answers(source: impl AsyncRead + Unpin) -> Vec<i32> {
    let errno = |request: Result<_, Refusal>| request.err().map_or(0, |refusal| refusal.errno);
    read_all(source).into_iter().map(errno).collect()
}

#[track_caller]
fn set(body: &str) -> Settings {
    let text = format!("set=1\n{body}\n\n");
    match read_all(text.as_bytes()).pop() {
        Some(Ok(Request::Set(settings))) => settings,
        _ => panic!("{body} was refused"),
    }
}

#[track_caller]
fn peer(body: &str) -> PeerChange {
    let mut peers = set(&format!("public_key={KEY}\n{body}")).device.peers;
    peers.remove(0)
}

#[test]
fn requests_are_framed_as_wireguard_go_frames_them() {
    let cases: [(&[u8], &[i32]); 13] = [
        (b"", &[]),
        (b"get=1\n\nstats=1\n\nhealth=1\n\nwatch=1\n\n", &[0; 4]),
        (b"set=1\nfwmark=1\n\nget=1\n\n", &[0, 0]),
        (b"set=1\nfwmark=1\r\n\r\n", &[0]),
        (b"set=1\nfwmark=1", &[0]),
        (b"set=1\nfwmark=x", &[EINVAL]),
        (b"get=1\n", &[]),
        (b"get=2\n\nget=1\n\n", &[]),
        (b"get=1\r\n\r\n", &[]),
        (b"\nget=1\n\n", &[]),
        (b"get=1\nfwmark=1\n\nget=1\n\n", &[EINVAL, 0]),
        (b"set=1\nfwmark\nfwmark=x\n\nget=1\n\n", &[EPROTO, 0]),
        (b"set=1\nfwmark=\xff\n\n", &[EINVAL]),
    ];
    for (text, expected) in cases {
        assert_eq!(answers(text), expected, "{}", text.escape_ascii());
    }
}

#[test]
fn each_bad_line_is_refused_by_its_number() {
    let (short, long) = (&KEY[2..], format!("{KEY}00"));
    let of_the_interface = format!(
        "private_key= private_key={short} private_key={long} private_key=zz{short} \
         public_key={short} listen_port= listen_port=65536 listen_port=-1 listen_port=+1 \
         fwmark= fwmark=0x10 fwmark=4294967296 replace_peers=1 replace_peers=TRUE \
         Fwmark=1 =1 remove=true allowed_ip=10.0.0.0/8 endpoint=192.0.2.1:1"
    );
    let of_a_peer = format!(
        "private_key={KEY} listen_port=1 fwmark=1 replace_peers=true preshared_key={short} \
         remove=yes update_only= replace_allowed_ips=0 protocol_version=2 \
         persistent_keepalive_interval=65536 persistent_keepalive_interval=off \
         endpoint= endpoint=localhost:1 endpoint=192.0.2.1 endpoint=192.0.2.1:65536 \
         endpoint=::1:5 endpoint=[fe80::1%no-such-link]:5 \
         allowed_ip= allowed_ip=10.0.0.1 allowed_ip=10.0.0.0/ allowed_ip=10.0.0.0/33 \
         allowed_ip=10.0.0.0/08 allowed_ip=10.0.0.0/+8 allowed_ip=+10.0.0.0/8 \
         allowed_ip=--10.0.0.0/8 allowed_ip=::/129 allowed_ip=fe80::%1/64 \
         name=a\x1b[0m name={}",
        "n".repeat(256)
    );
    let public_key = format!("public_key={KEY}");
    for (first, bad) in [("fwmark=1", of_the_interface), (&public_key, of_a_peer)] {
        for line in bad.split(' ') {
            let text = format!("set=1\n{first}\n{line}\n{first}\n\n");
            let request = read_all(text.as_bytes()).remove(0);
            let refusal = request.err().map(|it| (it.errno, it.line, it.closes));
            assert_eq!(refusal, Some((EINVAL, 3, false)), "{line}");
        }
    }
}

#[test]
fn the_last_value_counts_and_zeros_clear_a_key() {
    let settings = set("listen_port=1\nlisten_port=65535\nfwmark=4294967295");
    assert_eq!(settings.listen_port, Some(u16::MAX));
    assert_eq!(settings.fwmark, Some(u32::MAX));
    assert_eq!(settings.device.private_key, None);

    let zeros = "0".repeat(64);
    let cleared = set(&format!("private_key={KEY}\nprivate_key={zeros}"));
    assert_eq!(cleared.device.private_key, Some(None));
    let cleared = peer(&format!("preshared_key={zeros}"));
    assert_eq!(cleared.preshared_key, Some(None));
}

#[test]
fn a_flag_that_is_false_does_nothing() {
    assert!(!set("replace_peers=false").device.replace_peers);
    let both = set("replace_peers=true\nreplace_peers=false");
    assert!(both.device.replace_peers);
    let peer = peer("allowed_ip=::/0\nremove=false\nupdate_only=false\nreplace_allowed_ips=false");
    assert!(!peer.remove && !peer.update_only && !peer.replace_allowed_ips);
    assert_eq!(peer.allowed_ips.len(), 1);
}

#[test]
fn prefixes_act_in_order() {
    let peer =
        peer("allowed_ip=::/0\nreplace_allowed_ips=true\nallowed_ip=0.0.0.0/0\nallowed_ip=-::/0");
    let expected = [
        PrefixChange::Add("0.0.0.0/0".parse().unwrap()),
        PrefixChange::Remove("::/0".parse().unwrap()),
    ];
    assert!(peer.replace_allowed_ips);
    assert_eq!(peer.allowed_ips, expected);
}

#[test]
fn endpoints_take_zones_mapped_addresses_and_port_zero() {
    for (text, expected) in [
        ("192.0.2.1:0", "192.0.2.1:0"),
        ("[::ffff:192.0.2.1]:5", "192.0.2.1:5"),
        ("[fe80::1%7]:5", "[fe80::1%7]:5"),
        ("[fe80::1%lo]:5", "[fe80::1%1]:5"),
    ] {
        let endpoint = peer(&format!("endpoint={text}")).endpoint;
        assert_eq!(endpoint, Some(expected.parse().unwrap()));
    }
}

#[test]
fn a_line_may_have_64_kib_and_no_more() {
    for (len, expected) in [(MAX_LINE_LEN, &[0, 0][..]), (MAX_LINE_LEN + 1, &[EIO])] {
        let zeros = "0".repeat(len - "fwmark=".len());
        let text = format!("set=1\nfwmark={zeros}\n\nget=1\n\n");
        assert_eq!(answers(text.as_bytes()), expected);
    }
    assert_eq!(answers(b"set=1\n".chain(io::repeat(b'x'))), [EIO]);
    assert_eq!(answers(io::repeat(b'x')), [0; 0]);
}

#[test]
fn a_request_may_have_256_mib_and_no_more() {
    let line = [&[b'x'; MAX_LINE_LEN - 1][..], b"\n"].concat();
    for (lines, expected) in [(4096, EPROTO), (4097, E2BIG)] {
        let body = line.repeat(lines);
        assert_eq!(answers(b"set=1\n".chain(&body[..])), [expected]);
    }
}
