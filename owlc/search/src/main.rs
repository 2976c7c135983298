//! Looks for insecure Owl programs that owlc accepts, and for Rust that it gets wrong.
//!
//! `docs/search.md` describes what it tries and what it cannot find.

mod compiler;
mod finding;
mod generate;
mod interpret;
mod mutate;
mod oracle;
mod program;
mod rust;
mod search;
mod shrink;
mod text;
mod tree;

use std::io::{self, Error, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;
use std::{env, fs};

use clap::Parser;

use compiler::Compiler;
use finding::Kind;
use search::{Counts, Search};

/// Of each kind of finding. One fault is often found again and again, and shrinking is slow.
const MOST_SHRUNK: usize = 3;

/// Looks for insecure Owl programs that owlc accepts, and for Rust that it gets wrong.
#[derive(Parser)]
#[command(
    after_help = "Exit status: 0 nothing found, 1 something found, 2 wrong call or missing tool."
)]
struct Options {
    /// Examine these programs, which are written as the search prints them, and generate none
    files: Vec<PathBuf>,
    /// The compiler to search [default: the owlc beside this program]
    #[arg(long, value_name = "PROGRAM")]
    owlc: Option<PathBuf>,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Stop after this many seeds
    #[arg(long, value_name = "COUNT")]
    seeds: Option<u64>,
    /// Start no seed after this time
    #[arg(long, default_value_t = 3600)]
    seconds: u64,
    /// The most checks to spend on shrinking one finding
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    shrink: usize,
    /// Also save each finding in this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Cargo's directory of compiled libraries [default: deps beside this program]
    #[arg(long, value_name = "DIR")]
    libraries: Option<PathBuf>,
    /// Only print the program of this seed
    #[arg(long, value_name = "SEED")]
    print: Option<u64>,
}

/// Shrinks, prints and saves the new findings, and adds their kinds to `found`.
fn report(search: &mut Search, options: &Options, found: &mut Vec<Kind>) -> io::Result<()> {
    let (findings, source) = (
        std::mem::take(&mut search.findings),
        if options.files.is_empty() {
            "seed"
        } else {
            "file"
        },
    );

    for (number, finding) in findings {
        let is_common = found.iter().filter(|kind| **kind == finding.kind).count() >= MOST_SHRUNK;
        found.push(finding.kind);
        let finding = search.shrunk(finding, if is_common { 0 } else { options.shrink })?;
        writeln!(io::stdout(), "// {source} {number}\n{finding}")?;
        if let Some(directory) = &options.out {
            let kind = format!("{:?}", finding.kind).replace(['(', ')'], "");
            fs::create_dir_all(directory)?;
            fs::write(
                directory.join(format!("{source}-{number}-{kind}.owl")),
                finding.to_string(),
            )?;
        }
    }
    Ok(())
}

/// Gives the number of findings.
fn run(options: &Options) -> io::Result<usize> {
    let mut stdout = io::stdout();
    if let Some(seed) = options.print {
        return write!(stdout, "{}", text::print(&generate::generate(seed))).map(|()| 0);
    }
    let beside = |name: &str| env::current_exe().map(|own| own.with_file_name(name));
    let mut search = Search {
        compiler: Compiler::new(&options.owlc.clone().map_or_else(|| beside("owlc"), Ok)?)?,
        libraries: options
            .libraries
            .clone()
            .map_or_else(|| beside("deps"), Ok)?,
        counts: Counts::default(),
        waiting: Vec::new(),
        findings: Vec::new(),
    };
    for (number, file) in (1..).zip(&options.files) {
        let program =
            fs::read_to_string(file).and_then(|text| text::parse(&text).map_err(Error::other));
        let program =
            program.map_err(|error| Error::other(format!("{}: {error}", file.display())))?;
        writeln!(
            stdout,
            "{}: {:?}",
            file.display(),
            search.examine(number, &program)?
        )?;
    }
    let (start, mut seeds, mut found) = (Instant::now(), 0, Vec::new());
    while options.files.is_empty()
        && options.seeds != Some(seeds)
        && start.elapsed().as_secs() < options.seconds
    {
        search.explore(options.from.wrapping_add(seeds))?;
        seeds += 1;
        report(&mut search, options, &mut found)?;
    }
    search.compile()?;
    report(&mut search, options, &mut found)?;
    let found = found.len();
    let Counts {
        interpreted,
        behaving,
        accepted,
        misbehaving,
        compiled,
        calls,
    } = search.counts;
    writeln!(
        stdout,
        "seeds: {seeds}\nprograms interpreted: {interpreted}\nchecked that behave: {behaving}\n\
         of those accepted: {accepted}\nchecked that misbehave: {misbehaving}\ncompiled: {compiled}\n\
         calls that agree: {calls}\nfindings: {found}"
    )?;
    Ok(found)
}

fn main() -> ExitCode {
    match run(&Options::parse()) {
        Ok(found) => ExitCode::from(u8::from(found > 0)),
        Err(error) => {
            let _ = writeln!(io::stderr(), "error: {error}");
            ExitCode::from(2)
        }
    }
}
