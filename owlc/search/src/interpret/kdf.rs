//! Key derivation. The tables decide which outputs are secret; the hints play no part.

use owl_runtime as rt;

use super::corruption::SESSIONS;
use super::crypto::{Role, reveal};
use super::props::{Truth, or};
use super::{Outcome, Run, Scope, Stop, Value};
use crate::program::{KEY_LENGTH, kind_of, length_of};
use crate::tree::{Form, Node};

/// HKDF gives a prefix of this, whatever length is asked for.
const LONGEST_OUTPUT: usize = 3 * KEY_LENGTH;

/// A table, in the scope of its rows.
type Table<'a> = (&'a Node, Scope<'a>);

/// An output, and each secret key that it comes from, with its table.
type Derivation<'a> = (rt::Secret<LONGEST_OUTPUT>, Vec<(Vec<u8>, Table<'a>)>);

fn with_inputs<'a>(scope: &Scope<'a>, other: &[u8], info: &[u8]) -> Scope<'a> {
    scope
        .with("other", Value::Bytes(other.to_vec()))
        .with("info", Value::Bytes(info.to_vec()))
}

impl<'a> Run<'a> {
    fn inputs(&mut self, atoms: &[Node], scope: &Scope<'a>) -> Outcome<[Vec<u8>; 3]> {
        Ok([
            self.bytes(&atoms[0], scope)?,
            self.bytes(&atoms[1], scope)?,
            self.bytes(&atoms[2], scope)?,
        ])
    }

    /// The table of each `odh` declaration, with the shared secret that it is for.
    fn odh_tables(&mut self, salt: &[u8], info: &[u8]) -> Outcome<Vec<(Vec<u8>, Table<'a>)>> {
        let mut tables = Vec::new();
        for odh in self.program.all(Form::Odh) {
            let sessions = if odh[0].form == Form::At {
                self.sessions().max(SESSIONS)
            } else {
                1
            };
            for scope in (0..sessions).map(Scope::at) {
                let (left, right) = (self.name(&odh[1], &scope)?.0, self.name(&odh[2], &scope)?.0);
                let point = self.point(&left, Form::Dh)?;
                tables.push((
                    self.combine(&point, &right)?,
                    (&odh[3], with_inputs(&scope, salt, info)),
                ));
            }
        }
        Ok(tables)
    }

    pub(super) fn in_odh(&mut self, atoms: &[Node], scope: &Scope<'a>) -> Outcome<Truth> {
        let [salt, ikm, info] = self.inputs(atoms, scope)?;
        let mut covered = (ikm.len() <= KEY_LENGTH).then_some(false);
        for (shared, (table, scope)) in self.odh_tables(&salt, &info)? {
            for row in &table[0].parts {
                let holds = self.unfold(&row[0], &scope)?;
                if shared == ikm {
                    covered = or(covered, holds);
                }
            }
        }
        Ok(covered)
    }

    /// The output of `kdf_expand` on stand-ins, and the table of its key.
    fn expansion(&mut self, key: &Node, info: &Node, scope: &Scope<'a>) -> Outcome<Derivation<'a>> {
        let (key, info) = (self.bytes(key, scope)?, self.bytes(info, scope)?);
        let (mut ideal, mut tables) = (key.clone(), Vec::new());
        for form in [Form::ExpandKey, Form::NamedKey] {
            if let Some((ty, inner)) = self.key_type(&key, form) {
                let table = self.program.expansions(ty).ok_or(Stop::Stuck)?;
                tables.push((
                    key.clone(),
                    (table, inner.with("info", Value::Bytes(info.clone()))),
                ));
                ideal = self.stand_in(&key, form);
            }
        }
        Ok((rt::expand(rt::Hash::Sha256, &ideal, [&info]), tables))
    }

    /// The output of `kdf` on stand-ins, and the tables of the keys among its inputs.
    fn extraction(&mut self, atoms: &[Node], scope: &Scope<'a>) -> Outcome<Derivation<'a>> {
        let [salt, ikm, info] = self.inputs(atoms, scope)?;
        let (mut ideal_salt, mut ideal_ikm) = (salt.clone(), ikm.clone());
        let mut tables: Vec<(Vec<u8>, Table<'a>)> = Vec::new();
        if let Some((ty, inner)) = self.key_type(&salt, Form::SaltKey) {
            tables.push((salt.clone(), (&ty[0], with_inputs(&inner, &ikm, &info))));
            ideal_salt = self.stand_in(&salt, Form::SaltKey);
        }
        for (at, window) in ikm.windows(KEY_LENGTH).enumerate() {
            match self.keys.get(window).map(|key| key.role.clone()) {
                Some(Role::Typed(ty, inner)) if ty.form == Form::IkmKey => {
                    tables.push((window.to_vec(), (&ty[0], with_inputs(&inner, &salt, &info))));
                }
                Some(Role::Shared) => {
                    tables.extend(
                        self.odh_tables(&salt, &info)?
                            .into_iter()
                            .filter(|(shared, _)| shared == window),
                    );
                }
                _ => continue,
            }
            ideal_ikm[at..at + KEY_LENGTH].copy_from_slice(&self.keys[window].stand_in);
        }

        Ok((
            rt::kdf(rt::Hash::Sha256, &ideal_salt, [&ideal_ikm], [&info]),
            tables,
        ))
    }

    /// The piece `index` of `kinds`, and whether it is secret. An expansion has two inputs.
    pub(super) fn derive(
        &mut self,
        kinds: &Node,
        index: &Node,
        atoms: &[Node],
        scope: &Scope<'a>,
    ) -> Outcome<(Vec<u8>, bool)> {
        let (kinds, index) = (&kinds.parts, index.number());
        let (output, tables) = match atoms {
            [key, info] => self.expansion(key, info, scope)?,
            _ => self.extraction(atoms, scope)?,
        };
        let length = length_of(kinds.get(index).ok_or(Stop::Stuck)?);
        let start: usize = kinds[..index].iter().map(length_of).sum();
        let output = reveal(&output);
        let stand_in = output.get(start..start + length).ok_or(Stop::Stuck)?;

        let mut is_covered = false;
        for (parent, (table, scope)) in tables {
            for row in &table[0].parts {
                if !self.unfold(&row[0], &scope)?.ok_or(Stop::Stuck)? {
                    continue;
                }
                is_covered = true;
                let pieces = &row[1].parts;
                // What comes after a piece does not move it.
                let cut = pieces.iter().take(index + 1).map(|it| kind_of(&it[0]));
                if !cut.eq(kinds[..=index].iter().map(|kind| kind.form)) {
                    // Cut in another way, any piece may hold a part of a secret one.
                    return Ok((self.disguised(stand_in, true), true));
                }
                if pieces[index].form != Form::Public {
                    let value = self.disguised(stand_in, true);
                    self.register(
                        &value,
                        stand_in.to_vec(),
                        Role::Typed(&pieces[index][0], scope),
                    );
                    self.guard(&parent, &value)?;
                    return Ok((value, true));
                }
            }
        }
        Ok((
            if is_covered {
                self.disguised(stand_in, false)
            } else {
                stand_in.to_vec()
            },
            false,
        ))
    }
}
