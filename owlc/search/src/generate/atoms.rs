//! Generates pure expressions.

use super::{Generator, Variable, item_of, public, reindexed, sized};
use crate::program::{KEY_LENGTH, LITERALS};
use crate::tree::Form::{self, *};
use crate::tree::{Node, node};

const COMPUTATIONS: &[(Form, u32)] = &[
    (Var, 8),
    (Get, 4),
    (Hex, 3),
    (Concat, 3),
    (Xor, 3),
    (Hash, 1),
    (Point, 1),
    (Apply, 1),
    (Struct, 2),
    (Slice, 2),
];

impl Generator {
    pub(super) fn literal(&mut self) -> Node {
        node!(Hex, Node::hex(LITERALS[self.rng.usize(..LITERALS.len())]))
    }

    /// A variable whose type passes `test`. The latest ones are the likeliest.
    pub(super) fn variable(&mut self, test: impl Fn(&Self, &Node) -> bool) -> Option<Variable> {
        let found = Vec::from_iter(
            self.variables
                .iter()
                .filter(|variable| test(self, &variable.ty))
                .cloned(),
        );
        let position = self
            .rng
            .choice(0..found.len())?
            .max(self.rng.usize(..found.len()));
        found.into_iter().nth(position)
    }

    /// A field of `subject`, if that is a variable whose type mentions a struct.
    pub(super) fn projection(&mut self, subject: &Node) -> Option<Node> {
        let variable = self
            .variables
            .iter()
            .rfind(|variable| variable.atom() == *subject)?;
        let item = self
            .program()
            .all(Struct)
            .find(|item| variable.ty.mentions(item.word()))?;
        let field = self.pick(item[1].parts.clone())?;
        Some(node!(Apply, node!(Item, &field[0]), vec![subject.clone()]))
    }

    pub(super) fn shared_secret(&mut self) -> Option<Node> {
        let (a, b) = (
            self.name_where(|form| form == Dh)?,
            self.name_where(|form| form == Dh)?,
        );
        Some(node!(Combine, node!(Point, node!(Get, a)), node!(Get, b)))
    }

    /// Bytes for a proposition or a ghost, of any label.
    pub(super) fn term(&mut self) -> Node {
        match self.variable(|this, ty| this.is_bytes(ty) || ty.form == Ghost) {
            Some(variable) if self.chance(50) => variable.atom(),
            _ if self.chance(60) => self.literal(),
            _ => self.computation(1).0,
        }
    }

    /// Bytes, and about what type they have.
    pub(super) fn computation(&mut self, depth: usize) -> (Node, Node) {
        let found = self.produce(
            &COMPUTATIONS[..if depth == 0 { 3 } else { COMPUTATIONS.len() }],
            |this, form| {
                Some(match form {
                    Var => this
                        .variable(Self::is_bytes)
                        .map(|variable| (variable.atom(), variable.ty))?,
                    Get => this
                        .name()
                        .map(|name| (node!(Get, &name), node!(NameOf, name)))?,
                    Concat | Xor => {
                        let (a, b) = (this.computation(depth - 1), this.computation(depth - 1));
                        let lengths = this
                            .program()
                            .fixed_length(&a.1)
                            .zip(this.program().fixed_length(&b.1));
                        let length =
                            lengths.map(|(a, b)| if form == Xor { a.min(b) } else { a + b });
                        let ty = this.mixture(&[&a.1, &b.1], length);
                        (Node::new(form, vec![a.0, b.0]), ty)
                    }
                    Hash => {
                        let (atom, ty) = this.computation(depth - 1);
                        (node!(Hash, atom), this.mixture(&[&ty], Some(KEY_LENGTH)))
                    }
                    Slice => this.encoding(),
                    Point => {
                        let name = this.name_where(|form| form == Dh)?;
                        (node!(Point, node!(Get, &name)), node!(PointOf, name))
                    }
                    Apply => {
                        let func = this.pick(this.usable(Func))?.0;
                        let (atom, ty) = this.computation(depth - 1);
                        (
                            node!(Apply, node!(Item, &func[0]), vec![atom]),
                            this.mixture(&[&ty], None),
                        )
                    }
                    Struct => {
                        let item = this.pick(this.usable(Struct))?.1;
                        let ty = this.declared(&item);
                        this.is_bytes(&ty).then(|| (this.atom(&ty), ty.clone()))?
                    }
                    _ => return None,
                })
            },
        );
        found.unwrap_or_else(|| {
            let literal = self.literal();
            let length = literal.bytes().len();
            (literal, sized(length))
        })
    }

    /// A boolean, and its type.
    pub(super) fn test(&mut self) -> (Node, Node) {
        let productions = [
            (Eq, 6),
            (Var, 3),
            (Length, 2),
            (CheckNonce, 2),
            (Is, 4),
            (IsPoint, 1),
            (Negate, 1),
            (Both, 1),
            (AtMost, 2),
        ];
        let found = self.produce(&productions, |this, form| {
            let (atom, ty) = this.computation(1);
            let label = |this: &Self, types: &[&Node]| node!(Bool, &this.mixture(types, None)[0]);
            Some(match form {
                Var => this
                    .variable(|_, ty| ty.form == Bool)
                    .map(|variable| (variable.atom(), variable.ty))?,
                Length => (
                    node!(Eq, node!(Length, atom), node!(Number, this.rng.usize(..3))),
                    label(this, &[]),
                ),
                CheckNonce => {
                    let nonce = node!(Get, this.name_where(|form| form == Nonce)?);
                    (node!(CheckNonce, nonce, atom), label(this, &[&ty]))
                }
                Is => match this
                    .variable(|_, ty| ty.form == Optional)
                    .filter(|_| this.chance(50))
                {
                    Some(option) => (node!(Is, "Some", option.atom()), label(this, &[])),
                    None => {
                        let item = this.pick(this.usable(Enum))?.1;
                        (
                            node!(Is, &this.pick(item[1].parts.clone())?[0], atom),
                            label(this, &[&ty]),
                        )
                    }
                },
                AtMost => {
                    let (a, b) = (this.number(1), this.number(1));
                    (node!(AtMost, a.0, b.0), label(this, &[&a.1, &b.1]))
                }
                IsPoint => (node!(IsPoint, this.atom(&public())), label(this, &[])),
                Negate | Both if this.chance(50) => return None,
                Negate => Some(this.test()).map(|(test, ty)| (node!(Negate, test), ty))?,
                Both => {
                    let (a, b) = (this.test(), this.test());
                    (node!(Both, a.0, b.0), label(this, &[&a.1, &b.1]))
                }
                _ => {
                    let other = this.computation(0);
                    (node!(Eq, atom, other.0), label(this, &[&ty, &other.1]))
                }
            })
        });
        found.unwrap_or((node!(True), node!(Bool, node!(Adv))))
    }

    /// Arguments for fields or parameters, whose types may mention the earlier ones.
    /// Also gives `result` with the arguments in it.
    pub(super) fn arguments(&mut self, fields: &Node, result: &Node) -> (Vec<Node>, Node) {
        let (mut rest, mut atoms) = (Node::from(vec![fields.clone(), result.clone()]), Vec::new());
        for position in 0..fields.parts.len() {
            let atom = self.atom(&rest[0][position][1]);
            rest = rest.substituted(fields[position].word(), &atom);
            atoms.push(atom);
        }
        (atoms, rest[1].clone())
    }

    /// The declaration behind a declared type, at the type's index or ghost argument.
    pub(super) fn declaration_of(&self, ty: &Node) -> Option<Node> {
        let item = self.program().item(ty)?;
        Some(match ty[0].form {
            ItemAt => reindexed(item, "i", ty[0][1].word()),
            ItemOver => item.substituted("z", &ty[0][1]),
            _ => item.clone(),
        })
    }

    /// A value that is likely to have the type `ty`. What it needs first goes to the prelude.
    pub(super) fn atom(&mut self, ty: &Node) -> Node {
        if self.slips() {
            return self.computation(1).0;
        }
        if let Some(variable) = self
            .variable(|this, have| this.suits(have, ty))
            .filter(|_| self.chance(65))
        {
            return variable.atom();
        }
        match ty.form {
            UnitType => node!(Unit),
            Ghost if self.chance(15) => node!(Unit),
            Ghost => self.term(),
            WithNonce => self.atom(&ty[0]),
            Const => node!(Hex, &ty[0]),
            Prefixed | Varint | Padding => self.delimited(ty),
            NameOf | SecName | PubName if !matches!(ty[0].form, Derived | Expanded) => {
                node!(Get, &ty[0])
            }
            PointOf => node!(Point, node!(Get, &ty[0])),
            Optional if self.chance(20) => node!(Nothing),
            Optional => node!(Just, self.atom(&ty[0])),
            Either => {
                let side = 1 + usize::from(self.chance(25));
                self.atom(&ty[side])
            }
            Refined => {
                let atom = self.atom(&ty[1]);
                self.establish(&ty[2], ty.word(), atom)
            }
            Exists => {
                let packed = node!(
                    Pack,
                    "i",
                    node!(Pure, self.atom(&reindexed(&ty[1], "j", "i")))
                );
                let word = self.fresh("x");
                self.prelude.push(node!(LetTyped, &word, ty, packed));
                node!(Var, word)
            }
            Declared => match (
                self.declaration_of(ty),
                self.program().find(Alias, ty).cloned(),
            ) {
                (Some(item), _) if item.form == Struct => {
                    node!(Apply, item_of(&item[0]), self.arguments(&item[1], ty).0)
                }
                (Some(item), _) => {
                    let variant = &item[1][self.rng.usize(..item[1].parts.len())];
                    let payload = Vec::from_iter(variant.parts.get(1).map(|ty| self.atom(ty)));
                    node!(Apply, node!(Item, &variant[0]), payload)
                }
                (_, alias) => self.atom(&alias.map_or_else(public, |alias| alias[1].clone())),
            },
            _ => {
                let found = (0..6).find_map(|_| {
                    let (atom, have) = if ty.form == Bool {
                        self.test()
                    } else {
                        self.computation(1)
                    };
                    self.suits(&have, ty).then_some(atom)
                });
                found.unwrap_or_else(|| match ty.form {
                    Bool => node!(True),
                    Sized => node!(Hex, Node::hex(&vec![self.rng.u8(..3); ty[1].number()])),
                    _ => self.literal(),
                })
            }
        }
    }

    /// `atom` or a better value for `variable`, with the calls that `claim` needs in the prelude.
    pub(super) fn establish(&mut self, claim: &Node, variable: &str, atom: Node) -> Node {
        match claim.form {
            Same if claim[0] == node!(Var, variable) && !claim[1].mentions(variable) => {
                claim[1].clone()
            }
            Differs if claim[1] == node!(Hex, "0x00") && self.chance(80) => node!(Hex, "0x01"),
            Implies => self.establish(&claim[1], variable, atom),
            And => {
                let atom = self.establish(&claim[0], variable, atom);
                self.establish(&claim[1], variable, atom)
            }
            Happened if !self.slips() => {
                let call = Node::new(Call, claim.substituted(variable, &atom).parts);
                self.prelude.push(node!(Let, "_", call));
                atom
            }
            _ => atom,
        }
    }
}
