//! The functions that every program has.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum BuiltIn {
    Unit,
    True,
    False,
    Zero,
    Some,
    None,
    IsSome,
    IsNone,
    Equal,
    CheckNonce,
    And,
    /// `&&&`, which joins two lemmas.
    BothLemmas,
    Not,
    Length,
    Plus,
    Times,
    Concat,
    Xor,
    Hash,
    CipherLength,
    PkCipherLength,
    IsGroupElement,
    DhPublic,
    DhCombine,
    VerifyKey,
    EncryptKey,
    Operator(Operator),
}

/// The functions on numbers and parts of bytes. Every pass knows them by these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operator {
    AtMost,
    /// Stops at zero.
    Minus,
    BitAnd,
    BitOr,
    FromBig,
    FromLittle,
    FromVarint,
    /// Of a number and a width.
    ToBig,
    ToLittle,
    ToVarint,
    VarintLength,
    /// Of bytes, start and length.
    Slice,
    Zeros,
}

/// What an operand or the result of an [`Operator`] is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Bool,
    Number,
    Bytes,
}

impl Operator {
    pub const ALL: [Self; 13] = [
        Self::AtMost,
        Self::Minus,
        Self::BitAnd,
        Self::BitOr,
        Self::FromBig,
        Self::FromLittle,
        Self::FromVarint,
        Self::ToBig,
        Self::ToLittle,
        Self::ToVarint,
        Self::VarintLength,
        Self::Slice,
        Self::Zeros,
    ];

    /// Its name in the source, its operands and its result.
    pub fn signature(self) -> (&'static str, &'static [Kind], Kind) {
        use Kind::{Bool, Bytes, Number};
        match self {
            Self::AtMost => ("at_most", &[Number, Number], Bool),
            Self::Minus => ("minus", &[Number, Number], Number),
            Self::BitAnd => ("bit_and", &[Number, Number], Number),
            Self::BitOr => ("bit_or", &[Number, Number], Number),
            Self::FromBig => ("from_be", &[Bytes], Number),
            Self::FromLittle => ("from_le", &[Bytes], Number),
            Self::FromVarint => ("from_varint", &[Bytes], Number),
            Self::ToBig => ("to_be", &[Number, Number], Bytes),
            Self::ToLittle => ("to_le", &[Number, Number], Bytes),
            Self::ToVarint => ("to_varint", &[Number], Bytes),
            Self::VarintLength => ("varint_length", &[Bytes], Number),
            Self::Slice => ("slice", &[Bytes, Number, Number], Bytes),
            Self::Zeros => ("zeros", &[Number], Bytes),
        }
    }

    pub fn name(self) -> &'static str {
        self.signature().0
    }

    /// Whether some operands make it halt with `Length`.
    pub fn may_halt(self) -> bool {
        !matches!(
            self,
            Self::AtMost | Self::Minus | Self::BitAnd | Self::BitOr | Self::VarintLength
        )
    }

    /// The bytes that `ToBig` or `ToLittle` gives, if the number fits a width of at most 16.
    pub fn digits(self, number: u128, width: u128) -> Option<Vec<u8>> {
        let all = number.to_le_bytes();
        let (low, high) = all.split_at_checked(width.try_into().ok()?)?;
        match self {
            _ if high.iter().any(|digit| *digit != 0) => None,
            Self::ToBig => Some(low.iter().rev().copied().collect()),
            Self::ToLittle => Some(low.to_vec()),
            _ => None,
        }
    }
}

impl BuiltIn {
    pub const ALL: [(&str, Self); 26] = [
        ("unit", Self::Unit),
        ("true", Self::True),
        ("false", Self::False),
        ("zero", Self::Zero),
        ("Some", Self::Some),
        ("None", Self::None),
        ("Some?", Self::IsSome),
        ("None?", Self::IsNone),
        ("eq", Self::Equal),
        ("checknonce", Self::CheckNonce),
        ("andb", Self::And),
        ("andp", Self::BothLemmas),
        ("notb", Self::Not),
        ("length", Self::Length),
        ("plus", Self::Plus),
        ("mult", Self::Times),
        ("concat", Self::Concat),
        ("xor", Self::Xor),
        ("crh", Self::Hash),
        ("cipherlen", Self::CipherLength),
        ("pk_cipherlen", Self::PkCipherLength),
        ("is_group_elem", Self::IsGroupElement),
        ("dhpk", Self::DhPublic),
        ("dh_combine", Self::DhCombine),
        ("vk", Self::VerifyKey),
        ("enc_pk", Self::EncryptKey),
    ];

    pub fn arity(self) -> usize {
        match self {
            Self::Unit | Self::True | Self::False | Self::Zero | Self::None => 0,
            Self::Equal
            | Self::CheckNonce
            | Self::And
            | Self::BothLemmas
            | Self::Plus
            | Self::Times
            | Self::Concat
            | Self::Xor
            | Self::DhCombine => 2,
            Self::Operator(operator) => operator.signature().1.len(),
            _ => 1,
        }
    }
}
