//! The death of a process.
//!
//! Its tasks are dropped, each on the worker that polled it last, so that memory is freed and
//! channels close. Subsystems have been told by then, and ignore what the destructors do. A
//! poll that waits in a call that can fail, or in `spend`, is first brought to its end. Any other
//! thread in the middle of a job cannot be unwound through C frames, so it is left as it is.

use crate::context::Sim;
use crate::cpu::Then;
use crate::fiber::{self, Pause};
use crate::task::TaskKey;
use crate::thread::{Role, State, ThreadKey};
use crate::world::World;
use crate::{End, HostId, event, host};

impl Sim {
    /// Never returns if the process is the caller's.
    pub(crate) fn end_process(&'static self, id: HostId, how: End) {
        let mut world = self.world();
        let process = world.hosts.process(id);
        let own = world.running_thread().is_some_and(|thread| thread.host == id);
        let loses_power = how == End::PowerCut && std::mem::take(&mut world.hosts[id].powered);
        if !world.hosts[id].up && !loses_power {
            return;
        }
        let restart_delay = world.hosts[id].restart_delay.filter(|_| matches!(how, End::Exit(_)));
        let unfinished = world.halt(self, id);
        world.mark_end(id, how);
        drop(world);
        self.subsystems.each(|subsystem| subsystem.process_ended(process, how));

        for thread in unfinished {
            self.run_dead(thread);
        }
        self.drop_tasks(id);
        self.drop_threads(id);
        self.drop_remains(id);

        if let Some(delay) = restart_delay {
            event::schedule(delay, move || {
                if self.world().hosts.process(id) == process {
                    host::start(id);
                }
            });
        }
        if own {
            fiber::suspend();
            unreachable!("a dead thread is never resumed");
        }
    }

    /// Runs a dead process's thread outside of time. If it blocks, that is the end of it.
    fn run_dead(&'static self, key: ThreadKey) {
        let pause = self.switch_to(key);
        let mut world = self.world();
        world.read_meter();
        let thread = &mut world.threads[key];
        let (task, role) = (thread.task.take(), thread.role);
        let exited = task.is_none_or(|task| role == Role::Own && world.tasks[task].finished);
        if pause == Pause::Suspended || exited {
            world.remove_thread(self, key);
        }
    }

    fn drop_tasks(&'static self, id: HostId) {
        let mut world = self.world();
        let tasks = world.tasks_of(id);
        // A result that was due only after the death is lost with the process.
        for &task in &tasks {
            if world.tasks[task].finished {
                let task = world.tasks[task].id;
                world.verdict.lose(task);
            }
        }
        for task in tasks {
            if world.tasks[task].is_droppable() {
                let thread = world.undertaker(self, task);
                world.tasks[task].aborted = true;
                world.assign(task, thread);
                drop(world);
                self.run_dead(thread);
                world = self.world();
            }
        }
    }

    fn drop_threads(&'static self, id: HostId) {
        while let Some(key) = { self.world().hosts[id].threads.last().copied() } {
            let mut world = self.world();
            if world.threads[key].resident {
                drop(world);
                self.run_dead(key);
            } else {
                world.remove_thread(self, key);
            }
        }
    }

    /// Joiners learn of the deaths only now, so that no destructor above returns from a join.
    fn drop_remains(&self, id: HostId) {
        let pools: Vec<_> = self.update(|world| {
            for task in world.tasks_of(id) {
                world.remove_task(task);
            }
            let pools = std::mem::take(&mut world.hosts[id].pools);
            pools.into_iter().map(|pool| world.pools.remove(pool)).collect()
        });
        drop(pools);
    }
}

impl World {
    /// Stops all of the host's threads. Returns those that are to run to the end of their poll.
    fn halt(&mut self, sim: &Sim, id: HostId) -> Vec<ThreadKey> {
        let host = &mut self.hosts[id];
        (host.up, host.paused, host.default_pool) = (false, false, None);
        host.ready.clear();
        let mut unfinished = Vec::new();
        for key in self.hosts[id].threads.clone() {
            let busy = self.interrupt(key).is_some();
            if busy || self.threads[key].state == State::Running {
                self.release_core(key);
            }
            let thread = &self.threads[key];
            let ends_poll = busy && thread.then == Then::ResumeEvenIfDead && self.is_polling(key);
            if ends_poll || (thread.lingers && thread.mid_job && thread.state != State::Running) {
                unfinished.push(key);
            } else if thread.mid_job {
                self.note_killed(key);
                self.running = self.running.filter(|&running| running != key);
                self.remove_thread(sim, key);
                continue;
            } else {
                self.threads[key].task = None;
            }
            self.threads[key].state = State::Idle;
        }
        unfinished
    }

    /// The thread on which to drop `task`.
    fn undertaker(&mut self, sim: &Sim, task: TaskKey) -> ThreadKey {
        let task = &self.tasks[task];
        let (host, role) = (task.host, task.pool.map_or(Role::Own, Role::Worker));
        let fits = |key: &ThreadKey| {
            self.threads.get(*key).is_some_and(|t| t.role == role && t.host == host)
        };
        let newest = self.hosts[host].threads.last().copied().filter(|_| role != Role::Own);
        let existing = task.thread.filter(fits).or(newest.filter(fits));
        existing.unwrap_or_else(|| self.add_worker(sim, host, role))
    }
}
