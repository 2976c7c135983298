//! Parses the bodies of routines.

use super::ast::*;
use super::atoms::identifier;
use super::lexer::Parser;
use super::types::corrupt;
use crate::diagnostic::{Result, refuse};

impl Parser<'_> {
    pub fn expr(&mut self) -> Result<Expr> {
        self.nested(|parser| {
            let start = parser.position();
            let kind = parser.expr_kind()?;
            let value = parser.node(start, kind);
            if !parser.eat(";") {
                return Ok(value);
            }
            let binder = identifier(value.span, "_");
            let body = parser.expr()?;
            Ok(parser.node(
                start,
                ExprKind::Let {
                    binder,
                    ty: None,
                    value,
                    body,
                },
            ))
        })
    }

    /// `in e`
    fn body(&mut self) -> Result<Expr> {
        self.after("in", Self::expr)
    }

    fn expr_kind(&mut self) -> Result<ExprKind> {
        let start = self.position();
        if self.sees("(") {
            return match self.attempt(Self::atom) {
                Some(atom) => Ok(ExprKind::Atom(atom)),
                None => Ok(*self.between("(", ")", Self::expr)?.kind),
            };
        }
        Ok(if self.sees("{") || self.sees("proof") {
            let proof = self.eat("proof");
            ExprKind::Block {
                body: self.between("{", "}", Self::expr)?,
                proof,
            }
        } else if self.eat("let") {
            self.binding(start)?
        } else if self.eat("input") {
            ExprKind::Input {
                binder: self.identifier()?,
                endpoint: self.optional(",", Self::identifier)?,
                body: self.body()?,
            }
        } else if self.eat("output") {
            ExprKind::Output(self.atom()?, self.optional("to", Self::endpoint)?)
        } else if self.eat("if") {
            let (condition, then) = (self.atom()?, self.after("then", Self::expr)?);
            let hint = "every `if` has both branches: add `else ()`, \
                        with braces around the first if more follows";
            self.expect_for("else", start, hint)?;
            ExprKind::If(condition, then, self.expr()?)
        } else if self.eat("guard") {
            ExprKind::Guard(self.atom()?, self.body()?)
        } else if self.eat("case") {
            self.case()?
        } else if self.eat("parse") {
            ExprKind::Parse {
                value: self.atom()?,
                ty: self.after("as", Self::ty)?,
                binders: self.list("(", ")", Self::identifier)?,
                body: self.body()?,
                // `otherwise =>` belongs to an enclosing `case`.
                otherwise: if self.sees_all(&["otherwise", "=>"]) {
                    None
                } else {
                    self.optional("otherwise", Self::expr)?
                },
            }
        } else if self.eat("call") {
            let callee = self.indexed()?;
            self.calls.push(callee.name.clone());
            ExprKind::Call(callee, self.arguments()?)
        } else if self.eat("get_counter") {
            ExprKind::GetCounter(self.indexed()?)
        } else if self.eat("inc_counter") {
            ExprKind::IncrementCounter(self.indexed()?)
        } else if self.eat("pack") {
            ExprKind::Pack(
                self.between("<", ">", Self::identifier)?,
                self.between("(", ")", Self::expr)?,
            )
        } else if self.eat("unpack") {
            ExprKind::Unpack {
                index: self.identifier()?,
                binder: self.after(",", Self::identifier)?,
                value: self.after("=", Self::atom)?,
                body: self.body()?,
            }
        } else if self.eat("set_option") {
            self.string()?;
            self.string()?;
            self.ignored.push(self.since(start));
            *self.body()?.kind
        } else if self.eat_before("kdf_expand", "<") {
            let salt_hints = self.list("<", ";", |parser| parser.kdf_hint(None))?;
            let slice = self.kdf_slice(true)?;
            self.expect(">")?;
            let operation = Operation::Kdf {
                salt_hints,
                ikm_hints: Vec::new(),
                slice,
            };
            ExprKind::Crypto(operation, self.inputs_of(true)?.into())
        } else if let Some(operation) = self.operation()? {
            ExprKind::Crypto(operation, self.arguments()?)
        } else if let Some(step) = self.proof_step()? {
            step
        } else {
            ExprKind::Atom(self.atom()?)
        })
    }

    fn binding(&mut self, start: usize) -> Result<ExprKind> {
        if self.eat("ghost") {
            return Ok(ExprKind::LetGhost {
                binder: self.identifier()?,
                value: self.after("=", Self::atom)?,
                body: self.body()?,
            });
        }
        let binders = self.separated(",", |parser| {
            Ok((parser.identifier()?, parser.optional(":", Self::ty)?))
        })?;
        self.expect("=")?;
        let values = self.separated(",", Self::expr)?;
        if binders.len() != values.len() {
            let message = format!(
                "the variables and values of this `let` number {} and {}",
                binders.len(),
                values.len()
            );
            return refuse(self.since(start), message, "give each variable one value");
        }
        for _ in 1..binders.len() {
            self.deepen()?;
        }
        // Owl evaluates `let a, b = x, y` from right to left.
        self.expect_for("in", start, "end the value with `in`, not with `;`")?;
        let mut body = self.expr()?;
        for ((binder, ty), value) in binders.into_iter().zip(values) {
            body = self.node(
                start,
                ExprKind::Let {
                    binder,
                    ty,
                    value,
                    body,
                },
            );
        }
        Ok(*body.kind)
    }

    fn endpoint(&mut self) -> Result<Endpoint> {
        if self.eat("endpoint") {
            self.between("(", ")", Self::locality)
                .map(Endpoint::Locality)
        } else {
            self.identifier().map(Endpoint::Variable)
        }
    }

    fn case(&mut self) -> Result<ExprKind> {
        let scrutinee = self.expr()?;
        let ty = self.optional("as", Self::ty)?;
        self.expect("{")?;
        self.expect("|")?;
        let arms = self.separated("|", |parser| {
            Ok(Arm {
                variant: parser.identifier()?,
                binder: parser.optional_identifier()?,
                body: parser.after("=>", Self::expr)?,
            })
        })?;
        let validation = match ty {
            Some(ty) => Some((
                ty,
                self.after("otherwise", |parser| parser.after("=>", Self::expr))?,
            )),
            None => None,
        };
        self.expect("}")?;
        Ok(ExprKind::Case {
            scrutinee,
            arms,
            validation,
        })
    }

    fn operation(&mut self) -> Result<Option<Operation>> {
        let operation = match self.word() {
            "aenc" => Operation::Encrypt,
            "adec" => Operation::Decrypt,
            "st_aead_dec" => Operation::AeadDecrypt,
            "pkenc" => Operation::PkEncrypt,
            "pkdec" => Operation::PkDecrypt,
            "mac" => Operation::Mac,
            "mac_vrfy" => Operation::MacVerify,
            "sign" => Operation::Sign,
            "vrfy" => Operation::Verify,
            "st_aead_enc" => {
                self.any_word()?;
                let counter = self.after("<", Self::indexed)?;
                let pattern =
                    self.optional(",", |parser| parser.after("pattern", Self::nonce_pattern))?;
                self.expect(">")?;
                return Ok(Some(Operation::AeadEncrypt(counter, pattern)));
            }
            "kdf" => {
                self.any_word()?;
                let salt_hints = self.list("<", ";", |parser| parser.kdf_hint(None))?;
                let ikm_hints = self.until(";", |parser| {
                    match parser.optional("odh", Self::indexed)? {
                        Some(odh) => parser.between("[", "]", |parser| parser.kdf_hint(Some(odh))),
                        None => parser.kdf_hint(None),
                    }
                })?;
                let slice = self.kdf_slice(false)?;
                self.expect(">")?;
                return Ok(Some(Operation::Kdf {
                    salt_hints,
                    ikm_hints,
                    slice,
                }));
            }
            _ => return Ok(None),
        };
        self.any_word()?;
        Ok(Some(operation))
    }

    fn kdf_hint(&mut self, odh: Option<Indexed>) -> Result<KdfHint> {
        let (case, indices) = (self.number()?, self.index_list()?);
        Ok(KdfHint { odh, case, indices })
    }

    fn proof_step(&mut self) -> Result<Option<ExprKind>> {
        let word = self.word();
        Ok(Some(if self.eat("assert") {
            ExprKind::Assert(self.prop()?)
        } else if self.eat("assume") {
            ExprKind::Assume(self.prop()?)
        } else if self.eat("admit") {
            ExprKind::Admit
        } else if self.eat("choose_idx") || self.eat("choose_bv") {
            ExprKind::Choose {
                binder: self.identifier()?,
                domain: if word == "choose_idx" {
                    Domain::Index
                } else {
                    Domain::Bytes
                },
                such_that: self.after("|", Self::prop)?,
                body: self.body()?,
            }
        } else if self.eat("forall") {
            ExprKind::Forall {
                binders: self.quantified_variables()?,
                assuming: self.optional("assuming", Self::prop)?,
                body: self.between("{", "}", Self::expr)?,
            }
        } else if self.eat("pcase") || self.eat("corr_case") {
            let only = self.attempt(Self::assumed_case);
            let on = if word == "pcase" {
                Split::Prop(self.prop()?)
            } else if self.eat("nameOf") {
                Split::NameOf(self.between("(", ")", Self::atom)?)
            } else {
                Split::Prop(corrupt(self.name()?))
            };
            ExprKind::Split {
                on,
                when: self.optional("when", Self::prop)?,
                only,
                body: self.body()?,
            }
        } else if self.eat("false_elim") {
            ExprKind::FalseElim {
                when: self.optional("when", Self::prop)?,
                body: self.body()?,
            }
        } else if self.eat("openTyOf") {
            ExprKind::OpenType(self.atom()?, self.body()?)
        } else if self.eat("debug") {
            let (start, calls) = (self.position(), self.calls.len());
            self.debug_command()?;
            self.calls.truncate(calls);
            self.ignored.push(self.since(start));
            ExprKind::Debug
        } else if let Some(lemma) = self.lemma()? {
            ExprKind::Lemma(lemma, self.arguments()?)
        } else {
            return Ok(None);
        }))
    }

    fn assumed_case(&mut self) -> Result<bool> {
        self.expect("#")?;
        self.expect("[")?;
        self.expect("assume")?;
        let case = self.eat("true");
        if !case {
            self.expect("false")?;
        }
        self.expect("]")?;
        Ok(case)
    }

    fn lemma(&mut self) -> Result<Option<Lemma>> {
        Ok(Some(if self.eat("crh_lemma") {
            Lemma::CollisionResistance
        } else if self.eat("kdf_inj_lemma") {
            Lemma::KdfInjective
        } else if self.eat("is_constant_lemma") {
            Lemma::IsConstant
        } else if self.eat("disjoint_not_eq_lemma") {
            Lemma::DisjointNotEqual
        } else if self.eat("cross_dh_lemma") {
            Lemma::CrossDh(self.between("<", ">", Self::name)?)
        } else {
            return Ok(None);
        }))
    }

    fn debug_command(&mut self) -> Result<()> {
        if self.sees("\"") {
            return self.string().map(drop);
        }
        let command = self.identifier()?;
        match command.text.as_str() {
            "printTyOf" | "resolveANF" | "checkStructMatches" => self.arguments().map(drop),
            "hasType" => self
                .after("(", Self::atom)
                .and_then(|_| self.between(",", ")", Self::ty))
                .map(drop),
            "printTy" => self.between("(", ")", Self::ty).map(drop),
            "decideProp" => self.between("(", ")", Self::prop).map(drop),
            "printExpr" => self.between("(", ")", Self::expr).map(drop),
            "printLabel" => self.between("(", ")", Self::label).map(drop),
            "printTyContext" | "printModules" | "printPathCondition" => {
                self.eat("noanf");
                Ok(())
            }
            _ => refuse(
                command.span,
                "unknown `debug` command",
                "remove it: `debug` has no effect",
            ),
        }
    }
}
