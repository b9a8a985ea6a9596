//! Timers, on virtual time.

#[doc(no_inline)]
pub use std::time::Duration;

#[cfg(feature = "test-util")]
pub use sim_tokio::time::{advance, pause, resume};
pub use sim_tokio::time::{
    error, interval, interval_at, sleep, sleep_until, timeout, timeout_at, Instant, Interval,
    MissedTickBehavior, Sleep, Timeout,
};
