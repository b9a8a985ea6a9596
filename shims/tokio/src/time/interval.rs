//! Ticking at a steady rate.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use super::{Instant, LONGEST_DELAY, Sleep, sleep_until};

/// A tick may be this late without counting as missed.
const TOLERANCE: Duration = Duration::from_millis(5);

/// Ticks now, and then every `period`.
#[track_caller]
pub fn interval(period: Duration) -> Interval {
    interval_at(Instant::now(), period)
}

/// Ticks at `start`, and then every `period`.
#[track_caller]
pub fn interval_at(start: Instant, period: Duration) -> Interval {
    assert!(!period.is_zero(), "`period` must be non-zero.");
    Interval {
        next: start,
        sleep: Box::pin(sleep_until(start)),
        period: period.min(LONGEST_DELAY),
        on_miss: MissedTickBehavior::default(),
    }
}

/// When the tick after a late one comes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum MissedTickBehavior {
    /// When it would have, so that missed ticks come all at once.
    #[default]
    Burst,
    /// A period after the late one.
    Delay,
    /// At the next multiple of the period.
    Skip,
}

/// The ticks of [`interval`] and [`interval_at`].
#[derive(Debug)]
pub struct Interval {
    next: Instant,
    /// Moved to `next` only when somebody waits for it.
    sleep: Pin<Box<Sleep>>,
    period: Duration,
    on_miss: MissedTickBehavior,
}

impl Interval {
    /// Waits for the next tick, and returns when it was due.
    pub async fn tick(&mut self) -> Instant {
        poll_fn(|cx| self.poll_tick(cx)).await
    }

    /// Polls for the next tick.
    pub fn poll_tick(&mut self, cx: &mut Context<'_>) -> Poll<Instant> {
        let due = self.next;
        if self.sleep.deadline() != due {
            self.reset_at(due);
        }
        ready!(self.sleep.as_mut().poll(cx));
        self.next = due + self.period + self.slip(due);
        Poll::Ready(due)
    }

    /// How far the schedule slips, now that the tick that was `due` is taken.
    fn slip(&self, due: Instant) -> Duration {
        if self.on_miss == MissedTickBehavior::Burst {
            return Duration::ZERO;
        }
        match due.elapsed() {
            late if late <= TOLERANCE => Duration::ZERO,
            late if self.on_miss == MissedTickBehavior::Delay => late,
            late => late - Duration::from_nanos_u128(late.as_nanos() % self.period.as_nanos()),
        }
    }

    /// Makes the next tick come a period from now.
    pub fn reset(&mut self) {
        self.reset_after(self.period);
    }

    /// Makes the next tick come now.
    pub fn reset_immediately(&mut self) {
        self.reset_after(Duration::ZERO);
    }

    /// Makes the next tick come `after` from now.
    pub fn reset_after(&mut self, after: Duration) {
        self.reset_at(Instant::now() + after.min(LONGEST_DELAY));
    }

    /// Makes the next tick come at `deadline`.
    pub fn reset_at(&mut self, deadline: Instant) {
        self.next = deadline;
        self.sleep.as_mut().reset(deadline);
    }

    /// What happens after a late tick.
    pub fn missed_tick_behavior(&self) -> MissedTickBehavior {
        self.on_miss
    }

    /// Chooses what happens after a late tick.
    pub fn set_missed_tick_behavior(&mut self, behavior: MissedTickBehavior) {
        self.on_miss = behavior;
    }

    /// The time between ticks.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// When the next tick is due.
    pub fn deadline(&self) -> Instant {
        self.next
    }
}
