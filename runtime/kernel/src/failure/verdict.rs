//! Deciding that a run is over.

use std::collections::{BTreeSet, VecDeque};

use super::{Cause, Failure, Panic, Whereabouts};
use crate::context::{Sim, sim};
use crate::cpu::{self, Then};
use crate::task::TaskId;
use crate::thread::ThreadKey;
use crate::trace::Mark;
use crate::world::World;
use crate::{ProcessId, thread};

/// A report names this many of the threads that died in crashes, the latest ones.
const MAX_KILLED: usize = 8;

#[derive(Default)]
pub(crate) struct Verdict {
    reached: bool,
    /// The run is being torn down, and nothing counts any more.
    closed: bool,
    cause: Option<Cause>,
    pub(super) first_panic: Option<Box<Panic>>,
    /// The latest panic, until whoever catches it asks.
    pub(super) in_flight: Option<Box<Panic>>,
    /// Panics of tasks whose handles are still held.
    pub(super) uncollected: Vec<(TaskId, ProcessId, Box<Panic>)>,
    lost: BTreeSet<TaskId>,
    pub(super) killed: VecDeque<String>,
    /// While blocked threads are asked where they are: the latest answer.
    pub(super) inspection: Option<Option<String>>,
}

impl Verdict {
    #[inline]
    pub(crate) fn is_reached(&self) -> bool {
        self.reached
    }

    #[inline]
    pub(crate) fn is_inspecting(&self) -> bool {
        self.inspection.is_some()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.cause.is_some()
    }

    /// The body has returned.
    pub(crate) fn pass(&mut self) {
        self.reached = true;
    }

    /// The first cause stands.
    pub(crate) fn fail(&mut self, cause: Cause) {
        self.reached = true;
        if !self.closed {
            self.cause.get_or_insert(cause);
        }
    }

    pub(crate) fn take_uncollected(&mut self, task: TaskId) -> Option<(ProcessId, Box<Panic>)> {
        let index = self.uncollected.iter().position(|(other, ..)| *other == task)?;
        let (_, process, panic) = self.uncollected.remove(index);
        Some((process, panic))
    }

    /// The task's process died before the time at which the task ended.
    pub(crate) fn lose(&mut self, task: TaskId) {
        self.lost.insert(task);
        self.take_uncollected(task);
    }

    #[inline]
    pub(crate) fn take_lost(&mut self, task: TaskId) -> bool {
        self.lost.remove(&task)
    }
}

impl World {
    pub(crate) fn whereabouts(&self) -> Whereabouts {
        let thread = self.running.and_then(|key| self.threads.get(key));
        let task = thread.and_then(|thread| self.tasks.get(thread.task?));
        Whereabouts {
            step: self.steps + 1,
            time: self.local,
            host: thread.map(|thread| self.hosts[thread.host].name.to_string()),
            task: task.map(|task| task.id),
            name: task.and_then(|task| self.name_of(task)),
            site: task.map(|task| self.sites.location(task.site)),
        }
    }

    /// Fails the run, unless the process is supervised: then it exits with `code`.
    pub(super) fn fail_process(&mut self, process: ProcessId, code: i32, cause: Cause) {
        if self.hosts[process.host].restart_delay.is_none() {
            return self.verdict.fail(cause);
        }
        let exit = move || {
            if crate::process::is_alive(process) {
                crate::host::stop(process.host, crate::End::Exit(code));
            }
        };
        let time = self.read_meter();
        self.events.push(time, crate::event::Action::Event(Box::new(exit)));
    }

    pub(crate) fn boot_failed(&mut self, process: ProcessId, message: &str) {
        if self.hosts.is_alive(process) {
            self.read_meter();
            let message = format!("the boot future failed: {message}\n  {}", self.whereabouts());
            self.fail_process(process, 1, Cause::Error(message));
        }
    }

    /// Remembers a thread that dies in the middle of a job, since it may hold a lock.
    pub(crate) fn note_killed(&mut self, key: ThreadKey) {
        let thread = &self.threads[key];
        let Some(task) = thread.task.filter(|_| !self.verdict.closed) else { return };
        let note = format!(
            "died with its host at {}, and keeps any lock that it held: {}",
            self.now,
            self.waiter(&self.tasks[task])
        );
        if self.verdict.killed.len() == MAX_KILLED {
            self.verdict.killed.pop_front();
        }
        self.verdict.killed.push_back(note);
    }
}

impl Sim {
    /// Never returns on a thread.
    pub(crate) fn end_run(&self, cause: Cause) {
        let mut world = self.world();
        world.verdict.fail(cause);
        if world.running.is_some() {
            drop(world);
            thread::suspend(self, Then::Block);
        }
    }

    /// Closes the verdict.
    pub(crate) fn failure(&self) -> Option<Failure> {
        let mut world = self.world();
        while let Some(&(task, ..)) = world.verdict.uncollected.first() {
            world.panic_went_uncollected(task);
        }
        world.verdict.closed = true;
        let cause = world.verdict.cause.take()?;
        let stuck = matches!(cause, Cause::Deadlock(_) | Cause::TimeLimit { .. });
        let mut failure = Failure {
            seed: self.seed,
            cause,
            first_panic: world.verdict.first_panic.take(),
            time: world.now,
            digest: world.digest.0,
            notes: world.verdict.killed.drain(..).filter(|_| stuck).collect(),
        };
        drop(world);
        self.subsystems.each(|subsystem| failure.notes.extend(subsystem.notes()));
        Some(failure)
    }
}

/// Fails the run once the caller's step stops, giving `reason` and where the caller is.
pub fn fail(reason: String) {
    cpu::uncharged(|| {
        let mut world = sim().world();
        let host = world.current_host();
        world.mark(&Mark::Alarm { host, text: format_args!("{reason}") });
        let message = format!("{reason}\n  {}", world.whereabouts());
        world.verdict.fail(Cause::Error(message));
    });
}
