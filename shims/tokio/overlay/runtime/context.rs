//! What the rest of tokio asks about the calling thread.

use std::cell::Cell;
use std::convert::Infallible;

pub(crate) use sim_tokio::context::defer;
pub(crate) use sim_tokio::random::below as thread_rng_n;

use super::coop;
use super::park::CachedParkThread;

type Budget = <() as FindBudget>::Found;
type SharedBudget = sim_tokio::coop::Budget;

pub(crate) trait FindBudget {
    type Found;
}

const _: () = {
    // From tokio 1.44 this brings a `coop` that shadows the one above.
    use crate::task::*;

    impl FindBudget for () {
        type Found = coop::Budget;
    }

    assert!(std::mem::size_of::<Budget>() == std::mem::size_of::<SharedBudget>());
};

#[inline]
pub(crate) fn budget<R>(f: impl FnOnce(&Cell<Budget>) -> R) -> Result<R, Infallible> {
    Ok(sim_tokio::coop::with_cell(|cell| {
        if cell.get().is_none() {
            sim_tokio::park::polled_without_budget();
        }
        // SAFETY: `Budget` is a struct whose one field is a `SharedBudget`, and it is no larger.
        f(unsafe { &*(cell as *const Cell<SharedBudget>).cast::<Cell<Budget>>() })
    }))
}

pub(crate) fn try_enter_blocking_region() -> Option<CachedParkThread> {
    sim_tokio::context::may_block().then(CachedParkThread::new)
}

/// Only the budget calls it, under `tokio_unstable`, for a metric that is not offered.
pub(crate) fn with_current(_count: impl FnOnce(&NoMetrics)) {}

pub(crate) struct NoMetrics;

impl NoMetrics {
    pub(crate) fn scheduler_metrics(&self) -> &Self {
        self
    }

    pub(crate) fn inc_budget_forced_yield_count(&self) {}
}
