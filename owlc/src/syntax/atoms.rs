//! Parses pure expressions, names and indices.

use super::ast::*;
use super::lexer::Parser;
use crate::diagnostic::{Result, Span, refuse};

/// Infix operators and the built-ins they stand for, loosest first.
const OPERATORS: [(&str, &str); 5] = [
    ("+", "plus"),
    ("&&", "andb"),
    ("&&&", "andp"),
    ("++", "concat"),
    ("*", "mult"),
];

pub(super) fn identifier(span: Span, text: &str) -> Ident {
    Ident {
        span,
        text: text.to_owned(),
    }
}

pub(super) fn built_in(span: Span, name: &str, arguments: Vec<Atom>) -> Atom {
    Node::new(
        span,
        AtomKind::Apply(identifier(span, name), Vec::new(), arguments),
    )
}

impl Parser<'_> {
    pub fn atom(&mut self) -> Result<Atom> {
        self.nested(|parser| {
            let start = parser.position();
            if parser.eat("!") {
                let operand = parser.atom()?;
                return Ok(built_in(parser.since(start), "notb", vec![operand]));
            }
            parser.operators_from(0)
        })
    }

    fn operators_from(&mut self, loosest: usize) -> Result<Atom> {
        let start = self.position();
        let mut left = self.simple_atom()?;
        while let Some(level) = OPERATORS.iter().rposition(|(symbol, _)| self.sees(symbol))
            && level >= loosest
        {
            let (symbol, name) = OPERATORS[level];
            self.deepen()?;
            self.expect(symbol)?;
            let right = self.operators_from(level + 1)?;
            left = built_in(self.since(start), name, vec![left, right]);
        }
        Ok(left)
    }

    fn simple_atom(&mut self) -> Result<Atom> {
        let start = self.position();
        let word = self.word();
        let kind = if self.eat("(") {
            if self.eat(")") {
                return Ok(built_in(self.since(start), "unit", Vec::new()));
            }
            let inner = self.atom()?;
            self.expect(")")?;
            *inner.kind
        } else if self.eat("true") || self.eat("false") {
            return Ok(built_in(self.since(start), word, Vec::new()));
        } else if self.sees("\"") {
            AtomKind::Bytes(self.string_bytes()?)
        } else if word.starts_with("0x") {
            AtomKind::Bytes(self.hex()?)
        } else if self.sees_digit() {
            AtomKind::Integer(self.number()?)
        } else if self.sees("|") {
            AtomKind::Length(self.between("|", "|", Self::any_word)?)
        } else if self.eat("gkdf") || self.eat_before("gkdf_expand", "<") {
            let expands = word != "gkdf";
            let slice = self.between("<", ">", |parser| parser.kdf_slice(expands))?;
            AtomKind::GhostKdf(slice, self.inputs_of(expands)?)
        } else if self.eat("get") {
            AtomKind::Get(self.name_in_parentheses()?)
        } else if self.eat("get_encpk") {
            AtomKind::GetEncryptKey(self.name_in_parentheses()?)
        } else if self.eat("get_vk") {
            AtomKind::GetVerifyKey(self.name_in_parentheses()?)
        } else if self.sees_identifier() {
            let name = self.identifier()?;
            if self.sees("(") || (self.sees("<") && !self.sees("<=")) {
                AtomKind::Apply(name, self.parameters()?, self.arguments()?)
            } else {
                AtomKind::Variable(name)
            }
        } else {
            return self.expected(
                "a value",
                "a value is a variable, a constant or a function of values; bind anything else with `let` first",
            );
        };
        Ok(self.node(start, kind))
    }

    pub fn arguments(&mut self) -> Result<Vec<Atom>> {
        self.list("(", ")", Self::atom)
    }

    pub fn kdf_inputs(&mut self) -> Result<[Atom; 3]> {
        let start = self.position();
        self.arguments()?.try_into().or_else(|_| {
            refuse(
                self.since(start),
                "a KDF has three inputs",
                "write `(salt, ikm, info)`, with `0x` for an empty one",
            )
        })
    }

    /// Salt, IKM and info, or else a key, an empty IKM and info.
    pub fn inputs_of(&mut self, expands: bool) -> Result<[Atom; 3]> {
        if !expands {
            return self.kdf_inputs();
        }
        let start = self.position();
        match <[Atom; 2]>::try_from(self.arguments()?) {
            Ok([key, info]) => Ok([key, self.node(start, AtomKind::Bytes(Vec::new())), info]),
            Err(_) => refuse(
                self.since(start),
                "an expansion has two inputs",
                "write `(key, info)`",
            ),
        }
    }

    pub fn kdf_slice(&mut self, expands: bool) -> Result<KdfSlice> {
        let row = self.separated("||", |parser| match parser.word() {
            "kdfkey" | "enckey" | "mackey" => parser.any_word(),
            "nonce" => parser.nonce_length(),
            _ => parser.expected(
                "a kind of key",
                "the kinds are `kdfkey`, `enckey`, `mackey` and `nonce`",
            ),
        })?;
        self.expect(";")?;
        let start = self.position();
        let index = self.number()?;
        if index >= row.len() {
            let hint = format!("outputs are numbered from 0 to {}", row.len() - 1);
            return refuse(
                self.since(start),
                format!("this KDF has no output {index}"),
                hint,
            );
        }
        Ok(KdfSlice {
            row,
            index,
            expands,
        })
    }

    /// The length constant of `nonce` or `nonce |length|`.
    pub fn nonce_length(&mut self) -> Result<Ident> {
        let keyword = self.any_word()?;
        Ok(self
            .attempt(|parser| parser.between("|", "|", Self::any_word))
            .unwrap_or(keyword))
    }

    pub fn parameters(&mut self) -> Result<Vec<Parameter>> {
        self.optional_list("<", ">", |parser| {
            if parser.eat("type") || parser.eat("ty:") {
                return Ok(Parameter::Type(parser.ty()?));
            }
            if parser.eat("idx") || parser.eat("session") || parser.eat("pid") {
                return Ok(Parameter::Index(parser.identifier()?));
            }
            parser.expected(
                "a parameter",
                "write `idx i`, `session i`, `pid i` or `type T`",
            )
        })
    }

    /// `<i, j>`, or nothing.
    pub fn index_list(&mut self) -> Result<Vec<Ident>> {
        self.optional_list("<", ">", Self::identifier)
    }

    pub fn indexed(&mut self) -> Result<Indexed> {
        let name = self.identifier()?;
        let mut indices = Indices::default();
        if self.eat("<") {
            if self.sees_identifier() {
                indices.sessions = self.separated(",", Self::identifier)?;
            }
            if self.eat("@") {
                indices.parties = self.until(">", Self::identifier)?;
            } else {
                self.expect(">")?;
            }
        }
        Ok(Indexed { name, indices })
    }

    pub fn locality(&mut self) -> Result<Locality> {
        Ok(Locality {
            name: self.identifier()?,
            parties: self.index_list()?,
        })
    }

    pub fn name(&mut self) -> Result<Name> {
        self.nested(|parser| {
            let start = parser.position();
            let expands = parser.eat_before("KDF_EXPAND", "<");
            let kind = if expands || parser.eat("KDF") {
                let slice = parser.after("<", |parser| parser.kdf_slice(expands))?;
                let ty = parser.between(";", ">", Self::name_type)?;
                NameKind::Derived(slice, ty, parser.inputs_of(expands)?)
            } else {
                NameKind::Declared(
                    parser.indexed()?,
                    parser.optional_list("[", "]", Self::atom)?,
                )
            };
            Ok(parser.node(start, kind))
        })
    }

    pub fn name_in_parentheses(&mut self) -> Result<Name> {
        self.between("(", ")", Self::name)
    }

    pub fn nonce_pattern(&mut self) -> Result<NoncePattern> {
        Ok(NoncePattern {
            counter: self.identifier()?,
            nonce: self.after(".", Self::atom)?,
        })
    }
}
