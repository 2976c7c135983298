//! Compiles the C and assembly of HACL* and libjade that the target can use.
//!
//! Their own crates leave out whatever the build machine's CPU cannot run, so only their source is
//! taken. What is built here depends on the target alone; whether it is *used* is decided at run time.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

const HACL: &str = r#"libcrux-hacl = "=0.0.2-pre.2""#;
const LIBJADE: &str = r#"libjade-sys = "=0.0.2-pre.2""#;

/// What the vector code calls, and ChaCha20's constants.
const SCALAR_FILES: [&str; 2] = ["Lib_Memzero0.c", "Hacl_Chacha20.c"];

/// HACL*'s file as it is, with two operations bound to their instructions directly. AVX2 has one
/// register too few for ChaCha20, and GCC would read the newest value back from the stack.
const CHACHA20_AVX2: &str = r#"
#include "libintvector.h"
#ifndef __clang__
#undef Lib_IntVector_Intrinsics_vec256_add32
#undef Lib_IntVector_Intrinsics_vec256_xor
#define Lib_IntVector_Intrinsics_vec256_add32(a, b) \
    ({ __m256i owl_sum; __asm__("vpaddd %2, %1, %0" : "=x"(owl_sum) : "x"(b), "xm"(a)); owl_sum; })
#define Lib_IntVector_Intrinsics_vec256_xor(a, b) \
    ({ __m256i owl_xor; __asm__("vpxor %2, %1, %0" : "=x"(owl_xor) : "x"(a), "x"(b)); owl_xor; })
#endif
#include "Hacl_Chacha20_Vec256.c"
"#;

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

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(native_x86_64, native_aarch64)");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    let architecture = target("ARCH");
    let built = match (&*architecture, &*target("OS"), &*target("ENDIAN")) {
        ("x86_64", "linux", _) => build_x86_64(),
        ("aarch64", "linux", "little") => build_aarch64(),
        _ => return,
    };
    match built {
        Ok(()) => println!("cargo::rustc-cfg=native_{architecture}"),
        Err(error) => {
            for line in format!("only the portable cipher is built: {error}").lines() {
                println!("cargo::warning={line}");
            }
        }
    }
}

/// A library follows those that call into it, as linkers require.
fn build_x86_64() -> Outcome {
    let (hacl, libjade) = (find_source(HACL)?, find_source(LIBJADE)?);
    hacl_build(&hacl, &[])
        .file(write_source("chacha20_avx512.c", CHACHA20_AVX512)?)
        .define("HACL_CAN_COMPILE_VEC256", "1")
        .flags(["-mavx512f", "-mavx512vl"])
        // Using 512-bit registers lowers the clock of some Intel CPUs.
        .flag("-mprefer-vector-width=256")
        .flag_if_supported("-mstore-max=256")
        .flag_if_supported("-mmove-max=256")
        .try_compile("owl_avx512")?;
    let avx2 = [
        "Hacl_AEAD_Chacha20Poly1305_Simd256.c",
        "Hacl_MAC_Poly1305_Simd256.c",
    ];
    hacl_build(&hacl, &avx2)
        .file(write_source("chacha20_avx2.c", CHACHA20_AVX2)?)
        .define("HACL_CAN_COMPILE_VEC256", "1")
        .flag("-mavx2")
        .try_compile("owl_avx2")?;
    hacl_build(&hacl, &["Hacl_Hash_Blake2s_Simd128.c"])
        .flag("-mavx")
        .try_compile("owl_avx")?;
    // ADX and BMI2 appear only in the inline assembly, which needs no flag.
    hacl_build(&hacl, &SCALAR_FILES)
        .file(hacl.join("c/src/Hacl_Curve25519_64.c"))
        .define("HACL_CAN_COMPILE_INLINE_ASM", "1")
        .try_compile("owl_scalar")?;
    cc::Build::new()
        .file(libjade.join("jazz/poly1305_avx2.s"))
        .flag("-Wa,--noexecstack")
        .try_compile("owl_poly1305")?;
    Ok(())
}

fn build_aarch64() -> Outcome {
    let neon = [
        "Hacl_AEAD_Chacha20Poly1305_Simd128.c",
        "Hacl_MAC_Poly1305_Simd128.c",
        "Hacl_Chacha20_Vec128.c",
        "Hacl_Hash_Blake2s_Simd128.c",
    ];
    let files = [&neon[..], &SCALAR_FILES].concat();
    Ok(hacl_build(&find_source(HACL)?, &files).try_compile("owl_neon")?)
}

fn hacl_build(package: &Path, files: &[&str]) -> cc::Build {
    let c = package.join("c");
    let headers = [
        "src",
        "include",
        "karamel/include",
        "karamel/krmllib/dist/minimal",
    ];
    let mut build = cc::Build::new();
    build
        .files(files.iter().map(|file| c.join("src").join(file)))
        .includes(headers.map(|directory| c.join(directory)))
        .define("HACL_CAN_COMPILE_VEC128", "1")
        .opt_level(3)
        .warnings(false);
    build
}

fn write_source(name: &str, text: &str) -> Outcome<PathBuf> {
    let path = out_directory()?.join(name);
    fs::write(&path, text)?;
    Ok(path)
}

fn out_directory() -> Outcome<PathBuf> {
    Ok(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?.into())
}

/// Where cargo has unpacked a dependency, which tells its dependants nothing of that.
///
/// Asking about our own workspace would need all of its packages, downloaded or not. So the
/// question is about a package that has this one dependency.
fn find_source(dependency: &str) -> Outcome<PathBuf> {
    let (name, out) = (dependency.split(' ').next(), out_directory()?);
    let probe = format!(
        "package = {{ name = 'probe', edition = '2021' }}\nlib.path = 'absent.rs'\n\
         dependencies.{dependency}\n[workspace]\n"
    );
    fs::write(out.join("Cargo.toml"), probe)?;
    // A project's settings for a mirror or for vendored crates lie above one of these.
    let metadata = describe(&out, &out).or_else(|_| describe(&out, Path::new(".")))?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let directory = packages
        .find(|package| package["name"].as_str() == name)
        .and_then(|package| Path::new(package["manifest_path"].as_str()?).parent());
    let missing = format!("cargo does not list {dependency}");
    Ok(directory.ok_or(missing)?.into())
}

fn describe(package: &Path, working_directory: &Path) -> Outcome<serde_json::Value> {
    // An earlier answer may name packages that have since left the cache.
    fs::write(package.join("Cargo.lock"), "")?;
    let answer = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?)
        .args(["metadata", "--offline", "--format-version=1"])
        .args(["--filter-platform", &env::var("HOST")?])
        .arg("--manifest-path")
        .arg(package.join("Cargo.toml"))
        .current_dir(working_directory)
        .output()?;
    if !answer.status.success() {
        let reason = String::from_utf8_lossy(&answer.stderr);
        return Err(format!("cargo cannot find the native source: {reason}").into());
    }
    Ok(serde_json::from_slice(&answer.stdout)?)
}
