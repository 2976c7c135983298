//! The signals that the manager acts on. Once caught, none of them ends the process by itself.

use std::io;

use futures_util::FutureExt;
use futures_util::future::select_all;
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
