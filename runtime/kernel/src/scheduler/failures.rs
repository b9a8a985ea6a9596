//! Which panics and exits fail the run.

use std::any::Any;

use super::World;
use crate::base::{TaskId, ThreadKey};
use crate::failure::panic_message;
use crate::state::Action;
use crate::verdict::Claim;
use crate::{Cause, End, HostId, Panic, ProcessId};

const UNSEEN: &str = "(a panic hook kept its message from the simulator)";

impl World {
    pub(crate) fn panic(&self, payload: &(dyn Any + Send), location: Option<String>) -> Box<Panic> {
        let message = panic_message(payload).unwrap_or("a value that is not text").to_owned();
        Box::new(Panic { message, location, at: self.whereabouts() })
    }

    /// The caller's latest panic.
    pub(crate) fn in_flight(&mut self) -> &mut Option<Box<Panic>> {
        match self.running {
            Some(key) => &mut self.threads[key].panic,
            None => &mut self.verdict.in_flight,
        }
    }

    /// What the hook saw of the caller's panic. It sees nothing of `resume_unwind`.
    pub(crate) fn describe_panic(&mut self, payload: &(dyn Any + Send)) -> Box<Panic> {
        let unseen = self.panic(payload, None);
        let seen = self.in_flight().take().filter(|seen| seen.message == unseen.message);
        self.in_flight().insert(seen.unwrap_or(unseen)).clone()
    }

    /// A panic has ended a task or a thread of the caller's process.
    pub(crate) fn hold_panic(&mut self, task: TaskId, payload: &(dyn Any + Send)) {
        if !self.is_dead() {
            let panic = self.describe_panic(payload);
            self.verdict.hold(Claim::Task(task), Cause::Panic(panic));
        }
    }

    pub(crate) fn task_panicked(
        &mut self,
        task: TaskId,
        payload: &(dyn Any + Send),
        lenient: bool,
    ) {
        // On the test's host it is the spawner who knows whose rules apply.
        let host = self.current_host();
        if !lenient && (host == HostId::TEST || !self.hosts[host].allows_panics) {
            self.hold_panic(task, payload);
        }
    }

    /// The panics that are still on their way in the host's threads, unless it allows them.
    fn unwinding(&self, host: HostId) -> Vec<Cause> {
        let host = &self.hosts[host];
        let threads = host.process.threads.iter().filter(|_| !host.allows_panics);
        let cause = |&key: &ThreadKey| {
            let unseen = || {
                Box::new(Panic { message: UNSEEN.into(), location: None, at: self.whereabouts() })
            };
            Cause::Panic(self.threads[key].panic.clone().unwrap_or_else(unseen))
        };
        threads.filter(|&&key| self.threads[key].is_panicking).map(cause).collect()
    }

    /// The run is ending, so nobody will catch those, nor see an exit that is on its way.
    pub(crate) fn hold_unfinished(&mut self, host: HostId) {
        let process = &mut self.hosts[host].process;
        if let Some(how) = process.ending.take().filter(|_| process.alive) {
            self.judge_end(host, how);
        }
        for cause in self.unwinding(host) {
            let claim = Claim::Task(self.next_task_id());
            self.verdict.hold(claim, cause);
        }
    }

    /// The host's process is about to end.
    pub(crate) fn judge_end(&mut self, id: HostId, how: End) {
        self.unwinding(id).into_iter().for_each(|cause| self.verdict.fail(cause));
        let is_panicking = self.running_thread().is_some_and(|thread| thread.is_panicking);
        let host = &mut self.hosts[id];
        let is_allowed = host.allows_panics && (is_panicking || how == End::PANIC);
        let (why, name) = (host.process.last_words.take(), &host.name);
        let counts = id > HostId::TEST && self.verdict.cause.is_none();
        if counts && how.is_failure() && host.restart_delay.is_none() && !is_allowed {
            let what = format!("host {name:?} {how}");
            let report = match why {
                Some(why) => format!("{what}: {why}"),
                None => format!("{what}\n  {}", self.whereabouts()),
            };
            self.verdict.hold(Claim::Exit(self.hosts.process(id)), Cause::Error(report));
        }
    }

    /// The boot future has ended, and its process ends at the local clock.
    pub(crate) fn boot_ended(&mut self, process: ProcessId, how: End, error: Option<String>) {
        if self.hosts.is_alive(process) {
            let time = self.read_meter();
            let why = |error| format!("the boot future failed: {error}\n  {}", self.whereabouts());
            self.hosts[process.host].process.last_words = error.map(why);
            self.hosts[process.host].process.ending = Some(how);
            self.events.push(time, Action::Exit(process, how));
        }
    }
}
