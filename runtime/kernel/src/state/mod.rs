//! What the scheduler schedules. Each part looks after its own state, and names the entries of the
//! others only by their keys.

pub(crate) mod cores;
pub(crate) mod host;
pub(crate) mod inbox;
pub(crate) mod meter;
pub(crate) mod pool;
pub(crate) mod process;
pub(crate) mod sites;
pub(crate) mod stopwatch;
pub(crate) mod strategy;
mod tape;
pub(crate) mod task;
pub(crate) mod thread;
pub(crate) mod usage;
pub(crate) mod wake;
