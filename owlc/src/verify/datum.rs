//! The values of Owl, with symbolic leaves.

use super::merge::Mergeable;
use super::paths::Paths;
use super::refusal::{Result, refuse};
use super::term::{Sort, Source, Term, Terms};
use crate::concrete::ir::{Program, Type};
use crate::settings::KEY_LENGTH;
use crate::spec::Function;

#[derive(Clone, Debug)]
pub(super) enum Datum {
    Unit,
    /// A boolean, an integer or bytes.
    Leaf(Term),
    Struct(Vec<Datum>),
    /// As [`crate::spec::Expr::Variant`].
    Variant(String, Option<u8>, Option<Box<Datum>>),
    /// The first variant if the term is true, and else the second.
    Either(Term, Box<[Datum; 2]>),
}

impl Mergeable for Datum {
    fn either(condition: Term, then: Self, otherwise: Self) -> Self {
        Self::Either(condition, Box::new([then, otherwise]))
    }

    fn as_either(&self) -> Option<(Term, &Self, &Self)> {
        match self {
            Self::Either(condition, both) => Some((*condition, &both[0], &both[1])),
            _ => None,
        }
    }

    fn is_variant(&self) -> bool {
        matches!(self, Self::Variant(..))
    }

    fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Unit, Self::Unit) | (Self::Leaf(_), Self::Leaf(_)) => true,
            (Self::Struct(ours), Self::Struct(theirs)) => ours.len() == theirs.len(),
            (Self::Variant(a, a_tag, ours), Self::Variant(b, b_tag, theirs)) => {
                (a, a_tag, ours.is_some()) == (b, b_tag, theirs.is_some())
            }
            _ => false,
        }
    }

    fn contents(&mut self) -> (Option<&mut Term>, Vec<&mut Self>) {
        match self {
            Self::Leaf(term) => (Some(term), Vec::new()),
            Self::Struct(fields) => (None, fields.iter_mut().collect()),
            Self::Variant(_, _, Some(payload)) => (None, vec![payload]),
            _ => (None, Vec::new()),
        }
    }
}

impl Datum {
    /// Any value of the type.
    pub(super) fn any(
        paths: &Paths<'_>,
        program: &Program,
        ty: &Type,
        source: Source,
        label: &str,
    ) -> Result<Self> {
        paths.step()?;
        let leaf = |sort| Ok(Self::Leaf(paths.terms.unknown(source, label, sort)));
        let part =
            |ty, name: &str| Self::any(paths, program, ty, source, &format!("{label}.{name}"));
        let variants: Vec<(&str, Option<u8>, Option<&Type>)> = match ty {
            Type::Unit => return Ok(Self::Unit),
            Type::Bool => return leaf(Sort::Bool),
            Type::Int => return leaf(Sort::Int),
            Type::Bytes(_, length) => return leaf(Sort::Bytes(*length)),
            Type::Struct(name) => {
                let fields = program
                    .structure(name)
                    .into_iter()
                    .flat_map(|item| &item.fields);
                let fields = fields.map(|field| part(&field.ty, &field.name));
                return fields.collect::<Result<_>>().map(Self::Struct);
            }
            Type::Option(payload) => vec![("Some", None, Some(payload)), ("None", None, None)],
            Type::Enum(name) => {
                let variants = program
                    .enumeration(name)
                    .into_iter()
                    .flat_map(|item| &item.variants);
                let numbered = (1usize..).zip(variants);
                numbered
                    .map(|(tag, it)| (&*it.name, tag.try_into().ok(), it.payload.as_ref()))
                    .collect()
            }
        };
        let mut any = None;
        for (name, tag, payload) in variants.into_iter().rev() {
            let payload = payload.map(|ty| part(ty, name)).transpose()?;
            let variant = Self::Variant(name.to_owned(), tag, payload.map(Box::new));
            let is_this = paths
                .terms
                .unknown(source, &format!("{label} is {name}"), Sort::Bool);
            any = Some(match any {
                Some(later) => Self::either(is_this, variant, later),
                None => variant,
            });
        }
        any.map_or_else(|| refuse("an enum without variants has no value"), Ok)
    }

    /// What the host answers to the call at this position among the effects.
    pub(super) fn answer(
        paths: &Paths<'_>,
        program: &Program,
        ty: &Type,
        at: usize,
    ) -> Result<Self> {
        Self::any(
            paths,
            program,
            ty,
            Source::Effect(at),
            &format!("answer{at}"),
        )
    }

    pub(super) fn leaf(&self) -> Result<Term> {
        match self {
            Self::Leaf(term) => Ok(*term),
            _ => refuse("a struct, an enum or a unit stands where bytes or a number must"),
        }
    }

    /// The wire form: a struct is its fields in order, a variant its tag and its payload.
    pub(super) fn serialize(&self, paths: &Paths<'_>) -> Result<Term> {
        paths.step()?;
        let terms = &paths.terms;
        let parts = match self.decided(paths)? {
            Self::Unit => Vec::new(),
            Self::Leaf(term) if terms.sort(*term) == Sort::Bytes(None) => vec![*term],
            Self::Struct(fields) => fields
                .iter()
                .map(|field| field.serialize(paths))
                .collect::<Result<_>>()?,
            Self::Variant(_, Some(tag), payload) => {
                vec![
                    terms.bytes(&[*tag]),
                    payload.as_deref().unwrap_or(&Self::Unit).serialize(paths)?,
                ]
            }
            _ => return refuse("booleans, integers and options have no wire form"),
        };
        let bytes = terms.apply(Function::Concat, &parts);
        terms.check_size(bytes).map(|()| bytes)
    }
}

/// What the caller supplies, under the same unknowns for the tree and for the Rust.
impl Terms {
    pub(super) fn name(&self, name: &str, length: usize) -> Term {
        self.unknown(
            Source::Name,
            &format!("get({name})"),
            Sort::Bytes(Some(length)),
        )
    }

    pub(super) fn public_key(&self, name: &str) -> Term {
        self.unknown(
            Source::PublicKey,
            &format!("get_public({name})"),
            Sort::Bytes(Some(KEY_LENGTH)),
        )
    }

    pub(super) fn counter(&self, name: &str) -> Term {
        self.unknown(Source::Counter, name, Sort::Int)
    }

    pub(super) fn input(&self) -> Term {
        self.unknown(Source::Input, "input", Sort::Bytes(None))
    }
}
