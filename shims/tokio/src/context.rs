//! What the calling thread is doing, as far as tokio is concerned.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::task::Waker;

use scopeguard::defer;
use sim_kernel::task::TaskId;

/// How many more operations the running poll may complete. `None` is no limit.
pub type Budget = Option<u8>;

/// What every poll starts with.
pub(crate) const FULL: Budget = Some(128);

/// Whether the thread may block, and at what price.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Region {
    /// Synchronous code: it may block.
    Blocking,
    /// A task on one of its host's own workers, which `block_in_place` gives back.
    HostTask,
    /// Asynchronous code that may call `block_in_place`.
    Async,
    /// A current-thread runtime or a `LocalSet`, where others depend on this very thread.
    Exclusive,
}

pub(crate) struct Thread {
    pub(crate) budget: Cell<Budget>,
    pub(crate) region: Cell<Region>,
    pub(crate) in_task: Cell<bool>,
    /// It polls blocking jobs, or drops tasks, where tokio has not entered the runtime.
    is_plain: Cell<bool>,
    /// While driving a current-thread runtime: who yielded since it last looked at its timers.
    pub(crate) deferred: RefCell<Option<Vec<Waker>>>,
}

thread_local! {
    // Guards empty it again. Without a destructor it stays usable in other thread-locals' destructors.
    static THREAD: ManuallyDrop<Thread> = const {
        ManuallyDrop::new(Thread {
            budget: Cell::new(None),
            region: Cell::new(Region::Blocking),
            in_task: Cell::new(false),
            is_plain: Cell::new(false),
            deferred: RefCell::new(None),
        })
    };
}

#[inline(always)]
pub(crate) fn with<R>(f: impl FnOnce(&Thread) -> R) -> R {
    // Keeping `f` out of std's `with` lets both be inlined.
    let thread = THREAD.with(std::ptr::from_ref);
    // SAFETY: it is never dropped, and lasts as long as the thread that runs `f`.
    f(unsafe { &*thread })
}

/// Makes every task of every simulation a tokio task, however it was spawned.
pub fn install_poll_hook() {
    sim_kernel::task::set_poll_hook(&around_poll);
}

fn around_poll(poll: &mut dyn FnMut()) {
    with(|thread| {
        let (budget, region) = (thread.budget.replace(FULL), thread.region.get());
        let in_task = thread.in_task.replace(true);
        if region == Region::Blocking && !thread.is_plain.get() {
            thread.region.set(Region::HostTask);
        }
        defer! {
            thread.budget.set(budget);
            thread.region.set(region);
            thread.in_task.set(in_task);
        }
        poll();
    });
}

/// The running task. To the kernel a thread is a task too, but not to tokio.
pub fn try_id() -> Option<TaskId> {
    sim_kernel::task::current().filter(|_| with(|thread| thread.in_task.get()))
}

#[inline]
pub(crate) fn region() -> Region {
    with(|thread| thread.region.get())
}

/// Whether the thread may block, as it may anywhere but in asynchronous code.
pub fn may_block() -> bool {
    region() == Region::Blocking
}

pub(crate) fn in_region<R>(region: Region, f: impl FnOnce() -> R) -> R {
    let previous = with(|thread| thread.region.replace(region));
    defer!(with(|thread| thread.region.set(previous)));
    f()
}

/// The tasks that `f` polls or drops may block if the caller may.
pub(crate) fn as_plain<R>(f: impl FnOnce() -> R) -> R {
    let previous = with(|thread| thread.is_plain.replace(true));
    defer!(with(|thread| thread.is_plain.set(previous)));
    f()
}

/// Wakes a task that yields: on a current-thread runtime, only once timers have had their turn.
#[inline]
pub fn defer(waker: &Waker) {
    let deferred = with(|thread| {
        let mut deferred = thread.deferred.borrow_mut();
        let Some(deferred) = &mut *deferred else { return false };
        if !deferred.last().is_some_and(|last| last.will_wake(waker)) {
            deferred.push(sim_kernel::keep_waker(waker));
        }
        true
    });
    if !deferred {
        waker.wake_by_ref();
    }
}
