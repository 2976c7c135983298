//! The packet process: it serves one interface from inside a sandbox.
//!
//! Packets move on the plain threads of [`datapath`]. All else runs as tasks on the main
//! thread. Start-up keeps this order: fork, open everything, enter the sandbox, and only
//! then start a thread or read a packet or request.

mod announcer;
mod clients;
mod control;
mod ending;
mod error;
mod inherited;
mod interface;
mod metrics;
mod settings;
mod stop;
mod supervisor;

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net;

use tokio::net::UnixStream;
use tokio::task::LocalSet;
use wg_datapath::Datapath;
use wg_engine::limits::DEFAULT_MTU;

use crate::platform::file_watch::FileWatch;
use crate::platform::link::Link;
use crate::platform::netlink::Changes;
use crate::platform::process::{self, Parent};
use crate::platform::tun::Tun;
use crate::platform::{self, sandbox, socket};
use crate::uapi::{self, ControlSocket};
use inherited::Inherited;
use interface::Interface;
use stop::StopRequests;
use supervisor::{Control, Supervisor};

pub use error::Error;
pub use settings::{Descriptors, Settings};
pub use wg_datapath::MAX_WORKERS;

/// Serves the interface until its link or socket is deleted, or it is told to stop.
pub fn run(name: &str, settings: &Settings, descriptors: &Descriptors) -> Result<(), Error> {
    let mut inherited = Inherited::take(descriptors)?;
    platform::log::start(name, &settings.log)?;
    platform::log::start_opener();
    end_on_panic();
    if settings.portable_cipher {
        wg_engine::force_portable();
    }
    let is_managed = inherited.ready.is_some();
    let parent = match inherited.ready.take() {
        Some(pipe) => Some(Parent::new(pipe)),
        None if settings.foreground => None,
        None => Some(process::fork_and_wait().and_then(|parent| {
            process::new_session()?;
            Ok(parent)
        })),
    };
    let parent = parent.transpose();
    let parent = parent.map_err(cannot("start in the background"))?;

    let runtime = platform::runtime().map_err(cannot("start the runtime"))?;
    let outcome = LocalSet::new().block_on(&runtime, async {
        let supervisor = open(name, settings, inherited).await?;
        let interface = supervisor.interface;
        if is_managed {
            interface.await_settings();
        }
        enter_sandbox(&supervisor.control);
        start_threads(interface).map_err(cannot("start a thread"))?;

        let (workers, cipher) = (interface.datapath.workers(), wg_engine::cipher_name());
        let name = &supervisor.name;
        log::info!("serving {name} with {workers} worker(s) and {cipher}");
        parent.map_or(Ok(()), |parent| detach(parent, settings))?;
        supervisor.run().await.map_err(cannot("go on"))
    });
    // A check of health may still be waiting for a thread that has ended.
    runtime.shutdown_background();
    log::logger().flush();
    outcome
}

/// Ends start-up for a process that somebody waits for.
pub fn detach(parent: Parent, settings: &Settings) -> Result<(), Error> {
    platform::log::switch_to_syslog();
    let released = parent.release(!settings.log.leaves_stderr);
    released.map_err(cannot("start in the background"))
}

pub async fn create_tun(name: &str, settings: &Settings) -> Result<Tun, Error> {
    let queues = match settings.multi_queue {
        true => wg_datapath::queues_for(settings.workers),
        false => 1,
    };
    let tun = Tun::create(name, queues, settings.tun_offload, DEFAULT_MTU as u16);
    let tun = tun.map_err(|error| Error::Tun(name.into(), error))?;
    open_link()?.set_defaults(&tun).await;
    Ok(tun)
}

/// For `map_err`: `doing` completes the sentence "cannot ...".
fn cannot(doing: &'static str) -> impl Fn(io::Error) -> Error {
    move |error| platform::Error::new(doing, error).into()
}

/// A daemon with a dead thread would look alive and carry nothing.
fn end_on_panic() {
    std::panic::set_hook(Box::new(|panic| {
        platform::log::fatal(&format_args!("internal error: {panic}"));
        std::process::abort();
    }));
}

async fn open(name: &str, settings: &Settings, given: Inherited) -> Result<Supervisor, Error> {
    let manager = given.manager.map(adopt_stream).transpose();
    let manager = manager.map_err(|error| inherited::MANAGER.unusable(error))?;
    let stop = StopRequests::new(manager).map_err(cannot("catch signals"))?;
    if given.queues.is_empty() && given.uapi.is_none() {
        // Before the link, or we might join a running daemon's as further queues.
        uapi::ensure_unclaimed(name)?;
    }
    let metrics = settings.metrics.map(|address| {
        let doing = format!("serve metrics on {address}");
        socket::listen_tcp(address).map_err(platform::Error::doing(doing))
    });
    let metrics = metrics.transpose()?;
    let tun = if given.queues.is_empty() {
        create_tun(name, settings).await?
    } else {
        let tun = match given.fixed_mtu {
            Some(mtu) => Tun::adopt_fixed(given.queues, settings.tun_offload, name, mtu),
            None => Tun::adopt(given.queues, settings.tun_offload),
        };
        tun.map_err(|error| inherited::TUN.unusable(error))?
    };
    let name = tun.name().map_err(cannot("read the link's name"))?;
    Ok(Supervisor {
        metrics: metrics.map(|listener| metrics::Server::new(listener, &name)),
        interface: open_interface(tun, settings)?,
        link_changes: Changes::of_links().map_err(cannot("watch the link"))?,
        route_changes: Changes::of_routes().map_err(cannot("watch the link"))?,
        control: open_control(&name, given.uapi)?,
        descriptors: process::descriptor_limit(),
        name,
        stop,
    })
}

fn open_link() -> Result<Link, Error> {
    Link::open().map_err(cannot("open a netlink socket"))
}

fn open_interface(tun: Tun, settings: &Settings) -> Result<&'static Interface, Error> {
    let (workers, merging) = (settings.workers, settings.tun_merge);
    let datapath = Datapath::new(tun, workers, merging, settings.connected_udp);
    // Both last as long as the process, whose threads all share them.
    let datapath = Box::leak(Box::new(datapath.map_err(cannot("set up workers"))?));
    let interface = Interface::new(datapath, open_link()?, settings.udp_offload);
    Ok(Box::leak(Box::new(interface)))
}

fn open_control(name: &str, fd: Option<OwnedFd>) -> Result<Control, Error> {
    let unusable = |error| inherited::UAPI.unusable(error);
    let socket = match fd {
        None => ControlSocket::bind(name)?,
        Some(fd) if socket::is_listening(fd.as_fd()).map_err(unusable)? => {
            ControlSocket::adopt(fd.into(), name)?
        }
        Some(fd) => return Ok(Control::Connection(adopt_stream(fd).map_err(unusable)?)),
    };
    let watch = FileWatch::new(socket.path());
    Ok(Control::Socket(socket, watch))
}

fn adopt_stream(fd: OwnedFd) -> io::Result<UnixStream> {
    let stream = net::UnixStream::from(fd);
    stream.set_nonblocking(true)?;
    UnixStream::from_std(stream)
}

fn enter_sandbox(control: &Control) {
    sandbox::enter(sandbox::Exceptions {
        control: match control {
            Control::Socket(socket, _) => socket.path().parent(),
            Control::Connection(_) => None,
        },
        syslog: platform::log::syslog_directory().as_deref(),
    });
}

fn start_threads(interface: &'static Interface) -> io::Result<()> {
    platform::log::start_writer()?;
    let (datapath, ending) = (interface.datapath, &interface.ending);
    for number in 0..datapath.workers() {
        ending.spawn(format!("worker-{number}"), move || {
            wg_datapath::run_worker(datapath, number)
        })?;
    }
    ending.spawn("handshakes".into(), || {
        wg_datapath::run_service(datapath, |event| interface.announcer.announce(event))
    })
}
