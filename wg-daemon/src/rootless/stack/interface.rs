//! Calls smoltcp with one packet and one set of sockets at a time.
//!
//! smoltcp looks through all the sockets that it is given, for each packet and each poll. So
//! each connection keeps a set of its own, and our table finds it.

use smoltcp::iface::{self, Config, SocketSet};
use smoltcp::phy::{self, ChecksumCapabilities, DeviceCapabilities, Medium};
use smoltcp::time::Instant;
use smoltcp::wire::HardwareAddress;

use super::packets::Packet;

/// smoltcp is told that the link takes the longest packet. What it sends is cut up afterwards.
const MTU: usize = u16::MAX as usize;

pub struct Interface {
    inner: iface::Interface,
    checksums: ChecksumCapabilities,
    /// Holds the packet that smoltcp is sending.
    scratch: Box<[u8]>,
}

/// Takes each packet that smoltcp sends.
pub type Emit<'a> = &'a mut dyn FnMut(Packet);

impl Interface {
    pub fn new(checksums: ChecksumCapabilities, seed: u64) -> Self {
        let mut config = Config::new(HardwareAddress::Ip);
        config.random_seed = seed;
        let mut device = Device {
            incoming: None,
            checksums: &checksums,
            scratch: &mut [],
            emit: &mut |_| {},
        };
        let mut inner = iface::Interface::new(config, &mut device, Instant::ZERO);
        // The caller has checked the destination.
        inner.set_any_ip(true);
        Self {
            inner,
            checksums,
            scratch: vec![0; 2 * MTU].into(),
        }
    }

    pub fn context(&mut self) -> &mut iface::Context {
        self.inner.context()
    }

    pub fn receive(&mut self, packet: &[u8], sockets: &mut SocketSet, now: Instant, emit: Emit) {
        let mut device = Device {
            incoming: Some(packet),
            checksums: &self.checksums,
            scratch: &mut self.scratch,
            emit,
        };
        self.inner.poll_ingress_single(now, &mut device, sockets);
    }

    /// Returns when the sockets' next timer is due.
    pub fn send(&mut self, sockets: &mut SocketSet, now: Instant, emit: Emit) -> Option<Instant> {
        let mut device = Device {
            incoming: None,
            checksums: &self.checksums,
            scratch: &mut self.scratch,
            emit,
        };
        self.inner.poll(now, &mut device, sockets);
        self.inner.poll_at(now, sockets)
    }
}

struct Device<'a> {
    incoming: Option<&'a [u8]>,
    checksums: &'a ChecksumCapabilities,
    scratch: &'a mut [u8],
    emit: Emit<'a>,
}

struct Incoming<'a>(&'a [u8]);
struct Outgoing<'a>(&'a mut [u8], Emit<'a>);

impl phy::Device for Device<'_> {
    type RxToken<'a>
        = Incoming<'a>
    where
        Self: 'a;
    type TxToken<'a>
        = Outgoing<'a>
    where
        Self: 'a;

    fn receive(&mut self, now: Instant) -> Option<(Incoming<'_>, Outgoing<'_>)> {
        Some((Incoming(self.incoming.take()?), self.transmit(now)?))
    }

    fn transmit(&mut self, _: Instant) -> Option<Outgoing<'_>> {
        Some(Outgoing(self.scratch, self.emit))
    }

    fn capabilities(&self) -> DeviceCapabilities {
        let mut capabilities = DeviceCapabilities::default();
        capabilities.medium = Medium::Ip;
        capabilities.max_transmission_unit = MTU;
        capabilities.checksum = self.checksums.clone();
        capabilities
    }
}

impl phy::RxToken for Incoming<'_> {
    fn consume<R, F: FnOnce(&[u8]) -> R>(self, read: F) -> R {
        read(self.0)
    }
}

impl phy::TxToken for Outgoing<'_> {
    fn consume<R, F: FnOnce(&mut [u8]) -> R>(self, len: usize, write: F) -> R {
        let result = write(&mut self.0[..len]);
        if let Some(packet) = Packet::parse(&self.0[..len]) {
            (self.1)(packet);
        }
        result
    }
}
