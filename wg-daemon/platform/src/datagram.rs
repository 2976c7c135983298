//! `sendmmsg` and `recvmmsg`, with control messages of its own for each datagram
//! and no allocation.
//!
//! Both go through plain `syscall`, for the reason that [`super::poll`] gives.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6, UdpSocket};
use std::os::fd::AsRawFd;
use std::{io, mem};

use arrayvec::ArrayVec;
use libc::{IPPROTO_IP, IPPROTO_IPV6, SOL_UDP, c_int, c_long};
use nix::errno::Errno;

use super::udp::Family;
use wg_engine::{Arrival, Endpoint, LocalAddress};

/// Messages in one system call.
pub const MAX_BATCH: usize = 16;
/// Room for the largest message, and an odd number of cache lines so that the
/// starts of slots do not all compete for one cache set.
const SLOT_LEN: usize = (1 << 16) + 3 * 64;
/// Room for packet information, traffic class and segment size.
const CONTROL_LEN: usize = 128;

/// One datagram or, with GSO, several of equal length but for the last.
#[derive(Clone, Copy)]
pub struct Outgoing<'a> {
    pub bytes: &'a [u8],
    pub segment_len: usize,
    pub endpoint: Endpoint,
    pub traffic_class: u8,
}

/// Who says where a datagram goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Addressing {
    ByMessage,
    /// The socket is connected. Naming either address would cost a route lookup.
    BySocket,
}

/// Why the kernel refused a message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError(Errno);

impl SendError {
    pub const SOCKET_FULL: Self = Self(Errno::EAGAIN);
    /// The host lacks the message's address family.
    pub const NO_SOCKET: Self = Self(Errno::EAFNOSUPPORT);
    /// How the kernel refuses a message of too many segments, among other things.
    pub const INVALID: Self = Self(Errno::EINVAL);

    pub fn errno(self) -> i32 {
        self.0 as i32
    }

    pub fn is_congestion(self) -> bool {
        matches!(self.0, Errno::EAGAIN | Errno::ENOBUFS)
    }

    /// Whether this is how the kernel refuses a source address that is gone, or has no route.
    pub fn may_be_source(self) -> bool {
        use Errno::{EADDRNOTAVAIL, EHOSTUNREACH, EINVAL, ENETUNREACH, ENODEV};
        [EINVAL, ENETUNREACH, EHOSTUNREACH, EADDRNOTAVAIL, ENODEV].contains(&self.0)
    }

    /// Whether this is how the kernel refuses GSO on a path.
    pub fn may_be_gso(self) -> bool {
        matches!(self.0, Errno::EIO | Errno::EINVAL | Errno::EMSGSIZE)
    }
}

#[repr(C)]
union Address {
    v4: libc::sockaddr_in,
    v6: libc::sockaddr_in6,
}

/// What a message header points to.
#[repr(C, align(8))]
struct Parts {
    control: [u8; CONTROL_LEN],
    address: Address,
    data: libc::iovec,
}

impl Parts {
    #[inline]
    fn new(data: *mut u8, len: usize) -> Self {
        // SAFETY: all fields are integers and raw pointers, for which zero is valid.
        let mut parts: Self = unsafe { mem::zeroed() };
        parts.data.iov_base = data.cast();
        parts.data.iov_len = len;
        parts
    }

    /// A header that is good for as long as `self` stays in place and untouched.
    #[inline]
    fn header(&mut self, control_len: usize) -> libc::mmsghdr {
        // SAFETY: all fields are integers and raw pointers, for which zero is valid.
        let mut header: libc::mmsghdr = unsafe { mem::zeroed() };
        header.msg_hdr.msg_name = (&raw mut self.address).cast();
        header.msg_hdr.msg_namelen = size_of::<Address>() as _;
        header.msg_hdr.msg_iov = &raw mut self.data;
        header.msg_hdr.msg_iovlen = 1;
        header.msg_hdr.msg_control = (&raw mut self.control).cast();
        header.msg_hdr.msg_controllen = control_len as _;
        header
    }

    /// Says how `message` is to go, and returns the length of its control messages.
    #[inline]
    fn describe(&mut self, message: &Outgoing, addressing: Addressing) -> usize {
        let mut len = 0;
        if addressing == Addressing::ByMessage {
            self.set_path(&mut len, message.endpoint);
        }
        if message.traffic_class != 0 {
            let (level, option) = match Family::of(message.endpoint.remote) {
                Family::V4 => (IPPROTO_IP, libc::IP_TOS),
                Family::V6 => (IPPROTO_IPV6, libc::IPV6_TCLASS),
            };
            self.append(&mut len, level, option, c_int::from(message.traffic_class));
        }
        if message.bytes.len() > message.segment_len {
            let size = message.segment_len as u16;
            self.append(&mut len, SOL_UDP, libc::UDP_SEGMENT, size);
        }
        len
    }

    #[inline]
    fn set_path(&mut self, len: &mut usize, Endpoint { remote, local }: Endpoint) {
        let local = local.map(|local| local.ip);
        match remote.ip().to_canonical() {
            IpAddr::V4(ip) => {
                self.address.v4 = libc::sockaddr_in {
                    sin_family: libc::AF_INET as _,
                    sin_port: remote.port().to_be(),
                    sin_addr: in_addr(ip),
                    sin_zero: [0; 8],
                };
                if let Some(IpAddr::V4(source)) = local {
                    let info = libc::in_pktinfo {
                        ipi_ifindex: 0,
                        ipi_spec_dst: in_addr(source),
                        ipi_addr: in_addr(Ipv4Addr::UNSPECIFIED),
                    };
                    self.append(len, IPPROTO_IP, libc::IP_PKTINFO, info);
                }
            }
            IpAddr::V6(ip) => {
                let scope = match remote {
                    SocketAddr::V6(remote) => remote.scope_id(),
                    SocketAddr::V4(_) => 0,
                };
                self.address.v6 = libc::sockaddr_in6 {
                    sin6_family: libc::AF_INET6 as _,
                    sin6_port: remote.port().to_be(),
                    sin6_flowinfo: 0,
                    sin6_addr: in6_addr(ip),
                    sin6_scope_id: scope,
                };
                if let Some(IpAddr::V6(source)) = local {
                    let info = libc::in6_pktinfo {
                        ipi6_addr: in6_addr(source),
                        ipi6_ifindex: scope,
                    };
                    self.append(len, IPPROTO_IPV6, libc::IPV6_PKTINFO, info);
                }
            }
        }
    }

    fn append<T: Copy>(&mut self, len: &mut usize, level: c_int, kind: c_int, value: T) {
        let message_len = size_of::<libc::cmsghdr>() + size_of::<T>();
        let room = &mut self.control[*len..*len + message_len];
        // SAFETY: the header is all integers, for which zero is valid.
        let mut header: libc::cmsghdr = unsafe { mem::zeroed() };
        (header.cmsg_len, header.cmsg_level, header.cmsg_type) = (message_len as _, level, kind);
        // SAFETY: `room` is exactly a header and a `T`, and neither write needs alignment.
        unsafe {
            let start = room.as_mut_ptr().cast::<libc::cmsghdr>();
            start.write_unaligned(header);
            start.add(1).cast::<T>().write_unaligned(value);
        }
        *len += message_len.next_multiple_of(size_of::<usize>());
    }

    /// How a received message came, and its segment length if GRO joined it.
    #[inline]
    fn arrival(&self, control_len: usize) -> (Arrival, Option<usize>) {
        // SAFETY: the union was zeroed, and any bits are valid for either member.
        let (v4, v6) = unsafe { (self.address.v4, self.address.v6) };
        let remote = if c_int::from(v4.sin_family) == libc::AF_INET {
            SocketAddr::from((v4.sin_addr.s_addr.to_ne_bytes(), u16::from_be(v4.sin_port)))
        } else {
            let (ip, port) = (v6.sin6_addr.s6_addr.into(), u16::from_be(v6.sin6_port));
            SocketAddrV6::new(ip, port, 0, v6.sin6_scope_id).into()
        };
        let (mut local, mut traffic_class, mut segment_len) = (None, 0, None);
        let mut rest = &self.control[..control_len];
        while let Some(header) = read::<libc::cmsghdr>(rest) {
            let len: usize = header.cmsg_len as _;
            let Some(data) = rest.get(size_of::<libc::cmsghdr>()..len) else {
                break;
            };
            match (header.cmsg_level, header.cmsg_type) {
                (IPPROTO_IP, libc::IP_PKTINFO) => {
                    local = read(data).map(|info: libc::in_pktinfo| LocalAddress {
                        ip: info.ipi_spec_dst.s_addr.to_ne_bytes().into(),
                        interface: info.ipi_ifindex.cast_unsigned(),
                    });
                }
                (IPPROTO_IPV6, libc::IPV6_PKTINFO) => {
                    local = read(data).map(|info: libc::in6_pktinfo| LocalAddress {
                        ip: info.ipi6_addr.s6_addr.into(),
                        interface: info.ipi6_ifindex,
                    });
                }
                (IPPROTO_IP, libc::IP_TOS) => traffic_class = data.first().map_or(0, |tos| *tos),
                (IPPROTO_IPV6, libc::IPV6_TCLASS) => {
                    traffic_class = read::<c_int>(data).unwrap_or(0) as u8;
                }
                (SOL_UDP, libc::UDP_GRO) => segment_len = read::<c_int>(data).map(|n| n as usize),
                _ => {}
            }
            let next = len.next_multiple_of(size_of::<usize>());
            rest = rest.get(next..).unwrap_or_default();
        }
        let arrival = Arrival::new(Endpoint { remote, local }, traffic_class);
        (arrival, segment_len)
    }
}

/// Sends the first messages, at most [`MAX_BATCH`], and returns how many. An
/// error is the first message's.
pub fn send<'a>(
    socket: &UdpSocket,
    addressing: Addressing,
    messages: impl IntoIterator<Item = Outgoing<'a>>,
) -> Result<usize, SendError> {
    let mut parts = ArrayVec::<(Parts, usize), MAX_BATCH>::new();
    for message in messages.into_iter().take(MAX_BATCH) {
        let mut part = Parts::new(message.bytes.as_ptr().cast_mut(), message.bytes.len());
        let control_len = part.describe(&message, addressing);
        parts.push((part, control_len));
    }
    let mut headers = ArrayVec::<_, MAX_BATCH>::new();
    for (part, control_len) in &mut parts {
        let mut header = part.header(*control_len);
        if addressing == Addressing::BySocket {
            header.msg_hdr.msg_name = std::ptr::null_mut();
        }
        headers.push(header);
    }
    // SAFETY: each header points into `parts` and at bytes borrowed for `'a`. All
    // outlive the call, and the kernel only reads them.
    unsafe { transfer(libc::SYS_sendmmsg, socket, &mut headers) }.map_err(SendError)
}

/// Makes either system call, without flags or timeout, and returns how many messages it moved.
///
/// # Safety
///
/// What `headers` point to must be valid for `call` to read or write.
#[inline]
unsafe fn transfer(
    call: c_long,
    socket: &UdpSocket,
    headers: &mut [libc::mmsghdr],
) -> Result<usize, Errno> {
    let (fd, none) = (c_long::from(socket.as_raw_fd()), 0_usize);
    // SAFETY: the caller answers for the headers' pointers, and each argument fills a register.
    let moved = unsafe { libc::syscall(call, fd, headers.as_mut_ptr(), headers.len(), none, none) };
    Ok(Errno::result(moved)? as usize)
}

/// Buffers for a batch of received messages. Pages that no datagram reaches
/// never become resident.
pub struct Receiver {
    slots: Box<[u8]>,
    received: ArrayVec<Received, MAX_BATCH>,
}

struct Received {
    /// Where in the slots it starts.
    start: usize,
    len: usize,
    segment_len: usize,
    arrival: Arrival,
}

impl Default for Receiver {
    fn default() -> Self {
        Self {
            slots: vec![0; MAX_BATCH * SLOT_LEN].into(),
            received: ArrayVec::new(),
        }
    }
}

impl Receiver {
    /// Replaces the batch with at most `limit` waiting messages.
    /// Returns their number and their bytes.
    #[inline]
    pub fn receive(&mut self, socket: &UdpSocket, limit: usize) -> io::Result<(usize, usize)> {
        self.received.clear();
        // Filled in place: `collect` would move the whole arrays, however few are used.
        let mut parts = ArrayVec::<_, MAX_BATCH>::new();
        for slot in self.slots.chunks_exact_mut(SLOT_LEN).take(limit) {
            parts.push(Parts::new(slot.as_mut_ptr(), slot.len()));
        }
        let mut headers = ArrayVec::<_, MAX_BATCH>::new();
        for part in &mut parts {
            headers.push(part.header(CONTROL_LEN));
        }
        // SAFETY: each header points into `parts` and `self.slots`, with their true
        // lengths. Both outlive the call, and nothing else uses them meanwhile.
        let filled = unsafe { transfer(libc::SYS_recvmmsg, socket, &mut headers) }?;
        for (number, (header, part)) in headers.iter().zip(&parts).take(filled).enumerate() {
            let len = header.msg_len as usize;
            let (arrival, segment_len) = part.arrival(header.msg_hdr.msg_controllen as _);
            self.received.push(Received {
                start: number * SLOT_LEN,
                len,
                segment_len: segment_len.unwrap_or(len).max(1),
                arrival,
            });
        }
        Ok((filled, self.received.iter().map(|each| each.len).sum()))
    }

    /// Keeps the messages that `keep` accepts, given their source, and their datagrams and bytes.
    pub fn retain(&mut self, mut keep: impl FnMut(SocketAddr, (usize, usize)) -> bool) {
        self.received.retain(|message| {
            let size = (message.datagrams(), message.len);
            keep(message.arrival.from.remote, size)
        });
    }

    /// Every datagram of the batch, as it was before GRO.
    #[inline]
    pub fn datagrams(&self) -> impl Iterator<Item = (&[u8], &Arrival)> {
        self.received.iter().flat_map(|message| {
            let bytes = &self.slots[message.start..][..message.len];
            (0..message.datagrams()).map(move |number| {
                let rest = &bytes[number * message.segment_len..];
                (
                    &rest[..rest.len().min(message.segment_len)],
                    &message.arrival,
                )
            })
        })
    }
}

impl Received {
    /// An empty message is one empty datagram.
    #[inline]
    fn datagrams(&self) -> usize {
        self.len.div_ceil(self.segment_len).max(1)
    }
}

/// A C type for which any bits are a value.
trait Plain: Copy {}
impl Plain for c_int {}
impl Plain for libc::cmsghdr {}
impl Plain for libc::in_pktinfo {}
impl Plain for libc::in6_pktinfo {}

fn read<T: Plain>(bytes: &[u8]) -> Option<T> {
    let bytes = bytes.get(..size_of::<T>())?;
    // SAFETY: there are enough bytes, any bits are a `T`, and the read needs no alignment.
    Some(unsafe { bytes.as_ptr().cast::<T>().read_unaligned() })
}

#[inline]
fn in_addr(ip: Ipv4Addr) -> libc::in_addr {
    libc::in_addr {
        s_addr: u32::from_ne_bytes(ip.octets()),
    }
}

#[inline]
fn in6_addr(ip: Ipv6Addr) -> libc::in6_addr {
    libc::in6_addr {
        s6_addr: ip.octets(),
    }
}
