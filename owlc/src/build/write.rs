//! Formats a crate, and puts it on disk, wholly or not at all.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::vendor::{Files, MARK};

/// Writes the files to a directory beside their place, then moves them in.
/// Entries of `out` that hold none of the files are left alone.
pub(crate) fn write(files: &Files, out: &Path) -> Result<(), String> {
    let owned: BTreeSet<&str> = files
        .keys()
        .filter_map(|name| name.split('/').next())
        .collect();
    for name in &owned {
        check_replaceable(&out.join(name))?;
    }
    let failed = |error: io::Error| format!("cannot write to {}: {error}", out.display());
    let existed = out.exists();
    let staging = out.join(format!(".owlc-{}", std::process::id()));
    let outcome = stage(files, &staging.join("new"))
        .and_then(|()| swap(&owned, &staging, out))
        .map_err(failed);
    let _ = fs::remove_dir_all(&staging);
    if outcome.is_err() && !existed {
        let _ = fs::remove_dir(out);
    }
    outcome
}

fn check_replaceable(path: &Path) -> Result<(), String> {
    let unreadable = |error: io::Error| format!("cannot read {}: {error}", path.display());
    if path.is_dir() {
        for entry in fs::read_dir(path).map_err(unreadable)? {
            check_replaceable(&entry.map_err(unreadable)?.path())?;
        }
    } else if path.exists() {
        let contents = fs::read(path).map_err(unreadable)?;
        let first_line = contents
            .split(|byte| *byte == b'\n')
            .next()
            .unwrap_or_default();
        if !String::from_utf8_lossy(first_line).contains(MARK) {
            return Err(format!(
                "{} was not written by owlc and would be lost: move it, or choose another --out",
                path.display()
            ));
        }
    }
    Ok(())
}

fn stage(files: &Files, directory: &Path) -> io::Result<()> {
    for (name, contents) in files {
        let path = directory.join(name);
        fs::create_dir_all(path.parent().unwrap_or(directory))?;
        fs::write(path, contents)?;
    }
    Ok(())
}

/// Lays out the crate's own Rust with rustfmt, in memory.
pub(crate) fn format(files: &mut Files) -> Result<(), String> {
    for (_, text) in files
        .iter_mut()
        .filter(|(name, _)| name.starts_with("src/"))
    {
        *text = formatted(text)?;
    }
    Ok(())
}

fn formatted(text: &str) -> Result<String, String> {
    // An empty configuration, so that the result does not depend on where owlc runs.
    let child = Command::new("rustfmt")
        .args(["--edition", "2024", "--config-path", "/dev/null"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let output = child.and_then(|mut child| {
        // rustfmt reads all its input before it writes. If it stops early, its status says so.
        let _ = child
            .stdin
            .take()
            .map(|mut it| it.write_all(text.as_bytes()));
        child.wait_with_output()
    });
    let cure = "install it with `rustup component add rustfmt`";
    match output {
        Ok(output) if output.status.success() => {
            Ok(String::from_utf8_lossy(&output.stdout).into_owned())
        }
        Ok(output) => Err(format!(
            "rustfmt failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        )),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Err(format!("rustfmt is missing: {cure}"))
        }
        Err(error) => Err(format!("cannot run rustfmt: {error}")),
    }
}

/// Exchanges the old entries for the new, and undoes that if it cannot finish.
fn swap(owned: &BTreeSet<&str>, staging: &Path, out: &Path) -> io::Result<()> {
    fs::create_dir(staging.join("old"))?;
    let away = owned
        .iter()
        .map(|name| (out.join(name), staging.join("old").join(name)));
    let into = owned
        .iter()
        .map(|name| (staging.join("new").join(name), out.join(name)));
    let moves: Vec<_> = away.chain(into).filter(|(from, _)| from.exists()).collect();
    for (index, (from, to)) in moves.iter().enumerate() {
        if let Err(error) = fs::rename(from, to) {
            for (from, to) in moves[..index].iter().rev() {
                let _ = fs::rename(to, from);
            }
            return Err(error);
        }
    }
    Ok(())
}
