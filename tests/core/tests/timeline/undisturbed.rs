//! Tracing changes neither digests, nor addresses, nor the tape of `measured`.

use sim_tests::rerun::{Report, Rerun};

use crate::{Traces, subject};

#[track_caller]
fn assert_same(plain: &Report, traced: &Report) {
    assert!(plain.after("seen ").len() >= 4, "{}", plain.0);
    assert_eq!(plain.after("seen "), traced.after("seen "));
}

#[test]
fn a_seed_is_the_same_when_traced() {
    let traces = Traces::new();
    assert_same(&subject("").passes(), &traces.trace(subject("")).passes());
}

#[test]
fn a_recording_replays_whichever_of_the_two_is_traced() {
    let traces = Traces::new();
    let record = || subject("panic").env("SIM_SEED", "0").env("SIM_CPU", "measured");
    let replay = |recorded: &Report| Rerun::paste(recorded.replay_line(), "panic");

    let plain = record().fails();
    assert_same(&plain, traces.trace(replay(&plain)).fails().lacks("departs"));
    let traced = traces.trace(record()).fails();
    assert_same(replay(&traced).fails().lacks("departs"), &traced);
}
