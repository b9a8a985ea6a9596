//! The subcommands, their arguments, and the lines that replay their failures.

use sim_cli_tests::{NAP, Project, run};

const FAILS_ON_SEED_3: &str = r#"
    #[sim::test]
    async fn unlucky() {
        let mut order = tokio::task::JoinSet::new();
        (0..8).for_each(|task| _ = order.spawn(async move { task }));
        let order = order.join_all().await;
        assert!(sim::seed() != 3, "the story is {order:?} {}.", sim::digest());
    }
"#;

fn story(output: &str) -> &str {
    let (_, rest) = output.split_once("the story is").expect(output);
    rest.split_once('.').unwrap().0
}

#[test]
fn test_takes_the_arguments_of_cargo_test() {
    let project = Project::new("arguments");
    project.edit("Cargo.toml", "[workspace]", "[features]\nextra = []\n[workspace]");
    let extra = r#"#[cfg(feature = "extra")] #[tokio::test] async fn extra() { println!("hi") }"#;
    project.file("tests/more.rs", &format!("{NAP}{extra}"));

    project.sim(&["test", "--lib"]).succeeds().says("test nap ... ok").never_says("warning");
    project.sim(&["test", "--", "--list"]).succeeds().says("nap: test").never_says("extra: test");
    project
        .sim(&["test", "-qFextra", "--test", "more", "ext", "--", "--nocapture"])
        .succeeds()
        .says("hi")
        .says("1 passed; 0 failed; 0 ignored; 0 measured; 1 filtered out");
    project.sim(&["test", "--help"]).succeeds().says("--no-fail-fast");
    project.sim(&["test", "--no-such-option"]).exits(1).says("--no-such-option");
}

#[test]
fn documentation_tests_are_simulated() {
    let project = Project::new("documented");
    let example = "/// ```\n/// #[tokio::main] async fn main() { sim::elapsed(); }\n/// ```";
    project.file("src/lib.rs", &format!("{example}\npub fn f() {{}}"));
    project.sim(&["test", "--doc"]).succeeds().says("1 passed");
}

#[test]
fn the_replay_line_works_from_any_folder() {
    let project = Project::empty("it's a $project");
    let original = Project::new("replayed");
    for file in ["Cargo.toml", "Cargo.lock", "src/lib.rs"] {
        project.file(file, &original.read(file));
    }
    project.file("tests/luck.rs", FAILS_ON_SEED_3);

    let sweep = project.sim(&["test", "unlucky"]).exits(101).says("SIM_SEED=3 cargo sim test");
    let replay = run(project.command("sh").args(["-c", sweep.replay_line()]).current_dir("/"));
    let replay = replay.exits(101).never_says("Compiling");
    assert_eq!(story(&replay.output), story(&sweep.output));
}

#[test]
fn run_simulates_a_program_whose_simulator_is_a_dev_dependency() {
    let project = Project::new("program");
    project.file(
        "src/main.rs",
        r#"#[tokio::main]
        async fn main() {
            let start = std::time::Instant::now();
            tokio::time::sleep(std::time::Duration::from_secs(600)).await;
            let args: Vec<_> = std::env::args().skip(1).collect();
            println!("{} s {args:?}", start.elapsed().as_secs());
            let heap = Box::new(0);
            println!("{heap:p} {:?}", (0..9).collect::<std::collections::HashSet<_>>());
            std::process::exit(7);
        }"#,
    );
    let once = || project.sim(&["run", "--", "a b", "--release"]).exits(7);
    let first = once().says(r#"600 s ["a b", "--release"]"#);
    assert_eq!(first.stdout, once().stdout);
}

#[test]
fn build_leaves_the_plain_program_alone() {
    let project = Project::new("built");
    project.file("src/main.rs", "#[tokio::main] async fn main() {}");
    project.cargo(&["build"]).succeeds();
    let plain = || std::fs::read(project.target.join("debug/built")).unwrap();
    let before = plain();

    project.sim(&["build"]).succeeds();
    assert!(project.target.join("sim/debug/built").exists());
    assert!(plain() == before);
}

#[test]
#[ignore = "needs cargo-nextest"]
fn nextest_runs_and_its_failures_replay() {
    let project = Project::new("nextested");
    project.file("tests/luck.rs", FAILS_ON_SEED_3);
    std::fs::remove_file(project.root.join("Cargo.lock")).unwrap();
    let before = project.snapshot();

    project.sim(&["nextest", "run", "-E", "test(nap)"]).succeeds().says("1 passed");
    let sweep = project.sim(&["nextest", "run", "unlucky"]).exits(100);
    let replay = run(project.command("sh").args(["-c", sweep.replay_line()])).exits(101);
    assert_eq!(story(&replay.output), story(&sweep.output));
    assert!(project.snapshot() == before);
}
