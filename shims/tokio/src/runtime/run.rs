//! What tokio keeps for a whole run.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeMap;
use std::sync::Arc;

use sim_kernel::layer::{self, Layer, Owner};
use sim_kernel::task::Spawn;
use sim_kernel::{End, HostId, Order, ProcessId, Rng, ambient};

use super::blocking::BlockingPool;

#[derive(Default)]
pub(crate) struct Run {
    pub(crate) rules: Cell<Rules>,
    /// The randomness of `select!` and `watch`.
    pub(crate) choices: OnceCell<RefCell<Rng>>,
    pub(super) ids_taken: Cell<u64>,
    /// The pools of the hosts' own runtimes, for those that have needed one.
    pub(super) blocking: RefCell<BTreeMap<HostId, Arc<BlockingPool>>>,
}

impl Owner for Run {
    const LAYER: Layer = Layer::Tokio;

    fn process_ended(&self, process: ProcessId, _: End) {
        self.blocking.borrow_mut().remove(&process.host);
    }
}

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

impl Rules {
    /// The rules of this simulation, joining the ambient one if there is none.
    pub(crate) fn current() -> Self {
        ambient::join();
        if ambient::is_current() { Self::Ambient } else { layer::with(|run: &Run| run.rules.get()) }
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
