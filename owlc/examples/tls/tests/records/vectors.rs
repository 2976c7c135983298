//! The records of RFC 8448, section 3.

use hex_literal::hex;

use crate::aes::{opened, sealed};
use owl_tls::aes::{Receiver, Sender};

const DATA: [u8; 50] = hex!(
    "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f"
    "202122232425262728292a2b2c2d2e2f3031"
);
const CLOSE_NOTIFY: [u8; 2] = [1, 0];

/// The records follow `skipped` others under the same secret.
fn assert_records(secret: [u8; 32], skipped: usize, records: &[(u8, &[u8], &[u8])]) {
    let (mut sender, mut receiver) = (Sender::new(&secret), Receiver::new(&secret));
    for _ in 0..skipped {
        opened(&mut receiver, &sealed(&mut sender, 23, b"", 0));
    }
    for (kind, content, record) in records {
        assert_eq!(sealed(&mut sender, *kind, content, 0), *record);
        assert_eq!(opened(&mut receiver, record), (*kind, content.to_vec()));
    }
}

#[test]
fn the_clients_finished_message() {
    let secret = hex!("b3eddb126e067f35a780b3abf45e2d8f3b1a950738f52e9600746a0e27a55a21");
    let finished =
        hex!("14000020 a8ec436d677634ae525ac1fcebe11a039ec17694fac6e98527b642f2edd5ce61");
    let record = hex!(
        "1703030035 75ec4dc238cce60b298044a71e219c56cc77b0517fe9b93c7a4bfc44d87f38f8"
        "0338ac98fc46deb384bd1caeacab6867d726c40546"
    );
    assert_records(secret, 0, &[(22, &finished, &record)]);
}

#[test]
fn the_clients_data_and_alert() {
    let secret = hex!("9e40646ce79a7f9dc05af8889bce6552875afa0b06df0087f792ebb7c17504a5");
    let data = hex!(
        "1703030043 a23f7054b62c94d0affafe8228ba55cbefacea42f914aa66bcab3f2b9819a8a5"
        "b46b395bd54a9a20441e2b62974e1f5a6292a2977014bd1e3deae63aeebb21694915e4"
    );
    let alert = hex!("1703030013 c9872760655666b74d7ff1153efd6db6d0b0e3");
    assert_records(
        secret,
        0,
        &[(23, &DATA, &data), (21, &CLOSE_NOTIFY, &alert)],
    );
}

#[test]
fn the_servers_data_and_alert_after_its_ticket() {
    let secret = hex!("a11af9f05531f856ad47116b45a950328204b4f44bfb6b3a4b4f1f3fcb631643");
    let data = hex!(
        "1703030043 2e937e11ef4ac740e538ad36005fc4a46932fc3225d05f82aa1b36e30efaf97d"
        "90e6dffc602dcb501a59a8fcc49c4bf2e5f0a21c0047c2abf332540dd032e167c2955d"
    );
    let alert = hex!("1703030013 b58fd67166ebf599d24720cfbe7efa7a8864a9");
    assert_records(
        secret,
        1,
        &[(23, &DATA, &data), (21, &CLOSE_NOTIFY, &alert)],
    );
}
