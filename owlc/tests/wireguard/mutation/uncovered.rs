//! What no theorem covers, as docs/model.md lists it. An edit that checks must be to one of these.

use super::mutants::{Kind, Mutant};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Uncovered {
    /// Which reason a refusal gives.
    Reasons,
    /// mac1, mac2 and cookies.
    Macs,
    /// The transcript hash, the protocol's labels and other associated data.
    Transcript,
    /// Which public bytes stand where in a message, the indices among them, and that it is sent.
    Layout,
}

use Uncovered::{Layout, Macs, Reasons, Transcript};

/// The declarations of which any part may be at fault.
const DECLARATIONS: [(Uncovered, &[&str]); 3] = [
    (Macs, &["initiation_body", "response_body"]),
    (
        Transcript,
        &[
            "construction",
            "protocol_identifier",
            "chain_start",
            "identity_of",
        ],
    ),
    (
        Layout,
        &[
            "initiation",
            "response",
            "cookie_reply",
            "transport",
            "classify",
            "first_nonce",
        ],
    ),
];

/// Elsewhere, the beginnings of the names of the values that may be.
const VALUES: [(Uncovered, &[&str]); 3] = [
    (Macs, &["mac", "no_mac2", "our_mac1_key", "their_mac1_key"]),
    (Transcript, &["h_", "hash", "tau"]),
    (Layout, &["sender", "receiver", "datagram", "sealed"]),
];

/// And the beginnings of the lines that take or make nothing else.
const LINES: [(Uncovered, &[&str]); 3] = [
    (
        Macs,
        &[
            "let mac",
            "| Some key => mac(",
            "case mac_vrfy(",
            "our_mac1_key, ",
        ],
    ),
    (Transcript, &["let h_"]),
    (Layout, &["output ", "parse datagram "]),
];

/// `text` is that of `file` before the edit.
pub fn classify(file: &str, text: &str, mutant: &Mutant) -> Option<Uncovered> {
    let (old, rest) = (&text[mutant.span.clone()], &text[mutant.span.end..]);
    let start = text[..mutant.span.start].rfind('\n').map_or(0, |it| it + 1);
    let line = text[start..].trim_start();
    let find = |table: [(Uncovered, &[&str]); 3], fits: &dyn Fn(&str) -> bool| {
        let row = table.iter().find(|row| row.1.iter().any(|it| fits(it)));
        row.map(|row| row.0)
    };
    if mutant.kind == Kind::WrongRefusal {
        return Some(Reasons);
    }
    if file == "cookies.owl" {
        return Some(Macs);
    }
    let is_empty_associated_data =
        old == "0x" && line.contains("st_aead_") && !rest.starts_with(", crh");
    find(DECLARATIONS, &|name| mutant.within == name)
        .or_else(|| find(LINES, &|start| line.starts_with(start)))
        .or_else(|| {
            find(VALUES, &|start| {
                old.split([' ', ',']).any(|it| it.starts_with(start))
            })
        })
        .or(is_empty_associated_data.then_some(Transcript))
}

/// Whether the edit is to a refusal that the glue would give all the same.
pub fn has_no_effect(text: &str, mutant: &Mutant) -> bool {
    match (&*mutant.within, &text[mutant.span.clone()]) {
        // The glue has parsed the message already, to test its counter.
        ("receive" | "confirm", "Malformed") => true,
        // The Diffie-Hellman that follows halts on the same keys.
        ("add_peer", "is_group_elem(key)") => true,
        _ => false,
    }
}
