//! Builds a generated crate, the glue over it and the glue's tests against boringtun, and runs those.
//!
//! rustc is called directly, so that every mutant shares the dependencies that cargo has built.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::model::workspace;

/// The libraries that the interoperation tests are built from, by their crates' names.
pub struct Libraries(BTreeMap<String, PathBuf>);

impl Libraries {
    pub fn build() -> Self {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "test",
            "--locked",
            "--package=wg-glue",
            "--test=boringtun",
            "--no-run",
        ]);
        let output = cargo.arg("--message-format=json").output().unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        let library = |message: serde_json::Value| {
            let mut files = message["filenames"]
                .as_array()?
                .iter()
                .filter_map(|it| it.as_str());
            let file = files.find(|it| it.ends_with(".rlib"))?;
            Some((message["target"]["name"].as_str()?.to_owned(), file.into()))
        };
        Self(messages.map(Result::unwrap).filter_map(library).collect())
    }

    /// Whether the tests pass with the crate that has been generated in `directory`, or else
    /// rustc's complaint if the glue does not fit that crate.
    pub fn interoperate(&self, directory: &Path) -> Result<bool, String> {
        let glue = workspace().join("glue");
        let library = |name| {
            [
                format!("--crate-name={name}"),
                "--crate-type=lib".to_owned(),
            ]
        };
        let generated = directory.join("src/lib.rs");
        self.compile(
            directory,
            &generated,
            &library("owl_generated"),
            &["owl_runtime"],
        )
        .expect("generated code compiles");
        let uses = ["owl_generated", "subtle", "thiserror", "zeroize"];
        self.compile(
            directory,
            &glue.join("src/lib.rs"),
            &library("wg_glue"),
            &uses,
        )?;
        let uses = ["wg_glue", "blake2", "boringtun", "proptest"];
        self.compile(
            directory,
            &glue.join("tests/boringtun.rs"),
            &["--test".to_owned()],
            &uses,
        )
        .expect("the tests compile");
        let tests = Command::new(directory.join("boringtun")).output().unwrap();
        assert!(
            String::from_utf8_lossy(&tests.stdout).contains("test result: "),
            "{tests:?}"
        );
        Ok(tests.status.success())
    }

    fn compile(
        &self,
        directory: &Path,
        root: &Path,
        options: &[String],
        uses: &[&str],
    ) -> Result<(), String> {
        let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()));
        rustc.arg(root).args(options).args([
            "--edition=2024",
            "--cap-lints=allow",
            "-Ccodegen-units=1",
        ]);
        rustc.arg("--out-dir").arg(directory);
        for place in [directory, self.0["boringtun"].parent().unwrap()] {
            rustc.arg(format!("-Ldependency={}", place.display()));
        }
        for name in uses {
            let file = match *name {
                "owl_generated" | "wg_glue" => directory.join(format!("lib{name}.rlib")),
                _ => self.0[*name].clone(),
            };
            rustc.arg(format!("--extern={name}={}", file.display()));
        }
        let output = rustc.output().unwrap();
        match output.status.success() {
            true => Ok(()),
            false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        }
    }
}
