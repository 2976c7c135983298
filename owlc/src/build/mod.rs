//! `owlc build`: from concretised Owl to a Rust crate.

mod code;
mod facts;
mod formats;
mod identifiers;
mod lower;
mod package;
mod types;
mod write;

use crate::concrete::ir::{Program, Secrecy, Type};
use crate::diagnostic::{self, Diagnostic, Span, refuse};
use crate::settings::Settings;
use crate::spec;
use crate::vendor::Files;
use facts::{Context, Facts};
use formats::Formats;
pub(crate) use identifiers::snake;
pub(crate) use package::allowed_lints;
pub(crate) use write::{format, write};

/// Lowering settles in a few passes; this only bounds a program that would not.
const MOST_PASSES: usize = 64;

pub(crate) struct Generated {
    pub files: Files,
    pub warnings: Vec<Diagnostic>,
}

/// Finds entries of the settings that do not fit the program.
pub(crate) fn check_settings(program: &Program, settings: &Settings) -> Result<(), String> {
    let package = &settings.package;
    let has_body = |name: &str| {
        program
            .routine(name)
            .is_some_and(|routine| routine.body.is_some())
    };
    if let Some(name) = package.export.iter().find(|name| !has_body(name)) {
        return Err(format!(
            "`export` lists `{name}`, which is not a def with a body"
        ));
    }
    for exit in &package.exits {
        let mut ty = match exit.split_once('.') {
            Some((owner, name)) => {
                let mut fields = program
                    .structure(owner)
                    .into_iter()
                    .flat_map(|owner| &owner.fields);
                fields
                    .find(|field| field.name == name)
                    .map(|field| &field.ty)
            }
            None => program
                .routine(exit)
                .filter(|_| has_body(exit))
                .map(|routine| &routine.result),
        };
        while let Some(Type::Option(payload)) = ty {
            ty = Some(payload);
        }
        if !matches!(ty, Some(Type::Bytes(Secrecy::Secret, _))) {
            return Err(format!(
                "`exits` lists `{exit}`, which is neither a def that returns secret bytes \
                 nor a `struct.field` that holds them"
            ));
        }
    }
    let is_part = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_');
    match &package.name {
        Some(name) if !name.starts_with(char::is_alphabetic) || !name.chars().all(is_part) => Err(
            format!("`{name}` is not a crate name: use letters, digits and hyphens"),
        ),
        _ => Ok(()),
    }
}

/// The crate of `program`, whose source file is `stem`.owl, not yet formatted.
pub(crate) fn generate(
    program: &Program,
    settings: &Settings,
    stem: &str,
) -> diagnostic::Result<Generated> {
    let zeros = &spec::zeros(program, settings, &spec::compile(program, settings)?);
    let mut facts = Facts::given(program, settings);
    for _ in 0..MOST_PASSES {
        let context = Context {
            program,
            settings,
            facts: &facts,
            zeros,
        };
        // Homes depend on what is known of states so far, so each pass finds them anew.
        let mut learned = Facts {
            homes: Default::default(),
            ..facts.clone()
        };
        let mut formats = Formats::default();
        let mut functions = Vec::new();
        for (routine, body) in program.exported(&settings.package.export) {
            let lowered = lower::lower(context, &mut learned, &mut formats, routine, body);
            if learned.joined.contains(&routine.name) == facts.joined.contains(&routine.name) {
                functions.extend(lowered?);
            }
        }
        if learned == facts {
            let files = package::assemble(context, stem, &functions, &formats)?;
            let warnings = facts.warnings.iter();
            let warnings =
                warnings.map(|(span, message, hint)| Diagnostic::warning(*span, message, *hint));
            return Ok(Generated {
                files,
                warnings: warnings.collect(),
            });
        }
        facts = learned;
    }
    refuse(
        program
            .routines
            .first()
            .map_or(Span::default(), |routine| routine.span),
        "the states of this program form too long a chain",
        "merge some of its routines",
    )
}
