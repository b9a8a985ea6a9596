//! Polling a task: cancellation, panics, and what becomes of its result.

use std::cell::Cell;
use std::mem::{ManuallyDrop, needs_drop};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};

use async_task::Runnable;

use super::{JoinError, TaskId, TaskKey};
use crate::context::{Sim, sim, sim_if};
use crate::inbox::SimId;
use crate::waker::Target;

/// Wraps a poll, which it must call exactly once.
type PollHook = fn(&mut dyn FnMut());

static POLL_HOOK: OnceLock<PollHook> = OnceLock::new();

/// Wraps every poll of every task in this process, but not spawned threads. The first hook
/// stays. Works anywhere.
pub fn set_poll_hook(hook: PollHook) {
    crate::outside(|| POLL_HOOK.get_or_init(|| hook));
}

thread_local! {
    static SCHEDULED: Cell<ManuallyDrop<Option<Runnable>>> =
        const { Cell::new(ManuallyDrop::new(None)) };
}

/// `async-task` calls this only from within [`poll`], which takes the runnable straight back.
pub(super) fn schedule(runnable: Runnable) {
    SCHEDULED.set(ManuallyDrop::new(Some(runnable)));
}

/// Our hold on what `async-task` allocated.
pub(super) enum Storage {
    New(Runnable),
    /// Its own waker, which yields the runnable again.
    Polled(Waker),
}

/// Polls the task on the calling thread. Returns whether that thread was its own and it ended.
#[inline]
pub(crate) fn poll(sim: &Sim, key: TaskKey) -> bool {
    let storage = sim.world().tasks[key].storage.take().expect("it is polled once at a time");
    let (waker, runnable) = match storage {
        Storage::New(runnable) => (runnable.waker(), runnable),
        Storage::Polled(waker) => {
            waker.wake_by_ref();
            let runnable = ManuallyDrop::into_inner(SCHEDULED.replace(ManuallyDrop::new(None)));
            (waker, runnable.expect("an idle task is scheduled by its waker"))
        }
    };
    runnable.run();

    let mut world = sim.world();
    let task = &mut world.tasks[key];
    if !task.finished {
        task.storage = Some(Storage::Polled(waker));
    }
    task.finished && task.pool.is_none()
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
pub(super) struct Rules {
    /// A panic that nobody collects is ignored.
    pub(super) lenient: bool,
    pub(super) is_thread: bool,
}

pin_project_lite::pin_project! {
    /// The future that `async-task` holds.
    pub(super) struct Body<F> {
        #[pin]
        pub(super) future: Option<F>,
        pub(super) key: TaskKey,
        pub(super) rules: Rules,
    }
}

impl<F: Future> Future for Body<F> {
    type Output = Output<F::Output>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        let sim = sim();
        let mut this = self.project();
        let (key, rules) = (*this.key, *this.rules);
        let (id, aborted) = {
            let task = &sim.world().tasks[key];
            (task.id, task.aborted)
        };

        let mut value = None;
        let mut step = || {
            if !aborted {
                let future = this.future.as_mut().as_pin_mut().expect("it has not finished");
                let waker = Target::task(sim.id, key).waker();
                let Poll::Ready(output) = future.poll(&mut Context::from_waker(&waker)) else {
                    return;
                };
                value = Some(output);
            }
            this.future.set(None);
        };
        let polled =
            catch_unwind(AssertUnwindSafe(|| __rust_begin_short_backtrace(rules, &mut step)));

        let result = match polled {
            Ok(()) if this.future.is_some() => return Poll::Pending,
            Ok(()) => value.ok_or(JoinError::cancelled(id)),
            Err(payload) => {
                drop_quietly(|| hooked(rules, &mut || this.future.set(None)));
                drop_quietly(|| drop(value));
                crate::cpu::uncharged(|| sim.world().task_panicked(id, &*payload, rules.lenient));
                Err(JoinError::panicked(id, payload))
            }
        };
        sim.world().tasks[key].finished = true;
        Poll::Ready(Output { result: Some(result), sim: sim.id, id, rules })
    }
}

#[inline]
fn hooked(rules: Rules, step: &mut impl FnMut()) {
    match POLL_HOOK.get() {
        Some(hook) if !rules.is_thread => hook(step),
        _ => step(),
    }
}

/// A task's result, until it is collected.
pub(super) struct Output<T> {
    result: Option<Result<T, JoinError>>,
    sim: SimId,
    id: TaskId,
    rules: Rules,
}

impl<T> Output<T> {
    pub(super) fn collect(mut self) -> Result<T, JoinError> {
        if let Some(sim) = self.sim_if_panicked() {
            sim.world().verdict.take_uncollected(self.id);
        }
        self.result.take().expect("only `collect` and `drop` take it")
    }

    fn sim_if_panicked(&self) -> Option<&'static Sim> {
        let panicked = matches!(&self.result, Some(Err(error)) if error.is_panic());
        sim_if(self.sim).filter(|_| panicked)
    }
}

impl<T> Drop for Output<T> {
    fn drop(&mut self) {
        if let Some(sim) = self.sim_if_panicked() {
            crate::cpu::uncharged(|| sim.world().panic_went_uncollected(self.id));
        }
        // With no handle to take it, it is dropped at the end of the task, whose poll that still is.
        if needs_drop::<T>() && self.result.is_some() && super::current() == Some(self.id) {
            drop_quietly(|| hooked(self.rules, &mut || self.result = None));
        }
        // `async-task` would abort the process over a panic in here.
        drop_quietly(|| self.result = None);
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
