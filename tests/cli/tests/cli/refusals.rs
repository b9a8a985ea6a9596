//! Bad input names its cause and changes nothing.

use sim_cli_tests::{Project, ROOT, TOKIO, package, simulator};

#[track_caller]
fn refuses(mut project: Project, args: &[&str], code: i32, cause: &str) {
    project.target = project.root.join("target");
    let before = project.snapshot();
    project.sim(args).exits(code).says(cause).never_says("Compiling");
    assert!(project.snapshot() == before, "files were written");
}

#[test]
fn a_project_without_the_simulator() {
    let project = Project::empty("no-simulator");
    project.file("Cargo.toml", &(package("no-simulator", "", "") + ROOT)).file("src/lib.rs", "");
    refuses(project, &["test"], 2, "does not depend on `async-sim`");
}

#[test]
fn a_manifest_that_is_not_there() {
    refuses(Project::empty("nothing"), &["test", "--manifest-path=Cargo.toml"], 101, "Cargo.toml");
}

#[test]
fn a_tokio_that_is_too_old() {
    for (name, version) in [("old-tokio", "1.37.0"), ("older-tokio", "0.2.25")] {
        let project = Project::new(name);
        project.edit("Cargo.toml", TOKIO, &format!("tokio = \"={version}\""));
        let cause =
            format!("tokio {version} is not supported: the simulator needs tokio 1, from 1.38");
        refuses(project, &["test"], 2, &cause);
    }
}

#[test]
fn a_tokio_that_cargo_cannot_patch() {
    let project = Project::new("tokio-by-path");
    project
        .edit("Cargo.toml", TOKIO, "tokio.path = \"tokio\"")
        .file("tokio/Cargo.toml", &package("tokio", "", "").replace("0.1.0", "1.50.0"))
        .file("tokio/src/lib.rs", "");
    refuses(project, &["test"], 2, "[patch.crates-io]");
}

#[test]
fn a_program_that_would_run_for_real() {
    let project = Project::empty("no-runtime");
    project.file("Cargo.toml", &(package("no-runtime", "", &simulator()) + ROOT));
    project.file("src/main.rs", "fn main() {}").lock();
    refuses(project, &["run"], 2, "would run on the real system");
}

#[test]
fn such_a_program_beside_one_that_has_tokio() {
    for choice in ["--bin=tool", "-ptool@0.1.0", "--example=sample", "--quiet"] {
        let project = Project::empty("beside-a-runtime");
        let members = ROOT.replace("[workspace]", "[workspace]\nmembers = ['service', 'tool']");
        project
            .file("Cargo.toml", &members)
            .file("service/Cargo.toml", &package("service", TOKIO, &simulator()))
            .file("service/src/lib.rs", "")
            .file("tool/Cargo.toml", &package("tool", "", ""))
            .file("tool/src/main.rs", "fn main() {}")
            .file("tool/examples/sample.rs", "fn main() {}")
            .lock();
        refuses(project, &["run", choice], 2, "`tool` does not depend on tokio");
    }
}

#[test]
fn a_misspelt_setting() {
    let project = Project::new("misspelt");
    project.edit("Cargo.toml", "optimize", "optimise");
    refuses(project, &["test"], 2, "unknown field `optimise`, expected one of `optimize`");
}

#[test]
fn a_bad_command_line() {
    refuses(Project::empty("bad-verb"), &["tset"], 2, "'test'");
    refuses(
        Project::empty("bad-option"),
        &["test", "--target-dir"],
        2,
        "`--target-dir` needs a value",
    );
}
