//! Prints a tree as Owl, and reads back what was printed.
//!
//! The reader knows only the templates, with all their brackets. It is for saved findings and for
//! tests, and is no parser of Owl at large.

use std::collections::HashMap;

use crate::tree::{FORMS, Form, Node};

enum Piece {
    Text(&'static str),
    One(char),
    Many(char),
}

fn pieces(form: Form) -> Vec<Piece> {
    let mut chunks = form.template().split('$');
    let mut pieces = Vec::from_iter(chunks.next().map(Piece::Text));
    for chunk in chunks {
        let hole = chunk.trim_start_matches('*');
        let sort = char::from(hole.as_bytes()[0]);
        pieces.push(if hole == chunk {
            Piece::One(sort)
        } else {
            Piece::Many(sort)
        });
        pieces.push(Piece::Text(&hole[1..]));
    }
    pieces
}

/// The sorts of a form's parts, each with whether it is a list.
pub fn holes(form: Form) -> Vec<(char, bool)> {
    let holes = pieces(form).into_iter().filter_map(|piece| match piece {
        Piece::Text(_) => None,
        Piece::One(sort) => Some((sort, false)),
        Piece::Many(sort) => Some((sort, true)),
    });
    holes.collect()
}

fn separator(sort: char) -> &'static str {
    match sort {
        'D' | 'M' => "\n",
        'V' => " ",
        'O' | 'G' => " || ",
        _ => ", ",
    }
}

fn list(items: &Node, sort: char) -> String {
    Vec::from_iter(items.parts.iter().map(flat)).join(separator(sort))
}

fn flat(node: &Node) -> String {
    if node.form == Form::Word {
        return node.word().to_owned();
    }
    let mut parts = node.parts.iter();
    let mut next = || parts.next().expect("a node has a part for each hole");
    let printed = pieces(node.form).into_iter().map(|piece| match piece {
        Piece::Text(text) => text.to_owned(),
        Piece::One(_) => flat(next()),
        Piece::Many(sort) => list(next(), sort),
    });
    printed.collect()
}

pub fn print(program: &Node) -> String {
    let mut depth = 0;
    let indent = |line: &str| {
        depth -= usize::from(line.starts_with('}'));
        let indented = format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
        indented
    };
    list(program, 'D').lines().map(indent).collect()
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn tokens(text: &str) -> Vec<&str> {
    let (mut tokens, mut rest) = (Vec::new(), text.trim_start());
    while let Some(first) = rest.chars().next() {
        let word = rest
            .find(|character| !is_word(character))
            .unwrap_or(rest.len());
        let (token, after) = rest.split_at(word.max(first.len_utf8()));
        tokens.push(token);
        rest = after.trim_start();
    }
    tokens
}

/// A node and the position after it.
type Parsed = Option<(Node, usize)>;

struct Parser<'a> {
    tokens: Vec<&'a str>,
    /// Forms share their beginnings, so without this the time would be exponential.
    known: HashMap<(char, usize), Parsed>,
}

impl Parser<'_> {
    fn after(&self, text: &str, at: usize) -> Option<usize> {
        let expected = tokens(text);
        self.tokens[at..]
            .starts_with(&expected)
            .then_some(at + expected.len())
    }

    /// The longest match, and of several the first.
    fn one(&mut self, sort: char, at: usize) -> Parsed {
        if sort.is_lowercase() {
            let token = *self
                .tokens
                .get(at)
                .filter(|token| token.starts_with(is_word))?;
            let found = match token.as_bytes() {
                [b'0', b'x', ..] => 'x',
                [b'0'..=b'9', ..] => 'n',
                _ => 'w',
            };
            return (found == sort).then(|| (token.into(), at + 1));
        }
        if !self.known.contains_key(&(sort, at)) {
            let mut forms = Vec::from_iter(FORMS.iter().rev().filter(|entry| entry.1 == sort));
            // This would take any built-in function for one of the program's own.
            forms.sort_by_key(|entry| entry.0 != Form::Apply);
            let best = forms
                .into_iter()
                .filter_map(|entry| self.form(entry.0, at))
                .max_by_key(|found| found.1);
            self.known.insert((sort, at), best);
        }
        self.known[&(sort, at)].clone()
    }

    fn many(&mut self, sort: char, mut at: usize) -> (Node, usize) {
        let (mut items, mut start) = (Vec::new(), Some(at));
        while let Some((item, end)) = start.and_then(|start| self.one(sort, start)) {
            items.push(item);
            (at, start) = (end, self.after(separator(sort), end));
        }
        (items.into(), at)
    }

    fn form(&mut self, form: Form, mut at: usize) -> Parsed {
        let mut parts = Vec::new();
        for piece in pieces(form) {
            let (part, end) = match piece {
                Piece::Text(text) => {
                    at = self.after(text, at)?;
                    continue;
                }
                Piece::One(sort) => self.one(sort, at)?,
                Piece::Many(sort) => self.many(sort, at),
            };
            parts.push(part);
            at = end;
        }
        Some((Node::new(form, parts), at))
    }
}

pub fn parse(text: &str) -> Result<Node, String> {
    let code = text
        .lines()
        .filter(|line| !line.trim_start().starts_with("//"));
    let mut parser = Parser {
        tokens: code.flat_map(tokens).collect(),
        known: HashMap::new(),
    };
    let (program, end) = parser.many('D', 0);
    match &parser.tokens[end..] {
        [] => Ok(program),
        rest => Err(format!(
            "the declaration at `{}` is not written as the search prints it",
            rest[..rest.len().min(8)].join(" ")
        )),
    }
}
