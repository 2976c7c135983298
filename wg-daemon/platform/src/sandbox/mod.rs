//! Gives up, after start-up, whatever serving the tunnel does not need.
//!
//! Afterwards the process works on the descriptors that it holds, and opens only UDP
//! sockets. It can open no file, reach no listening socket and start no program.

mod files;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod filter;
#[cfg(test)]
mod tests;

use std::error::Error;

use caps::{CapSet, Capability, CapsHashSet};
use nix::sys::prctl;

pub use files::Exceptions;

type Outcome = Result<(), Box<dyn Error>>;

/// Must precede every thread: capabilities and Landlock's rules belong to a thread, and
/// a new one inherits its maker's.
///
/// A container may forbid any of the steps. Each stands alone, and none is worth
/// having no tunnel.
pub fn enter(exceptions: Exceptions) {
    let attempt = |what: &str, outcome: Outcome| {
        if let Err(error) = outcome {
            log::warn!("cannot {what}: {error}; carrying on without that protection");
        }
    };
    // In a static program the getrandom crate reads /dev/urandom, which it opens on first use.
    let _ = getrandom::u32();
    attempt("drop capabilities", drop_capabilities());
    attempt(
        "set no_new_privs",
        prctl::set_no_new_privs().map_err(Into::into),
    );
    attempt(
        "forbid core dumps and tracing",
        prctl::set_dumpable(false).map_err(Into::into),
    );
    attempt(
        "hide files",
        files::restrict(exceptions).map_err(Into::into),
    );
    attempt("restrict system calls", filter::install());
}

fn drop_capabilities() -> Outcome {
    let held = caps::read(None, CapSet::Effective)?;
    // Either lets a socket be marked. Only the first lets the link be followed
    // into another namespace.
    let for_marks = [Capability::CAP_NET_ADMIN, Capability::CAP_NET_RAW]
        .into_iter()
        .find(|capability| held.contains(capability));
    let for_low_ports = held.get(&Capability::CAP_NET_BIND_SERVICE).copied();
    let kept: CapsHashSet = for_marks.into_iter().chain(for_low_ports).collect();

    // The bounding set counts only when a program is executed, which the other
    // steps already make harmless, so a refusal is not worth a word.
    let _ = caps::clear(None, CapSet::Bounding);
    // This empties the ambient set too.
    caps::clear(None, CapSet::Inheritable)?;
    caps::set(None, CapSet::Effective, &kept)?;
    Ok(caps::set(None, CapSet::Permitted, &kept)?)
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod filter {
    pub fn install() -> super::Outcome {
        Err("there is no list for this architecture".into())
    }
}
