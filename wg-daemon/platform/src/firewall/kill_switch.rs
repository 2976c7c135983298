//! The kill switch: nothing leaves the host except by loopback, by the tunnel, as the tunnel's
//! own marked datagrams, as DHCP or neighbour discovery, or for an excluded prefix.
//!
//! The rules sit after routing, so they cover forwarded packets too, and see the link that a
//! packet really takes. They name the tunnel's link by name, so they outlast it.

use ipnet::IpNet;
use serde::{Deserialize, Serialize};

use super::rules::Rules;

/// Router and neighbour solicitations, and neighbour advertisements (RFC 4861).
const DISCOVERY: [u8; 3] = [133, 135, 136];
/// Listener reports, without which a switch may not pass solicitations on (RFC 4861, 7.2.1).
const LISTENER_REPORTS: [u8; 2] = [131, 143];
const LINK_MULTICAST: &str = "ff02::/16";

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct KillSwitch {
    pub mark: u32,
    pub excluded: Vec<IpNet>,
}

impl Rules for KillSwitch {
    const NFT_FAMILIES: &[&str] = &["inet"];
    const NFT_TABLE_PREFIX: &str = "wg-daemon-kill-switch-";
    const IPTABLES_COMMENT_PREFIX: &str = "wg-daemon kill switch for ";

    fn nft_chains(&self, _: &str, interface: &str) -> Option<String> {
        let mut allowed = vec![
            format!("oifname \"{interface}\""),
            "oifname \"lo\"".into(),
            format!("meta l4proto udp meta mark {}", self.mark),
            "meta nfproto ipv4 udp sport 68 udp dport 67".into(),
            "ip6 saddr fe80::/10 udp sport 546 udp dport 547".into(),
        ];
        allowed.extend(DISCOVERY.map(|kind| format!("icmpv6 type {kind} ip6 hoplimit 255")));
        let report = |kind| format!("icmpv6 type {kind} ip6 daddr {LINK_MULTICAST}");
        allowed.extend(LISTENER_REPORTS.map(report));
        allowed.extend(self.excluded.iter().map(|prefix| match prefix {
            IpNet::V4(_) => format!("ip daddr {prefix}"),
            IpNet::V6(_) => format!("ip6 daddr {prefix}"),
        }));
        let accepts: String = allowed.iter().map(|a| format!("{a} accept\n")).collect();
        Some(format!(
            "chain leaving {{
                type filter hook postrouting priority 0; policy drop;
                {accepts}
            }}"
        ))
    }

    /// The last rule drops, so the others have to end the chain for what they allow. That would
    /// skip the rule of a full tunnel that saves the mark, so the first one here does its work.
    fn iptables_rules(&self, ipv6: bool, interface: &str) -> Vec<(&'static str, String)> {
        let marked = format!("-p udp -m mark --mark {}", self.mark);
        let mut allowed = vec![format!("-o {interface}"), "-o lo".into(), marked.clone()];
        if ipv6 {
            allowed.push("-s fe80::/10 -p udp --sport 546 --dport 547".into());
            let icmp = "-p icmpv6 --icmpv6-type";
            allowed.extend(DISCOVERY.map(|kind| format!("{icmp} {kind} -m hl --hl-eq 255")));
            allowed.extend(LISTENER_REPORTS.map(|k| format!("-d {LINK_MULTICAST} {icmp} {k}")));
        } else {
            allowed.push("-p udp --sport 68 --dport 67".into());
        }
        let excluded = self.excluded.iter().filter(|p| p.addr().is_ipv6() == ipv6);
        allowed.extend(excluded.map(|prefix| format!("-d {prefix}")));

        let mut rules = vec![format!("{marked} -j CONNMARK --save-mark")];
        rules.extend(allowed.iter().map(|allowed| format!("{allowed} -j ACCEPT")));
        rules.push("-j DROP".into());
        let placed = |rule| ("mangle", format!("POSTROUTING {rule}"));
        rules.into_iter().map(placed).collect()
    }
}
