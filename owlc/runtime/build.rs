//! Tells the crate which native code exists, and builds HACL*'s ChaCha20 for AVX-512.
//!
//! Whether any of it is *used* is decided again at run time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

/// HACL*'s file as it is, with its 32-bit rotation bound to the instruction of that name.
/// Its own header knows only AVX2, which takes up to three for it.
const CHACHA20_AVX512: &str = r#"
#include "libintvector.h"
#undef Lib_IntVector_Intrinsics_vec256_rotate_left32
#define Lib_IntVector_Intrinsics_vec256_rotate_left32 _mm256_rol_epi32
#define Hacl_Chacha20_Vec256_chacha20_encrypt_256 owl_chacha20_encrypt_avx512
#define Hacl_Chacha20_Vec256_chacha20_decrypt_256 owl_chacha20_decrypt_avx512
#include "Hacl_Chacha20_Vec256.c"
"#;

/// A package that depends on libcrux-hacl as this one does.
const PROBE_MANIFEST: &str = r#"
package = { name = "probe", edition = "2021" }
lib.path = "absent.rs"
dependencies.libcrux-hacl = "=0.0.2-pre.2"
[workspace]
"#;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(native_x86_64, native_avx512)");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("ARCH") != "x86_64" || target("OS") != "linux" {
        return;
    }
    // libcrux-hacl and libjade-sys leave out the code that the build host cannot
    // run, so naming it would fail to link there. This repeats their probe.
    if !(libcrux_platform::simd128_support()
        && libcrux_platform::simd256_support()
        && libcrux_platform::x25519_support())
    {
        return warn("this machine lacks AVX2, BMI2 or ADX: only the portable cipher is built");
    }
    println!("cargo::rustc-cfg=native_x86_64");
    match build_chacha20_avx512() {
        Ok(()) => println!("cargo::rustc-cfg=native_avx512"),
        Err(error) => warn(&format!("ChaCha20 is built for AVX2 only: {error}")),
    }
}

fn warn(message: &str) {
    for line in message.lines() {
        println!("cargo::warning={line}");
    }
}

fn build_chacha20_avx512() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let hacl = find_hacl(&out)?.join("c");
    let file = out.join("chacha20_avx512.c");
    fs::write(&file, CHACHA20_AVX512)?;
    let headers = ["include", "karamel/include", "karamel/krmllib/dist/minimal"];
    cc::Build::new()
        .file(file)
        .include(hacl.join("src"))
        .includes(headers.map(|directory| hacl.join(directory)))
        .define("HACL_CAN_COMPILE_VEC256", "1")
        .opt_level(3)
        .flags(["-mavx512f", "-mavx512vl"])
        // Using 512-bit registers lowers the clock of some Intel CPUs.
        .flag("-mprefer-vector-width=256")
        .flag_if_supported("-mstore-max=256")
        .flag_if_supported("-mmove-max=256")
        .try_compile("chacha20_avx512")?;
    Ok(())
}

/// Where cargo has unpacked libcrux-hacl, which tells its dependants nothing of that.
///
/// Asking about our own workspace would need all of its packages, downloaded or not.
fn find_hacl(out: &Path) -> Result<PathBuf, Box<dyn Error>> {
    let probe = out.join("Cargo.toml");
    fs::write(&probe, PROBE_MANIFEST)?;
    // An earlier answer may name packages that have since left the cache.
    fs::write(out.join("Cargo.lock"), "")?;
    let answer = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?)
        .args(["metadata", "--offline", "--format-version=1"])
        .args(["--filter-platform", &env::var("HOST")?])
        .arg("--manifest-path")
        .arg(probe)
        .output()?;
    if !answer.status.success() {
        let reason = String::from_utf8_lossy(&answer.stderr);
        return Err(format!("cargo cannot find libcrux-hacl: {reason}").into());
    }
    let metadata: serde_json::Value = serde_json::from_slice(&answer.stdout)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let directory = packages
        .find(|package| package["name"] == "libcrux-hacl")
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent());
    Ok(directory.ok_or("cargo does not list libcrux-hacl")?.into())
}
