//! One use of each kind of thing that `clippy.toml` bans from this crate.
//!
//! Only clippy compiles this file. An expectation that is not met is a warning, so
//! `make lint` fails if the lists ever stop applying.

#![expect(dead_code, reason = "nothing may call these")]

#[expect(clippy::disallowed_types)]
fn opens_a_file(_: std::fs::File) {}

#[expect(clippy::disallowed_types)]
fn uses_a_socket(_: std::net::UdpSocket) {}

#[expect(clippy::disallowed_types)]
fn reads_a_clock(_: std::time::Instant) {}

#[expect(clippy::disallowed_types)]
fn waits(_: parking_lot::Condvar) {}

#[expect(clippy::disallowed_methods)]
fn starts_a_thread() {
    std::thread::spawn(|| ());
}

#[expect(clippy::disallowed_macros)]
fn logs() {
    eprintln!("a line");
}
