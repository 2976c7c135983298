//! Single edits of the model's running code: the bodies of its routines, the functions that those
//! call, and the constants of its messages. Types and hints are the proof, and are left alone.

use std::ops::Range;

use proptest::prelude::Rng;
use proptest::test_runner::TestRng;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    WrongVariable,
    SwappedOperands,
    ChangedConstant,
    WrongKeyPiece,
    SkippedCheck,
    DroppedStep,
    WrongRefusal,
    WrongOutput,
}

pub struct Mutant {
    pub kind: Kind,
    /// The routine, function or struct that is edited.
    pub within: String,
    /// The text that is replaced, and what replaces it.
    pub span: Range<usize>,
    pub new: String,
}

const REFUSALS: [&str; 8] = [
    "Malformed",
    "BadMac1",
    "BadMac2",
    "WeakKey",
    "BadInitiation",
    "BadResponse",
    "BadCookieReply",
    "BadTag",
];

/// The operations whose failure a routine tests for.
const CHECKS: [&str; 3] = ["mac_vrfy", "st_aead_dec", "xaead_open"];

/// Every mutant of one file. `random` picks the variables that are put in.
pub fn of(text: &str, random: &mut TestRng) -> Vec<Mutant> {
    let tokens = tokens(text);
    let begins_line =
        |at: &usize| tokens[*at].start == 0 || text[..tokens[*at].start].ends_with('\n');
    let is_word = |at: &usize| text[tokens[*at].clone()].starts_with(char::is_alphabetic);
    let mut starts: Vec<_> = (0..tokens.len())
        .filter(begins_line)
        .filter(is_word)
        .collect();
    starts.push(tokens.len());
    let mut mutants = Vec::new();
    for pair in starts.windows(2) {
        let mut declaration = Declaration {
            text,
            tokens: &tokens[pair[0]..pair[1]],
            variables: Vec::new(),
            random,
            mutants: &mut mutants,
        };
        declaration.mutate();
    }
    mutants
}

/// Words, string literals and signs. Comments are left out, and so is all between `<` and `>`,
/// unless it ends with the piece that a `kdf` takes, which is then a token.
fn tokens(text: &str) -> Vec<Range<usize>> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
    while let Some(first) = text[at..].chars().next() {
        let rest = &text[at..];
        let sign = ["==>", "=>", "==", "++", "->"]
            .into_iter()
            .find(|it| rest.starts_with(it));
        let length = match first {
            '/' if rest.starts_with("//") => rest.find('\n').unwrap(),
            '"' => rest[1..].find('"').unwrap() + 2,
            '<' => closing(rest, '<', '>') + 1,
            _ if is_in_word(first) => rest.find(|c| !is_in_word(c)).unwrap(),
            _ => sign.map_or(first.len_utf8(), str::len),
        };
        if first == '<' && text[..at].ends_with(" kdf") {
            tokens.push(at + length - 2..at + length - 1);
        } else if !(first.is_whitespace() || first == '<' || rest.starts_with("//")) {
            tokens.push(at..at + length);
        }
        at += length;
    }
    tokens
}

/// Where the bracket with which `text` begins is closed.
fn closing(text: &str, open: char, close: char) -> usize {
    let mut depth = 0;
    let closes = |c| {
        depth += i32::from(c == open) - i32::from(c == close);
        depth == 0
    };
    text.find(closes).unwrap()
}

struct Declaration<'a> {
    text: &'a str,
    tokens: &'a [Range<usize>],
    /// Those that are in scope, each with the indentation of the line that binds it.
    variables: Vec<(&'a str, usize)>,
    random: &'a mut TestRng,
    mutants: &'a mut Vec<Mutant>,
}

impl<'a> Declaration<'a> {
    fn word(&self, at: usize) -> &'a str {
        self.tokens.get(at).map_or("", |it| &self.text[it.clone()])
    }

    fn find(&self, from: usize, word: &str) -> Option<usize> {
        (from..self.tokens.len()).find(|at| self.word(*at) == word)
    }

    fn span(&self, tokens: &Range<usize>) -> Range<usize> {
        self.tokens[tokens.start].start..self.tokens[tokens.end - 1].end
    }

    fn source(&self, tokens: &Range<usize>) -> &'a str {
        &self.text[self.span(tokens)]
    }

    fn add(&mut self, kind: Kind, tokens: Range<usize>, new: String) {
        self.mutants.push(Mutant {
            kind,
            within: self.word(1).to_owned(),
            span: self.span(&tokens),
            new,
        });
    }

    /// The tokens of each argument in the parentheses that open at `open`.
    fn arguments(&self, open: usize) -> Vec<Range<usize>> {
        let (mut arguments, mut start, mut depth) = (Vec::new(), open + 1, 0);
        for at in open.. {
            depth += i32::from(self.word(at) == "(") - i32::from(self.word(at) == ")");
            if depth == 0 || (depth == 1 && self.word(at) == ",") {
                arguments.extend((start < at).then_some(start..at));
                start = at + 1;
            }
            if depth == 0 {
                break;
            }
        }
        arguments
    }

    fn indentation(&self, at: usize) -> usize {
        let line = self.text[..self.tokens[at].start]
            .rsplit('\n')
            .next()
            .unwrap();
        line.len() - line.trim_start().len()
    }

    fn mutate(&mut self) {
        match (self.word(0), self.find(0, "=")) {
            ("struct", _) => {
                for at in 2..self.tokens.len() {
                    if self.word(at - 2) == "Const" {
                        self.change_constant(at);
                    }
                }
            }
            ("def" | "func", Some(body)) if self.word(2) == "(" => {
                let parameters = self.arguments(2).into_iter();
                self.variables = parameters.map(|it| (self.word(it.start), 0)).collect();
                self.mutate_body(body + 1);
            }
            _ => {}
        }
    }

    fn mutate_body(&mut self, mut at: usize) {
        // What a `let` or a `parse` binds, and how deeply, until its `in`.
        let mut pending = Vec::new();
        while at < self.tokens.len() {
            let (word, depth) = (self.word(at), self.indentation(at));
            match word {
                "choose_idx" => at = self.find(at, "in").unwrap(),
                "let" | "input" => {
                    at += 1;
                    pending.push((self.word(at), depth));
                }
                "unpack" => {
                    at += 3;
                    pending.push((self.word(at), depth));
                }
                "as" if self.word(at + 2) == "(" => {
                    self.swap_neighbours(at + 2);
                    let fields = self.arguments(at + 2);
                    pending.extend(fields.iter().map(|it| (self.word(it.start), depth + 1)));
                    at = fields.last().unwrap().end;
                    // The fields of a state stay in scope, but not those of a message.
                    if self
                        .find(at, "in")
                        .is_some_and(|it| self.word(it + 1) != "{")
                    {
                        pending.iter_mut().for_each(|it| it.1 = depth);
                    }
                }
                "in" => self.variables.append(&mut pending),
                "|" if self.word(at + 2) == "=>" || self.word(at + 3) == "=>" => {
                    self.variables.retain(|it| it.1 <= depth);
                    if self.word(at + 3) == "=>" {
                        at += 2;
                        self.variables.push((self.word(at), depth + 1));
                    }
                }
                "}" | "otherwise" => self.variables.retain(|it| it.1 <= depth),
                _ => self.mutate_token(at),
            }
            self.variables.retain(|it| it.0 != "_");
            at += 1;
        }
    }

    fn mutate_token(&mut self, at: usize) {
        let (word, next) = (self.word(at), self.word(at + 1));
        match word {
            // The order of these operands makes no difference.
            "(" if self.word(at - 1) == "eq" => {}
            "(" => self.swap_neighbours(at),
            "++" => self.add(Kind::DroppedStep, at..at + 2, String::new()),
            "kdf" => {
                let piece = if next == "0" { "1" } else { "0" };
                if self.source(&(at..at + 2)).contains("||") {
                    self.add(Kind::WrongKeyPiece, at + 1..at + 2, piece.to_owned());
                }
            }
            "if" => {
                let then = self.find(at, "then").unwrap();
                self.add(Kind::SkippedCheck, at + 1..then, "true".to_owned());
            }
            "case" if CHECKS.contains(&next) => {
                let arguments = self.arguments(at + 2);
                let text = self.source(&arguments[1]);
                let call = at + 1..arguments.last().unwrap().end + 1;
                self.add(Kind::SkippedCheck, call, format!("Some({text})"));
            }
            "output" => {
                let end = self.arguments(at + 2).last().unwrap().end + 1;
                self.add(Kind::DroppedStep, at..end, "()".to_owned());
                for (variable, _) in self.variables.clone() {
                    let leak = format!("output {variable}");
                    self.add(Kind::WrongOutput, at..end, leak);
                }
            }
            _ if word.starts_with("0x") || word.starts_with('"') => self.change_constant(at),
            _ if REFUSALS.contains(&word) => {
                let other = self.other(word, &REFUSALS).unwrap();
                self.add(Kind::WrongRefusal, at..at + 1, other.to_owned());
            }
            _ => {
                let names: Vec<_> = self.variables.iter().map(|it| it.0).collect();
                if names.contains(&word)
                    && next != "("
                    && let Some(other) = self.other(word, &names)
                {
                    self.add(Kind::WrongVariable, at..at + 1, other.to_owned());
                }
            }
        }
    }

    fn other<'w>(&mut self, word: &str, choices: &[&'w str]) -> Option<&'w str> {
        let others: Vec<_> = choices.iter().filter(|it| **it != word).collect();
        let position = (self.random.next_u32() as usize).checked_rem(others.len())?;
        Some(others[position])
    }

    fn swap_neighbours(&mut self, open: usize) {
        for pair in self.arguments(open).windows(2) {
            let (a, b) = (self.source(&pair[0]), self.source(&pair[1]));
            if a != b {
                self.add(
                    Kind::SwappedOperands,
                    pair[0].start..pair[1].end,
                    format!("{b}, {a}"),
                );
            }
        }
    }

    fn change_constant(&mut self, at: usize) {
        let new = match self.word(at) {
            "0x" => "0x00".to_owned(),
            string if string.starts_with('"') => format!("\"?{}", &string[2..]),
            bytes => format!("0x7{}", &bytes[3..]),
        };
        self.add(Kind::ChangedConstant, at..at + 1, new);
    }
}
