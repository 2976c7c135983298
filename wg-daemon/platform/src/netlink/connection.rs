//! Requests and dumps over rtnetlink's connection, with the kernel's refusals as errors.

use std::io;

use futures_util::StreamExt;
use rtnetlink::Handle;
use rtnetlink::packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_EXCL, NLM_F_REQUEST,
    NetlinkMessage, NetlinkPayload,
};
use rtnetlink::packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use rtnetlink::sys::AsyncSocket;

const NEW: u16 = NLM_F_CREATE | NLM_F_EXCL;
/// The kernel's ways of saying that the object, its table or its family does not exist.
const ABSENT: [i32; 6] = [
    libc::EADDRNOTAVAIL,
    libc::ENODEV,
    libc::ENOENT,
    libc::ESRCH,
    libc::ENXIO,
    libc::EAFNOSUPPORT,
];
const DUMP_ATTEMPTS: usize = 20;

/// One socket, in the network namespace where it was opened. Clones share it, and only one
/// of them may run a dump at a time.
#[derive(Clone)]
pub struct Connection(Handle);

impl Connection {
    pub fn open() -> io::Result<Self> {
        let (mut connection, handle, _) = rtnetlink::new_connection()?;
        // This makes the kernel filter dumps. Before Linux 4.20 only our own checks do.
        let socket = connection.socket_mut().socket_ref();
        let _ = socket.set_netlink_get_strict_chk(true);
        // The closing message of a dump carries its error.
        connection.set_forward_done(true);
        connection.set_forward_ack(true);
        tokio::spawn(connection);
        Ok(Self(handle))
    }

    /// Sends `message` with the given `NLM_F_*` flags, and returns the answer if it has one.
    pub async fn request(&self, message: Message, flags: u16) -> io::Result<Option<Message>> {
        let mut answer = None;
        self.exchange(message, NLM_F_ACK | flags, |message| answer = Some(message))
            .await?;
        Ok(answer)
    }

    /// Returns whether the object is new. One that exists already is no error.
    pub(super) async fn create(&self, message: Message) -> io::Result<bool> {
        match self.request(message, NEW).await {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            outcome => outcome.map(|_| true).map_err(explain_ipv6),
        }
    }

    /// Returns whether there was anything to delete.
    pub(super) async fn delete(&self, message: Message) -> io::Result<bool> {
        match self.request(message, 0).await {
            Err(error) if is_absent(&error) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Streams a dump through `keep`, and starts again if the kernel says that it changed.
    pub(super) async fn dump<T>(
        &self,
        query: Message,
        keep: impl Fn(Message) -> Option<T>,
    ) -> io::Result<Vec<T>> {
        for _ in 0..DUMP_ATTEMPTS {
            let mut kept = Vec::new();
            let visit = |message| kept.extend(keep(message));
            match self.exchange(query.clone(), NLM_F_DUMP, visit).await {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if is_absent(&error) => return Ok(Vec::new()),
                outcome => return outcome.map(|()| kept),
            }
        }
        Err(io::Error::other("they keep changing while they are read"))
    }

    /// The crate's typed requests hide both how a dump ended and whether it was interrupted.
    async fn exchange(
        &self,
        message: Message,
        flags: u16,
        mut visit: impl FnMut(Message),
    ) -> io::Result<()> {
        let mut message = NetlinkMessage::from(message);
        message.header.flags = NLM_F_REQUEST | flags;
        let mut answers = self.0.clone().request(message).map_err(io::Error::other)?;
        let mut was_interrupted = false;
        while let Some(answer) = answers.next().await {
            was_interrupted |= answer.header.flags & NLM_F_DUMP_INTR != 0;
            let code = match answer.payload {
                NetlinkPayload::InnerMessage(message) => {
                    visit(message);
                    continue;
                }
                NetlinkPayload::Error(error) => error.raw_code(),
                NetlinkPayload::Done(done) => done.code,
                _ => continue,
            };
            return match code {
                0 if flags & NLM_F_ACK == 0 && was_interrupted => {
                    Err(io::ErrorKind::Interrupted.into())
                }
                0 => Ok(()),
                code => Err(io::Error::from_raw_os_error(code.saturating_abs())),
            };
        }
        Err(io::Error::other("the netlink socket failed"))
    }
}

pub(super) fn is_absent(error: &io::Error) -> bool {
    error.raw_os_error().is_some_and(|e| ABSENT.contains(&e))
}

fn explain_ipv6(error: io::Error) -> io::Error {
    match error.raw_os_error() {
        Some(libc::EACCES | libc::EAFNOSUPPORT | libc::EOPNOTSUPP) => {
            io::Error::other("IPv6 is turned off here; turn it on, or take it out of the file")
        }
        _ => error,
    }
}

pub(super) fn family(ipv6: bool) -> AddressFamily {
    match ipv6 {
        true => AddressFamily::Inet6,
        false => AddressFamily::Inet,
    }
}
