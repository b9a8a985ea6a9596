//! Reports each `sometimes!` that never held.
//!
//! One test seldom reaches all of a program, so the runs of all the tests in a binary are tallied
//! together, and the report comes when it exits.

use std::fmt::Write as _;
use std::sync::{Mutex, Once, PoisonError};

use sim_probes::__private::{self as probes, Kind, Probe};

use crate::board::Shared;
use crate::output::warn;

struct Tally {
    runs: u64,
    /// What has been seen of each probe in any run.
    seen: Vec<u8>,
}

static TALLY: Mutex<Tally> = Mutex::new(Tally { runs: 0, seen: Vec::new() });

/// They come in the same order in every process, since all are the same binary.
pub(crate) fn all() -> impl Iterator<Item = &'static Probe> {
    probes::all(Kind::Sometimes)
}

pub(crate) fn place(probe: &Probe) -> String {
    let (file, line, column) = probe.place;
    format!("{file}:{line}:{column}")
}

/// Leaves what this child has seen on the board.
pub(crate) fn publish(board: &Shared) {
    all().for_each(|probe| board.sometimes.push(&[probe.seen()]));
}

/// Adds what a child has seen.
pub(crate) fn count(seen: &[u8]) {
    let mut tally = TALLY.lock().unwrap_or_else(PoisonError::into_inner);
    let length = tally.seen.len().max(seen.len());
    tally.runs += 1;
    tally.seen.resize(length, 0);
    tally.seen.iter_mut().zip(seen).for_each(|(all, this)| *all |= this);
}

/// Has [`report`] called once libtest has run all the tests.
pub(crate) fn report_at_exit() {
    extern "C" fn hook() {
        sim_kernel::outside(report);
    }
    static REGISTER: Once = Once::new();
    // SAFETY: the hook is a plain function that may run at any time.
    REGISTER.call_once(|| _ = unsafe { libc::atexit(hook) });
}

pub(crate) fn report() {
    let tally = TALLY.lock().unwrap_or_else(PoisonError::into_inner);
    // A `Builder` runs in this very process, and leaves what it saw in the probe.
    let seen = all().zip(&tally.seen).map(|(probe, seen)| (probe, seen | probe.seen()));
    let mut unheld: Vec<_> = seen.filter(|(_, seen)| seen & Probe::HELD == 0).collect();
    unheld.sort_by_key(|(probe, _)| probe.place);
    let mut list = String::new();
    for (probe, seen) in &unheld {
        let how = if seen & Probe::REACHED == 0 { "never reached" } else { "always false" };
        let _ = write!(list, "\n  {}: {:?} ({how})", place(probe), probe.name);
    }
    if !unheld.is_empty() {
        let (count, total, runs) = (unheld.len(), tally.seen.len(), tally.runs);
        warn(format_args!("{count} of {total} `sometimes!` never held in {runs} runs:{list}"));
    }
}
