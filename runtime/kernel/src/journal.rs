//! The record of a run: its steps, its digest, and whoever watches it.

use std::fmt;

use crate::base::Variations;
use crate::base::{Digest, TaskId};
use crate::{Branch, End, HostId, Moment, Site, Time, outside};

/// Watches a run. It is called [`outside`](crate::outside), so it cannot disturb it.
pub trait Observer {
    /// The next bytes of the tape of measured costs.
    fn recorded(&mut self, _bytes: &[u8]) {}

    /// A replay has left its tape for the first time, in the step with this number. It goes on.
    fn departed(&mut self, _step: u64, _time: Time) {}

    /// The run has got to a landmark: something that a search may want to go on from.
    fn reached(&mut self, _landmark: u64, _at: Moment) {}

    /// Whether to call [`covered`](Self::covered). Asked once, before the run.
    fn wants_coverage(&self) -> bool {
        false
    }

    /// A step has run one of the workspace's [own blocks](sim_image::own_blocks) for the first time.
    fn covered(&mut self, _block: usize, _at: Moment) {}

    /// Whether to call [`stepped`](Self::stepped). Asked once, before the run.
    fn wants_steps(&self) -> bool {
        true
    }

    /// A poll, or a thread's stretch between blocking calls, has stopped.
    fn stepped(&mut self, _step: &Step<'_>) {}

    /// Whether to call [`marked`](Self::marked). Asked once, before the run.
    fn wants_marks(&self) -> bool {
        false
    }

    /// Whether a run that is stuck is to find out where its tasks wait, and for whom. That is slow.
    fn wants_waiters(&self) -> bool {
        true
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
    /// A call in a history that is not linearizable.
    Call { host: HostId, start: Time, end: Time, text: fmt::Arguments<'a> },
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

/// Decides which faults strike, and where the run branches. It is called [`outside`].
pub trait Gate {
    /// Whether `fault` does.
    fn admits(&mut self, fault: &Fault<'_>) -> bool;

    /// How many times the length of the fault with this id is halved.
    fn halvings(&mut self, _id: u64) -> u8 {
        0
    }

    /// Whether to call [`branch_due`](Self::branch_due). Asked once, before the run.
    fn may_branch(&self) -> bool {
        false
    }

    /// Takes a branch whose moment has come. Asked at every tick, until there is none.
    fn branch_due(&mut self, _now: Moment) -> Option<Branch> {
        None
    }
}

pub(crate) struct Journal {
    pub(crate) steps: u64,
    pub(crate) digest: Digest,
    /// Whether the observer is given marks.
    pub(crate) traced: bool,
    wants_steps: bool,
    landmarks: u64,
    may_branch: bool,
    variations: Variations,
    observer: Option<Box<dyn Observer>>,
    gate: Option<Box<dyn Gate>>,
}

impl Journal {
    pub(crate) fn new(
        observer: Option<Box<dyn Observer>>,
        gate: Option<Box<dyn Gate>>,
        variations: Variations,
    ) -> Self {
        let traced = observer.as_ref().is_some_and(|observer| observer.wants_marks());
        let wants_steps =
            observer.as_ref().is_some_and(|it| it.wants_steps() || it.wants_coverage());
        let may_branch = gate.as_ref().is_some_and(|gate| gate.may_branch());
        let (steps, landmarks, digest) = (0, 0, Digest::START);
        Journal {
            steps,
            digest,
            traced,
            wants_steps,
            landmarks,
            may_branch,
            variations,
            observer,
            gate,
        }
    }

    /// Whether the end of a step is of any interest.
    #[inline(always)]
    pub(crate) fn is_observed(&self) -> bool {
        self.wants_steps || self.may_branch
    }

    pub(crate) fn wants_waiters(&self) -> bool {
        self.observer.as_ref().is_none_or(|observer| observer.wants_waiters())
    }

    /// Tells and asks nobody any more, for this is a copy of the process that they watch.
    pub(crate) fn disconnect(&mut self) {
        std::mem::forget((self.observer.take(), self.gate.take()));
    }

    /// Takes the branches that are due, after a step or a landmark.
    pub(crate) fn tick(&mut self, time: Time) -> Moment {
        let now = Moment { time, ticks: self.steps + self.landmarks };
        let mut gate = self.gate.as_mut().filter(|_| self.may_branch);
        while let Some(branch) = gate.as_mut().and_then(|gate| outside(|| gate.branch_due(now))) {
            self.variations.take(branch);
        }
        now
    }

    pub(crate) fn reach(&mut self, landmark: u64, time: Time) {
        self.landmarks += 1;
        let now = self.tick(time);
        self.tell(|observer| observer.reached(landmark, now));
    }

    pub(crate) fn halvings(&mut self, fault: u64) -> u8 {
        outside(|| self.gate.as_mut().map_or(0, |gate| gate.halvings(fault)))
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
