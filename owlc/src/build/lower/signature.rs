//! The parameters of a generated function: the source's own, then the implicit ones.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::value::{Access, Origin, Place};
use super::{Lowering, Path, Supplied};
use crate::build::code::{self, Code};
use crate::build::facts::{Context, Facts, Holding, Home, collect_types};
use crate::build::formats::Formats;
use crate::build::identifiers::snake;
use crate::concrete::ir::{Block, Routine, Secrecy, Type, Var};
use crate::diagnostic::{Result, refuse};
use crate::settings::KEY_LENGTH;

/// Each is a parameter of the functions that use it: name, type, meaning.
const EFFECTS: [(&str, &str, &str); 6] = [
    ("host", "&mut dyn Host", "the routines that have no body"),
    (
        "entropy",
        "&mut dyn Entropy",
        "the source of this run's secrets",
    ),
    ("network", "&mut dyn Network", "carries the messages"),
    ("input", "&[u8]", "the message received"),
    ("output", "&mut Output<'_>", "takes the message to send"),
    (
        "exit",
        "&mut [u8]",
        "takes the plaintext that the result stands for",
    ),
];

/// A lowered routine.
pub(in crate::build) struct Function<'a> {
    pub routine: &'a Routine,
    pub text: String,
}

struct Parameter {
    name: String,
    ty: String,
    meaning: Option<String>,
}

/// Lowers an exported routine. An event, which only the proof sees, gives nothing.
pub(in crate::build) fn lower<'a>(
    context: Context<'_>,
    learned: &mut Facts,
    formats: &mut Formats,
    routine: &'a Routine,
    body: &Block,
) -> Result<Option<Function<'a>>> {
    if routine.parameters.len() > u64::BITS as usize {
        return refuse(
            routine.span,
            "this has more than 64 parameters",
            "group them in structs",
        );
    }
    let mut lowering = Lowering {
        context,
        learned,
        formats,
        exported: routine,
        parameters: Vec::new(),
        borrowed: BTreeMap::new(),
        tickets: BTreeMap::new(),
        supplied: BTreeMap::new(),
        variables: BTreeSet::new(),
        code: Vec::new(),
        path: Path {
            scopes: vec![(routine, Rc::default())],
            ..Path::default()
        },
        span: routine.span,
        target: None,
        arrivals: Vec::new(),
        copies: BTreeMap::new(),
        fused: Vec::new(),
        steps: 0,
    };
    let mut parameters = Vec::new();
    for (index, var) in routine.parameters.iter().enumerate() {
        let parameter = lowering.parameter(index, *var)?;
        lowering.parameters.push(parameter.name.clone());
        parameters.push(parameter);
    }
    lowering.run(body, 0)?;
    if code::halts_after(&lowering.code, "open_into") {
        // A halt would leave a plaintext in the exit that no result has released.
        lowering.learned.unfused.extend(lowering.fused.drain(..));
    }
    code::drop_meets_if_few(&mut lowering.code);
    let reads = code::prune(&mut lowering.code);
    for parameter in parameters
        .iter_mut()
        .filter(|parameter| !reads.contains(&parameter.name))
    {
        parameter.name.insert(0, '_');
    }
    let implicit = lowering.implicit_parameters()?.into_iter();
    parameters.extend(implicit.filter(|parameter| reads.contains(&parameter.name)));
    let is_event = parameters.is_empty() && routine.result == Type::Unit;
    Ok((!is_event).then(|| Function {
        routine,
        text: lowering.text(&parameters),
    }))
}

impl Lowering<'_> {
    fn parameter(&mut self, index: usize, var: Var) -> Result<Parameter> {
        let (context, routine) = (self.context, self.exported);
        let ty = &routine.variable(var).ty;
        if context.has_exit(ty, Holding::Plain) {
            return refuse(
                routine.span,
                format!(
                    "`{}` takes a struct with a field that is an exit",
                    routine.name
                ),
                "a plaintext that has left cannot be read back: give the exit a struct of its own",
            );
        }
        collect_types(context.program, ty, &mut self.learned.accepted);
        let variable = self.variable(&self.name_of(var, "argument"));
        let owned = context.owned(ty, Holding::Plain);
        let mut parameter = Parameter {
            name: variable.clone(),
            ty: format!("&{owned}"),
            meaning: None,
        };
        let mut access = Access::Reference;
        let mut homes = context.facts.homes.iter();
        if homes.any(|((name, _), home)| *name == routine.name && *home == Home::Carried(index)) {
            let (ticket, number) = (self.variable("ticket"), self.variable("number"));
            let pattern = format!("({variable}, {number})");
            self.code.push(Code::Let {
                pattern,
                value: format!("{ticket}.redeem()"),
            });
            self.tickets.insert(index, number);
            let meaning = Some(format!("`{variable}` and one of its nonces"));
            parameter = Parameter {
                name: ticket,
                ty: format!("Ticket<'_, {owned}>"),
                meaning,
            };
        } else if context
            .facts
            .consumed
            .contains(&(routine.name.clone(), index))
        {
            let slot = self.variable(&format!("{variable}_slot"));
            let value = format!("{slot}.as_ref().ok_or(Fault::Spent)?");
            self.code.push(Code::Let {
                pattern: variable.clone(),
                value,
            });
            self.borrowed.insert(index, variable.clone());
            let meaning = Some("emptied when the result holds its successor".to_owned());
            parameter = Parameter {
                name: slot,
                ty: format!("&mut Option<{owned}>"),
                meaning,
            };
        } else {
            (parameter.ty, access) = match ty {
                Type::Unit | Type::Bool | Type::Int => (owned, Access::Owned),
                Type::Bytes(_, None) => ("&[u8]".to_owned(), access),
                Type::Option(payload) => {
                    let borrowed = match **payload {
                        Type::Bytes(Secrecy::Public, None) => "[u8]".to_owned(),
                        _ => context.owned(payload, Holding::Plain),
                    };
                    (format!("Option<&{borrowed}>"), Access::OptionOfReference)
                }
                _ => (parameter.ty, access),
            };
            if *ty == Type::Bytes(Secrecy::Secret, None) {
                let value = format!("rt::classify({variable})");
                self.code.push(Code::Let {
                    pattern: variable.clone(),
                    value,
                });
            }
        }
        let (holding, origin) = (Holding::Plain, Origin::parameter(index));
        self.set(
            var,
            Place {
                expression: variable,
                access,
                ty: ty.clone(),
                holding,
                origin,
            }
            .read(),
        );
        Ok(parameter)
    }

    fn implicit_parameters(&self) -> Result<Vec<Parameter>> {
        let mut parameters = Vec::new();
        for (what, name) in &self.supplied {
            let (ty, meaning) = match what {
                Supplied::Name(name) => (
                    format!("&Secret<{}>", self.name_length(name)?),
                    format!("the name `{name}`"),
                ),
                Supplied::PublicKey(name) => (
                    format!("&[u8; {KEY_LENGTH}]"),
                    format!("the public key of `{name}`"),
                ),
                Supplied::Counter(name) => (
                    "&mut Counter".to_owned(),
                    format!("the counter `{name}`, which must live as long as its key"),
                ),
            };
            parameters.push(Parameter {
                name: name.clone(),
                ty,
                meaning: Some(meaning),
            });
        }
        parameters.extend(EFFECTS.map(|(name, ty, meaning)| Parameter {
            name: name.to_owned(),
            ty: ty.to_owned(),
            meaning: Some(meaning.to_owned()),
        }));
        Ok(parameters)
    }

    fn text(&self, parameters: &[Parameter]) -> String {
        let routine = self.exported;
        let fallible = self.code.iter().any(Code::halts);
        let result = self
            .context
            .owned(&routine.result, self.context.result_holding(routine));
        let result = match (fallible, &routine.result) {
            (true, _) => format!(" -> Result<{result}, Fault>"),
            (false, Type::Unit) => String::new(),
            (false, _) => format!(" -> {result}"),
        };
        let meanings = parameters
            .iter()
            .filter_map(|Parameter { name, meaning, .. }| {
                Some(format!("/// - `{name}`: {}\n", meaning.as_ref()?))
            });
        let meanings: String = meanings.collect();
        let declared = parameters
            .iter()
            .map(|Parameter { name, ty, .. }| format!("{name}: {ty}"));
        format!(
            "/// The routine `{}` of `{}`.\n{}{meanings}pub fn {}({}){result} {{\n{}}}\n\n",
            routine.name,
            routine.locality,
            if meanings.is_empty() { "" } else { "///\n" },
            snake(&routine.name),
            declared.collect::<Vec<_>>().join(", "),
            code::print(&self.code, fallible),
        )
    }
}
