//! What an author can count on: nothing is silently ignored, `check` and `build` agree, and a
//! run shows each fault at its own line.

use std::fs;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

/// Whether the command succeeds, and all that it prints. The source starts at the second line.
fn owlc(directory: &Path, arguments: &str, source: &str, settings: &str) -> (bool, String) {
    fs::write(directory.join("p.owl"), format!("locality a\n{source}\n")).unwrap();
    fs::write(directory.join("p.toml"), settings).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_owlc"));
    let output = command
        .current_dir(directory)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), text)
}

#[track_caller]
fn expect(arguments: &str, source: &str, settings: &str, succeeds: bool, mentions: &[&str]) {
    let (success, text) = owlc(TempDir::new().unwrap().path(), arguments, source, settings);
    assert_eq!(success, succeeds, "{text}");
    for mention in mentions {
        assert!(text.contains(mention), "no `{mention}` in:\n{text}");
    }
}

const BUILD: &str = "build p.owl --out out";
const CHECK: &str = "check p.owl";
const PROVE: &str = "prove p.owl --out out";
const GREETER: &str = "def f() @ a : Unit = output 0x00";

#[test]
fn an_escape_is_one_byte() {
    let source = r#"def f() @ a : Unit = assert ("\x00a\n\\\"" == 0x00610a5c22)"#;
    expect(CHECK, source, "", true, &[]);
    let source = r#"def f() @ a : Unit = output "\q""#;
    expect(BUILD, source, "", false, &["unknown escape"]);
}

#[test]
fn settings_are_obeyed_or_refused() {
    expect(BUILD, GREETER, "lengths.enckey = 16", false, &["it has 32"]);
    let aes = "algorithms.cipher = 'aes128gcm'\nlengths.enckey = 16";
    expect(BUILD, GREETER, aes, true, &[]);
    let source = "name k : enckey Data<adv> @ a\ndef f() @ a : Data<adv> = aenc(get(k), 0x)";
    expect(BUILD, source, aes, false, &["the default `cipher`"]);
}

#[test]
fn what_has_no_effect_gets_a_warning() {
    for command in [BUILD, CHECK] {
        expect(
            command,
            GREETER,
            "functions.g = 'hmac'",
            true,
            &["binds `g`"],
        );
        let source = "def f() @ a : Unit = debug \"here\"; output 0x00";
        expect(command, source, "", true, &["passes over this"]);
    }
}

/// Requires success with just these warnings, in order.
#[track_caller]
fn expect_warnings(arguments: &str, source: &str, settings: &str, warnings: &[&str]) {
    let (success, text) = owlc(TempDir::new().unwrap().path(), arguments, source, settings);
    let found: Vec<_> = text
        .lines()
        .filter(|it| it.starts_with("warning"))
        .collect();
    assert!(success && found.len() == warnings.len(), "{source}\n{text}");
    for (line, warning) in found.iter().zip(warnings) {
        assert!(line.contains(warning), "no `{warning}` in:\n{text}");
    }
}

#[test]
fn a_setting_gets_a_warning_unless_something_uses_it() {
    let mac = "def f(k : Data<adv>) @ a : Data<adv> = mac(k, 0x)";
    for (settings, warning, user) in [
        ("lengths.nonce = 32", "no `|nonce|`", "name n : nonce @ a"),
        (
            "lengths.own = 32",
            "no `|own|`",
            "type t = Data<adv> | |own| |",
        ),
        (
            "algorithms.cipher = 'aes128gcm'",
            "sets `cipher`",
            "name k : enckey Unit @ a",
        ),
        ("algorithms.mac = 'blake2s-128'", "sets `mac`", mac),
        ("algorithms.hash = 'sha256'", "sets `hash`", mac),
        (
            "algorithms.hash = 'blake2s'",
            "sets `hash`",
            "def f() @ a : Data<adv> = crh(0x)",
        ),
        (
            "algorithms.counter = 'be96'",
            "sets `counter`",
            "type t = Data<adv> | |counter| |",
        ),
    ] {
        expect_warnings(CHECK, GREETER, settings, &[warning]);
        expect_warnings(CHECK, user, settings, &[]);
    }
    let settings = "algorithms = { mac = 'blake2s-128', hash = 'blake2s' }";
    expect_warnings(BUILD, mac, settings, &["sets `hash`"]);
}

#[test]
fn settings_beside_an_included_file_get_a_warning() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("part.owl"), GREETER).unwrap();
    for has_settings in [false, true] {
        if has_settings {
            fs::write(directory.path().join("part.toml"), "").unwrap();
        }
        let (success, text) = owlc(directory.path(), CHECK, "include \"part.owl\"", "");
        let warns = text.contains("warning: part.toml: the settings beside an included file");
        assert!(success && warns == has_settings, "{text}");
    }
}

#[test]
fn a_hint_that_picks_no_row_gets_a_warning() {
    let names = "name k : expandkey {info. True -> public nonce, False -> public mackey Unit} @ a\n\
        name x : DH @ a\nname y : DH @ a\nodh d : x, y -> {salt info. False -> public nonce}";
    for (call, warnings) in [
        ("kdf_expand<0; nonce; 0>(get(k), 0x)", &[][..]),
        ("kdf_expand<0, 7; nonce; 0>(get(k), 0x)", &["the hint `7`"]),
        ("kdf_expand<0, 1; nonce; 0>(get(k), 0x)", &["the hint `1`"]),
        ("kdf_expand<0; nonce; 0>(0x00, 0x)", &["the hint `0`"]),
        ("kdf<; odh d[0]; nonce; 0>(0x, 0x, 0x)", &[]),
        (
            "kdf<; odh d[1]; nonce; 0>(0x, 0x, 0x)",
            &["the hint `odh d[1]`"],
        ),
    ] {
        let source = format!("{names}\ndef f() @ a : Data<adv> = {call}");
        for command in [CHECK, PROVE] {
            expect_warnings(command, &source, "", warnings);
        }
    }
}

#[test]
fn a_piece_of_the_right_length_but_another_kind_gets_a_warning() {
    let source = "type t = SecName(KDF<mackey; 0; enckey Unit>(0x, 0x, 0x))";
    expect_warnings(CHECK, source, "", &["another kind than its name type"]);
}

#[test]
fn an_operator_that_always_halts_gets_a_warning() {
    let masks = "algorithms.mac = 'aes128'";
    for (settings, within, beyond, warning) in [
        (
            "",
            "from_be(x ++ x)",
            "from_be(x ++ x ++ 0x00)",
            "at least 9 bytes",
        ),
        (
            "",
            "from_le(x ++ y)",
            "from_le(zeros(9) ++ y)",
            "at least 9 bytes",
        ),
        ("", "from_varint(x)", "from_varint(k)", "at least 16 bytes"),
        ("", "to_be(255, 1)", "to_be(256, 1)", "256 does not fit"),
        (
            "",
            "to_le(65535, 2)",
            "to_le(65535 + 1, 2)",
            "65536 does not fit",
        ),
        (
            "",
            "to_varint(2147483648 * 2147483647)",
            "to_varint(2147483648 * 2147483648)",
            "a varint",
        ),
        ("", "slice(x, 2, 2)", "slice(x, 2, 3)", "needs at least 5"),
        (
            "",
            "slice(x, length(y), 4)",
            "slice(x, 5, length(y))",
            "needs at least 5",
        ),
        ("", "zeros(65536)", "zeros(65537)", "65537 zeros"),
        (
            masks,
            "mac(k, k)",
            "mac(k, 0x01)",
            "where 16 are needed, so the routine halts",
        ),
        (
            masks,
            "mac(y, y)",
            "mac(x, k)",
            "4 bytes where 16 are needed",
        ),
        (
            masks,
            "mac_vrfy(k, k, y)",
            "mac_vrfy(k, x, y)",
            "so no tag verifies",
        ),
    ] {
        for (value, warnings) in [(within, &[][..]), (beyond, &[warning])] {
            let source = format!(
                "def f(x : Data<adv> |4|, k : Data<adv> |16|, y : Data<adv>) @ a : Unit = let v = {value} in output y"
            );
            expect_warnings(BUILD, &source, settings, warnings);
        }
    }
}

#[test]
fn check_says_what_build_refuses() {
    let source = "def f(m : Data<adv>) @ a : Unit = output length(m) ++ m";
    expect(CHECK, source, "", true, &["cannot be built"]);
    let clash = "def aB() @ a : Unit = output 0x00\ndef a_b() @ a : Unit = output 0x01";
    expect(
        CHECK,
        clash,
        "",
        true,
        &["`build` will refuse", "both become"],
    );
    expect(BUILD, source, "", false, &["`to_be`"]);
}

#[test]
fn what_always_fails_gets_a_warning() {
    for nonce in ["0x", "zeros(16)"] {
        let source = format!(
            "counter c @ a\nname k : st_aead Data<adv> aad h. True nonce c @ a\n\
             def f(m : Data<adv>) @ a : Unit = let x = st_aead_dec(get(k), m, 0x, {nonce}) in output m"
        );
        expect(BUILD, &source, "", true, &["and a counter has 8"]);
    }
    let swapped = "struct m { n : Data<adv> |8|, body : Data<adv> }\nname k : enckey Data<adv> @ a\n\
        def f(n : Data<adv> |8|, x : Data<adv>) @ a : Unit = let c = aenc(get(k), x) in output m(c, n)";
    expect(BUILD, swapped, "", true, &["where 8 are needed"]);
}

#[test]
fn a_decryption_key_of_one_session_is_sampled() {
    let source = "name k<i> : pkekey Data<adv> @ a\ndef f<i>() @ a : Unit =\n\
        output get_encpk(k<i>); input c in case pkdec(get(k<i>), c) { | Some m => output 0x01 | None => () }";
    let directory = TempDir::new().unwrap();
    let (success, text) = owlc(directory.path(), PROVE, source, "");
    assert!(success, "{text}");
    let rust = fs::read_to_string(directory.path().join("out/src/a.rs")).unwrap();
    assert!(
        rust.contains("rt::sample") && !rust.contains("k: &Secret"),
        "{rust}"
    );
}

#[test]
fn each_fault_is_shown_at_its_own_line() {
    let of_syntax = [
        "def f() @ a : Unit = let x = 0x00; output x",
        "def g() @ a : Unit = if true then output 0x00",
        "def h(x : Data<adv>) @ a : Unit = if x == x then () else ()",
    ];
    let mentions = [
        "p.owl:2:",
        "has no `in`",
        "p.owl:3:",
        "has no `else`",
        "p.owl:4:",
        "`eq(a, b)`",
    ];
    expect(BUILD, &of_syntax.join("\n"), "", false, &mentions);
    let of_names = "def f() @ a : Option Unit = None\ndef g() @ a : Unit = output y";
    expect(
        BUILD,
        of_names,
        "",
        false,
        &["p.owl:2:", "`None()`", "p.owl:3:"],
    );
    let of_types =
        "name k : nonce @ a\ndef f() @ a : Unit = output get(k)\ndef g() @ a : Data<adv> = get(k)";
    expect(CHECK, of_types, "", false, &["p.owl:3:", "p.owl:4:"]);
}

#[test]
fn a_comma_may_trail_and_a_call_may_come_first() {
    let source = "struct m { x : Data<adv> |1|, }\n\
        def f() @ a : Unit = let x = call g(0x01) in output m(x)\n\
        def g(y : Data<adv> |1|) @ a : Data<adv> |1| = y";
    expect(PROVE, source, "", true, &["verified"]);
    let circle = "def f() @ a : Unit = call g()\ndef g() @ a : Unit = call f()";
    expect(BUILD, circle, "", false, &["no recursion"]);
}

#[test]
fn two_crates_with_default_settings_share_a_workspace() {
    let directory = TempDir::new().unwrap();
    let root = directory.path();
    let manifest = "[workspace]\nresolver = '3'\nmembers = ['one', 'two']";
    fs::write(root.join("Cargo.toml"), manifest).unwrap();
    for name in ["one", "two"] {
        fs::write(
            root.join(format!("{name}.owl")),
            format!("locality a\n{GREETER}"),
        )
        .unwrap();
        let (success, text) = owlc(root, &format!("build {name}.owl --out {name}"), "", "");
        assert!(success, "{text}");
    }
    let lock = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("Cargo.lock");
    fs::copy(lock, root.join("Cargo.lock")).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    let output = cargo
        .current_dir(root)
        .args(["tree", "--depth=1"])
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

#[test]
fn the_language_page_has_every_keyword_and_built_in() {
    let page = include_str!("../../docs/owl-language.md");
    let is_word = |it: char| it.is_ascii_alphanumeric() || it == '_';
    let listed: Vec<&str> = page.split(|it| !is_word(it)).collect();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let files = fs::read_dir(source.join("syntax"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let mut missing = Vec::new();
    for file in files.chain([source.join("resolve/built_in.rs")]) {
        let text = fs::read_to_string(&file).unwrap();
        let starts: &[&str] = if file.ends_with("built_in.rs") {
            &["(\""]
        } else {
            &[
                "eat(\"",
                "eat_before(\"",
                "expect(\"",
                "optional(\"",
                "after(\"",
            ]
        };
        for after in starts.iter().flat_map(|start| text.split(start).skip(1)) {
            let word = after.split('"').next().unwrap();
            if word.chars().all(is_word) && !listed.contains(&word) {
                missing.push(word.to_owned());
            }
        }
    }
    assert!(missing.is_empty(), "{missing:?}");
}
