//! Links, addresses, routes and rules, by netlink.

use std::collections::HashSet;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use libc::{EADDRNOTAVAIL, EEXIST, ENODEV, ENOENT, ESRCH};
use netlink_packet_core::{NLM_F_CREATE, NLM_F_DUMP, NLM_F_EXCL};
use netlink_packet_route::address::{AddressAttribute, AddressMessage};
use netlink_packet_route::link::{LinkAttribute, LinkFlags, LinkMessage};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteMessage, RouteMetric, RouteProtocol, RouteScope, RouteType,
};
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleFlags, RuleMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use crate::error::Error;
use crate::platform::netlink::Netlink;

pub const MAIN_TABLE: u32 = 254;
const MAIN_RULE_PRIORITY: u32 = 32766;
const NEW: u16 = NLM_F_CREATE | NLM_F_EXCL;
/// The ways of saying that there is nothing to delete.
const ABSENT: &[i32] = &[
    EADDRNOTAVAIL,
    ENODEV,
    ENOENT,
    ESRCH,
    libc::ENXIO,
    libc::EAFNOSUPPORT,
];

pub struct Routing(Netlink);

pub struct Route {
    pub to: IpNet,
    pub table: u32,
    pub link: Option<u32>,
    pub mtu: Option<u32>,
}

/// The first attribute of one kind in a message.
macro_rules! attribute {
    ($attributes:expr, $kind:path) => {
        $attributes.iter().find_map(|attribute| match attribute {
            $kind(value) => Some(value),
            _ => None,
        })
    };
}

impl Routing {
    pub fn open() -> Result<Self, Error> {
        let netlink = Netlink::open().map_err(Error::system("open a netlink socket"));
        netlink.map(Self)
    }

    /// An errno among `harmless` means that things are already as wanted.
    fn change(&mut self, message: Message, flags: u16, harmless: &[i32]) -> io::Result<()> {
        match self.0.request(message, flags) {
            Err(error) if !error.raw_os_error().is_some_and(|e| harmless.contains(&e)) => {
                Err(error)
            }
            _ => Ok(()),
        }
    }

    pub fn raise(&mut self, index: u32, mtu: u32) -> io::Result<()> {
        let mut link = link_message(index);
        link.header.flags = LinkFlags::Up;
        link.header.change_mask = LinkFlags::Up;
        link.attributes.push(LinkAttribute::Mtu(mtu));
        self.change(Message::SetLink(link), 0, &[])
    }

    pub fn delete_link(&mut self, index: u32) -> io::Result<()> {
        self.change(Message::DelLink(link_message(index)), 0, ABSENT)
    }

    pub fn mtu(&mut self, index: u32) -> io::Result<u32> {
        let mtu = match self
            .0
            .request(Message::GetLink(link_message(index)), 0)?
            .pop()
        {
            Some(Message::NewLink(link)) => {
                attribute!(link.attributes, LinkAttribute::Mtu).copied()
            }
            _ => None,
        };
        mtu.ok_or(io::ErrorKind::InvalidData.into())
    }

    pub fn add_address(&mut self, index: u32, address: IpNet) -> io::Result<()> {
        let message = Message::NewAddress(address_message(index, address));
        self.change(message, NEW, &[EEXIST]).map_err(explain_ipv6)
    }

    pub fn delete_address(&mut self, index: u32, address: IpNet) -> io::Result<()> {
        let message = Message::DelAddress(address_message(index, address));
        self.change(message, 0, ABSENT)
    }

    pub fn addresses(&mut self, index: u32) -> io::Result<Vec<IpNet>> {
        let query = Message::GetAddress(AddressMessage::default());
        let all = self.0.request(query, NLM_F_DUMP)?.into_iter();
        let ours = all.filter_map(|message| match message {
            Message::NewAddress(address) if address.header.index == index => {
                let local = attribute!(address.attributes, AddressAttribute::Local);
                let ip = local.or(attribute!(address.attributes, AddressAttribute::Address))?;
                IpNet::new(*ip, address.header.prefix_len).ok()
            }
            _ => None,
        });
        Ok(ours.collect())
    }

    pub fn add_route(&mut self, index: u32, to: IpNet, table: u32) -> io::Result<()> {
        let message = Message::NewRoute(route_message(index, to, table));
        self.change(message, NEW, &[])
            .map_err(|error| match error.raw_os_error() {
                Some(EEXIST) => {
                    io::Error::other("another link has that route; narrow AllowedIPs, or set Table")
                }
                _ => explain_ipv6(error),
            })
    }

    pub fn delete_route(&mut self, index: u32, to: IpNet, table: u32) -> io::Result<()> {
        let message = Message::DelRoute(route_message(index, to, table));
        self.change(message, 0, ABSENT)
    }

    /// Those of every table, IPv4 first.
    pub fn routes(&mut self) -> io::Result<Vec<Route>> {
        let query = Message::GetRoute(RouteMessage::default());
        let all = self.0.request(query, NLM_F_DUMP)?;
        Ok(all.into_iter().filter_map(read_route).collect())
    }

    /// The route that a datagram with this mark would take.
    pub fn route_to(&mut self, ip: IpAddr, mark: u32) -> Option<Route> {
        let mut query = RouteMessage::default();
        query.header.address_family = family(ip.is_ipv6());
        query.header.destination_prefix_length = IpNet::from(ip).prefix_len();
        query.attributes = vec![
            RouteAttribute::Destination(ip.into()),
            RouteAttribute::Mark(mark),
        ];
        read_route(self.0.request(Message::GetRoute(query), 0).ok()?.pop()?)
    }

    /// The tables that hold a route or that a rule leads to.
    pub fn tables(&mut self) -> io::Result<HashSet<u32>> {
        let mut tables: HashSet<_> = self.routes()?.iter().map(|route| route.table).collect();
        for rule in self.rules(AddressFamily::Unspec)? {
            tables.extend(attribute!(rule.attributes, RuleAttribute::Table));
        }
        Ok(tables)
    }

    pub fn add_rules(&mut self, ipv6: bool, mark: u32, priority: u32) -> io::Result<()> {
        let mut rules = rule_messages(ipv6, mark, priority).into_iter();
        rules.try_for_each(|rule| self.change(Message::NewRule(rule), NEW, &[EEXIST]))
    }

    pub fn delete_rules(&mut self, ipv6: bool, mark: u32, priority: u32) -> io::Result<()> {
        let mut rules = rule_messages(ipv6, mark, priority).into_iter().rev();
        rules.try_for_each(|rule| self.change(Message::DelRule(rule), 0, ABSENT))
    }

    /// That of this mark's rule if there is one, or else what the kernel would give
    /// it: just ahead of all but the local rule. Knowing it keeps two tunnels from
    /// deleting each other's rules.
    pub fn rule_priority(&mut self, ipv6: bool, mark: u32) -> io::Result<u32> {
        let rules = self.rules(family(ipv6))?;
        let priority =
            |rule: &RuleMessage| attribute!(rule.attributes, RuleAttribute::Priority).copied();
        let existing = rules.iter().find(|rule| excluded_mark(rule) == Some(mark));
        let first = rules.iter().filter_map(priority).filter(|p| *p > 0).min();
        let ahead = first.unwrap_or(MAIN_RULE_PRIORITY) - 1;
        Ok(existing.and_then(priority).unwrap_or(ahead))
    }

    /// Whether any full tunnel has its IPv4 rule in place.
    pub fn has_mark_rule(&mut self) -> io::Result<bool> {
        let rules = self.rules(AddressFamily::Inet)?;
        Ok(rules.iter().any(|rule| excluded_mark(rule).is_some()))
    }

    fn rules(&mut self, family: AddressFamily) -> io::Result<Vec<RuleMessage>> {
        let mut query = RuleMessage::default();
        query.header.family = family;
        let all = self.0.request(Message::GetRule(query), NLM_F_DUMP)?;
        let rules = all.into_iter().filter_map(|message| match message {
            Message::NewRule(rule) => Some(rule),
            _ => None,
        });
        Ok(rules.collect())
    }
}

fn explain_ipv6(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EAFNOSUPPORT | libc::EOPNOTSUPP) => {
            io::Error::other("IPv6 is turned off here; turn it on, or take it out of the file")
        }
        _ => error,
    }
}

fn family(ipv6: bool) -> AddressFamily {
    match ipv6 {
        true => AddressFamily::Inet6,
        false => AddressFamily::Inet,
    }
}

fn link_message(index: u32) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.header.index = index;
    link
}

fn address_message(index: u32, address: IpNet) -> AddressMessage {
    let (mut message, ip) = (AddressMessage::default(), address.addr());
    message.header.family = family(ip.is_ipv6());
    message.header.prefix_len = address.prefix_len();
    message.header.index = index;
    message.attributes = vec![AddressAttribute::Local(ip), AddressAttribute::Address(ip)];
    message
}

fn route_message(index: u32, to: IpNet, table: u32) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = family(to.addr().is_ipv6());
    route.header.destination_prefix_length = to.prefix_len();
    route.header.protocol = RouteProtocol::Boot;
    route.header.scope = RouteScope::Link;
    route.header.kind = RouteType::Unicast;
    route.attributes = vec![
        RouteAttribute::Destination(to.addr().into()),
        RouteAttribute::Oif(index),
        RouteAttribute::Table(table),
    ];
    route
}

fn read_route(message: Message) -> Option<Route> {
    let Message::NewRoute(RouteMessage {
        header, attributes, ..
    }) = message
    else {
        return None;
    };
    let ip = match (
        attribute!(attributes, RouteAttribute::Destination),
        header.address_family,
    ) {
        (Some(RouteAddress::Inet(ip)), AddressFamily::Inet) => IpAddr::V4(*ip),
        (Some(RouteAddress::Inet6(ip)), AddressFamily::Inet6) => IpAddr::V6(*ip),
        (None, AddressFamily::Inet) => Ipv4Addr::UNSPECIFIED.into(),
        (None, AddressFamily::Inet6) => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    let metrics = attribute!(attributes, RouteAttribute::Metrics);
    Some(Route {
        to: IpNet::new(ip, header.destination_prefix_length).ok()?,
        table: *attribute!(attributes, RouteAttribute::Table).unwrap_or(&header.table.into()),
        link: attribute!(attributes, RouteAttribute::Oif).copied(),
        mtu: metrics.and_then(|metrics| attribute!(metrics, RouteMetric::Mtu).copied()),
    })
}

/// The rule that spares the local networks comes first, so that they never lose
/// their routes.
fn rule_messages(ipv6: bool, mark: u32, priority: u32) -> [RuleMessage; 2] {
    let rule = |flags, selector, table, priority| {
        let mut rule = RuleMessage::default();
        rule.header.family = family(ipv6);
        rule.header.action = RuleAction::ToTable;
        rule.header.flags = flags;
        let (table, priority) = (
            RuleAttribute::Table(table),
            RuleAttribute::Priority(priority),
        );
        rule.attributes = vec![selector, table, priority];
        rule
    };
    let no_default = RuleAttribute::SuppressPrefixLen(0);
    [
        rule(
            RuleFlags::empty(),
            no_default,
            MAIN_TABLE,
            priority.saturating_sub(1),
        ),
        rule(
            RuleFlags::Invert,
            RuleAttribute::FwMark(mark),
            mark,
            priority,
        ),
    ]
}

/// The mark in a rule of the form `not fwmark MARK`.
fn excluded_mark(rule: &RuleMessage) -> Option<u32> {
    let mark = attribute!(rule.attributes, RuleAttribute::FwMark).copied();
    mark.filter(|_| rule.header.flags.contains(RuleFlags::Invert))
}
