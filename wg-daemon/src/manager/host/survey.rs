//! Questions about the host. Nothing here changes it.

use std::collections::{HashMap, HashSet, hash_map::Entry};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::actions::was_moved;
use super::link::Host;
use super::plan::Survey;
use super::step::Step;
use crate::config::Config;
use crate::manager::error::Error;
use crate::platform::netlink::NextHop;
use crate::platform::netlink::Selector;
use crate::platform::{firewall, sysctl};

/// Where wg-quick starts to look for a free table.
const FIRST_TABLE: u32 = 51820;
/// No network has these documentation addresses, so looking them up finds the default route.
const ELSEWHERE: [IpAddr; 2] = [
    IpAddr::V4(Ipv4Addr::new(203, 0, 113, 113)),
    IpAddr::V6(Ipv6Addr::new(0x3fff, 0, 0, 0, 0, 0, 0, 1)),
];

impl Host {
    /// `endpoints` are the addresses that the tunnel's datagrams will go to.
    pub async fn survey(
        &self,
        config: &Config,
        mark: u32,
        endpoints: &[IpAddr],
    ) -> Result<Survey, Error> {
        let mut survey = Survey::default();
        if config.mtu.is_none() {
            survey.outer_mtu = self.outer_mtu(endpoints, mark).await;
            for ip in ELSEWHERE {
                if survey.outer_mtu.is_none() {
                    survey.outer_mtu = self.outer_mtu(&[ip], mark).await;
                }
            }
        }
        if config.is_full_tunnel() {
            let rules = self.netlink.rules().await;
            survey.rules = rules.map_err(Error::doing("list routing rules"))?;
            survey.is_source_mark_on = sysctl::is_source_mark_on();
        }
        Ok(survey)
    }

    /// The way to `ip`, unless there is none or it leads into the tunnel itself.
    pub async fn next_hop(&self, ip: IpAddr, mark: u32) -> Option<NextHop> {
        let hop = self.netlink.route_to(ip, None, mark).await;
        hop.filter(|hop| hop.link != self.index)
    }

    /// The MTU of the narrowest way to any of the endpoints.
    pub async fn outer_mtu(&self, endpoints: &[IpAddr], mark: u32) -> Option<u32> {
        let (mut mtus, mut links) = (Vec::new(), HashSet::new());
        for &ip in endpoints {
            match self.next_hop(ip, mark).await {
                Some(NextHop { mtu: Some(mtu), .. }) => mtus.push(mtu),
                hop => links.extend(hop.map(|hop| hop.link)),
            }
        }
        for index in links {
            let link = self.netlink.link(index).await.ok().flatten();
            mtus.extend(link.map(|link| link.mtu));
        }
        mtus.into_iter().min()
    }

    /// The first table that has no route and is not `reserved`. As in wg-quick, a rule that leads
    /// to it does not count: it may be left from an earlier run, along with a hook's firewall rule
    /// that only lets this mark pass.
    pub async fn free_table(&self, reserved: &[u32]) -> Result<u32, Error> {
        let mut table = FIRST_TABLE;
        while reserved.contains(&table) || !self.routes_in(table).await?.is_empty() {
            table += 1;
        }
        Ok(table)
    }

    /// Two full tunnels with one mark would have the same rules, so that undoing either would
    /// send the other's traffic by the plain route.
    pub async fn ensure_own_table(&self, table: u32, steps: &[Step]) -> Result<(), Error> {
        let is_in_the_way = |&(to, link): &(IpNet, Option<u32>)| {
            to.prefix_len() == 0
                && link != Some(self.index)
                && steps.contains(&Step::Route { to, table })
        };
        match self.routes_in(table).await?.iter().any(is_in_the_way) {
            true => Err(Error::MarkInUse(table)),
            false => Ok(()),
        }
    }

    /// The rules of full tunnels whose link is gone, but for those with the `known` marks.
    pub async fn orphaned_rules(&self, known: &[u32]) -> Result<Vec<Step>, Error> {
        let rules = self.netlink.rules().await;
        let rules = rules.map_err(Error::doing("list routing rules"))?;
        let mut steps = Vec::new();
        for rule in &rules {
            let (Selector::NotMark(mark), Some(priority @ 1..)) = (rule.selector, rule.priority)
            else {
                continue;
            };
            if rule.table != mark
                || known.contains(&mark)
                || !self.routes_in(mark).await?.is_empty()
            {
                continue;
            }
            let exclusions = rules.iter().filter_map(|other| match other.selector {
                Selector::To(to) if other.ipv6 == rule.ipv6 => {
                    let step = Step::Exclusion {
                        to,
                        priority: priority - 1,
                    };
                    step.rules().contains(other).then_some(step)
                }
                _ => None,
            });
            steps.extend(exclusions);
            steps.push(Step::Rules {
                ipv6: rule.ipv6,
                mark,
                priority,
            });
        }
        Ok(steps)
    }

    async fn routes_in(&self, table: u32) -> Result<Vec<(IpNet, Option<u32>)>, Error> {
        let mut all = Vec::new();
        for ipv6 in [false, true] {
            let routes = self.netlink.routes(ipv6, table, None).await;
            let routes = routes.map_err(Error::doing("list routes"))?;
            all.extend(routes.iter().map(|route| (route.to, route.link)));
        }
        Ok(all)
    }

    pub async fn addresses(&self) -> Result<Vec<IpNet>, Error> {
        let addresses = self.netlink.addresses(self.index).await;
        addresses.map_err(Error::doing("read the link's state"))
    }

    /// Whether the firewall has the rules of this step. It is false for other kinds of step.
    pub async fn has_firewall(&self, step: &Step) -> bool {
        match step {
            Step::Firewall(rules) => firewall::is_installed(rules, &self.name).await,
            Step::KillSwitch(rules) => firewall::is_installed(rules, &self.name).await,
            _ => false,
        }
    }

    /// The routes and rules among `steps` that are not in place, and whether each was moved
    /// rather than deleted. While other IPv6 routes change, it may list one of ours in error.
    pub async fn absent_routing<'a>(
        &self,
        steps: impl IntoIterator<Item = &'a Step>,
    ) -> Result<Vec<(&'a Step, bool)>, Error> {
        let rules = self.netlink.rules().await;
        let rules = rules.map_err(Error::doing("list routing rules"))?;
        let mut tables = HashMap::<_, HashSet<_>>::new();
        let mut absent = Vec::new();
        for step in steps {
            let is_present = match *step {
                Step::Route { to, table } => {
                    let ipv6 = to.addr().is_ipv6();
                    if let Entry::Vacant(entry) = tables.entry((ipv6, table)) {
                        let routes = self.netlink.routes(ipv6, table, Some(self.index)).await;
                        let routes = routes.map_err(Error::doing("list routes"))?;
                        entry.insert(routes.iter().map(|route| route.to).collect());
                    }
                    tables[&(ipv6, table)].contains(&to)
                }
                _ => step.rules().iter().all(|rule| rules.contains(rule)),
            };
            if !is_present {
                absent.push((step, was_moved(step, &rules)));
            }
        }
        Ok(absent)
    }
}
