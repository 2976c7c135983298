//! Compiles each model with owlc, as a module of this crate.

use std::fs;

fn main() -> std::io::Result<()> {
    let mut models = Vec::new();
    for entry in fs::read_dir("models")? {
        models.push(entry?.path());
    }
    models.retain(|path| path.extension() == Some("owl".as_ref()));
    models.sort();
    owlc::build_modules(models).unwrap_or_else(|error| panic!("{error}"));
    Ok(())
}
