//! Polling a task: its storage, cancellation and panics.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::task::{Context, Poll, Waker, ready};

use async_task::Runnable;
use pin_project_lite::pin_project;
use sim_image::Single;

use crate::base::{SimId, TaskId, TaskKey};
use crate::context::{Sim, sim, sim_if, try_sim};
use crate::cpu;
use crate::join_error::JoinError;
use crate::state::{Rules, Stage, Storage, Target};
use crate::verdict::Claim;

const LIVE: &str = "a task outlasts its poll";

/// Wraps a poll, which it must call exactly once. Unlike a `fn`, it runs in the caller's image.
type PollHook = &'static (dyn Fn(&mut dyn FnMut()) + Sync);

static POLL_HOOK: Single<OnceLock<PollHook>> = Single::new(OnceLock::new());

/// Wraps every poll of every task in this process, but not spawned threads. The first hook
/// stays. Works anywhere.
pub fn set_poll_hook(hook: PollHook) {
    crate::outside(|| POLL_HOOK.get_or_init(|| hook));
}

/// Polls the task on the calling thread. Returns whether that thread was its own and it ended.
#[inline]
pub(crate) fn poll(sim: &Sim, key: TaskKey) -> bool {
    let storage = sim.world().task_mut(key).expect(LIVE).storage.take();
    match storage.expect("it is polled once at a time") {
        Storage::New(runnable) => _ = runnable.run(),
        Storage::Started(mut stage, finish) => {
            // SAFETY: `finish` keeps it in place, and nothing else uses it until that is woken.
            if !step(sim, key, unsafe { Pin::new_unchecked(stage.as_mut()) }) {
                let started = Storage::Started(stage, finish);
                // There is nothing to drop, which the compiler cannot know.
                std::mem::forget(sim.world().task_mut(key).expect(LIVE).storage.replace(started));
                return false;
            }
            finish.wake();
        }
    }
    let world = sim.world();
    world.tasks()[key].finished && world.tasks()[key].pool.is_none()
}

/// Returns whether the task has ended. Otherwise the kernel takes its stage.
fn first_step(mut stage: Pin<&mut dyn Stage>, finish: &Waker) -> bool {
    let sim = sim();
    let key = sim.world().running_thread().and_then(|thread| thread.task).expect(LIVE);
    if step(sim, key, stage.as_mut()) {
        return true;
    }
    // SAFETY: it is used only pinned, and what it borrows outlives the run: see `allocate`.
    let stage = unsafe {
        std::mem::transmute::<&mut dyn Stage, NonNull<dyn Stage>>(stage.get_unchecked_mut())
    };
    sim.world().task_mut(key).expect(LIVE).storage = Some(Storage::Started(stage, finish.clone()));
    false
}

/// Polls the future with our own waker. Returns whether the task has ended.
#[inline(always)]
fn step(sim: &Sim, key: TaskKey, mut stage: Pin<&mut dyn Stage>) -> bool {
    let world = sim.world();
    let task = &world.tasks()[key];
    let (id, rules, aborted) = (task.id, task.rules, task.aborted);
    drop(world);

    let mut ended = true;
    let mut step = || {
        if aborted {
            return stage.as_mut().fail(JoinError::cancelled(id));
        }
        sim.follow_branches();
        let waker = std::mem::ManuallyDrop::new(sim.wakers.make(Target::task(sim.id, key)));
        ended = stage.as_mut().advance(&mut Context::from_waker(&waker)).is_ready();
    };
    let step = AssertUnwindSafe(|| __rust_begin_short_backtrace(rules, &mut step));
    if let Err(payload) = cpu::charged(sim, || catch_unwind(step)) {
        let mut cancel = || stage.as_mut().fail(JoinError::cancelled(id));
        // The first panic is the one to report.
        _ = cpu::charged(sim, || caught(|| hooked(rules, &mut cancel)));
        sim.world().task_panicked(id, &*payload, rules.lenient);
        stage.fail(JoinError::panicked(id, payload));
    }
    if ended {
        sim.world().task_mut(key).expect(LIVE).finished = true;
    }
    ended
}

/// # Safety
/// What `future` and its output borrow must outlive the run and the handle.
#[inline]
pub(crate) unsafe fn allocate<F: Future>(
    future: F,
    sim: SimId,
    id: TaskId,
    rules: Rules,
) -> (Storage, async_task::Task<Output<F::Output>>) {
    let body = Body { future: Some(future), output: Output { result: None, sim, id, rules } };
    // SAFETY: the caller's promise. Only the threads of the run poll the task or wake it, one at a
    // time, and the run ends or leaks every task.
    let (runnable, handle) = unsafe { async_task::spawn_unchecked(body, finish) };
    (Storage::New(runnable), handle)
}

fn finish(runnable: Runnable) {
    runnable.run();
}

pin_project! {
    struct Body<F: Future> {
        #[pin]
        future: Option<F>,
        output: Output<F::Output>,
    }
}

impl<F: Future> Future for Body<F> {
    type Output = Output<F::Output>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        if self.future.is_some() && !first_step(self.as_mut(), cx.waker()) {
            return Poll::Pending;
        }
        let output = self.project().output;
        Poll::Ready(Output { result: output.result.take(), ..*output })
    }
}

impl<F: Future> Stage for Body<F> {
    fn advance(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        // A future that panics is dropped while it unwinds, as in tokio.
        let mut guard = scopeguard::guard(this.future, |mut future| future.set(None));
        let polled = guard.as_mut().as_pin_mut().expect("a task ends once").poll(cx);
        let mut future = scopeguard::ScopeGuard::into_inner(guard);
        this.output.result = Some(Ok(ready!(polled)));
        future.set(None);
        Poll::Ready(())
    }

    fn fail(self: Pin<&mut Self>, error: JoinError) {
        let mut this = self.project();
        this.output.result = Some(Err(error));
        this.future.set(None);
    }
}

/// A task's result. Whichever of the task and its handle goes last drops one that nobody collected.
pub(crate) struct Output<T> {
    result: Option<Result<T, JoinError>>,
    sim: SimId,
    id: TaskId,
    rules: Rules,
}

impl<T> Output<T> {
    pub(crate) fn collect(mut self) -> Result<T, JoinError> {
        if let Some(sim) = self.sim_if_panicked() {
            sim.world().verdict.collect(Claim::Task(self.id));
        }
        self.result.take().expect("the task has ended")
    }

    #[inline(always)]
    fn sim_if_panicked(&self) -> Option<&Sim> {
        self.result.as_ref()?.as_ref().err().filter(|error| error.is_panic()).and(sim_if(self.sim))
    }
}

impl<T> Drop for Output<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(sim) = self.sim_if_panicked() {
            cpu::uncharged(|| sim.world().verdict.abandon(Claim::Task(self.id)));
        }
        if self.result.as_ref().is_some_and(|result| result.is_err() || std::mem::needs_drop::<T>())
        {
            discard(self.sim, self.id, self.rules, &mut || self.result = None);
        }
    }
}

fn discard(sim: SimId, id: TaskId, rules: Rules, mut drop: &mut dyn FnMut()) {
    // With no handle to take it, it is dropped at the end of the task, whose poll that still is.
    let dropped = match sim_if(sim).filter(|_| current() == Some(id)) {
        Some(sim) => cpu::charged(sim, || caught(|| hooked(rules, &mut drop))),
        None => caught(drop),
    };
    if let (Err(payload), Some(sim)) = (dropped, sim_if(sim)) {
        sim.world().task_panicked(id, &*payload, rules.lenient);
    }
}

#[inline]
pub(crate) fn hooked(rules: Rules, step: &mut impl FnMut()) {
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

fn caught(f: impl FnOnce()) -> std::thread::Result<()> {
    catch_unwind(AssertUnwindSafe(f))
}

/// The task being polled. A spawned thread is a task too. Works anywhere.
pub fn current() -> Option<TaskId> {
    let mut world = try_sim()?.world();
    let key = world.running_thread()?.task?;
    Some(world.tasks().get(key)?.id)
}
