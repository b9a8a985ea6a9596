//! Simulated threads, and blocking.
//!
//! A thread runs until it blocks; there is no preemption. A spawned thread is a task whose only
//! poll calls a closure.

mod state;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::Duration;

pub(crate) use state::{Role, State, Thread, ThreadKey};

use crate::context::{Sim, sim};
use crate::cpu::{self, Then};
use crate::event::Action;
use crate::task::{JoinHandle, Spawn};
use crate::waker::{Effect, Target};
use crate::{Time, clock, fiber};

/// Numbers the threads of a run from 1. Events run as thread 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ThreadId(u64);

impl ThreadId {
    /// The number.
    pub fn get(self) -> u64 {
        self.0
    }
}

/// How to make a thread.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What reports call it.
    pub name: Option<String>,
    /// Every thread gets at least 8 MiB.
    pub stack_size: Option<usize>,
}

/// Sets whether the calling thread lingers, as the idle worker of another executor does. If its
/// process dies meanwhile, it is woken, and runs on until it ends or waits again.
pub fn set_lingering(lingers: bool) {
    if let Some(thread) = sim().world().running_thread() {
        thread.lingers = lingers;
    }
}

/// Runs `f` on a new thread of the current process, for `pthread_create`.
#[track_caller]
pub fn spawn<T: 'static>(options: Options, f: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    Spawn::new().site(crate::site::UNKNOWN).thread(options, f)
}

/// The calling thread.
pub fn current() -> ThreadId {
    sim().world().running_thread().map_or(ThreadId(0), |thread| thread.id)
}

/// Names the calling thread in reports.
pub fn set_name(name: &str) {
    if let Some(thread) = sim().world().running_thread() {
        thread.name = Some(name.into());
    }
}

/// The addresses of the calling thread's stack. A guard lies below them.
pub fn stack() -> Range<usize> {
    fiber::stack()
}

/// Blocks the calling thread until `future` is ready, or until `deadline`, which gives `None`.
///
/// The thread gives up its core but stays its pool's worker. `what` ends the sentence "waits
/// for" in the report of a deadlock. In a dead process, this never returns if it has to wait.
#[track_caller]
pub fn block_on<F: Future>(
    what: &'static str,
    deadline: Option<Time>,
    future: F,
) -> Option<F::Output> {
    let sim = sim();
    let running = sim.world().running;
    let waker =
        running.map_or(std::task::Waker::noop().clone(), |key| Target::thread(sim.id, key).waker());
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        if deadline.is_some_and(|deadline| clock::now() >= deadline) {
            return None;
        }
        let Some(key) = running else {
            panic!("an event cannot block, and this one waits for {what}; spawn a task instead");
        };
        cpu::uncharged(|| park(sim, key, what, deadline));
    }
}

fn park(sim: &Sim, key: ThreadKey, what: &'static str, deadline: Option<Time>) {
    let mut world = sim.world();
    world.threads[key].waits_for = what;
    let alarm = deadline.map(|time| world.events.push(time, Action::Effect(Effect::Unpark(key))));
    world.threads[key].alarm = alarm;
    drop(world);
    suspend(sim, Then::Block);
    sim.world().cancel_alarm(key);
}

/// Blocks the calling thread for `duration`.
#[track_caller]
pub fn sleep(duration: Duration) {
    block_on("a sleep to end", Some(clock::now() + duration), std::future::pending::<()>());
}

/// Gives up the core, and queues for one again.
#[track_caller]
pub fn yield_now() {
    let sim = sim();
    cpu::uncharged(|| {
        let mut world = sim.world();
        let Some(key) = world.running else { return };
        // An earlier wake may be meant for a `block_on` further up the stack.
        let earlier = std::mem::replace(&mut world.threads[key].notified, true);
        let woken_before = world.threads[key].unparks;
        drop(world);
        suspend(sim, Then::Block);
        let thread = &mut sim.world().threads[key];
        thread.notified = earlier || thread.unparks != woken_before;
    });
}

/// Lets the pool go on with another worker for the rest of this poll, which is about to block.
pub fn release_worker() {
    let mut world = sim().world();
    if let Some(key) = world.running
        && let Role::Worker(pool) = world.threads[key].role
    {
        world.release_slot(pool, key);
    }
}

/// Hands control to the kernel, which does `then` when the world has reached the local clock.
pub(crate) fn suspend(sim: &Sim, then: Then) {
    assert!(!sim.subsystems.are_in_use(), "a thread cannot wait while it uses a subsystem");
    if let Some(thread) = sim.world().running_thread() {
        thread.then = then;
    }
    fiber::suspend();
    // A failed run resumes its blocked threads only to ask where they are.
    while sim.world().verdict.is_inspecting() {
        crate::failure::note_blocking_site(sim);
        fiber::suspend();
    }
}

type Hooks = Vec<Box<dyn FnOnce()>>;

thread_local! {
    /// Never dropped: registering a destructor is what comes here in the first place.
    static AT_EXIT: RefCell<ManuallyDrop<Hooks>> =
        const { RefCell::new(ManuallyDrop::new(Vec::new())) };
    static AFTER_EXIT: Cell<Option<fn()>> = const { Cell::new(None) };
}

/// Runs `hook` on the calling thread when it exits, before those registered earlier. A thread
/// that dies while it is blocked runs none.
pub fn at_exit(hook: impl FnOnce() + 'static) {
    let hook = Box::new(hook);
    AT_EXIT.with_borrow_mut(|hooks| hooks.push(hook));
}

/// Runs `hook` after all the calling thread's exit hooks, in place of any given before. Works
/// anywhere and allocates nothing, so an allocator may be the caller.
pub fn after_exit(hook: fn()) {
    AFTER_EXIT.set(Some(hook));
}

/// Runs the calling thread's exit hooks now. It must do nothing but block afterwards.
pub fn run_exit_hooks() {
    while let Some(hook) = AT_EXIT.with_borrow_mut(|hooks| hooks.pop()) {
        // The panic hook has printed it, and the thread is ending anyway.
        let _ = catch_unwind(AssertUnwindSafe(hook));
    }
    AT_EXIT.with_borrow_mut(|hooks| hooks.shrink_to_fit());
    if let Some(hook) = AFTER_EXIT.take() {
        hook();
        run_exit_hooks();
    }
}
