//! Sets of tasks that share workers.

use std::collections::VecDeque;
use std::task::Waker;

use smallvec::SmallVec;

use super::strategy::{Candidate, best_of};
use super::task::Tasks;
use crate::base::{TaskKey, ThreadKey};
use crate::{HostId, Rng, Time};

/// In `measured`, the seed picks among at most this many tasks that became ready together.
const MAX_TIED: usize = 16;

/// A ready list of this length outgrows the processor's cache.
const LONG: usize = 1024;

const DRAWN_AHEAD: u8 = 8;

/// Which ready task is polled next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Any; the seed picks. In `measured`, only among those that have been ready longest.
    #[default]
    Seeded,
    /// The one that has been ready longest.
    Fifo,
}

/// How a pool imitates a multi-thread runtime of tokio.
#[derive(Clone, Copy, Debug)]
pub struct Workers {
    /// How many there are.
    pub count: usize,
    /// Whether each has a LIFO slot.
    pub have_lifo_slots: bool,
}

pub(crate) struct Runtime {
    pub(crate) workers: Workers,
    /// If the kernel makes the workers.
    pub(crate) stack_size: Option<usize>,
    /// Whether this run's workers take the driver along into a poll that blocks.
    pub(crate) can_lose_driver: bool,
    pub(crate) has_lost_driver: bool,
    /// The workers whose present poll has blocked, and when the last one did.
    pub(crate) blocked: Vec<ThreadKey>,
    pub(crate) blocked_at: Time,
    /// Those whose timer or socket is ready, and who wait for the driver to find out.
    pub(crate) waiting: Vec<Waker>,
}

impl Runtime {
    pub(crate) fn new(workers: Workers, stack_size: Option<usize>, seed: u64) -> Box<Runtime> {
        let (has_lost_driver, blocked, blocked_at, waiting) = Default::default();
        // Not tied to the strategy or the races, which go by the lowest four bits.
        let can_lose_driver = (seed ^ seed >> 4) % 2 == 1;
        Box::new(Runtime {
            workers,
            stack_size,
            can_lose_driver,
            has_lost_driver,
            blocked,
            blocked_at,
            waiting,
        })
    }

    #[inline(always)]
    pub(crate) fn is_undriven(&self) -> bool {
        self.has_lost_driver || self.blocked.len() >= self.workers.count
    }
}

#[derive(Default)]
pub(crate) struct Pool {
    pub(crate) host: HostId,
    pub(crate) tasks: u32,
    pub(crate) closed: bool,
    pub(crate) order: Order,
    pub(crate) ready: VecDeque<TaskKey>,
    /// How many at the front of `ready` have been drawn already.
    drawn: u8,
    /// How many more polls may be under way. Always 0 in a driven pool.
    pub(crate) free_workers: u32,
    pub(crate) is_driven: bool,
    /// Workers are made when they are first needed.
    pub(crate) idle: SmallVec<[ThreadKey; 2]>,
    pub(crate) runtime: Option<Box<Runtime>>,
    /// How many threads are each kept for one pinned task.
    pub(crate) reserved: u32,
    /// It is in its host's ready list.
    pub(crate) listed: bool,
    /// The driver.
    pub(crate) waiter: Option<Waker>,
    /// Whoever finds a driver for each task that becomes ready.
    pub(crate) dispatcher: Option<Waker>,
}

impl Pool {
    pub(crate) fn new(host: HostId, workers: u32, order: Order) -> Pool {
        Pool { host, order, free_workers: workers, is_driven: workers == 0, ..Pool::default() }
    }

    /// How many of the ready tasks, from the front, could be polled next.
    pub(crate) fn eligible(&self) -> usize {
        match self.order {
            Order::Seeded => self.ready.len(),
            Order::Fifo => self.ready.len().min(1),
        }
    }

    /// Takes `worker` for a poll, if it is the one that has been idle for the shortest time.
    #[inline(always)]
    pub(crate) fn take_if_next(&mut self, worker: ThreadKey) -> bool {
        let is_next = self.free_workers > 0 && self.idle.last() == Some(&worker);
        if is_next {
            self.idle.pop();
            self.free_workers -= 1;
        }
        is_next
    }

    /// Whether it has to join its host's ready list now.
    #[inline(always)]
    pub(crate) fn becomes_listed(&mut self) -> bool {
        let joins = self.free_workers > 0 && !self.ready.is_empty() && !self.listed;
        self.listed |= joins;
        joins
    }

    /// The highest ranked of the first `len` ready tasks, looking from `first` on.
    #[inline]
    pub(crate) fn best(
        &self,
        tasks: &Tasks,
        len: usize,
        first: usize,
        now: Time,
    ) -> (usize, Candidate) {
        best_of(len, first, |index| Candidate::of(tasks, self.ready[index], None, now))
    }

    /// Takes any ready task, evenly.
    #[inline(always)]
    pub(crate) fn pop_any(&mut self, tasks: &Tasks, rng: &mut Rng) -> Option<TaskKey> {
        if self.ready.len() >= LONG || self.drawn > 0 {
            return self.pop_drawn(tasks, rng);
        }
        self.ready.swap_remove_back(rng.pick(self.ready.len()))
    }

    /// No cache holds the tasks of a long list. So the next few are drawn ahead of their turn and
    /// moved to the front, and fetched meanwhile.
    #[inline(never)]
    fn pop_drawn(&mut self, tasks: &Tasks, rng: &mut Rng) -> Option<TaskKey> {
        let Pool { ready, drawn, .. } = self;
        while *drawn < DRAWN_AHEAD && ready.len() >= LONG {
            let place = usize::from(*drawn);
            ready.swap(place, place + rng.pick(ready.len() - place));
            tasks.prefetch(ready[place].pack());
            *drawn += 1;
        }
        if let Some(&soon) = ready.get(usize::from(DRAWN_AHEAD / 2)) {
            tasks[soon].prefetch(128);
        }
        *drawn -= 1;
        ready.pop_front()
    }

    #[inline(never)]
    pub(crate) fn pop_oldest(&mut self, tasks: &Tasks, rng: &mut Rng) -> Option<TaskKey> {
        let ready = &mut self.ready;
        let since = |&task: &TaskKey| tasks[task].ready_at;
        let oldest = since(ready.front()?);
        let tied = ready.iter().take(MAX_TIED).take_while(|task| since(task) == oldest);
        ready.remove(rng.pick(tied.count()))
    }
}
