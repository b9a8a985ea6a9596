//! Marks: what a timeline shows besides the steps.
//!
//! Tracing must not change a run. So a mark borrows all that it says and is formatted only by the
//! observer, and its time is the local clock as last read. Whoever makes one must not allocate,
//! draw a random number or read the clock for it.

use std::fmt;

use crate::context::try_sim;
use crate::world::World;
use crate::{End, HostId, Time, cpu, outside};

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

/// Whether anybody takes marks. Works anywhere.
#[inline]
pub fn is_on() -> bool {
    try_sim().is_some_and(|sim| sim.world.try_borrow().is_ok_and(|world| world.traced))
}

/// Tells the observer, if it takes marks. Works anywhere.
#[inline]
pub fn mark(mark: &Mark<'_>) {
    if let Some(sim) = try_sim().filter(|_| is_on()) {
        cpu::uncharged(|| sim.world().mark(mark));
    }
}

impl World {
    #[inline]
    pub(crate) fn mark(&mut self, mark: &Mark<'_>) {
        if self.traced
            && let Some(observer) = &mut self.observer
        {
            outside(|| observer.marked(self.local, mark));
        }
    }

    pub(crate) fn mark_end(&mut self, host: HostId, how: End) {
        self.mark(&Mark::Fault { host, kind: "pause", state: None });
        let mut down = |state: fmt::Arguments| {
            self.mark(&Mark::Fault { host, kind: "down", state: Some(state) })
        };
        match how {
            End::Crash => down(format_args!("crashed")),
            End::PowerCut => down(format_args!("power cut")),
            End::Exit(code) => down(format_args!("exited with code {code}")),
        }
    }
}
