//! Cryptokey routing: which peer an inner address belongs to (whitepaper, section 2).
//!
//! A prefix has one owner at most, and can be looked up exactly while it is in its owner's list.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::net::IpAddr;

use foldhash::HashMap;
use ipnet::{IpNet, Ipv4Net, Ipv6Net};
use prefix_trie::{Prefix, PrefixMap};

/// A table's value: something with a number that no other owner has.
pub trait Owner: Clone {
    fn serial(&self) -> u64;
}

#[derive(Clone)]
pub struct AllowedIps<T> {
    v4: Family<Ipv4Net, T>,
    v6: Family<Ipv6Net, T>,
    /// Every prefix by owner, then by order of insertion. One tree for all
    /// owners costs less than a collection for each.
    by_owner: BTreeMap<(u64, u64), IpNet>,
    insertions: u64,
}

/// The prefixes of one IP version.
#[derive(Clone)]
struct Family<P: Prefix, T> {
    /// Prefixes of one address, as most are. No match can be longer, and the trie would take
    /// a step for every five bits.
    addresses: HashMap<P::R, Entry<T>>,
    networks: PrefixMap<P, Entry<T>>,
    /// The prefix of no bits, which is all that most clients have.
    everything: Option<Entry<T>>,
}

#[derive(Clone)]
struct Entry<T> {
    owner: T,
    insertion: u64,
}

impl<T> Default for AllowedIps<T> {
    fn default() -> Self {
        Self {
            v4: Family::new(),
            v6: Family::new(),
            by_owner: BTreeMap::new(),
            insertions: 0,
        }
    }
}

impl<T: Owner> AllowedIps<T> {
    /// The owner of the longest prefix that covers `address`.
    #[inline]
    pub fn lookup(&self, address: IpAddr) -> Option<&T> {
        match address {
            IpAddr::V4(address) => self.v4.lookup(address.into()),
            IpAddr::V6(address) => self.v6.lookup(address.into()),
        }
    }

    /// Gives `prefix` to `owner`, taking it from whoever had it.
    pub fn insert(&mut self, prefix: IpNet, owner: &T) {
        let prefix = prefix.trunc();
        self.insertions += 1;
        let entry = Entry {
            owner: owner.clone(),
            insertion: self.insertions,
        };
        self.by_owner.insert(entry.position(), prefix);
        let replaced = match prefix {
            IpNet::V4(prefix) => self.v4.insert(prefix, entry),
            IpNet::V6(prefix) => self.v6.insert(prefix, entry),
        };
        if let Some(replaced) = replaced {
            self.by_owner.remove(&replaced.position());
        }
    }

    /// Removes exactly `prefix`, if `owner` has it.
    pub fn remove(&mut self, prefix: IpNet, owner: &T) {
        let prefix = prefix.trunc();
        let entry = match &prefix {
            IpNet::V4(prefix) => self.v4.get(prefix),
            IpNet::V6(prefix) => self.v6.get(prefix),
        };
        let Some(entry) = entry.filter(|entry| entry.owner.serial() == owner.serial()) else {
            return;
        };
        self.by_owner.remove(&entry.position());
        match &prefix {
            IpNet::V4(prefix) => self.v4.remove(prefix),
            IpNet::V6(prefix) => self.v6.remove(prefix),
        };
    }

    pub fn remove_all(&mut self, owner: &T) {
        loop {
            let Some(prefix) = self.of(owner).next() else {
                return;
            };
            self.remove(prefix, owner);
        }
    }

    /// An owner's prefixes, oldest first.
    pub fn of(&self, owner: &T) -> impl Iterator<Item = IpNet> + use<'_, T> {
        let serial = owner.serial();
        let range = (serial, 0)..=(serial, u64::MAX);
        self.by_owner.range(range).map(|(_, prefix)| *prefix)
    }

    pub fn len(&self) -> usize {
        self.by_owner.len()
    }

    /// Whether adding `prefixes` could make a hash table grow, which moves every entry.
    pub fn may_grow(&self, prefixes: impl Iterator<Item = IpNet>) -> bool {
        let (mut v4, mut v6) = (self.v4.addresses.len(), self.v6.addresses.len());
        for prefix in prefixes {
            match prefix {
                IpNet::V4(prefix) => v4 += usize::from(is_address(&prefix)),
                IpNet::V6(prefix) => v6 += usize::from(is_address(&prefix)),
            }
        }
        v4 > self.v4.addresses.capacity() || v6 > self.v6.addresses.capacity()
    }
}

impl<P: Prefix<R: Hash>, T> Family<P, T> {
    fn new() -> Self {
        Self {
            addresses: HashMap::default(),
            networks: PrefixMap::new(),
            everything: None,
        }
    }

    #[inline]
    fn lookup(&self, address: P) -> Option<&T> {
        let mut entry = self.addresses.get(&address.repr());
        if entry.is_none() && !self.networks.is_empty() {
            entry = self.networks.get_lpm(&address).map(|(_, entry)| entry);
        }
        Some(&entry.or(self.everything.as_ref())?.owner)
    }

    fn get(&self, prefix: &P) -> Option<&Entry<T>> {
        match prefix.prefix_len() {
            0 => self.everything.as_ref(),
            _ if is_address(prefix) => self.addresses.get(&prefix.repr()),
            _ => self.networks.get(prefix),
        }
    }

    fn insert(&mut self, prefix: P, entry: Entry<T>) -> Option<Entry<T>> {
        match prefix.prefix_len() {
            0 => self.everything.replace(entry),
            _ if is_address(&prefix) => self.addresses.insert(prefix.repr(), entry),
            _ => self.networks.insert(prefix, entry),
        }
    }

    fn remove(&mut self, prefix: &P) -> Option<Entry<T>> {
        match prefix.prefix_len() {
            0 => self.everything.take(),
            _ if is_address(prefix) => self.addresses.remove(&prefix.repr()),
            _ => self.networks.remove(prefix),
        }
    }
}

fn is_address<P: Prefix>(prefix: &P) -> bool {
    u32::from(prefix.prefix_len()) == P::num_bits()
}

impl<T: Owner> Entry<T> {
    fn position(&self) -> (u64, u64) {
        (self.owner.serial(), self.insertion)
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    impl Owner for u8 {
        fn serial(&self) -> u64 {
            u64::from(*self)
        }
    }

    /// Few bits vary, at both ends of the address, so that prefixes often nest.
    fn address() -> impl Strategy<Value = IpAddr> {
        (any::<bool>(), 0..8u32, 0..8u32).prop_map(|(v4, high, low)| {
            if v4 {
                IpAddr::V4((high << 29 | low).into())
            } else {
                IpAddr::V6((u128::from(high) << 125 | u128::from(low)).into())
            }
        })
    }

    fn prefix() -> impl Strategy<Value = IpNet> {
        (address(), 0..5u8, any::<bool>()).prop_map(|(address, bits, long)| {
            let max = IpNet::from(address).max_prefix_len();
            IpNet::new(address, if long { max - bits } else { bits }).unwrap()
        })
    }

    #[test]
    fn says_beforehand_whenever_a_table_grows() {
        let (mut table, mut warnings) = (AllowedIps::default(), 0);
        let room = |it: &AllowedIps<u8>| (it.v4.addresses.capacity(), it.v6.addresses.capacity());
        for bits in 0..1000_u32 {
            let (v4, v6) = (IpAddr::V4(bits.into()), IpAddr::V6(u128::from(bits).into()));
            for prefix in [v4.into(), v6.into()] {
                let (before, may_grow) = (room(&table), table.may_grow([prefix].into_iter()));
                table.insert(prefix, &0);
                assert_eq!(may_grow, room(&table) != before, "{prefix}");
                warnings += usize::from(may_grow);
            }
        }
        assert!(warnings > 2);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn agrees_with_a_list(steps in vec((0..12u8, prefix(), 0..4u8, address()), 0..150)) {
            let mut table = AllowedIps::default();
            let mut list: Vec<(IpNet, u8)> = Vec::new();
            for (action, prefix, owner, probe) in steps {
                match action {
                    0 => {
                        table.remove_all(&owner);
                        list.retain(|entry| entry.1 != owner);
                    }
                    1..5 => {
                        table.remove(prefix, &owner);
                        list.retain(|entry| *entry != (prefix.trunc(), owner));
                    }
                    _ => {
                        table.insert(prefix, &owner);
                        list.retain(|entry| entry.0 != prefix.trunc());
                        list.push((prefix.trunc(), owner));
                    }
                }
                let covering = list.iter().filter(|entry| entry.0.contains(&probe));
                let longest = covering.max_by_key(|entry| entry.0.prefix_len());
                prop_assert_eq!(table.lookup(probe), longest.map(|entry| &entry.1));
                let owned = list.iter().filter(|entry| entry.1 == owner);
                prop_assert!(table.of(&owner).eq(owned.map(|entry| entry.0)));
                prop_assert_eq!(table.len(), list.len());
            }
        }
    }
}
