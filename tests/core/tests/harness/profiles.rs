//! Loading the costs that calibration wrote.

use sim_tests::rerun::{Rerun, Scratch, scenario};

#[sim::test(seeds = 1, profile = "tests/harness/slow_sockets.toml")]
#[ignore = "run by the tests below"]
async fn subject() {
    assert!(scenario().is_empty(), "a send costs {:?}", sim_kernel::cpu::costs().send);
}

fn rerun() -> Rerun {
    Rerun::new("profiles::subject", "show")
}

#[test]
fn the_option_is_relative_to_the_package() {
    let mut rerun = rerun();
    rerun.0.current_dir("/");
    rerun.fails().has("a send costs 70µs");
}

#[test]
fn the_variable_overrides_it_and_is_in_the_replay_line() {
    let scratch = Scratch::new();
    let first = rerun().env("SIM_PROFILE", scratch.write("a.toml", "send_ns = 9\r\n")).fails();
    Rerun::paste(first.replay_line(), "show").fails().has("a send costs 9ns");
}

#[test]
fn a_replay_file_carries_the_costs() {
    let scratch = Scratch::new();
    let measured = rerun().env("SIM_CPU", "measured");
    let first = measured.env("SIM_PROFILE", scratch.write("a.toml", "send_ns = 9")).fails();
    drop(scratch);
    Rerun::paste(first.replay_line(), "show").fails().has("a send costs 9ns");
}

#[test]
fn a_bad_profile_is_refused_with_its_path_and_line() {
    let scratch = Scratch::new();
    let path = scratch.write("a.toml", "\nsend_us = 9");
    let report = rerun().env("SIM_PROFILE", &path).fails();
    report.has(&format!("{path:?} (SIM_PROFILE): line 2: unknown key \"send_us\""));
}
