//! No counter is issued twice, and none at or past the limit is issued or accepted.
//!
//! The generated routines are `owlc verify`'s to prove. Here they may give any result, except that
//! `classify` and the routine that opens a message both read its counter from the same bytes.

use crate::executor::{Flow, Run, Value, holds, refuses, refutes};

/// Reject-After-Messages, 2^64 - 2^13 - 1 (whitepaper, section 6.1).
const LIMIT: &str = "#xffffffffffffdfff";

const GRANTED: &str = "counters are reserved exactly if all are below the limit";
const DISJOINT: &str = "the reserved counters are just those that the session's counter passes";
const UNMOVED: &str = "a refusal leaves the session's counter alone";
const ONE_EACH: &str = "a ticket takes the first reserved counter away from the rest";
const USED_UP: &str = "tickets stop exactly at the end of what was reserved";
const BELOW_LIMIT: &str = "an opened message has its own counter, which is below the limit";
const NOT_REFUSED: &str = "an authentic message is refused only if it is short or at the limit";

fn generated_code(run: &mut Run<'_>, name: &str, arguments: &[Value]) -> Option<Value> {
    let counter = Value::List(Value::bytes_of(64, "counter").into_iter().rev().collect());
    let packet = Value::tuple("bytes", []);
    let fields = [
        ("received_counter", counter.clone()),
        ("received_packet", packet),
    ];
    let received = Value::record("Received", fields);
    let (success, refusal) = match (name, arguments) {
        ("Session::counter", [Value::Reference(session)]) => {
            return Some(Value::Reference(session.field("counter")));
        }
        ("bytes::len", _) => return Some(Value::Number(64, "length".into())),
        ("Reject::halted" | "Reject::refused", _) => return Some(Value::unit()),
        ("peers::classify", _) if run.branch("is-transport") => {
            let header = Value::record("TransportHeader", [("header_counter", counter)]);
            return Some(Value::tuple("Route::ToSession", [header]));
        }
        ("peers::classify", _) => return Some(Value::tuple("Route::Nowhere", [])),
        ("transport::receive", _) => (
            Value::tuple("ReceiveResult::Received", [received]),
            "ReceiveResult::ReceiveRefused",
        ),
        ("responder::confirm", _) => {
            let fields = [
                ("confirmed_session", Value::unit()),
                ("first_packet", received),
            ];
            let confirmation = Value::record("Confirmation", fields);
            (
                Value::tuple("ConfirmResult::Confirmed", [confirmation]),
                "ConfirmResult::ConfirmRefused",
            )
        }
        _ => return None,
    };
    Some(if run.branch("is-authentic") {
        Value::tuple("Ok", [success])
    } else if run.either() {
        Value::tuple("Ok", [Value::tuple(refusal, [Value::unit()])])
    } else {
        Value::tuple("Err", [Value::unit()])
    })
}

/// The session's counter only rises, in single atomic steps, so no two reservations overlap.
fn reserving(run: &mut Run<'_>) -> Flow<()> {
    run.outside = generated_code;
    let atomic = Value::tuple("AtomicU64", [run.unknown("issued", 64)]);
    let keys = Value::record(
        "Session",
        [("counter", Value::tuple("runtime::Counter", [atomic]))],
    );
    let (session, count) = (
        run.store(Value::tuple("glue::Session", [keys])),
        run.unknown("count", 64),
    );
    let tickets = run.method(&session, "reserve", vec![count])?;
    let now = run.read(&session)?.at("0.counter.0.0").term();

    let fits =
        format!("(bvule (bvadd (concat #b0 issued) (concat #b0 count)) (concat #b0 {LIMIT}))");
    run.claim(GRANTED, &format!("(= {} {fits})", tickets.is("Some")));
    if tickets.is("Some") {
        let [start, end] = ["start", "end"].map(|it| tickets.at("0.0.numbers").at(it).term());
        run.claim(
            DISJOINT,
            &format!("(and (= {start} issued) (= {end} {now} (bvadd issued count)))"),
        );
    } else {
        run.claim(UNMOVED, &format!("(= {now} issued)"));
    }
    Ok(())
}

fn taking_a_ticket(run: &mut Run<'_>) -> Flow<()> {
    let bounds = [
        ("start", run.unknown("start", 64)),
        ("end", run.unknown("end", 64)),
    ];
    let fields = [
        ("state", Value::unit()),
        ("numbers", Value::record("Range", bounds)),
    ];
    let tickets = Value::tuple("glue::Tickets", [Value::record("runtime::Tickets", fields)]);
    let tickets = run.store(tickets);
    let ticket = run.method(&tickets, "next", vec![])?;
    let rest = run.read(&tickets)?;
    let [start, end] = ["start", "end"].map(|it| rest.at("0.numbers").at(it).term());

    run.claim(
        USED_UP,
        &format!(
            "(and (= {} (bvult start end)) (= {end} end))",
            ticket.is("Some")
        ),
    );
    if ticket.is("Some") {
        // The generated `send` takes its nonce from `redeem`.
        let redeemed = run.call("runtime::Ticket::redeem", vec![ticket.at("0.0").clone()])?;
        let number = redeemed.at("1").term();
        run.claim(
            ONE_EACH,
            &format!("(and (= {number} start) (= {start} (bvadd start (_ bv1 64))))"),
        );
    } else {
        run.claim(USED_UP, &format!("(= {start} start)"));
    }
    Ok(())
}

/// `evidence` is where the method's result holds the `Opened`.
fn receiving(run: &mut Run<'_>, state: &str, method: &str, evidence: &str) -> Flow<()> {
    run.outside = generated_code;
    run.declare("(declare-const is-transport Bool)(declare-const is-authentic Bool)");
    run.unknown("counter", 64);
    run.unknown("length", 64);
    let state = run.store(Value::tuple(state, [Value::unit()]));
    let datagram = Value::Reference(run.store(Value::tuple("bytes", [])));
    let result = run.method(&state, method, vec![datagram, Value::unit()])?;

    let is_valid = format!(
        "(and is-transport is-authentic (bvuge length (_ bv32 64)) (bvult counter {LIMIT}))"
    );
    if result.is("Ok") {
        let counter = result.at(evidence).at("counter").term();
        run.claim(
            BELOW_LIMIT,
            &format!("(and {is_valid} (= {counter} counter))"),
        );
    } else {
        run.claim(NOT_REFUSED, &format!("(not {is_valid})"));
    }
    Ok(())
}

fn opening(run: &mut Run<'_>) -> Flow<()> {
    receiving(run, "glue::Session", "open", "0")
}

fn confirming(run: &mut Run<'_>) -> Flow<()> {
    receiving(run, "glue::Unconfirmed", "confirm", "0.1")
}

#[test]
fn each_counter_is_issued_once_and_below_the_limit() {
    holds(reserving);
    holds(taking_a_ticket);
}

#[test]
fn only_counters_below_the_limit_are_received() {
    holds(opening);
    holds(confirming);
}

#[test]
fn faults_in_sending_are_refuted() {
    refutes(reserving, "lib.rs", &[("(1 << 13)", "(1 << 12)", GRANTED)]);
    let unlimited = ("count, REJECT_AFTER_MESSAGES", "count, u64::MAX", GRANTED);
    refutes(reserving, "transport.rs", &[unlimited]);
    let in_reserving = [
        ("*end <= limit", "*end < limit", GRANTED),
        ("*end <= limit", "start < limit", GRANTED),
        (
            "start.checked_add(count)",
            "Some(start.wrapping_add(count))",
            "nothing overflows",
        ),
        (
            "start.checked_add(count)",
            "Some(start + count)",
            "nothing overflows",
        ),
        ("start..start + count", "start..start + count + 1", DISJOINT),
        ("<= limit);", "<= limit).map(|_| start);", DISJOINT),
    ];
    refutes(reserving, "counter.rs", &in_reserving);
    let in_taking = [
        ("self.numbers.next()?", "self.numbers.start", USED_UP),
        (
            "(self.state, self.number)",
            "(self.state, self.number / 2)",
            ONE_EACH,
        ),
    ];
    refutes(taking_a_ticket, "counter.rs", &in_taking);
}

#[test]
fn faults_in_receiving_are_refuted() {
    let in_opening = [
        (
            "< REJECT_AFTER_MESSAGES",
            "<= REJECT_AFTER_MESSAGES",
            BELOW_LIMIT,
        ),
        ("check_header(datagram)?;", "", BELOW_LIMIT),
        (
            "from_le_bytes(header.",
            "from_be_bytes(header.",
            BELOW_LIMIT,
        ),
        (
            "from_le_bytes(message.",
            "from_be_bytes(message.",
            BELOW_LIMIT,
        ),
        (">= TRANSPORT_OVERHEAD", "> TRANSPORT_OVERHEAD", NOT_REFUSED),
    ];
    refutes(opening, "transport.rs", &in_opening);
    let unchecked = ("return Err((self, reason));", "", BELOW_LIMIT);
    refutes(confirming, "handshake.rs", &[unchecked]);
}

#[test]
fn what_other_threads_could_disturb_is_refused() {
    let update = "counter.fetch_update(Ordering::Relaxed, Ordering::Relaxed, advance);";
    let edits = [
        (
            "let start = counter",
            "counter.load(Ordering::Relaxed); let start = counter",
            "`load`",
        ),
        (
            "let start = counter",
            &format!("{update} let start = counter"),
            "a second atomic",
        ),
    ];
    refuses(reserving, "counter.rs", &edits);
}
