//! Pausing the clock.
//!
//! A current-thread runtime's clock pauses as tokio's does. A host's own runtime has no clock but
//! the simulation's, which already skips idle time: there, pausing and resuming change nothing, and
//! advancing waits.

use std::time::Duration;

use sim_kernel::timer::Timer;

use crate::clock::Clock;
use crate::runtime::Handle;
use crate::{misuse, task};

/// Stops the clock. It then moves by [`advance`], or to the next timer when the runtime is idle.
#[track_caller]
pub fn pause() {
    if let Some(clock) = pausable(&current()) {
        clock.pause();
    }
}

/// Lets a paused clock run on from where it is.
#[track_caller]
pub fn resume() {
    if let Some(clock) = pausable(&current()) {
        clock.resume();
    }
}

/// Moves a paused clock forward by exactly `duration`, then yields.
pub async fn advance(duration: Duration) {
    match pausable(&current()) {
        Some(clock) => clock.advance(duration),
        None => Timer::after(duration).await,
    }
    task::yield_now().await;
}

#[track_caller]
fn current() -> Handle {
    let Ok(runtime) = Handle::try_current() else { panic!("{}", misuse::PAUSE_OUTSIDE) };
    runtime
}

#[track_caller]
fn pausable(runtime: &Handle) -> Option<&Clock> {
    let clock = runtime.clock();
    assert!(clock.is_some() || runtime.built().is_none(), "{}", misuse::PAUSE_FLAVOR);
    clock
}
