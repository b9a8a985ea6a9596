//! Saying who waits, where, for what and for whom, when a run cannot finish.

mod copy;
mod experiment;
mod scan;
mod task;

use std::collections::BTreeMap;

pub use experiment::{Executor, set_executor};
use experiment::{Findings, Hold, Name};

use crate::Waiter;
use crate::backtrace::{THREAD_ROOT, find_call, users_call};
use crate::base::{TaskKey, ThreadKey};
use crate::context::Sim;
use crate::state::task::State::Running;
use crate::state::thread::State;

/// Backtraces are slow, so only this many waiters are looked at, and so many from one place.
const MAX_INSPECTED: usize = 128;
const MAX_OF_A_KIND: usize = 32;
/// A semaphore may have many.
const MAX_HOLDERS: usize = 3;

/// With `is_over` the run has failed, and its tasks may be disturbed.
pub(crate) fn waiters(sim: &'static Sim, is_over: bool) -> Vec<Waiter> {
    if !sim.world().journal.wants_waiters() {
        return Vec::new();
    }
    let (mut found, mut seen, mut inspected) = (sim.world().waiters(), BTreeMap::new(), Vec::new());
    let is_inspected = |(waiter, _): &&mut (Waiter, TaskKey)| {
        let count: &mut usize = seen.entry(waiter.site).or_default();
        *count += 1;
        *count <= MAX_OF_A_KIND
    };
    for (waiter, task) in found.iter_mut().filter(is_inspected).take(MAX_INSPECTED) {
        inspect(sim, waiter, *task, is_over);
        inspected.push(Name::of(sim, *task));
    }
    let Findings { foreign, holds } =
        if is_over { experiment::conduct(sim, inspected) } else { Findings::default() };
    // The tasks of an executor say more than its idle workers.
    found.retain(|(_, task)| foreign.is_empty() || !lingers(sim, *task));
    let ours = found.into_iter().map(|(waiter, task)| (waiter, Name::of(sim, task)));
    let all: Vec<_> = ours.chain(foreign).collect();
    let by_name: BTreeMap<_, _> = all.iter().map(|(waiter, name)| (*name, waiter)).collect();
    let with_holders = |(waiter, name): &(Waiter, Name)| {
        let own = holds.iter().filter(|hold| hold.waiter == *name);
        // A task may wait for much else, such as its server's signal to stop.
        let is_named =
            |hold: &Hold| waiter.state.iter().any(|it| it.contains(&format!("`{}`", hold.module)));
        let any_is_named = own.clone().any(is_named);
        let own = own.filter(|hold| is_named(hold) == any_is_named);
        let own = own.filter_map(|hold| Some(by_name.get(&hold.holder)?.title_for(waiter)));
        Waiter { holders: own.take(MAX_HOLDERS).collect(), ..waiter.clone() }
    };
    all.iter().map(with_holders).collect()
}

fn lingers(sim: &Sim, key: TaskKey) -> bool {
    let world = sim.world();
    let thread = world.tasks().get(key).and_then(|task| world.threads().get(task.thread?));
    thread.is_some_and(|thread| thread.lingers)
}

fn inspect(sim: &'static Sim, waiter: &mut Waiter, key: TaskKey, is_over: bool) -> Option<()> {
    let world = sim.world();
    let task = world.tasks().get(key)?;
    let (on, thread) = (task.thread?, world.threads().get(task.thread?)?);
    if let Some(origin) = thread.origin.as_ref().filter(|_| task.rules.is_thread) {
        waiter.started_at = find_call(origin, THREAD_ROOT).map(|call| call.line);
    }
    let is_blocked = thread.state == State::Blocked && !thread.lingers;
    let blocks = is_blocked && matches!(task.state, Running { .. });
    drop(world);
    match &mut waiter.state {
        Some(text) if blocks => *text += &place_of(sim, on),
        None if is_over => waiter.state = task::wait_of(sim, key),
        _ => {}
    }
    Some(())
}

/// Asks a blocked thread where it is, for the end of a sentence.
pub(crate) fn place_of(sim: &'static Sim, thread: ThreadKey) -> String {
    let line = || users_call(THREAD_ROOT).map(|call| format!(" at {}", call.line));
    task::answer(sim, thread, line).unwrap_or_default()
}
