//! The firewall rules of a full tunnel. They drop packets that reach the tunnel's addresses from
//! outside it, and give the mark to replies to our datagrams, so that reverse-path filtering
//! accepts them.
//!
//! They carry wg-quick's labels, so that either tool can remove the other's.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::rules::Rules;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Firewall {
    pub ipv4: bool,
    pub ipv6: bool,
    pub mark: u32,
    pub addresses: Vec<IpAddr>,
}

impl Firewall {
    /// The addresses of one family, if its traffic goes through the tunnel.
    fn addresses_of(&self, ipv6: bool) -> Option<impl Iterator<Item = &IpAddr>> {
        let addresses = self.addresses.iter().filter(move |ip| ip.is_ipv6() == ipv6);
        (if ipv6 { self.ipv6 } else { self.ipv4 }).then_some(addresses)
    }
}

impl Rules for Firewall {
    const NFT_FAMILIES: &[&str] = &["ip", "ip6"];
    const NFT_TABLE_PREFIX: &str = "wg-quick-";
    const IPTABLES_COMMENT_PREFIX: &str = "wg-quick(8) rule for ";

    fn nft_chains(&self, family: &str, interface: &str) -> Option<String> {
        let guard = |ip| {
            format!("iifname != \"{interface}\" {family} daddr {ip} fib saddr type != local drop\n")
        };
        let guards: String = self.addresses_of(family == "ip6")?.map(guard).collect();
        let mark = self.mark;
        Some(format!(
            "chain preraw {{
                type filter hook prerouting priority -300
                {guards}
            }}
            chain premangle {{
                type filter hook prerouting priority -150
                meta l4proto udp meta mark set ct mark
            }}
            chain postmangle {{
                type filter hook postrouting priority -150
                meta l4proto udp meta mark {mark} ct mark set meta mark
            }}"
        ))
    }

    fn iptables_rules(&self, ipv6: bool, interface: &str) -> Vec<(&'static str, String)> {
        let Some(addresses) = self.addresses_of(ipv6) else {
            return Vec::new();
        };
        let (outside, mark) = ("-m addrtype ! --src-type LOCAL", self.mark);
        let guard = |ip| format!("PREROUTING ! -i {interface} -d {ip} {outside} -j DROP");
        let marking = [
            "PREROUTING -p udp -j CONNMARK --restore-mark".into(),
            format!("POSTROUTING -p udp -m mark --mark {mark} -j CONNMARK --save-mark"),
        ];
        let guards = addresses.map(|ip| ("raw", guard(ip)));
        guards.chain(marking.map(|rule| ("mangle", rule))).collect()
    }
}
