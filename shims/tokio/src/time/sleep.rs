//! Waiting for a moment.

use std::marker::PhantomPinned;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use pin_project_lite::pin_project;
use sim_kernel::timer::Timer;
use sim_kernel::{Cpu, Time, clock, cpu};

use super::LONGEST_DELAY;
use crate::clock::{TimerKey, whole_milliseconds};
use crate::runtime::{Handle, SleeperKey};
use crate::{coop, misuse};

/// Waits for `duration`, rounded up to whole milliseconds.
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    let runtime = runtime_with_timers();
    let duration = duration.min(LONGEST_DELAY);
    if runtime.built().is_none() {
        return Sleep::on_host(runtime, duration);
    }
    let now = runtime.now();
    Sleep::new(runtime, now, now + duration, delay_for(duration))
}

/// tokio rounds the deadline up, so even a sleep of no time lets others run, and a loop around
/// one does not spin.
#[inline(always)]
fn delay_for(duration: Duration) -> Duration {
    if duration.is_zero() && matches!(cpu::mode(), Cpu::Counted | Cpu::Seeded) {
        let now = reading();
        return on_grid(now.since_start() + Duration::from_nanos(1)) - now;
    }
    whole_milliseconds(duration)
}

/// The host's monotonic clock, free of charge.
#[inline(always)]
fn reading() -> Time {
    clock::pace().reading_at(clock::now())
}

/// The first line of the millisecond grid at or after `since_start`.
#[inline(always)]
fn on_grid(since_start: Duration) -> Time {
    Time::ZERO + whole_milliseconds(since_start)
}

/// Waits until `deadline`.
#[track_caller]
pub fn sleep_until(deadline: super::Instant) -> Sleep {
    let deadline = deadline.into_std();
    let runtime = runtime_with_timers();
    let now = runtime.now();
    Sleep::new(runtime, now, deadline, deadline - now)
}

#[inline(always)]
#[track_caller]
fn runtime_with_timers() -> Handle {
    let runtime = Handle::current();
    runtime.require_time();
    runtime
}

pin_project! {
    /// The future of [`sleep`] and [`sleep_until`].
    #[derive(Debug)]
    #[must_use = "a future does nothing until it is polled"]
    pub struct Sleep {
        deadline: Deadline,
        // Whether it has been polled or reset. Until then it does not count as elapsed.
        started: bool,
        alarm: Alarm,
        #[pin]
        _not_unpin: PhantomPinned,
    }
}

#[derive(Clone, Copy, Debug)]
enum Deadline {
    At(Instant),
    /// Making an `Instant` costs as much as the rest of a sleep, and few ask for it.
    Virtual(Time),
}

impl Sleep {
    fn new(runtime: Handle, now: Instant, deadline: Instant, delay: Duration) -> Self {
        let due = Due::new(&runtime, now, deadline, delay);
        Self::with(Deadline::At(deadline), Alarm { runtime, due, sleeper: None })
    }

    #[inline(always)]
    fn on_host(runtime: Handle, duration: Duration) -> Self {
        let now = reading();
        let due = match cpu::mode() {
            Cpu::Measured => on_grid((now + duration).since_start()),
            _ => now + delay_for(duration),
        };
        let due = Due::Kernel(Timer::of_event_loop(clock::pace().moment_of(due)), due);
        Self::with(Deadline::Virtual(now + duration), Alarm { runtime, due, sleeper: None })
    }

    #[inline(always)]
    fn with(deadline: Deadline, alarm: Alarm) -> Self {
        Self { deadline, started: false, alarm, _not_unpin: PhantomPinned }
    }

    /// When it completes, before rounding.
    pub fn deadline(&self) -> super::Instant {
        super::Instant::from_std(match self.deadline {
            Deadline::At(deadline) => deadline,
            Deadline::Virtual(deadline) => cpu::untimed(|| {
                let (reading, now) = (self.alarm.runtime.now(), self::reading());
                reading + (deadline - now) - (now - deadline)
            }),
        })
    }

    /// Whether it has completed.
    pub fn is_elapsed(&self) -> bool {
        self.started && self.alarm.is_due()
    }

    /// Moves the deadline, even if it has passed. Whoever is waiting goes on waiting.
    pub fn reset(self: Pin<&mut Self>, deadline: super::Instant) {
        let (this, deadline) = (self.project(), deadline.into_std());
        *this.deadline = Deadline::At(deadline);
        *this.started = true;
        this.alarm.reset(deadline);
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let this = self.project();
        *this.started = true;
        coop::charge(cx, |cx| this.alarm.poll(cx))
    }
}

#[derive(Debug)]
struct Alarm {
    runtime: Handle,
    due: Due,
    sleeper: Option<SleeperKey>,
}

#[derive(Debug)]
enum Due {
    /// With the reading of the host's clock that it waits for.
    Kernel(Timer, Time),
    /// On the clock of a current-thread runtime.
    Runtime(Instant, Option<TimerKey>),
}

impl Due {
    /// `delay` after `now`; but where tokio's timing is imitated, on its millisecond grid.
    fn new(runtime: &Handle, now: Instant, deadline: Instant, delay: Duration) -> Self {
        match runtime.clock() {
            None => {
                let timer = if runtime.has_io() { Timer::of_event_loop } else { Timer::at };
                let due = Self::kernel_time(now, deadline, delay);
                Self::Kernel(timer(clock::pace().moment_of(due)), due)
            }
            Some(clock) if clock.is_paused() || cpu::mode() == Cpu::Measured => {
                Self::Runtime(clock.on_grid(deadline), None)
            }
            Some(_) => Self::Runtime(deadline.max(now + delay), None),
        }
    }

    fn kernel_time(now: Instant, deadline: Instant, delay: Duration) -> Time {
        if cpu::mode() != Cpu::Measured {
            return reading() + delay;
        }
        let since_start = reading().since_start().saturating_add(deadline - now);
        on_grid(since_start.saturating_sub(now - deadline))
    }
}

impl Alarm {
    fn is_due(&self) -> bool {
        match &self.due {
            Due::Kernel(_, due) => *due <= reading(),
            Due::Runtime(due, _) => *due <= self.runtime.now(),
        }
    }

    #[inline(always)]
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<()> {
        self.runtime.join();
        assert!(!self.runtime.have_drivers_stopped(), "{}", misuse::SHUT_DOWN);
        match &mut self.due {
            Due::Kernel(timer, due) => {
                // The host's clock may have changed its pace.
                let moment = clock::pace().moment_of(*due);
                if moment != timer.deadline() {
                    timer.reset(moment);
                }
                if let Some(all) =
                    self.runtime.sleepers().filter(|_| !self.runtime.is_callers_own())
                {
                    self.sleeper = Some(all.set(self.sleeper, cx.waker()));
                }
                ready!(Pin::new(timer).poll(cx));
                self.runtime.poll_driver(cx.waker(), moment)
            }
            Due::Runtime(..) => self.poll_on_runtime(cx),
        }
    }

    #[inline(never)]
    fn poll_on_runtime(&mut self, cx: &Context<'_>) -> Poll<()> {
        if let (Due::Runtime(due, key), Some(clock)) = (&mut self.due, self.runtime.clock())
            && clock.now() < *due
        {
            *key = Some(clock.set(*key, *due, cx.waker()));
            return Poll::Pending;
        }
        self.cancel();
        Poll::Ready(())
    }

    fn reset(&mut self, deadline: Instant) {
        self.runtime.join();
        let now = self.runtime.now();
        if let Due::Kernel(timer, due) = &mut self.due {
            *due = Due::kernel_time(now, deadline, deadline - now);
            return timer.reset(clock::pace().moment_of(*due));
        }
        let waiter = self.cancel();
        self.due = Due::new(&self.runtime, now, deadline, deadline - now);
        if let Some(waiter) = waiter
            && (self.runtime.have_drivers_stopped()
                || self.poll(&mut Context::from_waker(&waiter)).is_ready())
        {
            waiter.wake();
        }
    }

    /// Takes the timer off a current-thread runtime's clock, and returns who was waiting for it.
    fn cancel(&mut self) -> Option<std::task::Waker> {
        let Due::Runtime(_, key) = &mut self.due else { return None };
        self.runtime.clock()?.cancel(key.take()?)
    }
}

impl Drop for Alarm {
    #[inline]
    fn drop(&mut self) {
        if let Due::Runtime(_, Some(_)) = self.due {
            self.cancel();
        }
        if let Some((key, all)) = self.sleeper.zip(self.runtime.sleepers()) {
            all.remove(key);
        }
    }
}
