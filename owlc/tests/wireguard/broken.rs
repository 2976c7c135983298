//! Insecure variants of the model, each refused where its fault takes effect.
//!
//! A change to the key schedule is made at both ends and in the ghost terms, so
//! that the variant is a working protocol and fails for being insecure.

use crate::model::Model;

const SEAL_PACKET: &str = "st_aead_enc<packet_counter<i@n,m>>(key, packet, 0x)";
const SEND_RESPONSE: &str = "output response(";

// What the checker says.
const UNCONFIRMED: &str = "cannot prove the refinement `(is_initiator == true ==>";
const PUBLIC_CHAIN: &str = "a derived key of the name type `after_ss<@n,m>`";
const NO_ROW: &str = "could reach a KDF for which no hint picks a row";
const FORGED_PACKET: &str = "cannot prove the refinement `clean_session<n,m>[role, x, y, q] ==>";
const FORGED_TIMESTAMP: &str = "cannot prove the refinement `authentic_timestamp";

fn leak(secret: &str) -> String {
    format!("the secret `{secret}` could reach the network")
}

/// A secret put in a message is refused as the message is built.
fn stored(secret: &str) -> String {
    format!("the secret `{secret}` could reach a public field")
}

/// Replaces the one `case` on `call` by its success arm, which gets `value`.
fn ignoring(call: &str, value: &str) -> Model {
    Model::load().replace(&format!("case {call}"), &format!("case Some({value})"))
}

// A Diffie-Hellman result or the preshared key left out of the chain.

#[test]
fn no_ephemeral_static_secret() {
    Model::load()
        .replace(
            "dh_combine(their_key, e) in\n    let c_es",
            "their_key in\n    let c_es",
        )
        .replace(
            "dh_combine(x, get(static_key<@n>))",
            "dhpk(get(static_key<@n>))",
        )
        .replace(
            "dh_combine(x, get(static_key<@m>))",
            "dhpk(get(static_key<@m>))",
        )
        .replace(
            "dh_combine(claim_ephemeral, get(static_key<@n>))",
            "dhpk(get(static_key<@n>))",
        )
        .is_refused("initiate", PUBLIC_CHAIN);
}

#[test]
fn no_static_static_secret() {
    Model::load()
        .replace("(c_es, ss, 0x)", "(c_es, 0x00, 0x)")
        .replace("static_secret<pid n, pid m>(), 0x)", "0x00, 0x)")
        .replace("static_secret<pid m, pid n>(), 0x)", "0x00, 0x)")
        .is_refused("initiate", PUBLIC_CHAIN);
}

#[test]
fn no_ephemeral_ephemeral_secret() {
    Model::load()
        .replace("ee = dh_combine(y, e)", "ee = y")
        .replace("ee = dh_combine(x, e)", "ee = y")
        .is_refused("receive_response", UNCONFIRMED);
}

#[test]
fn no_static_ephemeral_secret() {
    Model::load()
        .replace("dh_combine(y, get(static_key<@n>))", "y")
        .replace("se = dh_combine(their_key, e)", "se = y")
        .is_refused("receive_response", UNCONFIRMED);
}

#[test]
fn no_preshared_key() {
    Model::load()
        .replace("(c_se, q, 0x)", "(c_se, no_preshared_key(), 0x)")
        .replace(
            "enckey;0>(chain, q, 0x)",
            "enckey;0>(chain, no_preshared_key(), 0x)",
        )
        .replace(
            "unconfirmed_salt, unconfirmed_psk, 0x",
            "unconfirmed_salt, no_preshared_key(), 0x",
        )
        .is_refused("receive_response", UNCONFIRMED);
}

// A secret sent in clear.

#[test]
fn the_ephemeral_private_key_is_sent() {
    Model::load()
        .replace(
            "output initiation(0x01000000, sender, x,",
            "output initiation(0x01000000, sender, e,",
        )
        .is_refused("initiate", &stored("initiator_ephemeral<i,n,m>"));
}

#[test]
fn the_chaining_key_is_sent() {
    Model::load()
        .replace(SEND_RESPONSE, &format!("output c_psk; {SEND_RESPONSE}"))
        .is_refused("respond", &leak("KDF(..)"));
}

#[test]
fn a_hash_of_the_preshared_key_is_sent() {
    Model::load()
        .replace(SEND_RESPONSE, &format!("output crh(q); {SEND_RESPONSE}"))
        .is_refused("respond", &leak("preshared_key<k>"));
}

#[test]
fn the_transport_key_is_sent() {
    Model::load()
        .replace(SEAL_PACKET, "key")
        .is_refused("send", &stored("KDF(..)"));
}

#[test]
fn a_packet_is_sent_unencrypted() {
    Model::load()
        .replace(SEAL_PACKET, "packet")
        .is_refused("send", &stored("traffic<i,n,m>"));
}

#[test]
fn a_packet_is_sealed_under_a_public_key() {
    Model::load()
        .replace("(key, packet, 0x)", "(crh(receiver), packet, 0x)")
        .is_refused("send", "under a key that it may know");
}

#[test]
fn a_decrypted_packet_is_echoed() {
    Model::load()
        .replace(
            "| Some packet =>\n            Received",
            "| Some packet => output packet; Received",
        )
        .is_refused("receive", &leak("traffic<j,m,n>"));
}

#[test]
fn the_cookie_secret_is_sent() {
    Model::load()
        .replace(
            "xaead_seal(key, random, cookie, mac1)",
            "xaead_seal(key, random, secret, mac1)",
        )
        .is_refused("send_cookie_reply", &stored("cookie_secret<r,n>"));
}

// A check that is skipped.

#[test]
fn the_tag_of_the_static_key_is_ignored() {
    ignoring("st_aead_dec(k_es, sealed_static, h_x, first_nonce())", "x").is_refused(
        "receive_initiation",
        "cannot prove the refinement `fresh_initiator",
    );
}

#[test]
fn the_tag_of_the_timestamp_is_ignored() {
    let call = "st_aead_dec(k_ss, sealed_timestamp, h_static, first_nonce())";
    ignoring(call, "sender ++ sender ++ sender").is_refused("authenticate", FORGED_TIMESTAMP);
}

#[test]
fn the_tag_of_the_response_is_ignored() {
    let call = "st_aead_dec(k_psk, sealed_empty, crh(h_y ++ tau), first_nonce())";
    ignoring(call, "0x").is_refused("receive_response", NO_ROW);
}

#[test]
fn the_tag_of_a_packet_is_ignored() {
    ignoring("st_aead_dec(key, sealed, 0x, count)", "sealed").is_refused("receive", FORGED_PACKET);
}

#[test]
fn the_claimed_key_is_not_compared_with_the_peers() {
    Model::load()
        .replace("eq(key, their_key)", "true")
        .is_refused("authenticate", "two rows may both apply");
}

#[test]
fn a_response_may_hold_a_point_of_small_order() {
    Model::load()
        .replace("if is_group_elem(y)", "if true")
        .is_refused("receive_response", NO_ROW);
}

#[test]
fn an_initiation_may_hold_a_point_of_small_order() {
    Model::load()
        .replace("if is_group_elem(x)", "if true")
        .is_refused("receive_initiation", NO_ROW);
}

#[test]
fn a_host_is_its_own_peer() {
    Model::load()
        .replace("requires n !=idx m", "")
        .replace("{n !=idx m}", "{True}")
        .is_refused("initiate", PUBLIC_CHAIN);
}

// Keys and nonces put to the wrong use.

#[test]
fn the_direction_keys_are_swapped() {
    Model::load()
        .replace("sender, sending, receiving", "sender, receiving, sending")
        .is_refused(
            "receive_response",
            "has the type `SecName(KDF<enckey || enckey;0;",
        );
}

#[test]
fn one_key_serves_both_directions() {
    Model::load()
        .replace("enckey || enckey;1", "enckey || enckey;0")
        .is_refused("receive_response", "name type `seals_packets<j@m,n>(id)`");
}

#[test]
fn a_packet_is_sealed_under_the_receiving_key() {
    Model::load()
        .replace("receiver, key, _)", "receiver, _, key)")
        .is_refused("send", "`traffic<i,n,m>` could reach a value of type");
}

#[test]
fn a_key_counts_with_another_runs_counter() {
    Model::load()
        .replace("packet_counter<i@n,m>>(key", "packet_counter<j@n,m>>(key")
        .replace(
            "get_counter packet_counter<i",
            "get_counter packet_counter<j",
        )
        .is_refused("send", "a nonce could repeat");
}

#[test]
fn every_packet_has_nonce_zero() {
    Model::load()
        .replace("(id, count, packet)", "(id, first_nonce(), packet)")
        .replace(
            "<i@n,m>>(key, packet",
            "<i@n,m>, pattern c. first_nonce()>(key, packet",
        )
        .replace(
            "nonce packet_counter",
            "nonce packet_counter pattern c. first_nonce()",
        )
        .is_refused("send", "a nonce could repeat");
}

#[test]
fn the_timestamp_reuses_the_key_and_nonce_of_the_static_key() {
    Model::load()
        .replace("(k_ss, timestamp,", "(k_es, timestamp,")
        .is_refused("initiate", "has the type `(dhpk(static_key<@n>))`");
}

#[test]
fn the_responder_sends_before_key_confirmation() {
    let send_at_once = "
        let receiving = kdf<0<i>,1;;enckey || enckey;0>(c_psk, 0x, 0x) in
        let sending = kdf<0<i>,1;;enckey || enckey;1>(c_psk, 0x, 0x) in
        let keys : session<session j, session i, pid n, pid m> =
            session<session j, session i, pid n, pid m>(
                false, x, y, ee, q, c_psk, receiver, sending, receiving) in
        let count = get_counter packet_counter<j@n,m> in
        call sent<j@n,m>(c_psk, count, 0x);
        let first = st_aead_enc<packet_counter<j@n,m>>(sending, 0x, 0x) in
        output first;";
    Model::load()
        .replace(SEND_RESPONSE, &format!("{send_at_once} {SEND_RESPONSE}"))
        .is_refused("respond", UNCONFIRMED);
}

#[test]
fn any_transport_message_confirms_the_keys() {
    ignoring("st_aead_dec(receiving, sealed, 0x, count)", "sealed")
        .is_refused("confirm", UNCONFIRMED);
}

// Something other than what the caller asked to send.

#[test]
fn a_packet_from_the_network_is_sent_in_place_of_the_callers() {
    let count = "let count = get_counter packet_counter";
    Model::load()
        .replace(count, &format!("input packet in {count}"))
        .is_refused("send", "cannot prove the refinement `exists c:bv.");
}

#[test]
fn another_timestamp_is_sent_in_place_of_the_callers() {
    let event = "call initiated<";
    let other = "let timestamp = sender ++ sender ++ sender in";
    Model::load()
        .replace(&format!("    {event}"), &format!("{other} {event}"))
        .is_refused(
            "initiate",
            "cannot prove the refinement `happened(initiated",
        );
}

// A result other than the one that was checked.

#[test]
fn a_packet_whose_tag_fails_is_delivered() {
    let deliver =
        "Received<session j, pid n, pid m>(received<session j, pid n, pid m>(count, sealed))";
    Model::load()
        .replace("ReceiveRefused<session j, pid n, pid m>(BadTag())", deliver)
        .is_refused("receive", FORGED_PACKET);
}

#[test]
fn the_delivered_counter_is_not_the_nonce() {
    for (routine, run) in [("receive", "j"), ("confirm", "i")] {
        let received = format!("received<session {run}, pid n, pid m>(");
        Model::load()
            .replace(
                "transport(_, _, count, sealed)",
                "transport(_, index, count, sealed)",
            )
            .replace(
                &format!("{received}count,"),
                &format!("{received}index ++ index,"),
            )
            .is_refused(routine, FORGED_PACKET);
    }
}

#[test]
fn the_first_packet_is_not_the_one_that_decrypted() {
    Model::load()
        .replace("pid m>(count, packet) in", "pid m>(count, sealed) in")
        .is_refused("confirm", FORGED_PACKET);
}

#[test]
fn an_initiation_whose_timestamp_fails_is_a_request() {
    let accept = "Requested<pid n, pid m>(request<pid n, pid m>(
        sender, x, sender ++ sender ++ sender, c_ss, crh(h_static ++ sealed_timestamp)))";
    Model::load()
        .replace("RequestRefused<pid n, pid m>(BadInitiation())", accept)
        .is_refused("authenticate", FORGED_TIMESTAMP);
}

#[test]
fn a_configured_preshared_key_is_dropped() {
    Model::load()
        .replace(
            "        case psk {",
            "is_constant_lemma(no_preshared_key()); case psk {",
        )
        .replace(
            "(them, ss, true, q)",
            "(them, ss, false, no_preshared_key())",
        )
        .is_refused("add_peer", "cannot prove the refinement `is_configured");
}

#[test]
fn a_handshake_goes_without_the_peers_preshared_key() {
    let without = "is_constant_lemma(no_preshared_key()); let q = no_preshared_key() in";
    for (routine, step, theorem) in [
        (
            "receive_response",
            "parse state as awaiting_response",
            "`session_psk(keys) == q",
        ),
        (
            "respond",
            "parse state as request",
            "`unconfirmed_psk(next) == peer_psk(them)`",
        ),
    ] {
        Model::load()
            .replace(step, &format!("{without} {step}"))
            .is_refused(routine, theorem);
    }
}

/// A session that named other ephemerals than its own could pass for unclean, and promise nothing.
#[test]
fn a_session_misstates_its_handshake() {
    Model::load()
        .replace("true, dhpk(e), y, ee, q,", "true, dhpk(e), 0x, ee, q,")
        .is_refused("receive_response", UNCONFIRMED);
}

// Claims stronger than WireGuard can meet.

#[test]
fn an_unclean_session_keeps_traffic_secret() {
    Model::load()
        .replace(
            "        else Data<adv>\n)",
            "else Data<[traffic<i@n,m>] /\\ adv, |adv|>\n)",
        )
        .is_refused("send", "under a key that it may know");
}

#[test]
fn an_unclean_session_is_authentic() {
    Model::load()
        .replace("clean_session<n,m>[role, x, y, q] ==>", "True ==>")
        .is_refused("receive", "cannot prove the refinement `True ==>");
}

#[test]
fn a_timestamp_is_authentic_whatever_the_responders_key() {
    Model::load()
        .replace("[x] /\\ sec(static_key<@m>) ==> exists", "[x] ==> exists")
        .is_refused("authenticate", FORGED_TIMESTAMP);
}
