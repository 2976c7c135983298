//! Copies both ways between a local stream and one in the tunnel.
//!
//! Bytes go straight between the local socket and the stack's buffers. Nothing is read that
//! cannot be passed on, so a slow reader slows its sender. An end of stream goes on as one, and
//! a failure on either side resets the other.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;

use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net;

use crate::platform::socket;
use crate::rootless::stack::TcpStream;

/// `early` is what was read from `local` together with its request.
pub async fn with_socket(mut local: net::TcpStream, early: &[u8], mut remote: TcpStream) {
    let relayed = async {
        // Each write is all that has come, so nothing is gained by waiting for more.
        local.set_nodelay(true)?;
        socket::keep_alive(&local)?;
        remote.write_all(early).await?;
        let (mut reader, mut writer) = local.split();
        let up = async {
            upload(&mut reader, &remote).await?;
            // Nothing is read from now on that would show a reset.
            tokio::select! {
                ended = remote.end() => ended,
                _ = reader.ready(Interest::ERROR) => Err(io::ErrorKind::ConnectionReset.into()),
            }
        };
        let down = async {
            download(&remote, &mut writer).await?;
            writer.shutdown().await
        };
        // What came before a reset is passed on before the reset is.
        tokio::try_join!(biased; down, up)
    };
    if let Err(error) = relayed.await {
        log::debug!("a connection has failed: {error}");
        remote.reset();
        reset(local);
    }
}

/// Serves standard input and output, until both sides have closed.
pub async fn with_stdio(remote: &TcpStream) -> io::Result<()> {
    let up = async {
        upload(&mut tokio::io::stdin(), remote).await?;
        remote.end().await
    };
    let down = async {
        let mut stdout = tokio::io::stdout();
        let downloaded = download(remote, &mut stdout).await;
        stdout.flush().await.and(downloaded)?;
        socket::close_stdout()
    };
    // A reset shows in both directions. Output that is still being written goes first.
    let (mut up, mut down) = (std::pin::pin!(up), std::pin::pin!(down));
    tokio::select! {
        downloaded = &mut down => match downloaded {
            Ok(()) => up.await,
            failed => failed,
        },
        uploaded = &mut up => {
            if uploaded.is_err() {
                remote.reset();
            }
            uploaded.and(down.await)
        }
    }
}

pub fn reset(local: net::TcpStream) {
    // If this fails, the client sees an ordinary end of stream.
    let _ = local.set_zero_linger();
}

async fn upload(from: &mut (impl AsyncRead + Unpin), to: &TcpStream) -> io::Result<()> {
    loop {
        let filled = poll_fn(|cx| {
            to.poll_fill(cx.waker(), |room| {
                let mut room = ReadBuf::new(room);
                let read = Pin::new(&mut *from).poll_read(cx, &mut room);
                read.map_ok(|()| room.filled().len())
            })
        });
        if filled.await? == 0 {
            to.close();
            return Ok(());
        }
    }
}

async fn download(from: &TcpStream, to: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    loop {
        let taken = poll_fn(|cx| {
            from.poll_take(cx.waker(), |bytes| Pin::new(&mut *to).poll_write(cx, bytes))
        });
        if taken.await? == 0 {
            return Ok(());
        }
    }
}
