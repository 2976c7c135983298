//! The theorems say what the documentation claims, and they bind what the routines return.

use crate::model::Model;

/// The report lists every `corr` rule, premise and guarantee, so no edit can weaken a theorem
/// without changing it. Line numbers are left out, because any edit moves them.
fn report(model: &Model) -> String {
    let report = model.check().unwrap_or_else(|error| panic!("{error}"));
    let lines = report
        .lines()
        .filter(|it| !it.starts_with("solver questions"));
    let without_number = |line: &str| match line.split_once(".owl:") {
        Some((file, rest)) => format!("{file}.owl{}\n", rest.trim_start_matches(char::is_numeric)),
        None => format!("{line}\n"),
    };
    lines.map(without_number).collect()
}

#[test]
fn the_report_is_the_one_that_was_reviewed() {
    insta::assert_snapshot!(report(&Model::load()));
}

#[test]
fn a_rule_that_gives_traffic_away_changes_the_report() {
    let rule = "corr<i,n,m> adv ==> [traffic<i@n,m>]";
    let in_clear = Model::load()
        .replace(
            "// Each handshake key",
            &format!("{rule}\n// Each handshake key"),
        )
        .replace("receiver, count, sealed)", "receiver, count, packet)");
    let (weakened, reviewed) = (report(&in_clear), report(&Model::load()));
    assert!(weakened.contains(rule), "{weakened}");
    assert!(!reviewed.contains("==> [traffic"), "{reviewed}");
}

/// The lines that begin with `//>`, without that mark.
fn quotations(model: &Model) -> Vec<&str> {
    let lines = model.source("theorems.owl").lines();
    lines.filter_map(|line| line.strip_prefix("//> ")).collect()
}

fn code(model: &Model) -> impl Iterator<Item = &str> {
    let lines = model.sources().flat_map(|(_, text)| text.lines());
    lines.map(str::trim).filter(|line| !line.starts_with("//"))
}

#[test]
fn the_page_of_theorems_quotes_the_source_faithfully() {
    let model = Model::load();
    let quotations = quotations(&model);
    assert!(quotations.len() > 20);
    for quotation in &quotations {
        let is_there = code(&model).any(|line| line.contains(quotation.trim()));
        assert!(is_there, "the model no longer has `{quotation}`");
    }
    for event in ["call initiated<", "call responded<", "call sent<"] {
        let calls: Vec<_> = code(&model).filter(|line| line.contains(event)).collect();
        assert!(
            matches!(calls[..], [only] if quotations.contains(&only)),
            "{calls:?}"
        );
    }
}

// What follows from the theorems, as a caller of the routines would use them.

const SESSION: &str = "session<session i, session j, pid n, pid m>";
const HONEST_EPHEMERALS: &str = "is_initiator(keys) == true
    /\\ session_x(keys) == x_of<session i, pid n, pid m>() /\\ sec(initiator_ephemeral<i@n,m>)
    /\\ session_y(keys) == y_of<session j, pid n, pid m>() /\\ sec(responder_ephemeral<j@m,n>)";
const NO_STATIC_KEY: &str = "corr(static_key<@n>) /\\ corr(static_key<@m>)";

fn with_routine(routine: &str) -> Model {
    let last = "include \"responder.owl\"";
    Model::load().replace(last, &format!("{last}\n{routine}"))
}

/// A caller that sends secret traffic wherever `condition` holds, and then does `more`.
fn sending_a_secret(condition: &str, more: &str) -> Model {
    with_routine(&format!(
        "def caller<i,j@n,m>(keys : {SESSION}, packet : Data<[traffic<i@n,m>] /\\ adv, |adv|>)
            @ host<n> requires {condition} : Unit = call send<i,j@n,m>(keys, packet); {more}"
    ))
}

/// The packet may be sent, and it is then still a secret: to publish it is refused.
#[track_caller]
fn keeps_traffic_secret(condition: &str) {
    report(&sending_a_secret(condition, "()"));
    sending_a_secret(condition, "output packet").is_refused(
        "caller",
        "the secret `traffic<i,n,m>` could reach the network",
    );
}

#[test]
fn the_preshared_key_alone_keeps_traffic_secret() {
    let no_ephemeral = "(forall u:idx, a:idx, b:idx.
        corr(initiator_ephemeral<u@a,b>) /\\ corr(responder_ephemeral<u@a,b>))";
    keeps_traffic_secret(&format!(
        "secret_psk[session_psk(keys)] /\\ {NO_STATIC_KEY} /\\ {no_ephemeral}"
    ));
}

#[test]
fn honest_ephemerals_alone_keep_traffic_secret() {
    keeps_traffic_secret(&format!(
        "{HONEST_EPHEMERALS} /\\ {NO_STATIC_KEY} /\\ !secret_psk[session_psk(keys)]"
    ));
}

#[test]
fn the_peers_static_key_and_any_key_of_ours_keep_traffic_secret() {
    keeps_traffic_secret(
        "sec(static_key<@m>) /\\ (sec(static_key<@n>)
            \\/ (sec(initiator_ephemeral<i@n,m>) /\\ sec(responder_ephemeral<i@n,m>)))",
    );
}

#[test]
fn our_own_keys_alone_do_not() {
    let ours = "sec(static_key<@n>) /\\ sec(initiator_ephemeral<i@n,m>)";
    sending_a_secret(ours, "()").is_refused("caller", "the secret `traffic<i,n,m>` could reach");
}

/// From `add_peer` to a session whose packets are secret and authentic, with no premise
/// but `condition`.
fn configuring_a_preshared_key(condition: &str) -> Model {
    with_routine(&format!(
        "def caller<i@n,m,k>(
            us : identity<pid n>, key : dhpk(static_key<@m>), psk : Name(preshared_key<@k>),
            state : awaiting_response<session i, pid n, pid m>
        ) @ host<n> requires n !=idx m /\\ {condition} : Unit =
            let added = call add_peer<@n,m,k>(key, Some(psk)) in
            case added {{ | PeerRefused _ => () | PeerReady them =>
            let answer = call receive_response<i@n,m,k>(us, them, state) in
            case answer {{ | ResponseRefused _ => () | Established packed =>
            unpack j, keys = packed in
            assert (secret_psk[session_psk(keys)] /\\ happened(responded<j@m,n>(id(keys))))
            }}}}"
    ))
}

#[test]
fn a_configured_preshared_key_alone_makes_a_session_clean() {
    report(&configuring_a_preshared_key("sec(preshared_key<@k>)"));
    configuring_a_preshared_key("True").is_refused("caller", "cannot prove this assertion");
}
