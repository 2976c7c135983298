//! Makes a finding small enough to read.

use std::collections::HashSet;
use std::io;

use crate::text::print;
use crate::tree::{Form, Node, node};

/// The simplest node of a sort.
fn simplest(sort: char) -> Option<Node> {
    Some(match sort {
        'E' => node!(Pure, node!(Unit)),
        'A' => node!(Hex, "0x"),
        'P' => node!(Truth),
        'L' => node!(Adv),
        'T' => node!(Data, node!(Adv)),
        'K' => node!(Nonce),
        _ => return None,
    })
}

/// The nearest nodes below `node` that have this sort.
fn nearest(node: &Node, sort: char) -> Vec<&Node> {
    let within = |part| {
        if Node::sort(part) == sort {
            vec![part]
        } else {
            nearest(part, sort)
        }
    };
    node.parts.iter().flat_map(within).collect()
}

/// Smaller nodes that could stand in the place of `node`.
fn replacements(node: &Node) -> Vec<Node> {
    // A name needs a locality.
    let is_one_word = matches!(&node.parts[..], [only] if only.form == Form::Word);
    if node.form == Form::List && !is_one_word {
        let without = |at| [&node.parts[..at], &node.parts[at + 1..]].concat().into();
        return (0..node.parts.len()).rev().map(without).collect();
    }
    let mut smaller = Vec::from_iter(simplest(node.sort()));
    smaller.extend(nearest(node, node.sort()).into_iter().rev().cloned());
    if node.form == Form::Def {
        let body = node!(Let, "_", &node[4], node!(Pure, node!(Unit)));
        let plain = node!(Def, &node[0], &node[1], &node[2], node!(UnitType), body);
        smaller.extend((node[3].form != Form::UnitType).then_some(plain));
        return smaller;
    }
    smaller.retain(|other| other.all().len() < node.all().len());
    smaller
}

/// What a declaration declares.
fn head(declaration: &Node) -> Option<&str> {
    (!matches!(declaration.form, Form::Corr | Form::CorrEach)).then(|| declaration.word())
}

/// Whether all that `before` declared is either still declared or no longer used.
fn resolves(program: &Node, before: &Node) -> bool {
    let is_declared = |word| program.parts.iter().any(|new| head(new) == Some(word));
    let mut words = before.parts.iter().filter_map(head);
    words.all(|word| is_declared(word) || !program.mentions(word))
}

/// The program without the declarations that no routine or `odh` needs.
fn pruned(program: &Node) -> Node {
    let mut kept: Vec<Node> = Vec::new();
    for declaration in program.parts.iter().rev() {
        let is_root = matches!(declaration.form, Form::Def | Form::Odh | Form::Locality);
        if is_root
            || head(declaration).is_none_or(|word| kept.iter().any(|later| later.mentions(word)))
        {
            kept.insert(0, declaration.clone());
        }
    }
    kept.into()
}

/// Parents first and last parts first, so that uses go before what they use.
fn backwards(node: &Node) -> Vec<&Node> {
    [node]
        .into_iter()
        .chain(node.parts.iter().rev().flat_map(backwards))
        .collect()
}

/// Offers ever smaller programs to `still_fails`, at most `budget` of them. The last that it took
/// is the result. `plausible` is a cheaper test that comes first, and does not count.
pub fn shrink(
    mut program: Node,
    mut budget: usize,
    plausible: impl Fn(&Node) -> bool,
    mut still_fails: impl FnMut(&Node) -> io::Result<bool>,
) -> io::Result<()> {
    let (mut position, mut has_shrunk, mut tried) = (0, false, HashSet::new());
    while budget > 0 {
        let Some(&old) = backwards(&program).get(position) else {
            if !has_shrunk {
                break;
            }
            (position, has_shrunk) = (0, false);
            continue;
        };
        let candidates = replacements(old)
            .into_iter()
            .map(|new| program.with(old, &new));
        let pruning = Some(pruned(&program)).filter(|pruned| *pruned != program && position == 0);
        let mut smaller = None;
        for candidate in candidates
            .map(|candidate| pruned(&candidate))
            .chain(pruning)
        {
            if budget > 0
                && resolves(&candidate, &program)
                && tried.insert(print(&candidate))
                && plausible(&candidate)
            {
                budget -= 1;
                if still_fails(&candidate)? {
                    smaller = Some(candidate);
                    break;
                }
            }
        }
        match smaller {
            Some(smaller) => (program, has_shrunk) = (smaller, true),
            None => position += 1,
        }
    }
    Ok(())
}
