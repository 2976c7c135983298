//! Generates the top level of a program: names, formats and keys, and then routines.

use super::{Generator, public};
use crate::program::{is_event, protected};
use crate::tree::Form::{self, *};
use crate::tree::{Node, node};

#[rustfmt::skip]
const DECLARATIONS: &[(Form, u32)] = &[
    (Nonce, 2), (Struct, 6), (Enum, 3), (Alias, 1), (Happened, 3), (Name, 12), (Odh, 2), (Corr, 2), (Predicate, 1), (Func, 1),
];

const KEYS: &[(Form, u32)] = &[
    (SaltKey, 5),
    (IkmKey, 2),
    (EncKey, 4),
    (AeadKey, 4),
    (MacKey, 2),
    (SigKey, 1),
    (PkeKey, 1),
    (Dh, 1),
    (ExpandKey, 2),
    (NamedKey, 2),
];

const PIECES: &[(Form, u32)] = &[
    (Nonce, 2),
    (ShortNonce, 2),
    (IvNonce, 1),
    (EncKey, 2),
    (AeadKey, 4),
    (MacKey, 1),
    (SaltKey, 1),
];

impl Generator {
    pub(super) fn declare_all(&mut self) {
        self.declare_name(false, |_| node!(Nonce));
        for _ in 0..self.rng.usize(1..5) {
            self.produce(DECLARATIONS, |this, form| {
                this.scoped(|this| this.declare(form))
            });
        }
        for _ in 0..self.rng.usize(1..4) {
            self.scoped(Self::declare_routine);
        }
    }

    pub(super) fn head(&mut self, prefix: &str, is_indexed: bool) -> Node {
        let word = self.fresh(prefix);
        if is_indexed {
            node!(At, word, "i")
        } else {
            node!(Plain, word)
        }
    }

    /// Brings the index `i` into scope, if this seed likes indices.
    fn takes_index(&mut self) -> bool {
        let is_indexed = self.choose(&[(Plain, 3), (At, 2)]) == At;
        self.indices.extend(is_indexed.then_some("i"));
        is_indexed
    }

    fn declare_name(
        &mut self,
        is_indexed: bool,
        name_type: impl FnOnce(&mut Self) -> Node,
    ) -> Node {
        let head = self.head("n", is_indexed);
        if self.chance(3) {
            self.declarations.push(node!(Announce, &head));
        }
        let name_type = name_type(self);
        let holders = ["a", "b"]
            .into_iter()
            .take(self.rng.usize(1..3))
            .map(Node::from);
        self.declarations
            .push(node!(Name, &head, &name_type, Vec::from_iter(holders)));
        if matches!(name_type.form, SaltKey | IkmKey) {
            self.let_fall(&head, &name_type);
        } else if let Some(table) = self.program().expansions(&name_type).cloned() {
            self.let_fall(&head, &table);
        }
        head
    }

    fn corr(&mut self, from: Node, to: Node) {
        let is_indexed = from.mentions("i") || to.mentions("i");
        let rule = Node::new(if is_indexed { CorrEach } else { Corr }, vec![from, to]);
        if !self.declarations.contains(&rule) {
            self.declarations.push(rule);
        }
    }

    /// Mostly declares that what the derived keys of `table` protect falls with `name`.
    fn let_fall(&mut self, name: &Node, table: &Node) {
        let plaintexts = table.all().into_iter().filter_map(protected);
        let secrets = Vec::from_iter(
            plaintexts
                .flat_map(|ty| self.program().secrets(ty))
                .cloned(),
        );
        for secret in secrets {
            if !secret.mentions("j") && !self.slips() {
                self.corr(node!(Of, name), node!(Of, secret));
            }
        }
    }

    fn declare(&mut self, form: Form) -> Option<()> {
        let is_indexed = matches!(form, Nonce | Struct | Name | Odh | Corr) && self.takes_index();
        let takes_ghost = matches!(form, Struct | Enum)
            && !is_indexed
            && self.choose(&[(Plain, 4), (Over, 1)]) == Over;
        if takes_ghost {
            self.bind(&"z".into(), node!(Ghost));
        }
        let head = |this: &mut Self, prefix| {
            if takes_ghost {
                node!(Over, this.fresh(prefix))
            } else {
                this.head(prefix, is_indexed)
            }
        };
        let declaration = match form {
            Nonce | Name => {
                let form = if form == Nonce {
                    Nonce
                } else {
                    self.choose(KEYS)
                };
                self.declare_name(is_indexed, |this| this.name_type(form, 1));
                return Some(());
            }
            Corr => {
                let (from, to) = (self.label(), node!(Of, self.name()?));
                self.corr(from, to);
                return Some(());
            }
            Odh => {
                let names = [is_indexed, false]
                    .map(|is_indexed| self.declare_name(is_indexed, |_| node!(Dh)));
                let table = self.table(1, true);
                names.iter().for_each(|name| self.let_fall(name, &table));
                node!(Odh, self.head("d", is_indexed), &names[0], &names[1], table)
            }
            Struct if self.choose(&[(Plain, 4), (Padding, 1)]) == Padding => {
                node!(Struct, head(self, "r"), self.delimited_fields())
            }
            Struct => {
                let count = self.rng.usize(1..4);
                let fields = self.fields("p", count, |this, is_last| {
                    // Mostly one that can be parsed.
                    let mut types = std::iter::repeat_with(|| this.ty(1))
                        .take(3)
                        .collect::<Vec<_>>();
                    types.sort_by_key(|ty| !is_last && this.program().fixed_length(ty).is_none());
                    types.swap_remove(0)
                });
                node!(Struct, head(self, "r"), fields)
            }
            Enum => {
                let variants = (0..self.rng.usize(1..4)).map(|_| match self.chance(60) {
                    true => node!(Carrying, self.fresh("V"), self.ty(1)),
                    false => node!(Bare, self.fresh("V")),
                });
                let variants = Vec::from_iter(variants);
                node!(Enum, head(self, "u"), variants)
            }
            Alias => node!(Alias, self.fresh("t"), self.ty(2)),
            Predicate => node!(
                Predicate,
                self.fresh("q"),
                self.bind_fresh(public()),
                self.prop(2)
            ),
            Func => node!(
                Func,
                self.fresh("g"),
                self.bind_fresh(public()),
                self.computation(1).0
            ),
            _ => {
                let parameter = vec![node!(Field, self.fresh("x"), node!(Ghost))];
                node!(
                    Def,
                    self.head("e", false),
                    parameter,
                    node!(Truth),
                    node!(UnitType),
                    node!(Pure, node!(Unit))
                )
            }
        };
        self.declarations.push(declaration);
        Some(())
    }

    /// Fields or parameters, each of which stays in scope.
    fn fields(
        &mut self,
        prefix: &str,
        count: usize,
        ty: impl Fn(&mut Self, bool) -> Node,
    ) -> Vec<Node> {
        let field = |position| {
            let (word, ty) = (self.fresh(prefix), ty(self, position + 1 == count));
            self.bind(&word, ty.clone());
            node!(Field, word, ty)
        };
        (0..count).map(field).collect()
    }

    /// Mostly one that has a form on the wire.
    fn message_type(&mut self) -> Node {
        let ty = self.ty(1);
        let ty = if self.is_bytes(&ty) || self.chance(40) {
            ty
        } else {
            node!(Measured, self.label(), node!(Adv))
        };
        if self.chance(25) {
            self.refined(ty)
        } else {
            ty
        }
    }

    fn name_type(&mut self, form: Form, depth: usize) -> Node {
        let parts = match form {
            EncKey | MacKey | SigKey | PkeKey => vec![self.message_type()],
            AeadKey => {
                let counter = self.head("c", !self.indices.is_empty());
                self.declarations.push(node!(Counter, &counter));
                let condition = self.scoped(|this| {
                    this.bind(&"h".into(), public());
                    if this.chance(60) {
                        node!(Truth)
                    } else {
                        this.property(&node!(Var, "h"))
                    }
                });
                let message = match self.choose(&[(Plain, 4), (WithNonce, 1)]) {
                    WithNonce => self.scoped(|this| {
                        this.bind(&"count".into(), node!(Ghost));
                        let (base, count) = (this.message_type(), node!(Var, "count"));
                        node!(
                            WithNonce,
                            node!(
                                Refined,
                                this.bind_fresh(base.clone()),
                                base,
                                this.property(&count)
                            )
                        )
                    }),
                    _ => self.message_type(),
                };
                vec![message, condition, counter[0].clone()]
            }
            SaltKey | IkmKey => vec![self.table(depth, form == IkmKey)],
            ExpandKey | NamedKey => {
                let mut table = node!(OwnTable, &self.table(depth, true)[0]);
                // An expansion has no other input.
                table = table.substituted("other", &node!(Var, "info"));
                if form == ExpandKey || !self.indices.is_empty() {
                    return node!(ExpandKey, table);
                }
                // Its first row gives its successor too.
                let word = self.fresh("s");
                let successor = node!(Strict, node!(NamedKey, &word));
                table.parts[0].parts[0].parts[1].parts.insert(0, successor);
                self.declarations.push(node!(NameType, &word, table));
                vec![word]
            }
            _ => Vec::new(),
        };
        Node::new(form, parts)
    }

    fn table(&mut self, depth: usize, sees_salt: bool) -> Node {
        let count = self.rng.u8(1..3);
        let row = |position: u8| {
            self.scoped(|this| {
                this.bind(&"info".into(), public());
                if !sees_salt || this.chance(30) {
                    this.bind(&"other".into(), public());
                }
                let condition = match this.rng.u8(..5 * count * count) {
                    0 => this.prop(1),
                    _ if count == 1 => node!(Truth),
                    _ => node!(Same, node!(Var, "info"), node!(Hex, Node::hex(&[position]))),
                };
                let pieces = (0..this.rng.usize(1..3)).map(|_| {
                    let form = this.choose(&PIECES[..PIECES.len() - usize::from(depth == 0)]);
                    let name_type = this.name_type(form, depth.saturating_sub(1));
                    let is_key = !matches!(form, Nonce | ShortNonce | IvNonce);
                    let mark = [Public, Public, Unmarked, Strict, Strict, Strict]
                        [this.rng.usize(if is_key { 1..6 } else { 0..6 })];
                    Node::new(mark, vec![name_type])
                });
                node!(Row, condition, Vec::from_iter(pieces))
            })
        };
        node!(Table, Vec::from_iter((0..count).map(row)))
    }

    fn declare_routine(&mut self) {
        // A routine that follows one which returned a struct mostly takes that struct.
        let results = self
            .program()
            .all(Def)
            .filter_map(|def| self.program().item(&def[3]));
        let state = results
            .filter(|item| item.form == Struct)
            .last()
            .cloned()
            .filter(|_| self.chance(80));
        let is_indexed = self
            .program()
            .0
            .iter()
            .any(|declaration| declaration.mentions("i"))
            || self.chance(35);
        self.indices.extend(is_indexed.then_some("i"));
        let count = self.rng.usize(..3);
        let mut parameters = self.fields("x", count, |this, _| {
            if this.chance(30) {
                public()
            } else {
                this.ty(2)
            }
        });
        let precondition = if self.chance(12) {
            self.prop(1)
        } else {
            node!(Truth)
        };
        let (mut result, size) = (node!(UnitType), self.rng.usize(1..5));
        let (keeps_state, has_result) = (
            self.choose(&[(Def, 3), (Struct, 1)]) == Struct,
            self.chance(50),
        );
        let state = state.map(|item| {
            let (word, ty) = (self.fresh("x"), self.declared(&item));
            parameters.push(node!(Field, &word, &ty));
            (word, self.declaration_of(&ty).unwrap_or(item), ty)
        });
        if has_result {
            result = self.ty(2);
        }
        let body = self.block(|this| {
            if let Some((word, item, ty)) = &state {
                let binders = this.bind_fields(&item[1], ty, true);
                this.prelude
                    .push(node!(Open, node!(Var, word), &ty[0], binders));
                this.protect();
            }
            // Past a few branches in sequence, owlc stops copying code and joins the paths.
            if this.is_long && !this.program().all(Def).any(|def| !is_event(def)) {
                for _ in 0..this.rng.usize(5..8) {
                    this.rejoin();
                }
            }
            if !keeps_state {
                return this.body(&result, size);
            }
            (0..size).for_each(|_| this.statement());
            let value;
            (result, value) = this.capture(is_indexed);
            node!(Pure, value)
        });
        let head = self.head("f", is_indexed);
        self.declarations
            .push(node!(Def, head, parameters, precondition, result, body));
    }
}
