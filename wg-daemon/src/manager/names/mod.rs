//! Peers' endpoints: looking names up, and choosing where each peer is sought.

mod bypass;
mod endpoints;
mod resolver;

pub use bypass::Bypass;
pub use endpoints::{Endpoints, LastSeen};
pub use resolver::{Name, Resolver};
