//! What a tunnel needs of its host: addresses, routes, rules, firewall and DNS.
//!
//! Each is a [`Step`] that can be done again and undone again without harm. Raising, reloading,
//! lowering and recovering from a failure are then one operation: going from one list of steps to
//! another. [`plan`] makes the list, and [`Host`] carries it out.

mod actions;
mod link;
mod lists;
mod plan;
mod step;
mod survey;

pub use link::Host;
pub use lists::missing_from;
pub use plan::{Protection, Survey, automatic_mtu, plan, will_fragment};
pub use step::Step;
