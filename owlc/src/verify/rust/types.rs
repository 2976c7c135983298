//! Names and types as Rust resolves them.

use std::collections::BTreeMap;

use proc_macro2::Span;
use syn::visit::Visit;
use syn::{GenericArgument, PathArguments};

use crate::verify::refusal::{Place, Result};

/// A type, with shared references left out: only a counter can change behind one,
/// and the verifier takes every counter outside a `&mut` as shared.
///
/// References can be copied, so [`Scope::owned`] refuses them where a value must be unique.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(in crate::verify) enum Ty {
    Bool,
    Usize,
    /// `[u8; N]`, or `[u8]` or `Vec<u8>`.
    Public(Option<usize>),
    /// `Secret<N>`, or `SecretVec` or `SecretSlice`.
    Secret(Option<usize>),
    Tuple(Vec<Ty>),
    Option(Box<Ty>),
    /// The error is a `Fault`.
    Result(Box<Ty>),
    Opaque(Box<Ty>),
    Ticket(Box<Ty>),
    Mutable(Box<Ty>),
    /// A type or trait of the crate, by its name.
    Own(String),
    /// Any other type or trait of the runtime, by its name.
    Runtime(String),
}

impl Ty {
    pub(in crate::verify) fn is_runtime(&self, name: &str) -> bool {
        matches!(self, Self::Runtime(found) if found == name)
    }
}

/// The names that one file declares or imports, each with its full path.
///
/// A full path starts with `rt` for the runtime, `crate` for a module or function,
/// `own` for a type of the crate, and `std` for the prelude.
#[derive(Default)]
pub(in crate::verify) struct Scope {
    pub place: Place,
    /// Types and modules.
    pub names: BTreeMap<String, String>,
    pub functions: BTreeMap<String, String>,
}

impl Scope {
    /// The full path, and the generic arguments, which only the last segment may have.
    pub(super) fn resolve<'a>(
        &self,
        path: &'a syn::Path,
    ) -> Result<(String, Vec<&'a GenericArgument>)> {
        let mut segments = path.segments.iter().rev();
        let arguments = match segments.next().map(|last| &last.arguments) {
            Some(PathArguments::None) => Some(Vec::new()),
            Some(PathArguments::AngleBracketed(list)) => Some(list.args.iter().collect()),
            _ => None,
        };
        let is_plain = path.leading_colon.is_none() && segments.all(|it| it.arguments.is_none());
        let Some(arguments) = arguments.filter(|_| is_plain) else {
            return self.place.of(path).refuse("this path is not modelled");
        };
        let mut words: Vec<String> = path
            .segments
            .iter()
            .map(|it| it.ident.to_string())
            .collect();
        words[0] = match (self.names.get(&words[0]), words[0].as_str()) {
            (Some(full), _) => full.clone(),
            (None, "owl_runtime") => "rt".to_owned(),
            (None, other) => format!("std::{other}"),
        };
        Ok((words.join("::"), arguments))
    }

    /// As [`Self::resolve`], for a path that is called, and so may name a function of this file.
    pub(super) fn callee<'a>(
        &self,
        path: &'a syn::Path,
    ) -> Result<(String, Vec<&'a GenericArgument>)> {
        let (name, generics) = self.resolve(path)?;
        let own = self.functions.get(&path.segments[0].ident.to_string());
        Ok((
            own.filter(|_| path.segments.len() == 1)
                .cloned()
                .unwrap_or(name),
            generics,
        ))
    }

    /// A type without references, so that to give up a value of it is to lose what it holds.
    pub(super) fn owned(&self, ty: &syn::Type) -> Result<Ty> {
        struct References(Option<Span>);
        impl Visit<'_> for References {
            fn visit_type_reference(&mut self, reference: &syn::TypeReference) {
                self.0 = Some(reference.and_token.span);
            }
        }
        let mut references = References(None);
        references.visit_type(ty);
        match references.0 {
            Some(span) => self
                .place
                .at(span)
                .refuse("a reference is not modelled here"),
            None => self.ty(ty),
        }
    }

    pub(super) fn ty(&self, ty: &syn::Type) -> Result<Ty> {
        let unmodelled = || self.place.of(ty).refuse("this type is not modelled");
        let path = match ty {
            syn::Type::Reference(to) if to.mutability.is_none() => {
                return match self.ty(&to.elem)? {
                    Ty::Mutable(_) | Ty::Ticket(_) => unmodelled(),
                    shared => Ok(shared),
                };
            }
            syn::Type::Reference(to) => return Ok(Ty::Mutable(Box::new(self.owned(&to.elem)?))),
            syn::Type::Tuple(tuple) => {
                return tuple
                    .elems
                    .iter()
                    .map(|it| self.ty(it))
                    .collect::<Result<_>>()
                    .map(Ty::Tuple);
            }
            syn::Type::Slice(slice) if self.is_byte(&slice.elem) => return Ok(Ty::Public(None)),
            syn::Type::Array(array) if self.is_byte(&array.elem) => {
                return Ok(Ty::Public(Some(self.number(&array.len)?)));
            }
            syn::Type::TraitObject(object) => match &object.bounds.iter().collect::<Vec<_>>()[..] {
                [syn::TypeParamBound::Trait(bound)] => &bound.path,
                _ => return unmodelled(),
            },
            syn::Type::Path(path) if path.qself.is_none() => &path.path,
            _ => return unmodelled(),
        };
        let (name, mut arguments) = self.resolve(path)?;
        arguments.retain(|argument| !matches!(argument, GenericArgument::Lifetime(_)));
        let inner = |ty| self.ty(ty).map(Box::new);
        use GenericArgument::{Const, Type};
        Ok(match (name.as_str(), &arguments[..]) {
            ("std::bool", []) => Ty::Bool,
            ("std::usize", []) => Ty::Usize,
            ("std::Vec", [Type(item)]) if self.is_byte(item) => Ty::Public(None),
            ("std::Option", [Type(payload)]) => Ty::Option(inner(payload)?),
            ("std::Result", [Type(value), Type(error)]) if self.ty(error)?.is_runtime("Fault") => {
                Ty::Result(inner(value)?)
            }
            ("rt::Secret", [Const(length)]) => Ty::Secret(Some(self.number(length)?)),
            ("rt::SecretVec" | "rt::SecretSlice", []) => Ty::Secret(None),
            ("rt::Ticket", [Type(state)]) => Ty::Ticket(Box::new(self.owned(state)?)),
            ("own::Opaque", [Type(secret)]) => Ty::Opaque(inner(secret)?),
            (_, []) if let Some(name) = name.strip_prefix("own::") => Ty::Own(name.to_owned()),
            (_, []) if let Some(name) = name.strip_prefix("rt::") => Ty::Runtime(name.to_owned()),
            _ => return unmodelled(),
        })
    }

    fn is_byte(&self, ty: &syn::Type) -> bool {
        matches!(ty, syn::Type::Path(path) if path.qself.is_none()
            && self.resolve(&path.path).is_ok_and(|(name, _)| name == "std::u8"))
    }

    pub(super) fn number(&self, expr: &syn::Expr) -> Result<usize> {
        if let syn::Expr::Lit(syn::ExprLit {
            lit: syn::Lit::Int(int),
            ..
        }) = expr
            && int.suffix().is_empty()
            && let Ok(number) = int.base10_parse()
        {
            return Ok(number);
        }
        self.place
            .of(expr)
            .refuse("only a plain number is modelled here")
    }

    pub(super) fn constants<'a>(
        &self,
        arguments: impl IntoIterator<Item = &'a GenericArgument>,
    ) -> Result<Vec<usize>> {
        let constant = |argument: &GenericArgument| match argument {
            GenericArgument::Const(number) => self.number(number),
            _ => self
                .place
                .of(argument)
                .refuse("only a plain number is modelled here"),
        };
        arguments.into_iter().map(constant).collect()
    }
}
