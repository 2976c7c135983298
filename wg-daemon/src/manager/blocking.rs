//! The control client, for callers that are not asynchronous.

use std::cell::RefCell;
use std::io;
use std::time::Duration;

use nix::unistd::Pid;
use tokio::runtime::Runtime;

use crate::error::Error;
use crate::{platform, uapi};

pub use crate::uapi::{PeerReport, Report, Request};

pub struct Client(RefCell<uapi::Client>, Runtime);

pub fn runtime() -> Result<Runtime, Error> {
    platform::runtime().map_err(Error::system("start the runtime"))
}

impl Client {
    pub fn find(name: &str) -> Result<Option<Self>, Error> {
        let runtime = runtime()?;
        let found = runtime.block_on(uapi::Client::find(name))?;
        Ok(found.map(|client| Self(client.into(), runtime)))
    }

    pub fn connect(name: &str) -> Result<Self, Error> {
        Self::find(name)?.ok_or_else(|| Error::NotUp(name.into()))
    }

    pub fn pid(&self) -> Option<Pid> {
        Some(Pid::from_raw(self.0.borrow().pid()?.cast_signed()))
    }

    pub fn configuration(&self) -> Result<Report, Error> {
        Ok(self.1.block_on(self.0.borrow_mut().configuration())?)
    }

    pub fn statistics(&self) -> Result<Report, Error> {
        Ok(self.1.block_on(self.0.borrow_mut().statistics())?)
    }

    pub fn check_health(&self) -> Result<(), Error> {
        Ok(self.1.block_on(self.0.borrow_mut().check_health())?)
    }

    pub fn watch(&self) -> Result<(), Error> {
        Ok(self.1.block_on(self.0.borrow_mut().watch())?)
    }

    pub fn set(&self, request: &Request) -> io::Result<()> {
        self.1.block_on(self.0.borrow_mut().set(request))
    }

    pub fn ends_within(&self, limit: Duration) -> bool {
        self.1.block_on(self.0.borrow_mut().ends_within(limit))
    }
}
