//! Reading structs and enums from bytes.

use super::Lowering;
use super::value::{Access, Origin, Piece};
use crate::build::code::Code;
use crate::build::formats::{Format, tuple};
use crate::concrete::ir::{Arm, Block, Part, Secrecy, Type, Var};
use crate::diagnostic::Result;

/// A part of a format, with its name and the variable that it binds.
type Binding = (String, Part, Option<Var>);

impl<'a> Lowering<'a> {
    pub(super) fn parse_struct(
        &mut self,
        bytes: Var,
        format: &str,
        vars: &[Var],
        then: &'a Block,
        otherwise: Option<&'a Block>,
    ) -> Result<()> {
        let Some(owner) = self.context.program.structure(format) else {
            return self.mistyped("a struct");
        };
        let parts = owner
            .fields
            .iter()
            .zip(self.context.program.layout(&owner.fields));
        let bindings = parts
            .zip(vars)
            .map(|((field, part), var)| (field.name.clone(), part, Some(*var)))
            .collect();
        let bytes = self.whole(bytes)?;
        self.attempt(&bytes, format, bindings, then, &mut |this| {
            this.give_up(otherwise)
        })
    }

    /// Tries the variants in turn.
    pub(super) fn parse_enum(
        &mut self,
        bytes: &Piece,
        format: &str,
        arms: &'a [Arm],
        otherwise: Option<&'a Block>,
    ) -> Result<()> {
        let Some((arm, later)) = arms.split_first() else {
            return self.give_up(otherwise);
        };
        let (tag, payload) = self.variant(format, &arm.variant)?;
        let mut bindings = vec![("tag".to_owned(), Part::Constant(vec![tag]), None)];
        bindings.extend(payload.map(|ty| {
            (
                "payload".to_owned(),
                self.context.program.part(ty),
                arm.payload,
            )
        }));
        let name = format!("{format}.{}", arm.variant);
        self.attempt(bytes, &name, bindings, &arm.body, &mut |this| {
            this.parse_enum(bytes, format, later, otherwise)
        })
    }

    /// The tag of a variant on the wire, and the type of its payload.
    pub(super) fn variant(&self, owner: &str, name: &str) -> Result<(u8, Option<&'a Type>)> {
        let variants = self
            .context
            .program
            .enumeration(owner)
            .into_iter()
            .flat_map(|e| &e.variants);
        match (1..=u8::MAX)
            .zip(variants)
            .find(|(_, variant)| variant.name == name)
        {
            Some((tag, variant)) => Ok((tag, variant.payload.as_ref())),
            None => self.mistyped("one of the first 255 variants of its enum"),
        }
    }

    fn give_up(&mut self, otherwise: Option<&'a Block>) -> Result<()> {
        match otherwise {
            Some(block) => return self.run(block, 0),
            None => self.code.push(Code::Halt("Malformed")),
        }
        Ok(())
    }

    fn attempt(
        &mut self,
        bytes: &Piece,
        name: &str,
        bindings: Vec<Binding>,
        then: &'a Block,
        otherwise: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let parts = bindings
            .iter()
            .map(|(name, part, _)| (name.clone(), part.clone()))
            .collect();
        let secrecy = bytes.secrecy;
        let parser = self.formats.parser(Format {
            name: name.to_owned(),
            secrecy,
            parts,
        });
        let access = if secrecy == Secrecy::Public {
            Access::Reference
        } else {
            Access::Owned
        };
        let mut variables = Vec::new();
        let then = self.branch(|this| {
            for (field, part, var) in bindings {
                let piece = if let Part::Constant(constant) = part {
                    Piece::literal(constant)
                } else {
                    let wish = var.map_or(field.clone(), |var| this.name_of(var, &field));
                    let variable = this.variable(&wish);
                    variables.push(variable.clone());
                    let length = if let Part::Fixed(length) = part {
                        Some(length)
                    } else {
                        None
                    };
                    let origin = Origin {
                        within: None,
                        ..bytes.origin
                    };
                    Piece::owned(variable, secrecy, length)
                        .through(access)
                        .from(origin)
                };
                if let Some(var) = var {
                    this.set(var, piece.into());
                }
            }
            this.run(then, 0)
        })?;
        let otherwise = self.branch(otherwise)?;
        self.code.push(Code::If {
            pattern: Some(format!("Some({})", tuple(&variables))),
            value: format!("formats::{parser}({})", bytes.argument()),
            then,
            otherwise,
        });
        Ok(())
    }
}
