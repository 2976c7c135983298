//! Interaction trees, and the pure expressions at their leaves.

use std::collections::BTreeMap;

pub(crate) use crate::concrete::ir::Part;
use crate::concrete::ir::{Routine, Type, Var};
use crate::diagnostic::Span;
use crate::resolve::Operator;
pub(crate) use crate::settings::Cipher;
use crate::settings::{CounterFormat, Hash, Mac};

/// The tree of each routine that has a body, by name.
pub(crate) type Specification<'a> = BTreeMap<&'a str, Definition<'a>>;

pub(crate) struct Definition<'a> {
    pub routine: &'a Routine,
    /// Of the routine's variables and then the tree's own, by [`Var`].
    pub names: Vec<Option<String>>,
    pub tree: Tree,
}

pub(crate) struct Tree {
    pub node: Node,
    pub span: Span,
}

/// Every tree ends in a value, which [`Node::Bind`] passes on, or halts.
pub(crate) enum Node {
    Ret(Expr),
    Input,
    Output(Expr),
    /// This many random bytes.
    Sample(usize),
    /// Applies the function, and permits the implementation to make the result public.
    Declassify(Function, Vec<Expr>),
    /// Runs another routine's tree or, if it has none, asks the host.
    Call(String, Vec<Expr>),
    /// A counter's value, as bytes.
    Counter(String),
    Increment(String),
    /// A counter's value, then an increment. Halts first if the key has the wrong length.
    Nonce {
        counter: String,
        key: Expr,
    },
    /// Runs each step, binding its value, and then the last tree.
    Bind(Vec<(Var, Tree)>, Box<Tree>),
    If(Expr, Box<Tree>, Box<Tree>),
    Case(Expr, Vec<Arm>),
    Unpack(Expr, Vec<Var>, Box<Tree>),
    /// Takes the first alternative whose parts make up all of `bytes`.
    Parse {
        bytes: Expr,
        /// Permits comparing secret bytes with the constant parts.
        declassify: bool,
        alternatives: Vec<Alternative>,
        otherwise: Box<Tree>,
    },
    Halt(Fault),
}

impl Node {
    /// The trees of which a branch runs one.
    pub(crate) fn ways(&self) -> Vec<&Tree> {
        match self {
            Self::If(_, then, otherwise) => vec![then, otherwise],
            Self::Case(_, arms) => arms.iter().map(|arm| &arm.tree).collect(),
            Self::Unpack(_, _, then) => vec![then],
            Self::Parse {
                alternatives,
                otherwise,
                ..
            } => {
                let trees = alternatives.iter().map(|alternative| &alternative.tree);
                trees.chain([&**otherwise]).collect()
            }
            _ => Vec::new(),
        }
    }
}

pub(crate) struct Arm {
    pub variant: String,
    pub payload: Option<Var>,
    pub tree: Tree,
}

pub(crate) struct Alternative {
    pub name: String,
    pub parts: Vec<(Part, Option<Var>)>,
    pub tree: Tree,
}

#[derive(Clone, Debug)]
pub(crate) enum Expr {
    Var(Var),
    Unit,
    Bool(bool),
    Int(usize),
    Bytes(Vec<u8>),
    /// The secret value of a name that the caller supplies.
    Name(String),
    PublicKey(String),
    Apply(Function, Vec<Expr>),
    Struct(String, Vec<Expr>),
    /// With its tag on the wire, which the variants of an option lack.
    Variant(String, Option<u8>, Option<Box<Expr>>),
    IsVariant(String, Box<Expr>),
    Serialize(Box<Expr>),
    /// The value, after halting if it holds bytes of another length than the type's.
    Fit(Box<Expr>, Type),
}

/// Why the source itself halts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    Length,
    Malformed,
    WeakKey,
}

/// Of probabilistic encryption.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    SharedKey,
    PublicKey,
}

/// The pure functions. Their lengths, and when they halt, are in `verify/theory.rs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Function {
    Identity,
    Not,
    And,
    Equal,
    AtMost,
    Sum,
    /// Stops at zero.
    Difference,
    Minimum,
    /// A program's own addition, which saturates at 2^64 - 1.
    Add,
    /// Saturates likewise.
    Multiply,
    Length,
    Concat,
    /// Of bytes, start and length. Zeros follow the bytes.
    Slice,
    Xor,
    Encode(CounterFormat),
    Operator(Operator),
    /// The length of bytes without the zeros at their end.
    Unpadded,
    Hash(Hash),
    /// Of key and message.
    Hmac(Hash),
    /// Of salt, input, info and length.
    Kdf(Hash),
    /// Of key, info and length.
    Expand(Hash),
    /// Of key and message. The hash is that of HMAC, where that is the algorithm.
    Mac(Mac, Option<Hash>),
    /// Of key, message and tag.
    MacHolds(Mac, Option<Hash>),
    /// Of key, nonce, plaintext and associated data.
    Seal(Cipher),
    /// Of key, nonce, ciphertext and associated data: whether the tag holds.
    Opens(Cipher),
    /// Of the same: the plaintext.
    Opened(Cipher),
    DhPublic,
    /// Of a public and a secret key.
    DhShared,
    IsGroupElement,
    /// Of key, plaintext and coins.
    Encrypt(Scheme),
    /// Of key and ciphertext.
    Decrypts(Scheme),
    Decrypted(Scheme),
    /// Of key and message.
    Sign,
    /// Of key, message and signature.
    SignatureHolds,
}

impl Scheme {
    /// The random bytes that an encryption takes, and adds to the ciphertext.
    pub(crate) fn coins(self) -> usize {
        match self {
            Self::SharedKey => 12,
            Self::PublicKey => 32,
        }
    }
}
