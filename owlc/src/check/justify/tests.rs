//! Plants the faults that a wrong compiler could make, and sees each refused.

use std::path::Path;

use super::Specified;
use crate::check::check_against;
use crate::concrete::ir::{
    Block, Crypto, End, Op, Program, Purpose, Routine, Secrecy, Statement, Type, Var, Variable,
};
use crate::settings::Settings;
use crate::spec::{self, Expr, Fault, Function, Node, Part, Tree};
use crate::{Source, on_large_stack};

const DECLARATIONS: &str = "
    locality a
    locality b
    name s : nonce @ a
    name known : nonce @ a
    corr adv ==> [known]
    name k : enckey Name(s) @ a
    name own<i> : nonce @ a
    name other<i> : nonce @ a
    name shared<i> : nonce @ a, b
    enum only { | Only }
    struct header { version : Const(0x01), body : Data<adv> }
    struct state<i> { held : Name(other<i>) }
";

const PUBLIC: Type = Type::Bytes(Secrecy::Public, None);

/// The first line of the refusal, after a fault in the concretised program and one in the tree of `f`.
fn verdict(text: &str, in_program: fn(&mut Program), in_tree: fn(&mut Tree)) -> Option<String> {
    let outcome = on_large_stack(|| {
        let source = Source::parse(Path::new("main.owl"), format!("{DECLARATIONS}{text}"))?;
        let settings = &Settings::default();
        let mut program = source.concretise(settings)?;
        in_program(&mut program);
        let mut trees = spec::compile(&program, settings).unwrap();
        in_tree(&mut trees.get_mut("f").unwrap().tree);
        let specified = Some(Specified {
            program: &program,
            settings,
            trees: &trees,
        });
        let items = source.resolve()?;
        check_against(&items, &source.files, settings, specified, &|_| ()).map(|it| it.report)
    });
    let refusal = outcome.err()?.to_string();
    refusal.lines().next().map(str::to_owned)
}

#[track_caller]
fn caught(text: &str, in_program: fn(&mut Program), in_tree: fn(&mut Tree), reason: &str) {
    assert_eq!(verdict(text, |_| (), |_| ()), None, "without the fault");
    let refusal = verdict(text, in_program, in_tree).expect("the fault must be caught");
    assert!(refusal.contains(reason), "{refusal}");
}

#[track_caller]
fn caught_in_program(text: &str, fault: fn(&mut Program), reason: &str) {
    caught(text, fault, |_| (), reason);
}

#[track_caller]
fn caught_in_tree(text: &str, fault: fn(&mut Tree), reason: &str) {
    caught(text, |_| (), fault, reason);
}

/// The last routine.
fn routine(program: &mut Program) -> &mut Routine {
    program.routines.last_mut().unwrap()
}

fn body(program: &mut Program) -> &mut Block {
    routine(program).body.as_mut().unwrap()
}

fn named(program: &mut Program, name: &str) -> Var {
    let mut variables = routine(program).variables.iter();
    Var(variables
        .position(|it| it.name.as_deref() == Some(name))
        .unwrap())
}

fn statement(program: &mut Program, is_it: fn(&Op) -> bool) -> &mut Statement {
    let mut statements = body(program).statements.iter_mut();
    statements.find(|it| is_it(&it.op)).unwrap()
}

/// Adds a statement after all others of the body.
fn append(program: &mut Program, op: Op, ty: Type, purpose: Option<Purpose>) -> Var {
    let (name, routine) = (Some("planted".to_owned()), routine(program));
    let (target, span) = (Var(routine.variables.len()), routine.span);
    routine.variables.push(Variable { name, ty, purpose });
    body(program)
        .statements
        .push(Statement { target, op, span });
    target
}

/// Samples the first name that the last routine would take from its caller.
fn sample_instead(program: &mut Program) {
    let get = statement(program, |op| matches!(op, Op::Get(_)));
    let Op::Get(name) = get.op.clone() else {
        unreachable!()
    };
    get.op = Op::Sample(name.clone());
    let target = get.target;
    routine(program).variables[target.0].purpose = Some(Purpose::Sample(name));
}

fn steps(tree: &mut Tree) -> &mut Vec<(Var, Tree)> {
    let Node::Bind(steps, _) = &mut tree.node else {
        unreachable!("a body is a sequence")
    };
    steps
}

fn last(tree: &mut Tree) -> &mut Node {
    let Node::Bind(_, last) = &mut tree.node else {
        unreachable!("a body is a sequence")
    };
    &mut last.node
}

fn add_step(tree: &mut Tree, node: Node) {
    let span = tree.span;
    steps(tree).push((Var(usize::MAX), Tree { node, span }));
}

const HOLDS_BOTH: &str = "def f() @ a : Unit = let x = get(s) in let y = get(known) in output y";

#[test]
fn an_extra_declassification() {
    let fault = |program: &mut Program| {
        let secret = named(program, "x");
        append(program, Op::Declassify(secret), PUBLIC, None);
    };
    caught_in_program(HOLDS_BOTH, fault, "the secret `s` could reach");
}

#[test]
fn a_declassification_of_another_value() {
    let fault = |program: &mut Program| {
        let secret = named(program, "x");
        statement(program, |op| matches!(op, Op::Declassify(_))).op = Op::Declassify(secret);
    };
    caught_in_program(HOLDS_BOTH, fault, "the secret `s` could reach");
}

#[test]
fn a_declassification_moved_out_of_its_branch() {
    let text = "def f(fallen : (c : Bool<adv> {c == true ==> corr(s)})) @ a : Unit =
        let x = get(s) in if fallen then output x else ()";
    let fault = |program: &mut Program| {
        let body = body(program);
        let End::If { then, .. } = &mut body.end else {
            unreachable!()
        };
        body.statements.push(then.statements.remove(0));
    };
    caught_in_program(text, fault, "the secret `s` could reach");
}

#[test]
fn a_declassification_by_another_function() {
    fn reveal(tree: &mut Tree, function: Function, arity: usize) {
        let mut operands = vec![Expr::Var(steps(tree)[0].0)];
        operands.resize(arity, Expr::Bytes(vec![0]));
        add_step(tree, Node::Declassify(function, operands));
    }
    const CIPHER: spec::Cipher = spec::Cipher::ChaCha20Poly1305;
    for fault in [
        (|tree| reveal(tree, Function::Equal, 2)) as fn(&mut Tree),
        |tree| reveal(tree, Function::DhPublic, 1),
        |tree| reveal(tree, Function::IsGroupElement, 1),
        |tree| reveal(tree, Function::Opens(spec::Cipher::XChaCha20Poly1305), 4),
    ] {
        caught_in_tree(HOLDS_BOTH, fault, "the secret `s` could reach");
    }
    for fault in [
        (|tree| reveal(tree, Function::Seal(CIPHER), 4)) as fn(&mut Tree),
        |tree| reveal(tree, Function::Opens(CIPHER), 4),
        |tree| reveal(tree, Function::Sign, 2),
        |tree| reveal(tree, Function::AtMost, 2),
    ] {
        caught_in_tree(HOLDS_BOTH, fault, "that the source lacks");
    }
}

#[test]
fn an_encryption_of_other_operands() {
    let text = "def f() @ a : Data<adv> = let weak = get(known) in aenc(get(k), get(s))";
    let fault = |program: &mut Program| {
        let weak = named(program, "weak");
        let op = &mut statement(program, |op| matches!(op, Op::Crypto(_))).op;
        if let Op::Crypto(Crypto::Encrypt { key, .. }) = op {
            *key = weak;
        }
    };
    caught_in_program(text, fault, "differs from the source in an operand");
}

#[test]
fn a_plaintext_that_is_used_before_its_tag_holds() {
    let text = "def f(c : Data<adv>) @ a : Unit = let m = adec(get(k), c) in ()";
    let fault = |tree: &mut Tree| {
        let operands = vec![Expr::Name("k".to_owned()), Expr::Var(Var(0))];
        let function = Function::Decrypted(spec::Scheme::SharedKey);
        add_step(tree, Node::Declassify(function, operands));
    };
    caught_in_tree(text, fault, "could reach a result");
}

#[test]
fn a_secret_in_a_format_that_is_wrongly_public() {
    let text = "def f(x : Name(s)) @ a : Name(s) = x";
    let fault = |program: &mut Program| {
        routine(program).variables[0].ty = PUBLIC;
        routine(program).result = PUBLIC;
    };
    caught_in_program(text, fault, "the secret `s` could reach");
}

#[test]
fn an_extra_halt() {
    let text = "def f(x : Data<[s]>) @ a : Unit = ()";
    let halt = |tree: &mut Tree| add_step(tree, Node::Halt(Fault::Malformed));
    caught_in_tree(text, halt, "halts where the source goes on");
    let length = |tree: &mut Tree| {
        let ty = Type::Bytes(Secrecy::Secret, Some(4));
        add_step(tree, Node::Ret(Expr::Fit(Box::new(Expr::Var(Var(0))), ty)));
    };
    caught_in_tree(text, length, "a test of a length");
    let weak_key = |tree: &mut Tree| {
        let operands = vec![Expr::Var(steps(tree)[0].0), Expr::Bytes(vec![1; 32])];
        add_step(tree, Node::Ret(Expr::Apply(Function::DhShared, operands)));
    };
    caught_in_tree(HOLDS_BOTH, weak_key, "a test for a weak key");
}

#[test]
fn a_conversion_of_another_value() {
    let text = "def f(x : Data<adv>, y : Name(s)) @ a : Bool<adv> = Only?(x)";
    let fault = |program: &mut Program| {
        let secret = named(program, "y");
        if let Op::Block(block) = &mut body(program).statements[0].op
            && let End::ParseEnum { bytes, .. } = &mut block.end
        {
            *bytes = secret;
        }
    };
    caught_in_program(text, fault, "a well-formed `only`");
}

const PARSES: &str = "def f(x : Data<adv>) @ a : Unit =
    parse x as header(_, body) in output body otherwise output 0x00";

#[test]
fn a_halt_in_place_of_otherwise() {
    let fault = |program: &mut Program| {
        if let End::Parse { otherwise, .. } = &mut body(program).end {
            *otherwise = None;
        }
    };
    caught_in_program(PARSES, fault, "halts where the source goes on");
}

#[test]
fn a_parser_that_skips_a_constant() {
    let fault = |tree: &mut Tree| {
        if let Node::Parse { alternatives, .. } = last(tree) {
            alternatives[0].parts[0].0 = Part::Fixed(1);
        }
    };
    caught_in_tree(PARSES, fault, "does not parse `header` as it is declared");
}

#[test]
fn a_branch_that_is_turned_round_or_on_another_value() {
    let text = "def f(c : Bool<adv>, d : Bool<adv>) @ a : Data<adv> = if c then 0x01 else 0x02";
    let turned = |tree: &mut Tree| {
        if let Node::If(_, then, otherwise) = last(tree) {
            std::mem::swap(then, otherwise);
        }
    };
    caught_in_tree(text, turned, "the value of a branch");
    let other = |tree: &mut Tree| {
        if let Node::If(condition, ..) = last(tree) {
            *condition = Expr::Var(Var(1));
        }
    };
    caught_in_tree(text, other, "an operand of `If`");
}

#[test]
fn an_effect_that_is_added_or_dropped() {
    let added = |tree: &mut Tree| add_step(tree, Node::Output(Expr::Bytes(Vec::new())));
    caught_in_tree(HOLDS_BOTH, added, "a step `Output` that the source lacks");
    let dropped = |tree: &mut Tree| drop(steps(tree).pop());
    caught_in_tree(HOLDS_BOTH, dropped, "leaves this step out");
}

const SAMPLES: &str = "def f<i>() @ a : Name(own<i>) = get(own<i>)";

#[test]
fn a_second_sample() {
    let fault = |program: &mut Program| {
        let purpose = Some(Purpose::Sample("own".to_owned()));
        append(program, Op::Sample("own".to_owned()), PUBLIC, purpose);
    };
    caught_in_program(SAMPLES, fault, "samples `own` twice on one path");
    let nameless = |tree: &mut Tree| add_step(tree, Node::Sample(16));
    caught_in_tree(
        SAMPLES,
        nameless,
        "a step `Coins(16)` that the source lacks",
    );
}

#[test]
fn a_sample_that_is_too_short() {
    let fault = |tree: &mut Tree| steps(tree)[0].1.node = Node::Sample(1);
    caught_in_tree(SAMPLES, fault, "samples a value that is not `own`");
}

#[test]
fn a_sample_of_a_name_that_is_not_new() {
    for (text, reason) in [
        ("def f() @ a : Name(s) = get(s)", "no session index"),
        (
            "def f<i>() @ a : Name(shared<i>) = get(shared<i>)",
            "another locality",
        ),
        (
            "def f<i>() @ a : Name(own<i>) = let x = get(own<i>) in let y = get(shared<i>) in x",
            "no session index",
        ),
        (
            "def f<i>(x : state<session i>) @ a : Name(own<i>) = get(own<i>)",
            "no session index",
        ),
        (
            "def h<j>() @ a : Name(other<j>)
             def f<i>() @ a : Name(own<i>) = let x = call h<i>() in get(own<i>)",
            "no session index",
        ),
        (
            "def g<i>() @ a : Name(own<i>) = get(own<i>)
             def f<i>() @ a : Name(own<i>) = get(own<i>)",
            "also takes it from the caller",
        ),
    ] {
        caught_in_program(text, sample_instead, reason);
    }
}

#[test]
fn a_sample_that_is_reached_in_two_ways() {
    let in_callee = |program: &mut Program| {
        program.routines.reverse();
        sample_instead(program);
    };
    let twice = "def f<i>() @ a : Name(own<i>) = get(own<i>)
        def g<i>() @ a : Name(own<i>) = let x = call f<i>() in call f<i>()";
    caught_in_program(twice, in_callee, "twice on one path");
    let two_routines = "def f<i>() @ a : Name(own<i>) = get(own<i>)
        def g<i>() @ a : Name(own<i>) = call f<i>()
        def h<i>() @ a : Name(own<i>) = call f<i>()";
    caught_in_program(two_routines, in_callee, "in two routines");
}

#[test]
fn a_counter_that_is_wrongly_started_at_zero() {
    let text = "counter c @ a
        name e<i> : DH @ a
        def f<i>(point : Data<adv> |32|) @ a : Option Data<adv> =
            guard is_group_elem(point) in
            let key = kdf<;;enckey;0>(0x, dh_combine(point, get(e<i>)), 0x) in
            let sealed = st_aead_enc<c>(key, 0x, 0x) in Some(sealed)";
    let fault = |program: &mut Program| program.counters_of_runs.extend(["c".to_owned()]);
    caught_in_program(text, fault, "`c` would start at zero");
}
