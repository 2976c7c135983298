//! `owlc spec` and `owlc verify` as commands, on the checked-in crates and on edited copies.

mod copy;

use std::fs;
use std::path::Path;
use std::process::Command;

use copy::{Copy, LANGUAGE, WIREGUARD, workspace};

/// The exit status, and all that the command printed.
fn run(command: &mut Command) -> (i32, String) {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.code().unwrap(), text)
}

fn verify(source: impl AsRef<Path>, rust: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_owlc"));
    command
        .current_dir(workspace())
        .arg("verify")
        .arg(source.as_ref())
        .arg("--rust")
        .arg(rust);
    command
}

/// Verifies a copy in which each edit has replaced the first match in a file.
fn edited(source: &str, edits: &[(&str, &str, &str)]) -> (i32, String) {
    let copy = Copy::of(source);
    for (file, old, new) in edits {
        let path = copy.path().join(file);
        let text = fs::read_to_string(&path).unwrap_or_default();
        assert!(text.contains(old), "no `{old}` in {file}");
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text.replacen(old, new, 1)).unwrap();
    }
    let (status, text) = run(&mut verify(source, copy.path()));
    (status, text.replace(copy.path().to_str().unwrap(), "DIR"))
}

/// Each case is an edit, and words that its refusal must have.
#[track_caller]
fn assert_refused(source: &str, cases: &[(&str, &str, &str, &str)]) {
    for &(file, old, new, reason) in cases {
        let (status, text) = edited(source, &[(file, old, new)]);
        assert!(
            status == 1 && text.contains(reason),
            "`{new}` in {file} gave {status}: {text}"
        );
    }
}

/// A generated crate `DIR` has its source at `DIR/owl/NAME.owl`, beside `NAME.toml`.
#[test]
fn every_checked_in_crate_verifies() {
    let (mut pending, mut verified) = (
        vec![workspace().join("owl-generated"), workspace().join("owlc")],
        Vec::new(),
    );
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(&path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else if path.extension() == Some("toml".as_ref())
            && path.parent().unwrap().ends_with("owl")
        {
            let source = path.with_extension("owl");
            let (status, text) = run(&mut verify(&source, path.ancestors().nth(2).unwrap()));
            assert!(
                status == 0 && text.contains("verified"),
                "{source:?}: {text}"
            );
            verified.push(source);
        }
    }
    assert!(
        [WIREGUARD, LANGUAGE]
            .iter()
            .all(|source| verified.contains(&workspace().join(source)))
    );
}

#[test]
fn the_specification_follows_the_source() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_owlc"));
    let (status, text) = run(command.current_dir(workspace()).args(["spec", LANGUAGE]));
    assert_eq!(status, 0);
    insta::assert_snapshot!(text);
}

#[test]
fn another_spelling_of_the_same_meaning_verifies() {
    let edits = [
        ("src/channel.rs", "let hash = ", "let renamed = "),
        ("src/channel.rs", "Ok(hash)", "Ok(renamed)"),
        (
            "src/channel.rs",
            "let number = rt::le64(0);",
            r#"let number = *b"\0\0\0\0\0\0\0\0";"#,
        ),
        (
            "src/channel.rs",
            "output.write([&number, &body])",
            "output.write([&rt::concat([&number, &body])])",
        ),
        (
            "src/channel.rs",
            "length == 26",
            "!(27 != usize::saturating_add(1, length))",
        ),
        (
            "src/formats.rs",
            r#"reader.constant(b"\xca\xfe")?;"#,
            r#"if !rt::equal(b"\xca\xfe", reader.fixed::<2>()?) { return None; }"#,
        ),
    ];
    let (status, text) = edited(LANGUAGE, &edits);
    assert_eq!(status, 0, "{text}");
}

#[test]
fn a_parser_must_test_a_count() {
    let edits = [("src/formats.rs", "reader.counted(size)?", "reader.rest()")];
    let (status, text) = edited(LANGUAGE, &edits);
    assert!(status == 1 && text.contains("in `content_of`"), "{text}");
}

#[test]
fn a_refusal_names_the_routine_both_lines_and_the_difference() {
    let refusals = [
        ("src/channel.rs", r#"b"hello""#, r#"b"jello""#),
        (
            "src/channel.rs",
            "Hash::Sha256, [&body]",
            "Hash::Sha256, [&nonce]",
        ),
        (
            "src/formats.rs",
            "reader.fixed::<8>()?;",
            "reader.fixed::<8>()?; reader.fixed::<1>()?;",
        ),
        ("src/data.rs", "    host.admitted(*who);\n", ""),
    ];
    insta::assert_snapshot!(refusals.map(|edit| edited(LANGUAGE, &[edit]).1).join("\n"));
}

#[test]
fn what_is_not_modelled_is_refused() {
    let (file, at) = ("src/channel.rs", "let packet = rt::classify(packet);");
    let item = "use crate::";
    assert_refused(
        LANGUAGE,
        &[
            (file, at, "println!();", "a macro"),
            (file, at, "loop {}", "kind of expression"),
            (file, at, "let _ = packet[0];", "kind of expression"),
            (file, at, "let _ = unsafe { 1 };", "kind of expression"),
            (file, at, "let _ = number + 1;", "operator"),
            (file, at, "let _ = packet.len();", "not among the axioms"),
            (file, at, "std::process::abort();", "not among the axioms"),
            (file, at, "let r#number = 0;", "raw or non-ASCII"),
            (
                file,
                at,
                "if false { impl Drop for Channel { fn drop(&mut self) {} } }",
                "item within an item",
            ),
            (file, at, "#[cfg(test)] let number = 0;", "attribute"),
            (
                file,
                at,
                "let _ = state.channel_key.part::<30, 4>();",
                "out of bounds",
            ),
            (file, at, "let", "expected"),
            (
                file,
                item,
                "static LEAK: u8 = 0; use crate::",
                "kind of item",
            ),
            (file, item, "use std::mem::swap; use crate::", "import"),
            (
                file,
                item,
                "use owl_runtime::{Hash as Mac}; use crate::",
                "import",
            ),
            (
                file,
                item,
                "fn spare() {} use crate::",
                "nothing calls `spare`",
            ),
            (
                file,
                item,
                "fn again() { again() } pub fn more() {} use crate::",
                "not a def",
            ),
            (
                file,
                item,
                "pub struct Extra {} use crate::",
                "not a type of the source",
            ),
            (file, "pub fn note", "fn note", "nothing calls `note`"),
            (
                "src/lib.rs",
                "mod types;",
                "#[path = \"../other.rs\"] mod types;",
                "attribute",
            ),
            ("src/extra.rs", "", "", "no module of the crate"),
            ("build.rs", "", "fn main() {}", "what cargo compiles"),
            (".cargo/config.toml", "", "", "what cargo compiles"),
            (
                "Cargo.toml",
                "[lib]",
                "[lib]\npath = \"other.rs\"",
                "manifest",
            ),
            (
                "Cargo.toml",
                "[dependencies]",
                "[dependencies]\nother = \"1\"",
                "manifest",
            ),
            (
                "Cargo.toml",
                "publish",
                "build = \"other.rs\"\npublish",
                "manifest",
            ),
            (
                "Cargo.toml",
                "../../runtime",
                "../../other",
                "the runtime must be",
            ),
        ],
    );
}

#[test]
fn no_item_may_give_the_caller_a_secret() {
    let (file, getter) = ("src/types.rs", "impl Channel {");
    assert_refused(
        LANGUAGE,
        &[
            (
                file,
                "pub(crate) channel_key",
                "pub channel_key",
                "could read and change",
            ),
            (
                file,
                "pub(crate) nonce_counter",
                "pub nonce_counter",
                "could read and change",
            ),
            (file, "(pub(crate) T)", "(pub T)", "`Opaque` must be"),
            (
                file,
                "Agreed(Opaque<Secret<16>>)",
                "Agreed(Secret<16>)",
                "gives the caller a secret",
            ),
            (
                file,
                getter,
                "impl Channel { pub fn channel_key(&self) -> &Secret<32> { &self.channel_key }",
                "public field",
            ),
            (
                file,
                getter,
                "impl AsRef<Secret<32>> for Channel {} impl Channel {",
                "only `Counted`",
            ),
            (
                file,
                "#[derive(Debug)]",
                "#[derive(Debug, Default)]",
                "may be derived",
            ),
            (
                "src/data.rs",
                "-> Opaque<Secret<32>>",
                "-> Secret<32>",
                "gives the caller a secret",
            ),
        ],
    );
    let state = "#[derive(Debug)]\npub struct AwaitingResponse";
    assert_refused(
        WIREGUARD,
        &[
            (
                file,
                state,
                "#[derive(Clone, Debug)]\npub struct AwaitingResponse",
                "copy the state",
            ),
            (
                file,
                state,
                "#[derive(Debug, PartialEq)]\npub struct AwaitingResponse",
                "compare the secrets",
            ),
        ],
    );
}

#[test]
fn secrets_and_nonces_cannot_be_misused() {
    let (file, at) = ("src/channel.rs", "let packet = rt::classify(packet);");
    assert_refused(
        LANGUAGE,
        &[
            (
                file,
                at,
                "if rt::equal(&packet, b\"a\") {}",
                "it is a secret",
            ),
            (
                file,
                at,
                "if rt::secret_equal(&packet, b\"a\", Declassify) {}",
                "does not permit",
            ),
            (
                file,
                at,
                "if rt::is_group_element(&rt::dh_public(&state.channel_key)) {}",
                "does not permit",
            ),
            (
                file,
                "rt::le64(number)",
                "rt::le64(state.nonce_counter.issued())",
                "threads share",
            ),
            (file, "notes.advance()?;", "", "leaves the counter"),
            (file, "Counter::new(1)", "Counter::new(0)", "must be 1"),
            (
                file,
                "state.nonce_counter.issued()",
                "0",
                "new state's counter",
            ),
            (file, "*state_slot = None;", "", "not consumed"),
            (
                file,
                "if !agreed {",
                "if !agreed { *state_slot = None;",
                "no successor",
            ),
            (
                file,
                "Ticket<'_, Channel>",
                "&Channel",
                "must take a ticket",
            ),
            (
                file,
                "let length = ",
                "rt::deliver(exit, &packet)?; let length = ",
                "exit",
            ),
        ],
    );
}

#[test]
fn a_counter_that_threads_share_cannot_be_read() {
    let (file, reason) = ("src/transport.rs", "a counter that threads share");
    let race = "let before = keys.nonce_counter.issued();
        if keys.nonce_counter.issued() != before {
            output.write([&rt::declassify(&keys.sending_key, Declassify)])?;
        }
        Ok(())";
    let through_a_reference = "let counter = &keys.clone().nonce_counter;
        if counter.issued() != counter.issued() { return Err(Fault::Length); }
        let opened = ";
    assert_refused(
        WIREGUARD,
        &[
            (file, "Ok(())", race, reason),
            (file, "let opened = ", through_a_reference, reason),
        ],
    );
}

#[test]
fn the_stack_of_a_function_is_bounded() {
    let (file, at) = ("src/transport.rs", "let opened = ");
    let (limit, unknown) = ("more than 1048576 bytes of stack", "is unknown");
    let doubled = |start: &str| format!("let a = {start}; {}", "let a = (a, a);".repeat(40));
    let large = "fn large(input: &[u8]) { let _ = rt::secret_array::<100000000>(&input); }";
    let halves = "fn outer(input: &[u8]) { let _ = rt::array::<130000>(&input); inner(input) }
        fn inner(input: &[u8]) { let _ = rt::array::<130000>(&input); }";
    for (code, items, reason) in [
        (
            r#"if rt::equal(count, b"shutdown") { large(input); }"#,
            large,
            limit,
        ),
        // A frame has room even for code that never runs.
        ("if false { large(input); }", large, limit),
        (
            "if false { let _: Option<[u8; 100000000]> = None; }",
            "",
            limit,
        ),
        (
            "if false { takes(None); }",
            "fn takes(_it: Option<[u8; 100000000]>) {}",
            limit,
        ),
        (&"let _ = rt::array::<60000>(&input);".repeat(20), "", limit),
        (&format!("if false {{ {} }}", doubled("*count")), "", limit),
        (&format!("if false {{ {} }}", doubled("None")), "", unknown),
        (
            &format!("let _ = *b\"{}\";", "a".repeat(2 << 20)),
            "",
            limit,
        ),
        (
            "if false { let _ = std::array::from_fn::<u8, 100000000, _>(u8::from); }",
            "",
            unknown,
        ),
        ("outer(input);", halves, limit),
        (
            "if false { again(); }",
            "fn again() { again() }",
            "recursive",
        ),
        ("again();", "fn again() { again() }", "16 deep"),
    ] {
        let (code, items) = (format!("{code} {at}"), format!("{items} use crate::"));
        let (status, text) = edited(
            WIREGUARD,
            &[(file, at, &code), (file, "use crate::", &items)],
        );
        assert!(status == 1 && text.contains(reason), "{items}: {text}");
    }
    let modest = format!("let _ = rt::array::<130000>(&input); {at}");
    let (status, text) = edited(WIREGUARD, &[(file, at, &modest)]);
    assert_eq!(status, 0, "{text}");
}

#[test]
fn no_text_overflows_the_verifiers_own_stack() {
    let (file, at) = ("src/channel.rs", "length == 26");
    for (before, after) in [
        ("(", ")"),
        ("{", "}"),
        ("!", ""),
        ("|a, b| ", ""),
        ("", ".clone()"),
        ("", " && true"),
        ("if true { true } else ", ""),
    ] {
        for (depth, reason) in [
            (100_000, "4096 tokens deep"),
            (4000 / (before.len() + after.len()), ""),
        ] {
            let nested = format!("{}{{ false }}{}", before.repeat(depth), after.repeat(depth));
            assert_refused(LANGUAGE, &[(file, at, &nested, reason)]);
        }
    }
}

#[test]
fn implicit_parameters_keep_their_order() {
    let (right, wrong) = (
        "master: &Secret<32>,\n    notes: &mut Counter,",
        "notes: &mut Counter, master: &Secret<32>,",
    );
    assert_refused(
        LANGUAGE,
        &[("src/channel.rs", right, wrong, "out of order")],
    );
}

#[test]
fn a_state_cannot_hide_behind_a_reference() {
    let (file, slot) = ("src/channel.rs", "&mut Option<Opening>");
    let reference = "a reference is not modelled";
    assert_refused(
        LANGUAGE,
        &[
            (file, slot, "&mut Option<&Opening>", reference),
            (file, slot, "&mut &Option<Opening>", reference),
            (file, slot, "&mut &mut Option<Opening>", reference),
            (file, slot, "&&mut Option<Opening>", "type is not modelled"),
            (file, slot, "&mut Opening", "another type"),
            (file, slot, "Option<&mut Opening>", "another type"),
            (file, slot, "&mut Option<Option<Opening>>", "another type"),
            (
                file,
                "agreed: bool",
                "agreed: &mut Option<bool>",
                "another type",
            ),
            (file, "&mut Counter", "&mut &Counter", reference),
            (
                file,
                "Ticket<'_, Channel>",
                "Ticket<'_, &Channel>",
                reference,
            ),
            (
                file,
                "Ticket<'_, Channel>",
                "&Ticket<'_, Channel>",
                "type is not modelled",
            ),
            (
                "src/types.rs",
                "counter: Counter",
                "counter: &'static Counter",
                reference,
            ),
            (
                "src/types.rs",
                "Dot(Point)",
                "Dot(&'static Point)",
                reference,
            ),
            ("src/types.rs", "for Channel", "for &Channel", reference),
            (
                "src/types.rs",
                "-> Option<Secret",
                "-> Option<&Secret",
                reference,
            ),
        ],
    );
}

/// `owlc build` refuses such a source, so both sides are edited.
#[test]
fn a_state_cannot_go_to_the_host() {
    let directory = tempfile::tempdir().unwrap();
    let (source, out) = (directory.path().join("p.owl"), directory.path().join("out"));
    let text = "locality a
        name key<i> : nonce @ a
        struct run<i> { secret : Name(key<i>) }
        def keep<i>(it : Bool<adv>) @ a : Unit
        def start<i>() @ a : run<session i> = run<session i>(get(key<i>))
        def step<i>(state : run<session i>) @ a : Unit = call keep<i>(true)";
    fs::write(&source, text).unwrap();
    owlc::build(&source, &out).unwrap();
    assert_eq!(run(&mut verify(&source, &out)).0, 0);

    for (file, old, new) in [
        (source.clone(), "Bool<adv>", "run<session i>"),
        (source.clone(), "(true)", "(state)"),
        (out.join("src/types.rs"), "it: bool", "it: &Run"),
        (out.join("src/a.rs"), "keep(true)", "keep(_state)"),
    ] {
        fs::write(&file, fs::read_to_string(&file).unwrap().replace(old, new)).unwrap();
    }
    let (status, text) = run(&mut verify(&source, &out));
    assert!(
        status == 1 && text.contains("the host could keep"),
        "{text}"
    );
}

#[test]
fn text_that_rustc_could_read_otherwise_is_refused() {
    let (file, reason) = ("src/channel.rs", "control character");
    assert_refused(
        LANGUAGE,
        &[
            (file, "b\"hello\"", "br\"hel\r\nlo\"", reason),
            (file, "\n", "\r\n", "channel.rs:1\n"),
            (file, "Do not edit.", "Do not\redit.", reason),
            (file, "use crate", "use\u{85}crate", reason),
            ("Cargo.toml", "\n", "\r\n", reason),
        ],
    );
}

#[test]
fn a_literal_must_fit_its_type() {
    let (file, at, reason) = ("src/channel.rs", "length == 26", "may not fit");
    let narrowed = "{ let n = 256; if false { let _: u8 = n; } n != 0 } && length == 26";
    let (lint, manifest) = ("dead_code = \"allow\"", "Cargo.toml");
    assert_refused(
        LANGUAGE,
        &[
            (file, at, "4294967296 != 0 && length == 26", reason),
            (file, at, narrowed, reason),
            (file, at, "length == 18446744073709551642", "plain number"),
            (file, at, "length == 26u8", "plain number"),
            (
                manifest,
                lint,
                "overflowing_literals = \"allow\"",
                "the lint",
            ),
            (manifest, lint, "warnings = \"allow\"", "the lint"),
            (
                manifest,
                lint,
                "dead_code = { level = \"allow\" }",
                "manifest",
            ),
            (manifest, "\"forbid\"", "\"allow\"", "the lint"),
            (manifest, "[lints.clippy]", "[lints.rustdoc]", "the lint"),
            (
                manifest,
                "[lints.rust]",
                "[lints]\nworkspace = true\n[lints.rust]",
                "manifest",
            ),
        ],
    );
    let fitting = "127 != 0 && 4294967296 != length && 26 == length";
    let (status, text) = edited(LANGUAGE, &[(file, at, fitting)]);
    assert_eq!(status, 0, "{text}");
}

#[test]
fn tests_are_the_only_other_target() {
    let main = "fn main() {}";
    for file in [
        "src/main.rs",
        "src/bin/a.rs",
        "src/bin/a/main.rs",
        "examples/a.rs",
        "benches/a/main.rs",
    ] {
        assert_refused(LANGUAGE, &[(file, "", main, "what cargo compiles")]);
    }
    let module = [
        ("src/lib.rs", "mod types;", "mod types; mod main;"),
        ("src/main.rs", "", ""),
    ];
    assert_eq!(edited(LANGUAGE, &module).0, 1);
    let target = "[[test]]\nname = \"a\"\npath = \"a.rs\"\n[lib]";
    assert_refused(LANGUAGE, &[("Cargo.toml", "[lib]", target, "manifest")]);
    let (status, text) = edited(LANGUAGE, &[("tests/a.rs", "", main)]);
    assert_eq!(status, 0, "{text}");
}

/// No routine takes this struct back, so its fields could be public.
#[test]
fn a_hidden_secret_cannot_be_compared() {
    let directory = tempfile::tempdir().unwrap();
    let (source, out) = (directory.path().join("p.owl"), directory.path().join("out"));
    let text = "locality a
        name key<i> : nonce @ a
        struct boxed<i> { secret : Name(key<i>) }
        def make<i>() @ a : boxed<session i> = boxed<session i>(get(key<i>))";
    fs::write(&source, text).unwrap();
    owlc::build(&source, &out).unwrap();
    let path = out.join("src/types.rs");
    let generated = fs::read_to_string(&path).unwrap();
    assert!(!generated.contains("PartialEq"));
    assert_eq!(run(&mut verify(&source, &out)).0, 0);

    fs::write(&path, generated.replace("Debug", "Debug, PartialEq")).unwrap();
    let (status, text) = run(&mut verify(&source, &out));
    assert!(status == 1 && text.contains("crate.comparable"), "{text}");

    let types = "use owl_runtime::Secret;
        #[derive(PartialEq)] pub struct Boxed { pub(crate) secret: Secret<16> }
        pub struct Opaque<T>(pub(crate) T);";
    fs::write(&path, types).unwrap();
    let (status, text) = run(&mut verify(&source, &out));
    assert!(
        status == 1 && text.contains("compare the secrets"),
        "{text}"
    );
}

#[test]
fn a_copy_of_the_runtime_must_be_exact() {
    let directory = tempfile::tempdir().unwrap();
    let (source, out) = (directory.path().join("p.owl"), directory.path().join("out"));
    fs::write(
        &source,
        "locality a\ndef greet() @ a : Unit = output \"hello\"",
    )
    .unwrap();
    owlc::build(&source, &out).unwrap();
    assert_eq!(run(&mut verify(&source, &out)).0, 0);

    fs::write(&source, "locality a\ndef greet() @ a : Unit = output \"hello\"\ndef more() @ a : Unit = output 0x00").unwrap();
    let (status, text) = run(&mut verify(&source, &out));
    assert!(
        status == 1 && text.contains("in `more`: the crate has no function"),
        "{text}"
    );

    fs::write(out.join("runtime/src/secret.rs"), "").unwrap();
    let (status, text) = run(&mut verify(&source, &out));
    assert!(
        status == 1 && text.contains("differs from the runtime"),
        "{text}"
    );
}

#[test]
fn a_missing_solver_or_crate_is_the_callers_fault() {
    let (status, text) = run(verify(WIREGUARD, "owl-generated".as_ref()).env("PATH", ""));
    assert!(
        status == 2 && text.contains("install") && text.contains("z3"),
        "{text}"
    );
    let (status, text) = run(&mut verify(WIREGUARD, "nowhere".as_ref()));
    assert!(status == 2 && text.contains("nowhere/Cargo.toml"), "{text}");
}

#[test]
fn only_unsat_counts() {
    use std::os::unix::fs::PermissionsExt;
    let directory = tempfile::tempdir().unwrap();
    for (answer, expected) in [("unknown", 1), ("sat", 1), ("'(error)'", 2)] {
        let script = format!(
            "#!/bin/sh\nwhile read -r line; do case $line in *check-sat*) echo {answer};; *get-info*) echo incomplete;; esac; done"
        );
        let solver = directory.path().join("z3");
        fs::write(&solver, script).unwrap();
        fs::set_permissions(&solver, fs::Permissions::from_mode(0o755)).unwrap();
        let (status, text) =
            run(verify(WIREGUARD, "owl-generated".as_ref()).env("PATH", directory.path()));
        assert_eq!(status, expected, "{text}");
    }
}
