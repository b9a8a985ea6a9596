//! Timers, on virtual time.
//!
//! A current-thread runtime keeps its own timers and its own clock, which can be paused. All other
//! timers are the kernel's.

pub mod error;
mod instant;
mod interval;
mod pause;
mod sleep;
mod timeout;

pub use instant::Instant;
pub use interval::{Interval, MissedTickBehavior, interval, interval_at};
pub use pause::{advance, pause, resume};
pub use sleep::{Sleep, sleep, sleep_until};
pub use timeout::{Timeout, timeout, timeout_at};

use std::time::Duration;

/// Longer delays are cut to this, so that adding one to an instant cannot overflow.
const LONGEST_DELAY: Duration = Duration::from_secs(30 * 365 * 24 * 60 * 60);
