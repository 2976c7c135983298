//! One thread of the data path.

use std::io;
use std::mem::MaybeUninit;
use std::net::UdpSocket;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::io::Errno;
use rustix::time::Timespec;

use super::lane::{LaneId, SOURCES, Source};
use super::tun_reader::{self, TunReader};
use super::{Datapath, Sender, tun_writer};
use crate::platform::clock;
use crate::platform::datagram::{MAX_BATCH, Receiver};
use crate::platform::udp::Sockets;
use wg_engine::{DropReason, Inbound};

/// What to aim for in one `recvmmsg`: many small messages, or a few joined by GRO.
const RECEIVE_BYTES: usize = 256 << 10;
const PLAINTEXT_BYTES: usize = 384 << 10;
const PLAINTEXT_MESSAGES: usize = 1024;
/// After a sleep this long, what woke the worker is most likely one packet that
/// somebody waits for. It goes out before the worker looks for a second.
const LULL: Duration = Duration::from_micros(500);
/// Stands for the bell among the events, which otherwise index [`SOURCES`].
const BELL: u64 = SOURCES.len() as u64;

struct Worker<'a> {
    datapath: &'a Datapath,
    number: usize,
    reader: TunReader,
    sender: Sender<'a>,
    receiver: Receiver,
    receive_limit: usize,
    inbound: Inbound,
    /// Watches the bell and, while the link is up, the worker's own lanes.
    epoll: OwnedFd,
    after_lull: bool,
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
        inbound: Inbound::new(PLAINTEXT_BYTES, PLAINTEXT_MESSAGES),
        epoll: epoll::create(CreateFlags::CLOEXEC)?,
        after_lull: false,
    };
    worker.watch(BELL, datapath.worker_bells[number].as_fd())?;
    // While the link is down, packets stay in the kernel's queues. Those sent
    // just after it comes up thus wait for the news instead of being lost.
    let usable = || datapath.sockets().filter(|_| datapath.device.is_up());
    loop {
        let sockets = usable();
        let lanes = || sockets.iter().flat_map(|s| own_lanes(datapath, s, number));
        lanes().try_for_each(|(key, fd)| worker.watch(key, fd))?;
        while usable().as_ref().map(Arc::as_ptr) == sockets.as_ref().map(Arc::as_ptr) {
            while !worker.round(sockets.as_deref())? {}
        }
        lanes().try_for_each(|(_, fd)| epoll::delete(&worker.epoll, fd))?;
    }
}

/// The descriptors that a worker waits on, each with its index in [`SOURCES`].
fn own_lanes<'a>(
    datapath: &'a Datapath,
    sockets: &'a Sockets,
    owner: usize,
) -> impl Iterator<Item = (u64, BorrowedFd<'a>)> {
    (0..)
        .zip(SOURCES)
        .filter_map(move |(key, source)| match source {
            Source::Tun => Some((key, datapath.tun.queues().get(owner)?.as_fd())),
            _ => Some((key, socket_of(LaneId { owner, source }, sockets)?.as_fd())),
        })
}

fn socket_of(lane: LaneId, sockets: &Sockets) -> Option<&UdpSocket> {
    match lane.source {
        Source::Tun => None,
        Source::Udp(family) => sockets.get(family, lane.owner),
        Source::Connected => sockets.connected().filter(|_| lane.owner == 0),
    }
}

impl Worker<'_> {
    fn watch(&self, key: u64, fd: BorrowedFd) -> Result<(), Errno> {
        epoll::add(&self.epoll, fd, EventData::new_u64(key), EventFlags::IN)
    }

    /// Serves one batch from each of its own lanes that has any or, failing
    /// that, one from a lane with a backlog. Sleeps if there is neither.
    /// Returns whether the bell rang.
    fn round(&mut self, sockets: Option<&Sockets>) -> io::Result<bool> {
        let (lanes, owner) = (&self.datapath.lanes, self.number);
        let backlog = sockets.and_then(|_| lanes.find_backlog(owner));
        lanes.set_idle(owner, backlog.is_none());
        let timeout = backlog.map(|_| Timespec::default());
        let mut room = [MaybeUninit::uninit(); SOURCES.len() + 1];
        let before = clock::instant();
        let events: &[_] = match epoll::wait(&self.epoll, &mut room, timeout.as_ref()) {
            Err(Errno::INTR) => &[],
            result => result?.0,
        };
        self.after_lull = clock::instant() - before >= LULL;
        lanes.set_idle(owner, false);

        let keys = || events.iter().map(|event| event.data.u64());
        let rang = keys().any(|key| key == BELL);
        if rang {
            self.datapath.worker_bells[owner].silence();
        }
        let Some(sockets) = sockets else {
            return Ok(rang);
        };
        let sources = keys().filter_map(|key| SOURCES.get(key as usize));
        let own = sources.map(|&source| LaneId { owner, source });
        for lane in own.chain(backlog.filter(|_| events.is_empty())) {
            match lane.source {
                Source::Tun => self.send_batch(lane)?,
                Source::Udp(_) | Source::Connected => {
                    self.receive_batch(lane, sockets);
                    // The host answers many packets within the write that delivers them.
                    if self.after_lull && self.datapath.tun.queues().len() > owner {
                        self.send_batch(LaneId {
                            owner,
                            source: Source::Tun,
                        })?;
                    }
                }
            }
        }
        Ok(rang)
    }

    fn send_batch(&mut self, lane: LaneId) -> io::Result<()> {
        let Datapath {
            device, tun, lanes, ..
        } = self.datapath;
        let limit = if self.after_lull {
            1
        } else {
            tun_reader::MAX_FRAMES
        };
        let queue = &tun.queues()[lane.owner];
        let (full, turn) = lanes.read(lane, || self.reader.read(queue, limit));
        self.report_backlog(lane, full?);
        self.sender.turn = Some(turn);
        self.sender.with_context(|cx| {
            self.reader.for_each(|frame| match frame {
                Some(frame) => device.send(frame, cx),
                None => device.count_drops(DropReason::BadPacket, 1),
            });
        });
        self.sender.turn = None;
        Ok(())
    }

    fn receive_batch(&mut self, lane: LaneId, sockets: &Sockets) {
        let datapath = self.datapath;
        let Some(socket) = socket_of(lane, sockets) else {
            return self.report_backlog(lane, false);
        };
        let limit = if self.after_lull {
            1
        } else {
            self.receive_limit
        };
        let (received, turn) = datapath
            .lanes
            .read(lane, || self.receiver.receive(socket, limit));
        // No error of a UDP socket outlasts the call that reports it.
        let (count, bytes) = received.unwrap_or_default();
        self.report_backlog(lane, count == limit);
        if count == 0 {
            return;
        }
        self.receive_limit = (RECEIVE_BYTES * count / bytes.max(1)).clamp(2, MAX_BATCH);

        let (device, inbound) = (&datapath.device, &mut self.inbound);
        self.sender.with_context(|cx| {
            let deliver = |inbound: &mut Inbound, cx: &mut _| {
                turn.wait();
                tun_writer::write_all(datapath, device.accept(inbound, cx));
            };
            self.receiver.for_each(|datagram, arrival| {
                if !inbound.has_room_for(datagram) {
                    deliver(inbound, cx);
                }
                device.receive(datagram, arrival, inbound, cx);
            });
            deliver(inbound, cx);
        });
    }

    fn report_backlog(&self, lane: LaneId, batch_was_full: bool) {
        let backlog = batch_was_full && !self.after_lull;
        if let Some(helper) = self.datapath.lanes.set_backlog(lane, backlog) {
            self.datapath.worker_bells[helper].ring();
        }
    }
}
