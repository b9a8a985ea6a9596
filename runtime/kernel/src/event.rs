//! Things that happen at a virtual time.

use std::time::Duration;

use crate::base::Key;
use crate::context::sim;
use crate::state::Action;
pub use crate::state::wake::Event;
use crate::{Time, clock, cpu};

/// Names a scheduled event, to [`cancel`] it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EventId(Key<Action>);

/// Fires `event` after `delay`.
#[inline(always)]
pub fn schedule(delay: Duration, event: impl Event) -> EventId {
    schedule_at(clock::now() + delay, event)
}

/// Fires `event` at `time`, or at the caller's local clock if that is later.
#[inline(always)]
pub fn schedule_at(time: Time, event: impl Event) -> EventId {
    cpu::uncharged(|| schedule_boxed(time, Box::new(event)))
}

/// Like [`schedule_at`], for a caller that reuses its boxes.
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
