//! What a tunnel needs of its host: addresses, routes, rules, firewall and DNS.
//!
//! Each is a [`Step`] that can be done again and undone again without harm. Raising,
//! reloading, lowering and recovering from a failure are then one operation: going
//! from one list of steps to another.

mod dns;
mod firewall;
mod plan;
mod program;
mod routing;

use std::collections::HashSet;
use std::{fmt, fs, io, mem};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::config::Dns;
use crate::error::Error;
use firewall::Firewall;

pub use plan::{choose_mark, plan};
pub use program::run_hook;
pub use routing::Routing;

const IPV4_SETTINGS: &str = "/proc/sys/net/ipv4/conf";
const SOURCE_MARK_SETTING: &str = "/proc/sys/net/ipv4/conf/all/src_valid_mark";

/// Part of the stored record.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Step {
    Address(IpNet),
    /// Sets the MTU and raises the link.
    Link {
        mtu: u32,
        automatic: bool,
    },
    Route {
        to: IpNet,
        table: u32,
    },
    /// Sends what lacks the mark to the table of that number, unless the main
    /// table has better than a default route. Takes `priority` and the one before.
    Rules {
        ipv6: bool,
        mark: u32,
        priority: u32,
    },
    /// Lets reverse-path filtering see the mark. Listed only where it was off.
    SourceMark,
    Firewall(Firewall),
    Dns(Dns),
}

/// One link and its surroundings.
pub struct Host {
    name: String,
    pub index: u32,
    pub routing: Routing,
    /// The steps that could not be undone.
    pub stuck: Vec<Step>,
}

impl Host {
    pub fn new(name: &str, index: u32) -> Result<Self, Error> {
        Ok(Self {
            name: name.into(),
            index,
            routing: Routing::open()?,
            stuck: Vec::new(),
        })
    }

    /// Does the steps that `new` has and `old` lacks, up to the first failure.
    pub fn add(&mut self, old: &[Step], new: &[Step]) -> Result<(), Error> {
        let old: HashSet<_> = old.iter().collect();
        self.apply_all(new.iter().filter(|step| !old.contains(step)))
    }

    /// Undoes, last first, the steps that `old` has and `new` lacks. It goes on past
    /// a failure.
    pub fn remove(&mut self, old: &[Step], new: &[Step]) -> Result<(), Error> {
        let kept: HashSet<_> = new.iter().collect();
        let mut outcome = Ok(());
        for step in old.iter().rev().filter(|step| !kept.contains(step)) {
            if !step.is_replaced_in(new) {
                let undone = self.undo(step);
                if undone.is_err() {
                    self.stuck.insert(0, step.clone());
                }
                outcome = outcome.and(undone.map_err(Error::step(format!("remove {step}"))));
            }
        }
        outcome
    }

    /// Puts back the addresses, routes, rules and firewall that are missing. The kernel
    /// drops a link's routes with its last address, and any may have been deleted by hand.
    pub fn repair(&mut self, steps: &[Step]) -> Result<(), Error> {
        let name = self.name.clone();
        self.apply_all(steps.iter().filter(|step| match step {
            Step::Address(_) | Step::Route { .. } | Step::Rules { .. } => true,
            Step::Firewall(firewall) => !firewall.is_installed(&name),
            _ => false,
        }))
    }

    /// Goes back to `old` from anywhere on the way to `new`.
    pub fn revert(&mut self, old: &[Step], new: &[Step]) -> Result<(), Error> {
        let removed = self.remove(new, old);
        removed.and(self.add(new, old)).and(self.repair(old))
    }

    fn apply_all<'a>(&mut self, mut steps: impl Iterator<Item = &'a Step>) -> Result<(), Error> {
        let routes = self.routing.routes().map_err(Error::step("list routes"))?;
        let ours = routes.iter().filter(|route| route.link == Some(self.index));
        let present: HashSet<_> = ours.map(|route| (route.to, route.table)).collect();
        steps.try_for_each(|step| match step {
            Step::Route { to, table } if present.contains(&(*to, *table)) => Ok(()),
            _ => self
                .apply(step)
                .map_err(Error::step(format!("set up {step}"))),
        })
    }

    fn apply(&mut self, step: &Step) -> io::Result<()> {
        log::debug!("setting up {step}");
        let (routing, index) = (&mut self.routing, self.index);
        match *step {
            Step::Address(address) => routing.add_address(index, address),
            Step::Link { mtu, .. } => routing.raise(index, mtu),
            Step::Route { to, table } => routing.add_route(index, to, table),
            Step::Rules {
                ipv6,
                mark,
                priority,
            } => routing.add_rules(ipv6, mark, priority),
            Step::SourceMark => fs::write(SOURCE_MARK_SETTING, "1"),
            Step::Firewall(ref firewall) => firewall.install(&self.name),
            Step::Dns(ref dns) => dns::set(&self.name, dns),
        }
    }

    fn undo(&mut self, step: &Step) -> io::Result<()> {
        log::debug!("removing {step}");
        let (routing, index) = (&mut self.routing, self.index);
        match *step {
            Step::Address(address) => {
                // Or else the subnet's other addresses go too, and with the last of
                // them every route. Where this fails, `repair` puts ours back.
                let name = &self.name;
                let _ = fs::write(format!("{IPV4_SETTINGS}/{name}/promote_secondaries"), "1");
                routing.delete_address(index, address)
            }
            Step::Link { .. } => Ok(()),
            Step::Route { to, table } => routing.delete_route(index, to, table),
            Step::Rules {
                ipv6,
                mark,
                priority,
            } => routing.delete_rules(ipv6, mark, priority),
            // Another full tunnel may have come to rely on it.
            Step::SourceMark if !plan::is_source_mark_on() || routing.has_mark_rule()? => Ok(()),
            Step::SourceMark => fs::write(SOURCE_MARK_SETTING, "0"),
            Step::Firewall(_) => firewall::remove(&self.name),
            Step::Dns(_) => dns::unset(&self.name),
        }
    }
}

impl Step {
    /// There is one firewall and one DNS entry, so setting another has undone this.
    fn is_replaced_in(&self, steps: &[Self]) -> bool {
        let is_same_kind = |other| mem::discriminant(other) == mem::discriminant(self);
        matches!(self, Self::Firewall(_) | Self::Dns(_)) && steps.iter().any(is_same_kind)
    }

    /// Deleting the link undoes it.
    pub fn goes_with_link(&self) -> bool {
        matches!(
            self,
            Self::Address(_) | Self::Link { .. } | Self::Route { .. }
        )
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => write!(f, "the address {address}"),
            Self::Link { mtu, .. } => write!(f, "the link with MTU {mtu}"),
            Self::Route { to, table } if *table == routing::MAIN_TABLE => {
                write!(f, "the route to {to}")
            }
            Self::Route { to, table } => write!(f, "the route to {to} in table {table}"),
            Self::Rules { ipv6: true, .. } => f.write_str("the IPv6 routing rules"),
            Self::Rules { .. } => f.write_str("the IPv4 routing rules"),
            Self::SourceMark => f.write_str("net.ipv4.conf.all.src_valid_mark=1"),
            Self::Firewall(_) => f.write_str("the firewall rules"),
            Self::Dns(_) => f.write_str("DNS"),
        }
    }
}
