//! The instrumented build, and what it has to get along with.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use sim_cli_tests::{Project, run};

const HOG: &str = r#"
    async fn hog() {
        (0..2_000_000).for_each(|round| _ = std::hint::black_box(round));
        println!("counted: {}", sim::elapsed().as_millis() > 0);
    }
    #[sim::test(seeds = 1)] async fn by_default() { hog().await }
    #[sim::test(seeds = 1, cpu = "counted")] async fn on_request() { hog().await }
"#;

fn script(project: &Project, path: &str, text: &str) -> String {
    project.file(path, &format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(project.root.join(path), Permissions::from_mode(0o755)).unwrap();
    project.root.join(path).display().to_string()
}

#[test]
fn plain_cargo_does_not_count_and_says_what_does() {
    let project = Project::new("uncounted");
    project.file("src/lib.rs", HOG);
    let plain = project.cargo(&["test", "--lib", "--", "--nocapture"]).exits(101);
    plain.says("counted: false").says("run `cargo sim test`").says("1 passed; 1 failed");
}

#[test]
fn the_users_own_wrapper_is_called_in_turn() {
    let project = Project::new("wrapped");
    let log = project.root.join("log");
    let wrapper =
        script(&project, "my tools/cache", &format!("echo \"$*\" >>{log:?}; exec \"$@\""));
    let check = |variable: Option<&str>, options: &[&str]| {
        project.file("src/lib.rs", HOG).file("log", "");
        let mut command = project.sim_command();
        command.args(["test", "--lib"]).args(options).args(["--", "--nocapture"]);
        command.envs(variable.map(|name| (name, &wrapper)));
        run(&mut command).succeeds().says("counted: true").never_says("counted: false");
        let is_ours = |line: &str| line.contains("--crate-name wrapped") && line.contains("sancov");
        assert!(project.read("log").lines().any(is_ours));
    };
    check(Some("RUSTC_WRAPPER"), &[]);
    check(None, &["--config", "build.rustc-wrapper = 'my tools/cache'"]);
    project.file(".cargo/config.toml", "build.rustc-wrapper = 'my tools/cache'");
    check(None, &[]);
}

#[test]
fn a_compiler_without_the_passes_is_refused() {
    let project = Project::new("passless");
    let picky = "case \"$*\" in *passes*) echo 'unknown pass' >&2; exit 1;; esac\n\
                 rustc \"$@\" && case \"$*\" in -vV) echo 'picky: yes';; esac";
    let rustc = script(&project, "rustc", picky);
    for args in [&["test"][..], &["test", "--target", "host-tuple"]] {
        let refused = run(project.sim_command().args(args).env("RUSTC", &rustc));
        refused.exits(2).says("unknown pass").says("SIM_INSTRUMENT=0");
    }
    let unsure = run(project.sim_command().arg("test").env("SIM_INSTRUMENT", "maybe"));
    unsure.exits(2).says("SIM_INSTRUMENT=\"maybe\"");
}

#[test]
#[ignore = "builds tokio once more"]
fn it_can_be_turned_off_and_on_again() {
    let project = Project::new("switched");
    let test = ["test", "--lib", "--", "--nocapture"];
    project.file("src/lib.rs", HOG).edit(
        "Cargo.toml",
        "optimize =",
        "instrument = false, optimize =",
    );
    project.sim(&test).exits(101).says("counted: false").says("`instrument = false`");
    run(project.sim_command().args(test).env("SIM_INSTRUMENT", " On"))
        .succeeds()
        .says("counted: true");
}
