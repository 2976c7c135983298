//! The image under podman, by the manual's recipe.

use std::fs;
use std::io::{Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};

use netns_tests::{End, KeyPair, Launch, Link, Namespace, PATIENCE, Process, wait_for, wait_until};
use tempfile::TempDir;

use crate::{BOTH, HOST, built};

const RECIPES: &str = include_str!("../../../docs/recipes.md");
/// The test may itself be in a container, without control groups, a journal or the right to raise limits.
/// A container gets no copy of the host's /etc/hosts, which stands in for public DNS here.
const SETTINGS: &str = "[containers]\ncgroups = 'disabled'\ndefault_ulimits = []\nlog_driver = 'k8s-file'\n\
                        base_hosts_file = 'none'\n\
                        [engine]\nruntime = 'crun'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\n";
/// Behind the server, and so reached only through the tunnel.
const FAR_HOST: &str = "192.0.2.1";

/// A host with podman and no images. Its mounts, its containers and their files end with it.
struct Engine {
    namespace: Namespace,
    init: String,
    _holder: Process,
    directory: TempDir,
}

impl Engine {
    fn start(namespace: &Namespace) -> Self {
        let directory = TempDir::new().unwrap();
        let path = directory.path().display();
        let storage = format!(
            "[storage]\ndriver = 'vfs'\nrunroot = '/run/storage'\ngraphroot = '{path}/storage'\n"
        );
        fs::write(directory.path().join("storage.conf"), storage).unwrap();
        fs::write(directory.path().join("containers.conf"), SETTINGS).unwrap();
        // crun refuses a host that shows both versions of control groups.
        let holder = namespace.spawn(&format!(
            "unshare --mount --pid --ipc --cgroup --mount-proc --kill-child bash -ec \
             'for place in /run /var/lib /dev/shm; do mount -t tmpfs none $place; done
              mount -t cgroup2 none /sys/fs/cgroup
              touch {path}/ready; sleep 600 & wait'"
        ));
        wait_until("the mounts", || directory.path().join("ready").exists());
        Self {
            namespace: namespace.clone(),
            init: namespace.run(&format!("pgrep --parent {}", holder.pid())),
            _holder: holder,
            directory,
        }
    }

    fn try_run(&self, script: &str) -> Result<String, String> {
        let (init, path) = (&self.init, self.directory.path().display());
        let script = script.replace('\'', r"'\''");
        self.namespace.try_run(&format!(
            "export CONTAINERS_CONF={path}/containers.conf CONTAINERS_STORAGE_CONF={path}/storage.conf
             nsenter --target {init} --mount --pid --ipc --cgroup bash -e -o pipefail -c 'cd {path}; {script}'"
        ))
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        match self.try_run(script) {
            Ok(output) => output,
            Err(output) => {
                let log = self.try_run("podman logs --latest 2>&1");
                panic!("`{script}` failed:\n{output}\n{log:?}")
            }
        }
    }
}

/// The commands of the recipe, block by block.
fn recipe() -> Vec<&'static str> {
    let (_, section) = RECIPES.split_once("\n## A container\n").unwrap();
    let blocks = section.split("\n## ").next().unwrap().split("```sh\n");
    let blocks = blocks.skip(1).map(|rest| rest.split_once("```").unwrap().0);
    blocks.collect()
}

#[test]
#[ignore = "run by `make test-dist`"]
fn the_recipe_runs_a_full_tunnel_with_net_admin_alone_and_a_proxy_with_nothing() {
    let (host, far) = (Namespace::new(), Namespace::new());
    let [_, link] = Link::join(&host, &far, 0);
    far.run(&format!("ip address add {FAR_HOST}/32 dev lo"));
    let (server, keys) = (
        End::start(&far, link, 1, Launch::ours()),
        KeyPair::generate(),
    );
    server.set(&format!("peer {} allowed-ips 10.8.0.2", keys.public));
    far.run(&format!("ip address add 10.8.0.1/24 dev {}", server.name));
    let engine = Engine::start(&host);
    engine.run(&format!(
        "cp {} .; umask 77; printf '%s\n' [Interface] PrivateKey={} Address=10.8.0.2/32 DNS=10.8.0.1 \
         [Peer] PublicKey={} AllowedIPs=0.0.0.0/0,::/0 Endpoint=vpn.example.org:51820 >wg0.conf
         echo 198.18.0.2 vpn.example.org >hosts; mount --bind hosts /etc/hosts",
        built(HOST, "oci.tar"),
        keys.private,
        server.keys.public
    ));
    let [load, tunnel, neighbour, proxy] = recipe()[..] else {
        panic!("the recipe has other blocks than this test runs");
    };
    engine.run(&load.replace("amd64", HOST.name()));

    let refuse = |from: &str, to: &str, cure: &str| {
        let mistaken = tunnel.replace(from, to).replace("--detach", "--rm");
        let refusal = engine
            .try_run(&mistaken.replace("podman run", "podman run --timeout 30"))
            .unwrap_err();
        assert!(refusal.contains(cure), "{refusal}");
    };
    // Queries must not go to the engine's name servers while the file names others.
    let dns = "--dns 10.8.0.1";
    for astray in ["--dns 198.18.0.2", "--dns 10.8.0.1 --dns 198.18.0.2"] {
        refuse(dns, astray, "with only --dns 10.8.0.1");
    }
    let sysctl = "--sysctl net.ipv4.conf.all.src_valid_mark=1";
    refuse(
        sysctl,
        &sysctl.replace("=1", "=0"),
        &format!("with {sysctl}"),
    );

    engine.run(&tunnel.replace("vpn.example.org:", "other.example.org:"));
    wait_until("the advice", || {
        let said = engine.try_run("podman exec vpn wg-daemon status wg0 --check 2>&1");
        said.is_err_and(|said| said.contains("--add-host vpn.example.org:ADDRESS"))
    });
    engine.run("podman rm --force vpn");

    engine.run(tunnel);
    engine.run(neighbour);
    assert_eq!(capabilities(&engine, "vpn"), "0000000000001000");
    assert!(
        engine
            .try_run("podman exec vpn sh -c '>/etc/file'")
            .is_err()
    );
    let listener = far.enter(|| TcpListener::bind((FAR_HOST, 80))).unwrap();
    listener.set_nonblocking(true).unwrap();
    let connect = format!("podman exec vpn bash -c '>/dev/tcp/{FAR_HOST}/80'");
    wait_until("a connection", || engine.try_run(&connect).is_ok());
    expect_connection(&listener);
    engine.run("podman stop vpn");
    assert_eq!(
        engine.run("podman inspect --format {{.State.ExitCode}} vpn"),
        "0"
    );

    // The proxy would ask the engine's name servers, and this host has none.
    engine.run("sed -i s/vpn.example.org/198.18.0.2/ wg0.conf");
    engine.run(&format!("umask 077; echo secret >password\n{proxy}"));
    wait_until("the proxy", || {
        socks_connect(&host).is_ok_and(|code| code == 0)
    });
    expect_connection(&listener);
    assert_eq!(capabilities(&engine, "proxy"), "0000000000000000");
    engine.run("podman exec proxy bash -c '[[ $UID = 1000 && ! -e /dev/net/tun ]]'");
}

/// The source address shows that it came through the tunnel.
fn expect_connection(listener: &TcpListener) {
    let (_, source) = wait_for("the connection", || listener.accept().ok());
    assert_eq!(source.ip(), IpAddr::from([10, 8, 0, 2]));
}

/// Asks the proxy for port 80 of the far host, and gives the code of its reply.
fn socks_connect(host: &Namespace) -> std::io::Result<u8> {
    let mut stream = host.enter(|| TcpStream::connect("127.0.0.1:1080"))?;
    stream.set_read_timeout(Some(PATIENCE))?;
    let far = FAR_HOST.parse::<std::net::Ipv4Addr>().unwrap().octets();
    let connect = [&[5, 1, 0, 1], &far[..], &[0, 80]].concat();
    let mut reply = [0; 2];
    for request in [b"\x05\x01\x02", &b"\x01\x02me\x06secret"[..], &connect] {
        stream.write_all(request)?;
        stream.read_exact(&mut reply)?;
    }
    Ok(reply[1])
}

/// The bounding set of a container's first process.
fn capabilities(engine: &Engine, container: &str) -> String {
    let line = engine.run(&format!(
        "podman exec {container} grep CapBnd /proc/1/status"
    ));
    line.rsplit('\t').next().unwrap().into()
}

#[test]
#[ignore = "run by `make test-dist`"]
fn each_image_holds_the_programs_of_its_architecture() {
    let engine = Engine::start(&Namespace::new());
    for (architecture, machine) in BOTH.into_iter().zip(["X86-64", "AArch64"]) {
        let shown = engine.run(&format!(
            "podman load --quiet --input {} >/dev/null
             podman image inspect --format {{{{.Architecture}}}} localhost/wg-daemon
             cd $(podman image mount localhost/wg-daemon)
             readelf --file-header usr/bin/{{wg-daemon,bash,busybox}} usr/sbin/nft | grep -c {machine}",
            built(architecture, "oci.tar")
        ));
        assert_eq!(shown, format!("{}\n4", architecture.name()));
    }
}
