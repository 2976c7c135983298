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
