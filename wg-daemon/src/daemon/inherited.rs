//! Takes over the descriptors that the caller has left open, each at most once.

use std::fs::File;
use std::io;
use std::os::fd::{OwnedFd, RawFd};

use super::error::Error;
use super::settings::Descriptors;
use crate::platform::process;

/// How a descriptor is passed, and what it should be.
#[derive(Clone, Copy)]
pub struct Role(&'static str, &'static str);

pub const TUN: Role = Role("WG_TUN_FD", "TUN device");
pub const UAPI: Role = Role("WG_UAPI_FD", "Unix stream socket");
pub const MANAGER: Role = Role("--manager-fd", "Unix stream socket");
const READY: Role = Role("--ready-fd", "pipe");

impl Role {
    pub fn unusable(self, error: io::Error) -> Error {
        Error::Descriptor(self.0, error, self.1)
    }
}

pub struct Inherited {
    pub queues: Vec<File>,
    pub uapi: Option<OwnedFd>,
    pub ready: Option<OwnedFd>,
    pub manager: Option<OwnedFd>,
    pub fixed_mtu: Option<usize>,
}

impl Inherited {
    /// Must be called before the process opens anything.
    pub fn take(descriptors: &Descriptors) -> Result<Self, Error> {
        let mut taken = Vec::new();
        let mut take = |fd: Option<RawFd>, role: Role| {
            let owned = fd.filter(|fd| *fd >= 0).map(|fd| {
                if taken.contains(&fd) {
                    return Err(io::Error::other("it is given twice"));
                }
                taken.push(fd);
                process::inherit(fd)
            });
            owned.transpose().map_err(|error| role.unusable(error))
        };
        let mut queues = Vec::new();
        for &fd in &descriptors.tun {
            queues.extend(take(Some(fd), TUN)?.map(File::from));
        }
        Ok(Self {
            queues,
            uapi: take(descriptors.uapi, UAPI)?,
            ready: take(descriptors.ready, READY)?,
            manager: take(descriptors.manager, MANAGER)?,
            fixed_mtu: descriptors.fixed_mtu,
        })
    }
}
