//! Readings of the runtime's clock.

use std::fmt;
use std::ops::{Add, AddAssign, Sub, SubAssign};
use std::time::{self, Duration};

use crate::runtime::current;

/// A reading of the clock: std's, unless the current runtime's has been paused.
#[derive(Clone, Copy, Hash, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instant(time::Instant);

impl Instant {
    /// Reads the clock.
    pub fn now() -> Self {
        let entered = current::with(|current| current.entered.borrow().clone());
        match entered.as_ref().and_then(|runtime| runtime.clock()) {
            Some(clock) => Self(clock.now()),
            None => Self(time::Instant::now()),
        }
    }

    /// The same instant.
    #[inline]
    pub fn from_std(std: time::Instant) -> Self {
        Self(std)
    }

    /// The same instant.
    #[inline]
    pub fn into_std(self) -> time::Instant {
        self.0
    }

    /// The time from `earlier` to this, or zero if that is later.
    pub fn duration_since(&self, earlier: Self) -> Duration {
        *self - earlier
    }

    /// The time from `earlier` to this, unless that is later.
    pub fn checked_duration_since(&self, earlier: Self) -> Option<Duration> {
        self.0.checked_duration_since(earlier.0)
    }

    /// The time from `earlier` to this, or zero if that is later.
    pub fn saturating_duration_since(&self, earlier: Self) -> Duration {
        *self - earlier
    }

    /// The time from this to now, or zero if this is later.
    pub fn elapsed(&self) -> Duration {
        Self::now() - *self
    }

    /// `duration` later, if that can be represented.
    pub fn checked_add(&self, duration: Duration) -> Option<Self> {
        self.0.checked_add(duration).map(Self)
    }

    /// `duration` earlier, if that can be represented.
    pub fn checked_sub(&self, duration: Duration) -> Option<Self> {
        self.0.checked_sub(duration).map(Self)
    }
}

impl From<time::Instant> for Instant {
    fn from(std: time::Instant) -> Self {
        Self(std)
    }
}

impl From<Instant> for time::Instant {
    fn from(instant: Instant) -> Self {
        instant.0
    }
}

impl Add<Duration> for Instant {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration)
    }
}

impl AddAssign<Duration> for Instant {
    fn add_assign(&mut self, duration: Duration) {
        self.0 += duration;
    }
}

impl Sub<Duration> for Instant {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration)
    }
}

impl SubAssign<Duration> for Instant {
    fn sub_assign(&mut self, duration: Duration) {
        self.0 -= duration;
    }
}

impl Sub for Instant {
    type Output = Duration;
    fn sub(self, earlier: Self) -> Duration {
        self.0.saturating_duration_since(earlier.0)
    }
}

impl fmt::Debug for Instant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
