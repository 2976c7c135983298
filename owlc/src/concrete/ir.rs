//! Concretised Owl: the program without its proof.
//!
//! Ghost code, indices, labels and refinements are gone, `func` macros are
//! expanded, every operand is a variable, and all data is either public or
//! secret. Both the Rust emitter and the specification start from here.
//!
//! Two conversions are implicit, because they reveal nothing: public bytes may
//! stand where secret ones are expected, and bytes of any length may stand
//! where a fixed length is expected (the routine halts if the length is wrong).
//! The others are operations: [`Op::Serialize`] and [`Op::Declassify`].

use std::collections::BTreeSet;

use crate::diagnostic::Span;
use crate::resolve::Operator;
use crate::settings::Primitive;

/// A whole protocol. Items refer to each other by name and keep source order.
#[derive(Clone, Debug, Default)]
pub(crate) struct Program {
    pub names: Vec<Name>,
    pub structs: Vec<Struct>,
    pub enums: Vec<Enum>,
    pub routines: Vec<Routine>,
    /// The counters that have a session index.
    pub counters_of_runs: BTreeSet<String>,
}

/// A key or nonce declared with `name`.
#[derive(Clone, Debug)]
pub(crate) struct Name {
    pub name: String,
    /// Of the secret value, in bytes.
    pub length: usize,
}

/// A struct without its ghost fields. On the wire it is its fields in order.
#[derive(Clone, Debug)]
pub(crate) struct Struct {
    pub name: String,
    pub fields: Vec<Field>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: String,
    pub ty: Type,
    /// The bytes of a `Const(..)` field, which parsing insists on.
    pub constant: Option<Vec<u8>>,
    /// What says where the field ends, if its type does not. Parsing insists on that too.
    pub delimiter: Option<Part>,
}

/// How a parser finds one field or payload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Part {
    Constant(Vec<u8>),
    Fixed(usize),
    /// All that the parts after it leave. Only parts of a fixed length and padding may follow.
    Rest,
    /// The last part, whose length the part at this position must hold as a big-endian number.
    Counted(usize),
    /// As many bytes as the part at this position says, as a varint if it is one. Only of public bytes.
    Prefixed(usize),
    /// Only of public bytes.
    Varint,
    /// The last part: all the zeros at the end. They are cut off before any other is read.
    Padding,
}

impl Part {
    /// The bytes that these parts are sure to take.
    pub(crate) fn fixed_length<'a>(parts: impl IntoIterator<Item = &'a Self>) -> usize {
        let length = |part: &Self| match part {
            Self::Constant(bytes) => bytes.len(),
            Self::Fixed(length) => *length,
            _ => 0,
        };
        parts.into_iter().map(length).fold(0, usize::saturating_add)
    }
}

/// On the wire, one byte that numbers the variant from 1, then its payload.
#[derive(Clone, Debug)]
pub(crate) struct Enum {
    pub name: String,
    pub variants: Vec<Variant>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub(crate) struct Variant {
    pub name: String,
    pub payload: Option<Type>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Secrecy {
    Public,
    Secret,
}

/// A format type. Booleans, integers, lengths and the choice of a variant are
/// always public.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Type {
    Unit,
    Bool,
    Int,
    /// With its length, where that is the same on every run.
    Bytes(Secrecy, Option<usize>),
    Struct(String),
    Enum(String),
    /// The payload type of a bare `None()` may be given as `Unit`.
    Option(Box<Type>),
}

/// A `def`, without its ghost parameters.
#[derive(Clone, Debug)]
pub(crate) struct Routine {
    pub name: String,
    pub locality: String,
    /// The name of the file that defines it, without directory or extension.
    pub file: String,
    /// Whether it has a session index, so that each call belongs to one run.
    pub per_run: bool,
    pub parameters: Vec<Var>,
    pub result: Type,
    /// `None` for a routine that the host implements.
    pub body: Option<Block>,
    /// Indexed by [`Var`].
    pub variables: Vec<Variable>,
    pub span: Span,
}

/// An index into [`Routine::variables`]. Each is bound in exactly one place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Var(pub usize);

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    /// As in the source, so not unique. `None` for an intermediate result.
    pub name: Option<String>,
    pub ty: Type,
    pub purpose: Option<Purpose>,
}

/// What the operation that binds a variable stands for, where its tree does not show it.
/// This tells `owlc check` which goal to prove, and a wrong one only fails the proof.
#[derive(Clone, Debug)]
pub(crate) enum Purpose {
    /// A branch that the source lacks, which fits a value to another format.
    Conversion,
    NonceCheck,
    /// The public key of a `pkekey` that was sampled, which is its X25519 public key.
    EncryptKey,
    /// The uninterpreted `func` of this name.
    Function(String),
    /// The value of this name.
    Sample(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Block {
    pub statements: Vec<Statement>,
    pub end: End,
    /// Of `end`.
    pub span: Span,
}

/// `let target = op`.
#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub target: Var,
    pub op: Op,
    pub span: Span,
}

/// How a block yields its value.
#[derive(Clone, Debug)]
pub(crate) enum End {
    /// The value of this block, which is the routine's result only in tail position.
    Return(Var),
    /// Also `guard`, whose `otherwise` yields `None`.
    If {
        condition: Var,
        then: Box<Block>,
        otherwise: Box<Block>,
    },
    /// On an enum or an option: one arm per variant, in declaration order.
    /// An option's variants are `Some`, then `None`.
    Case { value: Var, arms: Vec<Arm> },
    /// Takes a struct value apart.
    Unpack {
        value: Var,
        fields: Vec<Var>,
        then: Box<Block>,
    },
    /// Reads all of `bytes` as the struct `format`. Every field is bound as
    /// bytes with the secrecy of `bytes`, a nested struct or enum too. Whether
    /// secret bytes parse is declassified.
    Parse {
        bytes: Var,
        format: String,
        fields: Vec<Var>,
        then: Box<Block>,
        /// Without it the routine halts.
        otherwise: Option<Box<Block>>,
    },
    /// Reads all of `bytes` as the enum `format`, with arms as for `Case` and
    /// payloads as for `Parse`. The variant of secret bytes is declassified.
    ParseEnum {
        bytes: Var,
        format: String,
        arms: Vec<Arm>,
        otherwise: Option<Box<Block>>,
    },
}

#[derive(Clone, Debug)]
pub(crate) struct Arm {
    pub variant: String,
    /// Present exactly when the variant has a payload.
    pub payload: Option<Var>,
    pub body: Block,
}

/// Operands are bytes of either secrecy unless the variant says otherwise.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Unit,
    Bool(bool),
    Int(usize),
    /// Public.
    Bytes(Vec<u8>),
    /// The value of a nested block, which opens a scope.
    Block(Box<Block>),
    /// With arguments of the parameters' types.
    Call(String, Vec<Var>),

    /// With values of the fields' types.
    Struct(String, Vec<Var>),
    /// An enum, its variant and a value of the payload's type.
    Variant(String, String, Option<Var>),
    Some(Var),
    None,
    /// `Variant?(value)`, on an enum or an option.
    IsVariant(String, Var),
    /// The wire form of a struct or an enum: secret if a field or payload of
    /// its type is.
    Serialize(Var),

    /// Public, of any length.
    Input,
    /// Of public bytes.
    Output(Var),
    /// A fresh secret value for a name that belongs to this run: one with a
    /// new session index and one locality, which no other routine gets, in a routine
    /// with at most one call. At most once per name on a path;
    /// a later `get` reuses the variable.
    Sample(String),
    /// The secret value of any other name, which the caller supplies.
    Get(String),
    /// `get_encpk` or `get_vk` of a name, which the caller supplies. Public.
    GetPublic(String),
    /// Secret bytes as public ones.
    Declassify(Var),
    /// Public bytes, of the length `counter`.
    GetCounter(String),
    IncrementCounter(String),

    /// Secret if either is.
    Concat(Var, Var),
    /// Secret if either is. As long as the shorter of the two.
    Xor(Var, Var),
    /// An integer.
    Length(Var),
    /// `eq` and `checknonce`, on two byte strings, integers or booleans. If an
    /// operand is secret the answer is declassified.
    Equal(Var, Var),
    Not(Var),
    And(Var, Var),
    Add(Var, Var),
    Multiply(Var, Var),
    /// Bytes are public, but for those of a slice, which is as secret as they are.
    Operator(Operator, Vec<Var>),
    Crypto(Crypto),
}

#[derive(Clone, Debug)]
pub(crate) enum Crypto {
    /// `crh`: secret if its operand is.
    Hash(Var),
    /// An uninterpreted `func`, typed by [`Primitive::result`].
    Function(Primitive, Vec<Var>),
    /// Of public bytes.
    IsGroupElement(Var),
    /// `dhpk`: public.
    DhPublic(Var),
    /// Secret. Halts if the result is all zero.
    DhCombine { public: Var, secret: Var },
    /// Secret: part `index` of an output whose parts have these `lengths`.
    Kdf {
        salt: Var,
        ikm: Var,
        info: Var,
        lengths: Vec<usize>,
        index: usize,
        /// HKDF-Expand alone, with `salt` as its key.
        expands: bool,
    },
    /// `st_aead_enc`: public. Uses the counter as the nonce, then increments it.
    Seal {
        counter: String,
        /// The `base` of `pattern i. xor(i, base)`.
        mask: Option<Var>,
        key: Var,
        plaintext: Var,
        aad: Var,
    },
    /// `st_aead_dec`: an option of secret bytes; which of the two is declassified.
    Open {
        key: Var,
        ciphertext: Var,
        aad: Var,
        nonce: Var,
    },
    /// `aenc`: public. Samples its nonce.
    Encrypt { key: Var, plaintext: Var },
    /// `adec`: as `Open`.
    Decrypt { key: Var, ciphertext: Var },
    /// `pkenc`: public. Samples its coins.
    PublicEncrypt { key: Var, plaintext: Var },
    /// `pkdec`: as `Open`.
    PublicDecrypt { key: Var, ciphertext: Var },
    /// Secret if `message` is.
    Mac { key: Var, message: Var },
    /// An option of `message`; which of the two is declassified.
    MacVerify { key: Var, message: Var, tag: Var },
    /// Secret if `message` is.
    Sign { key: Var, message: Var },
    /// As `MacVerify`.
    Verify {
        key: Var,
        message: Var,
        signature: Var,
    },
}

impl Program {
    pub(crate) fn name(&self, name: &str) -> Option<&Name> {
        self.names.iter().find(|item| item.name == name)
    }

    pub(crate) fn structure(&self, name: &str) -> Option<&Struct> {
        self.structs.iter().find(|item| item.name == name)
    }

    pub(crate) fn enumeration(&self, name: &str) -> Option<&Enum> {
        self.enums.iter().find(|item| item.name == name)
    }

    pub(crate) fn routine(&self, name: &str) -> Option<&Routine> {
        self.routines.iter().find(|item| item.name == name)
    }

    /// The routines that become functions: those with a body that no other
    /// calls, and those in `also`. Calls are inlined.
    pub(crate) fn exported(&self, also: &[String]) -> Vec<(&Routine, &Block)> {
        let defined = self
            .routines
            .iter()
            .filter_map(|routine| Some((routine, routine.body.as_ref()?)));
        let called: BTreeSet<&String> = (defined.clone())
            .flat_map(|(_, body)| body.operations())
            .filter_map(|op| {
                if let Op::Call(name, _) = op {
                    Some(name)
                } else {
                    None
                }
            })
            .collect();
        defined
            .filter(|(routine, _)| !called.contains(&routine.name) || also.contains(&routine.name))
            .collect()
    }

    /// The length of a type's wire form, if all its values have the same.
    pub(crate) fn wire_length(&self, ty: &Type) -> Option<usize> {
        match ty {
            Type::Unit => Some(0),
            Type::Bool | Type::Int | Type::Option(_) => None,
            Type::Bytes(_, length) => *length,
            Type::Struct(name) => {
                let mut fields = self.structure(name)?.fields.iter();
                fields.try_fold(0usize, |sum, field| {
                    sum.checked_add(self.wire_length(&field.ty)?)
                })
            }
            Type::Enum(name) => {
                let variants = self.enumeration(name)?.variants.iter();
                let mut lengths = variants.map(|variant| {
                    variant
                        .payload
                        .as_ref()
                        .map_or(Some(0), |ty| self.wire_length(ty))
                });
                let first = lengths.next()??;
                lengths
                    .all(|length| length == Some(first))
                    .then_some(first.checked_add(1)?)
            }
        }
    }

    /// How a parser finds a value of the type, if nothing else delimits it.
    pub(crate) fn part(&self, ty: &Type) -> Part {
        self.wire_length(ty).map_or(Part::Rest, Part::Fixed)
    }

    /// How a parser finds each of the fields.
    pub(crate) fn layout(&self, fields: &[Field]) -> Vec<Part> {
        let part = |field: &Field| {
            let constant = field.constant.clone().map(Part::Constant);
            (constant.or(field.delimiter.clone())).unwrap_or_else(|| self.part(&field.ty))
        };
        fields.iter().map(part).collect()
    }

    /// Secret if any part of the type is.
    pub(crate) fn secrecy(&self, ty: &Type) -> Secrecy {
        let parts = self.parts(ty).into_iter().map(|part| self.secrecy(part));
        match ty {
            Type::Bytes(secrecy, _) => *secrecy,
            _ => parts.max().unwrap_or(Secrecy::Public),
        }
    }

    /// The types of a type's fields or payloads.
    pub(crate) fn parts<'a>(&'a self, ty: &'a Type) -> Vec<&'a Type> {
        match ty {
            Type::Struct(name) => {
                let fields = self
                    .structure(name)
                    .into_iter()
                    .flat_map(|item| &item.fields);
                fields.map(|field| &field.ty).collect()
            }
            Type::Enum(name) => {
                let variants = self
                    .enumeration(name)
                    .into_iter()
                    .flat_map(|item| &item.variants);
                variants
                    .filter_map(|variant| variant.payload.as_ref())
                    .collect()
            }
            Type::Option(payload) => vec![payload],
            Type::Unit | Type::Bool | Type::Int | Type::Bytes(..) => Vec::new(),
        }
    }
}

impl Routine {
    pub(crate) fn variable(&self, var: Var) -> &Variable {
        &self.variables[var.0]
    }
}

impl Block {
    /// Every operation in the block, at any depth.
    pub(crate) fn operations(&self) -> Vec<&Op> {
        let mut operations = Vec::new();
        let mut pending = vec![self];
        while let Some(block) = pending.pop() {
            for Statement { op, .. } in &block.statements {
                if let Op::Block(inner) = op {
                    pending.push(inner);
                }
                operations.push(op);
            }
            match &block.end {
                End::Return(_) => {}
                End::If {
                    then, otherwise, ..
                } => pending.extend([&**then, otherwise]),
                End::Case { arms, .. } => pending.extend(arms.iter().map(|arm| &arm.body)),
                End::Unpack { then, .. } => pending.push(then),
                End::Parse {
                    then, otherwise, ..
                } => {
                    pending.extend(otherwise.as_deref().into_iter().chain([&**then]));
                }
                End::ParseEnum {
                    arms, otherwise, ..
                } => {
                    pending.extend(arms.iter().map(|arm| &arm.body).chain(otherwise.as_deref()));
                }
            }
        }
        operations
    }
}
