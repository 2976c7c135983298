//! The security proof of the model that the daemon is generated from, and the
//! evidence that it does not hold for a wrong reason.

mod broken;
mod model;
mod mutation;
mod scenarios;
mod theorems;
