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
    pub(crate) fn queue_for_core(&mut self, id: HostId, ready: Ready) {
        let host = &mut self.hosts[id];
        host.ready.push(ready);
        host.list_if_startable(id, &mut self.startable);
    }

    /// Gives a core to something that is ready, and returns its thread.
    #[inline(never)]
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
            self.hosts[id].list_if_startable(id, &mut self.startable);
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

    #[inline(always)]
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
    #[inline(always)]
    pub(crate) fn finish_job(&mut self, sim: &Sim, key: ThreadKey) -> bool {
        let thread = &mut self.threads[key];
        let (Role::Worker(pool), Some(task)) = (thread.role, thread.task) else {
            self.finish_other_job(sim, key);
            return false;
        };
        thread.task = None;
        self.settle(task);
        if self.keep_worker(pool, key) {
            return true;
        }
        self.release_core(key);
        self.return_worker(pool, key);
        false
    }

    /// That of a thread with a task of its own, or with none.
    #[inline(never)]
    fn finish_other_job(&mut self, sim: &Sim, key: ThreadKey) {
        let task = self.threads[key].task.take();
        let stays = task.is_some_and(|task| !self.tasks[task].finished);
        task.into_iter().for_each(|task| self.settle(task));
        self.release_core(key);
        self.threads[key].state = thread::State::Idle;
        if !stays {
            self.remove_thread(sim, key);
        }
    }
}
