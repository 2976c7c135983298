//! Offloads that the kernel or the path refuses.

use std::io::{Read, Write};

use netns_tests::Family::{self, V4};
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{Launch, Link, Namespace, Tunnel, add_spoke, transfer};
use nix::errno::Errno;
use nix::libc;
use nix::sys::socket::{setsockopt, sockopt};

use crate::common::{
    forward, ip, link_counts, log_lines, open_stream, route_by_default, sends_batches,
};
use crate::faults::{Call, Tracer, refusing};

#[test]
fn a_narrow_path_carries_bulk_traffic_and_other_peers_keep_their_batches() {
    for family in Family::BOTH {
        let Tunnel { client, server } = Tunnel::builder(Ours, Go).outer(family).connect();
        let wide = add_spoke(&client, 3, family);
        for end in [&client, &server] {
            end.namespace.run("ip link set veth0 mtu 1280");
        }
        client.transfer(&server, V4, 1 << 20);
        assert!(sends_batches(&client, &wide));
        assert_eq!(client.drops("send_failed"), 0);
        assert_eq!(log_lines(&client, "refuses UDP GSO"), 1);
    }
}

#[test]
fn a_refused_batch_is_sent_again_singly() {
    for errno in [Errno::EIO, Errno::EINVAL, Errno::EMSGSIZE] {
        let Tunnel { client, server } = Tunnel::new(Launch::ours().env("WG_THREADS", "1"), Go);
        let [near, far] = [&client, &server].map(|end| end.namespace.udp((end.inner(V4), 0)));
        setsockopt(&near, sockopt::UdpGsoSegment, &1000).unwrap();
        let batch: Vec<u8> = (0..20).flat_map(|number| [number; 1000]).collect();

        // The connected socket is tried first, and then a wildcard one.
        let tracer = Tracer::fail(&client, "sendmmsg", errno, 2);
        near.send_to(&batch, far.local_addr().unwrap()).unwrap();
        for expected in batch.chunks(1000) {
            let mut buffer = [0; 2000];
            let len = far.recv(&mut buffer).unwrap();
            assert_eq!(&buffer[..len], expected);
        }
        assert!(tracer.detach().contains("INJECTED"));
        assert!(!sends_batches(&client, &server));
        assert_eq!(log_lines(&client, "refuses UDP GSO"), 1);
    }
}

#[test]
fn a_refused_merged_write_is_made_again_singly_and_merging_stops() {
    let one_worker = Launch::ours().env("WG_THREADS", "1");
    let Tunnel { client, server } = Tunnel::new(Ours, one_worker);
    let (mut sender, mut receiver) = open_stream(&client, &server);
    assert_eq!(server.stat("tun_merge"), "true");

    let (sent, mut received) = ([7; 5000], [0; 5000]);
    let tracer = Tracer::fail(&server, "writev", Errno::EINVAL, 1);
    sender.write_all(&sent).unwrap();
    receiver.read_exact(&mut received).unwrap();
    assert!(received == sent && tracer.detach().contains("INJECTED"));
    assert_eq!(server.stat("tun_merge"), "false");
    assert_eq!(server.drops("tun_write_failed"), 0);
    client.transfer(&server, V4, 1 << 18);
    assert_eq!(log_lines(&server, "refuses merged packets"), 1);
}

#[test]
fn a_kernel_that_knows_no_offload_is_noticed_without_a_switch() {
    let calls: [Call; 2] = [
        (libc::SYS_ioctl, &[(1, libc::TUNSETOFFLOAD as _)]),
        (libc::SYS_setsockopt, &[(1, libc::SOL_UDP as u64)]),
    ];
    let tunnel = refusing(&calls, Errno::EINVAL, || Tunnel::new(Ours, Ours));
    for offload in ["tun_offload", "tun_merge", "udp_gso", "udp_gro"] {
        assert_eq!(tunnel.client.stat(offload), "false");
    }
    tunnel.transfer_every_way(1 << 18);
}

#[test]
fn tcp_in_vxlan_in_the_tunnel_loses_nothing() {
    let Tunnel { client, server } = Tunnel::new(Ours, Ours);
    for (end, other, host) in [(&client, &server, 1), (&server, &client, 2)] {
        end.namespace.run(&format!(
            "ip link add overlay type vxlan id 1 dstport 4789 remote {} dev {}
             ip address add 10.1.0.{host}/24 dev overlay
             ip link set overlay up",
            other.inner(V4),
            end.name
        ));
    }
    // Less than the link's queue holds, so that nothing may be lost to a full one.
    transfer(
        &client.namespace,
        &server.namespace,
        ip("10.1.0.2"),
        1 << 19,
    );
    let errors = server
        .namespace
        .run("nstat -asz UdpInErrors TcpInErrs TcpExtTCPOFOQueue | awk 'NR > 1 { print $2 }'");
    assert_eq!(errors, "0\n0\n0");
    assert_eq!(server.drops("tun_write_failed"), 0);
}

#[test]
fn merged_tcp_is_forwarded_intact_whatever_the_next_link_offloads() {
    for merge in [true, false] {
        let launch = Launch::ours().env("WG_TUN_MERGE", &merge.to_string());
        let Tunnel { client, server } = Tunnel::new(Ours, launch);
        let lan = Namespace::new();
        let [gateway, link] = Link::join(&server.namespace, &lan, 1);
        forward(&server.namespace);
        route_by_default(&lan, &gateway);
        let (name, peer) = (&client.name, server.keys.public);
        client.set(&format!("peer {peer} allowed-ips 0.0.0.0/0,::/0"));
        client.namespace.run(&format!(
            "ip -4 route add default dev {name}; ip -6 route add default dev {name}"
        ));
        for offloads in ["on", "off"] {
            server
                .namespace
                .run(&format!("ethtool -K veth1 tx {offloads} tso {offloads}"));
            for family in Family::BOTH {
                transfer(&client.namespace, &lan, link.address(family), 1 << 19);
            }
        }
        let counts = link_counts(&server);
        assert_eq!(
            counts.received_bytes > counts.received_packets * 1420,
            merge
        );
    }
}
