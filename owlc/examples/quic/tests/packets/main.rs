//! Packet protection against RFC 9001, against rustls, and against bad input.

mod proofs;
#[path = "../../../protocols/tests/proving/mod.rs"]
mod proving;
mod vectors;

mod aes {
    use owl_quic::aes as ours;
    use rustls::crypto::ring::cipher_suite::TLS13_AES_128_GCM_SHA256 as SUITE;
    include!("suite.rs");
}

mod chacha {
    use owl_quic::chacha as ours;
    use rustls::crypto::ring::cipher_suite::TLS13_CHACHA20_POLY1305_SHA256 as SUITE;
    include!("suite.rs");
}
