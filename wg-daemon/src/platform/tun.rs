//! The TUN device.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use libc::{IFF_DETACH_QUEUE, IFF_MULTI_QUEUE, IFF_NO_PI, IFF_TUN, IFF_VNET_HDR, c_int};
use nix::fcntl::{FcntlArg, OFlag, fcntl};

use super::check;
use wg_engine::offload;

pub const NODE: &str = "/dev/net/tun";

pub struct Tun {
    queues: Vec<File>,
    /// With several queues, writes go through a detached one. A write to an
    /// attached queue would steer that flow's answers to it, past those of its
    /// packets that still wait in another.
    detached: Option<File>,
    has_header: bool,
    offloads: bool,
}

impl Tun {
    /// Creates the link, or attaches to a persistent one of that name.
    pub fn create(name: &str, queues: usize, offloads: bool) -> io::Result<Self> {
        let mut flags = IFF_TUN | IFF_NO_PI;
        flags |= if offloads { IFF_VNET_HDR } else { 0 };
        flags |= if queues > 1 { IFF_MULTI_QUEUE } else { 0 };
        let first = attach(name, flags).or_else(|error| {
            // A persistent link must be joined in the mode that it was made in.
            if error.raw_os_error() != Some(libc::EINVAL) {
                return Err(error);
            }
            flags ^= IFF_MULTI_QUEUE;
            attach(name, flags)
        })?;
        let (name, _) = describe(&first)?;
        let mut files = vec![first];
        if queues > 1 && flags & IFF_MULTI_QUEUE != 0 {
            for _ in 0..queues {
                files.push(attach(&name, flags)?);
            }
            let mut request = request("", IFF_DETACH_QUEUE);
            interface_ioctl(&files[queues], libc::TUNSETQUEUE, &mut request)?;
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
        let offloads = offloads
            && has_header
            && (set_offloads(first, tcp | udp).is_ok() || set_offloads(first, tcp).is_ok());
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
        })
    }

    pub fn queues(&self) -> &[File] {
        &self.queues
    }

    /// All that [`Self::adopt`] needs to take the link over in another process.
    pub fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        let files = self.queues.iter().chain(&self.detached);
        files.map(AsFd::as_fd).collect()
    }

    pub fn writer(&self) -> &File {
        self.detached.as_ref().unwrap_or(&self.queues[0])
    }

    /// The length of the offload header on each frame: zero if there is none.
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

    /// The link's present name. Fails as [`is_deleted`] once the link is gone.
    pub fn name(&self) -> io::Result<String> {
        link_name(&self.queues[0])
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

/// The network namespace that `socket` was made in.
pub fn socket_namespace(socket: BorrowedFd) -> io::Result<File> {
    namespace_by(socket, libc::SIOCGSKNS as libc::Ioctl)
}

fn namespace_by(fd: BorrowedFd, request: libc::Ioctl) -> io::Result<File> {
    // SAFETY: both requests that come here take no argument.
    let namespace = check(unsafe { libc::ioctl(fd.as_raw_fd(), request, 0) })?;
    // SAFETY: both return a new descriptor, which nothing else owns.
    Ok(unsafe { OwnedFd::from_raw_fd(namespace) }.into())
}

fn attach(name: &str, flags: c_int) -> io::Result<File> {
    let file = File::options().read(true).write(true).open(NODE)?;
    interface_ioctl(&file, libc::TUNSETIFF, &mut request(name, flags))?;
    Ok(file)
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
