//! Control requests.

use std::collections::HashSet;
use std::io::{self, Read};

use crate::uapi::lines::Lines;
use crate::uapi::request::{self, Refusal, Request};
use wg_engine::simulation::node::Node;

/// Reads `input` as one connection's requests and applies them to a device.
pub fn control(input: &[u8]) {
    let (whole, trickled) = (requests(input), requests(Trickle(input)));
    assert!(
        refusals(&whole).eq(refusals(&trickled)),
        "the outcome depends on how the bytes arrive"
    );
    let mut sets = whole.into_iter().filter_map(|request| match request {
        Ok(Request::Set(settings)) => Some(settings.device),
        _ => None,
    });
    let Some(first) = sets.next() else { return };
    let mut node = Node::new(0, 1);
    for changes in [first].into_iter().chain(sets) {
        node.configure(changes);
        node.serve();
        let (mut prefixes, mut peers) = (HashSet::new(), 0);
        for peer in node.device.peer_reports(node.now.instant) {
            peers += 1;
            assert_ne!(Some(peer.public_key), node.device.public_key());
            assert!(!peer.name.contains('\n'));
            for prefix in peer.allowed_ips {
                assert!(prefix == prefix.trunc() && prefixes.insert(prefix));
            }
        }
        assert!(node.device.live_indices() <= peers);
    }
}

fn requests(source: impl Read) -> Vec<Result<Request, Refusal>> {
    let mut lines = Lines::new(source);
    let mut requests = Vec::new();
    while let Some(request) = request::read(&mut lines) {
        if matches!(requests.push_mut(request), Err(refusal) if refusal.closes) {
            break;
        }
    }
    requests
}

fn refusals(requests: &[Result<Request, Refusal>]) -> impl Iterator<Item = Option<&Refusal>> {
    requests.iter().map(|request| request.as_ref().err())
}

/// Gives its bytes a few at a time.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        (&mut self.0).take(7).read(buffer)
    }
}
