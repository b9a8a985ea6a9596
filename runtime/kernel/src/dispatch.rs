//! Who gets a core next. The seed chooses among hosts, then among what is ready on the host.

use crate::HostId;
use crate::context::Sim;
use crate::pool::PoolKey;
use crate::strategy::Among;
use crate::task::{self, TaskKey};
use crate::thread::{self, Role, ThreadKey};
use crate::world::World;

/// Something that waits for a core.
#[derive(Clone, Copy)]
pub(crate) enum Ready {
    /// A pool with a ready task and a worker to spare.
    Pool(PoolKey),
    /// A task that has a thread to itself.
    Task(TaskKey),
    /// A thread that was blocked.
    Thread(ThreadKey),
}

impl World {
    #[inline(always)]
    pub(crate) fn queue_for_core(&mut self, host: HostId, ready: Ready) {
        self.hosts[host].ready.push(ready);
        self.list_if_startable(host);
    }

    #[inline(always)]
    pub(crate) fn list_if_startable(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        if !host.listed && host.can_start() {
            host.listed = true;
            self.startable.push(id);
        }
    }

    /// Gives a core to something that is ready, and returns its thread.
    #[inline]
    pub(crate) fn start_something(&mut self, sim: &Sim) -> Option<ThreadKey> {
        while !self.startable.is_empty() {
            let id = self.startable.swap_remove(self.order.pick(self.startable.len()));
            let host = &mut self.hosts[id];
            host.listed = false;
            if !host.can_start() {
                continue;
            }
            let len = host.ready.len();
            let chosen = self.choose(Among::Host(id), len);
            let ready = self.hosts[id].ready.swap_remove(chosen);
            let thread = self.thread_for(sim, ready);
            if let Some(thread) = thread {
                self.take_core(thread);
            }
            self.list_if_startable(id);
            if thread.is_some() {
                return thread;
            }
        }
        None
    }

    #[inline]
    fn thread_for(&mut self, sim: &Sim, ready: Ready) -> Option<ThreadKey> {
        let (task, thread) = match ready {
            Ready::Thread(thread) => return Some(thread),
            Ready::Pool(pool) => self.assign_worker(sim, pool)?,
            Ready::Task(key) => {
                let task = &self.tasks[key];
                let (host, thread) = (task.host, task.thread);
                (key, thread.unwrap_or_else(|| self.add_worker(sim, host, Role::Own)))
            }
        };
        self.assign(task, thread);
        Some(thread)
    }

    #[inline]
    pub(crate) fn assign(&mut self, task_key: TaskKey, thread_key: ThreadKey) {
        let (task, thread) = (&mut self.tasks[task_key], &mut self.threads[thread_key]);
        task.state = task::State::Running { woken: false };
        task.thread = Some(thread_key);
        thread.task = Some(task_key);
        thread.spawns_into = task.pool;
        thread.ready_at = task.ready_at;
    }

    /// The world has caught up with a job that ran to its end. Returns whether the thread has
    /// kept its core for another.
    #[inline]
    pub(crate) fn finish_job(&mut self, sim: &Sim, key: ThreadKey) -> bool {
        let thread = &mut self.threads[key];
        let (role, task) = (thread.role, thread.task.take());
        let stays = task.is_some_and(|task| role != Role::Own || !self.tasks[task].finished);
        if let Some(task) = task {
            self.settle(task);
        }
        if let (Role::Worker(pool), true) = (role, stays)
            && self.keep_worker(pool, key)
        {
            return true;
        }
        self.release_core(key);
        self.threads[key].state = thread::State::Idle;
        match role {
            Role::Worker(pool) if stays => self.return_worker(pool, key),
            Role::Own if stays => {}
            _ => self.remove_thread(sim, key),
        }
        false
    }

    /// Gives a worker the next task of its pool, if that is what would come of its queueing again.
    #[inline]
    fn keep_worker(&mut self, pool: PoolKey, key: ThreadKey) -> bool {
        let thread = &self.threads[key];
        let host = &self.hosts[thread.host];
        let is_free = thread.holds_slot && thread.awaited_by.is_empty() && !host.paused;
        if self.pools[pool].ready.is_empty() || !is_free || !host.ready.is_empty() {
            return false;
        }
        let is_quiet = self.startable.is_empty() && self.to_wake.is_empty();
        if !is_quiet || self.next_due() <= self.now || self.verdict.is_reached() {
            return false;
        }
        let Some(task) = self.pop_ready(pool) else { return false };
        if self.tasks[task].pinned && self.tasks[task].thread != Some(key) {
            self.pools[pool].ready.push_front(task);
            return false;
        }
        self.assign(task, key);
        self.begin_step(key);
        true
    }
}
