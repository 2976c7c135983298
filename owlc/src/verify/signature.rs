//! What each parameter of a generated function stands for, and the values that it is run on.

use std::collections::BTreeMap;

use super::Subject;
use super::datum::Datum;
use super::interface::{counter_field, parameter_types};
use super::names;
use super::paths::Paths;
use super::refusal::{Result, refuse};
use super::rust::{Function, Handle, Machine, Ty, Value};
use super::term::{Sort, Source, Term, Terms};
use crate::concrete::ir::{Op, Routine, Secrecy, Type};
use crate::settings::KEY_LENGTH;

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Role {
    /// One of the source's own parameters, which come first.
    Plain(Ty),
    /// Likewise: a state with one of its nonces.
    Ticket(Ty),
    /// Likewise: a state that the function may consume.
    Slot(Ty),
    Name(String, usize),
    PublicKey(String),
    Input,
    Handle(Handle),
}

impl Role {
    /// Implicit parameters come by kind, and within a kind by their names in the source.
    fn rank(&self) -> (u8, &str) {
        match self {
            Self::Name(name, _) => (0, name),
            Self::PublicKey(name) => (1, name),
            Self::Handle(Handle::Counter(name)) => (2, name),
            Self::Handle(Handle::Host) => (3, ""),
            Self::Handle(Handle::Entropy) => (4, ""),
            Self::Handle(Handle::Network) => (5, ""),
            Self::Input => (6, ""),
            Self::Handle(Handle::Output) => (7, ""),
            _ => (8, ""),
        }
    }
}

pub(super) struct Signature<'a> {
    pub routine: &'a Routine,
    /// An event, which does nothing, needs none.
    pub function: Option<&'a Function>,
    pub roles: Vec<Role>,
    pub can_halt: bool,
}

impl<'a> Signature<'a> {
    pub(super) fn read(
        subject: &Subject<'_>,
        routine: &'a Routine,
        function: Option<&'a Function>,
    ) -> Result<Self> {
        let Some(found) = function else {
            if !routine.parameters.is_empty() || routine.result != Type::Unit {
                return refuse("the crate has no function for this def");
            }
            return Ok(Self {
                routine,
                function,
                roles: Vec::new(),
                can_halt: false,
            });
        };
        let interface = &subject.interface;
        let Some((own, implicit)) = found.parameters.split_at_checked(routine.parameters.len())
        else {
            return refuse("the function has fewer parameters than the def");
        };
        let mut roles = Vec::new();
        for (owl, (name, ty)) in parameter_types(routine).zip(own) {
            let is_state =
                |ty: &Ty| matches!(ty, Ty::Own(rust) if interface.states.contains(&**rust));
            let (role, held): (fn(Ty) -> Role, _) = match ty {
                Ty::Ticket(state) if is_state(state) => (Role::Ticket, &**state),
                Ty::Mutable(slot)
                    if let Ty::Option(state) = &**slot
                        && interface.has_state(owl) =>
                {
                    (Role::Slot, &**state)
                }
                _ => (Role::Plain, ty),
            };
            let is_secret_slice =
                (ty, owl) == (&Ty::Public(None), &Type::Bytes(Secrecy::Secret, None));
            if !is_secret_slice && !interface.holds(held, owl, false) {
                return refuse(format!(
                    "the parameter `{name}` has another type than in the source"
                ));
            }
            roles.push(role(held.clone()));
        }
        for (name, ty) in implicit {
            match implicit_role(subject, name, ty) {
                Some(role) if !roles.contains(&role) => roles.push(role),
                _ => {
                    return refuse(format!(
                        "the parameter `{name}` stands for nothing, or is there twice"
                    ));
                }
            }
        }
        // A caller tells parameters of one type apart by their position alone.
        if !roles[own.len()..].iter().map(Role::rank).is_sorted() {
            return refuse("the parameters after the source's own are out of order");
        }
        let has = |role| roles.contains(&role);
        if has(Role::Handle(Handle::Network))
            && (has(Role::Input) || has(Role::Handle(Handle::Output)))
        {
            return refuse("a function with a network must use it for all its messages");
        }
        let (can_halt, result) = match &found.result {
            Ty::Result(result) => (true, &**result),
            result => (false, result),
        };
        if !interface.holds(result, &routine.result, interface.is_exit(&routine.name)) {
            return refuse("the result has another type than in the source");
        }
        interface.check_hidden(result)?;
        Ok(Self {
            routine,
            function,
            roles,
            can_halt,
        })
    }

    pub(super) fn has(&self, handle: Handle) -> bool {
        self.roles.contains(&Role::Handle(handle))
    }

    /// Any arguments for the source's own parameters.
    pub(super) fn arguments(&self, subject: &Subject<'_>, paths: &Paths<'_>) -> Result<Vec<Datum>> {
        let variables = self
            .routine
            .parameters
            .iter()
            .map(|var| self.routine.variable(*var));
        let any = |(index, variable): (usize, &crate::concrete::ir::Variable)| {
            let label = variable.name.as_deref().unwrap_or("_");
            Datum::any(
                paths,
                subject.program,
                &variable.ty,
                Source::Parameter(index),
                label,
            )
        };
        variables.enumerate().map(any).collect()
    }

    /// The Rust arguments that stand for the source's `arguments`. Fills the machine's slots and counters.
    pub(super) fn values(
        &self,
        subject: &Subject<'_>,
        arguments: &[Datum],
        machine: &mut Machine<'_>,
    ) -> Result<Vec<Value>> {
        let (paths, types) = (
            machine.paths,
            parameter_types(self.routine).collect::<Vec<_>>(),
        );
        let terms = &paths.terms;
        let mut values = Vec::new();
        for (index, role) in self.roles.iter().enumerate() {
            let own = |ty| {
                let mut embedding = Embedding::new(subject, terms, Source::Parameter(index));
                // Only `&mut` keeps other threads away.
                embedding.is_shared = !matches!(role, Role::Slot(_));
                embedding.value(&arguments[index], types[index], ty)
            };
            values.push(match role {
                Role::Plain(ty) => own(ty)?,
                Role::Ticket(ty) => Value::Ticket(Box::new(own(ty)?), ticket(terms, index)),
                Role::Slot(ty) => {
                    let is_full = paths.decide(terms.unknown(
                        Source::Caller(index),
                        "the slot is full",
                        Sort::Bool,
                    ))?;
                    machine
                        .slots
                        .insert(index, Some(own(ty)?).filter(|_| is_full));
                    machine.excuse = machine.excuse.or((!is_full).then_some("Spent"));
                    Value::Handle(Handle::Slot(index))
                }
                Role::Name(name, length) => Value::Bytes {
                    term: terms.name(name, *length),
                    secret: true,
                },
                Role::PublicKey(name) => Value::Bytes {
                    term: terms.public_key(name),
                    secret: false,
                },
                Role::Input => Value::Bytes {
                    term: terms.input(),
                    secret: false,
                },
                Role::Handle(handle) => {
                    if let Handle::Counter(name) = handle {
                        machine.counters.insert(name.clone(), terms.counter(name));
                    }
                    Value::Handle(handle.clone())
                }
            });
        }
        Ok(values)
    }
}

/// The number on the ticket that is this parameter.
pub(super) fn ticket(terms: &Terms, parameter: usize) -> Term {
    terms.unknown(Source::Caller(parameter), "ticket", Sort::Int)
}

/// Effects are known by their type, and what the caller supplies by its name.
fn implicit_role(subject: &Subject<'_>, name: &str, ty: &Ty) -> Option<Role> {
    let program = subject.program;
    let candidates: Vec<(String, Role)> = match ty {
        Ty::Public(None) => return Some(Role::Input),
        Ty::Public(Some(KEY_LENGTH)) => {
            let names = program.names.iter().map(|item| &item.name);
            names
                .map(|name| (format!("{name}_public"), Role::PublicKey(name.clone())))
                .collect()
        }
        Ty::Secret(Some(length)) => {
            let names = program.names.iter().filter(|item| item.length == *length);
            names
                .map(|item| (item.name.clone(), Role::Name(item.name.clone(), *length)))
                .collect()
        }
        Ty::Mutable(counter) if counter.is_runtime("Counter") => {
            let operations = program
                .routines
                .iter()
                .flat_map(|it| &it.body)
                .flat_map(|body| body.operations());
            let counters = operations.filter_map(|op| match op {
                Op::GetCounter(name) | Op::IncrementCounter(name) => Some(name),
                Op::Crypto(crate::concrete::ir::Crypto::Seal { counter, .. }) => Some(counter),
                _ => None,
            });
            let roles =
                counters.map(|name| (name.clone(), Role::Handle(Handle::Counter(name.clone()))));
            roles.collect::<BTreeMap<_, _>>().into_iter().collect()
        }
        Ty::Mutable(effect) => {
            return Some(Role::Handle(match &**effect {
                Ty::Public(None) => Handle::Exit,
                Ty::Own(name) if name == "Host" => Handle::Host,
                _ if effect.is_runtime("Entropy") => Handle::Entropy,
                _ if effect.is_runtime("Network") => Handle::Network,
                _ if effect.is_runtime("Output") => Handle::Output,
                _ => return None,
            }));
        }
        _ => return None,
    };
    // A name that another variable has gets a number.
    let unnumbered = name
        .rsplit_once('_')
        .filter(|(_, number)| number.parse::<usize>().is_ok());
    names::find(name, &candidates).or_else(|| names::find(unnumbered?.0, &candidates))
}

/// Turns what the caller or the host gives into the Rust value that holds it.
pub(super) struct Embedding<'a> {
    subject: &'a Subject<'a>,
    terms: &'a Terms,
    source: Source,
    /// Whether other threads may hold the value too.
    is_shared: bool,
    counters: usize,
}

impl<'a> Embedding<'a> {
    pub(super) fn new(subject: &'a Subject<'a>, terms: &'a Terms, source: Source) -> Self {
        Self {
            subject,
            terms,
            source,
            is_shared: false,
            counters: 0,
        }
    }

    pub(super) fn value(&mut self, datum: &Datum, owl: &Type, ty: &Ty) -> Result<Value> {
        let (program, interface) = (self.subject.program, &self.subject.interface);
        Ok(match (datum, owl, ty) {
            (_, _, Ty::Opaque(ty)) => Value::Opaque(Box::new(self.value(datum, owl, ty)?)),
            (Datum::Either(condition, both), ..) => {
                let both = [
                    self.value(&both[0], owl, ty)?,
                    self.value(&both[1], owl, ty)?,
                ];
                Value::Either(*condition, Box::new(both))
            }
            (Datum::Unit, ..) => Value::UNIT,
            (Datum::Leaf(term), Type::Bool, _) => Value::Bool(*term),
            (Datum::Leaf(term), Type::Int, _) => Value::Int(*term),
            (Datum::Leaf(term), Type::Bytes(secrecy, _), Ty::Public(_) | Ty::Secret(_)) => {
                Value::Bytes {
                    term: *term,
                    secret: *secrecy == Secrecy::Secret,
                }
            }
            (Datum::Variant(_, _, payload), Type::Option(owl), Ty::Option(ty)) => Value::option(
                payload
                    .as_ref()
                    .map(|payload| self.value(payload, owl, ty))
                    .transpose()?,
            ),
            (Datum::Variant(name, _, payload), Type::Enum(owner), _)
                if let Some((item, (rust, declaration))) =
                    program.enumeration(owner).zip(interface.declaration(owner))
                    && let Some((variant, (member, ty))) = item
                        .variants
                        .iter()
                        .zip(&declaration.members)
                        .find(|(it, _)| it.name == *name) =>
            {
                let parts = payload
                    .as_ref()
                    .zip(variant.payload.as_ref())
                    .zip(ty.as_ref());
                let payload = parts
                    .map(|((payload, owl), ty)| self.value(payload, owl, ty))
                    .transpose()?;
                Value::variant(&format!("own::{rust}::{member}"), payload)
            }
            (Datum::Struct(data), Type::Struct(name), _)
                if let Some((rust, declaration)) = interface.declaration(name) =>
            {
                let mut fields = BTreeMap::new();
                for ((datum, owl), (member, ty)) in data
                    .iter()
                    .zip(program.parts(owl))
                    .zip(&declaration.members)
                {
                    fields.extend(
                        ty.as_ref()
                            .map(|ty| self.value(datum, owl, ty))
                            .transpose()?
                            .map(|it| (member.clone(), it)),
                    );
                }
                if let Some(member) = counter_field(declaration) {
                    self.counters += 1;
                    let label = format!("counter #{} of {name}", self.counters);
                    let counter = match self.is_shared {
                        true => Value::SharedCounter,
                        false => Value::Counter(self.terms.unknown(self.source, &label, Sort::Int)),
                    };
                    fields.insert(member.clone(), counter);
                }
                Value::Struct(format!("own::{rust}"), fields)
            }
            _ => return refuse("a plaintext that has left by an exit cannot come back in"),
        })
    }
}
