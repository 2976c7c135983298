//! Reads tokens on demand. Owl's tokens depend on their context (`||crh||` is
//! four bars, `a || b` has one operator), so the parser says what it expects.

use super::ast::{Ident, Node};
use crate::diagnostic::{Result, Span, refuse};

/// Bounds the height of the tree, and so the recursion of every later pass.
/// Each statement of a routine is one level.
const MAX_DEPTH: usize = 1000;

/// Bound backtracking. Each token that is tried counts, and so does each byte that is read.
const TRIES_PER_BYTE: usize = 100;
const TRIES_FOR_ANY_FILE: usize = 10_000_000;

const KEYWORDS: &str = "Const DH Data False Ghost Lemma Name Option PubName SecName True Unit \
    aad adec admit adv aenc assert assume call choose_bv choose_idx corr corr_case debug def else \
    enum exists false false_elim forall get ghost gkdf idx if in include let mac mac_vrfy mackey \
    module name nonce pack pcase pkdec pkekey pkenc proof sec sigkey sign st_aead st_aead_dec \
    st_aead_enc static strict table then to true type unpack vrfy";

const DECLARATIONS: &str = "corr corr_group counter def enum func include \
    locality name nametype odh predicate struct type";

/// A position in a file, always at the start of a token.
pub(super) struct Parser<'a> {
    text: &'a str,
    file: usize,
    line_starts: Vec<usize>,
    at: usize,
    previous_end: usize,
    depth: usize,
    tries_left: usize,
    /// The routines that have been called since the last `def` began.
    pub calls: Vec<Ident>,
    /// See [`crate::diagnostic::Sources::ignored`].
    pub ignored: Vec<Span>,
}

fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '\'' | '?')
}

impl<'a> Parser<'a> {
    pub fn new(file: usize, text: &'a str) -> Self {
        let line_starts = text.match_indices('\n').map(|(at, _)| at + 1).collect();
        let tries_left =
            TRIES_FOR_ANY_FILE.saturating_add(text.len().saturating_mul(TRIES_PER_BYTE));
        let mut parser = Self {
            text,
            file,
            line_starts,
            at: 0,
            previous_end: 0,
            depth: 0,
            tries_left,
            calls: Vec::new(),
            ignored: Vec::new(),
        };
        parser.advance(0);
        parser
    }

    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn at_end(&self) -> bool {
        self.rest().is_empty()
    }

    /// Consumes `length` bytes and the blanks and comments after them.
    fn advance(&mut self, length: usize) {
        let start = self.at;
        self.at += length;
        self.previous_end = self.at;
        loop {
            self.at = self.text.len() - self.rest().trim_start().len();
            let rest = self.rest();
            if rest.starts_with("//") {
                self.at += rest.find('\n').unwrap_or(rest.len());
            } else if let Some(length) = block_comment_length(rest) {
                self.at += length;
            } else {
                break;
            }
        }
        self.tries_left = self.tries_left.saturating_sub(self.at - start);
    }

    fn span(&self, start: usize, end: usize) -> Span {
        let line = self.line_starts.partition_point(|&at| at <= start) + 1;
        Span {
            file: self.file,
            line,
            start,
            end: end.max(start),
        }
    }

    /// From `start` to the last token consumed.
    pub fn since(&self, start: usize) -> Span {
        self.span(start, self.previous_end)
    }

    pub fn node<Kind>(&self, start: usize, kind: Kind) -> Node<Kind> {
        Node::new(self.since(start), kind)
    }

    /// The word that comes next, which is empty before a symbol.
    pub fn word(&self) -> &'a str {
        let rest = self.rest();
        &rest[..rest.find(|c| !is_word_character(c)).unwrap_or(rest.len())]
    }

    /// Whether `token` comes next, and is not the start of a longer word.
    pub fn sees(&self, token: &str) -> bool {
        self.rest().strip_prefix(token).is_some_and(|after| {
            let is_word = token.ends_with(|c: char| c.is_ascii_alphabetic());
            !(is_word && after.starts_with(is_word_character))
        })
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.tries_left = self.tries_left.saturating_sub(1);
        let seen = self.sees(token);
        if seen {
            self.advance(token.len());
        }
        seen
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) {
            return Ok(());
        }
        if self.sees("==") || self.sees("!=") {
            return self.expected(
                &format!("`{token}`"),
                "only a proposition has `==` and `!=`: running code compares with `eq(a, b)`",
            );
        }
        self.expected(
            &format!("`{token}`"),
            &format!("add `{token}`, or check what comes just before"),
        )
    }

    /// Expects the `token` that ends a part of what began at `start`. Without it the part
    /// has run on to the end of its routine, so the fault is shown at the beginning.
    pub fn expect_for(&mut self, token: &str, start: usize, hint: &str) -> Result<()> {
        let is_over = self.at_end() || self.sees("}") || self.sees_declaration();
        if !is_over || self.sees(token) {
            return self.expect(token);
        }
        let length = self.text[start..]
            .find(|c| !is_word_character(c))
            .unwrap_or(0);
        let keyword = &self.text[start..start + length];
        refuse(
            self.span(start, start + length),
            format!("this `{keyword}` has no `{token}`"),
            hint,
        )
    }

    fn sees_declaration(&self) -> bool {
        DECLARATIONS.split(' ').any(|word| word == self.word())
    }

    /// After a fault in the declaration at `start`, goes on to the next that begins a line.
    pub fn recover(&mut self, start: usize) {
        self.depth = 0;
        let begins_line =
            |parser: &Self| parser.at > start && parser.text[..parser.at].ends_with('\n');
        while let Some(first) = self.rest().chars().next()
            && !(begins_line(self) && self.sees_declaration())
        {
            if self.sees("/*") || self.tries_left == 0 {
                self.at = self.text.len();
            } else if first != '"' || self.string().is_err() {
                self.advance(self.word().len().max(first.len_utf8()));
            }
        }
    }

    pub fn expected<T>(&self, what: &str, hint: &str) -> Result<T> {
        let Some(first) = self.rest().chars().next() else {
            let end = self.span(self.previous_end, self.previous_end);
            return refuse(end, format!("expected {what}, but the file ends"), hint);
        };
        if self.sees("/*") {
            return refuse(
                self.span(self.at, self.at + 2),
                "this comment never ends",
                "close it with `*/`",
            );
        }
        let length = self.word().len().max(first.len_utf8());
        let found = self.rest()[..length].replace(char::is_control, "\u{fffd}");
        refuse(
            self.span(self.at, self.at + length),
            format!("expected {what}, found `{found}`"),
            hint,
        )
    }

    /// Runs `parse`, and steps back if it fails.
    pub fn attempt<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let saved = (self.at, self.previous_end, self.depth);
        let parsed = parse(self).ok();
        if parsed.is_none() {
            (self.at, self.previous_end, self.depth) = saved;
        }
        parsed
    }

    /// Whether these tokens come next, without consuming them.
    pub fn sees_all(&mut self, tokens: &[&str]) -> bool {
        let saved = (self.at, self.previous_end);
        let seen = tokens.iter().all(|token| self.eat(token));
        (self.at, self.previous_end) = saved;
        seen
    }

    /// Consumes a word that has its meaning only before `next`, and is an identifier elsewhere.
    pub fn eat_before(&mut self, word: &str, next: &str) -> bool {
        self.sees_all(&[word, next]) && self.eat(word)
    }

    /// Counts one more level of the tree, until the enclosing [`Self::nested`] ends.
    pub fn deepen(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH || self.tries_left == 0 {
            return refuse(
                self.span(self.at, self.at),
                "the program is nested too deeply here",
                format!(
                    "split it into routines and functions; the limit is {MAX_DEPTH} levels or statements"
                ),
            );
        }
        Ok(())
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let depth = self.depth;
        self.deepen()?;
        let parsed = parse(self);
        self.depth = depth;
        parsed
    }

    pub fn sees_identifier(&self) -> bool {
        let word = self.word();
        word.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
            && !KEYWORDS.split_whitespace().any(|keyword| keyword == word)
    }

    pub fn identifier(&mut self) -> Result<Ident> {
        if !self.sees_identifier() {
            return self.expected(
                "an identifier",
                "an identifier starts with a letter or `_` and is not a keyword",
            );
        }
        self.any_word()
    }

    pub fn optional_identifier(&mut self) -> Result<Option<Ident>> {
        self.sees_identifier()
            .then(|| self.identifier())
            .transpose()
    }

    /// A word that may be a keyword, such as the `nonce` of `|nonce|`.
    pub fn any_word(&mut self) -> Result<Ident> {
        let (start, word) = (self.at, self.word());
        if word.is_empty() {
            return self.expected("a word", "a length is written like `|nonce|`");
        }
        self.advance(word.len());
        Ok(Ident {
            span: self.since(start),
            text: word.to_owned(),
        })
    }

    pub fn sees_digit(&self) -> bool {
        self.rest().starts_with(|c: char| c.is_ascii_digit())
    }

    pub fn number<N: std::str::FromStr>(&mut self) -> Result<N> {
        let word = self.word();
        match word.parse() {
            Ok(number) => {
                self.advance(word.len());
                Ok(number)
            }
            Err(_) => self.expected("a number", "a number is decimal and below 2^64"),
        }
    }

    pub fn hex(&mut self) -> Result<Vec<u8>> {
        let word = self.word();
        let byte = |pair: &[u8]| {
            let digit = |at: usize| char::from(*pair.get(at)?).to_digit(16);
            u8::try_from(digit(0)? * 16 + digit(1)?).ok()
        };
        let digits = word.strip_prefix("0x");
        match digits.and_then(|digits| digits.as_bytes().chunks(2).map(byte).collect()) {
            Some(bytes) => {
                self.advance(word.len());
                Ok(bytes)
            }
            None => self.expected(
                "bytes in hexadecimal",
                "write `0x` and two digits for each byte",
            ),
        }
    }

    /// The text between quotation marks, with its escapes as they are written.
    pub fn string(&mut self) -> Result<&'a str> {
        let mut is_escaped = false;
        let ends = |c: char| {
            let was_escaped = is_escaped;
            is_escaped = c == '\\' && !was_escaped;
            c == '\n' || c == '"' && !was_escaped
        };
        let inside = self.rest().strip_prefix('"').unwrap_or_default();
        match inside.find(ends) {
            Some(length) if inside[length..].starts_with('"') => {
                self.advance(length + 2);
                Ok(&inside[..length])
            }
            _ => self.expected("a string", "a string starts and ends with `\"` on one line"),
        }
    }

    /// The bytes that a string stands for.
    pub fn string_bytes(&mut self) -> Result<Vec<u8>> {
        let start = self.at;
        let (mut rest, mut bytes) = (self.string()?.as_bytes(), Vec::new());
        let digit = |digit: &u8| char::from(*digit).to_digit(16);
        while !rest.is_empty() {
            let (byte, length) = match rest {
                [b'\\', b'x', high, low, ..]
                    if let Some((high, low)) = digit(high).zip(digit(low)) =>
                {
                    ((high * 16 + low) as u8, 4)
                }
                [b'\\', same @ (b'\\' | b'"'), ..] => (*same, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b'r', ..] => (b'\r', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', ..] => {
                    return refuse(
                        self.since(start),
                        "this string has an unknown escape",
                        r#"the escapes are `\x` with two hexadecimal digits, `\\`, `\"`, `\n`, `\r` and `\t`"#,
                    );
                }
                _ => (rest[0], 1),
            };
            bytes.push(byte);
            rest = &rest[length..];
        }
        Ok(bytes)
    }

    /// One or more items with `separator` between them.
    pub fn separated<T>(
        &mut self,
        separator: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(separator) {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// Items separated by commas, then `close`. A comma may follow the last.
    pub fn until<T>(
        &mut self,
        close: &str,
        mut item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.sees(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                break;
            }
        }
        self.expect(close)?;
        Ok(items)
    }

    pub fn list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.expect(open)?;
        self.until(close, item)
    }

    /// A list that is left out when it is empty.
    pub fn optional_list<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnMut(&mut Self) -> Result<T>,
    ) -> Result<Vec<T>> {
        if self.sees("<=") || !self.eat(open) {
            Ok(Vec::new())
        } else {
            self.until(close, item)
        }
    }

    pub fn between<T>(
        &mut self,
        open: &str,
        close: &str,
        item: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect(open)?;
        let item = item(self)?;
        self.expect(close)?;
        Ok(item)
    }

    pub fn after<T>(
        &mut self,
        token: &str,
        item: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.expect(token)?;
        item(self)
    }

    /// An item that is present exactly when `token` introduces it.
    pub fn optional<T>(
        &mut self,
        token: &str,
        item: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat(token).then(|| item(self)).transpose()
    }
}

/// The tokens of `code`, with one space for the blanks and comments between two.
/// On one line, nothing would show where a comment ends and the code goes on.
pub(crate) fn on_one_line(code: &str) -> String {
    let (mut parser, mut line) = (Parser::new(0, code), String::new());
    while let Some(first) = parser.rest().chars().next() {
        let start = parser.at;
        if start > parser.previous_end && !line.is_empty() {
            line.push(' ');
        }
        if first != '"' || parser.string().is_err() {
            parser.advance(first.len_utf8());
        }
        line.push_str(&code[start..parser.previous_end]);
    }
    line.replace(char::is_control, "\u{fffd}")
}

/// The length of the comment that `text` starts with, if it ends. Comments nest.
fn block_comment_length(text: &str) -> Option<usize> {
    if !text.starts_with("/*") {
        return None;
    }
    let (mut at, mut open) = (2, 1);
    while open > 0 {
        match text.as_bytes().get(at..at + 2)? {
            b"/*" => (at, open) = (at + 2, open + 1),
            b"*/" => (at, open) = (at + 2, open - 1),
            _ => at += 1,
        }
    }
    Some(at)
}
