//! The device's behaviour, in simulation.

mod configuration;
mod diagnosis;
mod hostile;
mod interface;
mod load;
mod soak;
mod timers;

use super::simulation::{CLIENT, SERVER, millis, network, node, seconds};

const INITIATION: u8 = 1;
const RESPONSE: u8 = 2;
const COOKIE_REPLY: u8 = 3;
const TRANSPORT: u8 = 4;
