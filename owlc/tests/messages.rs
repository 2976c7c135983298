//! What the user is told about a program that cannot be compiled, and the exit status.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::Command;

const PRELUDE: &str = "locality alice\nlocality bob\nname key : enckey Data<adv> @ alice\n\
    struct pair { left : Data<adv> |4|, right : Data<adv> }\nenum answer { | Yes Data<adv> | No }\n";

fn owlc(directory: &Path, arguments: &[&str]) -> (Option<i32>, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_owlc"))
        .current_dir(directory)
        .args(arguments)
        .output()
        .unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

fn compile(text: &str) -> (Option<i32>, String) {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("prelude.owl"), PRELUDE).unwrap();
    fs::write(
        directory.path().join("main.owl"),
        format!("include \"prelude.owl\"\n{text}\n"),
    )
    .unwrap();
    let outcome = owlc(directory.path(), &["build", "main.owl", "--out", "crate"]);
    assert_eq!(
        directory.path().join("crate").exists(),
        outcome.0 == Some(0)
    );
    outcome
}

fn refusal(text: &str) -> String {
    let (status, message) = compile(text);
    assert_eq!(status, Some(1), "{message}");
    message
}

fn refusals(programs: &[&str]) -> String {
    programs
        .iter()
        .map(|text| refusal(text))
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn faults_of_syntax() {
    let messages = refusals(&[
        "def f() @ alice : Unit = input x output x",
        "def f() @ alice : Unit = output 0x00 output 0x01",
        "def f() @ alice : Unit =",
        "def f() @ alice : Unit = output aenc(get(key), 0x)",
        "def f() @ alice : Unit = output 0x123",
        "def f() @ alice : Unit = output \"open",
        "def f() @ alice : Unit = output 99999999999999999999999",
        "def f() @ alice : Unit = let a, b = 0x in ()",
        "def f() @ alice : Unit = kdf<;;enckey;1>(0x, 0x, 0x); ()",
        "def f() @ alice : Data<secret> = 0x",
        "name let : nonce",
        "name clé : nonce",
        "/* never /* closed */",
        "module M = {}",
        "table t : Data<adv> @ alice",
        "include \"missing.owl\"",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn faults_of_naming() {
    let messages = refusals(&[
        "def f(packet : Data<adv>) @ alice : Unit = output pakcet",
        "def f() @ alice : Unit = (let x = 0x in ()); output x",
        "def f() @ carol : Unit = ()",
        "name k : enckey Name(k) @ alice",
        "name key : nonce",
        "func crh(x) = x",
        "def f(x : Unit, x : Unit) @ alice : Unit = ()",
        "def f() @ alice : Unit = ()\ndef f() @ alice : Unit = ()",
        "def f @ bob\ndef f() @ alice : Unit = ()",
        "def f() @ alice : Unit = call f()",
        "def f() @ alice : Unit\ndef g() @ alice : Unit = call f()\ndef f() @ alice : Unit = call g()",
        "def f() @ alice : Unit = output pair(0x)",
        "def f<i>() @ alice : Unit = output get(key<i>)",
        "def f(a : answer) @ alice : Unit = case a { | No => () }",
        "def f(a : answer) @ alice : Unit = case a { | No => () | No => () }",
        "def f(a : answer) @ alice : Unit = case a { | Yes => () | No => () }",
        "def f(p : pair) @ alice : Unit = parse p as pair(x) in ()",
        "def f(a : answer) @ alice : Unit = parse a as answer(x) in ()",
        "def f() @ alice : Unit = proof { output 0x }",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn faults_of_format() {
    let messages = refusals(&[
        "def f() @ bob : Unit = output get(key)",
        "def f() @ alice : Unit = output pair(0x00, 0x)",
        "def f() @ alice : Unit = output 7",
        "def f() @ alice : Unit = input x in if x then () else ()",
        "def f() @ alice : Unit = input x in let y = adec(get(key), x) in output y",
        "def f(b : Bool<adv>) @ alice : Unit = let x = if b then 0x else () in ()",
        "def f() @ alice : Unit = let ghost x = 0x in output x",
        "def f() @ alice : Data<adv> | |cookie| | = 0x",
        "def f() @ alice : Data<adv> |1000000| = 0x",
        "func g arity 0\ndef f() @ alice : Unit = output g()",
        "struct s { a : Data<adv>, b : Data<adv> }\ndef f() @ alice : Unit = input x in parse x as s(a, b) in () otherwise ()",
        "struct s { a : Bool<adv> }\ndef f() @ alice : Unit = output s(true)",
        "name n<i> : nonce @ alice\ndef f<i, j>() @ alice : Bool<adv> = eq(get(n<i>), get(n<j>))",
        "counter n @ alice\ndef f() @ alice : Data<adv> = st_aead_enc<n, pattern i. crh(i)>(0x, 0x, 0x)",
        "struct s { n : Data<adv> |1|, b : Data<adv> |n + 1| }\ndef f() @ alice : Unit = input x in parse x as s(n, b) in () otherwise ()",
    ]);
    insta::assert_snapshot!(messages);
}

#[test]
fn no_depth_of_nesting_overflows_the_stack() {
    for (before, step) in [
        ("func f() = ", "("),
        ("func f() = ", "crh("),
        ("func f() = ", "0x ++ "),
        ("func f() = ", "!"),
        ("type t = ", "Option "),
        ("type t = Data<", "adv /\\ "),
        ("predicate p() = ", "("),
        ("predicate p() = ", "True /\\ "),
        ("def f() @ alice : Unit = ", "(); "),
        ("def f() @ alice : Unit = ", "{"),
    ] {
        let message = refusal(&format!("{before}{}", step.repeat(20_000)));
        assert!(message.contains("nested too deeply"), "{step}: {message}");
    }
}

#[test]
fn the_longest_routine_compiles() {
    let steps = "let x = x in ".repeat(990);
    assert_eq!(
        compile(&format!("def f(x : Data<adv>) @ alice : Unit = {steps}()")),
        (Some(0), String::new())
    );
}

#[test]
fn definitions_that_double_are_refused() {
    let mut text = "func f0() = 0x00\n".to_owned();
    for level in 0..64 {
        writeln!(text, "func f{}() = f{level}() ++ f{level}()", level + 1).unwrap();
    }
    assert!(refusal(&text).contains("grows too large"));
}

#[test]
fn a_file_is_included_once() {
    assert_eq!(
        compile("include \"./prelude.owl\"\ninclude \"main.owl\""),
        (Some(0), String::new())
    );
}

#[test]
fn a_wrong_call_exits_with_two() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("binary.owl"), [0xff, 0xfe]).unwrap();
    for file in ["missing.owl", ".", "binary.owl"] {
        let (status, message) = owlc(directory.path(), &["build", file, "--out", "crate"]);
        assert_eq!(status, Some(2));
        assert!(
            message.starts_with(&format!("error: cannot read {file}: ")),
            "{message}"
        );
    }
    assert_eq!(owlc(directory.path(), &["frobnicate"]).0, Some(2));
}
