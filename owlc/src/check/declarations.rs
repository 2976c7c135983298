//! Checks the declarations on which the typing rules rely.
//!
//! A key gets its name type from a declared name, from a derived name, or from a row of a table
//! that one of those or an `odh` has. All of them are checked here, before any verdict.

use std::collections::{BTreeMap, BTreeSet};

use super::bytes::MIN_NAME_LENGTH;
use super::context::{Checked, Checker};
use super::goals::Goals;
use super::kdf::{output_kind, padded_twin};
use super::keys::Row;
use super::terms::{FALSE, Shape, Sort, TRUE, Term, Terms};
use super::values::{Key, Scope};
use crate::concrete::ir::Part;
use crate::diagnostic::{Diagnostic, Span};
use crate::resolve::DerivedName;
use crate::syntax::ast::{
    self, DeclarationKind, KdfPosition, NameDefinition, NameTypeKind, Strictness,
};

const KIND_HINT: &str =
    "give the piece the kind of its name type: `kdfkey`, `enckey`, `mackey` or the same `nonce`";

/// For each key, the declared names that it or the keys derived from it protect.
type Protection = BTreeMap<String, (Span, BTreeSet<String>)>;

/// A way for a second KDF, with the same key and info, to give the bytes of a first.
struct Overlap {
    /// The second's input in the position that the key is not in.
    other: Term,
    condition: Term,
    message: &'static str,
    hint: &'static str,
}

impl Overlap {
    fn same(other: Term) -> Self {
        Self {
            other,
            condition: TRUE,
            message: "two rows, or one at different indices, may cover the same inputs with different outputs",
            hint: "make the conditions exclude each other",
        }
    }

    fn of_salts(terms: &Terms, salt: Term) -> Vec<Self> {
        let (other, condition) = padded_twin(terms, salt);
        let padded = Self {
            other,
            condition,
            message: "salts of two lengths may be one HMAC key, but the rows give them different outputs",
            hint: "HMAC pads its key with zeros: fix the length in each row, as in `length(salt) == 32`",
        };
        vec![Self::same(salt), padded]
    }
}

impl<'a> Checker<'a> {
    pub fn declarations(&mut self) -> Checked<()> {
        let (meaning, terms) = (self.meaning, self.terms);
        for declaration in meaning.items.declarations {
            match &*declaration.kind {
                DeclarationKind::Name(ast::NameDeclaration {
                    head,
                    definition: NameDefinition::Base { ty, .. },
                }) => {
                    if meaning.formats.name_type_length(ty)? < MIN_NAME_LENGTH {
                        let hint = format!(
                            "a name needs at least {MIN_NAME_LENGTH} bytes; take shorter values from a `def` without a body"
                        );
                        return Err(Diagnostic::new(
                            ty.span,
                            "this name is short enough to guess",
                            hint,
                        )
                        .into());
                    }
                    let scope = meaning.generic(head.indices.iter(), &[], Terms::fresh).0;
                    self.name_type(ty, &scope)?;
                    self.note_exposure(&head.name.text, ty, &scope)?;
                }
                DeclarationKind::NameType(definition) => {
                    let indices = definition.head.indices.iter();
                    let (scope, _) = meaning.generic(indices, &definition.parameters, Terms::fresh);
                    self.name_type(&definition.body, &scope)?;
                }
                DeclarationKind::Odh(odh) => {
                    let (scope, _) = meaning.generic(odh.head.indices.iter(), &[], Terms::fresh);
                    self.table(&odh.table, &scope)?;
                }
                DeclarationKind::Struct(structure) => self.structure(structure)?,
                _ => {}
            }
        }
        refuse_key_cycles(&self.protection()?)?;
        for derived in &meaning.items.derived_names {
            self.derived_name(derived)?;
        }

        let (salt, info) = (
            terms.fresh("salt", Sort::Bytes),
            terms.fresh("info", Sort::Bytes),
        );
        let rows = meaning.odh_rows(salt, info, Terms::fresh)?;
        for overlap in Overlap::of_salts(terms, salt) {
            let twins = meaning.odh_rows(overlap.other, info, Terms::fresh)?;
            for (position, first) in rows.iter().enumerate() {
                for second in &twins[position..] {
                    let same_key = terms.equal(first.secret, second.secret);
                    self.require_agreement(&first.row, &second.row, same_key, &overlap)?;
                }
            }
        }
        Ok(())
    }

    /// What each declared key protects, by its own name type or through an `odh`.
    fn protection(&self) -> Checked<Protection> {
        let (meaning, terms) = (self.meaning, self.terms);
        let mut protection = Protection::new();
        for declaration in meaning.items.declarations {
            match &*declaration.kind {
                DeclarationKind::Name(ast::NameDeclaration {
                    head,
                    definition: NameDefinition::Base { ty, .. },
                }) => {
                    let (scope, _) = meaning.generic(head.indices.iter(), &[], Terms::fresh);
                    let entry = protection
                        .entry(head.name.text.clone())
                        .or_insert((ty.span, BTreeSet::new()));
                    self.collect_protected(ty, &scope, &mut entry.1, &mut BTreeSet::new())?;
                }
                DeclarationKind::Odh(odh) => {
                    let (scope, _) = meaning.generic(odh.head.indices.iter(), &[], Terms::fresh);
                    let inputs = [terms.fresh("input", Sort::Bytes); 3];
                    let inner = meaning.table_scope(&odh.table, &scope, inputs);
                    let rows = meaning.rows(&odh.table, &inner, Terms::fresh)?;
                    for exponent in meaning.exponents(odh, &scope)? {
                        let Some(name) = self.declared_name(exponent) else {
                            return Err(Diagnostic::new(
                                declaration.span,
                                "an `odh` needs two declared names",
                                "declare each with `name .. : DH`",
                            )
                            .into());
                        };
                        let (_, names) = protection
                            .entry(name)
                            .or_insert((declaration.span, BTreeSet::new()));
                        for (row, ty) in outputs(&rows) {
                            self.collect_protected(ty, &row.scope, names, &mut BTreeSet::new())?;
                        }
                    }
                }
                _ => {}
            }
        }
        Ok(protection)
    }

    /// Holds the name type of a derived name to the rules for a row's output, whatever
    /// the variables around it are. A parameter can have that type although no row gives it.
    fn derived_name(&mut self, derived: &DerivedName<'a>) -> Checked<()> {
        let (meaning, ty) = (self.meaning, derived.ty);
        self.require_derivable(ty)?;
        let kind = &derived.slice.row[derived.slice.index];
        let cut = meaning.formats.length_constant(kind)?;
        let needed = meaning.formats.name_type_length(ty)?;
        if cut != needed {
            let message = format!(
                "a name of this type has {needed} bytes, but its piece of the output has {cut}"
            );
            let refusal = Diagnostic::new(ty.span, message, KIND_HINT);
            return Err(refusal.note(Some(kind.span), "the piece").into());
        }
        // The same bytes are meant, so the name is sound all the same.
        if output_kind(meaning.kind(ty)) != Some(&kind.text) {
            let message = "this piece is of another kind than its name type";
            let warning = Diagnostic::warning(kind.span, message, KIND_HINT);
            self.findings.warnings.push(warning);
        }
        let binders = derived.binders.iter().copied();
        let (scope, _) = meaning.bind(&Scope::default(), binders, Terms::fresh);
        self.name_type(ty, &scope)?;
        self.collect_protected(ty, &scope, &mut BTreeSet::new(), &mut BTreeSet::new())
    }

    fn require_derivable(&self, ty: &'a ast::NameType) -> Checked<()> {
        if output_kind(self.meaning.kind(ty)).is_some() {
            return Ok(());
        }
        let hint = "derive nonces and symmetric keys only";
        Err(Diagnostic::new(ty.span, "a KDF cannot yield a key pair", hint).into())
    }

    /// No row need give `key` its type, so its cycles are not among those of the declarations.
    pub fn refuse_cycles_through(&self, span: Span, key: &Key<'a>) -> Checked<()> {
        let (mut pending, mut sources) = (vec![key.term], Vec::new());
        let mut seen = BTreeSet::new();
        while let Some(term) = pending.pop() {
            sources.extend(self.declared_name(term));
            for (function, count) in [("kdf", 2), ("expand", 1), ("append", 2)] {
                let inputs = self.terms.arguments(term, function).into_iter().flatten();
                pending.extend(inputs.take(count).filter(|input| seen.insert(input.0)));
            }
        }
        if sources.is_empty() {
            return Ok(());
        }
        let mut protection = self.protection()?;
        for source in sources {
            let (_, names) = protection.entry(source).or_default();
            self.collect_protected(key.ty, &key.scope, names, &mut BTreeSet::new())?;
        }
        // The declarations have no cycle by themselves, so this key is at fault.
        protection.values_mut().for_each(|entry| entry.0 = span);
        refuse_key_cycles(&protection)
    }

    /// A parser takes all the zeros at the end for padding, so the field before it must stop that.
    fn structure(&mut self, structure: &'a ast::Struct) -> Checked<()> {
        let (meaning, terms) = (self.meaning, self.terms);
        let (scope, _) = meaning.generic(&structure.indices, &structure.parameters, Terms::fresh);
        let (_, values, fact) = meaning.assume_fields(&structure.fields, &scope)?;
        let fields = structure.fields.iter().zip(values).rev();
        let mut on_the_wire = fields.filter(|(field, _)| !meaning.is_ghost(&field.ty));
        let Some((last, _)) = on_the_wire.next() else {
            return Ok(());
        };
        if meaning.formats.delimiter(structure, last) != Some(Part::Padding) {
            return Ok(());
        }
        let stops = on_the_wire.next().map_or(FALSE, |(_, marker)| {
            let is_zero = terms.equal(marker.term, terms.literal(&[0]));
            terms.and([
                terms.has_size(marker.term, terms.integer(1)),
                terms.not(is_zero),
            ])
        });
        let goal = Goals::one(
            stops,
            "nothing marks where this padding starts",
            "put one byte before it that is never zero, as in `(b : Data<adv> |1| {b != 0x00})`",
        );
        self.require(last.ty.span, goal.when(terms, fact))
    }

    fn name_type(&mut self, ty: &'a ast::NameType, scope: &Scope<'a>) -> Checked<()> {
        let any = |name| self.terms.fresh(name, Sort::Bytes);
        if let Some((message, scope)) = self.meaning.message_of(&ty.kind, scope, any("nonce")) {
            self.meaning.assume(any("message"), message, &scope)?;
        }
        let NameTypeKind::Kdf(key_position, table) = &*ty.kind else {
            return Ok(());
        };
        let ([key, other, info], rows) = self.table(table, scope)?;
        let overlaps = match key_position {
            KdfPosition::Salt | KdfPosition::Expand => vec![Overlap::same(other)],
            KdfPosition::Ikm => Overlap::of_salts(self.terms, other),
        };
        for overlap in overlaps {
            let inner = self
                .meaning
                .table_scope(table, scope, [key, overlap.other, info]);
            let twins = self.meaning.rows(table, &inner, Terms::fresh)?;
            for (position, first) in rows.iter().enumerate() {
                for second in &twins[position..] {
                    self.require_agreement(first, second, TRUE, &overlap)?;
                }
            }
        }
        Ok(())
    }

    /// Checks each row by itself, and returns any inputs with the rows for them.
    fn table(
        &mut self,
        table: &'a ast::KdfTable,
        scope: &Scope<'a>,
    ) -> Checked<([Term; 3], Vec<Row<'a>>)> {
        let (meaning, terms) = (self.meaning, self.terms);
        let inputs = ["key", "other", "info"].map(|name| terms.fresh(name, Sort::Bytes));
        let rows = meaning.rows(
            table,
            &meaning.table_scope(table, scope, inputs),
            Terms::fresh,
        )?;
        for (row, ty) in outputs(&rows) {
            if terms.subterms([row.condition]).contains(&inputs[0]) {
                let hint = "which row applies is public, so it may depend only on the other inputs";
                return Err(Diagnostic::new(
                    row.case.condition.span,
                    "this condition depends on the key itself",
                    hint,
                )
                .into());
            }
            self.require_derivable(ty)?;
            self.supposing(row.condition, |checker| checker.name_type(ty, &row.scope))?;
        }
        for row in &rows {
            for (strictness, ty) in &row.case.outputs {
                if *strictness == Strictness::Plain {
                    self.note_exposure("a derived key", ty, &row.scope)?;
                }
            }
        }
        Ok((inputs, rows))
    }

    /// Whoever corrupts a key gets its messages. That is a `corr` rule which nobody wrote, so the report has it.
    fn note_exposure(
        &mut self,
        key: &str,
        ty: &'a ast::NameType,
        scope: &Scope<'a>,
    ) -> Checked<()> {
        let any = Key {
            term: self.terms.fresh("key", Sort::Bytes),
            ty,
            scope: scope.clone(),
        };
        let exposure = self.exposure(key, &any)?;
        let exposures = &mut self.findings.exposures;
        exposures.extend(exposure.map(|text| (ty.span, text)));
        Ok(())
    }

    /// The report's entry for `key`, which it calls `called`, if that protects any name.
    pub fn exposure(&self, called: &str, key: &Key<'a>) -> Checked<Option<String>> {
        let members = self.meaning.protected_by(key)?.0.into_iter();
        let names: BTreeSet<_> = members
            .filter_map(|member| Some(self.terms.describe(member.name?)))
            .collect();
        let names = Vec::from_iter(names).join(", ");
        Ok((!names.is_empty()).then(|| format!("{called} gives away {names}")))
    }

    /// One output must have one type, whichever hint a party gives.
    fn require_agreement(
        &mut self,
        first: &Row<'a>,
        second: &Row<'a>,
        same_key: Term,
        overlap: &Overlap,
    ) -> Checked<()> {
        let same = self.meaning.same_outputs(first, second)?;
        let goal = Goals::one(same, overlap.message, overlap.hint);
        let both = self.terms.and([
            same_key,
            overlap.condition,
            first.condition,
            second.condition,
        ]);
        self.require(
            second.case.condition.span,
            goal.when(self.terms, both)
                .demanded_by(first.case.condition.span),
        )
    }

    fn declared_name(&self, term: Term) -> Option<String> {
        match &*self.terms.node(term).shape {
            Shape::Declared("name", name, _) => Some(name.clone()),
            _ => None,
        }
    }

    fn collect_protected(
        &self,
        ty: &'a ast::NameType,
        scope: &Scope<'a>,
        names: &mut BTreeSet<String>,
        seen: &mut BTreeSet<&'a str>,
    ) -> Checked<()> {
        let (meaning, terms) = (self.meaning, self.terms);
        let unfolded = meaning.unfold(ty, scope)?;
        if unfolded.origin.is_some_and(|(name, _)| !seen.insert(name)) {
            return Ok(());
        }
        let nonce = terms.fresh("nonce", Sort::Bytes);
        if let Some((message, scope)) = meaning.message_of(unfolded.kind, &unfolded.scope, nonce) {
            let label = meaning.covering_label(message, &scope)?;
            if meaning.has_undeclared_name(&label) {
                let hint = "either could include the key itself; send the inputs of a derived name in its place";
                return Err(Diagnostic::new(
                    message.span,
                    "a key cannot protect `top` or a derived name",
                    hint,
                )
                .into());
            }
            names.extend(
                label
                    .0
                    .iter()
                    .filter_map(|member| self.declared_name(member.name?)),
            );
        }
        if let NameTypeKind::Kdf(_, table) = unfolded.kind {
            let inputs = [terms.fresh("input", Sort::Bytes); 3];
            let rows = meaning.rows(
                table,
                &meaning.table_scope(table, &unfolded.scope, inputs),
                Terms::fresh,
            )?;
            for (row, ty) in outputs(&rows) {
                self.collect_protected(ty, &row.scope, names, seen)?;
            }
        }
        Ok(())
    }
}

fn outputs<'r, 'a>(rows: &'r [Row<'a>]) -> impl Iterator<Item = (&'r Row<'a>, &'a ast::NameType)> {
    rows.iter()
        .flat_map(|row| row.case.outputs.iter().map(move |(_, ty)| (row, ty)))
}

/// Encryption promises nothing for a key that is among its own messages.
fn refuse_key_cycles(protection: &Protection) -> Checked<()> {
    for (key, (span, direct)) in protection {
        let mut pending = Vec::from_iter(direct);
        let mut seen = BTreeSet::new();
        while let Some(name) = pending.pop() {
            if name == key {
                let message = format!("`{key}` protects itself, directly or through other keys");
                return Err(Diagnostic::new(
                    *span,
                    message,
                    "break the cycle: no key may be among its own messages",
                )
                .into());
            }
            if seen.insert(name) {
                pending.extend(protection.get(name).into_iter().flat_map(|(_, next)| next));
            }
        }
    }
    Ok(())
}
