//! Projects whose own settings for cargo meet those that `cargo sim` adds.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use cargo_metadata::MetadataCommand;
use sim_cli_tests::{NAP, Project, TOKIO, package, run};

fn host(project: &Project) -> String {
    let version = project.cargo(&["version", "--verbose"]).stdout;
    version.lines().find_map(|line| line.strip_prefix("host: ")).unwrap().to_owned()
}

/// How `cargo sim test` would compile the crate `name`.
fn unit(project: &Project, options: &[&str], name: &str) -> serde_json::Value {
    let mut command = project.sim_command();
    command.args(["test", "--lib", "--unit-graph", "-Zunstable-options"]).args(options);
    let plan = run(command.env("RUSTC_BOOTSTRAP", "1")).succeeds().stdout;
    let plan: serde_json::Value = serde_json::from_str(&plan).unwrap();
    let mut units = plan["units"].as_array().unwrap().iter();
    units.find(|unit| unit["target"]["name"] == name).unwrap().clone()
}

/// Its opt-level and its debug assertions.
fn planned(project: &Project, name: &str) -> (String, bool) {
    let profile = &unit(project, &[], name)["profile"];
    (profile["opt_level"].as_str().unwrap().to_owned(), profile["debug_assertions"] == true)
}

#[test]
fn overrides_of_the_crates_that_the_simulator_links() {
    let project = Project::new("overriding");
    let overrides = "[profile.dev.package.libc]\nopt-level = 1\n\
                     [profile.test.package.'sim-kernel@0']\ndebug-assertions = true\n\
                     [profile.release.package.sim-os]\nopt-level = 2\n[workspace]";
    project.edit("Cargo.toml", "optimize = false", "optimize = true");
    project.edit("Cargo.toml", "[workspace]", overrides);
    project.file(".cargo/config.toml", "include = ['more.toml']");
    project.file(".cargo/more.toml", "profile.dev.package.sim-libc.opt-level = 's'");
    assert_eq!(planned(&project, "libc"), ("1".into(), false));
    assert_eq!(planned(&project, "sim_kernel"), ("3".into(), true));
    assert_eq!(planned(&project, "sim_os"), ("3".into(), false));
    assert_eq!(planned(&project, "sim_libc"), ("s".into(), false));
}

#[test]
fn each_run_has_its_own_configuration_and_none_builds_in_the_users_folder() {
    let mut project = Project::new("apart");
    project.target = project.root.join("target");
    project.edit("Cargo.toml", ", share-build-dir = true", "");
    project.file(".cargo/config.toml", "build.build-dir = 'mine'");
    project.file("tests/tokio.rs", "").file("tests/orders.rs", "");
    unit(&project, &[], "apart");
    unit(&project, &["--config", "build.rustc-wrapper = 'env'"], "apart");
    assert!(project.read("target/CACHEDIR.TAG").starts_with("Signature: "));

    let written = |prefix: &str| -> Vec<String> {
        let files = fs::read_dir(project.target.join("sim/swap")).unwrap().flatten();
        let files = files.filter(|file| file.file_name().to_str().unwrap().starts_with(prefix));
        files.map(|file| fs::read_to_string(file.path()).unwrap()).collect()
    };
    let (configs, scripts) = (written("config-"), written("rustc-"));
    let build_dir = format!("build-dir = {:?}", project.target.join("sim"));
    assert!(configs.len() == 2 && configs.iter().all(|it| it.contains(&build_dir)), "{configs:?}");
    // The test `tokio` must not make that crate the workspace's own.
    let is_right = |script: &String| script.contains("apart,orders") && !script.contains(",tokio");
    assert!(scripts.len() == 2 && scripts.iter().all(is_right), "{scripts:?}");
}

#[test]
fn explore_goes_through_the_runner_however_it_is_given() {
    let project = Project::new("with-runner");
    let test = r#"#[sim::test] async fn run() { assert_eq!(std::env::var("VIA").unwrap(), "it") }"#;
    project.file("src/lib.rs", test).file("tools/run", "#!/bin/sh\nexport VIA=$1; shift; \"$@\"");
    fs::set_permissions(project.root.join("tools/run"), Permissions::from_mode(0o755)).unwrap();
    let (host, explore) = (host(&project), ["explore", "--lib", "--seeds", "2"]);
    for config in [
        format!("target.{host}.runner = 'tools/run it'"),
        format!("target.{host}.runner = ['tools/run', 'it']"),
        "target.'cfg(windows)'.runner = 'no'\ntarget.'cfg(unix)'.runner = 'tools/run it'".into(),
    ] {
        project.file(".cargo/config.toml", &config);
        let mut command = project.sim_command();
        run(command.args(explore).current_dir(project.root.join("src"))).succeeds().says("2 runs");
    }
    let option = format!("--config=target.{host}.runner = 'env VIA=given'");
    run(project.sim_command().args(explore).arg(option)).exits(1).says("given");
    let variable = format!("CARGO_TARGET_{}_RUNNER", host.to_uppercase().replace('-', "_"));
    run(project.sim_command().args(explore).env(variable, "env VIA=other")).exits(1).says("other");
}

#[test]
fn settings_and_probes_that_would_have_no_effect_are_named() {
    let project = Project::new("unheard");
    let probes = package("sim-probes", "", "").replace("0.1.0", "0.0.1");
    project
        .edit("Cargo.toml", TOKIO, &format!("{TOKIO}\nsim-probes.path = 'old'"))
        .file("old/Cargo.toml", &(probes + "[package.metadata.sim]\ninstrument = false"))
        .file("old/src/lib.rs", "");
    let built = project.sim(&["build", "--package=pin-project-lite"]).succeeds();
    built.says("old/Cargo.toml` is ignored").says("0.0.1, so no `always!` there is checked");
}

#[test]
#[ignore = "builds tokio once more"]
fn an_unstable_table_stays_off() {
    let project = Project::new("unstable");
    project.file(".cargo/config.toml", "[unstable]\nbuild-std = ['no-such-crate']");
    let before = project.snapshot();
    project.sim(&["test", "--lib"]).succeeds().says("test nap ... ok");
    project.sim(&["test", "--lib", "--locked"]).succeeds().never_says("Compiling");
    assert!(project.snapshot() == before);
}

#[test]
#[ignore = "compiles the simulator anew"]
fn a_fork_in_git_that_the_configuration_or_another_name_brings_in() {
    let (project, fork) = (Project::new("git-fork"), Project::empty("git-fork-of-tokio"));
    let metadata = MetadataCommand::new().current_dir(&project.root).exec().unwrap();
    let tokio = metadata.packages.iter().find(|package| package.name == "tokio").unwrap();
    let source = tokio.manifest_path.with_file_name(".");
    run(Command::new("cp").arg("-R").arg(source).arg(&fork.root)).succeeds();
    fork.file("src/lib.rs", &(fork.read("src/lib.rs") + "pub const FORK: u8 = 1;"));
    // The same commit each time, so that cargo keeps one checkout.
    let script = "export GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'; git init -q; \
                  git add .; git -c user.name=test -c user.email=test commit -qm fork";
    run(fork.command("sh").args(["-ec", script])).succeeds();
    let url = format!("file://{}", fork.root.display());
    project.file("src/lib.rs", &format!("{NAP} const _: u8 = tokio::FORK;"));

    let option = format!("--config=patch.crates-io.tokio.path = {:?}", fork.root);
    let built = unit(&project, &[&option], "tokio")["pkg_id"].to_string();
    assert!(built.contains("/sim/swap/tokio-"), "{built}");

    project.file(".cargo/config.toml", &format!("patch.crates-io.tokio.git = {url:?}"));
    let before = project.snapshot();
    project.sim(&["test", "--lib"]).succeeds().says("test nap ... ok");
    assert!(project.snapshot() == before);

    let renamed = format!("[patch.crates-io]\nfork = {{ package = 'tokio', git = {url:?} }}\n");
    project
        .file(".cargo/config.toml", "")
        .file("Cargo.toml", &(project.read("Cargo.toml") + &renamed));
    project.file("src/lib.rs", "const _: (u8, bool) = (tokio::FORK, tokio::__SIMULATED);");
    project.sim(&["check", "--tests"]).succeeds();
}
