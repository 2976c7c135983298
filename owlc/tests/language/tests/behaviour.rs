//! Runs the code that owlc generated from `owl/`.

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread;

use owl_language_tests::runtime::{
    self, Counted, Counter, Entropy, Fault, Network, Output, Secret, Tickets,
};
use owl_language_tests::{Channel, Host, Outcome, Shape, branches, channel, data, exchange};

/// Predictable, which is all that these tests need.
struct Counting(u8);

impl Entropy for Counting {
    fn fill(&mut self, bytes: &mut [u8]) {
        self.0 += 1;
        bytes.fill(self.0);
    }
}

/// The message that `routine` sends.
fn sent<T>(routine: impl FnOnce(&mut Output<'_>) -> Result<T, Fault>) -> (T, Vec<u8>) {
    let mut buffer = [0; 128];
    let mut output = Output::new(&mut buffer);
    (routine(&mut output).unwrap(), output.message().to_vec())
}

#[test]
fn formats_round_trip_and_parse_exactly() {
    for bytes in [
        &b"\x01"[..],
        b"\x02ab",
        b"\x03\xca\xfexy",
        b"\x03\xca\xfexylabel",
    ] {
        let shape = data::decode(bytes).unwrap();
        assert_eq!(sent(|output| data::encode(&shape, output)).1, bytes);
    }
    let malformed: [&[u8]; 8] = [
        b"",
        b"\x00",
        b"\x04",
        b"\x01a",
        b"\x02a",
        b"\x02abc",
        b"\x03\xca\xfex",
        b"\x03\xca\xffxy",
    ];
    for bytes in malformed {
        assert_eq!(data::decode(bytes), None, "{bytes:?}");
    }
}

#[test]
fn a_field_has_the_length_that_an_earlier_one_gives() {
    let long = [&b"\x09\x01\x02"[..], &[7; 0x102]].concat();
    for bytes in [&b"\x09\x00\x00"[..], b"\x09\x00\x02ab", &long] {
        assert_eq!(data::content_of(bytes).unwrap(), bytes[3..]);
        assert!(data::is_chunk(bytes));
    }
    let wrapped = [&b"\x09\x00\x01"[..], &[7; 0x1_0001]].concat();
    for bytes in [
        &b"\x09\x00"[..],
        b"\x09\x00\x02a",
        b"\x09\x00\x02abc",
        b"\x09\x02\x00ab",
        &wrapped,
    ] {
        assert_eq!(data::content_of(bytes), None);
        assert!(!data::is_chunk(bytes));
    }
}

#[test]
fn what_the_source_does_not_handle_halts() {
    assert_eq!(data::label_of(b"\xca\xfexyz"), Ok(b"z".to_vec()));
    assert_eq!(data::label_of(b"\xca"), Err(Fault::Malformed));
    assert_eq!(data::as_pair(b"ab"), Ok(Shape::Pair(*b"ab")));
    assert_eq!(data::as_pair(b"abc"), Err(Fault::Length));
    let mut small = [0; 2];
    let mut output = Output::new(&mut small);
    assert_eq!(
        data::encode(&Shape::Pair(*b"ab"), &mut output),
        Err(Fault::NoRoom)
    );
    assert!(output.is_empty());
}

#[test]
fn branches_and_calls_compute_what_the_source_says() {
    assert!(data::is_empty(&Shape::Empty, None));
    assert!(!data::is_empty(&Shape::Empty, Some(b"")));
    assert!(!data::is_empty(&Shape::Pair([0; 2]), None));
    assert_eq!(data::pick(true, b"ab", b"   "), Some(b"<ab>".to_vec()));
    assert_eq!(data::pick(false, b"ab", b"   "), Some(b"<AB>".to_vec()));
    assert_eq!(data::pick(true, b"ab", b"  "), None);
    let once = data::checksum(b"abc");
    assert_eq!(once[..4], [0xba, 0x78, 0x16, 0xbf]);
    assert_eq!(data::checksum_twice(b"abc"), data::checksum(&once));
}

#[test]
fn the_host_is_asked_and_told() {
    struct Door(Vec<u8>);
    impl Host for Door {
        fn find_badge(&mut self, [who]: [u8; 1]) -> Option<Secret<32>> {
            (who < 9).then(|| Secret::from_bytes(&[who; 32]))
        }
        fn admitted(&mut self, [who]: [u8; 1]) {
            self.0.push(who);
        }
    }
    let mut door = Door(Vec::new());
    for (who, key, is_let_in) in [(1, 1, true), (2, 1, false), (9, 9, false), (3, 3, true)] {
        let badge = Secret::from_bytes(&[key; 32]);
        let ((), claim) = sent(|output| data::show_badge(&[who], &badge, output));
        assert_eq!(data::let_in(&mut door, &claim), is_let_in);
    }
    assert_eq!(door.0, [1, 3]);
}

#[test]
fn a_derived_secret_can_only_be_compared() {
    let badge = Secret::from_bytes(&[1; 32]);
    let derived = data::derive(b"a", &badge);
    assert_eq!(derived, data::derive(b"a", &badge));
    assert_ne!(derived, data::derive(b"b", &badge));
    assert_eq!(format!("{derived:?}"), "Opaque(Secret(32 bytes))");
}

fn established() -> Channel {
    let (opening, _) = sent(|output| channel::greet(&mut Counting(0), output));
    channel::establish(&mut Some(opening), true)
        .unwrap()
        .unwrap()
}

fn frame(state: &Channel, packet: &[u8]) -> Vec<u8> {
    let ticket = Tickets::reserve(state, 1, u64::MAX)
        .unwrap()
        .next()
        .unwrap();
    sent(|output| channel::send(ticket, packet, output)).1
}

#[test]
fn a_state_survives_failure_and_is_spent_by_success() {
    let mut slot = Some(sent(|output| channel::greet(&mut Counting(0), output)).0);
    assert!(channel::establish(&mut slot, false).unwrap().is_none());
    assert!(channel::establish(&mut slot, true).unwrap().is_some());
    assert_eq!(
        channel::establish(&mut slot, true).unwrap_err(),
        Fault::Spent
    );
}

#[test]
fn a_counter_follows_its_key_from_state_to_state() {
    let state = established();
    assert_eq!(
        frame(&state, b"")[..8],
        1u64.to_le_bytes(),
        "the greeting took zero"
    );
    let state = channel::renumber(&mut Some(state), &[5]).unwrap();
    assert_eq!(state.epoch(), &[5]);
    assert_eq!(frame(&state, b"")[..8], 2u64.to_le_bytes());
}

#[test]
fn threads_never_share_a_nonce_nor_pass_the_limit() {
    let state = established();
    let take = || {
        let ranges = std::iter::from_fn(|| Tickets::reserve(&state, 3, 30_002));
        ranges
            .flatten()
            .map(|ticket| ticket.redeem().1)
            .collect::<Vec<_>>()
    };
    let numbers = thread::scope(|scope| {
        [(); 4]
            .map(|()| scope.spawn(take))
            .map(|thread| thread.join().unwrap())
            .concat()
    });
    assert_eq!(numbers.len(), 30_000);
    assert_eq!(BTreeSet::from_iter(numbers), (1..=30_000).collect());
    assert!(Tickets::reserve(&state, usize::MAX, u64::MAX).is_none());
    assert_eq!(state.counter().issued(), 30_001);
}

#[test]
fn only_a_released_plaintext_touches_the_exit() {
    let state = established();
    for receive in [
        channel::receive,
        channel::receive_short,
        channel::receive_pair,
    ] {
        let (mut message, mut exit) = (frame(&state, b"hi"), [0; 4]);
        assert_eq!(
            receive(&state, &message, &mut exit[..1]),
            Err(Fault::NoRoom)
        );
        message[9] ^= 1;
        assert_eq!(receive(&state, &message, &mut exit), Ok(None));
        assert_eq!(receive(&state, &message[..20], &mut exit), Ok(None));
        assert_eq!(exit, [0; 4]);
        message[9] ^= 1;
        assert_eq!(
            receive(&state, &message, &mut exit).unwrap().unwrap().len(),
            2
        );
        assert_eq!(&exit, b"hi\0\0");
    }
    let mut exit = [0; 4];
    assert_eq!(
        channel::receive_short(&state, &frame(&state, b"long"), &mut exit),
        Ok(None)
    );
    let halted = channel::receive_pair(&state, &frame(&state, b"long"), &mut exit);
    assert_eq!(halted, Err(Fault::Malformed));
    assert_eq!(exit, [0; 4]);
}

#[test]
fn a_name_has_one_value_however_often_it_is_got() {
    assert!(channel::token_is_stable(&Secret::from_bytes(&[1; 16])));
}

#[test]
fn a_supplied_counter_advances_and_never_wraps() {
    let (key, mut counter) = (Secret::from_bytes(&[7; 32]), Counter::new(u64::MAX - 2));
    let (hash, first) = sent(|output| channel::note(b"x", &key, &mut counter, output));
    let (_, second) = sent(|output| channel::note(b"x", &key, &mut counter, output));
    assert_eq!(hash, data::checksum(&first));
    assert_ne!(first, second);
    let third = channel::note(b"x", &key, &mut counter, &mut Output::new(&mut [0; 32]));
    assert_eq!(third, Err(Fault::CounterExhausted));
}

/// One end of a link, which damages its message number `damaged`, counted from one.
struct Link {
    ends: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
    damaged: i32,
}

impl Network for Link {
    fn receive(&mut self) -> Option<Vec<u8>> {
        self.ends.1.recv().ok()
    }

    fn send(&mut self, message: &[u8]) -> Option<()> {
        let mut message = message.to_vec();
        self.damaged -= 1;
        message[20] ^= u8::from(self.damaged == 0);
        self.ends.0.send(message).ok()
    }
}

fn converse(damaged: [i32; 2], mailbox: u8) -> [Result<Outcome, Fault>; 2] {
    let ((to_bob, from_alice), (to_alice, from_bob)) = (channel(), channel());
    let mut alice = Link {
        ends: (to_bob, from_bob),
        damaged: damaged[0],
    };
    let mut bob = Link {
        ends: (to_alice, from_alice),
        damaged: damaged[1],
    };
    let pen = Secret::from_bytes(&[1; 32]);
    let pen_public = runtime::verification_key(&pen);
    let mailbox_public = runtime::dh_public(&Secret::from_bytes(&[2; 32]));
    let mailbox = Secret::from_bytes(&[mailbox; 32]);
    let answering =
        thread::spawn(move || exchange::answer(&mailbox, &pen_public, &mut Counting(50), &mut bob));
    let asked = exchange::ask(&pen, &mailbox_public, &mut Counting(10), &mut alice);
    [asked, answering.join().unwrap()]
}

#[test]
fn public_key_operations_agree_and_refuse_damage() {
    let [asked, answered] = converse([0, 0], 2);
    assert!(matches!(asked, Ok(Outcome::Agreed(_))));
    assert_eq!(asked, answered);
    for (damaged, mailbox) in [([1, 0], 2), ([2, 0], 2), ([0, 0], 3)] {
        assert_eq!(
            converse(damaged, mailbox),
            [Err(Fault::Network), Ok(Outcome::Failed)]
        );
    }
    assert_eq!(converse([0, 1], 2)[0], Ok(Outcome::Failed));
}

/// Hands out the messages in `incoming`, and keeps those that it is sent.
struct Script {
    incoming: std::vec::IntoIter<&'static [u8]>,
    sent: Vec<Vec<u8>>,
}

impl Script {
    fn new(incoming: &[&'static [u8]]) -> Self {
        let incoming = Vec::from(incoming).into_iter();
        Self {
            incoming,
            sent: Vec::new(),
        }
    }
}

impl Network for Script {
    fn receive(&mut self) -> Option<Vec<u8>> {
        self.incoming.next().map(<[u8]>::to_vec)
    }

    fn send(&mut self, message: &[u8]) -> Option<()> {
        self.sent.push(message.to_vec());
        Some(())
    }
}

#[test]
fn values_and_effects_pass_through_branches_that_meet() {
    let mut network = Script::new(&[b"ab", b"", b"\xca\xfexylabel", b"cd"]);
    assert_eq!(
        branches::summarise(&mut network).unwrap(),
        b"label[ab-\xca\xfexycd"
    );
    assert_eq!(network.sent, [b"ab", b"cd"]);
    assert_eq!(
        branches::summarise(&mut Script::new(&[b"", b"long"])),
        Err(Fault::Length)
    );
}

#[test]
fn a_counter_advances_on_just_the_branches_that_encrypt() {
    let mut network = Script::new(&[b"same", b"", b"same", b"", b"same"]);
    branches::journal(&mut Counting(0), &mut network).unwrap();
    assert_eq!(network.sent.pop().unwrap(), runtime::le64(3));
    let (cipher, key) = (
        runtime::Cipher::ChaCha20Poly1305,
        Secret::from_bytes(&[1; 32]),
    );
    let sealed = |number| runtime::seal_vec(cipher, &key, &runtime::le64(number), b"same", b"");
    assert_eq!(
        network.sent,
        [0, 1, 2].map(|number| sealed(number).unwrap())
    );
}
