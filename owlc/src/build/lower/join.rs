//! Branches that meet again, so that what follows them is written once.
//!
//! Otherwise each branch is followed by its own copy of the rest, in which more is known
//! and less is copied. A routine in which that would make many copies joins everywhere.

use std::collections::{BTreeMap, BTreeSet};

use super::shape::Shape;
use super::value::{Access, Value};
use super::{Exit, Lowering, Path, Resume};
use crate::build::code::{self, Code};
use crate::build::facts::Home;
use crate::build::formats::tuple;
use crate::concrete::ir::{Block, Crypto, End, Op, Program, Statement, Type, Var};
use crate::diagnostic::Result;

/// The end of one branch of a join.
pub(super) struct Arrival<'a> {
    value: Value,
    path: Path<'a>,
}

impl<'a> Lowering<'a> {
    /// Whether to join the branches of `inner`, which the statement at `index` runs.
    pub(super) fn joins(&self, block: &Block, index: usize, inner: &Block) -> bool {
        let mut later = self
            .path
            .resumes
            .iter()
            .rev()
            .map_while(|resume| match resume {
                Resume::After { block, index, .. } => Some((*block, *index)),
                Resume::Join { .. } => None,
            });
        let is_followed = |(block, index): (&Block, usize)| {
            index + 1 < block.statements.len() || !matches!(block.end, End::Return(_))
        };
        self.is_plain(&block.statements[index])
            || (self.joins_all()
                && branches(inner)
                && (is_followed((block, index)) || later.any(is_followed)))
    }

    pub(super) fn joins_all(&self) -> bool {
        self.context.facts.joined.contains(&self.exported.name)
    }

    /// Whether copies of the rest would gain nothing over a join.
    fn is_plain(&self, statement: &Statement) -> bool {
        let ty = &self.routine().variable(statement.target).ty;
        matches!(ty, Type::Unit | Type::Bool | Type::Int | Type::Bytes(..))
            && matches!(&statement.op, Op::Block(block) if is_quiet(self.context.program, block))
    }

    /// Lowers `inner`, which `statement` runs, in `callee`'s scope if it is a call.
    /// Gives its value, unless every branch halts.
    pub(super) fn join(
        &mut self,
        statement: &'a Statement,
        inner: &'a Block,
        callee: Option<super::Scope<'a>>,
    ) -> Result<Option<Value>> {
        let (wish, is_plain) = (self.target.unwrap_or("chosen"), self.is_plain(statement));
        let outer = std::mem::take(&mut self.arrivals);
        let mut body = self.branch(|this| {
            this.path.scopes.extend(callee);
            this.path.resumes.push(Resume::Join {
                target: statement.target,
            });
            this.run(inner, 0)
        })?;
        let arrivals = std::mem::replace(&mut self.arrivals, outer);
        self.span = statement.span;
        if let ([Arrival { value, path }], Some(Code::Arrival(_))) = (&arrivals[..], body.last()) {
            // The branch to take was known.
            body.pop();
            self.code.extend(body);
            let (scopes, depth) = (std::mem::take(&mut self.path.scopes), self.path.depth);
            self.path = Path {
                scopes,
                depth,
                ..path.clone()
            };
            return Ok(Some(value.clone()));
        }
        let Some(mut shape) = self.common_shape(&arrivals)? else {
            self.code.extend(body);
            return Ok(None);
        };
        if let (
            Shape::Bytes {
                length, is_array, ..
            },
            true,
        ) = (&mut shape, is_plain)
        {
            *is_array = length.is_some();
        }

        let counters = self.uneven_counters(&arrivals);
        let mut tails = Vec::new();
        for Arrival { value, path } in &arrivals {
            tails.push(self.branch(|this| {
                this.path = path.clone();
                let value = (!shape.is_unit())
                    .then(|| this.pack(value.clone(), &shape))
                    .transpose()?;
                let counts = counters.iter().map(|counter| this.typed_count(counter));
                let results: Vec<String> = value.into_iter().chain(counts).collect();
                this.code.push(Code::Yield(tuple(&results)));
                Ok(())
            })?);
        }
        code::complete_arrivals(&mut body, &mut tails);
        self.unite_paths(&arrivals);

        let variable = (!shape.is_unit()).then(|| self.variable(wish));
        let mut names = Vec::from_iter(variable.clone());
        for counter in counters {
            let (name, increments) = (self.variable("issued"), self.path.increments[&counter]);
            self.path
                .counted
                .insert(counter, (name.clone(), increments));
            names.push(name);
        }
        let name = (!names.is_empty()).then(|| tuple(&names));
        self.code.push(Code::Join { name, body });
        self.meet(statement.target);
        Ok(Some(
            shape.read(variable.unwrap_or_default(), Access::Owned),
        ))
    }

    /// Ends a branch of the innermost join. Its last code must wait until all branches are known.
    pub(super) fn arrive(&mut self, value: Value) {
        self.code.push(Code::Arrival(self.arrivals.len()));
        self.arrivals.push(Arrival {
            value,
            path: self.path.clone(),
        });
    }

    /// Tells the verifier that paths meet after the statement that binds `target`.
    pub(super) fn meet(&mut self, target: Var) {
        self.code.push(Code::Meet(self.position(target)));
    }

    /// The statement that binds `target`, after those that it is within.
    pub(super) fn position(&self, target: Var) -> Vec<usize> {
        let outer = self.path.resumes.iter().map(|resume| match resume {
            Resume::After { block, index, .. } => block.statements[*index].target,
            Resume::Join { target } => *target,
        });
        outer.chain([target]).map(|var| var.0).collect()
    }

    fn common_shape(&self, arrivals: &[Arrival<'_>]) -> Result<Option<Shape>> {
        let mut common: Option<Shape> = None;
        for arrival in arrivals {
            let shape = self.shape_of(&arrival.value)?;
            common = match common {
                Some(common) => common.or(shape),
                None => Some(shape),
            };
            if common.is_none() {
                return self.mistyped("branches of one type");
            }
        }
        Ok(common)
    }

    /// The counters that this function keeps, and whose value depends on the branch.
    fn uneven_counters(&self, arrivals: &[Arrival<'_>]) -> Vec<String> {
        let used: BTreeSet<&String> = arrivals
            .iter()
            .flat_map(|it| it.path.increments.keys())
            .collect();
        let is_uneven = |counter: &&String| {
            let differs = |it: &Arrival<'_>| {
                it.path.increments.get(*counter) != arrivals[0].path.increments.get(*counter)
                    || it.path.counted.get(*counter) != self.path.counted.get(*counter)
            };
            self.home(counter) == Home::Local && arrivals.iter().any(differs)
        };
        used.into_iter().filter(is_uneven).cloned().collect()
    }

    /// The number of a counter that this function keeps, as an expression.
    pub(super) fn count(&self, counter: &str) -> String {
        let increments = self.path.increments.get(counter).copied().unwrap_or(0);
        match self.path.counted.get(counter) {
            None => increments.to_string(),
            Some((variable, at)) if *at == increments => variable.clone(),
            Some((variable, at)) => format!("u64::saturating_add({variable}, {})", increments - at),
        }
    }

    fn typed_count(&self, counter: &str) -> String {
        let suffix = if self.path.counted.contains_key(counter) {
            ""
        } else {
            "u64"
        };
        self.count(counter) + suffix
    }

    /// Goes on with what may have happened on any branch.
    fn unite_paths(&mut self, arrivals: &[Arrival<'_>]) {
        let mut most = BTreeMap::new();
        for Arrival { path, .. } in arrivals {
            self.path.has_input |= path.has_input;
            self.path.has_output |= path.has_output;
            for (counter, increments) in &path.increments {
                let most = most.entry(counter.clone()).or_insert(0);
                *most = increments.max(most).to_owned();
            }
        }
        self.path.increments = most;
        if arrivals.iter().any(|it| it.path.exit != self.path.exit) {
            // Whether the exit holds a plaintext must not depend on the branch.
            let exits = arrivals
                .iter()
                .map(|it| &it.path.exit)
                .chain([&self.path.exit]);
            for exit in exits {
                if let Exit::Written(site) = exit {
                    self.learned.unfused.insert(site.clone());
                }
            }
        }
    }
}

fn branches(block: &Block) -> bool {
    match &block.end {
        End::Return(_) => false,
        End::Unpack { then, .. } => branches(then),
        _ => true,
    }
}

/// Whether the block branches at once, and nothing in it can be fused or counted.
fn is_quiet(program: &Program, block: &Block) -> bool {
    let changes_path = |op: &Op| match op {
        Op::Call(name, _) => program
            .routine(name)
            .is_some_and(|callee| callee.body.is_some()),
        Op::Input | Op::Output(_) | Op::IncrementCounter(_) => true,
        _ => matches!(
            op,
            Op::Crypto(Crypto::Seal { .. } | Crypto::Open { .. } | Crypto::Function(..))
        ),
    };
    !matches!(block.end, End::Return(_) | End::Unpack { .. })
        && !block.operations().into_iter().any(changes_path)
}
