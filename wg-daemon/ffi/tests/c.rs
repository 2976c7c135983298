//! Builds the programs in `tests/c` as a user would, and runs them under valgrind.
//!
//! Each test installs the library with `make install-lib` into a directory of its own, and
//! compiles there with the flags that pkg-config gives.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::path::PathBuf;
use std::process::{Command, Output};

use netns_tests::{PATIENCE, cache_directory};
use tempfile::TempDir;

const PACKAGE: &str = env!("CARGO_MANIFEST_DIR");
const VALGRIND: &str = "valgrind -q --error-exitcode=1 --leak-check=full --show-possibly-lost=no \
                        --errors-for-leak-kinds=definite,indirect";

const OUR_HEADER: &str = "$(pkg-config --cflags wgdaemon)";
const OUR_LIBRARY: &str = "$(pkg-config --libs wgdaemon)";
const OUR_ARCHIVE: &str =
    "$(pkg-config --static --libs wgdaemon | sed s/-lwgdaemon/-l:libwgdaemon.a/)";
const THEIR_HEADER: &str = r#"-I "$TOOLS/include""#;
const THEIR_LIBRARY: &str = r#"-L "$TOOLS/lib" -lboringtun"#;

struct Prefix(TempDir);

impl Prefix {
    fn new() -> Self {
        let prefix = Self(tempfile::tempdir().unwrap());
        prefix.run(r#"make -s -C "$PACKAGE/../.." install-lib LIB_BUILT="$BUILT" PREFIX="$PWD""#);
        prefix
    }

    fn command(&self, script: &str) -> Command {
        // Cargo builds the libraries into the directory of this program.
        let built = PathBuf::from(std::env::current_exe().unwrap().parent().unwrap());
        let (root, tools) = (self.0.path(), cache_directory().join("tools"));
        let libraries = std::env::join_paths([root.join("lib"), tools.join("lib")]).unwrap();
        let mut command = Command::new("bash");
        command.args(["-ec", script]).current_dir(root);
        command
            .env("PACKAGE", PACKAGE)
            .env("BUILT", built)
            .env("TOOLS", tools);
        command.env("PKG_CONFIG_PATH", root.join("lib/pkgconfig"));
        command.env("LD_LIBRARY_PATH", libraries);
        command
    }

    #[track_caller]
    fn run(&self, script: &str) -> String {
        let Output {
            status,
            stdout,
            stderr,
        } = self.command(script).output().unwrap();
        assert!(
            status.success(),
            "{script}: {}",
            String::from_utf8_lossy(&stderr)
        );
        String::from_utf8(stdout).unwrap()
    }

    #[track_caller]
    fn compile(&self, source: &str, header: &str, library: &str, program: &str) {
        let flags = "-g -Wall -Wextra -Werror -pthread";
        self.run(&format!(
            r#"cc {flags} {header} "$PACKAGE/tests/c/{source}" -o {program} {library}"#
        ));
    }

    /// Valgrind runs one thread at a time, so the program also runs without it.
    #[track_caller]
    fn check(&self, source: &str, library: &str) {
        self.compile(source, OUR_HEADER, library, "program");
        self.run(&format!("./program; {VALGRIND} ./program"));
    }
}

#[test]
fn a_program_for_boringtun_behaves_the_same_when_relinked_or_recompiled() {
    let prefix = Prefix::new();
    prefix.compile("transcript.c", THEIR_HEADER, THEIR_LIBRARY, "theirs");
    prefix.compile("transcript.c", THEIR_HEADER, OUR_LIBRARY, "relinked");
    prefix.compile("transcript.c", OUR_HEADER, OUR_LIBRARY, "recompiled");
    prefix.run(&format!(
        "./theirs > expected; ./relinked > first; {VALGRIND} ./recompiled > second
         diff expected first >&2; diff expected second >&2"
    ));
    let transcript = prefix.run("cat expected");
    assert!(
        transcript.contains("full packet: op 4, size 1420, ends in 3\n"),
        "{transcript}"
    );
}

#[test]
fn the_two_libraries_talk_to_each_other_in_both_roles() {
    let prefix = Prefix::new();
    prefix.compile("talk.c", THEIR_HEADER, THEIR_LIBRARY, "theirs");
    prefix.compile("talk.c", OUR_HEADER, OUR_LIBRARY, "ours");
    for scripts in [
        [format!("{VALGRIND} ./ours alice"), "./theirs bob".into()],
        ["./theirs alice".into(), format!("{VALGRIND} ./ours bob")],
    ] {
        let sockets = <[_; 2]>::from(UnixDatagram::pair().unwrap());
        let ends = scripts.iter().zip(sockets).map(|(script, socket)| {
            // If one end fails, the other must not wait for ever. Valgrind is slow to start.
            socket.set_read_timeout(Some(4 * PATIENCE)).unwrap();
            prefix
                .command(script)
                .stdin(OwnedFd::from(socket))
                .spawn()
                .unwrap()
        });
        let ends: Vec<_> = ends.collect();
        let statuses: Vec<_> = ends
            .into_iter()
            .map(|mut end| end.wait().unwrap())
            .collect();
        assert!(
            statuses.iter().all(|status| status.success()),
            "{scripts:?}: {statuses:?}"
        );
    }
}

#[test]
fn a_tunnel_refuses_bad_arguments_and_serves_several_threads() {
    Prefix::new().check("tunnel_misuse.c", OUR_LIBRARY);
}

#[test]
fn a_statically_linked_device_serves_many_peers_and_refuses_bad_arguments() {
    let prefix = Prefix::new();
    prefix.check("device.c", OUR_ARCHIVE);
    assert!(!prefix.run("ldd program").contains("wgdaemon"));
}

/// Valgrind would replace the counting allocator, so this runs without it.
#[test]
fn packets_of_a_session_allocate_nothing() {
    let prefix = Prefix::new();
    prefix.compile("allocations.c", OUR_HEADER, OUR_LIBRARY, "program");
    prefix.run("./program");
}

#[test]
fn the_shared_library_exports_exactly_what_its_headers_declare() {
    let prefix = Prefix::new();
    let exported = prefix.run("nm -D --defined-only -j lib/libwgdaemon.so | sort");
    let declared = r"grep -hv '^ *//' include/wgdaemon/*.h | grep -oP '\w+(?=\((?!\*))' | sort";
    assert_eq!(exported, prefix.run(declared));
    prefix.run("cat include/wgdaemon/*.h | grep -v '#pragma once' | c++ -Wall -Werror -fsyntax-only -xc++ -");
}
