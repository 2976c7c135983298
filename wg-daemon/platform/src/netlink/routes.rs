//! Routes. No call here reads all of the host's routes, of which there may be a million:
//! each asks about one destination, or has the kernel filter by table and link.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;
use rtnetlink::packet_core::{NLM_F_APPEND, NLM_F_CREATE};
use rtnetlink::packet_route::AddressFamily;
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::route::{
    RouteAddress, RouteAttribute, RouteMessage, RouteMetric, RouteProtocol, RouteScope, RouteType,
};

use super::connection::{Connection, family};

pub const MAIN_TABLE: u32 = 254;

pub struct Route {
    pub to: IpNet,
    pub link: Option<u32>,
}

/// How a datagram leaves this host.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct NextHop {
    pub link: u32,
    /// The route's own MTU, if it has one.
    pub mtu: Option<u32>,
    pub source: Option<IpAddr>,
    pub gateway: Option<IpAddr>,
}

impl Connection {
    /// The link having that route already is no error, but another link having it is.
    pub async fn add_route(&self, link: u32, to: IpNet, table: u32) -> io::Result<()> {
        let message = Message::NewRoute(route_message(link, to, table));
        if self.create(message).await? || self.is_own_route(link, to, table).await? {
            return Ok(());
        }
        let advice = "another link has that route; narrow AllowedIPs, or set Table";
        Err(io::Error::other(advice))
    }

    /// Tells whose route is in the way, by adding ours again without `NLM_F_EXCL`: the kernel
    /// then refuses only a duplicate. A dump could not tell, because one of IPv6 routes skips
    /// entries without warning while others change.
    async fn is_own_route(&self, link: u32, to: IpNet, table: u32) -> io::Result<bool> {
        // IPv4 can be asked without creating. IPv6 adds the route, behind the other one.
        let flags = match to {
            IpNet::V4(_) => 0,
            IpNet::V6(_) => NLM_F_CREATE | NLM_F_APPEND,
        };
        let message = Message::NewRoute(route_message(link, to, table));
        match self.request(message, flags).await {
            Ok(_) => self.delete_route(link, to, table).await.map(|()| false),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(true),
            // It is ours all the same if somebody has only given it a source or an MTU.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let routes = self.routes(false, table, Some(link)).await?;
                Ok(routes.iter().any(|route| route.to == to))
            }
            Err(error) => Err(error),
        }
    }

    pub async fn delete_route(&self, link: u32, to: IpNet, table: u32) -> io::Result<()> {
        let message = Message::DelRoute(route_message(link, to, table));
        self.delete(message).await.map(drop)
    }

    /// The routes of one family in a table, or only those of them that use `link`.
    pub async fn routes(
        &self,
        ipv6: bool,
        table: u32,
        link: Option<u32>,
    ) -> io::Result<Vec<Route>> {
        let mut query = RouteMessage::default();
        query.header.address_family = family(ipv6);
        query.attributes.push(RouteAttribute::Table(table));
        query.attributes.extend(link.map(RouteAttribute::Oif));
        let keep = |message| match message {
            Message::NewRoute(route) if route.header.address_family == family(ipv6) => {
                read_route(&route, table).filter(|route| link.is_none() || route.link == link)
            }
            _ => None,
        };
        self.dump(Message::GetRoute(query), keep).await
    }

    /// How a datagram with this mark, and this source if one is given, would leave.
    pub async fn route_to(&self, to: IpAddr, from: Option<IpAddr>, mark: u32) -> Option<NextHop> {
        let (mut query, bits) = (RouteMessage::default(), IpNet::from(to).prefix_len());
        query.header.address_family = family(to.is_ipv6());
        query.header.destination_prefix_length = bits;
        query.attributes = vec![
            RouteAttribute::Destination(to.into()),
            RouteAttribute::Mark(mark),
        ];
        if let Some(from) = from {
            query.header.source_prefix_length = bits;
            query.attributes.push(RouteAttribute::Source(from.into()));
        }
        let answer = self.request(Message::GetRoute(query), 0).await.ok()??;
        let Message::NewRoute(RouteMessage { attributes, .. }) = answer else {
            return None;
        };
        let metrics = attribute!(attributes, RouteAttribute::Metrics);
        Some(NextHop {
            link: *attribute!(attributes, RouteAttribute::Oif)?,
            mtu: metrics.and_then(|metrics| attribute!(metrics, RouteMetric::Mtu).copied()),
            source: attribute!(attributes, RouteAttribute::PrefSource).and_then(read_ip),
            gateway: attribute!(attributes, RouteAttribute::Gateway).and_then(read_ip),
        })
    }
}

/// The route that `ip route add TO dev LINK table TABLE` makes.
fn route_message(link: u32, to: IpNet, table: u32) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = family(to.addr().is_ipv6());
    route.header.destination_prefix_length = to.prefix_len();
    route.header.protocol = RouteProtocol::Boot;
    route.header.scope = RouteScope::Link;
    route.header.kind = RouteType::Unicast;
    route.attributes = vec![
        RouteAttribute::Destination(to.addr().into()),
        RouteAttribute::Oif(link),
        RouteAttribute::Table(table),
    ];
    route
}

fn read_route(route: &RouteMessage, wanted_table: u32) -> Option<Route> {
    let (header, attributes) = (&route.header, &route.attributes);
    let table = attribute!(attributes, RouteAttribute::Table).copied();
    if table.unwrap_or(header.table.into()) != wanted_table {
        return None;
    }
    let ip = match attribute!(attributes, RouteAttribute::Destination) {
        Some(address) => read_ip(address)?,
        None if header.address_family == AddressFamily::Inet => Ipv4Addr::UNSPECIFIED.into(),
        None => Ipv6Addr::UNSPECIFIED.into(),
    };
    Some(Route {
        to: IpNet::new(ip, header.destination_prefix_length).ok()?,
        link: attribute!(attributes, RouteAttribute::Oif).copied(),
    })
}

fn read_ip(address: &RouteAddress) -> Option<IpAddr> {
    match *address {
        RouteAddress::Inet(ip) => Some(ip.into()),
        RouteAddress::Inet6(ip) => Some(ip.into()),
        _ => None,
    }
}
