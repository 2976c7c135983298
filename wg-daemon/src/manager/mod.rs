//! `up`, `down`, `reload` and `check`.
//!
//! `up` leaves two processes. The packet process serves the interface from inside its sandbox.
//! Its parent, the manager, stays outside to resolve names, keep the host's routes in place,
//! talk to systemd and undo everything at the end. It is an ordinary control client, and keeps
//! no key. `down` and `reload` work in processes of their own.
//!
//! Two rules make every ending safe. Whoever changes an interface holds its lock. And whatever is
//! about to be done to the host is first written to the interface's [`Record`].

mod change;
mod check;
mod down;
mod down_hooks;
mod error;
mod fingerprint;
mod hook_changes;
mod hooks;
mod host;
mod inspect;
mod key_source;
mod merge;
mod names;
mod packet_process;
mod peer_edit;
mod peers;
mod record;
mod reload;
mod running;
mod save;
mod start;
mod state_files;
mod stray;
mod summary;
mod target;
mod teardown;
mod up;
mod user_tunnel;
mod watch;

pub use check::check;
pub use down::down;
pub use error::Error;
pub use host::Protection;
pub use inspect::{changed_file, left_over, name_servers};
pub use peer_edit::PeerEdit;
pub use record::Record;
pub use reload::reload;
pub use target::block_on;
pub use up::{refuse_start, up};
pub use user_tunnel::{PreparedTunnel, SilentPeer, UserTunnel};
