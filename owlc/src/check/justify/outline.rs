//! The effects and branches of a checked routine, in order and with their values.
//!
//! This is all that the typing rules have permitted. It is read from the source
//! alone, and written in the words of the specification.

use std::collections::VecDeque;

use super::visits::{Point, Visits};
use crate::check::atoms::{Mode, Site};
use crate::check::labels::Label;
use crate::check::meaning::Meaning;
use crate::check::terms::{Sort, Term};
use crate::check::values::{Scope, Value};
use crate::diagnostic::{Result, Span};
use crate::resolve::TypeItem;
use crate::settings::Mac;
use crate::spec::{Function, Scheme};
use crate::syntax::ast::{self, Atom, Expr, ExprKind, Ident, Operation};

/// Code that runs from top to bottom, and then gives `value`.
pub(super) struct Outline<'a> {
    pub steps: VecDeque<Step<'a>>,
    pub value: Value<'a>,
    pub end: Point,
}

pub(super) struct Step<'a> {
    pub action: Action<'a>,
    pub operands: Vec<Value<'a>>,
    pub result: Value<'a>,
    /// What is known just before it.
    pub point: Point,
    pub span: Span,
    /// Of a branch.
    pub ways: Vec<Way<'a>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Action<'a> {
    Input,
    Output,
    Call(&'a str),
    Counter(&'a str),
    Increment(&'a str),
    Nonce(&'a str),
    /// The random bytes of an encryption.
    Coins(usize),
    Apply(Function),
    If,
    Case,
    Parse(&'a str),
}

/// The name of the way that malformed bytes take. No variant can have it.
pub(super) const OTHERWISE: &str = "otherwise";

/// One way through a branch.
pub(super) struct Way<'a> {
    /// `true`, `false`, a variant, a struct or [`OTHERWISE`].
    pub name: &'a str,
    /// The payload, or the fields that are not ghost.
    pub bound: Vec<Value<'a>>,
    pub outline: Outline<'a>,
}

/// A routine or a counter, at these indices.
pub(super) struct Mention<'a> {
    pub name: &'a Ident,
    pub indices: Vec<Term>,
}

pub(super) struct Reader<'a, 'r> {
    pub meaning: Meaning<'a>,
    pub visits: &'r Visits<'a>,
    pub site: &'r Site<'a>,
    /// The result of each `kdf` and each annotated `let`. They are pure, so they are not steps.
    pub known: Vec<(Point, Value<'a>)>,
    pub calls: Vec<Mention<'a>>,
    pub counters: Vec<Mention<'a>>,
}

impl<'a> Reader<'a, '_> {
    pub fn outline(&mut self, expr: &'a Expr) -> Result<Outline<'a>> {
        let mut steps = VecDeque::new();
        self.read(expr, &mut steps)?;
        let visit = self.visits.of(expr);
        Ok(Outline {
            steps,
            value: visit.value.clone(),
            end: visit.after,
        })
    }

    fn read(&mut self, expr: &'a Expr, steps: &mut VecDeque<Step<'a>>) -> Result<()> {
        let (meaning, terms, visits) = (self.meaning, self.meaning.terms, self.visits);
        let visit = visits.of(expr);
        let scope = &visit.scope;
        let step = |action, operands, ways| Step {
            action,
            operands,
            result: visit.value.clone(),
            point: visit.before,
            span: expr.span,
            ways,
        };
        let last = match &*expr.kind {
            ExprKind::Block { proof: true, .. }
            | ExprKind::Forall { .. }
            | ExprKind::Lemma(..)
            | ExprKind::Assert(_)
            | ExprKind::Assume(_)
            | ExprKind::Admit
            | ExprKind::Debug => return Ok(()),
            ExprKind::Block { body, .. }
            | ExprKind::Pack(_, body)
            | ExprKind::Split { body, .. }
            | ExprKind::FalseElim { body, .. }
            | ExprKind::OpenType(_, body)
            | ExprKind::LetGhost { body, .. }
            | ExprKind::Choose { body, .. } => return self.read(body, steps),
            ExprKind::Atom(atom) => {
                // This notes the names that it fetches. It fails only where the atom is ghost.
                let _ = self.atom(atom, scope);
                return Ok(());
            }
            ExprKind::Unpack { value, body, .. } => {
                self.atom(value, scope)?;
                return self.read(body, steps);
            }
            ExprKind::Let {
                binder,
                ty,
                value,
                body,
            } => {
                let is_ghost = ty.as_ref().is_some_and(|ty| meaning.is_ghost(ty));
                if !(is_ghost && matches!(*value.kind, ExprKind::Atom(_))) {
                    self.read(value, steps)?;
                }
                if ty.is_some() && !is_ghost {
                    let after = visits.of(body);
                    self.known.push((after.before, after.scope.value(binder)));
                }
                return self.read(body, steps);
            }
            ExprKind::Input { binder, body, .. } => {
                steps.push_back(Step {
                    result: visits.of(body).scope.value(binder),
                    ..step(Action::Input, Vec::new(), Vec::new())
                });
                return self.read(body, steps);
            }
            ExprKind::Output(message, _) => {
                step(Action::Output, vec![self.atom(message, scope)?], Vec::new())
            }
            ExprKind::Call(callee, arguments) => {
                let def = meaning.items.defs[callee.name.text.as_str()];
                let types = def.parameters.iter().map(|parameter| &parameter.ty);
                let mut values = meaning.arguments(types, arguments, scope, self.mode())?;
                values.retain(|value| !value.is_erased());
                self.calls.push(mention(callee, scope));
                step(Action::Call(&callee.name.text), values, Vec::new())
            }
            ExprKind::GetCounter(used) => {
                self.counters.push(mention(used, scope));
                step(Action::Counter(&used.name.text), Vec::new(), Vec::new())
            }
            ExprKind::IncrementCounter(used) => {
                self.counters.push(mention(used, scope));
                step(Action::Increment(&used.name.text), Vec::new(), Vec::new())
            }
            ExprKind::Crypto(operation, arguments) => {
                return self.operation(expr, operation, arguments, steps);
            }
            ExprKind::If(condition, then, otherwise) => {
                let ways = vec![
                    self.way("true", then, [])?,
                    self.way("false", otherwise, [])?,
                ];
                step(Action::If, vec![self.atom(condition, scope)?], ways)
            }
            ExprKind::Guard(condition, then) => {
                let none = Way::giving("false", terms.option(None), visit.before);
                let ways = vec![self.way("true", then, [])?, none];
                step(Action::If, vec![self.atom(condition, scope)?], ways)
            }
            ExprKind::Case {
                scrutinee,
                arms,
                validation,
            } => {
                self.read(scrutinee, steps)?;
                let mut ways = Vec::new();
                for arm in arms {
                    ways.push(self.way(
                        &arm.variant.text,
                        &arm.body,
                        arm.binder.iter().map(Some),
                    )?);
                }
                if let Some((_, otherwise)) = validation {
                    ways.push(self.way(OTHERWISE, otherwise, [])?);
                }
                let scrutinee = visits.of(scrutinee);
                Step {
                    point: scrutinee.after,
                    ..step(Action::Case, vec![scrutinee.value.clone()], ways)
                }
            }
            ExprKind::Parse {
                value,
                ty,
                binders,
                body,
                otherwise,
            } => {
                let Some(TypeItem::Struct(structure)) = meaning.items.type_item(ty) else {
                    unreachable!("resolution lets only a struct be parsed");
                };
                let is_visible = |at: usize| {
                    let mut later = binders[at + 1..].iter();
                    later.all(|other| other.text != binders[at].text)
                };
                let fields = (0..binders.len())
                    .filter(|&at| !meaning.is_ghost(&structure.fields[at].ty))
                    .map(|at| is_visible(at).then_some(&binders[at]));
                let name = structure.name.text.as_str();
                let mut ways = vec![self.way(name, body, fields)?];
                if let Some(otherwise) = otherwise {
                    ways.push(self.way(OTHERWISE, otherwise, [])?);
                }
                step(Action::Parse(name), vec![self.atom(value, scope)?], ways)
            }
        };
        steps.push_back(last);
        Ok(())
    }

    /// A binder is `None` if a later one hides it.
    fn way(
        &mut self,
        name: &'a str,
        body: &'a Expr,
        binders: impl IntoIterator<Item = Option<&'a Ident>>,
    ) -> Result<Way<'a>> {
        let scope = &self.visits.of(body).scope;
        let value = |binder: Option<&Ident>| match binder {
            Some(binder) => scope.value(binder),
            None => self.meaning.unusable(),
        };
        Ok(Way {
            name,
            bound: binders.into_iter().map(value).collect(),
            outline: self.outline(body)?,
        })
    }

    fn operation(
        &mut self,
        expr: &'a Expr,
        operation: &'a Operation,
        arguments: &'a [Atom],
        steps: &mut VecDeque<Step<'a>>,
    ) -> Result<()> {
        let (meaning, terms, visit) = (self.meaning, self.meaning.terms, self.visits.of(expr));
        let mut operands = Vec::new();
        for argument in arguments {
            operands.push(self.atom(argument, &visit.scope)?);
        }
        let mut push = |action, operands: &[Value<'a>], result: &Value<'a>, ways| {
            steps.push_back(Step {
                action,
                operands: operands.to_vec(),
                result: result.clone(),
                point: visit.before,
                span: expr.span,
                ways,
            });
        };
        let algorithms = &meaning.formats.settings.algorithms;
        let mac_hash = (algorithms.mac == Mac::Hmac128).then_some(algorithms.hash);
        let cipher = algorithms.cipher;
        let scheme = match operation {
            Operation::PkEncrypt | Operation::PkDecrypt => Scheme::PublicKey,
            _ => Scheme::SharedKey,
        };
        // With a check comes the message that it gives if it holds.
        let (function, message) = match operation {
            Operation::Kdf { .. } => {
                self.known.push((visit.after, visit.value.clone()));
                return Ok(());
            }
            Operation::AeadEncrypt(counter, pattern) => {
                let mut nonce = terms.public(terms.fresh("count", Sort::Bytes));
                let action = Action::Nonce(&counter.name.text);
                push(action, &operands[..1], &nonce, Vec::new());
                self.counters.push(mention(counter, &visit.scope));
                if let Some(pattern) = pattern {
                    let scope = visit.scope.with(&pattern.counter, nonce);
                    nonce = self.atom(&pattern.nonce, &scope)?;
                }
                operands.insert(1, nonce);
                (Function::Seal(cipher), None)
            }
            Operation::Encrypt | Operation::PkEncrypt => {
                let coins = meaning.unusable();
                push(Action::Coins(scheme.coins()), &[], &coins, Vec::new());
                operands.push(coins);
                (Function::Encrypt(scheme), None)
            }
            Operation::AeadDecrypt => {
                operands[1..].rotate_right(1);
                let plaintext = meaning.plaintext(Function::Opened(cipher), &operands);
                (Function::Opens(cipher), Some(plaintext))
            }
            Operation::Decrypt | Operation::PkDecrypt => {
                let plaintext = meaning.plaintext(Function::Decrypted(scheme), &operands);
                (Function::Decrypts(scheme), Some(plaintext))
            }
            Operation::Mac => (Function::Mac(algorithms.mac, mac_hash), None),
            Operation::MacVerify => (
                Function::MacHolds(algorithms.mac, mac_hash),
                Some(operands[1].clone()),
            ),
            Operation::Sign => (Function::Sign, None),
            Operation::Verify => (Function::SignatureHolds, Some(operands[1].clone())),
        };
        let Some(message) = message else {
            push(Action::Apply(function), &operands, &visit.value, Vec::new());
            return Ok(());
        };
        // The rule of each check makes its outcome public.
        let holds = terms.public(terms.fresh("holds", Sort::Bytes));
        push(Action::Apply(function), &operands, &holds, Vec::new());
        let ways = Way::of_check(meaning, message, visit.before);
        push(Action::If, &[holds], &visit.value, ways);
        Ok(())
    }

    fn mode(&self) -> Mode<'_> {
        Mode::Code(self.site)
    }

    fn atom(&self, atom: &'a Atom, scope: &Scope<'a>) -> Result<Value<'a>> {
        self.meaning.atom(atom, scope, self.mode())
    }
}

fn mention<'a>(used: &'a ast::Indexed, scope: &Scope<'a>) -> Mention<'a> {
    Mention {
        name: &used.name,
        indices: scope.indices(used.indices.iter()),
    }
}

impl<'a> Way<'a> {
    /// A way without steps.
    pub fn giving(name: &'a str, value: Value<'a>, end: Point) -> Self {
        Self {
            name,
            bound: Vec::new(),
            outline: Outline {
                steps: VecDeque::new(),
                value,
                end,
            },
        }
    }

    /// `Some(message)` if a check holds, and `None` if not.
    pub fn of_check(meaning: Meaning<'a>, message: Value<'a>, point: Point) -> Vec<Self> {
        vec![
            Self::giving("true", meaning.terms.option(Some(message)), point),
            Self::giving("false", meaning.terms.option(None), point),
        ]
    }
}

impl<'a> Meaning<'a> {
    /// A value that equals no other and flows nowhere.
    pub(super) fn unusable(self) -> Value<'a> {
        let term = self.terms.fresh("unknown", Sort::Bytes);
        self.terms.data(term, Label::ghost())
    }

    /// What a decryption gives before its tag is known to hold. It flows nowhere.
    pub(super) fn plaintext(self, function: Function, operands: &[Value<'a>]) -> Value<'a> {
        self.terms
            .data(self.primitive(function, operands), Label::ghost())
    }

    /// `function` of `operands`, of which the solver knows nothing more.
    pub(super) fn primitive(self, function: Function, operands: &[Value<'a>]) -> Term {
        let operands = operands.iter().map(|operand| operand.term).collect();
        let name = format!("{function:?}");
        self.terms
            .declared("primitive", &name, operands, Sort::Bytes)
    }
}
