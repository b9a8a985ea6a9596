//! Looking into a task of ours that waits.
//!
//! It has no stack between its polls. So it is polled once more, with a waker that takes a
//! backtrace when whatever the task waits for clones it.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use crate::backtrace::users_call;
use crate::base::{TaskKey, ThreadKey};
use crate::context::{Sim, sim};
use crate::poll;
use crate::state::task::{self, Storage};
use crate::state::thread::{Role, State};
use crate::state::{Stage, Target};
use crate::switch::ask;

/// The places at which one task waits.
#[derive(Default)]
pub(super) struct Waits(RefCell<Vec<String>>);

impl Waits {
    const MOST: usize = 3;

    /// Adds that of the caller, which is within the frame `root`.
    pub(super) fn note(&self, root: &str) {
        let Some(call) = users_call(root) else { return };
        let what = call.module.map(|module| format!("in `{module}` "));
        let wait = format!("{}at {}", what.unwrap_or_default(), call.line);
        let mut waits = self.0.borrow_mut();
        if waits.len() < Self::MOST && !waits.contains(&wait) {
            waits.push(wait);
        }
    }

    pub(super) fn take(&self) -> Option<String> {
        let waits = self.0.take();
        (!waits.is_empty()).then(|| format!("waits {}", waits.join(", or ")))
    }
}

/// What `question` returns on a thread that is blocked or idle.
pub(super) fn answer<T: 'static>(
    sim: &'static Sim,
    thread: ThreadKey,
    question: impl FnOnce() -> Option<T> + 'static,
) -> Option<T> {
    let answer = Rc::new(Cell::new(None));
    let place = answer.clone();
    ask(sim, thread, move || place.set(question()));
    answer.take()
}

/// Calls `step` as if to poll a waiting task, if its thread is free for that. `step` says whether
/// the task still waits, and so does the result. One that ends, panics or blocks is leaked.
pub(super) fn with_stage(
    sim: &'static Sim,
    key: TaskKey,
    mut step: impl FnMut(Pin<&mut dyn Stage>) -> bool + 'static,
) -> Option<bool> {
    let world = sim.world();
    let task = world.tasks().get(key).filter(|task| task.state == task::State::Waiting)?;
    let (rules, on, thread) = (task.rules, task.thread?, world.threads().get(task.thread?)?);
    let is_free = match thread.state {
        State::Blocked => !thread.lingers,
        state => state == State::Idle && !thread.mid_job,
    };
    let is_in_runtime = thread.mid_job && (thread.role != Role::Own || thread.task.is_some());
    drop(world);
    answer(sim, Some(on).filter(|_| is_free)?, move || {
        let started =
            sim.world().task_mut(key)?.storage.take_if(|it| matches!(it, Storage::Started(..)));
        let started = ManuallyDrop::new(started?);
        let Storage::Started(mut stage, _) = *started else { return None };
        // SAFETY: the stage stays in place for as long as `started` exists.
        let mut stage = unsafe { Pin::new_unchecked(stage.as_mut()) };
        let mut waits = false;
        let mut step = || waits = step(stage.as_mut());
        let poll = || if is_in_runtime { step() } else { poll::hooked(rules, &mut step) };
        let waits = catch_unwind(AssertUnwindSafe(poll)).is_ok() && waits;
        if waits {
            sim.world().task_mut(key)?.storage = Some(ManuallyDrop::into_inner(started));
        }
        Some(waits)
    })
}

/// What the waker of an inspected task points to.
struct Probe {
    target: Target,
    waits: Waits,
}

/// Its clones are the task's own wakers.
static PROBE: RawWakerVTable = RawWakerVTable::new(note_wait, |_| {}, |_| {}, |_| {});

/// # Safety
/// `probe` is the data of a waker with this vtable.
unsafe fn note_wait(probe: *const ()) -> RawWaker {
    // SAFETY: the only waker with this vtable is lent to one poll, which the probe outlives.
    let Probe { target, waits } = unsafe { &*probe.cast() };
    waits.note("poll_for_report");
    let waker = ManuallyDrop::new(sim().wakers.make(*target));
    RawWaker::new(waker.data(), waker.vtable())
}

/// Where the task waits, in words.
pub(super) fn wait_of(sim: &'static Sim, key: TaskKey) -> Option<String> {
    let probe = Rc::new(Probe { target: Target::task(sim.id, key), waits: Waits::default() });
    let lent = probe.clone();
    // SAFETY: see `note_wait`.
    let waker = move || unsafe { Waker::new(Rc::as_ptr(&lent).cast(), &PROBE) };
    match with_stage(sim, key, move |stage| poll_for_report(stage, &waker()))? {
        true => probe.waits.take(),
        false => Some("could go on, but nothing has woken it".to_owned()),
    }
}

/// Backtraces of the task end at this name.
#[inline(never)]
fn poll_for_report(stage: Pin<&mut dyn Stage>, waker: &Waker) -> bool {
    std::hint::black_box(stage.advance(&mut Context::from_waker(waker)).is_pending())
}
