//! The cooperative budget, shared with tokio's own channels and locks.

use std::cell::Cell;
use std::task::{Context, Poll};

use sim_kernel::OnDrop;

use crate::context;

/// How many more operations the running poll may complete. `None` is no limit.
pub type Budget = Option<u8>;

/// What every poll starts with.
pub(crate) const FULL: Budget = Some(128);

/// Gives `f` this thread's budget.
#[inline]
pub fn with_cell<R>(f: impl FnOnce(&Cell<Budget>) -> R) -> R {
    context::with(|thread| f(&thread.budget))
}

/// Runs `f` on `budget`, then puts the previous budget back.
#[inline]
pub(crate) fn with_budget<R>(budget: Budget, f: impl FnOnce() -> R) -> R {
    let previous = with_cell(|cell| cell.replace(budget));
    let _restore = OnDrop(|| with_cell(|cell| cell.set(previous)));
    f()
}

#[inline]
pub(crate) fn is_spent() -> bool {
    with_cell(|cell| cell.get() == Some(0))
}

/// Polls an operation that costs one unit when it completes, or yields if none is left.
#[inline]
pub(crate) fn charge<T>(
    cx: &mut Context<'_>,
    operation: impl FnOnce(&mut Context<'_>) -> Poll<T>,
) -> Poll<T> {
    if is_spent() {
        context::defer(cx.waker());
        return Poll::Pending;
    }
    let outcome = operation(cx);
    if outcome.is_ready() {
        with_cell(|cell| cell.set(cell.get().map(|left| left.saturating_sub(1))));
    }
    outcome
}
