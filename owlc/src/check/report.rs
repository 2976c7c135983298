//! What a reader must agree to before "well typed" means "secure".
//!
//! The first lists are what the proof took on trust. The others are the theorem itself:
//! a `corr` rule or a precondition weakens it as surely as an `assume`, and the
//! guarantees are no stronger than the definitions behind them.

use std::collections::HashSet;
use std::fmt::Write;
use std::hash::Hash;

use super::context::Findings;
use crate::diagnostic::{Sources, Span};
use crate::resolve::Items;
use crate::settings::Settings;
use crate::syntax::ast::{DeclarationKind, Def, Field, Ident};

/// The statements that make up the theorem.
#[derive(Default)]
struct Theorem<'a> {
    rules: Vec<Span>,
    hosted: Vec<Span>,
    /// Routines with a body that can be called from outside, with their signatures.
    exported: Vec<(&'a Def, Span)>,
    routines: usize,
    /// The positions of the declarations above.
    roots: Vec<usize>,
}

impl<'a> Theorem<'a> {
    fn of(items: &Items<'a>, settings: &Settings) -> Self {
        let mut theorem = Self::default();
        for (position, declaration) in items.declarations.iter().enumerate() {
            match &*declaration.kind {
                DeclarationKind::Corr { .. } | DeclarationKind::CorrGroup { .. } => {
                    theorem.rules.push(declaration.span)
                }
                DeclarationKind::Def(def)
                    if std::ptr::eq(def, items.defs[def.head.name.text.as_str()]) =>
                {
                    theorem.routines += usize::from(def.body.is_some());
                    if def.body.is_none() {
                        theorem.hosted.push(def.head.name.span);
                    } else if !items.is_exported(def, &settings.package.export) {
                        continue;
                    } else {
                        let end = def.result.span.end;
                        theorem.exported.push((
                            def,
                            Span {
                                end,
                                ..declaration.span
                            },
                        ));
                    }
                }
                _ => continue,
            }
            theorem.roots.push(position);
        }
        theorem
    }
}

pub(super) fn report(
    findings: &Findings,
    items: &Items<'_>,
    settings: &Settings,
    sources: &Sources,
) -> String {
    let theorem = Theorem::of(items, settings);
    let mut text = format!(
        "the program is well typed\nroutines: {}\nsolver questions: {}\n",
        theorem.routines, findings.questions
    );
    let mut list = |title: &str, entries: Vec<(Span, String)>| {
        let _ = writeln!(text, "{title}: {}", entries.len());
        for (span, entry) in entries {
            let _ = writeln!(text, "  {}: {entry}", sources.place(span));
        }
    };
    let quote = |span| (span, sources.quote(span));
    let quoted = |spans: &[Span]| spans.iter().copied().map(quote).collect();

    list("assumptions", quoted(&findings.assumptions));
    list(
        "routines that the host must implement as typed",
        quoted(&theorem.hosted),
    );
    list(
        "verifications whose outcome is trusted to reveal no secret",
        quoted(&findings.secret_verifications),
    );
    list("unreachable results", quoted(&findings.unreachable));
    list("unreachable outputs", quoted(&findings.unreachable_outputs));

    list("corruption rules", quoted(&theorem.rules));
    list(
        "keys that give away other names when corrupt",
        distinct(&findings.exposures),
    );
    let preconditions = theorem.exported.iter().flat_map(|(def, _)| {
        def.requires.iter().map(|prop| {
            let name = &def.head.name.text;
            (
                prop.span,
                format!("{name} requires {}", sources.quote(prop.span)),
            )
        })
    });
    list(
        "preconditions that callers must meet",
        preconditions.collect(),
    );
    list(
        "derived keys that callers or the host must supply as typed",
        distinct(&findings.supplied_keys),
    );
    let shared = theorem.exported.iter();
    list(
        "arguments that callers must take from one run or party",
        shared
            .flat_map(|(def, _)| shared_indices(def, sources))
            .collect(),
    );
    let signatures = theorem.exported.iter().map(|&(_, span)| quote(span));
    list("guarantees of exported routines", signatures.collect());
    let definitions = items.definitions_behind(theorem.roots).into_iter();
    list(
        "definitions that these use",
        definitions.map(|it| quote(it.span)).collect(),
    );
    let package = &settings.package;
    let exits = (package.exits.iter()).map(|exit| format!("the exit `{exit}` gives its bytes"));
    let comparable = "`comparable` lets secrets be compared".to_owned();
    let openings: Vec<_> = exits
        .chain(package.comparable.then_some(comparable))
        .collect();
    let _ = writeln!(
        text,
        "settings that show secrets to the caller: {}",
        openings.len()
    );
    for opening in openings {
        let _ = writeln!(text, "  {opening}");
    }
    text
}

/// Drops repeats and keeps the order. Findings repeat because `SecName(n)` stands for two
/// mentions of `n`, and a value may hold two keys of one type.
pub(super) fn distinct<T: Clone + Eq + Hash>(entries: &[T]) -> Vec<T> {
    let mut seen = HashSet::new();
    let new = entries.iter().filter(|&entry| seen.insert(entry));
    new.cloned().collect()
}

/// Each index that the types of several parameters name. Rust's types have no indices, so only
/// the caller can keep them equal. Any word that is spelt like the index counts, which errs upwards.
fn shared_indices(def: &Def, sources: &Sources) -> Vec<(Span, String)> {
    let entry = |index: &Ident| {
        let names_it = |parameter: &&Field| {
            let ty = sources.quote(parameter.ty.span);
            let mut words = ty.split(|it: char| !it.is_alphanumeric() && !"_'".contains(it));
            words.any(|word| word == index.text)
        };
        let sharing = def.parameters.iter().filter(names_it);
        let names: Vec<&str> = sharing.map(|it| it.name.text.as_str()).collect();
        let text = format!(
            "{}: {} share {}",
            def.head.name.text,
            names.join(", "),
            index.text
        );
        (names.len() > 1).then_some((index.span, text))
    };
    def.head.indices.iter().filter_map(entry).collect()
}
