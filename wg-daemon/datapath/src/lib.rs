//! The threads that move packets between the TUN device, the engine and
//! the sockets.
//!
//! ```text
//! TUN queue -> read -> segment, seal -> (turn) -> sendmmsg with GSO
//! socket -> recvmmsg with GRO -> shed -> open -> (turn) -> accept, merge -> TUN write
//!                                          \-> handshake queue -> service thread
//! ```
//!
//! One worker takes a batch all the way, in its own fixed buffers. Each queue
//! and socket has an owner that waits on it. When one has a backlog, idle
//! workers take batches from it too, and finish them in turn.
//!
//! A worker allocates nothing. Packets from one queue or socket leave in the order in which they
//! came. A packet that has been decrypted is not dropped for want of time: the worker sends on
//! what the host forwards before it reads more.
//!
//! This is a crate so that it is compiled for speed, where the rest of the daemon is compiled for
//! size. It serves wg-daemon alone, and may change at any time.

#![allow(missing_docs)]
#![doc(hidden)]

mod coalescing;
mod inputs;
mod lanes;
mod outbound;
mod sender;
mod service;
mod shedding;
mod tun_reader;
mod tun_writer;
mod worker;

use std::io;
use std::net::UdpSocket;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use parking_lot::Mutex;

use wg_engine::{Device, DropReason, Endpoint};
use wg_platform::datagram::{MAX_BATCH, Receiver};
use wg_platform::poll::Waker;
use wg_platform::tun::Tun;
use wg_platform::udp::{self, Family, Sockets};

pub use sender::Sender;
pub use service::run_service;
pub use worker::run_worker;

/// All inputs share one 64-bit set: the TUN queues, and up to three sockets for each worker.
pub const MAX_WORKERS: usize = 16;
const MAX_QUEUES: usize = 16;
/// This is more than a socket holds. A flood could keep it from ever being empty.
const MAX_WAITING_BATCHES: usize = 2048;

/// How many TUN queues to open: the same number for each worker, and eight or more. The kernel
/// hashes flows over them, so a sparse flow seldom has to wait in a bulk one's.
pub fn queues_for(workers: usize) -> usize {
    8_usize.next_multiple_of(workers)
}

/// What the threads share.
pub struct Datapath {
    pub device: Device,
    pub tun: Tun,
    sockets: Mutex<Option<Arc<Sockets>>>,
    /// Cleared for good if the kernel refuses a merged write.
    merging: AtomicBool,
    /// Lowered for good if the kernel refuses a GSO message of this many datagrams.
    gso_segments: AtomicUsize,
    may_connect: bool,
    inputs: inputs::Inputs,
    lanes: lanes::Lanes,
    coalescing: coalescing::Coalescing,
    /// One for each worker's sockets.
    shedders: Vec<Mutex<shedding::Shedder>>,
    worker_threads: Vec<ThreadHandle>,
    service_thread: ThreadHandle,
}

impl Datapath {
    pub fn new(tun: Tun, workers: usize, merging: bool, may_connect: bool) -> io::Result<Self> {
        if tun.queues().len() > MAX_QUEUES {
            return Err(io::Error::other("the TUN device has too many queues"));
        }
        Ok(Self {
            device: Device::new(),
            sockets: Mutex::default(),
            merging: AtomicBool::new(merging && tun.has_offloads()),
            may_connect,
            gso_segments: sender::MAX_GSO_SEGMENTS.into(),
            inputs: inputs::Inputs::new(workers.max(tun.queues().len())),
            lanes: lanes::Lanes::new(),
            coalescing: coalescing::Coalescing::default(),
            shedders: (0..workers)
                .map(|_| shedding::Shedder::new().into())
                .collect(),
            worker_threads: (0..workers)
                .map(|_| ThreadHandle::new())
                .collect::<Result<_, _>>()?,
            service_thread: ThreadHandle::new()?,
            tun,
        })
    }

    pub fn workers(&self) -> usize {
        self.worker_threads.len()
    }

    pub fn is_merging(&self) -> bool {
        self.merging.load(Relaxed)
    }

    /// The current sockets. Keep them only for one batch or, in a worker, until it is woken:
    /// closing them waits for every holder.
    pub fn sockets(&self) -> Option<Arc<Sockets>> {
        self.sockets.lock().clone()
    }

    /// Returns once the old sockets are closed, so their port is free.
    pub fn replace_sockets(&self, sockets: Option<Sockets>) {
        if let Some(sockets) = &sockets {
            self.device.set_listen_port(sockets.port);
        }
        self.count_socket_drops();
        let old = std::mem::replace(&mut *self.sockets.lock(), sockets.map(Arc::new));
        self.wake_workers();
        if let Some(old) = old {
            self.discard_waiting(old.all());
            old.close();
        }
    }

    /// Marks the sockets or, without any, fails as marking later ones would.
    pub fn set_mark(&self, mark: u32) -> io::Result<()> {
        // The lock is held throughout, or a socket that is being connected could keep the old mark.
        match &*self.sockets.lock() {
            Some(sockets) => sockets.set_mark(mark),
            None => udp::check_mark(mark),
        }
    }

    /// Renews the connected socket's route if it goes along `path`. Otherwise connects one
    /// along `path`, but only if the device `is_idle`, so that no packet is overtaken.
    fn connect(&self, path: Endpoint, is_idle: bool) -> io::Result<()> {
        let mut slot = self.sockets.lock();
        let Some(sockets) = slot.as_deref().filter(|_| self.may_connect) else {
            return Ok(());
        };
        if let Some(socket) = sockets.connected_along(&path) {
            // The kernel keeps a remembered route when only its gateway has failed.
            socket.connect(path.remote)?;
        } else if is_idle && let Some(new) = sockets.connect(path)? {
            self.take_drops_of(sockets);
            *slot = Some(Arc::new(new));
            self.wake_workers();
        }
        Ok(())
    }

    /// Returns once there is no connected socket.
    pub fn disconnect(&self) {
        let mut slot = self.sockets.lock();
        if let Some(old) = slot.take_if(|sockets| sockets.connected().is_some()) {
            self.take_drops_of(&old);
            *slot = Some(Arc::new(old.disconnected()));
            drop(slot);
            self.wake_workers();
            self.discard_waiting(old.connected().into_iter());
            udp::drop_last(old);
        }
    }

    /// Counts what is lost with sockets that are about to close.
    fn discard_waiting<'a>(&self, sockets: impl Iterator<Item = &'a UdpSocket>) {
        let mut receiver = Receiver::default();
        for socket in sockets {
            for _ in 0..MAX_WAITING_BATCHES {
                // Any other error is about an earlier send, and hides no datagram for long.
                let received = receiver.receive(socket, MAX_BATCH);
                if received.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
                    break;
                }
                let datagrams = receiver.datagrams().count();
                self.device.count_drops(DropReason::SocketFull, datagrams);
            }
        }
    }

    /// Gives a lane of `sockets`, which it opens if need be and if they are still the current ones.
    fn open_lane<'a>(
        &self,
        sockets: &'a Sockets,
        family: Family,
        number: usize,
    ) -> Option<&'a UdpSocket> {
        sockets.lane(family, number).or_else(|| {
            // The lock is held throughout, or the lane could keep an old mark.
            let slot = self.sockets.lock();
            slot.as_deref().filter(|it| std::ptr::eq(*it, sockets))?;
            sockets.open_lane(family, number).ok()
        })
    }

    /// Brings the device's count of what its sockets have dropped up to date.
    pub fn count_socket_drops(&self) {
        if let Some(sockets) = &*self.sockets.lock() {
            self.take_drops_of(sockets);
        }
    }

    /// The caller holds the lock of the sockets.
    fn take_drops_of(&self, sockets: &Sockets) {
        let drops = sockets.take_drops();
        self.device.count_drops(DropReason::SocketFull, drops);
    }

    /// Notes whether an input has more waiting, and if so wakes an idle worker to help.
    fn report_backlog(&self, input: inputs::InputId, backlog: bool) {
        if let Some(helper) = self.inputs.set_backlog(input, backlog) {
            self.worker_threads[helper].wake();
        }
    }

    /// Whether every worker and the service thread come round their loops in time.
    pub fn is_responsive(&self, patience: Duration) -> bool {
        let deadline = std::time::Instant::now() + patience;
        let mut threads = self.worker_threads.iter().chain([&self.service_thread]);
        threads.all(|thread| {
            let before = thread.wakeups.load(Relaxed);
            thread.wake();
            while thread.wakeups.load(Relaxed) == before && std::time::Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(1));
            }
            thread.wakeups.load(Relaxed) != before
        })
    }

    /// Makes the workers look again at the sockets and the link's state.
    pub fn wake_workers(&self) {
        self.worker_threads.iter().for_each(ThreadHandle::wake);
    }
}

/// What other threads hold of a worker or of the service thread.
struct ThreadHandle {
    waker: Waker,
    /// How often the thread has woken, by which a health check sees that it runs.
    wakeups: AtomicUsize,
}

impl ThreadHandle {
    fn new() -> io::Result<Self> {
        Ok(Self {
            waker: Waker::new()?,
            wakeups: AtomicUsize::new(0),
        })
    }

    fn wake(&self) {
        self.waker.wake();
    }

    /// The thread calls this before it looks for what it was woken for.
    fn acknowledge(&self) {
        self.waker.reset();
        self.wakeups.fetch_add(1, Relaxed);
    }
}
