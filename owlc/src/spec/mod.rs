//! The specification of a program: an interaction tree for each routine.
//!
//! `owlc verify` holds generated Rust to these trees, so this module is trusted
//! and stays plain: one traversal, no optimisation.

mod compile;
mod fresh;
mod print;
mod states;
mod tree;

pub(crate) use compile::compile;
pub(crate) use fresh::{Zero, zeros};
pub(crate) use print::{literal, print};
pub(crate) use states::{filled_by_caller, hands_out, named_within, states};
pub(crate) use tree::*;
