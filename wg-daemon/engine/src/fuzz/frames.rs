//! Frames from the TUN device, with their offload header.

use super::{Choices, inner_address};
use crate::packet::merge::Merged;
use crate::packet::segment::{Frame, PADDING};
use crate::packet::{icmp, ip, samples, vnet};

/// Reads `input` as a frame, or as damage to a well-formed one.
pub fn frames(input: &[u8]) {
    let mut choices = Choices(input);
    let mtu = choices.word().into();
    let frame = match choices.below(5) {
        0 => choices.0.to_vec(),
        kind => sample(kind, &mut choices),
    };
    let Some(packets) = segment(&frame, mtu) else {
        return;
    };

    // Whatever is merged must come apart into the same packets.
    let Some(merged) = Merged::with_udp(packets.iter().map(Vec::as_slice)) else {
        return;
    };
    let mut joined = merged.front().to_vec();
    for packet in &packets[..merged.count] {
        joined.extend(&packet[merged.payload_start..]);
    }
    assert_eq!(segment(&joined, mtu).unwrap(), packets[..merged.count]);
}

fn sample(kind: usize, choices: &mut Choices) -> Vec<u8> {
    let [from, to] = [0, 1].map(|number| inner_address(number, kind > 2));
    let len = usize::from(choices.word() >> choices.below(16)).min(ip::MAX_PACKET_LEN - 64);
    let payload = vec![choices.byte(); len];
    let packet = match kind % 2 {
        0 => samples::udp(from, to, &payload),
        _ => samples::tcp(from, to, u32::MAX - 1000, &payload),
    };
    // Tens of thousands of segments would only make the run slow.
    let segment_len = choices.word().max(len as u16 / 600);
    let offload = samples::offload(&packet, segment_len).to_bytes();
    let mut frame = [&offload[..], &packet].concat();
    choices.damage(&mut frame);
    frame
}

/// Does with a frame all that sending may do, and gives its packets without padding.
fn segment(frame: &[u8], mtu: usize) -> Option<Vec<Vec<u8>>> {
    let (offload, packet) = frame.split_first_chunk()?;
    let mut buffer = [packet, &[0xee; PADDING]].concat();
    let frame = Frame::parse(vnet::Header::from_bytes(offload), &mut buffer, packet.len())?;
    let whole = *frame.header();
    whole.is_udp_between(frame.packet(), 1000, (whole.destination, 2000).into());
    whole.udp_payload(frame.packet());
    if let Some(error) = icmp::unreachable(&whole, frame.packet(), &mut [0; icmp::MAX_LEN]) {
        assert_eq!(ip::Header::parse(error).unwrap().total_len, error.len());
    }

    // Nonces are reserved, and bytes counted, on the strength of these.
    let announced = (frame.count(), frame.padded_len(mtu));
    let (mut packets, mut padded_len) = (Vec::new(), 0);
    frame.emit(mtu, |padded| {
        let header = ip::Header::parse(padded).unwrap();
        assert_eq!(header.destination, whole.destination);
        let (packet, padding) = padded.split_at(header.total_len);
        assert!(padding.len() < PADDING && padding.iter().all(|byte| *byte == 0));
        padded_len += padded.len();
        packets.push(packet.to_vec());
    });
    assert_eq!((packets.len(), padded_len), announced);
    Some(packets)
}
