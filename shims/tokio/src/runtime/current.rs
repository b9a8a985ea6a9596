//! The runtime that the calling thread is in.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

use sim_kernel::process;

use super::Handle;
use crate::context::{self, Region};
use crate::misuse;

#[derive(Default)]
pub(crate) struct Current {
    /// The runtime that was entered last, and how many are.
    pub(crate) entered: RefCell<Option<Handle>>,
    pub(super) depth: Cell<usize>,
    /// Which worker of a built runtime this thread is.
    pub(super) worker: RefCell<Option<(Handle, usize)>>,
}

#[inline(always)]
pub(crate) fn with<R>(f: impl FnOnce(&Current) -> R) -> R {
    // Guards empty it again. With no destructor, it is usable in those of other thread-locals.
    thread_local!(static CURRENT: ManuallyDrop<Current> = ManuallyDrop::default());
    CURRENT.with(|current| f(current))
}

/// The runtime that was entered, or in a task that entered none, its host's.
#[inline]
pub(crate) fn runtime() -> Option<Handle> {
    let in_task = || context::with(|thread| thread.in_task.get());
    let entered = with(|current| current.entered.borrow().clone());
    entered.or_else(|| in_task().then(|| Handle::of_host(process::current())))
}

/// Runs `f` as asynchronous code of `runtime`, which must not be nested in other such code.
#[track_caller]
pub(crate) fn as_async<R>(runtime: &Handle, region: Region, f: impl FnOnce() -> R) -> R {
    assert!(context::may_block(), "{}", misuse::NESTED_RUNTIME);
    let _entered = runtime.enter();
    context::in_region(region, f)
}
