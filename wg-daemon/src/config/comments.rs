//! The comments that mean something: a peer's name, and where clients find the server.
//!
//! These facts live in comments so that the file stays valid for wg-quick and the phone apps.

use wg_engine::limits::MAX_NAME_LEN;

use super::Endpoint;
use super::text::{is_blank, squeeze};
use super::values::{self, printable};

/// The label of the comment in which `init` notes the server's address for `peer add`.
pub const PUBLIC_ENDPOINT: &str = "PublicEndpoint";

/// The name in our own form, `# Name = laptop`.
pub fn name(comment: &str) -> Option<String> {
    labelled(comment, "name", '=').map(as_name)
}

/// Accepts a new name only if it will read back from its comment unchanged.
pub fn parse_name(text: &str) -> Result<String, String> {
    let name = as_name(text);
    (name == text && !name.is_empty())
        .then_some(name)
        .ok_or(format!(
            "a name has 1 to {MAX_NAME_LEN} bytes, no control character, and no space at either end"
        ))
}

/// The name in the form of some other tool that manages the file.
pub fn other_tools_name(comment: &str) -> Option<String> {
    let text = comment.trim_start_matches('#').trim_matches(is_blank);
    let wg_easy = || {
        let name_and_id = labelled(comment, "client", ':')?.strip_suffix(')')?;
        Some(name_and_id.rsplit_once(" (")?.0)
    };
    let pivpn = || text.strip_prefix("begin ")?.strip_suffix(" ###");
    let wireguard_ui = || labelled(comment, "name", ':');
    let exporter = || labelled(comment, "friendly_name", '=');
    let linuxserver = || {
        let rest = text.strip_prefix("peer")?;
        let is_number = !rest.is_empty() && rest.bytes().all(|byte| byte.is_ascii_digit());
        let name = rest.strip_prefix('_').or(is_number.then_some(text))?;
        name.chars().all(char::is_alphanumeric).then_some(name)
    };
    let name = (wg_easy().or_else(pivpn).or_else(wireguard_ui))
        .or_else(exporter)
        .or_else(linuxserver);
    name.map(as_name).filter(|name| !name.is_empty())
}

/// Whether this is the line with which PiVPN closes a peer.
pub fn closes_peer(comment: &str) -> bool {
    comment.starts_with("## end ") && comment.trim_end().ends_with(" ###")
}

/// Whether this is the header of a peer that was commented out, by hand or by PiVPN.
pub fn is_disabled_header(comment: &str) -> bool {
    let text = squeeze(comment).to_ascii_lowercase();
    matches!(text.as_str(), "[peer]" | "[disabled][peer]")
}

/// The address in `# PublicEndpoint = vpn.example.org:51820`.
pub fn public_endpoint(comment: &str) -> Option<Result<Endpoint, String>> {
    labelled(comment, PUBLIC_ENDPOINT, '=').map(|text| values::endpoint(&squeeze(text)))
}

fn labelled<'a>(comment: &'a str, label: &str, separator: char) -> Option<&'a str> {
    let (written, text) = comment.trim_start_matches('#').split_once(separator)?;
    let is_label = squeeze(written).eq_ignore_ascii_case(label);
    is_label.then(|| text.trim_matches(is_blank))
}

/// Spells out what a terminal would act on.
fn as_name(text: &str) -> String {
    let mut name = printable(&text.trim_matches(is_blank).replace('\t', " "));
    name.truncate(name.floor_char_boundary(MAX_NAME_LEN));
    name
}
