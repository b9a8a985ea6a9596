//! How tokio code gets into a simulation.

pub use sim_kernel::ambient::{expect_guests, is_for_a_test, mark_descendants};
pub use sim_kernel::inside;
use sim_kernel::{HostId, host, layer, thread};

use crate::context::{self, Region};
use crate::coop;
use crate::runtime::{Rules, Run};

/// Code that was written for a real machine counts on more than one worker.
pub const CORES: usize = 4;

/// Runs what `#[tokio::main]` made of `main`, in the caller's simulation.
#[track_caller]
pub fn nested_main<R>(body: impl FnOnce() -> R) -> R {
    match context::region() {
        // A boot future that calls a service's `main`.
        Region::HostTask => crate::task::block_in_place(body),
        _ => body(),
    }
}

/// Turns the simulation's first task into a plain thread.
pub fn as_main_thread<R>(body: impl FnOnce() -> R) -> R {
    layer::with(|run: &Run| run.rules.set(Rules::Tokio));
    host::allow_panics(HostId::TEST);
    thread::release_worker();
    // The poll hook puts it back.
    context::with(|thread| thread.in_task.set(false));
    coop::as_blocking(body)
}
