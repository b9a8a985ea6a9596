//! Saying who waits, for what and where, when a run cannot finish.

use crate::Waiter;
use crate::base::ThreadKey;
use crate::context::Sim;
use crate::switch::switch_to;

/// Backtraces are slow, so only this many blocked threads are asked where they are.
const MAX_INSPECTED: usize = 32;

pub(crate) fn waiters(sim: &'static Sim) -> Vec<Waiter> {
    let mut found = sim.world().waiters();
    let blocked =
        found.iter_mut().filter_map(|(waiter, thread)| waiter.state.as_mut().zip(*thread));
    blocked.take(MAX_INSPECTED).for_each(|(state, thread)| *state += &place_of(sim, thread));
    found.into_iter().map(|(waiter, _)| waiter).collect()
}

/// Asks a blocked thread where it is, for the end of a sentence.
pub(crate) fn place_of(sim: &'static Sim, thread: ThreadKey) -> String {
    sim.world().verdict.inspection = Some(None);
    switch_to(sim, thread);
    let line = sim.world().verdict.inspection.take().flatten();
    line.map_or_else(String::new, |line| format!(" at {line}"))
}
