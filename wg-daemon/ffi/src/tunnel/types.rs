//! The constants and structures of `wireguard_ffi.h`. Their values and layouts are boringtun's.

/// Room for any packet or datagram.
pub const MAX_WIREGUARD_PACKET_SIZE: u32 = 65536 + 64;

/// What the caller is to do with `dst`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum result_type {
    /// Nothing.
    WIREGUARD_DONE = 0,
    /// Send its first `size` bytes to the peer.
    WRITE_TO_NETWORK = 1,
    /// Nothing. `size` is a `wireguard_error`.
    WIREGUARD_ERROR = 2,
    /// Give its first `size` bytes to the host, as an IPv4 packet.
    WRITE_TO_TUNNEL_IPV4 = 4,
    /// Give its first `size` bytes to the host, as an IPv6 packet.
    WRITE_TO_TUNNEL_IPV6 = 6,
}

/// The codes that `WIREGUARD_ERROR` comes with. The numbers are boringtun's, whose header
/// gives them no names.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum wireguard_error {
    /// `dst` is too short.
    WIREGUARD_BUFFER_TOO_SMALL = 0,
    /// A response or a cookie reply answers nothing that we sent.
    WIREGUARD_UNEXPECTED_PACKET = 2,
    /// An initiation is not from the peer, or the peer's key is one that no handshake can use.
    WIREGUARD_WRONG_KEY = 5,
    /// An initiation is no newer than the last.
    WIREGUARD_WRONG_TIMESTAMP = 7,
    /// A handshake message was made for another public key than ours.
    WIREGUARD_INVALID_MAC = 8,
    /// A message does not decrypt.
    WIREGUARD_INVALID_TAG = 9,
    /// A transport message is a replay, or too old to tell.
    WIREGUARD_DUPLICATE_COUNTER = 11,
    /// The input is malformed, a pointer is null, or the buffers overlap.
    WIREGUARD_INVALID_PACKET = 12,
    /// A transport message is for a session that we do not have.
    WIREGUARD_NO_CURRENT_SESSION = 13,
    /// A fault in the library, or the kernel's random source failed.
    WIREGUARD_LOCK_FAILED = 14,
    /// The tunnel has no session and has stopped trying. A write starts it again.
    WIREGUARD_CONNECTION_EXPIRED = 15,
    /// Handshake messages come too fast.
    WIREGUARD_UNDER_LOAD = 16,
}

/// The outcome of a call.
#[repr(C)]
pub struct wireguard_result {
    /// What to do.
    pub op: result_type,
    /// A length in bytes, or an error code.
    pub size: usize,
}

/// A tunnel's figures.
#[repr(C)]
pub struct stats {
    /// In seconds, or -1 if there is no session.
    pub time_since_last_handshake: i64,
    /// The bytes of the IP packets that were sealed.
    pub tx_bytes: usize,
    /// The bytes of the IP packets that were opened.
    pub rx_bytes: usize,
    /// The share of the peer's recent messages that never came, from 0 to 1.
    pub estimated_loss: f32,
    /// The milliseconds from our last answered initiation to its response, or -1.
    pub estimated_rtt: i32,
    /// Zeros.
    pub reserved: [u8; 56],
}

impl Default for stats {
    fn default() -> Self {
        Self {
            time_since_last_handshake: -1,
            tx_bytes: 0,
            rx_bytes: 0,
            estimated_loss: 0.0,
            estimated_rtt: -1,
            reserved: [0; _],
        }
    }
}

/// A private or a public key.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct x25519_key {
    /// Its bytes.
    pub key: [u8; 32],
}
