//! One thing that a tunnel needs of its host. Steps are stored in the record, so their names and
//! fields are part of its format.

use std::{fmt, mem};

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use crate::config::Dns;
use crate::platform::firewall::{Firewall, KillSwitch};
use crate::platform::netlink::{MAIN_TABLE, Rule, Selector};

/// Plain DNS, and DNS over TLS.
const DNS_PORTS: [u16; 2] = [53, 853];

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
    /// Sends what lacks the mark to the table of that number, unless the main table has better
    /// than a default route. It takes `priority` and the one before.
    Rules {
        ipv6: bool,
        mark: u32,
        priority: u32,
    },
    /// Sends a prefix to the main table, ahead of the rule for the mark.
    Exclusion {
        to: IpNet,
        priority: u32,
    },
    /// Lets reverse-path filtering see the mark. It is listed only where that was off.
    SourceMark,
    Firewall(Firewall),
    KillSwitch(KillSwitch),
    Dns(Dns),
}

impl Step {
    /// An interface has only one of some kinds, so doing another of that kind has undone this.
    pub fn is_replaced_in(&self, steps: &[Self]) -> bool {
        let is_same_kind = |other| mem::discriminant(other) == mem::discriminant(self);
        (self.needs_tool() || matches!(self, Self::Link { .. })) && steps.iter().any(is_same_kind)
    }

    /// Whether another program does it, which may be missing or broken.
    pub fn needs_tool(&self) -> bool {
        matches!(self, Self::Firewall(_) | Self::KillSwitch(_) | Self::Dns(_))
    }

    /// Whether deleting the link undoes it.
    pub fn goes_with_link(&self) -> bool {
        matches!(
            self,
            Self::Address(_) | Self::Link { .. } | Self::Route { .. }
        )
    }

    pub fn is_kill_switch(&self) -> bool {
        matches!(self, Self::KillSwitch(_))
    }

    /// The routing rules that it consists of, in the order in which they are added. The rule
    /// that spares the local networks comes first, so that they never lose their routes.
    pub fn rules(&self) -> Vec<Rule> {
        match *self {
            Self::Rules {
                ipv6,
                mark,
                priority,
            } => vec![
                to_main(ipv6, priority.saturating_sub(1), Selector::NotDefault),
                Rule {
                    table: mark,
                    ..to_main(ipv6, priority, Selector::NotMark(mark))
                },
            ],
            Self::Exclusion { to, priority } => {
                vec![to_main(to.addr().is_ipv6(), priority, Selector::To(to))]
            }
            _ => Vec::new(),
        }
    }

    /// The rules that would let DNS go around this step's rules.
    pub fn dns_exemptions(&self) -> Vec<Rule> {
        let Self::Rules { ipv6, priority, .. } = *self else {
            return Vec::new();
        };
        let exempt = |port| to_main(ipv6, priority.saturating_sub(1), Selector::Port(port));
        DNS_PORTS.map(exempt).into()
    }
}

fn to_main(ipv6: bool, priority: u32, selector: Selector) -> Rule {
    Rule {
        ipv6,
        priority: Some(priority),
        selector,
        table: MAIN_TABLE,
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(address) => write!(f, "the address {address}"),
            Self::Link { mtu, .. } => write!(f, "the link with MTU {mtu}"),
            Self::Route {
                to,
                table: MAIN_TABLE,
            } => write!(f, "the route to {to}"),
            Self::Route { to, table } => write!(f, "the route to {to} in table {table}"),
            Self::Rules { ipv6: true, .. } => f.write_str("the IPv6 routing rules"),
            Self::Rules { .. } => f.write_str("the IPv4 routing rules"),
            Self::Exclusion { to, .. } => write!(f, "the rule that excludes {to}"),
            Self::SourceMark => f.write_str("net.ipv4.conf.all.src_valid_mark=1"),
            Self::Firewall(_) => f.write_str("the firewall rules"),
            Self::KillSwitch(_) => f.write_str("the kill switch"),
            Self::Dns(_) => f.write_str("DNS"),
        }
    }
}
