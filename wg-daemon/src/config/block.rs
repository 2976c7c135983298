//! A `[Peer]` section between the parser, which fills it, and the checks that make a peer of it.

use std::ops::Range;

use ipnet::IpNet;
use wg_glue::{PresharedKey, PublicKey};

use super::Endpoint;

/// One `[Peer]` section as it was written. Numbers beside values are lines.
#[derive(Default)]
pub struct Block {
    pub line: usize,
    pub key: Option<(PublicKey, usize)>,
    pub name: Option<String>,
    /// The name that another tool gave it, which counts only if it has none of ours.
    pub other_name: Option<String>,
    /// Where it stands in the text, from the first comment that names it to its last line.
    pub span: Range<usize>,
    pub preshared_key: Option<Box<PresharedKey>>,
    pub endpoint: Option<Endpoint>,
    pub keepalive_seconds: Option<u16>,
    pub allowed_ips: Vec<(IpNet, usize)>,
}
