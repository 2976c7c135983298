//! What a call may make anew: a name is sampled, and a counter starts at zero, only
//! for a new run. Anything else comes from the caller.

use std::fs;

use tempfile::TempDir;

/// A program that has been checked, built and verified.
struct Proved(TempDir);

impl Proved {
    fn new(declarations: &str, routines: &str) -> Self {
        let proved = Self(tempfile::tempdir().unwrap());
        let path = proved.0.path();
        fs::write(path.join("main.owl"), [declarations, routines].concat()).unwrap();
        if let Err(error) = owlc::prove(&path.join("main.owl"), &path.join("out"), &|_| ()) {
            panic!("{routines}\n{error}");
        }
        proved
    }

    fn module(&self) -> std::path::PathBuf {
        self.0.path().join("out/src/a.rs")
    }

    fn signature(&self, function: &str) -> String {
        let text = fs::read_to_string(self.module()).unwrap();
        let (_, rest) = text.split_once(&format!("pub fn {function}(")).unwrap();
        rest.split_once('{').unwrap().0.to_owned()
    }
}

const NAMES: &str = "
    locality a
    locality b
    name n<i> : nonce @ a
    name m<i> : nonce @ a
    name k<i> : enckey Name(n<i>) @ a, b
    struct state<i> { held : Name(m<i>) }
";

#[test]
fn a_name_is_sampled_only_for_a_new_run() {
    for routines in [
        "def f<i>() @ a : Name(n<i>) = get(n<i>)",
        "def f<i, j>(x : state<session j>) @ a : Name(n<i>) = get(n<i>)",
        "def f<i, j>() @ a : Name(n<i>) = let x : Ghost = get(n<j>) in get(n<i>)",
        "def f<i>(x : Data<[m<i>]>) @ a : Name(n<i>) = get(n<i>)",
        "def f<i>(c : Bool<adv>) @ a : Name(n<i>) = if c then get(n<i>) else get(n<i>)",
        "def f<i>(c : Bool<adv>) @ a : Name(n<i>) =
            let x = if c then get(n<i>) else 0x in get(n<i>)",
        "def g<j>() @ a : Name(n<j>) = get(n<j>)
         def told<j>() @ a : Unit
         def f<i>() @ a : Name(n<i>) = call told<i>(); call g<i>()",
    ] {
        let signature = Proved::new(NAMES, routines).signature("f");
        assert!(signature.contains("entropy"), "{routines}: {signature}");
        assert!(!signature.contains("n: &Secret"), "{routines}: {signature}");
    }
}

#[test]
fn the_caller_supplies_a_name_whose_run_has_begun() {
    for routines in [
        "def f<i>() @ a : Unit = let c = aenc(get(k<i>), get(n<i>)) in output c",
        "def f<i>(key : Name(k<i>)) @ a : Data<adv> = aenc(key, get(n<i>))",
        "def f<i>(x : state<session i>) @ a : Name(n<i>) = get(n<i>)",
        "def f<i>(x : Ghost) @ a requires x == get(m<i>) : Name(n<i>) = get(n<i>)",
        "def key<j>() @ a : Name(k<j>)
         def f<i>() @ a : Data<adv> = let x = call key<i>() in aenc(x, get(n<i>))",
        "def g<j>() @ a : Name(n<j>) = get(n<j>)
         def f<i>() @ a : Data<adv> = let x = call g<i>() in aenc(get(k<i>), x)",
        "def g<i>() @ a : Name(m<i>) = get(m<i>)
         def f<i>() @ a : Name(n<i>) = let x = get(m<i>) in get(n<i>)",
    ] {
        let signature = Proved::new(NAMES, routines).signature("f");
        assert!(signature.contains("n: &Secret"), "{routines}: {signature}");
    }
}

/// The salt is known to the adversary, so that any expression of it may go into a key.
const KEYS: &str = "
    locality a
    name m : nonce
    counter c @ a
    nametype seals = st_aead Data<[m], |adv|> aad h. True nonce c
    name psk : kdf {ikm info. True -> strict seals} @ a
    corr [psk] ==> [m]
    name salt<i> : nonce @ a
    corr<i> adv ==> [salt<i>]
    struct halves { left : Data<adv> |1|, right : Data<adv> }
    struct session {
        seed : Ghost,
        key : if sec(psk)
            then SecName(KDF<enckey;0;seals>(get(psk), 0x, seed))
            else Data<adv> | |enckey| |
    }
";

/// A routine that encrypts at once, under a key from the `seed` that `prefix` binds.
fn at_once(prefix: &str) -> Proved {
    let routine = format!(
        "def send<i>(text : Data<[m], |adv|>, x : Data<adv>, flag : Bool<adv>) @ a : Data<adv> =
            {prefix} in
            let key = kdf<0;;enckey;0>(get(psk), 0x, seed) in st_aead_enc<c>(key, text, 0x)"
    );
    Proved::new(KEYS, &routine)
}

/// A routine that stores such a key in a state, one that encrypts with it, and `more`.
fn through_a_state(prefix: &str, more: &str) -> Proved {
    let routines = format!(
        "def accept<i>(x : Data<adv>, flag : Bool<adv>) @ a : session =
            {prefix} in let key = kdf<0;;enckey;0>(get(psk), 0x, seed) in session(seed, key)
        def send(state : session, text : Data<[m], |adv|>) @ a : Data<adv> =
            parse state as session(_, key) in st_aead_enc<c>(key, text, 0x)
        {more}"
    );
    Proved::new(KEYS, &routines)
}

const FRESH: &str = "let seed = get(salt<i>)";

fn takes_the_counter(proved: &Proved) -> bool {
    proved.signature("send").contains("c: &mut Counter")
}

#[test]
fn a_key_from_a_whole_sample_counts_from_zero() {
    for prefix in [FRESH, "let seed = crh(get(salt<i>))"] {
        assert!(!takes_the_counter(&at_once(prefix)), "{prefix}");
        let signature = through_a_state(prefix, "").signature("send");
        assert!(signature.contains("Ticket"), "{prefix}: {signature}");
    }
}

#[test]
fn any_other_key_takes_the_callers_counter() {
    for prefix in [
        "input seed",
        "let seed = xor(get(salt<i>), 0x00)",
        "let seed = xor(get(salt<i>), get(salt<i>))",
        "let seed = if flag then get(salt<i>) else x",
        "let seed = parse get(salt<i>) as halves(left, _) in left otherwise 0x",
        "let seed = kdf<;;nonce |tag|;0>(0x, get(salt<i>), 0x)",
        // Another run could put its own sample in the place of `x`.
        "let seed = x ++ get(salt<i>)",
    ] {
        assert!(takes_the_counter(&at_once(prefix)), "{prefix}");
        assert!(takes_the_counter(&through_a_state(prefix, "")), "{prefix}");
    }
}

#[test]
fn one_stale_way_to_a_state_is_enough() {
    let resume = "def resume<i>(seed : Data<adv>) @ a : session =
        let key = kdf<0;;enckey;0>(get(psk), 0x, seed) in session(seed, key)";
    assert!(takes_the_counter(&through_a_state(FRESH, resume)));
}

#[test]
fn a_counter_that_is_used_away_from_its_key_is_the_callers() {
    let peek = "def peek() @ a : Data<adv> = get_counter c";
    assert!(takes_the_counter(&through_a_state(FRESH, peek)));
}

#[test]
fn a_struct_that_is_no_state_passes_no_freshness_on() {
    let routines = "
        struct offer { offered : Data<adv> |16| }
        def begin<i>() @ a : offer = offer(get(salt<i>))
        def accept<i>(state : offer) @ a : session =
            parse state as offer(seed) in
            let key = kdf<0;;enckey;0>(get(psk), 0x, seed) in session(seed, key)
        def send(state : session, text : Data<[m], |adv|>) @ a : Data<adv> =
            parse state as session(_, key) in st_aead_enc<c>(key, text, 0x)";
    assert!(takes_the_counter(&Proved::new(KEYS, routines)));
}

#[test]
fn two_states_with_one_sample_could_become_twins() {
    let routines = "
        struct spare<i> { kept : Name(salt<i>) }
        struct both<i> { first : session, second : spare<session i> }
        def accept<i>() @ a : both<session i> =
            let key = kdf<0;;enckey;0>(get(psk), 0x, get(salt<i>)) in
            both<session i>(session(get(salt<i>), key), spare<session i>(get(salt<i>)))
        def again<i>(state : spare<session i>) @ a : session =
            parse state as spare<session i>(seed) in
            let key = kdf<0;;enckey;0>(get(psk), 0x, seed) in session(seed, key)
        def send(state : session, text : Data<[m], |adv|>) @ a : Data<adv> =
            parse state as session(_, key) in st_aead_enc<c>(key, text, 0x)";
    assert!(takes_the_counter(&Proved::new(KEYS, routines)));
}

#[test]
fn rust_that_counts_a_stale_key_from_zero_is_refused() {
    let stale = at_once("let seed = xor(get(salt<i>), 0x00)");
    let text = fs::read_to_string(stale.module()).unwrap();
    let planted = text
        .replace("c: &mut Counter,", "")
        .replace("c.issued()", "0")
        .replace("c.advance()?;", "");
    fs::write(stale.module(), planted).unwrap();
    let path = stale.0.path();
    let refusal = owlc::verify(&path.join("main.owl"), &path.join("out")).unwrap_err();
    let refusal = refusal.to_string();
    assert!(
        refusal.contains("does not keep the counter `c`"),
        "{refusal}"
    );
}
