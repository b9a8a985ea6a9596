//! Which checkpoint a trial of shrinking goes on from.
//!
//! A trial is the same as the failing run up to the first fault that it leaves out or shortens. On
//! that way it leaves *checkpoints*: copies of its process that sleep just before a fault is
//! decided on. A later trial wakes the last one that it agrees with, and runs only the rest.

use std::cmp::Reverse;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use crate::board::{MAX_CHECKPOINTS, Place, Shared};
use crate::draws::Draws;
use crate::faults::Struck;

/// The failing run that trials are made from.
#[derive(PartialEq)]
pub(crate) struct Base {
    pub(crate) draws: Draws,
    pub(crate) faults: Vec<Struck>,
}

impl Base {
    /// The ids of the faults before which `trial` is to leave checkpoints.
    fn stops(&self, trial: &Draws) -> Vec<u64> {
        let is_shared = |fault: &&Struck| trial.agrees(&self.draws, [fault.id], fault.after());
        let shared = self.faults.iter().take_while(is_shared).count();
        // Some room is left for those of an earlier base.
        let stride = self.faults.len().div_ceil(MAX_CHECKPOINTS * 3 / 4).max(1);
        self.faults.iter().take(shared + 1).step_by(stride).map(|fault| fault.id).collect()
    }
}

/// A run that has left checkpoints.
struct Course {
    draws: Draws,
    asked: Vec<u64>,
    logs: [Vec<u8>; 3],
}

struct Checkpoint {
    slot: usize,
    place: Place,
    course: Rc<Course>,
}

impl Checkpoint {
    fn suits(&self, draws: &Draws) -> bool {
        let Self { place, course, .. } = self;
        draws.agrees(&course.draws, course.asked[..place.asked()].iter().copied(), place.moment)
    }
}

/// Those of one fork server.
#[derive(Default)]
pub(crate) struct Checkpoints {
    /// The furthest first. They all suit `base`.
    all: Vec<Checkpoint>,
    base: Option<Rc<Base>>,
}

impl Checkpoints {
    /// Makes the run for which `board` has been readied a trial.
    pub(crate) fn share(&mut self, board: &Shared, base: &Rc<Base>, trial: &Draws) {
        if self.base.replace(base.clone()).as_ref() != Some(base) {
            for useless in self.all.extract_if(.., |it| !it.suits(&base.draws)) {
                board.checkpoints[useless.slot].is_dismissed.store(true, Relaxed);
            }
        }
        // The run leaves another in the place of the one that it wakes.
        let start = self.all.iter().position(|it| it.suits(trial)).map(|at| self.all.remove(at));
        board.make_trial(start.as_ref().map(|start| start.slot), &base.stops(trial));
        if let Some(Checkpoint { place, course, .. }) = start {
            board.restore(place, &course.logs);
        }
    }

    /// Takes note of those that the trial on `board` has left.
    pub(crate) fn collect(&mut self, board: &Shared) {
        let mut course = None;
        for (slot, checkpoint) in board.checkpoints.iter().enumerate() {
            if checkpoint.pid.load(Relaxed) != 0 && self.all.iter().all(|it| it.slot != slot) {
                let course = course.get_or_insert_with(|| {
                    let (draws, asked) = (board.draws(), board.asked().collect());
                    Rc::new(Course { draws, asked, logs: board.course().map(<[u8]>::to_vec) })
                });
                self.all.push(Checkpoint {
                    slot,
                    place: checkpoint.place(),
                    course: course.clone(),
                });
            }
        }
        self.all.sort_by_key(|it| Reverse(it.place.asked()));
    }
}
