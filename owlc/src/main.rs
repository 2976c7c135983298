//! The `owlc` command.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Parser;
use owlc::Error;

/// A check that takes longer than this shows its progress.
const QUIET_TIME: Duration = Duration::from_secs(1);

/// Compiles protocols written in Owl to Rust.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 holds, 1 the program or its Rust is refused, 2 wrong call or missing tool."
)]
enum Command {
    /// Check, build and verify; write the crate only if all three succeed
    Prove {
        /// The Owl source; settings are read from the .toml file of the same name
        file: PathBuf,
        /// The crate's directory, in which Cargo.toml and src/ are replaced
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Prove a program secure by Owl's type system, with Z3
    Check {
        /// The Owl source; settings are read from the .toml file of the same name
        file: PathBuf,
    },
    /// Compile a program to a Rust crate, without a solver and without any proof
    Build {
        /// The Owl source; settings are read from the .toml file of the same name
        file: PathBuf,
        /// The crate's directory, in which Cargo.toml and src/ are replaced
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
    },
    /// Print the interaction trees that generated Rust must follow
    Spec {
        /// The Owl source
        file: PathBuf,
    },
    /// Prove that a generated crate does exactly what its source says; needs z3
    Verify {
        /// The Owl source
        file: PathBuf,
        /// The crate's directory
        #[arg(long, value_name = "DIR")]
        rust: PathBuf,
    },
}

/// Runs a command and returns what it has to say on standard output.
fn run(command: Command) -> Result<String, Error> {
    let start = Instant::now();
    let tell = |line: &str| drop(writeln!(io::stderr(), "{line}"));
    let progress = |step: &str| {
        if start.elapsed() > QUIET_TIME {
            tell(step);
        }
    };
    let (report, warnings) = match command {
        Command::Prove { file, out } => {
            let proof = owlc::prove(&file, &out, &progress)?;
            (proof.report, proof.warnings)
        }
        Command::Check { file } => (owlc::check(&file, &progress)?, Vec::new()),
        Command::Build { file, out } => (String::new(), owlc::build(&file, &out)?),
        Command::Spec { file } => (owlc::spec(&file)?, Vec::new()),
        Command::Verify { file, rust } => (owlc::verify(&file, &rust)?, Vec::new()),
    };
    warnings.iter().for_each(|warning| tell(warning));
    Ok(report)
}

fn main() -> ExitCode {
    let outcome =
        run(Command::parse()).and_then(|report| match io::stdout().write_all(report.as_bytes()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(Error::Usage(format!("cannot write the result: {error}")))
            }
            _ => Ok(()),
        });
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    // With standard error closed, the exit status is all that can be said.
    let _ = writeln!(io::stderr(), "{error}");
    ExitCode::from(match error {
        Error::Refused(_) => 1,
        Error::Usage(_) => 2,
    })
}
