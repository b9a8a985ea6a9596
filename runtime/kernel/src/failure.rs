//! Why a run failed, and how that reads.

use std::any::Any;
use std::fmt;
use std::time::Duration;

use crate::base::TaskId;
use crate::base::site::UNKNOWN;
use crate::{End, Site, SiteName, Time};

/// A report lists this many kinds of waiting tasks.
const MAX_LISTED: usize = 100;

/// A failed run. It displays as a report.
#[derive(Clone)]
#[non_exhaustive]
pub struct Failure {
    /// The run's seed.
    pub seed: u64,
    /// What ended the run.
    pub cause: Cause,
    /// The run's first panic, which may have been caught and need not be the cause.
    pub first_panic: Option<Box<Panic>>,
    /// When the run ended.
    pub time: Time,
    /// The run's digest.
    pub digest: u64,
    /// What else the simulator noticed.
    pub notes: Vec<String>,
}

/// What ended a run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// A panic that nobody caught or collected.
    Panic(Box<Panic>),
    /// A process that failed, or something that cannot be simulated.
    Error(String),
    /// Nothing can ever happen again, and these are waiting.
    Deadlock(Vec<Waiter>),
    /// The virtual time limit has passed.
    TimeLimit {
        /// The limit.
        limit: Duration,
        /// What had not finished.
        waiting: Vec<Waiter>,
    },
    /// The process of the `test` host ended.
    Ended(End),
}

impl Failure {
    /// What happened, without where, and without the notes.
    pub fn gist(&self) -> String {
        match &self.cause {
            Cause::Panic(panic) => panic.message.clone(),
            Cause::Error(text) => text.rsplit_once("\n  ").map_or(&**text, |(what, _)| what).into(),
            _ => {
                let report = Failure { first_panic: None, ..self.clone() }.to_string();
                report.lines().next().unwrap_or_default().into()
            }
        }
    }
}

impl Cause {
    pub(crate) fn is_stuck(&self) -> bool {
        matches!(self, Cause::Deadlock(_) | Cause::TimeLimit { .. })
    }
}

/// Where a run is.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Whereabouts {
    /// The number of the step under way.
    pub step: u64,
    /// Its local clock.
    pub time: Time,
    /// The host's name, or `None` in an event.
    pub host: Option<String>,
    /// The task.
    pub task: Option<TaskId>,
    /// The name of the task or of its thread.
    pub name: Option<String>,
    /// Where the task was spawned.
    pub site: Option<Site>,
}

/// A panic, and where in the run it happened.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Panic {
    /// What it said.
    pub message: String,
    /// The file, line and column.
    pub location: Option<String>,
    /// The host, task and time.
    pub at: Whereabouts,
}

/// A task or thread that had not finished.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Waiter {
    /// Its host's name.
    pub host: String,
    /// The task.
    pub task: TaskId,
    /// The name of the task or of its thread.
    pub name: Option<String>,
    /// Where it was spawned. That of a thread is a line of the simulator.
    pub site: Site,
    /// The user's line that started a thread, if that is known.
    pub started_at: Option<String>,
    /// What it is doing, if more is known than that it awaits something.
    pub state: Option<String>,
    /// It is one of stock tokio's own, which has numbered it and does not say where it was spawned.
    pub is_foreign: bool,
    /// The tasks that hold what it waits for, as far as that is known.
    pub holders: Vec<String>,
}

impl Waiter {
    pub(crate) fn foreign(host: String, task: TaskId, state: Option<String>) -> Waiter {
        let (name, started_at, holders) = Default::default();
        Waiter { host, task, name, site: UNKNOWN, started_at, state, is_foreign: true, holders }
    }

    /// What the line of `other` calls it.
    pub(crate) fn title_for(&self, other: &Waiter) -> String {
        let whose = if self.is_foreign { "tokio " } else { "" };
        let host = (self.host != other.host).then(|| format!(" of host {:?}", self.host));
        format!("{whose}{}{}", describe(self.task, &self.name), host.unwrap_or_default())
    }
}

fn describe(task: TaskId, name: &Option<String>) -> String {
    let name = name.as_ref().map(|name| format!(" ({})", name.escape_debug()));
    format!("task {task}{}", name.unwrap_or_default())
}

impl fmt::Display for Whereabouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Some(host) => write!(f, "on host {host:?}")?,
            None => write!(f, "in an event")?,
        }
        if let (Some(task), Some(site)) = (self.task, self.site) {
            write!(f, ", in {} spawned at {}", describe(task, &self.name), SiteName(site))?;
        }
        write!(f, ", at virtual time {} (step {})", self.time, self.step)
    }
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "panicked")?;
        self.location.iter().try_for_each(|location| write!(f, " at {location}"))?;
        write!(f, ": {}\n  {}", self.message, self.at)
    }
}

impl fmt::Display for Waiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "host {:?}: {}", self.host, self.title_for(self))?;
        match &self.started_at {
            _ if self.is_foreign => {}
            Some(line) => write!(f, " spawned at {line}")?,
            None => write!(f, " spawned at {}", SiteName(self.site))?,
        }
        self.state.iter().try_for_each(|state| write!(f, ", {state}"))?;
        match self.holders.join(" or ") {
            holders if holders.is_empty() => Ok(()),
            holders if self.state.is_none() => {
                write!(f, ", waits for something that {holders} holds")
            }
            holders => write!(f, ", for something that {holders} holds"),
        }
    }
}

/// Neighbours that differ only in their number share a line.
pub(crate) fn list(f: &mut fmt::Formatter<'_>, waiters: &[Waiter]) -> fmt::Result {
    let alike = |a: &Waiter, b: &Waiter| *a == Waiter { task: a.task, ..b.clone() };
    let mut listed = 0;
    for group in waiters.chunk_by(alike).take(MAX_LISTED) {
        write!(f, "\n  {}", group[0])?;
        if group.len() > 1 {
            write!(f, " (and {} more like it)", group.len() - 1)?;
        }
        listed += group.len();
    }
    if listed < waiters.len() {
        write!(f, "\n  ... and {} more", waiters.len() - listed)?;
    }
    Ok(())
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(first) = &self.first_panic
            && !matches!(&self.cause, Cause::Panic(cause) if cause == first)
        {
            write!(f, "first {first}\nthen ")?;
        }
        let time = self.time;
        match &self.cause {
            Cause::Panic(panic) => write!(f, "{panic}")?,
            Cause::Error(message) => write!(f, "{message}")?,
            Cause::Deadlock(waiting) => {
                write!(f, "deadlock at virtual time {time}: nothing is left that could wake")?;
                list(f, waiting)?;
            }
            Cause::TimeLimit { limit, waiting } => {
                write!(
                    f,
                    "the time limit of {limit:?} of virtual time passed, with these waiting:"
                )?;
                list(f, waiting)?;
            }
            Cause::Ended(how @ (End::Exit(_) | End::Signal(_))) => {
                write!(f, "the test {how} at virtual time {time}")?;
            }
            Cause::Ended(_) => write!(f, "the test's own host crashed at virtual time {time}")?,
        }
        self.notes.iter().try_for_each(|note| write!(f, "\nnote: {note}"))
    }
}

/// The report, since that is what `unwrap` should show.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "seed {} failed: {self}", self.seed)
    }
}

impl std::error::Error for Failure {}

pub(crate) fn panic_message(payload: &(dyn Any + Send)) -> Option<&str> {
    let owned = payload.downcast_ref::<String>().map(String::as_str);
    owned.or_else(|| payload.downcast_ref::<&str>().copied())
}
