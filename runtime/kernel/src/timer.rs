//! Waiting for a virtual time.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::context::{sim, sim_if};
use crate::event::Action;
use crate::inbox::SimId;
use crate::slab::Key;
use crate::{Cpu, Time, clock, cpu};

/// A future that is ready from its deadline on. Dropping it cancels it.
#[derive(Debug)]
#[must_use = "a timer does nothing unless it is awaited"]
pub struct Timer {
    deadline: Time,
    queued: Option<(SimId, Key<Action>)>,
    is_exact: bool,
}

impl Timer {
    /// A timer for `deadline`. Works anywhere.
    #[inline]
    pub fn at(deadline: Time) -> Timer {
        Timer { deadline, queued: None, is_exact: true }
    }

    /// A timer of a loop that waits in `epoll_wait`. In `measured`, it rings up to a millisecond
    /// late on a host that is idle.
    #[inline]
    pub fn of_event_loop(deadline: Time) -> Timer {
        Timer { deadline, queued: None, is_exact: false }
    }

    /// A timer for `delay` from now.
    #[inline]
    #[track_caller]
    pub fn after(delay: Duration) -> Timer {
        Timer::at(clock::now() + delay)
    }

    /// When the timer is due.
    #[inline]
    pub fn deadline(&self) -> Time {
        self.deadline
    }

    /// Moves the deadline. A task that is waiting is woken at the new one.
    pub fn reset(&mut self, deadline: Time) {
        self.deadline = deadline;
        cpu::uncharged(|| {
            if let Some(action) = self.cancel() {
                let sim = sim();
                let mut world = sim.world();
                let time = deadline.max(world.read_meter());
                self.queued = Some((sim.id, world.events.push(time, action)));
            }
        });
    }

    #[inline]
    fn cancel(&mut self) -> Option<Action> {
        let (id, key) = self.queued.take()?;
        sim_if(id)?.world().events.cancel(key)
    }
}

impl Future for Timer {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let sim = sim();
        cpu::uncharged(|| {
            if sim.world().read_meter() >= self.deadline {
                self.cancel();
                return Poll::Ready(());
            }
            let waker = cx.waker().clone();
            let mut world = sim.world();
            let mut action = match self.is_exact || sim.cpu != Cpu::Measured {
                true => Action::Wake(waker),
                false => Action::Tick(world.current_host(), waker),
            };
            let queued = self.queued.filter(|(id, _)| *id == sim.id);
            match queued.and_then(|(_, key)| world.events.get_mut(key)) {
                // The old waker is dropped after the borrow of the world has ended.
                Some(waiting) => std::mem::swap(waiting, &mut action),
                None => self.queued = Some((sim.id, world.events.push(self.deadline, action))),
            }
            Poll::Pending
        })
    }
}

impl Drop for Timer {
    #[inline]
    fn drop(&mut self) {
        if self.queued.is_some() {
            cpu::uncharged(|| self.cancel());
        }
    }
}
