//! The model is proved under each suite, and refused once a safeguard is edited out.

use crate::proving::{assert_flaw_refused, assert_proved};

#[test]
fn both_suites_are_checked_and_verified() {
    assert_proved("aes");
    assert_proved("chacha");
}

#[test]
fn may_not_sample_the_payload() {
    assert_flaw_refused(
        "aes",
        "packet",
        "slice(body, minus(4, width), 16)",
        "slice(payload, 0, 16)",
    );
}

#[test]
fn may_not_report_another_packet_number() {
    assert_flaw_refused(
        "aes",
        "packet",
        "(taken, first, number, after,",
        "(taken, first, to_be(before, 12), after,",
    );
}

#[test]
fn may_not_use_the_header_key_for_another_purpose() {
    assert_flaw_refused(
        "aes",
        "packet",
        "let mask = mac(mask_key, slice(back",
        "let other = kdf_expand<; mackey; 0>(mask_key, 0x) in let mask = mac(other, slice(back",
    );
}

#[test]
fn may_not_seal_without_the_iv() {
    assert_flaw_refused(
        "aes",
        "packet",
        "st_aead_enc<sent<i>, pattern s. xor(s, iv)>",
        "st_aead_enc<sent<i>>",
    );
}
