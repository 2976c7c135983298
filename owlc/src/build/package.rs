//! Assembles lowered routines into the files of a crate.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use super::facts::Context;
use super::formats::Formats;
use super::identifiers::{RUNTIME_TYPES, distinct, snake, words};
use super::lower::Function;
use super::types;
use crate::diagnostic::Result;
use crate::vendor::{self, Files, MARK};

/// Module names that the crate or cargo has another use for.
const TAKEN_MODULES: [&str; 5] = ["formats", "lib", "main", "runtime", "types"];

/// The runtime's cargo features, with how code uses what each adds.
const FEATURES: [(&str, &[&str]); 4] = [
    ("aes-gcm", &["Cipher::Aes128Gcm"]),
    (
        "encryption",
        &[
            "rt::encrypt(",
            "rt::decrypt(",
            "rt::public_encrypt(",
            "rt::public_decrypt(",
        ],
    ),
    ("masks", &["Mac::Aes128", "Mac::ChaCha20"]),
    (
        "signatures",
        &["rt::sign(", "rt::secret_sign(", "rt::verify("],
    ),
];

const LINTS: &str = r#"[lints.rust]
unsafe_code = "forbid"
# A state keeps every field that the source declares, read or not.
dead_code = "allow"

# Names, signatures and branches follow the source, whatever its style.
[lints.clippy]
blocks_in_conditions = "allow"
disallowed_names = "allow"
enum_variant_names = "allow"
if_same_then_else = "allow"
large_enum_variant = "allow"
let_and_return = "allow"
manual_map = "allow"
match_like_matches_macro = "allow"
needless_bool = "allow"
needless_question_mark = "allow"
question_mark = "allow"
redundant_pattern_matching = "allow"
too_many_arguments = "allow"
type_complexity = "allow"
upper_case_acronyms = "allow"
"#;

/// The lints that [`LINTS`] allows, as an attribute names them.
pub(crate) fn allowed_lints() -> Vec<String> {
    let (rust, clippy) = LINTS.split_once("[lints.clippy]").unwrap_or_default();
    let allowed = |table: &'static str| {
        table
            .lines()
            .filter_map(|line| line.strip_suffix(" = \"allow\""))
    };
    let clippy = allowed(clippy).map(|lint| format!("clippy::{lint}"));
    allowed(rust).map(str::to_owned).chain(clippy).collect()
}

pub(super) fn assemble(
    context: Context<'_>,
    stem: &str,
    functions: &[Function<'_>],
    formats: &Formats,
) -> Result<Files> {
    let source = format!("{}.owl", stem.escape_default());
    let mark = format!("{MARK} from {source}. Do not edit.");
    let (types, type_names) = types::module(context, functions)?;
    let root = if context.settings.package.is_module {
        "super"
    } else {
        "crate"
    };
    let mut files = Files::new();
    let mut add = |name: &str, about: &str, own_types: &[String], items: &str| {
        let text = format!(
            "// {mark}\n\n//! {about}\n\n{}{items}",
            imports(items, own_types, root)
        );
        files.insert(format!("src/{name}.rs"), text);
    };
    let (mut private, mut public) = (String::new(), String::new());
    let formats = formats.text(functions.iter().map(|function| &*function.text));
    if !formats.is_empty() {
        add("formats", "Parsers of the wire formats.", &[], &formats);
        private += "mod formats;\n";
    }
    for (name, (about, members)) in modules(functions) {
        distinct(
            members
                .iter()
                .map(|member| (snake(&member.routine.name), member.routine.span)),
        )?;
        let items: String = members.iter().map(|member| member.text.as_str()).collect();
        add(&name, &about, &type_names, &items);
        let _ = writeln!(public, "pub mod {name};");
    }
    let mut exports = "pub use owl_runtime as runtime;\n".to_owned();
    if !types.is_empty() {
        add(
            "types",
            "The types that routines share with their caller.",
            &[],
            &types,
        );
        private += "mod types;\n";
        let _ = writeln!(exports, "pub use types::{{{}}};", type_names.join(", "));
    }
    add(
        "lib",
        &format!("The protocol of `{source}`."),
        &[],
        &format!("{private}\n{public}\n{exports}"),
    );
    files.insert(
        "Cargo.toml".to_owned(),
        manifest(context, stem, &mark, functions),
    );
    if context.settings.package.runtime.is_none() {
        files.extend(vendor::files(&package_name(context, stem)));
    }
    Ok(files)
}

/// One for each source file with routines, or if there is just one, for each locality.
fn modules<'a, 'f>(
    functions: &'a [Function<'f>],
) -> BTreeMap<String, (String, Vec<&'a Function<'f>>)> {
    let by_file = functions
        .windows(2)
        .any(|pair| pair[0].routine.file != pair[1].routine.file);
    let mut modules = BTreeMap::new();
    for function in functions {
        let routine = function.routine;
        let (mut name, owner) = if by_file {
            (
                snake(&routine.file),
                format!("{}.owl", routine.file.escape_default()),
            )
        } else {
            (snake(&routine.locality), routine.locality.clone())
        };
        if TAKEN_MODULES.contains(&name.as_str()) {
            name += "_routines";
        }
        let about = format!("The routines of `{owner}`.");
        modules
            .entry(name)
            .or_insert((about, Vec::new()))
            .1
            .push(function);
    }
    modules
}

/// The `use` lines for just what `items` mentions.
fn imports(items: &str, own_types: &[String], root: &str) -> String {
    // A variant in an enum's declaration stands at the start of its line.
    let is_variant = |start: usize| items[..start].ends_with("`.\n");
    let mentions = words(items).filter(|word| !word.is_member && !is_variant(word.start));
    let mentioned: BTreeSet<&str> = mentions.map(|word| word.text).collect();
    let uses_module = |name: &str| {
        words(items)
            .any(|word| word.text == name && items[word.start + name.len()..].starts_with("::"))
    };
    let mut runtime: Vec<&str> = RUNTIME_TYPES
        .into_iter()
        .filter(|name| mentioned.contains(name))
        .collect();
    let mut own: Vec<&str> = own_types
        .iter()
        .map(String::as_str)
        .filter(|name| mentioned.contains(name))
        .collect();
    runtime.extend(uses_module("rt").then_some("self as rt"));
    own.extend(uses_module("formats").then_some("formats"));
    let line = |path: &str, names: Vec<&str>| match names[..] {
        [] => String::new(),
        _ => format!("use {path}::{{{}}};\n\n", names.join(", ")),
    };
    line("owl_runtime", runtime) + &line(root, own)
}

fn package_name(context: Context<'_>, stem: &str) -> String {
    let default = || snake(&format!("owl_{stem}")).replace('_', "-");
    context
        .settings
        .package
        .name
        .clone()
        .unwrap_or_else(default)
}

fn manifest(context: Context<'_>, stem: &str, mark: &str, functions: &[Function<'_>]) -> String {
    let name = package_name(context, stem);
    let runtime = match &context.settings.package.runtime {
        Some(path) => format!("path = {path:?}"),
        None => format!(
            "package = {:?}, path = {:?}",
            vendor::name(&name),
            vendor::DIRECTORY
        ),
    };
    let is_called = |name: &&str| {
        functions
            .iter()
            .any(|function| function.text.contains(name))
    };
    let needed = FEATURES
        .iter()
        .filter(|(_, calls)| calls.iter().any(is_called));
    let features: Vec<&str> = needed.map(|(feature, _)| *feature).collect();
    let features = if features.is_empty() {
        String::new()
    } else {
        format!(", features = {features:?}")
    };
    format!(
        "# {mark}\n\n[package]\nname = {name:?}\nversion = \"0.1.0\"\nedition = \"2024\"\n\
         publish = false\n\n[lib]\ntest = false\ndoctest = false\n\n\
         [dependencies]\nowl-runtime = {{ {runtime}{features} }}\n\n{LINTS}"
    )
}
