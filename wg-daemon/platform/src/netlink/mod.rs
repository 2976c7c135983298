//! The kernel's routing subsystem: links, addresses, routes and rules.
//!
//! Everything here needs a running tokio runtime. A refusal keeps its errno, and a dump
//! that failed or was interrupted is never passed off as complete. A message that does not
//! parse is skipped, since it can only describe something that another program made.

/// The first attribute of one kind in a message.
macro_rules! attribute {
    ($attributes:expr, $kind:path) => {
        $attributes.iter().find_map(|attribute| match attribute {
            $kind(value) => Some(value),
            _ => None,
        })
    };
}

mod changes;
mod connection;
mod links;
mod routes;
mod rules;

pub use changes::Changes;
pub use connection::Connection;
pub use links::Link;
pub use routes::{MAIN_TABLE, NextHop};
pub use rules::{Rule, Selector};
