//! The Rust and the verifier's work grow linearly with the source, or a limit is named.
//! Growth is measured in counts, which do not depend on the machine.

#[path = "copy/rustc.rs"]
mod rustc;

use std::fs;

use tempfile::TempDir;

const PRELUDE: &str = "locality a
    counter kept @ a
    counter own<i> @ a
    name master : st_aead Data<adv> aad h. true nonce kept @ a
    name fresh<i> : st_aead Data<adv> aad h. true nonce own @ a
    name tagger : mackey Data<adv> @ a
    struct pair { left : Data<adv> |2|, right : Data<adv> }
    enum three { | Zero | One Data<adv> |2| | Two Data<adv> }
    def ask(it : Data<adv>) @ a : Option Data<adv>
    def tell(it : Option Data<adv>) @ a : Unit
    def either(p : Data<adv>, q : Data<adv>) @ a : Data<adv> =
        if eq(length(q), 3) then { output p; q } else crh(p ++ q)
    def sort(p : Data<adv>, q : Data<adv>) @ a : three =
        parse q as pair(l, r) in (if eq(r, p) then One(l) else Two(r ++ l)) otherwise Zero()";

/// Builds a program, and verifies the crate.
fn verified(source: &str) -> (TempDir, Result<String, owlc::Error>) {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("p.owl");
    fs::write(&file, source).unwrap();
    fs::write(file.with_extension("toml"), "crate.runtime = 'elsewhere'").unwrap();
    let report =
        owlc::build(&file, directory.path()).and_then(|_| owlc::verify(&file, directory.path()));
    (directory, report)
}

/// The lines of Rust, the paths, and the steps, questions and terms of the report.
fn counts(source: &str, must_compile: bool) -> Vec<usize> {
    let (directory, report) = verified(source);
    let report = report.unwrap_or_else(|error| panic!("{error}"));
    if must_compile {
        rustc::compile(directory.path()).unwrap_or_else(|errors| panic!("{errors}"));
    }
    let rust = fs::read_to_string(directory.path().join("src/a.rs")).unwrap();
    let lines = report
        .lines()
        .filter(|it| it.starts_with("work:") || it.ends_with("  f"));
    let numbers = lines
        .flat_map(str::split_whitespace)
        .filter_map(|it| it.parse().ok());
    let counts: Vec<usize> = [rust.lines().count()].into_iter().chain(numbers).collect();
    assert_eq!(counts.len(), 5, "{report}");
    counts
}

/// Repeats `step`, which may use the input `y` and the last `x`, and bind the next `x`.
#[track_caller]
fn assert_linear(step: &str) {
    let [few, some, many] = [6, 12, 24].map(|times| {
        let steps = format!("input y in {step}\n").repeat(times);
        let source = format!(
            "{PRELUDE}\ndef f<i>(x : Data<adv>, c : Bool<adv>) @ a : Data<adv> =
            let key = get(fresh<i>) in\n{steps} x"
        );
        counts(&source, times == 6)
    });
    for index in 0..few.len() {
        let (first, second) = (some[index] - few[index], many[index] - some[index]);
        assert!(second * 10 <= first * 22, "{few:?}, {some:?}, {many:?}");
    }
}

macro_rules! linear {
    ($($name:ident: $step:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_linear($step);
        }
    )*};
}

linear! {
    if_with_effects: "let _ = if eq(x, y) then { output x } else { output y } in";
    if_with_an_effect_on_one_side: "let _ = if eq(x, y) then { output x } else () in";
    if_on_one_condition: "let x = if c then crh(x ++ y) else y in";
    if_with_values: "let x = if eq(x, y) then crh(x ++ y) else y ++ 0x01 in";
    if_with_values_and_effects: "let x = if eq(x, y) then { input z in z } else { output y; crh(x) } in";
    if_with_nothing: "let _ = if eq(x, y) then () else () in";
    if_with_numbers_and_booleans: "let n = if eq(x, y) then 300 else length(y) in
        let b = if eq(n, 300) then c else eq(y, 0x00) in
        let x = if b && c then y else crh(x) in";
    if_within_if: "let x = if eq(x, y) then {
            let z = if c then { output y; y } else x in
            let w = if eq(z, 0x01) then { output z; x } else y in crh(z ++ w)
        } else y in";
    if_with_a_struct: "let p = if eq(x, y) then pair(0x0102, x) else { output x; pair(0x0304, y) } in
        let x = crh(p) in";
    guards: "let o = (guard eq(length(y), 4) in guard c in Some(y)) in
        let x = case o { | Some z => crh(x ++ z) | None => x } in";
    case_on_answers: "let o = call ask(x) in let x = case o { | Some z => { output z; z } | None => y } in";
    options_for_the_host: "let o = call ask(y) in call tell(o);";
    case_on_bytes: "let x = case y as three {
        | Zero => x | One z => { output z; z } | Two z => crh(z ++ x) otherwise => y } in";
    parse_with_otherwise: "let x = parse y as pair(l, r) in { output l; r } otherwise x in";
    parse_that_halts: "let x = (parse y as pair(l, r) in if eq(l, x) then r else l) in";
    calls: "let x = call either(x, y) in";
    calls_with_variants: "let t = call sort(x, y) in
        let x = case t { | Zero => x | One z => z | Two z => { output z; y } } in";
    variants_tested_and_sent: "let t = call sort(x, y) in output t; let x = if Zero?(t) then x else y in";
    decryptions: "let o = st_aead_dec(get(master), y, x, 0x00) in
        let v = mac_vrfy(get(tagger), x, y) in
        let x = case o { | Some z => { output z; y } | None => x } in
        let x = case v { | Some z => crh(z) | None => x } in";
    a_counter_of_the_callers: "let x = if eq(x, y) then st_aead_enc<kept>(get(master), y, 0x) else y in";
    a_counter_of_this_call: "let x = if eq(x, y) then st_aead_enc<own<i>>(key, y, 0x) else y in";
    secrets: "let key = if eq(x, y) then crh(key ++ y) else key in let x = mac(key, x) in";
}

#[test]
fn a_long_literal_takes_no_more_work_than_a_short_one() {
    let [short, long] = [100, 400_000].map(|length| {
        let literal = "fe".repeat(length);
        counts(
            &format!("locality a\ndef f() @ a : Unit = input x in output x ++ 0x{literal}"),
            false,
        )
    });
    assert_eq!(short[1..], long[1..]);
}

#[test]
fn input_past_a_limit_is_refused_by_its_name() {
    let routine = |start: &str, step: &str, times| {
        format!(
            "locality a\ndef f(x : Data<adv>) @ a : Option Data<adv> = {start} {} Some(x)",
            step.repeat(times)
        )
    };
    let options: Vec<_> = (0..20)
        .map(|n| format!("o{n} : Option Data<adv> |1|"))
        .collect();
    for (source, limit) in [
        (
            routine("", "let x = x ++ x in ", 16),
            "more than 4096 parts",
        ),
        (
            routine("", "let x = xor(x ++ x, x ++ x) in ", 40),
            "more than 4096 parts",
        ),
        (
            routine("let x = 0x01 in", "let x = x ++ x in ", 60),
            "more than 16777216 bytes",
        ),
        (
            routine("", "input y in guard eq(x, y) in ", 200),
            "more than 150 branches",
        ),
        (
            format!(
                "locality a\nstruct s {{ {} }}\ndef f(x : s) @ a : s = x",
                options.join(", ")
            ),
            "more than 10000 paths",
        ),
    ] {
        let error = verified(&source).1.unwrap_err().to_string();
        assert!(error.contains(limit), "no `{limit}` in: {error}");
    }
    verified(&routine("", "let x = x ++ x in ", 12)).1.unwrap();
}
