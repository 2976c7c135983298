//! A log that stalls, and a syslog that restarts.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};

use netns_tests::Family::V4;
use netns_tests::Implementation::{Go, Ours};
use netns_tests::{Launch, Namespace, PATIENCE, Signal, Tunnel, unique_name, wait_until};
use nix::libc::O_NONBLOCK;

use crate::common::OK;

#[test]
fn a_stalled_log_costs_lines_but_no_packet_request_or_signal() {
    for redirection in ["exec \"$@\" 2>\"$0\"", "WG_LOG_FILE=$0 exec \"$@\""] {
        let directory = tempfile::tempdir().unwrap();
        let path = format!("{}/log", directory.path().display());
        Namespace::new().run(&format!("mkfifo {path}"));
        let mut options = File::options();
        options.read(true).write(true).custom_flags(O_NONBLOCK);
        let mut pipe = options.open(&path).unwrap();
        let launch = Launch::ours().under(&["sh", "-c", redirection, &path]);
        let launch = launch.env("WG_LOG_LEVEL", "debug");
        let Tunnel { mut client, server } = Tunnel::builder(launch, Go).configure();
        let stall = |mut pipe: &File| while pipe.write(b"\n").is_ok() {};
        stall(&pipe);

        // The handshake, the move and each refusal are all logged.
        client.transfer(&server, V4, 1 << 18);
        server.set("listen-port 4000");
        server.reach(&client);
        for _ in 0..250 {
            assert_ne!(client.request("set=1\nwrong"), OK);
        }
        assert_eq!(client.request("health=1"), OK);

        let mut log = Vec::new();
        wait_until("the lines that waited", || {
            pipe.read_to_end(&mut log).unwrap_err();
            String::from_utf8_lossy(&log).contains("roamed")
        });
        stall(&pipe);
        client.process.signal(Signal::SIGTERM);
        assert_eq!(client.process.wait().code(), Some(0));
    }
}

#[test]
fn a_syslog_that_starts_late_or_restarts_is_found_from_inside_the_sandbox() {
    let (host, name) = (Namespace::new(), unique_name());
    let directory = tempfile::tempdir().unwrap();
    let (top, program) = (directory.path().display(), Ours.program());
    host.run(&format!(
        "cd {top}; mkdir syslog dev; cp -a /dev/null /dev/urandom /dev/net dev
         unshare --mount sh -ec \"mount -t tmpfs none /dev; cp -a dev/* /dev
             ln -s {top}/syslog/socket /dev/log; '{}' {name}\"",
        program.display()
    ));
    let mut control = UnixStream::connect(format!("/var/run/wireguard/{name}.sock")).unwrap();
    let path = directory.path().join("syslog/socket");
    for _ in 0..2 {
        let syslog = UnixDatagram::bind(&path).unwrap();
        syslog.set_read_timeout(Some(PATIENCE)).unwrap();
        control.write_all(b"set=1\nwrong\n\n").unwrap();
        let mut line = [0; 256];
        syslog.recv(&mut line).unwrap();
        assert!(String::from_utf8_lossy(&line).contains("refused line 2"));
        fs::remove_file(&path).unwrap();
    }
    fs::remove_file(format!("/var/run/wireguard/{name}.sock")).unwrap();
}
