//! What the text of a program says before it runs: its declarations, and the layout of its types.

use crate::tree::{Form, Node};

/// The constants that programs and the adversary share. With so few, they often meet.
pub const LITERALS: [&[u8]; 7] = [&[], &[0], &[1], &[2], &[0, 0], &[1, 0], &[2, 1]];

pub const KEY_LENGTH: usize = 32;

#[derive(Clone, Copy)]
pub struct Program<'a>(pub &'a [Node]);

impl<'a> Program<'a> {
    pub fn all(self, form: Form) -> impl Iterator<Item = &'a Node> {
        self.0
            .iter()
            .filter(move |declaration| declaration.form == form)
    }

    /// The declaration of this form that `used` names.
    pub fn find(self, form: Form, used: &Node) -> Option<&'a Node> {
        self.all(form)
            .find(|declaration| declaration.word() == used.word())
    }

    /// Whether types, functions and routines are used only after their declarations.
    /// Everything else in the search recurses on that promise.
    pub fn is_ordered(self) -> bool {
        use Form::*;
        self.0.iter().enumerate().all(|(position, declaration)| {
            let (earlier, word) = (&self.0[..position], declaration.word());
            !matches!(
                declaration.form,
                Struct | Enum | Alias | Func | Predicate | Def
            ) || !earlier
                .iter()
                .chain(&declaration.parts[1..])
                .any(|node| node.mentions(word))
        })
    }

    /// The enum that has this variant, and the variant's position.
    pub fn variant(self, used: &Node) -> Option<(&'a Node, usize)> {
        self.all(Form::Enum).find_map(|item| {
            Some((
                item,
                item[1]
                    .parts
                    .iter()
                    .position(|variant| variant.word() == used.word())?,
            ))
        })
    }

    /// The struct or enum that `ty` names.
    pub fn item(self, ty: &Node) -> Option<&'a Node> {
        let item = || {
            self.find(Form::Struct, ty)
                .or_else(|| self.find(Form::Enum, ty))
        };
        (ty.form == Form::Declared).then(item)?
    }

    /// `ty` without the aliases and refinements around it.
    pub fn bare(self, ty: &'a Node) -> &'a Node {
        match ty.form {
            Form::Refined => self.bare(&ty[1]),
            Form::WithNonce => self.bare(&ty[0]),
            Form::Declared => self
                .find(Form::Alias, ty)
                .map_or(ty, |alias| self.bare(&alias[1])),
            _ => ty,
        }
    }

    /// Whether values of this type exist only in the proof.
    pub fn is_erased(self, ty: &'a Node) -> bool {
        let ty = self.bare(ty);
        match ty.form {
            Form::Ghost => true,
            Form::Exists => self.is_erased(&ty[1]),
            Form::Either => self.is_erased(&ty[1]) || self.is_erased(&ty[2]),
            _ => false,
        }
    }

    pub fn name_type(self, name: &'a Node) -> Option<&'a Node> {
        match name.form {
            Form::Derived | Form::Expanded => Some(&name[2]),
            _ => Some(&self.find(Form::Name, name)?[1]),
        }
    }

    /// The table of a key of this name type, if it is one for `kdf_expand`.
    pub fn expansions(self, name_type: &'a Node) -> Option<&'a Node> {
        match name_type.form {
            Form::ExpandKey => Some(&name_type[0]),
            Form::NamedKey => Some(&self.find(Form::NameType, name_type)?[1]),
            _ => None,
        }
    }

    /// The bytes that `ty` takes on the wire, if that is fixed.
    pub fn fixed_length(self, ty: &'a Node) -> Option<usize> {
        let ty = self.bare(ty);
        match ty.form {
            _ if self.is_erased(ty) => Some(0),
            Form::UnitType => Some(0),
            Form::Sized => Some(ty[1].number()),
            Form::Const => Some(ty.bytes().len()),
            Form::NameOf | Form::SecName | Form::PubName => self.name_type(&ty[0]).map(length_of),
            Form::PointOf => Some(KEY_LENGTH),
            Form::Exists => self.fixed_length(&ty[1]),
            Form::Either => {
                // The more exact side gives the format: a struct or enum, or else a length.
                let sides = [&ty[1], &ty[2]];
                let exact = sides
                    .iter()
                    .find(|side| self.item(self.bare(side)).is_some());
                match (exact, sides.map(|side| self.fixed_length(side))) {
                    (Some(side), _) => self.fixed_length(side),
                    (None, [Some(a), Some(b)]) if a != b => None,
                    (None, [a, b]) => a.or(b),
                }
            }
            _ => {
                let item = self.item(ty)?;
                let part = |part: &'a Node| {
                    part.parts
                        .get(1)
                        .map_or(Some(0), |ty| self.fixed_length(ty))
                };
                let lengths: Vec<usize> = item[1].parts.iter().map(part).collect::<Option<_>>()?;
                match item.form {
                    Form::Struct => Some(lengths.iter().sum()),
                    _ => lengths
                        .iter()
                        .all(|&n| n == lengths[0])
                        .then_some(1 + lengths.first()?),
                }
            }
        }
    }

    /// The names on which a value of this type, or of this label, may depend.
    pub fn secrets(self, ty: &'a Node) -> Vec<&'a Node> {
        use Form::*;
        let within = |parts: &'a [Node]| parts.iter().flat_map(|part| self.secrets(part)).collect();
        let ty = self.bare(ty);
        match ty.form {
            Of | NameOf | SecName | PubName => vec![&ty[0]],
            Declared => self
                .item(ty)
                .map_or(Vec::new(), |item| within(&item[1].parts)),
            Data | Measured | Sized | Bool | Optional | Join | Either | Exists | Field
            | Carrying | Prefixed | Varint | Padding => within(&ty.parts),
            _ => Vec::new(),
        }
    }

    /// `def` and the routines that it calls, directly or not.
    pub fn reach(self, def: &'a Node) -> Vec<&'a Node> {
        let calls = def[4]
            .all()
            .into_iter()
            .filter(|node| node.form == Form::Call);
        let callees = calls.filter_map(|call| self.find(Form::Def, call));
        [def]
            .into_iter()
            .chain(callees.flat_map(|callee| self.reach(callee)))
            .collect()
    }
}

/// Whether a routine does nothing, so that it only serves `happened`.
pub fn is_event(def: &Node) -> bool {
    def[3].form == Form::UnitType && def[4].form == Form::Pure && def[4][0].form == Form::Unit
}

/// The length of a name type, or of a kind of KDF output.
pub fn length_of(kind: &Node) -> usize {
    match kind.form {
        Form::ShortNonce | Form::ShortKind => 1,
        Form::IvNonce | Form::IvKind => 12,
        Form::Nonce | Form::NonceKind => 16,
        _ => KEY_LENGTH,
    }
}

/// How a `kdf` asks for an output of this name type.
pub fn kind_of(name_type: &Node) -> Form {
    match name_type.form {
        Form::ShortNonce => Form::ShortKind,
        Form::EncKey | Form::AeadKey => Form::EncKind,
        Form::MacKey => Form::MacKind,
        Form::IvNonce => Form::IvKind,
        Form::SaltKey | Form::IkmKey | Form::ExpandKey | Form::NamedKey => Form::KdfKind,
        _ => Form::NonceKind,
    }
}

/// The type of the messages that fall with a key of this name type.
pub fn protected(name_type: &Node) -> Option<&Node> {
    use Form::*;
    matches!(name_type.form, EncKey | AeadKey | PkeKey | MacKey | SigKey).then(|| &name_type[0])
}
