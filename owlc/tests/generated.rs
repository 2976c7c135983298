//! `owlc build` and `owlc prove` as commands: what they write, leave alone and refuse.
//! What generated code does is tested in `tests/language`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The files at or below `roots`, which are within `base`, by their path from `base`.
fn files(base: &Path, roots: &[&str]) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    let mut pending: Vec<PathBuf> = roots.iter().map(|root| base.join(root)).collect();
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            let entries = fs::read_dir(path).unwrap();
            pending.extend(entries.map(|entry| entry.unwrap().path()));
        } else {
            let contents = fs::read(&path).unwrap();
            files.insert(path.strip_prefix(base).unwrap().to_owned(), contents);
        }
    }
    files
}

fn build(source: &Path, out: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_owlc"));
    command.arg("build").arg(source).arg("--out").arg(out);
    command
}

#[track_caller]
fn expect(command: &mut Command, status: i32, mention: &str) {
    let Output {
        status: found,
        stderr,
        ..
    } = command.output().unwrap();
    let errors = String::from_utf8_lossy(&stderr);
    assert_eq!(found.code(), Some(status), "{errors}");
    assert!(errors.contains(mention), "no `{mention}` in:\n{errors}");
}

/// A program with its settings in a directory of its own, to be built into `out` there.
struct Scratch(TempDir);

impl Scratch {
    fn new(source: &str, settings: &str) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(
            directory.path().join("p.owl"),
            format!("locality a\n{source}"),
        )
        .unwrap();
        fs::write(directory.path().join("p.toml"), settings).unwrap();
        Self(directory)
    }

    fn out(&self) -> PathBuf {
        self.0.path().join("out")
    }

    fn build(&self) -> Command {
        build(&self.0.path().join("p.owl"), &self.out())
    }

    fn prove(&self, out: &Path) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_owlc"));
        command
            .arg("prove")
            .arg(self.0.path().join("p.owl"))
            .arg("--out")
            .arg(out);
        command
    }
}

const GREETER: &str = "def greet() @ a : Unit = output \"hello\"";

/// A generated crate `DIR` has its source at `DIR/owl/NAME.owl`, beside `NAME.toml`.
#[test]
fn no_checked_in_crate_is_stale() {
    let all = files(workspace(), &["owl-generated", "owlc"]);
    let settings = all.keys().filter(|path| {
        path.extension() == Some("toml".as_ref()) && path.parent().unwrap().ends_with("owl")
    });
    let mut checked = Vec::new();
    for settings in settings {
        let source = workspace().join(settings).with_extension("owl");
        let (checked_in, rebuilt) = (source.ancestors().nth(2).unwrap(), TempDir::new().unwrap());
        expect(&mut build(&source, rebuilt.path()), 0, "");
        let [old, new] =
            [checked_in, rebuilt.path()].map(|root| files(root, &["Cargo.toml", "src"]));
        let paths = old.keys().chain(new.keys());
        let stale: BTreeSet<_> = paths
            .filter(|path| old.get(*path) != new.get(*path))
            .collect();
        assert!(
            stale.is_empty(),
            "run `make generate`; stale in {checked_in:?}: {stale:?}"
        );
        checked.push(settings.as_path());
    }
    assert!(checked.contains(&Path::new("owl-generated/owl/wireguard.toml")));
}

#[test]
fn without_settings_the_crate_compiles_anywhere_even_inside_a_foreign_workspace() {
    let source = "name k : sigkey Data<adv> @ a\n\
                  def f() @ a : Unit = input m in let s = sign(get(k), m) in output s";
    let scratch = Scratch::new(source, "");
    fs::remove_file(scratch.0.path().join("p.toml")).unwrap();
    fs::write(scratch.0.path().join("Cargo.toml"), "[workspace]\n").unwrap();
    expect(&mut scratch.build(), 0, "");
    // Our own versions, profile and target directory spare a second build of the dependencies.
    fs::copy(
        workspace().join("Cargo.lock"),
        scratch.out().join("Cargo.lock"),
    )
    .unwrap();
    let cargo = |arguments: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(scratch.out()).args(arguments.split(' '));
        cargo.env(
            "CARGO_TARGET_DIR",
            Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap(),
        );
        cargo.env("CARGO_PROFILE_DEV_DEBUG", "false");
        cargo
    };
    expect(&mut cargo("fmt --check"), 0, "");
    expect(&mut cargo("clippy -- -D warnings"), 0, "Checking owl-p");
}

#[test]
fn a_rebuild_drops_old_modules_and_keeps_what_is_not_its_own() {
    let scratch = Scratch::new("locality b\ndef f() @ b : Unit = output 0x00", "");
    expect(&mut scratch.build(), 0, "");
    fs::write(scratch.out().join("NOTES"), "mine").unwrap();
    let other = Scratch::new(GREETER, "");
    expect(
        &mut build(&other.0.path().join("p.owl"), &scratch.out()),
        0,
        "",
    );
    expect(&mut other.build(), 0, "");
    let mut expected = files(&other.out(), &[""]);
    expected.insert("NOTES".into(), b"mine".to_vec());
    assert!(files(&scratch.out(), &[""]) == expected);
}

#[test]
fn a_failed_build_changes_nothing() {
    let scratch = Scratch::new(GREETER, "");
    expect(
        scratch.build().env("PATH", ""),
        2,
        "rustup component add rustfmt",
    );
    assert!(!scratch.out().exists());

    expect(&mut scratch.build(), 0, "");
    let before = files(&scratch.out(), &[""]);
    expect(scratch.build().env("PATH", ""), 2, "rustfmt is missing");
    assert!(files(&scratch.out(), &[""]) == before);

    fs::write(scratch.out().join("src/mine.rs"), "// by hand").unwrap();
    let before = files(&scratch.out(), &[""]);
    expect(&mut scratch.build(), 2, "mine.rs was not written by owlc");
    assert!(files(&scratch.out(), &[""]) == before);
}

#[test]
fn prove_writes_what_build_writes_and_only_it_claims_a_proof() {
    let (scratch, other) = (Scratch::new(GREETER, ""), Scratch::new(GREETER, ""));
    let proved = scratch.prove(&scratch.out()).output().unwrap();
    let report = String::from_utf8(proved.stdout).unwrap();
    assert!(
        proved.status.success() && report.contains("assumptions") && report.contains("verified")
    );

    let built = other.build().output().unwrap();
    assert!(built.status.success() && built.stdout.is_empty() && built.stderr.is_empty());
    assert!(files(&scratch.out(), &[""]) == files(&other.out(), &[""]));
    for text in files(&other.out(), &["Cargo.toml", "src"]).into_values() {
        let text = String::from_utf8(text).unwrap().to_lowercase();
        assert!(!text.contains("verified") && !text.contains("proved"));
    }
}

#[test]
fn prove_writes_nothing_unless_all_three_steps_hold() {
    let earlier = Scratch::new(GREETER, "");
    expect(&mut earlier.prove(&earlier.out()), 0, "");
    let before = files(&earlier.out(), &[""]);
    let fields = (0..20).map(|n| format!("f{n} : Data<adv> |65536|"));
    let huge = format!("struct s {{ {} }}", fields.collect::<Vec<_>>().join(", "));
    for (source, mention) in [
        (
            "name k : nonce @ a\ndef f() @ a : Unit = output get(k)",
            "output get(k)",
        ),
        (
            "def aB() @ a : Unit = output 0x00\ndef a_b() @ a : Unit = output 0x01",
            "both become",
        ),
        (
            &format!("{huge}\ndef f(x : s) @ a : s = x"),
            "bytes of stack",
        ),
    ] {
        let scratch = Scratch::new(source, "");
        expect(&mut scratch.prove(&scratch.out()), 1, mention);
        assert!(!scratch.out().exists());
        expect(&mut scratch.prove(&earlier.out()), 1, mention);
        assert!(files(&earlier.out(), &[""]) == before);
    }

    // What stays in the directory is part of the crate too.
    fs::write(earlier.out().join("build.rs"), "fn main() {}").unwrap();
    expect(&mut earlier.prove(&earlier.out()), 1, "what cargo compiles");
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    for (settings, mention) in [
        ("[crate]\nexport = [\"gret\"]", "`gret`, which is not a def"),
        ("[crate]\nexits = [\"greet\"]", "`exits` lists `greet`"),
        ("[crate]\nname = \"a b\"", "not a crate name"),
        (
            "[algorithms]\nhash = \"md5\"",
            "expected `sha256` or `blake2s`",
        ),
        ("[algorithm]", "unknown field `algorithm`"),
    ] {
        let scratch = Scratch::new(GREETER, settings);
        expect(&mut scratch.build(), 1, mention);
        assert!(!scratch.out().exists());
    }
}

#[test]
fn programs_that_could_repeat_a_nonce_are_refused() {
    let prelude = "counter n<i> @ a
        name k<i> : st_aead Data<adv> aad h. true nonce n @ a
        name other<i> : st_aead Data<adv> aad h. true nonce n @ a
        struct s<i> { key : Name(k<i>) }
        struct outer<i> { inner : s<session i> }
        struct both<i> { left : s<session i>, right : s<session i> }
        def start<i>() @ a : s<session i> = s<session i>(get(k<i>))
        def send<i>(x : s<session i>) @ a : Data<adv> =
            parse x as s<session i>(key) in st_aead_enc<n<i>>(key, 0x, 0x)
        def bad<i>";
    for (bad, mention) in [
        (
            "(x : s<session i>) @ a : Data<adv> = parse x as s<session i>(key) in
             let first = st_aead_enc<n<i>>(key, 0x, 0x) in st_aead_enc<n<i>>(key, first, 0x)",
            "one ticket is spent",
        ),
        (
            "() @ a : both<session i> = let x = s<session i>(get(other<i>)) in both<session i>(x, x)",
            "two states that count",
        ),
        (
            "(x : s<session i>) @ a : s<session i> = parse x as s<session i>(key) in
             let c = st_aead_enc<n<i>>(key, 0x, 0x) in output c; x",
            "moves a key out of `s`",
        ),
    ] {
        expect(
            &mut Scratch::new(&format!("{prelude}{bad}"), "").build(),
            1,
            mention,
        );
    }
}

#[test]
fn names_that_rust_cannot_tell_apart_are_refused() {
    let source = "def sendIt() @ a : Unit = output 0x00\ndef send_it() @ a : Unit = output 0x01";
    expect(
        &mut Scratch::new(source, "").build(),
        1,
        "both become `send_it`",
    );
}

#[test]
fn an_exponential_program_is_refused() {
    let mut source = "def f0() @ a : Unit = output 0x00\n".to_owned();
    for n in 0..40 {
        source += &format!("def f{}() @ a : Unit = call f{n}(); call f{n}()\n", n + 1);
    }
    expect(&mut Scratch::new(&source, "").build(), 1, "too large");
}

#[test]
fn a_length_that_is_always_wrong_gets_a_warning() {
    let source = "enum e { | Short | Long Data<adv> |4| }\nstruct s { body : Data<adv> |5| }\n\
                  def f() @ a : Unit = output s(Short())";
    expect(
        &mut Scratch::new(source, "").build(),
        0,
        "warning: this has 1 bytes where 5",
    );
}
