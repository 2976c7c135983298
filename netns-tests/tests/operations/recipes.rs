//! Runs the blocks of docs/recipes.md as they are written.

use std::collections::VecDeque;
use std::net::IpAddr;

use netns_tests::{Link, Namespace};

use crate::setup::decode_qr;
use crate::site::Site;

const PAGE: &str = include_str!("../../../docs/recipes.md");
/// A host outside both networks, which each site reaches by its default route.
const INTERNET: [u8; 4] = [198, 19, 0, 1];
const AT_HOME: [u8; 4] = [192, 168, 1, 10];
const AWAY: [u8; 4] = [192, 168, 2, 10];

/// The blocks of one section that have not run yet. A test must run them all.
struct Recipe(VecDeque<&'static str>);

impl Recipe {
    fn of(heading: &str) -> Self {
        let mut sections = PAGE.split("\n## ");
        let section = sections.find(|it| it.lines().next() == Some(heading));
        let blocks = section.unwrap().split("```sh\n").skip(1);
        Self(blocks.map(|it| it.split_once("```").unwrap().0).collect())
    }

    /// Runs the next block, which must be for `role`. Gives what it wrote to standard error.
    #[track_caller]
    fn step(&mut self, role: &str, site: &Site) -> String {
        let block = self.0.pop_front().unwrap();
        assert_eq!(block.lines().next(), Some(&*format!("# On the {role}")));
        site.run(&format!(
            "mount --bind hosts /etc/hosts; (\n{block}) 2>said & wait $! || {{ cat said; exit 1; }}"
        ));
        site.read("said")
    }
}

impl Drop for Recipe {
    fn drop(&mut self) {
        assert!(
            std::thread::panicking() || self.0.is_empty(),
            "not run: {:?}",
            self.0
        );
    }
}

/// Two sites, each the router of a network with one more host. The first is vpn.example.org.
struct World {
    home: Site,
    away: Site,
    at_home: Namespace,
    at_away: Namespace,
}

impl World {
    fn new() -> Self {
        let (home, away) = (Site::new(), Site::new());
        Link::join(&home.namespace, &away.namespace, 1);
        let [at_home, at_away] = [(&home, 1), (&away, 2)].map(|(site, network)| {
            site.write("hosts", "198.18.1.1 vpn.example.org\n", 0o644);
            site.write("nsswitch.conf", "hosts: files\n", 0o644);
            site.namespace.sysctl("net/ipv4/ip_forward", "0");
            let host = Namespace::new();
            Link::join(&site.namespace, &host, 2);
            site.run(&format!("ip address add 192.168.{network}.1/24 dev veth2"));
            host.run(&format!(
                "ip address flush dev veth2; ip address add 192.168.{network}.10/24 dev veth2
                 ip route add default via 192.168.{network}.1"
            ));
            host
        });
        Self {
            home,
            away,
            at_home,
            at_away,
        }
    }

    /// The server of the first recipe, on which others build.
    fn with_home_server() -> Self {
        let (world, mut recipe) = (Self::new(), Recipe::of("Home server"));
        recipe.step("server", &world.home);
        recipe.0.clear();
        world
    }

    fn carry(&self, file: &str) {
        self.away.write(file, self.home.read(file), 0o600);
    }

    /// Whether `to` answers the far site.
    fn answers(&self, to: impl Into<IpAddr>) -> bool {
        let ping = format!("ping -c 1 -W 0.5 {}", to.into());
        self.away.namespace.try_run(&ping).is_ok()
    }

    /// Makes the far site's own way to the internet lead nowhere, so that only the tunnel does.
    fn silence_the_plain_route(&self) {
        let gateway = &self.away.server.namespace;
        gateway.run("ip address delete 198.19.0.1/32 dev lo");
        assert!(!self.answers(INTERNET));
    }
}

#[test]
fn home_server() {
    let (world, mut recipe) = (World::new(), Recipe::of("Home server"));
    // With no way back but the server's NAT, as when it is not the router.
    world.at_home.run("ip route delete default");
    assert!(!world.answers(AT_HOME));
    recipe.step("server", &world.home);
    world.carry("home.conf");
    recipe.step("laptop", &world.away);
    assert!(!world.away.run("ip route get 198.19.0.1").contains("home"));
}

#[test]
fn phone() {
    let (world, mut recipe) = (World::with_home_server(), Recipe::of("Phone"));
    world.silence_the_plain_route();
    let file = decode_qr(&recipe.step("server", &world.home));
    world.away.write("wireguard/phone.conf", file, 0o600);
    world
        .away
        .run("mount --bind hosts /etc/hosts; wg-daemon up phone");
    world.away.namespace.reach(INTERNET.into());
    recipe.step("server", &world.home);
    assert!(!world.answers(INTERNET));
}

#[test]
fn site_to_site() {
    let (world, mut recipe) = (World::new(), Recipe::of("Site to site"));
    recipe.step("office gateway", &world.home);
    world.carry("office.conf");
    recipe.step("branch gateway", &world.away);
    world.at_home.reach(AWAY.into());
    let (sender, receiver) = (
        world.at_away.udp((AWAY, 0)),
        world.at_home.udp((AT_HOME, 9)),
    );
    sender
        .send_to(b"hello", receiver.local_addr().unwrap())
        .unwrap();
    let (_, source) = receiver.recv_from(&mut [0; 8]).unwrap();
    assert_eq!(source.ip(), IpAddr::from(AWAY));
}

#[test]
fn kill_switch() {
    let (world, mut recipe) = (World::with_home_server(), Recipe::of("Kill switch"));
    let laptop = &world.away;
    recipe.step("server", &world.home);
    world.carry("travel.conf");
    recipe.step("laptop", laptop);
    for reachable in [INTERNET, AT_HOME, AWAY] {
        laptop.namespace.reach(reachable.into());
    }
    recipe.step("laptop", laptop);
    laptop.expect_processes(0);
    assert!(!world.answers(INTERNET));
    laptop.namespace.reach(AWAY.into());
    recipe.step("laptop", laptop);
    laptop.namespace.reach(INTERNET.into());
}
