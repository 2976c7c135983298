//! The statements that routines are lowered to, their clean-up and their text.
//!
//! Expressions and patterns are plain text. Layout is left to rustfmt.

use std::collections::BTreeSet;
use std::fmt::Write;

use super::identifiers::words;

/// A list of these ends in `If`, `Match`, `Yield` or `Halt`, unless its value is `()`.
#[derive(Clone, Debug)]
pub(super) enum Code {
    Let {
        pattern: String,
        value: String,
    },
    /// Binds the value of branches that meet again.
    Join {
        name: Option<String>,
        body: Vec<Code>,
    },
    Effect(String),
    /// With a pattern it is `if let`.
    If {
        pattern: Option<String>,
        value: String,
        then: Vec<Code>,
        otherwise: Vec<Code>,
    },
    Match {
        value: String,
        arms: Vec<(String, Vec<Code>)>,
    },
    Yield(String),
    Halt(&'static str),
    /// A hint to the verifier: paths meet after this step of the specification.
    Meet(Vec<usize>),
    /// Stands for the end of this branch of a join, until the join is complete.
    Arrival(usize),
}

/// With no more places where paths meet, the verifier can follow every path by itself.
const FEW_MEETS: usize = 3;

/// The local variables that some code reads.
pub(super) type Reads = BTreeSet<String>;

impl Code {
    fn expression(&self) -> &str {
        match self {
            Self::Let { value, .. } | Self::If { value, .. } | Self::Match { value, .. } => value,
            Self::Effect(value) | Self::Yield(value) => value,
            Self::Join { .. } | Self::Halt(_) | Self::Meet(_) | Self::Arrival(_) => "",
        }
    }

    fn blocks(&self) -> Vec<&[Code]> {
        match self {
            Self::Join { body, .. } => vec![body],
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Match { arms, .. } => arms.iter().map(|(_, body)| &body[..]).collect(),
            _ => Vec::new(),
        }
    }

    fn blocks_mut(&mut self) -> Vec<&mut Vec<Code>> {
        match self {
            Self::Join { body, .. } => vec![body],
            Self::If {
                then, otherwise, ..
            } => vec![then, otherwise],
            Self::Match { arms, .. } => arms.iter_mut().map(|(_, body)| body).collect(),
            _ => Vec::new(),
        }
    }

    fn any(&self, test: &impl Fn(&Code) -> bool) -> bool {
        test(self)
            || self
                .blocks()
                .into_iter()
                .flatten()
                .any(|code| code.any(test))
    }

    /// Whether it can end the routine with a fault.
    pub fn halts(&self) -> bool {
        self.any(&|code| {
            matches!(code, Self::Halt(_)) || words(code.expression()).any(|word| word.text == "?")
        })
    }

    fn has_effect(&self) -> bool {
        let effectful = |text: &str| matches!(text, "Declassify" | "entropy" | "host");
        self.halts()
            || self.any(&|code| {
                matches!(code, Self::Effect(_) | Self::Meet(_))
                    || words(code.expression()).any(|word| effectful(word.text))
            })
    }
}

/// Whether the code can halt once it has called the runtime's `function`.
pub(super) fn halts_after(block: &[Code], function: &str) -> bool {
    let calls =
        |code: &Code| words(code.expression()).any(|word| word.is_member && word.text == function);
    block.iter().enumerate().any(|(index, code)| {
        (calls(code) && block[index + 1..].iter().any(Code::halts))
            || code
                .blocks()
                .into_iter()
                .any(|inner| halts_after(inner, function))
    })
}

fn size(block: &[Code]) -> usize {
    count(block, &|_| true)
}

fn count(block: &[Code], test: &impl Fn(&Code) -> bool) -> usize {
    let nested = |code: &Code| {
        code.blocks()
            .into_iter()
            .map(|it| count(it, test))
            .sum::<usize>()
    };
    block
        .iter()
        .map(|code| usize::from(test(code)) + nested(code))
        .sum()
}

/// Puts each branch's last code in the place of its [`Code::Arrival`].
pub(super) fn complete_arrivals(block: &mut Vec<Code>, tails: &mut [Vec<Code>]) {
    match block.last_mut() {
        Some(&mut Code::Arrival(index)) => {
            block.pop();
            block.append(&mut tails[index]);
        }
        Some(last) => last
            .blocks_mut()
            .into_iter()
            .for_each(|it| complete_arrivals(it, tails)),
        None => {}
    }
}

pub(super) fn drop_meets_if_few(body: &mut Vec<Code>) {
    let is_meet = |code: &Code| matches!(code, Code::Meet(_));
    let mut pending = Vec::from_iter((count(body, &is_meet) <= FEW_MEETS).then_some(body));
    while let Some(block) = pending.pop() {
        block.retain(|code| !is_meet(code));
        pending.extend(block.iter_mut().flat_map(Code::blocks_mut));
    }
}

/// Drops what nothing reads, and marks the unread variables of patterns.
pub(super) fn prune(block: &mut Vec<Code>) -> Reads {
    let mut reads = Reads::new();
    let mut kept = Vec::new();
    while let Some(mut code) = block.pop() {
        let needed = match &mut code {
            Code::Let { pattern, .. } => bind(pattern, &mut reads),
            Code::Join { name, .. } => name.as_mut().is_some_and(|name| bind(name, &mut reads)),
            _ => true,
        };
        if !needed && !code.has_effect() {
            continue;
        }
        match &mut code {
            Code::Join { body, .. } => reads.extend(prune(body)),
            Code::If {
                pattern,
                then,
                otherwise,
                ..
            } => {
                let mut inner = prune(then);
                if let Some(pattern) = pattern {
                    bind(pattern, &mut inner);
                }
                reads.extend(inner.into_iter().chain(prune(otherwise)));
            }
            Code::Match { arms, .. } => {
                for (pattern, body) in arms {
                    let mut inner = prune(body);
                    bind(pattern, &mut inner);
                    reads.extend(inner);
                }
            }
            _ => {}
        }
        let variables = words(code.expression()).filter(|word| word.is_variable);
        reads.extend(variables.map(|word| word.text.to_owned()));
        kept.push(code);
    }
    block.extend(kept.into_iter().rev());
    reads
}

/// Takes the variables of `pattern` out of `reads`, and says whether any was there.
fn bind(pattern: &mut String, reads: &mut Reads) -> bool {
    let binders = pattern.split(": ").next().unwrap_or_default();
    let mut needed = false;
    let mut unread = Vec::new();
    for word in words(binders).filter(|word| word.is_variable && word.text != "mut") {
        if reads.remove(word.text) {
            needed = true;
        } else {
            unread.push(word.start);
        }
    }
    for start in unread.into_iter().rev() {
        pattern.insert(start, '_');
    }
    needed
}

/// What the value of a block becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Position {
    /// The function's result, as its last expression.
    Last,
    /// The function's result, by `return`.
    Early,
    /// The value of a join.
    Inner,
}

/// The text of a function's body.
pub(super) fn print(body: &[Code], fallible: bool) -> String {
    let mut printer = Printer {
        text: String::new(),
        fallible,
    };
    printer.block(body, Position::Last);
    printer.text
}

/// The opposite of a condition, which is a variable, a field or a negation.
pub(super) fn negate(condition: &str) -> String {
    match condition {
        "true" => "false".to_owned(),
        "false" => "true".to_owned(),
        _ => condition
            .strip_prefix('!')
            .map_or_else(|| format!("!{condition}"), str::to_owned),
    }
}

struct Printer {
    text: String,
    fallible: bool,
}

impl Printer {
    fn line(&mut self, line: std::fmt::Arguments<'_>) {
        let _ = writeln!(self.text, "{line}");
    }

    fn block(&mut self, block: &[Code], position: Position) {
        for code in block {
            match code {
                Code::Let { pattern, value } => self.line(format_args!("let {pattern} = {value};")),
                Code::Effect(value) => self.line(format_args!("{value};")),
                Code::Meet(step) => self.line(format_args!("rt::meet(&{step:?});")),
                Code::Arrival(_) => unreachable!("every join is completed"),
                Code::Join { name, body } => self.join(name.as_deref(), body),
                Code::If {
                    pattern,
                    value,
                    then,
                    otherwise,
                } => {
                    self.branch(pattern.as_deref(), value, then, otherwise, position);
                }
                Code::Match { value, arms } => {
                    self.line(format_args!("match {value} {{"));
                    for (pattern, body) in arms {
                        self.braced(format_args!("{pattern} =>"), body, position, "");
                    }
                    self.line(format_args!("}}"));
                }
                Code::Yield(value) if self.fallible && position != Position::Inner => {
                    self.result(&format!("Ok({value})"), position);
                }
                Code::Yield(value) => self.result(value, position),
                Code::Halt(fault) => {
                    let position = if position == Position::Last {
                        position
                    } else {
                        Position::Early
                    };
                    self.result(&format!("Err(Fault::{fault})"), position);
                }
            }
        }
    }

    fn braced(&mut self, head: std::fmt::Arguments<'_>, body: &[Code], at: Position, tail: &str) {
        self.line(format_args!("{head} {{"));
        self.block(body, at);
        self.line(format_args!("}}{tail}"));
    }

    fn result(&mut self, value: &str, position: Position) {
        match (position, value) {
            (Position::Early, "()") => self.line(format_args!("return;")),
            (Position::Early, _) => self.line(format_args!("return {value};")),
            (_, "()") => {}
            _ => self.line(format_args!("{value}")),
        }
    }

    fn join(&mut self, name: Option<&str>, body: &[Code]) {
        let head = name.map(|name| format!("let {name} =")).unwrap_or_default();
        let tail = if name.is_some() { ";" } else { "" };
        if let [Code::If { .. } | Code::Match { .. } | Code::Yield(_)] = body {
            self.line(format_args!("{head}"));
            self.block(body, Position::Inner);
            self.line(format_args!("{tail}"));
        } else {
            self.braced(format_args!("{head}"), body, Position::Inner, tail);
        }
    }

    /// Where it can, the shorter side returns early, so that the main path stays flat.
    fn branch(
        &mut self,
        pattern: Option<&str>,
        value: &str,
        then: &[Code],
        otherwise: &[Code],
        position: Position,
    ) {
        let condition = pattern.map_or(value.to_owned(), |pattern| {
            format!("let {pattern} = {value}")
        });
        if position == Position::Inner {
            self.braced(format_args!("if {condition}"), then, position, "");
            if !matches!(otherwise, [Code::Yield(value)] if value == "()") {
                self.braced(format_args!("else"), otherwise, position, "");
            }
        } else if size(then) < size(otherwise) {
            self.braced(format_args!("if {condition}"), then, Position::Early, "");
            self.block(otherwise, position);
        } else {
            match pattern {
                Some(_) => self.braced(
                    format_args!("{condition} else"),
                    otherwise,
                    Position::Early,
                    ";",
                ),
                None => self.braced(
                    format_args!("if {}", negate(value)),
                    otherwise,
                    Position::Early,
                    "",
                ),
            }
            self.block(then, position);
        }
    }
}
