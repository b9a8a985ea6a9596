//! The panics of tasks that another executor runs on simulated threads.

use std::any::Any;

use super::TaskId;
use crate::base::SimId;
use crate::context::{sim, sim_if};

/// Such a panic, caught by its executor. Like one of our own tasks', it fails the run unless it
/// is collected.
#[derive(Debug)]
pub struct ForeignPanic {
    sim: SimId,
    id: TaskId,
}

impl ForeignPanic {
    /// Records the panic that was just caught on the calling thread.
    pub fn new(payload: &(dyn Any + Send)) -> ForeignPanic {
        let sim = sim();
        let mut world = sim.world();
        let id = world.next_task_id();
        world.task_panicked(id, payload, false);
        ForeignPanic { sim: sim.id, id }
    }

    /// Somebody has taken the task's result.
    pub fn collect(self) {
        if let Some(sim) = sim_if(self.sim) {
            sim.world().verdict.take_uncollected(self.id);
        }
    }

    /// Nobody ever will.
    pub fn abandon(self) {
        if let Some(sim) = sim_if(self.sim) {
            sim.world().panic_went_uncollected(self.id);
        }
    }
}
