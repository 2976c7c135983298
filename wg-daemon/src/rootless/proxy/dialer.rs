//! Finds and calls a target inside the tunnel. Nothing here can reach the host's own network.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ipnet::IpNet;
use tokio::time::timeout;

use super::address::{Host, Target};
use super::dns::Resolver;
use crate::config::Config;
use crate::rootless::stack::{Stack, TcpStream};

/// The head start of each of a name's addresses over the next, as in RFC 8305.
const HEAD_START: Duration = Duration::from_millis(250);

pub struct Dialer {
    routes: Routes,
    resolver: Resolver,
}

struct Routes {
    stack: Stack,
    allowed_ips: Vec<IpNet>,
}

impl Dialer {
    pub fn new(stack: Stack, config: &Config) -> Self {
        let allowed_ips = config.peers.iter().flat_map(|peer| &peer.allowed_ips);
        let routes = Routes {
            stack: stack.clone(),
            allowed_ips: allowed_ips.copied().collect(),
        };
        let usable = config.dns.servers.iter().filter_map(|text| {
            let server = text.parse().map_err(io::Error::other);
            let server = server.and_then(|server| routes.check(server).map(|()| server));
            let warn = |error: &_| log::warn!("not using the DNS server {text}: {error}");
            server.inspect_err(warn).ok()
        });
        let resolver = Resolver::new(stack, usable.collect(), config.dns.search.clone());
        Self { routes, resolver }
    }

    pub fn stack(&self) -> &Stack {
        &self.routes.stack
    }

    /// Refuses, as [`ErrorKind::PermissionDenied`], an address that no peer would get.
    pub fn check(&self, address: IpAddr) -> io::Result<()> {
        self.routes.check(address)
    }

    /// The target's addresses that the tunnel leads to, of which there is at least one.
    pub async fn locate(&self, target: &Target) -> io::Result<Vec<SocketAddr>> {
        let addresses = match &target.host {
            Host::Address(address) => vec![*address],
            Host::Name(name) => self.resolver.look_up(name).await?,
        };
        let usable = addresses.iter().filter(|ip| self.check(**ip).is_ok());
        let usable: Vec<_> = usable.map(|ip| SocketAddr::new(*ip, target.port)).collect();
        if usable.is_empty() {
            addresses.into_iter().try_for_each(|ip| self.check(ip))?;
        }
        Ok(usable)
    }

    pub async fn connect(&self, target: &Target) -> io::Result<TcpStream> {
        let mut calls = FuturesUnordered::new();
        let mut failure = ErrorKind::HostUnreachable.into();
        let mut addresses = self.locate(target).await?.into_iter();
        loop {
            calls.extend(addresses.next().map(|to| self.stack().connect(to)));
            let outcome = match addresses.len() {
                0 => Ok(calls.next().await),
                _ => timeout(HEAD_START, calls.next()).await,
            };
            match outcome {
                Ok(Some(Ok(stream))) => return Ok(stream),
                Ok(Some(Err(error))) => failure = error,
                Ok(None) => return Err(failure),
                Err(_) => {}
            }
        }
    }

    /// As [`Self::connect`], for a client whose own message may never be seen.
    pub async fn connect_or_log(&self, target: &Target) -> io::Result<TcpStream> {
        let connected = self.connect(target).await;
        connected.inspect_err(|error| log::info!("cannot reach {target}: {error}"))
    }
}

impl Routes {
    fn check(&self, to: IpAddr) -> io::Result<()> {
        let fault = if !self.allowed_ips.iter().any(|net| net.contains(&to)) {
            "is outside every peer's AllowedIPs"
        } else if to.is_loopback() || to.is_unspecified() || to.is_multicast() {
            "is not the address of a host in the tunnel"
        } else if self.stack.source_for(to) == Some(to) {
            "is this proxy's own Address"
        } else if self.stack.source_for(to).is_none() {
            "is of a family in which the file has no Address"
        } else {
            return Ok(());
        };
        let cause = format!("{to} {fault}");
        Err(io::Error::new(ErrorKind::PermissionDenied, cause))
    }
}
