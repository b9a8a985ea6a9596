//! Describing tasks and panics for the verdict.

use std::any::Any;

use super::World;
use crate::base::{TaskId, ThreadKey};
use crate::failure::panic_message;
use crate::state::Action;
use crate::state::task::{self, Task};
use crate::state::thread::{Role, State, Thread};
use crate::{Cause, HostId, Panic, ProcessId, Waiter, Whereabouts};

impl World {
    pub(crate) fn whereabouts(&self) -> Whereabouts {
        let thread = self.running.and_then(|key| self.threads.get(key));
        let task = thread.and_then(|thread| self.tasks.get(thread.task?));
        Whereabouts {
            step: self.journal.steps + 1,
            time: self.local,
            host: thread.map(|thread| self.hosts[thread.host].name.to_string()),
            task: task.map(|task| task.id),
            name: task.and_then(|task| self.name_of(task)),
            site: task.map(|task| self.sites.location(task.site)),
        }
    }

    /// The thread that is in the middle of polling `task`.
    fn polling(&self, task: &Task) -> Option<&Thread> {
        let running = matches!(task.state, task::State::Running { .. });
        self.threads.get(task.thread.filter(|_| running)?)
    }

    fn name_of(&self, task: &Task) -> Option<String> {
        let own = task.thread.and_then(|key| self.threads.get(key)).filter(|t| t.role == Role::Own);
        let of_thread = own.and_then(|thread| thread.name.as_deref());
        of_thread.map(|name| format!("thread {name}")).or(task.name.as_deref().map(str::to_owned))
    }

    fn waiter(&self, task: &Task) -> Waiter {
        let host = &self.hosts[task.host];
        let state = match self.polling(task) {
            _ if host.cores.paused => Some("paused with its host".to_owned()),
            Some(thread) if thread.state == State::Blocked && thread.lingers => {
                Some("idle; the tasks of its own runtime are not listed".to_owned())
            }
            Some(thread) if thread.state == State::Blocked => {
                Some(format!("blocked, waits for {}", thread.waits_for))
            }
            Some(_) => Some("running".to_owned()),
            None if task.state == task::State::Ready => {
                Some("ready, but has no worker or core".to_owned())
            }
            None => None,
        };
        Waiter {
            host: host.name.to_string(),
            task: task.id,
            name: self.name_of(task),
            site: self.sites.location(task.site),
            state,
        }
    }

    /// Every task that has not ended, each with its thread if that is blocked.
    pub(crate) fn waiters(&self) -> Vec<(Waiter, Option<ThreadKey>)> {
        let tasks =
            self.hosts.ids().flat_map(|host| self.tasks_of(host)).map(|key| &self.tasks[key]);
        let is_blocked =
            |task| self.polling(task).is_some_and(|t| t.state == State::Blocked && !t.lingers);
        tasks.map(|task| (self.waiter(task), task.thread.filter(|_| is_blocked(task)))).collect()
    }

    /// The real threads that have joined, each with what it waits for.
    pub(crate) fn blocked_guests(&self) -> Vec<(ThreadKey, String)> {
        let all =
            self.hosts[HostId::TEST].process.threads.iter().map(|&key| (key, &self.threads[key]));
        let name = |thread: &Thread| thread.name.clone().unwrap_or_default();
        all.filter(|(_, thread)| thread.task.is_none() && thread.state == State::Blocked)
            .map(|(key, t)| (key, format!("thread {:?} waits for {}", name(t), t.waits_for)))
            .collect()
    }

    /// Remembers a thread that dies in the middle of a job, since it may hold a lock.
    pub(super) fn note_killed(&mut self, key: ThreadKey) {
        if let Some(task) = self.threads[key].task.filter(|_| !self.verdict.closed) {
            let (now, waiter) = (self.now, self.waiter(&self.tasks[task]));
            let note =
                format!("died with its host at {now}, and keeps any lock that it held: {waiter}");
            self.verdict.note_killed(note);
        }
    }

    /// Fails the run, unless the process is supervised: then it exits with `code`.
    fn fail_process(&mut self, process: ProcessId, code: i32, cause: Cause) {
        if self.hosts[process.host].restart_delay.is_none() {
            return self.verdict.fail(cause);
        }
        let time = self.read_meter();
        self.events.push(time, Action::Exit(process, code));
    }

    pub(crate) fn boot_failed(&mut self, process: ProcessId, message: &str) {
        if self.hosts.is_alive(process) {
            self.read_meter();
            let message = format!("the boot future failed: {message}\n  {}", self.whereabouts());
            self.fail_process(process, 1, Cause::Error(message));
        }
    }

    pub(crate) fn panic(&self, payload: &(dyn Any + Send), location: Option<String>) -> Box<Panic> {
        let message = panic_message(payload).unwrap_or("a value that is not text").to_owned();
        Box::new(Panic { message, location, at: self.whereabouts() })
    }

    /// What the hook saw of the panic that was just caught. It sees nothing of `resume_unwind`,
    /// or if the user has replaced it.
    pub(crate) fn describe_panic(&mut self, payload: &(dyn Any + Send)) -> Box<Panic> {
        let caught = self.panic(payload, None);
        let seen = self.verdict.in_flight.take().filter(|seen| seen.message == caught.message);
        seen.unwrap_or(caught)
    }

    pub(crate) fn task_panicked(
        &mut self,
        task: TaskId,
        payload: &(dyn Any + Send),
        lenient: bool,
    ) {
        let process = self.hosts.process(self.current_host());
        if !lenient && self.hosts.is_alive(process) {
            let panic = self.describe_panic(payload);
            self.verdict.uncollected.push((task, process, panic));
        }
    }

    pub(crate) fn panic_went_uncollected(&mut self, task: TaskId) {
        if let Some((process, panic)) = self.verdict.take_uncollected(task) {
            self.fail_process(process, 101, Cause::Panic(panic));
        }
    }
}
