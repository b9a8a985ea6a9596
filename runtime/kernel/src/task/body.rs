//! Polling a task: cancellation and panics.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;
use std::task::Context;

use super::storage::Storage;
use super::{JoinError, TaskId, TaskKey};
use crate::context::Sim;
use crate::waker::Target;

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
    let task = &mut world.tasks[key];
    let mut storage = task.storage.take().expect("it is polled once at a time");
    let (id, rules, aborted) = (task.id, task.rules, task.aborted);
    drop(world);

    let mut ended = aborted;
    let mut step = || {
        if aborted {
            return storage.clear();
        }
        let waker = std::mem::ManuallyDrop::new(Target::task(sim.id, key).waker());
        ended = storage.advance(&mut Context::from_waker(&waker)).is_ready();
    };
    let polled = catch_unwind(AssertUnwindSafe(|| __rust_begin_short_backtrace(rules, &mut step)));
    let error = match polled {
        Ok(()) if !ended => {
            sim.world().tasks[key].storage = Some(storage);
            return false;
        }
        Ok(()) => aborted.then(|| JoinError::cancelled(id)),
        Err(payload) => Some(panicked(sim, id, rules, &mut storage, payload)),
    };
    let mut world = sim.world();
    let task = &mut world.tasks[key];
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

/// What unwinds a poll whose process has died.
struct Killed;

/// Keeps a dead process from going on with work that it had no time for. A poll is unwound, so
/// that its task is dropped like the others. Returns only in a destructor.
pub(crate) fn cut_short(sim: &Sim) {
    let world = sim.world();
    let Some(thread) = world.running else { return };
    let in_destructor = world.threads[thread].task.is_none_or(|task| world.tasks[task].aborted);
    let is_polling = world.is_polling(thread);
    drop(world);
    match (in_destructor, is_polling) {
        (true, _) => {}
        (false, true) => std::panic::resume_unwind(Box::new(Killed)),
        (false, false) => crate::thread::suspend(sim, crate::cpu::Then::Block),
    }
}

/// How a task is treated.
#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    /// A panic that nobody collects is ignored.
    pub(super) lenient: bool,
    /// Its only poll is the body of a spawned thread.
    pub(super) is_thread: bool,
}

#[inline]
pub(super) fn hooked(rules: Rules, step: &mut impl FnMut()) {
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
pub(super) fn drop_quietly(drop: impl FnOnce()) {
    let _ = catch_unwind(AssertUnwindSafe(drop));
}
