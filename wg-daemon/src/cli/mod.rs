//! The command line.

mod bare_word;
mod error;
mod options;
mod rootless;
mod setup;
mod status;

use std::ffi::OsString;
use std::io::Write;
use std::net::IpAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::builder::FalseyValueParser;
use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use clap_complete::Shell;
use ipnet::IpNet;

use crate::cli::error::Error;
use crate::cli::options::{Descriptors, KeyFile, Options, parse_interface_name};
use crate::platform::{dns, log};
use crate::{daemon, manager, uapi};

/// A userspace WireGuard daemon.
///
/// Given an interface name, it creates that interface for wg(8) to configure.
/// Write `wg-daemon -- NAME` for an interface named like a command.
#[derive(Parser)]
#[command(name = "wg-daemon", version)]
#[command(args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    /// The interface to create; %d stands for the first free number
    #[arg(value_name = "IFNAME", required = true, value_parser = parse_interface_name)]
    interface: Option<String>,

    #[command(flatten)]
    options: Options,

    #[command(flatten)]
    descriptors: Descriptors,

    /// Print a completion script
    #[arg(long, value_name = "SHELL", exclusive = true)]
    completions: Option<Shell>,

    /// Open this log file for the daemon on standard input, whenever it asks
    #[arg(long = log::OPENER_FLAG, hide = true, exclusive = true)]
    open_log: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Raise an interface with its addresses, routes, DNS and hooks
    Up {
        #[command(flatten)]
        file: Conf,
        #[command(flatten)]
        options: Options,
        #[command(flatten)]
        protection: Protection,
        #[command(flatten)]
        key: KeyFile,
    },
    /// Undo all that up did, also after a crash
    Down(Conf),
    /// Apply the changes in a file without disturbing the other peers
    Reload {
        #[command(flatten)]
        file: Conf,
        /// Only list what would change
        #[arg(long)]
        dry_run: bool,
    },
    /// Report the errors and likely mistakes in a file
    Check {
        #[command(flatten)]
        file: Conf,
        #[command(flatten)]
        key: KeyFile,
    },
    /// Run one command whose only network is the tunnel; needs no root
    Run(rootless::Run),
    /// Offer the tunnel as a SOCKS or HTTP proxy, or forward ports; needs no root
    Proxy(rootless::Proxy),
    /// Write a new server's file
    Init(setup::Init),
    /// Add, remove or list a server's clients
    #[command(subcommand)]
    Peer(setup::PeerCommand),
    /// Make keys
    #[command(subcommand)]
    Key(setup::KeyCommand),
    /// Show peers and traffic, and why a tunnel is silent
    Status(status::StatusCommand),
}

#[derive(Args)]
struct Conf {
    /// The path of IFNAME.conf, or IFNAME for the one in /etc/wireguard
    #[arg(value_hint = ValueHint::FilePath)]
    conf: PathBuf,
}

#[derive(Args)]
struct Protection {
    /// Until down, let nothing leave but the tunnel, loopback, DHCP and neighbour discovery
    #[arg(long, env = "WG_KILL_SWITCH", value_parser = FalseyValueParser::new())]
    kill_switch: bool,

    /// Keep these prefixes outside a full tunnel and its kill switch
    #[arg(long, env = "WG_EXCLUDE", value_name = "PREFIX", value_parser = parse_prefixes)]
    exclude: Vec<Prefixes>,
}

type Prefixes = Vec<IpNet>;

/// Reads a list as `Address` has it: apart by commas or spaces, and a bare address for itself.
fn parse_prefixes(text: &str) -> Result<Prefixes, String> {
    let items = text.split(|c: char| c == ',' || c.is_whitespace());
    let parse = |item: &str| {
        let prefix = item
            .parse()
            .or_else(|_| item.parse::<IpAddr>().map(IpNet::from));
        prefix.map_err(|_| format!("{item:?} is not an address or a prefix such as 192.168.0.0/16"))
    };
    items.filter(|item| !item.is_empty()).map(parse).collect()
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    dns::avoid_host_modules();
    let parsed = parse(&std::env::args_os().collect::<Vec<_>>());
    let outcome = match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => run(cli, &matches),
        Err(error) => {
            let message = error.to_string();
            let cause = message.lines().next().unwrap_or_default();
            let refused = manager::refuse_start(&cause).unwrap_or_else(|| error.exit());
            refused.map_err(Error::from)
        }
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            log::fatal(&error);
            error.exit_code()
        }
    }
}

/// A later command always takes a second word. Without one, its name is an interface's.
fn parse(arguments: &[OsString]) -> Result<ArgMatches, clap::Error> {
    let as_interface = |error| {
        let cli = bare_word::without_later_commands(Cli::command());
        cli.try_get_matches_from(arguments).map_err(|_| error)
    };
    Cli::command()
        .try_get_matches_from(arguments)
        .or_else(as_interface)
}

fn run(cli: Cli, matches: &ArgMatches) -> Result<(), Error> {
    if let Some(path) = &cli.open_log {
        return Error::of_output(log::run_opener(path));
    }
    uapi::check_directory()?;
    let command = match (cli.command, cli.completions) {
        (Some(command), _) => command,
        (None, Some(shell)) => return print_completions(shell),
        (None, None) => {
            let name = cli.interface.unwrap_or_default();
            let name = cli.descriptors.tunnel_name(name);
            let descriptors = daemon::Descriptors::from(&cli.descriptors);
            let settings = match descriptors.manager {
                Some(_) => settings_for_up(&cli.options),
                None => cli.options.settings(),
            };
            let note = bare_word::note_on_slip(&name, &Cli::command());
            if let Some(note) = note.filter(|_| descriptors.manager.is_none()) {
                let _ = writeln!(std::io::stderr(), "wg-daemon: {note}");
            }
            return Ok(daemon::run(&name, &settings, &descriptors)?);
        }
    };
    if !matches!(
        command,
        Command::Up { .. } | Command::Run(_) | Command::Proxy(_)
    ) {
        log::start_for_command();
    }
    let flags = || {
        matches
            .subcommand()
            .map(|(_, given)| given_flags(given))
            .unwrap_or_default()
    };
    match command {
        Command::Up {
            file,
            options,
            protection,
            key,
        } => {
            let protection = manager::Protection {
                kill_switch: protection.kill_switch,
                excluded: protection.exclude.concat(),
            };
            let (settings, flags) = (settings_for_up(&options), flags());
            let key_file = key.path();
            Ok(manager::up(
                &file.conf,
                key_file,
                &settings,
                &flags,
                &protection,
            )?)
        }
        Command::Down(file) => Ok(manager::down(&file.conf)?),
        Command::Reload { file, dry_run } => print(manager::reload(&file.conf, dry_run)?),
        Command::Check { file, key } => print(manager::check(&file.conf, key.path())?),
        Command::Status(status) => status.run(),
        Command::Run(command) => command.run(flags()),
        Command::Proxy(command) => command.run(flags()),
        Command::Init(init) => Ok(init.run()?),
        Command::Peer(command) => Ok(command.run()?),
        Command::Key(command) => Ok(command.run()?),
    }
}

/// A caller that captures the output of `up` waits until both processes have let go of it.
fn settings_for_up(options: &Options) -> daemon::Settings {
    let mut settings = options.settings();
    settings.log.leaves_stderr |= !settings.foreground && log::stderr_is_captured();
    settings
}

fn print(text: impl std::fmt::Display) -> Result<(), Error> {
    Error::of_output(writeln!(std::io::stdout(), "{text}"))
}

/// The [`Options`] that were on the command line, spelt out for another one.
fn given_flags(matches: &ArgMatches) -> Vec<OsString> {
    let options = Options::augment_args(clap::Command::default());
    let flags = options.get_arguments().filter_map(|option| {
        let id = option.get_id().as_str();
        matches
            .value_source(id)
            .filter(|source| *source == ValueSource::CommandLine)?;
        let mut flag = OsString::from(format!("--{}", option.get_long()?));
        if option.get_action().takes_values() {
            flag.push("=");
            flag.push(matches.get_raw(id)?.next()?);
        }
        Some(flag)
    });
    flags.collect()
}

fn print_completions(shell: Shell) -> Result<(), Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "wg-daemon", &mut script);
    // The bash generator spells a hyphenated name in two ways, and then misses its own cases.
    let script = String::from_utf8_lossy(&script).replace("wg__subcmd__daemon", "wg__daemon");
    Error::of_output(std::io::stdout().write_all(script.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn two_dashes_make_a_command_an_interface() {
        for line in ["wg-daemon -- up", "wg-daemon -f -- up"] {
            let cli = Cli::parse_from(line.split(' '));
            assert!(cli.command.is_none() && cli.interface.unwrap() == "up");
        }
        assert!(Cli::try_parse_from(["wg-daemon", "up"]).is_err());
        assert!(Cli::try_parse_from(["wg-daemon"]).is_err());
    }

    #[test]
    fn a_later_commands_name_alone_is_an_interface() {
        for name in ["init", "peer", "key", "run", "proxy"] {
            for words in [&[name][..], &["-f", name], &[name, "-t", "2"]] {
                let line: Vec<_> = ["wg-daemon"].iter().chain(words).map(Into::into).collect();
                let cli = Cli::from_arg_matches(&parse(&line).unwrap()).unwrap();
                assert!(cli.command.is_none() && cli.interface.unwrap() == name);
            }
        }
        assert!(parse(&["wg-daemon", "peer", "add"].map(Into::into)).is_err());
    }

    #[test]
    fn the_flags_of_up_reach_the_daemon() {
        let line = "wg-daemon up -ft2 wg0 --tun-merge no";
        let matches = Cli::command().get_matches_from(line.split(' '));
        let flags = given_flags(matches.subcommand_matches("up").unwrap());
        assert_eq!(flags, ["--foreground", "--threads=2", "--tun-merge=no"]);
    }
}
