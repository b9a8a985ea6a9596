//! Simulated threads, and blocking.
//!
//! A thread runs until it blocks, or is [preempted](crate::preempt). A spawned thread is a task whose only
//! poll calls a closure.

use std::backtrace::Backtrace;
use std::ops::Range;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

pub use crate::base::ids::ThreadId;
use crate::context::sim;
pub use crate::memory::exit_hooks::{after_exit, at_exit, run_exit_hooks};
use crate::memory::fiber;
pub use crate::memory::fiber::STACK_SIZE;
pub use crate::state::thread::{EVENT_LOOP, Options};
use crate::state::{Target, Then};
use crate::task::{JoinHandle, Spawn};
use crate::{HostId, Time, clock, cpu, hurry, outside};

/// Sets whether the calling thread lingers, as the idle worker of another executor does. If its
/// process dies meanwhile, it is woken, and runs on until it ends or waits again.
pub fn set_lingering(lingers: bool) {
    if let Some(thread) = sim().world().running_thread() {
        thread.lingers = lingers;
    }
}

/// Whether the caller lingers, and its process has died.
pub fn has_lingered_to_the_end() -> bool {
    let mut world = sim().world();
    world.is_dead() && world.running_thread().is_some_and(|thread| thread.lingers)
}

/// Runs `f` on a new thread of the current process, for `pthread_create`.
#[track_caller]
pub fn spawn<T: 'static>(options: Options, f: impl FnOnce() -> T + 'static) -> JoinHandle<T> {
    /// Only a backtrace tells who called, and that is too slow to take for every thread.
    const MAX_TRACED: u64 = 64;
    let handle = Spawn::new().site(crate::base::site::UNKNOWN).thread(options, f);
    let mut world = sim().world();
    let is_ours = world.running_thread().is_none_or(|thread| thread.untimed);
    if !is_ours && world.threads().spawned <= MAX_TRACED {
        let origin = outside(|| Box::new(Backtrace::force_capture()));
        world.set_origin(handle.key(), origin);
    }
    handle
}

/// Like [`spawn`], in the process of `host`. Works in an event too.
#[track_caller]
pub fn spawn_on<T: 'static>(
    host: HostId,
    options: Options,
    f: impl FnOnce() -> T + 'static,
) -> JoinHandle<T> {
    Spawn::new().host(host).thread(options, f)
}

/// Whether each simulated thread is a real one, and not a fiber of the run's only real thread.
pub fn are_real() -> bool {
    sim().fibers.are_real_threads()
}

/// The calling thread.
pub fn current() -> ThreadId {
    sim().world().running_thread().map_or(ThreadId(0), |thread| thread.id)
}

/// Whether the caller is its process's main thread: that of the boot future or the test's body.
pub fn is_main() -> bool {
    let mut world = sim().world();
    let main = world.main_task(world.current_host());
    main.is_some() && world.running_thread().is_some_and(|thread| thread.task == main)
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
    let running = sim.world().running();
    let waker =
        running.map_or(Waker::noop().clone(), |key| sim.wakers.make(Target::thread(sim.id, key)));
    let mut future = pin!(future);
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        if deadline.is_some_and(|deadline| clock::now() >= deadline) {
            return None;
        }
        let Some(key) = running else {
            // A waker may take a lock, as that of a `JoinSet` does.
            let mut output = Poll::Pending;
            hurry::release_locks(sim, None, || {
                output = future.as_mut().poll(&mut Context::from_waker(&waker));
                output.is_ready()
            });
            let Poll::Ready(output) = output else {
                panic!(
                    "an event cannot block, and this one waits for {what}; spawn a task instead"
                );
            };
            return Some(output);
        };
        let times_out_early = cpu::uncharged(|| {
            sim.world().set_alarm(key, what, deadline);
            sim.suspend(Then::Block);
            let mut world = sim.world();
            world.cancel_alarm(key);
            world.running_thread().is_some_and(|thread| std::mem::take(&mut thread.times_out_early))
        });
        if times_out_early {
            return None;
        }
    }
}

/// Blocks the calling thread for `duration`.
#[track_caller]
pub fn sleep(duration: Duration) {
    block_on("a sleep to end", Some(clock::now() + duration), std::future::pending::<()>());
}

/// Has the thread `id` of `host` call `f` as soon as it goes on, and wakes it for that. Returns
/// false, and does nothing, unless it has stopped in the middle of its code.
pub fn interject(host: HostId, id: ThreadId, f: fn()) -> bool {
    let sim = sim();
    let Some(key) = sim.world().interject(host, id, f) else { return false };
    crate::wake_later(sim.wakers.make(Target::thread(sim.id, key)));
    true
}

/// Gives up the core, and queues for one again.
#[track_caller]
pub fn yield_now() {
    let sim = sim();
    cpu::uncharged(|| {
        let mut world = sim.world();
        let Some(thread) = world.running_thread() else { return };
        // An earlier wake may be meant for a `block_on` further up the stack.
        let (earlier, unparks) = (std::mem::replace(&mut thread.notified, true), thread.unparks);
        drop(world);
        sim.suspend(Then::Block);
        if let Some(thread) = sim.world().running_thread() {
            thread.notified = earlier || thread.unparks != unparks;
        }
    });
}

/// Lets the pool go on with another worker for the rest of this poll, which is about to block.
pub fn release_worker() {
    sim().update(|world| world.release_worker());
}
