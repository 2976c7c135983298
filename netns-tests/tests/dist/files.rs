//! The archives and the packages, as files.

use std::fs;

use netns_tests::Namespace;

use crate::{BOTH, HOST, built, directory, unpack};

#[test]
#[ignore = "run by `make test-dist`"]
fn the_static_programs_are_under_6_mb_and_hardened() {
    let host = Namespace::new();
    for architecture in BOTH {
        let files = unpack(&host, architecture);
        let program = files.path().join("static/wg-daemon");
        let size = fs::metadata(&program).unwrap().len();
        assert!(size < 6_000_000, "{architecture:?}: {size} bytes");
        let elf = host.run(&format!("readelf -W -h -l -d {}", program.display()));
        assert!(!elf.contains("INTERP") && !elf.contains("NEEDED"), "{elf}");
        assert!(
            elf.contains("Position-Independent") && elf.contains("GNU_RELRO"),
            "{elf}"
        );
        assert!(elf.contains("GNU_STACK") && !elf.contains("RWE"), "{elf}");
    }
    let dist = directory("WG_DIST");
    let sums = host.run(&format!(
        "cd {}; sha256sum --check SHA256SUMS",
        dist.display()
    ));
    assert_eq!(sums.lines().count(), 6);
}

#[test]
#[ignore = "run by `make test-dist`"]
fn the_manuals_steps_install_the_program_its_unit_and_its_page() {
    let page = include_str!("../../../docs/installing.md");
    let (_, section) = page.split_once("\n## The static program\n").unwrap();
    let steps = section
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh\n")
        .unwrap();
    let steps = steps.replace("sudo ", "").replace(" /", " ../root/");
    let directory = tempfile::TempDir::new().unwrap();
    let installed = Namespace::new().run(&format!(
        "cd {}; cp {} .; mkdir -p root/usr/bin root/etc/systemd/system
         {steps}
         find ../root -type f",
        directory.path().display(),
        built(netns_tests::Architecture::Arm64, "tar.gz")
    ));
    for file in [
        "bin/wg-daemon",
        "system/wg-daemon@.service",
        "man8/wg-daemon.8",
    ] {
        assert!(installed.contains(file), "{installed}");
    }
}

#[test]
#[ignore = "run by `make test-dist`"]
fn lintian_has_nothing_to_say_of_the_packages() {
    let host = Namespace::new();
    for deb in BOTH.map(|architecture| built(architecture, "deb")) {
        let lint = format!("lintian --allow-root --no-override --fail-on error,warning {deb}");
        assert_eq!(host.run(&lint), "");
    }
}

#[test]
#[ignore = "run by `make test-dist`"]
fn the_notices_name_every_crate_that_left_a_trace_in_the_program() {
    let host = Namespace::new();
    for architecture in BOTH {
        let files = unpack(&host, architecture);
        let run = |script| host.run(&format!("cd {}; {script}", files.path().display()));
        let packaged = run("zcat deb/usr/share/doc/wg-daemon/NOTICES.gz");
        let notices = run("cat static/NOTICES");
        let c_library = notices.strip_prefix(&packaged).unwrap();
        assert!(c_library.contains("GNU LESSER GENERAL PUBLIC LICENSE"));
        assert!(packaged.contains("HACL* Contributors"));
        // A message for a panic holds the path of its source.
        let traces =
            run(r"grep -aoP '(?<!/)cargo/registry/src/[^/]+/\K[^/]+' static/wg-daemon | sort -u");
        assert!(traces.lines().count() > 10, "{traces}");
        let headings = packaged.replace("======== ", "========").replace(" v", "-");
        for name in traces.lines() {
            assert!(headings.contains(&format!("========{name}: ")), "{name}");
        }
    }
}

#[test]
#[ignore = "run by `make test-dist`"]
fn the_static_program_looks_names_up_without_the_hosts_modules() {
    let host = Namespace::new();
    let files = unpack(&host, HOST);
    let shown = host.run(&format!(
        r#"cd {}; umask 77; export WG_RUN_DIR=$PWD/run
         echo 'hosts: mdns4_minimal [NOTFOUND=return] resolve files dns' >nsswitch.conf
         echo '127.0.0.9 peer.test' >hosts
         printf '[Interface]\nPrivateKey = %s\n[Peer]\nPublicKey = %s\nEndpoint = peer.test:1\n' \
             $(wg genkey) $(wg genkey | wg pubkey) >wg0.conf
         unshare --mount sh -ec 'mount --bind hosts /etc/hosts; mount --bind nsswitch.conf /etc/nsswitch.conf
             exec strace -D -f -o trace -e trace=openat static/wg-daemon up ./wg0.conf' >log 2>&1
         static/wg-daemon status wg0; static/wg-daemon down ./wg0.conf; cat trace"#,
        files.path().display()
    ));
    assert!(
        shown.contains("127.0.0.9:1") && shown.contains("/etc/hosts"),
        "{shown}"
    );
    assert!(!shown.contains("libnss"), "{shown}");
}
