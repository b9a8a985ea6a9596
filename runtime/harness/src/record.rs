//! Writing down steps and marks, in the child. Nothing here allocates, for the user may have an
//! allocator of their own that the run would notice.
//!
//! A record is a [`Tag`], then numbers in LEB128, then texts that each end with [`END_OF_TEXT`].
//! Its first number is its time.

use std::fmt::{self, Write as _};
use std::ptr;

use sim_kernel::fault::Fault;
use sim_kernel::trace::{Hosts, Mark};
use sim_kernel::{Cause, Failure, HostId, Site, SiteName, Step, Time};

use crate::board::{Log, MAX_TRACE_BYTES};

/// No UTF-8 holds this byte.
pub(crate) const END_OF_TEXT: u8 = 0xff;

/// A step names where its task was spawned by a slot, which a `Site` record has filled.
pub(crate) const SITE_SLOTS: usize = 509;

/// What follows the time is given for each.
#[derive(Clone, Copy)]
pub(crate) enum Tag {
    /// Length, host, task or 0, slot.
    Step,
    /// Slot; the place.
    Site,
    /// Cores; the name.
    Host,
    /// Host; the kind, the state or nothing.
    Fault,
    /// Two lists of hosts; the kind, the state or nothing. A list is 0 for all hosts, or else 1,
    /// each host plus one, and 0.
    LinkFault,
    /// Id, a list of hosts; what it does.
    Injected,
    /// Id.
    Lifted,
    /// Host; the text.
    Note,
    /// Host; the text.
    Alarm,
    /// From, to, arrival; what it is.
    Sent,
    /// From, to; what it is.
    Lost,
    /// Host, whether it is standard error, a length, and so many bytes.
    Output,
    /// Whether the last step is to blame; the name of the host that is, or nothing.
    Failed,
    /// Nothing.
    End,
    /// Host, when it began; the text. Its time is its end.
    Call,
}

impl Tag {
    pub(crate) const ALL: [Self; 15] = {
        use Tag::*;
        [
            Step, Site, Host, Fault, LinkFault, Injected, Lifted, Note, Alarm, Sent, Lost, Output,
            Failed, End, Call,
        ]
    };
}

/// The records of one run.
pub(crate) struct Trace {
    pub(crate) bytes: Vec<u8>,
    pub(crate) is_whole: bool,
}

pub(crate) struct Recorder {
    log: &'static Log<MAX_TRACE_BYTES>,
    sites: [Option<Site>; SITE_SLOTS],
}

impl Recorder {
    pub(crate) fn new(log: &'static Log<MAX_TRACE_BYTES>) -> Self {
        Self { log, sites: [None; SITE_SLOTS] }
    }

    pub(crate) fn step(&mut self, step: &Step) {
        let (task, slot) = step.task.map_or((0, 0), |(task, site)| (task.get(), self.slot(site)));
        let length = step.end.as_nanos().saturating_sub(step.start.as_nanos());
        self.begin(Tag::Step, step.start, &[length, number(step.host), task, slot]);
    }

    pub(crate) fn mark(&self, time: Time, mark: &Mark) {
        match *mark {
            Mark::Added { name, cores } => self.begin(Tag::Host, time, &[cores.into()]).text(name),
            Mark::Fault { host, kind, state } => {
                self.begin(Tag::Fault, time, &[number(host)]).text(kind).state(state)
            }
            Mark::LinkFault { from, to, kind, state } => {
                self.begin(Tag::LinkFault, time, &[]).hosts(from).hosts(to).text(kind).state(state)
            }
            Mark::Note { host, text } => self.begin(Tag::Note, time, &[number(host)]).text(text),
            Mark::Alarm { host, text } => self.begin(Tag::Alarm, time, &[number(host)]).text(text),
            Mark::Call { host, start, end, text } => {
                self.begin(Tag::Call, end, &[number(host), start.as_nanos()]).text(text)
            }
            Mark::Sent { from, to, arrival, what } => {
                let numbers = [number(from), number(to), arrival.as_nanos()];
                self.begin(Tag::Sent, time, &numbers).text(what)
            }
            Mark::Lost { from, to, what } => {
                self.begin(Tag::Lost, time, &[number(from), number(to)]).text(what)
            }
            Mark::Output { host, is_error, bytes } => {
                let numbers = [number(host), is_error.into(), bytes.len() as u64];
                self.begin(Tag::Output, time, &numbers).log.push(bytes);
                self
            }
        };
    }

    pub(crate) fn injected(&self, fault: &Fault) {
        let hosts = Hosts::Each(&|visit| fault.hosts.iter().copied().for_each(visit));
        self.begin(Tag::Injected, fault.time, &[fault.id]).hosts(hosts).text(fault.what);
    }

    pub(crate) fn lifted(&self, id: u64, time: Time) {
        self.begin(Tag::Lifted, time, &[id]);
    }

    /// The run has come to an orderly end.
    pub(crate) fn end(&self, time: Time, failure: Option<&Failure>) {
        if let Some(failure) = failure {
            let (time, host) = match &failure.cause {
                Cause::Panic(panic) => (panic.at.time, panic.at.host.as_deref()),
                _ => (failure.time, None),
            };
            let blames_last = matches!(failure.cause, Cause::Error(_));
            self.begin(Tag::Failed, time, &[blames_last.into()]).text(host.unwrap_or_default());
        }
        self.begin(Tag::End, time, &[]);
    }

    fn slot(&mut self, site: Site) -> u64 {
        let slot = ptr::from_ref(site).addr() % SITE_SLOTS;
        if self.sites[slot].replace(site).is_none_or(|held| !ptr::eq(held, site)) {
            self.begin(Tag::Site, Time::ZERO, &[slot as u64]).text(SiteName(site));
        }
        slot as u64
    }

    fn begin(&self, tag: Tag, time: Time, numbers: &[u64]) -> &Self {
        self.log.push(&[tag as u8]);
        self.number(time.as_nanos());
        numbers.iter().for_each(|&number| self.number(number));
        self
    }

    fn number(&self, mut number: u64) {
        let (mut bytes, mut last) = ([0; 10], 0);
        while number >= 0x80 {
            bytes[last] = number as u8 | 0x80;
            (number, last) = (number >> 7, last + 1);
        }
        bytes[last] = number as u8;
        self.log.push(&bytes[..=last]);
    }

    fn text(&self, text: impl fmt::Display) -> &Self {
        let _ = write!({ self.log }, "{text}");
        self.log.push(&[END_OF_TEXT]);
        self
    }

    fn state(&self, state: Option<fmt::Arguments>) -> &Self {
        self.text(state.unwrap_or(format_args!("")))
    }

    fn hosts(&self, hosts: Hosts) -> &Self {
        if let Hosts::Each(each) = hosts {
            self.number(1);
            each(&mut |host| self.number(number(host) + 1));
        }
        self.number(0);
        self
    }
}

fn number(host: HostId) -> u64 {
    host.index() as u64
}
