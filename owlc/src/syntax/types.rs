//! Parses labels, types, name types and propositions.

use super::ast::*;
use super::atoms::{built_in, identifier};
use super::lexer::Parser;
use crate::diagnostic::{Result, Span};

/// Connectives, loosest first.
const CONNECTIVES: [(&str, Connective); 4] = [
    ("<==>", Connective::Iff),
    ("==>", Connective::Implies),
    ("\\/", Connective::Or),
    ("/\\", Connective::And),
];

pub(super) fn corrupt(name: Name) -> Prop {
    let span = name.span;
    let flows = PropKind::Flows(
        Node::new(span, LabelKind::Name(name)),
        Node::new(span, LabelKind::Adversary),
    );
    Node::new(span, flows)
}

fn secret(name: Name) -> Prop {
    Node::new(name.span, PropKind::Not(corrupt(name)))
}

/// `Zeros<l>` or `Varint<l>`, as a refinement of `Data<l>`.
fn delimited(span: Span, is_zeros: bool, label: Label) -> TypeKind {
    let variable = identifier(span, if is_zeros { ZEROS } else { VARINT });
    let value = Node::new(span, AtomKind::Variable(variable.clone()));
    let length = built_in(span, "length", vec![value.clone()]);
    let fact = if is_zeros {
        PropKind::Equal(value, built_in(span, ZEROS, vec![length]))
    } else {
        PropKind::Equal(length, built_in(span, VARINT, vec![value]))
    };
    let data = TypeKind::Data {
        label,
        length_label: None,
    };
    TypeKind::Refined(variable, Node::new(span, data), Node::new(span, fact))
}

impl Parser<'_> {
    pub fn label(&mut self) -> Result<Label> {
        self.nested(|parser| {
            let start = parser.position();
            let mut left = parser.simple_label()?;
            // After `a <= b`, a `/\` may join labels or propositions.
            while let Some(right) = parser.attempt(|parser| parser.after("/\\", Self::simple_label))
            {
                parser.deepen()?;
                left = parser.node(start, LabelKind::Join(left, right));
            }
            Ok(left)
        })
    }

    fn simple_label(&mut self) -> Result<Label> {
        let start = self.position();
        let kind = if self.sees("(") {
            *self.between("(", ")", Self::label)?.kind
        } else if self.eat("static") {
            LabelKind::Static
        } else if self.eat("adv") || self.eat("ghost") {
            LabelKind::Adversary
        } else if self.eat("top") {
            LabelKind::Top
        } else if self.sees("[") {
            LabelKind::Name(self.between("[", "]", Self::name)?)
        } else if self.sees("#") {
            LabelKind::OfType(self.between("#", "#", Self::identifier)?)
        } else if self.eat("/\\_") {
            LabelKind::JoinAll(self.identifier()?, self.label()?)
        } else {
            return self.expected(
                "a label",
                "a label is `adv`, `static`, `[name]`, or labels joined by `/\\`",
            );
        };
        Ok(self.node(start, kind))
    }

    pub fn ty(&mut self) -> Result<Type> {
        let start = self.position();
        let kind = self.nested(Self::type_kind)?;
        Ok(self.node(start, kind))
    }

    fn type_kind(&mut self) -> Result<TypeKind> {
        let start = self.position();
        let word = self.word();
        Ok(if self.sees("(") {
            *self.between("(", ")", Self::ty)?.kind
        } else if self.eat("Unit") {
            TypeKind::Unit
        } else if self.eat("Ghost") {
            TypeKind::Ghost
        } else if self.eat("Bool") {
            TypeKind::Bool(self.between("<", ">", Self::label)?)
        } else if self.eat("Option") {
            TypeKind::Option(self.ty()?)
        } else if self.eat("Const") {
            TypeKind::Const(self.between("(", ")", Self::hex)?)
        } else if self.eat("Data") {
            self.data_type()?
        } else if matches!(word, "Zeros" | "Varint")
            && let Some(label) = self.attempt(|parser| {
                parser.after(word, |parser| parser.between("<", ">", Self::label))
            })
        {
            delimited(self.since(start), word == "Zeros", label)
        } else if self.eat("Lemma") {
            let fact = self.between("{", "}", Self::prop)?;
            TypeKind::Refined(
                identifier(fact.span, "_"),
                self.node(start, TypeKind::Unit),
                fact,
            )
        } else if self.eat("if") {
            TypeKind::If(
                self.prop()?,
                self.after("then", Self::ty)?,
                self.after("else", Self::ty)?,
            )
        } else if self.eat("sec") {
            let name = self.name_in_parentheses()?;
            let then = self.after("?", Self::ty)?;
            let label = self.node(start, LabelKind::Adversary);
            let public = self.node(
                start,
                TypeKind::Data {
                    label,
                    length_label: None,
                },
            );
            TypeKind::If(secret(name), then, public)
        } else if self.eat("Name") {
            TypeKind::Name(self.name_in_parentheses()?)
        } else if self.eat("SecName") || self.eat("PubName") {
            let name = self.name_in_parentheses()?;
            let base = self.node(start, TypeKind::Name(name.clone()));
            let fact = if word == "SecName" {
                secret(name)
            } else {
                corrupt(name)
            };
            TypeKind::Refined(identifier(base.span, "_"), base, fact)
        } else if self.eat("exists") {
            TypeKind::Exists(self.identifier()?, self.after(".", Self::ty)?)
        } else if self.sees_identifier() {
            let name = self.identifier()?;
            match word {
                _ if self.eat(":") => {
                    TypeKind::Refined(name, self.ty()?, self.between("{", "}", Self::prop)?)
                }
                "vk" => TypeKind::VerifyKey(self.name_in_parentheses()?),
                "dhpk" => TypeKind::DhPublic(self.name_in_parentheses()?),
                "encpk" => TypeKind::EncryptKey(self.name_in_parentheses()?),
                "shared_secret" => TypeKind::SharedSecret(
                    self.after("(", Self::name)?,
                    self.between(",", ")", Self::name)?,
                ),
                _ => {
                    let mut parameters = self.parameters()?;
                    let values = self.optional_list("[", "]", Self::atom)?;
                    parameters.extend(values.into_iter().map(Parameter::Value));
                    TypeKind::Declared(name, parameters)
                }
            }
        } else {
            return self.expected(
                "a type",
                "types look like `Unit`, `Data<adv>`, `Name(k)` or `Option T`",
            );
        })
    }

    fn data_type(&mut self) -> Result<TypeKind> {
        let label = self.after("<", Self::label)?;
        let length_label = self.optional(",", |parser| parser.between("|", "|", Self::label))?;
        self.expect(">")?;
        // A bar may also start the next variant of an enum.
        if length_label.is_none()
            && let Some(length) = self.attempt(|parser| parser.between("|", "|", Self::atom))
        {
            return Ok(TypeKind::Sized { label, length });
        }
        Ok(TypeKind::Data {
            label,
            length_label,
        })
    }

    pub fn name_type(&mut self) -> Result<NameType> {
        let start = self.position();
        let kind = self.nested(Self::name_type_kind)?;
        Ok(self.node(start, kind))
    }

    fn name_type_kind(&mut self) -> Result<NameTypeKind> {
        Ok(if self.sees("(") {
            *self.between("(", ")", Self::name_type)?.kind
        } else if self.eat("DH") {
            NameTypeKind::Dh
        } else if self.sees("nonce") {
            NameTypeKind::Nonce(self.nonce_length()?)
        } else if self.eat("sigkey") {
            NameTypeKind::SigKey(self.ty()?)
        } else if self.eat("enckey") {
            NameTypeKind::EncKey(self.ty()?)
        } else if self.eat("pkekey") {
            NameTypeKind::PkeKey(self.ty()?)
        } else if self.eat("mackey") {
            NameTypeKind::MacKey(self.ty()?)
        } else if self.eat("st_aead") {
            NameTypeKind::StAead(Aead {
                nonce_variable: self.optional("[", |parser| {
                    let name = parser.identifier()?;
                    parser.expect("]").map(|()| name)
                })?,
                plaintext: self.ty()?,
                aad_variable: self.after("aad", Self::identifier)?,
                key_variable: self.optional_identifier()?,
                aad: self.after(".", Self::prop)?,
                counter: self.after("nonce", Self::identifier)?,
                pattern: self.optional("pattern", Self::nonce_pattern)?,
            })
        } else if self.eat("kdf") {
            NameTypeKind::Kdf(KdfPosition::Salt, self.kdf_table()?)
        } else if self.eat_before("expandkey", "{") {
            let table = KdfTable {
                other: identifier(self.since(self.position()), "%ikm"),
                info: self.after("{", Self::identifier)?,
                key: self.optional_identifier()?,
                cases: self.list(".", "}", Self::kdf_case)?,
            };
            NameTypeKind::Kdf(KdfPosition::Expand, table)
        } else if self.eat("dualkdf") {
            NameTypeKind::Kdf(KdfPosition::Ikm, self.kdf_table()?)
        } else if self.sees_identifier() {
            NameTypeKind::Apply(self.indexed()?, self.optional_list("(", ")", Self::atom)?)
        } else {
            return self.expected(
                "a name type",
                "name types look like `nonce`, `DH`, `enckey T` or `kdf {..}`",
            );
        })
    }

    pub fn kdf_table(&mut self) -> Result<KdfTable> {
        Ok(KdfTable {
            other: self.after("{", Self::identifier)?,
            info: self.identifier()?,
            key: self.optional_identifier()?,
            cases: self.list(".", "}", Self::kdf_case)?,
        })
    }

    fn kdf_case(&mut self) -> Result<KdfCase> {
        let indices = self.index_list()?;
        let condition = self.prop()?;
        self.expect("->")?;
        let outputs = self.separated("||", |parser| {
            let strictness = if parser.eat("strict") {
                Strictness::Strict
            } else if parser.eat("public") {
                Strictness::Public
            } else {
                Strictness::Plain
            };
            Ok((strictness, parser.name_type()?))
        })?;
        Ok(KdfCase {
            indices,
            condition,
            outputs,
        })
    }

    pub fn prop(&mut self) -> Result<Prop> {
        self.connectives_from(0)
    }

    fn connectives_from(&mut self, loosest: usize) -> Result<Prop> {
        self.nested(|parser| {
            let start = parser.position();
            let mut left = parser.simple_prop()?;
            while let Some(level) = CONNECTIVES
                .iter()
                .position(|(symbol, _)| parser.sees(symbol))
                && level >= loosest
            {
                let (symbol, connective) = CONNECTIVES[level];
                parser.deepen()?;
                parser.expect(symbol)?;
                let right_associative = connective == Connective::Implies;
                let right = parser.connectives_from(level + usize::from(!right_associative))?;
                left = parser.node(start, PropKind::Binary(connective, left, right));
            }
            Ok(left)
        })
    }

    fn simple_prop(&mut self) -> Result<Prop> {
        let start = self.position();
        let word = self.word();
        let kind = if self.eat("!") {
            PropKind::Not(self.nested(Self::simple_prop)?)
        } else if self.eat("True") || self.eat("False") {
            PropKind::Constant(word == "True")
        } else if self.eat("corr") {
            *corrupt(self.name_in_parentheses()?).kind
        } else if self.eat("sec") {
            *secret(self.name_in_parentheses()?).kind
        } else if self.eat("let") {
            PropKind::Let(
                self.identifier()?,
                self.after("=", Self::atom)?,
                self.after("in", Self::prop)?,
            )
        } else if self.eat("happened") {
            self.between("(", ")", |parser| {
                Ok(PropKind::Happened(parser.indexed()?, parser.arguments()?))
            })?
        } else if self.eat("forall") || self.eat("exists") {
            let quantifier = if word == "forall" {
                Quantifier::Forall
            } else {
                Quantifier::Exists
            };
            PropKind::Quantified(
                quantifier,
                self.quantified_variables()?,
                self.after(".", Self::prop)?,
            )
        } else if self.eat("aad") {
            PropKind::Aad(
                self.name_in_parentheses()?,
                self.between("[", "]", Self::atom)?,
            )
        } else if self.eat("in_odh") {
            PropKind::InOdh(self.kdf_inputs()?)
        } else if self.eat("honest_pk_enc") {
            PropKind::HonestPkEnc(
                self.between("<", ">", Self::name)?,
                self.between("(", ")", Self::atom)?,
            )
        } else if let Some((name, indices)) = self.attempt(Self::predicate_head) {
            PropKind::Apply(name, indices, self.until("]", Self::atom)?)
        } else if self.sees("(") {
            // A parenthesis may open a label, a value or a proposition.
            match self
                .attempt(Self::flow)
                .or_else(|| self.attempt(Self::comparison))
            {
                Some(kind) => kind,
                None => *self.between("(", ")", Self::prop)?.kind,
            }
        } else if ["[", "#", "/\\_", "adv", "static", "top", "ghost"]
            .iter()
            .any(|token| self.sees(token))
        {
            self.flow()?
        } else {
            self.comparison()?
        };
        Ok(self.node(start, kind))
    }

    fn predicate_head(&mut self) -> Result<(Ident, Vec<Ident>)> {
        let head = (self.identifier()?, self.index_list()?);
        self.expect("[")?;
        Ok(head)
    }

    pub fn quantified_variables(&mut self) -> Result<Vec<(Ident, Domain)>> {
        self.separated(",", |parser| {
            let variable = parser.identifier()?;
            parser.expect(":")?;
            if parser.eat("idx") {
                Ok((variable, Domain::Index))
            } else if parser.eat("bv") {
                Ok((variable, Domain::Bytes))
            } else {
                parser.expected(
                    "`idx` or `bv`",
                    "a quantifier ranges over indices or over byte strings",
                )
            }
        })
    }

    fn negated_if(&self, negated: bool, start: usize, kind: PropKind) -> PropKind {
        if negated {
            PropKind::Not(self.node(start, kind))
        } else {
            kind
        }
    }

    fn flow(&mut self) -> Result<PropKind> {
        let start = self.position();
        let from = self.label()?;
        let negated = self.eat("!");
        let to = self.after("<=", Self::label)?;
        Ok(self.negated_if(negated, start, PropKind::Flows(from, to)))
    }

    fn comparison(&mut self) -> Result<PropKind> {
        let start = self.position();
        let left = self.atom()?;
        let negated = self.sees("!=");
        let kind = if let AtomKind::Variable(index) = &*left.kind
            && (self.eat("=idx") || self.eat("!=idx"))
        {
            PropKind::IndexEqual(index.clone(), self.identifier()?)
        } else if !self.sees("==>") && (self.eat("==") || self.eat("!=")) {
            PropKind::Equal(left, self.atom()?)
        } else {
            let truth = built_in(left.span, "true", Vec::new());
            PropKind::Equal(left, truth)
        };
        Ok(self.negated_if(negated, start, kind))
    }
}
