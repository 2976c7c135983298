//! What is wrong or doubtful in a file.

use std::io::Write;
use std::path::Path;

use super::Error;

/// Of each severity. A file with more is not a configuration at all.
const MAX_LISTED: usize = 1000;

#[derive(Debug)]
pub struct Diagnostic {
    /// Zero for the file as a whole.
    pub line: usize,
    pub is_error: bool,
    pub cause: String,
}

#[derive(Debug, Default)]
pub struct Diagnostics {
    pub listed: Vec<Diagnostic>,
    errors: usize,
    warnings: usize,
}

impl Diagnostics {
    pub fn error(&mut self, line: usize, cause: impl Into<String>) {
        self.errors += 1;
        self.list(self.errors, line, true, cause.into());
    }

    pub fn warn(&mut self, line: usize, cause: impl Into<String>) {
        self.warnings += 1;
        self.list(self.warnings, line, false, cause.into());
    }

    fn list(&mut self, count: usize, line: usize, is_error: bool, cause: String) {
        if count <= MAX_LISTED {
            self.listed.push(Diagnostic {
                line,
                is_error,
                cause,
            });
        }
    }

    pub fn verdict(&self, path: &Path) -> Result<(), Error> {
        match self.errors {
            0 => Ok(()),
            errors => Err(Error::Invalid(path.into(), errors)),
        }
    }

    pub fn print(&self, path: &Path) {
        let path = path.display();
        let mut text = String::new();
        for diagnostic in &self.listed {
            let severity = if diagnostic.is_error {
                "error"
            } else {
                "warning"
            };
            text += &match diagnostic.line {
                0 => format!("{path}: {severity}: {}\n", diagnostic.cause),
                line => format!("{path}:{line}: {severity}: {}\n", diagnostic.cause),
            };
        }
        let unlisted = self.errors + self.warnings - self.listed.len();
        if unlisted > 0 {
            text += &format!("{path}: and {unlisted} more\n");
        }
        let _ = std::io::stderr().write_all(text.as_bytes());
    }
}

/// A value for a message: quoted, unless it might be a key in the wrong place.
pub fn quote(value: &str) -> String {
    let is_key_digit = |c: char| c.is_ascii_alphanumeric() || "+/".contains(c);
    let longest_run = value.split(|c| !is_key_digit(c)).map(str::len).max();
    if longest_run > Some(20) || value.len() > 80 || value.contains(['=', ' ']) {
        "the value".into()
    } else {
        format!("{value:?}")
    }
}
