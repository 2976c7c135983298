//! Results as Markdown, JSON and SVG.

mod plot;
mod tables;

use std::error::Error;
use std::os::unix::fs::chown;
use std::path::Path;
use std::{env, fs};

use clap::ValueEnum;

pub use tables::readings;

use crate::results::Results;
use crate::row::Row;

const BEGIN: &str = "<!-- `make bench ARGS=--publish` writes from here. -->\n";
const END: &str = "<!-- It writes up to here. -->\n";

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

/// Writes everything into `directory`, and gives the Markdown.
pub fn write(results: &Results, directory: &Path) -> Outcome<String> {
    write_json(results, directory)?;
    write_plots(results, directory)?;
    let text = tables::markdown(results, "") + "### Targets\n\n" + &tables::targets(results);
    save(directory, "results.md", &text)?;
    Ok(text)
}

/// Writes every sample.
pub fn write_json(results: &Results, directory: &Path) -> Outcome {
    save(
        directory,
        "results.json",
        &(serde_json::to_string(results)?.replace("{\"row\"", "\n{\"row\"") + "\n"),
    )
}

/// Replaces the figures in the performance page under `docs`.
pub fn publish(results: &Results, docs: &Path) -> Outcome {
    write_json(results, &docs.join("performance"))?;
    write_plots(results, &docs.join("performance"))?;
    let page = fs::read_to_string(docs.join("performance.md"))?;
    let (before, rest) = page
        .split_once(BEGIN)
        .ok_or("performance.md has lost its first marker")?;
    let (_, after) = rest
        .split_once(END)
        .ok_or("performance.md has lost its second marker")?;
    let figures = tables::markdown(results, "performance/");
    save(
        docs,
        "performance.md",
        &format!("{before}{BEGIN}\n{figures}{END}{after}"),
    )
}

fn write_plots(results: &Results, directory: &Path) -> Outcome {
    for &row in Row::value_variants() {
        if let (Some((name, axis)), Some(first)) = (row.axis(), results.of(row).next()) {
            let series: Vec<_> = results
                .of(row)
                .filter(|series| series.metric == first.metric)
                .collect();
            save(
                directory,
                &format!("{name}.svg"),
                &plot::sweep(row.title(), axis, &series)?,
            )?;
        }
    }
    Ok(())
}

fn save(directory: &Path, name: &str, text: &str) -> Outcome {
    let path = directory.join(name);
    // Under sudo, the files belong to whoever asked for them.
    let id = |name| env::var(name).ok()?.parse().ok();
    let give = |path: &Path| chown(path, id("SUDO_UID"), id("SUDO_GID"));
    let made = if directory.is_dir() {
        Ok(())
    } else {
        fs::create_dir_all(directory).and_then(|()| give(directory))
    };
    made.and_then(|()| fs::write(&path, text))
        .and_then(|()| give(&path))
        .map_err(|error| format!("cannot write {}: {error}", path.display()).into())
}

/// The items without repeats, in the order first seen.
fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::experiments::metrics::THROUGHPUT;

    #[test]
    fn publishing_replaces_the_figures_and_keeps_the_prose() {
        let docs = tempfile::tempdir().unwrap();
        let page = docs.path().join("performance.md");
        fs::write(&page, include_str!("../../../docs/performance.md")).unwrap();
        for speed in [7.77, 8.88] {
            let results = Results::default()
                .with(Row::Mss, Some(200), THROUGHPUT, "ours", &[speed])
                .with(Row::Mss, Some(200), THROUGHPUT, "go", &[1.11]);
            publish(&results, docs.path()).unwrap();
        }
        let page = fs::read_to_string(page).unwrap();
        assert!(page.contains("| 8.88 ") && !page.contains("7.77"), "{page}");
        assert!(page.starts_with("# Performance") && page.contains("## Method"));
        assert!(page.contains("(performance/mss.svg)"));
        assert!(
            fs::read_to_string(docs.path().join("performance/mss.svg"))
                .unwrap()
                .contains("<svg")
        );
    }
}
