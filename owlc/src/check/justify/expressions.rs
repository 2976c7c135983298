//! The values of a tree's pure expressions, by the checker's own rules, and the
//! goals of those that reveal something or may halt.

use super::outline::Action;
use super::trees::Walk;
use crate::check::atoms::Mode;
use crate::check::context::Checked;
use crate::check::goals::Goals;
use crate::check::terms::{Sort, Term};
use crate::check::values::{Form, PublicKey, Value};
use crate::concrete::ir::Purpose;
use crate::resolve::{self, BuiltIn, Kind, Operator};
use crate::settings::Primitive;
use crate::spec::{Cipher, Expr, Function, Scheme};

impl<'a> Walk<'a, '_> {
    pub fn expr(&mut self, expr: &Expr) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        Ok(match expr {
            Expr::Var(var) => match self.variables.get(var) {
                Some(value) => value.clone(),
                None => return self.departs("uses a variable that it has not bound"),
            },
            Expr::Unit => terms.unit(),
            Expr::Bool(true) => self.built_in(BuiltIn::True, &[]),
            Expr::Bool(false) => self.built_in(BuiltIn::False, &[]),
            Expr::Int(value) => terms.public(terms.number(terms.integer(*value))),
            Expr::Bytes(bytes) => terms.public(terms.literal(bytes)),
            Expr::Name(name) => {
                self.supplied.insert(name.clone());
                self.name(name)
            }
            Expr::PublicKey(name) => {
                self.supplied.insert(name.clone());
                let secret = self.name(name);
                let signs = |form: &Form<'a>| matches!(form, Form::Name(key) if PublicKey::Verify.belongs_to(meaning.kind(key.ty)));
                if secret.forms.iter().any(|(_, form)| signs(form)) {
                    self.built_in(BuiltIn::VerifyKey, &[secret])
                } else {
                    self.built_in(BuiltIn::EncryptKey, &[secret])
                }
            }
            Expr::Apply(Function::Slice, operands) => self.derivation(operands)?,
            Expr::Apply(function, operands) => {
                let operands = self.all(operands)?;
                self.apply(*function, &operands)?
            }
            Expr::Struct(name, fields) => {
                let fields = self.all(fields)?;
                self.structure(name, fields)?
            }
            Expr::Variant(name, tag, payload) => {
                let payload = payload.as_ref().map(|it| self.expr(it)).transpose()?;
                self.variant(name, *tag, payload)?
            }
            Expr::IsVariant(name, value) => {
                let value = self.expr(value)?;
                self.variant_is_public(&value)?;
                match meaning.items.functions.get(name) {
                    Some(&resolve::Function::Variant(_, position)) => {
                        meaning.variant_test(&value, terms.is_variant(value.term, position))
                    }
                    _ if name == "Some" => self.built_in(BuiltIn::IsSome, &[value]),
                    _ => self.built_in(BuiltIn::IsNone, &[value]),
                }
            }
            // To the checker a struct or an enum is its bytes already.
            Expr::Serialize(value) => self.expr(value)?,
            Expr::Fit(value, ty) => {
                let value = self.expr(value)?;
                self.fit(&value, ty)?;
                value
            }
        })
    }

    pub fn all(&mut self, exprs: &[Expr]) -> Checked<Vec<Value<'a>>> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// The goal of every declassification: the value that it gives is public.
    pub fn declassify(&mut self, function: Function, operands: &[Expr]) -> Checked<Value<'a>> {
        let operands = self.all(operands)?;
        let value = self.apply(function, &operands)?;
        let (place, hint) = match function {
            Function::Identity => (
                "a field, parameter or result that generated code holds in the clear",
                "give it a type that is secret in every case; beside a struct, the other side of an `if` type is read as that struct",
            ),
            Function::Equal => (
                "a comparison, whose answer generated code holds in the clear",
                "compare public data, or compare with a nonce by `checknonce`",
            ),
            Function::Mac(..) | Function::Sign => (
                "a tag or signature that generated code holds in the clear",
                "authenticate public data, such as a ciphertext, with a key for public data",
            ),
            _ => (
                "a result that generated code holds in the clear",
                "apply this function only to public data, or to a key of its kind",
            ),
        };
        let terms = self.checker.terms;
        self.require(value.contents.must_be_public(terms, place, hint))?;
        Ok(value)
    }

    fn apply(&mut self, function: Function, operands: &[Value<'a>]) -> Checked<Value<'a>> {
        use Function::*;
        let meaning = self.checker.meaning;
        let hash = meaning.formats.settings.algorithms.hash;
        self.halting_is_public(function, operands)?;
        let built_in = match (function, operands, self.purpose) {
            (Identity, [value], _) => return Ok(value.clone()),
            (Not, [_], _) => BuiltIn::Not,
            (And, [_, _], _) => BuiltIn::And,
            (Equal, [_, _], Some(Purpose::NonceCheck)) => BuiltIn::CheckNonce,
            (Equal, [_, _], _) => BuiltIn::Equal,
            (Add, [_, _], _) => BuiltIn::Plus,
            (Multiply, [_, _], _) => BuiltIn::Times,
            (Length, [_], _) => BuiltIn::Length,
            (Concat, [_, _], _) => BuiltIn::Concat,
            (Xor, [_, _], _) => BuiltIn::Xor,
            (Operator(it), ..) if operands.len() == it.signature().1.len() => BuiltIn::Operator(it),
            (Hash(used), [_], _) if used == hash => BuiltIn::Hash,
            (DhPublic, [_], Some(Purpose::EncryptKey)) => BuiltIn::EncryptKey,
            (DhPublic, [_], _) => BuiltIn::DhPublic,
            (DhShared, [_, _], _) => BuiltIn::DhCombine,
            (IsGroupElement, [_], _) => BuiltIn::IsGroupElement,
            (Hmac(_) | Seal(Cipher::XChaCha20Poly1305), _, Some(Purpose::Function(name))) => {
                return self.bound_function(name, function, operands);
            }
            (Opens(Cipher::XChaCha20Poly1305), ..) => {
                return Ok(meaning.opaque(meaning.primitive(function, operands), operands));
            }
            (Opened(_) | Decrypted(_), ..) => return Ok(meaning.plaintext(function, operands)),
            // Anything else needs a typing rule that was applied to these very operands.
            _ => return self.perform(Action::Apply(function), operands),
        };
        if let BuiltIn::DhPublic | BuiltIn::DhCombine | BuiltIn::CheckNonce = built_in {
            let keys: Vec<_> = operands.iter().map(|it| self.as_key(it)).collect();
            return Ok(self.built_in(built_in, &keys));
        }
        Ok(self.built_in(built_in, operands))
    }

    /// A function halts with `Length` on the lengths of its operands, and with
    /// `WeakKey` on the contents of a point.
    fn halting_is_public(&mut self, function: Function, operands: &[Value<'a>]) -> Checked<()> {
        use Function::*;
        let (measured, has_point) = match function {
            DhShared => (2, true),
            Encrypt(scheme) => (1, scheme == Scheme::PublicKey),
            Operator(operator) => return self.operator_halts_publicly(operator, operands),
            Seal(_) | Mac(..) => (2, false),
            DhPublic | Sign | Opens(_) => (1, false),
            Identity | Not | And | Equal | AtMost | Sum | Difference | Minimum | Add | Multiply
            | Length | Concat | Slice | Xor | Encode(_) | Hash(_) | Hmac(_) | Kdf(_)
            | Expand(_) | Unpadded | MacHolds(..) | Opened(_) | IsGroupElement | Decrypts(_)
            | Decrypted(_) | SignatureHolds => (0, false),
        };
        for operand in operands.iter().take(measured) {
            self.length_is_public(operand)?;
        }
        match operands.first().filter(|_| has_point) {
            Some(point) => self.require(point.contents.must_be_public(
                self.checker.terms,
                "a test for a weak key, on which generated code halts",
                "use a public point",
            )),
            None => Ok(()),
        }
    }

    /// Whether an operator halts depends on its numbers, and on the lengths of its bytes.
    fn operator_halts_publicly(
        &mut self,
        operator: Operator,
        operands: &[Value<'a>],
    ) -> Checked<()> {
        let (name, kinds, _) = operator.signature();
        for (operand, kind) in operands.iter().zip(kinds).filter(|_| operator.may_halt()) {
            let tested = if *kind == Kind::Bytes {
                &operand.length
            } else {
                &operand.contents
            };
            let place = format!("a test by `{name}`, on which generated code halts");
            self.require(tested.must_be_public(
                self.checker.terms,
                &place,
                "use public numbers, and bytes whose length is public",
            ))?;
        }
        Ok(())
    }

    /// The value of the uninterpreted `func` that the settings bind to `function`.
    pub fn bound_function(
        &self,
        name: &str,
        function: Function,
        operands: &[Value<'a>],
    ) -> Checked<Value<'a>> {
        let meaning = self.checker.meaning;
        let settings = meaning.formats.settings;
        let bound = settings
            .functions
            .get(name)
            .map(|primitive| match primitive {
                Primitive::Hmac => Function::Hmac(settings.algorithms.hash),
                Primitive::ExtendedSeal => Function::Seal(Cipher::XChaCha20Poly1305),
                Primitive::ExtendedOpen => Function::Opens(Cipher::XChaCha20Poly1305),
            });
        if bound != Some(function) {
            return self.departs(&format!("gives `{name}` another meaning than the settings"));
        }
        let arguments = operands.iter().map(|operand| operand.term).collect();
        let term = (meaning.terms).declared("function", name, arguments, Sort::Bytes);
        Ok(meaning.opaque(term, operands))
    }

    /// A part of a KDF's output, which the source must have derived on the way here.
    fn derivation(&mut self, operands: &[Expr]) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        let hash = meaning.formats.settings.algorithms.hash;
        if let [
            Expr::Apply(function, inputs),
            Expr::Int(start),
            Expr::Int(length),
        ] = operands
            && let Some(name) = [
                (Function::Kdf(hash), "kdf"),
                (Function::Expand(hash), "expand"),
            ]
            .into_iter()
            .find_map(|(known, name)| (known == *function).then_some(name))
            && let [inputs @ .., Expr::Int(total)] = inputs.as_slice()
            && start.saturating_add(*length) <= *total
        {
            let mut inputs: Vec<_> = self.all(inputs)?.iter().map(|input| input.term).collect();
            if name == "expand" && !inputs.is_empty() {
                inputs.insert(1, terms.literal(&[]));
            }
            let place = [*start, *length].map(|bytes| terms.integer(bytes));
            let term = terms.bytes(name, [&inputs[..], &place].concat());
            if let Some(value) = self.established(term).next() {
                return Ok(value.clone());
            }
        }
        self.departs("derives a key that the source does not")
    }

    /// What the source has established of `term` on the way here, earliest first.
    fn established(&self, term: Term) -> impl Iterator<Item = &Value<'a>> {
        let (known, here) = (self.known.iter(), self.point());
        known
            .filter(move |(point, value)| value.term == term && self.visits.leads_to(*point, here))
            .map(|(_, value)| value)
    }

    /// The value as a name or a public key, if an annotation has shown it to be one.
    fn as_key(&self, value: &Value<'a>) -> Value<'a> {
        let is_key = |value: &&Value<'a>| {
            let mut forms = value.forms.iter();
            forms.any(|(_, form)| matches!(form, Form::Name(_) | Form::PublicKey(..)))
        };
        let mut candidates = [value].into_iter().chain(self.established(value.term));
        candidates.find(is_key).unwrap_or(value).clone()
    }

    /// An unused `get` in a ghost has no instance, so only a use of its value is refused.
    pub fn name(&self, name: &str) -> Value<'a> {
        let known = self.names.get(name).cloned();
        known.unwrap_or_else(|| self.checker.meaning.unusable())
    }

    /// Every struct that running code builds holds its constants, which `parse` relies on.
    pub fn structure(&mut self, name: &str, values: Vec<Value<'a>>) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        let (Some(&resolve::Function::Struct(declaration)), Some(format)) = (
            meaning.items.functions.get(name),
            self.program.structure(name),
        ) else {
            return self.departs("builds an unknown struct");
        };
        let mut given = values.into_iter().zip(&format.fields);
        let mut fields = Vec::new();
        for field in &declaration.fields {
            if meaning.is_ghost(&field.ty) {
                fields.push(terms.ghost(terms.fresh(&field.name.text, Sort::Bytes)));
                continue;
            }
            let Some((value, format)) = given.next() else {
                return self.departs("leaves a field out");
            };
            self.fit(&value, &format.ty)?;
            if let Some(constant) = meaning.formats.constant(&field.ty) {
                let goal = Goals::one(
                    terms.equal(value.term, terms.literal(&constant)),
                    format!("the field `{}` may not hold its constant", field.name.text),
                    "write the constant that the struct declares",
                );
                self.require(goal.demanded_by(field.ty.span))?;
            }
            fields.push(value);
        }
        if given.next().is_some() {
            return self.departs("adds a field");
        }
        let term = meaning.wire_form(&fields);
        let form = Form::Struct {
            declaration,
            indices: None,
            fields,
        };
        Ok(terms.value(term, form))
    }

    pub fn variant(
        &mut self,
        name: &str,
        tag: Option<u8>,
        payload: Option<Value<'a>>,
    ) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        match (meaning.items.functions.get(name), tag) {
            (Some(&resolve::Function::Variant(declaration, position)), Some(tag))
                if usize::from(tag) == position + 1 =>
            {
                let format = self.program.enumeration(&declaration.name.text);
                let ty = format.and_then(|it| it.variants.get(position)?.payload.as_ref());
                if let Some((payload, ty)) = payload.as_ref().zip(ty) {
                    self.fit(payload, ty)?;
                }
                let term = terms.variant(position, meaning.wire_form(payload.as_slice()));
                let mut payloads = vec![None; declaration.variants.len()];
                payloads[position] = payload;
                let form = Form::Enum {
                    declaration: Some(declaration),
                    indices: None,
                    payloads,
                };
                Ok(terms.value(term, form))
            }
            (_, None) if name == if payload.is_some() { "Some" } else { "None" } => {
                Ok(terms.option(payload))
            }
            _ => self.departs(&format!("builds `{name}` with the wrong tag")),
        }
    }

    fn built_in(&self, function: BuiltIn, operands: &[Value<'a>]) -> Value<'a> {
        let mode = Mode::Code(&self.checker.site);
        self.checker.meaning.built_in(function, operands, mode)
    }
}
