//! Running other programs: the user's hooks, and the host's firewall and DNS tools.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs::File};

use nix::sys::memfd::{MFdFlags, memfd_create};

use crate::error::Error;
use crate::platform::process;

/// Searched after PATH, which under sudo or cron may lack them.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

fn search_path() -> std::ffi::OsString {
    let mut path = env::var_os("PATH").unwrap_or_default();
    path.push(if path.is_empty() { "" } else { ":" });
    path.push(SYSTEM_PATH);
    path
}

pub fn find(program: &str) -> Option<PathBuf> {
    let path = search_path();
    let mut candidates = env::split_paths(&path).map(|directory| directory.join(program));
    candidates.find(|candidate| candidate.is_file())
}

fn command(program: &Path) -> Command {
    let mut command = process::command(program);
    command.env("PATH", search_path()).env("LC_ALL", "C");
    command
}

/// Runs a tool on `input` and gives its output. A failure quotes what it said.
pub fn run(program: &str, arguments: &[&str], input: &str) -> io::Result<String> {
    let missing = || io::Error::other(format!("{program} is not installed"));
    let path = find(program).ok_or_else(missing)?;
    // Files, not pipes: resolvconf may leave behind a process that holds them open.
    let file = || memfd_create(program, MFdFlags::MFD_CLOEXEC).map(File::from);
    let (mut stdin, mut stdout, mut stderr) = (file()?, file()?, file()?);
    stdin.write_all(input.as_bytes())?;
    stdin.rewind()?;
    let mut command = command(&path);
    command.args(arguments).stdin(stdin);
    let status = command
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?)
        .status()?;
    if status.success() {
        return contents(&mut stdout);
    }
    let said = contents(&mut stderr)?;
    let said = said.lines().next().unwrap_or("it gave no reason");
    Err(io::Error::other(format!(
        "{program} failed ({status}): {said}"
    )))
}

fn contents(file: &mut File) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into())
}

/// A hook may hold a secret, so it is neither shown nor put on a command line.
pub fn run_hook(key: &'static str, number: u32, hook: &str, interface: &str) -> Result<(), Error> {
    const SCRIPT: &str = r#"hook=$WG_HOOK; unset WG_HOOK; eval "$hook""#;
    log::debug!("running {key} command {number}");
    let mut bash = command(&find("bash").unwrap_or("bash".into()));
    bash.args(["-e", "-o", "pipefail", "-O", "extglob", "-c", SCRIPT, key]);
    bash.env("WG_HOOK", hook.replace("%i", interface));
    // wg-quick's hooks see its variable of this name, and some rely on it.
    let status = bash.env("INTERFACE", interface).status();
    match status.map_err(Error::step(format!("run bash for {key}")))? {
        status if status.success() => Ok(()),
        status => Err(Error::Hook(key, number, status)),
    }
}
