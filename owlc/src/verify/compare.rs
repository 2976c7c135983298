//! Compares what the Rust did on one path with what the tree does.

use std::cmp::Ordering;

use super::Subject;
use super::datum::Datum;
use super::interface::parameter_types;
use super::meaning::Meaning;
use super::merge::Mergeable;
use super::refusal::{Locate, Place, Result, refuse};
use super::rust::{Machine, Value};
use super::term::{Node, Term};
use super::trace::{Effect, Release};
use crate::concrete::ir::{Secrecy, Type};
use crate::diagnostic::Span;
use crate::spec::Function;

/// How many levels of a term a message shows.
const SHOWN_DEPTH: usize = 2;

pub(super) struct Comparison<'a> {
    pub subject: &'a Subject<'a>,
    pub meaning: &'a Meaning<'a>,
    pub machine: &'a Machine<'a>,
}

impl Comparison<'_> {
    /// Whether the tree has plainly gone as far as the Rust.
    pub(super) fn has_caught_up(&self) -> bool {
        let (rust, tree) = (&self.machine.trace, &self.meaning.trace);
        match tree.effects.len().cmp(&rust.effects.len()) {
            Ordering::Less => false,
            Ordering::Equal => rust.releases.iter().all(|it| it.is_among(&tree.releases)),
            Ordering::Greater => true,
        }
    }

    /// The effects and releases since paths last met.
    pub(super) fn effects(&self) -> Result<()> {
        let (performed, due) = (&self.machine.trace.effects, &self.meaning.trace.effects);
        // In order of time, so that the first difference is the one reported.
        for at in 0..=performed.len() {
            let mut releases = self
                .machine
                .trace
                .releases
                .iter()
                .filter(|it| it.after == at);
            releases.try_for_each(|release| self.permitted(release).in_rust(&release.place))?;
            match (performed.get(at), due.get(at)) {
                (Some((found, place)), Some((expected, span))) => {
                    self.effect(found, expected).in_rust(place).in_owl(*span)?
                }
                (Some((found, place)), None) => {
                    return place.refuse(format!(
                        "the Rust {}; the source does not",
                        self.describe(found)
                    ));
                }
                (None, Some((expected, span))) if self.machine.excuse.is_none() => {
                    return refuse(format!(
                        "the source {}; the Rust does not",
                        self.describe(expected)
                    ))
                    .in_owl(*span);
                }
                (None, _) => {}
            }
        }
        Ok(())
    }

    /// `found` is the function's result, as a `Result` even if it cannot halt.
    /// The tree has ended, unless the Rust has an excuse.
    pub(super) fn check(&self, found: &Value, ty: &Type) -> Result<()> {
        self.effects()?;
        let expected = self.meaning.outcome.as_ref();
        let halt = expected
            .and_then(|it| it.as_ref().err())
            .map(|fault| format!("{fault:?}"));
        let halt = self.machine.excuse.map(str::to_owned).or(halt);
        match (found, expected, halt) {
            (Value::Variant(name, Some(found)), Some(Ok(expected)), None) if name == "std::Ok" => {
                self.value("the result", found, expected, ty)?;
            }
            (Value::Variant(name, Some(found)), _, Some(fault))
                if name == "std::Err"
                    && matches!(&**found, Value::Variant(it, _) if *it == format!("rt::Fault::{fault}")) =>
                {}
            (.., Some(fault)) => {
                return refuse(format!(
                    "the Rust gives {} but must halt with {fault}",
                    outline(found)
                ));
            }
            (.., None) => {
                return refuse(format!(
                    "the Rust gives {} but the source does not halt",
                    outline(found)
                ));
            }
        }
        // The result has been compared with the source's, so this vouches for the exit buffer.
        match &self.machine.delivered {
            Some((_, place))
                if !found
                    .parts()
                    .iter()
                    .any(|part| matches!(part, Value::Delivered(_))) =>
            {
                place.refuse("this writes a plaintext to the exit, which the result does not hold")
            }
            _ => Ok(()),
        }
    }

    fn permitted(&self, release: &Release<Place>) -> Result<()> {
        let is_earlier =
            |it: &&Release<Span>| it.function == release.function && it.after <= release.after;
        let permissions: Vec<_> = self
            .meaning
            .trace
            .releases
            .iter()
            .filter(is_earlier)
            .collect();
        let flipped: Vec<Term> = release.operands.iter().rev().copied().collect();
        let orders = [
            Some(&release.operands),
            Some(&flipped).filter(|_| release.function == Function::Equal),
        ];
        if permissions.iter().any(|it| it.operands == release.operands) {
            return Ok(());
        }
        for operands in orders.into_iter().flatten() {
            for permission in &permissions {
                let mut pairs = operands.iter().zip(&permission.operands);
                if pairs.try_fold(true, |same, (a, b)| {
                    Result::Ok(same && self.machine.paths.proves_equal(*a, *b)?)
                })? {
                    return Ok(());
                }
            }
        }
        let shared = |it: &&&Release<Span>| {
            it.operands
                .iter()
                .zip(&release.operands)
                .filter(|(a, b)| a == b)
                .count()
        };
        let is_unused = |it: &&&Release<Span>| {
            self.machine
                .trace
                .releases
                .iter()
                .all(|used| used.operands != it.operands)
        };
        let what = match release.function {
            Function::Identity => "a declassified value".to_owned(),
            function => format!("the declassified {function}"),
        };
        if let Some(nearest) = permissions
            .iter()
            .rev()
            .filter(is_unused)
            .max_by_key(shared)
        {
            for (found, expected) in release.operands.iter().zip(&nearest.operands) {
                self.term(&what, *found, *expected).in_owl(nearest.place)?;
            }
        }
        let operands: Vec<String> = release
            .operands
            .iter()
            .map(|term| self.show(*term))
            .collect();
        refuse(format!(
            "the source does not permit {what}, of {}",
            operands.join(", ")
        ))
    }

    fn effect(&self, found: &Effect<Value>, expected: &Effect<Datum>) -> Result<()> {
        match (found, expected) {
            (Effect::Input, Effect::Input) => Ok(()),
            (Effect::Sample(found), Effect::Sample(expected)) if found == expected => Ok(()),
            (Effect::Output(found), Effect::Output(expected)) => {
                self.term("the output", *found, *expected)
            }
            (Effect::Host(name, values), Effect::Host(due, data))
                if name == due && values.len() == data.len() =>
            {
                let types = self
                    .subject
                    .program
                    .routine(name)
                    .into_iter()
                    .flat_map(parameter_types);
                let mut arguments = values.iter().zip(data).zip(types);
                arguments.try_for_each(|((value, datum), ty)| {
                    self.value("an argument to the host", value, datum, ty)
                })
            }
            _ => refuse(format!(
                "the Rust {}; the source {}",
                self.describe(found),
                self.describe(expected)
            )),
        }
    }

    /// The interface has been checked, so a value that compiles has the right wrappers.
    fn value(&self, what: &str, found: &Value, expected: &Datum, ty: &Type) -> Result<()> {
        let (program, interface) = (self.subject.program, &self.subject.interface);
        let paths = self.machine.paths;
        let (found, expected) = (found.decided(paths)?, expected.decided(paths)?);
        match (found, expected, ty) {
            (Value::Tuple(items), _, Type::Unit) if items.is_empty() => Ok(()),
            (Value::Opaque(found), ..) => self.value(what, found, expected, ty),
            (Value::Bytes { secret: true, .. }, _, Type::Bytes(Secrecy::Public, _)) => {
                refuse(format!("{what} must be public, but it is a secret"))
            }
            (Value::Literal(found), Datum::Leaf(expected), Type::Int) => {
                self.term(what, self.machine.paths.terms.int(*found), *expected)
            }
            (Value::Bool(found), Datum::Leaf(expected), Type::Bool)
            | (Value::Int(found), Datum::Leaf(expected), Type::Int)
            | (
                Value::Bytes { term: found, .. } | Value::Delivered(found),
                Datum::Leaf(expected),
                Type::Bytes(..),
            ) => self.term(what, *found, *expected),
            (Value::Struct(name, fields), Datum::Struct(data), Type::Struct(owl))
                if let Some((rust, declaration)) = interface.declaration(owl)
                    && *name == format!("own::{rust}")
                    && fields.keys().eq(declaration
                        .members
                        .iter()
                        .map(|it| &it.0)
                        .collect::<std::collections::BTreeSet<_>>()) =>
            {
                let mut members = declaration.members.iter().zip(data).zip(program.parts(ty));
                members.try_for_each(|(((name, _), datum), ty)| {
                    self.value(&format!("the field `{name}`"), &fields[name], datum, ty)
                })
            }
            (Value::Variant(path, found), Datum::Variant(name, _, expected), _)
                if let Some((due, payload)) = self.variant(ty, name)
                    && *path == due =>
            {
                match (found, expected, payload) {
                    (Some(found), Some(expected), Some(ty)) => {
                        self.value(what, found, expected, ty)
                    }
                    (None, None, _) => Ok(()),
                    _ => refuse(format!("{what} has the wrong payload")),
                }
            }
            (_, Datum::Variant(name, ..), _) => refuse(format!(
                "{what} is {} in the Rust and `{name}` in the source",
                outline(found)
            )),
            _ => refuse(format!("{what} is of another kind than in the source")),
        }
    }

    /// The Rust path of a variant, and the type of its payload.
    fn variant<'t>(&'t self, ty: &'t Type, name: &str) -> Option<(String, Option<&'t Type>)> {
        match ty {
            Type::Option(payload) => Some((format!("std::{name}"), Some(payload))),
            Type::Enum(owl) => {
                let (rust, declaration) = self.subject.interface.declaration(owl)?;
                let mut variants = self
                    .subject
                    .program
                    .enumeration(owl)?
                    .variants
                    .iter()
                    .zip(&declaration.members);
                let (variant, (member, _)) = variants.find(|(variant, _)| variant.name == name)?;
                Some((format!("own::{rust}::{member}"), variant.payload.as_ref()))
            }
            _ => None,
        }
    }

    /// A refusal points to the step at which the two values part, which may be long before their use.
    fn term(&self, what: &str, mut found: Term, mut expected: Term) -> Result<()> {
        let paths = self.machine.paths;
        if paths.proves_equal(found, expected)? {
            return Ok(());
        }
        let (mut place, mut span, mut within) = (None, None, String::new());
        while let (Node::Apply(function, ours), Node::Apply(other, theirs)) =
            (paths.terms.node(found), paths.terms.node(expected))
            && (function, ours.len()) == (other, theirs.len())
            && let Some(index) = (0..ours.len()).find(|index| ours[*index] != theirs[*index])
        {
            if function != Function::Concat {
                place = self.machine.trace.made.get(&found).or(place);
                span = self.meaning.trace.made.get(&expected).or(span);
                within = format!(", in operand {} of {function}", index + 1);
            }
            (found, expected) = (ours[index], theirs[index]);
        }
        let (found, expected) = (self.show(found), self.show(expected));
        let refusal = refuse(format!(
            "{what} differs{within}\n  the Rust has   {found}\n  the source has {expected}"
        ));
        refusal.amend(|refusal| (refusal.rust, refusal.owl) = (place.cloned(), span.copied()))
    }

    fn describe<V>(&self, effect: &Effect<V>) -> String {
        match effect {
            Effect::Input => "takes an input".to_owned(),
            Effect::Output(message) => format!("outputs {}", self.show(*message)),
            Effect::Sample(length) => format!("samples {length} bytes"),
            Effect::Host(name, _) => format!("calls `{name}`"),
        }
    }

    fn show(&self, term: Term) -> String {
        self.machine.paths.terms.show(term, SHOWN_DEPTH)
    }
}

/// The variants of a value, without its data.
fn outline(value: &Value) -> String {
    let Value::Variant(path, payload) = value else {
        return "..".to_owned();
    };
    let name = path.rsplit("::").next().unwrap_or_default();
    payload.as_ref().map_or_else(
        || name.to_owned(),
        |payload| format!("{name}({})", outline(payload)),
    )
}
