//! Timers, on virtual time.

#[doc(no_inline)]
pub use std::time::Duration;

pub use sim_tokio::time::{
    Instant, Interval, MissedTickBehavior, Sleep, Timeout, error, interval, interval_at, sleep,
    sleep_until, timeout, timeout_at,
};
#[cfg(feature = "test-util")]
pub use sim_tokio::time::{advance, pause, resume};
