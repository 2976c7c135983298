//! `status --check`: a verdict for scripts and monitors, with only the reasons for it.

use std::io::{self, Write};

use super::output::{InterfaceStatus, Status};
use crate::cli::error::Error;
use crate::config::printable;
use crate::diagnosis;

pub fn judge(status: &Status) -> Result<(), Error> {
    let unhealthy = status.interfaces.iter().filter(|it| !is_healthy(it));
    let left_over = status.problems.iter().flat_map(|it| &it.interface);
    let names = unhealthy.map(|it| &it.name).chain(left_over);
    let names = Vec::from_iter(names.map(|name| printable(name)));
    match (names.is_empty(), status.interfaces.is_empty()) {
        (false, _) => Err(Error::Unhealthy(names.join(", "))),
        (true, true) => Err(Error::NoInterface),
        (true, false) => Ok(()),
    }
}

fn is_healthy(interface: &InterfaceStatus) -> bool {
    interface.outage.is_none() && interface.peers.iter().all(|peer| peer.problems.is_empty())
}

pub fn write(out: &mut dyn Write, status: &Status) -> io::Result<()> {
    for interface in &status.interfaces {
        let name = printable(&interface.name);
        if let Some(verdict) = interface.outage.or(is_healthy(interface).then_some("ok")) {
            writeln!(out, "{name}: {verdict}")?;
        }
        for peer in &interface.peers {
            for problem in &peer.problems {
                let label = diagnosis::label(&peer.public_key, peer.name.as_deref().unwrap_or(""));
                writeln!(
                    out,
                    "{name}: {label}: {}: {}",
                    problem.code, problem.message
                )?;
            }
        }
    }
    let mut left_over = status.problems.iter();
    left_over.try_for_each(|problem| writeln!(out, "{}: {}", problem.code, problem.message))
}
