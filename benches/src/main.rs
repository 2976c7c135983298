//! Measures wg-daemon beside other implementations, taking turns within one run
//! so that the machine's drift falls on all alike. docs/performance.md gives the method.

mod contender;
mod crowd;
mod delay_line;
mod experiments;
mod iperf;
mod pinger;
mod report;
mod results;
mod row;
mod steal;
mod targets;

use std::error::Error;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use clap::{Parser, ValueEnum};
use netns_tests::{Daemon, Namespace};

use crate::contender::{Builds, Contender};
use crate::experiments::Experiment;
use crate::results::Results;
use crate::row::Row;

/// Compares WireGuard daemons in network namespaces, the same one at both ends. Needs root.
#[derive(Parser)]
struct Options {
    /// The experiments to run [default: all]
    #[arg(long, value_delimiter = ',')]
    rows: Vec<Row>,
    /// Who takes part: ours, release, ours-in-go, go, boringtun, gotatun or no-cipher, each
    /// optionally followed by :NAME=VALUE for a variable, :PATH for another build or :peers=N
    /// [default: by row]
    #[arg(long, value_delimiter = ',')]
    contenders: Vec<Contender>,
    /// Turns for each contender [default: by row]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rounds: Option<u32>,
    /// Seconds of traffic in each turn [default: 2]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100))]
    seconds: Option<u32>,
    /// One round of one second, without the sweeps and loads: a first impression
    #[arg(long)]
    quick: bool,
    /// Where the tables, JSON and plots go
    #[arg(long, default_value = "target/bench")]
    out: PathBuf,
    /// Also write the results into docs/performance.md
    #[arg(long, conflicts_with = "quick")]
    publish: bool,
    /// Start from an earlier results.json, and measure only what --rows names
    #[arg(long, value_name = "JSON")]
    from: Option<PathBuf>,
    #[command(flatten)]
    builds: Builds,
}

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error}");
        ExitCode::FAILURE
    })
}

fn run(options: &Options) -> Result<ExitCode, Box<dyn Error>> {
    let mut results = match &options.from {
        Some(file) => serde_json::from_slice(
            &fs::read(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?,
        )?,
        None => Results::default(),
    };
    let plan = plan(options);
    if !plan.is_empty() {
        results.runs.push(describe_run(&options.builds));
    }
    for experiment in &plan {
        results.forget(experiment.row);
    }

    let mut progress = Progress::new(&plan);
    for experiment in &plan {
        let steal = steal::Steal::start();
        measure(experiment, options, &mut results, &mut progress);
        let stolen = (experiment.row, experiment.to_string(), steal.percent());
        results.stolen.push(stolen);
        // An interrupted run keeps what it has.
        report::write_json(&results, &options.out)?;
    }
    print!("{}", report::write(&results, &options.out)?);
    eprintln!("Tables, JSON and plots are in {}.", options.out.display());
    if options.publish {
        report::publish(
            &results,
            Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs")),
        )?;
    }
    // A missed target is a result. A turn that gave no result is an error.
    Ok(if results.failures.is_empty() {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

fn plan(options: &Options) -> Vec<Experiment> {
    let mut rows = options.rows.clone();
    if rows.is_empty() && options.from.is_none() {
        let wanted = |row: &&Row| !options.quick || !(row.is_load() || row.axis().is_some());
        rows.extend(Row::value_variants().iter().filter(wanted));
    }
    let mut plan: Vec<_> = rows.into_iter().flat_map(Experiment::all_of).collect();
    for experiment in &mut plan {
        experiment.rounds = options
            .rounds
            .or(options.quick.then_some(1))
            .unwrap_or(experiment.rounds);
        if !options.contenders.is_empty() && !experiment.row.is_criterion() {
            experiment.contenders.clone_from(&options.contenders);
        }
    }
    plan
}

fn measure(
    experiment: &Experiment,
    options: &Options,
    results: &mut Results,
    progress: &mut Progress,
) {
    let seconds = options.seconds.unwrap_or(if options.quick { 1 } else { 2 });
    let mut contenders = experiment.contenders.clone();
    for round in 0..experiment.rounds {
        for contender in &contenders {
            let turn = || experiment.turn(contender, &options.builds, seconds);
            let outcome = match panic::catch_unwind(AssertUnwindSafe(turn)) {
                Ok(readings) => {
                    results.record(experiment, &contender.label, round, &readings);
                    report::readings(&readings)
                }
                Err(_) => {
                    let turn = format!("{experiment}, {}, round {}", contender.label, round + 1);
                    results.failures.push((experiment.row, turn));
                    "FAILED".into()
                }
            };
            progress.show(&format!("{experiment}, {}: {outcome}", contender.label));
        }
        // No one always runs first.
        contenders.rotate_left(1);
    }
}

/// The date, command, machine and settings. It fails early if our daemon cannot run.
fn describe_run(builds: &Builds) -> String {
    let host = Namespace::new();
    let daemon = Daemon::start(&host, Contender::named("ours").launch(builds));
    let machine = host.run(
        r#"echo "$(date -u +%F), $(nproc) cores of $(lscpu | sed -n 's/^Model name: *//p' | head -1)" \
           "$(grep -qw avx512vl /proc/cpuinfo && echo with || echo without) AVX-512" \
           "(virtualisation: $(lscpu | sed -n 's/^Hypervisor vendor: *//p' | grep . || echo none))," \
           "Linux $(uname -r), $(iperf3 --version | awk 'NR == 1 { print $1, $2 }')""#,
    );
    let command: Vec<_> = ["compare".into()]
        .into_iter()
        .chain(env::args().skip(1))
        .collect();
    let (cipher, workers) = (daemon.stat("cipher"), daemon.stat("workers"));
    format!(
        "{machine}, cipher {cipher}, workers {workers}: `{}`",
        command.join(" ")
    )
}

struct Progress {
    start: Instant,
    done: usize,
    turns: usize,
}

impl Progress {
    fn new(plan: &[Experiment]) -> Self {
        let turns = plan
            .iter()
            .map(|one| one.rounds as usize * one.contenders.len())
            .sum();
        Self {
            start: Instant::now(),
            done: 0,
            turns,
        }
    }

    fn show(&mut self, text: &str) {
        self.done += 1;
        let elapsed = self.start.elapsed().as_secs();
        eprintln!(
            "[{}:{:02} {}/{}] {text}",
            elapsed / 60,
            elapsed % 60,
            self.done,
            self.turns
        );
    }
}
