//! Follows a change of network.
//!
//! A peer learns our new address only from a datagram that we send, and during a download we have
//! nothing to send. So when the way to a peer changes, we contact it at once. An automatic MTU
//! follows the new way too, unless somebody has set another since.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::IpAddr;
use std::time::Instant;

use wg_engine::PublicKey;
use wg_engine::limits::REJECT_AFTER_TIME;

use super::turns::{HostChanges, Managed, rest_after, wait_for_commands};
use crate::manager::error::{Error, warn_of};
use crate::manager::host::{self, Step};
use crate::manager::state_files;
use crate::platform::clock;
use crate::platform::netlink::NextHop;
use crate::uapi::{Client, PeerReport, Request};

/// Each costs a route look-up at every change. Those that the file gives an endpoint come first.
const MAX_FOLLOWED_PEERS: usize = 1024;

/// How we last reached each peer; `None` for no route at all.
type Ways = HashMap<PublicKey, Option<NextHop>>;

pub async fn follow(name: &str) -> Result<Infallible, Error> {
    let changes = HostChanges::open()?;
    let mut ways = None;
    loop {
        wait_for_commands(name).await;
        let turn = Instant::now();
        if let Some(managed) = Managed::load(name).await? {
            ways = Some(review(name, &managed, ways.as_ref()).await?);
        }
        rest_after(turn).await;
        changes.next().await;
    }
}

async fn review(name: &str, managed: &Managed, before: Option<&Ways>) -> Result<Ways, Error> {
    let mut client = Client::connect(name).await?;
    let report = client.statistics().await?;
    let is_dialled = |peer: &PeerReport| {
        let recorded = managed.record.peer(&peer.public_key);
        recorded.is_some_and(|peer| peer.endpoint.is_some())
    };
    let mut peers: Vec<_> = report
        .peers
        .iter()
        .filter(|p| p.endpoint.is_some())
        .collect();
    // A peer that found us knows us by the address that it dialled, and must not be led to another.
    if managed.record.has_fixed_port() {
        peers.retain(|peer| is_dialled(peer));
    }
    peers.sort_by_cached_key(|peer| !is_dialled(peer));
    peers.truncate(MAX_FOLLOWED_PEERS);

    let (mut ways, mut request, mut moved) = (Ways::new(), Request::default(), 0);
    let mut dialled = Vec::new();
    for (peer, endpoint) in peers.iter().filter_map(|peer| Some((peer, peer.endpoint?))) {
        let way = managed.host.next_hop(endpoint.ip(), report.fwmark).await;
        let way = way.map(|hop| NextHop { mtu: None, ..hop });
        ways.insert(peer.public_key, way);
        dialled.extend(is_dialled(peer).then_some(endpoint.ip()));
        let has_changed = before.is_some_and(|before| match before.get(&peer.public_key) {
            Some(earlier) => *earlier != way,
            // It got its endpoint since the last change, so this one may well concern it.
            None => is_dialled(peer),
        });
        if has_changed && way.is_some() && has_session(peer) {
            request.peer(&peer.public_key).line("update_only", true);
            request.line("handshake", true);
            moved += 1;
        }
    }
    // This comes first, so that what the peer then asks for again fits the new way.
    warn_of(follow_mtu(name, managed, &dialled, report.fwmark).await);
    if moved > 0 {
        log::info!("the network has changed; contacting {moved} peer(s)");
        let set = client.set(&request).await;
        set.map_err(Error::doing("start handshakes"))?;
    }
    Ok(ways)
}

/// A peer without one sends nothing that we could miss.
fn has_session(peer: &PeerReport) -> bool {
    let expiry = peer.last_handshake.map(|time| time + REJECT_AFTER_TIME);
    expiry.is_some_and(|expiry| clock::now().unix < expiry)
}

async fn follow_mtu(
    name: &str,
    seen: &Managed,
    endpoints: &[IpAddr],
    mark: u32,
) -> Result<(), Error> {
    let Some(outer_mtu) = seen.host.outer_mtu(endpoints, mark).await else {
        return Ok(());
    };
    if needed_mtu(seen, outer_mtu).is_none() {
        return Ok(());
    }
    let _lock = state_files::lock(name).await?;
    let Some(mut managed) = Managed::load(name).await? else {
        return Ok(());
    };
    let Some((position, mtu)) = needed_mtu(&managed, outer_mtu) else {
        return Ok(());
    };
    let step = Step::Link {
        mtu,
        automatic: true,
    };
    managed.record.steps[position] = step.clone();
    let draft = managed.record.prepare(name)?;
    managed
        .host
        .add([&step])
        .await
        .map_err(|failure| failure.error)?;
    log::info!("the MTU is now {mtu}, to fit the way out");
    let stored = draft.map_or(Ok(()), |draft| draft.commit());
    stored.map_err(Error::doing("update the record"))
}

/// The position of the link's step and its new MTU, if it is ours to change and should change.
fn needed_mtu(Managed { record, link, .. }: &Managed, outer_mtu: u32) -> Option<(usize, u32)> {
    let current = Step::Link {
        mtu: link.mtu,
        automatic: true,
    };
    let position = record.steps.iter().position(|step| *step == current)?;
    let mtu = host::automatic_mtu(Some(outer_mtu), &record.steps);
    (link.is_up && mtu != link.mtu).then_some((position, mtu))
}
