//! An interpreter for Owl, on real bytes. It shares no code with owlc.
//!
//! A run is a function of the program and its [`Setting`]. In an ideal run, all that rightly uses a
//! secret key is independent of the secrets. So two ideal runs that differ only in their world must
//! show the adversary exactly the same, and any difference is a leak.

mod adversary;
mod atoms;
mod bodies;
mod corruption;
mod crypto;
mod kdf;
mod numbers;
mod props;
mod types;
mod value;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::rc::Rc;

use fastrand::Rng;
use owl_runtime::Fault;

use crate::program::Program;
use crate::tree::Node;
pub use adversary::{Entry, Step};
pub use corruption::Corruption;
pub use value::{Mark, Token, Value, Visibility};

/// A way in which a program breaks what `owlc check` promises.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// An `assert` is false.
    Assertion,
    /// A value lacks its type, or a call its `requires`.
    Refinement,
    /// What the adversary sees depends on a secret.
    Leak,
    /// A secret key seals twice with one nonce.
    NonceReuse,
    /// A secret key is encrypted under itself, directly or not.
    KeyCycle,
    /// A proposition is defined by itself.
    Circular,
}

/// Why a routine ended without a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// As Owl has it. The adversary sees this, and goes on.
    Halt(Fault),
    /// The program has no meaning here, so the run shows nothing.
    Stuck,
    Wrong(Violation),
}

type Outcome<T> = Result<T, Stop>;

#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// Decides the adversary's moves and all public randomness.
    pub seed: u64,
    /// Decides the secrets, and nothing else.
    pub world: u64,
    pub corruption: &'a Corruption,
    /// `None` for an ideal run. A real one calls just these routines, as generated Rust would run them.
    pub entries: Option<&'a [Entry<'a>]>,
    /// An expression at which to note all that is true.
    pub watched: Option<&'a Node>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Seen {
    /// Which arguments met a routine's type. The caller may choose by secrets, so this is no leak.
    Choice(usize),
    Public(Vec<Token>),
    Halt(Fault),
}

/// A declared name or counter, and its session.
type Instance<'a> = (&'a str, usize);

/// Variables and indices, innermost first.
#[derive(Clone, Default)]
struct Scope<'a>(Option<Rc<(&'a str, Value<'a>, Scope<'a>)>>);

impl<'a> Scope<'a> {
    fn with(&self, word: &'a str, value: Value<'a>) -> Self {
        Self(Some(Rc::new((word, value, self.clone()))))
    }

    /// The scope inside a declaration, whose index is always called `i`.
    fn at(session: usize) -> Self {
        Self::default().with("i", Value::Index(session))
    }

    fn iter(&self) -> impl Iterator<Item = (&'a str, &Value<'a>)> {
        std::iter::successors(self.0.as_deref(), |link| link.2.0.as_deref())
            .map(|link| (link.0, &link.1))
    }

    fn get(&self, word: &str) -> Outcome<&Value<'a>> {
        self.iter()
            .find(|(bound, _)| *bound == word)
            .map(|(_, value)| value)
            .ok_or(Stop::Stuck)
    }

    /// The session of `name` or `name<i>`. What has no index is in session 0.
    fn session(&self, used: &Node) -> Outcome<usize> {
        match used
            .parts
            .get(1)
            .map(|index| self.get(index.word()))
            .transpose()?
        {
            None => Ok(0),
            Some(Value::Index(session)) => Ok(*session),
            Some(_) => Err(Stop::Stuck),
        }
    }
}

/// One run: the parties' state, and the adversary's.
pub struct Run<'a> {
    program: Program<'a>,
    setting: Setting<'a>,
    moves: Rng,
    /// What the adversary can build messages from.
    knowledge: Vec<Vec<u8>>,
    /// Keys that are not secret, with which it forges.
    open_keys: Vec<Vec<u8>>,
    keys: BTreeMap<Vec<u8>, crypto::Key<'a>>,
    /// The plaintext behind each secret key and ideal ciphertext.
    plaintexts: HashMap<[Vec<u8>; 2], Value<'a>>,
    nonces: HashSet<(Vec<u8>, u64)>,
    counters: HashMap<Instance<'a>, u64>,
    events: Vec<(Instance<'a>, Vec<Value<'a>>)>,
    /// Whether this is a proof, which nobody sees run.
    in_proof: bool,
    /// How many definitions the current proposition has unfolded.
    depth: usize,
    step: Step<'a>,
    pub steps: Vec<Step<'a>>,
    pub view: Vec<Seen>,
    /// What was true when the run last reached the watched expression.
    pub facts: Option<Vec<Node>>,
    /// Set if the run ended early.
    pub stop: Option<Stop>,
}

impl<'a> Run<'a> {
    pub fn new(program: Program<'a>, setting: Setting<'a>) -> Self {
        let mut run = Self {
            program,
            setting,
            moves: Rng::with_seed(setting.seed),
            knowledge: Vec::new(),
            open_keys: Vec::new(),
            keys: BTreeMap::new(),
            plaintexts: HashMap::new(),
            nonces: HashSet::new(),
            counters: HashMap::new(),
            events: Vec::new(),
            in_proof: false,
            depth: 0,
            step: Step::default(),
            steps: Vec::new(),
            view: Vec::new(),
            facts: None,
            stop: None,
        };
        run.stop = run.attack().err();
        run
    }

    fn is_ideal(&self) -> bool {
        self.setting.entries.is_none()
    }

    fn show(&mut self, tokens: Vec<Token>) {
        if !self.in_proof {
            self.view.push(Seen::Public(tokens));
        }
    }

    /// Random bytes that `origin` decides, with the world if they are secret.
    ///
    /// The first byte is 0, 1 or 2. That has a chance which no proof may neglect, and it makes
    /// short values collide and guesses at a byte succeed.
    fn random(&self, origin: &[u8], is_secret: bool, length: usize) -> Vec<u8> {
        let world = if is_secret { self.setting.world + 1 } else { 0 };
        let mix = |seed, byte: &u8| Rng::with_seed(seed ^ u64::from(*byte)).u64(..);
        let mut rng = Rng::with_seed(origin.iter().fold(self.setting.seed ^ (world << 56), mix));
        (0..length)
            .map(|at| if at == 0 { rng.u8(..3) } else { rng.u8(..) })
            .collect()
    }
}
