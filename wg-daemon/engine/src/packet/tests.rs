use std::net::IpAddr;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::checksum::Sum;
use super::merge::{MAX_SEGMENTS, Merged};
use super::segment::{Frame, PADDING};
use super::{ecn, icmp, ip, samples, vnet};

fn addresses(v4: bool) -> (IpAddr, IpAddr) {
    let (from, to) = if v4 {
        ("10.0.0.1", "10.0.0.2")
    } else {
        ("fd00::1", "fd00::2")
    };
    (from.parse().unwrap(), to.parse().unwrap())
}

fn payload(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i * 31 + i / 256) as u8 | 1).collect()
}

/// The padded packets of a frame, checked against what the frame announced.
fn emit(offload: vnet::Header, packet: &[u8], mtu: usize) -> Option<Vec<Vec<u8>>> {
    let mut buffer = [packet, &[0xee; PADDING]].concat();
    let frame = Frame::parse(offload, &mut buffer, packet.len())?;
    let announced = (frame.count(), frame.padded_len(mtu));
    let mut packets = Vec::new();
    frame.emit(mtu, |packet| packets.push(packet.to_vec()));
    assert_eq!(announced, (packets.len(), packets.concat().len()));
    Some(packets)
}

fn unpadded(mut packet: Vec<u8>) -> Vec<u8> {
    let len = ip::Header::parse(&packet).unwrap().total_len;
    assert!(packet[len..].iter().all(|&byte| byte == 0));
    packet.truncate(len);
    packet
}

fn split(packet: &[u8], segment_len: u16) -> Vec<Vec<u8>> {
    let packets = emit(samples::offload(packet, segment_len), packet, 1420).unwrap();
    packets.into_iter().map(unpadded).collect()
}

fn merge(packets: &[Vec<u8>]) -> Option<Merged> {
    Merged::new(packets.iter().map(Vec::as_slice))
}

fn checksums_hold(packet: &[u8]) -> bool {
    let header = ip::Header::parse(packet).unwrap();
    let (front, upper) = packet.split_at(header.len);
    let pseudo = match header.protocol {
        ip::ICMP => Sum::default(),
        protocol => header.pseudo_sum(packet, protocol).word(upper.len() as u16),
    };
    (!header.is_v4() || Sum::default().bytes(front).is_valid()) && pseudo.bytes(upper).is_valid()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn segmenting_then_merging_is_the_identity(
        v4: bool,
        sequence: u32,
        segment_len in 1u16..1500,
        extra in 1usize..60_000,
    ) {
        let len = (usize::from(segment_len) + extra).min(usize::from(segment_len) * MAX_SEGMENTS);
        let (from, to) = addresses(v4);
        let whole = samples::tcp(from, to, sequence, &payload(len));
        let packets = split(&whole, segment_len);
        prop_assert!(packets.iter().all(|packet| checksums_hold(packet)));

        let merged = merge(&packets).unwrap();
        prop_assert_eq!(merged.count, packets.len());
        let (offload, headers) = merged.front().split_first_chunk().unwrap();
        let mut offload = vnet::Header::from_bytes(offload);
        prop_assert_eq!(offload.segment_len, segment_len);
        let mut joined = headers.to_vec();
        for packet in &packets {
            joined.extend(&packet[merged.payload_start..]);
        }
        offload.gso_type = vnet::GSO_NONE;
        prop_assert_eq!(unpadded(emit(offload, &joined, 1420).unwrap().remove(0)), whole);
    }

    #[test]
    fn udp_segments_are_whole_datagrams(v4: bool, segment_len in 1u16..1500, len in 1usize..9000) {
        let (from, to) = addresses(v4);
        let data = payload(len);
        let packets = split(&samples::udp(from, to, &data), segment_len);
        prop_assert_eq!(packets.len(), len.div_ceil(segment_len.into()));
        for (packet, chunk) in packets.iter().zip(data.chunks(segment_len.into())) {
            prop_assert!(checksums_hold(packet));
            let udp = &packet[ip::Header::parse(packet).unwrap().len..];
            prop_assert_eq!(usize::from(super::get_u16(udp, 4)), udp.len());
            prop_assert_eq!(&udp[8..], chunk);
        }
    }
}

#[test]
fn padding_stops_at_the_mtu() {
    let (from, to) = addresses(true);
    for (len, expected) in [(28, 32), (32, 32), (33, 48), (1409, 1420), (1421, 1421)] {
        let packet = samples::udp(from, to, &payload(len - 28));
        let padded = emit(vnet::Header::default(), &packet, 1420).unwrap();
        assert_eq!(padded[0].len(), expected);
        assert_eq!(unpadded(padded[0].clone()), packet);
    }
}

#[test]
fn a_changed_or_missing_segment_ends_the_merge() {
    for v4 in [true, false] {
        let (from, to) = addresses(v4);
        let packets = split(&samples::tcp(from, to, 7, &payload(400)), 100);
        for at in 0..packets[2].len() {
            let mut packets = packets.clone();
            packets[2][at] ^= 0x04;
            assert_eq!(merge(&packets).unwrap().count, 2, "byte {at}");
        }
        assert!(merge(&[packets[0].clone(), packets[2].clone()]).is_none());
        let mut damaged = packets.clone();
        *damaged[0].last_mut().unwrap() ^= 1;
        assert!(merge(&damaged).is_none());
    }
}

#[test]
fn like_datagrams_are_merged_on_request_and_come_apart_the_same() {
    let merge_udp = |packets: &[Vec<u8>]| Merged::with_udp(packets.iter().map(Vec::as_slice));
    for v4 in [true, false] {
        let (from, to) = addresses(v4);
        let packets = split(&samples::udp(from, to, &payload(6950)), 100);
        assert!(merge(&packets).is_none());
        for (packets, count) in [(&packets[..], 64), (&packets[64..], 6)] {
            let merged = merge_udp(packets).unwrap();
            assert!(merged.is_udp() && merged.count == count);
            let (offload, headers) = merged.front().split_first_chunk().unwrap();
            let payloads = packets[..count]
                .iter()
                .flat_map(|it| &it[merged.payload_start..]);
            let joined: Vec<u8> = headers.iter().chain(payloads).copied().collect();
            let apart = emit(vnet::Header::from_bytes(offload), &joined, 1420).unwrap();
            assert!(
                apart
                    .into_iter()
                    .map(unpadded)
                    .eq(packets[..count].iter().cloned())
            );
        }
        for at in 0..packets[2].len() {
            let mut packets = packets[..4].to_vec();
            packets[2][at] ^= 0x04;
            assert_eq!(merge_udp(&packets).unwrap().count, 2, "byte {at}");
        }
        // The host could not give an empty datagram back.
        let empty = samples::udp(from, to, b"");
        assert!(merge_udp(&[empty.clone(), empty]).is_none());
    }
}

#[test]
fn a_frame_whose_offsets_point_outside_it_or_into_its_ip_header_is_refused() {
    let (from, to) = addresses(true);
    let packet = samples::tcp(from, to, 0, &payload(100));
    let good = samples::offload(&packet, 50);
    let changes: [fn(&mut vnet::Header); 6] = [
        |header| header.segment_len = 0,
        |header| header.checksum_start = 8,
        |header| header.checksum_start = 140,
        |header| header.gso_type = vnet::GSO_TCP_V6,
        |header| (header.gso_type, header.checksum_offset) = (vnet::GSO_NONE, 123),
        |header| (header.gso_type, header.checksum_start) = (vnet::GSO_NONE, 0),
    ];
    assert!(emit(good, &packet, 1420).is_some());
    for change in changes {
        let mut header = good;
        change(&mut header);
        assert!(emit(header, &packet, 1420).is_none(), "{header:?}");
    }
}

#[test]
fn ecn_follows_figure_4_of_rfc_6040() {
    const DSCP: u8 = 0xb8;
    // Indexed by inner, then outer, code point: Not-ECT, ECT(1), ECT(0), CE.
    let table = [
        [Some(0), Some(0), Some(0), None],
        [Some(1), Some(1), Some(1), Some(3)],
        [Some(2), Some(1), Some(2), Some(3)],
        [Some(3); 4],
    ];
    for v4 in [true, false] {
        for (inner, row) in (0..).zip(table) {
            assert_eq!(ecn::encapsulate(DSCP | inner), inner);
            for (outer, expected) in (0..).zip(row) {
                let (from, to) = addresses(v4);
                let mut packet = samples::udp(from, to, b"mark");
                let plain = ip::Header::parse(&packet).unwrap();
                plain.set_traffic_class(&mut packet, DSCP | inner);
                let header = ip::Header::parse(&packet).unwrap();
                let kept = ecn::decapsulate(&header, &mut packet, outer);
                let class = ip::Header::parse(&packet).unwrap().traffic_class;
                assert_eq!(kept.then_some(class), expected.map(|mark| DSCP | mark));
                assert!(checksums_hold(&packet));
            }
        }
    }
}

#[test]
fn unreachable_quotes_the_packet_and_is_itself_never_answered() {
    let answer = |packet: &[u8]| {
        let header = ip::Header::parse(packet).unwrap();
        icmp::unreachable(&header, packet, &mut [0; icmp::MAX_LEN]).map(<[u8]>::to_vec)
    };
    for (v4, len, group) in [(true, 576, "224.0.0.1"), (false, 1280, "ff02::1")] {
        let (from, to) = addresses(v4);
        let packet = samples::udp(from, to, &payload(1400));
        let error = answer(&packet).unwrap();
        let header = ip::Header::parse(&error).unwrap();
        assert_eq!((header.source, header.destination), (to, from));
        assert_eq!(error.len(), len);
        assert!(checksums_hold(&error));
        assert!(packet.starts_with(&error[header.len + 8..]));
        assert_eq!(answer(&error), None);
        assert_eq!(
            answer(&samples::udp(from, group.parse().unwrap(), b"")),
            None
        );
    }
}
