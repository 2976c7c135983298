//! Parses requests. A `set` is read and checked to its end before any of it applies.

use tokio::io::AsyncRead;
use wg_engine::uapi::Settings;

use super::lines::Lines;
use crate::platform::errno;
use crate::platform::socket::link_index;

/// Room for a million peers.
const MAX_REQUEST_LEN: usize = 256 << 20;

pub enum Request {
    Get,
    Stats,
    /// Succeeds if every thread of the data path runs.
    Health,
    /// Waits a little for an endpoint to move.
    Watch,
    /// What has happened to peers since this connection last asked.
    Events,
    /// From now on, the names on this connection are those of a configuration file.
    FileNames,
    Set(Settings),
}

/// Why a request is refused. It never quotes the request, which may hold keys.
#[derive(Debug, PartialEq, Eq)]
pub struct Refusal {
    pub errno: i32,
    pub cause: &'static str,
    /// Counted from the verb.
    pub line: usize,
    /// The request's end was not found, so nothing more can be read after it.
    pub closes: bool,
}

/// Reads all the requests of a connection, for tests and the fuzzer.
#[cfg(any(test, fuzzing))]
pub fn read_all(source: impl AsyncRead + Unpin) -> Vec<Result<Request, Refusal>> {
    let (mut lines, mut requests) = (Lines::new(source), Vec::new());
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.expect("a runtime without I/O").block_on(async {
        while let Some(request) = read(&mut lines).await {
            if matches!(requests.push_mut(request), Err(refusal) if refusal.closes) {
                break;
            }
        }
    });
    requests
}

/// Reads one request. `None` ends the connection without a reply.
pub async fn read(lines: &mut Lines<impl AsyncRead + Unpin>) -> Option<Result<Request, Refusal>> {
    let mut request = match lines.next().await.ok()?? {
        b"get=1" => Ok(Request::Get),
        b"stats=1" => Ok(Request::Stats),
        b"health=1" => Ok(Request::Health),
        b"watch=1" => Ok(Request::Watch),
        b"events=1" => Ok(Request::Events),
        b"file_names=1" => Ok(Request::FileNames),
        b"set=1" => Ok(Request::Set(Settings::default())),
        _ => return None,
    };
    let (mut line, mut total_len) = (1, 0);
    loop {
        line += 1;
        let refusal = |errno, cause, closes| Refusal {
            errno,
            cause,
            line,
            closes,
        };
        let text = match lines.next().await {
            Ok(Some(text)) => text,
            // The end of the stream completes a set, but not a get.
            Ok(None) if !matches!(request, Ok(Request::Set(_)) | Err(_)) => return None,
            Ok(None) => return Some(request),
            Err(_) => return Some(Err(refusal(errno::EIO, "unreadable, or over 64 KiB", true))),
        };
        total_len += text.len() + 1;
        if total_len > MAX_REQUEST_LEN {
            return Some(Err(refusal(
                errno::E2BIG,
                "the request is over 256 MiB",
                true,
            )));
        }
        let text = text.strip_suffix(b"\r").unwrap_or(text);
        if text.is_empty() {
            return Some(request);
        }
        let result = match &mut request {
            Ok(Request::Set(settings)) => settings
                .parse_line(text, link_index)
                .map_err(|error| (error.errno(), error.cause())),
            Ok(_) => Err((errno::EINVAL, "only a set has a body")),
            Err(_) => continue,
        };
        if let Err((errno, cause)) = result {
            request = Err(refusal(errno, cause, false));
        }
    }
}
