//! Reports each `sometimes!` that never held.
//!
//! One test seldom reaches all of a program, so the runs of all the tests in a binary are tallied
//! together, and the report comes when it exits.

use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::sync::{LazyLock, Mutex, Once, PoisonError};

use sim_kernel::Moment;
use sim_probes::__private::{self as probes, Kind, Probe};

use crate::output::warn;

/// Whether a probe was reached, and whether it held.
type Seen = [bool; 2];

struct Tally {
    runs: u64,
    /// What has been seen of each probe in any run.
    seen: Vec<Seen>,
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

/// What a run that reached `landmarks` has seen of each probe.
pub(crate) fn seen(landmarks: &BTreeMap<u64, Moment>) -> impl Iterator<Item = Seen> {
    static FIRST: LazyLock<Vec<[u64; 2]>> =
        LazyLock::new(|| all().map(|probe| [0, 1].map(|count| probe.landmark(count))).collect());
    FIRST.iter().map(|first| first.map(|landmark| landmarks.contains_key(&landmark)))
}

/// Adds what a run has seen.
pub(crate) fn count(landmarks: &BTreeMap<u64, Moment>) {
    let mut tally = TALLY.lock().unwrap_or_else(PoisonError::into_inner);
    tally.runs += 1;
    let before = tally.seen.iter().copied().chain(std::iter::repeat([false; 2]));
    tally.seen = seen(landmarks).zip(before).map(|(now, before)| either(now, before)).collect();
}

fn either(one: Seen, other: Seen) -> Seen {
    [one[0] || other[0], one[1] || other[1]]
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
    let seen = all().zip(&tally.seen).map(|(probe, &seen)| (probe, either(seen, probe.seen())));
    let mut unheld: Vec<_> = seen.filter(|(_, [_, has_held])| !has_held).collect();
    unheld.sort_by_key(|(probe, _)| probe.place);
    let mut list = String::new();
    for (probe, [is_reached, _]) in &unheld {
        let how = if *is_reached { "always false" } else { "never reached" };
        let _ = write!(list, "\n  {}: {:?} ({how})", place(probe), probe.name);
    }
    if !unheld.is_empty() {
        let (count, total, runs) = (unheld.len(), tally.seen.len(), tally.runs);
        warn(format_args!("{count} of {total} `sometimes!` never held in {runs} runs:{list}"));
    }
}
