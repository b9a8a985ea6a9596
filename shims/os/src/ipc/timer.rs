//! Timers, and `timerfd`: one that an event loop waits for as it does for a socket.

use std::cell::Cell;
use std::rc::{Rc, Weak};
use std::time::Duration;

use sim_kernel::event::{self, EventId};
use sim_kernel::{HostId, Time, clock};

use super::{CpuClock, announce, read_count};
use crate::clock::Clock;
use crate::fd::{Closing, Description, Errno, Readiness, Ready, Result, Status};
use crate::memory::Sink;

/// The time that a timer counts.
pub enum Base {
    /// That which passes on a host. Absolute deadlines refer to this clock.
    Host(HostId, Clock),
    /// CPU time.
    Cpu(Rc<CpuClock>),
}

/// When a timer expires next, and how often after that, by its host's monotonic clock or in CPU time.
#[derive(Clone, Copy, Debug, Default)]
struct Setting {
    /// `None` if it is disarmed.
    next: Option<Time>,
    /// Zero if it expires only once.
    interval: Duration,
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

/// A timer. It spends one event each time that its expiries are taken, however many there are.
pub struct Timer {
    this: Weak<Self>,
    base: Base,
    /// As of when its expiries were last taken.
    setting: Cell<Setting>,
    alarm: Cell<Option<EventId>>,
    expired: Box<dyn Fn(&Self)>,
}

impl Timer {
    /// A disarmed timer.
    pub fn new(base: Base, expired: impl Fn(&Self) + 'static) -> Rc<Self> {
        let (setting, alarm, expired) = (Cell::default(), Cell::default(), Box::new(expired));
        Rc::new_cyclic(|this| {
            if let Base::Cpu(clock) = &base {
                clock.drive(this.clone());
            }
            Self { this: this.clone(), base, setting, alarm, expired }
        })
    }

    /// The time until it next expires, which is zero if it is disarmed, and its interval.
    pub fn left(&self) -> (Duration, Duration) {
        let Setting { next, interval } = self.setting.get().advance(self.now()).1;
        (next.map_or(Duration::ZERO, |next| next - self.now()), interval)
    }

    /// Arms it, or with a `first` of zero disarms it, and forgets the expiries so far.
    pub fn set(&self, first: Duration, is_absolute: bool, interval: Duration) {
        let next = match self.base {
            _ if !is_absolute => self.now() + first,
            Base::Host(host, clock) => clock::pace_of(host).reading_at(clock.when(first)),
            Base::Cpu(_) => Time::ZERO + first,
        };
        self.arm(Setting { next: (!first.is_zero()).then_some(next), interval });
    }

    /// How often it has expired since this was last asked.
    pub fn take_expiries(&self) -> u64 {
        let (count, rest) = self.setting.get().advance(self.now());
        if count > 0 {
            self.arm(rest);
        }
        count
    }

    pub(crate) fn expire_if_due(&self) {
        if self.setting.get().next.is_some_and(|next| next <= self.now()) {
            (self.expired)(self);
        }
    }

    fn now(&self) -> Time {
        match &self.base {
            Base::Host(host, _) => clock::pace_of(*host).reading_at(clock::now()),
            Base::Cpu(clock) => Time::ZERO + clock.used(),
        }
    }

    fn arm(&self, setting: Setting) {
        self.setting.set(setting);
        let Base::Host(host, _) = self.base else { return };
        let this = self.this.clone();
        let expire = move || {
            let Some(timer) = this.upgrade() else { return };
            timer.alarm.set(None);
            match timer.setting.get() {
                // The host's clock has been slowed meanwhile.
                setting if setting.next > Some(timer.now()) => timer.arm(setting),
                _ => (timer.expired)(&timer),
            }
        };
        let due = setting.next.map(|next| clock::pace_of(host).moment_of(next).max(clock::now()));
        if let Some(earlier) = self.alarm.replace(due.map(|due| event::schedule_at(due, expire))) {
            event::cancel(earlier);
        }
    }
}

/// The description behind a `timerfd`.
pub struct TimerFd {
    timer: Rc<Timer>,
    readiness: Rc<Readiness>,
}

impl TimerFd {
    /// A disarmed timer of the caller's host.
    pub fn new(clock: Clock) -> Self {
        let readiness = Rc::<Readiness>::default();
        let told = readiness.clone();
        let expired = move |_: &Timer| announce(&told, Ready::IN, Ready::IN);
        Self {
            timer: Timer::new(Base::Host(sim_kernel::host::current(), clock), expired),
            readiness,
        }
    }

    /// The timer. Whoever sets it has to [`clear`](Self::clear) this.
    pub fn timer(&self) -> &Timer {
        &self.timer
    }

    /// Makes it unreadable until the timer next expires.
    pub fn clear(&self) {
        announce(&self.readiness, Ready::NONE, Ready::NONE);
    }

    fn take(&self) -> Result<u64> {
        let count = Some(self.timer.take_expiries()).filter(|&count| count > 0);
        count.inspect(|_| self.clear()).ok_or(Errno::AGAIN)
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
        self.timer.arm(Setting::default());
    }
}
