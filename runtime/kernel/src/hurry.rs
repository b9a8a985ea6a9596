//! Getting locks back from threads that have been preempted, for those who cannot wait for them.

use crate::HostId;
use crate::context::Sim;
use crate::switch::switch_to;

/// Runs the threads that may hold a lock, of one host or of all, ahead of time to their next stop,
/// until `is_done`. Returns whether it came to that.
pub(crate) fn release_locks(
    sim: &'static Sim,
    host: Option<HostId>,
    mut is_done: impl FnMut() -> bool,
) -> bool {
    if !sim.hears_of_atomics || sim.owners.are_lent() {
        return false;
    }
    // One that waits for a lock may get it only from one that comes later.
    let threads = sim.world().in_the_way(host);
    threads.iter().cycle().take(threads.len() * threads.len().min(4)).any(|&key| {
        let Some(outer) = sim.world().begin_hurry(key) else { return false };
        let pause = switch_to(sim, key);
        sim.world().end_hurry(key, pause, outer);
        is_done()
    })
}
