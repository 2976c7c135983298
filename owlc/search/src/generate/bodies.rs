//! Generates the bodies of routines.
//!
//! A statement is a node that lacks its last part, the rest of the body.

use super::{Generator, item_of, public, reindexed, sized};
use crate::program::is_event;
use crate::tree::Form::{self, *};
use crate::tree::{Node, node};

#[rustfmt::skip]
const STATEMENTS: &[(Form, u32)] = &[
    (Input, 5), (Output, 5), (Let, 4), (Eq, 2), (LetTyped, 6), (LetGhost, 1), (Proof, 1), (Assert, 2), (Call, 6),
    (Unpack, 3), (GetCounter, 1), (IncCounter, 1), (Encrypt, 12), (Decrypt, 10), (Kdf, 14), (If, 2),
];

const BRANCHES: &[(Form, u32)] = &[
    (If, 3),
    (Guard, 1),
    (Parse, 4),
    (Open, 4),
    (Case, 6),
    (CaseAs, 2),
];

impl Generator {
    /// What `build` gives, after the statements that it has put in the prelude.
    pub(super) fn block(&mut self, build: impl FnOnce(&mut Self) -> Node) -> Node {
        let outer = std::mem::take(&mut self.prelude);
        let end = self.scoped(build);
        let statements = std::mem::replace(&mut self.prelude, outer);
        statements.into_iter().rfold(end, |rest, mut statement| {
            statement.parts.push(rest);
            statement
        })
    }

    /// An expression of type `result`, of about `size` steps.
    pub(super) fn body(&mut self, result: &Node, size: usize) -> Node {
        self.block(|this| {
            for left in (0..size).rev() {
                let is_due = this
                    .variables
                    .last()
                    .is_some_and(|last| matches!(last.ty.form, Optional | Declared));
                if this.chance(if is_due { 70 } else { 25 })
                    && let Some(branch) =
                        this.produce(BRANCHES, |this, form| this.branch(form, result, left))
                {
                    return branch;
                }
                this.statement();
            }
            node!(Pure, this.atom(result))
        })
    }

    /// Binds the value of `expr`, and gives the variable.
    pub(super) fn let_in(&mut self, expr: Node, ty: Node) -> Node {
        let word = self.bind_fresh(ty);
        self.prelude.push(node!(Let, &word, expr));
        node!(Var, word)
    }

    pub(super) fn perform(&mut self, expr: Node) {
        self.prelude.push(node!(Let, "_", expr));
    }

    pub(super) fn input(&mut self) -> Node {
        let word = self.bind_fresh(public());
        self.prelude.push(node!(Input, &word));
        node!(Var, word)
    }

    pub(super) fn statement(&mut self) {
        self.produce(STATEMENTS, Self::statement_of_form);
    }

    fn statement_of_form(&mut self, form: Form) -> Option<()> {
        match form {
            Input => drop(self.input()),
            Output => {
                let atom = self.atom(&public());
                self.perform(node!(Output, atom));
            }
            Let | Eq => {
                let (atom, ty) = if form == Eq {
                    self.test()
                } else {
                    self.computation(2)
                };
                self.let_in(node!(Pure, atom), ty);
            }
            LetTyped => {
                let ty = self.ty(2);
                let value = self.pure_body(&ty);
                let word = self.bind_fresh(ty.clone());
                self.prelude.push(node!(LetTyped, word, ty, value));
            }
            LetGhost => {
                let atom = self.term();
                let word = self.bind_fresh(node!(Ghost));
                self.prelude.push(node!(LetGhost, word, atom));
            }
            Proof => {
                let ty = self.ty(2);
                let step = node!(
                    LetTyped,
                    "_",
                    &ty,
                    self.pure_body(&ty),
                    node!(Pure, node!(Unit))
                );
                self.perform(node!(Proof, step));
            }
            Assert => {
                let variable = self.variable(|_, ty| ty.any(&|part| part.form == Refined))?;
                let refined = variable
                    .ty
                    .all()
                    .into_iter()
                    .find(|part| part.form == Refined)?;
                let claim = refined[2].substituted(refined.word(), &variable.atom());
                let premise = if variable.ty.form == Either {
                    variable.ty[0].clone()
                } else {
                    node!(Truth)
                };
                self.perform(node!(Assert, node!(Implies, premise, claim)));
            }
            Call => {
                let routines = self
                    .usable(Def)
                    .into_iter()
                    .filter(|(_, def)| !is_event(def));
                let (name, def) = self.pick(routines.collect())?;
                let (arguments, result) = self.arguments(&def[1], &def[3]);
                self.let_in(node!(Call, name, arguments), result);
            }
            Unpack if !self.indices.contains(&"j") => {
                let packed = self.variable(|_, ty| ty.form == Exists)?;
                self.indices.push("j");
                let word = self.bind_fresh(packed.ty[1].clone());
                self.prelude.push(node!(Unpack, "j", word, packed.atom()));
            }
            GetCounter | IncCounter => {
                let counter = self.pick(self.usable(Counter))?.0;
                self.let_in(
                    Node::new(form, vec![counter]),
                    if form == GetCounter {
                        sized(8)
                    } else {
                        node!(UnitType)
                    },
                );
            }
            If => self.rejoin()?,
            Encrypt => self.protect()?,
            Decrypt => self.unprotect()?,
            Kdf => self.derive()?,
            _ => return None,
        }
        Some(())
    }

    /// Binds the value of a branch, whose arms may have effects.
    pub(super) fn rejoin(&mut self) -> Option<()> {
        let ty = self.ty(1);
        let branch = self.produce(BRANCHES, |this, form| this.branch(form, &ty, 1))?;
        let word = self.bind_fresh(ty.clone());
        let statement = if self.chance(50) {
            node!(LetTyped, word, ty, branch)
        } else {
            node!(Let, word, branch)
        };
        self.prelude.push(statement);
        Some(())
    }

    /// A value of type `ty`, which may come from either side of a branch.
    fn pure_body(&mut self, ty: &Node) -> Node {
        if self.chance(60) {
            return node!(Pure, self.atom(ty));
        }
        let condition = self.atom(&node!(Bool, node!(Adv)));
        node!(If, condition, self.body(ty, 0), self.body(ty, 0))
    }

    /// Binds a variable for each field, with its own type if `is_typed` and else as read from `source`.
    pub(super) fn bind_fields(
        &mut self,
        fields: &Node,
        source: &Node,
        is_typed: bool,
    ) -> Vec<Node> {
        let mut fields = fields.clone();
        let mut binders = Vec::new();
        for position in 0..fields.parts.len() {
            let ty = self.part_type(&fields[position][1], source, is_typed);
            binders.push(self.bind_fresh(ty));
            fields = fields.substituted(fields[position].word(), &node!(Var, &binders[position]));
        }
        binders
    }

    fn part_type(&self, declared: &Node, source: &Node, is_typed: bool) -> Node {
        if is_typed || self.program().is_erased(declared) {
            return declared.clone();
        }
        self.mixture(&[source], self.program().fixed_length(declared))
    }

    /// A declared type, its declaration, and a value to take apart as one, with that value's type.
    fn subject(&mut self, form: Form, is_typed: bool) -> Option<[Node; 4]> {
        let item = self.pick(self.usable(form))?.1;
        let related = self.variable(|_, have| have.mentions(item.word()));
        let ty = match &related {
            Some(variable) if variable.ty.form == Declared && variable.ty.word() == item.word() => {
                variable.ty.clone()
            }
            _ => self.declared(&item),
        };
        let item = self.declaration_of(&ty)?;
        let (atom, source) = match (self.rng.u8(..4), related) {
            _ if is_typed => (self.atom(&ty), ty.clone()),
            _ if !self.is_bytes(&ty) => return None,
            (0 | 1, Some(variable)) => (variable.atom(), variable.ty),
            (1, _) if form == Struct => {
                // Built here, from anything of the right lengths.
                let loose =
                    |field: &Node| node!(Field, "_", self.part_type(&field[1], &public(), false));
                let fields = Node::from(Vec::from_iter(item[1].parts.iter().map(loose)));
                (
                    node!(Apply, item_of(&item[0]), self.arguments(&fields, &ty).0),
                    public(),
                )
            }
            (0 | 1, _) => (self.input(), public()),
            _ => self.computation(1),
        };
        Some([ty, item, atom, source])
    }

    fn branch(&mut self, form: Form, result: &Node, size: usize) -> Option<Node> {
        Some(match form {
            If => {
                let condition = self.atom(&node!(Bool, node!(Adv)));
                node!(
                    If,
                    condition,
                    self.body(result, size),
                    self.body(result, size / 2)
                )
            }
            Guard if result.form == Optional => node!(
                Guard,
                self.atom(&node!(Bool, node!(Adv))),
                self.body(result, size)
            ),
            Parse | Open => {
                let [ty, item, atom, source] = self.subject(Struct, form == Open)?;
                let mut parts = self.scoped(|this| {
                    let binders = this.bind_fields(&item[1], &source, form == Open);
                    vec![atom, ty[0].clone(), binders.into(), this.body(result, size)]
                });
                parts.extend((form == Parse).then(|| self.body(result, 0)));
                Node::new(form, parts)
            }
            Case if let Some(option) =
                self.variable(|this, ty| this.program().bare(ty).form == Optional) =>
            {
                let payload = self.program().bare(&option.ty)[0].clone();
                let some = self.scoped(|this| {
                    node!(
                        Arm,
                        "Some",
                        this.bind_fresh(payload),
                        this.body(result, size)
                    )
                });
                node!(
                    Case,
                    option.atom(),
                    vec![some, node!(BareArm, "None", self.body(result, 0))]
                )
            }
            Case | CaseAs => {
                let [ty, item, atom, source] = self.subject(Enum, form == Case)?;
                let arm = |variant: &Node| {
                    self.scoped(|this| match variant.parts.get(1) {
                        Some(ty) => {
                            let binder = this.bind_fresh(this.part_type(ty, &source, form == Case));
                            node!(Arm, &variant[0], binder, this.body(result, size / 2))
                        }
                        None => node!(BareArm, &variant[0], this.body(result, size / 3)),
                    })
                };
                let arms = Vec::from_iter(item[1].parts.iter().map(arm));
                match form {
                    Case => node!(Case, atom, arms),
                    _ => node!(CaseAs, atom, &ty[0], arms, self.body(result, 0)),
                }
            }
            _ => return None,
        })
    }

    /// Declares a struct that keeps some of the variables in scope, and gives its type and a value.
    /// The variables that their types mention become ghost fields.
    pub(super) fn capture(&mut self, is_indexed: bool) -> (Node, Node) {
        let mut fields: Vec<Node> = Vec::new();
        for variable in self.variables.clone().iter().rev() {
            let is_needed = fields
                .iter()
                .any(|field| field[1].mentions(variable.word.word()));
            let is_key = variable
                .ty
                .any(&|part| matches!(part.form, Derived | Expanded | NameOf));
            if is_needed {
                fields.insert(0, node!(Field, &variable.word, node!(Ghost)));
            } else if !variable.ty.mentions("j") && self.chance(if is_key { 90 } else { 25 }) {
                fields.insert(0, node!(Field, &variable.word, &variable.ty));
            }
        }
        let mut atoms = Vec::from_iter(fields.iter().map(|field| node!(Var, &field[0])));
        let mut list = Node::from(fields.clone());
        for field in &fields {
            list = reindexed(&list, field.word(), self.fresh("p").word());
        }
        if fields.is_empty() {
            list.parts.push(node!(Field, self.fresh("p"), public()));
            atoms.push(self.literal());
        }
        let head = self.head("r", is_indexed && list.mentions("i"));
        self.declarations.push(node!(Struct, &head, list));
        (
            node!(Declared, item_of(&head)),
            node!(Apply, item_of(&head), atoms),
        )
    }
}
