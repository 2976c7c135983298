//! A single bare word creates an interface of that name, whatever commands there are.
//!
//! wg-quick calls us so for any name. The price is that a mistyped command creates an interface
//! too, so a word that looks like one draws a note.

/// The commands that no interface could ever be named after without `--`.
const RESERVED: [&str; 6] = ["up", "down", "reload", "check", "status", "help"];
/// What people type who think of wg, wg-quick or systemctl.
const OTHER_TOOLS_COMMANDS: [&str; 15] = [
    "show", "showconf", "set", "setconf", "addconf", "syncconf", "genkey", "genpsk", "pubkey",
    "save", "strip", "start", "stop", "restart", "version",
];

/// `cli` with only the reserved commands, so that any other command's name is an interface's.
pub fn without_later_commands(cli: clap::Command) -> clap::Command {
    cli.mut_subcommands(|command| match RESERVED.contains(&command.get_name()) {
        true => command,
        // No argument has a NUL in it, so none can select the command now.
        false => {
            let unreachable = format!("\0{}", command.get_name());
            command.name(&*unreachable.leak()).hide(true)
        }
    })
}

/// What to tell somebody who probably did not mean to create an interface named `word`.
pub fn note_on_slip(word: &str, cli: &clap::Command) -> Option<String> {
    let ours = cli.get_subcommands().map(clap::Command::get_name);
    let is_near = |command: &&str| {
        strsim::damerau_levenshtein(&word.to_ascii_lowercase(), command) <= command.len() / 4
    };
    let (meant, argument) = if word.ends_with(".conf") {
        // `down wg0.conf` would take wg0 down, if that is up.
        (format!("up {word}"), format!("{word}.conf"))
    } else if let Some(command) = ours.chain(["help"]).find(is_near) {
        let help = if command == word { " --help" } else { "" };
        (format!("{command}{help}"), word.into())
    } else if OTHER_TOOLS_COMMANDS.contains(&word) {
        ("--help".into(), word.into())
    } else {
        return None;
    };
    Some(format!(
        "note: this creates a network interface named {word}. If you meant `wg-daemon {meant}`, \
         remove it with `wg-daemon down {argument}`."
    ))
}

#[test]
fn only_likely_slips_draw_a_note() {
    use clap::CommandFactory;
    let note = |word| note_on_slip(word, &super::Cli::command()).unwrap_or_default();
    assert!(note("stauts").contains("`wg-daemon status`, remove it with `wg-daemon down stauts`"));
    assert!(note("genkey").contains("down genkey"));
    assert!(note("wg0.conf").contains("`wg-daemon up wg0.conf`"));
    assert!(note("peer").contains("`wg-daemon peer --help`"));
    for name in ["wg0", "wg%d", "office", "us", "vpn", "home"] {
        assert_eq!(note(name), "");
    }
}
