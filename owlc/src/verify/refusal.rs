//! Why verification stops, and how that is told.

use std::fmt::Write;
use std::rc::Rc;

use crate::Error;
use crate::diagnostic::{Sources, Span};

pub(super) type Result<T> = std::result::Result<T, Stop>;

#[derive(Debug)]
pub(super) enum Stop {
    Refused(Box<Refusal>),
    /// Nothing was decided: a file or the solver failed.
    Failed(Error),
}

#[derive(Debug, Default)]
pub(super) struct Refusal {
    pub message: String,
    /// Whether the verifier gave up at one of its limits, so that the Rust may well be right.
    pub is_limit: bool,
    pub routine: Option<String>,
    pub rust: Option<Place>,
    pub owl: Option<Span>,
    /// The conditions of the path on which it happens.
    pub path: Vec<String>,
}

/// A line of the generated crate.
#[derive(Clone, Debug, Default)]
pub(super) struct Place {
    pub file: Rc<str>,
    pub line: usize,
}

impl Place {
    /// The place of `item` in the same file.
    pub(super) fn of(&self, item: &impl syn::spanned::Spanned) -> Self {
        self.at(item.span())
    }

    pub(super) fn at(&self, span: proc_macro2::Span) -> Self {
        Self {
            file: Rc::clone(&self.file),
            line: span.start().line,
        }
    }

    pub(super) fn refuse<T>(&self, message: impl Into<String>) -> Result<T> {
        refuse(message).in_rust(self)
    }
}

pub(super) fn refuse<T>(message: impl Into<String>) -> Result<T> {
    let message = message.into();
    Err(Stop::Refused(Box::new(Refusal {
        message,
        ..Refusal::default()
    })))
}

/// Refuses input that is past a limit, which `message` names.
pub(super) fn exceeds<T>(message: String) -> Result<T> {
    refuse(message + ", which is the limit").amend(|refusal| refusal.is_limit = true)
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Adds to a refusal what it does not yet say.
pub(super) trait Locate: Sized {
    fn amend(self, change: impl FnOnce(&mut Refusal)) -> Self;

    fn in_rust(self, place: &Place) -> Self {
        self.amend(|refusal| refusal.rust = refusal.rust.take().or(Some(place.clone())))
    }

    fn in_owl(self, span: Span) -> Self {
        self.amend(|refusal| refusal.owl = refusal.owl.or(Some(span)))
    }
}

impl<T> Locate for Result<T> {
    fn amend(mut self, change: impl FnOnce(&mut Refusal)) -> Self {
        if let Err(Stop::Refused(refusal)) = &mut self {
            change(refusal);
        }
        self
    }
}

impl Stop {
    pub(super) fn render(self, files: &Sources) -> Error {
        let refusal = match self {
            Self::Failed(error) => return error,
            Self::Refused(refusal) => refusal,
        };
        let routine = refusal.routine.map(|name| format!("in `{name}`: "));
        let mut text = format!("error: {}{}", routine.unwrap_or_default(), refusal.message);
        match refusal.rust {
            Some(Place { file, line: 0 }) => drop(write!(text, "\n  Rust: {file}")),
            Some(Place { file, line }) => drop(write!(text, "\n  Rust: {file}:{line}")),
            None => {}
        }
        if let Some(span) = refusal.owl {
            let _ = write!(text, "\n  Owl:  {}", files.place(span));
        }
        if !refusal.path.is_empty() {
            let _ = write!(text, "\n  when: {}", refusal.path.join("\n   and: "));
        }
        let hint = match refusal.is_limit {
            true => "split the routine, or make its values smaller",
            false => "`owlc build` writes the crate afresh; `owlc spec` shows what it must do",
        };
        Error::Refused(format!("{text}\nhint: {hint}"))
    }
}
