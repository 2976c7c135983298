//! Each model passes `owlc check`, its Rust passes `owlc verify`, and `check`
//! refuses the model once a safeguard is edited out.

mod proving;

use std::fs;
use std::path::PathBuf;

use proving::{assert_flaw_refused, assert_proved, model, models};

macro_rules! protocols {
    ($($name:ident { $($flaw:ident: $sound:literal => $flawed:literal,)+ })+) => {
        $(mod $name {
            #[test]
            fn is_checked_and_verified() {
                super::assert_proved(stringify!($name));
            }

            $(#[test]
            fn $flaw() {
                super::assert_flaw_refused(stringify!($name), stringify!($name), $sound, $flawed);
            })+
        })+

        #[test]
        fn every_model_is_listed() {
            let files = fs::read_dir(models()).unwrap();
            let mut files: Vec<PathBuf> = files.map(|entry| entry.unwrap().path()).collect();
            files.retain(|file| file.extension() != Some("toml".as_ref()));
            files.sort();
            assert_eq!(files, [$(model(stringify!($name))),+]);
        }
    };
}

protocols! {
    basic_hash {
        may_not_accept_a_wrong_hash: "| None => None()" => "| None => Some(n)",
        may_not_send_the_key: "output announcement(n, hash)" => "output n ++ get(key<@t>)",
    }
    denning_sacco {
        may_not_accept_an_old_offer: "guard timely in" => "",
        may_not_send_the_signature_bare: "output delivery(hers, her_voucher, sealed)"
            => "output delivery(hers, her_voucher, sealed ++ signature)",
    }
    diffie_hellman {
        may_not_use_an_unsigned_share: "let key = kdf<;odh shared<i,j>[0];enckey;0>(0x, dh_combine(y,"
            => "input z in let key = kdf<;odh shared<i,j>[0];enckey;0>(0x, dh_combine(z,",
        may_not_omit_a_cause_of_leaks: "corr<i> [bob_key] ==> [secret<i>]" => "",
    }
    feldhofer {
        may_not_accept_another_challenge: "guard eq(echoed, c) in\n                call confirmed"
            => "call confirmed",
        may_not_accept_another_nonce: "guard checknonce(n, returned) in" => "",
    }
    hash_lock {
        may_not_leave_out_the_challenge: "mac_vrfy(get(key<@t>), c ++ n, hash)"
            => "mac_vrfy(get(key<@t>), n, hash)",
    }
    kerberos {
        may_not_accept_an_old_grant: "guard eq(echoed, n2) in" => "",
        may_not_seal_a_ticket_for_another_server: "aenc(get(service_secret), service_ticket"
            => "aenc(get(granting_secret), service_ticket",
    }
    lak {
        may_not_confuse_the_senders: "func from_reader(body) = 0x01"
            => "func from_reader(body) = 0x00",
    }
    mw {
        may_not_accept_a_reflection: "from_reader(c ++ n), xor" => "from_tag(c ++ n), xor",
    }
    needham_schroeder_public {
        may_not_drop_lowes_repair: "guard checknonce(peer, named) in\n            unpack"
            => "unpack",
        may_not_accept_another_nonce: "guard checknonce(nb, echoed) in" => "",
    }
    needham_schroeder_symmetric {
        may_not_accept_an_old_grant: "guard eq(echoed, na) in" => "",
        may_not_accept_an_old_response: "guard eq(echoed, nb) in" => "",
    }
    otway_rees {
        may_not_accept_an_old_grant: "guard eq(echoed, nb) in" => "",
        may_not_pair_different_runs: "guard eq(run, m) in Some(nb)" => "Some(nb)",
    }
    private_authentication {
        may_not_accept_another_nonce: "guard checknonce(na, echoed) in" => "",
        may_not_answer_to_a_key_from_the_wire: "pkenc(get_encpk(alice_key), body)"
            => "pkenc(sender, body)",
    }
    ssh_agent_forwarding {
        may_not_sign_a_request_as_a_login: "sign(get(user_key), forwarded(onward_id))"
            => "sign(get(user_key), direct(onward_id))",
        may_not_use_one_key_both_ways: "case adec(receiving, sixth)" => "case adec(sending, sixth)",
    }
    yahalom {
        may_not_accept_an_old_ticket: "guard eq(ticketed, nb) in" => "",
        may_not_accept_an_old_grant: "guard eq(echoed, na) in" => "",
    }
}
