//! Which runs are traced, and where to.

use crate::{Traces, subject};

fn both(seed: u64) -> [String; 2] {
    ["html", "json"].map(|ending| format!("sim-tests.timeline.subject.cluster-{seed}.{ending}"))
}

#[test]
fn a_sweep_that_fails_leaves_the_failing_seed() {
    let traces = Traces::new();
    traces.trace(subject("late")).fails().has("The timeline").has(&both(2)[0]);
    assert_eq!(traces.names(), both(2));
}

#[test]
fn a_sweep_that_passes_leaves_its_first_seed() {
    let traces = Traces::new();
    traces.trace(subject("")).env("SIM_SEEDS", "5..8").passes().has(&both(5)[0]);
    assert_eq!(traces.names(), both(5));
}

#[test]
fn a_relative_folder_starts_where_it_was_typed() {
    let traces = Traces::new();
    let mut rerun = subject("").env("SIM_SEED", "0").env("SIM_TRACE", " new/traces\r");
    rerun.0.current_dir(traces.0.path(""));
    rerun.passes();
    assert_eq!(traces.names(), both(0));
}

#[test]
fn a_folder_that_cannot_be_made_is_refused_before_the_run() {
    let traces = Traces::new();
    traces.0.write("new", "a file");
    traces.trace(subject("")).fails().has("cannot make the folder").has("SIM_TRACE").lacks("seen ");
}

#[test]
fn off_is_no_folder() {
    let traces = Traces::new();
    let mut rerun = subject("").env("SIM_SEED", "0").env("SIM_TRACE", "off");
    rerun.0.current_dir(traces.0.path(""));
    rerun.passes().lacks("The timeline");
    assert!(!traces.0.path("off").exists());
}
