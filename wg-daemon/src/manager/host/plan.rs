//! Works out the steps that a configuration calls for. Nothing here asks or changes the host.
//!
//! The order of the steps is the order in which they are done. The kill switch comes first, so
//! that it is the last to go.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::step::Step;
use crate::config::{Config, LEAST_IPV6_MTU, Table};
use crate::platform::firewall::{Firewall, KillSwitch};
use crate::platform::netlink::{MAIN_TABLE, Rule, Selector};

/// The IPv6, UDP and WireGuard headers.
const OVERHEAD: u32 = 80;
const USUAL_MTU: u32 = 1500;
const LARGEST_MTU: u32 = 65536;
const MAIN_RULE_PRIORITY: u32 = 32766;

/// What `up` was asked for beyond the file, which must stay valid for wg-quick.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Protection {
    pub kill_switch: bool,
    /// These stay outside a full tunnel and outside the kill switch.
    pub excluded: Vec<IpNet>,
}

impl Protection {
    /// The step for the kill switch, if one was asked for.
    pub fn kill_switch_step(&self, mark: u32) -> Option<Step> {
        let excluded = excluded_prefixes(self);
        let step = Step::KillSwitch(KillSwitch { mark, excluded });
        self.kill_switch.then_some(step)
    }
}

/// What a plan needs to know of the host.
#[derive(Default)]
pub struct Survey {
    /// The MTU of the narrowest way to an endpoint.
    pub outer_mtu: Option<u32>,
    pub rules: Vec<Rule>,
    pub is_source_mark_on: bool,
}

/// What was chosen for the `earlier` steps stays chosen.
pub fn plan(
    config: &Config,
    protection: &Protection,
    mark: u32,
    survey: &Survey,
    earlier: &[Step],
) -> Vec<Step> {
    let mut on_link: Vec<_> = config
        .addresses
        .iter()
        .copied()
        .map(Step::Address)
        .collect();
    on_link.extend(routes(config, mark));
    let kept_mtu = earlier.iter().find_map(|step| match *step {
        Step::Link {
            mtu,
            automatic: true,
        } => Some(mtu.max(least_mtu(&on_link))),
        _ => None,
    });
    let has_ipv6 = config.addresses.iter().any(|net| net.addr().is_ipv6());
    let mtu = match config.mtu {
        Some(mtu) if has_ipv6 => mtu.max(LEAST_IPV6_MTU),
        Some(mtu) => mtu,
        None => kept_mtu.unwrap_or_else(|| automatic_mtu(survey.outer_mtu, &on_link)),
    };

    let excluded = excluded_prefixes(protection);
    let mut steps = Vec::from_iter(protection.kill_switch_step(mark));
    let automatic = config.mtu.is_none();
    steps.push(Step::Link { mtu, automatic });
    steps.extend(on_link);
    if config.is_full_tunnel() {
        steps.extend(full_tunnel(config, &excluded, mark, survey, earlier));
    }
    if !config.dns.servers.is_empty() {
        steps.push(Step::Dns(config.dns.clone()));
    }
    steps
}

/// The largest MTU whose datagrams fit `outer_mtu`, unless the steps need a larger one.
pub fn automatic_mtu(outer_mtu: Option<u32>, steps: &[Step]) -> u32 {
    let outer = outer_mtu.unwrap_or(USUAL_MTU).min(LARGEST_MTU);
    outer.saturating_sub(OVERHEAD).max(least_mtu(steps))
}

/// Whether a full packet on a link of this MTU makes a datagram that is too large.
pub fn will_fragment(mtu: u32, outer_mtu: u32) -> bool {
    mtu + OVERHEAD > outer_mtu
}

/// The kernel turns IPv6 off on a link that is too narrow for it.
fn least_mtu(steps: &[Step]) -> u32 {
    let is_ipv6 = |step: &Step| {
        matches!(
            step,
            Step::Address(IpNet::V6(_))
                | Step::Route {
                    to: IpNet::V6(_),
                    ..
                }
        )
    };
    if steps.iter().any(is_ipv6) {
        LEAST_IPV6_MTU
    } else {
        0
    }
}

fn routes(config: &Config, mark: u32) -> impl Iterator<Item = Step> {
    let networks: HashSet<_> = config.addresses.iter().map(IpNet::trunc).collect();
    let lengths: BTreeSet<_> = networks.iter().map(IpNet::prefix_len).collect();
    // The kernel routes an address's own network, but not a lone IPv4 address.
    let is_connected = move |to: &IpNet, networks: &HashSet<IpNet>| {
        let lengths = lengths.range(..=to.prefix_len());
        let lengths = lengths.filter(|len| **len < 32 || to.addr().is_ipv6());
        let mut around = lengths.filter_map(|len| IpNet::new(to.addr(), *len).ok());
        around.any(|network| networks.contains(&network.trunc()))
    };
    let mut nets: Vec<_> = config.peers.iter().flat_map(|p| &p.allowed_ips).collect();
    nets.sort_by_key(|net| Reverse(net.prefix_len()));
    nets.into_iter().filter_map(move |&to| {
        let table = match config.table {
            Table::Off => return None,
            Table::Number(MAIN_TABLE) if networks.contains(&to) => return None,
            Table::Number(table) => table,
            Table::Auto if to.prefix_len() == 0 => mark,
            Table::Auto if is_connected(&to, &networks) => return None,
            Table::Auto => MAIN_TABLE,
        };
        Some(Step::Route { to, table })
    })
}

/// A whole family is given as its two halves, because the kernel cannot tell a rule without a
/// prefix from its neighbours when it is deleted.
fn excluded_prefixes(protection: &Protection) -> Vec<IpNet> {
    let merged = IpNet::aggregate(&protection.excluded);
    let split = |net: &IpNet| net.subnets(net.prefix_len().max(1)).into_iter().flatten();
    merged.iter().flat_map(split).collect()
}

fn full_tunnel(
    config: &Config,
    excluded: &[IpNet],
    mark: u32,
    survey: &Survey,
    earlier: &[Step],
) -> Vec<Step> {
    let takes_all = |ipv6: bool| {
        let mut nets = config.peers.iter().flat_map(|peer| &peer.allowed_ips);
        nets.any(|net| net.prefix_len() == 0 && net.addr().is_ipv6() == ipv6)
    };
    let (ipv4, ipv6) = (takes_all(false), takes_all(true));
    let mut steps = Vec::new();
    if ipv4 && (earlier.contains(&Step::SourceMark) || !survey.is_source_mark_on) {
        steps.push(Step::SourceMark);
    }
    for ipv6 in [false, true].into_iter().filter(|ipv6| takes_all(*ipv6)) {
        let priority = rule_priority(ipv6, mark, &survey.rules, earlier);
        let excluded = excluded.iter().filter(|to| to.addr().is_ipv6() == ipv6);
        steps.extend(excluded.map(|&to| Step::Exclusion {
            to,
            priority: priority.saturating_sub(1),
        }));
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
    steps
}

/// The priority that this mark's rule had or has, or else the one that the kernel would give it:
/// just ahead of all but the local rule. Knowing it keeps two tunnels from deleting each other's
/// rules.
fn rule_priority(ipv6: bool, mark: u32, rules: &[Rule], earlier: &[Step]) -> u32 {
    let ours = earlier.iter().flat_map(Step::rules);
    let rules = rules.iter().copied().filter(|rule| rule.ipv6 == ipv6);
    let is_for_mark = |rule: &Rule| rule.ipv6 == ipv6 && rule.selector == Selector::NotMark(mark);
    let existing = ours.chain(rules.clone()).find(is_for_mark);
    let first = rules.filter_map(|r| r.priority).filter(|p| *p > 0).min();
    let ahead = first.unwrap_or(MAIN_RULE_PRIORITY) - 1;
    existing.and_then(|rule| rule.priority).unwrap_or(ahead)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::PeerConfig;

    const MARK: u32 = 51820;

    fn nets(list: &str) -> Vec<IpNet> {
        list.split_whitespace()
            .map(|net| net.parse().unwrap())
            .collect()
    }

    fn config(addresses: &str, allowed_ips: &str) -> Config {
        let peer = PeerConfig {
            key: wg_engine::PublicKey::from_bytes([1; 32]),
            name: String::new(),
            preshared_key: None,
            endpoint: None,
            keepalive_seconds: 0,
            allowed_ips: nets(allowed_ips),
        };
        Config {
            addresses: nets(addresses),
            peers: vec![peer],
            ..Config::default()
        }
    }

    fn plain(config: &Config, survey: &Survey, earlier: &[Step]) -> Vec<Step> {
        plan(config, &Protection::default(), MARK, survey, earlier)
    }

    fn words(steps: &[Step]) -> Vec<String> {
        steps
            .iter()
            .map(|step| step.to_string().replace("the ", ""))
            .collect()
    }

    #[test]
    fn routes_go_where_the_table_says_and_connected_networks_get_none() {
        let mut config = config(
            "10.0.0.1/24 10.9.0.1/32",
            "10.7.0.0/16 10.0.0.0/24 10.9.0.1/32",
        );
        let mut routes = |table| {
            config.table = table;
            words(&plain(&config, &Survey::default(), &[])[3..]).join("; ")
        };
        assert_eq!(
            routes(Table::Auto),
            "route to 10.9.0.1/32; route to 10.7.0.0/16"
        );
        assert_eq!(routes(Table::Number(MAIN_TABLE)), "route to 10.7.0.0/16");
        assert_eq!(routes(Table::Number(7)).matches("in table 7").count(), 3);
        assert_eq!(routes(Table::Off), "");
    }

    #[test]
    fn the_kill_switch_precedes_everything_and_exclusions_precede_their_rules() {
        let protection = Protection {
            kill_switch: true,
            excluded: nets("192.168.1.7/16 192.168.4.0/24 ::/0"),
        };
        let config = config("", "0.0.0.0/0 ::/0");
        let steps = plan(&config, &protection, MARK, &Survey::default(), &[]);
        let expected = [
            "kill switch",
            "link with MTU 1420",
            "route to 0.0.0.0/0 in table 51820",
            "route to ::/0 in table 51820",
            "net.ipv4.conf.all.src_valid_mark=1",
            "rule that excludes 192.168.0.0/16",
            "IPv4 routing rules",
            "rule that excludes ::/1",
            "rule that excludes 8000::/1",
            "IPv6 routing rules",
            "firewall rules",
        ];
        assert_eq!(words(&steps), expected);
    }

    #[test]
    fn rules_keep_their_priority_or_go_ahead_of_the_others() {
        let step = |mark, priority| Step::Rules {
            ipv6: false,
            mark,
            priority,
        };
        let (other, moved) = (step(7, 1000).rules(), step(MARK, 50).rules());
        assert_eq!(rule_priority(false, MARK, &[], &[]), 32765);
        assert_eq!(rule_priority(false, MARK, &other, &[]), 998);
        assert_eq!(rule_priority(true, MARK, &other, &[]), 32765);
        assert_eq!(rule_priority(false, MARK, &moved, &[]), 50);
        assert_eq!(rule_priority(false, MARK, &moved, &[step(MARK, 9)]), 9);
    }

    #[test]
    fn the_automatic_mtu_fits_the_way_out_but_leaves_room_for_ipv6() {
        let survey = Survey {
            outer_mtu: Some(1340),
            ..Survey::default()
        };
        let link = |mtu| Step::Link {
            mtu,
            automatic: true,
        };
        let (ipv4, ipv6) = (config("", "0.0.0.0/0"), config("", "::/0"));
        assert_eq!(plain(&ipv4, &survey, &[])[0], link(1260));
        assert_eq!(plain(&ipv6, &survey, &[])[0], link(1280));
        assert_eq!(plain(&ipv4, &survey, &[link(1400)])[0], link(1400));
    }
}
