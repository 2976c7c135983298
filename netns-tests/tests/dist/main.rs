//! What `make dist` builds. These tests are ignored unless `make test-dist` runs them, because
//! the builds take minutes.

mod files;
mod image;
mod kernels;

use std::path::PathBuf;

use netns_tests::{Architecture, Namespace};
use tempfile::TempDir;

const BOTH: [Architecture; 2] = [Architecture::Amd64, Architecture::Arm64];
const HOST: Architecture = match cfg!(target_arch = "aarch64") {
    true => Architecture::Arm64,
    false => Architecture::Amd64,
};

fn directory(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable);
    path.expect("use `make test-dist`").into()
}

/// A shell's pattern for one of the built files.
fn built(architecture: Architecture, extension: &str) -> String {
    let (dist, name) = (directory("WG_DIST"), architecture.name());
    format!("{}/wg-daemon*{name}.{extension}", dist.display())
}

/// A directory with the files of the archive in `static/`, and those of the .deb in `deb/`.
fn unpack(host: &Namespace, architecture: Architecture) -> TempDir {
    let directory = TempDir::new().unwrap();
    let [archive, deb] = ["tar.gz", "deb"].map(|extension| built(architecture, extension));
    host.run(&format!(
        "cd {}; mkdir static; tar -xf {archive} -C static --strip-components 1; dpkg-deb -x {deb} deb",
        directory.path().display()
    ));
    directory
}
