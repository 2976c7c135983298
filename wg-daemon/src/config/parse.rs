//! Sections and keys. A fault never stops the reading, so that one run finds all.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use ipnet::IpNet;
use wg_glue::{PresharedKey, PrivateKey, PublicKey};

use super::block::Block;
use super::diagnostic::Diagnostics;
use super::text::{self, Line, is_blank, squeeze};
use super::values::Doubt;
use super::{Config, comments, lint, values};

const INTERFACE_KEYS: [&str; 14] = [
    "PrivateKey",
    "ListenPort",
    "FwMark",
    "Address",
    "DNS",
    "MTU",
    "Table",
    "PreUp",
    "PostUp",
    "PreDown",
    "PostDown",
    "SaveConfig",
    "IncludedApplications",
    "ExcludedApplications",
];
const PEER_KEYS: [&str; 5] = [
    "PublicKey",
    "PresharedKey",
    "AllowedIPs",
    "Endpoint",
    "PersistentKeepalive",
];

#[derive(Clone, Copy, Default, PartialEq)]
enum Section {
    #[default]
    None,
    Interface,
    Peer,
    /// Already reported, so its keys are passed over.
    Unknown,
}

#[derive(Default)]
struct Parser {
    config: Config,
    diagnostics: Diagnostics,
    section: Section,
    block: Block,
    blocks: Vec<Block>,
    /// The line of each single-valued key of the interface and of this peer.
    seen: HashMap<&'static str, usize>,
    /// The interface's addresses so far, to find a repeated one quickly.
    addresses: HashSet<IpNet>,
    /// For each prefix that this peer has, its first place in the block's list. Earlier
    /// places were taken back, and are swept out when the section closes.
    prefixes: HashMap<IpNet, usize>,
    /// A name that goes to the next peer if its header follows directly.
    heading: Option<(String, Range<usize>)>,
    /// Another tool's name, which goes to the next peer if no key comes before its header.
    other_heading: Option<(String, Range<usize>)>,
    /// No key has come since the last blank line.
    after_gap: bool,
    /// The last header was commented out, and so is the peer that a name would mean.
    in_disabled_peer: bool,
    line: usize,
}

pub struct Parsed {
    pub config: Config,
    pub diagnostics: Diagnostics,
    /// Where each `[Peer]` section stands in the text, in order.
    pub sections: Vec<(PublicKey, Range<usize>)>,
}

/// `mode` is the file's permissions.
pub fn parse(bytes: &[u8], mode: u32) -> Parsed {
    parse_with_key(bytes, mode, None)
}

/// A `key` takes the place of the file's private key.
pub fn parse_with_key(bytes: &[u8], mode: u32, key: Option<Box<PrivateKey>>) -> Parsed {
    let mut parser = Parser::default();
    text::for_each_line(bytes, |line| parser.read_line(&line));
    parser.settle_heading();
    parser.close_section();
    let (mut config, mut diagnostics) = (parser.config, parser.diagnostics);
    if parser.section == Section::None {
        // A failed export leaves such a file, and a reload of it would remove every peer.
        diagnostics.error(0, "the file has no [Interface] or [Peer] section");
        return Parsed {
            config,
            diagnostics,
            sections: Vec::new(),
        };
    }
    let section = |block: &Block| Some((block.key?.0, block.span.clone()));
    let sections = parser.blocks.iter().filter_map(section).collect();
    let key_line = parser.seen.get("PrivateKey").copied();
    if let Some(key) = key {
        if config.private_key.as_ref().is_some_and(|own| *own != key) {
            let cause = "PrivateKey is ignored, since --private-key-file gives another; remove it";
            diagnostics.warn(key_line.unwrap_or(0), cause);
        }
        config.private_key = Some(key);
    }
    config.peers = lint::peers(parser.blocks, &config, &mut diagnostics);
    lint::interface(&config, key_line, mode, &mut diagnostics);
    lint::routing_loops(&config, &mut diagnostics);
    lint::mtu(&config, parser.seen.get("MTU").copied(), &mut diagnostics);
    diagnostics.listed.sort_by_key(|diagnostic| diagnostic.line);
    Parsed {
        config,
        diagnostics,
        sections,
    }
}

impl Parser {
    fn read_line(&mut self, line: &Line) {
        self.line = line.number;
        if line.text.contains('\0') {
            return self.error("a NUL byte: the file is not text, or mixes encodings");
        }
        let (content, comment) = line.text.split_once('#').unwrap_or((&line.text, ""));
        let content = content.trim_matches(is_blank);
        if content.is_empty() {
            return self.read_comment(comment, line);
        }
        if content.starts_with('[') {
            self.open_section(&squeeze(content), line);
        } else {
            self.settle_heading();
            (self.after_gap, self.other_heading) = (false, None);
            self.read_setting(content, line);
        }
        self.block.span.end = line.span.end;
        self.block.name = comments::name(comment).or(self.block.name.take());
    }

    /// Reads a line that is empty or only a comment.
    fn read_comment(&mut self, comment: &str, line: &Line) {
        let name = comments::name(comment);
        let is_in_peer = self.section == Section::Peer && !self.after_gap;
        if comments::is_disabled_header(comment) {
            (self.after_gap, self.in_disabled_peer) = (true, true);
            (self.heading, self.other_heading) = (None, None);
        } else if let Some(name) = name {
            self.settle_heading();
            if is_in_peer && self.block.name.is_none() {
                (self.block.name, self.block.span.end) = (Some(name), line.span.end);
            } else {
                self.heading = Some((name, line.span.clone()));
            }
        } else if self.in_disabled_peer {
            self.heading = None;
        } else if !line.text.contains('#') {
            self.settle_heading();
            self.after_gap = true;
        }
        if let Some(name) = comments::other_tools_name(comment) {
            // Those who name a peer from inside its section do so above its key.
            if is_in_peer && self.block.key.is_none() {
                (self.block.other_name, self.block.span.end) = (Some(name), line.span.end);
            } else {
                self.other_heading = Some((name, line.span.clone()));
            }
        } else if is_in_peer && comments::closes_peer(comment) {
            (self.after_gap, self.block.span.end) = (true, line.span.end);
        } else if let Some(endpoint) = comments::public_endpoint(comment) {
            match endpoint {
                Ok(endpoint) => self.config.public_endpoint = Some(endpoint),
                Err(cause) => self.warn(format!("{}: {cause}", comments::PUBLIC_ENDPOINT)),
            }
        }
    }

    /// No header followed the name, so it is that of the section it stands in.
    fn settle_heading(&mut self) {
        let heading = self.heading.take().filter(|_| !self.in_disabled_peer);
        if let Some((name, span)) = heading.filter(|_| self.block.name.is_none()) {
            (self.block.name, self.block.span.end) = (Some(name), span.end);
        }
    }

    fn open_section(&mut self, header: &str, line: &Line) {
        let previous_end = self.block.span.end;
        self.close_section();
        (self.after_gap, self.in_disabled_peer) = (false, false);
        let headings = [self.heading.take(), self.other_heading.take()];
        let starts = headings.iter().flatten().map(|(_, span)| span.start);
        // Sections never overlap, so that removing one leaves the others whole.
        self.block.span.start = starts.fold(line.span.start, usize::min).max(previous_end);
        self.block.line = self.line;
        [self.block.name, self.block.other_name] = headings.map(|heading| Some(heading?.0));
        self.section = match header.to_ascii_lowercase().as_str() {
            "[interface]" => Section::Interface,
            "[peer]" => Section::Peer,
            _ => {
                self.error("unknown section; write [Interface] or [Peer], alone on its line");
                Section::Unknown
            }
        };
    }

    fn close_section(&mut self) {
        let mut block = std::mem::take(&mut self.block);
        let (prefixes, mut places) = (std::mem::take(&mut self.prefixes), 0..);
        block.allowed_ips.retain(|(net, _)| {
            let place = places.next();
            prefixes.get(net).is_some_and(|first| Some(*first) <= place)
        });
        if self.section == Section::Peer {
            if !self.seen.contains_key("PublicKey") {
                self.diagnostics
                    .error(block.line, "this peer has no PublicKey");
            }
            self.seen.retain(|key, _| !PEER_KEYS.contains(key));
            self.blocks.push(block);
        }
    }

    fn read_setting(&mut self, content: &str, line: &Line) {
        if content.starts_with(';') || content.starts_with("//") {
            return self.error("a comment starts with '#'");
        }
        let Some((written, value)) = content.split_once('=') else {
            return self.error("expected KEY = VALUE");
        };
        let written = squeeze(written);
        let find = |keys: &[&'static str]| {
            let mut keys = keys.iter().copied();
            keys.find(|key| key.eq_ignore_ascii_case(&written))
        };
        let (key, result) = match (self.section, find(&INTERFACE_KEYS), find(&PEER_KEYS)) {
            (Section::Unknown, ..) => return,
            (Section::Interface, Some(key), _) => (key, self.set_interface(key, value, line)),
            (Section::Peer, _, Some(key)) => (key, self.set_peer(key, value)),
            (_, Some(key), _) => return self.error(format!("{key} belongs under [Interface]")),
            (_, _, Some(key)) => return self.error(format!("{key} belongs under [Peer]")),
            _ => return self.error(describe_unknown(&written)),
        };
        if let Err(cause) = result {
            self.error(format!("{key}: {cause}"));
        }
    }

    fn set_interface(&mut self, key: &'static str, value: &str, line: &Line) -> Result<(), String> {
        let hooks = &mut self.config.hooks;
        match key {
            "PreUp" => hooks.pre_up.extend(command(line)?),
            "PostUp" => hooks.post_up.extend(command(line)?),
            "PreDown" => hooks.pre_down.extend(command(line)?),
            "PostDown" => hooks.post_down.extend(command(line)?),
            "Address" => self.for_items(key, value, |parser, item| {
                let (address, doubt) = values::address(item)?;
                if parser.addresses.insert(address) {
                    parser.config.addresses.push(address);
                }
                Ok(doubt)
            }),
            "DNS" => self.for_items(key, value, |parser, item| {
                values::add_dns(&mut parser.config.dns, item)
            }),
            "IncludedApplications" | "ExcludedApplications" => {
                self.warn(format!("{key} is for the Android app, and is ignored"));
            }
            _ => self.set_single(key, &squeeze(value))?,
        }
        Ok(())
    }

    fn set_peer(&mut self, key: &'static str, value: &str) -> Result<(), String> {
        if key != "AllowedIPs" {
            return self.set_single(key, &squeeze(value));
        }
        self.for_items(key, value, |parser, item| {
            let written = values::prefix(item.strip_prefix(['+', '-']).unwrap_or(item))?;
            let net = written.trunc();
            if !item.starts_with('-') {
                let place = parser.block.allowed_ips.len();
                parser.prefixes.entry(net).or_insert(place);
                parser.block.allowed_ips.push((net, parser.line));
            } else if parser.prefixes.remove(&net).is_none() {
                return Ok(Some(format!(
                    "-{net} excludes nothing, since a minus only takes back that very prefix; \
                     to keep a range outside a full tunnel, use `up --exclude {net}`"
                )));
            }
            Ok((net != written).then(|| format!("{written} has host bits, and means {net}")))
        });
        Ok(())
    }

    fn set_single(&mut self, key: &'static str, value: &str) -> Result<(), String> {
        match self.seen.insert(key, self.line) {
            Some(earlier) if key == "PublicKey" => {
                return Err(format!(
                    "this peer has one on line {earlier}; is a [Peer] line missing?"
                ));
            }
            Some(earlier) => self.warn(format!("{key} overrides the one on line {earlier}")),
            None => {}
        }
        let (config, block) = (&mut self.config, &mut self.block);
        let mut doubt = None;
        match key {
            "Table" => config.table = values::table(value)?,
            "MTU" if value.is_empty() => config.mtu = None,
            _ if value.is_empty() => return Err("no value; give one, or remove the line".into()),
            "MTU" => config.mtu = Some(values::number(value, 68..=65535)?),
            "ListenPort" => config.listen_port = Some(values::number(value, 0..=u16::MAX)?),
            "FwMark" => config.fwmark = Some(values::mark(value)?),
            "SaveConfig" => config.save = values::boolean(value)?,
            "PrivateKey" => {
                let key = values::key(value)?;
                let is_key = key.iter().fold(0, |any, byte| any | byte) != 0;
                config.private_key = is_key.then(|| Box::new(PrivateKey::from_bytes(&key)));
                doubt = (!is_key).then(|| {
                    "zeros are read as no key, so nothing flows unless a hook sets one".into()
                });
            }
            "PublicKey" => {
                block.key = Some((PublicKey::from_bytes(*values::key(value)?), self.line));
            }
            "PresharedKey" => {
                let key = values::key(value)?;
                block.preshared_key = Some(Box::new(PresharedKey::from_bytes(&key)));
            }
            "Endpoint" => (block.endpoint, doubt) = values::optional_endpoint(value)?,
            _ => block.keepalive_seconds = Some(values::keepalive(value)?),
        }
        self.report(key, Ok(doubt));
        Ok(())
    }

    fn for_items(
        &mut self,
        key: &str,
        list: &str,
        take: impl Fn(&mut Self, &str) -> Result<Doubt, String>,
    ) {
        for item in values::items(list) {
            let outcome = take(self, &item);
            self.report(key, outcome);
        }
    }

    fn report(&mut self, key: &str, outcome: Result<Doubt, String>) {
        match outcome {
            Ok(None) => {}
            Ok(Some(doubt)) => self.warn(format!("{key}: {doubt}")),
            Err(cause) => self.error(format!("{key}: {cause}")),
        }
    }

    fn error(&mut self, cause: impl Into<String>) {
        self.diagnostics.error(self.line, cause);
    }

    fn warn(&mut self, cause: String) {
        self.diagnostics.warn(self.line, cause);
    }
}

/// A hook is the rest of its line, since bash knows best which `#` starts a comment.
fn command(line: &Line) -> Result<Option<String>, String> {
    let text = match line.guessed_from {
        None => &line.text[..],
        Some(guessed) => match line.text[..guessed].rsplit_once(" #") {
            Some((before, _)) => before,
            None => return Err("the command is not UTF-8; save the file as UTF-8".into()),
        },
    };
    let command = text.split_once('=').unwrap_or_default().1;
    let command = command.trim_matches(is_blank);
    Ok((!command.is_empty() && !command.starts_with('#')).then(|| command.into()))
}

/// What precedes the `=` may be a secret that lost its key, so it is quoted only
/// if it looks like a word.
fn describe_unknown(written: &str) -> String {
    if written.len() > 24 {
        return "expected KEY = VALUE".into();
    }
    let lower = written.to_ascii_lowercase();
    let distance = |key: &&str| strsim::damerau_levenshtein(&lower, &key.to_ascii_lowercase());
    let nearest = INTERFACE_KEYS
        .into_iter()
        .chain(PEER_KEYS)
        .min_by_key(distance);
    let capitals = written.chars().filter(char::is_ascii_uppercase).count();
    match nearest.filter(|key| distance(key) <= key.len() / 3) {
        Some(key) => format!("unknown key {written:?}; did you mean {key}?"),
        None if lower == "name" => "a name goes in a comment: # Name = ...".into(),
        None if capitals <= 3 && written.len() <= 16 => format!("unknown key {written:?}"),
        None => "unknown key".into(),
    }
}
