//! The panics that somebody else catches: those of threads, and of another executor's tasks.

use std::any::Any;

use crate::base::{SimId, TaskId};
use crate::context::{sim, sim_if};
use crate::verdict::Claim;

/// Such a panic. Like one of our own tasks', it fails the run unless it is collected.
#[derive(Debug)]
pub struct ForeignPanic {
    sim: SimId,
    id: TaskId,
}

impl ForeignPanic {
    /// Records the calling thread's panic, unless its host allows panics.
    pub fn new(payload: &(dyn Any + Send)) -> Option<ForeignPanic> {
        let sim = sim();
        let mut world = sim.world();
        (!world.hosts()[world.current_host()].allows_panics).then(|| {
            let id = world.next_task_id();
            world.hold_panic(id, payload);
            ForeignPanic { sim: sim.id, id }
        })
    }

    /// Somebody has taken the result.
    pub fn collect(self) {
        sim_if(self.sim).inspect(|sim| _ = sim.world().verdict.collect(Claim::Task(self.id)));
    }

    /// Nobody ever will.
    pub fn abandon(self) {
        sim_if(self.sim).inspect(|sim| sim.world().verdict.abandon(Claim::Task(self.id)));
    }
}
