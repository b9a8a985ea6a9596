//! `timerfd`: a timer that an event loop waits for as it does for a socket.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use sim_kernel::event::{self, EventId};
use sim_kernel::{Time, clock};

use super::{announce, read_count};
use crate::clock::Clock;
use crate::fd::{Closing, Description, Errno, Readiness, Ready, Result, Status};
use crate::memory::Sink;

/// When a timer expires next, and how often after that.
#[derive(Clone, Copy, Debug, Default)]
pub struct Setting {
    /// `None` if it is disarmed.
    pub next: Option<Time>,
    /// Zero if it expires only once.
    pub interval: Duration,
}

impl Setting {
    /// How often the timer has expired by `now`, and the setting that is left.
    fn advance(self, now: Time) -> (u64, Self) {
        match self.next {
            Some(next) if next <= now && self.interval.is_zero() => (1, Self::default()),
            Some(next) if next <= now => {
                let interval = self.interval.as_nanos();
                let count = (now - next).as_nanos() / interval + 1;
                let ahead = u64::try_from(count * interval).unwrap_or(u64::MAX);
                (count as u64, Self { next: Some(next + Duration::from_nanos(ahead)), ..self })
            }
            _ => (0, self),
        }
    }
}

/// The description behind a `timerfd`. It spends one event a read, however often it expires.
pub struct TimerFd {
    this: Weak<Self>,
    clock: Clock,
    /// As of the last read.
    setting: Cell<Setting>,
    alarm: Cell<Option<EventId>>,
    readiness: Rc<Readiness>,
}

impl TimerFd {
    /// A disarmed timer.
    pub fn new(clock: Clock) -> Rc<Self> {
        Rc::new_cyclic(|this| Self {
            this: this.clone(),
            clock,
            setting: Cell::default(),
            alarm: Cell::default(),
            readiness: Rc::default(),
        })
    }

    /// The clock that absolute deadlines refer to.
    pub fn clock(&self) -> Clock {
        self.clock
    }

    /// The expiries still to come.
    pub fn setting(&self) -> Setting {
        self.setting.get().advance(clock::now()).1
    }

    /// Arms or disarms the timer, and forgets the expiries that have not been read.
    pub fn set(&self, setting: Setting) {
        self.setting.set(setting);
        announce(&self.readiness, Ready::NONE, Ready::NONE);
        let this = self.this.clone();
        let expire = move || {
            if let Some(timer) = this.upgrade() {
                timer.alarm.set(None);
                announce(&timer.readiness, Ready::IN, Ready::IN);
            }
        };
        let alarm = setting.next.map(|next| event::schedule_at(next.max(clock::now()), expire));
        if let Some(earlier) = self.alarm.replace(alarm) {
            event::cancel(earlier);
        }
    }

    fn take(&self) -> Result<u64> {
        match self.setting.get().advance(clock::now()) {
            (0, _) => Err(Errno::AGAIN),
            (count, rest) => {
                self.set(rest);
                Ok(count)
            }
        }
    }
}

impl Description for TimerFd {
    fn read(&self, into: &mut Sink<'_, '_>, status: Status) -> Result<usize> {
        read_count(into, || {
            self.readiness.retry("a read of a timerfd", Ready::IN, status.wait(), || self.take())
        })
    }

    fn readiness(&self) -> Option<&Rc<Readiness>> {
        Some(&self.readiness)
    }

    fn close(&self, _: Closing) {
        self.set(Setting::default());
    }
}
