//! The axioms against the runtime that they describe.
//!
//! Each case is both compiled and, as text, run by the verifier on unknown inputs. For
//! random inputs, exactly one of its paths must apply, and predict what really happens.

mod evaluate;
mod world;

use std::cell::RefCell;
use std::collections::BTreeSet;

use owl_runtime::{
    self as rt, Cipher, Counter, Declassify, Fault, Hash, Mac, Reader, Secret, SecretReader,
};
use proptest::test_runner::{Config, TestRunner};

use self::evaluate::Evaluator;
use self::world::{Real, Show, World, worlds};
use super::AXIOMS;
use crate::settings::Settings;
use crate::solver::Solver;
use crate::verify::paths::Paths;
use crate::verify::refusal::refuse;
use crate::verify::rust::{Crate, Handle, Machine, Value};
use crate::verify::term::{Sort, Source, Term};
use crate::verify::trace::Effect;

thread_local!(static USED: RefCell<BTreeSet<String>> = RefCell::default());

pub(super) fn record(axiom: &str) {
    USED.with_borrow_mut(|used| used.insert(axiom.to_owned()));
}

type Case = (&'static str, fn(Real<'_, '_>) -> Result<String, Fault>);

macro_rules! cases {
    ($inputs:pat => $($case:expr;)*) => {
        [$((stringify!($case), |$inputs| Ok($case.show()))),*]
    };
}

#[allow(unused_variables, unused_mut, clippy::needless_question_mark)]
#[rustfmt::skip]
fn cases() -> Vec<Case> {
    let cases: &[Case] = &cases! {
        Real { a, b, c, secret, key, n, number, entropy, output, exit, counter, network, slot, ticket } =>
        rt::length(&secret);
        rt::expect_length(&secret, 4)?;
        rt::array::<4>(&a)?;
        rt::secret_array::<32>(&secret)?.clone();
        rt::concat([&a, b"x", b"y", b"", &rt::concat([&b, &c])]);
        rt::secret_concat([&a, &secret, key]);
        (rt::xor(&a, &b), rt::secret_xor(&a, &secret));
        (rt::equal(&b, &c), rt::equal(&a, &a));
        rt::secret_equal(&secret, &a, Declassify);
        (rt::classify(a), Secret::from_bytes(b"four"));
        (rt::declassify(key, Declassify), rt::declassify_vec(&secret, Declassify));
        (rt::sample::<5>(entropy), rt::sample::<32>(entropy));
        (key.part::<3, 9>(), key.part::<0, 32>());
        (rt::hash(Hash::Blake2s, [&a, &b]), rt::hash(Hash::Sha256, [&a]));
        (rt::secret_hash(Hash::Blake2s, [&secret]), rt::secret_hash(Hash::Sha256, [&a, &secret]));
        (rt::hmac(Hash::Blake2s, &secret, [&a, &b]), rt::hmac(Hash::Sha256, &a, [&secret]));
        { let okm: Secret<70> = rt::kdf(Hash::Blake2s, &a, [&secret, &b], [&c]); okm };
        { let okm: Secret<16> = rt::kdf(Hash::Sha256, &secret, [], [&a, &b]); okm };
        rt::mac(Mac::Blake2s, &secret, [&a, &b])?;
        rt::mac(Mac::Hmac(Hash::Sha256), &secret, [&a])?;
        (rt::secret_mac(Mac::Hmac(Hash::Sha256), &a, [&secret])?, rt::secret_mac(Mac::Blake2s, &a, [&secret])?);
        rt::mac_verify(Mac::Blake2s, &secret, [&a], &b, Declassify);
        rt::mac_verify(Mac::Blake2s, key, [&c], &rt::mac(Mac::Blake2s, key, [&b])?, Declassify);
        { let mac = Mac::Hmac(Hash::Blake2s); rt::mac_verify(mac, &a, [&c], &rt::mac(mac, &a, [&b])?, Declassify) };
        (rt::is_group_element(&a), rt::dh_public(key));
        (rt::dh_combine(&a, key), rt::dh_combine(&secret, key));
        (rt::sign(key, &a)?, rt::secret_sign(key, &secret)?);
        rt::verify(&a, &b, &c, Declassify);
        rt::verify(
            b"\x3b\x6a\x27\xbc\xce\xb6\xa4\x2d\x62\xa3\xa8\xd0\x2a\x6f\x0d\x73\x65\x32\x15\x77\x1d\xe2\x43\xa6\x3a\xc0\x48\xa1\x8b\x59\xda\x29",
            &c, &rt::sign(key, &b)?, Declassify);
        rt::seal_vec(Cipher::XChaCha20Poly1305, key, &a, &secret, &b)?;
        rt::seal::<20>(Cipher::ChaCha20Poly1305, key, &a, &secret, &b)?;
        rt::open_vec(Cipher::ChaCha20Poly1305, key, &a, &b, &c, Declassify);
        { let cipher = Cipher::XChaCha20Poly1305;
          rt::open_vec(cipher, key, &a, &rt::seal_vec(cipher, key, &a, &secret, &b)?, &c, Declassify) };
        { let cipher = Cipher::ChaCha20Poly1305;
          rt::open::<4>(cipher, key, b"", &rt::seal_vec(cipher, key, b"\0", &secret, &b)?, &c, Declassify) };
        rt::open_into(exit, Cipher::ChaCha20Poly1305, key, &a, &b, &c, Declassify)?;
        { let cipher = Cipher::ChaCha20Poly1305;
          rt::open_into(exit, cipher, key, b"n", &rt::seal_vec(cipher, key, b"n", &secret, &b)?, &c, Declassify)? };
        rt::deliver(exit, &secret)?;
        rt::encrypt(&secret, &a, entropy)?;
        rt::public_encrypt(&a, &secret, entropy)?;
        (rt::decrypt(&secret, &a, Declassify), rt::public_decrypt(&secret, &a, Declassify));
        rt::decrypt(key, &rt::encrypt(key, &secret, entropy)?, Declassify);
        rt::public_decrypt(key, &rt::public_encrypt(&rt::dh_public(key), &secret, entropy)?, Declassify);
        ((rt::le64(number), rt::be96(number)), (rt::le64(258), rt::be96(258)));
        Counter::new(number).issued();
        (counter.advance()?, counter.issued());
        { let (_state, number) = ticket.redeem(); number };
        { let mut reader = Reader::new(&a); (reader.fixed::<4>(), (reader.fixed::<8>(), reader.rest())) };
        { let mut reader = Reader::new(&a); (reader.constant(b"\0\0"), (reader.fixed::<2>(), reader.end())) };
        { let mut reader = SecretReader::new(&secret, Declassify); (reader.fixed::<4>(), reader.rest()) };
        { let mut reader = SecretReader::new(&secret, Declassify); (reader.constant(b"\0\0\0\0"), reader.end()) };
        (Reader::new(&a).counted(b"\x04"), Reader::new(b"four").counted(b"\0\x04"));
        (Reader::new(&a).counted(b"\x01\x04"), Reader::new(&a).counted(b""));
        SecretReader::new(&secret, Declassify).counted(&Secret::from_bytes(b"\0\0\0\0\0\0\0\x20"));
        (rt::slice(&a, 1, 3), rt::secret_slice(&secret, n, rt::length(&a)));
        (rt::zeros(rt::length(&a)), (rt::zeros(65537), rt::length(&rt::zeros(65536)?)));
        ((rt::at_most(n, 1), usize::saturating_sub(n, 2)), (rt::bit_and(n, 258), rt::bit_or(n, 258)));
        ((rt::from_be(&a), rt::from_le(&a)), (rt::from_varint(&a), rt::varint_length(&a)));
        ((rt::to_be::<2>(n), rt::to_be::<12>(n)), (rt::to_le::<3>(rt::from_be(&a)?), rt::to_le::<2>(258)));
        (rt::concat([&rt::to_varint(rt::from_le(&a)?)?]), rt::concat([&rt::to_varint(n)?]));
        { let okm: Secret<44> = rt::expand(Hash::Sha256, &secret, [&a, &b]); okm };
        rt::mac(Mac::Aes128, &key.part::<0, 16>(), [&a, &b])?;
        (rt::mac(Mac::ChaCha20, key, [&a]), rt::mac(Mac::Aes128, &secret, [&key.part::<0, 16>()]));
        { let (cipher, key) = (Cipher::Aes128Gcm, key.part::<0, 16>());
          rt::open_vec(cipher, &key, &a, &rt::seal_vec(cipher, &key, &a, &secret, &b)?, &c, Declassify) };
        rt::seal_vec(Cipher::Aes128Gcm, &secret, b"nonce", &a, &b)?;
        (rt::scratch::<1536>().concat([&a, &b]), rt::scratch::<1536>().secret_concat([&secret, &a]));
        (rt::scratch::<1536>().xor(&a, &b), rt::scratch::<1536>().secret_xor(&secret, &a));
        (rt::scratch::<1600>().concat([&a, &rt::zeros(1530)?]), rt::scratch::<1536>().secret_concat([&rt::zeros(1530)?, &secret]));
        rt::scratch::<1536>().open_vec(Cipher::ChaCha20Poly1305, key, &a,
            &rt::scratch::<1536>().seal_vec(Cipher::ChaCha20Poly1305, key, &a, &secret, &b)?, &c, Declassify);
        { let mut reader = Reader::new(&a); (reader.varint(), (reader.prefixed(b"\0\x03"), reader.rest())) };
        { let mut reader = Reader::new(&a); (reader.varint_prefixed(b"\x40\x04"), reader.before::<8>()) };
        { let mut reader = Reader::new(&a); (reader.padding(), (reader.before::<1>(), reader.rest())) };
        { let mut reader = SecretReader::new(b"\0a\0\0", Declassify); (reader.padding(), (reader.before::<1>(), reader.rest())) };
        output.write([&a, &b])?;
        output.write_sealed([&a], Cipher::ChaCha20Poly1305, key, b"nonce", &secret, &b)?;
        { network.send(a).ok_or(Fault::Network)?; network.receive().ok_or(Fault::Network)? };
        slot.as_ref().ok_or(Fault::Spent)?.clone();
        (usize::saturating_add(n, rt::length(&a)), usize::saturating_add(2, 3));
        (rt::meet(&[1, 2]), u64::saturating_add(number, 2u64));
        (usize::saturating_mul(n, rt::length(&a)), usize::saturating_mul(2, 3));
    };
    cases.to_vec()
}

/// The verifier's reading of a crate whose one function is `case`.
fn load(case: &str) -> Crate {
    let manifest = "package.edition = '2024'\ndependencies.owl-runtime.path = 'runtime'";
    let source = format!(
        "use owl_runtime::{{self as rt, Cipher, Counter, Declassify, Fault, Hash, Mac, Reader, Secret, SecretReader}};
         pub fn case(a: (), b: (), c: (), secret: (), key: (), n: (), number: (), entropy: (), output: (),
             exit: (), counter: (), network: (), slot: (), ticket: ()) {{ Ok({case}) }}"
    );
    let files = [("Cargo.toml", manifest), ("src/lib.rs", &source)];
    let files = files.map(|(name, text)| (name.to_owned(), text.to_owned()));
    let mut settings = Settings::default();
    settings.package.runtime = Some("runtime".to_owned());
    Crate::load(&files.into(), "nowhere".as_ref(), &settings).unwrap()
}

/// What the verifier says happens on one path.
struct Prediction {
    conditions: Vec<(Term, bool)>,
    result: Value,
    effects: Vec<Effect<Value>>,
    delivered: Option<Term>,
    counter: Term,
}

fn predict(case: &str, paths: &Paths<'_>) -> Vec<Prediction> {
    let (package, terms, mut predictions) = (load(case), &paths.terms, Vec::new());
    let unknown = |label, sort| terms.unknown(Source::Name, label, sort);
    let bytes = |label, length, secret| Value::Bytes {
        term: unknown(label, Sort::Bytes(length)),
        secret,
    };
    let run = || {
        let host = |_: &str, _| refuse("there is no host");
        let mut machine = Machine::new(&package, paths, &host);
        let (key, number) = (bytes("key", Some(32), true), unknown("number", Sort::Int));
        machine.counters.insert("counter".to_owned(), number);
        let is_full = !case.contains("slot") || paths.decide(unknown("full", Sort::Bool))?;
        machine.slots.insert(0, is_full.then(|| key.clone()));
        let mut arguments = ["a", "b", "c"]
            .map(|label| bytes(label, None, false))
            .to_vec();
        arguments.extend([
            bytes("secret", None, true),
            key,
            Value::Int(number),
            Value::Int(number),
        ]);
        let counter = Handle::Counter("counter".to_owned());
        let handles = [
            Handle::Entropy,
            Handle::Output,
            Handle::Exit,
            counter,
            Handle::Network,
            Handle::Slot(0),
        ];
        arguments.extend(handles.map(Value::Handle));
        arguments.push(Value::Ticket(
            Box::new(Value::UNIT),
            unknown("ticket", Sort::Int),
        ));
        let result = machine.run(&package.functions["crate::lib::case"], arguments)?;
        predictions.push(Prediction {
            conditions: paths.choices(),
            result,
            effects: machine
                .trace
                .effects
                .into_iter()
                .map(|(effect, _)| effect)
                .collect(),
            delivered: machine.delivered.map(|(term, _)| term),
            counter: machine.counters["counter"],
        });
        Ok(())
    };
    paths
        .explore(Vec::new(), run)
        .unwrap_or_else(|stop| panic!("{case}: {stop:?}"));
    predictions
}

#[test]
fn every_axiom_agrees_with_the_runtime() {
    let solver = RefCell::new(Solver::start().unwrap());
    for (case, real) in cases() {
        let paths = Paths::new(&solver);
        let predictions = predict(case, &paths);
        let agrees = |world: World| {
            let evaluator = Evaluator::new(&paths.terms, &world);
            evaluator.check_facts();
            let applies = |it: &&Prediction| {
                it.conditions
                    .iter()
                    .all(|&(term, value)| evaluator.boolean(term) == value)
            };
            let [prediction] = predictions.iter().filter(applies).collect::<Vec<_>>()[..] else {
                panic!("exactly one path must apply");
            };
            assert_eq!(evaluator.outcome(prediction), world.run(real));
            Ok(())
        };
        let config = Config {
            cases: 128,
            failure_persistence: None,
            ..Config::default()
        };
        TestRunner::new(config)
            .run(&worlds(), agrees)
            .unwrap_or_else(|error| panic!("{case}: {error}"));
    }
    let all: BTreeSet<String> = AXIOMS.iter().map(|axiom| axiom.0.to_owned()).collect();
    assert_eq!(USED.take(), all, "every axiom needs a case");
}
