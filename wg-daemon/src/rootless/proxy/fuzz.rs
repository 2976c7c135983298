//! The fuzz target for all that the proxy reads from clients, DNS servers and its command line.

use futures_util::FutureExt;
use hyper::header::{HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, Uri};

use super::address::{Forward, Target, parse_listener};
use super::password::Password;
use super::socks_format::{Request, negotiate, read_datagram};
use super::{dns, http};

/// Gives `input` to each parser.
pub fn requests(input: &[u8]) {
    const PASSWORD: &[u8] = b"pw";
    let mut targets = Vec::new();
    for password in [None, Some(Password::of(PASSWORD))] {
        let mut client = tokio::io::join(input, tokio::io::sink());
        let request = negotiate(&mut client, password).now_or_never();
        if let Ok(request) = request.expect("all the input is there") {
            let has_password = input.windows(2).any(|it| it == PASSWORD);
            assert!(
                password.is_none() || has_password,
                "let in without the password"
            );
            if let Request::Connect(target) = request {
                targets.push(target);
            }
        }
    }
    targets.extend(read_datagram(input).map(|(target, _)| target));
    if let Some(id) = input.first_chunk() {
        dns::read_reply(input, u16::from_be_bytes(*id));
    }
    if let Ok(uri) = Uri::try_from(input) {
        let methods = [Method::CONNECT, Method::GET];
        targets.extend(methods.iter().flat_map(|it| http::target_of(it, &uri)));
    }
    if let Ok(value) = HeaderValue::from_bytes(input) {
        http::password_in(&HeaderMap::from_iter([(PROXY_AUTHORIZATION, value)]));
    }
    let text = String::from_utf8_lossy(input);
    let _ = parse_listener(&text);
    targets.extend(text.parse::<Forward>().map(|forward| forward.target));

    // A target goes into the log, so it must be plain text that stands for itself.
    for target in targets {
        let shown = target.to_string();
        assert!(shown.bytes().all(|byte| byte.is_ascii_graphic()));
        assert!(target.port == 0 || shown.parse::<Target>() == Ok(target));
    }
}

#[test]
fn the_samples_show_no_fault_wherever_they_are_cut_or_changed() {
    let seeds = concat!(env!("CARGO_MANIFEST_DIR"), "/../fuzz/seeds/proxy");
    for entry in std::fs::read_dir(seeds).unwrap() {
        let sample = std::fs::read(entry.unwrap().path()).unwrap();
        for at in 0..sample.len() {
            requests(&sample[..=at]);
            for byte in [0, 1, b':', 0xc0, 0xff] {
                requests(&[&sample[..at], &[byte], &sample[at + 1..]].concat());
            }
        }
    }
}
