// Included once for each cipher suite, which is `ours` here and `SUITE` in rustls.

use std::io::{Read, Write};

use ours::{Opening, Receiver, Sealing, Sender};

use crate::handshake::{drain, feed, handshake};

const MOST: usize = 1 << 14;

fn pair() -> (Sender, Receiver) {
    (Sender::new(&[1; 32]), Receiver::new(&[1; 32]))
}

pub fn sealed(sender: &mut Sender, kind: u8, content: &[u8], padding: u16) -> Vec<u8> {
    let mut record = vec![0; 2 * MOST];
    let (outcome, length) = sender.seal(kind, content, padding, &mut record).unwrap();
    assert_eq!(outcome, Sealing::Sealed);
    record[..length].to_vec()
}

/// Opens the first record of `stream`, and removes it.
fn take(receiver: &mut Receiver, stream: &mut &[u8]) -> (u8, Vec<u8>) {
    let mut content = vec![0; MOST];
    let outcome = receiver.open(stream, &mut content).unwrap();
    let Opening::Opened(record) = outcome else {
        panic!("{outcome:?}");
    };
    *stream = &stream[u16::from_be_bytes(record.taken).into()..];
    (record.kind[0], content[..record.content.len()].to_vec())
}

pub fn opened(receiver: &mut Receiver, mut record: &[u8]) -> (u8, Vec<u8>) {
    let result = take(receiver, &mut record);
    assert!(record.is_empty());
    result
}

fn refusal(receiver: &mut Receiver, record: &[u8]) -> Opening {
    let mut content = [0xee; 256];
    let outcome = receiver.open(record, &mut content).unwrap();
    assert!(!matches!(outcome, Opening::Opened(_)) && content == [0xee; 256]);
    outcome
}

#[test]
fn takes_over_from_rustls_in_both_roles() {
    for mut peer in handshake(SUITE) {
        let mut sender = Sender::new(&peer.receives_under);
        let mut receiver = Receiver::new(&peer.sends_under);
        let rustls = &mut peer.connection;
        for _epoch in 0..3 {
            for (length, padding) in [(1, 0), (1200, 7), (1, 16383), (MOST, 0)] {
                // It ends in a zero, which is not padding.
                let text: Vec<u8> = (0..length).rev().map(|it| it as u8).collect();
                feed(rustls, &sealed(&mut sender, 23, &text, padding));
                let mut read = vec![0; length];
                rustls.reader().read_exact(&mut read).unwrap();
                assert_eq!(read, text);
                rustls.writer().write_all(&text).unwrap();
                assert_eq!(opened(&mut receiver, &drain(rustls)), (23, text));
            }
            // A KeyUpdate that asks for one in return, which comes before the next data.
            feed(rustls, &sealed(&mut sender, 22, &[24, 0, 0, 1, 1], 0));
            sender.update().unwrap();
            rustls.writer().write_all(b"after").unwrap();
            let mut stream = &drain(rustls)[..];
            assert_eq!(take(&mut receiver, &mut stream), (22, vec![24, 0, 0, 1, 0]));
            receiver.update().unwrap();
            assert_eq!(opened(&mut receiver, stream), (23, b"after".to_vec()));
        }
        rustls.send_close_notify();
        assert_eq!(opened(&mut receiver, &drain(rustls)), (21, vec![1, 0]));
    }
}

#[test]
fn no_damaged_or_truncated_record_opens() {
    let (mut sender, mut receiver) = pair();
    let record = sealed(&mut sender, 23, b"content", 3);
    for bit in 0..8 * record.len() {
        let mut damaged = record.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        refusal(&mut receiver, &damaged);
    }
    for length in 0..record.len() {
        assert_eq!(
            refusal(&mut receiver, &record[..length]),
            Opening::Incomplete
        );
    }
    for length in 0..=16 {
        let short = [&[23, 3, 3, 0, length], &record[5..]].concat();
        assert_eq!(refusal(&mut receiver, &short), Opening::BadRecordMac);
    }
    assert_eq!(opened(&mut receiver, &record), (23, b"content".to_vec()));
}

#[test]
fn records_open_in_order_and_once() {
    let (mut sender, mut receiver) = pair();
    let [first, second] = [b"1", b"2"].map(|text| sealed(&mut sender, 23, text, 0));
    assert_eq!(refusal(&mut receiver, &second), Opening::BadRecordMac);
    opened(&mut receiver, &first);
    assert_eq!(refusal(&mut receiver, &first), Opening::BadRecordMac);
    opened(&mut receiver, &second);
    receiver.update().unwrap();
    assert_eq!(refusal(&mut receiver, &first), Opening::BadRecordMac);
}

#[test]
fn sizes_and_types_are_limited() {
    let (mut sender, mut receiver) = pair();
    for (kind, length, padding, expected) in [
        (23, MOST + 1, 0, Sealing::TooLong),
        (23, MOST, 1, Sealing::TooLong),
        (23, 0, u16::MAX, Sealing::TooLong),
        (0, 1, 0, Sealing::Forbidden),
        (20, 1, 0, Sealing::Forbidden),
        (21, 0, 0, Sealing::Forbidden),
        (22, 0, 9, Sealing::Forbidden),
    ] {
        let outcome = sender.seal(kind, &vec![1; length], padding, &mut vec![0; 8 * MOST]);
        assert_eq!(outcome, Ok((expected, 0)));
    }
    // Its header is enough to refuse an oversized record.
    assert_eq!(
        refusal(&mut receiver, &[23, 3, 3, 0x40, 0x12]),
        Opening::RecordOverflow
    );
    assert_eq!(
        opened(&mut receiver, &sealed(&mut sender, 23, b"", 0)),
        (23, vec![])
    );
}

#[test]
fn nothing_is_allocated() {
    let (mut sender, mut receiver) = pair();
    let (text, mut record, mut content) = (vec![1; MOST], vec![0; 2 * MOST], vec![0; MOST]);
    let heap = allocation_counter::measure(|| {
        for length in [0, 1200, MOST] {
            sender.seal(23, &text[..length], 0, &mut record).unwrap();
            let outcome = receiver.open(&record, &mut content);
            assert!(matches!(outcome, Ok(Opening::Opened(_))));
        }
    });
    assert_eq!(heap.count_total, 0);
}
