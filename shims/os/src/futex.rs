//! Waiting on an address, which is what every lock, channel and parked thread comes down to.
//!
//! The queues belong to the real process, not to a simulation, because so do the locks: a real
//! thread, or a thread of another simulation, may release what a simulated thread waits for.
//! Queues are only touched `outside`, so the addresses that pick them leave no mark on a run.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering, fence};
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, Waker};

use libc::pid_t;
use sim_image::Single;
use sim_kernel::{outside, wake_later};

use crate::clock::Deadline;
use crate::errno::{Errno, Restart};
use crate::{current_pid, with};

/// An address to wait on. Nothing here reads from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Futex {
    /// The address space, or the object behind shared memory. Each run numbers those for itself,
    /// so it comes with the address of the run's `Os`.
    space: (usize, u64),
    address: usize,
    /// A wake reaches the waiters whose mask shares a bit with its own.
    mask: u32,
    is_robust: bool,
    restart: Restart,
}

/// How a wait ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Waited {
    /// There was no need to wait.
    Not,
    /// Somebody woke the waiter, perhaps for no reason.
    Woken,
    /// The deadline came first.
    TimedOut,
    /// A signal came first, and this is the error.
    Interrupted(Errno),
}

impl Futex {
    /// The futex at `address`.
    pub fn at<T>(address: *const T) -> Self {
        Self::within(0, address.addr())
    }

    /// The futex at `address` in an address space or a shared object. Our own space is 0.
    pub fn within(space: u64, address: usize) -> Self {
        let (space, address) = match space {
            0 => ((0, 0), sim_image::common_address(address)),
            _ => ((with(|os| std::ptr::from_ref(os).addr()), space), address),
        };
        Self { space, address, mask: u32::MAX, is_robust: false, restart: Restart::Always }
    }

    /// The same futex, for a wait that is also woken when any process ends, as a holder may have.
    pub fn robust(self) -> Self {
        Self { is_robust: true, ..self }
    }

    /// The same futex, for a wait that a signal's handler ends if it has a timeout, and otherwise
    /// unless the handler has `SA_RESTART`.
    pub fn interruptible(self, has_timeout: bool) -> Self {
        Self { restart: if has_timeout { Restart::Never } else { Restart::IfAsked }, ..self }
    }

    /// The same futex, for the waits and wakes that share a bit with `mask`.
    pub fn masked(self, mask: u32) -> Self {
        Self { mask, ..self }
    }

    /// Joins the queue and then, if `must_wait` still holds, blocks the simulated thread. No wake
    /// is missed between the two. `what` names the wait in a deadlock report.
    pub fn wait(
        self,
        what: &'static str,
        deadline: impl Into<Deadline>,
        must_wait: impl FnOnce() -> bool,
    ) -> Waited {
        let place = Place::join(self);
        let waited = must_wait();
        let woken = poll_fn(|context| place.poll(context.waker()));
        let failure = waited.then(|| crate::block_on(what, deadline, self.restart, woken).err());
        with(|os| os.futexes.of(self).borrow_mut().remove(&(place.pid, place.ticket)));
        match (waited, place.leave()) {
            (true, Left::AfterWake) => Waited::Woken,
            (true, Left::Unwoken) => {
                failure.flatten().map_or(Waited::TimedOut, Waited::Interrupted)
            }
            (false, Left::Unwoken) => Waited::Not,
            (false, Left::AfterWake) => {
                // This wake was meant for somebody who needs it.
                self.wake(1);
                Waited::Not
            }
        }
    }

    /// Wakes up to `limit` simulated threads, first come first served, and returns how many.
    /// Any thread may call it, simulated or not.
    pub fn wake(self, limit: usize) -> usize {
        self.take(limit, Waker::wake)
    }

    /// Runs `wait`, in which a real thread waits on this futex in the real kernel.
    pub fn with_real_waiter<R>(self, wait: impl FnOnce() -> R) -> R {
        let count = &self.bucket().real_waiters;
        count.fetch_add(1, Ordering::SeqCst);
        let result = wait();
        count.fetch_sub(1, Ordering::Relaxed);
        result
    }

    /// False if there is no point in asking the real kernel to wake anybody.
    pub fn may_have_real_waiters(self) -> bool {
        fence(Ordering::SeqCst);
        self.bucket().real_waiters.load(Ordering::Relaxed) > 0
    }

    fn take(self, limit: usize, wake: fn(Waker)) -> usize {
        let bucket = self.bucket();
        // Pairs with the fence in `join`: we see the waiter, or it sees what our caller wrote.
        fence(Ordering::SeqCst);
        if bucket.length.load(Ordering::Relaxed) == 0 {
            return 0;
        }
        let mut wakers = Vec::new();
        bucket.edit(|queue| {
            let mut at = 0;
            while wakers.len() < limit && at < queue.len() {
                let Self { space, address, mask, .. } = queue[at].futex;
                if (space, address) == (self.space, self.address) && mask & self.mask != 0 {
                    wakers.extend(queue.remove(at).map(|waiter| waiter.waker));
                } else {
                    at += 1;
                }
            }
        });
        let woken = wakers.len();
        wakers.into_iter().flatten().for_each(wake);
        woken
    }

    fn bucket(self) -> &'static Bucket {
        static BUCKETS: Single<[Bucket; 1024]> = Single::new([const { Bucket::new() }; 1024]);
        // Fibonacci hashing, because stacks and thread-locals lie at round distances.
        let hash = (self.address as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        &BUCKETS[(hash >> (u64::BITS - BUCKETS.len().ilog2())) as usize]
    }
}

struct Bucket {
    queue: Mutex<VecDeque<Waiter>>,
    length: AtomicUsize,
    real_waiters: AtomicUsize,
}

impl Bucket {
    const fn new() -> Self {
        Self {
            queue: Mutex::new(VecDeque::new()),
            length: AtomicUsize::new(0),
            real_waiters: AtomicUsize::new(0),
        }
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut VecDeque<Waiter>) -> R) -> R {
        outside(|| {
            let mut queue = self.queue.lock().unwrap_or_else(PoisonError::into_inner);
            let result = edit(&mut queue);
            self.length.store(queue.len(), Ordering::Relaxed);
            result
        })
    }
}

struct Waiter {
    futex: Futex,
    ticket: u64,
    waker: Option<Waker>,
}

/// A thread's place in a queue. It has been woken once it is no longer found there.
#[derive(Clone, Copy)]
struct Place {
    futex: Futex,
    pid: pid_t,
    ticket: u64,
}

enum Left {
    AfterWake,
    Unwoken,
}

impl Place {
    fn join(futex: Futex) -> Self {
        static TICKETS: Single<AtomicU64> = Single::new(AtomicU64::new(0));
        // Taken under the lock, so that each queue is in the order of its tickets.
        let ticket = futex.bucket().edit(|queue| {
            let ticket = TICKETS.fetch_add(1, Ordering::Relaxed);
            queue.push_back(Waiter { futex, ticket, waker: None });
            ticket
        });
        let place = Self { futex, pid: current_pid(), ticket };
        with(|os| os.futexes.of(futex).borrow_mut().insert((place.pid, ticket), place));
        fence(Ordering::SeqCst);
        place
    }

    fn poll(self, waker: &Waker) -> Poll<()> {
        let waker = waker.clone();
        let replaced = self.futex.bucket().edit(|queue| {
            let index = self.index_in(queue)?;
            Some(queue[index].waker.replace(waker))
        });
        if replaced.is_some() { Poll::Pending } else { Poll::Ready(()) }
    }

    fn index_in(self, queue: &VecDeque<Waiter>) -> Option<usize> {
        queue.binary_search_by_key(&self.ticket, |waiter| waiter.ticket).ok()
    }

    fn leave(self) -> Left {
        let waiter = self.futex.bucket().edit(|queue| queue.remove(self.index_in(queue)?));
        if waiter.is_some() { Left::Unwoken } else { Left::AfterWake }
    }

    /// A dead thread must not swallow a wake, be it one to come or one that it never acted on.
    fn abandon(self, wake: fn(Waker)) {
        if let Left::AfterWake = self.leave() {
            self.futex.take(1, wake);
        }
    }
}

/// The places held by this simulation's threads.
#[derive(Default)]
pub(crate) struct Waits {
    plain: Places,
    robust: Places,
}

type Places = RefCell<BTreeMap<(pid_t, u64), Place>>;

impl Waits {
    fn of(&self, futex: Futex) -> &Places {
        if futex.is_robust { &self.robust } else { &self.plain }
    }

    pub(crate) fn process_ended(&self, pid: pid_t) {
        for places in [&self.plain, &self.robust] {
            for (_, place) in places.borrow_mut().extract_if((pid, 0)..(pid + 1, 0), |_, _| true) {
                place.abandon(wake_later);
            }
        }
        self.robust
            .borrow()
            .values()
            .for_each(|place| _ = place.futex.take(usize::MAX, wake_later));
    }
}

impl Drop for Waits {
    fn drop(&mut self) {
        let places = [self.plain.take(), self.robust.take()];
        places.iter().flat_map(BTreeMap::values).for_each(|place| place.abandon(Waker::wake));
    }
}
