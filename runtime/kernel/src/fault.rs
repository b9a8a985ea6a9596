//! The way in for faults that the seed draws, so that they can be listed, shown and left out.

use std::fmt;
use std::time::Duration;

use crate::context::sim;
pub use crate::journal::{Fault, Gate};
use crate::{HostId, cpu};

/// How long the fault with this id is to last. Shrinking may have cut what was `drawn`.
pub fn length(id: u64, drawn: Duration) -> Duration {
    let halvings = cpu::uncharged(|| sim().world().journal.halvings(id));
    drawn / (1 << halvings.min(31))
}

/// Whether the caller is to inject this fault. Ask last, when nothing else stands in its way.
///
/// Formatting `what` must not call the kernel.
pub fn begin(id: u64, hosts: &[HostId], what: fmt::Arguments<'_>) -> bool {
    cpu::uncharged(|| {
        let mut world = sim().world();
        let time = world.local();
        world.journal.admit(&Fault { id, time, hosts, what })
    })
}

/// A fault that [`begin`] let through is over.
pub fn end(id: u64) {
    cpu::uncharged(|| {
        let mut world = sim().world();
        let time = world.local();
        world.journal.tell(|observer| observer.fault_ended(id, time));
    });
}
