//! The search itself: what to do with one seed, and where to spend the checker's time.
//!
//! A run of the interpreter is far cheaper than a check. So each seed has one well-behaved program
//! checked, and if that is accepted, only those of its neighbours that misbehave.

use std::io;
use std::path::PathBuf;

use fastrand::Rng;

use crate::compiler::{Answer, Compiler};
use crate::finding::{Finding, Kind};
use crate::generate::generate;
use crate::mutate::{denial, mutant};
use crate::oracle::{TRIALS, Verdict, judge};
use crate::rust;
use crate::shrink::shrink;
use crate::tree::Node;

/// Of one accepted program: the mutants that are run, and those of them that are checked.
const MUTANTS: usize = 12;
const CHECKED_MUTANTS: usize = 2;

/// Accepted programs for one run of rustc.
const BATCH: usize = 32;

#[derive(Debug, Default)]
pub struct Counts {
    /// Programs that the interpreter ran.
    pub interpreted: usize,
    /// Checks of programs that behave, and how many of them were accepted.
    pub behaving: usize,
    pub accepted: usize,
    /// Checks of programs that misbehave. Each must be a refusal.
    pub misbehaving: usize,
    pub compiled: usize,
    /// Calls on which Rust and the interpreter agreed.
    pub calls: usize,
}

pub struct Search {
    pub compiler: Compiler,
    pub libraries: PathBuf,
    pub counts: Counts,
    /// Accepted programs that wait for rustc, with their seeds.
    pub waiting: Vec<(u64, Node)>,
    /// Not yet shrunk, with their seeds.
    pub findings: Vec<(u64, Finding)>,
}

impl Search {
    fn judge(&mut self, program: &Node) -> Verdict {
        self.counts.interpreted += 1;
        judge(program, TRIALS)
    }

    /// Whether `check` accepts the program, and what is wrong with its answer.
    fn ask(&self, program: &Node, verdict: Verdict) -> io::Result<(bool, Option<Finding>)> {
        let finding = |kind, evidence| Some(Finding::new(kind, program, evidence));
        Ok(match (self.compiler.check(program)?, verdict) {
            (Answer::Crashed(message), _) => (false, finding(Kind::CheckCrashes, message)),
            (Answer::Accepted, Verdict::Breaks(violation)) => {
                (true, finding(Kind::Accepts(violation), String::new()))
            }
            (Answer::Refused(message), Verdict::Behaves) if message.contains("fault of owlc") => {
                (false, finding(Kind::BlamesItself, message))
            }
            (answer, _) => (matches!(answer, Answer::Accepted), None),
        })
    }

    /// Checks a program, and says whether it both behaves and is accepted.
    fn check(&mut self, seed: u64, program: &Node, verdict: Verdict) -> io::Result<bool> {
        let (is_accepted, finding) = self.ask(program, verdict)?;
        self.findings.extend(finding.map(|finding| (seed, finding)));
        if matches!(verdict, Verdict::Breaks(_)) {
            self.counts.misbehaving += 1;
            return Ok(false);
        }
        self.counts.behaving += 1;
        if is_accepted {
            self.counts.accepted += 1;
            self.waiting.push((seed, program.clone()));
        }
        Ok(is_accepted)
    }

    /// Examines one given program.
    pub fn examine(&mut self, number: u64, program: &Node) -> io::Result<Verdict> {
        let verdict = judge(program, 8 * TRIALS);
        self.check(number, program, verdict)?;
        Ok(verdict)
    }

    pub fn explore(&mut self, seed: u64) -> io::Result<()> {
        let (mut program, mut rng) = (generate(seed), Rng::with_seed(!seed));
        // Mutants that still behave are programs that the generator would never write.
        for _ in 0..rng.usize(..2) * 6 {
            let changed =
                mutant(&program, &mut rng).filter(|changed| judge(changed, 2) == Verdict::Behaves);
            program = changed.unwrap_or(program);
        }
        let verdict = self.judge(&program);
        // Most programs that misbehave by chance are far from well typed.
        let is_worth_checking = verdict == Verdict::Behaves || rng.u8(..8) == 0;
        if !is_worth_checking || !self.check(seed, &program, verdict)? {
            return Ok(());
        }
        let denial = denial(&program, &mut rng);
        let mutants = std::iter::repeat_with(|| mutant(&program, &mut rng))
            .take(8 * MUTANTS)
            .flatten();
        let mut checks = usize::from(denial.is_some()) + CHECKED_MUTANTS;
        for neighbour in denial.into_iter().chain(mutants.take(MUTANTS)) {
            if let verdict @ Verdict::Breaks(_) = self.judge(&neighbour) {
                self.check(seed, &neighbour, verdict)?;
                checks -= 1;
            }
            if checks == 0 {
                break;
            }
        }
        if self.waiting.len() >= BATCH {
            self.compile()
        } else {
            Ok(())
        }
    }

    /// Runs the Rust of the programs that wait.
    pub fn compile(&mut self) -> io::Result<()> {
        let (seeds, programs): (Vec<u64>, Vec<Node>) = self.waiting.drain(..).unzip();
        let batch = rust::run(&self.compiler, &self.libraries, &programs)?;
        self.counts.compiled += batch.built;
        self.counts.calls += batch.calls;
        for finding in batch.findings {
            let position = programs
                .iter()
                .position(|program| *program == finding.program);
            self.findings.push((seeds[position.unwrap_or(0)], finding));
        }
        Ok(())
    }

    /// A smaller finding of the same kind, for at most `budget` checks.
    pub fn shrunk(&self, mut finding: Finding, budget: usize) -> io::Result<Finding> {
        let kind = finding.kind;
        let verdict = match kind {
            Kind::Accepts(violation) => Verdict::Breaks(violation),
            _ => Verdict::Behaves,
        };
        let plausible =
            |program: &Node| kind == Kind::CheckCrashes || judge(program, 2 * TRIALS) == verdict;
        shrink(finding.program.clone(), budget, plausible, |program| {
            let found = match self.ask(program, verdict)? {
                (true, None) => rust::run(
                    &self.compiler,
                    &self.libraries,
                    std::slice::from_ref(program),
                )?
                .findings
                .pop(),
                (_, found) => found,
            };
            Ok(found
                .filter(|found| found.kind == kind)
                .map(|smaller| finding = smaller)
                .is_some())
        })?;
        Ok(finding)
    }
}
