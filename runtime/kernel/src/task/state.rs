//! The life of a task.
//!
//! ```text
//! Waiting --wake--> Ready --start--> Running --catch up--> Waiting, Ready, or removed
//! ```
//!
//! A task stays `Running` until the world has caught up with its poll, so its clock never runs
//! backwards, and nobody sees it finish early. It is in a queue exactly when it is `Ready`.

use std::task::Waker;

use super::TaskId;
use super::body::Rules;
use super::storage::Storage;
use crate::cpu::SiteIndex;
use crate::dispatch::Ready;
use crate::pool::PoolKey;
use crate::slab::{Key, Slab};
use crate::strategy::Rank;
use crate::thread::ThreadKey;
use crate::world::World;
use crate::{HostId, Time};

pub(crate) type TaskKey = Key<Task>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum State {
    Waiting,
    Ready,
    Running { woken: bool },
}

pub(crate) struct Task {
    pub(crate) id: TaskId,
    pub(crate) state: State,
    pub(crate) host: HostId,
    pub(crate) site: SiteIndex,
    /// In a run that ranks its tasks.
    pub(crate) rank: Rank,
    pub(crate) name: Option<&'static str>,
    /// The pool that polls it, or `None` if it has a thread to itself.
    pub(crate) pool: Option<PoolKey>,
    /// The thread that polled it last.
    pub(crate) thread: Option<ThreadKey>,
    pub(super) rules: Rules,
    /// No other thread may poll it.
    pub(crate) pinned: bool,
    /// Its next poll drops the future.
    pub(crate) aborted: bool,
    /// The future is gone, though the world may not have caught up with that.
    pub(crate) finished: bool,
    pub(crate) ready_at: Time,
    /// The latest time for which a wake has been stamped.
    pub(crate) wake_ahead: Time,
    /// `None` while the task is being polled, and once it has finished.
    pub(super) storage: Option<Storage>,
    pub(crate) joiner: Option<Waker>,
}

impl Task {
    /// Whether its future is intact, and not in the middle of a poll.
    pub(crate) fn is_droppable(&self) -> bool {
        self.storage.is_some()
    }

    /// Starts fetching the first `bytes` of its future into the processor's cache.
    #[inline(always)]
    pub(crate) fn prefetch(&self, bytes: usize) {
        self.storage.iter().for_each(|storage| storage.prefetch(bytes));
    }
}

/// The tasks of a host, oldest first. Those that have ended are swept out in batches.
#[derive(Default)]
pub(crate) struct Roster {
    keys: Vec<TaskKey>,
    ended: usize,
}

impl Roster {
    pub(super) fn push(&mut self, task: TaskKey) {
        self.keys.push(task);
    }

    fn note_removal(&mut self, tasks: &Slab<Task>) {
        self.ended += 1;
        if 4 * self.ended > 3 * self.keys.len() {
            self.keys.retain(|&key| tasks.get(key).is_some());
            self.ended = 0;
        }
    }
}

impl World {
    /// Oldest first.
    pub(crate) fn tasks_of(&self, host: HostId) -> Vec<TaskKey> {
        let all = self.hosts[host].tasks.keys.iter().copied();
        all.filter(|&key| self.tasks.get(key).is_some()).collect()
    }

    /// Whether `thread` is polling a future, which ends soon, and not running a thread's body.
    pub(crate) fn is_polling(&self, thread: ThreadKey) -> bool {
        self.threads[thread].task.is_some_and(|task| !self.tasks[task].rules.is_thread)
    }

    #[inline]
    pub(crate) fn wake_task(&mut self, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        match task.state {
            State::Waiting => {
                self.prefetch_task(&self.tasks[key]);
                self.enqueue(key);
            }
            State::Ready => {}
            State::Running { .. } => task.state = State::Running { woken: true },
        }
    }

    pub(crate) fn abort_task(&mut self, key: TaskKey) {
        if let Some(task) = self.tasks.get_mut(key) {
            task.aborted = true;
            self.wake_task(key);
        }
    }

    #[inline(always)]
    fn enqueue(&mut self, key: TaskKey) {
        let task = &mut self.tasks[key];
        let host = task.host;
        if !self.hosts[host].up {
            task.state = State::Waiting;
            return;
        }
        task.state = State::Ready;
        task.ready_at = self.local;
        match task.pool {
            Some(pool) => self.queue_in_pool(pool, key),
            None => self.queue_for_core(host, Ready::Task(key)),
        }
    }

    /// The world has caught up with the task's poll.
    #[inline(always)]
    pub(crate) fn settle(&mut self, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        if task.finished {
            self.remove_task(key);
        } else if task.state == (State::Running { woken: true }) {
            self.enqueue(key);
        } else {
            task.state = State::Waiting;
        }
    }

    /// From now on the task is seen to have ended.
    pub(crate) fn remove_task(&mut self, key: TaskKey) {
        let task = self.tasks.remove(key).expect("a task is removed once");
        debug_assert!(task.storage.is_none(), "the future has been dropped or leaked");
        self.to_wake.extend(task.joiner);
        self.hosts[task.host].tasks.note_removal(&self.tasks);
        if let Some(pool) = task.pool {
            self.leave_pool(pool);
        }
    }
}
