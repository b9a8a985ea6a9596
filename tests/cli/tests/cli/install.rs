//! The way in for a new user: install from git, and add one dev-dependency.

use sim_cli_tests::{NAP, Project, TOKIO, package, repository, run, scratch};

/// A repository whose one commit holds the files of this one, on an awkwardly named branch.
fn publish() -> String {
    let copy = Project::empty("published");
    let script = r#"git init -q -b 'fix/a+b' && git --work-tree="$0" add -A &&
        git -c user.name=test -c user.email=test@example.com commit -qm Publish"#;
    run(copy.command("sh").args(["-c", script]).arg(repository())).succeeds();
    format!("file://{}", copy.root.display())
}

#[test]
#[ignore = "compiles cargo-sim and the simulator anew"]
fn install_from_git_and_depend_by_git_or_by_path() {
    let url = publish();
    let home = Project::empty("installed");
    home.cargo(&["install", "--debug", "--git", &url, "--root", "."]).succeeds();
    let installed = home.root.join("bin/cargo-sim");

    let by_git = format!("async-sim = {{ git = {url:?}, branch = \"fix/a+b\" }}");
    for (name, simulator) in [("by-git", by_git), ("by-path", sim_cli_tests::simulator())] {
        let mut project = Project::empty(name);
        project.target = scratch().join("target-defaults");
        project.file("Cargo.toml", &(package(name, TOKIO, &simulator) + "[workspace]"));
        project.file("src/lib.rs", NAP).cargo(&["generate-lockfile"]).succeeds();

        let test =
            || run(project.command(installed.to_str().unwrap()).args(["sim", "test", "--lib"]));
        test().succeeds().says("test nap ... ok").never_says("Updating");
        test().succeeds().never_says("Compiling");
        assert!(!project.target.join("debug").exists(), "plain cargo's cache is left alone");
    }
}
