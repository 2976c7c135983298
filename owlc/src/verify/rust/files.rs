//! The files of a crate. Cargo must compile the Rust that is verified, and nothing else.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Error;
use crate::settings::Settings;
use crate::vendor::{self, Files};
use crate::verify::refusal::{Place, Result};

const MANIFEST: &str = "Cargo.toml";
const LARGEST_FILE: u64 = 16 << 20;

/// Cargo or rustup would act on these without being told to.
///
/// `tests` may exist. Each test is a caller like any other, and only `cargo test` runs it.
const ACTED_ON: [&str; 8] = [
    "build.rs",
    "src/main.rs",
    "src/bin",
    "examples",
    "benches",
    ".cargo",
    "rust-toolchain",
    "rust-toolchain.toml",
];

/// The lints that generated code may allow. Others could silence an error of rustc's.
const ALLOWED_LINTS: [(&str, &str); 16] = [
    ("rust", "dead_code"),
    ("clippy", "blocks_in_conditions"),
    ("clippy", "disallowed_names"),
    ("clippy", "enum_variant_names"),
    ("clippy", "if_same_then_else"),
    ("clippy", "large_enum_variant"),
    ("clippy", "let_and_return"),
    ("clippy", "manual_map"),
    ("clippy", "match_like_matches_macro"),
    ("clippy", "needless_bool"),
    ("clippy", "needless_question_mark"),
    ("clippy", "question_mark"),
    ("clippy", "redundant_pattern_matching"),
    ("clippy", "too_many_arguments"),
    ("clippy", "type_complexity"),
    ("clippy", "upper_case_acronyms"),
];

/// The keys that a manifest may have. The values of most cannot change what is compiled.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    package: BTreeMap<PackageKey, toml::Value>,
    #[serde(default, rename = "lib")]
    _library: BTreeMap<LibraryKey, bool>,
    #[serde(default, rename = "workspace")]
    _workspace: BTreeMap<WorkspaceKey, IgnoredAny>,
    #[serde(default)]
    lints: BTreeMap<String, BTreeMap<String, String>>,
    dependencies: Dependencies,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum PackageKey {
    Name,
    Version,
    Edition,
    Publish,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum LibraryKey {
    Test,
    Doctest,
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
enum WorkspaceKey {
    Exclude,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Dependencies {
    #[serde(rename = "owl-runtime")]
    runtime: Runtime,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Runtime {
    path: String,
    /// Cargo insists that the package at `path` has this name.
    #[serde(default, rename = "package")]
    _package: String,
    #[serde(default, rename = "features")]
    _features: Vec<String>,
}

/// Reads the manifest, `src`, and the copy of the runtime if the settings call for one.
pub(in crate::verify) fn read_crate(directory: &Path, settings: &Settings) -> Result<Files> {
    let mut files = Files::from([(MANIFEST.to_owned(), read(&directory.join(MANIFEST))?)]);
    let copy = settings
        .package
        .runtime
        .is_none()
        .then_some(vendor::DIRECTORY);
    for inner in ["src"].into_iter().chain(copy) {
        for name in files_below(&directory.join(inner))? {
            let name = format!("{inner}/{name}");
            let text = read(&directory.join(&name))?;
            files.insert(name, text);
        }
    }
    Ok(files)
}

/// The text of every file in `src`, by its name, once all else is found in order.
/// The crate is `files`, and `directory` is where they are or will be.
pub(super) fn sources<'a>(
    files: &'a Files,
    directory: &Path,
    settings: &Settings,
) -> Result<BTreeMap<&'a str, &'a str>> {
    for (name, text) in files {
        check_characters(&directory.join(name), text)?;
    }
    let path = directory.join(MANIFEST);
    let manifest: Manifest = match toml::from_str(files.get(MANIFEST).map_or("", String::as_str)) {
        Ok(manifest) => manifest,
        Err(error) => {
            return place(&path)
                .refuse(format!("the manifest is not modelled: {}", error.message()));
        }
    };
    if manifest
        .package
        .get(&PackageKey::Edition)
        .and_then(toml::Value::as_str)
        != Some("2024")
    {
        return place(&path).refuse("only edition 2024 is modelled");
    }
    for (tool, lints) in &manifest.lints {
        for (lint, level) in lints {
            let is_modelled = match (&**tool, &**lint, &**level) {
                (tool, lint, "allow") => ALLOWED_LINTS.contains(&(tool, lint)),
                setting => setting == ("rust", "unsafe_code", "forbid"),
            };
            if !is_modelled {
                return place(&path)
                    .refuse(format!("the lint `{lint}` at `{level}` is not modelled"));
            }
        }
    }
    let runtime = settings.package.runtime.as_deref();
    let expected = runtime.unwrap_or(vendor::DIRECTORY);
    if manifest.dependencies.runtime.path != expected {
        return place(&path).refuse(format!("the runtime must be the one at `{expected}`"));
    }
    if runtime.is_none() {
        let name = manifest
            .package
            .get(&PackageKey::Name)
            .and_then(toml::Value::as_str);
        check_copy_of_runtime(files, directory, name.unwrap_or_default())?;
    }
    for path in ACTED_ON.map(|name| directory.join(name)) {
        if path.symlink_metadata().is_ok() {
            return place(&path).refuse("this could change what cargo compiles");
        }
    }
    let sources = files
        .iter()
        .filter_map(|(name, text)| Some((name.strip_prefix("src/")?, &**text)));
    Ok(sources.collect())
}

fn check_copy_of_runtime(files: &Files, directory: &Path, owner: &str) -> Result<()> {
    let mut expected: Files = vendor::files(owner).collect();
    for (name, text) in files
        .iter()
        .filter(|(name, _)| name.starts_with(vendor::DIRECTORY))
    {
        if expected.remove(name).as_ref() != Some(text) {
            return place(&directory.join(name))
                .refuse("this differs from the runtime that the axioms describe");
        }
    }
    match expected.keys().next() {
        Some(name) => place(&directory.join(name)).refuse("this file of the runtime is missing"),
        None => Ok(()),
    }
}

/// At any depth, by their paths from `directory`. Links are refused.
fn files_below(directory: &Path) -> Result<Vec<String>> {
    let unreadable = |error| unreadable(directory, error);
    let mut names = Vec::new();
    for entry in fs::read_dir(directory).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (name, kind) = (entry.file_name(), entry.file_type().map_err(unreadable)?);
        let name = name.to_string_lossy();
        if kind.is_dir() {
            names.extend(
                files_below(&entry.path())?
                    .iter()
                    .map(|inner| format!("{name}/{inner}")),
            );
        } else if kind.is_file() {
            names.push(name.into_owned());
        } else {
            return place(&entry.path()).refuse("this is not a plain file");
        }
    }
    Ok(names)
}

fn read(path: &Path) -> Result<String> {
    let metadata = fs::metadata(path).map_err(|error| unreadable(path, error))?;
    // A pipe or a device could block for ever.
    if !metadata.is_file() || metadata.len() > LARGEST_FILE {
        return place(path).refuse(format!(
            "this is not a plain file of at most {LARGEST_FILE} bytes"
        ));
    }
    let bytes = fs::read(path).map_err(|error| unreadable(path, error))?;
    String::from_utf8(bytes).or_else(|_| place(path).refuse("this is not UTF-8 text"))
}

fn check_characters(path: &Path, text: &str) -> Result<()> {
    // rustc turns CRLF into LF before it reads a literal, and syn does not.
    let is_control = |it: char| it.is_control() && it != '\t';
    match text.split('\n').position(|line| line.contains(is_control)) {
        Some(index) => Place {
            line: index + 1,
            ..place(path)
        }
        .refuse("a carriage return or other control character is not modelled"),
        None => Ok(()),
    }
}

fn unreadable(path: &Path, error: std::io::Error) -> Error {
    Error::Usage(format!("cannot read {}: {error}", path.display()))
}

pub(super) fn place(path: &Path) -> Place {
    Place {
        file: path.display().to_string().into(),
        line: 0,
    }
}
