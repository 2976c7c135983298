//! One thread of the data path. It takes each batch from read to write in its own fixed
//! buffers, and serves its own inputs before it helps with another worker's.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use super::inputs::{InputId, Source};
use super::outbound::Outbound;
use super::tun_reader::Limit;
use super::tun_writer::{self, Burst};
use super::{Datapath, MAX_QUEUES, coalescing};
use wg_engine::{DropReason, ReceiveBatch};
use wg_platform::clock;
use wg_platform::datagram::{MAX_BATCH, Receiver};
use wg_platform::poll::Poller;
use wg_platform::udp::{self, Sockets};

/// What to aim for in one `recvmmsg`: many small messages, or a few joined by GRO.
const RECEIVE_BYTES: usize = 256 << 10;
const PLAINTEXT_BYTES: usize = 384 << 10;
const PLAINTEXT_MESSAGES: usize = 1024;
/// After a sleep this long, what woke the worker is most likely one packet that
/// somebody waits for. It goes out before the worker looks for a second.
const IDLE_TIME: Duration = Duration::from_micros(500);
/// What the host makes of a burst this small can wait for the next round, which takes more.
const SMALL_BURST_BYTES: usize = 24 << 10;
/// The key of the waker in the poller. Its other keys are the numbers of inputs.
const WAKER: u64 = u64::MAX;
/// The queues, three sockets and the waker.
const MAX_KEYS: usize = MAX_QUEUES + 4;

struct Worker<'a> {
    datapath: &'a Datapath,
    number: usize,
    outbound: Outbound<'a>,
    /// The queue that was last found readable.
    last_queue: Option<usize>,
    receiver: Receiver,
    receive_limit: usize,
    decrypted: ReceiveBatch,
    /// Watches the waker and, while the link is up, the worker's own inputs.
    poller: Poller,
    /// The last sleep took [`IDLE_TIME`] or more.
    was_idle: bool,
    /// The host has lately had much to send, which may be what it forwards for us.
    is_host_sending: bool,
}

/// Serves packets until the TUN device fails.
pub fn run_worker(datapath: &Datapath, number: usize) -> io::Result<()> {
    let mut worker = Worker {
        datapath,
        number,
        outbound: Outbound::new(datapath, number),
        last_queue: None,
        receiver: Receiver::default(),
        receive_limit: MAX_BATCH,
        decrypted: ReceiveBatch::new(PLAINTEXT_BYTES, PLAINTEXT_MESSAGES),
        poller: Poller::new()?,
        was_idle: false,
        is_host_sending: false,
    };
    worker
        .poller
        .add(WAKER, datapath.worker_threads[number].waker.as_fd())?;
    // While the link is down, packets stay in the kernel's queues. Those sent
    // just after it comes up thus wait until the daemon has noticed, and are not lost.
    let usable = || datapath.sockets().filter(|_| datapath.device.is_up());
    loop {
        let sockets = usable();
        let inputs = || sockets.iter().flat_map(|s| own_inputs(datapath, s, number));
        inputs().try_for_each(|(key, fd)| worker.poller.add(key, fd))?;
        while usable().as_ref().map(Arc::as_ptr) == sockets.as_ref().map(Arc::as_ptr) {
            while !worker.round(sockets.as_deref())? {}
        }
        inputs().try_for_each(|(_, fd)| worker.poller.remove(fd))?;
    }
}

/// The descriptors that a worker waits on, each with its key.
fn own_inputs<'a>(
    datapath: &'a Datapath,
    sockets: &'a Sockets,
    owner: usize,
) -> impl Iterator<Item = (u64, BorrowedFd<'a>)> {
    let queues = datapath.tun.queues();
    InputId::owned_by(owner, datapath.workers(), queues.len()).filter_map(|input| {
        let fd = match input.source {
            Source::Tun => queues[input.index].as_fd(),
            _ => socket_of(input, sockets)?.as_fd(),
        };
        Some((input.number() as u64, fd))
    })
}

fn socket_of(input: InputId, sockets: &Sockets) -> Option<&UdpSocket> {
    match input.source {
        Source::Tun => None,
        Source::Udp(family) => sockets.get(family, input.index),
        Source::Connected => sockets.connected().filter(|_| input.index == 0),
    }
}

impl Worker<'_> {
    /// Serves one batch from each of its own inputs that has any or, failing
    /// that, one from an input with a backlog. Sleeps if there is neither.
    /// Returns whether another thread woke the worker.
    fn round(&mut self, sockets: Option<&Sockets>) -> io::Result<bool> {
        let (inputs, owner) = (&self.datapath.inputs, self.number);
        let backlog = sockets.and_then(|_| inputs.find_backlog(owner));
        inputs.set_idle(owner, backlog.is_none());
        let before = clock::instant();
        let may_sleep = backlog.is_none() && !self.outbound.holds_bulk();
        let keys = self.poller.ready::<MAX_KEYS>(may_sleep)?;
        self.was_idle = clock::instant() - before >= IDLE_TIME;
        inputs.set_idle(owner, false);

        let woken = keys.contains(&WAKER);
        if woken {
            self.datapath.worker_threads[owner].acknowledge();
        }
        let Some(sockets) = sockets else {
            self.outbound.flush();
            return Ok(woken);
        };
        let own = keys.iter().filter(|&&key| key != WAKER);
        let own = own.map(|&key| InputId::from_number(key as usize));
        let ready = own.chain(backlog.filter(|_| keys.is_empty()));
        let queues = ready.clone().filter(|it| it.source == Source::Tun);
        let limit = match self.was_idle {
            true => Limit::ONE_FRAME,
            false => self.outbound.limit_for(queues.clone().count()),
        };
        let (mut frames, mut has_more) = (0, false);
        for queue in queues {
            self.last_queue = Some(queue.index);
            let (read, is_full) = self.outbound.seal_batch(queue.index, limit)?;
            (frames, has_more) = (frames + read, has_more || is_full);
        }
        self.is_host_sending |= has_more && !self.was_idle;
        self.outbound.end_round();
        for input in ready.filter(|it| it.source != Source::Tun) {
            self.receive_batch(input, sockets)?;
            // The host answers many packets within the write that delivers them, and an idle
            // tunnel's packets tend to be of one flow.
            if let Some(queue) = self.last_queue.filter(|_| self.was_idle) {
                self.outbound.seal_batch(queue, limit)?;
                self.outbound.flush();
            }
        }
        if !has_more && self.datapath.coalescing.should_pause(frames) {
            std::thread::sleep(coalescing::PAUSE);
        }
        Ok(woken)
    }

    fn receive_batch(&mut self, input: InputId, sockets: &Sockets) -> io::Result<()> {
        let datapath = self.datapath;
        let Some(socket) = socket_of(input, sockets) else {
            datapath.report_backlog(input, false);
            return Ok(());
        };
        let limit = if self.was_idle { 1 } else { self.receive_limit };
        let (received, turn) = datapath
            .inputs
            .read(input, || self.receiver.receive(socket, limit));
        // No error of a UDP socket outlasts the call that reports it.
        let (count, bytes) = received.unwrap_or_default();
        let has_backlog = count == limit && !self.was_idle;
        datapath.report_backlog(input, has_backlog);
        if count == 0 {
            return Ok(());
        }
        datapath.coalescing.note_received();
        // What has gathered does not wait while much is decrypted.
        if bytes > SMALL_BURST_BYTES {
            self.outbound.flush();
        }
        self.receive_limit = (RECEIVE_BYTES * count / bytes.max(1)).clamp(2, MAX_BATCH);
        // A lone peer's excess is left to the kernel, which drops it for nothing.
        if has_backlog && input.source != Source::Connected && datapath.device.peer_count() > 1 {
            self.shed(input, socket);
        }

        let (device, decrypted) = (&datapath.device, &mut self.decrypted);
        let mut datagrams = self.receiver.datagrams().peekable();
        let mut burst = Burst::default();
        while datagrams.peek().is_some() {
            let mut packets = self.outbound.express.with_context(|cx| {
                // An empty batch has room for any datagram.
                while let Some((datagram, arrival)) =
                    datagrams.next_if(|(datagram, _)| decrypted.has_room_for(datagram))
                {
                    device.receive_batched(datagram, arrival, decrypted, cx);
                }
                turn.wait();
                device.accept(decrypted, cx)
            });
            while tun_writer::write_burst(datapath, &mut packets, &mut burst) {
                // What does not come back may be for a reader that shares our core.
                let written = std::mem::take(&mut burst).bytes;
                if self.outbound.catch_up(written)? < written / 2 {
                    std::thread::yield_now();
                }
            }
        }
        drop(turn);
        if burst.places > MAX_BATCH || self.is_host_sending && burst.bytes > SMALL_BURST_BYTES {
            self.is_host_sending = self.outbound.catch_up(burst.bytes)? >= burst.bytes / 2;
        }
        Ok(())
    }

    /// Drops the busiest sources' datagrams from the batch, if their socket is overloaded.
    fn shed(&mut self, input: InputId, socket: &UdpSocket) {
        let fill = udp::usage(socket).receiving;
        let mut shedder = self.datapath.shedders[input.index].lock();
        let is_overloaded = shedder.is_overloaded(fill, clock::instant());
        self.receiver.retain(|source, size| {
            let is_admitted = shedder.admits(source, size, is_overloaded);
            if !is_admitted {
                let device = &self.datapath.device;
                device.count_drops(DropReason::Overload, size.0);
            }
            is_admitted
        });
    }
}
