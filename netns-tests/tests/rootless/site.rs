//! A user's host, and a private network behind wireguard-go with a few services on it.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::thread;

use netns_tests::Implementation::{Go, Ours};
use netns_tests::{End, KeyPair, Link, Namespace, PATIENCE, PORT, Process, User, wait_until, wire};
use nix::sys::socket::{setsockopt, sockopt};

/// The user is 10.0.0.1 and fd00::1, and the server 10.0.0.2 and fd00::2. On the wire between
/// them the server is 198.18.0.2, which is outside the tunnel.
pub struct Site {
    pub user: User,
    pub server: End,
}

impl Site {
    /// The user has `wg0.conf`. The server has [`echo`] on port 7 and [`web`] on port 80.
    pub fn new() -> Self {
        let (near, far) = (Namespace::new(), Namespace::new());
        let [_, link] = Link::join(&near, &far, 0);
        let site = Self {
            user: User::new(&near, &Ours.program()),
            server: End::start(&far, link, 2, Go),
        };
        site.add_client("wg0.conf", 1);
        serve(&far, "[::]:7", echo);
        serve(&far, "[::]:80", web);
        site
    }

    /// Gives the user a file for another key, as host number `host`.
    pub fn add_client(&self, file: &str, host: u8) {
        let (keys, server) = (KeyPair::generate(), self.server.keys.public);
        let own = format!("10.0.0.{host}/32,fd00::{host}/128");
        (self.server).set(&format!("peer {} allowed-ips {own}", keys.public));
        let text = format!(
            "[Interface]\nPrivateKey = {}\nAddress = {own}\nDNS = 10.0.0.2, corp\n[Peer]\n\
             PublicKey = {server}\nEndpoint = 198.18.0.2:{PORT}\n\
             AllowedIPs = 10.0.0.0/24, fd00::/64\n",
            keys.private
        );
        self.user.write(file, &text);
    }

    /// Applies a script of sed's to `wg0.conf`.
    pub fn edit(&self, script: &str) {
        self.user.run(&format!("sed -i '{script}' wg0.conf"));
    }

    /// The network's DNS server, which logs its queries.
    pub fn start_dns(&self) -> Process {
        let many = (100..150).map(|host| format!(" --host-record=many.corp,fd00::{host}"));
        let records = format!(
            "--host-record=web.corp,10.0.0.2 --host-record=six.corp,fd00::2 \
             --host-record=outside.corp,198.18.0.2 --host-record=half.corp,10.0.0.99,fd00::2{}",
            many.collect::<String>()
        );
        start_dns(&self.server.namespace, "10.0.0.2", &records)
    }

    pub fn proxy(&self, options: &str) -> Process {
        self.user.start_proxy(&format!("wg0.conf {options}"))
    }

    /// Connects to a port on the user's loopback.
    pub fn connect(&self, port: u16) -> TcpStream {
        connect(&self.user.namespace, &format!("127.0.0.1:{port}")).unwrap()
    }

    /// The user's run-time files.
    pub fn files(&self) -> String {
        self.user.run("find /run/user -mindepth 3 -printf '%f '")
    }
}

pub fn start_dns(host: &Namespace, address: &str, records: &str) -> Process {
    let server = host.spawn(&format!(
        "dnsmasq --no-daemon --conf-file=/dev/null --no-resolv --no-hosts --log-queries \
         --log-facility=- --bind-interfaces --listen-address={address} --local=/#/ {records}"
    ));
    wait_until("dnsmasq to start", || server.log().contains("started"));
    server
}

/// The packet process of a `run` or a `proxy`.
pub fn daemon_of(parent: &Process, site: &Site) -> String {
    let find = format!("pgrep --parent {} --exact wg-daemon", parent.pid());
    site.user.namespace.run(&find)
}

pub fn connect(host: &Namespace, address: &str) -> io::Result<TcpStream> {
    let address = address.parse().unwrap();
    let stream = host.enter(|| TcpStream::connect_timeout(&address, PATIENCE))?;
    Ok(patient(stream))
}

fn patient(stream: TcpStream) -> TcpStream {
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    stream.set_write_timeout(Some(PATIENCE)).unwrap();
    stream
}

/// Its `accept` gives up after [`PATIENCE`], and so do the reads of what that returns.
pub fn listen(host: &Namespace, address: &str) -> TcpListener {
    let listener = host.enter(|| TcpListener::bind(address)).unwrap();
    let limit = nix::sys::time::TimeVal::new(PATIENCE.as_secs() as _, 0);
    setsockopt(&listener, sockopt::ReceiveTimeout, &limit).unwrap();
    listener
}

/// Answers each client on a thread, until none has come for a long time.
pub fn serve(host: &Namespace, address: &str, answer: fn(&TcpStream) -> io::Result<()>) {
    let listener = listen(host, address);
    thread::spawn(move || {
        for stream in (0..4).flat_map(|_| listener.incoming().map_while(Result::ok)) {
            thread::spawn(move || answer(&stream));
        }
    });
}

pub fn echo(mut stream: &TcpStream) -> io::Result<()> {
    io::copy(&mut { stream }, &mut stream).map(drop)
}

/// Answers with the caller's address, and then the whole request.
pub fn web(mut stream: &TcpStream) -> io::Result<()> {
    let mut body = format!("from {}\n", stream.peer_addr()?.ip().to_canonical());
    let (mut reader, mut len) = (BufReader::new(stream), 0);
    for line in (&mut reader)
        .lines()
        .map_while(Result::ok)
        .take_while(|it| !it.is_empty())
    {
        let given = line.strip_prefix("Content-Length: ");
        len = given.map_or(len, |it| it.parse().unwrap());
        body += &(line + "\n");
    }
    reader.take(len).read_to_string(&mut body)?;
    let len = body.len();
    write!(
        stream,
        "HTTP/1.1 200 OK\r\nContent-Length: {len}\r\nConnection: close\r\n\r\n{body}"
    )
}

/// Answers each datagram with itself, until none has come for a while.
pub fn serve_udp_echo(host: &Namespace, address: &str) {
    let socket = host.udp(address.parse::<SocketAddr>().unwrap());
    thread::spawn(move || {
        let mut bytes = vec![0; 1 << 16];
        while let Ok((len, from)) = socket.recv_from(&mut bytes) {
            socket.send_to(&bytes[..len], from).unwrap();
        }
    });
}

/// Sends so much to an [`echo`] while it reads, closes its own half, and expects the same back.
#[track_caller]
pub fn expect_echo(stream: &TcpStream, len: usize) {
    let (sent, mut received) = (wire::noise(0, len), Vec::new());
    thread::scope(|scope| {
        let (mut stream, sent) = (stream, &sent);
        scope.spawn(move || stream.write_all(sent).and(stream.shutdown(Shutdown::Write)));
        Read::read_to_end(&mut stream, &mut received).unwrap();
    });
    assert!(
        received == sent,
        "{} of {len} bytes came back",
        received.len()
    );
}

#[track_caller]
pub fn receive(socket: &UdpSocket) -> Vec<u8> {
    let mut bytes = vec![0; 1 << 16];
    let len = socket.recv(&mut bytes).unwrap();
    bytes[..len].into()
}

pub fn reset(stream: TcpStream) {
    let linger = nix::libc::linger {
        l_onoff: 1,
        l_linger: 0,
    };
    setsockopt(&stream, sockopt::Linger, &linger).unwrap();
}

#[track_caller]
pub fn expect_reset(mut stream: &TcpStream) {
    let read = stream.read(&mut [0]).map_err(|error| error.kind());
    assert_eq!(read, Err(io::ErrorKind::ConnectionReset));
}

#[track_caller]
pub fn expect_text(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}
