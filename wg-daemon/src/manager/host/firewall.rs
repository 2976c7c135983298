//! The firewall rules of a full tunnel. They drop packets that reach the tunnel's
//! addresses from outside it, and give replies to our datagrams the mark, so that
//! reverse-path filtering accepts them.
//!
//! They carry wg-quick's labels, so that either tool can remove the other's.

use std::io;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::program;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Firewall {
    pub ipv4: bool,
    pub ipv6: bool,
    pub mark: u32,
    pub addresses: Vec<IpAddr>,
}

/// nftables' name for each family, and its iptables program.
const FAMILIES: [(&str, &str); 2] = [("ip", "iptables"), ("ip6", "ip6tables")];

impl Firewall {
    /// Replaces whatever rules the interface has.
    pub fn install(&self, interface: &str) -> io::Result<()> {
        if program::find("nft").is_none() && program::find("iptables-restore").is_none() {
            return Err(io::Error::other("a full tunnel needs nft or iptables"));
        }
        replace(interface, Some(self))
    }

    /// Whether each family has rules. Loading another firewall commonly flushes them.
    pub fn is_installed(&self, interface: &str) -> bool {
        let list = |tool: &str, arguments| program::run(tool, arguments, "").unwrap_or_default();
        let tables = program::find("nft").map(|_| list("nft", &["list", "tables"]));
        let mut families = FAMILIES
            .iter()
            .filter(|(family, _)| self.addresses_of(family).is_some());
        families.all(|(family, tool)| match &tables {
            Some(tables) => {
                let heading = format!("table {family} {}", nft_name(interface));
                tables.lines().any(|line| line == heading)
            }
            None => list(&format!("{tool}-save"), &[]).contains(&iptables_label(interface)),
        })
    }

    /// The addresses of one family, if its traffic goes through the tunnel.
    fn addresses_of(&self, family: &str) -> Option<impl Iterator<Item = &IpAddr>> {
        let ipv6 = family == "ip6";
        let addresses = self.addresses.iter().filter(move |ip| ip.is_ipv6() == ipv6);
        (if ipv6 { self.ipv6 } else { self.ipv4 }).then_some(addresses)
    }

    fn nft_table(&self, family: &str, table: &str, interface: &str) -> Option<String> {
        let guard = |ip| {
            format!("iifname != \"{interface}\" {family} daddr {ip} fib saddr type != local drop\n")
        };
        let guards: String = self.addresses_of(family)?.map(guard).collect();
        Some(format!(
            "table {family} {table} {{
                chain preraw {{
                    type filter hook prerouting priority -300
                    {guards}
                }}
                chain premangle {{
                    type filter hook prerouting priority -150
                    meta l4proto udp meta mark set ct mark
                }}
                chain postmangle {{
                    type filter hook postrouting priority -150
                    meta l4proto udp meta mark {} ct mark set meta mark
                }}
            }}\n",
            self.mark
        ))
    }

    fn iptables_rules(&self, family: &str, label: &str, interface: &str) -> Option<String> {
        let outside = "-m addrtype ! --src-type LOCAL";
        let guard =
            |ip| format!("-I PREROUTING ! -i {interface} -d {ip} {outside} {label} -j DROP\n");
        let guards: String = self.addresses_of(family)?.map(guard).collect();
        Some(format!(
            "*raw\n{guards}COMMIT\n*mangle\n\
             -I PREROUTING -p udp {label} -j CONNMARK --restore-mark\n\
             -I POSTROUTING -p udp -m mark --mark {} {label} -j CONNMARK --save-mark\nCOMMIT\n",
            self.mark
        ))
    }
}

pub fn remove(interface: &str) -> io::Result<()> {
    replace(interface, None)
}

fn iptables_label(interface: &str) -> String {
    format!("-m comment --comment \"wg-quick(8) rule for {interface}\"")
}

/// nft allows neither character in a name, and no interface has a slash.
fn nft_name(interface: &str) -> String {
    format!(
        "wg-quick-{}",
        interface.replace('+', "/p").replace('=', "/e")
    )
}

fn replace(interface: &str, firewall: Option<&Firewall>) -> io::Result<()> {
    if program::find("nft").is_some() {
        return replace_by_nft(interface, firewall);
    }
    let label = iptables_label(interface);
    for (family, tool) in FAMILIES {
        // A family that cannot be listed has no rules of ours.
        let saved = program::run(&format!("{tool}-save"), &[], "").unwrap_or_default();
        let (mut script, mut table) = (String::new(), "");
        for line in saved.lines() {
            if line.starts_with('*') {
                table = line;
            } else if let Some(rule) = line.strip_prefix("-A").filter(|r| r.contains(&label)) {
                script += &format!("{table}\n-D{rule}\nCOMMIT\n");
            }
        }
        script.extend(firewall.and_then(|f| f.iptables_rules(family, &label, interface)));
        if !script.is_empty() {
            program::run(&format!("{tool}-restore"), &["--noflush"], &script)?;
        }
    }
    Ok(())
}

/// One transaction, so the rules are never absent in between.
fn replace_by_nft(interface: &str, firewall: Option<&Firewall>) -> io::Result<()> {
    let table = nft_name(interface);
    let existing = program::run("nft", &["list", "tables"], "")?;
    let mut script = String::new();
    for (family, _) in FAMILIES {
        let heading = format!("table {family} {table}");
        if existing.lines().any(|line| line == heading) {
            script += &format!("delete {heading}\n");
        }
        script.extend(firewall.and_then(|f| f.nft_table(family, &table, interface)));
    }
    if script.is_empty() {
        return Ok(());
    }
    program::run("nft", &["-f", "-"], &script).map(drop)
}
