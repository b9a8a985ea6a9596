//! What the start and the death of a process do to its threads, tasks and pools.

use super::World;
use crate::base::{TaskKey, ThreadKey};
use crate::journal::Mark;
use crate::memory::fiber::Pause;
use crate::state::atomics::Haste;
use crate::state::thread::{Role, State, Then};
use crate::state::{NameTaken, Order, Pool};
use crate::{HostId, ProcessId};

impl World {
    pub(crate) fn add_host(&mut self, name: &str, cores: u32) -> Result<HostId, NameTaken> {
        self.hosts.add(name, cores).inspect(|_| self.mark(&Mark::Added { name, cores }))
    }

    /// Gives the host a new process, unless it has one.
    pub(crate) fn add_process(&mut self, id: HostId) -> Option<ProcessId> {
        let host = &mut self.hosts[id];
        if std::mem::replace(&mut host.process.alive, true) {
            return None;
        }
        (host.powered, host.process.end, host.process.ending) = (true, None, None);
        host.process.incarnation += 1;
        let workers = host.cores.count;
        self.hosts[id].process.default_pool = Some(self.add_pool(id, workers, Order::Seeded));
        self.mark(&Mark::Fault { host: id, kind: "down", state: None });
        Some(self.hosts.process(id))
    }

    /// Stops all of the host's threads. Returns those that are to run on for a while.
    pub(crate) fn halt(&mut self, id: HostId) -> Vec<ThreadKey> {
        let host = &mut self.hosts[id];
        (host.process.alive, host.cores.paused, host.process.default_pool) = (false, false, None);
        host.process.runtime_pool = None;
        host.cores.ready.clear();
        let mut unfinished = Vec::new();
        for key in self.hosts[id].process.threads.clone() {
            let busy = self.interrupt(key).is_some();
            if busy || self.threads[key].state == State::Running {
                self.release_core(key);
            }
            let thread = &self.threads[key];
            let is_stopped =
                self.running != Some(key) && (busy || thread.state == State::Preempted);
            let ends_poll =
                is_stopped && thread.then == Then::ResumeEvenIfDead && self.is_polling(key);
            let is_waiting = thread.mid_job && thread.state != State::Running;
            let is_interrupted = is_stopped && thread.then == Then::Interrupted;
            if ends_poll
                || is_interrupted
                || (is_waiting && (thread.lingers || thread.waits_for_lock))
            {
                unfinished.push(key);
                self.threads[key].atomics.haste = Haste::Hurried(0);
            } else if thread.mid_job {
                self.note_killed(key);
                self.running = self.running.filter(|&running| running != key);
                self.remove_thread(key);
                continue;
            } else {
                self.threads[key].task = None;
            }
            self.threads[key].state = State::Idle;
        }
        unfinished
    }

    /// A thread of a dead process has run. If it blocked, that is the end of it.
    pub(crate) fn stop_dead(&mut self, key: ThreadKey, pause: Pause) {
        self.read_meter();
        let thread = &mut self.threads[key];
        thread.atomics.end_step();
        thread.atomics.calls_while_dead = 0;
        let (task, role) = (thread.task.take(), thread.role);
        let exited = task.is_none_or(|task| role == Role::Own && self.tasks[task].finished);
        if pause == Pause::Suspended || exited {
            self.remove_thread(key);
        }
    }

    /// Aborts a task of a dead process, and returns the thread on which to drop it.
    pub(crate) fn abort_dead(&mut self, key: TaskKey) -> ThreadKey {
        let task = &mut self.tasks[key];
        task.aborted = true;
        let (host, role) = (task.host, task.pool.map_or(Role::Own, Role::Worker));
        let fits = |key: &ThreadKey| {
            self.threads.get(*key).is_some_and(|t| t.role == role && t.host == host)
        };
        let newest = self.hosts[host].process.threads.last().copied().filter(|_| role != Role::Own);
        let existing = task.thread.filter(fits).or(newest.filter(fits));
        let thread = existing.unwrap_or_else(|| self.add_worker(host, role));
        self.assign(key, thread);
        thread
    }

    /// Removes what is left of a dead process. Its pools hold wakers, for the caller to drop.
    pub(crate) fn remove_process(&mut self, id: HostId) -> Vec<Pool> {
        for task in self.tasks_of(id) {
            self.remove_task(task);
        }
        let pools = std::mem::take(&mut self.hosts[id].process.pools);
        pools.into_iter().filter_map(|pool| self.pools.remove(pool)).collect()
    }
}
