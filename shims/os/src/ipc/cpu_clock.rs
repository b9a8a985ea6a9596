//! A clock that moves only while something runs, and drives timers.

use std::cell::{Cell, RefCell};
use std::rc::Weak;
use std::time::Duration;

use super::Timer;

/// How much CPU time has been used.
#[derive(Default)]
pub struct CpuClock {
    used: Cell<Duration>,
    timers: RefCell<Vec<Weak<Timer>>>,
}

impl CpuClock {
    /// What it shows.
    pub fn used(&self) -> Duration {
        self.used.get()
    }

    /// From now on it drives `timer`.
    pub(crate) fn drive(&self, timer: Weak<Timer>) {
        let mut timers = self.timers.borrow_mut();
        timers.retain(|timer| timer.strong_count() > 0);
        timers.push(timer);
    }

    pub(crate) fn advance(&self, time: Duration) {
        let before = self.used.replace(self.used.get() + time);
        // Linux looks only at each tick, so a short interval leaves time for more than its handler.
        if before.as_millis() != self.used().as_millis() {
            self.timers.borrow().iter().filter_map(Weak::upgrade).for_each(|it| it.expire_if_due());
        }
    }
}
