//! Writes small random programs, led by types so that most are nearly well typed.
//!
//! It knows the grammar and roughly what each operation needs, and nothing of any fault of owlc.
//! Each seed favours some productions and leaves others out, so that rare combinations do occur.

mod atoms;
mod bodies;
mod declarations;
mod operations;
mod types;
mod wire;

use fastrand::Rng;

use crate::program::Program;
use crate::tree::{Form, Node, node};

/// A seed may favour recursive productions so much that only these limits end its program.
const DEEPEST: usize = 8;
const MOST_DRAWS: usize = 1000;

pub fn generate(seed: u64) -> Node {
    let mut generator = Generator {
        seed,
        rng: Rng::with_seed(seed),
        declarations: vec![node!(Locality, "a"), node!(Locality, "b")],
        variables: Vec::new(),
        indices: Vec::new(),
        prelude: Vec::new(),
        words: 0,
        is_long: seed.is_multiple_of(8),
        depth: 0,
        fuel: MOST_DRAWS,
    };
    generator.declare_all();
    generator.declarations.into()
}

#[derive(Clone)]
struct Variable {
    word: Node,
    ty: Node,
}

impl Variable {
    fn atom(&self) -> Node {
        node!(Var, &self.word)
    }
}

struct Generator {
    seed: u64,
    rng: Rng,
    declarations: Vec<Node>,
    variables: Vec<Variable>,
    /// `i` inside a declaration that has a session, and `j` where something binds it.
    indices: Vec<&'static str>,
    /// Statements that must come before the expression in hand, each lacking its last part.
    prelude: Vec<Node>,
    words: usize,
    /// Whether its first routine has many branches in sequence.
    is_long: bool,
    depth: usize,
    fuel: usize,
}

impl Generator {
    fn program(&self) -> Program<'_> {
        Program(&self.declarations)
    }

    /// A word that the program has nowhere else.
    fn fresh(&mut self, prefix: &str) -> Node {
        self.words += 1;
        Node::from(&*format!("{prefix}{}", self.words))
    }

    fn chance(&mut self, percent: u8) -> bool {
        self.rng.u8(..100) < percent
    }

    /// Whether to ignore the types for once.
    fn slips(&mut self) -> bool {
        !self.is_long && self.chance(2)
    }

    fn pick<T>(&mut self, items: Vec<T>) -> Option<T> {
        self.rng.choice(items)
    }

    /// One of the productions, by its weight and this seed's taste for it.
    fn choose(&mut self, productions: &[(Form, u32)]) -> Form {
        let weight = |&(form, weight): &(Form, u32)| {
            let taste = Rng::with_seed(self.seed.rotate_left(8) ^ form as u64).usize(..8);
            1 + weight * [0, 0, 0, 16, 16, 16, 64, 160][taste]
        };
        let mut left = self.rng.u32(..productions.iter().map(weight).sum::<u32>());
        let mut is_reached = |production: &&(Form, u32)| match left.checked_sub(weight(production))
        {
            Some(rest) => {
                left = rest;
                false
            }
            None => true,
        };
        productions
            .iter()
            .find(&mut is_reached)
            .unwrap_or(&productions[0])
            .0
    }

    /// Draws productions until one applies.
    fn produce<T>(
        &mut self,
        productions: &[(Form, u32)],
        mut build: impl FnMut(&mut Self, Form) -> Option<T>,
    ) -> Option<T> {
        if self.depth == DEEPEST {
            return None;
        }
        self.depth += 1;
        let built = (0..8).find_map(|_| {
            self.fuel = self.fuel.checked_sub(1)?;
            let form = self.choose(productions);
            build(self, form)
        });
        self.depth -= 1;
        built
    }

    fn bind(&mut self, word: &Node, ty: Node) {
        self.variables.push(Variable {
            word: word.clone(),
            ty,
        });
    }

    fn bind_fresh(&mut self, ty: Node) -> Node {
        let word = self.fresh("x");
        self.bind(&word, ty);
        word
    }

    /// Forgets afterwards what `build` has bound.
    fn scoped<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let outer = (self.variables.len(), self.indices.len());
        let built = build(self);
        self.variables.truncate(outer.0);
        self.indices.truncate(outer.1);
        built
    }

    /// Each declaration of this form that can be named here: how, and the declaration at that index.
    fn usable(&self, form: Form) -> Vec<(Node, Node)> {
        let mut usable = Vec::new();
        for declaration in self.program().all(form) {
            if declaration[0].form != Form::At {
                usable.push((node!(Plain, declaration.word()), declaration.clone()));
                continue;
            }
            for index in &self.indices {
                let instance = reindexed(declaration, "i", index);
                usable.push((instance[0].clone(), instance));
            }
        }
        usable
    }

    /// One of the names whose name type passes `test`.
    fn name_where(&mut self, test: impl Fn(Form) -> bool) -> Option<Node> {
        let names = self
            .usable(Form::Name)
            .into_iter()
            .filter(|(_, name)| test(name[1].form));
        self.pick(names.map(|(name, _)| name).collect())
    }

    fn name(&mut self) -> Option<Node> {
        self.name_where(|_| true)
    }
}

fn reindexed(node: &Node, from: &str, to: &str) -> Node {
    node.rewritten(&|part| (part.form == Form::Word && part.word() == from).then(|| to.into()))
}

/// How a constructor refers to the struct or enum that is declared as `head`.
fn item_of(head: &Node) -> Node {
    Node::new(
        if head.form == Form::At {
            Form::ItemAt
        } else {
            Form::Item
        },
        head.parts.clone(),
    )
}

fn public() -> Node {
    node!(Data, node!(Adv))
}

fn sized(length: usize) -> Node {
    node!(Sized, node!(Adv), length)
}
