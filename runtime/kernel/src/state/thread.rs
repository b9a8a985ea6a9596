//! The life of a thread.
//!
//! ```text
//! Idle --start--> Running --stop--> Busy --catch up--> Idle, Running or Blocked
//!                    ^                                                     |
//!                    +---------------start------- Ready <------wake--------+
//! ```
//!
//! It holds a core exactly when it is `Running` or `Busy`. One that is `Busy` may be `Preempted` for a while.

use std::backtrace::Backtrace;
use std::ops::{Deref, DerefMut};

use super::atomics::Atomics;
use super::tally::Tally;
use super::wake::Action;
use crate::base::{Key, OfThread, PoolKey, Slab, TaskKey, ThreadId, ThreadKey};
use crate::memory::fiber::{Fiber, Fibers};
use crate::{HostId, Panic, Time};

/// What an event loop says that it waits for. It may be woken early, and then looks again.
pub const EVENT_LOOP: &str = "epoll_wait";

/// How to make a thread.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// What reports call it.
    pub name: Option<String>,
    /// By default 8 MiB.
    pub stack_size: Option<usize>,
}

/// What a thread does once the world has caught up with it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Then {
    /// Run on, on the same core.
    Resume,
    /// The same. Should its process die first, it runs on then, to the end of its poll.
    ResumeEvenIfDead,
    /// The same for a thread that did not ask to stop, and so may hold locks. It may have a `stall`.
    Interrupted,
    /// Give up the core and wait to be woken.
    Block,
    /// Give up the core; the job is done.
    #[default]
    Finish,
}

impl Then {
    #[inline(always)]
    pub(crate) fn ends_step(self) -> bool {
        matches!(self, Then::Block | Then::Finish)
    }
}

/// Work that keeps a core busy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Held {
    Until(Time, Key<ThreadKey>),
    /// The host is paused.
    Frozen {
        nanos_left: u64,
    },
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    Idle,
    Ready,
    Running,
    Busy(Held),
    Preempted,
    Blocked,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Role {
    Worker(PoolKey),
    /// It serves one task, and exits with it.
    #[default]
    Own,
}

/// What a poll has had from the driver of tokio's timers and sockets.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Driver {
    #[default]
    Nothing,
    /// An event that has just happened, so its worker was the one that ran the driver.
    Event,
    /// It would have had one, but nobody runs the driver.
    Missed,
}

#[derive(Default)]
pub(crate) struct Thread {
    pub(crate) id: ThreadId,
    pub(crate) name: Option<Box<str>>,
    pub(crate) host: HostId,
    position: u32,
    pub(crate) role: Role,
    pub(crate) state: State,
    pub(crate) then: Then,
    /// See [`set_lingering`](crate::thread::set_lingering).
    pub(crate) lingers: bool,

    /// `None` while it runs.
    pub(crate) fiber: Option<Box<Fiber>>,
    /// A job has frames on its stack.
    pub(crate) mid_job: bool,
    pub(crate) task: Option<TaskKey>,
    /// It counts as one of its pool's workers.
    pub(crate) holds_slot: bool,
    /// It is kept for the pinned task that it polled last, and polls no other.
    pub(crate) reserved: bool,
    /// Ready tasks that are pinned to it.
    pub(crate) awaited_by: Vec<TaskKey>,

    /// The pool for which it polls its task, until it lets another worker take its place.
    pub(crate) works_for: Option<PoolKey>,
    /// The task in its LIFO slot.
    pub(crate) lifo: Option<TaskKey>,
    pub(crate) driver: Driver,
    /// Where it was started, for the first few.
    pub(crate) origin: Option<Box<Backtrace>>,
    /// Its wait is to end as if its deadline had come.
    pub(crate) times_out_early: bool,
    /// See [`interject`](crate::thread::interject).
    pub(crate) interjection: Option<fn()>,
    /// Within [`process::shared`](crate::process::shared).
    pub(crate) sharing: bool,
    pub(crate) untimed: bool,
    /// Its latest panic, and whether that was still on its way when the thread last stopped.
    pub(crate) panic: Option<Box<Panic>>,
    pub(crate) is_panicking: bool,

    /// It was woken while it was not blocked.
    pub(crate) notified: bool,
    pub(crate) unparks: u32,
    pub(crate) waits_for: &'static str,
    pub(crate) alarm: Option<Key<Action>>,
    pub(crate) wake_ahead: Time,

    pub(crate) ready_at: Time,
    pub(crate) idle_since: Time,
    pub(crate) core_since: Time,
    pub(crate) step_start: Time,
    pub(crate) clock_reads: u32,

    /// How many of its steps have ended.
    pub(crate) steps: u64,
    pub(crate) tally: Tally,
    pub(crate) atomics: Atomics,
    /// The work that is left for later time slices.
    pub(crate) owed: u64,
    /// For how long it is to give up its core.
    pub(crate) stall: Option<u64>,
    /// It was last interrupted to let others run, and not to wait for its own work.
    pub(crate) is_switched: bool,
    /// Its job is a pinned task, which may share what is not `Send` with any other.
    pub(crate) is_local: bool,
    pub(crate) waits_for_lock: bool,
}

pub(crate) struct Threads {
    all: Slab<Thread, OfThread>,
    pub(crate) spawned: u64,
    pub(crate) fibers: &'static Fibers,
}

impl Threads {
    pub(crate) fn new(fibers: &'static Fibers) -> Threads {
        Threads { all: Slab::default(), spawned: 0, fibers }
    }

    /// Adds a thread, also to the `roster` of its process.
    pub(crate) fn add(
        &mut self,
        host: HostId,
        roster: &mut Vec<ThreadKey>,
        role: Role,
        fiber: Fiber,
        now: Time,
    ) -> ThreadKey {
        self.spawned += 1;
        let key = self.all.insert(Thread {
            id: ThreadId(self.spawned),
            host,
            position: roster.len() as u32,
            role,
            fiber: Some(Box::new(fiber)),
            idle_since: now,
            ready_at: now,
            ..Thread::default()
        });
        roster.push(key);
        key
    }

    /// If it is in the middle of a job, that never goes on.
    pub(crate) fn retire(&mut self, key: ThreadKey, roster: &mut Vec<ThreadKey>) {
        let thread = self.all.remove(key).expect("a thread is removed once");
        roster.swap_remove(thread.position as usize);
        if let Some(&moved) = roster.get(thread.position as usize) {
            self.all[moved].position = thread.position;
        }
        if let Some(fiber) = thread.fiber {
            self.fibers.recycle(*fiber);
        }
    }
}

impl Deref for Threads {
    type Target = Slab<Thread, OfThread>;

    #[inline(always)]
    fn deref(&self) -> &Self::Target {
        &self.all
    }
}

impl DerefMut for Threads {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.all
    }
}
