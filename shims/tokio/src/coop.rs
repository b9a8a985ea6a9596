//! The cooperative budget, shared with tokio's own channels and locks.

use std::cell::Cell;
use std::task::{Context, Poll};

use scopeguard::defer;

pub use crate::context::Budget;
use crate::context::{self, Region};

/// Gives `f` this thread's budget.
#[inline]
pub fn with_cell<R>(f: impl FnOnce(&Cell<Budget>) -> R) -> R {
    context::with(|thread| f(&thread.budget))
}

/// Runs `f` on `budget`, then puts the previous budget back.
#[inline]
pub(crate) fn with_budget<R>(budget: Budget, f: impl FnOnce() -> R) -> R {
    let previous = with_cell(|cell| cell.replace(budget));
    defer!(with_cell(|cell| cell.set(previous)));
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

/// Runs `f` as synchronous code, with no budget.
pub(crate) fn as_blocking<R>(f: impl FnOnce() -> R) -> R {
    context::in_region(Region::Blocking, || with_budget(None, f))
}
