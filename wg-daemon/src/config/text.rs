//! From bytes, however an editor saved them, to lines of text.
//!
//! Every buffer is allocated at its final size and erased on drop, since a buffer that
//! grew would leave keys behind.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE, WINDOWS_1252};
use zeroize::Zeroizing;

/// Some DOS tools end a file with it.
const END_OF_FILE: &[u8] = b"\x1a";

pub struct Line {
    pub number: usize,
    /// Where it stands, with its line ending, in the text that [`edit`] passes on.
    pub span: Range<usize>,
    pub text: Zeroizing<String>,
    /// Where the first byte that is not UTF-8 was. The code page is a guess, which
    /// will do for a comment but not for a command.
    pub guessed_from: Option<usize>,
}

pub fn for_each_line(bytes: &[u8], mut visit: impl FnMut(Line)) {
    let converted = from_utf16(bytes);
    let bytes = converted.as_ref().map_or(bytes, |text| text.as_bytes());
    let bytes = bytes.strip_suffix(END_OF_FILE).unwrap_or(bytes);
    let (mut number, mut start) = (0, 0);
    for mut line in bytes.split(|byte| *byte == b'\n') {
        let end = bytes.len().min(start + line.len() + 1);
        // Converting twice to CRLF leaves two of them.
        while let Some(shorter) = line.strip_suffix(b"\r") {
            line = shorter;
        }
        let mut lines = line.split(|byte| *byte == b'\r').peekable();
        while let Some(line) = lines.next() {
            let next = lines.peek().map_or(end, |_| start + line.len() + 1);
            number += 1;
            visit(decode_line(number, start..next, line));
            start = next;
        }
    }
}

/// Lets `change` rewrite a file as bytes in which ASCII stands for itself, and gives the
/// result in the file's own encoding.
pub fn edit(file: &[u8], change: impl FnOnce(&[u8]) -> Zeroizing<Vec<u8>>) -> Zeroizing<Vec<u8>> {
    let converted = from_utf16(file);
    let whole = converted.as_ref().map_or(file, |text| text.as_bytes());
    let text = whole.strip_suffix(END_OF_FILE).unwrap_or(whole);
    let changed = Zeroizing::new([&change(text), &whole[text.len()..]].concat());
    let unit = match utf16_order(file) {
        None => return changed,
        Some(order) if order == UTF_16LE => u16::to_le_bytes,
        Some(_) => u16::to_be_bytes,
    };
    let mut encoded = Zeroizing::new(Vec::with_capacity(2 * changed.len()));
    encoded.extend(
        String::from_utf8_lossy(&changed)
            .encode_utf16()
            .flat_map(unit),
    );
    encoded
}

/// What ends the first line.
pub fn line_ending(text: &[u8]) -> &'static [u8] {
    match text
        .iter()
        .position(|byte| b"\r\n".contains(byte))
        .map(|at| &text[at..])
    {
        Some([b'\r', b'\n', ..]) => b"\r\n",
        Some([b'\r', ..]) if !text.contains(&b'\n') => b"\r",
        _ => b"\n",
    }
}

/// encoding_rs knows UTF-16 only by its byte order mark, but stored files that lack one
/// must keep working. Their first character is ASCII, which tells the order.
fn utf16_order(bytes: &[u8]) -> Option<&'static Encoding> {
    match bytes {
        [0xff, 0xfe, ..] | [1..0x80, 0, ..] => Some(UTF_16LE),
        [0xfe, 0xff, ..] | [0, 1..0x80, ..] => Some(UTF_16BE),
        _ => None,
    }
}

fn from_utf16(bytes: &[u8]) -> Option<Zeroizing<String>> {
    let mut decoder = utf16_order(bytes)?.new_decoder_without_bom_handling();
    let room = decoder.max_utf8_buffer_length(bytes.len())? + 1;
    let mut text = Zeroizing::new(String::with_capacity(room));
    // With that much room, one call takes all the input.
    let _ = decoder.decode_to_string(bytes, &mut text, true);
    // Half a character means that the file was cut short. The parser refuses the NUL.
    if bytes.len() % 2 == 1 {
        text.push('\0');
    }
    Some(text)
}

/// Only the stray bytes are read as Windows-1252, so a UTF-8 hook keeps its meaning in a
/// file to which another editor has added a comment.
fn decode_line(number: usize, span: Range<usize>, bytes: &[u8]) -> Line {
    let mut text = Zeroizing::new(String::with_capacity(3 * bytes.len()));
    let mut guessed_from = None;
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        if !chunk.invalid().is_empty() {
            guessed_from.get_or_insert(text.len());
            text.push_str(&WINDOWS_1252.decode_without_bom_handling(chunk.invalid()).0);
        }
    }
    Line {
        number,
        span,
        text,
        guessed_from,
    }
}

/// Space, and what is invisible and comes along when text is pasted: byte order
/// marks, zero-width characters and marks of direction.
pub fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}'..='\u{200f}' | '\u{2060}')
}

/// `text` without any blank, which is how `wg` reads a line.
pub fn squeeze(text: &str) -> Zeroizing<String> {
    let mut squeezed = Zeroizing::new(String::with_capacity(text.len()));
    squeezed.extend(text.chars().filter(|c| !is_blank(*c)));
    squeezed
}

pub fn decimal_or_hex(text: &str) -> Option<u32> {
    match text.to_ascii_lowercase().strip_prefix("0x") {
        Some(digits) => u32::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}
