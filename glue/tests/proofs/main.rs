//! Proofs about the arithmetic that Owl cannot express, made from the Rust that ships.
//!
//! `executor` reads the source files and runs their functions on unknown values. The other
//! modules state what must then hold, in SMT-LIB, and Z3 proves it for every value. Each also
//! plants faults in a copy of the source, for which Z3 must find a counterexample.

mod counters;
mod executor;
mod replay;
mod timestamps;
