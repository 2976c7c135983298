//! Control requests.

use std::collections::HashSet;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, ReadBuf};

use crate::uapi::request::{Refusal, Request, read_all};
use wg_engine::simulation::node::Node;

/// Reads `input` as one connection's requests and applies them to a device.
pub fn control(input: &[u8]) {
    let (whole, trickled) = (read_all(input), read_all(Trickle(input)));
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

fn refusals(requests: &[Result<Request, Refusal>]) -> impl Iterator<Item = Option<&Refusal>> {
    requests.iter().map(|request| request.as_ref().err())
}

/// Gives its bytes a few at a time.
struct Trickle<'a>(&'a [u8]);

impl AsyncRead for Trickle<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let len = self.0.len().min(buffer.remaining()).min(7);
        buffer.put_slice(self.0.split_off(..len).unwrap_or_default());
        Poll::Ready(Ok(()))
    }
}
