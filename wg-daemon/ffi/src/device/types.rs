//! The constants and structures of `wgdaemon.h`. Their values and layouts never change.

use std::ffi::{c_char, c_int};
use std::net::{IpAddr, SocketAddr, SocketAddrV6};

use wg_engine::{Endpoint, LocalAddress};

use crate::sink::Written;

/// Success.
pub const WGD_OK: c_int = 0;
/// Success, and the device has work for `wgd_device_poll`, which should be called soon.
pub const WGD_POLL: c_int = 1;
/// A fault in the library, or the kernel's random source failed. Each error is the negative
/// of a Linux error number, as in the control protocol.
pub const WGD_EIO: c_int = -5;
/// Too many peers or allowed IPs.
pub const WGD_E2BIG: c_int = -7;
/// A null pointer, overlapping buffers, a bad endpoint, or a bad line of configuration.
pub const WGD_EINVAL: c_int = -22;
/// A line of configuration has no `=`.
pub const WGD_EPROTO: c_int = -71;
/// A buffer is too short.
pub const WGD_ENOBUFS: c_int = -105;

/// The most that a datagram is longer than its packet: header, tag and padding.
pub const WGD_MAX_OVERHEAD: usize = 47;

/// In `wgd_buffer.kind`: there is nothing to pass on.
pub const WGD_NOTHING: u8 = 0;
/// In `wgd_buffer.kind`: a datagram, to be sent to its `endpoint`.
pub const WGD_DATAGRAM: u8 = 1;
/// In `wgd_buffer.kind`: an IP packet, to be given to the host.
pub const WGD_PACKET: u8 = 2;
/// In `wgd_buffer.kind`: the input was dropped, and there is nothing to pass on.
pub const WGD_DROPPED: u8 = 3;

/// In `wgd_event.level`: something to mend.
pub const WGD_WARNING: c_int = 1;
/// In `wgd_event.level`: a peer has connected, roamed or gone quiet.
pub const WGD_INFO: c_int = 2;
/// In `wgd_event.level`: a step of a handshake, or a change of an endpoint.
pub const WGD_DEBUG: c_int = 3;

/// The two ends of a path outside the tunnel. Addresses are in network order, and an IPv4
/// address takes the first four bytes. Numbers are in host order.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct wgd_endpoint {
    /// The other end's address.
    pub remote_ip: [u8; 16],
    /// The address of this host that the other end writes to, and answers should come from.
    pub local_ip: [u8; 16],
    /// The zone of a link-local IPv6 `remote_ip`, or 0.
    pub remote_zone: u32,
    /// The network interface of `local_ip`. The device only stores it and gives it back.
    pub local_interface: u32,
    /// The other end's UDP port.
    pub remote_port: u16,
    /// 4 or 6.
    pub remote_family: u8,
    /// 4 or 6, or 0 if `local_ip` and `local_interface` are not known.
    pub local_family: u8,
}

/// One packet or datagram, in memory that the caller owns. The library keeps no pointer to it.
#[repr(C)]
pub struct wgd_buffer {
    /// The bytes.
    pub data: *mut u8,
    /// The room at `data`. The caller sets it in an output, and it is ignored in an input.
    pub capacity: usize,
    /// The bytes in use. The caller sets it in an input, and the library in an output.
    pub len: usize,
    /// Where a datagram came from, or is to go.
    pub endpoint: wgd_endpoint,
    /// The DSCP and ECN bits of a datagram's IP header. Give 0 if they are not known.
    pub traffic_class: u8,
    /// What an output holds: `WGD_NOTHING`, `WGD_DATAGRAM`, `WGD_PACKET` or `WGD_DROPPED`.
    pub kind: u8,
}

/// What a configuration asks of the caller's socket or, after an error, what is wrong with it.
#[repr(C)]
pub struct wgd_config_result {
    /// The value of `listen_port`, or -1 if the text has none.
    pub listen_port: i32,
    /// The line with the error, counted from 1, or 0.
    pub error_line: u32,
    /// The value of `fwmark`, or -1 if the text has none.
    pub fwmark: i64,
    /// The error as a terminated string, which never quotes the text. It is empty on success.
    pub error: [c_char; 128],
}

/// Something for the caller's log.
#[repr(C)]
pub struct wgd_event {
    /// `WGD_WARNING`, `WGD_INFO` or `WGD_DEBUG`.
    pub level: c_int,
    /// A terminated UTF-8 sentence without a newline.
    pub text: [c_char; 508],
}

impl wgd_endpoint {
    /// `None` if a family is not one of those allowed.
    #[inline]
    pub(super) fn read(&self) -> Option<Endpoint> {
        let remote = match read_ip(self.remote_family, self.remote_ip)? {
            IpAddr::V6(ip) => SocketAddrV6::new(ip, self.remote_port, 0, self.remote_zone).into(),
            ip => SocketAddr::new(ip, self.remote_port),
        };
        let local = match self.local_family {
            0 => None,
            family => Some(LocalAddress {
                ip: read_ip(family, self.local_ip)?,
                interface: self.local_interface,
            }),
        };
        Some(Endpoint { remote, local })
    }

    pub(super) fn new(Endpoint { remote, local }: Endpoint) -> Self {
        let (remote_family, remote_ip) = write_ip(remote.ip());
        let (local_family, local_ip) = local.map(|local| write_ip(local.ip)).unwrap_or_default();
        Self {
            remote_ip,
            local_ip,
            remote_zone: match remote {
                SocketAddr::V4(_) => 0,
                SocketAddr::V6(remote) => remote.scope_id(),
            },
            local_interface: local.map_or(0, |local| local.interface),
            remote_port: remote.port(),
            remote_family,
            local_family,
        }
    }
}

/// A socket for both families reports an IPv4 address as a mapped one. That is undone here,
/// or a peer would seem to roam from its configured endpoint.
#[inline]
fn read_ip(family: u8, bytes: [u8; 16]) -> Option<IpAddr> {
    match family {
        4 => bytes.first_chunk::<4>().map(|v4| IpAddr::from(*v4)),
        6 => Some(IpAddr::from(bytes).to_canonical()),
        _ => None,
    }
}

fn write_ip(ip: IpAddr) -> (u8, [u8; 16]) {
    match ip {
        IpAddr::V4(ip) => (4, (u128::from(ip.to_bits()) << 96).to_be_bytes()),
        IpAddr::V6(ip) => (6, ip.octets()),
    }
}

impl wgd_buffer {
    #[inline]
    pub(super) fn describe(&mut self, written: Written) {
        match written {
            Written::Datagram { len, path } => {
                (self.kind, self.len) = (WGD_DATAGRAM, len);
                self.endpoint = wgd_endpoint::new(path.endpoint);
                self.traffic_class = path.traffic_class;
            }
            Written::IcmpError { len } => (self.kind, self.len) = (WGD_PACKET, len),
        }
    }
}
