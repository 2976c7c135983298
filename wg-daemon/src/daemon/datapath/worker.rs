//! One thread of the data path. It takes each batch from read to write in its own fixed
//! buffers, and serves its own inputs before it helps with another worker's.

use std::io;
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use super::inputs::{InputId, SOURCES, Source};
use super::tun_reader::{self, TunReader};
use super::{Datapath, Sender, tun_writer};
use crate::platform::clock;
use crate::platform::datagram::{MAX_BATCH, Receiver};
use crate::platform::poll::Poller;
use crate::platform::udp::Sockets;
use wg_engine::{DropReason, ReceiveBatch};

/// What to aim for in one `recvmmsg`: many small messages, or a few joined by GRO.
const RECEIVE_BYTES: usize = 256 << 10;
const PLAINTEXT_BYTES: usize = 384 << 10;
const PLAINTEXT_MESSAGES: usize = 1024;
/// After a sleep this long, what woke the worker is most likely one packet that
/// somebody waits for. It goes out before the worker looks for a second.
const IDLE_TIME: Duration = Duration::from_micros(500);
/// The key of the waker in the poller. Its other keys are indices of [`SOURCES`].
const WAKER: u64 = SOURCES.len() as u64;

struct Worker<'a> {
    datapath: &'a Datapath,
    number: usize,
    reader: TunReader,
    sender: Sender<'a>,
    receiver: Receiver,
    receive_limit: usize,
    decrypted: ReceiveBatch,
    /// Watches the waker and, while the link is up, the worker's own inputs.
    poller: Poller,
    /// The last sleep took [`IDLE_TIME`] or more.
    was_idle: bool,
}

/// Serves packets until the TUN device fails.
pub fn run_worker(datapath: &Datapath, number: usize) -> io::Result<()> {
    let mut worker = Worker {
        datapath,
        number,
        reader: TunReader::new(datapath.tun.header_len(), datapath.workers()),
        sender: Sender::new(datapath, number),
        receiver: Receiver::new(),
        receive_limit: MAX_BATCH,
        decrypted: ReceiveBatch::new(PLAINTEXT_BYTES, PLAINTEXT_MESSAGES),
        poller: Poller::new()?,
        was_idle: false,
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

/// The descriptors that a worker waits on, each with its index in [`SOURCES`].
fn own_inputs<'a>(
    datapath: &'a Datapath,
    sockets: &'a Sockets,
    owner: usize,
) -> impl Iterator<Item = (u64, BorrowedFd<'a>)> {
    (0..)
        .zip(SOURCES)
        .filter_map(move |(key, source)| match source {
            Source::Tun => Some((key, datapath.tun.queues().get(owner)?.as_fd())),
            _ => Some((key, socket_of(InputId { owner, source }, sockets)?.as_fd())),
        })
}

fn socket_of(input: InputId, sockets: &Sockets) -> Option<&UdpSocket> {
    match input.source {
        Source::Tun => None,
        Source::Udp(family) => sockets.get(family, input.owner),
        Source::Connected => sockets.connected().filter(|_| input.owner == 0),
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
        let keys = self
            .poller
            .ready::<{ SOURCES.len() + 1 }>(backlog.is_none())?;
        self.was_idle = clock::instant() - before >= IDLE_TIME;
        inputs.set_idle(owner, false);

        let woken = keys.contains(&WAKER);
        if woken {
            self.datapath.worker_threads[owner].acknowledge();
        }
        let Some(sockets) = sockets else {
            return Ok(woken);
        };
        let sources = keys.iter().filter_map(|&key| SOURCES.get(key as usize));
        let own = sources.map(|&source| InputId { owner, source });
        for input in own.chain(backlog.filter(|_| keys.is_empty())) {
            match input.source {
                Source::Tun => self.send_batch(input)?,
                Source::Udp(_) | Source::Connected => {
                    self.receive_batch(input, sockets);
                    // The host answers many packets within the write that delivers them.
                    if self.was_idle && self.datapath.tun.queues().len() > owner {
                        self.send_batch(InputId {
                            owner,
                            source: Source::Tun,
                        })?;
                    }
                }
            }
        }
        Ok(woken)
    }

    fn send_batch(&mut self, input: InputId) -> io::Result<()> {
        let Datapath {
            device,
            tun,
            inputs,
            ..
        } = self.datapath;
        let limit = if self.was_idle {
            1
        } else {
            tun_reader::MAX_FRAMES
        };
        let queue = &tun.queues()[input.owner];
        let (full, turn) = inputs.read(input, || self.reader.read(queue, limit));
        self.report_backlog(input, full?);
        self.sender.turn = Some(turn);
        self.sender.with_context(|cx| {
            self.reader.for_each(|frame| match frame {
                // The device counts what it drops.
                Some(frame) => _ = device.send_frame(frame, cx),
                None => device.count_drops(DropReason::BadPacket, 1),
            });
        });
        self.sender.turn = None;
        Ok(())
    }

    fn receive_batch(&mut self, input: InputId, sockets: &Sockets) {
        let datapath = self.datapath;
        let Some(socket) = socket_of(input, sockets) else {
            return self.report_backlog(input, false);
        };
        let limit = if self.was_idle { 1 } else { self.receive_limit };
        let (received, turn) = datapath
            .inputs
            .read(input, || self.receiver.receive(socket, limit));
        // No error of a UDP socket outlasts the call that reports it.
        let (count, bytes) = received.unwrap_or_default();
        self.report_backlog(input, count == limit);
        if count == 0 {
            return;
        }
        self.receive_limit = (RECEIVE_BYTES * count / bytes.max(1)).clamp(2, MAX_BATCH);

        let (device, decrypted) = (&datapath.device, &mut self.decrypted);
        self.sender.with_context(|cx| {
            let deliver = |decrypted: &mut ReceiveBatch, cx: &mut _| {
                turn.wait();
                tun_writer::write_all(datapath, device.accept(decrypted, cx));
            };
            self.receiver.for_each(|datagram, arrival| {
                if !decrypted.has_room_for(datagram) {
                    deliver(decrypted, cx);
                }
                device.receive_batched(datagram, arrival, decrypted, cx);
            });
            deliver(decrypted, cx);
        });
    }

    fn report_backlog(&self, input: InputId, batch_was_full: bool) {
        let backlog = batch_was_full && !self.was_idle;
        if let Some(helper) = self.datapath.inputs.set_backlog(input, backlog) {
            self.datapath.worker_threads[helper].wake();
        }
    }
}
