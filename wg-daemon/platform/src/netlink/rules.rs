//! Policy routing rules. Adding one that exists is no error, and neither is deleting one
//! that does not.

use std::io;

use ipnet::IpNet;
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::rule::{
    RuleAction, RuleAttribute, RuleFlags, RuleMessage, RulePortRange,
};

use super::connection::{Connection, family};

/// A rule that looks packets up in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule {
    pub ipv6: bool,
    /// When deleting, `None` matches any priority.
    pub priority: Option<u32>,
    pub selector: Selector,
    pub table: u32,
}

/// Which packets a rule is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Selector {
    /// `not fwmark MARK`
    NotMark(u32),
    /// `suppress_prefixlength 0`: all packets, unless only a default route matches.
    NotDefault,
    /// `to PREFIX`
    To(IpNet),
    /// `dport PORT`
    Port(u16),
    /// None of the above. When deleting, it matches any selector.
    Other,
}

impl Connection {
    pub async fn add_rule(&self, rule: Rule) -> io::Result<()> {
        self.create(Message::NewRule(rule.into())).await.map(drop)
    }

    /// Deletes the first rule that matches, and returns whether there was one.
    pub async fn delete_rule(&self, rule: Rule) -> io::Result<bool> {
        self.delete(Message::DelRule(rule.into())).await
    }

    /// The rules of IPv4 and IPv6.
    pub async fn rules(&self) -> io::Result<Vec<Rule>> {
        let query = Message::GetRule(RuleMessage::default());
        self.dump(query, read_rule).await
    }
}

impl From<Rule> for RuleMessage {
    fn from(rule: Rule) -> Self {
        let mut message = Self::default();
        message.header.family = family(rule.ipv6);
        message.header.action = RuleAction::ToTable;
        let selector = match rule.selector {
            Selector::NotMark(mark) => {
                message.header.flags = RuleFlags::Invert;
                Some(RuleAttribute::FwMark(mark))
            }
            Selector::NotDefault => Some(RuleAttribute::SuppressPrefixLen(0)),
            Selector::To(prefix) => {
                message.header.dst_len = prefix.prefix_len();
                Some(RuleAttribute::Destination(prefix.addr()))
            }
            Selector::Port(port) => Some(RuleAttribute::DestinationPortRange(RulePortRange {
                start: port,
                end: port,
            })),
            Selector::Other => None,
        };
        let attributes = &mut message.attributes;
        attributes.push(RuleAttribute::Table(rule.table));
        attributes.extend(selector);
        attributes.extend(rule.priority.map(RuleAttribute::Priority));
        message
    }
}

fn read_rule(message: Message) -> Option<Rule> {
    let Message::NewRule(RuleMessage {
        header, attributes, ..
    }) = message
    else {
        return None;
    };
    let is_inverted = header.flags.contains(RuleFlags::Invert);
    let selector = attributes.iter().find_map(|attribute| match *attribute {
        RuleAttribute::FwMark(mark) if is_inverted => Some(Selector::NotMark(mark)),
        RuleAttribute::SuppressPrefixLen(0) => Some(Selector::NotDefault),
        RuleAttribute::Destination(ip) => IpNet::new(ip, header.dst_len).ok().map(Selector::To),
        RuleAttribute::DestinationPortRange(ref ports) => Some(Selector::Port(ports.start)),
        _ => None,
    });
    let table = attribute!(attributes, RuleAttribute::Table).copied();
    let mut families = [false, true].into_iter();
    Some(Rule {
        ipv6: families.find(|ipv6| family(*ipv6) == header.family)?,
        // The kernel leaves the attribute out when it is zero.
        priority: Some(*attribute!(attributes, RuleAttribute::Priority).unwrap_or(&0)),
        selector: selector.unwrap_or(Selector::Other),
        table: table.unwrap_or(header.table.into()),
    })
}
