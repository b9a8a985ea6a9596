//! The project's files are only read, and its lockfile decides the versions.

use std::fs;

use sim_cli_tests::{Project, TOKIO};

#[test]
fn nothing_is_touched_and_a_second_run_compiles_nothing() {
    let project = Project::new("untouched");
    let before = project.snapshot();
    project.cargo(&["test", "--no-run"]).succeeds();

    project.sim(&["test"]).succeeds().says("test nap ... ok").never_says("Locking");
    project.sim(&["test"]).succeeds().never_says("Compiling");
    project.sim(&["test", "--locked", "--offline"]).succeeds().never_says("Compiling");
    project.sim(&["test", "--frozen"]).succeeds().never_says("Compiling");
    project.cargo(&["test", "--no-run"]).succeeds().never_says("Compiling");
    assert!(project.snapshot() == before);
}

#[test]
fn the_swap_follows_the_projects_lockfile() {
    let project = Project::new("following");
    project.edit("Cargo.toml", TOKIO, &format!("{TOKIO}\nfnv = \"1\""));
    project.lock();
    for version in ["1.0.6", "1.0.7", "1.0.6"] {
        project.cargo(&["update", "fnv", "--precise", version]).succeeds();
        let built = project.sim(&["test", "--lib", "--no-run", "--message-format=json"]);
        built.succeeds().says(&format!("#fnv@{version}\""));
    }
}

#[test]
fn a_stale_lockfile_stays_as_it_is_and_locked_refuses_it() {
    let project = Project::new("stale");
    project.edit("Cargo.toml", TOKIO, &format!("{TOKIO}\nfnv = \"1\""));
    let before = project.snapshot();

    project.sim(&["test", "--lib"]).succeeds();
    project.sim(&["test", "--lib"]).succeeds().never_says("Locking");
    project.sim(&["test", "--locked"]).exits(101).says("stale/Cargo.lock").says("--locked");
    assert!(project.snapshot() == before);
}

#[test]
fn a_missing_lockfile_is_not_made() {
    let project = Project::new("unlocked");
    fs::remove_file(project.root.join("Cargo.lock")).unwrap();
    // The whole graph is resolved and swapped all the same, but its newest versions are not built.
    project.sim(&["build", "--package=pin-project-lite"]).succeeds();
    assert!(!project.root.join("Cargo.lock").exists());
}
