//! Follows docs/owl-language.md as a newcomer would.

use std::fs;
use std::path::Path;
use std::process::Command;

const GUIDE: &str = include_str!("../../docs/owl-language.md");

/// The contents of the guide's code blocks in `language`, joined.
fn blocks(language: &str) -> String {
    let blocks = GUIDE.split("```").skip(1).step_by(2);
    blocks
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// The exit status, standard output and standard error.
fn owlc(directory: &Path, arguments: &str) -> (Option<i32>, String, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_owlc"))
        .current_dir(directory)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code(),
        text(output.stdout),
        text(output.stderr),
    )
}

#[test]
fn the_commands_do_what_the_guide_shows() {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("sensor.owl"), blocks("owl")).unwrap();
    fs::write(directory.path().join("sensor.toml"), blocks("toml")).unwrap();
    let session = blocks("console");
    let steps: Vec<_> = session.split("$ owlc ").skip(1).collect();
    assert_eq!(steps.len(), 2);
    for step in steps {
        let (arguments, shown) = step.split_once('\n').unwrap();
        let (status, output, errors) = owlc(directory.path(), arguments);
        assert_eq!(status, Some(0), "{arguments}: {errors}");
        assert!(output.starts_with(shown), "{arguments}: {output}");
    }
    for (module, function) in [("sensor", "send"), ("hub", "receive")] {
        let rust =
            fs::read_to_string(directory.path().join(format!("sensor/src/{module}.rs"))).unwrap();
        assert!(rust.contains(&format!("pub fn {function}(")));
    }
}

#[test]
fn the_mistakes_are_refused_as_the_guide_says() {
    let directory = tempfile::tempdir().unwrap();
    for (right, wrong, message) in [
        (
            "0x01, count, ciphertext)",
            "0x01, count, value)",
            blocks("text").as_str(),
        ),
        (
            "call measured(value);",
            "",
            "cannot prove the refinement `happened(measured(r))`",
        ),
        ("sec(key) ==>", "", "and `key` is corrupt"),
    ] {
        fs::write(
            directory.path().join("sensor.owl"),
            blocks("owl").replace(right, wrong),
        )
        .unwrap();
        let (status, _, errors) = owlc(directory.path(), "check sensor.owl");
        assert_eq!(status, Some(1));
        assert!(errors.contains(message), "{errors}");
    }
}
