//! Serves each client of a listening socket in a task of its own.
//!
//! The number of clients is bounded, and a new one is never turned away: an old one
//! gives way. There is no time limit, so a client loses nothing by being slow.

use std::cell::Cell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinHandle, spawn_local, yield_now};

use crate::platform::errno;

/// After a failure the client stays queued, and would wake us again at once.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Set by a client's task while it answers a request.
pub type Busy = Rc<Cell<bool>>;

pub struct Clients {
    /// For the log.
    kind: &'static str,
    limit: usize,
    /// The oldest first.
    open: VecDeque<(JoinHandle<()>, Busy)>,
}

impl Clients {
    /// `limit` is for the usual 1,024 descriptors. A process with fewer takes fewer
    /// clients, so that some are left for its UDP sockets.
    pub fn new(kind: &'static str, limit: usize, descriptors: usize) -> Self {
        const USUAL: usize = 1024;
        let share = limit * descriptors.min(USUAL) / USUAL;
        Self {
            kind,
            limit: share.max(2),
            open: VecDeque::new(),
        }
    }

    pub async fn serve<S, F: Future<Output = ()> + 'static>(
        mut self,
        accept: impl AsyncFn() -> io::Result<S>,
        answer: impl Fn(S, Busy) -> F,
    ) -> Infallible {
        loop {
            let accepted = accept().await;
            self.open.retain(|(task, _)| !task.is_finished());
            match accepted {
                Ok(stream) => {
                    if self.open.len() >= self.limit {
                        self.close_one().await;
                    }
                    let busy = Busy::default();
                    let task = spawn_local(answer(stream, busy.clone()));
                    self.open.push_back((task, busy));
                    // The client has a turn before a crowd behind it can push it out.
                    yield_now().await;
                }
                // The kernel reports this before it looks for a client. The last one is
                // spared, as it may have just taken the last descriptor itself.
                Err(error) if is_out_of_descriptors(&error) && self.open.len() > 1 => {
                    self.close_one().await;
                }
                Err(error) => {
                    log::error!("cannot serve a {} client: {error}", self.kind);
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    /// Closes the oldest client that is not being answered. The newer half is spared,
    /// since it may not have had time to ask; failing that, the oldest of all goes.
    async fn close_one(&mut self) {
        let mut older = self.open.iter().take(self.open.len().div_ceil(2));
        let at = older.position(|(_, busy)| !busy.get()).unwrap_or(0);
        if let Some((task, _)) = self.open.remove(at) {
            log::warn!(
                "too many {} clients: an old one is closed, and its request refused",
                self.kind
            );
            task.abort();
            // Its descriptor is free only once the task has been dropped.
            let _ = task.await;
        }
    }
}

fn is_out_of_descriptors(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(errno::EMFILE | errno::ENFILE))
}
