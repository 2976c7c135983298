//! Serves the metrics page over HTTP.
//!
//! The page is made piece by piece as its reader takes it. A reader that is slow, or has
//! stalled, therefore costs a small buffer and holds up nobody.

mod page;

use std::convert::Infallible;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::clients::{Busy, Clients};
use super::interface::Interface;

const MAX_CLIENTS: usize = 32;
/// Bounds a request's head, and what waits to be sent.
const BUFFER_LEN: usize = 8 << 10;
const PIECE_LEN: usize = 32 << 10;

type Body = UnsyncBoxBody<Bytes, Infallible>;

pub async fn serve(
    listener: &TcpListener,
    name: &str,
    interface: &'static Interface,
    descriptors: usize,
) -> Infallible {
    let name = Arc::<str>::from(name);
    let answer = |(stream, _), busy| answer(stream, name.clone(), interface, busy);
    let clients = Clients::new("metrics", MAX_CLIENTS, descriptors);
    clients
        .serve(async || listener.accept().await, answer)
        .await
}

async fn answer(stream: TcpStream, name: Arc<str>, interface: &'static Interface, busy: Busy) {
    // The link itself counts what its queues have no room for.
    interface.follow_link().await;
    let service = service_fn(|request| {
        busy.set(true);
        std::future::ready(respond(&request, &name, interface))
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true);
    http.title_case_headers(true).max_buf_size(BUFFER_LEN);
    if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
        log::debug!("a metrics client was not served: {error}");
    }
}

fn respond<B>(
    request: &Request<B>,
    name: &str,
    interface: &'static Interface,
) -> hyper::http::Result<Response<Body>> {
    let text = |text: &'static str| Full::from(text).boxed_unsync();
    let (status, body) = match (request.method(), request.uri().path()) {
        (&Method::GET | &Method::HEAD, "/metrics") => (StatusCode::OK, metrics(name, interface)),
        (&Method::GET | &Method::HEAD, _) => (StatusCode::NOT_FOUND, text("See /metrics\n")),
        _ => (StatusCode::METHOD_NOT_ALLOWED, text("")),
    };
    Response::builder()
        .status(status)
        .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
        .header(ALLOW, "GET, HEAD")
        .body(body)
}

fn metrics(name: &str, interface: &'static Interface) -> Body {
    let count = interface.datapath.device.peer_count();
    let mut lines = page::lines(name, &interface.report(), count, || interface.peers());
    let pieces = std::iter::from_fn(move || {
        let mut piece = lines.next()?;
        while piece.len() < PIECE_LEN
            && let Some(line) = lines.next()
        {
            piece += &line;
        }
        Some(piece)
    });
    let frames = stream::iter(pieces).then(async |piece| {
        tokio::task::yield_now().await;
        Ok(Frame::data(Bytes::from(piece)))
    });
    StreamBody::new(frames).boxed_unsync()
}
