//! `run` and `proxy` against the kernel's WireGuard, and its TCP.

use netns_tests::Implementation::Ours;
use netns_tests::{Guest, KeyPair, Namespace, PORT, User};

/// The guest is 198.18.0.2 on the wire.
pub fn a_user_reaches_the_kernel(host: &Namespace, guest: &mut Guest) {
    let (user, kernel) = (User::new(host, &Ours.program()), KeyPair::generate());
    guest.run(&format!(
        "echo {} > /tmp/private
         ip link add wg0 type wireguard
         wg set wg0 listen-port {PORT} private-key /tmp/private
         ip address add 10.0.0.2/24 dev wg0
         ip address add fd00::2/64 dev wg0
         ip link set wg0 up
         nc -ll -p 7 -e cat &",
        kernel.private
    ));
    user.run("head -c 300000 /dev/urandom >sent");
    for (address, command) in [
        ("10.0.0.3", "run wg0.conf -- socat -t 30 - TCP:10.0.0.2:7"),
        ("10.0.0.4", "proxy wg0.conf --stdio 10.0.0.2:7"),
        ("fd00::5", "proxy wg0.conf --stdio fd00::2:7"),
    ] {
        let keys = KeyPair::generate();
        guest.run(&format!(
            "wg set wg0 peer {} allowed-ips {address}",
            keys.public
        ));
        let file = format!(
            "[Interface]\nPrivateKey = {}\nAddress = {address}\n[Peer]\nPublicKey = {}\n\
             Endpoint = 198.18.0.2:{PORT}\nAllowedIPs = 10.0.0.2, fd00::2\n",
            keys.private, kernel.public
        );
        user.write("wg0.conf", &file);
        user.run(&format!("wg-daemon {command} <sent | cmp - sent"));
    }
    guest.run("ip link delete wg0");
}
