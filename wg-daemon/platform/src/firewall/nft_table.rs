//! An nftables table of ours. Every `up` asks whether one exists, so the question goes straight
//! to the kernel: starting nft would take a quarter of that command's time.

use std::{fmt, io};

use rtnetlink::packet_core::{
    DefaultNla, Emitable, ErrorBuffer, NLM_F_REQUEST, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader,
};
use rtnetlink::sys::{Socket, protocols::NETLINK_NETFILTER};

use super::rules::Rules;

const NFTA_TABLE_NAME: u16 = 1;
/// The kernel's ways of saying that the table, its family or nftables itself does not exist.
const ABSENT: [i32; 5] = [
    libc::ENOENT,
    libc::EAFNOSUPPORT,
    libc::EPROTONOSUPPORT,
    libc::EOPNOTSUPP,
    libc::EINVAL,
];

/// It is displayed as nft's scripts name it.
pub struct Table {
    family: &'static str,
    name: String,
}

impl Table {
    pub fn of<R: Rules>(family: &'static str, interface: &str) -> Self {
        // nft allows neither character in a name, and no interface has a slash.
        let name = interface.replace('+', "/p").replace('=', "/e");
        let name = format!("{}{name}", R::NFT_TABLE_PREFIX);
        Self { family, name }
    }

    pub fn exists(&self) -> io::Result<bool> {
        match self.ask() {
            Err(error) if error.raw_os_error().is_some_and(|e| ABSENT.contains(&e)) => Ok(false),
            answer => answer.map(|()| true),
        }
    }

    /// The kernel answers within the call that sends, so this does not wait.
    fn ask(&self) -> io::Result<()> {
        let socket = Socket::new(NETLINK_NETFILTER)?;
        socket.send(&self.request(), 0)?;
        let (answer, _) = socket.recv_from_full()?;
        let answer = NetlinkBuffer::new_checked(&answer).map_err(io::Error::other)?;
        if answer.message_type() != NLMSG_ERROR {
            return Ok(());
        }
        let refusal = ErrorBuffer::new_checked(answer.payload()).map_err(io::Error::other)?;
        let errno = refusal.code().map_or(0, |code| -code.get());
        Err(io::Error::from_raw_os_error(errno))
    }

    /// Netlink's header, netfilter's four bytes that start with the family, and the name.
    fn request(&self) -> Vec<u8> {
        let name = DefaultNla::new(NFTA_TABLE_NAME, format!("{}\0", self.name).into());
        let mut header = NetlinkHeader::default();
        let (family_at, name_at) = (header.buffer_len(), header.buffer_len() + 4);
        let mut bytes = vec![0; name_at + name.buffer_len()];
        header.length = bytes.len() as u32;
        header.message_type = (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETTABLE) as u16;
        header.flags = NLM_F_REQUEST;
        header.emit(&mut bytes);
        bytes[family_at] = match self.family {
            "ip" => libc::NFPROTO_IPV4,
            "ip6" => libc::NFPROTO_IPV6,
            _ => libc::NFPROTO_INET,
        } as u8;
        name.emit(&mut bytes[name_at..]);
        bytes
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "table {} {}", self.family, self.name)
    }
}
