//! A compiler from the Owl protocol language to Rust.

mod build;
mod check;
mod concrete;
mod diagnostic;
#[cfg(fuzzing)]
pub mod fuzz;
mod modules;
mod resolve;
mod settings;
mod solver;
mod spec;
mod syntax;
mod vendor;
mod verify;

use std::path::Path;

pub use modules::build_modules;

use concrete::ir::Program;
use diagnostic::{Diagnostic, Sources};
use settings::Settings;
use syntax::ast::Declaration;
use vendor::Files;

/// Why a command did not succeed. It displays as the complete message for the user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The program, or the Rust made from it, is at fault.
    #[error("{0}")]
    Refused(String),
    /// The call is at fault: a file or a tool that it needs is missing or unusable.
    #[error("error: {0}")]
    Usage(String),
}

/// Passes recurse over the syntax tree, whose height the parser bounds.
/// This much address space holds the highest tree in an unoptimised build.
const STACK_BYTES: usize = 256 << 20;

/// Runs `work` on a stack that is large enough for any program.
fn on_large_stack<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn_scoped(scope, work)
            .map_err(|error| Error::Usage(format!("cannot start a thread: {error}")))?;
        thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// A parsed program with the text that it came from.
struct Source {
    files: Sources,
    declarations: Vec<Declaration>,
}

impl Source {
    fn load(file: &Path) -> Result<Self, Error> {
        let text = syntax::read(file)
            .map_err(|error| Error::Usage(format!("cannot read {}: {error}", file.display())))?;
        Self::parse(file, text)
    }

    fn parse(file: &Path, text: String) -> Result<Self, Error> {
        let mut files = Sources::default();
        match syntax::parse(file, text, &mut files) {
            Ok(declarations) => Ok(Self {
                files,
                declarations,
            }),
            Err(diagnostic) => Err(Error::Refused(diagnostic.render(&files))),
        }
    }

    fn refusal(&self, diagnostic: &Diagnostic) -> Error {
        Error::Refused(diagnostic.render(&self.files))
    }

    fn resolve(&self) -> Result<resolve::Items<'_>, Error> {
        resolve::resolve(&self.declarations).map_err(|diagnostic| self.refusal(&diagnostic))
    }

    fn concretise(&self, settings: &Settings) -> Result<Program, Error> {
        concrete::concretise(&self.resolve()?, &self.files, settings)
            .map_err(|diagnostic| self.refusal(&diagnostic))
    }
}

fn settings_beside(file: &Path) -> Result<Settings, Error> {
    Settings::beside(file).map_err(|error| {
        Error::Refused(format!(
            "error: {}: {}",
            error.path.display(),
            error.message
        ))
    })
}

/// The refusal of settings that do not fit the program in `file`.
fn unfit(file: &Path, message: &str) -> Error {
    Error::Refused(format!(
        "error: {}: {message}",
        file.with_extension("toml").display()
    ))
}

/// A source and its settings, each read once, so that every pass sees the same text.
struct Job<'a> {
    file: &'a Path,
    source: Source,
    settings: Settings,
    /// What has no effect, in the program or in its settings.
    warnings: Vec<String>,
}

impl<'a> Job<'a> {
    fn run<T: Send>(
        file: &'a Path,
        work: impl FnOnce(&Self) -> Result<T, Error> + Send,
    ) -> Result<T, Error> {
        on_large_stack(|| work(&Self::load(file)?))
    }

    fn load(file: &'a Path) -> Result<Self, Error> {
        let (source, settings) = (Source::load(file)?, settings_beside(file)?);
        let items = source.resolve()?;
        settings
            .fit(&items)
            .map_err(|message| unfit(file, &message))?;
        let ignored = source.files.ignored.iter().map(|span| {
            Diagnostic::warning(*span, "owlc passes over this", "remove it").render(&source.files)
        });
        let path = file.with_extension("toml");
        let idle = settings.idle_entries(&items).into_iter();
        let idle = idle.map(|fault| format!("warning: {}: {fault}", path.display()));
        let beside = source
            .files
            .names()
            .map(|it| Path::new(it).with_extension("toml"));
        let unread = beside
            .filter(|other| other.is_file() && other.canonicalize().ok() != path.canonicalize().ok())
            .map(|other| format!(
                "warning: {}: the settings beside an included file are not read; put them in {}",
                other.display(),
                path.display()
            ));
        let warnings = ignored.chain(idle).chain(unread).collect();
        Ok(Self {
            file,
            source,
            settings,
            warnings,
        })
    }

    fn program(&self) -> Result<Program, Error> {
        self.source.concretise(&self.settings)
    }

    fn check(&self, progress: &(dyn Fn(&str) + Sync)) -> Result<check::Verdict, Error> {
        let (source, settings) = (&self.source, &self.settings);
        check::check(&source.resolve()?, &source.files, settings, progress)
    }

    /// The crate before it is formatted, and the warnings.
    fn lower(&self, program: &Program) -> Result<(Files, Vec<String>), Error> {
        build::check_settings(program, &self.settings)
            .map_err(|message| unfit(self.file, &message))?;
        let stem = self.file.file_stem().unwrap_or_default().to_string_lossy();
        let generated = build::generate(program, &self.settings, &stem)
            .map_err(|diagnostic| self.source.refusal(&diagnostic))?;
        let warnings = generated
            .warnings
            .iter()
            .map(|warning| warning.render(&self.source.files));
        Ok((
            generated.files,
            self.warnings.iter().cloned().chain(warnings).collect(),
        ))
    }

    /// The crate as it will be written to `out`, and the warnings.
    fn generate(&self, program: &Program, out: &Path) -> Result<(Files, Vec<String>), Error> {
        let (mut files, warnings) = self.lower(program)?;
        if self.settings.package.runtime.is_none() {
            vendor::stand_alone(&mut files, out);
        }
        build::format(&mut files).map_err(Error::Usage)?;
        Ok((files, warnings))
    }

    fn build(&self, out: &Path) -> Result<Vec<String>, Error> {
        let (files, warnings) = self.generate(&self.program()?, out)?;
        build::write(&files, out).map_err(Error::Usage)?;
        Ok(warnings)
    }

    /// What `build` will have to say, as the end of the report of `check`.
    fn forecast(&self) -> String {
        // The report itself says why a program has no specification.
        let warnings = match self.program().map(|program| self.lower(&program)) {
            Ok(Err(refusal)) => return format!("`build` will refuse the program:\n{refusal}\n"),
            Ok(Ok((_, warnings))) => warnings,
            Err(_) => self.warnings.clone(),
        };
        warnings
            .iter()
            .map(|warning| format!("{warning}\n"))
            .collect()
    }

    fn trees<'p>(&self, program: &'p Program) -> Result<spec::Specification<'p>, Error> {
        spec::compile(program, &self.settings).map_err(|it| self.source.refusal(&it))
    }

    fn verify(
        &self,
        program: &Program,
        rust: &Path,
        unwritten: Option<&Files>,
    ) -> Result<String, Error> {
        let (trees, files) = (self.trees(program)?, &self.source.files);
        verify::verify(program, &self.settings, &trees, files, rust, unwritten)
    }
}

/// What [`prove`] has to tell.
#[derive(Debug)]
#[non_exhaustive]
pub struct Proof {
    /// The report of [`check`], then that of [`verify`].
    pub report: String,
    /// Those of [`check`], then those of [`build`].
    pub warnings: Vec<String>,
}

/// Does [`check`], [`build`] and [`verify`] on one reading of `file`.
/// It writes the crate to the directory `out` only if all three succeed.
pub fn prove(file: &Path, out: &Path, progress: &(dyn Fn(&str) + Sync)) -> Result<Proof, Error> {
    Job::run(file, |job| {
        let (checked, program) = (job.check(progress)?, job.program()?);
        let (files, warnings) = job.generate(&program, out)?;
        let report = checked.report + &job.verify(&program, out, Some(&files))?;
        build::write(&files, out).map_err(Error::Usage)?;
        let warnings = [checked.warnings, warnings].concat();
        Ok(Proof { report, warnings })
    })
}

/// Compiles the program in `file` to a crate in the directory `out`, and gives any warnings.
/// It proves nothing about either.
pub fn build(file: &Path, out: &Path) -> Result<Vec<String>, Error> {
    Job::run(file, |job| job.build(out))
}

/// Proves the program in `file` secure by Owl's type system, and returns a report
/// that lists its assumptions and says if [`build`] will object.
/// `progress` is told of each routine as it starts.
pub fn check(file: &Path, progress: &(dyn Fn(&str) + Sync)) -> Result<String, Error> {
    Job::run(file, |job| {
        let verdict = job.check(progress)?;
        let warnings: String = verdict
            .warnings
            .iter()
            .map(|it| format!("{it}\n"))
            .collect();
        Ok(verdict.report + &warnings + &job.forecast())
    })
}

/// The interaction trees of the program in `file`, as text.
pub fn spec(file: &Path) -> Result<String, Error> {
    Job::run(file, |job| {
        Ok(spec::print(&job.trees(&job.program()?)?, &job.source.files))
    })
}

/// Proves that the crate in the directory `rust` does what the program in `file` says, and gives a report.
pub fn verify(file: &Path, rust: &Path) -> Result<String, Error> {
    Job::run(file, |job| job.verify(&job.program()?, rust, None))
}
