//! The C and assembly that `build.rs` has compiled for this target, if any.
//!
//! A value of [`Vector`] or [`Adx`] shows that the code exists and that the CPU can run it.

#[cfg(native_aarch64)]
mod aarch64;
#[cfg(any(native_x86_64, native_aarch64))]
mod hacl;
#[cfg(not(native_x86_64))]
mod no_adx;
#[cfg(not(any(native_x86_64, native_aarch64)))]
mod no_vector;
#[cfg(native_x86_64)]
mod x86_64;

#[cfg(native_aarch64)]
pub(super) use aarch64::Vector;
#[cfg(not(native_x86_64))]
pub(super) use no_adx::Adx;
#[cfg(not(any(native_x86_64, native_aarch64)))]
pub(super) use no_vector::Vector;
#[cfg(native_x86_64)]
pub(super) use x86_64::{Adx, Vector};
