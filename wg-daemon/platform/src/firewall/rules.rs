//! What a kind of firewall rules has to say of itself. Nothing here runs a tool.

/// One kind of rules, in the words of both tools.
pub trait Rules {
    /// nftables' families in which the kind may have a table.
    const NFT_FAMILIES: &[&str];
    /// The interface's name completes each of these.
    const NFT_TABLE_PREFIX: &str;
    const IPTABLES_COMMENT_PREFIX: &str;

    /// The chains of the table, if this family needs one.
    fn nft_chains(&self, family: &str, interface: &str) -> Option<String>;

    /// Each rule for one family, in order, as its table and its chain with the arguments.
    fn iptables_rules(&self, ipv6: bool, interface: &str) -> Vec<(&'static str, String)>;
}
