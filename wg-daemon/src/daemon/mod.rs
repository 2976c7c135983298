//! Starts the daemon: link, control socket, threads.

pub mod datapath;
mod ending;
mod interface;
mod link;
pub mod metrics;
mod supervisor;

use std::fs::File;
use std::io;
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use log::LevelFilter;
use nix::sys::socket::{getsockopt, sockopt};
use nix::unistd::setsid;

use crate::cli::logging;
use crate::cli::options::{Cipher, Descriptors, Options};
use crate::error::Error;
use crate::platform::process::{self, Parent};
use crate::platform::tun::Tun;
use crate::uapi::{self as control, ControlSocket};
use datapath::Datapath;
use ending::Ending;
use supervisor::Supervisor;

pub use interface::Interface;

const TUN_FD: (&str, &str) = ("WG_TUN_FD", "TUN device");
const UAPI_FD: (&str, &str) = ("WG_UAPI_FD", "Unix stream socket");
const READY_FD: (&str, &str) = ("--ready-fd", "pipe");

/// Serves the interface until its link or socket is deleted, or a signal comes.
pub fn run(name: &str, options: &Options, descriptors: &Descriptors) -> Result<(), Error> {
    let mut taken = Vec::new();
    let mut queues = Vec::new();
    for &fd in &descriptors.tun_fd {
        queues.extend(inherit(Some(fd), TUN_FD, &mut taken)?.map(File::from));
    }
    let uapi_fd = inherit(descriptors.uapi_fd, UAPI_FD, &mut taken)?;
    let ready_fd = inherit(descriptors.ready_fd, READY_FD, &mut taken)?;
    let is_managed = ready_fd.is_some();
    logging::start(name, options)?;
    end_on_panic();
    if options.cipher == Cipher::Portable {
        wg_glue::force_portable();
    }
    let parent = match ready_fd {
        Some(line) => Some(Parent::new(line)),
        None if options.foreground => None,
        None => Some(process::fork_and_wait().and_then(|parent| Ok(setsid().map(|_| parent)?))),
    };
    let parent = parent
        .transpose()
        .map_err(Error::system("start in the background"))?;

    let signals = supervisor::catch_signals().map_err(Error::system("catch signals"))?;
    if queues.is_empty() && uapi_fd.is_none() {
        // Before the link, or we might join a running daemon's as further queues.
        control::ensure_unclaimed(name)?;
    }
    let metrics = options.metrics().map(listen_for_metrics).transpose()?;
    let tun = if queues.is_empty() {
        create_tun(name, options)?
    } else {
        let tun = Tun::adopt(queues, options.tun_offload);
        tun.map_err(|error| Error::Descriptor(TUN_FD.0, error, TUN_FD.1))?
    };
    let interface = open_interface(tun, options)?;
    if is_managed {
        interface.await_settings();
    }
    let name = interface.datapath.tun.name();
    let name = name.map_err(Error::system("read the link's name"))?;
    let (socket, connection) = open_control(&name, uapi_fd)?;
    let supervisor = Supervisor::new(interface, socket, signals);
    let supervisor = supervisor.map_err(Error::system("watch the link"))?;
    crate::platform::sandbox::enter();
    start_threads(
        interface,
        connection,
        metrics.map(|listener| (listener, name.clone())),
    )
    .map_err(Error::system("start a thread"))?;

    let (workers, cipher) = (interface.datapath.workers(), wg_glue::cipher_name());
    log::info!("serving {name} with {workers} worker(s) and {cipher}");
    parent.map_or(Ok(()), |parent| detach(parent, options))?;
    supervisor.run()
}

/// Ends start-up for a process that somebody waits for.
pub fn detach(parent: Parent, options: &Options) -> Result<(), Error> {
    // As in wireguard-go, asking for a level keeps the output.
    let is_asked_for = options.log_level().is_some_and(|l| l != LevelFilter::Off);
    let keep_stderr = options.foreground || options.log.is_none() && is_asked_for;
    let switched = if keep_stderr {
        Ok(())
    } else {
        logging::switch_to_syslog()
    };
    let released = switched.and_then(|()| parent.release(keep_stderr));
    released.map_err(Error::system("start in the background"))
}

fn listen_for_metrics(address: SocketAddr) -> Result<TcpListener, Error> {
    crate::daemon::metrics::listen(address)
        .map_err(Error::step(format!("serve metrics on {address}")))
}

fn inherit(
    fd: Option<RawFd>,
    (variable, kind): (&'static str, &'static str),
    taken: &mut Vec<RawFd>,
) -> Result<Option<OwnedFd>, Error> {
    let take = |fd| {
        if taken.contains(&fd) {
            return Err(io::Error::other("it is given twice"));
        }
        taken.push(fd);
        process::inherit(fd)
    };
    let owned = fd.filter(|fd| *fd >= 0).map(take).transpose();
    owned.map_err(|error| Error::Descriptor(variable, error, kind))
}

/// A daemon with a dead thread would look alive and carry nothing.
fn end_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        logging::fatal(&format_args!("internal error: {panic}"));
        std::process::abort();
    }));
}

pub fn create_tun(name: &str, options: &Options) -> Result<Tun, Error> {
    let queues = if options.disable_multi_queue {
        1
    } else {
        options.workers()
    };
    let tun = Tun::create(name, queues, options.tun_offload);
    let tun = tun.map_err(|error| Error::Tun(name.into(), error))?;
    open_link()?.set_defaults(&tun);
    Ok(tun)
}

fn open_link() -> Result<link::Link, Error> {
    link::Link::open().map_err(Error::system("open a netlink socket"))
}

fn open_interface(tun: Tun, options: &Options) -> Result<&'static Interface, Error> {
    // Both last as long as the process, whose threads all share them.
    let may_connect = !options.disable_connected_udp;
    let datapath = Datapath::new(tun, options.workers(), options.tun_merge, may_connect);
    let datapath = Box::leak(Box::new(datapath.map_err(Error::system("set up workers"))?));
    let interface = Interface::new(datapath, open_link()?, options.udp_offload);
    Ok(Box::leak(Box::new(
        interface.map_err(Error::system("set up the interface"))?,
    )))
}

/// A socket to listen on or, as boringtun can be given, one open connection.
fn open_control(
    name: &str,
    fd: Option<OwnedFd>,
) -> Result<(Option<ControlSocket>, Option<UnixStream>), Error> {
    let Some(fd) = fd else {
        return Ok((Some(ControlSocket::bind(name)?), None));
    };
    let unusable = |error| Error::Descriptor(UAPI_FD.0, error, UAPI_FD.1);
    if getsockopt(&fd, sockopt::AcceptConn).map_err(|errno| unusable(errno.into()))? {
        return Ok((Some(ControlSocket::adopt(fd.into(), name)?), None));
    }
    let stream = UnixStream::from(fd);
    stream.set_nonblocking(false).map_err(unusable)?;
    Ok((None, Some(stream)))
}

fn start_threads(
    interface: &'static Interface,
    connection: Option<UnixStream>,
    metrics: Option<(TcpListener, String)>,
) -> io::Result<()> {
    let datapath = interface.datapath;
    let ending = &interface.ending;
    for number in 0..datapath.workers() {
        ending.spawn(format!("worker-{number}"), move || {
            datapath::run_worker(datapath, number)
        })?;
    }
    ending.spawn("handshakes".into(), || datapath::run_service(datapath))?;
    if let Some((listener, name)) = metrics {
        ending.spawn("metrics".into(), move || {
            crate::daemon::metrics::serve(&listener, &name, interface)
        })?;
    }
    if let Some(connection) = connection {
        ending.spawn("control".into(), move || {
            control::serve(&connection, interface);
            Ok(())
        })?;
    }
    Ok(())
}
