//! Fourteen textbook protocols, each a module that owlc generates from `models/`.
//!
//! They exercise the compiler. None has a standard wire format or is meant for use.

#![forbid(unsafe_code)]

include!(concat!(env!("OUT_DIR"), "/owl.rs"));
