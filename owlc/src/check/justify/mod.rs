//! Nothing is added after the check: proves that the specification does only what
//! the typing rules have permitted.
//!
//! The specification is read as it is finished, so `concrete` and `spec::compile` are
//! not trusted. Its values are computed anew, by the checker's rules, and a node
//! that no goal covers is refused. The [`Purpose`] of a variable only picks the goal.
//!
//! | File | Job |
//! |---|---|
//! | `visits`, `outline` | what the source does, and what is known at each step |
//! | `trees` | each effect and branch is the source's, on the same values |
//! | `expressions`, `formats` | whatever is declassified or decides a halt is public |
//! | `runs` | each sample and each counter at zero belongs to a new run |
//!
//! [`Purpose`]: crate::concrete::ir::Purpose

mod expressions;
mod formats;
mod outline;
mod runs;
#[cfg(test)]
mod tests;
mod trees;
mod visits;

use std::collections::{BTreeSet, HashMap};

use super::Verdict;
use super::context::{Checked, Checker};
use super::terms::{Sort, TRUE, Term};
use super::values::{Form, Key, Scope, Value};
use crate::Error;
use crate::concrete::concretise;
use crate::concrete::ir::{Program, Type};
use crate::diagnostic::{Result, Sources};
use crate::resolve::Items;
use crate::settings::Settings;
use crate::spec::{self, Specification};
use crate::syntax::ast::{self, NameDefinition};
use outline::Reader;
pub(super) use runs::Usage;
use runs::{Indices, Kind};
use trees::{Walk, departure};
pub(super) use visits::Visits;

/// A program as `build` and `verify` take it.
#[derive(Clone, Copy)]
pub(super) struct Specified<'s> {
    pub program: &'s Program,
    pub settings: &'s Settings,
    pub trees: &'s Specification<'s>,
}

/// Runs `check` with the program's specification if it has one, and ends the report with which it is.
pub(super) fn with_specification(
    items: &Items<'_>,
    sources: &Sources,
    settings: &Settings,
    check: impl FnOnce(Option<Specified<'_>>) -> std::result::Result<Verdict, Error>,
) -> std::result::Result<Verdict, Error> {
    let program = concretise(items, sources, settings);
    let compiled = (program.as_ref().map_err(Box::clone))
        .and_then(|program| Ok((program, spec::compile(program, settings)?)));
    let (specified, last_line) = match &compiled {
        Ok((program, trees)) => (
            Some(Specified { program, settings, trees }),
            "specification: every declassification, halt, sample and counter at zero is justified\n".to_owned(),
        ),
        Err(obstacle) => (None, format!(
            "specification: none, so the program cannot be built\n  {}: {}\n",
            sources.place(obstacle.span),
            obstacle.message
        )),
    };
    let mut verdict = check(specified)?;
    verdict.report += &last_line;
    Ok(verdict)
}

impl Specified<'_> {
    /// The goals that concern all routines together. `usages` are in the order of the source.
    pub fn justify_runs(&self, items: &Items<'_>, usages: &[Usage]) -> Result<()> {
        runs::check(items, self, usages)
    }
}

impl<'a> Checker<'a> {
    /// Justifies the tree of `def`, which has just been checked.
    pub fn justify(&mut self, def: &'a ast::Def, specified: Specified<'_>) -> Checked<Usage> {
        let (meaning, name) = (self.meaning, &def.head.name);
        let mut usage = self.signature(def)?;
        let definition = specified.trees.get(name.text.as_str());
        let (body, definition) = match (&def.body, definition) {
            (Some(body), Some(definition)) => (body, definition),
            (None, None) => return Ok(usage),
            _ => return Err(departure(name.span, "disagrees on who implements this").into()),
        };
        let visits = std::mem::take(&mut self.visits);
        self.site.fetched.take();
        let mut reader = Reader {
            meaning,
            visits: &visits,
            site: &self.site,
            known: Vec::new(),
            calls: Vec::new(),
            counters: Vec::new(),
        };
        let outline = reader.outline(body)?;

        let scope = &visits.of(body).scope;
        let own = scope.indices(def.head.indices.iter());
        for counter in reader.counters {
            let indices = positions(&counter.indices, &own);
            (usage.instances).insert((Kind::Counter, counter.name.text.clone(), indices));
        }
        for call in reader.calls {
            let indices = positions(&call.indices, &own);
            usage.calls.push((call.name.text.clone(), indices));
        }
        let (known, mut names) = (reader.known, HashMap::new());
        for (name, indices) in self.site.fetched.take() {
            (usage.instances).insert((Kind::Name, name.clone(), positions(&indices, &own)));
            let value = self.instance(&name, indices);
            names.insert(name, value);
        }

        let routine = definition.routine;
        let mut walk = Walk {
            checker: self,
            visits: &visits,
            program: specified.program,
            routine,
            outline,
            known,
            names,
            supplied: BTreeSet::new(),
            variables: HashMap::new(),
            purpose: None,
            guard: TRUE,
            span: name.span,
        };
        let parameters = def.parameters.iter().filter(|it| !meaning.is_ghost(&it.ty));
        for (&var, parameter) in routine.parameters.iter().zip(parameters) {
            walk.bind(var, &scope.value(&parameter.name));
        }
        let result = walk.tree(&definition.tree)?;
        walk.is_finished()?;
        walk.fit(&result, &routine.result)?;
        if routine.result != Type::Unit {
            walk.same(&result, &walk.outline.value.clone(), "the result")?;
        }
        usage.supplied = walk.supplied;
        Ok(usage)
    }

    /// The declared name at these indices.
    fn instance(&self, name: &str, indices: Vec<Term>) -> Value<'a> {
        let declared = self.meaning.items.names[name];
        let NameDefinition::Base { ty, .. } = &declared.definition else {
            return self.meaning.unusable();
        };
        let scope = Scope::default().with_ghost_indices(declared.head.indices.iter(), &indices);
        let term = self.terms.declared("name", name, indices, Sort::Bytes);
        self.terms.value(term, Form::Name(Key { term, ty, scope }))
    }

    /// What the types of a routine's parameters and result say of its indices.
    fn signature(&self, def: &'a ast::Def) -> Result<Usage> {
        let (meaning, terms) = (self.meaning, self.terms);
        let (scope, own) = meaning.generic(def.head.indices.iter(), &[], super::Terms::fresh);
        let (scope, parameters, fact) = meaning.assume_fields(&def.parameters, &scope)?;
        let mut given = vec![fact];
        for requirement in &def.requires {
            given.push(meaning.prop(requirement, &scope)?);
        }
        let result = terms.fresh("result", Sort::Bytes);
        let (result, answer) = meaning.assume(result, &def.result, &scope)?;
        let mentioned = |facts: Vec<Term>| {
            let subterms = terms.subterms(facts);
            (0..own.len())
                .filter(|&at| subterms.contains(&own[at]))
                .collect()
        };
        let (mut given, takes): (BTreeSet<_>, _) = (mentioned(given), structs(parameters, &own));
        given.extend(takes.iter().flat_map(|(_, indices)| indices).flatten());
        Ok(Usage {
            routine: def.head.name.text.clone(),
            given,
            answered: mentioned(def.body.is_none().then_some(answer).into_iter().collect()),
            takes,
            gives: structs(vec![result], &own),
            ..Usage::default()
        })
    }
}

fn positions(indices: &[Term], own: &[Term]) -> Indices {
    let position = |index| own.iter().position(|it| it == index);
    indices.iter().map(position).collect()
}

/// The structs within `values`, at any depth, with their indices.
fn structs(mut values: Vec<Value<'_>>, own: &[Term]) -> Vec<(String, Indices)> {
    let mut found = Vec::new();
    while let Some(value) = values.pop() {
        for (_, form) in &value.forms {
            match form {
                Form::Struct {
                    declaration,
                    indices,
                    fields,
                } => {
                    let mut indices = positions(indices.as_deref().unwrap_or_default(), own);
                    indices.resize(declaration.indices.len(), None);
                    found.push((declaration.name.text.clone(), indices));
                    values.extend(fields.iter().cloned());
                }
                Form::Enum { payloads, .. } => values.extend(payloads.iter().flatten().cloned()),
                Form::Packed(_, inner) => values.push(inner.clone()),
                _ => {}
            }
        }
    }
    found
}
