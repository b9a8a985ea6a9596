//! Taking tasks through the states in `state/task.rs`.

use std::num::NonZeroU64;
use std::rc::Rc;

use super::World;
use crate::base::{PoolKey, TaskId, TaskKey, ThreadKey};
use crate::state::task::{Rules, State, Task};
use crate::state::{Options, Ready};
use crate::{HostId, Site, Time};

#[derive(Clone, Debug)]
pub(crate) enum Place {
    Current,
    /// `None` if it is gone.
    Pool(Option<PoolKey>),
    Host(HostId),
    /// As `main` runs: on the only worker of a host with one core, otherwise beside the workers.
    Main(HostId),
    Thread(Options, Option<HostId>),
}

#[derive(Clone, Debug)]
pub(crate) struct NewTask {
    pub(crate) site: Site,
    pub(crate) name: Option<Rc<str>>,
    pub(crate) place: Place,
    pub(crate) rules: Rules,
}

impl World {
    #[inline]
    pub(crate) fn next_task_id(&mut self) -> TaskId {
        let id = TaskId(NonZeroU64::MIN.saturating_add(self.tasks_spawned));
        self.tasks_spawned += 1;
        id
    }

    /// The host and pool for a task, or `None` if that place is gone.
    fn resolve(&mut self, place: &Place) -> Option<(HostId, Option<PoolKey>)> {
        let pool = match *place {
            Place::Current => self.hosts[self.current_owner()].process.default_pool?,
            Place::Pool(pool) => pool?,
            Place::Main(host) if self.hosts[host].cores.count > 1 => return Some((host, None)),
            Place::Host(host) | Place::Main(host) => self.hosts[host].process.default_pool?,
            Place::Thread(_, host) => return Some((host.unwrap_or(self.current_owner()), None)),
        };
        let state = self.pools.get(pool).filter(|pool| !pool.closed)?;
        Some((state.host, Some(pool)))
    }

    pub(crate) fn add_task(&mut self, spawn: NewTask) -> (TaskId, Option<TaskKey>) {
        let id = self.next_task_id();
        let place = self.resolve(&spawn.place);
        let Some((host, pool)) = place.filter(|(host, _)| self.hosts[*host].process.alive) else {
            return (id, None);
        };
        let is_main = matches!(spawn.place, Place::Main(_));
        let thread = match spawn.place {
            Place::Thread(options, _) => Some(self.add_spawned_thread(host, options)),
            _ => None,
        };
        let key = self.tasks.insert(Task {
            id,
            state: State::Waiting,
            host,
            site: self.sites.index_of(spawn.site),
            rank: self.strategy.ranking.as_ref().map_or(0, |ranking| ranking.usual_rank(id)),
            name: spawn.name,
            pool,
            thread,
            rules: spawn.rules,
            is_lifo: false,
            aborted: false,
            finished: false,
            ready_at: Time::ZERO,
            wake_ahead: Time::ZERO,
            backlog: Default::default(),
            storage: None,
            joiner: None,
        });
        self.hosts[host].process.tasks.push(key);
        if is_main {
            self.hosts[host].process.main = Some(key);
        }
        if let Some(pool) = pool {
            self.pools[pool].tasks += 1;
        }
        (id, Some(key))
    }

    /// The main task of the host's process, until it ends.
    pub(crate) fn main_task(&self, host: HostId) -> Option<TaskKey> {
        self.hosts[host].process.main.filter(|&key| self.tasks.get(key).is_some())
    }

    /// Oldest first.
    pub(crate) fn tasks_of(&self, host: HostId) -> Vec<TaskKey> {
        let all = self.hosts[host].process.tasks.iter().copied();
        all.filter(|&key| self.tasks.get(key).is_some()).collect()
    }

    /// Whether `thread` is polling a future, which ends soon, and not running a thread's body.
    pub(crate) fn is_polling(&self, thread: ThreadKey) -> bool {
        self.threads[thread].task.is_some_and(|task| !self.tasks[task].rules.is_thread)
    }

    #[inline]
    pub(super) fn wake_task(&mut self, key: TaskKey) {
        let Some(task) = self.tasks.get_mut(key) else { return };
        match task.state {
            State::Waiting if task.is_lifo => task.state = State::InLifoSlot,
            State::Waiting => {
                self.prefetch_task(&self.tasks[key]);
                self.enqueue(key);
            }
            State::Ready | State::InLifoSlot => {}
            State::Running { .. } => task.state = State::Running { woken: true },
        }
    }

    pub(super) fn abort_task(&mut self, key: TaskKey) {
        if let Some(task) = self.tasks.get_mut(key) {
            task.aborted = true;
            self.wake_task(key);
        }
    }

    #[inline(always)]
    fn enqueue(&mut self, key: TaskKey) {
        let task = &mut self.tasks[key];
        let host = task.host;
        if !self.hosts[host].process.alive {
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
    pub(super) fn settle(&mut self, key: TaskKey) {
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
    pub(super) fn remove_task(&mut self, key: TaskKey) {
        let task = self.tasks.remove(key).expect("a task is removed once");
        debug_assert!(task.storage.is_none(), "the future has been dropped or leaked");
        self.to_wake.extend(task.joiner);
        self.hosts[task.host].process.note_ended_task(|key| self.tasks.get(key).is_some());
        if let Some(pool) = task.pool {
            self.leave_pool(pool);
        }
    }
}
