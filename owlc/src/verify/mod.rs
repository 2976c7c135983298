//! `owlc verify`: proves that a crate's Rust does exactly what the Owl source says.
//!
//! The compiler is not trusted, and nothing here comes from `build`. Each exported
//! function is run symbolically from its text (`rust`, `axioms`), and so is its interaction
//! tree (`meaning`), under the same path conditions. Z3 says which paths exist
//! (`paths`) and whether the two sides' bytes are equal (`compare`).

mod axioms;
mod compare;
mod datum;
mod interface;
mod meaning;
mod names;
mod paths;
mod refusal;
mod rust;
mod signature;
mod states;
mod term;
mod theory;
mod trace;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use self::compare::Comparison;
use self::datum::Datum;
use self::interface::Interface;
use self::meaning::Meaning;
use self::paths::Paths;
use self::refusal::{Locate, Result, refuse};
use self::rust::{Crate, Handle, Machine, Value};
use self::signature::{Embedding, Signature};
use self::states::{Carried, Ending, Homes};
use self::term::Source;
use crate::Error;
use crate::concrete::ir::{Program, Routine};
use crate::diagnostic::Sources;
use crate::settings::Settings;
use crate::solver::Solver;
use crate::spec::Specification;
use crate::vendor::Files;

/// How many of a path's last conditions a refusal shows.
const SHOWN_CONDITIONS: usize = 4;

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
        let (mut signatures, mut homes) = (Vec::new(), Vec::new());
        for &routine in exported {
            let function = functions.get(&routine.name).copied();
            let signature = within(routine, function, Signature::read(self, routine, function))?;
            homes.push(within(
                routine,
                function,
                states::homes(self, &signature, &Paths::new(solver)?),
            )?);
            signatures.push(signature);
        }
        let carried = states::carried(&signatures, &homes)?;
        let (mut report, mut total) = (String::new(), 0);
        for (signature, homes) in signatures.iter().zip(&homes) {
            let paths = Paths::new(solver)?;
            let count = paths.explore(|| {
                self.verify_path(signature, homes, &carried, &paths)
                    .amend(|it| it.path = conditions(&paths))
            });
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
        let stack = rust::stack::bound(self.package)?.div_ceil(1024);
        Ok(format!(
            "{report}stack: at most {stack} KiB in generated code\nverified: the Rust does what the source says (functions: {}, paths: {total})\n",
            functions.len()
        ))
    }

    fn verify_path(
        &self,
        signature: &Signature<'_>,
        homes: &Homes,
        carried: &Carried,
        paths: &Paths<'_>,
    ) -> Result<()> {
        let host = |method: &str, at: usize| {
            let Some((routine, method)) = self.interface.host.get(method) else {
                return refuse(format!("`{method}` is not a method of the host"));
            };
            let answer = Datum::answer(paths, self.program, &routine.result, at)?;
            let mut embedding = Embedding::new(self, &paths.terms, Source::Effect(at));
            Ok((
                routine.name.clone(),
                embedding.value(&answer, &routine.result, &method.result)?,
            ))
        };
        let arguments = signature.arguments(self, paths)?;
        let mut machine = Machine::new(self.package, paths, &host);
        let values = signature.values(self, &arguments, &mut machine)?;
        let slots = machine.slots.clone();
        let mut result = Value::UNIT;
        if let Some(function) = signature.function {
            machine.place = function.place.clone();
            result = machine.run(function, values)?;
        }
        if !signature.can_halt {
            result = result.ok();
        }

        let starts = states::starts(homes, &paths.terms);
        let mut meaning = Meaning::new(self, paths, starts, signature.has(Handle::Network));
        let expected = meaning.run(signature.routine, arguments)?;

        let (subject, meaning, machine, slots, result) =
            (self, &meaning, &machine, &slots, &result);
        let outcome = Comparison {
            subject,
            meaning,
            machine,
        }
        .check(result, &expected, &signature.routine.result)
        .and_then(|()| {
            Ending {
                subject,
                homes,
                carried,
                meaning,
                machine,
                slots,
                signature,
                result,
            }
            .check()
        });
        match signature.function {
            Some(_) => outcome.in_rust(&machine.place).in_owl(meaning.span),
            None => {
                outcome.amend(|it| it.message = "the crate has no function for this def".to_owned())
            }
        }
    }
}

/// Says in a refusal which routine it is about.
fn within<T>(routine: &Routine, function: Option<&rust::Function>, result: Result<T>) -> Result<T> {
    result.in_owl(routine.span).amend(|refusal| {
        refusal.routine = Some(routine.name.clone());
        refusal.rust = refusal.rust.take().or(function.map(|it| it.place.clone()));
    })
}

fn conditions(paths: &Paths<'_>) -> Vec<String> {
    let choices = paths.choices();
    let shown = choices[choices.len().saturating_sub(SHOWN_CONDITIONS)..].iter();
    shown
        .map(|&(term, value)| {
            format!(
                "{}{}",
                if value { "" } else { "not " },
                paths.terms.show(term, 2)
            )
        })
        .collect()
}
