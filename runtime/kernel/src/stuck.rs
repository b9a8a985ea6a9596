//! Saying who waits, for what and where, when a run cannot finish.

use crate::Waiter;
use crate::context::Sim;
use crate::switch::switch_to;

/// Backtraces are slow, so only this many blocked threads are asked where they are.
const MAX_INSPECTED: usize = 32;

pub(crate) fn waiters(sim: &'static Sim) -> Vec<Waiter> {
    let mut found = sim.world().waiters();
    let blocked = found.iter_mut().filter_map(|(waiter, thread)| Some((waiter, (*thread)?)));
    for (waiter, thread) in blocked.take(MAX_INSPECTED) {
        sim.world().verdict.inspection = Some(None);
        switch_to(sim, thread);
        let site = sim.world().verdict.inspection.take().flatten();
        if let (Some(state), Some(site)) = (&mut waiter.state, site) {
            *state += &format!(" at {site}");
        }
    }
    found.into_iter().map(|(waiter, _)| waiter).collect()
}
