//! Marks: what a timeline shows besides the steps.
//!
//! Tracing must not change a run. So a mark borrows all that it says and is formatted only by the
//! observer, and its time is the local clock as last read. Whoever makes one must not allocate,
//! draw a random number or read the clock for it.

use crate::context::try_sim;
use crate::cpu;
pub use crate::journal::{Hosts, Mark, Visitor};

/// Whether anybody takes marks. Works anywhere.
#[inline(always)]
pub fn is_on() -> bool {
    try_sim().is_some_and(|sim| sim.world.try_borrow().is_some_and(|world| world.journal.traced))
}

/// Tells the observer, if it takes marks. Works anywhere.
#[inline]
pub fn mark(mark: &Mark<'_>) {
    if let Some(sim) = try_sim().filter(|_| is_on()) {
        cpu::uncharged(|| sim.world().mark(mark));
    }
}

/// Tells the observer that a variable of the real process has shaped the run.
pub fn variable(name: &[u8], value: Option<&[u8]>) {
    crate::context::sim().world().journal.tell(|observer| observer.variable(name, value));
}
