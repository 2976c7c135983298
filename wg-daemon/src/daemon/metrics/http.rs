//! As much HTTP as a scrape needs. One thread serves it, and memory is bounded by
//! one page: clients wait their turn, but a silent one takes nobody's.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::PollTimeout;
use nix::sys::socket::{
    self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, sockopt,
};

use crate::daemon::Interface;
use crate::daemon::datapath::{readable, wait};
use crate::uapi::client::Report;
use crate::uapi::{self as control, Lines};

/// One more ends the oldest.
const MAX_WAITING: usize = 32;
const MAX_REQUEST_LEN: usize = 8 << 10;
/// For taking the whole answer.
const ANSWER_PATIENCE: Duration = Duration::from_secs(5);

/// The address may be the tunnel's own, which is set only once the daemon runs.
pub fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let family = match address {
        SocketAddr::V4(_) => AddressFamily::Inet,
        SocketAddr::V6(_) => AddressFamily::Inet6,
    };
    let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
    let listener = socket::socket(family, SockType::Stream, flags, None)?;
    socket::setsockopt(&listener, sockopt::ReuseAddr, &true)?;
    let bind = || socket::bind(listener.as_raw_fd(), &SockaddrStorage::from(address));
    match bind() {
        Err(Errno::EADDRNOTAVAIL) => {
            log::info!("metrics will be served once this host has {}", address.ip());
            socket::setsockopt(&listener, sockopt::IpFreebind, &true)?;
            bind()?;
        }
        bound => bound?,
    }
    socket::listen(&listener, Backlog::new(128)?)?;
    Ok(listener.into())
}

/// A bare port means loopback, so that publishing takes a decision.
pub fn parse_address(text: &str) -> Result<Option<SocketAddr>, &'static str> {
    if text.is_empty() {
        return Ok(None);
    }
    let port = text.strip_prefix("localhost:").unwrap_or(text).parse();
    let local = port.map(|port| (Ipv4Addr::LOCALHOST, port).into());
    let address = local.or_else(|_| text.parse());
    address
        .map(Some)
        .map_err(|_| "expected PORT, ADDRESS:PORT or [ADDRESS]:PORT")
}

struct Visitor {
    stream: TcpStream,
    request: Vec<u8>,
}

pub fn serve(listener: &TcpListener, name: &str, interface: &Interface) -> io::Result<()> {
    let mut waiting = VecDeque::<Visitor>::new();
    loop {
        let mut fds = vec![readable(listener)];
        fds.extend(waiting.iter().map(|visitor| readable(&visitor.stream)));
        wait(&mut fds, PollTimeout::NONE)?;
        waiting.retain_mut(|visitor| {
            let served = visitor.read_request();
            let served = served.and_then(|()| visitor.answer(name, interface));
            served.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
        });
        let accepted = listener.accept();
        match accepted.and_then(|(stream, _)| stream.set_nonblocking(true).map(|()| stream)) {
            Ok(stream) => {
                waiting.drain(..waiting.len().saturating_sub(MAX_WAITING - 1));
                let request = Vec::new();
                waiting.push_back(Visitor { stream, request });
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            // Out of descriptors, the client stays queued and would wake us at once.
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
}

impl Visitor {
    /// Succeeds once the request's head is complete.
    fn read_request(&mut self) -> io::Result<()> {
        let mut buffer = [0; 1024];
        while self.request.len() < MAX_REQUEST_LEN {
            match self.stream.read(&mut buffer)? {
                0 => break,
                len => self.request.extend(&buffer[..len]),
            }
            let has = |end: &[u8]| self.request.windows(end.len()).any(|bytes| bytes == end);
            if has(b"\n\r\n") || has(b"\n\n") {
                return Ok(());
            }
        }
        Err(io::ErrorKind::InvalidData.into())
    }

    fn answer(&mut self, name: &str, interface: &Interface) -> io::Result<()> {
        let mut words = self.request.split(|byte| b" ?".contains(byte));
        let (method, path) = (words.next(), words.next());
        let (status, body) = match (method, path) {
            (Some(b"GET" | b"HEAD"), Some(b"/metrics")) => ("200 OK", page(name, interface)?),
            (Some(b"GET" | b"HEAD"), _) => ("404 Not Found", "See /metrics\n".into()),
            _ => ("405 Method Not Allowed", String::new()),
        };
        let head = format!(
            "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8\r\n\
             Content-Length: {}\r\nAllow: GET, HEAD\r\nConnection: close\r\n\r\n",
            body.len()
        );
        let body = if method == Some(b"HEAD") { "" } else { &body };
        self.stream.set_nonblocking(false)?;
        let deadline = Instant::now() + ANSWER_PATIENCE;
        for mut rest in [head.as_bytes(), body.as_bytes()] {
            while !rest.is_empty() {
                // A timeout of zero is refused, which ends the answer.
                let left = deadline.saturating_duration_since(Instant::now());
                self.stream.set_write_timeout(Some(left))?;
                let written = self.stream.write(rest);
                rest = &rest[written.map_err(io::Error::other)?..];
            }
        }
        Ok(())
    }
}

fn page(name: &str, interface: &Interface) -> io::Result<String> {
    let reply = control::statistics(interface)?;
    let report = Report::read(&mut Lines::new(&reply[..]))?;
    super::render(name, &report).map_err(io::Error::other)
}
