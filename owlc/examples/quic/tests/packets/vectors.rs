//! The packets of RFC 9001, appendix A.

use hex_literal::hex;
use owl_quic::aes::{Receiver, Sender, initial_secret, inspect};
use owl_quic::{Header, Long};

use crate::{aes, chacha};

const CHOSEN: [u8; 8] = hex!("8394c8f03e515708");

fn assert_initial(
    of_client: bool,
    ids: [&[u8]; 2],
    (number, width): (u64, u8),
    payload: &[u8],
    packet: &[u8],
) {
    let [destination, source] = ids;
    let header = Header::Long(Long {
        kind: 0,
        destination,
        source,
        token: &[],
    });
    let secret = initial_secret(&CHOSEN, of_client);
    let mut sender = Sender::new(&secret, number).unwrap();
    assert_eq!(aes::sealed(&mut sender, header, width, payload), packet);
    let found = inspect(packet).unwrap().unwrap();
    assert_eq!([&found.destination[..], &found.source], ids);
    let mut receiver = Receiver::new(&secret, 0).unwrap();
    assert_eq!(
        aes::opened(&mut receiver, header, packet),
        Some((number, payload.to_vec()))
    );
}

#[test]
fn the_clients_initial_packet() {
    let frame = hex!(
        "060040f1010000ed0303ebf8fa56f12939b9584a3896472ec40bb863cfd3e86804fe3a47f06a2b69"
        "484c00000413011302010000c000000010000e00000b6578616d706c652e636f6dff01000100000a"
        "00080006001d0017001800100007000504616c706e000500050100000000003300260024001d0020"
        "9370b2c9caa47fbabaf4559fedba753de171fa71f50f1ce15d43e994ec74d748002b000302030400"
        "0d0010000e0403050306030203080408050806002d00020101001c00024001003900320408ffffff"
        "ffffffffff05048000ffff07048000ffff0801100104800075300901100f088394c8f03e51570806"
        "048000ffff"
    );
    let packet = hex!(
        "c000000001088394c8f03e5157080000449e7b9aec34d1b1c98dd7689fb8ec11d242b123dc9bd8ba"
        "b936b47d92ec356c0bab7df5976d27cd449f63300099f3991c260ec4c60d17b31f8429157bb35a12"
        "82a643a8d2262cad67500cadb8e7378c8eb7539ec4d4905fed1bee1fc8aafba17c750e2c7ace01e6"
        "005f80fcb7df621230c83711b39343fa028cea7f7fb5ff89eac2308249a02252155e2347b63d58c5"
        "457afd84d05dfffdb20392844ae812154682e9cf012f9021a6f0be17ddd0c2084dce25ff9b06cde5"
        "35d0f920a2db1bf362c23e596d11a4f5a6cf3948838a3aec4e15daf8500a6ef69ec4e3feb6b1d98e"
        "610ac8b7ec3faf6ad760b7bad1db4ba3485e8a94dc250ae3fdb41ed15fb6a8e5eba0fc3dd60bc8e3"
        "0c5c4287e53805db059ae0648db2f64264ed5e39be2e20d82df566da8dd5998ccabdae053060ae6c"
        "7b4378e846d29f37ed7b4ea9ec5d82e7961b7f25a9323851f681d582363aa5f89937f5a67258bf63"
        "ad6f1a0b1d96dbd4faddfcefc5266ba6611722395c906556be52afe3f565636ad1b17d508b73d874"
        "3eeb524be22b3dcbc2c7468d54119c7468449a13d8e3b95811a198f3491de3e7fe942b330407abf8"
        "2a4ed7c1b311663ac69890f4157015853d91e923037c227a33cdd5ec281ca3f79c44546b9d90ca00"
        "f064c99e3dd97911d39fe9c5d0b23a229a234cb36186c4819e8b9c5927726632291d6a418211cc29"
        "62e20fe47feb3edf330f2c603a9d48c0fcb5699dbfe5896425c5bac4aee82e57a85aaf4e2513e4f0"
        "5796b07ba2ee47d80506f8d2c25e50fd14de71e6c418559302f939b0e1abd576f279c4b2e0feb85c"
        "1f28ff18f58891ffef132eef2fa09346aee33c28eb130ff28f5b766953334113211996d20011a198"
        "e3fc433f9f2541010ae17c1bf202580f6047472fb36857fe843b19f5984009ddc324044e847a4f4a"
        "0ab34f719595de37252d6235365e9b84392b061085349d73203a4a13e96f5432ec0fd4a1ee65accd"
        "d5e3904df54c1da510b0ff20dcc0c77fcb2c0e0eb605cb0504db87632cf3d8b4dae6e705769d1de3"
        "54270123cb11450efc60ac47683d7b8d0f811365565fd98c4c8eb936bcab8d069fc33bd801b03ade"
        "a2e1fbc5aa463d08ca19896d2bf59a071b851e6c239052172f296bfb5e72404790a2181014f3b94a"
        "4e97d117b438130368cc39dbb2d198065ae3986547926cd2162f40a29f0c3c8745c0f50fba3852e5"
        "66d44575c29d39a03f0cda721984b6f440591f355e12d439ff150aab7613499dbd49adabc8676eef"
        "023b15b65bfc5ca06948109f23f350db82123535eb8a7433bdabcb909271a6ecbcb58b936a88cd4e"
        "8f2e6ff5800175f113253d8fa9ca8885c2f552e657dc603f252e1a8e308f76f0be79e2fb8f5d5fbb"
        "e2e30ecadd220723c8c0aea8078cdfcb3868263ff8f0940054da48781893a7e49ad5aff4af300cd8"
        "04a6b6279ab3ff3afb64491c85194aab760d58a606654f9f4400e8b38591356fbf6425aca26dc852"
        "44259ff2b19c41b9f96f3ca9ec1dde434da7d2d392b905ddf3d1f9af93d1af5950bd493f5aa731b4"
        "056df31bd267b6b90a079831aaf579be0a39013137aac6d404f518cfd46840647e78bfe706ca4cf5"
        "e9c5453e9f7cfd2b8b4c8d169a44e55c88d4a9a7f9474241e221af44860018ab0856972e194cd934"
    );
    let mut payload = frame.to_vec();
    payload.resize(1162, 0);
    assert_initial(true, [&CHOSEN, &[]], (2, 4), &payload, &packet);
}

#[test]
fn the_servers_initial_packet() {
    let payload = hex!(
        "02000000000600405a020000560303eefce7f7b37ba1d1632e96677825ddf73988cfc79825df566d"
        "c5430b9a045a1200130100002e00330024001d00209d3c940d89690b84d08a60993c144eca684d10"
        "81287c834d5311bcf32bb9da1a002b00020304"
    );
    let packet = hex!(
        "cf000000010008f067a5502a4262b5004075c0d95a482cd0991cd25b0aac406a5816b6394100f37a"
        "1c69797554780bb38cc5a99f5ede4cf73c3ec2493a1839b3dbcba3f6ea46c5b7684df3548e7ddeb9"
        "c3bf9c73cc3f3bded74b562bfb19fb84022f8ef4cdd93795d77d06edbb7aaf2f58891850abbdca3d"
        "20398c276456cbc42158407dd074ee"
    );
    assert_initial(
        false,
        [&[], &hex!("f067a5502a4262b5")],
        (1, 2),
        &payload,
        &packet,
    );
}

#[test]
fn a_short_header_under_chacha20() {
    let secret = hex!("9ac312a7f877468ebe69422748ad00a15443f18203a07d6060f688f30f21632b");
    let packet = hex!("4cfe4189655e5cd55c41f69080575d7999c25a5bfb");
    let number = 654_360_564;
    let header = Header::Short {
        spin: false,
        destination: &[],
    };
    let mut sender = owl_quic::chacha::Sender::new(&secret, number).unwrap();
    assert_eq!(chacha::sealed(&mut sender, header, 3, &[1]), packet);
    let mut receiver = owl_quic::chacha::Receiver::new(&secret, number - 1000).unwrap();
    assert_eq!(
        chacha::opened(&mut receiver, header, &packet),
        Some((number, vec![1]))
    );

    // After an update, the keys are those of the secret that the RFC calls `ku`.
    let updated = hex!("1223504755036d556342ee9361d253421a826c9ecdf3c7148684b36b714881f9");
    sender.update().unwrap();
    let after = chacha::sealed(&mut sender, header, 3, b"payload");
    let mut fresh = owl_quic::chacha::Sender::new(&updated, number + 1).unwrap();
    // The headers differ, and so the tags, but the ciphertexts do not.
    assert_eq!(
        after[4..11],
        chacha::sealed(&mut fresh, header, 3, b"payload")[4..11]
    );
}

/// RFC 9000, appendix A.3.
#[test]
fn a_packet_number_is_expanded() {
    let header = Header::Short {
        spin: false,
        destination: &[],
    };
    let packet = aes::sealed(
        &mut Sender::new(&[1; 32], 0xa82f_9b32).unwrap(),
        header,
        2,
        b"ab",
    );
    let mut receiver = Receiver::new(&[1; 32], 0xa82f_30eb).unwrap();
    assert_eq!(
        aes::opened(&mut receiver, header, &packet),
        Some((0xa82f_9b32, b"ab".to_vec()))
    );
}
