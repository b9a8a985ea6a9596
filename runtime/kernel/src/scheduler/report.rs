//! Describing tasks and threads.

use std::backtrace::Backtrace;

use super::World;
use crate::base::{TaskKey, ThreadKey};
use crate::state::task::{self, Task};
use crate::state::thread::{Role, State, Thread};
use crate::{HostId, Waiter, Whereabouts};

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
                Some("an idle worker of tokio".to_owned())
            }
            Some(thread) if thread.state == State::Blocked => {
                Some(format!("blocked, waits for {}", thread.waits_for))
            }
            Some(_) => Some("running".to_owned()),
            None if task.state == task::State::Ready => {
                Some("ready, but has no worker or core".to_owned())
            }
            None if task.state == task::State::InLifoSlot => {
                Some("ready, but in the LIFO slot of a worker that is blocked".to_owned())
            }
            None => None,
        };
        Waiter {
            host: host.name.to_string(),
            task: task.id,
            name: self.name_of(task),
            site: self.sites.location(task.site),
            started_at: None,
            state,
            is_foreign: false,
            holders: Vec::new(),
        }
    }

    /// Every task that has not ended.
    pub(crate) fn waiters(&self) -> Vec<(Waiter, TaskKey)> {
        let tasks = self.hosts.ids().flat_map(|host| self.tasks_of(host));
        tasks.map(|key| (self.waiter(&self.tasks[key]), key)).collect()
    }

    pub(crate) fn set_origin(&mut self, task: Option<TaskKey>, origin: Box<Backtrace>) {
        if let Some(thread) = task.and_then(|task| self.tasks[task].thread) {
            self.threads[thread].origin = Some(origin);
        }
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
}
