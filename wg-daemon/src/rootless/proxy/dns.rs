//! Looks names up inside the tunnel, at the file's `DNS` servers and nowhere else.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::pin::pin;
use std::time::{Duration, Instant};

use futures_util::future::{Either, select};
use simple_dns::{Packet, PacketFlag, RCODE, TYPE};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;

use super::address::Host;
use crate::platform::dns;
use crate::rootless::stack::Stack;

/// How long each server has, in each round. The last outlasts a repeated handshake.
const PATIENCE: [Duration; 3] = [
    Duration::from_secs(1),
    Duration::from_secs(2),
    Duration::from_secs(4),
];
/// How long to wait for the other family's addresses once one family's are there.
const OTHER_FAMILY_PATIENCE: Duration = Duration::from_millis(100);
const MAX_SERVERS: usize = 3;
const MAX_ADDRESSES: usize = 8;
const MAX_CACHED: usize = 1024;
/// An answer is kept for this long at least, so that a stream of datagrams is not held up.
const LEAST_LIFETIME: u32 = 1;
const LONGEST_LIFETIME: u32 = 300;

pub struct Resolver {
    stack: Stack,
    servers: Vec<IpAddr>,
    search: Vec<String>,
    cache: RefCell<HashMap<String, (Instant, Vec<IpAddr>)>>,
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    /// Each with its lifetime in seconds. There are none for a name that does not exist.
    Addresses(Vec<(IpAddr, u32)>),
    Truncated,
    Failure,
}

impl Resolver {
    pub fn new(stack: Stack, mut servers: Vec<IpAddr>, mut search: Vec<String>) -> Self {
        // Files made for systemd-resolved have words such as `~.` among them.
        search.retain(|domain| matches!(domain.parse(), Ok(Host::Name(_))));
        servers.truncate(MAX_SERVERS);
        Self {
            stack,
            servers,
            search,
            cache: RefCell::default(),
        }
    }

    /// Gives at least one address, IPv4 first.
    pub async fn look_up(&self, name: &str) -> io::Result<Vec<IpAddr>> {
        if self.servers.is_empty() {
            let cause = "the file has no DNS server within its AllowedIPs to look the name up";
            return Err(io::Error::new(ErrorKind::NotFound, cause));
        }
        if let Some((expiry, addresses)) = self.cache.borrow().get(name)
            && *expiry > Instant::now()
        {
            return Ok(addresses.clone());
        }
        // As in the C library, a name without a dot is completed first, and any other last.
        let domains = self.search.iter().filter(|_| !name.ends_with('.'));
        let mut names: Vec<_> = domains.map(|domain| format!("{name}.{domain}")).collect();
        let place = if name.contains('.') { 0 } else { names.len() };
        names.insert(place, name.into());
        let mut failure = io::Error::new(ErrorKind::NotFound, "the name has no address");
        for candidate in names {
            match self.ask_for_both(&candidate).await {
                Ok(records) if records.is_empty() => {}
                Ok(records) => return Ok(self.remember(name, &records)),
                Err(error) if error.kind() == ErrorKind::TimedOut => return Err(error),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn remember(&self, name: &str, records: &[(IpAddr, u32)]) -> Vec<IpAddr> {
        let mut addresses: Vec<_> = records.iter().map(|record| record.0).collect();
        addresses.sort_by_key(IpAddr::is_ipv6);
        let seconds = records.iter().map(|record| record.1).min().unwrap_or(0);
        let seconds = seconds.clamp(LEAST_LIFETIME, LONGEST_LIFETIME);
        let mut cache = self.cache.borrow_mut();
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let expiry = Instant::now() + Duration::from_secs(seconds.into());
        cache.insert(name.into(), (expiry, addresses.clone()));
        addresses
    }

    async fn ask_for_both(&self, name: &str) -> io::Result<Vec<(IpAddr, u32)>> {
        let ask = async |kind, family: IpAddr| match self.stack.source_for(family) {
            Some(_) => self.ask(name, kind).await,
            None => Ok(Vec::new()),
        };
        let ipv4 = pin!(ask(TYPE::A, Ipv4Addr::UNSPECIFIED.into()));
        let ipv6 = pin!(ask(TYPE::AAAA, Ipv6Addr::UNSPECIFIED.into()));
        let (Either::Left((first, other)) | Either::Right((first, other))) =
            select(ipv4, ipv6).await;
        match first {
            Ok(mut records) if !records.is_empty() => {
                let more = timeout(OTHER_FAMILY_PATIENCE, other).await;
                records.extend(more.into_iter().flatten().flatten());
                Ok(records)
            }
            _ => match other.await? {
                records if records.is_empty() => first,
                records => Ok(records),
            },
        }
    }

    async fn ask(&self, name: &str, kind: TYPE) -> io::Result<Vec<(IpAddr, u32)>> {
        let (id, query) = dns::build_query(name, kind)?;
        let socket = self.stack.bind(0)?;
        let mut failure = io::Error::new(ErrorKind::TimedOut, "the DNS servers do not answer");
        for patience in PATIENCE {
            for &server in &self.servers {
                socket.send_to((server, dns::PORT).into(), &query);
                let answer = async {
                    loop {
                        let datagram = socket.receive().await;
                        let from = datagram.flow.remote;
                        if from.port() == dns::PORT && self.servers.contains(&from.ip()) {
                            match read_reply(&datagram.bytes, id) {
                                Some(Reply::Truncated) => {
                                    break self.ask_by_tcp(from, &query).await;
                                }
                                Some(_) => break Ok(datagram.bytes),
                                None => {}
                            }
                        }
                    }
                };
                if let Ok(bytes) = timeout(patience, answer).await {
                    match bytes.ok().and_then(|bytes| read_reply(&bytes, id)) {
                        Some(Reply::Addresses(records)) => return Ok(records),
                        _ => failure = io::Error::other("the DNS servers refuse the name, or fail"),
                    }
                }
            }
            if failure.kind() != ErrorKind::TimedOut {
                break;
            }
        }
        Err(failure)
    }

    async fn ask_by_tcp(&self, server: SocketAddr, query: &[u8]) -> io::Result<Vec<u8>> {
        let mut stream = self.stack.connect(server).await?;
        let len = (query.len() as u16).to_be_bytes();
        stream.write_all(&[&len, query].concat()).await?;
        let mut reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
        Ok(reply)
    }
}

/// `None` for anything that is not the reply to query `id`.
pub fn read_reply(bytes: &[u8], id: u16) -> Option<Reply> {
    // A truncated reply may end in the middle of a record, so its header is read by itself.
    let header = [bytes.get(..4)?, &[0; 8]].concat();
    let header = Packet::parse(&header).ok()?;
    if header.id() != id || !header.has_flags(PacketFlag::RESPONSE) {
        return None;
    }
    if header.has_flags(PacketFlag::TRUNCATION) {
        return Some(Reply::Truncated);
    }
    Some(match (header.rcode(), Packet::parse(bytes)) {
        (RCODE::NoError | RCODE::NameError, Ok(reply)) => {
            let records = reply.answers.iter();
            let records = records.filter_map(|it| Some((dns::address_in(it)?, it.ttl)));
            Reply::Addresses(records.take(MAX_ADDRESSES).collect())
        }
        _ => Reply::Failure,
    })
}
