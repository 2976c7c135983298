//! Calls generated Rust as owl-search's scripts say, and records what it does.
//!
//! The search links each batch of generated crates against this one. They find [`watched`] in the
//! place of their runtime, which is how their real keys and nonces are seen.

pub mod watched;

use std::any::Any;
use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::rc::Rc;

use owl_runtime::{Counted, Counter, Entropy, Network, Secret, SecretVec, Ticket, Tickets};
use serde::{Deserialize, Serialize};

/// The value of one parameter.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Argument {
    /// Of any secrecy.
    Bytes(Vec<u8>),
    /// A boolean.
    Bool(bool),
    /// `()`.
    Unit,
    /// An option.
    Optional(Option<Box<Argument>>),
    /// What the call at this position in the script returned.
    Earlier(usize),
    /// The instance of a counter in this session.
    Counter(usize),
}

/// One line of a script.
#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    /// A position in the batch's table of functions.
    pub function: usize,
    /// By the name in the Owl source.
    pub arguments: BTreeMap<String, Argument>,
    /// The messages that it receives.
    pub inputs: VecDeque<Vec<u8>>,
    /// Each draw takes the first of these that has its length.
    pub entropy: Vec<Vec<u8>>,
}

/// What a call did.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reply {
    /// As `Debug` shows it. `None` if the arguments did not have the function's types.
    pub result: Option<String>,
    /// The messages that it sent.
    pub outputs: Vec<Vec<u8>>,
    /// The key and nonce of each stateful encryption.
    pub seals: Vec<[Vec<u8>; 2]>,
}

/// A type that an [`Argument`] can stand for.
pub trait Plain: Sized {
    /// `None` if the argument has another shape or length.
    fn read(argument: &Argument) -> Option<Self>;
}

macro_rules! plain {
    ($([$($generics:tt)*] $type:ty: $pattern:pat => $value:expr;)*) => {$(
        impl<$($generics)*> Plain for $type {
            fn read(argument: &Argument) -> Option<Self> {
                if let $pattern = argument { $value } else { None }
            }
        }
    )*};
}

plain! {
    [] Vec<u8>: Argument::Bytes(bytes) => Some(bytes.clone());
    [] SecretVec: Argument::Bytes(bytes) => Some(Self::from_bytes(bytes));
    [const N: usize] [u8; N]: Argument::Bytes(bytes) => bytes[..].try_into().ok();
    [const N: usize] Secret<N>: Argument::Bytes(bytes) => bytes[..].try_into().ok().map(Self::from_bytes);
    [] bool: Argument::Bool(truth) => Some(*truth);
    [] (): Argument::Unit => Some(());
    [T: Plain] Option<T>: Argument::Optional(payload) => payload.as_deref().map_or(Some(None), |payload| T::read(payload).map(Some));
}

/// A call's entropy. Once the script's bytes are used up it gives ones that no script has.
pub struct Draws(Vec<Vec<u8>>, Rc<RefCell<u64>>);

impl Entropy for Draws {
    fn fill(&mut self, bytes: &mut [u8]) {
        if let Some(position) = self.0.iter().position(|draw| draw.len() == bytes.len()) {
            return bytes.copy_from_slice(&self.0.remove(position));
        }
        *self.1.borrow_mut() += 1;
        let unique = self.1.borrow().to_le_bytes();
        bytes
            .iter_mut()
            .zip(unique.iter().cycle())
            .for_each(|(byte, fill)| *byte = *fill);
    }
}

/// A call's messages.
pub struct Messages {
    /// Those still to be received.
    pub inputs: VecDeque<Vec<u8>>,
    /// Those sent.
    pub outputs: Vec<Vec<u8>>,
}

impl Network for Messages {
    fn receive(&mut self) -> Option<Vec<u8>> {
        self.inputs.pop_front()
    }

    fn send(&mut self, message: &[u8]) -> Option<()> {
        self.outputs.push(message.to_vec());
        Some(())
    }
}

/// What the caller keeps during one script.
#[derive(Default)]
pub struct Caller {
    arguments: BTreeMap<String, Argument>,
    /// One for each call so far.
    results: Vec<Option<Rc<dyn Any>>>,
    counters: BTreeMap<(String, usize), Rc<RefCell<Counter>>>,
}

impl Caller {
    /// The argument `name` of the current call.
    pub fn plain<T: Plain>(&self, name: &str) -> Option<T> {
        T::read(self.arguments.get(name)?)
    }

    /// The slot of the earlier result that is the argument `name`.
    pub fn state<T: 'static>(&self, name: &str) -> Option<Rc<RefCell<Option<T>>>> {
        let Argument::Earlier(position) = self.arguments.get(name)? else {
            return None;
        };
        self.results.get(*position)?.clone()?.downcast().ok()
    }

    /// The counter `name` of the current call's session.
    pub fn counter(&mut self, name: &str) -> Option<Rc<RefCell<Counter>>> {
        let Argument::Counter(session) = self.arguments.get(name)? else {
            return None;
        };
        Some(
            self.counters
                .entry((name.to_owned(), *session))
                .or_default()
                .clone(),
        )
    }

    /// Keeps the current call's result for later ones.
    pub fn keep<T: 'static>(&mut self, result: Option<T>) {
        if let (Some(place), Some(_)) = (self.results.last_mut(), &result) {
            *place = Some(Rc::new(RefCell::new(result)));
        }
    }
}

/// The next nonce of `state`.
pub fn ticket<S: Counted>(state: &S) -> Option<Ticket<'_, S>> {
    Tickets::reserve(state, 1, u64::MAX)?.next()
}

/// Calls one generated function, and gives its result as `Debug` shows it.
pub type Function =
    fn(&mut Caller, &mut Draws, &mut Messages, &mut watched::Output<'_>) -> Option<String>;

/// Reads scripts from standard input, and writes the replies to each as one line.
pub fn run(functions: &[Function]) -> io::Result<()> {
    let scripts: Vec<Vec<Call>> = serde_json::from_reader(io::stdin().lock())?;
    let mut buffer = vec![0; 1 << 16];
    for script in scripts {
        let (mut caller, draws) = (Caller::default(), Rc::default());
        let perform = |call: Call| {
            caller.arguments = call.arguments;
            caller.results.push(None);
            let mut messages = Messages {
                inputs: call.inputs,
                outputs: Vec::new(),
            };
            let mut output = watched::Output(owl_runtime::Output::new(&mut buffer));
            let mut entropy = Draws(call.entropy, Rc::clone(&draws));
            let result =
                functions[call.function](&mut caller, &mut entropy, &mut messages, &mut output);
            messages.outputs.push(output.0.message().to_vec());
            Reply {
                result,
                outputs: messages.outputs,
                seals: watched::SEALS.take(),
            }
        };
        let replies: Vec<Reply> = script.into_iter().map(perform).collect();
        println!("{}", serde_json::to_string(&replies)?);
    }
    Ok(())
}
