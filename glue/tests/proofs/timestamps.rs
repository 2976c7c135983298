//! A responder accepts timestamps in rising order only, and an initiator can always make a later one.
//!
//! A timestamp is read as the 96-bit number that its twelve bytes spell on the wire.

use crate::executor::{Flow, Run, Value, holds, refuses, refutes};

const RISING: &str = "a timestamp is accepted exactly if it is later than the latest";
const RECORDED: &str = "the latest timestamp is the last one accepted";
const LATER: &str = "a successor is later, except in the last second of all, and never earlier";
const TAI64N: &str = "a timestamp is the TAI64N label of the time, without its low 24 bits";
const IN_ORDER: &str = "a later time never has an earlier timestamp";

fn unknown_timestamp(run: &mut Run<'_>, name: &str) -> Value {
    run.unknown(name, 96);
    Value::tuple("glue::Timestamp", [Value::List(Value::bytes_of(96, name))])
}

/// By induction, the accepted timestamps rise strictly, so none is accepted twice.
fn accepting(run: &mut Run<'_>) -> Flow<()> {
    let (latest, new) = (
        unknown_timestamp(run, "latest"),
        unknown_timestamp(run, "new"),
    );
    let is_first = run.either();
    let before = match is_first {
        true => Value::tuple("None", []),
        false => Value::tuple("Some", [latest]),
    };
    let state = run.store(Value::tuple("glue::LatestTimestamp", [before.clone()]));
    let accepted = run.method(&state, "accept", vec![new.clone()])?.is("Ok");

    run.claim(
        RISING,
        &format!("(= {accepted} (or {is_first} (bvugt new latest)))"),
    );
    let expected = if accepted {
        Value::tuple("Some", [new])
    } else {
        before
    };
    let is_recorded = run.read(&state.field("0"))? == expected;
    run.claim(RECORDED, &is_recorded.to_string());
    Ok(())
}

fn succeeding(run: &mut Run<'_>) -> Flow<()> {
    let last = unknown_timestamp(run, "last");
    let next = run
        .call("glue::Timestamp::successor", vec![last])?
        .at("0")
        .term();
    let is_the_end = "(= ((_ extract 95 32) last) #xffffffffffffffff)";
    run.claim(
        LATER,
        &format!("(or (bvugt {next} last) (and {is_the_end} (= {next} last)))"),
    );
    Ok(())
}

/// The timestamp of any `Duration`, whose parts become the unknowns `NAME-seconds` and `NAME-nanos`.
fn stamp_unknown_time(run: &mut Run<'_>, name: &str) -> Flow<String> {
    let seconds = run.unknown(&format!("{name}-seconds"), 64);
    let nanos = run.unknown(&format!("{name}-nanos"), 32);
    run.assume(&format!("(bvult {name}-nanos (_ bv1000000000 32))"));
    run.outside = |run, name, arguments| {
        let [Value::Reference(time)] = arguments else {
            return None;
        };
        run.read(&time.field(name.strip_prefix("Duration::")?)).ok()
    };
    let time = Value::record("Duration", [("as_secs", seconds), ("subsec_nanos", nanos)]);
    Ok(run
        .call("glue::Timestamp::from_unix", vec![time])?
        .at("0")
        .term())
}

fn stamping(run: &mut Run<'_>) -> Flow<()> {
    let (a, b) = (stamp_unknown_time(run, "a")?, stamp_unknown_time(run, "b")?);
    // Later than this, the label has no room for the seconds.
    run.assume("(bvule b-seconds #xbffffffffffffff5)");
    let label = "(concat (bvadd b-seconds #x400000000000000a) (bvand b-nanos #xff000000))";
    run.claim(TAI64N, &format!("(= {b} {label})"));
    let in_order = "(bvule (concat a-seconds a-nanos) (concat b-seconds b-nanos))";
    run.claim(IN_ORDER, &format!("(=> {in_order} (bvule {a} {b}))"));
    Ok(())
}

#[test]
fn accepted_timestamps_rise() {
    holds(accepting);
}

#[test]
fn sent_timestamps_follow_the_clock_or_their_predecessor() {
    holds(stamping);
    holds(succeeding);
}

#[test]
fn faults_are_refuted() {
    let in_accepting = [
        ("timestamp == latest", "false", RISING),
        ("timestamp < latest", "timestamp > latest", RISING),
        ("self.0 = Some(timestamp);", "", RECORDED),
    ];
    refutes(accepting, "timestamp.rs", &in_accepting);
    let in_succeeding = [
        (
            ".saturating_add(TICK_NANOS)",
            ".wrapping_add(TICK_NANOS)",
            LATER,
        ),
        (
            ".saturating_add(TICK_NANOS)",
            " + TICK_NANOS",
            "nothing overflows",
        ),
        (".saturating_add(TICK_NANOS)", ".saturating_add(1)", LATER),
        ("checked_add(1)", "checked_add(0)", LATER),
        ("[a, b, c, d])", "[d, c, b, a])", LATER),
    ];
    refutes(succeeding, "timestamp.rs", &in_succeeding);
    let in_stamping = [
        (
            ".saturating_add(UNIX_EPOCH)",
            " + UNIX_EPOCH",
            "nothing overflows",
        ),
        ("62) + 10", "62) + 37", TAI64N),
    ];
    refutes(stamping, "timestamp.rs", &in_stamping);
}

#[test]
fn an_order_that_is_not_derived_is_refused() {
    refuses(
        accepting,
        "timestamp.rs",
        &[("PartialOrd, Ord, ", "", "not derived")],
    );
}
