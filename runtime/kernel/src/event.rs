//! Things that happen at a virtual time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::task::Waker;
use std::time::Duration;

use crate::context::{Sim, sim};
use crate::slab::Key;
use crate::waker::Effect;
use crate::{HostId, Time, clock, cpu};

/// Something to do at a virtual time.
///
/// An event runs to completion while the clock stands still. It belongs to no host, costs no
/// CPU time and must not block. Events due at one instant fire in the order they were scheduled.
pub trait Event: 'static {
    /// Called once, when the time comes.
    fn fire(self: Box<Self>);
}

impl<F: FnOnce() + 'static> Event for F {
    fn fire(self: Box<Self>) {
        self();
    }
}

/// Names a scheduled event, to [`cancel`] it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventId(Key<Action>);

pub(crate) enum Action {
    Effect(Effect),
    Wake(Waker),
    /// See [`Timer::of_event_loop`](crate::timer::Timer::of_event_loop).
    Tick(HostId, Waker),
    Event(Box<dyn Event>),
}

/// Fires `event` after `delay`.
#[inline]
pub fn schedule(delay: Duration, event: impl Event) -> EventId {
    schedule_at(clock::now() + delay, event)
}

/// Fires `event` at `time`, or at the caller's local clock if that is later.
#[inline]
pub fn schedule_at(time: Time, event: impl Event) -> EventId {
    cpu::uncharged(|| schedule_boxed(time, Box::new(event)))
}

/// Like [`schedule_at`], for a subsystem that reuses its boxes.
#[inline]
pub fn schedule_boxed(time: Time, event: Box<dyn Event>) -> EventId {
    let sim = sim();
    let _restart = sim.pause_stopwatch();
    let mut world = sim.world();
    let time = time.max(world.read_meter());
    EventId(world.events.push(time, Action::Event(event)))
}

/// Drops an event that has not fired. Does nothing if it has.
pub fn cancel(event: EventId) {
    let action = sim().world().events.cancel(event.0);
    drop(action);
}

/// Calls a waker that may be the user's. It may panic twice, when woken and when dropped.
#[inline]
pub(crate) fn wake(sim: &Sim, waker: Waker) {
    guarded(sim, || waker.wake_by_ref());
    guarded(sim, || drop(waker));
}

/// Runs the user's code on the kernel's behalf. A panic fails the run, unless that is the ambient
/// one, which other tests share.
#[inline]
pub(crate) fn guarded(sim: &Sim, f: impl FnOnce()) {
    if let Err(payload) = catch_unwind(AssertUnwindSafe(f))
        && !sim.is_ambient()
    {
        let mut world = sim.world();
        let panic = world.describe_panic(&*payload);
        world.verdict.fail(crate::Cause::Panic(panic));
    }
}
