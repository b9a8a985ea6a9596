//! Keeping out the runs that a hypervisor has disturbed.

use std::time::Instant;

/// A run is repeated if more than this share of a core was stolen during it.
const TOLERATED: f64 = 0.02;
const TRIES: usize = 4;

/// The time for which the machine's cores were ready, and something else ran.
fn stolen_seconds() -> f64 {
    let statistics = std::fs::read_to_string("/proc/stat").unwrap();
    statistics.split_whitespace().nth(8).unwrap().parse::<f64>().unwrap() / 100.0
}

/// The result of the first try that was left alone, or else of the least disturbed.
pub fn undisturbed<T>(mut run: impl FnMut() -> T) -> T {
    let mut tries = Vec::new();
    while tries.len() < TRIES && tries.iter().all(|&(stolen, _)| stolen > TOLERATED) {
        let (start, stolen) = (Instant::now(), stolen_seconds());
        let result = run();
        tries.push(((stolen_seconds() - stolen) / start.elapsed().as_secs_f64(), result));
    }
    let (stolen, result) = tries.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    if stolen > TOLERATED {
        eprintln!(
            "warning: {:.0}% of a core was stolen in the best of {TRIES} tries",
            stolen * 100.0
        );
    }
    result
}
