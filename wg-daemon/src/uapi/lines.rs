//! Reads lines of bounded length through a buffer that is erased afterwards,
//! since keys pass through it.

use std::io::{self, Read};

use zeroize::Zeroizing;

pub const MAX_LINE_LEN: usize = 64 << 10;

pub struct Lines<R> {
    source: R,
    buffer: Zeroizing<Vec<u8>>,
    start: usize,
    end: usize,
}

impl<R: Read> Lines<R> {
    pub fn new(source: R) -> Self {
        Self {
            source,
            buffer: Zeroizing::new(vec![0; MAX_LINE_LEN + 1]),
            start: 0,
            end: 0,
        }
    }

    /// The next line without its newline, which the last line may lack.
    pub fn next(&mut self) -> io::Result<Option<&[u8]>> {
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
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(0) => {
                    let end = std::mem::take(&mut self.end);
                    return Ok((end > 0).then(|| &self.buffer[..end]));
                }
                Ok(len) => self.end += len,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
