//! The subset of Rust that the verifier models: reading a crate, and running its functions.

mod files;
mod filter;
mod items;
mod machine;
mod nesting;
mod run;
mod size;
pub(super) mod stack;
mod thread;
mod types;

pub(super) use files::read_crate;
pub(super) use items::{Crate, Declaration, Function, Getter, Kind};
pub(super) use machine::{Handle, Machine, Value};
pub(super) use thread::{Progress, Thread};
pub(super) use types::Ty;
