//! Runtimes.
//!
//! Every host has one without building it: the kernel's own workers, which look like a multi-thread
//! runtime. One that the program builds is a pool of the kernel's tasks, polled by simulated
//! threads: by its workers, or by whoever calls `block_on` if it is of the current-thread flavor.

mod blocking;
mod builder;
mod built;
pub(crate) mod current;
mod current_thread;
mod handle;
mod hooks;
mod metrics;
mod owner;
mod run;
mod sleepers;
mod threads;
mod workers;

pub(crate) use blocking::AtShutdown;
pub use builder::{Builder, LocalOptions, RngSeed};
pub(crate) use handle::is_large;
pub use handle::{EnterGuard, Handle, Id, RuntimeFlavor, TryCurrentError};
pub(crate) use hooks::TaskHooks;
pub use hooks::{TaskMeta, UnhandledPanic};
pub use metrics::RuntimeMetrics;
pub use owner::{LocalRuntime, Runtime};
pub(crate) use run::{Rules, Run};
pub(crate) use sleepers::SleeperKey;
pub(crate) use workers::hand_over;

use crate::{context, misuse};

/// Which worker of a runtime that the program built is the calling thread, if any is.
pub fn worker_index() -> Option<usize> {
    match context::region() {
        context::Region::Blocking => None,
        _ => current::with(|current| current.worker.borrow().as_ref().map(|&(_, index)| index)),
    }
}

/// Whether `error` says that the runtime of a socket has shut down.
pub fn is_rt_shutdown_err(error: &std::io::Error) -> bool {
    error.kind() == std::io::ErrorKind::Other
        && error
            .get_ref()
            .is_some_and(|inner| inner.source().is_none() && inner.to_string() == misuse::SHUT_DOWN)
}
