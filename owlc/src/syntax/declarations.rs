//! Parses the top level of a file.

use super::ast::*;
use super::lexer::Parser;
use crate::diagnostic::{Faults, Result, refuse};

impl Parser<'_> {
    pub fn declarations(&mut self) -> Result<Vec<Declaration>> {
        let (mut declarations, mut faults) = (Vec::new(), Faults::default());
        while !self.at_end() && !faults.are_many() {
            let start = self.position();
            match faults.note(self.declaration()) {
                Some(kind) => declarations.push(self.node(start, kind)),
                None => self.recover(start),
            }
        }
        faults.finish().map(|()| declarations)
    }

    fn declaration(&mut self) -> Result<DeclarationKind> {
        let (start, word) = (self.position(), self.word());
        Ok(if self.eat("locality") {
            let name = self.identifier()?;
            match self.optional("=", Self::identifier)? {
                Some(target) => DeclarationKind::LocalityAlias { name, target },
                None => DeclarationKind::Locality {
                    name,
                    arity: self.optional(":", Self::number)?.unwrap_or(0),
                },
            }
        } else if self.eat("name") {
            DeclarationKind::Name(NameDeclaration {
                head: self.indexed()?,
                definition: self.name_definition()?,
            })
        } else if self.eat("nametype") {
            let head = self.indexed()?;
            DeclarationKind::NameType(self.definition(head, Self::name_type)?)
        } else if self.eat("func") {
            let head = self.indexed()?;
            match self.optional("arity", Self::number)? {
                Some(arity) => DeclarationKind::UninterpretedFunc {
                    name: head.name,
                    arity,
                },
                None => DeclarationKind::Func(self.definition(head, Self::atom)?),
            }
        } else if self.eat("predicate") {
            let name = self.identifier()?;
            let indices = Indices {
                sessions: self.index_list()?,
                parties: Vec::new(),
            };
            DeclarationKind::Predicate(self.definition(Indexed { name, indices }, Self::prop)?)
        } else if self.eat("type") {
            DeclarationKind::Type {
                name: self.identifier()?,
                definition: self.optional("=", Self::ty)?,
            }
        } else if self.eat("struct") {
            DeclarationKind::Struct(Struct {
                name: self.identifier()?,
                indices: self.index_list()?,
                parameters: self.optional_list("[", "]", Self::identifier)?,
                fields: self.list("{", "}", Self::field)?,
            })
        } else if self.eat("enum") {
            DeclarationKind::Enum(Enum {
                name: self.identifier()?,
                indices: self.index_list()?,
                parameters: self.optional_list("[", "]", Self::identifier)?,
                variants: self.between("{", "}", Self::variants)?,
            })
        } else if self.eat("counter") {
            DeclarationKind::Counter(Counter {
                head: self.indexed()?,
                locality: self.after("@", Self::locality)?,
            })
        } else if self.eat("odh") {
            DeclarationKind::Odh(Odh {
                head: self.indexed()?,
                left: self.after(":", Self::name)?,
                right: self.after(",", Self::name)?,
                table: self.after("->", Self::kdf_table)?,
            })
        } else if self.eat("corr") {
            let (indices, (variables, from)) = (self.index_list()?, self.variables_and_label()?);
            DeclarationKind::Corr {
                indices,
                variables,
                from,
                to: self.after("==>", Self::label)?,
            }
        } else if self.eat("corr_group") {
            let (indices, (variables, first)) = (self.index_list()?, self.variables_and_label()?);
            let mut labels = vec![first];
            while self.eat(",") {
                labels.push(self.label()?);
            }
            DeclarationKind::CorrGroup {
                indices,
                variables,
                labels,
            }
        } else if self.eat("def") {
            self.def()?
        } else if self.eat("include") {
            DeclarationKind::Include(self.string()?.to_owned())
        } else if self.eat("set_option") {
            self.string()?;
            self.string()?;
            self.ignored.push(self.since(start));
            DeclarationKind::SolverOption
        } else if self.eat("module") || self.eat("table") {
            let hint = match word {
                "module" => "put the declarations in a file and `include` it",
                _ => "keep the table in the host, behind a `def` without a body",
            };
            return refuse(
                self.since(start),
                format!("{word}s are not supported"),
                hint,
            );
        } else {
            if self.sees("==") || self.sees("!=") {
                self.expect(";")?;
            }
            return self.expected(
                "a declaration",
                "declarations start with a word such as `locality`, `name`, `struct` or `def`; \
                 in a routine, check for a missing `;` or `in`",
            );
        })
    }

    fn definition<Body>(
        &mut self,
        head: Indexed,
        body: fn(&mut Self) -> Result<Body>,
    ) -> Result<Macro<Body>> {
        let parameters = self.optional_list("(", ")", Self::identifier)?;
        Ok(Macro {
            head,
            parameters,
            body: self.after("=", body)?,
        })
    }

    fn name_definition(&mut self) -> Result<NameDefinition> {
        Ok(if self.eat(":") {
            let ty = self.name_type()?;
            let localities = self.optional("@", |parser| parser.separated(",", Self::locality))?;
            NameDefinition::Base {
                ty,
                localities: localities.unwrap_or_default(),
            }
        } else if self.sees("[") || self.sees("=") {
            let parameters = self.optional_list("[", "]", Self::identifier)?;
            NameDefinition::Alias {
                parameters,
                target: self.after("=", Self::name)?,
            }
        } else {
            NameDefinition::Abstract
        })
    }

    fn field(&mut self) -> Result<Field> {
        Ok(Field {
            name: self.identifier()?,
            ty: self.after(":", Self::ty)?,
        })
    }

    fn variants(&mut self) -> Result<Vec<(Ident, Option<Type>)>> {
        self.expect("|")?;
        self.separated("|", |parser| {
            let name = parser.identifier()?;
            let bare = parser.sees("|") || parser.sees("}");
            Ok((name, if bare { None } else { Some(parser.ty()?) }))
        })
    }

    /// In `corr [x] [n] ==> ..` the first bracket binds variables; in `corr [n] ==> ..` it is a label.
    fn variables_and_label(&mut self) -> Result<(Vec<Ident>, Label)> {
        match self.attempt(|parser| Ok((parser.list("[", "]", Self::identifier)?, parser.label()?)))
        {
            Some(both) => Ok(both),
            None => Ok((Vec::new(), self.label()?)),
        }
    }

    fn def(&mut self) -> Result<DeclarationKind> {
        let head = self.indexed()?;
        if self.eat("@") {
            return Ok(DeclarationKind::DefHeader {
                head,
                locality: self.locality()?,
            });
        }
        let parameters = self.list("(", ")", Self::field)?;
        let locality = self.after("@", Self::locality)?;
        let mut requires = Vec::new();
        while self.eat("requires") {
            requires.push(self.prop()?);
        }
        let result = self.after(":", Self::ty)?;
        let body = self.optional("=", Self::expr)?;
        Ok(DeclarationKind::Def(Def {
            head,
            parameters,
            locality,
            requires,
            result,
            body,
            calls: std::mem::take(&mut self.calls),
        }))
    }
}
