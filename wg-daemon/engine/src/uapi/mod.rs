//! A configuration as text, in the control protocol that `wg` and wireguard-go speak
//! (<https://www.wireguard.com/xplatform/>).
//!
//! This is the body of a `set` request and of the reply to a `get`. The verbs, the closing
//! `errno` and the connection are up to the driver. Keys are encoded in constant time, and no
//! error quotes its line, which may hold a key. A reply to `get` has counters, so it is not itself
//! a valid `set`.
//!
//! ```
//! use wg_engine::uapi::Settings;
//!
//! let mut settings = Settings::default();
//! for line in ["listen_port=51820", "replace_peers=true"] {
//!     settings.parse_line(line.as_bytes(), |_| None)?;
//! }
//! assert_eq!(settings.listen_port, Some(51820));
//! # Ok::<(), wg_engine::uapi::LineError>(())
//! ```

mod parse;
mod write;

pub use parse::{LineError, Settings, parse_key, parse_secret};
pub use write::{Hex, write_configuration, write_peer, write_peer_with_keys};
