//! What `owlc check` reports, and what it does when the solver is missing or has no proof.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use tempfile::TempDir;

const NEEDS_THE_SOLVER: &str = "locality a\nname s<i> : nonce @ a\ncorr<i> adv ==> [s<i>]\ndef f<i>() @ a : Unit = output get(s<i>)\n";

fn program(text: &str) -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join("main.owl"), text).unwrap();
    directory
}

/// The exit status, and the report or the refusal without lines of progress.
fn check(directory: &Path, search_path: Option<&Path>) -> (Option<i32>, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_owlc"));
    command
        .current_dir(directory)
        .args(["check", "main.owl"])
        .envs(search_path.map(|path| ("PATH", path)));
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (
        output.status.code(),
        text.split_inclusive('\n')
            .filter(|line| !line.starts_with('['))
            .collect(),
    )
}

#[test]
fn the_report_lists_all_that_is_trusted() {
    let directory = program(
        "locality a
        name s : nonce @ a
        name signer : sigkey Name(s) @ a
        def clock() @ a : Data<adv> |8|
        def assumes() @ a : Unit = assume corr(s); output get(s)
        def admits() @ a : Name(s) = admit
        def skips() @ a : Unit = corr_case #[assume true] s in output get(s)
        def verifies(x : Data<adv>) @ a : Unit = vrfy(get_vk(signer), get(s), x); ()
        def stops(x : Data<adv> |1|) @ a : Data<adv> = if eq(x, 0x) then 0xdead else x
        def leaks(x : Data<adv> |1|) @ a : Unit = (if eq(x, 0x) then output get(s) else ()); output x",
    );
    let (status, report) = check(directory.path(), None);
    assert_eq!(status, Some(0));
    let report: String = report
        .split_inclusive('\n')
        .filter(|line| !line.starts_with("solver questions"))
        .collect();
    insta::assert_snapshot!(report);
}

#[test]
fn the_report_lists_derived_keys_from_outside() {
    let directory = program(
        "locality a
        name s : nonce @ a
        name root : expandkey {info. True -> strict enckey Name(s)} @ a
        name key[p] = KDF_EXPAND<enckey; 0; enckey Name(s)>(p, 0x)
        struct filled { p : Ghost, inner : SecName(key[p]) }
        struct state { q : Ghost, held : SecName(key[q]) }
        enum either { | Key filled | Nothing }
        def secret(p : Ghost, x : SecName(key[p])) @ a : Unit = ()
        def public(x : PubName(key[0x])) @ a : Unit = output get(s)
        def nested(x : Option either) @ a : Unit = ()
        def hosted(p : Ghost) @ a : Name(key[p])
        def inner(x : SecName(key[get(root)])) @ a : state = state(get(root), x)
        def start() @ a requires sec(root) : state =
            let x = kdf_expand<0; enckey; 0>(get(root), 0x) in call inner(x)
        def resume(x : state) @ a : Unit = ()
        def either_way(x : if sec(s) then state else Data<adv>) @ a : Unit = ()
        name chain[p] = KDF_EXPAND<kdfkey; 0; expandkey {info. True -> enckey Name(s)}>(p, 0x)",
    );
    let (status, report) = check(directory.path(), None);
    assert_eq!(status, Some(0), "{report}");
    for list in [
        "keys that give away other names when corrupt: 3
  main.owl:17: a derived key gives away s
  main.owl:9: public: x gives away s
  main.owl:11: hosted: the result gives away s
",
        "derived keys that callers or the host must supply as typed: 5
  main.owl:8: secret: x as enckey Name(s)
  main.owl:9: public: x as enckey Name(s)
  main.owl:10: nested: x as enckey Name(s)
  main.owl:11: hosted: the result as enckey Name(s)
  main.owl:16: either_way: x as enckey Name(s)
",
    ] {
        assert!(report.contains(list), "{report}");
    }
}

#[test]
fn the_report_states_the_theorem() {
    let directory = program(
        "locality a
        name s : nonce @ a
        name t<i> : nonce @ a
        name k : enckey Name(s) @ a
        name master : kdf {ikm info. True -> enckey (exists i. Name(t<i>)) || strict enckey Name(s)} @ a
        corr<i> [k] ==> [t<i>]
        corr_group [master], [k]
        func marker() = \"a//b\"
        predicate marked(x) = x == marker()
        predicate only_for_the_proof(x) = x == x
        struct inner { body : (x : Data<adv> {marked[x]}) }
        enum outcome { | Done inner // | Hidden
            | Failed /* for any reason */ }
        def helper(x : Data<adv>) @ a requires x == 0x01 : Data<adv> = x
        def listed(x : Data<adv>) @ a requires x == 0x01 : Data<adv> = x
        def run() @ a : outcome =
            call helper(0x01); call listed(0x01); assert only_for_the_proof[0x]; Done(inner(marker()))
        def leak() @ a requires corr(s) : Unit = output get(s)",
    );
    let settings = "[crate]\nexport = [\"listed\"]\n";
    fs::write(directory.path().join("main.toml"), settings).unwrap();
    let (status, report) = check(directory.path(), None);
    assert_eq!(status, Some(0), "{report}");
    insta::assert_snapshot!(report[report.find("corruption rules").unwrap()..]);
}

#[test]
fn the_report_lists_what_the_rust_leaves_to_its_caller() {
    let directory = program(
        "locality a
        name n<i> : nonce @ a
        name s : nonce @ a
        def both<i, j>(x : Name(n<i>), y : Name(n<i>), z : Name(n<j>)) @ a : Unit = ()
        def give() @ a : Name(s) = get(s)",
    );
    let settings = "[crate]\nexits = ['give']\ncomparable = true";
    fs::write(directory.path().join("main.toml"), settings).unwrap();
    let (_, report) = check(directory.path(), None);
    for lines in [
        "from one run or party: 1\n  main.owl:4: both: x, y share i\n",
        "to the caller: 2\n  the exit `give` gives its bytes\n  `comparable` lets",
    ] {
        assert!(report.contains(lines), "{report}");
    }
}

#[test]
fn a_leak_names_the_secret_the_place_and_the_corruption() {
    let directory = program(
        "locality a
        name s : nonce @ a
        name master : kdf {ikm info. True -> strict enckey Name(s)} @ a
        def f() @ a : Unit =
            let key = kdf<0;;enckey;0>(get(master), 0x, 0x) in
            let sealed = aenc(key, get(s)) in
            output sealed",
    );
    let (status, message) = check(directory.path(), None);
    assert_eq!(status, Some(1));
    insta::assert_snapshot!(message);
}

#[test]
fn progress_names_each_routine() {
    let steps = Mutex::new(Vec::new());
    let directory = program(NEEDS_THE_SOLVER);
    owlc::check(&directory.path().join("main.owl"), &|step| {
        steps.lock().unwrap().push(step.to_owned())
    })
    .unwrap();
    let mut steps = steps.into_inner().unwrap();
    steps.sort();
    assert_eq!(
        steps,
        ["[1/2] checking the declarations", "[2/2] checking f"]
    );
}

#[test]
fn without_z3_it_says_how_to_get_it() {
    let directory = program(NEEDS_THE_SOLVER);
    let (status, message) = check(directory.path(), Some(directory.path()));
    assert_eq!(status, Some(2));
    assert!(message.contains("apt install z3"), "{message}");
}

#[test]
fn only_unsat_is_a_proof() {
    let directory = program(NEEDS_THE_SOLVER);
    assert_eq!(check(directory.path(), None).0, Some(0));
    for (reply, status, message) in [
        ("echo sat", 1, "could reach the network"),
        ("echo unknown", 1, "the solver gave up"),
        (
            "echo '(error \"out of memory\")'; echo unsat",
            2,
            "z3 gave no verdict",
        ),
        ("exit", 2, "z3 stopped answering"),
    ] {
        let solver = directory.path().join("z3");
        let script = format!(
            "#!/bin/sh\nwhile read -r line; do case $line in\n\
             '(check-sat)') {reply};;\n'(get-info'*) echo '(:reason-unknown \"timeout\")';;\nesac; done\n"
        );
        fs::write(&solver, script).unwrap();
        fs::set_permissions(&solver, fs::Permissions::from_mode(0o755)).unwrap();
        let outcome = check(directory.path(), Some(directory.path()));
        assert_eq!(outcome.0, Some(status), "{reply}: {}", outcome.1);
        assert!(outcome.1.contains(message), "{reply}: {}", outcome.1);
    }
}

#[test]
fn values_that_double_are_checked_in_bounded_space() {
    for step in [
        "let x = x ++ x in ",
        "let x = if c then x else crh(x) in ",
        "let x = Some(x) in ",
    ] {
        let body = step.repeat(40);
        let directory = program(&format!(
            "locality a\nname s : nonce @ a\ndef f(c : Bool<adv>) @ a : Unit = let x = get(s) in {body} output x"
        ));
        let (status, message) = check(directory.path(), None);
        assert_eq!(status, Some(1), "{step}");
        assert!(
            message.contains("the secret `s` could reach the network"),
            "{message}"
        );
    }
}

#[test]
fn branches_in_sequence_cost_a_fixed_number_of_questions_each() {
    let questions = |count: usize| -> usize {
        let body = "input y in let _ = if eq(x, y) then { output x } else { output y } in ";
        let text = format!(
            "locality a\ndef f(x : Data<adv>) @ a : Unit = {}()",
            body.repeat(count)
        );
        let (status, report) = check(program(&text).path(), None);
        assert_eq!(status, Some(0), "{report}");
        let count = report
            .lines()
            .find_map(|line| line.strip_prefix("solver questions: "));
        count.unwrap().parse().unwrap()
    };
    let [few, more, most] = [20, 40, 60].map(questions);
    assert_eq!(most - more, more - few);
}

#[test]
fn a_long_literal_is_checked() {
    let (literal, doubling) = ("ab".repeat(400_000), "let x = x ++ x in ".repeat(40));
    let text =
        format!("locality a\ndef f() @ a : Unit = let x = 0x{literal} in {doubling} output x");
    let (status, report) = check(program(&text).path(), None);
    assert_eq!(status, Some(0), "{report}");
}

#[test]
fn input_past_a_limit_is_refused_with_that_limit() {
    /// `count` lines, in which `NEXT` is one more than `LAST`.
    fn chain(count: usize, line: &str) -> String {
        let numbered = |at: usize| {
            line.replace("LAST", &at.to_string())
                .replace("NEXT", &(at + 1).to_string())
        };
        (0..count).map(|at| numbered(at) + "\n").collect()
    }
    let key = "counter c @ a\nname k0 : st_aead Unit aad h. True nonce c";
    let doubled_condition = chain(
        60,
        "name kNEXT : st_aead Unit aad h. aad(kLAST)[h] /\\ aad(kLAST)[crh(h)] nonce c",
    );
    let forward_condition = chain(
        3000,
        "name kNEXT\nname kLAST : st_aead Unit aad h. aad(kNEXT)[h] nonce c",
    );
    let doubled_struct = chain(15, "struct sNEXT { left : sLAST, right : sLAST }");
    let backtracking = "(get(KDF<enckey;0;enckey (y : Unit {".repeat(60);
    for (text, limit) in [
        (format!("{key}\n{doubled_condition}"), "500000 parts"),
        (format!("counter c @ a\n{forward_condition}"), "2000 levels"),
        (
            format!("struct s0 {{ f : Data<adv> |1| }}\n{doubled_struct}"),
            "200000 steps",
        ),
        (
            format!("struct s {{ {} f : Unit }}", chain(5000, "fNEXT : Unit,")),
            "the limit is 4000",
        ),
        (
            format!(
                "predicate p(x) = {backtracking} /* {} */ +",
                "x".repeat(10_000)
            ),
            "1000 levels",
        ),
    ] {
        let (status, message) = check(program(&format!("locality a\n{text}")).path(), None);
        assert_eq!(status, Some(1), "{limit}: {message}");
        assert!(message.contains(limit), "{limit}: {message}");
    }
}
