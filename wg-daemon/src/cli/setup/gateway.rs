//! The hooks with which `init --nat` makes a server a gateway.
//!
//! They are hooks so that the file works under wg-quick too. Forwarding is a setting of the whole
//! host, so an nftables table records that a gateway switched it on, and the last gateway to go
//! switches it off again. Where it was on already, it is left alone.

use ipnet::Ipv4Net;

use crate::config::Hooks;

const FORWARDING: &str = "/proc/sys/net/ipv4/ip_forward";
/// While this table exists, forwarding is on for the gateways' sake alone.
const SWITCHED_ON: &str = "ip wg_forwarding";

/// Each hook can run twice, and each down hook without its up hook.
pub fn hooks(subnet: Ipv4Net) -> Hooks {
    let subnet = subnet.trunc();
    let table = format!("ip wg_nat_{}", subnet.to_string().replace(['.', '/'], "_"));
    let remove = |table: &str| format!("add table {table}; delete table {table}");
    let masquerade = format!(
        "nft '{}; add table {table}; \
         add chain {table} out {{ type nat hook postrouting priority 100; }}; \
         add rule {table} out ip saddr {subnet} oifname != \"%i\" masquerade'",
        remove(&table)
    );
    let switch_on = format!(
        "if grep -qx 0 {FORWARDING}; then nft add table {SWITCHED_ON}; echo 1 >{FORWARDING}; fi"
    );
    let switch_off = format!(
        "if [[ $(nft list tables) == *'{SWITCHED_ON}'* && $(nft list tables) != *wg_nat_* ]]; \
         then echo 0 >{FORWARDING}; nft delete table {SWITCHED_ON}; fi"
    );
    Hooks {
        post_up: vec![masquerade, switch_on],
        post_down: vec![format!("nft '{}'", remove(&table)), switch_off],
        ..Hooks::default()
    }
}
