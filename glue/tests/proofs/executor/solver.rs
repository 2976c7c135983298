//! Has Z3 decide the claims. Only `unsat` proves one, and only `sat` refutes one.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};

use super::Failure;

/// Gets rid of the arrays first, which Z3 is slow to combine with bit-vectors.
const TACTIC: &str = "(then (using-params simplify :blast_select_store true) \
    bvarray2uf ackermannize_bv qfbv)";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub name: &'static str,
    pub known: String,
    pub goal: String,
    pub must_be_reached: bool,
}

pub fn decide(mut claims: Vec<Claim>) -> Result<(), Failure> {
    // Paths that begin alike state the same claims.
    let mut distinct = BTreeSet::new();
    claims.retain(|claim| distinct.insert(claim.clone()));
    assert!(claims.iter().any(|claim| claim.must_be_reached));

    let mut z3 = Z3::start();
    for Claim {
        name, known, goal, ..
    } in &claims
    {
        if z3.can_hold(&format!("{known}(assert (not {goal}))")) {
            return Err(Failure::Refuted(name));
        }
    }
    claims.retain(|claim| claim.must_be_reached);
    for name in BTreeSet::from_iter(claims.iter().map(|claim| claim.name)) {
        let mut places = claims.iter().filter(|claim| claim.name == name);
        if !places.any(|claim| z3.can_hold(&claim.known)) {
            return Err(Failure::Vacuous(name));
        }
    }
    Ok(())
}

struct Z3(Child);

impl Z3 {
    fn start() -> Self {
        let mut command = Command::new("z3");
        command
            .arg("-in")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        Self(command.spawn().expect("z3 is installed"))
    }

    fn can_hold(&mut self, facts: &str) -> bool {
        let question = format!("(push){facts}(check-sat-using {TACTIC})(pop)\n");
        let input = self.0.stdin.as_mut().unwrap();
        input.write_all(question.as_bytes()).unwrap();
        let mut answer = String::new();
        let mut output = BufReader::new(self.0.stdout.as_mut().unwrap());
        output.read_line(&mut answer).unwrap();
        match answer.trim() {
            "sat" => true,
            "unsat" => false,
            other => panic!("z3 answered `{other}` to {question}"),
        }
    }
}

impl Drop for Z3 {
    fn drop(&mut self) {
        // Waiting closes its input, at which it exits.
        self.0.wait().unwrap();
    }
}
