//! Whether a run is over, and why.

use std::collections::{BTreeSet, VecDeque};

use crate::base::TaskId;
use crate::{Cause, Panic, ProcessId};

/// A report names this many of the threads that died in crashes, the latest ones.
const MAX_KILLED: usize = 8;

#[derive(Default)]
pub(crate) struct Verdict {
    reached: bool,
    /// The run is being torn down, and nothing counts any more.
    pub(crate) closed: bool,
    pub(crate) cause: Option<Cause>,
    pub(crate) first_panic: Option<Box<Panic>>,
    /// The latest panic, until whoever catches it asks.
    pub(crate) in_flight: Option<Box<Panic>>,
    /// Panics of tasks whose handles are still held.
    pub(crate) uncollected: Vec<(TaskId, ProcessId, Box<Panic>)>,
    lost: BTreeSet<TaskId>,
    pub(crate) killed: VecDeque<String>,
    /// While blocked threads are asked where they are: the latest answer.
    pub(crate) inspection: Option<Option<String>>,
}

impl Verdict {
    #[inline]
    pub(crate) fn is_reached(&self) -> bool {
        self.reached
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

    pub(crate) fn note_killed(&mut self, note: String) {
        if self.killed.len() == MAX_KILLED {
            self.killed.pop_front();
        }
        self.killed.push_back(note);
    }

    /// Returns why the run failed. Nothing counts after this.
    pub(crate) fn close(&mut self) -> Option<Cause> {
        self.closed = true;
        self.cause.take()
    }

    #[inline]
    pub(crate) fn take_lost(&mut self, task: TaskId) -> bool {
        self.lost.remove(&task)
    }
}
