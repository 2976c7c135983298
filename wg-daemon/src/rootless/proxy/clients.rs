//! Accepts local clients, each into a task of its own.
//!
//! All listeners share one bound. At the bound, the oldest client that has not yet said what it
//! wants gives way to a new one. One that is being served never does.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, spawn_local, yield_now};

use super::relay;

/// How long a client may take to say what it wants.
pub const REQUEST_PATIENCE: Duration = Duration::from_secs(10);
/// After a failure the client stays queued, and would wake us again at once.
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Clients {
    limit: usize,
    count: Cell<usize>,
    last_number: Cell<u64>,
    /// Those that may be pushed out, by their number.
    waiting: RefCell<BTreeMap<u64, AbortHandle>>,
}

/// A client's place within the bound, until it is dropped.
pub struct Seat {
    clients: Rc<Clients>,
    number: u64,
}

impl Clients {
    pub fn new(limit: usize) -> Rc<Self> {
        Rc::new(Self {
            limit,
            count: Cell::new(0),
            last_number: Cell::new(0),
            waiting: RefCell::default(),
        })
    }

    pub async fn serve<F: Future<Output = ()> + 'static>(
        self: Rc<Self>,
        listener: TcpListener,
        answer: impl Fn(TcpStream, Seat) -> F,
    ) -> Infallible {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => match self.seat() {
                    Some(seat) => {
                        let number = seat.number;
                        let task = spawn_local(answer(stream, seat)).abort_handle();
                        self.waiting.borrow_mut().insert(number, task);
                    }
                    None => relay::reset(stream),
                },
                Err(error) => {
                    log::warn!("cannot accept a client: {error}");
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
            // The client has a turn before a crowd behind it can push it out.
            yield_now().await;
        }
    }

    pub fn seat(self: &Rc<Self>) -> Option<Seat> {
        if self.count.get() >= self.limit {
            let Some((_, oldest)) = self.waiting.borrow_mut().pop_first() else {
                log::warn!("refusing a client: there are {} already", self.limit);
                return None;
            };
            oldest.abort();
        }
        self.count.set(self.count.get() + 1);
        self.last_number.set(self.last_number.get() + 1);
        Some(Seat {
            clients: self.clone(),
            number: self.last_number.get(),
        })
    }
}

impl Seat {
    /// The client has made a proper request, and can no longer be pushed out.
    pub fn keep(&self) {
        self.clients.waiting.borrow_mut().remove(&self.number);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.keep();
        self.clients.count.set(self.clients.count.get() - 1);
    }
}
