//! The service manager's protocol: sd_notify(3) and sd_listen_fds(3).

use std::env;
use std::fs::File;
use std::io::{self, IoSlice};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use nix::sys::socket::{ControlMessage, MsgFlags, UnixAddr, sendmsg};

use super::blocking::Client;
use crate::error::Error;
use crate::platform::process;

const FIRST_PASSED_FD: i32 = 3;
const STORE_NAME: &str = "tun";

#[derive(Clone, Copy)]
pub struct Systemd(UnixAddr);

/// The TUN descriptors that an earlier run of this unit stored. Must be called
/// before the process opens anything.
pub fn stored_queues() -> io::Result<Vec<File>> {
    if number("LISTEN_PID") != Some(std::process::id().into()) {
        return Ok(Vec::new());
    }
    let names = env::var("LISTEN_FDNAMES").unwrap_or_default();
    let ours = (FIRST_PASSED_FD..)
        .zip(names.split(':'))
        .filter(|fd| fd.1 == STORE_NAME);
    ours.map(|(fd, _)| process::inherit(fd).map(File::from))
        .collect()
}

impl Systemd {
    /// `None` unless we run in a unit that listens.
    pub fn find() -> Option<Self> {
        let socket = env::var_os("NOTIFY_SOCKET")?;
        let address = match socket.as_bytes() {
            [b'@', name @ ..] => UnixAddr::new_abstract(name),
            path => UnixAddr::new(path),
        };
        address.ok().map(Self)
    }

    pub fn notify(self, state: &str) -> Result<(), Error> {
        self.send(state, &[])
    }

    /// While systemd holds the descriptors, the link and its routes stay.
    pub fn store(self, queues: &[BorrowedFd]) -> Result<(), Error> {
        self.send(&format!("FDSTORE=1\nFDPOLL=0\nFDNAME={STORE_NAME}"), queues)
    }

    pub fn empty_store(self) -> Result<(), Error> {
        self.notify(&format!("FDSTOREREMOVE=1\nFDNAME={STORE_NAME}"))
    }

    fn send(self, state: &str, fds: &[BorrowedFd]) -> Result<(), Error> {
        let fds: Vec<_> = fds.iter().map(AsRawFd::as_raw_fd).collect();
        let rights = (!fds.is_empty()).then_some(ControlMessage::ScmRights(&fds));
        let (text, flags) = ([IoSlice::new(state.as_bytes())], MsgFlags::empty());
        let sent = UnixDatagram::unbound().and_then(|socket| {
            Ok(sendmsg(
                socket.as_raw_fd(),
                &text,
                rights.as_slice(),
                flags,
                Some(&self.0),
            )?)
        });
        sent.map(drop).map_err(Error::system("notify systemd"))
    }

    /// Feeds the watchdog, if there is one, for as long as the data path runs.
    pub fn feed_watchdog(self, interface: &str) {
        let Some(limit) = number("WATCHDOG_USEC").map(Duration::from_micros) else {
            return;
        };
        loop {
            let health = Client::connect(interface).and_then(|client| client.check_health());
            match health.and_then(|()| self.notify("WATCHDOG=1")) {
                // The main thread deals with a daemon that has ended.
                Ok(()) | Err(Error::NotUp(_)) => {}
                Err(error) => log::warn!("not feeding the watchdog: {error}"),
            }
            std::thread::sleep(limit / 4);
        }
    }
}

fn number(variable: &str) -> Option<u64> {
    env::var(variable).ok()?.parse().ok()
}
