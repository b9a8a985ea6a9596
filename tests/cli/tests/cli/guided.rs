//! Guided search, and what is recorded under one command and replayed under the other.

use std::fs;
use std::sync::LazyLock;

use sim_cli_tests::{Finished, Project, TOKIO, run};

/// Each staircase has seven steps that one run in 16 takes, each by another kind of chance.
const TESTS: &str = r#"
    use std::time::Duration;

    macro_rules! staircase {
        ($name:ident, $is_lucky:expr) => {
            #[sim::test(seeds = 1)]
            async fn $name() {
                for _ in 0..7 {
                    if !$is_lucky {
                        return;
                    }
                    sim::sometimes!(true, "a stair");
                }
                panic!("the top");
            }
        };
    }

    staircase!(stairs_of_entropy, rand::random_ratio(1, 16));
    staircase!(stairs_of_faults, sim::buggify!(0.0625));
    staircase!(stairs_of_schedules, {
        let (sender, mut receiver) = tokio::sync::mpsc::unbounded_channel();
        for number in 0..16 {
            let sender = sender.clone();
            sim::spawn(async move { sender.send(number) });
        }
        receiver.recv().await == Some(9)
    });

    #[sim::test(seeds = 1)]
    async fn stairs_of_code() {
        macro_rules! climb {
            ($($stair:literal)*) => {$(
                sim::sleep(Duration::from_millis(1)).await;
                if rand::random_range(0..16) != $stair {
                    return;
                }
            )*};
        }
        climb!(3 1 4 1 5 9 2);
        panic!("the top");
    }

    #[sim::test(seeds = 1)]
    async fn chaotic() {
        let chaos = sim::chaos(&[sim::host("a").start()]);
        sim::sleep(Duration::from_secs(20)).await;
        assert!(!sim::is_swapped() || chaos.faults().is_empty());
    }
"#;

static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let project = Project::new("guided");
    project.edit("Cargo.toml", TOKIO, &format!("{TOKIO}\nrand = \"0.10\"")).lock();
    project.file("src/lib.rs", TESTS);
    project
});

fn explore(line: &str) -> Finished {
    let mut command = PROJECT.sim_command();
    command.args(["explore", "--lib", "-j1"]).args(line.split(' '));
    run(command.env("SIM_SHRINK", "off").env("RUST_BACKTRACE", "0"))
}

fn runs(results: &str) -> u64 {
    let results: serde_json::Value = serde_json::from_str(&PROJECT.read(results)).unwrap();
    results["tests"][0]["runs"].as_u64().unwrap()
}

#[test]
fn staircases_are_climbed_and_the_climb_is_kept() {
    let forget = || _ = fs::remove_dir_all(PROJECT.target.join("sim/kept"));
    let climb = |test: &str, more: &str| {
        let line = format!("{test} --guided --seeds 20000 --fail-fast --json {test}.json {more}");
        explore(&line).exits(1).says("the top").says("Guided search reached ")
    };
    forget();
    for test in ["entropy", "faults", "schedules", "code"] {
        let found = climb(test, "--first-seed 0").says(", continued, failed");
        let headline = found.output.lines().find(|line| line.contains("digest")).unwrap();
        run(PROJECT.command("sh").args(["-c", found.replay_line()]))
            .exits(101)
            .says(headline.trim());
    }
    explore("entropy --seeds 200 --first-seed 0").succeeds().never_says("Guided");
    let reached = |results: &str| {
        let results: serde_json::Value = serde_json::from_str(&PROJECT.read(results)).unwrap();
        results["coverage"][0]["reached"].as_u64().unwrap()
    };
    explore("code --seeds 20 --first-seed 0 --json blind.json").succeeds().says("basic blocks)");
    assert!((1..reached("code.json")).contains(&reached("blind.json")));

    let afresh = runs("entropy.json");
    PROJECT.sim(&["merge", "entropy.json", "--json", "merged.json"]).exits(1);
    climb("entropy", "--first-seed 1000000");
    let from_the_store = runs("entropy.json");
    forget();
    climb("entropy", "--first-seed 2000000 --resume merged.json");
    assert!(from_the_store.max(runs("entropy.json")) * 4 < afresh, "{from_the_store}, {afresh}");
}

#[test]
fn a_failure_saved_under_the_swap_does_not_pass_under_plain_cargo_without_a_word() {
    let found = PROJECT.sim(&["test", "--lib", "chaotic"]).exits(101);
    let file = found.output.split_once("SIM_REPLAY=").unwrap().1.split(' ').next().unwrap();
    fs::create_dir(PROJECT.root.join("sim-failures")).unwrap();
    fs::copy(file, PROJECT.root.join("sim-failures/found.replay")).unwrap();
    let plain = PROJECT.cargo(&["test", "--lib", "chaotic"]).succeeds();
    plain.says("proves little: it was recorded under `cargo sim`");
}
