//! Gives the shared library the name that programs record when they link to it.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libwgdaemon.so.0");
}
