//! The loop, and the only code that sees cores, threads, tasks and the meter together.
//!
//! Start at `steps.rs`. Nothing here runs the user's code, so the world is never borrowed twice.

mod charge;
mod cores;
mod dispatch;
mod failures;
mod hurry;
mod pools;
mod preemption;
mod prefetch;
mod processes;
mod report;
mod runtime;
mod shortcut;
mod slices;
mod steps;
mod tasks;
mod threads;
mod wakes;

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;

pub(crate) use self::preemption::{Before, NEAR_NANOS};
pub(crate) use self::steps::{Turn, run};
pub(crate) use self::tasks::{NewTask, Place};
use crate::base::{OfPool, PoolKey, Queue, Slab, TaskKey, ThreadKey, Variations};
use crate::journal::{Journal, Mark};
use crate::memory::fiber::Fibers;
use crate::state::coverage::Coverage;
use crate::state::races::Races;
use crate::state::{
    Action, Host, Hosts, Inbox, Meter, Pool, Sites, Strategy, Task, Tasks, Thread, Threads, Wakers,
};
use crate::verdict::Verdict;
use crate::{Config, Cpu, HostId, ProcessId, Time, outside};

pub(crate) struct World {
    /// Everything before this has happened.
    now: Time,
    /// The running thread's clock: its start plus its cost so far. Otherwise equal to `now`.
    local: Time,
    running: Option<ThreadKey>,
    /// Threads that hold a core until the world has caught up with them. They are due within
    /// microseconds, so they would be the costliest entries of `events`.
    busy: Queue<ThreadKey>,
    /// Hosts with a free core and something ready for it.
    startable: Vec<HostId>,
    /// The next turn, if the thread that stopped last has found it already.
    handed_back: Option<Turn>,
    /// Threads that were stopped in the middle of a pinned task's poll.
    interrupted: Vec<ThreadKey>,
    /// The running thread is being hurried by another, or by an event, so the world stands still.
    is_nested: bool,
    /// A thread that spins, and how many steps had stopped when it began to.
    spinner: Option<ThreadKey>,
    steps_before_spin: u64,

    hosts: Hosts,
    threads: Threads,
    tasks: Tasks,
    tasks_spawned: u64,
    pools: Slab<Pool, OfPool>,
    meter: Meter,
    sites: Sites,
    strategy: Strategy,
    races: Option<Box<Races>>,
    coverage: Option<Coverage>,
    wakers: Wakers,
    /// `None` if no real thread could write to it.
    inbox: Option<Arc<Inbox>>,

    pub(crate) time_limit: Time,
    pub(crate) events: Queue<Action>,
    /// Wakers may run any code, so they wait here until the world is no longer borrowed.
    pub(crate) to_wake: VecDeque<Waker>,
    pub(crate) journal: Journal,
    pub(crate) verdict: Verdict,
}

/// Lets the layers above read a part of the world.
macro_rules! reader {
    ($field:ident -> &$type:ty) => { reader!($field, &$type, &); };
    ($field:ident -> $type:ty) => { reader!($field, $type); };
    ($field:ident, $type:ty $(, $borrow:tt)?) => {
        #[inline(always)]
        pub(crate) fn $field(&self) -> $type {
            $($borrow)? self.$field
        }
    };
}

impl World {
    pub(crate) fn new(
        mut config: Config,
        variations: Variations,
        fibers: &'static Fibers,
        wakers: Wakers,
        inbox: Arc<Inbox>,
    ) -> World {
        // In a shared process, what earlier runs have done changes which atomics a run uses.
        let has_races =
            sim_image::is_instrumented() && config.isolated && config.cpu != Cpu::Measured;
        let is_covered = config.observer.as_ref().is_some_and(|observer| observer.wants_coverage());
        World {
            now: Time::ZERO,
            local: Time::ZERO,
            running: None,
            busy: Queue::default(),
            startable: Vec::new(),
            handed_back: None,
            interrupted: Vec::new(),
            is_nested: false,
            spinner: None,
            steps_before_spin: 0,
            hosts: Hosts::default(),
            threads: Threads::new(fibers),
            tasks: Tasks::default(),
            tasks_spawned: 0,
            pools: Slab::default(),
            meter: Meter::new(&mut config, &variations.others, fibers.are_real_threads()),
            sites: Sites::default(),
            strategy: Strategy::of_seed(config.seed, &variations.others),
            races: has_races.then(|| Races::of_seed(config.seed, &variations.others)).flatten(),
            coverage: is_covered.then(|| outside(Coverage::new)).flatten(),
            wakers,
            inbox: (!config.isolated).then_some(inbox),
            time_limit: Time::ZERO + config.time_limit,
            events: Queue::default(),
            to_wake: VecDeque::new(),
            journal: Journal::new(config.observer, config.gate, variations),
            verdict: Verdict::default(),
        }
    }

    reader!(now -> Time);
    reader!(local -> Time);
    reader!(running -> Option<ThreadKey>);
    reader!(hosts -> &Hosts);
    reader!(threads -> &Threads);
    reader!(tasks -> &Tasks);
    reader!(meter -> &Meter);

    #[inline(always)]
    pub(crate) fn host_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.hosts[id]
    }

    #[inline(always)]
    pub(crate) fn task_mut(&mut self, key: TaskKey) -> Option<&mut Task> {
        self.tasks.get_mut(key)
    }

    #[inline(always)]
    pub(crate) fn pool_mut(&mut self, key: PoolKey) -> Option<&mut Pool> {
        self.pools.get_mut(key)
    }

    #[inline(always)]
    pub(crate) fn running_thread(&mut self) -> Option<&mut Thread> {
        if let Some(key) = self.running { Some(&mut self.threads[key]) } else { None }
    }

    /// When the next thing happens by itself, or [`Time::MAX`].
    #[inline(always)]
    pub(crate) fn next_due(&self) -> Time {
        self.events.next_due().min(self.busy.next_due())
    }

    #[inline]
    pub(crate) fn advance_to(&mut self, time: Time) {
        debug_assert!(time >= self.now);
        (self.now, self.local) = (time, time);
    }

    /// Moves the world up to the local clock if nothing else happens before then, which saves
    /// a trip through the queue. Returns whether the two now agree.
    #[inline]
    pub(crate) fn skip_to_local(&mut self) -> bool {
        let local = self.local;
        let is_unsliced = !self.meter.is_counted() || local.nanos_since(self.now) <= NEAR_NANOS;
        let is_quiet = self.startable.is_empty() && self.next_due() > local;
        if is_quiet && is_unsliced && !self.is_nested && local <= self.time_limit {
            self.now = local;
        }
        self.now == local
    }

    /// Where the caller runs.
    #[inline(always)]
    pub(crate) fn current_host(&self) -> HostId {
        if let Some(key) = self.running { self.threads[key].host } else { HostId::SHARED }
    }

    /// Whether the caller's process has died.
    #[inline(always)]
    pub(crate) fn is_dead(&self) -> bool {
        !self.hosts[self.current_host()].process.alive
    }

    /// Whose is what the caller makes.
    #[inline]
    pub(crate) fn current_owner(&self) -> HostId {
        let Some(key) = self.running else { return HostId::SHARED };
        let thread = &self.threads[key];
        if thread.sharing { HostId::SHARED } else { thread.host }
    }

    #[inline(always)]
    pub(crate) fn current_process(&self) -> ProcessId {
        self.hosts.process(self.current_owner())
    }

    #[inline(always)]
    pub(crate) fn mark(&mut self, mark: &Mark<'_>) {
        self.journal.mark(self.local, mark);
    }

    /// The steps so far, the time, and whether a step is under way. Steps do not count during a spin,
    /// which may never end however many others go by.
    ///
    /// # Safety
    /// `world` must be live. It may be borrowed: a number that is being written reads as its old
    /// value or its new one.
    pub(crate) unsafe fn glance(world: *const World) -> (u64, Time, bool) {
        // SAFETY: each field is a single word, read without a reference.
        unsafe {
            let steps = match (&raw const (*world).spinner).read_volatile() {
                Some(_) => (&raw const (*world).steps_before_spin).read_volatile(),
                None => (&raw const (*world).journal.steps).read_volatile(),
            };
            let running = (&raw const (*world).running).read_volatile();
            (steps, (&raw const (*world).now).read_volatile(), running.is_some())
        }
    }
}
