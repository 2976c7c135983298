//! What the kernel knows of our link and of the routes to our peers.

use std::fs::{self, File};
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::MetadataExt;

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute, LinkFlags, LinkMessage,
};
use netlink_packet_route::nsid::{NsidAttribute, NsidMessage};
use netlink_packet_route::route::{RouteAttribute, RouteMessage};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};

use crate::platform::netlink::Netlink;
use crate::platform::tun::{self, Tun};
use wg_engine::limits::DEFAULT_MTU;

pub struct Link {
    netlink: Netlink,
    /// The inode of our own network namespace, if we may know it.
    home: Option<u64>,
}

pub struct LinkState {
    index: u32,
    pub up: bool,
    pub mtu: usize,
    /// The link has been moved to another network namespace.
    pub abroad: bool,
}

impl Link {
    pub fn open() -> io::Result<Self> {
        let netlink = Netlink::open()?;
        let home = tun::socket_namespace(netlink.as_fd()).and_then(|file| file.metadata());
        Ok(Self {
            home: home.ok().map(|file| file.ino()),
            netlink,
        })
    }

    /// Finds the link through the TUN device, so under any name and in any namespace.
    pub fn state(&mut self, tun: &Tun) -> io::Result<LinkState> {
        let mut query = LinkMessage::default();
        query.attributes.push(LinkAttribute::IfName(tun.name()?));
        let namespace = tun.namespace().ok().filter(|namespace| {
            let inode = namespace.metadata().ok().map(|file| file.ino());
            inode.zip(self.home).is_some_and(|(now, home)| now != home)
        });
        if let Some(namespace) = &namespace {
            let id = self.namespace_id(namespace)?;
            query.attributes.push(LinkAttribute::IfNetnsId(id));
        }
        let Some(Message::NewLink(link)) = self.netlink.request(Message::GetLink(query), 0)?.pop()
        else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mtu = link
            .attributes
            .iter()
            .find_map(|attribute| match attribute {
                LinkAttribute::Mtu(mtu) => Some(*mtu as usize),
                _ => None,
            });
        Ok(LinkState {
            index: link.header.index,
            up: link.header.flags.contains(LinkFlags::Up),
            mtu: mtu.unwrap_or(DEFAULT_MTU),
            abroad: namespace.is_some(),
        })
    }

    /// The number by which our namespace knows another, given one if it has none.
    fn namespace_id(&mut self, namespace: &File) -> io::Result<i32> {
        const ANY: i32 = -1;
        let mut query = NsidMessage::default();
        let fd = namespace.as_raw_fd().cast_unsigned();
        query.attributes.push(NsidAttribute::Fd(fd));
        let mut assign = query.clone();
        assign.attributes.push(NsidAttribute::Id(ANY));
        // Refused if there is one already; the query below finds any other failure.
        let _ = self.netlink.request(Message::NewNsId(assign), 0);
        if let Some(Message::NewNsId(answer)) =
            self.netlink.request(Message::GetNsId(query), 0)?.pop()
        {
            for attribute in answer.attributes {
                if let NsidAttribute::Id(id @ 0..) = attribute {
                    return Ok(id);
                }
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    /// Makes a new link look like one of the Linux driver's. The tunnel works
    /// without any of this, and containers forbid some of it.
    pub fn set_defaults(&mut self, tun: &Tun) {
        let (Ok(name), Ok(LinkState { index, .. })) = (tun.name(), self.state(tun)) else {
            return;
        };
        let setting = |attribute| {
            let mut link = LinkMessage::default();
            link.header.index = index;
            link.attributes.push(attribute);
            (Message::SetLink(link), 0)
        };
        let no_address = vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)];
        let no_address = LinkAttribute::AfSpecUnspec(vec![AfSpecUnspec::Inet6(no_address)]);
        let mut no_queue = TcMessage::with_index(index.cast_signed());
        no_queue.header.parent = TcHandle::ROOT;
        no_queue
            .attributes
            .push(TcAttribute::Kind("noqueue".into()));
        let no_queue = Message::NewQueueDiscipline(no_queue);

        for (what, (message, flags)) in [
            (
                "set the MTU",
                setting(LinkAttribute::Mtu(DEFAULT_MTU as u32)),
            ),
            ("turn off the link-local address", setting(no_address)),
            ("remove the queue", (no_queue, NLM_F_CREATE | NLM_F_REPLACE)),
        ] {
            if let Err(error) = self.netlink.request(message, flags) {
                log::debug!("cannot {what}: {error}");
            }
        }
        // Forwarding between peers leaves by the link it came in on, which would
        // draw redirects. They are sent if either of these is set.
        for scope in [name.as_str(), "all"] {
            let path = format!("/proc/sys/net/ipv4/conf/{scope}/send_redirects");
            if let Err(error) = fs::write(&path, "0") {
                log::debug!("cannot write {path}: {error}");
            }
        }
    }

    /// The interface by which a datagram with this source and mark would leave.
    pub fn outgoing_interface(&mut self, from: IpAddr, to: IpAddr, mark: u32) -> Option<u32> {
        let mut query = RouteMessage::default();
        let (family, bits) = match to {
            IpAddr::V4(_) => (AddressFamily::Inet, 32),
            IpAddr::V6(_) => (AddressFamily::Inet6, 128),
        };
        query.header.address_family = family;
        query.header.destination_prefix_length = bits;
        query.header.source_prefix_length = bits;
        query.attributes = vec![
            RouteAttribute::Destination(to.into()),
            RouteAttribute::Source(from.into()),
            RouteAttribute::Mark(mark),
        ];
        let mut answers = self.netlink.request(Message::GetRoute(query), 0).ok()?;
        let Message::NewRoute(route) = answers.pop()? else {
            return None;
        };
        route
            .attributes
            .iter()
            .find_map(|attribute| match attribute {
                RouteAttribute::Oif(index) => Some(*index),
                _ => None,
            })
    }
}
