//! From Owl's types to formats: a shape, a secrecy and a length.

use super::ir::{self, Part, Secrecy, Type};
use crate::diagnostic::{Result, Span, refuse};
use crate::resolve::{BuiltIn, Function, Items, Operator, TypeItem};
use crate::settings::{KEY_LENGTH, NONCE_LENGTH, Settings, TAG_LENGTH};
use crate::syntax::ast::{
    self, AtomKind, Ident, LabelKind, NameDefinition, NameKind, NameTypeKind, TypeKind,
};

/// The most bytes that a type may fix: such values live on the stack.
pub(super) const MAX_FIXED_LENGTH: usize = 1 << 16;

#[derive(Clone, Copy)]
pub(crate) struct Formats<'a> {
    pub items: &'a Items<'a>,
    pub settings: &'a Settings,
}

/// What is known of a value when the program is compiled.
#[derive(Clone, Copy)]
enum Known {
    Number(usize),
    BytesOfLength(usize),
    Nothing,
}

impl Formats<'_> {
    /// `None` for an alias or an abstract name, which has no value of its own.
    pub fn name(self, name: &ast::NameDeclaration) -> Result<Option<ir::Name>> {
        let NameDefinition::Base { ty, .. } = &name.definition else {
            return Ok(None);
        };
        Ok(Some(ir::Name {
            name: name.head.name.text.clone(),
            length: self.name_type_length(ty)?,
        }))
    }

    pub fn structure(self, structure: &ast::Struct) -> Result<ir::Struct> {
        let mut fields = Vec::new();
        for field in &structure.fields {
            if let Some(ty) = self.format(&field.ty)? {
                fields.push(ir::Field {
                    name: field.name.text.clone(),
                    ty,
                    constant: self.constant(&field.ty),
                    delimiter: self.delimiter(structure, field),
                });
            }
        }
        Ok(ir::Struct {
            name: structure.name.text.clone(),
            fields,
            span: structure.name.span,
        })
    }

    pub fn enumeration(self, enumeration: &ast::Enum) -> Result<ir::Enum> {
        let mut variants = Vec::new();
        for (name, payload) in &enumeration.variants {
            let payload = payload.as_ref().map_or(Ok(None), |ty| self.format(ty))?;
            variants.push(ir::Variant {
                name: name.text.clone(),
                payload,
            });
        }
        Ok(ir::Enum {
            name: enumeration.name.text.clone(),
            variants,
            span: enumeration.name.span,
        })
    }

    /// What says where a field ends: an earlier field, its own first byte, or the zeros at the end.
    pub fn delimiter(self, structure: &ast::Struct, field: &ast::Field) -> Option<Part> {
        let mut later = structure
            .fields
            .iter()
            .rev()
            .take_while(|it| !std::ptr::eq(*it, field));
        let is_last = later.all(|other| self.is_erased(other));
        if self.is_refined_as(&field.ty, ast::ZEROS) {
            return is_last.then_some(Part::Padding);
        } else if self.is_refined_as(&field.ty, ast::VARINT) {
            return Some(Part::Varint);
        }
        let length = stated_length(&field.ty)?;
        let (count, is_varint) = match &*length.kind {
            AtomKind::Apply(name, _, operands)
                if matches!(
                    self.items.function(name),
                    Function::BuiltIn(BuiltIn::Operator(Operator::FromVarint))
                ) =>
            {
                (&operands[0], true)
            }
            _ => (length, false),
        };
        let AtomKind::Variable(count) = &*count.kind else {
            return None;
        };
        let earlier = self.fields_before(structure, field);
        let at = earlier
            .iter()
            .rposition(|other| other.name.text == count.text)?;
        let part = if is_last && !is_varint {
            Part::Counted(at)
        } else {
            Part::Prefixed(at)
        };
        (self.is_refined_as(&earlier[at].ty, ast::VARINT) == is_varint).then_some(part)
    }

    /// Whether the type is what `Zeros` or `Varint` expands to, which has this variable.
    fn is_refined_as(self, ty: &ast::Type, variable: &str) -> bool {
        match &*ty.kind {
            TypeKind::Refined(own, base, _) => {
                own.text == variable || self.is_refined_as(base, variable)
            }
            TypeKind::Declared(name, _) => {
                let item = &self.items.types[name.text.as_str()];
                matches!(item, TypeItem::Alias(it) if self.is_refined_as(it, variable))
            }
            _ => false,
        }
    }

    fn is_erased(self, field: &ast::Field) -> bool {
        matches!(self.format(&field.ty), Ok(None))
    }

    /// Refuses a struct in which one field decides the length of another in a way that no parser tests.
    pub fn require_testable_lengths(self, structure: &ast::Struct) -> Result<()> {
        for field in &structure.fields {
            let earlier = self.fields_before(structure, field);
            let is_dependent =
                |length: &&ast::Atom| earlier.iter().any(|other| mentions(length, &other.name));
            let Some(length) = stated_length(&field.ty).filter(is_dependent) else {
                continue;
            };
            let is_testable = match self.delimiter(structure, field) {
                Some(Part::Counted(at) | Part::Prefixed(at)) => {
                    let count = &earlier[at].ty;
                    self.is_refined_as(count, ast::VARINT)
                        || self.constant(count).is_none()
                            && matches!(self.format(count)?, Some(Type::Bytes(_, Some(1..=8))))
                }
                _ => false,
            };
            if !is_testable {
                return refuse(
                    length.span,
                    format!(
                        "`{}` cannot be parsed, because no parser could test this length",
                        structure.name.text
                    ),
                    "write a number, the name of an earlier field of 1 to 8 bytes that is not constant, or `from_varint` of a `Varint` field",
                );
            }
        }
        Ok(())
    }

    /// Those that are on the wire.
    fn fields_before<'s>(
        self,
        structure: &'s ast::Struct,
        field: &ast::Field,
    ) -> Vec<&'s ast::Field> {
        let earlier = structure
            .fields
            .iter()
            .take_while(|other| !std::ptr::eq(*other, field));
        earlier.filter(|other| !self.is_erased(other)).collect()
    }

    pub fn constant(self, ty: &ast::Type) -> Option<Vec<u8>> {
        match &*ty.kind {
            TypeKind::Const(bytes) => Some(bytes.clone()),
            TypeKind::Refined(_, base, _) => self.constant(base),
            TypeKind::Declared(name, _) => match self.items.types[name.text.as_str()] {
                TypeItem::Alias(definition) => self.constant(definition),
                _ => None,
            },
            _ => None,
        }
    }

    /// `None` for a ghost type.
    pub fn format(self, ty: &ast::Type) -> Result<Option<Type>> {
        Ok(Some(match &*ty.kind {
            TypeKind::Ghost => return Ok(None),
            TypeKind::Refined(_, inner, _) | TypeKind::Exists(_, inner) => {
                return self.format(inner);
            }
            TypeKind::Unit => Type::Unit,
            TypeKind::Bool(_) => Type::Bool,
            TypeKind::Data { label, .. } => Type::Bytes(secrecy(label), None),
            TypeKind::Sized { label, length } => {
                Type::Bytes(secrecy(label), self.fixed_length(length)?)
            }
            TypeKind::Const(bytes) => Type::Bytes(Secrecy::Public, Some(bytes.len())),
            TypeKind::Option(payload) => {
                Type::Option(Box::new(self.format(payload)?.unwrap_or(Type::Unit)))
            }
            TypeKind::Name(name) => Type::Bytes(Secrecy::Secret, self.name_length(name)?),
            TypeKind::VerifyKey(_) | TypeKind::DhPublic(_) | TypeKind::EncryptKey(_) => {
                Type::Bytes(Secrecy::Public, Some(KEY_LENGTH))
            }
            TypeKind::SharedSecret(..) => Type::Bytes(Secrecy::Secret, Some(KEY_LENGTH)),
            TypeKind::If(_, then, otherwise) => match (self.format(then)?, self.format(otherwise)?)
            {
                (Some(then), Some(otherwise)) => either(ty.span, then, otherwise)?,
                _ => return Ok(None),
            },
            TypeKind::Declared(name, _) => match self.items.types[name.text.as_str()] {
                TypeItem::Abstract => Type::Bytes(Secrecy::Secret, None),
                TypeItem::Alias(definition) => return self.format(definition),
                TypeItem::Struct(_) => Type::Struct(name.text.clone()),
                TypeItem::Enum(_) => Type::Enum(name.text.clone()),
            },
        }))
    }

    fn name_length(self, name: &ast::Name) -> Result<Option<usize>> {
        match &*name.kind {
            NameKind::Derived(slice, ..) => self.length_constant(&slice.row[slice.index]).map(Some),
            NameKind::Declared(used, _) => {
                match &self.items.names[used.name.text.as_str()].definition {
                    NameDefinition::Base { ty, .. } => self.name_type_length(ty).map(Some),
                    NameDefinition::Alias { target, .. } => self.name_length(target),
                    NameDefinition::Abstract => Ok(None),
                }
            }
        }
    }

    pub fn name_type_length(self, ty: &ast::NameType) -> Result<usize> {
        match &*ty.kind {
            NameTypeKind::Nonce(length) => self.length_constant(length),
            NameTypeKind::Apply(used, _) => {
                self.name_type_length(&self.items.name_types[used.name.text.as_str()].body)
            }
            NameTypeKind::EncKey(_) | NameTypeKind::StAead(_) => {
                Ok(self.settings.algorithms.cipher.key_length())
            }
            NameTypeKind::MacKey(_) => Ok(self.settings.algorithms.mac.key_length()),
            _ => Ok(KEY_LENGTH),
        }
    }

    pub fn length_constant(self, name: &Ident) -> Result<usize> {
        self.settings.length(&name.text).map_or_else(
            || {
                let hint = format!(
                    "add `{} = BYTES` under `[lengths]` in the settings file beside the source",
                    name.text
                );
                refuse(
                    name.span,
                    format!("the length `|{}|` has no value", name.text),
                    hint,
                )
            },
            Ok,
        )
    }

    /// The bytes that `cipherlen` or `pk_cipherlen` adds to the length of a plaintext.
    pub fn overhead(self, function: BuiltIn) -> usize {
        match function {
            BuiltIn::PkCipherLength => KEY_LENGTH + TAG_LENGTH,
            _ if self.items.uses_random_nonces => NONCE_LENGTH + TAG_LENGTH,
            _ => TAG_LENGTH,
        }
    }

    fn fixed_length(self, length: &ast::Atom) -> Result<Option<usize>> {
        match self.evaluate(length, &[])? {
            Known::Number(bytes) if bytes <= MAX_FIXED_LENGTH => Ok(Some(bytes)),
            Known::Number(_) => refuse(
                length.span,
                format!("a fixed length is at most {MAX_FIXED_LENGTH} bytes"),
                "leave the length out of the type",
            ),
            Known::BytesOfLength(_) => refuse(
                length.span,
                "a length is a number, but these are bytes",
                "write it in decimal",
            ),
            Known::Nothing => Ok(None),
        }
    }

    fn evaluate(self, atom: &ast::Atom, bound: &[(&Ident, Known)]) -> Result<Known> {
        use Known::{BytesOfLength, Nothing, Number};
        let (function, arguments) = match &*atom.kind {
            AtomKind::Integer(number) => {
                return Ok(Number(usize::try_from(*number).unwrap_or(usize::MAX)));
            }
            AtomKind::Length(name) => return self.length_constant(name).map(Number),
            AtomKind::Bytes(bytes) => return Ok(BytesOfLength(bytes.len())),
            AtomKind::Get(name) => {
                return Ok(self.name_length(name)?.map_or(Nothing, BytesOfLength));
            }
            AtomKind::Variable(name) => {
                return Ok(bound
                    .iter()
                    .find(|(parameter, _)| parameter.text == name.text)
                    .map_or(Nothing, |&(_, known)| known));
            }
            AtomKind::Apply(name, _, arguments) => (self.items.function(name), arguments),
            _ => return Ok(Nothing),
        };
        let values = arguments
            .iter()
            .map(|argument| self.evaluate(argument, bound))
            .collect::<Result<Vec<_>>>()?;
        Ok(match function {
            Function::Macro(definition) => {
                let bound: Vec<_> = definition.parameters.iter().zip(values).collect();
                self.evaluate(&definition.body, &bound)?
            }
            Function::BuiltIn(function) => match (function, values.as_slice()) {
                (BuiltIn::Zero, []) => Number(0),
                (BuiltIn::Plus, &[Number(a), Number(b)]) => Number(a.saturating_add(b)),
                (BuiltIn::Times, &[Number(a), Number(b)]) => Number(a.saturating_mul(b)),
                (BuiltIn::CipherLength | BuiltIn::PkCipherLength, &[Number(a)]) => {
                    Number(a.saturating_add(self.overhead(function)))
                }
                (BuiltIn::Operator(Operator::Minus), &[Number(a), Number(b)]) if a < usize::MAX => {
                    Number(a.saturating_sub(b))
                }
                (BuiltIn::Length, &[BytesOfLength(a)]) => Number(a),
                (BuiltIn::Concat, &[BytesOfLength(a), BytesOfLength(b)]) => {
                    BytesOfLength(a.saturating_add(b))
                }
                _ => Nothing,
            },
            _ => Nothing,
        })
    }
}

/// The `n` of `Data<l> |n|`.
fn stated_length(ty: &ast::Type) -> Option<&ast::Atom> {
    match &*ty.kind {
        TypeKind::Sized { length, .. } => Some(length),
        TypeKind::Refined(_, base, _) => stated_length(base),
        _ => None,
    }
}

fn mentions(atom: &ast::Atom, variable: &Ident) -> bool {
    match &*atom.kind {
        AtomKind::Variable(name) => name.text == variable.text,
        AtomKind::Apply(_, _, arguments) => arguments.iter().any(|it| mentions(it, variable)),
        _ => false,
    }
}

fn secrecy(label: &ast::Label) -> Secrecy {
    match &*label.kind {
        LabelKind::Static | LabelKind::Adversary => Secrecy::Public,
        LabelKind::Join(left, right) => secrecy(left).max(secrecy(right)),
        _ => Secrecy::Secret,
    }
}

/// The format of `if P then a else b`. One side usually describes the honest
/// case and the other only says "some data", so the more exact side wins.
fn either(span: Span, a: Type, b: Type) -> Result<Type> {
    Ok(match (a, b) {
        (a, b) if a == b => a,
        (Type::Bytes(a, first), Type::Bytes(b, second)) => {
            let disagree = first.is_some() && second.is_some() && first != second;
            Type::Bytes(a.max(b), first.or(second).filter(|_| !disagree))
        }
        (Type::Option(a), Type::Option(b)) => Type::Option(Box::new(either(span, *a, *b)?)),
        (Type::Bytes(..), exact) | (exact, Type::Bytes(..)) => exact,
        (a, b) => {
            let message = format!(
                "this type is either {} or {}, which cannot share a representation",
                describe(&a),
                describe(&b)
            );
            return refuse(span, message, "put the two in an enum");
        }
    })
}

/// A format in the words of a message.
pub(super) fn describe(ty: &Type) -> String {
    match ty {
        Type::Unit => "`()`".to_owned(),
        Type::Bool => "a boolean".to_owned(),
        Type::Int => "a number".to_owned(),
        Type::Bytes(_, Some(1)) => "1 byte".to_owned(),
        Type::Bytes(_, Some(length)) => format!("{length} bytes"),
        Type::Bytes(_, None) => "bytes".to_owned(),
        Type::Struct(name) => format!("the struct `{name}`"),
        Type::Enum(name) => format!("the enum `{name}`"),
        Type::Option(payload) => format!("an option of {}", describe(payload)),
    }
}
