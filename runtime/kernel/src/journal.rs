//! The record of a run: its steps, its digest, and whoever watches it.

use std::fmt;

use crate::base::{Digest, TaskId};
use crate::{End, HostId, Site, Time, outside};

/// Watches a run. It is called [`outside`](crate::outside), so it cannot disturb it.
pub trait Observer {
    /// The next bytes of the tape of measured costs.
    fn recorded(&mut self, _bytes: &[u8]) {}

    /// A poll, or a thread's stretch between blocking calls, has stopped.
    fn stepped(&mut self, _step: &Step<'_>) {}

    /// Whether to call [`marked`](Self::marked). Asked once, before the run.
    fn wants_marks(&self) -> bool {
        false
    }

    /// Something has happened that belongs on a timeline.
    fn marked(&mut self, _time: Time, _mark: &Mark<'_>) {}

    /// The run has read a variable of the real process for the first time. `None` if it is unset.
    fn variable(&mut self, _name: &[u8], _value: Option<&[u8]>) {}

    /// A fault that the seed drew has struck.
    fn fault_began(&mut self, _fault: &Fault<'_>) {}

    /// The fault with this id is over.
    fn fault_ended(&mut self, _id: u64, _time: Time) {}
}

/// One poll of a task, or one stretch of a thread.
#[derive(Clone, Copy, Debug)]
pub struct Step<'a> {
    /// Counts from 1, in the order in which steps stop.
    pub number: u64,
    /// When it started.
    pub start: Time,
    /// When it stopped.
    pub end: Time,
    /// Where it ran.
    pub host: HostId,
    /// That host's name.
    pub host_name: &'a str,
    /// The task that ran, and where it was spawned.
    pub task: Option<(TaskId, Site)>,
    /// The run's digest after it.
    pub digest: u64,
}

/// Something that has happened. Formatting its text must not call the kernel.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "each variant explains its fields")]
pub enum Mark<'a> {
    /// The next host has been added.
    Added { name: &'a str, cores: u32 },
    /// The host's fault of this `kind` is now as `state` says, or is over.
    Fault { host: HostId, kind: &'a str, state: Option<fmt::Arguments<'a>> },
    /// The same for every link that leads `from` some hosts `to` others.
    LinkFault { from: Hosts<'a>, to: Hosts<'a>, kind: &'a str, state: Option<fmt::Arguments<'a>> },
    /// Something that takes no time. On [`HostId::SHARED`] it concerns the whole world.
    Note { host: HostId, text: fmt::Arguments<'a> },
    /// A panic, or a reason to fail the run.
    Alarm { host: HostId, text: fmt::Arguments<'a> },
    /// A message has left, and is due at `arrival`.
    Sent { from: HostId, to: HostId, arrival: Time, what: fmt::Arguments<'a> },
    /// A message is lost: one that is due now, or else one that was to leave now.
    Lost { from: HostId, to: HostId, what: fmt::Arguments<'a> },
    /// The host has written to standard output or standard error.
    Output { host: HostId, is_error: bool, bytes: &'a [u8] },
}

/// The hosts at one end of some links.
#[derive(Clone, Copy)]
pub enum Hosts<'a> {
    /// Every host, present and future.
    All,
    /// Those with which this calls its argument. It must not call the kernel.
    Each(&'a dyn Fn(Visitor<'_>)),
}

/// What is called with each host.
pub type Visitor<'a> = &'a mut dyn FnMut(HostId);

/// A fault that is about to strike.
#[derive(Clone, Copy, Debug)]
pub struct Fault<'a> {
    /// Names it within its seed, whichever other faults strike.
    pub id: u64,
    /// When it begins.
    pub time: Time,
    /// The hosts that it is aimed at.
    pub hosts: &'a [HostId],
    /// What it does, in one line.
    pub what: fmt::Arguments<'a>,
}

/// Decides which faults strike. It is called [`outside`].
pub trait Gate {
    /// Whether `fault` does.
    fn admits(&mut self, fault: &Fault<'_>) -> bool;
}

pub(crate) struct Journal {
    pub(crate) steps: u64,
    pub(crate) digest: Digest,
    /// Whether the observer is given marks.
    pub(crate) traced: bool,
    pub(crate) observer: Option<Box<dyn Observer>>,
    gate: Option<Box<dyn Gate>>,
}

impl Journal {
    pub(crate) fn new(observer: Option<Box<dyn Observer>>, gate: Option<Box<dyn Gate>>) -> Self {
        let traced = observer.as_ref().is_some_and(|observer| observer.wants_marks());
        Journal { steps: 0, digest: Digest::START, traced, observer, gate }
    }

    #[inline]
    pub(crate) fn tell(&mut self, news: impl FnOnce(&mut dyn Observer)) {
        if let Some(observer) = &mut self.observer {
            outside(|| news(&mut **observer));
        }
    }

    #[inline]
    pub(crate) fn mark(&mut self, time: Time, mark: &Mark<'_>) {
        if self.traced {
            self.tell(|observer| observer.marked(time, mark));
        }
    }

    pub(crate) fn mark_end(&mut self, time: Time, host: HostId, how: End) {
        self.mark(time, &Mark::Fault { host, kind: "pause", state: None });
        let state = format_args!("{how}");
        self.mark(time, &Mark::Fault { host, kind: "down", state: Some(state) });
    }

    /// Records `fault`, unless the gate keeps it out.
    pub(crate) fn admit(&mut self, fault: &Fault<'_>) -> bool {
        let admitted = outside(|| self.gate.as_mut().is_none_or(|gate| gate.admits(fault)));
        if admitted {
            self.digest.fold(fault.id);
            self.tell(|observer| observer.fault_began(fault));
        }
        admitted
    }
}
