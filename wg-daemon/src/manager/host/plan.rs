//! Works out the steps that a configuration calls for.

use std::cmp::Reverse;
use std::net::IpAddr;
use std::{fs, io};

use ipnet::IpNet;

use super::routing::{MAIN_TABLE, Route};
use super::{Firewall, Host, Routing, SOURCE_MARK_SETTING, Step};
use crate::config::{Config, LEAST_IPV6_MTU, Table};
use crate::error::Error;

/// Where wg-quick starts to look for a free table.
const FIRST_TABLE: u32 = 51820;
/// IPv6, UDP and WireGuard headers.
const OVERHEAD: u32 = 80;
const USUAL_MTU: u32 = 1500;
const LARGEST_MTU: u32 = 65536;

/// The mark for our datagrams, given the one that they have now. A full tunnel
/// cannot do without one, and uses it as its table's number too.
pub fn choose_mark(config: &Config, current: u32, routing: &mut Routing) -> Result<u32, Error> {
    match (config.fwmark.unwrap_or(current), config.is_full_tunnel()) {
        (0, true) if current != 0 => Ok(current),
        (0, true) => {
            let used = routing.tables().map_err(Error::step("list routes"))?;
            Ok((FIRST_TABLE..).find(|t| !used.contains(t)).unwrap_or(0))
        }
        (mark, _) => Ok(mark),
    }
}

/// What was chosen for the `earlier` steps stays chosen.
pub fn plan(
    host: &mut Host,
    config: &Config,
    mark: u32,
    endpoints: impl Iterator<Item = IpAddr>,
    earlier: &[Step],
) -> Result<Vec<Step>, Error> {
    let has_ipv6 = config.addresses.iter().any(|net| net.addr().is_ipv6());
    let least = if has_ipv6 { LEAST_IPV6_MTU } else { 0 };
    let kept = earlier.iter().find_map(|step| match *step {
        Step::Link {
            mtu,
            automatic: true,
        } => Some(mtu),
        _ => None,
    });
    let automatic = || kept.unwrap_or_else(|| automatic_mtu(host, mark, endpoints));
    let link = Step::Link {
        mtu: config.mtu.unwrap_or_else(automatic).max(least),
        automatic: config.mtu.is_none(),
    };
    let mut steps = vec![link];
    steps.extend(config.addresses.iter().copied().map(Step::Address));

    let mut nets: Vec<_> = config.peers.iter().flat_map(|p| &p.allowed_ips).collect();
    nets.sort_by_key(|net| Reverse(net.prefix_len()));
    // The kernel routes an address's own network, but not a lone IPv4 address.
    let is_connected = |net: &IpNet| {
        let covers = |a: &IpNet| a.contains(net) && (a.prefix_len() < 32 || a.addr().is_ipv6());
        config.addresses.iter().any(covers)
    };
    for &to in nets {
        let table = match config.table {
            Table::Off => continue,
            Table::Number(MAIN_TABLE) if config.addresses.iter().any(|a| a.trunc() == to) => {
                continue;
            }
            Table::Number(table) => table,
            Table::Auto if to.prefix_len() == 0 => mark,
            Table::Auto if is_connected(&to) => continue,
            Table::Auto => MAIN_TABLE,
        };
        steps.push(Step::Route { to, table });
    }
    if config.is_full_tunnel() {
        ensure_own_table(host, mark, &steps)?;
        let policy = full_tunnel(&mut host.routing, config, mark, earlier);
        steps.extend(policy.map_err(Error::step("list routing rules"))?);
    }
    if !config.dns.servers.is_empty() {
        steps.push(Step::Dns(config.dns.clone()));
    }
    Ok(steps)
}

/// Two full tunnels with one mark would have the same rules, so that undoing either
/// would send the other's traffic by the plain route.
fn ensure_own_table(host: &mut Host, mark: u32, steps: &[Step]) -> Result<(), Error> {
    let routes = host.routing.routes().map_err(Error::step("list routes"))?;
    let is_taken = routes.iter().any(
        |&Route {
             to, table, link, ..
         }| {
            table == mark && link != Some(host.index) && steps.contains(&Step::Route { to, table })
        },
    );
    match is_taken {
        true => Err(Error::MarkInUse(mark)),
        false => Ok(()),
    }
}

fn full_tunnel(
    routing: &mut Routing,
    config: &Config,
    mark: u32,
    earlier: &[Step],
) -> io::Result<Vec<Step>> {
    let takes_all = |ipv6: bool| {
        let mut nets = config.peers.iter().flat_map(|peer| &peer.allowed_ips);
        nets.any(|net| net.prefix_len() == 0 && net.addr().is_ipv6() == ipv6)
    };
    let (ipv4, ipv6) = (takes_all(false), takes_all(true));
    let mut steps = Vec::new();
    if ipv4 && (earlier.contains(&Step::SourceMark) || !is_source_mark_on()) {
        steps.push(Step::SourceMark);
    }
    for ipv6 in [false, true].into_iter().filter(|ipv6| takes_all(*ipv6)) {
        let priority = routing.rule_priority(ipv6, mark)?;
        steps.push(Step::Rules {
            ipv6,
            mark,
            priority,
        });
    }
    let addresses = config.addresses.iter().map(IpNet::addr).collect();
    steps.push(Step::Firewall(Firewall {
        ipv4,
        ipv6,
        mark,
        addresses,
    }));
    Ok(steps)
}

pub(super) fn is_source_mark_on() -> bool {
    fs::read_to_string(SOURCE_MARK_SETTING).is_ok_and(|value| value.trim() == "1")
}

/// Fits the narrowest route to an endpoint or, failing any, the default route.
fn automatic_mtu(host: &mut Host, mark: u32, endpoints: impl Iterator<Item = IpAddr>) -> u32 {
    let (routing, index) = (&mut host.routing, host.index);
    let mut routes: Vec<_> = endpoints
        .filter_map(|ip| routing.route_to(ip, mark))
        .collect();
    routes.retain(|route| route.link != Some(index));
    if routes.is_empty() {
        let all = routing.routes().unwrap_or_default().into_iter();
        let mut defaults = all.filter(|r| r.table == MAIN_TABLE && r.to.prefix_len() == 0);
        routes.extend(defaults.find(|route| route.link != Some(index)));
    }
    let mtus = routes
        .iter()
        .filter_map(|route| route.mtu.or_else(|| routing.mtu(route.link?).ok()));
    let wire = mtus.min().unwrap_or(USUAL_MTU);
    wire.min(LARGEST_MTU).saturating_sub(OVERHEAD)
}
