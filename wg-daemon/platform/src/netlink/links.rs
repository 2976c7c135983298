//! Links and their addresses, by the link's index. Adding what exists, or deleting what
//! does not, is no error.

use std::io;

use ipnet::IpNet;
use rtnetlink::packet_route::RouteNetlinkMessage as Message;
use rtnetlink::packet_route::address::{AddressAttribute, AddressMessage};
use rtnetlink::packet_route::link::{LinkAttribute, LinkFlags};
use rtnetlink::{LinkMessageBuilder, LinkUnspec};

use super::connection::{Connection, family, is_absent};

pub struct Link {
    pub index: u32,
    pub is_up: bool,
    pub mtu: u32,
}

impl Connection {
    pub async fn link(&self, index: u32) -> io::Result<Option<Link>> {
        self.find_link(LinkUnspec::new_with_index(index)).await
    }

    pub async fn link_named(&self, name: &str) -> io::Result<Option<Link>> {
        self.find_link(LinkUnspec::new_with_name(name)).await
    }

    async fn find_link(&self, query: LinkMessageBuilder<LinkUnspec>) -> io::Result<Option<Link>> {
        let link = match self.request(Message::GetLink(query.build()), 0).await {
            Ok(Some(Message::NewLink(link))) => link,
            Ok(_) => return Err(io::ErrorKind::InvalidData.into()),
            Err(error) if is_absent(&error) => return Ok(None),
            Err(error) => return Err(error),
        };
        let mtu = attribute!(link.attributes, LinkAttribute::Mtu);
        Ok(Some(Link {
            index: link.header.index,
            is_up: link.header.flags.contains(LinkFlags::Up),
            mtu: *mtu.ok_or(io::ErrorKind::InvalidData)?,
        }))
    }

    pub async fn raise_link(&self, index: u32, mtu: u32) -> io::Result<()> {
        let link = LinkUnspec::new_with_index(index).mtu(mtu).up().build();
        self.request(Message::SetLink(link), 0).await.map(drop)
    }

    pub async fn delete_link(&self, index: u32) -> io::Result<()> {
        let link = LinkUnspec::new_with_index(index).build();
        self.delete(Message::DelLink(link)).await.map(drop)
    }

    pub async fn add_address(&self, index: u32, address: IpNet) -> io::Result<()> {
        let message = Message::NewAddress(address_message(index, address));
        self.create(message).await.map(drop)
    }

    pub async fn delete_address(&self, index: u32, address: IpNet) -> io::Result<()> {
        let message = Message::DelAddress(address_message(index, address));
        self.delete(message).await.map(drop)
    }

    pub async fn addresses(&self, index: u32) -> io::Result<Vec<IpNet>> {
        let mut query = AddressMessage::default();
        query.header.index = index;
        let read = |message| match message {
            Message::NewAddress(address) if address.header.index == index => {
                let local = attribute!(address.attributes, AddressAttribute::Local);
                let ip = local.or(attribute!(address.attributes, AddressAttribute::Address))?;
                IpNet::new(*ip, address.header.prefix_len).ok()
            }
            _ => None,
        };
        self.dump(Message::GetAddress(query), read).await
    }
}

/// The crate's builder would add a broadcast address, which `ip address add` does not.
fn address_message(index: u32, address: IpNet) -> AddressMessage {
    let (mut message, ip) = (AddressMessage::default(), address.addr());
    message.header.family = family(ip.is_ipv6());
    message.header.prefix_len = address.prefix_len();
    message.header.index = index;
    message.attributes = vec![AddressAttribute::Local(ip), AddressAttribute::Address(ip)];
    message
}
