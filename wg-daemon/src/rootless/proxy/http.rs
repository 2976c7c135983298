//! Serves one client of the HTTP proxy: CONNECT, and plain requests for `http://` URLs.
//!
//! hyper reads and writes both sides. Bodies stream through, and each plain request gets a
//! connection of its own.

use std::cell::Cell;
use std::convert::Infallible;
use std::io::{self, ErrorKind};
use std::rc::Rc;

use base64ct::{Base64, Encoding};
use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{self, HeaderMap, HeaderValue};
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, Request, Response, StatusCode, Uri, Version};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net;

use super::address::Target;
use super::clients::{REQUEST_PATIENCE, Seat};
use super::dialer::Dialer;
use super::password::Password;
use super::relay;
use crate::rootless::stack::TcpStream;

/// Bounds a message's head, and what waits to be passed on in each direction.
const BUFFER_LEN: usize = 32 << 10;
/// These concern one connection, and so stop here (RFC 9110, section 7.6.1).
const HOP_BY_HOP: [&str; 7] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "upgrade",
];

type Body = Either<Incoming, Full<Bytes>>;

struct Session {
    seat: Seat,
    dialer: Rc<Dialer>,
    password: Option<Password>,
    /// What a CONNECT has opened, to be relayed once its answer has gone.
    opened: Cell<Option<(OnUpgrade, TcpStream)>>,
}

pub async fn serve(
    client: net::TcpStream,
    seat: Seat,
    dialer: Rc<Dialer>,
    password: Option<Password>,
) {
    let session = &Session {
        seat,
        dialer,
        password,
        opened: Cell::new(None),
    };
    let served = async {
        let service =
            service_fn(|request| async { Ok::<_, Infallible>(session.respond(request).await) });
        let mut http = hyper::server::conn::http1::Builder::new();
        http.timer(TokioTimer::new())
            .header_read_timeout(REQUEST_PATIENCE);
        http.half_close(true).max_buf_size(BUFFER_LEN);
        http.preserve_header_case(true).title_case_headers(true);
        let connection = http.serve_connection(TokioIo::new(client), service);
        connection.with_upgrades().await?;
        if let Some((upgrade, remote)) = session.opened.take()
            && let Ok(parts) = upgrade.await?.downcast::<TokioIo<net::TcpStream>>()
        {
            // The copy lets hyper's buffer go.
            let early = Vec::from(&parts.read_buf[..]);
            drop(parts.read_buf);
            relay::with_socket(parts.io.into_inner(), &early, remote).await;
        }
        Ok::<_, hyper::Error>(())
    };
    if let Err(error) = served.await {
        log::debug!("dropped an HTTP client: {error}");
    }
}

impl Session {
    async fn respond(&self, mut request: Request<Incoming>) -> Response<Body> {
        let given = password_in(request.headers());
        if self.password.is_some_and(|it| Some(it) != given) {
            let status = StatusCode::PROXY_AUTHENTICATION_REQUIRED;
            let mut response = refusal(status, "this proxy needs its password");
            let challenge = HeaderValue::from_static("Basic realm=\"wg-daemon\"");
            (response.headers_mut()).insert(header::PROXY_AUTHENTICATE, challenge);
            return response;
        }
        let target = match target_of(request.method(), request.uri()) {
            Ok(target) => target,
            Err(cause) => return refusal(StatusCode::BAD_REQUEST, cause),
        };
        self.seat.keep();
        let passed = async {
            let remote = self.dialer.connect_or_log(&target).await?;
            if request.method() != Method::CONNECT {
                return pass_on(request, remote).await.map_err(io::Error::other);
            }
            let upgrade = hyper::upgrade::on(&mut request);
            self.opened.set(Some((upgrade, remote)));
            Ok(Response::new(Either::Right(Full::default())))
        };
        passed.await.unwrap_or_else(|error| {
            let status = match error.kind() {
                ErrorKind::PermissionDenied => StatusCode::FORBIDDEN,
                ErrorKind::TimedOut => StatusCode::GATEWAY_TIMEOUT,
                _ => StatusCode::BAD_GATEWAY,
            };
            refusal(status, &format!("cannot reach {target}: {error}"))
        })
    }
}

pub fn password_in(headers: &HeaderMap) -> Option<Password> {
    let value = headers.get(header::PROXY_AUTHORIZATION)?.to_str().ok()?;
    let (scheme, encoded) = value.split_once(' ')?;
    let login = Base64::decode_vec(encoded.trim()).ok()?;
    let colon = login.iter().position(|byte| *byte == b':')?;
    (scheme.eq_ignore_ascii_case("basic")).then(|| Password::of(&login[colon + 1..]))
}

pub fn target_of(method: &Method, uri: &Uri) -> Result<Target, &'static str> {
    match (method, uri.scheme_str(), authority_of(uri)) {
        (&Method::CONNECT, _, Some(authority)) => authority.parse(),
        (_, Some("http"), Some(authority)) => match authority.rsplit_once(':') {
            Some((_, port)) if !port.ends_with(']') => authority.parse(),
            _ => format!("{authority}:80").parse(),
        },
        _ => Err("this is a proxy: ask for a whole http:// URL, or use CONNECT"),
    }
}

/// The host and any port, without a user.
fn authority_of(uri: &Uri) -> Option<&str> {
    uri.authority()?.as_str().rsplit('@').next()
}

async fn pass_on(mut request: Request<Incoming>, to: TcpStream) -> hyper::Result<Response<Body>> {
    let uri = std::mem::take(request.uri_mut());
    remove_hop_by_hop(request.headers_mut());
    if let Some(host) = authority_of(&uri).and_then(|it| it.parse().ok()) {
        request.headers_mut().insert(header::HOST, host);
    }
    if let Some(path) = uri
        .path_and_query()
        .and_then(|it| it.to_string().parse().ok())
    {
        *request.uri_mut() = path;
    }
    let mut http = hyper::client::conn::http1::Builder::new();
    http.preserve_header_case(true).title_case_headers(true);
    http.max_buf_size(BUFFER_LEN);
    let (mut sender, connection) = http.handshake(TokioIo::new(to)).await?;
    // It ends with the response's body, which shows any failure.
    tokio::task::spawn_local(connection);
    let mut response = sender.send_request(request).await?;
    remove_hop_by_hop(response.headers_mut());
    *response.version_mut() = Version::HTTP_11;
    Ok(response.map(Either::Left))
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter();
    let named = lists.flat_map(|list| list.to_str().unwrap_or_default().split(','));
    let named: Vec<_> = named.map(|name| name.trim().to_owned()).collect();
    for name in named.iter().map(String::as_str).chain(HOP_BY_HOP) {
        headers.remove(name);
    }
}

fn refusal(status: StatusCode, cause: &str) -> Response<Body> {
    let mut response = Response::new(Either::Right(format!("wg-daemon: {cause}\n").into()));
    *response.status_mut() = status;
    let plain = HeaderValue::from_static("text/plain; charset=utf-8");
    response.headers_mut().insert(header::CONTENT_TYPE, plain);
    response
}
