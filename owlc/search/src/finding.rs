//! A program on which owlc is wrong.

use std::fmt;

use crate::interpret::Violation;
use crate::text::print;
use crate::tree::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// `check` accepts a program that the interpreter sees go wrong.
    Accepts(Violation),
    CheckCrashes,
    /// `check` refuses a program for what owlc itself has added to it.
    BlamesItself,
    BuildCrashes,
    /// `verify` crashes on what `build` wrote, or refuses it.
    VerifyFails,
    RustDoesNotCompile,
    RustDiffers,
    RustRepeatsNonce,
    /// A result lets the caller read something of a secret.
    RustShowsSecret,
    /// It halts where the source does not, and a secret decides whether.
    RustHaltsOnSecret,
}

pub struct Finding {
    pub kind: Kind,
    pub program: Node,
    evidence: String,
}

impl Finding {
    pub fn new(kind: Kind, program: &Node, evidence: String) -> Self {
        Self {
            kind,
            program: program.clone(),
            evidence,
        }
    }
}

/// As an Owl file, which the search can read again.
impl fmt::Display for Finding {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "// {:?}", self.kind)?;
        for line in self.evidence.lines() {
            writeln!(formatter, "// {line}")?;
        }
        formatter.write_str(&print(&self.program))
    }
}
