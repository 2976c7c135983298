//! What fitting a value to a format reveals: whether it has the length, whether
//! it parses, and all of it if the format is public.

use super::outline::Way;
use super::trees::Walk;
use crate::check::context::Checked;
use crate::check::goals::Goals;
use crate::check::labels::Label;
use crate::check::meaning::Meaning;
use crate::check::terms::{FALSE, Sort, TRUE, Term};
use crate::check::values::{Form, Value};
use crate::concrete::ir::{Secrecy, Type};
use crate::resolve::{Function, TypeItem};
use crate::spec::{self, Alternative, Fault, Node, Part, Tree};
use crate::syntax::ast;

const LENGTH_TEST: &str = "a test of a length, on which generated code halts";
const LENGTH_HINT: &str = "lengths are never hidden: use `Data<l, |adv|>`";

/// What bytes are read as.
#[derive(Clone, Copy)]
pub(super) enum Format<'a> {
    Struct(&'a ast::Struct),
    Enum(&'a ast::Enum),
}

impl<'a, 'w> Walk<'a, 'w> {
    /// The goals of storing, passing or returning `value` as a `ty`.
    pub fn fit(&mut self, value: &Value<'a>, ty: &Type) -> Checked<()> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        if let Type::Bytes(_, Some(length)) = ty {
            let may_halt = terms.not(terms.has_size(value.term, terms.integer(*length)));
            let goals = value.length.must_be_public(terms, LENGTH_TEST, LENGTH_HINT);
            self.require(goals.when(terms, may_halt))?;
        }
        match ty {
            Type::Bool | Type::Int | Type::Bytes(Secrecy::Public, _) => {
                self.require(value.contents.must_be_public(
                    terms,
                    "a value that generated code holds in the clear",
                    "booleans and numbers are never hidden: keep a secret as bytes",
                ))
            }
            Type::Option(ty) => {
                self.variant_is_public(value)?;
                let payload = meaning.part_of(value, None, 0, &value.length);
                self.supposing(terms.is_variant(value.term, 0), |walk| {
                    walk.fit(&payload, ty)
                })
            }
            // Their parts were fitted when they were built.
            Type::Struct(_) | Type::Enum(_) => Ok(()),
            Type::Unit | Type::Bytes(Secrecy::Secret, _) => Ok(()),
        }
    }

    pub fn length_is_public(&mut self, value: &Value<'a>) -> Checked<()> {
        let terms = self.checker.terms;
        self.require(value.length.must_be_public(terms, LENGTH_TEST, LENGTH_HINT))
    }

    pub fn variant_is_public(&mut self, value: &Value<'a>) -> Checked<()> {
        let meaning = self.checker.meaning;
        let answer = meaning.variant_test(&meaning.unpacked(value), TRUE);
        self.require(answer.contents.must_be_public(
            meaning.terms,
            "the choice of a variant, which generated code holds in the clear",
            "choose a variant by a branch on public data",
        ))
    }

    /// The declaration that `alternatives` read. They must cut and test the bytes as it says.
    pub fn format(&self, alternatives: &[Alternative], is_enum: bool) -> Checked<Format<'a>> {
        let meaning = self.checker.meaning;
        let first = alternatives.first().map_or("", |first| &first.name);
        let part = |ty: &'a ast::Type| match meaning.wire_lengths([Some(ty)])[0] {
            Some(length) => Part::Fixed(length),
            None => Part::Rest,
        };
        let (format, expected) = match meaning.items.functions.get(first) {
            Some(&Function::Variant(declaration, _)) if is_enum => {
                let variants = (1..=u8::MAX).zip(&declaration.variants);
                let expected = variants.map(|(tag, (name, payload))| {
                    let payload = payload.iter().filter(|ty| !meaning.is_ghost(ty)).map(part);
                    let parts = [Part::Constant(vec![tag])].into_iter().chain(payload);
                    (name, parts.collect())
                });
                (Format::Enum(declaration), expected.collect())
            }
            Some(&Function::Struct(declaration)) if !is_enum => {
                let fields = declaration.fields.iter();
                let parts = fields.filter(|it| !meaning.is_ghost(&it.ty)).map(|field| {
                    let constant = meaning.formats.constant(&field.ty).map(Part::Constant);
                    let delimiter = meaning.formats.delimiter(declaration, field);
                    (constant.or(delimiter)).unwrap_or_else(|| part(&field.ty))
                });
                let only = (&declaration.name, parts.collect::<Vec<_>>());
                (Format::Struct(declaration), vec![only])
            }
            _ => return self.departs("parses an unknown format"),
        };
        let agrees = |(found, (name, parts)): (&Alternative, &(&ast::Ident, Vec<Part>))| {
            found.name == name.text && found.parts.iter().map(|(part, _)| part).eq(parts)
        };
        if alternatives.len() != expected.len() || !alternatives.iter().zip(&expected).all(agrees) {
            return self.departs(&format!("does not parse `{first}` as it is declared"));
        }
        Ok(format)
    }

    /// A value of the format always parses, and its variant is public. Of other bytes,
    /// parsing looks at the length, and at the contents to match a constant, a count or a tag.
    pub fn parsing_is_public(&mut self, bytes: &Value<'a>, format: Format<'a>) -> Checked<()> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        let bytes = meaning.unpacked(bytes);
        let has_count = matches!(format, Format::Struct(it) if meaning.has_delimiter(it));
        let (name, reads_contents) = match format {
            Format::Struct(it) => (&it.name.text, has_count || self.has_constant(it)),
            Format::Enum(it) => (&it.name.text, true),
        };
        let inspected = if reads_contents {
            &bytes.contents
        } else {
            &bytes.length
        };
        let goals = inspected.must_be_public(
            terms,
            &format!("a test whether bytes are a well-formed `{name}`, on which generated code branches or halts"),
            "bytes are parsed wherever a struct or an enum is expected: give a value of that type",
        );
        // Nothing tests a count, a varint or padding when a struct is built, so only its type vouches for that.
        let is_bytes = bytes.is(terms, |form| {
            parts(form, Some(format)).is_none()
                || has_count && matches!(form, Form::Struct { indices: None, .. })
        });
        self.require(goals.when(terms, is_bytes))
    }

    /// To take a struct apart tests nothing, but the rule of `parse` counts on its constants.
    /// Running code builds none without them. The caller may, where the type allows any bytes.
    pub fn holds_its_constants(&mut self, value: &Value<'a>, name: &str) -> Checked<()> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        let TypeItem::Struct(declaration) = meaning.items.types[name] else {
            return self.departs("takes apart what is not a struct");
        };
        if !self.has_constant(declaration)
            || !spec::filled_by_caller(self.program, meaning.formats.settings).contains(name)
        {
            return Ok(());
        }
        let format = Some(Format::Struct(declaration));
        self.require(Goals::one(
            (meaning.unpacked(value)).is(terms, |form| parts(form, format).is_some()),
            format!("this may be a `{name}` that the caller filled with other constants, and generated code would not test them"),
            "give the parameter or the host's result the struct's type in every case, or take bytes",
        ))
    }

    fn has_constant(&self, declaration: &ast::Struct) -> bool {
        let mut types = declaration.fields.iter().map(|field| &field.ty);
        types.any(|ty| self.checker.meaning.formats.constant(ty).is_some())
    }

    /// A branch that the source lacks. It must put together again what it takes apart,
    /// so that its value is the one that it was given.
    pub fn conversion(&mut self, tree: &'w Tree) -> Checked<Value<'a>> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        self.span = tree.span;
        match &tree.node {
            Node::Bind(steps, last) if steps.is_empty() => self.conversion(last),
            Node::Case(value, arms) if arms.iter().map(|arm| &arm.variant).eq(["Some", "None"]) => {
                let value = self.expr(value)?;
                self.variant_is_public(&value)?;
                let payload = meaning.part_of(&value, None, 0, &value.length);
                arms[0]
                    .payload
                    .iter()
                    .for_each(|&var| self.bind(var, &payload));
                let is_some = terms.is_variant(value.term, 0);
                self.rebuilds(&arms[0].tree, is_some, terms.option(Some(payload)).term)?;
                self.rebuilds(&arms[1].tree, terms.not(is_some), terms.option(None).term)?;
                Ok(value)
            }
            Node::Parse {
                bytes,
                alternatives,
                otherwise,
                ..
            } if matches!(otherwise.node, Node::Halt(Fault::Malformed)) => {
                let bytes = meaning.unpacked(&self.expr(bytes)?);
                let item = alternatives
                    .first()
                    .and_then(|it| meaning.items.types.get(&*it.name));
                let format =
                    self.format(alternatives, !matches!(item, Some(TypeItem::Struct(_))))?;
                self.parsing_is_public(&bytes, format)?;
                for (position, alternative) in alternatives.iter().enumerate() {
                    self.convert(&bytes, format, position, alternative)?;
                }
                Ok(bytes)
            }
            _ => self.departs("has a conversion that does more than convert"),
        }
    }

    fn convert(
        &mut self,
        bytes: &Value<'a>,
        format: Format<'a>,
        variant: usize,
        alternative: &'w Alternative,
    ) -> Checked<()> {
        let (meaning, terms) = (self.checker.meaning, self.checker.terms);
        // Where each part on the wire stands among the fields or payloads.
        let (positions, parts) = match format {
            Format::Struct(it) => {
                let real = (0..it.fields.len()).filter(|&at| !meaning.is_ghost(&it.fields[at].ty));
                (real.collect(), &alternative.parts[..])
            }
            Format::Enum(_) => (vec![variant], &alternative.parts[1..]),
        };
        let mut values = Vec::new();
        for (position, (part, var)) in positions.into_iter().zip(parts) {
            let value = match part {
                Part::Constant(constant) => terms.public(terms.literal(constant)),
                Part::Fixed(_) => meaning.part_of(bytes, Some(format), position, &Label::default()),
                Part::Rest if !matches!(format, Format::Struct(it) if meaning.has_delimiter(it)) => {
                    meaning.part_of(bytes, Some(format), position, &bytes.length)
                }
                Part::Counted(_) => meaning.part_of(bytes, Some(format), position, &bytes.length),
                Part::Rest | Part::Prefixed(_) | Part::Varint | Part::Padding => {
                    meaning.part_of(bytes, Some(format), position, &bytes.contents)
                }
            };
            var.iter().for_each(|&var| self.bind(var, &value));
            values.push(value);
        }
        let whole = meaning.wire_form(&values);
        match format {
            Format::Struct(_) => self.rebuilds(&alternative.tree, TRUE, whole),
            Format::Enum(_) => self.rebuilds(
                &alternative.tree,
                terms.is_variant(bytes.term, variant),
                terms.variant(variant, whole),
            ),
        }
    }

    fn rebuilds(&mut self, tree: &'w Tree, condition: Term, whole: Term) -> Checked<()> {
        let whole = self.checker.terms.public(whole);
        let outline = Way::giving("", whole.clone(), self.point()).outline;
        self.supposing(condition, |walk| {
            let (found, _) = walk.within(outline, |walk| walk.tree(tree))?;
            walk.same(&found, &whole, "a value that it converts")
        })
    }

    fn supposing(
        &mut self,
        condition: Term,
        check: impl FnOnce(&mut Self) -> Checked<()>,
    ) -> Checked<()> {
        let outer = self.guard;
        self.guard = self.checker.terms.and([outer, condition]);
        check(self)?;
        self.guard = outer;
        Ok(())
    }
}

/// The fields or payloads of a form that has this format. `None` stands for an option.
fn parts<'a>(form: &Form<'a>, format: Option<Format<'a>>) -> Option<Vec<Option<Value<'a>>>> {
    match (form, format) {
        (
            Form::Struct {
                declaration,
                fields,
                ..
            },
            Some(Format::Struct(wanted)),
        ) if std::ptr::eq(*declaration, wanted) => Some(fields.iter().cloned().map(Some).collect()),
        (
            Form::Enum {
                declaration,
                payloads,
                ..
            },
            _,
        ) => match (declaration, format) {
            (None, None) => Some(payloads.clone()),
            (Some(own), Some(Format::Enum(wanted))) if std::ptr::eq(*own, wanted) => {
                Some(payloads.clone())
            }
            _ => None,
        },
        _ => None,
    }
}

impl<'a> Meaning<'a> {
    /// Running code has no `pack`, so it sees through one.
    pub(super) fn unpacked(self, value: &Value<'a>) -> Value<'a> {
        if value.is(self.terms, |form| matches!(form, Form::Packed(..))) == FALSE {
            return value.clone();
        }
        let forms = value.forms.iter().flat_map(|(condition, form)| match form {
            Form::Packed(_, inner) => self.unpacked(inner).forms_when(self.terms, *condition),
            _ => vec![(*condition, form.clone())],
        });
        self.terms.value_of(value.term, forms.collect())
    }

    /// A field or payload of `whole`. Where that is mere bytes, the part has their
    /// label, and `length` is the label of its length.
    fn part_of(
        self,
        whole: &Value<'a>,
        format: Option<Format<'a>>,
        position: usize,
        length: &Label,
    ) -> Value<'a> {
        let (terms, whole) = (self.terms, self.unpacked(whole));
        let (mut term, mut forms) = (terms.fresh("part", Sort::Bytes), Vec::new());
        for (condition, form) in &whole.forms {
            match parts(form, format).map(|mut parts| parts.swap_remove(position)) {
                Some(Some(part)) => {
                    term = terms.if_else(*condition, part.term, term);
                    forms.extend(part.forms_when(terms, *condition));
                }
                // The value is never of this variant.
                Some(None) => {}
                None => {
                    let (contents, length) = (whole.contents.clone(), length.clone());
                    forms.push((*condition, Form::Data { contents, length }));
                }
            }
        }
        if forms.iter().all(|(_, form)| matches!(form, Form::Ghost)) {
            // Running code holds `()` in the place of a ghost.
            return terms.public(term);
        }
        terms.value_of(term, forms)
    }
}
