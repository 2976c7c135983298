//! Decides propositions in a run. `None` means that the run does not settle one.

use super::corruption::SESSIONS;
use super::{Outcome, Run, Scope, Stop, Value, Violation};
use crate::program::is_event;
use crate::tree::{Form, Node, node};

/// Declarations come in order, so only a circular one is unfolded this often.
const MOST_UNFOLDINGS: usize = 24;

pub(super) type Truth = Option<bool>;

pub(super) fn and(a: Truth, b: Truth) -> Truth {
    if a == Some(false) || b == Some(false) {
        Some(false)
    } else {
        a.and(b)
    }
}

pub(super) fn or(a: Truth, b: Truth) -> Truth {
    not(and(not(a), not(b)))
}

fn not(a: Truth) -> Truth {
    a.map(|truth| !truth)
}

impl<'a> Run<'a> {
    pub(super) fn prop(&mut self, prop: &Node, scope: &Scope<'a>) -> Outcome<Truth> {
        Ok(self.ghostly(|run| run.decide(prop, scope))?.flatten())
    }

    /// Decides the proposition of a declaration.
    pub(super) fn unfold(&mut self, prop: &Node, scope: &Scope<'a>) -> Outcome<Truth> {
        if self.depth == MOST_UNFOLDINGS {
            return Err(Stop::Wrong(Violation::Circular));
        }
        self.depth += 1;
        let truth = self.prop(prop, scope);
        self.depth -= 1;
        truth
    }

    fn decide(&mut self, prop: &Node, scope: &Scope<'a>) -> Outcome<Truth> {
        let program = self.program;
        Ok(match prop.form {
            Form::Truth | Form::Falsity => Some(prop.form == Form::Truth),
            Form::Sec | Form::Corrupt => {
                Some(self.name(&prop[0], scope)?.1 == (prop.form == Form::Sec))
            }
            Form::Same | Form::Differs => {
                let same = self
                    .atom(&prop[0], scope)?
                    .equals(&self.atom(&prop[1], scope)?, program);
                same.map(|same| same == (prop.form == Form::Same))
            }
            Form::Not => not(self.prop(&prop[0], scope)?),
            Form::And => and(self.prop(&prop[0], scope)?, self.prop(&prop[1], scope)?),
            Form::Or => or(self.prop(&prop[0], scope)?, self.prop(&prop[1], scope)?),
            Form::Implies => or(
                not(self.prop(&prop[0], scope)?),
                self.prop(&prop[1], scope)?,
            ),
            Form::Happened => {
                let routine = (prop.word(), scope.session(&prop[0])?);
                let wanted = prop[1].parts.iter().map(|atom| self.atom(atom, scope));
                let wanted = wanted.collect::<Outcome<Vec<_>>>()?;
                let calls = self.events.iter().filter(|(called, _)| *called == routine);
                let matches = |given: &[Value<'a>]| {
                    given
                        .iter()
                        .zip(&wanted)
                        .map(|(a, b)| a.equals(b, program))
                        .fold(Some(true), and)
                };
                calls.map(|(_, given)| matches(given)).fold(Some(false), or)
            }
            Form::Aad => {
                let ty = program.find(Form::Name, &prop[0]).map(|name| &name[1]);
                let ty = ty
                    .filter(|ty| ty.form == Form::AeadKey)
                    .ok_or(Stop::Stuck)?;
                let inner =
                    Scope::at(scope.session(&prop[0])?).with("h", self.atom(&prop[1], scope)?);
                self.unfold(&ty[1], &inner)?
            }
            Form::InOdh => self.in_odh(&prop.parts, scope)?,
            Form::Holds => {
                let predicate = program.find(Form::Predicate, prop).ok_or(Stop::Stuck)?;
                let inner = Scope::default().with(predicate[1].word(), self.atom(&prop[1], scope)?);
                self.unfold(&predicate[2], &inner)?
            }
            _ => {
                // There are more sessions than a run has, so only a witness settles a quantifier.
                let witness = Some(prop.form == Form::ForSome);
                for session in 0..SESSIONS {
                    let truth = self.prop(&prop[1], &scope.with("j", Value::Index(session)))?;
                    if truth == witness {
                        return Ok(witness);
                    }
                }
                None
            }
        })
    }

    /// Many things that are true here, none of them by a negligible chance.
    pub(super) fn true_facts(&mut self, scope: &Scope<'a>) -> Outcome<Vec<Node>> {
        let program = self.program;
        let (mut terms, mut claims) = (Vec::new(), Vec::new());
        for (word, value) in scope.iter().filter(|(word, _)| *word != "_") {
            terms.push(node!(Var, word));
            if let Value::Struct(item, _) = value {
                let project =
                    |field: &Node| node!(Apply, node!(Item, &field[0]), vec![node!(Var, word)]);
                terms.extend(item[1].parts.iter().map(project));
            }
        }
        for name in program.all(Form::Name) {
            claims.push(node!(Sec, &name[0]));
            terms.push(node!(Get, &name[0]));
        }
        let mut strings: Vec<(Node, usize)> = Vec::new();
        for term in terms {
            let value = self.ghost(&term, scope)?;
            let variant = match &value {
                Value::Optional(_) => Some("Some"),
                Value::Variant(item, position, _) => Some(item[1][*position].word()),
                _ => None,
            };
            claims
                .extend(variant.map(|variant| node!(Same, node!(Is, variant, &term), node!(True))));
            if let Value::Bool(_) = value {
                claims.push(node!(Same, &term, node!(True)));
            }
            let Ok(bytes) = value.wire(program) else {
                continue;
            };
            claims.push(match bytes.len() {
                0..=2 => node!(Same, &term, node!(Hex, Node::hex(&bytes))),
                length => node!(Same, node!(Length, &term), node!(Number, length)),
            });
            let rivals = strings.iter().filter(|(_, length)| *length == bytes.len());
            claims.extend(rivals.map(|(other, _)| node!(Same, other, &term)));
            let events = program
                .all(Form::Def)
                .filter(|def| is_event(def) && def[1].parts.len() == 1);
            claims.extend(events.map(|event| node!(Happened, &event[0], vec![term.clone()])));
            claims.extend(
                program
                    .all(Form::Predicate)
                    .map(|predicate| node!(Holds, &predicate[0], &term)),
            );
            strings.push((term, bytes.len()));
        }
        let mut facts = Vec::new();
        for claim in claims {
            let truth = self.prop(&claim, scope)?;
            facts.extend(truth.map(|truth| if truth { claim } else { node!(Not, claim) }));
        }
        Ok(facts)
    }
}
