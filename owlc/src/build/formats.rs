//! The parsers of wire formats.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::identifiers::{literal, numbered, snake, words};
use crate::concrete::ir::{Part, Secrecy};

/// A struct, or one variant of an enum, as read from bytes of one secrecy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Format {
    /// As Owl would write it.
    pub name: String,
    pub secrecy: Secrecy,
    pub parts: Vec<(String, Part)>,
}

/// The formats that routines parse, each with the name of its parser.
#[derive(Debug, Default)]
pub(super) struct Formats(Vec<(String, Format)>);

impl Formats {
    /// The name of the function that parses `format`.
    pub fn parser(&mut self, format: Format) -> String {
        if let Some((name, _)) = self.0.iter().find(|(_, known)| *known == format) {
            return name.clone();
        }
        let prefix = if format.secrecy == Secrecy::Secret {
            "parse_secret"
        } else {
            "parse"
        };
        let base = snake(&format!("{prefix}_{}", format.name));
        let name = numbered(&base, |name| self.0.iter().any(|(taken, _)| taken == name));
        self.0.push((name.clone(), format));
        name
    }

    /// The parsers that `code` calls. Lowering asks for some in code that it later drops.
    pub fn text<'a>(&self, code: impl Iterator<Item = &'a str>) -> String {
        let members = code.flat_map(words).filter(|word| word.is_member);
        let called: BTreeSet<&str> = members.map(|word| word.text).collect();
        self.0
            .iter()
            .filter(|(name, _)| called.contains(&**name))
            .map(|(name, format)| format.parser(name))
            .collect()
    }
}

/// No parentheses around a single item.
pub(super) fn tuple(items: &[String]) -> String {
    match items {
        [item] => item.clone(),
        _ => format!("({})", items.join(", ")),
    }
}

impl Format {
    fn parser(&self, function: &str) -> String {
        let secret = self.secrecy == Secrecy::Secret;
        let (source, reader, slice) = match self.secrecy {
            Secrecy::Public => ("Public", "Reader::new(bytes)", "&[u8]"),
            Secrecy::Secret => (
                "Data",
                "SecretReader::new(bytes, Declassify)",
                "rt::SecretSlice<'_>",
            ),
        };
        let advances = self.parts.iter().any(|(_, part)| *part != Part::Rest);
        let mutable = if advances { "mut " } else { "" };
        let mut body = format!("let {mutable}reader = {reader};\n");
        let (mut names, mut types) = (Vec::<String>::new(), Vec::new());
        let is_padded = matches!(self.parts.last(), Some((_, Part::Padding)));
        if is_padded {
            body.push_str("let padding = reader.padding();\n");
        }
        for (position, (name, part)) in self.parts.iter().enumerate() {
            let count = |at: usize| {
                let is_named = |(_, part): &&(_, Part)| !matches!(part, Part::Constant(_));
                &names[self.parts[..at].iter().filter(is_named).count()]
            };
            let (read, ty) = match part {
                Part::Constant(bytes) => {
                    let _ = writeln!(body, "reader.constant({})?;", literal(bytes));
                    continue;
                }
                Part::Fixed(n) if secret => (format!("fixed::<{n}>()?"), format!("Secret<{n}>")),
                Part::Fixed(n) => (format!("fixed::<{n}>()?"), format!("&[u8; {n}]")),
                Part::Padding => {
                    names.push("padding".to_owned());
                    types.push(slice.to_owned());
                    continue;
                }
                Part::Varint => ("varint()?".to_owned(), slice.to_owned()),
                Part::Prefixed(at) => {
                    let kind = if self.parts[*at].1 == Part::Varint {
                        "varint_"
                    } else {
                        ""
                    };
                    let borrow = if kind.is_empty() { "" } else { "&" };
                    (
                        format!("{kind}prefixed({borrow}{})?", count(*at)),
                        slice.to_owned(),
                    )
                }
                Part::Rest if is_padded => {
                    let later = Part::fixed_length(self.parts[position..].iter().map(|it| &it.1));
                    (format!("before::<{later}>()?"), slice.to_owned())
                }
                Part::Rest => ("rest()".to_owned(), slice.to_owned()),
                Part::Counted(at) => {
                    let count = count(*at);
                    let borrow = if secret { "&" } else { "" };
                    (format!("counted({borrow}{count})?"), slice.to_owned())
                }
            };
            let is_taken = |name: &str| {
                name == "reader"
                    || is_padded && name == "padding"
                    || names.iter().any(|taken| taken == name)
            };
            let name = numbered(&snake(name), is_taken);
            let _ = writeln!(body, "let {name} = reader.{read};");
            names.push(name);
            types.push(ty);
        }
        if !matches!(self.parts.last(), Some((_, Part::Rest | Part::Counted(_)))) {
            body.push_str("reader.end()?;\n");
        }
        format!(
            "/// The fields of `{}` that are not constant.\n#[inline]\n\
             pub(crate) fn {function}(bytes: &dyn {source}) -> Option<{}> {{\n{body}Some({})\n}}\n\n",
            self.name,
            tuple(&types),
            tuple(&names),
        )
    }
}
