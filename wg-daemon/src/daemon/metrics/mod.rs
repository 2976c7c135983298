//! Serves the metrics page and `/healthz` over HTTP.
//!
//! The page is made piece by piece as its reader takes it. A reader that is slow, or has
//! stalled, therefore costs a small buffer and holds up nobody.

mod health;
mod page;

use std::convert::Infallible;
use std::rc::Rc;

use futures_util::stream::LocalBoxStream;
use futures_util::{StreamExt, stream};
use http_body_util::{Either, Full, StreamBody};
use hyper::body::{Bytes, Frame, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};

use super::clients::{Busy, Clients};
use super::interface::Interface;
use crate::diagnosis::HostAccess;
use health::Examination;

const MAX_CLIENTS: usize = 32;
/// Bounds a request's head, and what waits to be sent.
const BUFFER_LEN: usize = 8 << 10;
/// About 32 KiB.
const PIECE_LINES: usize = 256;

type Pieces = LocalBoxStream<'static, Result<Frame<Bytes>, Infallible>>;
type Body = Either<Full<Bytes>, StreamBody<Pieces>>;

pub struct Server {
    listener: TcpListener,
    name: Rc<str>,
    access: Option<HostAccess>,
}

/// What a client's task reads.
#[derive(Clone)]
struct Pages {
    name: Rc<str>,
    interface: &'static Interface,
    access: Option<HostAccess>,
}

impl Server {
    /// Opens what the diagnosis needs, so it must come before the sandbox.
    pub fn new(listener: TcpListener, name: &str) -> Self {
        Self {
            listener,
            name: name.into(),
            access: HostAccess::open(name).map(HostAccess::for_sandbox),
        }
    }

    pub async fn serve(&self, interface: &'static Interface, descriptors: usize) -> Infallible {
        let pages = Pages {
            name: self.name.clone(),
            interface,
            access: self.access.clone(),
        };
        let answer = |(stream, _), busy| pages.clone().answer(stream, busy);
        let clients = Clients::new("metrics", MAX_CLIENTS, descriptors);
        let accept = async || self.listener.accept().await;
        clients.serve(accept, answer).await
    }
}

impl Pages {
    async fn answer(self, stream: TcpStream, busy: Busy) {
        let service = service_fn(|request| {
            busy.set(true);
            self.respond(request)
        });
        let mut http = http1::Builder::new();
        http.keep_alive(false).half_close(true);
        http.title_case_headers(true).max_buf_size(BUFFER_LEN);
        if let Err(error) = http.serve_connection(TokioIo::new(stream), service).await {
            log::debug!("a metrics client was not served: {error}");
        }
    }

    async fn respond(&self, request: Request<Incoming>) -> hyper::http::Result<Response<Body>> {
        // The link itself counts what its queues have no room for.
        self.interface.follow_link().await;
        let text = |text: &str| Either::Left(Full::from(text.to_owned()));
        let is_reading = matches!(*request.method(), Method::GET | Method::HEAD);
        let (status, body) = match request.uri().path() {
            _ if !is_reading => (StatusCode::METHOD_NOT_ALLOWED, text("")),
            "/metrics" => (StatusCode::OK, self.metrics()),
            "/healthz" => match self.examine().await.complaints().await {
                Some(complaints) => (StatusCode::SERVICE_UNAVAILABLE, text(&complaints)),
                None => (StatusCode::OK, text("ok\n")),
            },
            _ => (StatusCode::NOT_FOUND, text("See /metrics and /healthz\n")),
        };
        Response::builder()
            .status(status)
            .header(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")
            .header(ALLOW, "GET, HEAD")
            .body(body)
    }

    fn examine(&self) -> impl Future<Output = Examination> + use<> {
        Examination::begin(self.interface, self.access.clone())
    }

    fn metrics(&self) -> Body {
        let (name, interface) = (self.name.clone(), self.interface);
        let count = interface.datapath.device.peer_count();
        let counters = page::counters(&name, &interface.report(), count, move || interface.peers());
        let examination = stream::once(self.examine());
        let problems = examination.flat_map(move |it| page::problems(&name, it));
        let pieces = stream::iter(counters).chain(problems).chunks(PIECE_LINES);
        let frames = pieces.then(async |lines| {
            tokio::task::yield_now().await;
            Ok(Frame::data(Bytes::from(lines.concat())))
        });
        Either::Right(StreamBody::new(frames.boxed_local()))
    }
}
