//! Source files, places in them, and the one shape that every refusal and warning takes.

use std::fmt::Write;

/// A range of bytes in one source file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Span {
    /// The file's position in [`Sources`].
    pub file: usize,
    /// The line of `start`, counted from one.
    pub line: usize,
    pub start: usize,
    pub end: usize,
}

/// Every file that has been read, so that a span can be shown as text.
#[derive(Debug, Default)]
pub(crate) struct Sources {
    files: Vec<(String, String)>,
    /// What the program says for other checkers, and owlc passes over.
    pub ignored: Vec<Span>,
}

impl Sources {
    /// Registers a file and returns the number that its spans carry.
    pub fn add(&mut self, name: String, text: String) -> usize {
        self.files.push((name, text));
        self.files.len() - 1
    }

    /// The path of each file.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(name, _)| name.as_str())
    }

    /// `file:line`, for a mention in running text.
    pub fn place(&self, span: Span) -> String {
        format!("{}:{}", self.files[span.file].0, span.line)
    }

    /// The name of a span's file, without directory or extension.
    pub fn stem(&self, span: Span) -> String {
        let path = std::path::Path::new(&self.files[span.file].0);
        path.file_stem()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    /// The code under a span, on one line and without comments.
    pub fn quote(&self, span: Span) -> String {
        let text = &self.files[span.file].1[span.start..span.end];
        crate::syntax::on_one_line(text)
    }

    /// The first line of a span, with the span underlined.
    fn excerpt(&self, span: Span) -> String {
        let (name, text) = &self.files[span.file];
        let line_start = text[..span.start].rfind('\n').map_or(0, |at| at + 1);
        let line_end = text[span.start..]
            .find('\n')
            .map_or(text.len(), |at| span.start + at);
        let column = text[line_start..span.start].chars().count();
        let width = text[span.start..span.end.clamp(span.start, line_end)]
            .trim_end()
            .chars()
            .count();
        let skipped = if column > EXCERPT_WIDTH * 3 / 4 {
            column - EXCERPT_WIDTH / 2
        } else {
            0
        };
        let shown: String = text[line_start..line_end]
            .chars()
            .skip(skipped)
            .take(EXCERPT_WIDTH)
            .map(|c| if c.is_control() { ' ' } else { c })
            .collect();
        let margin = " ".repeat(span.line.to_string().len());
        let indent = column - skipped;
        format!(
            "{margin}--> {name}:{line}:{}\n{margin} |\n{line} | {}\n{margin} | {}{}\n",
            column + 1,
            shown.trim_end(),
            " ".repeat(indent),
            "^".repeat(width.clamp(1, EXCERPT_WIDTH - indent)),
            line = span.line,
        )
    }
}

/// The most characters of one source line that a message shows.
const EXCERPT_WIDTH: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Severity {
    /// The program is refused.
    Error,
    /// The program is accepted, but is unlikely to do what its author meant.
    Warning,
}

/// What is wrong with a program, where, and how to cure it.
#[derive(Clone, Debug)]
pub(crate) struct Diagnostic {
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    pub hint: String,
    /// Further facts, each with the place that it is about if it has one.
    pub notes: Vec<(Option<Span>, String)>,
    /// Other faults that the same pass found, in the order of the source.
    later: Vec<Diagnostic>,
}

/// The result of a pass, or of a part of one.
pub(crate) type Result<T> = std::result::Result<T, Box<Diagnostic>>;

impl Diagnostic {
    pub fn new(span: Span, message: impl Into<String>, hint: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            severity: Severity::Error,
            span,
            message: message.into(),
            hint: hint.into(),
            notes: Vec::new(),
            later: Vec::new(),
        })
    }

    pub fn warning(span: Span, message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            ..*Self::new(span, message, hint)
        }
    }

    pub fn note(mut self: Box<Self>, span: Option<Span>, text: impl Into<String>) -> Box<Self> {
        self.notes.push((span, text.into()));
        self
    }

    pub fn render(&self, sources: &Sources) -> String {
        let severity = match self.severity {
            Severity::Error => "error",
            Severity::Warning => "warning",
        };
        let mut text = format!(
            "{severity}: {}\n{}",
            self.message,
            sources.excerpt(self.span)
        );
        for (span, note) in &self.notes {
            let excerpt = span.map(|span| sources.excerpt(span)).unwrap_or_default();
            let _ = write!(text, "note: {note}\n{excerpt}");
        }
        let _ = write!(text, "hint: {}", self.hint);
        for other in self.later.iter().take(MOST_SHOWN - 1) {
            let _ = write!(text, "\n\n{}", other.render(sources));
        }
        if self.later.len() >= MOST_SHOWN {
            let _ = write!(text, "\n\nand {} more", self.later.len() + 1 - MOST_SHOWN);
        }
        text
    }
}

/// Of the faults in one run.
const MOST_SHOWN: usize = 20;

/// The faults of parts that do not depend on each other.
#[derive(Default)]
pub(crate) struct Faults(Vec<Diagnostic>);

impl Faults {
    /// The value, or else `None` and one more fault. Two parts may share a definition, and so a fault.
    pub fn note<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let is_new = |fault: &Diagnostic| {
            !self
                .0
                .iter()
                .take(MOST_SHOWN)
                .any(|it| (it.span, &it.message) == (fault.span, &fault.message))
        };
        match outcome {
            Ok(value) => return Some(value),
            Err(fault) if is_new(&fault) => self.0.push(*fault),
            Err(_) => {}
        }
        None
    }

    /// Whether it is not worth looking for more.
    pub fn are_many(&self) -> bool {
        self.0.len() >= MOST_SHOWN
    }

    /// Refuses the program if there is any.
    pub fn finish(self) -> Result<()> {
        let mut faults = self.0.into_iter();
        match faults.next() {
            Some(first) => Err(Box::new(Diagnostic {
                later: faults.collect(),
                ..first
            })),
            None => Ok(()),
        }
    }
}

/// Refuses the program at `span`.
pub(crate) fn refuse<T>(
    span: Span,
    message: impl Into<String>,
    hint: impl Into<String>,
) -> Result<T> {
    Err(Diagnostic::new(span, message, hint))
}
