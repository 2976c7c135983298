//! Generated code as modules of another crate, for that crate's build script.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::{Error, Job, on_large_stack};

/// Compiles each program to a module that is named after its file. Call it from `build.rs`.
///
/// The crate must depend on `owl-runtime`, with the features that the programs need, and
/// declare the modules with `include!(concat!(env!("OUT_DIR"), "/owl.rs"));`.
/// Like [`build`](crate::build), this proves nothing. The code for `NAME.owl` is also a crate in
/// `OUT_DIR/NAME`, which a test can pass to [`verify`](crate::verify).
pub fn build_modules(files: impl IntoIterator<Item = impl AsRef<Path>>) -> Result<(), Error> {
    let out = env::var_os("OUT_DIR").map(PathBuf::from);
    let out = out.ok_or_else(|| {
        Error::Usage("OUT_DIR is not set: call this from a build script".to_owned())
    })?;
    let mut declarations = String::new();
    for file in files {
        let file = file.as_ref();
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        let directory = out.join(&*name);
        let warnings = on_large_stack(|| {
            let mut job = Job::load(file)?;
            job.settings.package.is_module = true;
            // Directories, so that cargo notices a new settings file too.
            for source in job.source.files.names() {
                let parent = Path::new(".").join(source).with_file_name("");
                println!("cargo::rerun-if-changed={}", parent.display());
            }
            job.build(&directory)
        })?;
        for line in warnings.iter().flat_map(|warning| warning.lines()) {
            println!("cargo::warning={line}");
        }
        let (root, module) = (directory.join("src/lib.rs"), crate::build::snake(&name));
        // The lints are those that a generated crate's manifest allows.
        let lints = crate::build::allowed_lints().join(", ");
        let _ = writeln!(
            declarations,
            "#[allow({lints})]\n#[path = {root:?}]\npub mod {module};"
        );
    }
    fs::write(out.join("owl.rs"), declarations)
        .map_err(|error| Error::Usage(format!("cannot write to {}: {error}", out.display())))
}
