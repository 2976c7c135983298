//! Upper bounds on the sizes of Rust values.
//!
//! A reference counts as what it points to, since `*` or `clone` can copy that.

use std::collections::BTreeMap;

use super::items::{Crate, Kind};
use super::types::Ty;

/// Covers a wide pointer, or a tag with its padding.
pub(super) const WORD: usize = 16;

#[derive(Clone)]
pub(super) enum Size {
    /// Of a type that rustc infers from elsewhere, as it does for the payload of `None`.
    Unknown,
    /// Bounds the value, and so each of its parts.
    Whole(usize),
    /// Of a tuple or an array, or the payloads of an `Option` or a `Result`.
    Parts(Vec<Size>),
}

impl Size {
    /// Of a block without a value. If it returns early, it can have any type.
    pub(super) const NOTHING: Self = Self::Parts(Vec::new());
    /// Bounds each type of the runtime that has no generic length, even within a `Result`.
    pub(super) const SMALL: Self = Self::Whole(80);

    pub(super) fn tuple(items: Vec<Self>) -> Self {
        if items.is_empty() {
            Self::Whole(WORD)
        } else {
            Self::Parts(items)
        }
    }

    /// Without the unknown parts.
    pub(super) fn bytes(&self) -> usize {
        match self {
            Self::Unknown => 0,
            Self::Whole(bytes) => *bytes,
            Self::Parts(parts) => parts
                .iter()
                .map(Self::bytes)
                .fold(WORD, usize::saturating_add),
        }
    }

    pub(super) fn unknowns(&self) -> usize {
        match self {
            Self::Unknown => 1,
            Self::Whole(_) => 0,
            Self::Parts(parts) => parts.iter().map(Self::unknowns).sum(),
        }
    }

    pub(super) fn part(&self, index: usize) -> Self {
        match self {
            Self::Parts(parts) => parts.get(index).cloned().unwrap_or(Self::Unknown),
            other => other.clone(),
        }
    }

    /// Forgets how the value is made up.
    pub(super) fn whole(self) -> Self {
        match self.unknowns() {
            0 => Self::Whole(self.bytes()),
            _ => Self::Parts(vec![Self::Unknown, Self::Unknown, self]),
        }
    }

    /// Of a value that has one of two types.
    pub(super) fn or(self, other: Self) -> Self {
        Self::Parts(vec![self, other]).whole()
    }

    /// Of two values of one type, each of which may know parts that the other does not.
    pub(super) fn unify(self, other: Self) -> Self {
        match (self, other) {
            (Self::Parts(none), size) | (size, Self::Parts(none)) if none.is_empty() => size,
            (Self::Unknown, size) | (size, Self::Unknown) => size,
            (Self::Parts(left), Self::Parts(right)) if left.len() == right.len() => Self::Parts(
                left.into_iter()
                    .zip(right)
                    .map(|(a, b)| a.unify(b))
                    .collect(),
            ),
            (whole @ Self::Whole(_), size) | (size, whole @ Self::Whole(_)) => {
                Self::Whole(whole.bytes().max(size.bytes()))
            }
            (left, right) => left.or(right),
        }
    }
}

/// The sizes of a crate's types. They mirror the source's, so none holds itself.
pub(super) struct Sizes<'a> {
    package: &'a Crate,
    /// The bytes and the levels of each struct and enum.
    own: BTreeMap<&'a str, (usize, usize)>,
    /// The most types that lie one within another.
    pub levels: usize,
}

impl<'a> Sizes<'a> {
    pub(super) fn of(package: &'a Crate) -> Self {
        let (own, levels) = Default::default();
        let mut this = Self {
            package,
            own,
            levels,
        };
        for name in package.types.keys() {
            this.levels = this.measure(name).max(this.levels);
        }
        this
    }

    /// Enters a struct or an enum after those within it, and gives its levels.
    fn measure(&mut self, name: &'a str) -> usize {
        if let Some((_, levels)) = self.own.get(name) {
            return *levels;
        }
        let Some(declaration) = self.package.types.get(name) else {
            return 0;
        };
        let (mut bytes, mut levels) = (0, 0);
        for member in declaration.members.iter().flat_map(|(_, ty)| ty) {
            let (mut inner, mut options) = (member, 0);
            while let Ty::Option(payload) | Ty::Opaque(payload) = inner {
                (inner, options) = (payload, options + 1);
            }
            let within = if let Ty::Own(name) = inner {
                self.measure(name)
            } else {
                1
            };
            levels = levels.max(options + within);
            bytes = match declaration.kind {
                Kind::Struct => self.ty(member).bytes().saturating_add(bytes),
                Kind::Enum => self.ty(member).bytes().max(bytes),
            };
        }
        self.own
            .insert(name, (bytes.saturating_add(WORD), levels + 1));
        levels + 1
    }

    pub(super) fn own(&self, name: &str) -> Size {
        self.own
            .get(name)
            .map_or(Size::SMALL, |(bytes, _)| Size::Whole(*bytes))
    }

    pub(super) fn ty(&self, ty: &Ty) -> Size {
        match ty {
            Ty::Public(Some(length)) | Ty::Secret(Some(length)) => {
                Size::Whole(length.saturating_add(WORD))
            }
            Ty::Bool | Ty::Usize => Size::Whole(WORD),
            Ty::Public(None) | Ty::Secret(None) | Ty::Runtime(_) => Size::SMALL,
            Ty::Tuple(items) => Size::tuple(items.iter().map(|item| self.ty(item)).collect()),
            Ty::Option(inner) | Ty::Opaque(inner) => Size::Parts(vec![self.ty(inner)]),
            Ty::Result(inner) | Ty::Ticket(inner) => {
                Size::Parts(vec![self.ty(inner), Size::Whole(WORD)])
            }
            Ty::Mutable(inner) => self.ty(inner),
            Ty::Own(name) => self.own(name),
        }
    }

    /// The largest field of this name in any struct.
    pub(super) fn field(&self, name: &str) -> Size {
        let members = self.package.types.values().flat_map(|it| &it.members);
        let types = members.filter(|it| it.0 == name).flat_map(|it| &it.1);
        types
            .map(|ty| self.ty(ty).bytes())
            .max()
            .map_or(Size::Unknown, Size::Whole)
    }

    /// What a getter of this name gives, if there is one. It is named after its field.
    pub(super) fn getter(&self, name: &str) -> Option<Size> {
        let mut getters = self.package.types.values().flat_map(|it| &it.getters);
        getters.any(|it| it.name == name).then(|| self.field(name))
    }
}
