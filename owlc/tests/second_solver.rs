//! cvc5 proves again all that Z3 proves for `owlc check`, so that the WireGuard proof
//! does not rest on one solver. A stand-in for `z3` records each conversation with the real one.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// The limit counts cvc5's own steps, so a verdict does not depend on the machine's speed. The
/// last two make it use the axioms as Z3 does, by their patterns, and so give up quickly on a false goal.
const OPTIONS: [&str; 5] = [
    "--lang=smt2",
    "--incremental",
    "--rlimit-per=1000000",
    "--no-cegqi",
    "--user-pat=strict",
];

/// Checks `file` with the shell command `solver` as Z3. Gives cvc5's answer to each
/// question that this solver answered with `unsat`.
fn second_opinions(file: &Path, solver: &str) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let stand_in = directory.path().join("z3");
    let script =
        format!("#!/bin/sh\nPATH=${{PATH#*:}}\ntee $$.asked | {solver} | tee $$.answered\n");
    fs::write(&stand_in, script).unwrap();
    fs::set_permissions(&stand_in, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!(
        "{}:{}",
        directory.path().display(),
        env::var("PATH").unwrap()
    );
    // The recorders inherit standard error, so this also waits until they have written everything.
    let check = Command::new(env!("CARGO_BIN_EXE_owlc"))
        .arg("check")
        .arg(file)
        .current_dir(&directory)
        .env("PATH", path)
        .output()
        .unwrap();
    assert!(
        check.status.success(),
        "{}",
        String::from_utf8_lossy(&check.stderr)
    );

    let files = fs::read_dir(&directory)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    // A solver that was never asked may be stopped before it has a record.
    let is_record = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "answered") && path.metadata().unwrap().len() > 0
    };
    let (mut questions, mut opinions) = (0, Vec::new());
    for answered in files.filter(is_record) {
        let asked = answered.with_extension("asked");
        let answers = fs::read_to_string(answered).unwrap();
        let proved: Vec<_> = (answers.lines())
            .filter(|line| !line.starts_with("(:reason-unknown"))
            .map(|line| line == "unsat")
            .collect();
        questions += proved.len();
        fs::write(
            &asked,
            for_cvc5(&fs::read_to_string(&asked).unwrap(), &proved),
        )
        .unwrap();
        let output = Command::new("cvc5")
            .args(OPTIONS)
            .arg(&asked)
            .output()
            .expect("cvc5 is missing: run `make setup`");
        let said = String::from_utf8(output.stdout).unwrap();
        assert!(
            output.status.success(),
            "{said}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        assert_eq!(
            said.lines().count(),
            proved.iter().filter(|&&it| it).count(),
            "{said}"
        );
        opinions.extend(said.lines().map(str::to_owned));
    }
    let report = String::from_utf8(check.stdout).unwrap();
    assert!(
        report.contains(&format!("solver questions: {questions}\n")),
        "not all of {questions} were recorded:\n{report}"
    );
    opinions
}

/// The same declarations and assertions without Z3's options, and with only the questions that were `proved`.
fn for_cvc5(script: &str, proved: &[bool]) -> String {
    let mut proved = proved.iter();
    let lines = script.lines().filter(|&line| match line {
        "(check-sat)" => *proved.next().unwrap(),
        "(set-option :global-declarations true)" => true,
        _ => !line.starts_with("(set-option") && !line.starts_with("(get-info"),
    });
    lines.flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn cvc5_proves_the_wireguard_goals() {
    let model = Path::new(env!("CARGO_MANIFEST_DIR")).join("../owl-generated/owl/wireguard.owl");
    let opinions = second_opinions(&model, "z3 \"$@\"");
    assert!(opinions.len() > 100, "{opinions:?}");
    assert!(opinions.iter().all(|it| it == "unsat"), "{opinions:?}");
}

#[test]
fn a_goal_that_z3_proves_wrongly_is_caught() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("leak.owl");
    let program = "locality a\nname s : nonce @ a\ndef f(x : Data<adv> |1|) @ a : Unit = assert (x != 0x01)\n";
    fs::write(&file, program).unwrap();
    // It is right that the signature does not contradict itself, and wrong about the assertion.
    let faulty = "while read -r line; do case $line in \
        *'rlimit 50000000'*) answer=unsat;; *'rlimit 1000000)'*) answer=sat;; \
        '(check-sat)') echo $answer;; esac; done";
    let opinions = second_opinions(&file, faulty);
    assert_eq!(opinions.len(), 1);
    assert_ne!(opinions[0], "unsat");
}
