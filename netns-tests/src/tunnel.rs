//! The common topology: two hosts, one wire, one tunnel.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::{Deref, DerefMut};

use crate::{Daemon, Family, Implementation, Key, Launch, Link, Namespace, transfer};

/// The port on which every [`End`] listens.
pub const PORT: u16 = 51820;

/// A configured daemon on a host of its own. It dereferences to its [`Daemon`].
pub struct End {
    /// The daemon.
    pub daemon: Daemon,
    /// The wire that carries the tunnel.
    pub link: Link,
    host: u8,
}

impl End {
    /// Starts a daemon without peers as `10.0.0.HOST/24` and `fd00::HOST/64`.
    #[track_caller]
    pub fn start(namespace: &Namespace, link: Link, host: u8, launch: impl Into<Launch>) -> Self {
        let daemon = Daemon::start(namespace, launch);
        let end = Self { daemon, link, host };
        let (v4, v6) = (end.inner(Family::V4), end.inner(Family::V6));
        end.up(PORT, &[&format!("{v4}/24"), &format!("{v6}/64")]);
        end
    }

    /// Its address inside the tunnel.
    pub fn inner(&self, family: Family) -> IpAddr {
        match family {
            Family::V4 => Ipv4Addr::new(10, 0, 0, self.host).into(),
            Family::V6 => Ipv6Addr::new(0xfd00, 0, 0, 0, 0, 0, 0, self.host.into()).into(),
        }
    }

    /// Where it listens on the wire.
    pub fn endpoint(&self, family: Family) -> SocketAddr {
        SocketAddr::new(self.link.address(family), PORT)
    }

    /// Adds `peer` with its two inner addresses. `options` go to `wg set`.
    #[track_caller]
    pub fn add_peer(&self, peer: &End, options: &str) {
        let (key, v4, v6) = (
            peer.keys.public,
            peer.inner(Family::V4),
            peer.inner(Family::V6),
        );
        self.set(&format!("peer {key} allowed-ips {v4},{v6} {options}"));
    }

    /// Pings `peer` through the tunnel until it answers, over IPv4 and IPv6.
    #[track_caller]
    pub fn reach(&self, peer: &End) {
        for family in Family::BOTH {
            self.namespace.reach(peer.inner(family));
        }
    }

    /// Sends `peer` random bytes by TCP through the tunnel and compares hashes.
    #[track_caller]
    pub fn transfer(&self, peer: &End, family: Family, bytes: usize) {
        transfer(&self.namespace, &peer.namespace, peer.inner(family), bytes);
    }
}

impl Deref for End {
    type Target = Daemon;

    fn deref(&self) -> &Daemon {
        &self.daemon
    }
}

impl DerefMut for End {
    fn deref_mut(&mut self) -> &mut Daemon {
        &mut self.daemon
    }
}

/// Two peers on `veth0`. Only the client is told an endpoint, so it initiates.
pub struct Tunnel {
    /// Host 1.
    pub client: End,
    /// Host 2.
    pub server: End,
}

impl Tunnel {
    /// A tunnel over IPv4 whose handshake is done.
    #[track_caller]
    pub fn new(client: impl Into<Launch>, server: impl Into<Launch>) -> Self {
        Self::builder(client, server).connect()
    }

    /// A tunnel with options.
    pub fn builder(client: impl Into<Launch>, server: impl Into<Launch>) -> TunnelBuilder {
        TunnelBuilder {
            client: client.into(),
            server: server.into(),
            outer: Family::V4,
            preshared_key: None,
            wire: None,
        }
    }

    /// Transfers `bytes` in each direction over each inner family.
    #[track_caller]
    pub fn transfer_every_way(&self, bytes: usize) {
        for family in Family::BOTH {
            self.client.transfer(&self.server, family, bytes);
            self.server.transfer(&self.client, family, bytes);
        }
    }
}

/// The options of a [`Tunnel`].
#[must_use]
pub struct TunnelBuilder {
    client: Launch,
    server: Launch,
    outer: Family,
    preshared_key: Option<Key>,
    wire: Option<([Namespace; 2], [Link; 2])>,
}

impl TunnelBuilder {
    /// The IP version on the wire.
    pub fn outer(mut self, family: Family) -> Self {
        self.outer = family;
        self
    }

    /// Gives both ends a preshared key.
    pub fn preshared_key(mut self, key: Key) -> Self {
        self.preshared_key = Some(key);
        self
    }

    /// Uses these hosts and this wire, the client's first, in place of new ones.
    pub fn over(mut self, hosts: [Namespace; 2], links: [Link; 2]) -> Self {
        self.wire = Some((hosts, links));
        self
    }

    /// Starts and configures both ends, and sends nothing.
    #[track_caller]
    pub fn configure(self) -> Tunnel {
        let (hosts, [client_link, server_link]) = self.wire.unwrap_or_else(|| {
            let hosts = [Namespace::new(), Namespace::new()];
            let links = Link::join(&hosts[0], &hosts[1], 0);
            (hosts, links)
        });
        let client = End::start(&hosts[0], client_link, 1, self.client);
        let server = End::start(&hosts[1], server_link, 2, self.server);
        let secret = self
            .preshared_key
            .map(|key| format!("preshared-key <(echo {key})"));
        let secret = secret.unwrap_or_default();
        server.add_peer(&client, &secret);
        client.add_peer(
            &server,
            &format!("endpoint {} {secret}", server.endpoint(self.outer)),
        );
        Tunnel { client, server }
    }

    /// Starts and configures both ends, and pings until the tunnel works.
    #[track_caller]
    pub fn connect(self) -> Tunnel {
        let tunnel = self.configure();
        tunnel.client.reach(&tunnel.server);
        tunnel
    }
}

/// A further peer of `hub` on a wire of its own. Only `hub` is told an endpoint.
pub fn add_spoke(hub: &End, host: u8, outer: Family) -> End {
    let namespace = Namespace::new();
    let [_, link] = Link::join(&hub.namespace, &namespace, host);
    let spoke = End::start(&namespace, link, host, Implementation::Ours);
    spoke.add_peer(hub, "");
    hub.add_peer(&spoke, &format!("endpoint {}", spoke.endpoint(outer)));
    spoke
}
