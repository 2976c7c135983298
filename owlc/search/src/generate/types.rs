//! Generates labels, types and propositions, and guesses whether one type will do for another.

use super::{Generator, item_of, public, sized};
use crate::program::is_event;
use crate::tree::Form::{self, *};
use crate::tree::{Node, node};

#[rustfmt::skip]
const TYPES: &[(Form, u32)] = &[
    (Data, 4), (Measured, 3), (Sized, 4), (Const, 2), (NameOf, 3), (Bool, 2), (Ghost, 2), (UnitType, 1),
    (PointOf, 1), (Declared, 6), (Optional, 3), (Refined, 4), (Either, 4), (Exists, 1),
];
/// The types after these have types as parts.
const SIMPLE_TYPES: usize = 10;

#[rustfmt::skip]
const PROPS: &[(Form, u32)] = &[
    (Sec, 4), (Corrupt, 2), (Same, 5), (Differs, 3), (Truth, 1), (Falsity, 1), (Holds, 3), (Aad, 2), (InOdh, 2),
    (Not, 2), (And, 2), (Or, 1), (Implies, 3), (ForAll, 1), (ForSome, 1),
];
const SIMPLE_PROPS: usize = 9;

impl Generator {
    pub(super) fn label(&mut self) -> Node {
        match (
            self.rng.u8(..8),
            self.name(),
            self.name_where(|form| form == Nonce),
        ) {
            (0, Some(a), Some(b)) => node!(Join, node!(Of, a), node!(Of, b)),
            (1..=3, _, Some(name)) => node!(Of, name),
            _ => node!(Adv),
        }
    }

    pub(super) fn ty(&mut self, depth: usize) -> Node {
        let productions = if depth == 0 {
            &TYPES[..SIMPLE_TYPES]
        } else {
            TYPES
        };
        self.produce(productions, |this, form| {
            this.type_of_form(form, depth.saturating_sub(1))
        })
        .unwrap_or_else(public)
    }

    fn type_of_form(&mut self, form: Form, depth: usize) -> Option<Node> {
        Some(match form {
            Data | Bool => Node::new(form, vec![self.label()]),
            Measured => node!(Measured, self.label(), node!(Adv)),
            Sized => node!(Sized, self.label(), [1, 1, 2, 16, 32][self.rng.usize(..5)]),
            Const => node!(Const, &self.literal()[0]),
            NameOf => node!(NameOf, self.name()?),
            PointOf => node!(PointOf, self.name_where(|form| form == Dh)?),
            Declared => {
                let items = [Struct, Enum, Alias]
                    .into_iter()
                    .flat_map(|form| self.usable(form));
                let item = self.pick(items.collect())?.1;
                self.declared(&item)
            }
            Optional => node!(Optional, self.ty(depth)),
            Refined => {
                let base = self.ty(depth);
                self.refined(base)
            }
            Either => {
                let (condition, one) = (self.prop(0), self.ty(depth));
                let other = self.relative(&one);
                let [then, otherwise] = if self.chance(70) {
                    [one, other]
                } else {
                    [other, one]
                };
                node!(Either, condition, then, otherwise)
            }
            Exists if self.indices != ["i"] => return None,
            Exists => self.scoped(|this| {
                this.indices.push("j");
                node!(Exists, "j", this.ty(depth))
            }),
            Ghost | UnitType => Node::new(form, Vec::new()),
            _ => return None,
        })
    }

    /// The type that this declaration declares, with some ghost argument if it takes one.
    pub(super) fn declared(&mut self, item: &Node) -> Node {
        match item[0].form {
            Over => node!(Declared, node!(ItemOver, item.word(), self.term())),
            At => node!(Declared, item_of(&item[0])),
            _ => node!(Declared, node!(Item, item.word())),
        }
    }

    /// A type that may well share values with `ty`.
    fn relative(&mut self, ty: &Node) -> Node {
        match (ty.form, self.rng.u8(..4)) {
            (Optional, _) => node!(Optional, self.relative(&ty[0])),
            (Refined, 0 | 1) => ty[1].clone(),
            (_, 0) => self.ty(0),
            (_, 1) => self.program().fixed_length(ty).map_or_else(public, sized),
            _ => public(),
        }
    }

    pub(super) fn refined(&mut self, base: Node) -> Node {
        self.scoped(|this| {
            let word = this.bind_fresh(base.clone());
            node!(Refined, &word, base, this.property(&node!(Var, &word)))
        })
    }

    /// A proposition that may speak of events, and is likely to speak of `subject`.
    pub(super) fn property(&mut self, subject: &Node) -> Node {
        let productions = [
            (Happened, 4),
            (Same, 3),
            (Differs, 2),
            (Length, 1),
            (Implies, 2),
            (And, 1),
            (Truth, 3),
        ];
        let property = self.produce(&productions, |this, form| {
            Some(match form {
                Happened => node!(Happened, this.event()?, vec![subject.clone()]),
                Same | Differs => {
                    let subject = this.projection(subject).unwrap_or(subject.clone());
                    Node::new(form, vec![subject, this.term()])
                }
                Length => node!(
                    Same,
                    node!(Length, subject),
                    node!(Number, this.rng.usize(..3))
                ),
                Implies => node!(Implies, node!(Sec, this.name()?), this.property(subject)),
                And if this.chance(50) => {
                    node!(And, this.property(subject), this.property(subject))
                }
                _ => this.prop(1),
            })
        });
        property.unwrap_or(node!(Truth))
    }

    pub(super) fn event(&mut self) -> Option<Node> {
        let events = self
            .usable(Def)
            .into_iter()
            .filter(|(_, def)| is_event(def) && def[1].parts.len() == 1);
        Some(self.pick(events.collect())?.0)
    }

    /// A proposition without events.
    pub(super) fn prop(&mut self, depth: usize) -> Node {
        let productions = if depth == 0 {
            &PROPS[..SIMPLE_PROPS]
        } else {
            PROPS
        };
        let prop = self.produce(productions, |this, form| {
            let parts = match form {
                Sec | Corrupt => vec![this.name()?],
                Same | Differs => vec![this.term(), this.term()],
                Holds => vec![this.pick(this.usable(Predicate))?.1[0].clone(), this.term()],
                Aad => {
                    let announced = this.pick(this.usable(Announce)).map(|(name, _)| name);
                    vec![
                        announced.or_else(|| this.name_where(|form| form == AeadKey))?,
                        this.term(),
                    ]
                }
                InOdh => {
                    let shared = this.shared_secret()?;
                    vec![this.term(), shared, this.term()]
                }
                Not => vec![this.prop(depth - 1)],
                And | Or | Implies => vec![this.prop(depth - 1), this.prop(depth - 1)],
                ForAll | ForSome if this.indices.contains(&"j") => return None,
                ForAll | ForSome => this.scoped(|this| {
                    this.indices.push("j");
                    vec!["j".into(), this.prop(depth - 1)]
                }),
                _ => Vec::new(),
            };
            Some(Node::new(form, parts))
        });
        prop.unwrap_or(node!(Truth))
    }

    /// Whether all values of this type are bytes on the wire.
    pub(super) fn is_bytes(&self, ty: &Node) -> bool {
        let program = self.program();
        let ty = program.bare(ty);
        match ty.form {
            UnitType | Ghost | Bool | Optional | Exists => false,
            Either => self.is_bytes(&ty[1]) && self.is_bytes(&ty[2]),
            _ => program.item(ty).is_none_or(|item| {
                let mut parts = item[1].parts.iter().filter_map(|part| part.parts.get(1));
                parts.all(|part| program.is_erased(part) || self.is_bytes(part))
            }),
        }
    }

    /// Whether a value of type `have` is likely to have the type `want`.
    pub(super) fn suits(&self, have: &Node, want: &Node) -> bool {
        let program = self.program();
        let is_covered = || {
            program
                .secrets(have)
                .iter()
                .all(|name| program.secrets(want).contains(name))
        };
        let has_secret_length =
            program.bare(have).form == Data && !program.secrets(have).is_empty();
        match want.form {
            _ if have == want || program.bare(have) == want => true,
            Ghost => true,
            Data => self.is_bytes(have) && is_covered(),
            Measured => self.is_bytes(have) && is_covered() && !has_secret_length,
            Sized => {
                self.is_bytes(have)
                    && is_covered()
                    && program.fixed_length(have) == program.fixed_length(want)
            }
            Bool => program.bare(have).form == Bool && is_covered(),
            _ => false,
        }
    }

    /// The type of data that is computed from values of these types.
    pub(super) fn mixture(&self, types: &[&Node], length: Option<usize>) -> Node {
        let names = types.iter().flat_map(|ty| self.program().secrets(ty));
        let label = names
            .map(|name| node!(Of, name))
            .reduce(|a, b| node!(Join, a, b))
            .unwrap_or(node!(Adv));
        match length {
            Some(length) => node!(Sized, label, length),
            None => node!(Measured, label, node!(Adv)),
        }
    }
}
