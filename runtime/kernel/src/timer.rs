//! Waiting for a virtual time.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use crate::base::{Key, SimId};
use crate::context::{Sim, sim, sim_if};
use crate::state::{Action, Target};
use crate::{Cpu, Time, clock, cpu};

/// A future that is ready from its deadline on. Dropping it cancels it.
#[derive(Debug)]
#[must_use = "a timer does nothing unless it is awaited"]
pub struct Timer {
    deadline: Time,
    queued: Option<(SimId, Key<Action>)>,
    /// Whom the queued entry wakes, if that is a task or a thread. Timeouts are polled again and again.
    wakes: Option<Target>,
    is_exact: bool,
}

impl Timer {
    /// A timer for `deadline`. Works anywhere.
    #[inline(always)]
    pub fn at(deadline: Time) -> Timer {
        Timer { deadline, queued: None, wakes: None, is_exact: true }
    }

    /// A timer of a loop that waits in `epoll_wait`. In `measured`, it rings up to a millisecond
    /// late on a host that is idle.
    #[inline(always)]
    pub fn of_event_loop(deadline: Time) -> Timer {
        Timer { deadline, queued: None, wakes: None, is_exact: false }
    }

    /// A timer for `delay` from now.
    #[inline(always)]
    #[track_caller]
    pub fn after(delay: Duration) -> Timer {
        Timer::at(clock::now() + delay)
    }

    /// When the timer is due.
    #[inline(always)]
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

    #[inline(always)]
    fn wait(&mut self, sim: &Sim, waker: Waker) {
        let mut world = sim.world();
        let action = match self.is_exact || sim.cpu != Cpu::Measured {
            true => Action::Wake(waker),
            false => Action::Tick(world.current_host(), waker),
        };
        let queued = self.queued.filter(|(id, _)| *id == sim.id);
        if let Some(waiting) = queued.and_then(|(_, key)| world.events.get_mut(key)) {
            // The old waker is dropped after the borrow of the world has ended.
            let _old = std::mem::replace(waiting, action);
            return drop(world);
        }
        self.queued = Some((sim.id, world.events.push(self.deadline, action)));
    }

    #[inline]
    fn cancel(&mut self) -> Option<Action> {
        let (id, key) = self.queued.take()?;
        sim_if(id)?.world().events.cancel(key)
    }
}

impl Future for Timer {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let sim = sim();
        let _restart = sim.pause_stopwatch();
        if sim.world().read_meter() < self.deadline {
            let target = sim.wakers.target_of(cx.waker());
            if self.queued.is_none() || target.is_none() || target != self.wakes {
                self.wakes = target;
                self.wait(
                    sim,
                    target.map_or_else(|| cx.waker().clone(), |target| sim.wakers.make(target)),
                );
            }
            return Poll::Pending;
        }
        self.cancel();
        Poll::Ready(())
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
