//! From files to declarations.

pub(crate) mod ast;
mod atoms;
mod declarations;
mod expressions;
mod lexer;
mod order;
mod types;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::diagnostic::{Result, Sources, refuse};
use ast::{Declaration, DeclarationKind};
pub(crate) use lexer::on_one_line;

/// Reads a source file. A pipe or a device could block for ever, so it is refused.
pub(crate) fn read(path: &Path) -> io::Result<String> {
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    fs::read_to_string(path)
}

/// Parses `text`, the contents of `path`, and puts the declarations of each
/// included file in the place of its first `include`.
pub(crate) fn parse(path: &Path, text: String, sources: &mut Sources) -> Result<Vec<Declaration>> {
    let mut loader = Loader {
        sources,
        seen: path.canonicalize().into_iter().collect(),
        declarations: Vec::new(),
    };
    loader.load(path, text)?;
    Ok(order::callees_first(loader.declarations))
}

struct Loader<'a> {
    sources: &'a mut Sources,
    seen: HashSet<PathBuf>,
    declarations: Vec<Declaration>,
}

impl Loader<'_> {
    fn load(&mut self, path: &Path, text: String) -> Result<()> {
        let file = self.sources.add(path.display().to_string(), text.clone());
        let mut parser = lexer::Parser::new(file, &text);
        let declarations = parser.declarations()?;
        self.sources.ignored.append(&mut parser.ignored);
        for declaration in declarations {
            let DeclarationKind::Include(name) = &*declaration.kind else {
                self.declarations.push(declaration);
                continue;
            };
            let included = path.with_file_name("").join(name);
            match included
                .canonicalize()
                .and_then(|real| Ok((read(&real)?, real)))
            {
                Ok((text, real)) => {
                    if self.seen.insert(real) {
                        self.load(&included, text)?;
                    }
                }
                Err(error) => {
                    let message = format!("cannot read {}: {error}", included.display());
                    return refuse(
                        declaration.span,
                        message,
                        "the path is relative to the file that includes it",
                    );
                }
            }
        }
        Ok(())
    }
}
