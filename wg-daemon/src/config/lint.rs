//! Mistakes that show only in the file as a whole.

use std::collections::{BTreeMap, HashMap};

use ipnet::IpNet;
use wg_glue::{PresharedKey, PrivateKey, PublicKey};

use super::diagnostic::Diagnostics;
use super::parse::Block;
use super::{Config, LEAST_IPV6_MTU, PeerConfig};

/// Turns sections into the peers that `wg` would make of them.
pub fn peers(
    blocks: Vec<Block>,
    config: &Config,
    diagnostics: &mut Diagnostics,
) -> Vec<PeerConfig> {
    let mut blocks = merge(blocks, config.private_key.as_deref(), diagnostics);
    let mut owners = assign_prefixes(&blocks, diagnostics);
    let no_key = PresharedKey::from_bytes(&[0; 32]);
    let peers = blocks.drain(..).enumerate().map(|(index, (key, block))| {
        let mut allowed_ips: Vec<_> = block.allowed_ips.iter().map(|(net, _)| *net).collect();
        allowed_ips.retain(|net| {
            owners.get(net).is_some_and(|owner| owner.0 == index) && owners.remove(net).is_some()
        });
        PeerConfig {
            key,
            name: block.name.unwrap_or_default(),
            preshared_key: block.preshared_key.filter(|key| **key != no_key),
            endpoint: block.endpoint,
            keepalive_seconds: block.keepalive_seconds.unwrap_or(0),
            allowed_ips,
        }
    });
    peers.collect()
}

fn merge(
    blocks: Vec<Block>,
    private_key: Option<&PrivateKey>,
    diagnostics: &mut Diagnostics,
) -> Vec<(PublicKey, Block)> {
    let own_key = private_key.map(PrivateKey::public_key);
    let mut merged: Vec<(PublicKey, Block)> = Vec::new();
    let mut positions = HashMap::new();
    for block in blocks {
        let Some((key, line)) = block.key else {
            continue;
        };
        if private_key == Some(&PrivateKey::from_bytes(key.as_bytes())) {
            let cause = "PublicKey: this is our own private key; put the peer's public key here";
            diagnostics.error(line, cause);
        } else if own_key == Some(key) {
            let cause = "this is our own public key, so the peer is ignored; put the other \
                         side's public key here";
            diagnostics.warn(line, cause);
        } else if let Some(&position) = positions.get(&key) {
            let (_, first): &mut (_, Block) = &mut merged[position];
            let cause = format!(
                "the peer on line {} has the same key; the two are merged, and only these \
                 AllowedIPs count",
                first.line
            );
            diagnostics.warn(line, cause);
            first.name = block.name.or(first.name.take());
            first.preshared_key = block.preshared_key.or(first.preshared_key.take());
            first.endpoint = block.endpoint.or(first.endpoint.take());
            first.keepalive_seconds = block.keepalive_seconds.or(first.keepalive_seconds);
            first.allowed_ips = block.allowed_ips;
        } else {
            positions.insert(key, merged.len());
            merged.push((key, block));
        }
    }
    merged
}

/// Gives each prefix its peer and its line, and warns of overlaps between peers.
fn assign_prefixes(
    blocks: &[(PublicKey, Block)],
    diagnostics: &mut Diagnostics,
) -> BTreeMap<IpNet, (usize, usize)> {
    let mut claims = Vec::new();
    for (peer, (_, block)) in blocks.iter().enumerate() {
        claims.extend(
            block
                .allowed_ips
                .iter()
                .map(|&(net, line)| (line, net, peer)),
        );
    }
    claims.sort_unstable();
    let mut owners = BTreeMap::new();
    for (line, net, peer) in claims {
        if let Some((other, earlier)) = owners.insert(net, (peer, line))
            && other != peer
        {
            let cause = format!(
                "AllowedIPs overlap: the peer on line {earlier} has {net} too, and loses it to \
                 this one"
            );
            diagnostics.warn(line, cause);
        }
    }
    // In sorted order, a prefix follows all that contain it.
    let mut enclosing: Vec<(IpNet, usize, usize)> = Vec::new();
    for (&net, &(peer, line)) in &owners {
        while enclosing.pop_if(|outer| !outer.0.contains(&net)).is_some() {}
        if let Some(&(outer, other, other_line)) = enclosing.last()
            && other != peer
        {
            let cause = format!(
                "AllowedIPs overlap: {net} lies within another peer's {outer} on line \
                 {other_line}; the narrower one wins"
            );
            diagnostics.warn(line, cause);
        }
        enclosing.push((net, peer, line));
    }
    owners
}

pub fn interface(
    config: &Config,
    key_line: Option<usize>,
    mode: u32,
    diagnostics: &mut Diagnostics,
) {
    if key_line.is_none() {
        diagnostics.warn(
            0,
            "there is no PrivateKey, so nothing flows until one is set",
        );
    }
    let has_secret = key_line.is_some() || config.peers.iter().any(|p| p.preshared_key.is_some());
    if has_secret && mode & 0o044 != 0 {
        let cause = format!(
            "the file holds a key and is readable by others (mode {:04o}); run chmod 600 on it",
            mode & 0o7777
        );
        diagnostics.warn(key_line.unwrap_or(0), cause);
    }
    if config.dns.servers.is_empty() && !config.dns.search.is_empty() {
        diagnostics.warn(0, "DNS has search domains but no server, and is ignored");
    }
}

/// Linux takes IPv6 off a link whose MTU is too small for it.
pub fn mtu(config: &Config, line: Option<usize>, diagnostics: &mut Diagnostics) {
    let has_ipv6 = config.addresses.iter().any(|net| net.addr().is_ipv6());
    if let (Some(line), Some(..LEAST_IPV6_MTU), true) = (line, config.mtu, has_ipv6) {
        diagnostics.error(line, "MTU: an IPv6 Address needs at least 1280");
    }
}
