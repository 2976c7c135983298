//! Proofs of the models of a crate whose build script calls `owlc::build_modules`.

use std::fs;
use std::path::{Path, PathBuf};

use owlc::Error;

pub fn models() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("models")
}

pub fn model(name: &str) -> PathBuf {
    models().join(name).with_extension("owl")
}

pub fn assert_proved(name: &str) {
    let report = owlc::check(&model(name), &|_| ()).unwrap_or_else(|error| panic!("{error}"));
    // What cannot be reached would have any type, and so prove nothing.
    for line in [
        "\nassumptions: 0\n",
        "\nunreachable results: 0\n",
        "\nunreachable outputs: 0\n",
    ] {
        assert!(report.contains(line), "{report}");
    }
    let rust = Path::new(env!("OUT_DIR")).join(name);
    owlc::verify(&model(name), &rust).unwrap_or_else(|error| panic!("{error}"));
}

/// Replaces the one occurrence of `sound` by `flawed` in the model `edited`, which `name` is or includes.
pub fn assert_flaw_refused(name: &str, edited: &str, sound: &str, flawed: &str) {
    let source = fs::read_to_string(model(edited)).unwrap();
    assert_eq!(source.matches(sound).count(), 1, "occurrences of `{sound}`");
    let scratch = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(models()).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), scratch.path().join(entry.file_name())).unwrap();
    }
    let [variant, edited] = [name, edited].map(|it| scratch.path().join(it).with_extension("owl"));
    fs::write(edited, source.replace(sound, flawed)).unwrap();
    // It must be a program, so that only its security can be at fault.
    owlc::build(&variant, &scratch.path().join("crate")).unwrap_or_else(|error| panic!("{error}"));
    match owlc::check(&variant, &|_| ()) {
        Err(Error::Refused(reason)) => println!("{reason}"),
        Err(error) => panic!("{error}"),
        Ok(_) => panic!("the flaw passes"),
    }
}
