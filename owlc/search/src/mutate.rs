//! Makes near neighbours of a program. Those of an accepted program lie close to the checker's border.

use fastrand::Rng;

use crate::interpret::{Run, Setting};
use crate::oracle::{TRIALS, ideal, trials};
use crate::program::{LITERALS, Program};
use crate::text::holes;
use crate::tree::{FORMS, Form, Node, node};

/// The program with one node changed, if the change that was drawn applies.
pub fn mutant(program: &Node, rng: &mut Rng) -> Option<Node> {
    // The heads of declarations stay, so that their uses still resolve.
    let below_heads = program.parts.iter().flat_map(|declaration| {
        let has_head = !matches!(declaration.form, Form::Corr | Form::CorrEach);
        &declaration.parts[usize::from(has_head)..]
    });
    let nodes = Vec::from_iter(below_heads.flat_map(Node::all).chain([program]));
    let old = *rng.choice(&nodes)?;
    let sort = old.form.sort();
    let like = |nodes: &[&Node], rng: &mut Rng, sort: char| {
        rng.choice(Vec::from_iter(
            nodes.iter().filter(|node| node.form.sort() == sort),
        ))
        .map(|node| (*node).clone())
    };
    let mut new = old.clone();
    match (old.form, rng.u8(..6)) {
        (Form::Word, _) if old.word().starts_with("0x") => new = Node::hex(rng.choice(LITERALS)?),
        (Form::Word, _) if old.word().starts_with(char::is_numeric) => new = rng.usize(..3).into(),
        (Form::Word, _) => return None,
        (Form::List, _) => drop(new.parts.remove(rng.choice(0..old.parts.len())?)),
        (_, 0 | 1) => new = like(&nodes, rng, sort)?,
        (_, 2) => new = like(&old.all()[1..], rng, sort)?,
        (_, 3) => {
            let (a, b) = (
                rng.choice(0..old.parts.len())?,
                rng.choice(0..old.parts.len())?,
            );
            let holes = holes(old.form);
            (holes[a] == holes[b]).then(|| new.parts.swap(a, b))?;
        }
        _ => {
            // Another form takes over the parts that suit it, and finds the rest elsewhere.
            let form = rng
                .choice(Vec::from_iter(FORMS.iter().filter(|entry| {
                    entry.1 == sort && !matches!(entry.0, Form::Over | Form::WithNonce)
                })))?
                .0;
            let mut spare = Vec::from_iter(
                holes(old.form)
                    .into_iter()
                    .zip(&old.parts)
                    .chain([((sort, false), old)]),
            );
            let parts = holes(form).into_iter().map(|hole| {
                match spare.iter().position(|(own, _)| *own == hole) {
                    Some(at) => Some(spare.remove(at).1.clone()),
                    None if hole.1 || hole.0.is_lowercase() => None,
                    None => like(&nodes, rng, hole.0),
                }
            });
            new = Node::new(form, parts.collect::<Option<_>>()?);
        }
    }
    (new != *old).then(|| program.with(old, &new))
}

/// The program with an assertion that one of its runs cannot happen.
///
/// The assertion denies, all at once, many facts of that run. So the checker proves it if any of
/// its beliefs at that point is at odds with any of the facts.
pub fn denial(program: &Node, rng: &mut Rng) -> Option<Node> {
    let declarations = Program(&program.parts);
    let bodies = declarations.all(Form::Def).flat_map(|def| def[4].all());
    // The end of a path knows all that the path has learned.
    let is_chain = |node: &&Node| {
        matches!(
            node.form,
            Form::Let | Form::LetTyped | Form::LetGhost | Form::Input | Form::Arm | Form::Open
        )
    };
    let ends = bodies.filter(is_chain).filter_map(|node| node.parts.last());
    let ends = Vec::from_iter(ends.filter(|node| node.form == Form::Pure));
    let trials = trials(declarations, TRIALS);
    let witness = |_| {
        let (watched, (seed, corruption)) = (*rng.choice(&ends)?, rng.choice(&trials)?);
        let setting = Setting {
            watched: Some(watched),
            ..ideal(corruption, *seed)
        };
        Some((watched, Run::new(declarations, setting).facts?))
    };
    // The more that a run has computed, and the more of it that coincides, the more there is to deny.
    let equations = |facts: &[Node]| facts.iter().filter(|fact| fact.form == Form::Same).count();
    let (watched, facts) = (0..TRIALS)
        .filter_map(witness)
        .max_by_key(|(_, facts)| equations(facts))?;
    let assertion = node!(Assert, node!(Not, conjunction(&facts)));
    Some(program.with(watched, &node!(Let, "_", assertion, watched)))
}

/// Balanced, so that shrinking can drop half at a time.
fn conjunction(facts: &[Node]) -> Node {
    match facts {
        [] => node!(Truth),
        [fact] => fact.clone(),
        _ => {
            let (left, right) = facts.split_at(facts.len() / 2);
            node!(And, conjunction(left), conjunction(right))
        }
    }
}
