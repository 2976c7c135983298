//! The typing rule of `kdf` and `kdf_expand`. A key is for one of the two, never both.
//!
//! Every input must be accounted for, in every run: it is public, or a secret
//! key for which a hint picks a row, or a Diffie-Hellman result that no `odh`
//! row covers. A missing hint is therefore a refusal, never a public result.

use super::built_in::parts;
use super::context::{Checked, Checker};
use super::crypto::Operand;
use super::goals::Goals;
use super::keys::{Row, Unfolded};
use super::terms::{Sort, TRUE, Term, Terms};
use super::values::{Form, Key, Scope, Value};
use crate::diagnostic::{Diagnostic, Span};
use crate::syntax::ast::{self, KdfHint, KdfPosition, KdfSlice, NameTypeKind};

const UNMATCHED: &str = "a KDF for which no hint picks a row";
const UNMATCHED_HINT: &str = "give the number of a row whose condition holds and whose outputs begin with these kinds, as in `kdf<0;;..>`";

/// A row that gives the output its type whenever `condition` holds.
struct Match<'a> {
    condition: Term,
    row: Row<'a>,
}

/// The inputs and the hints for one of the KDF's two key positions.
struct Position<'a, 'p> {
    position: KdfPosition,
    hints: &'a [KdfHint],
    /// The input in the other position.
    other: Term,
    info: Term,
    slice: &'a KdfSlice,
    scope: &'p Scope<'a>,
}

impl<'a> Checker<'a> {
    pub fn kdf(
        &mut self,
        span: Span,
        salt_hints: &'a [KdfHint],
        ikm_hints: &'a [KdfHint],
        slice: &'a KdfSlice,
        operands: &[Operand<'a>],
        scope: &Scope<'a>,
    ) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.meaning, self.terms);
        let [salt, ikm, info] = [0, 1, 2].map(|position| operands[position].value.term);
        self.require(
            operands[2].span,
            operands[2].value.contents.must_be_public(
                terms,
                "the info of a KDF",
                "put secrets in the salt or the IKM",
            ),
        )?;

        let position = Position {
            position: if slice.expands {
                KdfPosition::Expand
            } else {
                KdfPosition::Salt
            },
            hints: salt_hints,
            other: ikm,
            info,
            slice,
            scope,
        };
        self.note_idle_hints(span, std::slice::from_ref(&operands[0].value), &position);
        let mut matches = self.key_matches(&operands[0].value, &position)?;
        let unmatched = terms.not(terms.or(matches.iter().map(|found| found.condition)));
        self.require(
            operands[0].span,
            operands[0]
                .value
                .contents
                .must_be_public(terms, UNMATCHED, UNMATCHED_HINT)
                .when(terms, unmatched),
        )?;

        let position = Position {
            position: KdfPosition::Ikm,
            hints: ikm_hints,
            other: salt,
            ..position
        };
        let ikm_parts = parts(&operands[1].value);
        self.note_idle_hints(span, &ikm_parts, &position);
        for part in ikm_parts {
            matches.extend(self.ikm_part(operands[1].span, &part, &position)?);
        }

        for (later, second) in matches.iter().enumerate() {
            for first in &matches[..later] {
                let same = meaning.same_output(&first.row, &second.row, slice.index)?;
                let goal = Goals::one(
                    same,
                    "two rows may both apply here, and give this output different name types",
                    "make the rows of the salt and of the IKM agree",
                );
                let both = terms.and([first.condition, second.condition]);
                self.require(
                    span,
                    goal.when(terms, both)
                        .demanded_by(second.row.case.condition.span),
                )?;
            }
        }
        self.derive(
            meaning.derived(slice, &[salt, ikm, info])?,
            matches,
            slice.index,
        )
    }

    fn derive(
        &mut self,
        term: Term,
        matches: Vec<Match<'a>>,
        position: usize,
    ) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.meaning, self.terms);
        // Rows that name the same type share a form, or a chain of KDFs would multiply them.
        let mut groups: Vec<(Term, Key<'a>, _)> = Vec::new();
        for Match { condition, row } in matches {
            let (strictness, ty) = &row.case.outputs[position];
            let key = Key {
                term,
                ty,
                scope: row.scope,
            };
            self.prover
                .learn(terms.implies(condition, meaning.corruption_of_output(*strictness, &key)?));
            let origin = meaning.unfold(ty, &key.scope)?.origin;
            match groups
                .iter_mut()
                .find(|group| origin.is_some() && group.2 == origin)
            {
                Some(group) => group.0 = terms.or([group.0, condition]),
                None => groups.push((condition, key, origin)),
            }
        }
        let mut forms = Vec::new();
        let mut none_yet = TRUE;
        for (condition, key, _) in groups {
            forms.push((terms.and([none_yet, condition]), Form::Name(key)));
            none_yet = terms.and([none_yet, terms.not(condition)]);
        }
        forms.push((none_yet, Form::public()));
        Ok(terms.value_of(term, forms))
    }

    /// The case that `hint` picks, if the table has it and its outputs are cut as the call says.
    fn hinted_case(
        &self,
        table: &'a ast::KdfTable,
        hint: &KdfHint,
        slice: &KdfSlice,
    ) -> Option<&'a ast::KdfCase> {
        let case = table.cases.get(hint.case)?;
        let kinds = (case.outputs.iter()).map(|(_, ty)| output_kind(self.meaning.kind(ty)));
        let wanted = slice.row.iter().map(|kind| Some(kind.text.as_str()));
        (case.indices.len() == hint.indices.len() && kinds.take(slice.row.len()).eq(wanted))
            .then_some(case)
    }

    /// Warns of each hint that picks a row of no table, whatever form the `inputs` take.
    fn note_idle_hints(&mut self, span: Span, inputs: &[Value<'a>], at: &Position<'a, '_>) {
        let meaning = self.meaning;
        let forms = inputs.iter().flat_map(|input| &input.forms);
        let tables: Vec<_> = forms
            .filter_map(|(_, form)| match form {
                Form::Name(key)
                    if let NameTypeKind::Kdf(position, table) = meaning.kind(key.ty) =>
                {
                    (*position == at.position).then_some(table)
                }
                _ => None,
            })
            .collect();
        for hint in at.hints {
            let fits = |table| self.hinted_case(table, hint, at.slice).is_some();
            let (is_used, text) = match &hint.odh {
                Some(ast::Indexed { name, .. }) => (
                    at.position == KdfPosition::Ikm
                        && fits(&meaning.items.odhs[name.text.as_str()].table),
                    format!("odh {}[{}]", name.text, hint.case),
                ),
                None => (tables.iter().copied().any(fits), hint.case.to_string()),
            };
            if !is_used {
                let message = format!("the hint `{text}` picks no row, so it has no effect");
                let cure = "remove it, or give a row that the input's table has, with its indices and these kinds; rows count from 0";
                self.findings
                    .warnings
                    .push(Diagnostic::warning(span, message, cure));
            }
        }
    }

    /// The row that `hint` picks for these inputs.
    fn hinted_row(
        &self,
        table: &'a ast::KdfTable,
        table_scope: &Scope<'a>,
        key: Term,
        hint: &KdfHint,
        at: &Position<'a, '_>,
    ) -> Checked<Option<Row<'a>>> {
        let meaning = self.meaning;
        let Some(case) = self.hinted_case(table, hint, at.slice) else {
            return Ok(None);
        };
        let scope = meaning.table_scope(table, table_scope, [key, at.other, at.info]);
        Ok(Some(meaning.row(
            case,
            &scope,
            at.scope.indices(&hint.indices),
        )?))
    }

    fn key_matches(&self, value: &Value<'a>, at: &Position<'a, '_>) -> Checked<Vec<Match<'a>>> {
        let terms = self.terms;
        let mut matches = Vec::new();
        for (condition, form) in &value.forms {
            let Form::Name(key) = form else { continue };
            let Unfolded {
                kind: NameTypeKind::Kdf(position, table),
                scope,
                ..
            } = self.meaning.unfold(key.ty, &key.scope)?
            else {
                continue;
            };
            for hint in at
                .hints
                .iter()
                .filter(|hint| hint.odh.is_none() && *position == at.position)
            {
                if let Some(row) = self.hinted_row(table, &scope, key.term, hint, at)? {
                    matches.push(Match {
                        condition: terms.and([*condition, terms.secret(key.term), row.condition]),
                        row,
                    });
                }
            }
        }
        Ok(matches)
    }

    /// Accounts for one operand of the concatenation that is the IKM.
    fn ikm_part(
        &mut self,
        span: Span,
        part: &Value<'a>,
        at: &Position<'a, '_>,
    ) -> Checked<Vec<Match<'a>>> {
        let (meaning, terms) = (self.meaning, self.terms);
        let mut matches = self.key_matches(part, at)?;
        if part.contents.0.is_empty() {
            return Ok(matches);
        }
        let is_secret_pair = |secret, [a, b]: [Term; 2]| {
            terms.and([
                terms.equal(part.term, secret),
                terms.secret(a),
                terms.secret(b),
            ])
        };
        let mut is_dh = Vec::new();
        for (condition, form) in &part.forms {
            match form {
                Form::SharedSecret(..) => is_dh.push(*condition),
                Form::Combined { point, exponent } => {
                    self.learn_cross_dh(point, *exponent);
                    is_dh.push(terms.and([
                        *condition,
                        point.contents.is_public(terms),
                        terms.in_group(point.term),
                        terms.secret(*exponent),
                    ]));
                }
                _ => {}
            }
        }
        let is_dh = terms.or(is_dh);
        for (hint, used) in at
            .hints
            .iter()
            .filter_map(|hint| Some((hint, hint.odh.as_ref()?)))
        {
            let odh = meaning.items.odhs[used.name.text.as_str()];
            let scope = at.scope.enter(odh.head.indices.iter(), used.indices.iter());
            let exponents = meaning.exponents(odh, &scope)?;
            let secret = terms.shared_secret(exponents[0], exponents[1]);
            if let Some(row) = self.hinted_row(&odh.table, &scope, secret, hint, at)? {
                matches.push(Match {
                    condition: terms.and([is_dh, is_secret_pair(secret, exponents), row.condition]),
                    row,
                });
            }
        }

        let hint = "give a hint for a row that holds; test a foreign point with `is_group_elem` before `dh_combine`";
        let mut goals = part
            .contents
            .must_be_public(terms, UNMATCHED, hint)
            .when(terms, terms.not(is_dh));
        // By PRF-ODH the adversary may learn any output that no row covers.
        let (twin, is_twin) = padded_twin(terms, at.other);
        for (salt, is_equivalent, message, hint) in [
            (
                at.other,
                TRUE,
                "a row of an `odh` declaration may cover this secret, but no hint picks it",
                "add the hint `odh name<indices>[row]`, with indices from `choose_idx` if need be",
            ),
            (
                twin,
                is_twin,
                "a row of an `odh` declaration may cover this secret under a salt of another length",
                "HMAC pads its key with zeros: give this salt and the row's one length",
            ),
        ] {
            for odh in meaning.odh_rows(salt, at.info, Terms::fresh)? {
                let covered = terms.and([
                    is_dh,
                    is_equivalent,
                    is_secret_pair(odh.secret, odh.exponents),
                    odh.row.condition,
                ]);
                let goal = Goals::one(terms.not(covered), message, hint);
                goals.extend(goal.demanded_by(odh.row.case.condition.span));
            }
        }
        self.require(
            span,
            goals.when(
                terms,
                terms.not(terms.or(matches.iter().map(|found| found.condition))),
            ),
        )?;
        Ok(matches)
    }
}

/// Any other salt, and a condition that holds if HKDF cannot tell it from `salt`.
///
/// HMAC pads a short key with zeros and hashes a long one, so only salts of one
/// length are sure to be different keys.
pub(super) fn padded_twin(terms: &Terms, salt: Term) -> (Term, Term) {
    let twin = terms.fresh("salt", Sort::Bytes);
    (twin, terms.not(terms.has_size(twin, terms.size(salt))))
}

/// The length constant that names this kind of output in a call. Only uniform bytes can be derived.
pub(super) fn output_kind(kind: &NameTypeKind) -> Option<&str> {
    match kind {
        NameTypeKind::Nonce(length) => Some(&length.text),
        NameTypeKind::EncKey(_) | NameTypeKind::StAead(_) => Some("enckey"),
        NameTypeKind::MacKey(_) => Some("mackey"),
        NameTypeKind::Kdf(..) => Some("kdfkey"),
        NameTypeKind::Dh
        | NameTypeKind::SigKey(_)
        | NameTypeKind::PkeKey(_)
        | NameTypeKind::Apply(..) => None,
    }
}
