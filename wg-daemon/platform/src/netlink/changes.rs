//! The kernel's announcements, reduced to the fact that something has changed.
//!
//! Whoever listens reads the state afresh, so announcements lost to an overrun cost nothing.
//! They are not parsed either. The crate's own subscription would parse each one into a
//! queue without a bound, and a router can make a million of them.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rtnetlink::sys::protocols::{NETLINK_NETFILTER, NETLINK_ROUTE};
use rtnetlink::sys::{AsyncSocket, AsyncSocketExt, TokioSocket};

/// Discarding stops here, so that a flood cannot hold the caller up.
const MAX_DISCARDED: usize = 1024;

pub struct Changes(TokioSocket);

impl Changes {
    pub fn of_links() -> io::Result<Self> {
        let changes = Self::join(NETLINK_ROUTE, &[libc::RTNLGRP_LINK])?;
        // This follows a link into other namespaces. Where it is refused, polling has to.
        let _ = changes.0.socket_ref().set_listen_all_namespaces(true);
        Ok(changes)
    }

    /// Routes and rules. The kernel does not announce the IPv4 routes that go with a link.
    pub fn of_routes() -> io::Result<Self> {
        let groups = [
            libc::RTNLGRP_IPV4_ROUTE,
            libc::RTNLGRP_IPV6_ROUTE,
            libc::RTNLGRP_IPV4_RULE,
            libc::RTNLGRP_IPV6_RULE,
        ];
        Self::join(NETLINK_ROUTE, &groups)
    }

    /// The nftables ruleset.
    pub fn of_firewall() -> io::Result<Self> {
        Self::join(NETLINK_NETFILTER, &[libc::NFNLGRP_NFTABLES.cast_unsigned()])
    }

    fn join(protocol: isize, groups: &[u32]) -> io::Result<Self> {
        let mut socket = TokioSocket::new(protocol)?;
        socket.socket_mut().bind_auto()?;
        for &group in groups {
            socket.socket_ref().add_membership(group)?;
        }
        Ok(Self(socket))
    }

    /// Waits for a change, and discards the others that are waiting. Cancelling it loses none.
    pub async fn next(&self) {
        // The only error is an overrun, which is a change too.
        let _ = self.0.recv(&mut &mut [0; 1][..]).await;
        self.discard();
    }

    /// Discards the announcements that are waiting, and returns whether there were any.
    pub fn discard(&self) -> bool {
        let is_empty = |error: io::Error| error.kind() == io::ErrorKind::WouldBlock;
        let receive = || self.0.socket_ref().recv(&mut &mut [0; 1][..], 0);
        let waiting = (0..MAX_DISCARDED).take_while(|_| !receive().is_err_and(is_empty));
        waiting.count() > 0
    }
}

impl AsFd for Changes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.socket_ref().as_fd()
    }
}
