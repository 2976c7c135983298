//! Takes what the engine writes during one call.
//!
//! The first thing that fits goes straight into the caller's buffer, so a packet of an
//! established session is neither copied nor allocated. Further datagrams, which only
//! handshakes and timers make, wait in a [`Backlog`] of bounded size.

use std::collections::VecDeque;

use wg_engine::{Context, Device, DropReason, Endpoint, Now, Output, Route};

use crate::system::KernelEntropy;

/// Room for all the packets that the engine can hold for handshakes at one time.
const MAX_BACKLOG_BYTES: usize = 10 << 20;

#[derive(Default)]
pub struct Sink<'a> {
    buffer: &'a mut [u8],
    /// What is in the caller's buffer.
    pub written: Option<Written>,
    /// The datagrams that are not.
    pub waiting: Vec<Datagram>,
    /// The engine has asked for service.
    pub woken: bool,
}

#[derive(Clone, Copy)]
pub enum Written {
    Datagram { len: usize, path: Path },
    IcmpError { len: usize },
}

#[derive(Clone, Copy)]
pub struct Path {
    pub endpoint: Endpoint,
    pub traffic_class: u8,
}

pub struct Datagram {
    pub bytes: Vec<u8>,
    pub path: Path,
}

impl<'a> Sink<'a> {
    pub fn new(buffer: &'a mut [u8]) -> Self {
        Self {
            buffer,
            ..Self::default()
        }
    }

    /// Lends `work` a context that writes here.
    #[inline]
    pub fn run<T>(&mut self, now: Now, work: impl FnOnce(&mut Context) -> T) -> T {
        work(&mut Context::new(now, &mut KernelEntropy, self))
    }

    fn takes(&self, len: usize) -> bool {
        self.written.is_none() && self.waiting.is_empty() && len <= self.buffer.len()
    }
}

impl Output for Sink<'_> {
    fn datagram(&mut self, route: &Route, len: usize) -> &mut [u8] {
        let path = Path {
            endpoint: route.endpoint,
            traffic_class: route.traffic_class,
        };
        if self.takes(len) {
            self.written = Some(Written::Datagram { len, path });
            return &mut self.buffer[..len];
        }
        let bytes = vec![0; len];
        &mut self.waiting.push_mut(Datagram { bytes, path }).bytes
    }

    fn inject(&mut self, packet: &[u8]) {
        let len = packet.len();
        if self.takes(len) {
            self.written = Some(Written::IcmpError { len });
            self.buffer[..len].copy_from_slice(packet);
        }
    }

    fn wake(&mut self) {
        self.woken = true;
    }
}

/// Datagrams that wait for the caller to fetch them, oldest first.
#[derive(Default)]
pub struct Backlog {
    datagrams: VecDeque<Datagram>,
    bytes: usize,
}

impl Backlog {
    /// Those that find no room count as dropped by `device`.
    pub fn extend(&mut self, datagrams: Vec<Datagram>, device: &Device) {
        for datagram in datagrams {
            if self.bytes + cost(&datagram) > MAX_BACKLOG_BYTES {
                device.count_drops(DropReason::SendFailed, 1);
            } else {
                self.bytes += cost(&datagram);
                self.datagrams.push_back(datagram);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.datagrams.is_empty()
    }

    /// Moves the oldest datagram into `out`. If it is too long, it stays, and the error is
    /// its length.
    pub fn pop_into(&mut self, out: &mut [u8]) -> Result<Option<Written>, usize> {
        let Some(datagram) = self.datagrams.front() else {
            return Ok(None);
        };
        let (len, path) = (datagram.bytes.len(), datagram.path);
        out.get_mut(..len)
            .ok_or(len)?
            .copy_from_slice(&datagram.bytes);
        self.bytes -= cost(datagram);
        self.datagrams.pop_front();
        Ok(Some(Written::Datagram { len, path }))
    }
}

fn cost(datagram: &Datagram) -> usize {
    datagram.bytes.len() + size_of::<Datagram>()
}
