//! The threads that move packets between the TUN device, the device logic and
//! the sockets.
//!
//! ```text
//! TUN queue -> read -> segment, seal -> (turn) -> sendmmsg with GSO
//! socket -> recvmmsg with GRO -> open -> (turn) -> accept, merge -> TUN write
//!                                  \-> handshake queue -> service thread
//! ```
//!
//! One worker takes a batch all the way, in its own fixed buffers. Each queue
//! and socket has an owner that waits on it. When one has a backlog, idle
//! workers take batches from it too, and finish them in turn.
//!
//! A worker that wakes for a lone packet finds the caches cold, and pays for every
//! page that it touches. So its system calls and clock readings go through `rustix`
//! or plain `syscall`, not the C library's wrappers, which lie on many pages.

mod lane;
mod sender;
mod service;
mod tun_reader;
mod tun_writer;
mod worker;

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use nix::errno::Errno;
use nix::poll::{PollFd, PollTimeout};
use nix::sys::eventfd::{EfdFlags, EventFd};
use parking_lot::Mutex;

use crate::platform::tun::Tun;
use crate::platform::udp::{self, Sockets};
use wg_engine::{Device, Endpoint};

pub use sender::Sender;
pub use service::run_service;
pub use worker::run_worker;

/// Each worker has up to four lanes, and all lanes share one 64-bit set.
pub const MAX_WORKERS: usize = 16;

/// What the threads share.
pub struct Datapath {
    pub device: Device,
    pub tun: Tun,
    sockets: Mutex<Option<Arc<Sockets>>>,
    /// Cleared for good if the kernel refuses a merged write.
    merging: AtomicBool,
    may_connect: bool,
    lanes: lane::Lanes,
    worker_bells: Vec<Bell>,
    service_bell: Bell,
}

impl Datapath {
    pub fn new(tun: Tun, workers: usize, merging: bool, may_connect: bool) -> io::Result<Self> {
        let workers = workers.max(tun.queues().len());
        if workers > MAX_WORKERS {
            return Err(io::Error::other("the TUN device has too many queues"));
        }
        Ok(Self {
            device: Device::new(),
            sockets: Mutex::default(),
            merging: AtomicBool::new(merging && tun.has_offloads()),
            may_connect,
            lanes: lane::Lanes::new(workers),
            worker_bells: (0..workers)
                .map(|_| Bell::new())
                .collect::<Result<_, _>>()?,
            service_bell: Bell::new()?,
            tun,
        })
    }

    pub fn workers(&self) -> usize {
        self.worker_bells.len()
    }

    pub fn is_merging(&self) -> bool {
        self.merging.load(Relaxed)
    }

    /// The sockets, for one batch, or for a worker until its bell rings, and no longer.
    pub fn sockets(&self) -> Option<Arc<Sockets>> {
        self.sockets.lock().clone()
    }

    /// Returns once the old sockets are closed, so their port is free.
    pub fn replace_sockets(&self, sockets: Option<Sockets>) {
        if let Some(sockets) = &sockets {
            self.device.set_listen_port(sockets.port);
        }
        let old = std::mem::replace(&mut *self.sockets.lock(), sockets.map(Arc::new));
        self.wake_workers();
        if let Some(old) = old {
            old.close();
        }
    }

    /// Marks the sockets or, without any, fails as marking later ones would.
    pub fn set_mark(&self, mark: u32) -> io::Result<()> {
        // Held throughout, or a socket that is being connected could keep the old mark.
        match &*self.sockets.lock() {
            Some(sockets) => sockets.set_mark(mark),
            None => udp::check_mark(mark),
        }
    }

    /// Renews the route of the connected socket if `path` has it, or else gives it to
    /// `path` if `may_dedicate`. Failing that, the wildcard sockets serve the path.
    fn connect(&self, path: Endpoint, may_dedicate: bool) -> io::Result<()> {
        let mut slot = self.sockets.lock();
        let Some(sockets) = slot.as_deref().filter(|_| self.may_connect) else {
            return Ok(());
        };
        if let Some(socket) = sockets.connected_along(&path) {
            // The kernel keeps a remembered route when only its gateway has failed.
            socket.connect(path.remote)?;
        } else if may_dedicate && let Some(sockets) = sockets.connect(path)? {
            *slot = Some(Arc::new(sockets));
            self.wake_workers();
        }
        Ok(())
    }

    /// Returns once there is no connected socket.
    pub fn disconnect(&self) {
        let mut slot = self.sockets.lock();
        if let Some(old) = slot.take_if(|sockets| sockets.connected().is_some()) {
            *slot = Some(Arc::new(old.disconnected()));
            drop(slot);
            self.wake_workers();
            udp::drop_last(old);
        }
    }

    /// Whether every worker and the service thread come round their loops in time.
    pub fn is_responsive(&self, patience: Duration) -> bool {
        let deadline = std::time::Instant::now() + patience;
        let mut bells = self.worker_bells.iter().chain([&self.service_bell]);
        bells.all(|bell| {
            let answers = bell.1.load(Relaxed);
            bell.ring();
            while bell.1.load(Relaxed) == answers && std::time::Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            bell.1.load(Relaxed) != answers
        })
    }

    /// Makes the workers look again at the sockets and the link's state.
    pub fn wake_workers(&self) {
        self.worker_bells.iter().for_each(Bell::ring);
    }
}

/// Wakes a thread that waits on it, and counts how often it has answered.
pub struct Bell(EventFd, AtomicUsize);

impl Bell {
    pub fn new() -> io::Result<Self> {
        let flags = EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK;
        Ok(Self(EventFd::from_flags(flags)?, AtomicUsize::new(0)))
    }

    pub fn ring(&self) {
        // Fails only when the count is full, and then the bell is ringing.
        let _ = self.0.write(1);
    }

    fn silence(&self) {
        // Fails only when the bell is silent.
        let _ = self.0.read();
        self.1.fetch_add(1, Relaxed);
    }
}

impl std::os::fd::AsFd for Bell {
    fn as_fd(&self) -> std::os::fd::BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub fn readable(fd: &impl std::os::fd::AsFd) -> PollFd<'_> {
    PollFd::new(fd.as_fd(), nix::poll::PollFlags::POLLIN)
}

/// Waits for one of `fds`. An interruption counts as a wake-up.
pub fn wait(fds: &mut [PollFd], timeout: PollTimeout) -> io::Result<()> {
    match nix::poll::poll(fds, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(()),
        Err(errno) => Err(errno.into()),
    }
}

/// Whether [`wait`] found something to read, an error included.
pub fn is_ready(fd: &PollFd) -> bool {
    fd.any() != Some(false)
}
