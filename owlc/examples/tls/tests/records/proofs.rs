//! The model is proved under each suite, and refused once a safeguard is edited out.

use crate::proving::{assert_flaw_refused, assert_proved};

#[test]
fn both_suites_are_checked_and_verified() {
    assert_proved("aes");
    assert_proved("chacha");
}

#[test]
fn may_not_send_the_content() {
    assert_flaw_refused(
        "aes",
        "record",
        "output header ++ body",
        "output header ++ content",
    );
}

#[test]
fn may_not_decrypt_under_another_number_than_it_returns() {
    assert_flaw_refused(
        "aes",
        "record",
        "xor(number, iv)) {",
        "xor(slice(body, 0, 12), iv)) {",
    );
}

#[test]
fn may_not_seal_a_type_that_reads_as_padding() {
    assert_flaw_refused(
        "aes",
        "record",
        "inner<session i>(content, kind, zeros(spare))",
        "inner<session i>(content, 0x00, zeros(spare))",
    );
}

#[test]
fn may_not_derive_the_iv_as_the_key_is() {
    assert_flaw_refused(
        "aes",
        "record",
        "label(12, \"iv\")",
        "label(|enckey|, \"key\")",
    );
}

#[test]
fn may_not_send_the_next_secret() {
    assert_flaw_refused(
        "aes",
        "record",
        "call install<j>(",
        "output next; call install<j>(",
    );
}
