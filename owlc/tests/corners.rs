//! Odd but correct programs, whose Rust `verify` must accept from `build`.

use std::fs;

use tempfile::TempDir;

const DECLARATIONS: &str = "locality a
    counter c @ a
    name key : st_aead Data<adv> aad h. true nonce c @ a
    struct note { text : Data<adv> }
    struct pair { left : Data<adv> |2|, right : Data<adv> }
    struct framed { nothing : Data<adv> |0|, rest : Data<adv> }";

/// The directory of the proved crate.
#[track_caller]
fn proved(routine: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    let file = directory.path().join("p.owl");
    fs::write(&file, format!("{DECLARATIONS}\n{routine}")).unwrap();
    fs::write(file.with_extension("toml"), "crate.runtime = 'elsewhere'").unwrap();
    if let Err(error) = owlc::prove(&file, directory.path(), &|_| ()) {
        panic!("{routine}\n{error}");
    }
    directory
}

#[test]
fn bytes_that_are_always_empty_equal_the_empty_literal() {
    for body in [
        "output xor(0x, 0x0000)",
        "input y in output crh(xor(y, 0x))",
        "output empty",
        "input y in parse y as framed(l, _) in output l otherwise ()",
        "case st_aead_dec(get(key), tag, 0x, 0x00) { | Some z => output z | None => () }",
    ] {
        proved(&format!(
            "def f(empty : Data<adv> |0|, tag : Data<adv> |16|) @ a : Unit = {body}"
        ));
    }
}

#[test]
fn a_struct_that_is_built_aside_and_passed_through_is_sealed() {
    let directory = proved("def f(given : note) @ a : note = output note(0x01); given");
    let types = fs::read_to_string(directory.path().join("src/types.rs")).unwrap();
    assert!(types.contains("pub(crate) text"), "{types}");
}

#[test]
fn a_parser_that_only_dropped_code_calls_is_left_out() {
    let directory = proved(
        "def f(y : Data<adv>) @ a : Unit =
            let _ : Data<adv> = parse y as pair(_, _) in 0x01 otherwise 0x02 in output y",
    );
    assert!(!directory.path().join("src/formats.rs").exists());
}
