//! Looks names up side by side, so that a slow one holds up no other.

use std::collections::{HashSet, VecDeque};
use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use super::bypass::Bypass;

/// Each takes a thread, since getaddrinfo blocks.
const MAX_LOOKUPS: usize = 64;
/// The system's resolver goes first, since it alone knows /etc/hosts.
const HEAD_START: Duration = Duration::from_millis(500);

/// A host and a port.
pub type Name = (String, u16);
pub type Answer = (Name, io::Result<Vec<SocketAddr>>);

pub struct Resolver {
    /// Queued or under way.
    pending: HashSet<Name>,
    queue: VecDeque<(Name, Option<Bypass>)>,
    sender: Sender<Answer>,
    answers: Receiver<Answer>,
}

impl Resolver {
    pub fn new() -> Self {
        let (sender, answers) = mpsc::channel();
        Self {
            pending: HashSet::new(),
            queue: VecDeque::new(),
            sender,
            answers,
        }
    }

    pub fn ask(&mut self, name: Name, bypass: Option<Bypass>) {
        if self.pending.insert(name.clone()) {
            self.queue.push_back((name, bypass));
            self.start_lookups();
        }
    }

    /// `None` at the deadline, or once every name has its answer.
    pub fn next_answer(&mut self, deadline: Instant) -> Option<Answer> {
        if self.pending.is_empty() {
            return None;
        }
        let left = deadline.saturating_duration_since(Instant::now());
        let answer = self.answers.recv_timeout(left).ok()?;
        self.pending.remove(&answer.0);
        self.start_lookups();
        Some(answer)
    }

    fn start_lookups(&mut self) {
        while self.pending.len() - self.queue.len() < MAX_LOOKUPS
            && let Some((name, bypass)) = self.queue.pop_front()
        {
            let (sender, asked) = (self.sender.clone(), name.clone());
            let thread = std::thread::Builder::new().name("lookup".into());
            // A send fails only if nobody waits for the answer any more.
            let started = thread.spawn(move || {
                let addresses = match bypass {
                    Some(bypass) => look_up_either_way(&asked, &bypass),
                    None => look_up(&asked),
                };
                let _ = sender.send((asked, addresses));
            });
            if let Err(error) = started {
                let _ = self.sender.send((name, Err(error)));
            }
        }
    }
}

fn look_up(name: &Name) -> io::Result<Vec<SocketAddr>> {
    name.to_socket_addrs().map(Iterator::collect)
}

fn look_up_either_way(name: &Name, bypass: &Bypass) -> io::Result<Vec<SocketAddr>> {
    let ((sender, receiver), asked) = (mpsc::channel(), name.clone());
    std::thread::Builder::new().spawn(move || sender.send(look_up(&asked)))?;
    let early = receiver.recv_timeout(HEAD_START);
    if let Ok(Ok(addresses)) = early {
        return Ok(addresses);
    }
    match bypass.look_up(&name.0) {
        Some(ips) => Ok(ips.into_iter().map(|ip| (ip, name.1).into()).collect()),
        None => early
            .or_else(|_| receiver.recv())
            .map_err(io::Error::other)?,
    }
}
