//! Saying who waits, for what and where, when a run cannot finish.
//!
//! A blocked thread takes a backtrace. A task has no stack between its polls, so it is polled once
//! more, with a waker that takes one when whatever the task waits for clones it.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, RawWaker, RawWakerVTable, Waker};

use crate::backtrace::{THREAD_ROOT, find_call, users_call};
use crate::base::{TaskKey, ThreadKey};
use crate::context::{Sim, sim};
use crate::state::task::{self, Storage};
use crate::state::thread::{Role, State};
use crate::state::{Stage, Target};
use crate::switch::ask;
use crate::{Waiter, poll};

/// Backtraces are slow, so only this many waiters are looked at, and so many from one place.
const MAX_INSPECTED: usize = 128;
const MAX_OF_A_KIND: usize = 32;

/// With `is_over` the run has failed, and its tasks may be disturbed.
pub(crate) fn waiters(sim: &'static Sim, is_over: bool) -> Vec<Waiter> {
    let (mut found, mut seen) = (sim.world().waiters(), BTreeMap::new());
    if !sim.world().journal.wants_waiters() {
        return Vec::new();
    }
    let is_inspected = |(waiter, _): &&mut (Waiter, TaskKey)| {
        let count: &mut usize = seen.entry(waiter.site).or_default();
        *count += 1;
        *count <= MAX_OF_A_KIND
    };
    for (waiter, task) in found.iter_mut().filter(is_inspected).take(MAX_INSPECTED) {
        inspect(sim, waiter, *task, is_over);
    }
    found.into_iter().map(|(waiter, _)| waiter).collect()
}

fn inspect(sim: &'static Sim, waiter: &mut Waiter, key: TaskKey, is_over: bool) -> Option<()> {
    let world = sim.world();
    let task = world.tasks().get(key)?;
    let (on, thread) = (task.thread?, world.threads().get(task.thread?)?);
    if let Some(origin) = thread.origin.as_ref().filter(|_| task.rules.is_thread) {
        waiter.started_at = find_call(origin, THREAD_ROOT).map(|call| call.line);
    }
    let (state, is_blocked) = (task.state, thread.state == State::Blocked && !thread.lingers);
    let is_idle = thread.state == State::Idle && !thread.mid_job;
    let is_in_runtime = thread.mid_job && (thread.role != Role::Own || thread.task.is_some());
    drop(world);
    match (state, &mut waiter.state) {
        (task::State::Running { .. }, Some(text)) if is_blocked => *text += &place_of(sim, on),
        (task::State::Waiting, None) if is_over && (is_blocked || is_idle) => {
            waiter.state = answer(sim, on, move || wait_of(sim, key, is_in_runtime));
        }
        _ => {}
    }
    Some(())
}

fn answer(
    sim: &'static Sim,
    thread: ThreadKey,
    question: impl FnOnce() -> Option<String> + 'static,
) -> Option<String> {
    let answer = Rc::new(Cell::new(None));
    let place = answer.clone();
    ask(sim, thread, move || place.set(question()));
    answer.take()
}

/// Asks a blocked thread where it is, for the end of a sentence.
pub(crate) fn place_of(sim: &'static Sim, thread: ThreadKey) -> String {
    let line = || users_call(THREAD_ROOT).map(|call| format!(" at {}", call.line));
    answer(sim, thread, line).unwrap_or_default()
}

/// What the waker of an inspected task points to.
struct Probe {
    target: Target,
    waits: RefCell<Vec<String>>,
}

/// Its clones are the task's own wakers.
static PROBE: RawWakerVTable = RawWakerVTable::new(note_wait, |_| {}, |_| {}, |_| {});

unsafe fn note_wait(probe: *const ()) -> RawWaker {
    // SAFETY: the only waker with this vtable is lent to one poll, which the probe outlives.
    let Probe { target, waits } = unsafe { &*probe.cast() };
    if let Some(call) = users_call("poll_for_report") {
        let what = call.module.map(|module| format!("in `{module}` "));
        let wait = format!("{}at {}", what.unwrap_or_default(), call.line);
        if !waits.borrow().contains(&wait) {
            waits.borrow_mut().push(wait);
        }
    }
    let waker = std::mem::ManuallyDrop::new(sim().wakers.make(*target));
    RawWaker::new(waker.data(), waker.vtable())
}

fn wait_of(sim: &Sim, key: TaskKey, is_in_runtime: bool) -> Option<String> {
    let mut world = sim.world();
    let task = world.task_mut(key)?;
    let (rules, started) =
        (task.rules, task.storage.take_if(|it| matches!(it, Storage::Started(..))));
    drop(world);
    // A task that ends or blocks in this poll is leaked.
    let started = std::mem::ManuallyDrop::new(started?);
    let Storage::Started(mut stage, _) = *started else { return None };
    let probe = Probe { target: Target::task(sim.id, key), waits: RefCell::default() };
    // SAFETY: see `note_wait`.
    let waker = unsafe { Waker::new((&raw const probe).cast(), &PROBE) };
    let mut is_pending = false;
    // SAFETY: the stage stays in place for as long as `started` exists.
    let mut stage = unsafe { Pin::new_unchecked(stage.as_mut()) };
    let mut step = || is_pending = poll_for_report(stage.as_mut(), &waker);
    let poll = || if is_in_runtime { step() } else { poll::hooked(rules, &mut step) };
    if catch_unwind(AssertUnwindSafe(poll)).is_err() || !is_pending {
        return Some("could go on, but nothing has woken it".to_owned());
    }
    sim.world().task_mut(key)?.storage = Some(std::mem::ManuallyDrop::into_inner(started));
    let waits = probe.waits.take();
    (!waits.is_empty()).then(|| format!("waits {}", waits[..waits.len().min(3)].join(", or ")))
}

/// Backtraces of the task end at this name.
#[inline(never)]
fn poll_for_report(stage: Pin<&mut dyn Stage>, waker: &Waker) -> bool {
    std::hint::black_box(stage.advance(&mut Context::from_waker(waker)).is_pending())
}
