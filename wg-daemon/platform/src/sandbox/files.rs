//! Hides the file system and other processes' sockets, with Landlock.
//!
//! The filter of system calls cannot read a path. These rules limit the two calls with
//! a path that it has to allow: removing a file, and sending to syslog. Each kernel
//! enforces as many of them as it knows.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr, RulesetError, RulesetStatus, Scope,
};

/// The directories that stay within reach, each for one purpose.
#[derive(Clone, Copy, Default)]
pub struct Exceptions<'a> {
    /// The control socket's, whose files may be removed.
    pub control: Option<&'a Path>,
    /// Syslog's, whose sockets may be sent to. A rule for the socket itself would not
    /// hold for the new one of a restarted syslog.
    pub syslog: Option<&'a Path>,
}

/// Restricts the calling thread, and those that it starts.
pub fn restrict(exceptions: Exceptions) -> Result<(), RulesetError> {
    let mut rules = Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V9))?
        .handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?
        .scope(Scope::from_all(ABI::V9))?
        .create()?
        .no_new_privs(false);
    for (directory, access) in [
        (exceptions.control, AccessFs::RemoveFile),
        (exceptions.syslog, AccessFs::ResolveUnix),
    ] {
        if let Some(directory) = directory.and_then(|path| PathFd::new(path).ok()) {
            rules = rules.add_rule(PathBeneath::new(directory, access))?;
        }
    }
    match rules.restrict_self()?.ruleset {
        RulesetStatus::FullyEnforced => {}
        RulesetStatus::PartiallyEnforced => log::debug!("this kernel has only part of Landlock"),
        RulesetStatus::NotEnforced => log::debug!("this kernel has no Landlock"),
    }
    Ok(())
}
