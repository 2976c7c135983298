//! Sealing and opening a 1-RTT packet with a payload of 1,200 bytes, against the bare
//! primitives: the cipher and one mask, each way.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use owl_quic::Header;
use owl_runtime::{chacha20poly1305_open, chacha20poly1305_seal, gcm, mask};

const LENGTH: usize = 1200;
const HEADER: Header = Header::Short {
    spin: false,
    destination: &[7; 8],
};

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("quic");
    group.throughput(Throughput::Bytes(LENGTH as u64));
    let (payload, mut wire, mut opened) = ([1; LENGTH], [0; 11 + LENGTH + 16], [0; LENGTH]);
    macro_rules! suite {
        ($suite:ident, $seal:path, $open:path, $mask:path) => {
            let mut sender = owl_quic::$suite::Sender::new(&[1; 32], 0).unwrap();
            let mut receiver = owl_quic::$suite::Receiver::new(&[1; 32], 0).unwrap();
            group.bench_function(concat!(stringify!($suite), "/generated"), |bencher| {
                bencher.iter(|| {
                    sender
                        .seal(black_box(HEADER), 2, black_box(&payload), &mut wire)
                        .unwrap();
                    let outcome = receiver.open_short(8, black_box(&wire), black_box(&mut opened));
                    outcome.unwrap().unwrap();
                });
            });
            group.bench_function(concat!(stringify!($suite), "/bare"), |bencher| {
                let (key, nonce, header) = black_box(([1; _], [2; 12], [3; 11]));
                let sealed = &mut wire[11..];
                bencher.iter(|| {
                    $seal(&key, &nonce, &header, black_box(&payload), sealed).unwrap();
                    for _side in 0..2 {
                        black_box($mask(black_box(&key), sealed.first_chunk().unwrap()));
                    }
                    $open(&key, &nonce, &header, sealed, black_box(&mut opened)).unwrap();
                });
            });
        };
    }
    suite!(aes, gcm::seal, gcm::open, mask::aes128);
    suite!(
        chacha,
        chacha20poly1305_seal,
        chacha20poly1305_open,
        mask::chacha20
    );
    group.finish();
    criterion.final_summary();
}
