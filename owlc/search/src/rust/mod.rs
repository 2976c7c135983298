//! Compiles accepted programs, many in one run of rustc, and holds their Rust to the interpreter.

mod compare;
mod harness;

use std::fmt::Write;
use std::fs::{self, File};
use std::io::{self, Error};
use std::path::{Path, PathBuf};
use std::process::Command;

use owl_search_driver::Reply;

use crate::compiler::{Answer, Compiler};
use crate::finding::{Finding, Kind};
use crate::interpret::{Corruption, Run, Setting};
use crate::oracle::{ideal, secret_places};
use crate::program::Program;
use crate::tree::{Form, Node};
use compare::Built;
use harness::Function;

/// Scripts for each program, in each of two worlds.
const SCRIPTS: u64 = 12;

/// `verify` costs as much as a check, so it gets only the programs with this many branches.
const VERIFIED_BRANCHES: usize = 3;

fn branches(program: &Node) -> usize {
    use Form::*;
    program
        .all()
        .iter()
        .filter(|node| matches!(node.form, If | Guard | Parse | Case | CaseAs))
        .count()
}

#[derive(Default)]
pub struct Batch {
    /// How many of its programs `build` accepted.
    pub built: usize,
    /// How many calls gave the same in Rust and in the interpreter.
    pub calls: usize,
    pub findings: Vec<Finding>,
}

struct Crate<'a> {
    program: &'a Node,
    module: String,
    functions: Vec<Function>,
}

/// The newest build of the driver among cargo's `libraries`.
fn driver(libraries: &Path) -> io::Result<PathBuf> {
    let is_driver =
        |name: &str| name.starts_with("libowl_search_driver-") && name.ends_with(".rlib");
    let files = fs::read_dir(libraries).into_iter().flatten().flatten();
    let builds = files.filter(|file| is_driver(&file.file_name().to_string_lossy()));
    let newest = builds.max_by_key(|file| {
        file.metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
    });
    newest.map(|file| file.path()).ok_or_else(|| {
        Error::other(format!(
            "{} holds no build of owl-search-driver: name cargo's `deps` with --libraries",
            libraries.display()
        ))
    })
}

/// Writes the executable `batch` in `directory`, or gives rustc's errors.
fn link(crates: &[Crate<'_>], directory: &Path, libraries: &Path) -> io::Result<Option<String>> {
    let mut text = "use owl_search_driver::{run, ticket};\n".to_owned();
    for Crate { module, .. } in crates {
        let _ = writeln!(text, "#[path = \"{module}/src/lib.rs\"] mod {module};");
    }
    let callers = crates
        .iter()
        .flat_map(|item| &item.functions)
        .map(|function| &*function.caller);
    let _ = writeln!(
        text,
        "fn main() -> std::io::Result<()> {{ run(&[\n{}]) }}",
        Vec::from_iter(callers).join(",\n")
    );
    fs::write(directory.join("batch.rs"), text)?;
    let output = Command::new("rustc")
        .args([
            "--edition=2024",
            "-Awarnings",
            "-Ccodegen-units=1",
            "--error-format=short",
            "--out-dir",
        ])
        .args([directory, &directory.join("batch.rs")])
        .arg(format!("-Ldependency={}", libraries.display()))
        .arg(format!(
            "--extern=owl_search_driver={}",
            driver(libraries)?.display()
        ))
        .output()?;
    Ok((!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into_owned()))
}

pub fn run(compiler: &Compiler, libraries: &Path, programs: &[Node]) -> io::Result<Batch> {
    let scratch = tempfile::tempdir_in(&compiler.scratch)?;
    let (directory, mut batch, mut crates) = (scratch.path(), Batch::default(), Vec::new());
    for (position, program) in programs.iter().enumerate() {
        let module = format!("program{position}");
        match compiler.build(program, &directory.join(&module))? {
            Answer::Accepted => {
                if branches(program) >= VERIFIED_BRANCHES
                    && let Answer::Refused(message) | Answer::Crashed(message) =
                        compiler.verify(program, &directory.join(&module))?
                {
                    batch
                        .findings
                        .push(Finding::new(Kind::VerifyFails, program, message));
                }
                let functions = harness::adopt(&directory.join(&module), &module)?;
                crates.push(Crate {
                    program,
                    module,
                    functions,
                });
            }
            Answer::Refused(_) => {}
            Answer::Crashed(message) => {
                batch
                    .findings
                    .push(Finding::new(Kind::BuildCrashes, program, message))
            }
        }
    }
    batch.built = crates.len();
    while let Some(errors) = if crates.is_empty() {
        return Ok(batch);
    } else {
        link(&crates, directory, libraries)?
    } {
        let blamed = |item: &Crate<'_>| {
            errors
                .lines()
                .find(|line| line.contains(&format!("/{}/src/", item.module)))
        };
        let Some((position, error)) = crates
            .iter()
            .enumerate()
            .find_map(|(at, item)| Some((at, blamed(item)?)))
        else {
            return Err(Error::other(format!(
                "the batch does not compile:\n{errors}"
            )));
        };
        batch.findings.push(Finding::new(
            Kind::RustDoesNotCompile,
            crates.remove(position).program,
            error.to_owned(),
        ));
    }
    execute(&crates, directory, &mut batch)?;
    Ok(batch)
}

fn execute(crates: &[Crate<'_>], directory: &Path, batch: &mut Batch) -> io::Result<()> {
    let mut first = 0;
    for item in crates {
        let built = Built {
            program: Program(&item.program.parts),
            functions: &item.functions,
            secret_places: &secret_places(Program(&item.program.parts)),
        };
        let (entries, choices) = (built.entries(), Corruption::choices(built.program, 0));
        let run = |number: u64| {
            // Half of the scripts have corrupt keys, with which their inputs are forged.
            let (seed, world) = (number / 2, number % 2);
            let corruption = &choices[if seed % 2 == 0 {
                0
            } else {
                (seed / 2 + 1) as usize % choices.len()
            }];
            Run::new(
                built.program,
                Setting {
                    world,
                    entries: Some(&entries),
                    ..ideal(corruption, seed)
                },
            )
        };
        let runs = Vec::from_iter((0..2 * SCRIPTS).map(run));
        let scripts = Vec::from_iter(runs.iter().map(|run| built.script(run, first)));
        first += item.functions.len();
        fs::write(directory.join("scripts"), serde_json::to_vec(&scripts)?)?;
        let output = Command::new(directory.join("batch"))
            .stdin(File::open(directory.join("scripts"))?)
            .output()?;
        if !output.status.success() {
            let message = String::from_utf8_lossy(&output.stderr).into_owned();
            batch
                .findings
                .push(Finding::new(Kind::RustDiffers, item.program, message));
            continue;
        }
        let replies =
            serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Vec<Reply>>();
        let replies = replies.collect::<Result<Vec<_>, _>>()?;
        let outcomes = runs
            .iter()
            .zip(&replies)
            .map(|(run, replies)| built.compare(run, replies));
        let difference = match outcomes.collect::<Result<Vec<_>, _>>() {
            Ok(outcomes) => {
                batch.calls += outcomes.iter().map(|(agreed, _)| agreed).sum::<usize>();
                // A halt of the compiler's own must come at the same call in both worlds.
                let halts_alone =
                    |(own, halts): (usize, bool), (other, _): (usize, bool)| halts && other > own;
                let mut pairs = outcomes.chunks_exact(2).zip(runs.chunks_exact(2));
                let is_alike = |runs: &[Run<'_>]| runs[0].view == runs[1].view;
                let found = pairs.find(|(ends, runs)| {
                    is_alike(runs)
                        && (halts_alone(ends[0], ends[1]) || halts_alone(ends[1], ends[0]))
                });
                found.map(|(ends, _)| {
                    (
                        Kind::RustHaltsOnSecret,
                        format!(
                            "call {} halts for one secret only",
                            ends[0].0.min(ends[1].0)
                        ),
                    )
                })
            }
            Err(difference) => Some(difference),
        };
        batch
            .findings
            .extend(difference.map(|(kind, evidence)| Finding::new(kind, item.program, evidence)));
    }
    Ok(())
}
