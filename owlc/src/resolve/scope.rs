//! What is in scope at a point of the program, and the messages for what is not.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use super::mentions::Mentions;
use super::{BuiltIn, Function, Items, Operator};
use crate::diagnostic::{Diagnostic, Faults, Result, Span, refuse};
use crate::syntax::ast::*;

/// Bounds on a declaration once every definition that it uses is expanded.
const MAX_NODES: usize = 500_000;
const MAX_HEIGHT: usize = 2_000;
/// Each use of a variable searches those in scope.
const MAX_LOCALS: usize = 4_000;
/// Comparing two identifiers takes the product of their lengths.
const LONGEST_TO_CORRECT: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Namespace {
    Locality,
    Name,
    NameType,
    Predicate,
    Type,
    Function,
    Counter,
    Odh,
    Routine,
    Variable,
    Index,
    Endpoint,
}

impl Namespace {
    /// What a member is called, and how to make one.
    fn wording(self) -> (&'static str, &'static str) {
        match self {
            Self::Locality => ("locality", "declare it with `locality` before this use"),
            Self::Name => ("name", "declare it with `name` before this use"),
            Self::NameType => ("name type", "declare it with `nametype` before this use"),
            Self::Predicate => ("predicate", "declare it with `predicate` before this use"),
            Self::Type => (
                "type",
                "declare it with `struct`, `enum` or `type` before this use",
            ),
            Self::Function => (
                "function",
                "declare it with `func` before this use; a routine needs `call`",
            ),
            Self::Counter => ("counter", "declare it with `counter` before this use"),
            Self::Odh => ("ODH declaration", "declare it with `odh` before this use"),
            Self::Routine => ("routine", "declare it with `def` before this use"),
            Self::Variable => (
                "variable",
                "bind it with `let`; the value of a name is `get(name)`",
            ),
            Self::Index => (
                "index",
                "bind it in the declaration's angle brackets, or with `unpack`",
            ),
            Self::Endpoint => (
                "endpoint",
                "bind it with `input x, endpoint in`, or write `endpoint(locality)`",
            ),
        }
    }
}

/// The size of a tree with all definitions expanded.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub nodes: usize,
    pub height: usize,
}

impl Extent {
    /// Refuses what has grown past the bounds at `span`.
    pub fn bounded(self, span: Span) -> Result<Self> {
        if self.nodes > MAX_NODES || self.height > MAX_HEIGHT {
            let hint = format!(
                "with its definitions and calls expanded, a declaration may have {MAX_NODES} parts and {MAX_HEIGHT} levels"
            );
            return refuse(span, "the declaration grows too large here", hint);
        }
        Ok(self)
    }
}

pub(super) struct Resolver<'a> {
    pub items: Items<'a>,
    /// The indices and the locality of each routine, which a bare header gives too.
    pub headers: HashMap<&'a str, (&'a Indexed, &'a Locality)>,
    /// Routines that have been called, and so can no longer be given a body.
    pub called: HashMap<&'a str, Span>,
    /// Fields may share a name with each other and with functions, so one
    /// becomes a function only when it is applied.
    pub fields: HashMap<&'a str, Vec<Function<'a>>>,
    /// Inside a `proof` or a `forall`, where nothing may have an effect.
    pub in_proof: bool,
    /// Each `aad(..)[..]` and `in_odh(..)`, which stand for conditions that may come later.
    pub conditions: Vec<&'a Prop>,
    /// Of each declaration that is finished, and of the one being resolved.
    pub mentions: Vec<Mentions>,
    pub mentioned: RefCell<Mentions>,
    /// The place, the extent, and the position among the declarations.
    declared: HashMap<(Namespace, String), (Span, Extent, usize)>,
    locals: Vec<(Namespace, &'a Ident)>,
    /// Of the declaration being resolved.
    pub extent: Extent,
    depth: usize,
    pub faults: Faults,
}

impl<'a> Resolver<'a> {
    pub fn new(declarations: &'a [Declaration]) -> Self {
        // Owl itself lacks the operators, so a program may have its own use for their names.
        let own: HashSet<_> = declarations.iter().flat_map(functions_of).collect();
        let operators = (Operator::ALL.into_iter().map(|it| (it.name(), it)))
            .filter(|(name, _)| !own.contains(name))
            .chain([(ZEROS, Operator::Zeros), (VARINT, Operator::VarintLength)])
            .map(|(name, operator)| (name, BuiltIn::Operator(operator)));
        let functions = (BuiltIn::ALL.into_iter().chain(operators))
            .map(|(name, function)| (name.to_owned(), Function::BuiltIn(function)))
            .collect();
        Self {
            items: Items {
                declarations,
                functions,
                ..Items::default()
            },
            headers: HashMap::new(),
            called: HashMap::new(),
            fields: HashMap::new(),
            in_proof: false,
            conditions: Vec::new(),
            mentions: Vec::new(),
            mentioned: RefCell::default(),
            declared: HashMap::new(),
            locals: Vec::new(),
            extent: Extent::default(),
            depth: 0,
            faults: Faults::default(),
        }
    }

    /// Visits one node. Whatever `visit` binds goes out of scope after it.
    pub fn scoped(
        &mut self,
        span: Span,
        visit: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let bound = self.locals.len();
        if bound > MAX_LOCALS {
            let hint = format!("the limit is {MAX_LOCALS}: split the declaration");
            return refuse(
                span,
                "too many variables and indices are in scope here",
                hint,
            );
        }
        self.grow(
            span,
            Extent {
                nodes: 1,
                height: 1,
            },
        )?;
        self.depth += 1;
        let outcome = visit(self);
        self.depth -= 1;
        self.locals.truncate(bound);
        outcome
    }

    fn grow(&mut self, span: Span, by: Extent) -> Result<()> {
        self.extent.nodes += by.nodes;
        self.extent.height = self.extent.height.max(self.depth + by.height);
        self.extent.bounded(span).map(drop)
    }

    pub fn bind(&mut self, namespace: Namespace, name: &'a Ident) {
        self.locals.push((namespace, name));
    }

    /// The variables and indices in scope, outermost first. They count as parts of the declaration.
    pub fn binders(&mut self, span: Span) -> Result<Vec<(&'a Ident, Domain)>> {
        let nodes = self.locals.len();
        self.grow(span, Extent { nodes, height: 0 })?;
        let binder = |&(namespace, name)| match namespace {
            Namespace::Variable => Some((name, Domain::Bytes)),
            Namespace::Index => Some((name, Domain::Index)),
            _ => None,
        };
        Ok(self.locals.iter().filter_map(binder).collect())
    }

    /// Binds a list in which no identifier but `_` may repeat.
    pub fn bind_all(
        &mut self,
        namespace: Namespace,
        names: impl IntoIterator<Item = &'a Ident>,
    ) -> Result<()> {
        let names: Vec<_> = names.into_iter().collect();
        distinct(namespace, names.iter().copied())?;
        names
            .into_iter()
            .for_each(|name| self.bind(namespace, name));
        Ok(())
    }

    pub fn local(&self, namespace: Namespace, name: &Ident) -> Result<()> {
        if self
            .locals
            .iter()
            .rev()
            .any(|&(space, local)| space == namespace && local.text == name.text)
        {
            return Ok(());
        }
        Err(self.unknown(namespace, name))
    }

    pub fn declare(&mut self, namespace: Namespace, name: &Ident) -> Result<()> {
        match self.redeclare(namespace, name) {
            Some(first) => Err(duplicate(namespace, name, first)),
            None => Ok(()),
        }
    }

    /// Returns the place of the declaration that this one replaces.
    pub fn redeclare(&mut self, namespace: Namespace, name: &Ident) -> Option<Span> {
        let previous = self.declared.insert(
            (namespace, name.text.clone()),
            (name.span, self.extent, self.mentions.len()),
        );
        previous.map(|(span, ..)| span)
    }

    pub fn position_of(&self, global: &(Namespace, String)) -> Option<usize> {
        self.declared.get(global).map(|&(.., position)| position)
    }

    /// Notes that the declaration being resolved refers to `name`.
    pub fn mention(&self, namespace: Namespace, name: &Ident) {
        let globals = &mut self.mentioned.borrow_mut().globals;
        globals.insert((namespace, name.text.clone()));
    }

    /// Requires `name` to be declared.
    pub fn global(&self, namespace: Namespace, name: &Ident) -> Result<Extent> {
        self.mention(namespace, name);
        match self.declared.get(&(namespace, name.text.clone())) {
            Some(&(_, extent, _)) => Ok(extent),
            None => Err(self.unknown(namespace, name)),
        }
    }

    /// Requires `name` to be declared, and counts its definition as standing here.
    pub fn expand(&mut self, namespace: Namespace, name: &Ident) -> Result<()> {
        let extent = self.global(namespace, name)?;
        // A name type is unfolded one level at a time, so only its height adds up.
        let nodes = if namespace == Namespace::NameType {
            0
        } else {
            extent.nodes
        };
        self.grow(name.span, Extent { nodes, ..extent })
    }

    pub fn unknown(&self, namespace: Namespace, name: &Ident) -> Box<Diagnostic> {
        let globals = self
            .declared
            .keys()
            .map(|(space, text)| (*space, text.as_str()));
        let built_in = BuiltIn::ALL
            .iter()
            .map(|&(text, _)| text)
            .chain(Operator::ALL.map(Operator::name))
            .map(|text| (Namespace::Function, text));
        let nearest = globals
            .chain(built_in)
            .chain(
                self.locals
                    .iter()
                    .map(|&(space, it)| (space, it.text.as_str())),
            )
            .filter(|&(space, _)| space == namespace && name.text.len() <= LONGEST_TO_CORRECT)
            .map(|(_, text)| (strsim::osa_distance(text, &name.text), text))
            .min()
            .filter(|&(distance, _)| distance * 3 <= name.text.len());
        let (noun, cure) = namespace.wording();
        let hint = nearest.map_or(cure.to_owned(), |(_, text)| {
            format!("did you mean `{text}`?")
        });
        let hint =
            if namespace == Namespace::Variable && self.items.functions.contains_key(&name.text) {
                format!(
                    "a function or a variant takes brackets, even with nothing in them: `{}()`",
                    name.text
                )
            } else {
                hint
            };
        Diagnostic::new(name.span, format!("unknown {noun} `{}`", name.text), hint)
    }

    pub fn index_list(
        &self,
        of: &Ident,
        what: &str,
        given: &[Ident],
        expected: usize,
    ) -> Result<()> {
        count(of, what, given.len(), expected)?;
        given
            .iter()
            .try_for_each(|index| self.local(Namespace::Index, index))
    }

    pub fn indices(&self, used: &Indexed, declared: &Indexed) -> Result<()> {
        let (given, expected) = (&used.indices, &declared.indices);
        self.index_list(
            &used.name,
            "session index",
            &given.sessions,
            expected.sessions.len(),
        )?;
        self.index_list(
            &used.name,
            "party index",
            &given.parties,
            expected.parties.len(),
        )
    }

    pub fn locality(&self, locality: &Locality) -> Result<()> {
        self.global(Namespace::Locality, &locality.name)?;
        let (_, arity) = self.items.localities[locality.name.text.as_str()];
        self.index_list(&locality.name, "party index", &locality.parties, arity)
    }
}

/// The names that a declaration makes functions of.
fn functions_of(declaration: &Declaration) -> Vec<&str> {
    let names: Vec<&Ident> = match &*declaration.kind {
        DeclarationKind::Func(definition) => vec![&definition.head.name],
        DeclarationKind::UninterpretedFunc { name, .. } => vec![name],
        DeclarationKind::Struct(it) => it
            .fields
            .iter()
            .map(|field| &field.name)
            .chain([&it.name])
            .collect(),
        DeclarationKind::Enum(it) => it.variants.iter().map(|(name, _)| name).collect(),
        _ => Vec::new(),
    };
    names.into_iter().map(|name| name.text.as_str()).collect()
}

fn duplicate(namespace: Namespace, name: &Ident, first: Span) -> Box<Diagnostic> {
    let message = format!(
        "the {} `{}` is declared twice",
        namespace.wording().0,
        name.text
    );
    Diagnostic::new(name.span, message, "rename or remove one of the two")
        .note(Some(first), "first declared here")
}

pub(super) fn distinct<'a>(
    namespace: Namespace,
    names: impl Iterator<Item = &'a Ident>,
) -> Result<()> {
    let mut seen = HashMap::new();
    for name in names.filter(|name| name.text != "_") {
        if let Some(first) = seen.insert(&name.text, name.span) {
            return Err(duplicate(namespace, name, first));
        }
    }
    Ok(())
}

/// Requires `of` to be given the `expected` number of `what`.
pub(super) fn count(of: &Ident, what: &str, given: usize, expected: usize) -> Result<()> {
    if given == expected {
        return Ok(());
    }
    let (plural, hint) = match what.strip_suffix("index") {
        Some(kind) => (
            format!("{kind}indices"),
            "give the indices of its declaration; party indices follow `@`, as in `<i@n>`",
        ),
        None => (
            format!("{what}s"),
            "give exactly those of its declaration, ghost ones included",
        ),
    };
    let what = if expected == 1 { what } else { &plural };
    refuse(
        of.span,
        format!(
            "`{}` takes {expected} {what}, but has {given} here",
            of.text
        ),
        hint,
    )
}
