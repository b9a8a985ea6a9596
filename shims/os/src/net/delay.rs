//! Lengths of time on the wire. Every packet adds some up, which is slow with `Duration`.

use std::ops::{Add, Mul};
use std::time::Duration;

use sim_kernel::Time;

/// Nanoseconds. Arithmetic saturates.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Delay(pub u64);

impl Delay {
    pub const ZERO: Self = Self(0);

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis.saturating_mul(1_000_000))
    }
}

impl From<Duration> for Delay {
    fn from(duration: Duration) -> Self {
        Self((Time::ZERO + duration).as_nanos())
    }
}

impl From<Delay> for Duration {
    fn from(delay: Delay) -> Self {
        Self::from_nanos(delay.0)
    }
}

impl Add for Delay {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Mul<u64> for Delay {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl Add<Delay> for Time {
    type Output = Self;

    #[inline(always)]
    fn add(self, delay: Delay) -> Self {
        Self::from_nanos(self.as_nanos().saturating_add(delay.0))
    }
}
