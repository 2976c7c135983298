//! Name types: what they allow, the rows of their tables, and when two are the same.

use super::labels::Label;
use super::meaning::{Meaning, Unknown};
use super::terms::{FALSE, Sort, TRUE, Term, Terms};
use super::values::{Key, PublicKey, Scope};
use crate::diagnostic::Result;
use crate::syntax::ast::{self, DeclarationKind, NameTypeKind, Strictness};

/// A name type with its `nametype` declarations unfolded.
pub(super) struct Unfolded<'a> {
    /// The last declaration that was unfolded, with its indices and arguments.
    pub origin: Option<(&'a str, Vec<Term>)>,
    pub kind: &'a NameTypeKind,
    pub scope: Scope<'a>,
}

/// One case of a KDF table, for given inputs.
pub(super) struct Row<'a> {
    pub case: &'a ast::KdfCase,
    pub scope: Scope<'a>,
    pub condition: Term,
    /// The indices, if the row was made for any indices.
    pub unknowns: Vec<Term>,
}

pub(super) struct OdhRow<'a> {
    pub exponents: [Term; 2],
    pub secret: Term,
    pub row: Row<'a>,
}

impl<'a> Meaning<'a> {
    pub fn kind(self, ty: &'a ast::NameType) -> &'a NameTypeKind {
        self.items.name_kind(ty)
    }

    pub fn unfold(self, ty: &'a ast::NameType, scope: &Scope<'a>) -> Result<Unfolded<'a>> {
        let NameTypeKind::Apply(used, arguments) = &*ty.kind else {
            return Ok(Unfolded {
                origin: None,
                kind: &ty.kind,
                scope: scope.clone(),
            });
        };
        let declared = self.items.name_types[used.name.text.as_str()];
        let inner = self.enter(&declared.head, &declared.parameters, used, arguments, scope)?;
        let mut unfolded = self.unfold(&declared.body, &inner)?;
        let arguments = [
            scope.indices(used.indices.iter()),
            self.all_terms(arguments, scope)?,
        ]
        .concat();
        unfolded.origin.get_or_insert((&used.name.text, arguments));
        Ok(unfolded)
    }

    /// The type of what a key of this kind encrypts, signs or authenticates, and its
    /// scope. Only an `st_aead` type can depend on the `nonce`.
    pub fn message_of(
        self,
        kind: &'a NameTypeKind,
        scope: &Scope<'a>,
        nonce: Term,
    ) -> Option<(&'a ast::Type, Scope<'a>)> {
        match kind {
            NameTypeKind::SigKey(ty)
            | NameTypeKind::EncKey(ty)
            | NameTypeKind::PkeKey(ty)
            | NameTypeKind::MacKey(ty) => Some((ty, scope.clone())),
            NameTypeKind::StAead(aead) => Some(match &aead.nonce_variable {
                Some(name) => (&aead.plaintext, scope.with(name, self.terms.ghost(nonce))),
                None => (&aead.plaintext, scope.clone()),
            }),
            NameTypeKind::Dh
            | NameTypeKind::Nonce(_)
            | NameTypeKind::Kdf(..)
            | NameTypeKind::Apply(..) => None,
        }
    }

    /// The secrets that fall when `key` does, under any nonce.
    pub fn protected_by(self, key: &Key<'a>) -> Result<Label> {
        let Unfolded { kind, scope, .. } = self.unfold(key.ty, &key.scope)?;
        // A covering label takes both sides of each condition, so no declared name in it depends on the nonce.
        self.message_of(kind, &scope, self.terms.fresh("nonce", Sort::Bytes))
            .map_or(Ok(Label::default()), |(ty, scope)| {
                self.covering_label(ty, &scope)
            })
    }

    pub fn allows_aad(self, key: &Key<'a>, aad: Term) -> Result<Term> {
        match self.unfold(key.ty, &key.scope)? {
            Unfolded {
                kind: NameTypeKind::StAead(aead),
                scope,
                ..
            } => self.aad_condition(aead, &scope, key.term, aad),
            _ => Ok(TRUE),
        }
    }

    fn aad_condition(
        self,
        aead: &'a ast::Aead,
        scope: &Scope<'a>,
        key: Term,
        aad: Term,
    ) -> Result<Term> {
        let scope = aead.key_variable.iter().fold(scope.clone(), |scope, name| {
            scope.with(name, self.terms.ghost(key))
        });
        self.lasting(
            &aead.aad,
            &scope.with(&aead.aad_variable, self.terms.ghost(aad)),
        )
    }

    /// The one instance of its counter that a key may use: the counter's indices,
    /// by the names that it declares for them, where the name type is written.
    pub fn counter_instance(self, aead: &ast::Aead, scope: &Scope<'a>) -> Option<Vec<Term>> {
        let indices = self.items.counters[aead.counter.text.as_str()]
            .head
            .indices
            .iter();
        indices
            .map(|index| Some(scope.find_index(index)?.term))
            .collect()
    }

    pub fn nonce(
        self,
        pattern: Option<&'a ast::NoncePattern>,
        scope: &Scope<'a>,
        count: Term,
    ) -> Result<Term> {
        pattern.map_or(Ok(count), |pattern| {
            self.term(
                &pattern.nonce,
                &scope.with(&pattern.counter, self.terms.ghost(count)),
            )
        })
    }

    /// The scope of a table's cases. `other` is the input that is not the `key`.
    pub fn table_scope(
        self,
        table: &'a ast::KdfTable,
        scope: &Scope<'a>,
        [key, other, info]: [Term; 3],
    ) -> Scope<'a> {
        let bindings = [(&table.other, other), (&table.info, info)]
            .into_iter()
            .chain(table.key.iter().map(|name| (name, key)));
        bindings.fold(scope.clone(), |scope, (name, term)| {
            scope.with(name, self.terms.ghost(term))
        })
    }

    pub fn row(
        self,
        case: &'a ast::KdfCase,
        table_scope: &Scope<'a>,
        indices: Vec<Term>,
    ) -> Result<Row<'a>> {
        let scope = table_scope.with_ghost_indices(&case.indices, &indices);
        Ok(Row {
            case,
            condition: self.row_condition(&case.condition, &scope)?,
            scope,
            unknowns: indices,
        })
    }

    /// Each case of a table, at any indices.
    pub fn rows(
        self,
        table: &'a ast::KdfTable,
        table_scope: &Scope<'a>,
        unknown: Unknown,
    ) -> Result<Vec<Row<'a>>> {
        let any = |case: &ast::KdfCase| {
            case.indices
                .iter()
                .map(|index| unknown(self.terms, &index.text, Sort::Index))
                .collect()
        };
        table
            .cases
            .iter()
            .map(|case| self.row(case, table_scope, any(case)))
            .collect()
    }

    pub fn exponents(self, odh: &'a ast::Odh, scope: &Scope<'a>) -> Result<[Term; 2]> {
        Ok([
            self.key_pair(PublicKey::Dh, &odh.left, scope)?.term,
            self.key_pair(PublicKey::Dh, &odh.right, scope)?.term,
        ])
    }

    /// Each case of each `odh` declaration, at any indices.
    pub fn odh_rows(self, salt: Term, info: Term, unknown: Unknown) -> Result<Vec<OdhRow<'a>>> {
        let mut rows = Vec::new();
        for declaration in self.items.declarations {
            let DeclarationKind::Odh(odh) = &*declaration.kind else {
                continue;
            };
            let (scope, indices) = self.generic(odh.head.indices.iter(), &[], unknown);
            let exponents = self.exponents(odh, &scope)?;
            let secret = self.terms.shared_secret(exponents[0], exponents[1]);
            for mut row in self.rows(
                &odh.table,
                &self.table_scope(&odh.table, &scope, [secret, salt, info]),
                unknown,
            )? {
                row.unknowns.extend(&indices);
                rows.push(OdhRow {
                    exponents,
                    secret,
                    row,
                });
            }
        }
        Ok(rows)
    }

    pub fn same_output(self, a: &Row<'a>, b: &Row<'a>, position: usize) -> Result<Term> {
        match (a.case.outputs.get(position), b.case.outputs.get(position)) {
            (Some((first_strictness, first)), Some((second_strictness, second)))
                if first_strictness == second_strictness =>
            {
                self.same_name_type((first, &a.scope), (second, &b.scope))
            }
            _ => Ok(FALSE),
        }
    }

    pub fn same_outputs(self, a: &Row<'a>, b: &Row<'a>) -> Result<Term> {
        let positions = 0..a.case.outputs.len().max(b.case.outputs.len());
        Ok(self.terms.and(
            positions
                .map(|position| self.same_output(a, b, position))
                .collect::<Result<Vec<_>>>()?,
        ))
    }

    /// A goal that makes two name types interchangeable. Two `nametype`s are
    /// compared by name, and anything else part by part.
    pub fn same_name_type(
        self,
        a: (&'a ast::NameType, &Scope<'a>),
        b: (&'a ast::NameType, &Scope<'a>),
    ) -> Result<Term> {
        use NameTypeKind::{Dh, Kdf, Nonce, StAead};
        let terms = self.terms;
        self.spend_step(a.0.span)?;
        let (a, b) = (self.unfold(a.0, a.1)?, self.unfold(b.0, b.1)?);
        if let (Some((first, first_arguments)), Some((second, second_arguments))) =
            (&a.origin, &b.origin)
        {
            return Ok(if first == second {
                terms.all_equal(first_arguments, second_arguments)
            } else {
                FALSE
            });
        }
        if std::mem::discriminant(a.kind) != std::mem::discriminant(b.kind) {
            return Ok(FALSE);
        }
        let any = |name| terms.fresh(name, Sort::Bytes);
        let mut same = Vec::new();
        let nonce = any("nonce");
        if let [Some(first), Some(second)] =
            [&a, &b].map(|side| self.message_of(side.kind, &side.scope, nonce))
        {
            let (first, second) = ((first.0, &first.1), (second.0, &second.1));
            same.push(self.is_subtype(first, second)?);
            same.push(self.is_subtype(second, first)?);
        }
        match (a.kind, b.kind) {
            (Dh, Dh) => {}
            (Nonce(first), Nonce(second)) if first.text != second.text => return Ok(FALSE),
            (StAead(first), StAead(second)) => {
                let (key, aad, count) = (any("key"), any("aad"), any("count"));
                same.push(terms.equal(
                    self.aad_condition(first, &a.scope, key, aad)?,
                    self.aad_condition(second, &b.scope, key, aad)?,
                ));
                same.push(terms.equal(
                    self.nonce(first.pattern.as_ref(), &a.scope, count)?,
                    self.nonce(second.pattern.as_ref(), &b.scope, count)?,
                ));
                same.push(
                    match (
                        self.counter_instance(first, &a.scope),
                        self.counter_instance(second, &b.scope),
                    ) {
                        _ if first.counter.text != second.counter.text => FALSE,
                        (Some(first), Some(second)) => terms.all_equal(&first, &second),
                        (None, None) => TRUE,
                        _ => FALSE,
                    },
                );
            }
            (Kdf(first_position, first), Kdf(second_position, second)) => {
                let arities = |table: &ast::KdfTable| {
                    table
                        .cases
                        .iter()
                        .map(|case| case.indices.len())
                        .collect::<Vec<_>>()
                };
                if first_position != second_position || arities(first) != arities(second) {
                    return Ok(FALSE);
                }
                let inputs = [any("key"), any("other"), any("info")];
                let second_scope = self.table_scope(second, &b.scope, inputs);
                for (row, case) in self
                    .rows(
                        first,
                        &self.table_scope(first, &a.scope, inputs),
                        Terms::fresh,
                    )?
                    .iter()
                    .zip(&second.cases)
                {
                    let twin = self.row(case, &second_scope, row.unknowns.clone())?;
                    same.push(terms.equal(row.condition, twin.condition));
                    same.push(terms.implies(row.condition, self.same_outputs(row, &twin)?));
                }
            }
            _ => {}
        }
        Ok(terms.and(same))
    }

    /// What a row promises about the corruption of its output `key`.
    pub fn corruption_of_output(self, strictness: Strictness, key: &Key<'a>) -> Result<Term> {
        Ok(match strictness {
            Strictness::Strict => self.terms.secret(key.term),
            Strictness::Public => self.terms.corrupt(key.term),
            Strictness::Plain => self.falls_with_its_messages(key)?,
        })
    }

    /// That the adversary holds `key` only if it may know all that `key` protects.
    pub fn falls_with_its_messages(self, key: &Key<'a>) -> Result<Term> {
        Ok(self.terms.implies(
            self.terms.corrupt(key.term),
            self.protected_by(key)?.is_public(self.terms),
        ))
    }
}
