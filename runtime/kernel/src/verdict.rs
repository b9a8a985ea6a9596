//! Whether a run is over, and why.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::base::TaskId;
use crate::{Cause, Failure, Panic, ProcessId, Time};

/// A report names this many of the threads that died in crashes, the latest ones.
const MAX_KILLED: usize = 8;

/// Names a failure for whoever may collect it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Claim {
    /// The panic of a task or a thread.
    Task(TaskId),
    Exit(ProcessId),
}

#[derive(Default)]
pub(crate) struct Verdict {
    reached: bool,
    /// The run is being torn down, and nothing counts any more.
    pub(crate) closed: bool,
    pub(crate) cause: Option<Cause>,
    pub(crate) first_panic: Option<Box<Panic>>,
    /// The latest panic of an event. Each thread has its own.
    pub(crate) in_flight: Option<Box<Panic>>,
    /// What fails the run unless somebody collects it, each with its place in the order of coming.
    uncollected: BTreeMap<Claim, (u64, Cause)>,
    held: u64,
    /// The tasks whose process died before the time at which they ended.
    pub(crate) lost: BTreeSet<TaskId>,
    pub(crate) killed: VecDeque<String>,
    /// What a blocked thread is resumed for.
    pub(crate) question: Option<Box<dyn FnOnce()>>,
    pub(crate) last_checks: Vec<Box<dyn FnOnce()>>,
    /// The time limit would have passed, had the event loops not been hurried.
    pub(crate) overdue: Option<Cause>,
}

impl Verdict {
    #[inline(always)]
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

    /// `cause` fails the run when that ends, unless it is collected by then.
    pub(crate) fn hold(&mut self, claim: Claim, cause: Cause) {
        self.held += 1;
        self.uncollected.insert(claim, (self.held, cause));
    }

    pub(crate) fn collect(&mut self, claim: Claim) -> Option<Cause> {
        Some(self.uncollected.remove(&claim)?.1)
    }

    /// Nobody can collect it any more.
    pub(crate) fn abandon(&mut self, claim: Claim) {
        self.collect(claim).into_iter().for_each(|cause| self.fail(cause));
    }

    /// Says why the run failed. Nothing counts after this.
    pub(crate) fn close(&mut self, seed: u64, time: Time, digest: u64) -> Option<Failure> {
        self.closed = true;
        let mut left: Vec<_> = std::mem::take(&mut self.uncollected).into_values().collect();
        left.sort_by_key(|(place, _)| *place);
        let mut left = left.into_iter().map(|(_, cause)| cause).peekable();
        if !self.cause.as_ref().is_some_and(Cause::is_stuck) {
            self.cause = self.overdue.take().or(self.cause.take());
        }
        let has_failed = self.cause.is_some();
        let cause = self.cause.take().or_else(|| left.next())?;
        let notes = self.killed.drain(..).filter(|_| cause.is_stuck()).collect();
        let mut failure = Failure { seed, cause, first_panic: None, time, digest, notes };
        // What goes wrong after a process has failed, or gets stuck after a panic, is most likely
        // the consequence.
        let is_exit = |cause: &Cause| matches!(cause, Cause::Error(_));
        if let Some(earlier) =
            left.next_if(|it| has_failed && (is_exit(it) || failure.cause.is_stuck()))
        {
            self.first_panic
                .take_if(|first| matches!(&failure.cause, Cause::Panic(it) if it == first));
            failure.notes = vec![format!("afterwards: {failure}")];
            failure.cause = earlier;
        }
        let exits =
            left.filter_map(|cause| if let Cause::Error(exit) = cause { Some(exit) } else { None });
        failure.notes.extend(exits.take(MAX_KILLED));
        Some(Failure { first_panic: self.first_panic.take(), ..failure })
    }

    pub(crate) fn note_killed(&mut self, note: String) {
        if self.killed.len() == MAX_KILLED {
            self.killed.pop_front();
        }
        self.killed.push_back(note);
    }
}
