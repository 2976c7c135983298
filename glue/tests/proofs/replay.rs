//! The replay window accepts no counter twice, and every new counter that is not too old.
//!
//! The proof follows one counter, `watched`, which may be any of the 2^64. `seen` says whether the
//! window has accepted it. The invariant holds of a new window, and a call with any counter keeps
//! it, so the claims hold after any sequence of calls.

use crate::executor::{Flow, Loop, Run, Value, holds, refuses, refutes};

const WORDS: u64 = 128;

/// `greatest` is no less than any accepted counter, and while the ring still has the word of
/// `watched`, its bit there is `seen`.
const INVARIANT: &str = "
    (declare-const watched (_ BitVec 64))
    (define-fun word ((counter (_ BitVec 64))) (_ BitVec 64) (bvlshr counter (_ bv6 64)))
    (define-fun slot () (_ BitVec 64) (bvand (word watched) (_ bv127 64)))
    (define-fun invariant ((greatest (_ BitVec 64)) (bits (_ BitVec 64)) (seen Bool)) Bool
        (and (=> seen (bvule watched greatest))
             (=> (and (bvule (word watched) (word greatest))
                      (bvult (bvsub (word greatest) (word watched)) (_ bv128 64)))
                 (= seen (= #b1 ((_ extract 0 0) (bvlshr bits (bvand watched (_ bv63 64)))))))))";

const KEPT: &str = "the invariant holds";
const ONCE: &str = "no counter is accepted twice";
const FRESH: &str = "a new counter is accepted unless it is over 8,128 behind the greatest";
const GREATEST: &str = "`greatest` is the greatest counter accepted, or zero";

fn invariant(window: &Value, seen: &str) -> String {
    let (greatest, ring) = (window.at("greatest").term(), window.at("ring").term());
    format!("(invariant {greatest} (select {ring} slot) {seen})")
}

/// The loop has cleared `slot` if it has passed it, and has otherwise left it alone.
fn cleared_so_far(before: &str, now: &str, first: &str, done: &str) -> String {
    let passed = format!("(bvult (bvand (bvsub slot {first}) (_ bv127 64)) {done})");
    format!("(= (select {now} slot) (ite {passed} (_ bv0 64) (select {before} slot)))")
}

fn a_new_window(run: &mut Run<'_>) -> Flow<()> {
    run.declare(INVARIANT);
    let window = run.call("glue::ReplayWindow::default", vec![])?;
    run.claim(KEPT, &invariant(&window, "false"));
    run.claim(
        GREATEST,
        &format!("(= {} (_ bv0 64))", window.at("greatest").term()),
    );
    let has_all_words = matches!(window.at("ring"), Value::Table(WORDS, _));
    run.claim("the ring has 128 words", &has_all_words.to_string());
    Ok(())
}

fn one_call(run: &mut Run<'_>) -> Flow<()> {
    run.declare(INVARIANT);
    run.declare("(declare-const seen Bool)");
    let fields = [
        ("greatest", run.unknown("greatest", 64)),
        ("ring", run.unknown_table("ring", WORDS)),
    ];
    let before = Value::record("glue::ReplayWindow", fields);
    run.assume(&invariant(&before, "seen"));
    let window = run.store(before);
    run.for_loop = Some(Loop {
        table: window.field("ring"),
        most_turns: WORDS,
        invariant: cleared_so_far,
    });

    let opened = Value::record("glue::Opened", [("counter", run.unknown("counter", 64))]);
    let opened = Value::Reference(run.store(opened));
    let accepted = run.method(&window, "accept", vec![opened])?.term();
    let after = run.read(&window)?;

    run.claim(
        ONCE,
        &format!("(=> (= counter watched) seen (not {accepted}))"),
    );
    let recent = "(or (bvugt counter greatest) (bvule (bvsub greatest counter) (_ bv8128 64)))";
    run.claim(
        FRESH,
        &format!("(=> (= counter watched) (not seen) (= {accepted} {recent}))"),
    );
    let greatest = format!("(ite (and {accepted} (bvugt counter greatest)) counter greatest)");
    let is_greatest = format!("(= {} {greatest})", after.at("greatest").term());
    run.claim(GREATEST, &format!("(=> (= counter watched) {is_greatest})"));
    let seen = format!("(or seen (and (= counter watched) {accepted}))");
    run.claim(KEPT, &invariant(&after, &seen));
    Ok(())
}

#[test]
fn each_counter_is_accepted_at_most_once() {
    holds(a_new_window);
    holds(one_call);
}

#[test]
fn faults_are_refuted() {
    let at_the_start = [
        ("ring: [0;", "ring: [1;", KEPT),
        ("greatest: 0", "greatest: 1", GREATEST),
        (
            "WORDS: u64 = 128",
            "WORDS: u64 = 64",
            "the ring has 128 words",
        ),
    ];
    refutes(a_new_window, "replay.rs", &at_the_start);
    // No test by examples would find this one.
    let back_door = "if counter == 0x1234_5678_9abc_def0 { return true; } let word =";
    let in_a_call = [
        ("let word =", back_door, ONCE),
        ("*bits |= bit;", "", KEPT),
        ("*bits |= bit;", "*bits ^= bit;", KEPT),
        ("*bits |= bit;", "*bits = bit;", KEPT),
        ("self.greatest = counter;", "", GREATEST),
        ("return false", "return true", ONCE),
        ("> WINDOW", ">= WINDOW", FRESH),
        ("(WORDS - 1) *", "WORDS *", ONCE),
        ("newest + 1..=", "newest + 2..=", FRESH),
        ("newest + 1..=", "newest + 1..", FRESH),
        ("newest + WORDS)", "newest + WORDS - 1)", FRESH),
        ("word.min(newest + WORDS)", "word", "the loop is short"),
        ("] = 0;", "] = 1;", "the loop keeps its invariant"),
        ("(word % WORDS)", "word", "every index is in bounds"),
        (
            "(counter % WORD_BITS)",
            "(counter % WORDS)",
            "nothing overflows",
        ),
        (
            "self.greatest - counter > WINDOW",
            "counter + WINDOW < self.greatest",
            "nothing overflows",
        ),
        (
            "opened.counter()",
            "opened.counter() as u32 as u64",
            GREATEST,
        ),
    ];
    refutes(one_call, "replay.rs", &in_a_call);
}

#[test]
fn what_is_not_modelled_is_refused() {
    let edits = [
        (
            "*bits |= bit;",
            "#[cfg(test)] { *bits |= bit; }",
            "the attribute",
        ),
        (
            "let word =",
            "assert!(counter > 0); let word =",
            "the statement",
        ),
        (
            "let word =",
            "const WINDOW: u64 = 1; let word =",
            "the statement",
        ),
        (
            "let word =",
            "while counter == 7 {} let word =",
            "the expression",
        ),
        ("] = 0;", "] = 0; break;", "the expression"),
        (
            "] = 0;",
            "] = 0; self.greatest = 0;",
            "changes more than its table",
        ),
        ("1u64 <<", "1 <<", "<<"),
        ("word.min(", "word.pow(", "the method `pow`"),
        (
            "use crate::Opened;",
            "use crate::Other as Opened;",
            "the import",
        ),
        (
            "use crate::Opened;",
            "const TICK_NANOS: u32 = 1;",
            "a second definition",
        ),
        (
            "use crate::Opened;",
            "use crate::header::Opened;",
            "another `Opened`",
        ),
        ("impl Default", "impl Drop", "an impl of `Drop`"),
    ];
    refuses(one_call, "replay.rs", &edits);
}
