//! Has the linker send the cipher's calls to the stand-ins of the `no-cipher` example.

fn main() {
    println!("cargo::rerun-if-changed=no-cipher/build.rs");
    for symbol in [
        "Hacl_Chacha20_Vec256_chacha20_encrypt_256",
        "owl_chacha20_encrypt_avx512",
        "jade_onetimeauth_poly1305_amd64_avx2",
    ] {
        println!("cargo::rustc-link-arg-examples=-Wl,--wrap={symbol}");
    }
}
