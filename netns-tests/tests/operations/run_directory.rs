use crate::site::{SPLIT_TUNNEL, Site};

#[test]
fn wg_run_dir_moves_every_run_time_file() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    let moved = |script: &str| {
        site.run(&format!(
            "mount -o remount,bind,ro /run; export WG_RUN_DIR=$PWD/new/place; {script}"
        ))
    };
    moved("wg-daemon up wg0; wg-daemon reload wg0");
    site.reach_server();
    assert_eq!(moved("ls -A $WG_RUN_DIR"), "wg0.sock\nwg0.state");
    assert!(moved("wg-daemon status").contains("server"));
    assert_eq!(moved("wg-daemon down wg0; ls -A $WG_RUN_DIR"), "");
    assert!(!site.run("ip link").contains("wg0"));
}

#[test]
fn an_empty_wg_run_dir_is_the_usual_one_and_a_relative_one_is_refused() {
    let site = Site::up("", SPLIT_TUNNEL);
    assert!(site.run("WG_RUN_DIR= wg-daemon status").contains("server"));
    let refusal = site.run("WG_RUN_DIR=here wg-daemon down wg0 2>&1 || echo status $?");
    assert!(refusal.contains("must be an absolute path") && refusal.ends_with("status 1"));
    site.run("wg-daemon down wg0");
}

#[test]
fn a_bad_wg_run_dir_is_named_with_its_cure() {
    let site = Site::new();
    site.configure("", SPLIT_TUNNEL);
    site.write("file", "", 0o644);
    let before = site.surroundings();
    let (writable, shorter) = ("a writable directory", "a shorter path");
    let long = format!("$PWD/{}", "x".repeat(100));
    let all = ["up wg0", "down wg0", "reload wg0", "status wg0", "wg0"];
    for (directory, commands, cure) in [
        ("$PWD/file", &all[..], writable),
        ("$PWD/file/below", &["up wg0", "status"], writable),
        ("/proc/nope", &["up wg0", "wg0"], writable),
        (&long, &all, shorter),
    ] {
        for command in commands {
            let command = format!("WG_RUN_DIR={directory} wg-daemon {command}");
            let said = site.refuse(&command, &format!("; set WG_RUN_DIR to {cure}"));
            assert!(!said.contains("as root"), "{said}");
        }
    }
    assert_eq!(site.surroundings(), before);
}
