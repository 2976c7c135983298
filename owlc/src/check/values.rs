//! What the checker knows about a value, apart from the facts about its term.

use std::rc::Rc;

use super::labels::Label;
use super::terms::{FALSE, Sort, TRUE, Term, Terms};
use crate::syntax::ast::{self, Ident};

const MAX_FORMS: usize = 256;

/// A name, with the name type that says what it may be used for.
#[derive(Clone)]
pub(super) struct Key<'a> {
    pub term: Term,
    pub ty: &'a ast::NameType,
    pub scope: Scope<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum PublicKey {
    Dh,
    Verify,
    Encrypt,
}

impl PublicKey {
    pub fn of(self, terms: &Terms, secret: Term) -> Term {
        let function = match self {
            Self::Dh => "dhpk",
            Self::Verify => "vk",
            Self::Encrypt => "encpk",
        };
        terms.bytes(function, [secret])
    }

    pub fn belongs_to(self, kind: &ast::NameTypeKind) -> bool {
        use ast::NameTypeKind::{Dh, PkeKey, SigKey};
        matches!(
            (self, kind),
            (Self::Dh, Dh) | (Self::Verify, SigKey(_)) | (Self::Encrypt, PkeKey(_))
        )
    }
}

/// How a value came to be, as far as that decides what may be done with it.
#[derive(Clone)]
pub(super) enum Form<'a> {
    Data {
        contents: Label,
        length: Label,
    },
    Ghost,
    Name(Key<'a>),
    PublicKey(PublicKey, Key<'a>),
    /// Of two DH names.
    SharedSecret(Term, Term),
    /// Of any value and a DH name.
    Combined {
        point: Value<'a>,
        exponent: Term,
    },
    Concatenation(Vec<Value<'a>>),
    /// `indices`, followed by any ghost arguments, are given if it is known to have the struct's type at them.
    Struct {
        declaration: &'a ast::Struct,
        indices: Option<Vec<Term>>,
        fields: Vec<Value<'a>>,
    },
    /// An option has no `declaration`. A payload is absent if its variant is ruled out or has none.
    Enum {
        declaration: Option<&'a ast::Enum>,
        indices: Option<Vec<Term>>,
        payloads: Vec<Option<Value<'a>>>,
    },
    /// Of an existential type, with its witness.
    Packed(Term, Value<'a>),
    /// Of the abstract type whose label is this term.
    Abstract(Term),
}

pub(super) type Value<'a> = Rc<Known<'a>>;

pub(super) struct Known<'a> {
    pub term: Term,
    /// On each run exactly one of these conditions holds. This is how a
    /// conditional type is carried along without splitting the proof.
    pub forms: Vec<(Term, Form<'a>)>,
    /// The secrets on which the contents may depend.
    pub contents: Label,
    pub length: Label,
}

impl<'a> Known<'a> {
    /// The condition under which the value has a form that `test` accepts.
    pub fn is(&self, terms: &Terms, test: impl Fn(&Form<'a>) -> bool) -> Term {
        terms.or(self
            .forms
            .iter()
            .filter(|(_, form)| test(form))
            .map(|&(condition, _)| condition))
    }

    pub fn forms_when(&self, terms: &Terms, guard: Term) -> Vec<(Term, Form<'a>)> {
        self.forms
            .iter()
            .map(|(condition, form)| (terms.and([guard, *condition]), form.clone()))
            .collect()
    }
}

impl Form<'_> {
    pub fn public() -> Self {
        Self::Data {
            contents: Label::default(),
            length: Label::default(),
        }
    }

    /// The labels of the contents and of the length, for the value `term`.
    fn labels(&self, terms: &Terms, term: Term) -> (Label, Label) {
        let mut labels = (Label::default(), Label::default());
        let mut include = |condition, part: &Value<'_>| {
            labels.0.include(terms, condition, &part.contents);
            labels.1.include(terms, condition, &part.length);
        };
        match self {
            Self::Data { contents, length } => {
                labels = (contents.join(terms, length), length.clone())
            }
            Self::Ghost => labels = (Label::ghost(), Label::ghost()),
            Self::Name(Key { term: name, .. }) | Self::Abstract(name) => {
                labels.0 = Label::of(*name)
            }
            Self::PublicKey(..) => {}
            // Either exponent is enough to compute it.
            Self::SharedSecret(a, b) => {
                labels.0.include(terms, terms.secret(*b), &Label::of(*a));
                labels.0.include(terms, terms.secret(*a), &Label::of(*b));
            }
            Self::Combined { point, exponent } => {
                labels.0 = point.contents.join(terms, &Label::of(*exponent))
            }
            Self::Concatenation(parts) => parts.iter().for_each(|part| include(TRUE, part)),
            Self::Packed(_, inner) => include(TRUE, inner),
            Self::Struct { fields, .. } => fields
                .iter()
                .filter(|field| !field.is_erased())
                .for_each(|field| include(TRUE, field)),
            Self::Enum { payloads, .. } => {
                for (position, payload) in payloads.iter().enumerate() {
                    if let Some(payload) = payload.as_ref().filter(|payload| !payload.is_erased()) {
                        include(terms.is_variant(term, position), payload);
                    }
                }
            }
        }
        labels
    }
}

impl Known<'_> {
    pub fn is_erased(&self) -> bool {
        self.forms
            .iter()
            .all(|(_, form)| matches!(form, Form::Ghost))
    }
}

impl Terms {
    pub fn value_of<'a>(&self, term: Term, mut forms: Vec<(Term, Form<'a>)>) -> Value<'a> {
        forms.retain(|&(condition, _)| condition != FALSE);
        let (mut contents, mut length) = (Label::default(), Label::default());
        for (condition, form) in &forms {
            let labels = form.labels(self, term);
            contents.include(self, *condition, &labels.0);
            length.include(self, *condition, &labels.1);
        }
        // Each `if` can double the forms. Plain data with the same labels is a sound summary.
        if forms.len() > MAX_FORMS {
            forms = vec![(
                TRUE,
                Form::Data {
                    contents: contents.clone(),
                    length: length.clone(),
                },
            )];
        }
        Rc::new(Known {
            term,
            forms,
            contents,
            length,
        })
    }

    pub fn value<'a>(&self, term: Term, form: Form<'a>) -> Value<'a> {
        self.value_of(term, vec![(TRUE, form)])
    }

    /// A value of public length.
    pub fn data<'a>(&self, term: Term, contents: Label) -> Value<'a> {
        self.value(
            term,
            Form::Data {
                contents,
                length: Label::default(),
            },
        )
    }

    pub fn public<'a>(&self, term: Term) -> Value<'a> {
        self.value(term, Form::public())
    }

    pub fn ghost<'a>(&self, term: Term) -> Value<'a> {
        self.value(term, Form::Ghost)
    }

    pub fn unit<'a>(&self) -> Value<'a> {
        self.public(self.literal(&[]))
    }

    pub fn option<'a>(&self, payload: Option<Value<'a>>) -> Value<'a> {
        let term = match &payload {
            Some(payload) => self.variant(0, payload.term),
            None => self.variant(1, self.literal(&[])),
        };
        self.value(
            term,
            Form::Enum {
                declaration: None,
                indices: None,
                payloads: vec![payload, None],
            },
        )
    }

    /// The value that is each of `cases` under its condition, and the fact that says so.
    pub fn choice<'a>(&self, name: &str, cases: &[(Term, Value<'a>)]) -> (Value<'a>, Term) {
        let term = match cases {
            [(_, first), rest @ ..] if rest.iter().all(|(_, value)| value.term == first.term) => {
                first.term
            }
            _ => self.fresh(name, Sort::Bytes),
        };
        let forms = cases
            .iter()
            .flat_map(|(condition, value)| value.forms_when(self, *condition))
            .collect();
        let fact = self.and(
            cases
                .iter()
                .map(|(condition, value)| self.implies(*condition, self.equal(term, value.term))),
        );
        (self.value_of(term, forms), fact)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IndexKind {
    Session,
    Party,
}

/// An index. Only a routine's own have a kind: the others are ghost.
#[derive(Clone, Copy)]
pub(super) struct Index {
    pub term: Term,
    pub kind: Option<IndexKind>,
}

enum Meaning<'a> {
    Value(Value<'a>),
    Index(Index),
}

/// The variables and indices in scope, innermost first.
#[derive(Clone, Default)]
pub(super) struct Scope<'a>(Option<Rc<(&'a str, Meaning<'a>, Scope<'a>)>>);

impl<'a> Scope<'a> {
    pub fn with(&self, name: &'a Ident, value: Value<'a>) -> Self {
        Self(Some(Rc::new((
            &name.text,
            Meaning::Value(value),
            self.clone(),
        ))))
    }

    pub fn with_index(&self, name: &'a Ident, index: Index) -> Self {
        Self(Some(Rc::new((
            &name.text,
            Meaning::Index(index),
            self.clone(),
        ))))
    }

    pub fn with_ghost_indices(
        &self,
        names: impl IntoIterator<Item = &'a Ident>,
        terms: &[Term],
    ) -> Self {
        let pairs = names.into_iter().zip(terms);
        pairs.fold(self.clone(), |scope, (name, &term)| {
            scope.with_index(name, Index { term, kind: None })
        })
    }

    fn meanings(&self, name: &Ident) -> impl Iterator<Item = &Meaning<'a>> {
        let entries = std::iter::successors(self.0.as_deref(), |(_, _, outer)| outer.0.as_deref());
        entries
            .filter(|(bound, ..)| *bound == name.text)
            .map(|(_, meaning, _)| meaning)
    }

    pub fn value(&self, name: &Ident) -> Value<'a> {
        let found = self.meanings(name).find_map(|meaning| match meaning {
            Meaning::Value(value) => Some(Rc::clone(value)),
            Meaning::Index(_) => None,
        });
        found.expect("resolution has bound every variable")
    }

    pub fn find_index(&self, name: &Ident) -> Option<Index> {
        self.meanings(name).find_map(|meaning| match meaning {
            Meaning::Index(index) => Some(*index),
            Meaning::Value(_) => None,
        })
    }

    pub fn index(&self, name: &Ident) -> Index {
        self.find_index(name)
            .expect("resolution has bound every index")
    }

    pub fn indices<'i>(&self, names: impl IntoIterator<Item = &'i Ident>) -> Vec<Term> {
        names
            .into_iter()
            .map(|name| self.index(name).term)
            .collect()
    }

    /// The scope inside a declaration, whose `own` indices are those `given` here.
    pub fn enter<'i>(
        &self,
        own: impl IntoIterator<Item = &'a Ident>,
        given: impl IntoIterator<Item = &'i Ident>,
    ) -> Self {
        let pairs = own.into_iter().zip(given);
        pairs.fold(Self::default(), |inner, (own, given)| {
            inner.with_index(own, self.index(given))
        })
    }
}
