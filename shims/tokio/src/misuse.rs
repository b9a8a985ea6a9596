//! What misuse of tokio is told.
//!
//! These are part of tokio's interface: `#[should_panic(expected = ..)]` and error handling in
//! other crates match on them, so the wording is not ours to choose.

pub(crate) const NO_RUNTIME: &str =
    "there is no reactor running, must be called from the context of a Tokio 1.x runtime";
pub(crate) const SHUT_DOWN: &str = "A Tokio 1.x context was found, but it is being shutdown.";
pub(crate) const IO_DISABLED: &str = "A Tokio 1.x context was found, but IO is disabled. \
    Call `enable_io` on the runtime builder to enable IO.";
pub(crate) const TIME_DISABLED: &str = "A Tokio 1.x context was found, but timers are disabled. \
    Call `enable_time` on the runtime builder to enable timers.";
pub(crate) const NESTED_RUNTIME: &str = "Cannot start a runtime from within a runtime. This \
    happens because a function (like `block_on`) attempted to block the current thread while the \
    thread is being used to drive asynchronous tasks. If you are in an async function, use \
    `.await` on the future instead of blocking on it.";
pub(crate) const DROP_IN_TASK: &str =
    "Cannot drop a runtime in a context where blocking is not allowed.";
pub(crate) const BLOCK_IN_PLACE: &str = "cannot call `block_in_place` from a `current_thread` \
    runtime or from within a `LocalSet`: it can call blocking only when running on the \
    multi-threaded runtime";
pub(crate) const GUARD_ORDER: &str = "`EnterGuard` values dropped out of order.";
pub(crate) const NO_LOCAL_SET: &str =
    "`spawn_local` called from outside of a `task::LocalSet` or `runtime::LocalRuntime`";
pub(crate) const FOREIGN_THREAD: &str =
    "Local tasks can only be spawned on a LocalRuntime from the thread the runtime was created on";
pub(crate) const PAUSE_FLAVOR: &str =
    "`time::pause()` requires the `current_thread` Tokio runtime.";
pub(crate) const PAUSE_OUTSIDE: &str = "time cannot be frozen from outside the Tokio runtime";
pub(crate) const ALREADY_PAUSED: &str = "time is already frozen";
pub(crate) const NOT_PAUSED: &str = "time is not frozen";
