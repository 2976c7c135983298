//! The TUN device.
//!
//! tun-rs creates the link and opens its queues. They are then used as plain files, since
//! its batch calls copy every packet. What it cannot do is done here by hand: detach a
//! queue, take over a descriptor that has an offload header, and find the link's namespace.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use libc::{IFF_DETACH_QUEUE, IFF_MULTI_QUEUE, IFF_NO_PI, IFF_TUN, IFF_VNET_HDR, c_int};
use nix::fcntl::{FcntlArg, OFlag, fcntl};
use rustix::net::{AddressFamily, SocketFlags, SocketType};
use tun_rs::{DeviceBuilder, SyncDevice};

use super::check;
use wg_engine::offload;

const NODE: &str = "/dev/net/tun";
/// Until 6.8.5, Linux lost merged datagrams that were bound for a tunnel such as VXLAN, and some
/// releases of 6.10 refused them. No call shows the first fault, so the version must.
const SPLITS_UDP_SAFELY: (u32, u32) = (6, 11);

pub struct Tun {
    queues: Vec<File>,
    /// With several queues, writes go through a detached one. A write to an
    /// attached queue would steer that flow's answers to it, past those of its
    /// packets that still wait in another.
    detached: Option<File>,
    has_header: bool,
    offloads: bool,
    takes_merged_udp: bool,
    /// The name and MTU of a link that is out of our sight, and taken to be always up.
    fixed: Option<(String, usize)>,
}

impl Tun {
    /// Creates the link, or attaches to a persistent one of that name.
    pub fn create(name: &str, queues: usize, offloads: bool, mtu: u16) -> io::Result<Self> {
        // tun-rs would make a missing node, and leave it behind for everybody to use.
        std::fs::metadata(NODE)?;
        let mut multi_queue = queues > 1;
        let first = open_queue(name, offloads, multi_queue).or_else(|error| {
            // A persistent link must be joined in the mode that it was made in.
            if error.raw_os_error() != Some(libc::EINVAL) {
                return Err(error);
            }
            multi_queue = !multi_queue;
            open_queue(name, offloads, multi_queue)
        })?;
        // A persistent link may be ours to use, but not to change.
        if let Err(error) = first.set_mtu(mtu) {
            log::debug!("cannot set the MTU: {error}");
        }
        let name = first.name()?;
        let mut files = vec![into_file(first)];
        if queues > 1 && multi_queue {
            for _ in 0..queues {
                files.push(into_file(open_queue(&name, offloads, true)?));
            }
            // A detached file keeps its number, and what is written to it carries that number
            // through the stack. The last file's would name no queue, which RPS warns of.
            let mut request = request("", IFF_DETACH_QUEUE);
            interface_ioctl(&files[0], libc::TUNSETQUEUE, &mut request)?;
        }
        Self::adopt(files, offloads)
    }

    /// Takes over open queues of one link, which carry no packet information.
    pub fn adopt(files: Vec<File>, offloads: bool) -> io::Result<Self> {
        let (mut queues, mut detached, mut has_header) = (Vec::new(), None, false);
        for file in files {
            let (_, flags) = describe(&file)?;
            if flags & IFF_TUN == 0 {
                return Err(io::Error::other("it is a TAP device, not a TUN device"));
            }
            fcntl(&file, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
            has_header = flags & IFF_VNET_HDR != 0;
            if flags & IFF_DETACH_QUEUE == 0 {
                queues.push(file);
            } else {
                detached = Some(file);
            }
        }
        let first = queues.first().ok_or(io::ErrorKind::NotConnected)?;
        if has_header {
            let len = offload::HEADER_LEN as c_int;
            // SAFETY: the request reads one `int`, which `len` is.
            check(unsafe { libc::ioctl(first.as_raw_fd(), libc::TUNSETVNETHDRSZ, &len) })?;
        }
        let tcp = libc::TUN_F_CSUM | libc::TUN_F_TSO4 | libc::TUN_F_TSO6;
        let udp = libc::TUN_F_USO4 | libc::TUN_F_USO6;
        let offloads = offloads && has_header;
        let has_udp = offloads && set_offloads(first, tcp | udp).is_ok();
        let offloads = has_udp || offloads && set_offloads(first, tcp).is_ok();
        if !offloads {
            // A persistent link keeps its last user's offloads. Where this is
            // refused, they could not have been turned on either.
            let _ = set_offloads(first, 0);
        }
        Ok(Self {
            queues,
            detached,
            has_header,
            offloads,
            takes_merged_udp: has_udp && kernel_version() >= Some(SPLITS_UDP_SAFELY),
            fixed: None,
        })
    }

    /// Takes over a link that we cannot ask about: a device in a user's own namespace, or the
    /// two sockets of [`frames::socket_link`](super::frames::socket_link).
    pub fn adopt_fixed(
        mut files: Vec<File>,
        offloads: bool,
        name: &str,
        mtu: usize,
    ) -> io::Result<Self> {
        let fixed = Some((name.into(), mtu));
        if files.len() != 2 || !files[0].metadata()?.file_type().is_socket() {
            return Self::adopt(files, offloads).map(|tun| Self { fixed, ..tun });
        }
        Ok(Self {
            detached: files.pop(),
            queues: files,
            has_header: true,
            offloads,
            takes_merged_udp: false,
            fixed,
        })
    }

    pub fn fixed_mtu(&self) -> Option<usize> {
        self.fixed.as_ref().map(|(_, mtu)| *mtu)
    }

    #[inline]
    pub fn queues(&self) -> &[File] {
        &self.queues
    }

    /// All that [`Self::adopt`] needs to take the link over in another process.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let files = self.queues.iter().chain(&self.detached);
        files.map(AsFd::as_fd).collect()
    }

    #[inline]
    pub fn writer(&self) -> &File {
        self.detached.as_ref().unwrap_or(&self.queues[0])
    }

    /// The length of the offload header on each frame: zero if there is none.
    #[inline]
    pub fn header_len(&self) -> usize {
        if self.has_header {
            offload::HEADER_LEN
        } else {
            0
        }
    }

    pub fn has_offloads(&self) -> bool {
        self.offloads
    }

    #[inline]
    pub fn takes_merged_udp(&self) -> bool {
        self.takes_merged_udp
    }

    /// The link's present name. Fails as [`is_deleted`] once the link is gone.
    pub fn name(&self) -> io::Result<String> {
        match &self.fixed {
            Some((name, _)) => Ok(name.clone()),
            None => link_name(&self.queues[0]),
        }
    }

    /// The network namespace that the link is in now.
    pub fn namespace(&self) -> io::Result<File> {
        namespace_by(self.queues[0].as_fd(), libc::TUNGETDEVNETNS)
    }
}

/// Whether an error from the device means that its link no longer exists.
pub fn is_deleted(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EBADFD)
}

/// What to do about an error from [`Tun::create`].
pub fn cure(error: &io::Error) -> String {
    match error.raw_os_error() {
        Some(libc::ENOENT | libc::ENODEV | libc::ENXIO | libc::ENOTTY) => format!(
            "{NODE} is missing or has no driver: run `modprobe tun`, or give the container \
             `--device {NODE}`"
        ),
        Some(libc::EPERM | libc::EACCES) => format!(
            "this needs CAP_NET_ADMIN and access to {NODE}: run as root, or give the container \
             `--cap-add NET_ADMIN`"
        ),
        Some(libc::EBUSY | libc::EINVAL | libc::EEXIST) => {
            "a link of that name is in use: delete it, or choose another name".into()
        }
        _ => format!("check that {NODE} works"),
    }
}

/// The network namespace of the calling thread, found without /proc.
pub fn own_namespace() -> io::Result<File> {
    let (family, kind) = (AddressFamily::INET, SocketType::DGRAM);
    let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    namespace_by(socket.as_fd(), libc::SIOCGSKNS as libc::Ioctl)
}

fn kernel_version() -> Option<(u32, u32)> {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok()?;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

fn namespace_by(fd: BorrowedFd, request: libc::Ioctl) -> io::Result<File> {
    // SAFETY: both requests that come here take no argument.
    let namespace = check(unsafe { libc::ioctl(fd.as_raw_fd(), request, 0) })?;
    // SAFETY: both return a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(namespace) }.into())
}

fn open_queue(name: &str, offloads: bool, multi_queue: bool) -> io::Result<SyncDevice> {
    let builder = DeviceBuilder::new().name(name).inherit_enable_state();
    let builder = builder.offload(offloads).multi_queue(multi_queue);
    builder.build_sync().or_else(|_| {
        // tun-rs fails where the kernel refuses to set offloads, even to none. Any
        // other failure comes again here.
        let file = File::options().read(true).write(true).open(NODE)?;
        let flags = IFF_TUN | IFF_NO_PI | if multi_queue { IFF_MULTI_QUEUE } else { 0 };
        interface_ioctl(&file, libc::TUNSETIFF, &mut request(name, flags))?;
        // SAFETY: the descriptor is an open TUN queue without packet information, and
        // the file has given it up.
        unsafe { SyncDevice::from_fd(file.into_raw_fd()) }
    })
}

fn into_file(device: SyncDevice) -> File {
    // SAFETY: the device has given up its descriptor, so nothing else owns it.
    unsafe { File::from_raw_fd(device.into_raw_fd()) }
}

/// The name of the link that a queue belongs to.
pub fn link_name(queue: &File) -> io::Result<String> {
    Ok(describe(queue)?.0)
}

fn describe(file: &File) -> io::Result<(String, c_int)> {
    let mut answer = request("", 0);
    interface_ioctl(file, libc::TUNGETIFF, &mut answer)?;
    let name = answer.ifr_name.map(|byte| byte.to_ne_bytes()[0]);
    let name = name.split(|byte| *byte == 0).next().unwrap_or_default();
    // SAFETY: the union was zeroed, and any bits are a valid `short`.
    let flags = unsafe { answer.ifr_ifru.ifru_flags };
    Ok((String::from_utf8_lossy(name).into_owned(), flags.into()))
}

fn set_offloads(file: &File, offloads: libc::c_uint) -> io::Result<()> {
    let offloads = libc::c_ulong::from(offloads);
    // SAFETY: the request takes its argument by value.
    check(unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETOFFLOAD, offloads) }).map(drop)
}

fn request(name: &str, flags: c_int) -> libc::ifreq {
    // SAFETY: `ifreq` is integers and a raw pointer, for which zero is valid.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    let room = &mut request.ifr_name[..libc::IFNAMSIZ - 1];
    for (slot, byte) in room.iter_mut().zip(name.bytes()) {
        *slot = libc::c_char::from_ne_bytes([byte]);
    }
    request.ifr_ifru.ifru_flags = flags as libc::c_short;
    request
}

fn interface_ioctl(file: &File, code: libc::Ioctl, request: &mut libc::ifreq) -> io::Result<()> {
    // SAFETY: each request that comes here reads or writes one `ifreq`.
    check(unsafe { libc::ioctl(file.as_raw_fd(), code, std::ptr::from_mut(request)) }).map(drop)
}
