//! Values of one run, inside types that have to be `Send` and `Sync`.

use std::mem::ManuallyDrop;

use crate::base::SimId;
use crate::context::{sim, sim_if};

/// A value that only the run which made it can reach. Dropped anywhere else, it is leaked.
pub struct Confined<T> {
    sim: SimId,
    value: ManuallyDrop<T>,
}

// SAFETY: only the threads of one run reach the value, and they run one at a time.
unsafe impl<T> Send for Confined<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Confined<T> {}

impl<T> Confined<T> {
    /// Ties `value` to the current run.
    #[track_caller]
    pub fn new(value: T) -> Self {
        Confined { sim: sim().id, value: ManuallyDrop::new(value) }
    }

    /// The value, if the caller is in its run. Works anywhere.
    #[inline(always)]
    pub fn get(&self) -> Option<&T> {
        sim_if(self.sim).map(|_| &*self.value)
    }
}

impl<T> Drop for Confined<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: it is not used again.
            unsafe { ManuallyDrop::drop(&mut self.value) }
        }
    }
}
