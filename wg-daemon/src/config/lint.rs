//! Mistakes that show only in the file as a whole.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use ipnet::IpNet;
use wg_glue::{PresharedKey, PrivateKey, PublicKey};

use super::block::Block;
use super::diagnostic::Diagnostics;
use super::{Config, Endpoint, LEAST_IPV6_MTU, PeerConfig, Table, show_key};

/// An IPv4 packet's 65,535 bytes, less the headers of IP, UDP and WireGuard.
const GREATEST_USABLE_MTU: u32 = 65_535 - 20 - 8 - 32;
/// Programs that hooks often call, and that cannot give an interface its key.
const NETWORK_TOOLS: [&str; 8] = [
    "ip",
    "iptables",
    "ip6tables",
    "nft",
    "sysctl",
    "resolvectl",
    "ufw",
    "firewall-cmd",
];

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
            name: block.name.or(block.other_name).unwrap_or_default(),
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
    let mut up_hooks = config.hooks.pre_up.iter().chain(&config.hooks.post_up);
    let has_key = key_line.is_some() || config.private_key.is_some();
    if !has_key && !up_hooks.any(|hook| may_set_key(hook)) {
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

/// Any script might, so only a hook that is known to do something else is ruled out.
fn may_set_key(hook: &str) -> bool {
    let commands = hook.split([';', '&', '|']);
    let mut programs = commands.filter_map(|command| command.split_whitespace().next());
    programs.any(|program| !NETWORK_TOOLS.contains(&program.rsplit('/').next().unwrap_or(program)))
}

/// Warns of an endpoint that the file's own routes lead back into the tunnel. A `/0` is
/// safe, because its rules let the tunnel's own datagrams past.
pub fn routing_loops(config: &Config, diagnostics: &mut Diagnostics) {
    // With a table of its own or a hook that routes, the file has probably seen to it.
    let mut hooks = config.hooks.pre_up.iter().chain(&config.hooks.post_up);
    let is_routing = |word| matches!(word, "route" | "rule" | "ro" | "ru" | "r");
    if config.table != Table::Auto || hooks.any(|hook| hook.split_whitespace().any(is_routing)) {
        return;
    }
    let prefixes = config.peers.iter().flat_map(|peer| &peer.allowed_ips);
    let routes: HashSet<_> = prefixes.filter(|net| net.prefix_len() > 0).collect();
    let lengths: BTreeSet<_> = routes.iter().map(|net| net.prefix_len()).collect();
    for peer in &config.peers {
        let Some(Endpoint::Address(endpoint)) = peer.endpoint else {
            continue;
        };
        let narrowest_first = lengths.iter().rev();
        let mut around = narrowest_first.filter_map(|len| IpNet::new(endpoint.ip(), *len).ok());
        if let Some(route) = around.find_map(|net| routes.get(&net.trunc())) {
            let key = show_key(peer.key.as_bytes());
            let cause = format!(
                "the endpoint {endpoint} of peer {key} lies inside the AllowedIPs {route}, so \
                 unless the host has a narrower route to it, the tunnel is routed into itself; \
                 leave that address out of AllowedIPs, or use a /0"
            );
            diagnostics.warn(0, cause);
        }
    }
}

pub fn mtu(config: &Config, line: Option<usize>, diagnostics: &mut Diagnostics) {
    let (Some(line), Some(mtu)) = (line, config.mtu) else {
        return;
    };
    let is_ipv6 = |net: &IpNet| net.addr().is_ipv6();
    let mut routes = config.peers.iter().flat_map(|peer| &peer.allowed_ips);
    let ipv6_user = match config.addresses.iter().any(is_ipv6) {
        true => Some("an IPv6 Address"),
        false => (config.table != Table::Off && routes.any(is_ipv6))
            .then_some("a route for IPv6 AllowedIPs"),
    };
    let least = ipv6_user.map_or(68, |_| LEAST_IPV6_MTU);
    let usable = format!("use {least} to {GREATEST_USABLE_MTU}");
    match ipv6_user {
        // Linux takes IPv6 off a link whose MTU is too small for it.
        Some(user) if mtu < least => {
            diagnostics.error(
                line,
                format!("MTU: {user} needs at least {least}; {usable}"),
            );
        }
        _ if mtu > GREATEST_USABLE_MTU => {
            let cause = format!(
                "MTU: a packet of {mtu} bytes fits in no UDP datagram, so transfers will stall; \
                 {usable}"
            );
            diagnostics.warn(line, cause);
        }
        _ => {}
    }
}
