//! No case of the proof rests on a contradiction.
//!
//! The checker refuses an `assume` that it can refute. So at the point where each
//! routine succeeds, these tests assume in turn every combination of secret and
//! corrupt keys, and the model must still check. A scenario that WireGuard does
//! rule out serves as the control.

use crate::model::Model;

/// The keys of a handshake, by the names that they have inside one routine.
struct Handshake {
    initiator: &'static str,
    responder: &'static str,
}

const WE_INITIATE: Handshake = Handshake {
    initiator: "n",
    responder: "m",
};
const WE_RESPOND: Handshake = Handshake {
    initiator: "m",
    responder: "n",
};

impl Handshake {
    /// That `x` is from the initiator's run `run`.
    fn honest_x(&self, run: &str) -> String {
        format!(
            "x == x_of<session {run}, pid {}, pid {}>()",
            self.initiator, self.responder
        )
    }

    /// That `y` is from the responder's run `run`.
    fn honest_y(&self, run: &str) -> String {
        format!(
            "y == y_of<session {run}, pid {}, pid {}>()",
            self.initiator, self.responder
        )
    }

    /// That each key is secret: the two static ones, then the initiator's ephemeral,
    /// the responder's, and the preshared key.
    fn secrets(&self, initiator_run: &str, responder_run: &str) -> [String; 5] {
        let Self {
            initiator,
            responder,
        } = self;
        [
            format!("sec(static_key<@{initiator}>)"),
            format!("sec(static_key<@{responder}>)"),
            format!("sec(initiator_ephemeral<{initiator_run}@{initiator},{responder}>)"),
            format!("sec(responder_ephemeral<{responder_run}@{responder},{initiator}>)"),
            "secret_psk[q]".to_owned(),
        ]
    }
}

/// `given`, with each way of making each of `choices` true or false.
fn combinations(given: &str, choices: &[String]) -> Vec<String> {
    choices
        .iter()
        .fold(vec![given.to_owned()], |so_far, choice| {
            let both = |so_far| {
                [
                    format!("{so_far} /\\ {choice}"),
                    format!("{so_far} /\\ !({choice})"),
                ]
            };
            so_far.iter().flat_map(both).collect()
        })
}

/// The model with each scenario assumed, in a branch of its own, just before `anchor`.
fn assuming(anchor: &str, scenarios: &[String]) -> Model {
    let branch =
        |scenario| format!("input probe in (if probe then assume ({scenario}) else ());\n");
    let branches: String = scenarios.iter().map(branch).collect();
    Model::load()
        // `send` and `receive` have no use for these ghosts, but their scenarios do.
        .replace("_, _, _, _, _, id,", "role, x, y, _, q, id,")
        .replace(
            "(_, _, _, _, _, _, _, _, key)",
            "(role, x, y, _, q, _, _, _, key)",
        )
        .replace(anchor, &(branches + anchor))
}

#[track_caller]
fn all_can_arise(anchor: &str, scenarios: &[String]) {
    let report = assuming(anchor, scenarios)
        .check()
        .unwrap_or_else(|error| panic!("{error}"));
    assert!(
        report.contains(&format!("assumptions: {}\n", scenarios.len())),
        "{report}"
    );
    assert!(report.contains("unreachable results: 1\n"), "{report}");
}

#[track_caller]
fn cannot_arise(routine: &str, anchor: &str, scenario: String) {
    assuming(anchor, &[scenario]).is_refused(routine, "this assumption contradicts");
}

#[test]
fn an_initiation_can_be_sent() {
    let secrets = WE_INITIATE.secrets("i", "i");
    all_can_arise("output initiation(", &combinations("True", &secrets[..3]));
}

#[test]
fn an_initiation_can_be_opened() {
    let handshake = Handshake {
        initiator: "a",
        responder: "n",
    };
    let honest = handshake.honest_x("i");
    let mut scenarios = combinations(&honest, &handshake.secrets("i", "i")[..3]);
    scenarios.push(format!("!({honest}) /\\ sec(static_key<@n>)"));
    all_can_arise("let state = pack<i>", &scenarios);
}

#[test]
fn an_initiation_can_be_authenticated() {
    let (anchor, honest) = ("Requested<pid n", WE_RESPOND.honest_x("i"));
    let mut scenarios = combinations(&honest, &WE_RESPOND.secrets("i", "i")[..3]);
    let forged = format!("!({honest}) /\\ sec(static_key<@n>)");
    scenarios.push(format!("{forged} /\\ corr(static_key<@m>)"));
    all_can_arise(anchor, &scenarios);
    cannot_arise(
        "authenticate",
        anchor,
        format!("{forged} /\\ sec(static_key<@m>)"),
    );
}

#[test]
fn a_response_can_be_sent_to_an_honest_or_a_forged_ephemeral() {
    let choices = [
        &WE_RESPOND.secrets("i", "j")[..],
        &[WE_RESPOND.honest_x("i")],
    ]
    .concat();
    // With both static keys secret, the timestamp theorem rules a forged ephemeral out.
    let (both_secret, forged) = (choices[..2].join(" /\\ "), format!("!({})", choices[5]));
    let mut scenarios = combinations("True", &choices);
    scenarios.retain(|it| !(it.contains(&both_secret) && it.contains(&forged)));
    assert_eq!(scenarios.len(), 56);
    all_can_arise("output response(", &scenarios);
    cannot_arise(
        "respond",
        "output response(",
        format!("{both_secret} /\\ {forged}"),
    );
}

#[test]
fn a_response_can_be_sent_to_another_encoding_of_an_honest_ephemeral() {
    let honest = "x_of<session j, pid m, pid n>()";
    let reencoded = format!("x != {honest} /\\ ee == dh_combine({honest}, e)");
    let secrets = WE_RESPOND.secrets("j", "j");
    all_can_arise(
        "output response(",
        &combinations(&reencoded, &secrets[2..4]),
    );
}

#[test]
fn a_response_can_be_accepted() {
    let (anchor, honest) = ("Established<session i", WE_INITIATE.honest_y("j"));
    let mut scenarios = combinations(&honest, &WE_INITIATE.secrets("i", "j"));
    scenarios.push(format!("!({honest})"));
    all_can_arise(anchor, &scenarios);
    let forged = format!("!({honest}) /\\ clean<n,m>[dhpk(e), y, q]");
    cannot_arise("receive_response", anchor, forged);
}

#[test]
fn keys_can_be_confirmed() {
    let (anchor, honest) = ("Confirmed<session j", WE_RESPOND.honest_x("i"));
    let mut scenarios = combinations(&honest, &WE_RESPOND.secrets("i", "j"));
    scenarios.push(format!("!({honest})"));
    all_can_arise(anchor, &scenarios);
    cannot_arise(
        "confirm",
        anchor,
        format!("!({honest}) /\\ clean<m,n>[x, y, q]"),
    );
}

/// Sessions of either role, in which our run is `i` and the peer's is `j`.
fn sessions() -> Vec<String> {
    let roles = [
        ("role == true", WE_INITIATE, "i", "j"),
        ("role != true", WE_RESPOND, "j", "i"),
    ];
    let of_role = |(role, handshake, i, j): (_, Handshake, _, _)| {
        let honest = format!(
            "{role} /\\ {} /\\ {}",
            handshake.honest_x(i),
            handshake.honest_y(j)
        );
        combinations(&honest, &handshake.secrets(i, j))
    };
    roles.into_iter().flat_map(of_role).collect()
}

#[test]
fn a_packet_can_be_received() {
    all_can_arise("Received<session j", &sessions());
}

/// With it the secrecy theorem has content: no corruption of keys implies that of the traffic.
#[test]
fn a_secret_packet_can_be_sent() {
    let secret = |session| format!("{session} /\\ sec(traffic<i@n,m>)");
    all_can_arise(
        "output transport(",
        &Vec::from_iter(sessions().iter().map(secret)),
    );
}
