//! The status for a terminal.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use super::output::{InterfaceStatus, PeerStatus, Status};
use crate::config::printable;
use crate::diagnosis::Advice;

pub fn write(out: &mut dyn Write, status: &Status, now: u64) -> io::Result<()> {
    for (index, interface) in status.interfaces.iter().enumerate() {
        if index > 0 {
            writeln!(out)?;
        }
        write_interface(out, interface)?;
        for peer in &interface.peers {
            write_peer(out, peer, now)?;
        }
    }
    for (index, problem) in status.problems.iter().enumerate() {
        if index > 0 || !status.interfaces.is_empty() {
            writeln!(out)?;
        }
        writeln!(out, "problem: {}: {}", problem.code, problem.message)?;
    }
    Ok(())
}

fn write_interface(out: &mut dyn Write, interface: &InterfaceStatus) -> io::Result<()> {
    writeln!(out, "interface: {}", printable(&interface.name))?;
    let no_key = "none, so nothing can flow; set a PrivateKey";
    let key = interface.public_key.as_deref().unwrap_or(no_key);
    field(out, "public key", Some(key))?;
    let down = "down, so nothing can flow";
    field(out, "link", (!interface.link_up).then_some(down))?;
    field(out, "listening port", interface.listen_port)?;
    field(out, "fwmark", interface.fwmark.map(|m| format!("{m:#x}")))?;
    field(out, "cipher", Some(&interface.cipher))?;
    let offloads = interface.offloads.iter().filter(|(_, on)| **on);
    let offloads = list(offloads.map(|(name, _)| name));
    field(out, "offloads", offloads.or(Some("none".into())))?;
    let drops = interface.drops.iter().filter(|(_, count)| **count > 0);
    let drops = drops.map(|(reason, count)| format!("{count} {reason}"));
    field(out, "dropped", list(drops))?;
    write_problems(out, &interface.problems)
}

fn write_peer(out: &mut dyn Write, peer: &PeerStatus, now: u64) -> io::Result<()> {
    writeln!(out, "\npeer: {}", peer.public_key)?;
    field(out, "name", peer.name.as_deref().map(printable))?;
    let endpoint = peer.endpoint.map_or("none".into(), |e| e.to_string());
    let endpoint = match &peer.configured_endpoint {
        Some(written) if *written != endpoint => format!("{endpoint} (configured: {written})"),
        _ => endpoint,
    };
    field(out, "endpoint", Some(endpoint))?;
    let allowed_ips = list(peer.allowed_ips.iter());
    field(out, "allowed ips", allowed_ips.or(Some("none".into())))?;
    let handshake = peer.last_handshake.map(|t| ago(now.saturating_sub(t)));
    field(out, "last handshake", handshake.or(Some("never".into())))?;
    let (received, sent) = (bytes(peer.rx_bytes), bytes(peer.tx_bytes));
    writeln!(out, "  traffic: {received} received, {sent} sent")?;
    let keepalive = peer.persistent_keepalive.map(|s| format!("every {s}s"));
    field(out, "keepalive", keepalive)?;
    let probe = peer.probe.map(|probe| match probe.mtu.zip(probe.address) {
        Some((mtu, address)) => format!("{mtu} bytes reach {address} and come back"),
        None => "no ping was answered; name an address with --probe=ADDRESS".into(),
    });
    field(out, "probe", probe)?;
    write_problems(out, &peer.problems)
}

fn write_problems(out: &mut dyn Write, problems: &[Advice]) -> io::Result<()> {
    problems.iter().try_for_each(|problem| {
        let (code, when) = (&problem.code, ago(problem.seconds_ago));
        writeln!(out, "  problem: {code} ({when}): {}", problem.message)
    })
}

fn field(out: &mut dyn Write, label: &str, value: Option<impl Display>) -> io::Result<()> {
    value.map_or(Ok(()), |value| writeln!(out, "  {label}: {value}"))
}

fn list(items: impl Iterator<Item: Display>) -> Option<String> {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    (!items.is_empty()).then(|| items.join(", "))
}

pub fn ago(seconds: u64) -> String {
    match seconds {
        0 => "just now".into(),
        _ => humantime::format_duration(Duration::from_secs(seconds)).to_string() + " ago",
    }
}

pub fn bytes(count: u64) -> String {
    const UNITS: [&str; 7] = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
    match count.max(1).ilog(1024) {
        0 => format!("{count} B"),
        power => {
            let scaled = count as f64 / 1024_u64.pow(power) as f64;
            format!("{scaled:.2} {}", UNITS[power as usize])
        }
    }
}

#[test]
fn amounts_take_the_largest_unit_that_fits() {
    let shown = [0, 1023, 1536, u64::MAX].map(bytes);
    assert_eq!(shown, ["0 B", "1023 B", "1.50 KiB", "16.00 EiB"]);
}
