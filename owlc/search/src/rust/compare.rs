//! Turns a run of the interpreter into a script, and compares the Rust's replies with that run.

use std::collections::{BTreeMap, HashSet};

use owl_runtime::{self as rt, Secret};
use owl_search_driver::{Argument, Call, Reply};

use super::harness::Function;
use crate::finding::Kind;
use crate::interpret::{Entry, Mark, Run, Step, Token, Value, Visibility};
use crate::oracle::Place;
use crate::program::{Program, length_of};
use crate::tree::{Form, Node, node};

/// A program, and the functions of its crate.
#[derive(Clone, Copy)]
pub struct Built<'a> {
    pub program: Program<'a>,
    pub functions: &'a [Function],
    /// A type may call a public value secret, and the Rust may show that.
    pub secret_places: &'a HashSet<Place>,
}

/// What is wrong, and the evidence.
pub type Difference = (Kind, String);

fn argument(value: &Value<'_>) -> Option<Argument> {
    Some(match value {
        Value::Bytes(bytes) => Argument::Bytes(bytes.clone()),
        Value::Bool(truth) => Argument::Bool(*truth),
        Value::Unit => Argument::Unit,
        Value::Optional(None) => Argument::Optional(None),
        Value::Optional(Some(payload)) => Argument::Optional(Some(Box::new(argument(payload)?))),
        Value::Packed(_, inner) => argument(inner)?,
        _ => return None,
    })
}

impl<'a> Built<'a> {
    fn routine(self, name: &str) -> Option<(usize, &'a Node)> {
        let position = self
            .functions
            .iter()
            .position(|function| function.name == name)?;
        Some((position, self.program.find(Form::Def, &name.into())?))
    }

    /// The names that a function draws from its entropy.
    fn sampled(self, function: &Function, def: &'a Node) -> Vec<&'a Node> {
        let mut bodies = Vec::from_iter(self.program.reach(def).into_iter().map(|def| &def[4]));
        bodies.extend(
            self.program
                .all(Form::Func)
                .filter(|func| def.mentions(func.word())),
        );
        let is_sampled = |name: &&Node| {
            let is_used = bodies.iter().any(|body| body.mentions(name.word()));
            name[0].form == Form::At
                && is_used
                && function.takes("entropy")
                && !function.takes(name.word())
        };
        self.program.all(Form::Name).filter(is_sampled).collect()
    }

    pub fn entries(self) -> Vec<Entry<'a>> {
        let entry = |function: &Function| {
            let def = self.routine(&function.name)?.1;
            // A caller that supplies something of a session thereby says which session this is.
            let supplies = |name: &Node| {
                let mut parameters = function.parameters.iter();
                name[0].form == Form::At
                    && parameters.any(|own| own.trim_end_matches("_public") == name.word())
            };
            let unlabelled = def[1].rewritten(&|part| (part.form == Form::Of).then(|| node!(Adv)));
            let is_told = unlabelled.mentions("i") || self.program.all(Form::Name).any(supplies);
            Some(Entry {
                def,
                opens_session: !is_told,
            })
        };
        self.functions.iter().filter_map(entry).collect()
    }

    /// `first` is the position of this crate's functions in the batch.
    pub fn script(self, run: &Run<'a>, first: usize) -> Vec<Call> {
        let mut drawn = HashSet::new();
        let call = |step: &Step<'a>| {
            let (position, def) = self.routine(step.routine)?;
            let mut arguments = BTreeMap::new();
            for (name, value, origin) in &step.arguments {
                let given = origin.map(Argument::Earlier).or_else(|| argument(value));
                arguments.extend(given.map(|given| ((*name).to_owned(), given)));
            }
            for name in self.program.all(Form::Name) {
                let value = run.value_of(name, step.session);
                if let (Ok(key), Form::SigKey | Form::PkeKey) =
                    (value[..].try_into().map(Secret::from_bytes), name[1].form)
                {
                    let public = if name[1].form == Form::SigKey {
                        rt::verification_key(&key)
                    } else {
                        rt::dh_public(&key)
                    };
                    arguments.insert(
                        format!("{}_public", name.word()),
                        Argument::Bytes(public.to_vec()),
                    );
                }
                arguments.insert(name.word().to_owned(), Argument::Bytes(value));
            }
            for counter in self.program.all(Form::Counter) {
                let session = if counter[0].form == Form::At {
                    step.session
                } else {
                    0
                };
                arguments.insert(counter.word().to_owned(), Argument::Counter(session));
            }
            // Real entropy never repeats, so a name that is sampled again gets another value.
            let sampled = self.sampled(&self.functions[position], def).into_iter();
            let sampled =
                sampled.filter(|name| drawn.insert((name.word(), step.session, step.routine)));
            let entropy = sampled
                .map(|name| run.value_of(name, step.session))
                .chain(step.coins.clone());
            Some(Call {
                function: first + position,
                arguments,
                inputs: step.inputs.clone().into(),
                entropy: entropy.collect(),
            })
        };
        run.steps.iter().map_while(call).collect()
    }

    /// Whether owlc has a choice here that the interpreter cannot know: the order of two draws of
    /// one length, or the value of a used counter that the generated code keeps.
    fn is_open(self, step: &Step<'a>) -> bool {
        self.routine(step.routine).is_none_or(|(position, def)| {
            let function = &self.functions[position];
            let names = Vec::from_iter(
                self.sampled(function, def)
                    .into_iter()
                    .map(|name| length_of(&name[1])),
            );
            let draws =
                Vec::from_iter(names.iter().copied().chain(step.coins.iter().map(Vec::len)));
            let has_ticket = self
                .functions
                .iter()
                .any(|function| function.caller.contains("ticket("));
            names
                .iter()
                .any(|length| draws.iter().filter(|draw| *draw == length).count() > 1)
                || step
                    .counters
                    .iter()
                    .any(|(counter, value)| !function.takes(counter) && (*value > 0 || has_ticket))
        })
    }

    /// How many calls agreed, and whether the next one halted for a format that owlc chose.
    pub fn compare(self, run: &Run<'a>, replies: &[Reply]) -> Result<(usize, bool), Difference> {
        let mut seals = HashSet::new();
        let mut secret = replies
            .iter()
            .flat_map(|reply| &reply.seals)
            .filter(|[key, _]| run.is_secret_key(key));
        if let Some([_, nonce]) = secret.find(|seal| !seals.insert(*seal)) {
            return Err((
                Kind::RustRepeatsNonce,
                format!("a secret key seals twice with the nonce {nonce:?}"),
            ));
        }
        for (agreed, (step, reply)) in run.steps.iter().zip(replies).enumerate() {
            let Some(result) = reply
                .result
                .as_deref()
                .filter(|result| *result != "Err(Spent)")
            else {
                return Ok((agreed, false));
            };
            let tokens = self.tokens(result);
            let sent = |outputs: &[Vec<u8>]| {
                Vec::from_iter(
                    outputs
                        .iter()
                        .filter(|message| !message.is_empty())
                        .cloned(),
                )
            };
            let pairs = || tokens.iter().zip(&step.result);
            let agrees = match step.fault {
                Some(fault) => result == format!("Err({fault:?})"),
                None => {
                    !result.starts_with("Err(")
                        && sent(&step.outputs) == sent(&reply.outputs)
                        && tokens.len() == step.result.len()
                        && pairs().all(|(token, (expected, _))| {
                            *token == Token::Hidden || token == expected
                        })
                }
            };
            let evidence = || {
                let Step {
                    routine,
                    session,
                    inputs,
                    outputs,
                    fault,
                    result: expected,
                    ..
                } = step;
                let expected = Vec::from_iter(expected.iter().map(|(token, _)| token));
                format!(
                    "call {agreed}, of {routine} in session {session} on {inputs:?}\nRust: {result}, sending {:?}\n\
                     interpreter: {fault:?} {expected:?}, sending {outputs:?}",
                    sent(&reply.outputs)
                )
            };
            let shows_secret =
                |(at, (token, (_, visibility))): (usize, (&Token, &(Token, Visibility)))| {
                    *token != Token::Hidden
                        && *visibility != Visibility::Public
                        && self
                            .secret_places
                            .contains(&(step.routine.to_owned(), tokens.len(), at))
                };
            if agrees && pairs().enumerate().any(shows_secret) {
                return Err((Kind::RustShowsSecret, evidence()));
            }
            // A conditional type has the format of one side, and `V?` parses its operand.
            let is_format = |node: &Node| matches!(node.form, Form::Either | Form::Is);
            let has_formats = self
                .program
                .0
                .iter()
                .any(|declaration| declaration.any(&is_format));
            match result {
                _ if agrees => {}
                _ if self.is_open(step) => return Ok((agreed, false)),
                "Err(Length)" | "Err(Malformed)" if has_formats => return Ok((agreed, true)),
                _ => return Err((Kind::RustDiffers, evidence())),
            }
        }
        Ok((replies.len(), false))
    }

    /// Reads a result as `Debug` shows it.
    fn tokens(self, shown: &str) -> Vec<Token> {
        let mut words = shown
            .split(|character: char| !character.is_ascii_alphanumeric())
            .filter(|word| !word.is_empty());
        let mut tokens = Vec::new();
        while let Some(word) = words.next() {
            match word {
                "Secret" => {
                    let length = words.next().and_then(|length| length.parse().ok());
                    tokens.extend(vec![Token::Hidden; length.unwrap_or(0)]);
                }
                "Counter" => drop(words.next()),
                "Some" => tokens.push(Token::Mark(Mark::Some)),
                "None" => tokens.push(Token::Mark(Mark::None)),
                "true" | "false" => tokens.push(Token::Mark(Mark::Bool(word == "true"))),
                _ => {
                    let tag = self
                        .program
                        .variant(&word.into())
                        .map(|(_, position)| position as u8 + 1);
                    tokens.extend(tag.or(word.parse().ok()).map(Token::Byte));
                }
            }
        }
        tokens
    }
}
