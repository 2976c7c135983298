//! Adding a peer to a file and removing one, while every other byte stays as it is.

use std::ops::Range;
use std::path::Path;

use wg_engine::PublicKey;
use zeroize::Zeroizing;

use super::{Config, Error, PeerConfig, parse, read_bounded, text, write};

/// A file without errors, as it was read.
pub struct Document {
    pub config: Config,
    pub bytes: Zeroizing<Vec<u8>>,
    /// Where each `[Peer]` section stands in the text, with the comments that name it.
    sections: Vec<(PublicKey, Range<usize>)>,
}

impl Document {
    /// Reads a file. Its diagnostics are printed only if one is an error.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let (bytes, mode) = read_bounded(path).map_err(|e| Error::Unreadable(path.into(), e))?;
        let parsed = parse::parse(&bytes, mode);
        let verdict = parsed.diagnostics.verdict(path);
        verdict.inspect_err(|_| parsed.diagnostics.print(path))?;
        Ok(Self {
            config: parsed.config,
            bytes,
            sections: parsed.sections,
        })
    }

    /// The file with one more section at its end, in the file's own line endings.
    pub fn with_peer(&self, peer: &PeerConfig) -> Zeroizing<Vec<u8>> {
        let section = write::to_bytes(|out| write::render_peer(peer, out));
        text::edit(&self.bytes, |text| {
            let newline = text::line_ending(text);
            let mut edited = Zeroizing::new(Vec::with_capacity(text.len() + 3 * section.len()));
            edited.extend(text);
            if !text.ends_with(b"\n") && !text.ends_with(b"\r") {
                edited.extend(newline);
            }
            for byte in section.iter() {
                edited.extend(if *byte == b'\n' {
                    newline
                } else {
                    std::slice::from_ref(byte)
                });
            }
            edited
        })
    }

    /// The file without any section for `key`, or the empty line above it.
    pub fn without_peer(&self, key: &PublicKey) -> Zeroizing<Vec<u8>> {
        text::edit(&self.bytes, |text| {
            let newline = text::line_ending(text);
            let mut edited = Zeroizing::new(Vec::with_capacity(text.len()));
            let mut kept_from = 0;
            for (_, span) in self.sections.iter().filter(|(owner, _)| owner == key) {
                edited.extend(&text[kept_from..span.start]);
                if let Some(shorter) = edited.strip_suffix(newline)
                    && shorter.ends_with(newline)
                {
                    let len = shorter.len();
                    edited.truncate(len);
                }
                kept_from = span.end;
            }
            edited.extend(&text[kept_from..]);
            edited
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIRST: &str = "PublicKey = AQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQE=\n";
    const SECOND: &str = "PublicKey = AgICAgICAgICAgICAgICAgICAgICAgICAgICAgICAgI=\n";

    fn load(bytes: &[u8]) -> Document {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        Document::load(file.path()).unwrap()
    }

    #[test]
    fn adding_and_removing_a_peer_keeps_every_byte_however_the_file_was_saved() {
        let peer = &load(format!("[Peer]\n# Name = Zoë\n{SECOND}").as_bytes())
            .config
            .peers[0];
        let text = format!("# für uns\n[Interface]\n  mtu=1400 # odd\n\n[Peer]\n{FIRST}\n# last\n");
        let windows = text.replace('\n', "\r\n");
        let utf16 = |unit: fn(u16) -> [u8; 2]| {
            let marked = format!("\u{feff}{windows}");
            marked.encode_utf16().flat_map(unit).collect()
        };
        let files: [Vec<u8>; _] = [
            text.clone().into(),
            windows.clone().into(),
            text.replace('\n', "\r").into(),
            format!("{windows}\x1a").into(),
            text.chars().map(|c| c as u8).collect(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
        ];
        for (index, file) in files.iter().enumerate() {
            let added = load(&load(file).with_peer(peer));
            assert_eq!(added.config.peers[1], *peer, "file {index}");
            assert_eq!(*added.without_peer(&peer.key), *file, "file {index}");
        }
        let unfinished = load(text.trim_end().as_bytes()).with_peer(peer);
        assert_eq!(unfinished, load(text.as_bytes()).with_peer(peer));
        let added = load(windows.as_bytes()).with_peer(peer);
        assert!(added.ends_with(SECOND.replace('\n', "\r\n").as_bytes()));
    }

    #[test]
    fn a_peer_goes_with_its_name_and_its_repeats_but_not_with_its_neighbours_comments() {
        let first = PublicKey::from_bytes([1; 32]);
        let (before, after) = (
            "[Interface]\n# ours\n",
            format!("\n# Name = b\n[Peer]\n{SECOND}"),
        );
        for section in [
            format!("\n[Peer]\n{FIRST}"),
            format!("\n# Name = a\n[Peer]\n# a note\n{FIRST}AllowedIPs = 10.0.0.2\n"),
            format!("\n[Peer]\n{FIRST}# Name = a\n"),
            format!("\n# Client: a (7)\n[Peer]\n{FIRST}"),
            format!("### begin a ###\n[Peer]\n{FIRST}### end a ###\n"),
            format!("\n[Peer]\n{FIRST}\n[Peer]\n{FIRST}"),
        ] {
            let edited = load(format!("{before}{section}{after}").as_bytes()).without_peer(&first);
            assert_eq!(String::from_utf8_lossy(&edited), format!("{before}{after}"));
        }
    }
}
