//! Reads lines of bounded length through a buffer that is erased afterwards,
//! since keys pass through it.

use std::io;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt};
use zeroize::Zeroizing;

pub const MAX_LINE_LEN: usize = 64 << 10;

pub struct Lines<R> {
    source: R,
    buffer: Zeroizing<Vec<u8>>,
    start: usize,
    end: usize,
    timeout: Option<Duration>,
    /// Bytes read since other tasks last had a turn.
    unyielded: usize,
    has_ended: bool,
}

impl<R: AsyncRead + Unpin> Lines<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: Zeroizing::new(vec![0; MAX_LINE_LEN + 1]),
            start: 0,
            end: 0,
            timeout: None,
            unyielded: 0,
            has_ended: false,
        }
    }

    /// Makes any one read fail that takes longer than `timeout`.
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Whether a read has met the end of the stream.
    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    /// The next line without its newline, which the last line may lack.
    pub async fn next(&mut self) -> io::Result<Option<&[u8]>> {
        let mut searched = self.start;
        loop {
            let unsearched = &self.buffer[searched..self.end];
            if let Some(at) = memchr::memchr(b'\n', unsearched) {
                let start = std::mem::replace(&mut self.start, searched + at + 1);
                return Ok(Some(&self.buffer[start..searched + at]));
            }
            self.buffer.copy_within(self.start..self.end, 0);
            (self.start, self.end) = (0, self.end - self.start);
            searched = self.end;
            if self.end == self.buffer.len() {
                return Err(io::Error::other("a line is longer than 64 KiB"));
            }
            self.fill().await?;
            if self.has_ended {
                let end = std::mem::take(&mut self.end);
                return Ok((end > 0).then(|| &self.buffer[..end]));
            }
        }
    }

    async fn fill(&mut self) -> io::Result<()> {
        // A fast sender would otherwise keep the thread for megabytes at a time.
        if self.unyielded >= MAX_LINE_LEN {
            self.unyielded = 0;
            tokio::task::yield_now().await;
        }
        let read = self.source.read(&mut self.buffer[self.end..]);
        let len = match self.timeout {
            Some(timeout) => tokio::time::timeout(timeout, read).await??,
            None => read.await?,
        };
        self.end += len;
        self.unyielded += len;
        self.has_ended = len == 0;
        Ok(())
    }
}
