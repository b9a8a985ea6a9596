//! Giving up on a future.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use pin_project_lite::pin_project;

use super::error::Elapsed;
use super::{Instant, Sleep, sleep, sleep_until};
use crate::coop;

/// Waits for `future`, but no longer than `duration`, rounded up to whole milliseconds.
#[track_caller]
pub fn timeout<F: IntoFuture>(duration: Duration, future: F) -> Timeout<F::IntoFuture> {
    // No instant is that far ahead, so it never comes, not even to a paused clock.
    let endless = duration.as_secs() >= i64::MAX as u64;
    let limit = if endless { None } else { Some(sleep(duration)) };
    Timeout { future: future.into_future(), limit }
}

/// Waits for `future`, but not past `deadline`.
#[track_caller]
pub fn timeout_at<F: IntoFuture>(deadline: Instant, future: F) -> Timeout<F::IntoFuture> {
    Timeout { future: future.into_future(), limit: Some(sleep_until(deadline)) }
}

pin_project! {
    /// The future of [`timeout`] and [`timeout_at`].
    #[derive(Debug)]
    #[must_use = "a future does nothing until it is polled"]
    pub struct Timeout<T> {
        #[pin]
        future: T,
        #[pin]
        limit: Option<Sleep>,
    }
}

impl<T> Timeout<T> {
    /// The future that is waited for.
    pub fn get_ref(&self) -> &T {
        &self.future
    }

    /// The future that is waited for.
    pub fn get_mut(&mut self) -> &mut T {
        &mut self.future
    }

    /// The future that was waited for.
    pub fn into_inner(self) -> T {
        self.future
    }
}

impl<T: Future> Future for Timeout<T> {
    type Output = Result<T::Output, Elapsed>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let Some(limit) = this.limit.as_pin_mut() else { return this.future.poll(cx).map(Ok) };

        // With measured costs, the future may look ready thanks to a poll that has not yet
        // happened in virtual time.
        if sim_kernel::inside() && sim_kernel::task::has_wake_ahead() && limit.is_elapsed() {
            return Poll::Ready(Err(Elapsed(())));
        }
        let had_budget = !coop::is_spent();
        if let Poll::Ready(output) = this.future.poll(cx) {
            return Poll::Ready(Ok(output));
        }
        // A future that uses up the budget at every poll must still time out.
        let elapsed = if had_budget && coop::is_spent() {
            coop::with_budget(None, || limit.poll(cx))
        } else {
            limit.poll(cx)
        };
        elapsed.map(|()| Err(Elapsed(())))
    }
}
