//! Instants of virtual time.

use std::cmp::Ordering;
use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::time::Duration;

/// Nanoseconds since the run began. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Time(u64);

impl Time {
    /// The start of the run.
    pub const ZERO: Time = Time(0);
    /// A time that never comes.
    pub const MAX: Time = Time(u64::MAX);

    /// The instant `nanos` into the run.
    #[inline(always)]
    pub const fn from_nanos(nanos: u64) -> Time {
        Time(nanos)
    }

    /// Nanoseconds into the run.
    #[inline(always)]
    pub const fn as_nanos(self) -> u64 {
        self.0
    }

    /// How far into the run this is.
    #[inline(always)]
    pub const fn since_start(self) -> Duration {
        Duration::from_nanos(self.0)
    }

    #[inline(always)]
    pub(crate) const fn plus_nanos(self, nanos: u64) -> Time {
        Time(self.0.saturating_add(nanos))
    }

    #[inline(always)]
    pub(crate) const fn nanos_since(self, earlier: Time) -> u64 {
        self.0.saturating_sub(earlier.0)
    }
}

/// A duration in nanoseconds, saturating at 584 years.
#[inline(always)]
pub(crate) fn nanos(duration: Duration) -> u64 {
    u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX)
}

/// Derived, each of these would make three calls in a build without optimisation.
macro_rules! comparisons {
    ($($name:ident $operator:tt)*) => {$(
        #[inline(always)]
        fn $name(&self, other: &Time) -> bool {
            self.0 $operator other.0
        }
    )*};
}

impl PartialOrd for Time {
    comparisons!(lt < le <= gt > ge >=);

    #[inline(always)]
    fn partial_cmp(&self, other: &Time) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Time {
    #[inline(always)]
    fn cmp(&self, other: &Time) -> Ordering {
        self.0.cmp(&other.0)
    }
}

impl Add<Duration> for Time {
    type Output = Time;

    #[inline(always)]
    fn add(self, duration: Duration) -> Time {
        self.plus_nanos(nanos(duration))
    }
}

impl AddAssign<Duration> for Time {
    #[inline(always)]
    fn add_assign(&mut self, duration: Duration) {
        *self = *self + duration;
    }
}

impl Sub for Time {
    type Output = Duration;

    #[inline(always)]
    fn sub(self, earlier: Time) -> Duration {
        Duration::from_nanos(self.nanos_since(earlier))
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let since = self.since_start();
        write!(f, "{}.{:06}s", since.as_secs(), since.subsec_micros())
    }
}
