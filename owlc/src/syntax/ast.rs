//! The syntax tree of Owl. Pure abbreviations (`sec(n)`, `SecName(n)`, `a ++ b`,
//! `a; b`) are expanded by the parser, so later passes meet each idea once.

use crate::diagnostic::Span;

/// A piece of syntax and where it stands.
#[derive(Clone, Debug)]
pub(crate) struct Node<Kind> {
    pub span: Span,
    pub kind: Box<Kind>,
}

impl<Kind> Node<Kind> {
    pub fn new(span: Span, kind: Kind) -> Self {
        Self {
            span,
            kind: Box::new(kind),
        }
    }
}

pub(crate) type Declaration = Node<DeclarationKind>;
pub(crate) type NameType = Node<NameTypeKind>;
pub(crate) type Name = Node<NameKind>;
pub(crate) type Label = Node<LabelKind>;
pub(crate) type Type = Node<TypeKind>;
pub(crate) type Prop = Node<PropKind>;
/// A pure expression.
pub(crate) type Atom = Node<AtomKind>;
/// An expression that may have effects.
pub(crate) type Expr = Node<ExprKind>;

#[derive(Clone, Debug)]
pub(crate) struct Ident {
    pub span: Span,
    pub text: String,
}

/// `<i, j @ n, m>`: session indices, then party indices. Binders or uses.
#[derive(Clone, Debug, Default)]
pub(crate) struct Indices {
    pub sessions: Vec<Ident>,
    pub parties: Vec<Ident>,
}

impl Indices {
    pub fn iter(&self) -> impl Iterator<Item = &Ident> {
        self.sessions.iter().chain(&self.parties)
    }
}

/// A declared thing with its indices, as in `counter<i@n>`.
#[derive(Clone, Debug)]
pub(crate) struct Indexed {
    pub name: Ident,
    pub indices: Indices,
}

/// `Server<n>`.
#[derive(Clone, Debug)]
pub(crate) struct Locality {
    pub name: Ident,
    pub parties: Vec<Ident>,
}

/// `x : T`, a parameter or a field. Later types of its list may mention `x`.
#[derive(Clone, Debug)]
pub(crate) struct Field {
    pub name: Ident,
    pub ty: Type,
}

#[derive(Clone, Debug)]
pub(crate) enum DeclarationKind {
    /// `locality L : arity`
    Locality {
        name: Ident,
        arity: usize,
    },
    /// `locality L = M`
    LocalityAlias {
        name: Ident,
        target: Ident,
    },
    Name(NameDeclaration),
    NameType(Macro<NameType>),
    /// `func f(x) = atom`
    Func(Macro<Atom>),
    /// `func f arity n`
    UninterpretedFunc {
        name: Ident,
        arity: usize,
    },
    Predicate(Macro<Prop>),
    /// `type T = ...`, or abstract without a definition.
    Type {
        name: Ident,
        definition: Option<Type>,
    },
    Struct(Struct),
    Enum(Enum),
    Counter(Counter),
    Odh(Odh),
    /// `corr<i> [x] from ==> to`
    Corr {
        indices: Vec<Ident>,
        variables: Vec<Ident>,
        from: Label,
        to: Label,
    },
    /// `corr_group<i> [x] a, b`: the labels are corrupted together.
    CorrGroup {
        indices: Vec<Ident>,
        variables: Vec<Ident>,
        labels: Vec<Label>,
    },
    /// `def f<i> @ L`: announces a routine so that `happened` can mention it.
    DefHeader {
        head: Indexed,
        locality: Locality,
    },
    Def(Def),
    /// Replaced by the file's declarations when a program is loaded.
    Include(String),
    /// `set_option "a" "b"`: a solver setting, which has no meaning of its own.
    SolverOption,
}

/// A definition that is expanded where it is used.
#[derive(Clone, Debug)]
pub(crate) struct Macro<Body> {
    pub head: Indexed,
    pub parameters: Vec<Ident>,
    pub body: Body,
}

#[derive(Clone, Debug)]
pub(crate) struct NameDeclaration {
    pub head: Indexed,
    pub definition: NameDefinition,
}

#[derive(Clone, Debug)]
pub(crate) enum NameDefinition {
    /// `name n : nonce @ alice, bob`
    Base {
        ty: NameType,
        localities: Vec<Locality>,
    },
    /// `name n[x] = other`
    Alias {
        parameters: Vec<Ident>,
        target: Name,
    },
    /// `name n`
    Abstract,
}

#[derive(Clone, Debug)]
pub(crate) struct Struct {
    pub name: Ident,
    pub indices: Vec<Ident>,
    /// `[x, y]`: ghost values that the fields' types may mention.
    pub parameters: Vec<Ident>,
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug)]
pub(crate) struct Enum {
    pub name: Ident,
    pub indices: Vec<Ident>,
    /// `[x, y]`: ghost values that the payloads' types may mention.
    pub parameters: Vec<Ident>,
    pub variants: Vec<(Ident, Option<Type>)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Counter {
    pub head: Indexed,
    pub locality: Locality,
}

/// `odh L<i> : a, b -> { salt info. cases }`
#[derive(Clone, Debug)]
pub(crate) struct Odh {
    pub head: Indexed,
    pub left: Name,
    pub right: Name,
    pub table: KdfTable,
}

#[derive(Clone, Debug)]
pub(crate) struct Def {
    pub head: Indexed,
    pub parameters: Vec<Field>,
    pub locality: Locality,
    pub requires: Vec<Prop>,
    pub result: Type,
    /// Absent when the host supplies the routine.
    pub body: Option<Expr>,
    /// The routine of each `call` in the body.
    pub calls: Vec<Ident>,
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "its node holds it in a box")]
pub(crate) enum NameTypeKind {
    Dh,
    /// `nonce |length|`; the length constant defaults to `nonce`.
    Nonce(Ident),
    SigKey(Type),
    EncKey(Type),
    PkeKey(Type),
    MacKey(Type),
    StAead(Aead),
    /// `kdf {..}` is a key in the salt position, `dualkdf {..}` in the IKM position.
    Kdf(KdfPosition, KdfTable),
    /// A use of a `nametype` declaration.
    Apply(Indexed, Vec<Atom>),
}

/// `st_aead [n] T aad x self. P nonce counter pattern i. a`
#[derive(Clone, Debug)]
pub(crate) struct Aead {
    /// Stands for the message's nonce in `plaintext`.
    pub nonce_variable: Option<Ident>,
    pub plaintext: Type,
    pub aad_variable: Ident,
    pub key_variable: Option<Ident>,
    pub aad: Prop,
    pub counter: Ident,
    pub pattern: Option<NoncePattern>,
}

/// `pattern i. atom`: the nonce as a function of the counter.
#[derive(Clone, Debug)]
pub(crate) struct NoncePattern {
    pub counter: Ident,
    pub nonce: Atom,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum KdfPosition {
    Salt,
    Ikm,
    /// The key of HKDF-Expand alone.
    Expand,
}

/// `{ other info self. cases }`, where `other` is the KDF input that the key is not.
#[derive(Clone, Debug)]
pub(crate) struct KdfTable {
    pub other: Ident,
    pub info: Ident,
    pub key: Option<Ident>,
    pub cases: Vec<KdfCase>,
}

/// `<i> condition -> strict a || public b`
#[derive(Clone, Debug)]
pub(crate) struct KdfCase {
    pub indices: Vec<Ident>,
    pub condition: Prop,
    pub outputs: Vec<(Strictness, NameType)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Strictness {
    /// Secret whenever the key is.
    Strict,
    Public,
    /// The adversary may corrupt it by itself.
    Plain,
}

/// `kdfkey || enckey; 1`: how a KDF's output is cut, and which piece is meant.
#[derive(Clone, Debug)]
pub(crate) struct KdfSlice {
    /// The length constant of each piece: `kdfkey`, `enckey`, `mackey` or a nonce's.
    pub row: Vec<Ident>,
    /// Always within `row`.
    pub index: usize,
    /// Whether this is HKDF-Expand alone. Its key stands in the place of the salt, and its IKM is empty.
    pub expands: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum NameKind {
    /// `n<i@j>`, with arguments if it is an alias that takes some.
    Declared(Indexed, Vec<Atom>),
    /// `KDF<row; index; type>(salt, ikm, info)`
    Derived(KdfSlice, NameType, [Atom; 3]),
}

#[derive(Clone, Debug)]
pub(crate) enum LabelKind {
    Static,
    Adversary,
    Top,
    /// `[n]`
    Name(Name),
    /// `#T#`, the label of an abstract type.
    OfType(Ident),
    Join(Label, Label),
    /// `/\_i label`
    JoinAll(Ident, Label),
}

#[derive(Clone, Debug)]
pub(crate) enum TypeKind {
    Unit,
    Ghost,
    Bool(Label),
    /// `Data<l>` and `Data<l, |length_label|>`.
    Data {
        label: Label,
        length_label: Option<Label>,
    },
    /// `Data<l> |length|`
    Sized {
        label: Label,
        length: Atom,
    },
    Const(Vec<u8>),
    Option(Type),
    Name(Name),
    VerifyKey(Name),
    DhPublic(Name),
    EncryptKey(Name),
    SharedSecret(Name, Name),
    /// `x : T { P }`. `SecName`, `PubName` and `Lemma` expand to it.
    Refined(Ident, Type, Prop),
    /// `if P then T else U`
    If(Prop, Type, Type),
    Exists(Ident, Type),
    /// A struct, an enum or a `type` declaration.
    Declared(Ident, Vec<Parameter>),
}

/// The variables of the refinements that `Zeros<l>` and `Varint<l>` expand to. No source can spell them.
pub(crate) const ZEROS: &str = "%zeros";
pub(crate) const VARINT: &str = "%varint";

/// An item between the brackets of a type or a function.
#[derive(Clone, Debug)]
pub(crate) enum Parameter {
    /// `idx i`, `session i` or `pid i`. The index's binder decides its kind.
    Index(Ident),
    Type(Type),
    /// A ghost argument of a struct or an enum, in square brackets after the indices.
    Value(Atom),
}

impl Parameter {
    pub fn index(&self) -> Option<&Ident> {
        match self {
            Self::Index(index) => Some(index),
            Self::Type(_) | Self::Value(_) => None,
        }
    }

    pub fn value(&self) -> Option<&Atom> {
        match self {
            Self::Value(value) => Some(value),
            Self::Index(_) | Self::Type(_) => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Quantifier {
    Forall,
    Exists,
}

/// What a quantifier ranges over: `idx` or `bv`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Domain {
    Index,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Connective {
    And,
    Or,
    Implies,
    Iff,
}

#[derive(Clone, Debug)]
pub(crate) enum PropKind {
    Constant(bool),
    Not(Prop),
    Binary(Connective, Prop, Prop),
    Equal(Atom, Atom),
    IndexEqual(Ident, Ident),
    /// `a <= b`. `corr(n)` is `[n] <= adv`, and `sec(n)` its negation.
    Flows(Label, Label),
    Happened(Indexed, Vec<Atom>),
    Quantified(Quantifier, Vec<(Ident, Domain)>, Prop),
    Let(Ident, Atom, Prop),
    /// `predicate<i>[x]`
    Apply(Ident, Vec<Ident>, Vec<Atom>),
    /// `aad(key)[x]`
    Aad(Name, Atom),
    /// `in_odh(salt, ikm, info)`
    InOdh([Atom; 3]),
    /// `honest_pk_enc<key>(x)`
    HonestPkEnc(Name, Atom),
}

#[derive(Clone, Debug)]
pub(crate) enum AtomKind {
    Variable(Ident),
    /// `0x..` or a string.
    Bytes(Vec<u8>),
    Integer(u64),
    /// `|nonce|`
    Length(Ident),
    /// A built-in, a `func`, a constructor, a field or a test such as `Some?`.
    /// Operators, `()`, `true` and `false` are applications of built-ins.
    Apply(Ident, Vec<Parameter>, Vec<Atom>),
    Get(Name),
    GetEncryptKey(Name),
    GetVerifyKey(Name),
    /// `gkdf<row; index>(salt, ikm, info)`, which exists only in proofs.
    GhostKdf(KdfSlice, [Atom; 3]),
}

/// `0<i>`: a case of a KDF table and its indices.
#[derive(Clone, Debug)]
pub(crate) struct KdfHint {
    /// Set for `odh L<i>[0]`.
    pub odh: Option<Indexed>,
    pub case: usize,
    pub indices: Vec<Ident>,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Kdf {
        salt_hints: Vec<KdfHint>,
        ikm_hints: Vec<KdfHint>,
        slice: KdfSlice,
    },
    Encrypt,
    Decrypt,
    /// `st_aead_enc<counter, pattern>(key, plaintext, aad)`
    AeadEncrypt(Indexed, Option<NoncePattern>),
    /// `st_aead_dec(key, ciphertext, aad, nonce)`
    AeadDecrypt,
    PkEncrypt,
    PkDecrypt,
    Mac,
    MacVerify,
    Sign,
    Verify,
}

#[derive(Clone, Debug)]
pub(crate) enum Lemma {
    CollisionResistance,
    KdfInjective,
    IsConstant,
    DisjointNotEqual,
    CrossDh(Name),
}

#[derive(Clone, Debug)]
pub(crate) enum Endpoint {
    Variable(Ident),
    Locality(Locality),
}

/// `| Variant x => body`
#[derive(Clone, Debug)]
pub(crate) struct Arm {
    pub variant: Ident,
    pub binder: Option<Ident>,
    pub body: Expr,
}

/// What a proof splits on.
#[derive(Clone, Debug)]
pub(crate) enum Split {
    /// `pcase P`; `corr_case n` is `pcase corr(n)`.
    Prop(Prop),
    /// `corr_case nameOf(x)`
    NameOf(Atom),
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Atom(Atom),
    /// `{ e }`, or `proof { e }`, which is ghost.
    Block {
        body: Expr,
        proof: bool,
    },
    /// `a; b` is a `let` that binds `_`.
    Let {
        binder: Ident,
        ty: Option<Type>,
        value: Expr,
        body: Expr,
    },
    Input {
        binder: Ident,
        endpoint: Option<Ident>,
        body: Expr,
    },
    Output(Atom, Option<Endpoint>),
    If(Atom, Expr, Expr),
    /// `guard c in e`: `None` unless `c` holds.
    Guard(Atom, Expr),
    /// `validation` holds the `as T` and the `otherwise` branch.
    Case {
        scrutinee: Expr,
        arms: Vec<Arm>,
        validation: Option<(Type, Expr)>,
    },
    Parse {
        value: Atom,
        ty: Type,
        binders: Vec<Ident>,
        body: Expr,
        otherwise: Option<Expr>,
    },
    Call(Indexed, Vec<Atom>),
    Crypto(Operation, Vec<Atom>),
    GetCounter(Indexed),
    IncrementCounter(Indexed),
    Pack(Ident, Expr),
    Unpack {
        index: Ident,
        binder: Ident,
        value: Atom,
        body: Expr,
    },

    // The rest serves the proof alone.
    LetGhost {
        binder: Ident,
        value: Atom,
        body: Expr,
    },
    Lemma(Lemma, Vec<Atom>),
    Assert(Prop),
    Assume(Prop),
    Admit,
    /// `choose_idx` and `choose_bv`.
    Choose {
        binder: Ident,
        domain: Domain,
        such_that: Prop,
        body: Expr,
    },
    Forall {
        binders: Vec<(Ident, Domain)>,
        assuming: Option<Prop>,
        body: Expr,
    },
    /// `only` is set by `#[assume true]` or `#[assume false]`, which skips the other case.
    Split {
        on: Split,
        when: Option<Prop>,
        only: Option<bool>,
        body: Expr,
    },
    FalseElim {
        when: Option<Prop>,
        body: Expr,
    },
    /// `openTyOf x in e`
    OpenType(Atom, Expr),
    /// A `debug` command, which has no meaning of its own.
    Debug,
}
