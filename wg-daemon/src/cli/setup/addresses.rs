//! Finding addresses for a new peer.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::IpNet;

use super::Error;

/// The subnets of an interface's `addresses` from which peers get theirs: the first of each family.
pub fn subnets(addresses: &[IpNet]) -> Result<Vec<IpNet>, Error> {
    let first = |is_ipv4| {
        let mut roomy = addresses
            .iter()
            .filter(|net| net.prefix_len() < net.max_prefix_len());
        roomy
            .find(|net| net.addr().is_ipv4() == is_ipv4)
            .map(IpNet::trunc)
    };
    let subnets: Vec<_> = [true, false].into_iter().filter_map(first).collect();
    (!subnets.is_empty())
        .then_some(subnets)
        .ok_or(Error::NoSubnet)
}

/// The lowest address in `subnet` that lies in none of the `taken` prefixes.
pub fn next_free(subnet: IpNet, taken: &[IpNet]) -> Result<IpAddr, Error> {
    // A prefix as wide as the subnet is a route to all the rest, and reserves nothing.
    let within = taken
        .iter()
        .filter(|net| subnet.contains(*net) && **net != subnet);
    let mut taken: Vec<_> = within.map(bounds).collect();
    taken.sort_unstable();

    let (mut free, mut last) = bounds(&subnet);
    // Only a subnet of two has no network address, and IPv6 has no broadcast address.
    if last - free > 1 {
        free += 1;
        last -= u128::from(subnet.addr().is_ipv4());
    }
    for (start, end) in taken {
        if (start..=end).contains(&free) {
            free = end.checked_add(1).ok_or(Error::SubnetFull(subnet))?;
        }
    }
    match subnet {
        _ if free > last => Err(Error::SubnetFull(subnet)),
        IpNet::V4(_) => Ok(Ipv4Addr::from_bits(free as u32).into()),
        IpNet::V6(_) => Ok(Ipv6Addr::from_bits(free).into()),
    }
}

/// The first and the last address of a prefix, as numbers.
fn bounds(net: &IpNet) -> (u128, u128) {
    let number = |address| match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    };
    (number(net.network()), number(net.broadcast()))
}

#[test]
fn the_lowest_gap_is_taken_and_a_full_subnet_is_refused() {
    let next = |address: &str, allowed: &[&str]| {
        let address: IpNet = address.parse().unwrap();
        let mut taken: Vec<_> = allowed.iter().map(|net| net.parse().unwrap()).collect();
        taken.push(address.addr().into());
        next_free(subnets(&[address]).unwrap()[0], &taken)
            .map_or("full".into(), |ip| ip.to_string())
    };
    assert_eq!(next("10.0.0.1/24", &["0.0.0.0/0", "::/0"]), "10.0.0.2");
    assert_eq!(next("10.0.0.9/24", &[]), "10.0.0.1");
    assert_eq!(
        next("10.0.0.1/24", &["10.0.0.9/32", "10.0.0.0/29"]),
        "10.0.0.8"
    );
    assert_eq!(next("10.0.0.1/30", &["10.0.0.2/32"]), "full");
    assert_eq!(next("10.0.0.1/31", &[]), "10.0.0.0");
    assert_eq!(next("fd00::1/126", &["fd00::2/128"]), "fd00::3");
    assert_eq!(next("::1/0", &["::/1", "8000::/1"]), "full");
}
