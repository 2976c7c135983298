//! What a reader must agree to before "well typed" means "secure".
//!
//! The first lists are what the proof took on trust. The others are the theorem itself:
//! a `corr` rule or a precondition weakens it as surely as an `assume`, and the
//! guarantees are no stronger than the definitions behind them.

use std::fmt::Write;

use super::context::Findings;
use crate::diagnostic::{Sources, Span};
use crate::resolve::Items;
use crate::settings::Settings;
use crate::syntax::ast::{DeclarationKind, Def};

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
                    let name = &def.head.name.text;
                    theorem.routines += usize::from(def.body.is_some());
                    if def.body.is_none() {
                        theorem.hosted.push(def.head.name.span);
                    } else if items.called.contains(name.as_str())
                        && !settings.package.export.contains(name)
                    {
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
        findings.exposures.clone(),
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
    let signatures = theorem.exported.iter().map(|&(_, span)| quote(span));
    list("guarantees of exported routines", signatures.collect());
    let definitions = items.definitions_behind(theorem.roots).into_iter();
    list(
        "definitions that these use",
        definitions.map(|it| quote(it.span)).collect(),
    );
    text
}
