//! The host's firewall, through nft or, where that is missing, iptables.
//!
//! An interface has at most one set of rules of each kind. Installing a set replaces the earlier
//! one, and touches nobody else's rules. No step of that leaves the interface without its rules.

mod full_tunnel;
mod kill_switch;
mod nft_table;
mod rules;

use std::io;

use super::programs;
use nft_table::Table;
use rules::Rules;

pub use full_tunnel::Firewall;
pub use kill_switch::KillSwitch;

const IPTABLES: [(bool, &str); 2] = [(false, "iptables"), (true, "ip6tables")];

pub async fn install<R: Rules>(rules: &R, interface: &str) -> io::Result<()> {
    if !has_nft() && programs::find("iptables-restore").is_none() {
        return Err(io::Error::other("a full tunnel needs nft or iptables"));
    }
    replace(Some(rules), interface).await
}

pub async fn remove<R: Rules>(interface: &str) -> io::Result<()> {
    replace::<R>(None, interface).await
}

/// Whether each family that needs rules has some. Loading another firewall often flushes them.
pub async fn is_installed<R: Rules>(rules: &R, interface: &str) -> bool {
    if has_nft() {
        let needed = R::NFT_FAMILIES.iter();
        let mut needed = needed.filter(|family| rules.nft_chains(family, interface).is_some());
        return needed.all(|family| Table::of::<R>(family, interface).exists().unwrap_or(false));
    }
    for (ipv6, tool) in IPTABLES {
        let is_needed = !rules.iptables_rules(ipv6, interface).is_empty();
        let comment = iptables_comment::<R>(interface);
        if is_needed
            && !iptables_save(tool)
                .await
                .is_ok_and(|s| s.contains(&comment))
        {
            return false;
        }
    }
    true
}

fn has_nft() -> bool {
    programs::find("nft").is_some()
}

async fn replace<R: Rules>(rules: Option<&R>, interface: &str) -> io::Result<()> {
    match has_nft() {
        true => replace_by_nft(rules, interface).await,
        false => replace_by_iptables(rules, interface).await,
    }
}

/// nft applies the whole script as one transaction.
async fn replace_by_nft<R: Rules>(rules: Option<&R>, interface: &str) -> io::Result<()> {
    let mut script = String::new();
    for family in R::NFT_FAMILIES {
        let table = Table::of::<R>(family, interface);
        if table.exists()? {
            script += &format!("delete {table}\n");
        }
        if let Some(chains) = rules.and_then(|rules| rules.nft_chains(family, interface)) {
            script += &format!("{table} {{\n{chains}\n}}\n");
        }
    }
    if !script.is_empty() {
        programs::run("nft", &["-f", "-"], &script).await?;
    }
    Ok(())
}

fn iptables_comment<R: Rules>(interface: &str) -> String {
    let prefix = R::IPTABLES_COMMENT_PREFIX;
    format!("-m comment --comment \"{prefix}{interface}\"")
}

async fn iptables_save(tool: &str) -> io::Result<String> {
    programs::run(&format!("{tool}-save"), &[], "").await
}

/// Each of iptables' tables changes in one transaction.
async fn replace_by_iptables<R: Rules>(rules: Option<&R>, interface: &str) -> io::Result<()> {
    let comment = iptables_comment::<R>(interface);
    for (ipv6, tool) in IPTABLES {
        // A family that cannot be listed has no rules of ours.
        let saved = iptables_save(tool).await.unwrap_or_default();
        let mut commands = std::collections::BTreeMap::<&str, String>::new();
        let mut table = "";
        for line in saved.lines() {
            if let Some(name) = line.strip_prefix('*') {
                table = name;
            } else if let Some(rule) = line.strip_prefix("-A").filter(|r| r.contains(&comment)) {
                *commands.entry(table).or_default() += &format!("-D{rule}\n");
            }
        }
        let wanted = rules.map(|rules| rules.iptables_rules(ipv6, interface));
        for (table, rule) in wanted.unwrap_or_default().iter().rev() {
            *commands.entry(table).or_default() += &format!("-I {rule} {comment}\n");
        }
        let transaction = |(table, lines)| format!("*{table}\n{lines}COMMIT\n");
        let script: String = commands.into_iter().map(transaction).collect();
        if !script.is_empty() {
            programs::run(&format!("{tool}-restore"), &["--noflush"], &script).await?;
        }
    }
    Ok(())
}
