//! The UDP sockets that share the listen port.
//!
//! All of them carry the same mark, and no other process can join their port. Workers share
//! one [`Sockets`]; opening or closing the connected socket makes a new one.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use libc::{IPPROTO_IP, IPPROTO_IPV6, SOL_SOCKET, SOL_UDP, c_int};
use nix::sys::socket::{self, AddressFamily, SockFlag, SockType, SockaddrStorage, sockopt};

use wg_engine::Endpoint;

/// Enough for a few milliseconds at full speed, during which a worker may be descheduled.
const BUFFER_BYTES: c_int = 4 << 20;
/// The most sockets of each family that only send. Each is opened when it is first needed.
pub const LANES: usize = 64;
const LANE_BUFFER_BYTES: c_int = 2 << 20;
/// A socket that is bound to a multicast address sends from the route's address, and takes no
/// datagram from the wildcard sockets. These two are set aside for documentation.
const LANE_V4: Ipv4Addr = Ipv4Addr::new(233, 252, 0, 1);
const LANE_V6: Ipv6Addr = Ipv6Addr::new(0xff0e, 0, 0, 0, 0, 0xdb8, 0, 1);
/// A random IPv4 port may be taken on IPv6.
const RANDOM_PORT_ATTEMPTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    #[inline]
    pub fn of(address: SocketAddr) -> Self {
        if address.ip().to_canonical().is_ipv4() {
            Self::V4
        } else {
            Self::V6
        }
    }
}

/// Every socket on the listen port.
pub struct Sockets {
    /// Declared first, so that it is closed before `wildcards` is let go.
    connected: Option<Connected>,
    wildcards: Arc<Wildcards>,
    pub port: u16,
    pub gso: bool,
    pub gro: bool,
}

/// For each worker, a socket of each family that takes datagrams from anywhere.
struct Wildcards {
    v4: Vec<UdpSocket>,
    /// Empty on a host without IPv6.
    v6: Vec<UdpSocket>,
    /// By family.
    lanes: [[OnceLock<UdpSocket>; LANES]; 2],
    drops_taken: AtomicU32,
}

/// A socket for one path, whose routes the kernel remembers instead of looking them up.
struct Connected {
    socket: UdpSocket,
    local: IpAddr,
    remote: SocketAddr,
    drops_taken: AtomicU32,
}

/// The kernel's account of a socket's buffers.
pub struct Usage {
    pub receiving: Fill,
    pub sending: Fill,
    /// Wraps around. Datagrams that came joined count as one.
    drops: u32,
}

/// Bytes of a buffer, with the kernel's overhead.
#[derive(Clone, Copy)]
pub struct Fill {
    pub used: usize,
    pub size: usize,
}

impl Fill {
    #[inline]
    pub fn exceeds(self, sixteenths: usize) -> bool {
        self.used > self.size * sixteenths / 16
    }
}

impl Sockets {
    /// Port 0 picks a free one.
    pub fn bind(port: u16, mark: u32, workers: usize, offloads: bool) -> io::Result<Self> {
        let mut attempts = if port == 0 { RANDOM_PORT_ATTEMPTS } else { 1 };
        let mut sockets = loop {
            attempts -= 1;
            match Self::bind_once(port, workers) {
                Err(error) if error.kind() == io::ErrorKind::AddrInUse && attempts > 0 => {}
                result => break result?,
            }
        };
        if mark != 0 {
            sockets.set_mark(mark)?;
        }
        // A kernel that knows the option also knows the control message.
        let all_take = |option, value| {
            sockets
                .all()
                .all(|s| set(s, SOL_UDP, option, value).is_ok())
        };
        (sockets.gso, sockets.gro) = (
            offloads && all_take(libc::UDP_SEGMENT, 0),
            offloads && all_take(libc::UDP_GRO, 1),
        );
        Ok(sockets)
    }

    fn bind_once(port: u16, workers: usize) -> io::Result<Self> {
        let v4 = bind_group((Ipv4Addr::UNSPECIFIED, port).into(), workers)?;
        let port = v4[0].local_addr()?.port();
        let v6 = match bind_group((Ipv6Addr::UNSPECIFIED, port).into(), workers) {
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => Vec::new(),
            result => result?,
        };
        Ok(Self {
            connected: None,
            wildcards: Arc::new(Wildcards {
                v4,
                v6,
                lanes: [const { [const { OnceLock::new() }; LANES] }; 2],
                drops_taken: 0.into(),
            }),
            port,
            gso: false,
            gro: false,
        })
    }

    /// The same wildcard sockets, beside a new one that is connected along `path`.
    /// `None` if the path is not over IPv4: an IPv6 socket goes on sending from its
    /// address once that is deleted, without an error.
    pub fn connect(&self, path: Endpoint) -> io::Result<Option<Self>> {
        let Some(local) = path.local.map(|local| local.ip).filter(IpAddr::is_ipv4) else {
            return Ok(None);
        };
        let (remote, socket) = (path.remote, self.open_marked(Family::V4)?);
        if self.gro {
            set(&socket, SOL_UDP, libc::UDP_GRO, 1)?;
        }
        // A definite address keeps the socket out of the group, whose size decides
        // which member each sender reaches.
        self.join_port(&socket, local)?;
        socket.connect(remote)?;
        Ok(Some(Self {
            connected: Some(Connected {
                socket,
                local,
                remote,
                drops_taken: 0.into(),
            }),
            ..self.disconnected()
        }))
    }

    pub fn lane(&self, family: Family, number: usize) -> Option<&UdpSocket> {
        self.wildcards.lanes[family as usize][number].get()
    }

    /// Opens a socket that sends from the port, with a buffer of its own, and receives nothing.
    pub fn open_lane(&self, family: Family, number: usize) -> io::Result<&UdpSocket> {
        let socket = self.open_marked(family)?;
        set_buffer(
            &socket,
            libc::SO_SNDBUFFORCE,
            libc::SO_SNDBUF,
            LANE_BUFFER_BYTES,
        )?;
        set(&socket, SOL_SOCKET, libc::SO_RCVBUF, 0)?;
        match family {
            Family::V4 => self.join_port(&socket, LANE_V4.into())?,
            Family::V6 => self.join_port(&socket, LANE_V6.into())?,
        }
        // The next lane is bound to the same address.
        share_port(&socket, true)?;
        Ok(self.wildcards.lanes[family as usize][number].get_or_init(|| socket))
    }

    fn open_marked(&self, family: Family) -> io::Result<UdpSocket> {
        let socket = UdpSocket::from(open(family)?);
        let mark = socket::getsockopt(&self.wildcards.v4[0], sockopt::Mark)?;
        if mark != 0 {
            set_mark(&socket, mark)?;
        }
        Ok(socket)
    }

    /// Binds `socket` to the port. Sockets that keep the port to themselves share it for this one
    /// call, so no two threads may make it at once.
    fn join_port(&self, socket: &UdpSocket, ip: IpAddr) -> io::Result<()> {
        let address = SocketAddr::new(ip, self.port);
        let group = self.group(Family::of(address));
        let share = |shared| {
            let lone = group.first().filter(|_| group.len() == 1);
            let mut exclusive = lone.into_iter().chain(self.connected()).chain([socket]);
            exclusive.try_for_each(|socket| share_port(socket, shared))
        };
        let address = SockaddrStorage::from(address);
        let bound = share(true).and_then(|()| Ok(socket::bind(socket.as_raw_fd(), &address)?));
        share(false)?;
        bound
    }

    /// How many messages the kernel has dropped at these sockets since the last call. No two
    /// threads may make it at once.
    pub fn take_drops(&self) -> usize {
        let take =
            |now: u32, taken: &AtomicU32| now.wrapping_sub(taken.swap(now, Relaxed)) as usize;
        let wildcards = &*self.wildcards;
        let drops = wildcards
            .v4
            .iter()
            .chain(&wildcards.v6)
            .map(|it| usage(it).drops);
        let connected = self.connected.as_ref();
        take(drops.fold(0, u32::wrapping_add), &wildcards.drops_taken)
            + connected.map_or(0, |it| take(usage(&it.socket).drops, &it.drops_taken))
    }

    /// The wildcard sockets alone.
    pub fn disconnected(&self) -> Self {
        Self {
            connected: None,
            wildcards: Arc::clone(&self.wildcards),
            ..*self
        }
    }

    /// Returns once every thread has let go of these sockets, and so the port is free.
    pub fn close(self: Arc<Self>) {
        let wildcards = Arc::clone(&self.wildcards);
        drop(self);
        drop_last(wildcards);
    }

    pub fn set_mark(&self, mark: u32) -> io::Result<()> {
        self.all().try_for_each(|socket| set_mark(socket, mark))
    }

    #[inline]
    pub fn get(&self, family: Family, worker: usize) -> Option<&UdpSocket> {
        self.group(family).get(worker)
    }

    #[inline]
    pub fn connected(&self) -> Option<&UdpSocket> {
        Some(&self.connected.as_ref()?.socket)
    }

    /// The connected socket's local and remote address.
    #[inline]
    pub fn connected_path(&self) -> Option<(IpAddr, SocketAddr)> {
        let connected = self.connected.as_ref()?;
        Some((connected.local, connected.remote))
    }

    /// The connected socket, if it goes along `path`.
    #[inline]
    pub fn connected_along(&self, path: &Endpoint) -> Option<&UdpSocket> {
        let wanted = (path.local?.ip, path.remote);
        self.connected()
            .filter(|_| self.connected_path() == Some(wanted))
    }

    #[inline]
    fn group(&self, family: Family) -> &[UdpSocket] {
        match family {
            Family::V4 => &self.wildcards.v4,
            Family::V6 => &self.wildcards.v6,
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &UdpSocket> {
        let Wildcards { v4, v6, lanes, .. } = &*self.wildcards;
        let lanes = lanes.as_flattened().iter().filter_map(OnceLock::get);
        v4.iter().chain(v6).chain(self.connected()).chain(lanes)
    }
}

/// Before Linux 4.12 all of it is zero, so that no socket ever counts as full.
pub fn usage(socket: &UdpSocket) -> Usage {
    let mut words = [0_u32; libc::SK_MEMINFO_DROPS as usize + 1];
    let mut len = size_of_val(&words) as libc::socklen_t;
    let (fd, room) = (socket.as_raw_fd(), words.as_mut_ptr().cast());
    // SAFETY: the kernel writes at most `len` bytes, which is the size of `words`.
    unsafe { libc::getsockopt(fd, SOL_SOCKET, libc::SO_MEMINFO, room, &mut len) };
    let fill = |used: c_int, size: c_int| Fill {
        used: words[used as usize] as usize,
        size: words[size as usize] as usize,
    };
    Usage {
        receiving: fill(libc::SK_MEMINFO_RMEM_ALLOC, libc::SK_MEMINFO_RCVBUF),
        sending: fill(libc::SK_MEMINFO_WMEM_ALLOC, libc::SK_MEMINFO_SNDBUF),
        drops: words[libc::SK_MEMINFO_DROPS as usize],
    }
}

/// Waits until every other thread has let go of `shared`, and drops it.
pub fn drop_last<T>(shared: Arc<T>) {
    while Arc::strong_count(&shared) > 1 {
        std::thread::sleep(Duration::from_micros(200));
    }
}

/// Fails as setting `mark` on sockets made later would.
pub fn check_mark(mark: u32) -> io::Result<()> {
    if mark == 0 {
        return Ok(());
    }
    set_mark(&open(Family::V4)?, mark)
}

fn set_mark(socket: &impl AsRawFd, mark: u32) -> io::Result<()> {
    set(socket, SOL_SOCKET, libc::SO_MARK, mark.cast_signed())
}

fn share_port(socket: &impl AsRawFd, share: bool) -> io::Result<()> {
    set(socket, SOL_SOCKET, libc::SO_REUSEPORT, share.into())
}

/// The first socket allows sharing only once it is bound. It thus fails on a
/// port that is taken, even by another process that shares in the same way.
fn bind_group(mut address: SocketAddr, count: usize) -> io::Result<Vec<UdpSocket>> {
    let mut group = Vec::new();
    for number in 0..count {
        let socket = open(Family::of(address))?;
        if number > 0 {
            share_port(&socket, true)?;
        }
        socket::bind(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
        if number == 0 && count > 1 {
            share_port(&socket, true)?;
        }
        let socket = UdpSocket::from(socket);
        address.set_port(socket.local_addr()?.port());
        group.push(socket);
    }
    Ok(group)
}

fn open(family: Family) -> io::Result<OwnedFd> {
    // Don't-fragment stays clear, as in the Linux driver: a narrow path then
    // costs speed, not the tunnel.
    let (domain, level, options): (_, _, &[_]) = match family {
        Family::V4 => (
            AddressFamily::Inet,
            IPPROTO_IP,
            &[
                (libc::IP_PKTINFO, 1),
                (libc::IP_RECVTOS, 1),
                (libc::IP_MTU_DISCOVER, libc::IP_PMTUDISC_DONT),
            ],
        ),
        Family::V6 => (
            AddressFamily::Inet6,
            IPPROTO_IPV6,
            &[
                (libc::IPV6_V6ONLY, 1),
                (libc::IPV6_RECVPKTINFO, 1),
                (libc::IPV6_RECVTCLASS, 1),
            ],
        ),
    };
    let flags = SockFlag::SOCK_NONBLOCK | SockFlag::SOCK_CLOEXEC;
    let socket = socket::socket(domain, SockType::Datagram, flags, None)?;
    for &(option, value) in options {
        set(&socket, level, option, value)?;
    }
    set_buffer(&socket, libc::SO_RCVBUFFORCE, libc::SO_RCVBUF, BUFFER_BYTES)?;
    set_buffer(&socket, libc::SO_SNDBUFFORCE, libc::SO_SNDBUF, BUFFER_BYTES)?;
    Ok(socket)
}

fn set_buffer(socket: &impl AsRawFd, forced: c_int, capped: c_int, bytes: c_int) -> io::Result<()> {
    set(socket, SOL_SOCKET, forced, bytes).or_else(|_| set(socket, SOL_SOCKET, capped, bytes))
}

fn set(socket: &impl AsRawFd, level: c_int, option: c_int, value: c_int) -> io::Result<()> {
    let pointer = std::ptr::from_ref(&value).cast();
    let len = size_of::<c_int>() as libc::socklen_t;
    // SAFETY: the kernel reads `len` bytes, which is the size of `value`.
    super::check(unsafe { libc::setsockopt(socket.as_raw_fd(), level, option, pointer, len) })
        .map(drop)
}
