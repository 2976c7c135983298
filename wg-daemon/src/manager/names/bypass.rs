//! DNS for a peer that DNS itself leads through.
//!
//! While that peer is lost, so is every query that the system's resolver sends. So its name, and
//! no other, is asked of the host's own name servers with the mark that keeps our datagrams out
//! of the tunnel and lets them through the kill switch.

use std::net::IpAddr;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use ipnet::IpNet;

use crate::manager::host::Step;
use crate::platform::dns;

/// Twice as many as the C library uses: those of now, and those from before `up`.
const MAX_SERVERS: usize = 6;
const MAX_SEARCH_DOMAINS: usize = 6;

#[derive(Clone, Default)]
pub struct Bypass {
    /// The host's name servers before the tunnel came up.
    earlier_servers: Vec<IpAddr>,
    /// The name servers that the file sets.
    tunnel_servers: Vec<IpAddr>,
    mark: u32,
    is_full_tunnel: bool,
    has_kill_switch: bool,
}

impl Bypass {
    pub fn new(earlier_servers: &[IpAddr], steps: &[Step]) -> Self {
        let mut bypass = Self {
            earlier_servers: earlier_servers.into(),
            ..Self::default()
        };
        for step in steps {
            match step {
                Step::Rules { mark, .. } => (bypass.mark, bypass.is_full_tunnel) = (*mark, true),
                Step::KillSwitch(rules) => {
                    (bypass.mark, bypass.has_kill_switch) = (rules.mark, true)
                }
                Step::Dns(dns) => {
                    let servers = dns.servers.iter().filter_map(|ip| ip.parse().ok());
                    bypass.tunnel_servers = servers.collect();
                }
                _ => {}
            }
        }
        bypass
    }

    /// Itself, if DNS may not work without the peer that has these allowed IPs.
    pub fn around<'a>(&self, allowed_ips: impl IntoIterator<Item = &'a IpNet>) -> Option<Self> {
        let servers = || self.tunnel_servers.iter().chain(&self.earlier_servers);
        let carries_dns = |net: &IpNet| {
            self.is_full_tunnel && net.prefix_len() == 0 || servers().any(|ip| net.contains(ip))
        };
        let is_needed = self.has_kill_switch || allowed_ips.into_iter().any(carries_dns);
        is_needed.then(|| self.clone())
    }

    /// Whether the only servers that we know are forwarders on this host, whose own queries go
    /// into the tunnel, and no kill switch forbids letting those out.
    pub fn needs_exemption(&self) -> bool {
        if !self.is_full_tunnel || self.has_kill_switch {
            return false;
        }
        let servers = self.servers(&dns::Settings::read());
        servers.first().is_some_and(IpAddr::is_loopback)
    }

    /// Whether a marked query has a server to go to, beyond this host.
    pub fn has_remote_server(&self) -> bool {
        let servers = self.servers(&dns::Settings::read());
        servers.iter().any(|server| !server.is_loopback())
    }

    /// The servers that a look-up would ask now, each with whether the file sets it.
    pub fn current_servers(&self) -> Vec<(IpAddr, bool)> {
        let servers = self.servers(&dns::Settings::read()).into_iter();
        servers
            .map(|ip| (ip, self.tunnel_servers.contains(&ip)))
            .collect()
    }

    /// The settings are read at each look-up, since they change with the network. Forwarders on
    /// this host are used only if there is nothing else.
    fn servers(&self, settings: &dns::Settings) -> Vec<IpAddr> {
        let now = settings.servers.iter();
        let now = now.filter(|ip| !self.tunnel_servers.contains(ip));
        let mut servers = Vec::new();
        for &server in now.chain(&self.earlier_servers) {
            if !servers.contains(&server) {
                servers.push(server);
            }
        }
        if !servers.iter().all(IpAddr::is_loopback) {
            servers.retain(|server| !server.is_loopback());
        }
        servers.truncate(MAX_SERVERS);
        servers
    }

    /// The addresses from the first server that gives any.
    pub async fn look_up(&self, host: &str) -> Option<Vec<IpAddr>> {
        let settings = dns::Settings::read();
        let servers = self.servers(&settings);
        // As in the C library by default, a name without a dot is completed first.
        let domains = settings.search.iter().filter(|_| !host.contains('.'));
        let completed = domains
            .take(MAX_SEARCH_DOMAINS)
            .map(|d| format!("{host}.{d}"));
        for name in completed.chain([host.into()]).collect::<Vec<_>>() {
            let queries = servers.iter().map(|ip| dns::ask(*ip, &name, self.mark));
            let mut answers: FuturesUnordered<_> = queries.collect();
            while let Some(answer) = answers.next().await {
                if answer.as_ref().is_ok_and(|ips| !ips.is_empty()) {
                    return answer.ok();
                }
            }
        }
        None
    }
}
