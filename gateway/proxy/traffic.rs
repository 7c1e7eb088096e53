//! The state of the MCP listener as a whole.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Default)]
pub struct Traffic {
    leaving: AtomicBool,
}

impl Traffic {
    /// From now on each response closes its connection, so that a load balancer's pool empties by itself.
    pub fn leave(&self) {
        self.leaving.store(true, Relaxed);
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving.load(Relaxed)
    }
}
