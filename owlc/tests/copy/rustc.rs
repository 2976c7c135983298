//! Asks rustc whether a generated crate compiles, without the cost of cargo.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// Gives rustc's errors if the crate in `directory` does not compile.
pub fn compile(directory: &Path) -> Result<(), String> {
    let runtime = runtime();
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
    rustc.args([
        "--edition=2024",
        "--crate-type=lib",
        "--emit=metadata",
        "--cap-lints=allow",
        "src/lib.rs",
    ]);
    rustc.arg("-L").arg(runtime.parent().unwrap());
    rustc.arg(format!("--extern=owl_runtime={}", runtime.display()));
    let output = rustc.current_dir(directory).output().unwrap();
    match output.status.success() {
        true => Ok(()),
        false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
    }
}

/// The newest of the runtimes that cargo has built beside this test.
fn runtime() -> PathBuf {
    let entries = fs::read_dir(env::current_exe().unwrap().parent().unwrap()).unwrap();
    let is_runtime = |name: &str| name.starts_with("libowl_runtime-") && name.ends_with(".rlib");
    let runtimes = entries
        .map(Result::unwrap)
        .filter(|it| is_runtime(&it.file_name().to_string_lossy()));
    runtimes
        .max_by_key(|it| it.metadata().unwrap().modified().unwrap())
        .unwrap()
        .path()
}
