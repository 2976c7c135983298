//! The command line.

mod options;
mod status;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::parser::ValueSource;
use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueHint};
use clap_complete::Shell;

use crate::cli::options::{Descriptors, Options, parse_interface_name};
use crate::error::Error;
use crate::platform::log;
use crate::{daemon, manager};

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
}

#[derive(Subcommand)]
enum Command {
    /// Raise an interface with its addresses, routes, DNS and hooks
    Up {
        #[command(flatten)]
        file: Conf,
        #[command(flatten)]
        options: Options,
    },
    /// Undo all that up did, also after a crash
    Down(Conf),
    /// Apply the changes in a file without disturbing the other peers
    Reload(Conf),
    /// Report the errors and likely mistakes in a file
    Check(Conf),
    /// Show peers and traffic, and why a tunnel is silent
    Status {
        /// The interface to show [default: all]
        #[arg(value_name = "IFNAME", value_parser = parse_interface_name)]
        interface: Option<String>,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
}

#[derive(Args)]
struct Conf {
    /// The path of IFNAME.conf, or IFNAME for the one in /etc/wireguard
    #[arg(value_hint = ValueHint::FilePath)]
    conf: PathBuf,
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let parsed = Cli::command().try_get_matches();
    let outcome = match parsed.and_then(|matches| Ok((Cli::from_arg_matches(&matches)?, matches))) {
        Ok((cli, matches)) => run(cli, &matches),
        Err(error) => {
            let message = error.to_string();
            let cause = message.lines().next().unwrap_or_default();
            manager::refuse_start(&cause).unwrap_or_else(|| error.exit())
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

fn run(cli: Cli, matches: &ArgMatches) -> Result<(), Error> {
    let command = match (cli.command, cli.completions) {
        (Some(command), _) => command,
        (None, Some(shell)) => return print_completions(shell),
        (None, None) => {
            let name = cli.interface.unwrap_or_default();
            let descriptors = (&cli.descriptors).into();
            return Ok(daemon::run(&name, &cli.options.settings(), &descriptors)?);
        }
    };
    if !matches!(command, Command::Up { .. }) {
        log::start_for_command();
    }
    match command {
        Command::Up { file, options } => {
            let flags = matches.subcommand_matches("up").map(given_flags);
            manager::up(&file.conf, &options.settings(), &flags.unwrap_or_default())
        }
        Command::Down(file) => manager::down(&file.conf),
        Command::Reload(file) => manager::reload(&file.conf),
        Command::Check(file) => manager::check(&file.conf),
        Command::Status { interface, json } => status::run(interface.as_deref(), json),
    }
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
    fn the_flags_of_up_reach_the_daemon() {
        let line = "wg-daemon up -ft2 wg0 --tun-merge no";
        let matches = Cli::command().get_matches_from(line.split(' '));
        let flags = given_flags(matches.subcommand_matches("up").unwrap());
        assert_eq!(flags, ["--foreground", "--threads=2", "--tun-merge=no"]);
    }
}
