//! The death of a process.
//!
//! Its tasks are dropped, each on the worker that polled it last, so that memory is freed and
//! channels close. The layers above have been told by then, and ignore what the destructors do. A
//! poll that waits in a call that can fail, or in `spend`, is first brought to its end, and a thread
//! that was preempted runs on to release its locks. Any other thread in the middle of a job cannot be
//! unwound through C frames, so it is left as it is.

use crate::base::ThreadKey;
use crate::context::Sim;
use crate::memory::fiber::Pause;
use crate::owners::News;
use crate::switch::switch_to;
use crate::{End, HostId, hurry, image};

/// Returns whether there was anything to end. The caller's own process leaves its thread removed.
pub(crate) fn end_process(sim: &'static Sim, id: HostId, how: End) -> bool {
    // Of such code only the taking of locks is heard, so its threads could not tell when to stop.
    if !sim_image::is_instrumented() {
        hurry::release_locks(sim, Some(id), || false);
    }
    let mut world = sim.world();
    let process = world.hosts().process(id);
    let loses_power = how == End::PowerCut && std::mem::take(&mut world.host_mut(id).powered);
    if !world.hosts().is_alive(process) && !loses_power {
        return false;
    }
    let end = *world.host_mut(id).process.end.get_or_insert(how);
    let (unfinished, time) = (world.halt(id), world.local());
    world.journal.mark_end(time, id, how);
    drop(world);
    sim.owners.tell(News::Ended(process, how));

    run_on(sim, unfinished);
    drop_tasks(sim, id);
    while let Some(key) = { sim.world().hosts()[id].process.threads.last().copied() } {
        run_dead(sim, key);
    }
    // Joiners learn of the deaths only now, so that no destructor above returns from a join.
    drop(sim.update(|world| world.remove_process(id)));
    image::retire(sim, id);
    let awaited_by = std::mem::take(&mut sim.world().host_mut(id).process.awaited_by);
    awaited_by.into_iter().for_each(|waiter| _ = waiter.send(end));
    true
}

/// Those that wait for a lock have more turns, for the others may release it in theirs.
fn run_on(sim: &'static Sim, mut threads: Vec<ThreadKey>) {
    const ROUNDS_IN_VAIN: u32 = 4;
    let mut in_vain = 0;
    while !threads.is_empty() {
        let before = threads.len();
        threads.retain(|&key| {
            let pause = switch_to(sim, key);
            let mut world = sim.world();
            let waits = in_vain < ROUNDS_IN_VAIN
                && pause == Pause::Suspended
                && world.threads()[key].waits_for_lock;
            if !waits {
                world.stop_dead(key, pause);
            }
            waits
        });
        in_vain = if threads.len() < before { 0 } else { in_vain + 1 };
    }
}

/// Runs a dead process's thread outside of time.
fn run_dead(sim: &'static Sim, key: ThreadKey) {
    let pause = switch_to(sim, key);
    sim.world().stop_dead(key, pause);
}

fn drop_tasks(sim: &'static Sim, id: HostId) {
    let mut world = sim.world();
    let tasks = world.tasks_of(id);
    // A result that was due only after the death is lost with the process.
    for &task in &tasks {
        if world.tasks()[task].finished {
            let task = world.tasks()[task].id;
            world.verdict.lost.insert(task);
        }
    }
    drop(world);
    for task in tasks {
        if sim.world().tasks()[task].storage.is_some() {
            let thread = sim.world().abort_dead(task);
            run_dead(sim, thread);
        }
    }
}
