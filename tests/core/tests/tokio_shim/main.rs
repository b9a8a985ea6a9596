//! Tokio's API in simulation.
//!
//! `ambient`, `attributes`, `bridges`, `paused` and `polls` are plain tokio code: `cargo test` runs them on
//! the real thing, which is the oracle for `cargo sim test`.

mod ambient;
mod attributes;
mod bridges;
mod hosts;
mod paused;
mod polls;
mod timers;
mod workers;

use std::sync::{Arc, Mutex};
use std::time::Duration;

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// What happened, in order.
#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<&'static str>>>);

impl Log {
    fn push(&self, entry: &'static str) {
        self.0.lock().unwrap().push(entry);
    }

    fn entries(&self) -> Vec<&'static str> {
        self.0.lock().unwrap().clone()
    }
}

/// Whether this is `cargo sim test`.
fn swapped() -> bool {
    #[allow(dead_code)]
    const __SIMULATED: bool = false;
    {
        #[allow(unused_imports)]
        use tokio::*;
        __SIMULATED
    }
}
