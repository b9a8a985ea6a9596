//! What a wake is aimed at, and what waits in the event queue.
//!
//! Wakes are never merged, or a late stamp would swallow an early one. A waker is a single word,
//! with nothing to allocate or count.

use std::task::{RawWakerVTable, Waker};

use crate::base::{PACKED_BITS, SimId, TaskKey, ThreadKey};
use crate::{End, HostId, ProcessId};

/// A task or a thread: the low bits of its simulation's id, which kind it is, and its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Target(pub(crate) u64);

const IS_THREAD: u64 = 1 << PACKED_BITS;
const SIM_SHIFT: u32 = PACKED_BITS + 1;

impl Target {
    #[inline(always)]
    pub(crate) fn task(sim: SimId, key: TaskKey) -> Target {
        Target(sim.0 << SIM_SHIFT | key.pack())
    }

    #[inline(always)]
    pub(crate) fn thread(sim: SimId, key: ThreadKey) -> Target {
        Target(sim.0 << SIM_SHIFT | IS_THREAD | key.pack())
    }

    #[inline(always)]
    pub(crate) fn is_in(self, sim: SimId) -> bool {
        (self.0 ^ sim.0 << SIM_SHIFT) >> SIM_SHIFT == 0
    }

    #[inline(always)]
    pub(crate) fn is_thread(self) -> bool {
        self.0 & IS_THREAD != 0
    }

    #[inline(always)]
    pub(crate) fn packed_key(self) -> u64 {
        self.0 & (IS_THREAD - 1)
    }
}

/// Makes and recognises the wakers of one run.
#[derive(Clone, Copy)]
pub(crate) struct Wakers {
    sim: SimId,
    vtable: &'static RawWakerVTable,
}

impl Wakers {
    /// # Safety
    /// `vtable` must treat the data as a plain [`Target`], and work on any thread.
    pub(crate) unsafe fn new(sim: SimId, vtable: &'static RawWakerVTable) -> Wakers {
        Wakers { sim, vtable }
    }

    #[inline]
    pub(crate) fn make(self, target: Target) -> Waker {
        // SAFETY: as promised to `new`.
        unsafe { Waker::new(std::ptr::without_provenance(target.0 as usize), self.vtable) }
    }

    /// What `waker` wakes, if it is one of these.
    #[inline]
    pub(crate) fn target_of(self, waker: &Waker) -> Option<Target> {
        let target = Target(waker.data().addr() as u64);
        (std::ptr::eq(waker.vtable(), self.vtable) && target.is_in(self.sim)).then_some(target)
    }

    /// The same, or else the waker.
    #[inline]
    pub(crate) fn take(self, waker: Waker) -> Result<Target, Waker> {
        let Some(target) = self.target_of(&waker) else { return Err(waker) };
        // Dropping it would do nothing, slowly.
        std::mem::forget(waker);
        Ok(target)
    }
}

/// Something that a poll does to a task or a thread.
#[derive(Clone, Copy)]
pub(crate) enum Effect {
    /// Delivered even if the waker's host dies first. Channels wake once and rely on it.
    Wake(TaskKey),
    Unpark(ThreadKey),
    /// A thread that was preempted queues for a core.
    Requeue(ThreadKey),
    Abort(TaskKey),
    /// Another task has taken its place in a LIFO slot.
    Displace(TaskKey),
    /// The first wake of a task, which is cancelled if the process that spawned it dies first.
    Begin(TaskKey, ProcessId),
}

/// Something to do at a virtual time.
///
/// An event runs to completion while the clock stands still. It belongs to no host, costs no
/// CPU time and must not block. Events due at one instant fire in the order they were scheduled.
pub trait Event: 'static {
    /// Called once, when the time comes.
    fn fire(self: Box<Self>);
}

impl<F: FnOnce() + 'static> Event for F {
    fn fire(self: Box<Self>) {
        self();
    }
}

pub(crate) enum Action {
    Effect(Effect),
    Wake(Waker),
    /// See [`Timer::of_event_loop`](crate::timer::Timer::of_event_loop).
    Tick(HostId, Waker),
    Event(Box<dyn Event>),
    /// The process ends, if it still runs.
    Exit(ProcessId, End),
}
