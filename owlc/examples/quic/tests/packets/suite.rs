// Included once for each cipher suite, which is `ours` here and `SUITE` in rustls.

use ours::{Receiver, Sealing, Sender, initial_secret, inspect};
use owl_quic::{Header, Long};
use rustls::Side;
use rustls::quic::{DirectionalKeys, Version};

const ID: &[u8] = b"a connection";
const SHORT: Header = Header::Short {
    spin: true,
    destination: ID,
};
const GREATEST: u64 = (1 << 62) - 1;

const fn long(kind: u8, token: &[u8]) -> Header<'_> {
    Header::Long(Long {
        kind,
        destination: ID,
        source: b"source",
        token,
    })
}

fn pair(first: u64, expected: u64) -> (Sender, Receiver) {
    (
        Sender::new(&[1; 32], first).unwrap(),
        Receiver::new(&[1; 32], expected).unwrap(),
    )
}

pub fn sealed(sender: &mut Sender, header: Header<'_>, width: u8, payload: &[u8]) -> Vec<u8> {
    let mut packet = vec![0; payload.len() + 256];
    let (outcome, length) = sender.seal(header, width, payload, &mut packet).unwrap();
    assert_eq!(outcome, Sealing::Sealed);
    packet[..length].to_vec()
}

/// The number and the payload of a packet whose header has the form of `like`.
pub fn opened(
    receiver: &mut Receiver,
    like: Header<'_>,
    datagram: &[u8],
) -> Option<(u64, Vec<u8>)> {
    let mut payload = vec![0xee; datagram.len()];
    let outcome = match like {
        Header::Long(_) => receiver.open_long(datagram, &mut payload),
        Header::Short { destination, .. } => {
            receiver.open_short(destination.len() as u8, datagram, &mut payload)
        }
    };
    let Some(packet) = outcome.unwrap() else {
        assert!(payload.iter().all(|byte| *byte == 0xee));
        return None;
    };
    let number = u64::from_be_bytes(packet.number[4..].try_into().unwrap());
    Some((number, payload[..packet.payload.len()].to_vec()))
}

/// The header up to the packet number, laid out by hand.
fn front(header: Header<'_>, width: u8, payload: usize) -> Vec<u8> {
    let varint = |number: usize| match number {
        0..64 => vec![number as u8],
        64..16384 => (0x4000 | number as u16).to_be_bytes().to_vec(),
        _ => (0x8000_0000 | number as u32).to_be_bytes().to_vec(),
    };
    let Header::Long(long) = header else {
        return [&[0x60 | (width - 1)], ID].concat();
    };
    let mut bytes = vec![0xc0 | (long.kind << 4) | (width - 1), 0, 0, 0, 1];
    for id in [long.destination, long.source] {
        bytes.extend([&[id.len() as u8], id].concat());
    }
    if long.kind == 0 {
        bytes.extend([&varint(long.token.len()), long.token].concat());
    }
    [bytes, varint(usize::from(width) + payload + 16)].concat()
}

fn rustls_seals(
    keys: &DirectionalKeys,
    mut front: Vec<u8>,
    number: u64,
    width: usize,
    payload: &[u8],
) -> Vec<u8> {
    let (mut truncated, mut body) = (number.to_be_bytes()[8 - width..].to_vec(), payload.to_vec());
    let header = [&front[..], &truncated].concat();
    let tag = keys
        .packet
        .encrypt_in_place(number, &header, &mut body)
        .unwrap();
    body.extend(tag.as_ref());
    keys.header
        .encrypt_in_place(&body[4 - width..][..16], &mut front[0], &mut truncated)
        .unwrap();
    [front, truncated, body].concat()
}

fn rustls_opens(
    keys: &DirectionalKeys,
    mut packet: Vec<u8>,
    offset: usize,
    number: u64,
) -> Vec<u8> {
    let (front, back) = packet.split_at_mut(offset);
    let (truncated, sample) = back.split_at_mut(4);
    keys.header
        .decrypt_in_place(&sample[..16], &mut front[0], truncated)
        .unwrap();
    let width = usize::from(packet[0] & 3) + 1;
    let (header, body) = packet.split_at_mut(offset + width);
    keys.packet
        .decrypt_in_place(number, header, body)
        .unwrap()
        .to_vec()
}

#[test]
fn agrees_with_the_keys_of_rustls_in_both_directions() {
    let suite = SUITE.tls13().unwrap().quic_suite().unwrap();
    for side in [Side::Client, Side::Server] {
        let theirs = suite.keys(ID, side, Version::V1);
        let mut number = 0x1_ffff_fff0;
        let mut sender = Sender::new(&initial_secret(ID, side == Side::Server), number).unwrap();
        let mut receiver =
            Receiver::new(&initial_secret(ID, side == Side::Client), number).unwrap();
        for header in [
            long(0, b""),
            long(0, &[9; 70]),
            long(1, b""),
            long(2, b""),
            SHORT,
        ] {
            for (width, length) in [(1, 3), (2, 2), (3, 1), (4, 0), (1, 1200), (4, 17000)] {
                let payload: Vec<u8> = (0..length).map(|it| it as u8).collect();
                let front = front(header, width, length);
                let packet = sealed(&mut sender, header, width, &payload);
                assert_eq!(packet[1..front.len()], front[1..]);
                assert_eq!(
                    rustls_opens(&theirs.remote, packet, front.len(), number),
                    payload
                );
                let packet = rustls_seals(&theirs.local, front, number, width.into(), &payload);
                assert_eq!(
                    opened(&mut receiver, header, &packet),
                    Some((number, payload))
                );
                number += 1;
            }
        }
    }
}

#[test]
fn a_number_is_expanded_within_half_a_window() {
    for width in 1..=4 {
        let half = 1 << (8 * width - 1);
        for expected in [
            0,
            1,
            half,
            2 * half - 1,
            2 * half,
            7 * half + 5,
            GREATEST - half,
            GREATEST,
        ] {
            let nearest = (expected + 1).saturating_sub(half);
            for number in [nearest, expected, GREATEST.min(expected + half)] {
                let (mut sender, mut receiver) = pair(number, expected);
                let packet = sealed(&mut sender, SHORT, width, b"abc");
                assert_eq!(opened(&mut receiver, SHORT, &packet).unwrap().0, number);
            }
        }
    }
}

#[test]
fn follows_key_updates_and_takes_late_packets() {
    let (mut sender, mut receiver) = pair(0, 0);
    for _phase in 0..4 {
        let late = sealed(&mut sender, SHORT, 2, b"late");
        sender.update().unwrap();
        let [first, second] = [b"1st", b"2nd"].map(|text| sealed(&mut sender, SHORT, 2, text));
        for packet in [&second, &late, &first] {
            assert!(opened(&mut receiver, SHORT, packet).is_some());
        }
        receiver.forget_previous();
        assert_eq!(opened(&mut receiver, SHORT, &late), None);
    }
}

#[test]
fn newer_keys_open_no_packet_from_before_the_current_phase() {
    for forgets in [false, true] {
        let (mut sender, mut receiver) = pair(10, 0);
        sender.update().unwrap();
        let first = sealed(&mut sender, SHORT, 2, b"first");
        assert!(opened(&mut receiver, SHORT, &first).is_some());
        if forgets {
            receiver.forget_previous();
        }
        let (mut backwards, _) = pair(9, 0);
        backwards.update().unwrap();
        backwards.update().unwrap();
        let early = sealed(&mut backwards, SHORT, 2, b"early");
        assert_eq!(opened(&mut receiver, SHORT, &early), None);
        sender.update().unwrap();
        let next = sealed(&mut sender, SHORT, 2, b"next");
        assert_eq!(
            opened(&mut receiver, SHORT, &next),
            Some((11, b"next".to_vec()))
        );
    }
}

#[test]
fn coalesced_packets_are_told_apart() {
    let (mut sender, mut receiver) = pair(0, 0);
    let packets = [long(0, b"token"), SHORT].map(|it| sealed(&mut sender, it, 1, b"payload"));
    let datagram = packets.concat();
    assert_eq!(inspect(&datagram).unwrap().unwrap().token, b"token");
    let first = receiver.open_long(&datagram, &mut [0; 7]).unwrap().unwrap();
    let rest = &datagram[u16::from_be_bytes(first.taken).into()..];
    assert_eq!(
        opened(&mut receiver, SHORT, rest),
        Some((1, b"payload".to_vec()))
    );
}

#[test]
fn no_damaged_truncated_or_oversized_packet_opens() {
    let (mut sender, mut receiver) = pair(0, 0);
    for header in [long(0, b"token"), long(2, b""), SHORT] {
        let packet = sealed(&mut sender, header, 2, b"payload");
        let mut wrong: Vec<Vec<u8>> = (0..packet.len())
            .map(|end| packet[..end].to_vec())
            .collect();
        for (at, bit) in (0..packet.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            wrong.push([&packet[..at], &[packet[at] ^ (1 << bit)], &packet[at + 1..]].concat());
        }
        wrong.push([&packet[..], &vec![0; 65528]].concat());
        for datagram in wrong {
            assert_eq!(opened(&mut receiver, header, &datagram), None);
        }
        assert!(opened(&mut receiver, header, &packet).is_some());
    }
}

#[test]
fn what_quic_forbids_is_not_sealed() {
    let (mut sender, _) = pair(GREATEST, 0);
    let mut seal =
        |header, width, length| sender.seal(header, width, &vec![0; length], &mut [0; 64]);
    let wide = Header::Short {
        spin: false,
        destination: &[0; 21],
    };
    for (header, width) in [
        (SHORT, 0),
        (SHORT, 5),
        (wide, 1),
        (long(3, b""), 1),
        (long(2, b"token"), 1),
    ] {
        assert_eq!(seal(header, width, 9), Ok((Sealing::Invalid, 0)));
    }
    assert_eq!(seal(SHORT, 1, 2), Ok((Sealing::TooShort, 0)));
    assert_eq!(seal(SHORT, 1, 65527), Ok((Sealing::TooLong, 0)));
    assert_eq!(seal(SHORT, 1, 3), Ok((Sealing::Sealed, 33)));
    assert_eq!(seal(SHORT, 1, 3), Ok((Sealing::Exhausted, 0)));
}

#[test]
fn nothing_is_allocated() {
    let (mut sender, mut receiver) = pair(0, 0);
    let (mut packet, mut payload) = ([0; 1500], [0; 1200]);
    let heap = allocation_counter::measure(|| {
        sender
            .seal(long(0, b"token"), 2, &payload, &mut packet)
            .unwrap();
        receiver.open_long(&packet, &mut payload).unwrap().unwrap();
        let (_, end) = sender.seal(SHORT, 2, &payload, &mut packet).unwrap();
        receiver
            .open_short(ID.len() as u8, &packet[..end], &mut payload)
            .unwrap()
            .unwrap();
    });
    assert_eq!(heap.count_total, 0);
}
