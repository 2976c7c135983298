//! `wg-daemon peer`: adds, removes and lists a server's clients.

use std::collections::HashSet;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::ValueHint;
use ipnet::IpNet;
use qrcode::render::unicode::Dense1x2;
use qrcode::{EcLevel, QrCode};
use wg_engine::PublicKey;

use super::{Error, addresses, keys, parse_public_endpoint, print_secret};
use crate::cli::options::KeyFile;
use crate::config::{self, Config, Dns, Document, Endpoint, PeerConfig, Table, show_key};
use crate::manager::{self, PeerEdit};
use crate::platform;

/// Keeps the way through a client's NAT open, so that the server can reach it too.
const KEEPALIVE_SECONDS: u16 = 25;

#[derive(clap::Subcommand)]
pub enum PeerCommand {
    /// Add a client, and print its file
    Add(Add),
    /// Remove a peer, and revoke it at once
    Remove {
        /// The path of IFNAME.conf, or IFNAME for the one in /etc/wireguard
        #[arg(value_hint = ValueHint::FilePath)]
        conf: PathBuf,
        /// Its name, or its public key
        name: String,
    },
    /// Print each peer's name, public key and allowed IPs
    List {
        /// The path of IFNAME.conf, or IFNAME for the one in /etc/wireguard
        #[arg(value_hint = ValueHint::FilePath)]
        conf: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Add {
    /// The path of IFNAME.conf, or IFNAME for the one in /etc/wireguard
    #[arg(value_hint = ValueHint::FilePath)]
    conf: PathBuf,

    /// What status, logs and metrics call the client
    #[arg(value_parser = config::parse_name)]
    name: String,

    /// Also show the file as a code for a phone, on standard error
    #[arg(long, conflicts_with = "public_key")]
    qr: bool,

    /// Send all of the client's traffic through the server
    #[arg(long)]
    full_tunnel: bool,

    /// Use a key that was made on the client
    #[arg(long, value_name = "KEY", value_parser = parse_client_key)]
    public_key: Option<PublicKey>,

    /// The client's name servers
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',')]
    dns: Vec<std::net::IpAddr>,

    /// Where the client finds this server [default: what init was told]
    #[arg(long, value_name = "HOST[:PORT]", value_parser = parse_public_endpoint)]
    endpoint: Option<(Endpoint, bool)>,

    #[command(flatten)]
    server_key: KeyFile,
}

impl PeerCommand {
    pub fn run(self) -> Result<(), Error> {
        match self {
            Self::Add(add) => manager::block_on(add.run()),
            Self::Remove { conf, name } => manager::block_on(remove(&conf, &name)),
            Self::List { conf } => list(&conf),
        }
    }
}

impl Add {
    async fn run(self) -> Result<(), Error> {
        let edit = PeerEdit::begin(&self.conf).await?;
        let (server, running) = (&edit.document.config, edit.running());
        let server_key = edit.public_key(self.server_key.path())?;
        let server_key = server_key.ok_or(Error::NoServerKey)?;
        let (key, private_key) = match self.public_key {
            Some(key) => (key, None),
            None => {
                let private_key = Box::new(keys::new_private_key());
                (private_key.public_key(), Some(private_key))
            }
        };

        // A peer that `wg set` added is in no file, but has its key and addresses all the same.
        let live = running.iter().flat_map(|running| &running.peers);
        let live = live.map(|peer| (&*peer.name, peer.public_key, &peer.allowed_ips));
        let filed = server.peers.iter();
        let peers = filed.map(|p| (&*p.name, p.key, &p.allowed_ips)).chain(live);
        if peers.clone().any(|(name, ..)| name == self.name) {
            return Err(Error::NameTaken(self.name));
        }
        if key == server_key || peers.clone().any(|(_, other, _)| other == key) {
            return Err(Error::KeyTaken);
        }
        let subnets = addresses::subnets(&server.addresses)?;
        let own = server.addresses.iter().map(|net| IpNet::from(net.addr()));
        let taken: Vec<_> = own
            .chain(peers.flat_map(|(.., nets)| nets).copied())
            .collect();
        let free = |subnet: &IpNet| addresses::next_free(*subnet, &taken).map(IpNet::from);
        let peer = PeerConfig {
            key,
            name: self.name.clone(),
            preshared_key: Some(Box::new(keys::new_preshared_key())),
            endpoint: None,
            keepalive_seconds: 0,
            allowed_ips: subnets.iter().map(free).collect::<Result<_, _>>()?,
        };

        let port = server.listen_port.or(running.map(|it| it.listen_port));
        let everything = ["0.0.0.0/0", "::/0"]
            .iter()
            .filter_map(|net| net.parse().ok());
        let client = Config {
            private_key,
            addresses: peer.allowed_ips.clone(),
            dns: Dns {
                servers: self.dns.iter().map(ToString::to_string).collect(),
                search: Vec::new(),
            },
            peers: vec![PeerConfig {
                key: server_key,
                name: String::new(),
                preshared_key: peer.preshared_key.clone(),
                endpoint: Some(self.choose_endpoint(server, port)?),
                keepalive_seconds: KEEPALIVE_SECONDS,
                allowed_ips: if self.full_tunnel {
                    everything.collect()
                } else {
                    subnets
                },
            }],
            ..Config::default()
        };
        let text = client.to_text();
        let code = self.qr.then(|| draw(&text)).transpose()?;
        let needs_routes = running.is_some() && matches!(server.table, Table::Number(_));

        edit.add(peer, || print_secret(&text)).await?;
        if let Some(code) = code {
            // The file has been delivered, so a terminal that is gone undoes nothing.
            let _ = writeln!(io::stderr(), "{code}");
        }
        log::info!("added peer {} ({:?})", show_key(key.as_bytes()), self.name);
        if self.public_key.is_some() {
            log::info!("on the client, add its PrivateKey line under [Interface]");
        }
        if needs_routes {
            log::warn!("run reload to add the peer's route to the file's Table");
        }
        Ok(())
    }

    fn choose_endpoint(&self, server: &Config, port: Option<u16>) -> Result<Endpoint, Error> {
        match (self.endpoint.clone(), port) {
            (Some((endpoint, false)), Some(port @ 1..)) => Ok(endpoint.with_port(port)),
            (Some((endpoint, _)), _) => Ok(endpoint),
            (None, _) => server.public_endpoint.clone().ok_or(Error::NoEndpoint),
        }
    }
}

fn parse_client_key(text: &str) -> Result<PublicKey, String> {
    let key = config::parse_public_key(text)?;
    let is_blank = *key.as_bytes() == [0; 32];
    (!is_blank)
        .then_some(key)
        .ok_or("a key of zeros is nobody's".into())
}

/// Black on white whatever the terminal's colours are, since not every phone reads the inverse.
fn draw(text: &[u8]) -> Result<String, Error> {
    let code = QrCode::with_error_correction_level(text, EcLevel::L);
    let drawn = code
        .map_err(|_| Error::TooLongForQr)?
        .render::<Dense1x2>()
        .build();
    let lines = drawn
        .lines()
        .map(|line| format!("\x1b[30;107m{line}\x1b[0m"));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}

async fn remove(conf: &Path, name: &str) -> Result<(), Error> {
    let edit = PeerEdit::begin(conf).await?;
    let key = config::parse_public_key(name).ok();
    let filed = edit.document.config.peers.iter();
    let live = edit
        .running()
        .into_iter()
        .flat_map(|running| &running.peers);
    let peers: Vec<_> = (filed.map(|peer| (peer.key, &*peer.name)))
        .chain(live.map(|peer| (peer.public_key, &*peer.name)))
        .filter(|peer| Some(peer.0) == key || (peer.1 == name && !name.is_empty()))
        .collect();
    let count = peers
        .iter()
        .map(|peer| peer.0)
        .collect::<HashSet<_>>()
        .len();
    // A peer's key identifies it even if another peer has that text for a name.
    let (key, name) = match (peers.iter().find(|peer| Some(peer.0) == key), count) {
        (Some(&(key, name)), _) => (key, name.to_owned()),
        (None, 0) => return Err(Error::NoSuchPeer(name.into())),
        (None, 1) => (peers[0].0, name.to_owned()),
        (None, count) => return Err(Error::AmbiguousName(name.into(), count)),
    };
    edit.remove(&key).await?;
    log::info!("removed peer {} ({name:?})", show_key(key.as_bytes()));
    Ok(())
}

/// Tabs part the fields, since no name has one.
fn list(conf: &Path) -> Result<(), Error> {
    let file = Document::load(&config::locate(conf))?.config;
    let mut out = io::BufWriter::new(io::stdout().lock());
    let written = file.peers.iter().try_for_each(|peer| {
        let nets: Vec<_> = peer.allowed_ips.iter().map(ToString::to_string).collect();
        let key = show_key(peer.key.as_bytes());
        writeln!(out, "{}\t{key}\t{}", peer.name, nets.join(","))
    });
    match written.and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => Ok(written.map_err(platform::Error::doing("write the output"))?),
    }
}
