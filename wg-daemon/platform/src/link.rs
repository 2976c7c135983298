//! What the kernel knows of a TUN device's link, under any name and in any namespace.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;

use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::link::{
    AfSpecInet6, AfSpecUnspec, In6AddrGenMode, LinkAttribute, LinkFlags, LinkMessage,
};
use rtnetlink::packet_route::nsid::{NsidAttribute, NsidMessage};

use super::netlink::Connection;
use super::tun::{self, Tun};

pub struct Link {
    pub netlink: Connection,
    /// The inode of our own network namespace, if we may know it.
    pub own_namespace: Option<u64>,
}

pub struct LinkState {
    index: u32,
    pub is_up: bool,
    pub mtu: usize,
    pub is_in_other_namespace: bool,
    /// The frames that the link has ever had no room for.
    pub dropped: u64,
}

impl Link {
    pub fn open() -> io::Result<Self> {
        let own_namespace = tun::own_namespace().and_then(|file| file.metadata());
        Ok(Self {
            netlink: Connection::open()?,
            own_namespace: own_namespace.ok().map(|file| file.ino()),
        })
    }

    pub async fn state(&self, tun: &Tun) -> io::Result<LinkState> {
        if let Some(mtu) = tun.fixed_mtu() {
            return Ok(LinkState {
                index: 0,
                dropped: 0,
                is_up: true,
                mtu,
                is_in_other_namespace: true,
            });
        }
        let mut query = LinkMessage::default();
        query.attributes.push(LinkAttribute::IfName(tun.name()?));
        let namespace = tun.namespace().ok().filter(|namespace| {
            let inode = namespace.metadata().ok().map(|file| file.ino());
            let both = inode.zip(self.own_namespace);
            both.is_some_and(|(its, ours)| its != ours)
        });
        if let Some(namespace) = &namespace {
            let id = self.namespace_id(namespace).await?;
            query.attributes.push(LinkAttribute::IfNetnsId(id));
        }
        let answer = self.netlink.request(Message::GetLink(query), 0).await?;
        let Some(Message::NewLink(link)) = answer else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut attributes = link.attributes.iter();
        let mtu = attributes.find_map(|attribute| match attribute {
            LinkAttribute::Mtu(mtu) => Some(*mtu as usize),
            _ => None,
        });
        let mut attributes = link.attributes.iter();
        let dropped = attributes.find_map(|attribute| match attribute {
            LinkAttribute::Stats64(counts) => Some(counts.tx_dropped),
            _ => None,
        });
        Ok(LinkState {
            dropped: dropped.unwrap_or_default(),
            index: link.header.index,
            is_up: link.header.flags.contains(LinkFlags::Up),
            mtu: mtu.ok_or(io::ErrorKind::InvalidData)?,
            is_in_other_namespace: namespace.is_some(),
        })
    }

    /// The number by which our namespace knows another, which is given one if it has none.
    async fn namespace_id(&self, namespace: &File) -> io::Result<i32> {
        const ANY: i32 = -1;
        let mut query = NsidMessage::default();
        let fd = namespace.as_raw_fd().cast_unsigned();
        query.attributes.push(NsidAttribute::Fd(fd));
        let mut assign = query.clone();
        assign.attributes.push(NsidAttribute::Id(ANY));
        // This is refused if there is one already. The query finds any other failure.
        let _ = self.netlink.request(Message::NewNsId(assign), 0).await;
        let answer = self.netlink.request(Message::GetNsId(query), 0).await?;
        if let Some(Message::NewNsId(answer)) = answer {
            for attribute in answer.attributes {
                if let NsidAttribute::Id(id @ 0..) = attribute {
                    return Ok(id);
                }
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    /// Makes a new link look like one of the Linux driver's, in the ways that tun-rs has
    /// no call for. The tunnel works without any of this, and containers forbid some of it.
    ///
    /// Unlike the driver's, it keeps its queueing discipline. Without one, TCP hears of a drop
    /// among the pieces of a segment, and takes the whole for unsent. It then ignores the
    /// acknowledgements of the pieces that did arrive, and can stall for good.
    pub async fn set_defaults(&self, tun: &Tun) {
        let (Ok(name), Ok(LinkState { index, .. })) = (tun.name(), self.state(tun).await) else {
            return;
        };
        let mode = vec![AfSpecInet6::AddrGenMode(In6AddrGenMode::None)];
        let mut no_address = LinkMessage::default();
        no_address.header.index = index;
        no_address.attributes = vec![LinkAttribute::AfSpecUnspec(vec![AfSpecUnspec::Inet6(mode)])];
        let no_address = Message::SetLink(no_address);
        if let Err(error) = self.netlink.request(no_address, 0).await {
            log::debug!("cannot turn off the link-local address: {error}");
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
}
