//! Runs owlc as a program, so that any build of it can be searched.

use std::fs;
use std::io::{self, Error};
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use crate::text::print;
use crate::tree::Node;

/// A hang is measured in processor time, so that a busy machine does not look like one.
/// The limit on the clock only ends a deadlock.
const LIMITS: &str = r#"ulimit -t 20 && ulimit -v 8000000 && ulimit -c 0 && exec timeout 600 "$@""#;

/// The lines of a report that say that nothing was taken on trust.
const NOTHING_TRUSTED: [&str; 2] = ["assumptions: 0", "trusted to reveal no secret: 0"];

pub enum Answer {
    Accepted,
    Refused(String),
    /// It panicked, was killed, or ran out of time.
    Crashed(String),
}

pub struct Compiler {
    program: PathBuf,
    pub scratch: TempDir,
}

impl Compiler {
    pub fn new(program: &Path) -> io::Result<Self> {
        let compiler = Self {
            program: program.to_owned(),
            scratch: TempDir::new()?,
        };
        // With a path for the runtime, `build` does not write a copy of it.
        fs::write(
            compiler.scratch.path().join("program.toml"),
            "crate.runtime = \"runtime\"\n",
        )?;
        match compiler.check(&Vec::new().into())? {
            Answer::Accepted => Ok(compiler),
            Answer::Refused(_) => Err(Error::other(format!(
                "{} does not accept the empty program",
                program.display()
            ))),
            Answer::Crashed(message) => Err(Error::other(message)),
        }
    }

    /// A program that passes only with something on trust counts as refused.
    pub fn check(&self, program: &Node) -> io::Result<Answer> {
        let (answer, report) = self.run(program, "check", &[])?;
        Ok(match answer {
            Answer::Accepted if !NOTHING_TRUSTED.iter().all(|line| report.contains(line)) => {
                Answer::Refused(report)
            }
            answer => answer,
        })
    }

    pub fn build(&self, program: &Node, directory: &Path) -> io::Result<Answer> {
        Ok(self
            .run(program, "build", &[Path::new("--out"), directory])?
            .0)
    }

    pub fn verify(&self, program: &Node, directory: &Path) -> io::Result<Answer> {
        Ok(self
            .run(program, "verify", &[Path::new("--rust"), directory])?
            .0)
    }

    fn run(
        &self,
        program: &Node,
        command: &str,
        options: &[&Path],
    ) -> io::Result<(Answer, String)> {
        let source = self.scratch.path().join("program.owl");
        fs::write(&source, print(program))?;
        let mut shell = Command::new("sh");
        shell
            .args(["-c", LIMITS, "sh"])
            .arg(&self.program)
            .arg(command)
            .arg(source)
            .args(options);
        let output = shell.output()?;
        let errors = String::from_utf8_lossy(&output.stderr);
        let answer = match output.status.code() {
            Some(0) => Answer::Accepted,
            Some(1) => Answer::Refused(errors.into_owned()),
            _ => Answer::Crashed(format!(
                "`owlc {command}` ended with {}: {}",
                output.status,
                errors.trim()
            )),
        };
        Ok((answer, String::from_utf8_lossy(&output.stdout).into_owned()))
    }
}
