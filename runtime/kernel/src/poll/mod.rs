//! Polling a task: cancellation and panics.

mod error;
mod storage;

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::task::Context;

pub use self::error::JoinError;
pub(crate) use self::storage::{Claim, Storage, allocate};
use crate::base::ids::{TaskId, TaskKey};
use crate::context::{Sim, try_sim};
use crate::state::task::Rules;
use crate::state::wake::Target;

/// Wraps a poll, which it must call exactly once.
type PollHook = fn(&mut dyn FnMut());

static POLL_HOOK: OnceLock<PollHook> = OnceLock::new();

/// Wraps every poll of every task in this process, but not spawned threads. The first hook
/// stays. Works anywhere.
pub fn set_poll_hook(hook: PollHook) {
    crate::outside(|| POLL_HOOK.get_or_init(|| hook));
}

/// Polls the task on the calling thread. Returns whether that thread was its own and it ended.
#[inline]
pub(crate) fn poll(sim: &Sim, key: TaskKey) -> bool {
    let mut world = sim.world();
    let task = world.task_mut(key).expect("a task outlasts its poll");
    let mut storage = task.storage.take().expect("it is polled once at a time");
    let (id, rules, aborted) = (task.id, task.rules, task.aborted);
    drop(world);

    let mut ended = aborted;
    let mut step = || {
        if aborted {
            return storage.clear();
        }
        let waker = std::mem::ManuallyDrop::new(sim.wakers.make(Target::task(sim.id, key)));
        ended = storage.advance(&mut Context::from_waker(&waker)).is_ready();
    };
    let polled = catch_unwind(AssertUnwindSafe(|| __rust_begin_short_backtrace(rules, &mut step)));
    let error = match polled {
        Ok(()) if !ended => {
            sim.world().task_mut(key).expect("a task outlasts its poll").storage = Some(storage);
            return false;
        }
        Ok(()) => aborted.then(|| JoinError::cancelled(id)),
        Err(payload) => Some(panicked(sim, id, rules, &mut storage, payload)),
    };
    let mut world = sim.world();
    let task = world.task_mut(key).expect("a task outlasts its poll");
    task.finished = true;
    let has_own_thread = task.pool.is_none();
    drop(world);
    storage.end(error);
    has_own_thread
}

#[cold]
fn panicked(
    sim: &Sim,
    id: TaskId,
    rules: Rules,
    storage: &mut Storage,
    payload: Box<dyn Any + Send>,
) -> JoinError {
    drop_quietly(|| hooked(rules, &mut || storage.clear()));
    crate::cpu::uncharged(|| sim.world().task_panicked(id, &*payload, rules.lenient));
    JoinError::panicked(id, payload)
}

#[inline]
fn hooked(rules: Rules, step: &mut impl FnMut()) {
    match POLL_HOOK.get() {
        Some(hook) if !rules.is_thread => hook(step),
        _ => step(),
    }
}

/// std ends a short backtrace at a frame of this name, which keeps the kernel out of it.
#[inline(never)]
fn __rust_begin_short_backtrace(rules: Rules, step: &mut impl FnMut()) {
    hooked(rules, step);
    // A tail call would leave no frame.
    std::hint::black_box(());
}

/// The panic hook has already printed a panic in `drop`, and there is nobody to hand it to.
fn drop_quietly(drop: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(drop));
}

/// The task being polled. A spawned thread is a task too. Works anywhere.
pub fn current() -> Option<TaskId> {
    let mut world = try_sim()?.world();
    let key = world.running_thread()?.task?;
    Some(world.tasks().get(key)?.id)
}
