//! `owlc check`: Owl's security type system.
//!
//! Each routine runs once on unknown values. A typing rule turns into goals,
//! which are formulas over those values and over which names are corrupt, and
//! Z3 must prove every goal from the facts of its path. Only `unsat` counts.
//!
//! | Files | Job |
//! |---|---|
//! | `theory.smt2`, `axioms` | what is taken for granted |
//! | `terms`, `bytes`, `prover` | formulas, and the solver |
//! | `values`, `labels`, `goals` | what is known and what is demanded |
//! | `meaning`, `atoms`, `built_in`, `operators`, `keys`, `types`, `demands`, `events`, `layout` | the pure part of the language |
//! | `routines`, `matching`, `proofs`, `crypto`, `counters`, `kdf`, `declarations` | the typing rules |
//! | `report`, `supplied` | what a reader must agree to |
//! | `justify` | the specification adds nothing to what they permit |

mod atoms;
mod axioms;
mod built_in;
mod bytes;
mod context;
mod counters;
mod crypto;
mod declarations;
mod demands;
mod events;
mod goals;
mod justify;
mod kdf;
mod keys;
mod labels;
mod layout;
mod matching;
mod meaning;
mod operators;
mod proofs;
mod prover;
mod report;
mod routines;
mod supplied;
mod terms;
mod types;
mod values;

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;

use crate::concrete::formats::Formats;
use crate::diagnostic::{Faults, Sources};
use crate::resolve::Items;
use crate::settings::Settings;
use crate::solver::Solver;
use crate::syntax::ast::{DeclarationKind, Def};
use crate::{Error, on_large_stack};
use context::{Checked, Checker, Findings, Stop};
use justify::{Specified, Usage};
use meaning::Meaning;
use prover::Prover;
use terms::Terms;

/// A routine, or with `None` the declarations. Jobs share nothing, so neither
/// the verdict nor the message depends on how they fall on threads.
type Job<'a> = Option<&'a Def>;

/// What there is to say of a program that holds.
#[derive(Debug)]
pub(crate) struct Verdict {
    pub report: String,
    pub warnings: Vec<String>,
}

/// Checks a program. `progress` hears of each job as it starts.
pub(crate) fn check(
    items: &Items<'_>,
    sources: &Sources,
    settings: &Settings,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Verdict, Error> {
    justify::with_specification(items, sources, settings, |specified| {
        check_against(items, sources, settings, specified, progress)
    })
}

/// `specified` is `None` for a program that cannot be compiled.
fn check_against(
    items: &Items<'_>,
    sources: &Sources,
    settings: &Settings,
    specified: Option<Specified<'_>>,
    progress: &(dyn Fn(&str) + Sync),
) -> Result<Verdict, Error> {
    let routines = items
        .declarations
        .iter()
        .filter_map(|declaration| match &*declaration.kind {
            DeclarationKind::Def(def)
                if std::ptr::eq(def, items.defs[def.head.name.text.as_str()]) =>
            {
                Some(Some(def))
            }
            _ => None,
        });
    let jobs: Vec<Job<'_>> = [None].into_iter().chain(routines).collect();
    let (next, failed) = (AtomicUsize::new(0), AtomicBool::new(false));
    let work = || {
        let mut solver = Solver::start()?;
        let mut outcomes = Vec::new();
        while !failed.load(Ordering::Relaxed)
            && let number = next.fetch_add(1, Ordering::Relaxed)
            && let Some(&job) = jobs.get(number)
        {
            let name = job.map_or("the declarations", |def| &def.head.name.text);
            progress(&format!("[{}/{}] checking {name}", number + 1, jobs.len()));
            let terms = Terms::new();
            let meaning = Meaning {
                terms: &terms,
                items,
                formats: Formats { items, settings },
                sources,
                steps: &Cell::new(0),
            };
            let outcome = run(
                job,
                specified,
                Checker::new(meaning, Prover::new(&terms, &mut solver)),
            );
            // Routines rest on the declarations, but not on each other's bodies.
            let is_fatal = job.is_none() || matches!(outcome, Err(Stop::Solver(_)));
            failed.fetch_or(outcome.is_err() && is_fatal, Ordering::Relaxed);
            outcomes.push((number, outcome));
        }
        Ok(outcomes)
    };
    let threads = thread::available_parallelism()
        .map_or(1, usize::from)
        .min(jobs.len());
    let by_thread = thread::scope(|scope| {
        let workers: Vec<_> = (0..threads)
            .map(|_| scope.spawn(|| on_large_stack(work)))
            .collect();
        let joined = workers.into_iter().map(|worker| {
            worker
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        });
        joined.collect::<Result<Vec<_>, Error>>()
    })?;

    let mut outcomes: Vec<_> = by_thread.into_iter().flatten().collect();
    outcomes.sort_by_key(|&(number, _)| number);
    let mut all = Findings::default();
    let mut usages = Vec::new();
    let mut faults = Faults::default();
    for (number, outcome) in outcomes {
        let outcome = match outcome {
            Err(Stop::Solver(error)) => return Err(error),
            Err(Stop::Refused(diagnostic)) => Err(diagnostic),
            Ok(found) => Ok(found),
        };
        let Some((findings, usage)) = faults.note(outcome) else {
            if jobs[number].is_none() {
                break;
            }
            continue;
        };
        usages.extend(usage);
        all.assumptions.extend(findings.assumptions);
        all.secret_verifications
            .extend(findings.secret_verifications);
        all.unreachable.extend(findings.unreachable);
        all.unreachable_outputs.extend(findings.unreachable_outputs);
        all.exposures.extend(findings.exposures);
        all.supplied_keys.extend(findings.supplied_keys);
        all.warnings.extend(findings.warnings);
        all.questions += findings.questions;
    }
    let runs = || specified.map_or(Ok(()), |it| it.justify_runs(items, &usages));
    (faults.finish().and_then(|()| runs()))
        .map_err(|diagnostic| Error::Refused(diagnostic.render(sources)))?;
    let warnings: Vec<_> = all.warnings.iter().map(|it| it.render(sources)).collect();
    let warnings = report::distinct(&warnings);
    let report = report::report(&all, items, settings, sources);
    Ok(Verdict { report, warnings })
}

fn run<'a>(
    job: Job<'a>,
    specified: Option<Specified<'_>>,
    mut checker: Checker<'a>,
) -> Checked<(Findings, Option<Usage>)> {
    for axiom in checker.meaning.axioms()? {
        checker.prover.learn(axiom);
    }
    match job {
        Some(def) => checker.routine(def)?,
        None => checker.declarations()?,
    }
    let usage = (job.zip(specified))
        .map(|(def, specified)| checker.justify(def, specified))
        .transpose()?;
    let findings = Findings {
        questions: checker.prover.questions,
        ..checker.findings
    };
    Ok((findings, usage))
}
