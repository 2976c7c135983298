//! What the fuzz target calls. It is in no ordinary build.

use std::path::Path;

use crate::{Settings, Source, build, on_large_stack};

/// Compiles `input` in memory: a program, then optionally `---` on a line of its
/// own and settings. It may be refused, but nothing may panic.
pub fn compile(input: &str) {
    // That would read whatever file the fuzzer happens to name.
    if input.contains("include") {
        return;
    }
    let (text, settings) = input.split_once("\n---\n").unwrap_or((input, ""));
    let settings: Settings = toml::from_str(settings).unwrap_or_default();
    let _ = on_large_stack(|| {
        let source = Source::parse(Path::new("fuzz.owl"), text.into())?;
        if settings.fit(&source.resolve()?).is_err() {
            return Ok(());
        }
        let program = source.concretise(&settings)?;
        if build::check_settings(&program, &settings).is_ok() {
            build::generate(&program, &settings, "fuzz")
                .map_err(|diagnostic| source.refusal(&diagnostic))?;
        }
        Ok(())
    });
}
