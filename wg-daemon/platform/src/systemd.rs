//! The service manager: readiness, the watchdog, and the store that keeps the link alive
//! between two runs. See sd_notify(3) and sd_listen_fds(3).

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use nix::sys::socket::{ControlMessage, MsgFlags, UnixAddr, sendmsg};
use sd_notify::NotifyState;

use super::process;

const STORE_NAME: &str = "tun";

/// Proof that we run in a unit that listens.
#[derive(Clone, Copy)]
pub struct Systemd {
    abstract_socket: Option<UnixAddr>,
}

/// The TUN descriptors that an earlier run of this unit stored. It must be called before the
/// process opens anything.
pub fn stored_queues() -> io::Result<Vec<File>> {
    // Variables that are malformed, or meant for another process, pass nothing to us.
    let passed = sd_notify::listen_fds_with_names().into_iter().flatten();
    let ours = passed.filter(|(_, name)| name == STORE_NAME);
    ours.map(|(fd, _)| process::inherit(fd).map(File::from))
        .collect()
}

impl Systemd {
    pub fn find() -> Option<Self> {
        let socket = std::env::var_os("NOTIFY_SOCKET")?;
        let name = socket.as_bytes().strip_prefix(b"@");
        let abstract_socket = name.map(UnixAddr::new_abstract).transpose().ok()?;
        Some(Self { abstract_socket })
    }

    pub fn ready(self) -> io::Result<()> {
        self.notify(&[NotifyState::Ready], &[])
    }

    pub fn stopping(self) -> io::Result<()> {
        self.notify(&[NotifyState::Stopping], &[])
    }

    /// How long the watchdog waits, if there is one.
    pub fn watchdog_limit(self) -> Option<Duration> {
        sd_notify::watchdog_enabled()
    }

    pub fn feed_watchdog(self) -> io::Result<()> {
        self.notify(&[NotifyState::Watchdog], &[])
    }

    /// While systemd holds the descriptors, the link and its routes stay.
    pub fn store(self, queues: &[BorrowedFd]) -> io::Result<()> {
        // If systemd polled them, it would let go of them whenever the link is down.
        let unpolled = NotifyState::Custom("FDPOLL=0");
        let name = NotifyState::FdName(STORE_NAME);
        self.notify(&[NotifyState::FdStore, unpolled, name], queues)
    }

    pub fn empty_store(self) -> io::Result<()> {
        let name = NotifyState::FdName(STORE_NAME);
        self.notify(&[NotifyState::FdStoreRemove, name], &[])
    }

    fn notify(self, state: &[NotifyState], fds: &[BorrowedFd]) -> io::Result<()> {
        let Some(address) = self.abstract_socket else {
            return sd_notify::notify_with_fds(state, fds);
        };
        // The crate takes the name of an abstract socket for a path.
        let text: String = state.iter().map(|line| format!("{line}\n")).collect();
        let fds: Vec<_> = fds.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = (!fds.is_empty()).then_some(ControlMessage::ScmRights(&fds));
        let (socket, text) = (UnixDatagram::unbound()?, [IoSlice::new(text.as_bytes())]);
        let (fd, flags) = (socket.as_raw_fd(), MsgFlags::empty());
        sendmsg(fd, &text, rights.as_slice(), flags, Some(&address))?;
        Ok(())
    }
}
