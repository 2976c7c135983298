//! `owlc verify`: proves that a crate's Rust does exactly what the Owl source says.
//!
//! The compiler is not trusted, and nothing here comes from `build`. Each exported
//! function is run symbolically from its text (`rust`, `axioms`), and so is its interaction
//! tree (`meaning`), under the same path conditions. Z3 says which paths exist
//! (`paths`) and whether the two sides' bytes are equal (`compare`). Paths that meet
//! again go on as one (`lockstep`, `sweep`, `merge`).

mod axioms;
mod bulk;
mod compare;
mod datum;
mod interface;
mod lockstep;
mod meaning;
mod merge;
mod names;
mod oracle;
mod paths;
mod refusal;
mod rust;
mod signature;
mod states;
mod sweep;
mod term;
mod theory;
mod trace;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use self::interface::Interface;
use self::lockstep::Lockstep;
use self::paths::Paths;
use self::refusal::{Locate, Result, Stop};
use self::rust::Crate;
use self::signature::Signature;
use self::states::{Carried, Homes};
use crate::Error;
use crate::concrete::ir::{Program, Routine};
use crate::diagnostic::Sources;
use crate::settings::Settings;
use crate::solver::Solver;
use crate::spec::Specification;
use crate::vendor::Files;

/// Of the second try, which does not merge.
const MOST_UNMERGED_PATHS: usize = 500;

/// What is being verified.
struct Subject<'a> {
    program: &'a Program,
    settings: &'a Settings,
    specification: &'a Specification<'a>,
    package: &'a Crate,
    interface: Interface<'a>,
}

/// Verifies the crate in `directory`, and reports on each function.
/// With `unwritten`, it verifies the crate that those files will make there.
pub(crate) fn verify(
    program: &Program,
    settings: &Settings,
    specification: &Specification<'_>,
    files: &Sources,
    directory: &Path,
    unwritten: Option<&Files>,
) -> std::result::Result<String, Error> {
    let solver = RefCell::new(Solver::start()?);
    let run = || {
        let texts = match unwritten {
            Some(texts) => texts,
            None => &rust::read_crate(directory, settings)?,
        };
        let package = &Crate::load(texts, directory, settings)?;
        let exported = program.exported(&settings.package.export);
        let exported: Vec<&Routine> = exported.into_iter().map(|(routine, _)| routine).collect();
        let interface = Interface::check(program, settings, package, &exported)?;
        Subject {
            program,
            settings,
            specification,
            package,
            interface,
        }
        .verify(&exported, &solver)
    };
    run().map_err(|stop| stop.render(files))
}

impl<'a> Subject<'a> {
    fn verify(&self, exported: &[&'a Routine], solver: &RefCell<Solver>) -> Result<String> {
        let named: Vec<_> = exported
            .iter()
            .map(|it| (it.name.clone(), &it.name))
            .collect();
        let mut functions = BTreeMap::new();
        for function in self.package.functions.values().filter(|it| it.is_public) {
            if names::find(&function.name, &named)
                .is_none_or(|owl| functions.insert(owl, function).is_some())
            {
                return function.place.refuse(format!(
                    "`{}` is not a def that the source exports",
                    function.name
                ));
            }
        }
        let (mut signatures, mut homes, mut work) = (Vec::new(), Vec::new(), Work::default());
        for &routine in exported {
            let function = functions.get(&routine.name).copied();
            let signature = within(routine, function, Signature::read(self, routine, function))?;
            let paths = Paths::new(solver);
            homes.push(within(
                routine,
                function,
                states::homes(self, &signature, &paths),
            )?);
            signatures.push(signature);
            work.add(&paths);
        }
        let carried = states::carried(&signatures, &homes)?;
        let (mut report, mut total) = (String::new(), 0);
        for (signature, homes) in signatures.iter().zip(&homes) {
            let count = self.prove(signature, homes, &carried, solver, &mut work);
            let count = within(signature.routine, signature.function, count)?;
            if signature.function.is_some() {
                report += &format!(
                    "{count:6} {}  {}\n",
                    if count == 1 { "path " } else { "paths" },
                    signature.routine.name
                );
                total += count;
            }
        }
        let Work {
            steps,
            questions,
            terms,
        } = work;
        report +=
            &format!("work: {steps} steps, {questions} questions to Z3, {terms} terms in them\n");
        let stack = rust::stack::bound(self.package)?.div_ceil(1024);
        Ok(format!(
            "{report}stack: at most {stack} KiB in generated code\nverified: the Rust does what the source says (functions: {}, paths: {total})\n",
            functions.len()
        ))
    }

    /// Proves one function, and counts its paths.
    fn prove(
        &self,
        signature: &Signature<'_>,
        homes: &Homes,
        carried: &Carried,
        solver: &RefCell<Solver>,
        work: &mut Work,
    ) -> Result<usize> {
        let mut attempt = |paths: &Paths<'_>, merges| {
            let outcome = Lockstep {
                subject: self,
                signature,
                homes,
                carried,
                paths,
                merges,
            }
            .prove();
            work.add(paths);
            outcome.map(|()| paths.count.get())
        };
        let paths = Paths::new(solver);
        match attempt(&paths, true) {
            // The first try forgets facts. With them all, a small function may still be proved,
            // and a refusal shows the very values that differ.
            Err(Stop::Refused(first)) if !first.is_limit => {
                let mut paths = Paths::new(solver);
                paths.oracle.look_deep();
                paths.most_paths = MOST_UNMERGED_PATHS;
                match attempt(&paths, false) {
                    Err(Stop::Refused(second)) if second.is_limit => Err(Stop::Refused(first)),
                    outcome => outcome,
                }
            }
            outcome => outcome,
        }
    }
}

/// What the proofs have taken, in counts that do not depend on the machine.
#[derive(Default)]
struct Work {
    steps: usize,
    questions: usize,
    terms: usize,
}

impl Work {
    fn add(&mut self, paths: &Paths<'_>) {
        self.steps += paths.steps.get();
        self.questions += paths.oracle.questions.get();
        self.terms += paths.oracle.terms_sent.get();
    }
}

/// Says in a refusal which routine it is about.
fn within<T>(routine: &Routine, function: Option<&rust::Function>, result: Result<T>) -> Result<T> {
    result.in_owl(routine.span).amend(|refusal| {
        refusal.routine = Some(routine.name.clone());
        refusal.rust = refusal.rust.take().or(function.map(|it| it.place.clone()));
    })
}
