//! Runs the bodies of routines. The adversary sees every output, branch and halt.

use owl_runtime::Fault;

use super::types::Typed;
use super::{Mark, Outcome, Run, Scope, Stop, Token, Value, Violation};
use crate::tree::{Form, Node};

impl<'a> Run<'a> {
    pub(super) fn call(
        &mut self,
        def: &'a Node,
        session: usize,
        arguments: Vec<Value<'a>>,
    ) -> Outcome<Typed<'a>> {
        if arguments.len() != def[1].parts.len() {
            return Err(Stop::Stuck);
        }
        let mut scope = if def[0].form == Form::At {
            Scope::at(session)
        } else {
            Scope::default()
        };
        for (parameter, value) in def[1].parts.iter().zip(&arguments) {
            scope = scope.with(
                parameter.word(),
                self.claim(value.clone(), &parameter[1], &scope)?.value,
            );
        }
        let precondition = self.prop(&def[2], &scope)?;
        self.require(precondition, Violation::Refinement)?;
        self.events.push(((def.word(), session), arguments));
        let result = self.expr(&def[4], &scope)?;
        self.claim(result, &def[3], &scope)
    }

    fn branch(&mut self, taken: usize) {
        self.show(vec![Token::Mark(Mark::Number(taken))]);
    }

    fn expr(&mut self, expr: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        if self
            .setting
            .watched
            .is_some_and(|watched| std::ptr::eq(watched, expr))
        {
            self.facts = Some(self.true_facts(scope)?);
        }
        let bound = match expr.form {
            Form::Let => self.expr(&expr[1], scope)?,
            Form::LetTyped => {
                let value = match expr[2].form {
                    Form::Pure => self.argument(&expr[2][0], &expr[1], scope)?,
                    _ => self.expr(&expr[2], scope)?,
                };
                self.claim(value, &expr[1], scope)?.value
            }
            Form::LetGhost => self.ghost(&expr[1], scope)?,
            Form::Input if !self.in_proof => Value::Bytes(self.input()?),
            _ => return self.operation(expr, scope),
        };
        self.expr(&expr[expr.parts.len() - 1], &scope.with(expr.word(), bound))
    }

    fn operation(&mut self, expr: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        match expr.form {
            Form::Pure => return self.atom(&expr[0], scope),
            Form::If | Form::Guard => {
                let truth = self.condition(&expr[0], scope)?;
                self.branch(usize::from(truth));
                return match expr.parts.get(if truth { 1 } else { 2 }) {
                    Some(body) => self.expr(body, scope),
                    None => Ok(Value::optional(None)),
                };
            }
            Form::Parse | Form::Open => return self.parse(expr, scope),
            Form::Case | Form::CaseAs => return self.case(expr, scope),
            Form::Pack => {
                let Value::Index(session) = *scope.get(expr.word())? else {
                    return Err(Stop::Stuck);
                };
                return Ok(Value::Packed(
                    session,
                    Box::new(self.expr(&expr[1], scope)?),
                ));
            }
            Form::Unpack => {
                let Value::Packed(session, inner) = self.atom(&expr[2], scope)? else {
                    return Err(Stop::Stuck);
                };
                let scope = scope.with(expr.word(), Value::Index(session));
                return self.expr(&expr[3], &scope.with(expr[1].word(), *inner));
            }
            Form::Assert => {
                let truth = self.prop(&expr[0], scope)?;
                self.require(truth, Violation::Assertion)?;
            }
            Form::Proof => drop(self.ghostly(|run| run.expr(&expr[0], scope))?),
            Form::Kdf | Form::Expand => {
                let parts = &expr.parts[if expr.form == Form::Kdf { 2 } else { 1 }..];
                let (bytes, is_secret) = self.derive(&parts[0], &parts[1], &parts[2..], scope)?;
                self.open_keys
                    .extend((!is_secret && !self.in_proof).then(|| bytes.clone()));
                return Ok(Value::Bytes(bytes));
            }
            // All the rest have effects, which a proof cannot have.
            _ if self.in_proof => return Err(Stop::Stuck),
            Form::Call => {
                let def = self.program.find(Form::Def, expr).ok_or(Stop::Stuck)?;
                let arguments = expr[1].parts.iter().zip(&def[1].parts);
                let arguments =
                    arguments.map(|(atom, parameter)| self.argument(atom, &parameter[1], scope));
                let arguments = arguments.collect::<Outcome<_>>()?;
                return Ok(self.call(def, scope.session(&expr[0])?, arguments)?.value);
            }
            Form::Output => {
                let value = self.atom(&expr[0], scope)?;
                self.show(value.tokens(self.program).ok_or(Stop::Stuck)?);
                let message = value.wire(self.program).unwrap_or_default();
                self.knowledge.push(message.clone());
                self.step.outputs.push(message);
            }
            Form::GetCounter => {
                return Ok(Value::Bytes(
                    self.count(&expr[0], scope, 0)?.to_le_bytes().to_vec(),
                ));
            }
            Form::IncCounter => drop(self.count(&expr[0], scope, 1)?),
            _ => return self.cryptography(expr, scope),
        }
        Ok(Value::Unit)
    }

    /// The value of a counter, which then goes up by `step`.
    pub(super) fn count(
        &mut self,
        counter: &'a Node,
        scope: &Scope<'a>,
        step: u64,
    ) -> Outcome<u64> {
        let value = self
            .counters
            .entry((counter.word(), scope.session(counter)?))
            .or_default();
        self.step.counters.entry(counter.word()).or_insert(*value);
        *value += step;
        Ok(*value - step)
    }

    fn otherwise(&mut self, body: Option<&'a Node>, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        self.branch(usize::MAX);
        self.expr(body.ok_or(Stop::Halt(Fault::Malformed))?, scope)
    }

    fn parse(&mut self, expr: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        let item = self
            .program
            .find(Form::Struct, &expr[1])
            .ok_or(Stop::Stuck)?;
        let Some(Value::Struct(_, fields)) =
            self.atom(&expr[0], scope)?.read_as(item, self.program)?
        else {
            return self.otherwise(expr.parts.get(4), scope);
        };
        self.branch(0);
        let fields = expr[2].parts.iter().zip(fields);
        let scope = fields.fold(scope.clone(), |scope, (binder, field)| {
            scope.with(binder.word(), field)
        });
        self.expr(&expr[3], &scope)
    }

    fn case(&mut self, expr: &'a Node, scope: &Scope<'a>) -> Outcome<Value<'a>> {
        let arms = &expr[if expr.form == Form::Case { 1 } else { 2 }];
        let (variant, payload) = match (self.atom(&expr[0], scope)?, self.program.variant(arms)) {
            (Value::Optional(Some(payload)), None) => ("Some", *payload),
            (Value::Optional(None), None) => ("None", Value::Unit),
            (value, Some((item, _))) => match value.read_as(item, self.program)? {
                Some(Value::Variant(_, position, payload)) => (item[1][position].word(), *payload),
                _ => return self.otherwise(expr.parts.get(3), scope),
            },
            _ => return Err(Stop::Stuck),
        };
        let taken = arms
            .parts
            .iter()
            .position(|arm| arm.word() == variant)
            .ok_or(Stop::Stuck)?;
        self.branch(taken);
        match &arms[taken].parts[1..] {
            [binder, body] => self.expr(body, &scope.with(binder.word(), payload)),
            rest => self.expr(&rest[0], scope),
        }
    }
}
