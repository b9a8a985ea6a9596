//! All that the kernel knows about a run.
//!
//! Each module adds the methods for its own part. None of them runs the user's code, so the
//! world is never borrowed twice.

use std::collections::VecDeque;
use std::task::Waker;

use crate::cpu::{Meter, Sites};
use crate::digest::Digest;
use crate::event::Action;
use crate::failure::Verdict;
use crate::fault::Gate;
use crate::fiber::Fiber;
use crate::host::Hosts;
use crate::pool::PoolState;
use crate::queue::Queue;
use crate::scheduler::Turn;
use crate::slab::Slab;
use crate::strategy::Ranking;
use crate::task::Task;
use crate::thread::{Thread, ThreadKey};
use crate::{Config, HostId, Observer, Rng, Time};

pub(crate) struct World {
    /// Everything before this has happened.
    pub(crate) now: Time,
    /// The running thread's clock: its start plus its cost so far. Otherwise equal to `now`.
    pub(crate) local: Time,
    pub(crate) running: Option<ThreadKey>,
    pub(crate) time_limit: Time,

    pub(crate) events: Queue<Action>,
    /// Threads that hold a core until the world has caught up with them. They are due within
    /// microseconds, so they would be the costliest entries of the large queue above.
    pub(crate) busy: Queue<ThreadKey>,
    /// Hosts with a free core and something ready for it.
    pub(crate) startable: Vec<HostId>,
    /// Wakers may run any code, so they wait here until the world is no longer borrowed.
    pub(crate) to_wake: VecDeque<Waker>,
    /// The next turn, if the thread that stopped last has found it already.
    pub(crate) handed_back: Option<Turn>,

    pub(crate) hosts: Hosts,
    pub(crate) pools: Slab<PoolState>,
    pub(crate) tasks: Slab<Task>,
    pub(crate) threads: Slab<Thread>,
    pub(crate) tasks_spawned: u64,
    pub(crate) threads_spawned: u64,
    /// The fibers that workers take turns on once there are very many.
    #[expect(clippy::vec_box, reason = "they move to and from threads at every poll")]
    pub(crate) common_fibers: Vec<Box<Fiber>>,

    pub(crate) order: Rng,
    pub(crate) ranking: Option<Box<Ranking>>,
    pub(crate) meter: Meter,
    pub(crate) sites: Sites,
    pub(crate) steps: u64,
    pub(crate) digest: Digest,
    pub(crate) observer: Option<Box<dyn Observer>>,
    /// Whether the observer is given marks.
    pub(crate) traced: bool,
    pub(crate) gate: Option<Box<dyn Gate>>,
    pub(crate) verdict: Verdict,
    pub(crate) switch_hook: Option<fn(HostId)>,
}

impl World {
    pub(crate) fn new(mut config: Config, real_threads: bool) -> World {
        World {
            now: Time::ZERO,
            local: Time::ZERO,
            running: None,
            time_limit: Time::ZERO + config.time_limit,
            events: Queue::default(),
            busy: Queue::default(),
            startable: Vec::new(),
            to_wake: VecDeque::new(),
            handed_back: None,
            hosts: Hosts::default(),
            pools: Slab::default(),
            tasks: Slab::default(),
            threads: Slab::default(),
            tasks_spawned: 0,
            threads_spawned: 0,
            common_fibers: Vec::new(),
            order: Rng::from_seed(config.seed, "scheduling", 0),
            ranking: Ranking::of_seed(config.seed),
            meter: Meter::new(&mut config, real_threads),
            sites: Sites::default(),
            steps: 0,
            digest: Digest::START,
            traced: config.observer.as_ref().is_some_and(|observer| observer.wants_marks()),
            observer: config.observer,
            gate: config.gate,
            verdict: Verdict::default(),
            switch_hook: None,
        }
    }

    /// When the next thing happens by itself, or [`Time::MAX`].
    #[inline]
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
        if self.startable.is_empty() && self.next_due() > local && local <= self.time_limit {
            self.now = local;
        }
        self.now == local
    }

    #[inline]
    pub(crate) fn running_thread(&mut self) -> Option<&mut Thread> {
        Some(&mut self.threads[self.running?])
    }
}
