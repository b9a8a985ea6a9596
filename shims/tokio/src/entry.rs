//! How tokio code gets into a simulation, and by whose rules its runtimes then play.

pub use sim_kernel::ambient::expect_guests;
pub use sim_kernel::inside;
use sim_kernel::task::Spawn;
use sim_kernel::{Order, Subsystem, ambient, thread};

use crate::context::{self, Region};

/// Code that was written for a real machine counts on more than one worker.
pub const CORES: usize = 4;

/// How a runtime that the program builds treats its tasks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Rules {
    /// Under `#[sim::test]`: the seed picks the order, and a panic nobody collects fails the run.
    #[default]
    Explore,
    /// Under tokio's own attributes: first in, first out, and panics are ignored.
    Tokio,
    /// Tokio's rules again, in the simulation that real threads join.
    Ambient,
}

impl Subsystem for Rules {}

impl Rules {
    /// The rules of this simulation, joining the ambient one if there is none.
    pub(crate) fn current() -> Self {
        ambient::join();
        if ambient::is_current() { Self::Ambient } else { sim_kernel::with(|rules| *rules) }
    }

    pub(crate) fn order(self) -> Order {
        match self {
            Self::Explore => Order::Seeded,
            Self::Tokio | Self::Ambient => Order::Fifo,
        }
    }

    pub(crate) fn apply(self, task: Spawn) -> Spawn {
        if self == Self::Explore { task } else { task.lenient() }
    }
}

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
    sim_kernel::with(|rules: &mut Rules| *rules = Rules::Tokio);
    thread::release_worker();
    // The poll hook puts it back.
    context::with(|thread| thread.in_task.set(false));
    context::as_blocking(body)
}
