//! Faults planted in the model. Each that changes the generated Rust must be refused by the
//! checker, or else be of a kind that no theorem covers and fail the tests against boringtun.
//!
//! `MODEL_MUTANTS=all cargo test -p owlc --test wireguard mutant -- --nocapture` tries every one.
//! A number tries that many, and `MUTATION_SEED` picks other variables and another sample.

mod interoperation;
mod mutants;
mod uncovered;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{env, fs, thread};

use interoperation::Libraries;
use mutants::Mutant;
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use tempfile::TempDir;
use uncovered::Uncovered;

use crate::model::Model;

/// Two of each kind.
const SAMPLE: usize = 16;
const WORKERS: usize = 2;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    /// The edit makes no program, and says nothing of the proof.
    NoProgram,
    RefusedByCheck,
    /// The edit is to the proof alone.
    SameRust,
    RefusedByBuild,
    /// A routine's signature has changed, so that there is nothing to test.
    DoesNotFitTheGlue,
    /// The Rust differs, but not in a way that the glue can observe.
    NoEffect,
    FailsToInteroperate(Uncovered),
    Missed(&'static str),
}

/// In a seeded order that takes the kinds in turn, so that a small sample has them all.
fn candidates(model: &Model) -> Vec<(&str, Mutant)> {
    let seed = env::var("MUTATION_SEED").map_or(0, |it| it.parse().expect("a seed from 0 to 255"));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut all = Vec::new();
    for (file, text) in model.sources() {
        all.extend(
            mutants::of(text, &mut random)
                .into_iter()
                .map(|it| (file, it)),
        );
    }
    all.sort_by_cached_key(|_| random.next_u64());
    let mut counts = BTreeMap::new();
    all.sort_by_cached_key(|(_, it)| *counts.entry(it.kind).and_modify(|n| *n += 1).or_insert(0));
    all
}

/// The text of each Rust file of a generated crate.
fn rust(generated: &TempDir) -> BTreeMap<std::ffi::OsString, String> {
    let files = fs::read_dir(generated.path().join("src"))
        .unwrap()
        .map(Result::unwrap);
    files
        .map(|it| (it.file_name(), fs::read_to_string(it.path()).unwrap()))
        .collect()
}

fn fate(file: &str, mutant: &Mutant, original: &TempDir, libraries: &Libraries) -> Fate {
    let model = Model::load().splice(file, mutant.span.clone(), &mutant.new);
    if let Err(refusal) = model.check() {
        let is_no_program = ["error: expected", "error: unknown"];
        return match is_no_program.iter().any(|it| refusal.starts_with(it)) {
            true => Fate::NoProgram,
            false => Fate::RefusedByCheck,
        };
    }
    let Ok(generated) = model.build() else {
        return Fate::RefusedByBuild;
    };
    if rust(&generated) == rust(original) {
        return Fate::SameRust;
    }
    let unedited = Model::load();
    let text = unedited.source(file);
    let uncovered = uncovered::classify(file, text, mutant);
    match (libraries.interoperate(generated.path()), uncovered) {
        (Ok(true), _) if uncovered::has_no_effect(text, mutant) => Fate::NoEffect,
        (Ok(true), _) => Fate::Missed("it passes the tests against boringtun"),
        (_, None) => Fate::Missed("a theorem should have covered it"),
        (Ok(false), Some(uncovered)) => Fate::FailsToInteroperate(uncovered),
        (Err(complaint), Some(_)) if complaint.contains("/glue/src/") => Fate::DoesNotFitTheGlue,
        (Err(complaint), _) => panic!("{complaint}"),
    }
}

#[test]
fn every_mutant_is_refused_or_fails_to_interoperate() {
    let count = match env::var("MODEL_MUTANTS").as_deref() {
        Ok("all") => usize::MAX,
        Ok(number) => number.parse().expect("MODEL_MUTANTS is `all` or a number"),
        Err(_) => SAMPLE,
    };
    let (model, libraries) = (Model::load(), Libraries::build());
    let original = model.build().unwrap();
    model.check().unwrap();
    assert_eq!(libraries.interoperate(original.path()), Ok(true));

    let candidates = candidates(&model);
    let queue = Mutex::new(candidates.iter().take(count));
    let fates = Mutex::new(BTreeMap::new());
    let next = || queue.lock().unwrap().next();
    let work = || {
        while let Some((file, mutant)) = next() {
            let fate = fate(file, mutant, &original, &libraries);
            let (
                text,
                Mutant {
                    kind, span, new, ..
                },
            ) = (model.source(file), mutant);
            let (line, old) = (text[..span.start].split('\n').count(), &text[span.clone()]);
            println!("{fate:?}: {kind:?} {file}:{line}: {old:?} -> {new:?}");
            *fates.lock().unwrap().entry(fate).or_insert(0) += 1;
        }
    };
    thread::scope(|scope| (0..WORKERS).for_each(|_| drop(scope.spawn(work))));

    let fates = fates.into_inner().unwrap();
    println!("of {} mutants: {fates:#?}", candidates.len());
    assert!(!fates.keys().any(|it| matches!(it, Fate::Missed(_))));
    assert!(fates.contains_key(&Fate::RefusedByCheck));
    assert!(
        fates
            .keys()
            .any(|it| matches!(it, Fate::FailsToInteroperate(_)))
    );
}
