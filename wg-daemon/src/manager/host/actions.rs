//! Does and undoes each kind of step. Both are harmless where things are as wanted already.

use std::io;

use super::link::Host;
use super::step::Step;
use crate::manager::error::Error;
use crate::platform::firewall::{self, Firewall, KillSwitch};
use crate::platform::netlink::{Rule, Selector};
use crate::platform::{resolvconf, sysctl};

/// The kernel's own tables: default, main and local.
const RESERVED_TABLES: std::ops::RangeInclusive<u32> = 253..=255;
/// A bound on the loop that deletes them, in case somebody keeps adding more.
const MAX_RULES_TO_TABLE: usize = 100_000;

/// Whether somebody has given the rule for the mark another priority. They then look after it.
pub(super) fn was_moved(step: &Step, present: &[Rule]) -> bool {
    let is_moved = |ours: &Rule| {
        let is_twin = |rule: &Rule| (rule.ipv6, rule.selector) == (ours.ipv6, ours.selector);
        !present.contains(ours) && present.iter().any(is_twin)
    };
    step.rules().iter().filter(|r| is_for_mark(r)).any(is_moved)
}

fn is_for_mark(rule: &Rule) -> bool {
    matches!(rule.selector, Selector::NotMark(_))
}

/// A container cannot change its own settings, so its engine has to.
fn with_cure(error: io::Error, setting: &Step) -> io::Error {
    if error.kind() != io::ErrorKind::ReadOnlyFilesystem {
        return error;
    }
    let cure = format!("in a container, start it with --sysctl {setting}");
    io::Error::new(error.kind(), format!("{error}; {cure}"))
}

impl Host {
    pub(super) async fn apply(&self, step: &Step) -> io::Result<()> {
        let (netlink, index) = (&self.netlink, self.index);
        match step {
            Step::Address(address) => netlink.add_address(index, *address).await,
            Step::Link { mtu, .. } => netlink.raise_link(index, *mtu).await,
            Step::Route { to, table } => netlink.add_route(index, *to, *table).await,
            Step::Rules { .. } if was_moved(step, &netlink.rules().await?) => Ok(()),
            Step::Rules { .. } | Step::Exclusion { .. } => self.add_rules(&step.rules()).await,
            Step::SourceMark => sysctl::set_source_mark(true).map_err(|e| with_cure(e, step)),
            Step::Firewall(rules) => firewall::install(rules, &self.name).await,
            Step::KillSwitch(rules) => firewall::install(rules, &self.name).await,
            Step::Dns(dns) => resolvconf::set(&self.name, &dns.servers, &dns.search).await,
        }
    }

    pub(super) async fn undo(&self, step: &Step) -> io::Result<()> {
        let (netlink, index) = (&self.netlink, self.index);
        match step {
            Step::Address(address) => {
                // Otherwise the subnet's other addresses go too, and with the last of them
                // every route. Where this fails, `repair` puts ours back.
                let _ = sysctl::promote_secondaries(&self.name);
                netlink.delete_address(index, *address).await
            }
            Step::Link { .. } => Ok(()),
            Step::Route { to, table } => netlink.delete_route(index, *to, *table).await,
            Step::Rules { .. } | Step::Exclusion { .. } => {
                let rules = [step.rules(), step.dns_exemptions()].concat();
                self.delete_rules(&rules).await
            }
            // Another full tunnel may have come to rely on it.
            Step::SourceMark if !sysctl::is_source_mark_on() => Ok(()),
            Step::SourceMark if self.has_full_tunnel(false).await? => Ok(()),
            Step::SourceMark => sysctl::set_source_mark(false),
            Step::Firewall(_) => firewall::remove::<Firewall>(&self.name).await,
            Step::KillSwitch(_) => firewall::remove::<KillSwitch>(&self.name).await,
            Step::Dns(_) => resolvconf::unset(&self.name).await,
        }
    }

    pub async fn add_rules(&self, rules: &[Rule]) -> io::Result<()> {
        for rule in rules {
            self.netlink.add_rule(*rule).await?;
        }
        Ok(())
    }

    pub async fn delete_rules(&self, rules: &[Rule]) -> io::Result<()> {
        for rule in rules.iter().rev() {
            self.netlink.delete_rule(*rule).await?;
        }
        Ok(())
    }

    pub async fn delete_link(&self) -> Result<(), Error> {
        let deleted = self.netlink.delete_link(self.index).await;
        deleted.map_err(Error::doing(format!("delete {}", self.name)))
    }

    /// Deletes every rule that leads to a full tunnel's table, as wg-quick does, since hooks
    /// count on that. Where a hook has `displaced` our rules, its copy of the other one goes too.
    pub async fn sweep_rules(&self, steps: &[Step], displaced: &[Step]) -> io::Result<()> {
        let tables = steps.iter().filter_map(|step| match step {
            Step::Rules { mark, .. } if !RESERVED_TABLES.contains(mark) => Some(*mark),
            _ => None,
        });
        for (table, ipv6) in tables.flat_map(|table| [(table, false), (table, true)]) {
            let any = Rule {
                ipv6,
                priority: None,
                selector: Selector::Other,
                table,
            };
            for _ in 0..MAX_RULES_TO_TABLE {
                if !self.netlink.delete_rule(any).await? {
                    break;
                }
            }
        }
        for rule in displaced.iter().flat_map(Step::rules) {
            if rule.selector == Selector::NotDefault && !self.has_full_tunnel(rule.ipv6).await? {
                let priority = None;
                self.netlink.delete_rule(Rule { priority, ..rule }).await?;
            }
        }
        Ok(())
    }

    /// Whether any tunnel has its rule for the mark in place.
    async fn has_full_tunnel(&self, ipv6: bool) -> io::Result<bool> {
        let rules = self.netlink.rules().await?;
        Ok(rules.iter().any(|r| r.ipv6 == ipv6 && is_for_mark(r)))
    }
}
