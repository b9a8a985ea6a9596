//! The entry point of `cargo sim run`.

use std::process;
use std::time::Duration;

use sim_tests::rerun::{Rerun, scenario};

/// A program's `main` runs before any thread does. In a test binary, only a constructor does.
#[used]
#[unsafe(link_section = ".init_array")]
static PROGRAM: extern "C" fn() = program;

extern "C" fn program() {
    let scenario = scenario();
    let Some(ending) = scenario.strip_prefix("program: ") else { return };
    println!("before");
    let seed = sim_harness::main(sim_harness::spec!().tokio(), || async {
        sim::sleep(Duration::from_secs(24 * 60 * 60)).await;
        match (ending, sim::seed()) {
            ("panic", 2..) => panic!("planted at {:?}", sim::elapsed()),
            ("abort", _) => process::abort(),
            ("exit", _) => process::exit(0),
            (_, seed) => seed,
        }
    });
    let again = sim_harness::main(sim_harness::spec!().tokio(), || async { sim::seed() });
    println!("after {seed} and {again}");
    process::exit(ending.parse().unwrap_or(0));
}

fn run(ending: &str) -> Rerun {
    Rerun::program(std::env::current_exe().unwrap(), &format!("program: {ending}"))
}

#[test]
fn the_program_goes_on_with_the_result() {
    assert_eq!(run("").passes().0, "before\nafter 0 and 0\n");
    assert_eq!(run("").env("SIM_SEED", "9").passes().0, "before\nafter 9 and 9\n");
}

#[test]
fn its_exit_status_is_kept() {
    run("3").ends(3).has("after 0").has("exited with status 3");
}

#[test]
fn it_may_exit_from_within() {
    assert_eq!(run("exit").passes().0, "before\n");
}

#[test]
fn a_sweep_runs_it_for_each_seed() {
    let report = run("panic").env("SIM_SEEDS", "9").env("SIM_JOBS", "3").fails();
    assert!(report.0.starts_with("before\nafter 0 and 0\nafter 1 and 1\n"), "{}", report.0);
    assert!(report.replay_line().starts_with("SIM_SEED=2 "));
}

#[test]
fn a_measured_failure_replays() {
    for (ending, status) in [("panic", 101), ("abort", 134)] {
        let first = run(ending).env("SIM_SEED", "2").env("SIM_CPU", "measured").ends(status);
        let again = Rerun::paste(first.replay_line(), &format!("program: {ending}")).ends(status);
        assert_eq!(again.failure(), first.failure());
    }
}

#[test]
#[should_panic(expected = "planted")]
fn among_threads_it_runs_in_place() {
    let simulate =
        |body: fn() -> u8| sim_harness::main(sim_harness::spec!().tokio(), || async { body() });
    assert_eq!(simulate(|| 7), 7);
    simulate(|| panic!("planted"));
}
