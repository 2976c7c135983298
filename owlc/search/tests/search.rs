//! A seeded sample of the search, and planted faults that each of its oracles must catch.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

const SEARCH: &str = env!("CARGO_BIN_EXE_owl-search");

fn owlc() -> PathBuf {
    let owlc = Path::new(SEARCH).with_file_name("owlc");
    assert!(
        owlc.exists(),
        "test owlc in the same command, or run `cargo build -p owlc` first"
    );
    owlc
}

/// The exit status and all that the search printed.
fn search(command: &mut Command) -> (Option<i32>, String) {
    let output = command.output().unwrap();
    (
        output.status.code(),
        String::from_utf8([output.stdout, output.stderr].concat()).unwrap(),
    )
}

fn count(report: &str, title: &str) -> usize {
    let line = report
        .lines()
        .find_map(|line| line.strip_prefix(title)?.strip_prefix(": "));
    line.unwrap_or_else(|| panic!("no `{title}` in {report}"))
        .parse()
        .unwrap()
}

/// Examines `program` with a shell script for a compiler, and expects a finding of this kind.
fn assert_found(kind: &str, script: &str, program: &str, shrink: usize) -> String {
    let directory = tempfile::tempdir().unwrap();
    let (text, compiler) = (
        directory.path().join("script"),
        directory.path().join("owlc"),
    );
    let source = directory.path().join("program.owl");
    fs::write(&source, format!("{DECLARATIONS}{program}")).unwrap();
    fs::write(&text, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&text, fs::Permissions::from_mode(0o755)).unwrap();
    // A file that this process wrote may still be open in another test's child, and then cannot run.
    assert!(
        Command::new("cp")
            .args([&text, &compiler])
            .status()
            .unwrap()
            .success()
    );
    let mut command = Command::new(SEARCH);
    command
        .env("OWLC", owlc())
        .arg("--owlc")
        .args([compiler, source]);
    let (status, report) = search(command.arg(format!("--shrink={shrink}")));
    assert!(
        status == Some(1) && report.contains(&format!("// {kind}\n")),
        "{program}\n{report}"
    );
    report
}

const DECLARATIONS: &str = "locality a
name s : nonce @ a
name k : enckey Name(s) @ a
counter c @ a
counter d @ a
name sealer : st_aead Data<adv> aad h. True nonce c @ a
def sent(x : Ghost) @ a requires True : Unit = { () }
name tagger : mackey (m : Data<adv> {happened(sent(m))}) @ a
name root : kdf {other info. True -> strict (nonce) || public (nonce)} @ a
name left : DH @ a
name right : DH @ a
";

const ACCEPTS_ALL: &str = "echo 'assumptions: 0, trusted to reveal no secret: 0'";

#[test]
fn a_seeded_sample_finds_nothing() {
    let (status, report) = search(
        Command::new(SEARCH)
            .arg("--seeds=100")
            .arg("--owlc")
            .arg(owlc()),
    );
    assert_eq!(status, Some(0), "{report}");
    // A generator whose programs are all refused would find nothing either.
    assert!(count(&report, "of those accepted") >= 40, "{report}");
    assert!(count(&report, "checked that misbehave") >= 40, "{report}");
    assert!(count(&report, "compiled") >= 30, "{report}");
    assert!(count(&report, "calls that agree") >= 2000, "{report}");
}

#[test]
fn the_interpreter_catches_each_violation() {
    let planted = [
        ("Leak", "output crh(get(s))"),
        ("Leak", "input x in if eq(xor(get(s), x), 0x01) then { () } else { () }"),
        ("Leak", "input x in let y = aenc(x, get(s)) in output y"),
        ("Leak", "let y = kdf<0;;nonce || nonce;0>(get(root), 0x, 0x) in output y"),
        ("Leak", "output dh_combine(dhpk(get(left)), get(right))"),
        // Only a replay gets as far as this output.
        (
            "Leak",
            "let y = aenc(get(k), get(s)) in let _ = output y in input x in let m = adec(get(k), x) in
             case m { | Some z => { output z } | None => { () } }",
        ),
        // And only a forgery under the corrupt key as far as this assertion.
        (
            "Assertion",
            "input x in input t in let m = mac_vrfy(get(tagger), x, t) in
             case m { | Some z => { assert (happened(sent(z))) } | None => { () } }",
        ),
        ("Refinement", "input x in let y : (v : Data<adv> {v != 0x01}) = x in ()"),
        ("Refinement", "let t = mac(get(tagger), 0x) in ()"),
        (
            "NonceReuse",
            "let x = st_aead_enc<c>(get(sealer), 0x, 0x) in let y = st_aead_enc<d>(get(sealer), 0x, 0x) in ()",
        ),
        ("KeyCycle", "let y = aenc(get(loop), get(loop)) in ()"),
        ("Circular", "assert (aad(liar)[0x])"),
    ];
    for (violation, body) in planted {
        let program = format!(
            "name loop : enckey Ghost @ a
             name liar : st_aead Unit aad h. !(aad(liar)[h]) nonce c @ a
             def f() @ a requires True : Unit = {{ {body} }}"
        );
        assert_found(&format!("Accepts({violation})"), ACCEPTS_ALL, &program, 0);
    }
}

#[test]
fn a_key_from_the_start_of_a_row_is_no_leak() {
    let directory = tempfile::tempdir().unwrap();
    let source = directory.path().join("program.owl");
    let program =
        "name wide : kdf {other info. True -> strict (enckey Data<adv>) || strict (nonce)} @ a
        def f() @ a requires True : Unit = {
            let key = kdf<0;;enckey;0>(get(wide), 0x, 0x) in let y = aenc(key, 0x) in output y }";
    fs::write(&source, format!("locality a\n{program}")).unwrap();
    let (status, report) = search(Command::new(SEARCH).arg("--owlc").args([owlc(), source]));
    assert_eq!(status, Some(0), "{report}");
    assert_eq!(count(&report, "of those accepted"), 1, "{report}");
}

#[test]
fn a_finding_is_shrunk() {
    let program = "def f(x : Data<adv>) @ a requires True : Data<adv> = {
        input y in let z = aenc(get(k), get(s)) in let _ = output (y ++ xor(get(s), x)) in z }";
    let report = assert_found("Accepts(Leak)", ACCEPTS_ALL, program, 200);
    let smallest = "name s : nonce @ a\ndef f() @ a requires True : Unit = {\n    output get(s)\n}";
    assert!(report.contains(smallest), "{report}");
}

#[test]
fn a_crash_is_a_finding() {
    let script = format!("grep -q def \"$2\" && exit 101; {ACCEPTS_ALL}");
    assert_found("CheckCrashes", &script, "", 0);
}

#[test]
fn faults_in_the_rust_are_caught() {
    let seals = "def f(x : Data<adv>) @ a requires True : Unit = {
        let y = st_aead_enc<c>(get(sealer), x, 0x) in output (0x07 ++ y) }";
    let returns = "def f() @ a requires True : Name(s) = { get(s) }";
    let planted = [
        ("RustRepeatsNonce", seals, r"s/c.advance()?;//"),
        ("RustDiffers", seals, r"s/x07/x08/"),
        ("RustDoesNotCompile", seals, r"s/c.advance()/c.retreat()/"),
        (
            "RustShowsSecret",
            returns,
            r"s/-> Opaque<Secret<16>>/-> [u8; 16]/; s/Opaque(s.clone())/owl_runtime::declassify(s, owl_runtime::Declassify)/",
        ),
    ];
    for (kind, program, edit) in planted {
        let script = format!(
            "\"$OWLC\" \"$@\" || exit; [ \"$1\" = check ] || [ ! -e \"$4/src/a.rs\" ] || sed -i '{edit}' \"$4/src/a.rs\""
        );
        assert_found(kind, &script, program, 0);
    }
}
