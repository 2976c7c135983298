//! Lets a call come before the body of its routine.
//!
//! Every later pass wants a routine after those that it calls, so the caller is moved down.
//! Routines that call each other have no such order. They go last, where resolution refuses them.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::ast::{Declaration, DeclarationKind, Def, Node};

fn def(declaration: &Declaration) -> Option<&Def> {
    match &*declaration.kind {
        DeclarationKind::Def(def) => Some(def),
        _ => None,
    }
}

pub(super) fn callees_first(declarations: Vec<Declaration>) -> Vec<Declaration> {
    // The last `def` of a name is the one that a call means.
    let last: HashMap<String, usize> = (declarations.iter().enumerate())
        .filter_map(|(at, it)| Some((def(it)?.head.name.text.clone(), at)))
        .collect();
    let (mut ordered, mut placed, mut announced) = (Vec::new(), HashSet::new(), HashSet::new());
    // The callers that wait, by the position of a routine that they wait for.
    let mut waiting = BTreeMap::<usize, Vec<(usize, Declaration)>>::new();
    for next in declarations.into_iter().enumerate() {
        let mut ready = vec![next];
        while let Some((at, declaration)) = ready.pop() {
            let calls = def(&declaration).into_iter().flat_map(|def| &def.calls);
            let missing = calls
                .filter_map(|name| last.get(&name.text))
                .filter(|it| **it != at && !placed.contains(*it))
                .max();
            match &*declaration.kind {
                DeclarationKind::DefHeader { head, .. } => {
                    announced.insert(head.name.text.clone());
                }
                // What stands between the old place and the new may speak of it as an event.
                DeclarationKind::Def(Def { head, locality, .. })
                    if announced.insert(head.name.text.clone()) && missing.is_some() =>
                {
                    let (head, locality) = (head.clone(), locality.clone());
                    ordered.push(Node::new(
                        declaration.span,
                        DeclarationKind::DefHeader { head, locality },
                    ));
                }
                _ => {}
            }
            if let Some(&callee) = missing {
                waiting.entry(callee).or_default().push((at, declaration));
            } else {
                placed.insert(at);
                ordered.push(declaration);
                ready.extend(waiting.remove(&at).into_iter().flatten().rev());
            }
        }
    }
    let recursive: BTreeMap<_, _> = waiting.into_values().flatten().collect();
    ordered.extend(recursive.into_values());
    ordered
}
