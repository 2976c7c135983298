//! A copy of the WireGuard model that a test can edit and check.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;

use tempfile::TempDir;

pub fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The text of each file, by its name.
pub struct Model(BTreeMap<String, String>);

impl Model {
    pub fn load() -> Self {
        let directory = workspace().join("owl-generated/owl");
        let files = fs::read_dir(directory).unwrap().map(|entry| {
            let entry = entry.unwrap();
            let text = fs::read_to_string(entry.path()).unwrap();
            (entry.file_name().into_string().unwrap(), text)
        });
        Self(files.collect())
    }

    pub fn source(&self, file: &str) -> &str {
        &self.0[file]
    }

    /// The name and the text of each Owl file.
    pub fn sources(&self) -> impl Iterator<Item = (&str, &str)> {
        let files = self.0.iter().map(|(name, text)| (&**name, &**text));
        files.filter(|(name, _)| name.ends_with(".owl"))
    }

    pub fn splice(mut self, file: &str, span: Range<usize>, new: &str) -> Self {
        self.0.get_mut(file).unwrap().replace_range(span, new);
        self
    }

    /// Replaces `old`, which must occur, in every file.
    #[track_caller]
    pub fn replace(mut self, old: &str, new: &str) -> Self {
        assert!(
            self.0.values().any(|text| text.contains(old)),
            "the model no longer has `{old}`"
        );
        for text in self.0.values_mut() {
            *text = text.replace(old, new);
        }
        self
    }

    /// The checker's report or its refusal. It names files without their directory.
    pub fn check(&self) -> Result<String, String> {
        self.run(|root| owlc::check(root, &|_| {}))
    }

    /// The generated crate, or the compiler's refusal.
    pub fn build(&self) -> Result<TempDir, String> {
        let out = tempfile::tempdir().unwrap();
        self.run(|root| owlc::build(root, out.path()).map(|warnings| warnings.concat()))?;
        Ok(out)
    }

    fn run(
        &self,
        command: impl FnOnce(&Path) -> Result<String, owlc::Error>,
    ) -> Result<String, String> {
        let directory = tempfile::tempdir().unwrap();
        for (name, text) in &self.0 {
            fs::write(directory.path().join(name), text).unwrap();
        }
        let prefix = format!("{}/", directory.path().display());
        match command(&directory.path().join("wireguard.owl")) {
            Ok(report) => Ok(report.replace(&prefix, "")),
            Err(owlc::Error::Usage(error)) => panic!("{error}"),
            Err(refusal) => Err(refusal.to_string().replace(&prefix, "")),
        }
    }

    /// Requires a refusal within `routine` whose first line gives `reason`.
    #[track_caller]
    pub fn is_refused(&self, routine: &str, reason: &str) {
        let refusal = self.check().expect_err("the checker accepts this model");
        assert!(!refusal.contains("the solver gave up"), "{refusal}");
        assert!(
            refusal.lines().next().unwrap().contains(reason),
            "{refusal}"
        );
        assert_eq!(self.routine_of(&refusal), Some(routine), "{refusal}");
    }

    /// The routine that holds the first place that `refusal` shows.
    fn routine_of(&self, refusal: &str) -> Option<&str> {
        let place = refusal
            .lines()
            .find_map(|line| line.trim().strip_prefix("--> "))?;
        let mut parts = place.split(':');
        let (file, line) = (parts.next()?, parts.next()?.parse().ok()?);
        let heads = self.0[file]
            .lines()
            .take(line)
            .filter_map(|line| line.strip_prefix("def "));
        heads.last()?.split('<').next()
    }
}
