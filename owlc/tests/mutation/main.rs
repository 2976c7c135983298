//! Faults planted in generated crates, each of which `owlc verify` must refute.
//!
//! `MUTANTS=all cargo test -p owlc --test mutation -- --nocapture` tries every one, and
//! `MUTATION_SEED` picks another sample.

#[path = "../copy/mod.rs"]
#[allow(dead_code, reason = "this test alters one of the crates")]
mod copy;
mod mutants;
#[path = "../copy/rustc.rs"]
mod rustc;

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::path::PathBuf;
use std::thread;

use copy::{Copy, LANGUAGE, WIREGUARD, workspace};
use mutants::{Kind, Mutant};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

/// Edits, of which about four in five compile.
const SAMPLE: usize = 44;
const FEWEST_IN_ALL: usize = 300;
/// Each spends much of its time waiting for the solver.
const WORKERS: usize = 4;

/// In a seeded order that takes the kinds in turn, so that a small sample has them all.
fn candidates(copy: &Copy, suffix: &str) -> Vec<(PathBuf, Mutant)> {
    let seed: u8 =
        env::var("MUTATION_SEED").map_or(0, |it| it.parse().expect("a seed from 0 to 255"));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    let mut files: Vec<_> = fs::read_dir(copy.path().join("src"))
        .unwrap()
        .map(|it| it.unwrap().path())
        .collect();
    files.retain(|it| it.to_string_lossy().ends_with(suffix));
    files.sort();
    let mut all = Vec::new();
    for file in files {
        let found = mutants::of(&fs::read_to_string(&file).unwrap());
        let file = file.strip_prefix(copy.path()).unwrap();
        all.extend(found.into_iter().map(|mutant| (file.to_owned(), mutant)));
    }
    all.sort_by_cached_key(|_| random.next_u64());
    let mut counts = BTreeMap::new();
    all.sort_by_cached_key(|(_, mutant)| {
        *counts
            .entry(mutant.kind)
            .and_modify(|n| *n += 1)
            .or_insert(0)
    });
    all
}

fn verify(source: &str, copy: &Copy) -> Result<String, owlc::Error> {
    owlc::verify(&workspace().join(source), copy.path())
}

/// The mutant's kind and whether it is refuted, if it compiles.
fn try_mutant(source: &str, (file, mutant): &(PathBuf, Mutant)) -> Option<(Kind, bool)> {
    let copy = Copy::of(source);
    fs::write(copy.path().join(file), &mutant.text).unwrap();
    rustc::compile(copy.path()).ok()?;
    let verdict = verify(source, &copy);
    // To refuse a mutant as foreign syntax would say nothing of the proof.
    let is_refuted = matches!(&verdict, Err(owlc::Error::Refused(reason)) if !["modelled", "axioms", "the limit"].iter().any(|it| reason.contains(it)));
    match is_refuted {
        true => println!("refuted: {} {}", file.display(), mutant.about),
        false => println!(
            "NOT REFUTED: {} {}: {verdict:?}",
            file.display(),
            mutant.about
        ),
    }
    Some((mutant.kind, is_refuted))
}

#[test]
fn every_mutant_of_wireguard_is_refuted() {
    let kinds = refute(WIREGUARD, ".rs", SAMPLE, FEWEST_IN_ALL);
    assert_eq!(kinds, mutants::KINDS, "a kind has no mutant that compiles");
}

/// The verifier merges paths in this file, and in none of WireGuard's.
#[test]
fn every_mutant_of_branches_that_meet_is_refuted() {
    refute(LANGUAGE, "branches.rs", SAMPLE / 2, SAMPLE);
}

/// Tries the mutants of the files whose names end in `suffix`, and counts their kinds.
fn refute(source: &str, suffix: &str, sample: usize, fewest_in_all: usize) -> usize {
    let (edits, fewest) = match env::var("MUTANTS").as_deref() {
        Ok("all") => (usize::MAX, fewest_in_all),
        Ok(_) => panic!("MUTANTS can only be `all`"),
        Err(_) => (sample, sample / 2),
    };
    let original = Copy::of(source);
    rustc::compile(original.path()).unwrap();
    verify(source, &original).unwrap();

    let candidates = candidates(&original, suffix);
    let work = |worker| -> Vec<_> {
        let share = candidates.iter().take(edits).skip(worker).step_by(WORKERS);
        share
            .filter_map(|candidate| try_mutant(source, candidate))
            .collect()
    };
    let verdicts = thread::scope(|scope| {
        let workers: [_; WORKERS] = std::array::from_fn(|worker| scope.spawn(move || work(worker)));
        workers.map(|worker| worker.join().unwrap()).concat()
    });
    let mut refuted = BTreeMap::new();
    for (kind, is_refuted) in &verdicts {
        *refuted.entry(kind).or_insert(0) += usize::from(*is_refuted);
    }
    println!("{} mutants compiled; refuted: {refuted:#?}", verdicts.len());
    assert_eq!(refuted.values().sum::<usize>(), verdicts.len());
    assert!(verdicts.len() >= fewest);
    refuted.len()
}
