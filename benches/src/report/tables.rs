//! Markdown tables, padded so that they read well in a terminal too.

use std::fmt;

use clap::ValueEnum;

use super::distinct;
use crate::experiments::metrics::Metric;
use crate::results::{Reading, Results, Series, Summary};
use crate::row::Row;
use crate::targets::{Bound, verdicts};

/// The percentage of stolen CPU time from which the report names an experiment.
const DISTURBED: f64 = 10.0;

/// All figures. Plots are linked under `plots`.
pub fn markdown(results: &Results, plots: &str) -> String {
    let mut text = String::new();
    for run in &results.runs {
        text += &format!("Measured {run}.\n\n");
    }
    for (_, turn) in &results.failures {
        text += &format!("**No result from this turn:** {turn}.\n\n");
    }
    let disturbed = results.stolen.iter().filter(|stolen| stolen.2 >= DISTURBED);
    let disturbed: Vec<_> = disturbed
        .map(|(_, name, share)| format!("{name} ({share:.0}%)"))
        .collect();
    if !disturbed.is_empty() {
        let list = disturbed.join("; ");
        text += &format!(
            "The hypervisor withheld {DISTURBED}% or more of the CPU time in: {list}.\n\n"
        );
    }
    let rows = || Row::value_variants().iter().copied();
    let mut section = |title: &str, body: String| {
        if !body.is_empty() {
            text += &format!("### {title}\n\n{body}");
        }
    };
    let plain =
        rows().filter(|row| !row.is_load() && !row.is_against_release() && row.axis().is_none());
    section(
        "Speed",
        figures(results, plain.filter(|row| !row.is_rootless()).collect()),
    );
    section(
        "Without root",
        figures(results, rows().filter(|row| row.is_rootless()).collect()),
    );
    for row in rows() {
        if let (Some((name, axis)), Some(_)) = (row.axis(), results.of(row).next()) {
            section(
                row.title(),
                format!(
                    "![{}]({plots}{name}.svg)\n\n{}",
                    row.title(),
                    sweep(results, row, axis)
                ),
            );
        }
    }
    section(
        "Under load",
        figures(results, rows().filter(|row| row.is_load()).collect()),
    );
    section(
        "Beside the last release",
        figures(
            results,
            rows().filter(|row| row.is_against_release()).collect(),
        ),
    );
    text
}

/// One turn on one line.
pub fn readings(readings: &[Reading]) -> String {
    let one = |&(Metric(name, unit), value): &Reading| format!("{name} {} {unit}", number(value));
    readings.iter().map(one).collect::<Vec<_>>().join(", ")
}

/// Each target beside its result. This is for whoever runs the benchmark, not for the manual.
pub fn targets(results: &Results) -> String {
    let lines = verdicts(results).map(|verdict| {
        let bound = match verdict.bound {
            Bound::AtLeast(least) => format!("at least {least}"),
            Bound::AtMost(most) => format!("at most {most}"),
        };
        let outcome = match verdict.figure {
            None => "**no result**",
            Some(_) if verdict.is_met(results) => "met",
            Some(_) => "**missed**",
        };
        let target = format!("{bound} {}", verdict.unit).replace(" %", "%");
        vec![
            verdict.measure.into(),
            target,
            cell(verdict.figure),
            outcome.into(),
        ]
    });
    table(
        ["Measure", "Target", "Result", "Verdict"]
            .map(String::from)
            .into(),
        lines.collect(),
    )
}

/// A line for each metric of `rows`, with a column for each contender and one for the ratio
/// of the row's first two.
fn figures(results: &Results, rows: Vec<Row>) -> String {
    // Elsewhere CPU and memory would repeat what the first row says. The JSON has them all.
    let shown = |series: &&Series| {
        !matches!(
            series.row,
            Row::EightStreams
                | Row::SmallSegments
                | Row::OtherPeers
                | Row::ReleaseStream
                | Row::ReleaseIdle
        ) || results
            .of(series.row)
            .next()
            .is_some_and(|first| first.metric == series.metric)
    };
    let series = rows.iter().flat_map(|&row| results.of(row)).filter(shown);
    let contenders = distinct(series.clone().map(|series| series.contender.as_str()));
    let measures = distinct(series.map(|series| (series.row, &series.metric, &series.unit)));
    // A load runs only once, and many of its readings are zero.
    let has_ratios = !rows.iter().any(|row| row.is_load());
    let lines = measures.iter().map(|&(row, metric, unit)| {
        let value = |contender: &&str| {
            let series = results.find(row, None, metric, contender);
            series.map_or_else(String::new, |series| cell(series.summary()))
        };
        let mut pair = results.of(row).filter(|series| series.metric == *metric);
        let ratio = pair.next().zip(pair.next()).and_then(|(first, second)| {
            Some(format!("{} of {}", first.over(second)?, second.contender))
        });
        [format!("{}: {metric}, {unit}", row.title())]
            .into_iter()
            .chain(has_ratios.then(|| ratio.unwrap_or_default()))
            .chain(contenders.iter().map(value))
            .collect()
    });
    table(
        ["Measure"]
            .iter()
            .chain(has_ratios.then_some(&"Ratio"))
            .chain(&contenders)
            .map(|&title| title.into())
            .collect(),
        lines.collect(),
    )
}

/// A line for each point, ending in the first contender's ratio to the second.
fn sweep(results: &Results, row: Row, axis: &str) -> String {
    let Some(first) = results.of(row).next() else {
        return String::new();
    };
    let contenders = distinct(results.of(row).map(|series| series.contender.as_str()));
    let mut header = vec![axis.to_owned()];
    header.extend(
        contenders
            .iter()
            .map(|name| format!("{name}, {}", first.unit)),
    );
    header.extend(
        contenders
            .get(1)
            .map(|rival| format!("{} / {rival}", contenders[0])),
    );
    let lines = distinct(results.of(row).map(|series| series.point))
        .into_iter()
        .map(|point| {
            let find = |contender: &str| results.find(row, point, &first.metric, contender);
            let mut line = vec![point.unwrap_or_default().to_string()];
            line.extend(
                contenders
                    .iter()
                    .map(|name| cell(find(name).and_then(Series::summary))),
            );
            let ratio = |rival| find(contenders[0])?.over(find(rival)?);
            line.extend(contenders.get(1).map(|rival| cell(ratio(rival))));
            line
        });
    table(header, lines.collect())
}

fn cell(summary: Option<Summary>) -> String {
    summary.map_or_else(|| "none".into(), |summary| summary.to_string())
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&number(self.median))?;
        if self.least != self.most {
            write!(formatter, " ({}-{})", number(self.least), number(self.most))?;
        }
        Ok(())
    }
}

/// About three digits, but never a loss rounded away to 100%.
fn number(value: f64) -> String {
    match value {
        _ if value.is_nan() => "none".into(),
        _ if value.fract() == 0.0 => format!("{value}"),
        99.0..100.0 => format!("{:.2}", (value * 100.0).floor() / 100.0),
        100.0.. => format!("{value:.0}"),
        10.0.. => format!("{value:.1}"),
        0.1.. => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

fn table(header: Vec<String>, mut lines: Vec<Vec<String>>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let columns = header.len();
    lines.insert(0, header);
    let width = |column: usize| {
        lines
            .iter()
            .map(|line| line[column].chars().count())
            .max()
            .unwrap_or(0)
    };
    let widths: Vec<_> = (0..columns).map(width).collect();
    lines.insert(1, widths.iter().map(|&width| "-".repeat(width)).collect());
    let render = |line: &Vec<String>| {
        let cells = line
            .iter()
            .zip(&widths)
            .map(|(cell, &width)| format!("| {cell:width$} "));
        cells.collect::<String>() + "|\n"
    };
    lines.iter().map(render).collect::<String>() + "\n"
}
