//! The messages of SOCKS 5 (RFC 1928) and of its passwords (RFC 1929).
//!
//! Nothing is read beyond a message's end, since the client's data may follow at once.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};

use futures_util::FutureExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::address::{Host, Target};
use super::password::Password;

const VERSION: u8 = 5;
const NO_LOGIN: u8 = 0;
const PASSWORD_LOGIN: u8 = 2;
const NO_METHOD: u8 = 0xff;
const LOGIN_VERSION: u8 = 1;
const IPV4: u8 = 1;
const NAME: u8 = 3;
const IPV6: u8 = 4;

#[derive(Debug, PartialEq)]
pub enum Request {
    Connect(Target),
    /// With the port that the client will send from, or zero.
    Associate(u16),
}

#[derive(Clone, Copy)]
pub enum Status {
    Success = 0,
    Failure = 1,
    NotAllowed = 2,
    HostUnreachable = 4,
    Refused = 5,
    UnknownCommand = 7,
    UnknownAddressType = 8,
}

impl From<&io::Error> for Status {
    fn from(error: &io::Error) -> Self {
        match error.kind() {
            ErrorKind::PermissionDenied => Self::NotAllowed,
            ErrorKind::ConnectionRefused => Self::Refused,
            ErrorKind::NotFound | ErrorKind::HostUnreachable | ErrorKind::TimedOut => {
                Self::HostUnreachable
            }
            ErrorKind::Unsupported => Self::UnknownAddressType,
            _ => Self::Failure,
        }
    }
}

/// Takes a client through its greeting and login to its request. A client that fails has been
/// told so, where the protocol has a way.
pub async fn negotiate(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    password: Option<Password>,
) -> io::Result<Request> {
    expect(client, VERSION).await?;
    let methods = read_counted(client).await?;
    // Some clients that have been given a password offer nothing else.
    let may_skip = password.is_none() && methods.contains(&NO_LOGIN);
    if may_skip {
        client.write_all(&[VERSION, NO_LOGIN]).await?;
    } else if methods.contains(&PASSWORD_LOGIN) {
        client.write_all(&[VERSION, PASSWORD_LOGIN]).await?;
        log_in(client, password).await?;
    } else {
        client.write_all(&[VERSION, NO_METHOD]).await?;
        return Err(io::Error::other("it offers no password"));
    }

    expect(client, VERSION).await?;
    let [command, _reserved] = read_array(client).await?;
    let (status, error) = match (command, read_target(client).await) {
        (_, Err(error)) => (Status::from(&error), error),
        (1, Ok(target)) => return Ok(Request::Connect(target)),
        (3, Ok(source)) => return Ok(Request::Associate(source.port)),
        _ => (Status::UnknownCommand, io::Error::other("unknown command")),
    };
    client.write_all(&reply(status, None)).await?;
    Err(error)
}

async fn log_in(
    client: &mut (impl AsyncRead + AsyncWrite + Unpin),
    password: Option<Password>,
) -> io::Result<()> {
    expect(client, LOGIN_VERSION).await?;
    let _user = read_counted(client).await?;
    let given = Password::of(&read_counted(client).await?);
    let is_wrong = password.is_some_and(|password| password != given);
    client.write_all(&[LOGIN_VERSION, is_wrong.into()]).await?;
    match is_wrong {
        true => Err(io::Error::other("its password is wrong")),
        false => Ok(()),
    }
}

pub fn reply(status: Status, bound: Option<SocketAddr>) -> Vec<u8> {
    let bound = bound.unwrap_or(([0; 4], 0).into());
    with_address([VERSION, status as u8, 0], bound)
}

/// What precedes a datagram from `source` on its way to the client.
pub fn datagram_header(source: SocketAddr) -> Vec<u8> {
    with_address([0; 3], source)
}

/// A client's datagram, as its target and its data. `None` for a fragment, too.
pub fn read_datagram(bytes: &[u8]) -> Option<(Target, &[u8])> {
    let mut rest = bytes.strip_prefix(&[0; 3])?;
    let target = read_target(&mut rest).now_or_never()?.ok()?;
    Some((target, rest))
}

fn with_address(front: [u8; 3], address: SocketAddr) -> Vec<u8> {
    let port = address.port().to_be_bytes();
    match address.ip() {
        IpAddr::V4(ip) => [&front[..], &[IPV4], &ip.octets(), &port].concat(),
        IpAddr::V6(ip) => [&front[..], &[IPV6], &ip.octets(), &port].concat(),
    }
}

async fn read_target(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Target> {
    let address = |ip: IpAddr| Ok(Host::Address(ip.to_canonical()));
    let host = match from.read_u8().await? {
        IPV4 => address(read_array::<4>(from).await?.into()),
        IPV6 => address(read_array::<16>(from).await?.into()),
        NAME => String::from_utf8_lossy(&read_counted(from).await?).parse(),
        _ => return Err(ErrorKind::Unsupported.into()),
    };
    let port = from.read_u16().await?;
    let host = host.map_err(|cause| io::Error::new(ErrorKind::NotFound, cause))?;
    Ok(Target { host, port })
}

async fn expect(from: &mut (impl AsyncRead + Unpin), version: u8) -> io::Result<()> {
    match from.read_u8().await? == version {
        true => Ok(()),
        false => Err(io::Error::other("it does not speak SOCKS 5")),
    }
}

async fn read_array<const N: usize>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).await?;
    Ok(bytes)
}

/// A byte with the length, and then so many.
async fn read_counted(from: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; from.read_u8().await?.into()];
    from.read_exact(&mut bytes).await?;
    Ok(bytes)
}
