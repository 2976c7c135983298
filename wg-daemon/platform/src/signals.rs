//! The signals that the manager and `run` act on. Once caught, none of them ends the process by
//! itself.

use std::io;

use futures_util::FutureExt;
use futures_util::future::select_all;
use nix::sys::signal::SigSet;
use nix::sys::signalfd::{SfdFlags, SignalFd};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::signal::unix::{self, SignalKind};

pub use nix::sys::signal::Signal;

pub struct Signals(Vec<(Signal, unix::Signal)>);

impl Signals {
    pub fn catch(signals: &[Signal]) -> io::Result<Self> {
        let listen = |&signal: &Signal| {
            let stream = unix::signal(SignalKind::from_raw(signal as i32))?;
            Ok((signal, stream))
        };
        let caught = signals.iter().map(listen).collect::<io::Result<_>>()?;
        super::process::unblock_signals()?;
        Ok(Self(caught))
    }

    /// Cancelling it loses no signal.
    pub async fn next(&mut self) -> Signal {
        let streams = self.0.iter_mut().map(|(_, stream)| Box::pin(stream.recv()));
        let (_, index, _) = select_all(streams).await;
        self.0[index].0
    }

    /// A signal that has arrived already.
    pub async fn pending(&mut self) -> Option<Signal> {
        // The runtime only learns of a signal when it gets a turn.
        tokio::task::yield_now().await;
        self.next().now_or_never()
    }
}

/// The signals that are meant for a command which we stand in front of. Those that stop and
/// continue a job are left alone, since the terminal sends them to both.
pub struct Relay(AsyncFd<SignalFd>);

impl Relay {
    const ENDINGS: [Signal; 4] = [
        Signal::SIGHUP,
        Signal::SIGINT,
        Signal::SIGQUIT,
        Signal::SIGTERM,
    ];
    const OTHERS: [Signal; 4] = [
        Signal::SIGUSR1,
        Signal::SIGUSR2,
        Signal::SIGALRM,
        Signal::SIGWINCH,
    ];

    /// Must precede every thread, since each has its own set of blocked signals.
    pub fn catch() -> io::Result<Self> {
        let set: SigSet = Self::ENDINGS.into_iter().chain(Self::OTHERS).collect();
        set.thread_block()?;
        let flags = SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC;
        let signals = SignalFd::with_flags(&set, flags)?;
        // SAFETY: `signals` owns its descriptor, and keeps that one until it is dropped.
        Ok(Self(unsafe {
            AsyncFd::register_with_interest(signals, Interest::READABLE)
        }?))
    }

    /// The next that the command has not had already. A terminal signals its whole foreground
    /// group, except that a hang-up goes to the session's leader alone.
    pub async fn next(&mut self) -> Signal {
        loop {
            let (signal, is_from_kernel) = self.receive().await;
            let is_typed = matches!(signal, Signal::SIGINT | Signal::SIGQUIT | Signal::SIGWINCH);
            if !(is_from_kernel && is_typed) {
                return signal;
            }
        }
    }

    /// The next that asks for an end, for the time before there is a command.
    pub async fn next_to_stop(&mut self) -> Signal {
        loop {
            let (signal, _) = self.receive().await;
            if Self::ENDINGS.contains(&signal) {
                return signal;
            }
        }
    }

    async fn receive(&mut self) -> (Signal, bool) {
        let read = |signals: &SignalFd| {
            let info = signals.read_signal()?.ok_or(io::ErrorKind::WouldBlock)?;
            let signal = Signal::try_from(info.ssi_signo.cast_signed())?;
            Ok((signal, info.ssi_code == libc::SI_KERNEL))
        };
        match self.0.async_io(Interest::READABLE, read).await {
            Ok(received) => received,
            // Only a runtime that is shutting down fails here.
            Err(_) => std::future::pending().await,
        }
    }
}

/// Whether our caller has said to ignore it, as `nohup` does.
pub fn is_ignored(signal: Signal) -> bool {
    // SAFETY: zero is valid for every field. Without a new action the call only writes the
    // present one, into a structure of the right type.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal as i32, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

/// Ends this process by the signal that ended a child, so that our caller sees the same.
pub fn end_by(signal: i32) -> ! {
    // SAFETY: restoring the default takes no pointer.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    let _ = super::process::unblock_signals();
    // SAFETY: the call takes no pointer.
    unsafe { libc::raise(signal) };
    // The first process of a container is immune. This is how a shell would report it.
    std::process::exit(128 + signal)
}
