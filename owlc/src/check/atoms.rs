//! The values of pure expressions.

use std::cell::RefCell;

use super::goals::Goals;
use super::labels::Label;
use super::meaning::Meaning;
use super::terms::{FALSE, Shape, Sort, TRUE, Term};
use super::values::{Form, IndexKind, PublicKey, Scope, Value};
use crate::concrete::ir::{Secrecy, Type};
use crate::diagnostic::{Result, Span, refuse};
use crate::resolve::{BuiltIn, Function};
use crate::syntax::ast::{self, AtomKind, Ident, NameDefinition, NameKind, Parameter};

#[derive(Clone, Copy)]
pub(super) enum Mode<'m> {
    /// In a proof or a type, where any name may be mentioned.
    Ghost,
    Code(&'m Site<'m>),
}

/// The place where code runs.
#[derive(Default)]
pub(super) struct Site<'a> {
    pub locality: &'a str,
    pub parties: Vec<Term>,
    /// What the values computed here demand, until the checker proves it.
    pub pending: RefCell<Vec<(Span, Goals)>>,
    /// The declared names that code here has fetched, with their indices.
    pub fetched: RefCell<Vec<(String, Vec<Term>)>>,
}

impl Mode<'_> {
    fn require(self, span: Span, goals: Goals) {
        if let Self::Code(site) = self {
            site.pending.borrow_mut().push((span, goals));
        }
    }
}

impl<'a> Meaning<'a> {
    pub fn atom(self, atom: &'a ast::Atom, scope: &Scope<'a>, mode: Mode<'_>) -> Result<Value<'a>> {
        let terms = self.terms;
        self.spend_step(atom.span)?;
        Ok(match &*atom.kind {
            AtomKind::Variable(name) => scope.value(name),
            AtomKind::Bytes(bytes) => terms.public(terms.literal(bytes)),
            AtomKind::Integer(value) => {
                terms.public(terms.number(terms.make(Shape::Integer(*value), Sort::Int)))
            }
            AtomKind::Length(name) => {
                terms.public(terms.number(terms.integer(self.formats.length_constant(name)?)))
            }
            AtomKind::GhostKdf(slice, inputs) => {
                terms.ghost(self.derived(slice, &self.all_terms(inputs, scope)?)?)
            }
            AtomKind::Get(name) => {
                self.fetchable(name, scope, mode, true)?;
                self.name(name, scope)?
            }
            AtomKind::GetEncryptKey(name) => {
                self.fetchable(name, scope, mode, false)?;
                self.public_key(PublicKey::Encrypt, name, scope)?
            }
            AtomKind::GetVerifyKey(name) => {
                self.fetchable(name, scope, mode, false)?;
                self.public_key(PublicKey::Verify, name, scope)?
            }
            AtomKind::Apply(name, parameters, arguments) => {
                self.application(name, parameters, arguments, scope, mode)?
            }
        })
    }

    /// The arguments for fields or parameters of these types. Those for ghost ones are ghost.
    pub fn arguments(
        self,
        types: impl IntoIterator<Item = &'a ast::Type>,
        arguments: &'a [ast::Atom],
        scope: &Scope<'a>,
        mode: Mode<'_>,
    ) -> Result<Vec<Value<'a>>> {
        let value = |(ty, argument): (_, &'a ast::Atom)| {
            if self.is_ghost(ty) {
                return Ok(self.terms.ghost(self.term(argument, scope)?));
            }
            let value = self.atom(argument, scope, mode)?;
            if value.is_erased() {
                // It must not pass for a field that is left out of the wire form.
                return Ok(self.terms.data(value.term, Label::ghost()));
            }
            Ok(value)
        };
        types.into_iter().zip(arguments).map(value).collect()
    }

    /// The arguments of a constructor. Its type is demanded only where the result
    /// is used, but what running code reveals in order to store them is demanded here.
    ///
    /// So are constants. Generated code tests one only when it reads bytes, and `parse`
    /// may rely on it for a struct that was never serialised only if none can be wrong.
    fn stored(
        self,
        types: Vec<&'a ast::Type>,
        arguments: &'a [ast::Atom],
        scope: &Scope<'a>,
        mode: Mode<'_>,
    ) -> Result<Vec<Value<'a>>> {
        let terms = self.terms;
        let values = self.arguments(types.iter().copied(), arguments, scope, mode)?;
        for ((ty, argument), value) in types
            .into_iter()
            .zip(arguments)
            .zip(&values)
            .filter(|(_, value)| !value.is_erased())
        {
            let revealed = match self.formats.format(ty) {
                Ok(Some(Type::Bytes(Secrecy::Public, _))) => TRUE,
                // Bytes would have to be parsed.
                Ok(Some(Type::Struct(_) | Type::Enum(_))) => value.is(terms, |form| {
                    !matches!(
                        form,
                        Form::Struct { .. } | Form::Enum { .. } | Form::Packed(..)
                    )
                }),
                _ => FALSE,
            };
            let hint = "encrypt it first, or give the field a type that may hold it";
            let contents = value
                .contents
                .must_be_public(terms, "a public field", hint)
                .when(terms, revealed);
            let length = value.length.must_be_public(
                terms,
                "the length of a field",
                "lengths are never hidden: use `Data<l, |adv|>`",
            );
            let mut goals = contents.and(length);
            if let Some(constant) = self.formats.constant(ty) {
                goals.add(
                    terms.equal(value.term, terms.literal(&constant)),
                    format!(
                        "cannot prove that this is the constant of `{}`",
                        self.brief(ty.span)
                    ),
                    "write the constant itself, or give the field a `Data` type",
                );
            }
            mode.require(argument.span, goals.demanded_by(ty.span));
        }
        Ok(values)
    }

    pub fn public_key(
        self,
        kind: PublicKey,
        name: &'a ast::Name,
        scope: &Scope<'a>,
    ) -> Result<Value<'a>> {
        let key = self.key_pair(kind, name, scope)?;
        Ok(self
            .terms
            .value(kind.of(self.terms, key.term), Form::PublicKey(kind, key)))
    }

    fn fetchable(
        self,
        name: &'a ast::Name,
        scope: &Scope<'a>,
        mode: Mode<'_>,
        secret: bool,
    ) -> Result<()> {
        let Mode::Code(site) = mode else {
            return Ok(());
        };
        let (target, scope) = self.unalias(name, scope)?;
        if let NameKind::Declared(used, _) = &*target.kind
            && let declared = self.items.names[used.name.text.as_str()]
            && let NameDefinition::Base { localities, .. } = &declared.definition
        {
            let inner = self.real_instance(used, &declared.head, &scope)?;
            let instance = (used.name.text.clone(), scope.indices(used.indices.iter()));
            site.fetched.borrow_mut().push(instance);
            return if secret {
                self.held_here(&used.name, localities, &inner, mode)
            } else {
                Ok(())
            };
        }
        refuse(
            name.span,
            "running code cannot fetch a derived or abstract name",
            "compute it with `kdf`, or declare its name type",
        )
    }

    /// The scope of `head` for its use in running code, which needs the routine's own indices.
    pub fn real_instance(
        self,
        used: &ast::Indexed,
        head: &'a ast::Indexed,
        scope: &Scope<'a>,
    ) -> Result<Scope<'a>> {
        let kinds = [
            (&used.indices.sessions, IndexKind::Session, "session"),
            (&used.indices.parties, IndexKind::Party, "party"),
        ];
        for (indices, kind, word) in kinds {
            if let Some(index) = indices
                .iter()
                .find(|index| scope.index(index).kind != Some(kind))
            {
                let message = format!(
                    "`{}` is not one of this routine's {word} indices",
                    index.text
                );
                return refuse(
                    index.span,
                    message,
                    "running code knows only the indices in its own header; others are ghost",
                );
            }
        }
        Ok(scope.enter(head.indices.iter(), used.indices.iter()))
    }

    pub fn held_here(
        self,
        name: &Ident,
        holders: &[ast::Locality],
        scope: &Scope<'a>,
        mode: Mode<'_>,
    ) -> Result<()> {
        let Mode::Code(Site {
            locality: here,
            parties,
            ..
        }) = mode
        else {
            return Ok(());
        };
        if holders.iter().any(|holder| {
            self.items.locality(holder) == *here && scope.indices(&holder.parties) == *parties
        }) {
            return Ok(());
        }
        let message = format!(
            "`{}` does not belong to this party at the locality `{here}`",
            name.text
        );
        refuse(
            name.span,
            message,
            "declare it at this locality, and use it with this routine's party indices",
        )
    }

    fn application(
        self,
        name: &Ident,
        parameters: &[Parameter],
        arguments: &'a [ast::Atom],
        scope: &Scope<'a>,
        mode: Mode<'_>,
    ) -> Result<Value<'a>> {
        let terms = self.terms;
        let values = |mode| {
            arguments
                .iter()
                .map(|argument| self.atom(argument, scope, mode))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match self.items.function(name) {
            Function::BuiltIn(function) => {
                let values = values(mode)?;
                if let BuiltIn::DhCombine | BuiltIn::IsGroupElement = function {
                    let hint =
                        "running code tests a point for small order, so the point must be public";
                    mode.require(
                        arguments[0].span,
                        values[0]
                            .contents
                            .must_be_public(terms, "a Diffie-Hellman point", hint),
                    );
                }
                self.built_in(function, &values, mode)
            }
            Function::Macro(definition) => {
                let inner = scope.enter(
                    definition.head.indices.iter(),
                    parameters.iter().filter_map(Parameter::index),
                );
                let inner = definition
                    .parameters
                    .iter()
                    .zip(values(mode)?)
                    .fold(inner, |inner, (name, value)| inner.with(name, value));
                self.atom(&definition.body, &inner, mode)?
            }
            Function::Uninterpreted { .. } => {
                let values = values(mode)?;
                let term = terms.declared(
                    "function",
                    &name.text,
                    values.iter().map(|value| value.term).collect(),
                    Sort::Bytes,
                );
                self.opaque(term, &values)
            }
            Function::Struct(declaration) => {
                let fields = self.stored(
                    declaration.fields.iter().map(|field| &field.ty).collect(),
                    arguments,
                    scope,
                    mode,
                )?;
                terms.value(
                    self.wire_form(&fields),
                    Form::Struct {
                        declaration,
                        indices: None,
                        fields,
                    },
                )
            }
            Function::Variant(declaration, position) => {
                let mut payload = self.stored(
                    declaration.variants[position].1.iter().collect(),
                    arguments,
                    scope,
                    mode,
                )?;
                let term = terms.variant(position, self.wire_form(&payload));
                let mut payloads = vec![None; declaration.variants.len()];
                payloads[position] = payload.pop();
                terms.value(
                    term,
                    Form::Enum {
                        declaration: Some(declaration),
                        indices: None,
                        payloads,
                    },
                )
            }
            Function::IsVariant(_, position) => {
                let value = &values(mode)?[0];
                self.variant_test(value, terms.is_variant(value.term, position))
            }
            Function::Field(declaration, position) => {
                let field = self.field(name, &values(Mode::Ghost)?[0], declaration, position)?;
                if let Mode::Ghost = mode {
                    field
                } else {
                    terms.ghost(field.term)
                }
            }
        })
    }

    fn field(
        self,
        name: &Ident,
        value: &Value<'a>,
        wanted: &ast::Struct,
        position: usize,
    ) -> Result<Value<'a>> {
        let terms = self.terms;
        let fields: Vec<_> = (value.forms.iter())
            .filter_map(|(condition, form)| match form {
                Form::Struct {
                    declaration,
                    fields,
                    ..
                } if std::ptr::eq(*declaration, wanted) => Some((*condition, &fields[position])),
                _ => None,
            })
            .collect();
        match fields.as_slice() {
            [] => {
                let message = format!(
                    "the argument of `{}` is not known to be a `{}`",
                    name.text, wanted.name.text
                );
                refuse(
                    name.span,
                    message,
                    "apply a field to a variable of the struct's type, or pass the field itself",
                )
            }
            [(TRUE, field)] => Ok(Value::clone(field)),
            _ => {
                // Whoever proved a refinement may have held a real struct where this side sees
                // only bytes, and equal bytes may come from structs with other ghosts. So
                // nothing is known of the field, not even that it is the same each time.
                let unknown = terms.fresh(&name.text, Sort::Bytes);
                Ok(
                    terms.ghost(fields.iter().fold(unknown, |rest, (condition, field)| {
                        terms.if_else(*condition, field.term, rest)
                    })),
                )
            }
        }
    }

    /// The source text under `span`, cut to fit in a message.
    pub fn brief(self, span: Span) -> String {
        const LONGEST: usize = 80;
        let text = self.sources.quote(span);
        if text.chars().count() > LONGEST {
            text.chars().take(LONGEST).chain("..".chars()).collect()
        } else {
            text
        }
    }
}
