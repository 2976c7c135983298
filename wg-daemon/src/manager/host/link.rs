//! The tunnel's link, known by both its name and its index, since either may go to another link.

use crate::manager::error::Error;
use crate::platform::netlink::{Connection, Link};

/// One link and its surroundings.
pub struct Host {
    pub(super) name: String,
    pub(super) index: u32,
    pub netlink: Connection,
}

impl Host {
    pub fn new(name: &str, index: u32) -> Result<Self, Error> {
        Ok(Self {
            name: name.into(),
            index,
            netlink: Connection::open().map_err(Error::doing("open a netlink socket"))?,
        })
    }

    /// For whichever link has that name in our network namespace.
    pub async fn find(name: &str) -> Result<Option<(Self, Link)>, Error> {
        let host = Self::new(name, 0)?;
        let link = host.link_with_name().await?;
        Ok(link.map(|link| {
            (
                Self {
                    index: link.index,
                    ..host
                },
                link,
            )
        }))
    }

    /// The link, unless it was deleted, renamed or moved to another namespace.
    pub async fn link(&self) -> Result<Option<Link>, Error> {
        let link = self.link_with_name().await?;
        Ok(link.filter(|link| link.index == self.index))
    }

    async fn link_with_name(&self) -> Result<Option<Link>, Error> {
        let link = self.netlink.link_named(&self.name).await;
        link.map_err(Error::doing("read the link's state"))
    }
}
