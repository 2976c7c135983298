//! Looking a name up: by the system's resolver, or by a query of our own that carries a mark.
//!
//! The second is written by hand because no resolver lets its caller mark the socket, and only
//! marked datagrams go around a full tunnel. A false answer can cost time but nothing else,
//! since the handshake checks who is there.

use std::ffi::CStr;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;
use std::{fs, io};

use nix::sys::socket::{setsockopt, sockopt};
use simple_dns::rdata::RData;
use simple_dns::{CLASS, Name, Packet, PacketFlag, Question, RCODE, ResourceRecord, TYPE};
use tokio::net::UdpSocket;

pub const PORT: u16 = 53;
/// Where the first file points to a forwarder on this host, one of the others names the servers
/// behind it: those of systemd-resolved, NetworkManager and dnsmasq.
const FILES: [&str; 4] = [
    "/etc/resolv.conf",
    "/run/systemd/resolve/resolv.conf",
    "/run/NetworkManager/no-stub-resolv.conf",
    "/run/dnsmasq/resolv.conf",
];
/// As long as the C library waits for one answer.
const PATIENCE: Duration = Duration::from_secs(5);

/// The host's resolver settings as they are now.
#[derive(Default)]
pub struct Settings {
    pub servers: Vec<IpAddr>,
    pub search: Vec<String>,
}

impl Settings {
    pub fn read() -> Self {
        let mut settings = Self::default();
        for text in FILES.map(|path| fs::read(path).unwrap_or_default()) {
            for line in String::from_utf8_lossy(&text).lines() {
                let mut words = line.split_whitespace();
                match words.next() {
                    Some("nameserver") => {
                        let address = words.next().and_then(|word| word.parse::<IpAddr>().ok());
                        settings.servers.extend(address);
                    }
                    Some("search" | "domain") => settings.search.extend(words.map(String::from)),
                    _ => {}
                }
            }
        }
        settings
    }
}

/// Keeps a static program to /etc/hosts and DNS, which are built into it. For any other source in
/// nsswitch.conf it would load the host's module and a second C library, and might crash.
///
/// It must precede every thread.
pub fn avoid_host_modules() {
    #[cfg(target_env = "gnu")]
    {
        use libc::{c_char, c_int};
        unsafe extern "C" {
            fn __nss_configure_lookup(database: *const c_char, sources: *const c_char) -> c_int;
        }
        // SAFETY: the call has no precondition. It gives the dynamic loader's address, if any.
        if unsafe { libc::getauxval(libc::AT_BASE) } == 0 {
            // SAFETY: both strings end in a zero byte, and no look-up is under way.
            unsafe { __nss_configure_lookup(c"hosts".as_ptr(), c"files dns".as_ptr()) };
        }
    }
}

/// Asks the system's resolver. An error of the kind `NotFound` means that the name does not
/// exist; any other may pass.
pub async fn look_up(host: &str, port: u16) -> io::Result<Vec<SocketAddr>> {
    match tokio::net::lookup_host((host, port)).await {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) if error.raw_os_error().is_some() || is_temporary(&error) => Err(error),
        Err(error) => Err(io::Error::new(io::ErrorKind::NotFound, error)),
    }
}

/// The standard library keeps only the text of getaddrinfo's error.
fn is_temporary(error: &io::Error) -> bool {
    // SAFETY: gai_strerror returns a static string that ends in a zero byte.
    let text = unsafe { CStr::from_ptr(libc::gai_strerror(libc::EAI_AGAIN)) };
    error.to_string().ends_with(&*text.to_string_lossy())
}

/// Asks one server for the addresses of both families. The list is empty if it knows of none.
pub async fn ask(server: IpAddr, host: &str, mark: u32) -> io::Result<Vec<IpAddr>> {
    let ask_for =
        async |kind| tokio::time::timeout(PATIENCE, query(server, host, kind, mark)).await?;
    match tokio::join!(ask_for(TYPE::A), ask_for(TYPE::AAAA)) {
        (Err(error), Err(_)) => Err(error),
        (ipv4, ipv6) => Ok([ipv4, ipv6].into_iter().flatten().flatten().collect()),
    }
}

/// A query with a random id, and that id.
pub fn build_query(host: &str, kind: TYPE) -> io::Result<(u16, Vec<u8>)> {
    let id = getrandom::u32().map_err(|_| io::ErrorKind::Other)? as u16;
    let mut query = Packet::new_query(id);
    query.set_flags(PacketFlag::RECURSION_DESIRED);
    let name = Name::new(host).map_err(io::Error::other)?;
    let question = Question::new(name, kind.into(), CLASS::IN.into(), false);
    query.questions.push(question);
    Ok((id, query.build_bytes_vec().map_err(io::Error::other)?))
}

pub fn address_in(record: &ResourceRecord) -> Option<IpAddr> {
    match &record.rdata {
        RData::A(a) => Some(Ipv4Addr::from(a.address).into()),
        RData::AAAA(a) => Some(Ipv6Addr::from(a.address).into()),
        _ => None,
    }
}

async fn query(server: IpAddr, host: &str, kind: TYPE, mark: u32) -> io::Result<Vec<IpAddr>> {
    let (id, query) = build_query(host, kind)?;
    let any: IpAddr = match server {
        IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
        IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
    };
    let socket = UdpSocket::bind((any, 0)).await?;
    setsockopt(&socket, sockopt::Mark, &mark)?;
    socket.connect((server, PORT)).await?;
    socket.send(&query).await?;
    let mut bytes = [0; 512];
    let len = socket.recv(&mut bytes).await?;
    let reply = Packet::parse(&bytes[..len]).map_err(io::Error::other)?;
    if reply.id() != id || !matches!(reply.rcode(), RCODE::NoError | RCODE::NameError) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    Ok(reply.answers.iter().filter_map(address_in).collect())
}
