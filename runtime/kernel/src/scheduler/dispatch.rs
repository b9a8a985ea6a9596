//! Who gets a core next. The seed chooses among hosts, then among what is ready on the host.

use super::World;
use crate::HostId;
use crate::base::{TaskKey, ThreadKey};
use crate::state::task;
use crate::state::thread::{self, Role};
use crate::state::{Candidate, Ready, best_of};

impl World {
    #[inline(always)]
    pub(super) fn queue_for_core(&mut self, id: HostId, ready: Ready) {
        let host = &mut self.hosts[id];
        host.cores.ready.push(ready);
        host.cores.list_if_startable(id, &mut self.startable);
    }

    /// Gives a core to something that is ready, and returns its thread if that is to run now.
    #[inline(never)]
    pub(super) fn start_something(&mut self) -> Option<ThreadKey> {
        while !self.startable.is_empty() {
            let id = self.startable.swap_remove(self.strategy.rng.pick(self.startable.len()));
            let host = &mut self.hosts[id];
            host.cores.listed = false;
            if !host.cores.can_start() {
                continue;
            }
            let chosen = self.choose_on(id);
            let ready = self.hosts[id].cores.ready.swap_remove(chosen);
            let thread = self.thread_for(ready);
            let is_preempted =
                thread.is_some_and(|it| self.threads[it].state == thread::State::Preempted);
            match thread {
                Some(thread) if is_preempted => self.resume_preempted(thread),
                Some(thread) => self.take_core(thread),
                None => {}
            }
            self.hosts[id].cores.list_if_startable(id, &mut self.startable);
            if thread.is_some() {
                return thread.filter(|_| !is_preempted);
            }
        }
        None
    }

    /// An index into the host's ready list.
    #[inline(always)]
    fn choose_on(&mut self, host: HostId) -> usize {
        let (ready, now) = (&self.hosts[host].cores.ready, self.now);
        self.strategy.choose(ready.len(), &mut self.tasks, |tasks, first| {
            best_of(ready.len(), first, |index| match ready[index] {
                Ready::Task(task) => Candidate::of(tasks, task, None, now),
                Ready::Thread(thread) => {
                    let thread = &self.threads[thread];
                    let of = |task| Candidate::of(tasks, task, Some(thread.ready_at), now);
                    thread.task.map_or(Candidate::UNRANKED, of)
                }
                Ready::Pool(key) => match self.pools.get(key).filter(|pool| pool.eligible() > 0) {
                    Some(pool) => pool.best(tasks, pool.eligible(), 0, now).1,
                    None => Candidate::UNRANKED,
                },
            })
        })
    }

    #[inline]
    fn thread_for(&mut self, ready: Ready) -> Option<ThreadKey> {
        let (task, thread) = match ready {
            Ready::Thread(thread) => return Some(thread),
            Ready::Pool(pool) => self.assign_worker(pool)?,
            Ready::Task(key) => {
                let task = &self.tasks[key];
                let (host, thread) = (task.host, task.thread);
                (key, thread.unwrap_or_else(|| self.add_worker(host, Role::Own)))
            }
        };
        self.assign(task, thread);
        Some(thread)
    }

    #[inline(always)]
    pub(super) fn assign(&mut self, task_key: TaskKey, thread_key: ThreadKey) {
        let (task, thread) = (&mut self.tasks[task_key], &mut self.threads[thread_key]);
        task.state = task::State::Running { woken: false };
        task.thread = Some(thread_key);
        thread.task = Some(task_key);
        thread.works_for = task.pool;
        thread.is_local = task.rules.pinned;
        thread.ready_at = task.ready_at;
    }

    /// The world has caught up with a job that ran to its end. Returns whether the thread has
    /// kept its core for another.
    #[inline(always)]
    pub(super) fn finish_job(&mut self, key: ThreadKey) -> bool {
        let thread = &mut self.threads[key];
        let (Role::Worker(pool), Some(task)) = (thread.role, thread.task) else {
            self.finish_other_job(key);
            return false;
        };
        thread.task = None;
        thread.atomics.forget_locks_after(0);
        if self.tasks[task].rules.pinned {
            self.reserve_worker(pool, key, task);
        }
        self.leave_runtime(key);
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
    fn finish_other_job(&mut self, key: ThreadKey) {
        let task = self.threads[key].task.take();
        let stays = task.is_some_and(|task| !self.tasks[task].finished);
        task.into_iter().for_each(|task| self.settle(task));
        self.release_core(key);
        self.threads[key].state = thread::State::Idle;
        if !stays {
            self.remove_thread(key);
        }
    }
}
