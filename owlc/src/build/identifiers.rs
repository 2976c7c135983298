//! Owl's names as Rust identifiers, and the words of generated text.

use std::collections::BTreeSet;
use std::fmt::Write;

use crate::diagnostic::{Result, Span, refuse};

const KEYWORDS: &str = "abstract as async await become box break const continue crate do dyn else \
    enum extern false final fn for gen if impl in let loop macro match mod move mut override priv \
    pub ref return self static struct super trait true try type typeof unsafe unsized use virtual \
    where while yield";

/// The runtime's types, which generated modules import by name.
pub(super) const RUNTIME_TYPES: [&str; 18] = [
    "Cipher",
    "Counted",
    "Counter",
    "Data",
    "Declassify",
    "Delivered",
    "Entropy",
    "Fault",
    "Hash",
    "Mac",
    "Network",
    "Output",
    "Public",
    "Reader",
    "Secret",
    "SecretReader",
    "SecretVec",
    "Ticket",
];

const OTHER_TYPES: [&str; 9] = [
    "Err", "Host", "None", "Ok", "Opaque", "Option", "Result", "Some", "Vec",
];

/// Splits at underscores and wherever a capital follows a small letter.
fn parts(name: &str) -> Vec<String> {
    let characters: Vec<char> = name.replace('\'', "_prime_").chars().collect();
    let mut spaced = String::new();
    for (at, &character) in characters.iter().enumerate() {
        let before = at.checked_sub(1).map(|at| characters[at]);
        let after = characters.get(at + 1);
        let begins_word = before.is_some_and(|before| {
            before.is_ascii_lowercase()
                || (before.is_ascii_uppercase() && after.is_some_and(char::is_ascii_lowercase))
        });
        if character.is_ascii_uppercase() && begins_word {
            spaced.push(' ');
        }
        let kept = character.is_ascii_alphanumeric();
        spaced.push(if kept {
            character.to_ascii_lowercase()
        } else {
            ' '
        });
    }
    let mut parts: Vec<String> = spaced.split_whitespace().map(str::to_owned).collect();
    if !parts
        .first()
        .is_some_and(|first| first.starts_with(char::is_alphabetic))
    {
        parts.insert(0, "value".to_owned());
    }
    parts
}

/// For a variable, field, function or module.
pub(crate) fn snake(name: &str) -> String {
    let name = parts(name).join("_");
    let is_keyword = KEYWORDS.split(' ').any(|keyword| keyword == name);
    if is_keyword { name + "_" } else { name }
}

/// For a variant.
pub(super) fn camel(name: &str) -> String {
    let capitalised = |part: &String| part[..1].to_ascii_uppercase() + &part[1..];
    let name: String = parts(name).iter().map(capitalised).collect();
    if name == "Self" { name + "Value" } else { name }
}

/// For a struct or an enum.
pub(super) fn type_name(name: &str) -> String {
    let name = camel(name);
    let is_taken = RUNTIME_TYPES
        .iter()
        .chain(&OTHER_TYPES)
        .any(|taken| *taken == name);
    if is_taken { name + "Value" } else { name }
}

/// `base`, or else `base_2`, `base_3` and so on.
pub(super) fn numbered(base: &str, is_taken: impl Fn(&str) -> bool) -> String {
    numbered_from(base, 1, is_taken).0
}

/// As [`numbered`], where the numbers up to `number` are taken. Also gives the number.
pub(super) fn numbered_from(
    base: &str,
    mut number: usize,
    is_taken: impl Fn(&str) -> bool,
) -> (String, usize) {
    let mut name = base.to_owned();
    while is_taken(&name) {
        number += 1;
        name = format!("{}_{number}", base.trim_end_matches('_'));
    }
    (name, number)
}

/// Refuses two names of one scope that have the same spelling in Rust.
pub(super) fn distinct(names: impl IntoIterator<Item = (String, Span)>) -> Result<()> {
    let mut seen = BTreeSet::new();
    for (name, span) in names {
        if !seen.insert(name.clone()) {
            return refuse(
                span,
                format!("two names here both become `{name}` in Rust"),
                "rename one so that they differ in more than case and underscores",
            );
        }
    }
    Ok(())
}

/// A byte string literal: as text if it is text, else wholly in hexadecimal.
pub(super) fn literal(bytes: &[u8]) -> String {
    let is_text = |byte: &u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'"' | b'\\');
    let mut text = String::from("b\"");
    if bytes.iter().all(is_text) {
        text.extend(bytes.iter().map(|&byte| char::from(byte)));
    } else {
        for byte in bytes {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text + "\""
}

/// An identifier or a question mark in generated text.
pub(super) struct Word<'a> {
    pub text: &'a str,
    pub start: usize,
    /// False for fields, paths, types and keywords.
    pub is_variable: bool,
    /// Whether it follows `.` or `::`.
    pub is_member: bool,
}

/// The words outside literals and comments. A literal never holds a quotation mark.
pub(super) fn words(text: &str) -> impl Iterator<Item = Word<'_>> {
    let is_part = |character: char| character.is_ascii_alphanumeric() || character == '_';
    let mut position = 0;
    std::iter::from_fn(move || {
        loop {
            let start =
                position + text[position..].find(|c| is_part(c) || matches!(c, '?' | '/'))?;
            let rest = &text[start..];
            if let Some(quoted) = rest.strip_prefix("b\"") {
                position = start + quoted.find('"')? + 3;
            } else if rest.starts_with('/') {
                position = start + rest.find('\n')?;
            } else {
                position = start + rest.find(|c| !is_part(c)).unwrap_or(rest.len()).max(1);
                let word = &text[start..position];
                let is_member = text[..start].ends_with('.') || text[..start].ends_with("::");
                let is_variable = word.starts_with(|c: char| c.is_ascii_lowercase())
                    && !is_member
                    && !text[position..].starts_with(':');
                return Some(Word {
                    text: word,
                    start,
                    is_variable,
                    is_member,
                });
            }
        }
    })
}
