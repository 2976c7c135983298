//! The command's process, until it becomes the command. It never holds a key.

use std::convert::Infallible;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Plan, names};
use crate::daemon::{self, Settings};
use crate::platform::netlink::{Connection, MAIN_TABLE};
use crate::platform::{isolation, process, socket};
use crate::rootless::Error;
use crate::{manager, uapi};

const LOOPBACK: u32 = 1;
const LOOPBACK_MTU: u32 = 65536;

/// `line` is the socket to `run`.
pub fn enter(line: RawFd, settings: &Settings, command: &[OsString]) -> Result<Infallible, Error> {
    let gone = |_| Error::NotStarted;
    let mut line = UnixStream::from(process::inherit(line).map_err(gone)?);
    isolation::leave_namespaces().map_err(Error::Namespace)?;
    line.write_all(&[0]).map_err(gone)?;
    let mut plan = String::new();
    BufReader::new(&line).read_line(&mut plan).map_err(gone)?;
    let plan: Plan = serde_json::from_str(&plan).map_err(|error| gone(error.into()))?;

    // This is the first step that needs the namespace's privilege, which AppArmor may withhold.
    isolation::detach_mounts().map_err(Error::Namespace)?;
    hide(&plan).map_err(Error::doing("hide the host's resolver and the keys"))?;
    manager::block_on(raise_link(&plan, settings, &line))?;
    isolation::give_up_mounts().map_err(Error::doing("drop capabilities"))?;

    line.read_exact(&mut [0]).map_err(gone)?;
    let (program, arguments) = command.split_first().ok_or(Error::NotStarted)?;
    let error = Command::new(program).args(arguments).exec();
    Err(Error::Command(program.into(), error))
}

/// Any control socket gives out a private key, and so do the files.
fn hide(plan: &Plan) -> io::Result<()> {
    for directory in uapi::user_directories().chain([uapi::USUAL_DIRECTORY.into()]) {
        isolation::cover_directory(&directory)?;
    }
    // Tools that walk a checkout would trip over a device such as /dev/null.
    let empty = uapi::user_directory().join("empty");
    std::fs::write(&empty, "")?;
    let files = plan.secrets.iter().flat_map(std::fs::canonicalize);
    for file in files.filter(|file| file.is_file()) {
        isolation::cover_file(&file, &empty)?;
    }
    names::replace_resolver(&plan.dns, uapi::user_directory())
}

async fn raise_link(plan: &Plan, settings: &Settings, line: &UnixStream) -> Result<(), Error> {
    let tun = daemon::create_tun(&plan.link, settings).await;
    let tun = tun.map_err(|error| match error {
        daemon::Error::Tun(_, cause) => Error::Tun(cause),
        other => other.into(),
    })?;
    let configured = async {
        let netlink = Connection::open()?;
        let link = netlink.link_named(&plan.link).await?;
        let link = link.ok_or(io::ErrorKind::NotFound)?.index;
        netlink.raise_link(LOOPBACK, LOOPBACK_MTU).await?;
        netlink.raise_link(link, plan.mtu).await?;
        for &address in &plan.addresses {
            netlink.add_address(link, address).await?;
        }
        // The UDP sockets are elsewhere, so even a default route needs no rule or mark.
        for &to in &plan.routes {
            netlink.add_route(link, to, MAIN_TABLE).await?;
        }
        Ok(())
    };
    (configured.await).map_err(Error::doing("set up the command's network"))?;
    isolation::open_ports_and_ping();
    socket::send_descriptors(line, &tun.descriptors()).map_err(|_| Error::NotStarted)
}
