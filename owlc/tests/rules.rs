//! Each typing rule of `owlc check` accepts one program, and refuses its twin for the stated reason.
//! So does the rule by which `owlc build` may erase indices.
//!
//! A file in `rules/` starts with declarations that all its programs share. Then
//! each `== rule => reason` line starts a program, in which `{{right ## wrong}}`
//! marks what differs between the two.

use std::fs;
use std::path::Path;

use owlc::Error;

type Command = fn(&Path) -> Result<(), Error>;

const CHECK: Command = |file| owlc::check(file, &|_| ()).map(drop);
const BUILD: Command = |file| owlc::build(file, &file.with_extension("")).map(drop);

fn verdict(command: Command, text: &str) -> Result<(), Error> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("rule.owl");
    fs::write(&file, text).unwrap();
    command(&file)
}

/// The program with the right (0) or the wrong (1) side of every choice.
fn choose(template: &str, side: usize) -> String {
    let mut pieces = template.split("{{");
    let mut text = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (choice, rest) = piece.split_once("}}").unwrap();
        text += choice.split("##").nth(side).unwrap().trim();
        text += rest;
    }
    text
}

fn run(command: Command, rules: &str) {
    let (shared, rules) = rules.split_once("\n== ").unwrap();
    let mut faults = Vec::new();
    for rule in rules.split("\n== ") {
        let (heading, body) = rule.split_once('\n').unwrap();
        let (name, reason) = heading.split_once(" => ").unwrap();
        let template = format!("{shared}\n{body}");
        if let Err(error) = verdict(command, &choose(&template, 0)) {
            faults.push(format!("{name}: the right program is refused:\n{error}"));
        }
        match verdict(command, &choose(&template, 1)) {
            Err(Error::Refused(message)) if message.lines().next().unwrap().contains(reason) => {}
            Err(error) => faults.push(format!("{name}: expected \"{reason}\", but:\n{error}")),
            Ok(()) => faults.push(format!("{name}: the wrong program is accepted")),
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}

/// Whole attacks. The first line of each says why it is refused.
#[test]
fn insecure_programs_are_refused() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/insecure");
    let files: Vec<_> = fs::read_dir(directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!files.is_empty());
    for file in files {
        let text = fs::read_to_string(&file).unwrap();
        let reason = text
            .lines()
            .next()
            .unwrap()
            .strip_prefix("// Refused: ")
            .unwrap();
        match CHECK(&file) {
            Err(Error::Refused(message)) if message.starts_with(&format!("error: {reason}")) => {}
            other => panic!("{}: {other:?}", file.display()),
        }
    }
}

#[test]
fn labels() {
    run(CHECK, include_str!("rules/labels.txt"));
}

#[test]
fn types() {
    run(CHECK, include_str!("rules/types.txt"));
}

#[test]
fn results_and_nonces() {
    run(CHECK, include_str!("rules/results.txt"));
}

#[test]
fn what_is_assumed_of_a_type_was_demanded() {
    run(CHECK, include_str!("rules/agreement.txt"));
}

#[test]
fn no_declaration_rests_on_itself() {
    run(CHECK, include_str!("rules/cycles.txt"));
}

#[test]
fn short_values_collide() {
    run(CHECK, include_str!("rules/short.txt"));
}

#[test]
fn proofs() {
    run(CHECK, include_str!("rules/proofs.txt"));
}

#[test]
fn encryption_and_authentication() {
    run(CHECK, include_str!("rules/crypto.txt"));
}

#[test]
fn key_derivation() {
    run(CHECK, include_str!("rules/kdf.txt"));
}

#[test]
fn numbers_and_wire_formats() {
    run(CHECK, include_str!("rules/wire.txt"));
}

#[test]
fn expansion() {
    run(CHECK, include_str!("rules/expand.txt"));
}

#[test]
fn derived_names() {
    run(CHECK, include_str!("rules/derived.txt"));
}

#[test]
fn erased_indices() {
    run(BUILD, include_str!("rules/instances.txt"));
}

#[test]
fn what_the_specification_reveals() {
    run(CHECK, include_str!("rules/specification.txt"));
}
