//! Keeps datagrams that cannot leave the host from costing other peers theirs.
//!
//! A datagram is charged to its socket until the network card has taken it. Behind a slow link,
//! or an address that does not answer, one peer's would fill a socket that all share. So while a
//! shared socket is crowded, each destination sends by a *lane*: a socket on the same port that
//! it has to itself. A lane that is found empty is taken back. Only those whose datagrams are
//! really held up therefore keep one, and a full lane drops only its owner's packets.

use std::net::{SocketAddr, UdpSocket};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::Datapath;
use wg_platform::udp::{self, Family, LANES, Sockets};

/// The sixteenths of its buffer at which a shared socket is crowded, and a lane is full. The
/// rest of a lane takes the batch that is being sealed, and handshakes.
const CROWDED: usize = 2;
const FULL: usize = 14;
/// The lanes that one sweep looks at, each with a system call.
const SWEEP: usize = 2;

pub struct Lanes {
    table: Mutex<Table>,
    any_taken: AtomicBool,
}

struct Table {
    owners: [Option<SocketAddr>; LANES],
    /// Where the last sweep ended.
    swept: usize,
}

/// What one thread knows of the shared sockets that it sends by.
#[derive(Default)]
pub struct Crowding {
    is_crowded: bool,
    /// The bytes that may be sent before the next look.
    credit: usize,
}

impl Lanes {
    pub fn new() -> Self {
        let (owners, swept) = ([None; LANES], 0);
        Self {
            table: Mutex::new(Table { owners, swept }),
            any_taken: false.into(),
        }
    }

    /// Takes back the next few lanes, if they are empty.
    fn sweep(&self, table: &mut Table, sockets: &Sockets) {
        let mut looks = 0;
        for _ in 0..LANES {
            table.swept = (table.swept + 1) % LANES;
            let Some(owner) = table.owners[table.swept] else {
                continue;
            };
            let lane = sockets.lane(Family::of(owner), table.swept);
            if lane.is_none_or(|lane| udp::usage(lane).sending.used == 0) {
                table.owners[table.swept] = None;
            }
            looks += 1;
            if looks == SWEEP {
                break;
            }
        }
        let any_taken = table.owners.iter().any(Option::is_some);
        self.any_taken.store(any_taken, Relaxed);
    }
}

impl Table {
    fn lane_of<'a>(&self, remote: SocketAddr, sockets: &'a Sockets) -> Option<&'a UdpSocket> {
        let number = self.owners.iter().position(|it| *it == Some(remote))?;
        sockets.lane(Family::of(remote), number)
    }
}

impl Crowding {
    /// Whether [`Self::lane`] can give anything.
    #[inline]
    pub fn needs_lanes(&self, datapath: &Datapath) -> bool {
        self.is_crowded || datapath.lanes.any_taken.load(Relaxed)
    }

    /// The lane to send to `remote` by, at once. With none, the shared sockets serve.
    pub fn lane<'a>(
        &self,
        datapath: &Datapath,
        sockets: &'a Sockets,
        remote: SocketAddr,
    ) -> Option<&'a UdpSocket> {
        let lanes = &datapath.lanes;
        let mut table = lanes.table.lock();
        let own = table.lane_of(remote, sockets);
        if own.is_some() || !self.is_crowded {
            return own;
        }
        lanes.sweep(&mut table, sockets);
        let number = table.owners.iter().position(Option::is_none)?;
        let lane = datapath.open_lane(sockets, Family::of(remote), number)?;
        table.owners[number] = Some(remote);
        lanes.any_taken.store(true, Relaxed);
        Some(lane)
    }

    /// Notes that `cost` bytes of buffer have been taken, and now and then looks at the sockets.
    #[inline]
    pub fn note_sent(
        &mut self,
        datapath: &Datapath,
        sockets: &Sockets,
        worker: usize,
        cost: usize,
    ) {
        match self.credit.checked_sub(cost) {
            Some(credit) => self.credit = credit,
            None => self.look(datapath, sockets, worker),
        }
    }

    fn look(&mut self, datapath: &Datapath, sockets: &Sockets, worker: usize) {
        let wildcards = [Family::V4, Family::V6].map(|family| sockets.get(family, worker));
        self.is_crowded = false;
        for socket in wildcards.into_iter().flatten().chain(sockets.connected()) {
            let fill = udp::usage(socket).sending;
            self.is_crowded |= fill.exceeds(CROWDED);
            self.credit = fill.size / 16;
        }
        let lanes = &datapath.lanes;
        if lanes.any_taken.load(Relaxed) {
            lanes.sweep(&mut lanes.table.lock(), sockets);
        }
    }
}

/// Whether `remote` has a lane, and that is full.
#[inline]
pub fn is_full(datapath: &Datapath, remote: SocketAddr) -> bool {
    let lanes = &datapath.lanes;
    lanes.any_taken.load(Relaxed)
        && datapath.sockets().is_some_and(|sockets| {
            let lane = lanes.table.lock().lane_of(remote, &sockets);
            lane.is_some_and(|lane| udp::usage(lane).sending.exceeds(FULL))
        })
}
