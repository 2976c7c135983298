//! ECN and DSCP.

use std::io::IoSliceMut;
use std::net::UdpSocket;
use std::os::fd::AsRawFd;

use netns_tests::Family::{self, V4, V6};
use netns_tests::Implementation::Ours;
use netns_tests::{Capture, Tunnel, while_paused, wire};
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};

const EXPEDITED: u8 = 0xb8;

/// A flow inside the tunnel whose traffic class is set and read with each datagram.
struct Flow(Family, UdpSocket, UdpSocket);

impl Flow {
    fn new(Tunnel { client, server }: &Tunnel, family: Family) -> Self {
        let [near, far] = [client, server].map(|end| end.namespace.udp((end.inner(family), 0)));
        near.connect(far.local_addr().unwrap()).unwrap();
        match family {
            V4 => setsockopt(&far, sockopt::IpRecvTos, &true).unwrap(),
            V6 => setsockopt(&far, sockopt::Ipv6RecvTClass, &true).unwrap(),
        }
        Self(family, near, far)
    }

    fn send(&self, class: u8) {
        match self.0 {
            V4 => setsockopt(&self.1, sockopt::Ipv4Tos, &class.into()).unwrap(),
            V6 => setsockopt(&self.1, sockopt::Ipv6TClass, &class.into()).unwrap(),
        }
        self.1.send(b"mark").unwrap();
    }

    /// The kernel has checked the IPv4 checksum of whatever arrives.
    fn receive(&self) -> u8 {
        let (mut payload, mut control) = ([0; 4], nix::cmsg_space!(i32));
        let (socket, parts) = (self.2.as_raw_fd(), &mut [IoSliceMut::new(&mut payload)]);
        let message = recvmsg::<()>(socket, parts, Some(&mut control), MsgFlags::empty()).unwrap();
        match message.cmsgs().unwrap().next() {
            Some(ControlMessageOwned::Ipv4Tos(class)) => class,
            Some(ControlMessageOwned::Ipv6TClass(class)) => class as u8,
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn handshakes_are_af41_and_data_shows_only_its_own_ecn_even_in_a_batch() {
    for family in Family::BOTH {
        let tunnel = Tunnel::builder(Ours, Ours).outer(family).configure();
        let capture = Capture::start(&tunnel.client.namespace, "veth0");
        tunnel.client.reach(&tunnel.server);
        for seen in capture.datagrams() {
            let is_data = seen.payload[0] == wire::TRANSPORT;
            assert_eq!(seen.traffic_class, if is_data { 0 } else { 0x88 });
        }

        let (flow, marks) = (Flow::new(&tunnel, family), [0, 1, 2, 3, 2, 0, 3, 1]);
        while_paused(&tunnel.client, || {
            marks.iter().for_each(|mark| flow.send(EXPEDITED | mark));
        });
        assert_eq!(
            marks.map(|_| flow.receive()),
            marks.map(|mark| EXPEDITED | mark)
        );
        let data = capture.datagrams().into_iter();
        let data = data.filter(|seen| seen.payload.len() > 32);
        assert_eq!(Vec::from_iter(data.map(|seen| seen.traffic_class)), marks);
    }
}

#[test]
fn a_mark_made_on_the_way_is_carried_inward_as_rfc_6040_says() {
    // By outer, then inner, code point: Not-ECT, ECT(1), ECT(0), CE.
    let table = [[0, 1, 2, 3], [0, 1, 1, 3], [0, 1, 2, 3], [0, 3, 3, 3]];
    for (outer_family, inner_family) in [(V4, V6), (V6, V4)] {
        let tunnel = Tunnel::builder(Ours, Ours).outer(outer_family).connect();
        let flow = Flow::new(&tunnel, inner_family);
        for (outer, row) in table.into_iter().enumerate() {
            let remark = match outer_family {
                V4 => format!("ip ecn set {outer}"),
                // Some kernels skip the one-byte write that `ip6 ecn set` makes.
                V6 => format!("meta nfproto ipv6 @nh,0,16 set 0x60{outer}0"),
            };
            tunnel.server.namespace.run(&format!(
                "nft 'flush ruleset
                      add table inet path
                      add chain inet path in {{ type filter hook prerouting priority 0; }}
                      add rule inet path in iifname veth0 meta l4proto udp {remark}'"
            ));
            for (inner, expected) in (0..).zip(row) {
                flow.send(EXPEDITED | inner);
                if (outer, inner) == (3, 0) {
                    tunnel.server.expect_drops("congestion", 1);
                } else {
                    assert_eq!(flow.receive(), EXPEDITED | expected, "{inner} in {outer}");
                }
            }
        }
    }
}
