//! Who is measured.

use std::path::PathBuf;
use std::str::FromStr;

use netns_tests::{Implementation, Launch, Release};

/// Our programs.
#[derive(clap::Args)]
pub struct Builds {
    /// The build of wg-daemon to measure
    #[arg(long, env = "WG_DAEMON", default_value = "target/release/wg-daemon")]
    pub daemon: PathBuf,
    /// The build without a cipher
    #[arg(
        long,
        env = "WG_NO_CIPHER",
        default_value = "target/release/examples/no-cipher"
    )]
    pub no_cipher: PathBuf,
    /// The Go package's example
    #[arg(
        long,
        env = "WG_GO_EXAMPLE",
        default_value = "target/library/installed/bin/go-example"
    )]
    pub go_example: PathBuf,
    /// The forwarder on wireguard-go's netstack
    #[arg(long, env = "WG_NETSTACK", default_value = "target/release/netstack")]
    pub netstack: PathBuf,
    /// The program of criterion benchmarks
    #[arg(long, env = "WG_CRITERION")]
    pub criterion: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Daemon(Implementation),
    /// Our daemon with the cipher left out.
    NoCipher,
    /// wireguard-go's I/O around our engine.
    OursInGo,
    /// What is left without WireGuard: the wire alone, or the cipher alone.
    Bare,
}

/// An implementation, perhaps with variables set, more peers or in another build.
#[derive(Clone, Debug)]
pub struct Contender {
    pub label: String,
    pub kind: Kind,
    /// Idle peers to configure beside the one in use.
    pub other_peers: u32,
    variables: Vec<(String, String)>,
    program: Option<PathBuf>,
}

impl Contender {
    pub fn named(label: &str) -> Self {
        label.parse().expect("a known contender")
    }

    /// The program of a contender that is some build of ours.
    pub fn program(&self, builds: &Builds) -> PathBuf {
        let is_ours = self.kind == Kind::Daemon(Implementation::Ours);
        assert!(is_ours, "this experiment is for ours and release");
        self.program.as_ref().unwrap_or(&builds.daemon).clone()
    }

    pub fn launch(&self, builds: &Builds) -> Launch {
        let mut launch = match self.kind {
            Kind::Daemon(Implementation::Ours) => Launch::ours().program(&builds.daemon),
            Kind::Daemon(other) => other.into(),
            Kind::NoCipher => Launch::ours().program(&builds.no_cipher),
            Kind::OursInGo => Launch::from(Implementation::Go).program(&builds.go_example),
            Kind::Bare => panic!("this experiment needs a daemon"),
        };
        if let Some(program) = &self.program {
            launch = launch.program(program);
        }
        self.variables
            .iter()
            .fold(launch, |launch, (name, value)| launch.env(name, value))
    }
}

impl FromStr for Contender {
    type Err = String;

    fn from_str(label: &str) -> Result<Self, String> {
        let mut parts = label.split(':');
        let name = parts.next();
        let kind = match name {
            // The last name of each kind is a rival of `run` or of `proxy`.
            Some("ours" | "release" | "up") => Kind::Daemon(Implementation::Ours),
            Some("go" | "netstack") => Kind::Daemon(Implementation::Go),
            Some("boringtun") => Kind::Daemon(Implementation::Boringtun),
            Some("gotatun") => Kind::Daemon(Implementation::Gotatun),
            Some("no-cipher") => Kind::NoCipher,
            Some("ours-in-go") => Kind::OursInGo,
            Some("bare") => Kind::Bare,
            _ => {
                return Err(
                    "expected ours, release, ours-in-go, go, boringtun, gotatun, no-cipher or bare"
                        .into(),
                );
            }
        };
        let label = label.to_owned();
        let mut contender = Self {
            label,
            kind,
            other_peers: 0,
            variables: Vec::new(),
            program: (name == Some("release")).then(|| Release::latest().program()),
        };
        for part in parts {
            match part.split_once('=') {
                Some(("peers", count)) => {
                    contender.other_peers = count.parse().map_err(|_| "peers must be a number")?;
                }
                Some((name, value)) => contender.variables.push((name.into(), value.into())),
                None => contender.program = Some(part.into()),
            }
        }
        Ok(contender)
    }
}
