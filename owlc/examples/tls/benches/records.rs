//! Sealing and opening a record of 1,200 bytes, against the bare cipher on as many.

use std::hint::black_box;

use criterion::{Criterion, Throughput};
use owl_runtime::{chacha20poly1305_open, chacha20poly1305_seal, gcm};

const LENGTH: usize = 1200;

fn main() {
    let mut criterion = Criterion::default().configure_from_args();
    let mut group = criterion.benchmark_group("tls");
    group.throughput(Throughput::Bytes(LENGTH as u64));
    let (text, mut wire, mut opened) = ([1; LENGTH], [0; LENGTH + 22], [0; LENGTH]);
    macro_rules! suite {
        ($suite:ident, $seal:path, $open:path) => {
            let mut sender = owl_tls::$suite::Sender::new(&[1; 32]);
            let mut receiver = owl_tls::$suite::Receiver::new(&[1; 32]);
            group.bench_function(concat!(stringify!($suite), "/generated"), |bencher| {
                bencher.iter(|| {
                    sender.seal(23, black_box(&text), 0, &mut wire).unwrap();
                    let outcome = receiver.open(black_box(&wire), black_box(&mut opened));
                    assert!(matches!(outcome, Ok(owl_tls::$suite::Opening::Opened(_))));
                });
            });
            group.bench_function(concat!(stringify!($suite), "/bare"), |bencher| {
                let (key, nonce, header) = black_box(([1; _], [2; 12], [3; 5]));
                let sealed = &mut wire[5..][..LENGTH + 16];
                bencher.iter(|| {
                    $seal(&key, &nonce, &header, black_box(&text), sealed).unwrap();
                    $open(&key, &nonce, &header, sealed, black_box(&mut opened)).unwrap();
                });
            });
        };
    }
    suite!(aes, gcm::seal, gcm::open);
    suite!(chacha, chacha20poly1305_seal, chacha20poly1305_open);
    group.finish();
    criterion.final_summary();
}
