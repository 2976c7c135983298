//! What the fuzz targets call. Each function panics if its input shows a fault.
//!
//! None of this is in an ordinary build. The targets for datagrams and frames are in the engine.

mod control;

pub use crate::rootless::proxy::fuzz::requests as proxy;
pub use crate::rootless::stack::simulation::fuzz as stack;
pub use control::control;

#[cfg(test)]
mod tests {
    #[test]
    fn the_sample_request_shows_no_fault_wherever_it_is_cut() {
        let request = include_bytes!("../../../fuzz/seeds/control/requests");
        for len in (0..=request.len()).step_by(7) {
            super::control(&request[..len]);
        }
    }
}
