//! Blocks, calls and branches.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::value::Value;
use super::{Lowering, Resume, Scope};
use crate::build::code::Code;
use crate::concrete::ir::{Arm, Block, End, Op, Statement};
use crate::diagnostic::{Result, refuse};

/// Bounds on the code of one routine, with its calls inlined.
const MOST_STEPS: usize = 50_000;
const MOST_DEPTH: usize = 150;
/// A routine that would have more copies of some code joins all its branches instead.
const MOST_COPIES: usize = 16;

impl<'a> Lowering<'a> {
    /// Lowers from a statement to the end of every path that passes it.
    pub(super) fn run(&mut self, mut block: &'a Block, mut index: usize) -> Result<()> {
        loop {
            self.steps += 1;
            if self.steps > MOST_STEPS {
                return self.too_large(&format!("{MOST_STEPS} steps"));
            }
            if self.path.depth.max(self.path.scopes.len()) > MOST_DEPTH {
                return self
                    .too_large(&format!("{MOST_DEPTH} branches or calls within each other"));
            }
            if let Some(statement) = block.statements.get(index) {
                let variable = self.routine().variable(statement.target);
                self.span = statement.span;
                self.target = variable.name.as_deref().filter(|name| *name != "_");
                let value = match self.inner(statement)? {
                    None => self.simple(statement)?,
                    Some((inner, callee)) if self.joins(block, index, inner) => {
                        match self.join(statement, inner, callee)? {
                            Some(value) => value,
                            None => return Ok(()),
                        }
                    }
                    Some((inner, callee)) => {
                        let leaves_call = callee.is_some();
                        self.path.scopes.extend(callee);
                        self.path.resumes.push(Resume::After {
                            block,
                            index,
                            leaves_call,
                        });
                        (block, index) = (inner, 0);
                        continue;
                    }
                };
                self.set(statement.target, value);
                index += 1;
                continue;
            }
            self.span = block.span;
            self.target = None;
            let End::Return(var) = block.end else {
                match self.end(&block.end)? {
                    Some(known) => (block, index) = (known, 0),
                    None => return Ok(()),
                }
                continue;
            };
            let value = self.get(var)?;
            match self.path.resumes.pop() {
                None => return self.finish(value),
                Some(Resume::Join { .. }) => {
                    self.arrive(value);
                    return Ok(());
                }
                Some(Resume::After {
                    block: outer,
                    index: at,
                    leaves_call,
                }) => {
                    if leaves_call {
                        self.path.scopes.pop();
                    }
                    let target = outer.statements[at].target;
                    let copies = self.copies.entry(self.position(target)).or_default();
                    *copies += 1;
                    if *copies > MOST_COPIES && !self.joins_all() {
                        return self.too_large(&format!("{MOST_COPIES} copies of some code"));
                    }
                    self.set(target, value);
                    (block, index) = (outer, at + 1);
                }
            }
        }
    }

    /// The next pass joins all branches of the routine, and that may well make it fit.
    fn too_large<T>(&mut self, limit: &str) -> Result<T> {
        let name = &self.exported.name;
        self.learned.joined.insert(name.clone());
        refuse(
            self.exported.span,
            format!("`{name}` is too large: with its calls inlined, it has more than {limit}"),
            "split it into routines that do not call each other",
        )
    }

    /// The block that a statement runs, with the callee's scope if it is a call.
    fn inner(
        &mut self,
        statement: &'a Statement,
    ) -> Result<Option<(&'a Block, Option<Scope<'a>>)>> {
        Ok(match &statement.op {
            Op::Block(block) => Some((block, None)),
            Op::Call(name, arguments)
                if let Some(callee) = self.context.program.routine(name)
                    && let Some(body) = &callee.body =>
            {
                let mut values = BTreeMap::new();
                for (parameter, argument) in callee.parameters.iter().zip(arguments) {
                    let value = self.fit(self.get(*argument)?, &callee.variable(*parameter).ty);
                    values.insert(*parameter, value);
                }
                Some((body, Some((callee, Rc::new(values.into())))))
            }
            _ => None,
        })
    }

    /// Lowers a statement that has no block. The verifier's paths may fork within it all the same.
    fn simple(&mut self, statement: &'a Statement) -> Result<Value> {
        let start = self.code.len();
        let value = self.operation(&statement.op, statement.target)?;
        if matches!(value, Value::Opened { .. } | Value::Checked { .. })
            || self.code[start..]
                .iter()
                .any(|code| matches!(code, Code::Join { .. }))
        {
            self.meet(statement.target);
        }
        Ok(value)
    }

    /// Lowers the branches of `end`, or gives the one that is known to be taken.
    fn end(&mut self, end: &'a End) -> Result<Option<&'a Block>> {
        match end {
            End::Return(_) => {}
            End::If {
                condition,
                then,
                otherwise,
            } => match self.boolean(*condition)?.as_str() {
                "true" => return Ok(Some(then)),
                "false" => return Ok(Some(otherwise)),
                condition => {
                    let code = Code::If {
                        pattern: None,
                        value: condition.to_owned(),
                        then: self.branch(|this| this.run(then, 0))?,
                        otherwise: self.branch(|this| this.run(otherwise, 0))?,
                    };
                    self.code.push(code);
                }
            },
            End::Case { value, arms } => match self.get(*value)? {
                known @ Value::Variant { .. } => return self.take_arm(known, arms).map(Some),
                unknown => {
                    let named = arms.iter().filter_map(|arm| {
                        Some((arm.variant.clone(), self.name_of(arm.payload?, "payload")))
                    });
                    self.split(unknown, &named.collect(), &mut |this, known| {
                        let body = this.take_arm(known, arms)?;
                        this.run(body, 0)
                    })?;
                }
            },
            End::Unpack {
                value,
                fields,
                then,
            } => {
                for (var, field) in fields.iter().zip(self.fields(self.get(*value)?)?) {
                    self.set(*var, field);
                }
                return Ok(Some(then));
            }
            End::Parse {
                bytes,
                format,
                fields,
                then,
                otherwise,
            } => {
                self.parse_struct(*bytes, format, fields, then, otherwise.as_deref())?;
            }
            End::ParseEnum {
                bytes,
                format,
                arms,
                otherwise,
            } => {
                let bytes = self.whole(*bytes)?;
                self.parse_enum(&bytes, format, arms, otherwise.as_deref())?;
            }
        }
        Ok(None)
    }

    fn take_arm(&mut self, known: Value, arms: &'a [Arm]) -> Result<&'a Block> {
        if let Value::Variant { name, payload, .. } = known
            && let Some(arm) = arms.iter().find(|arm| arm.variant == name)
        {
            if let Some((var, payload)) = arm.payload.zip(payload) {
                self.set(var, *payload);
            }
            return Ok(&arm.body);
        }
        self.mistyped("a value with these variants")
    }

    /// Runs `lower` on a path of its own and gives the code that it emits.
    pub(super) fn branch(
        &mut self,
        lower: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<Vec<Code>> {
        let (code, path) = (std::mem::take(&mut self.code), self.path.clone());
        self.path.depth += 1;
        lower(self)?;
        self.path = path;
        Ok(std::mem::replace(&mut self.code, code))
    }
}
