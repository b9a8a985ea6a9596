//! Projects as people really keep them.

use sim_cli_tests::{NAP, Project, ROOT, TOKIO, package, run, scratch, simulator};

#[test]
fn a_workspace_with_spaces_crlf_and_a_renamed_tokio() {
    let project = Project::empty("my work space");
    let crlf = |text: String| text.replace('\n', "\r\n");
    let renamed = r#"rt = { package = "tokio", version = "1", features = ["full"] }"#;
    let nap = "pub async fn nap() { rt::time::sleep(std::time::Duration::from_secs(600)).await }";
    let test = r#"#[rt::test(crate = "rt")] async fn nap() {
        ws_core::nap().await;
        assert_eq!(sim::elapsed().as_secs(), 600);
    }"#;
    let members = ROOT.replace("[workspace]", "[workspace]\nmembers = [\"the core\", \"app\"]");
    let app = format!("{renamed}\nws-core.path = \"../the core\"");
    project
        .file("Cargo.toml", &crlf(members))
        .file("the core/Cargo.toml", &crlf(package("ws-core", renamed, "")))
        .file("the core/src/lib.rs", nap)
        .file("app/Cargo.toml", &crlf(package("ws-app", &app, &simulator())))
        .file("app/src/lib.rs", test)
        .lock()
        .file("Cargo.lock", &crlf(project.read("Cargo.lock")));
    let before = project.snapshot();

    project.sim(&["test", "--workspace", "--lib"]).succeeds().says("test nap ... ok");
    project.sim(&["test", "--locked", "-p", "ws-app", "--lib"]).succeeds().says("test nap ... ok");
    let in_member = run(project
        .sim_command()
        .args(["test", "--lib"])
        .current_dir(project.root.join("app/src")));
    in_member.succeeds().says("test nap ... ok");
    let from_afar = ["test", "--lib", "--manifest-path", "my work space/app/Cargo.toml"];
    let from_afar = run(project.sim_command().args(from_afar).current_dir(project.root.join("..")));
    from_afar.succeeds().says("test nap ... ok");
    assert!(project.snapshot() == before);
}

#[test]
#[ignore = "builds tokio once more"]
fn the_swap_turns_on_no_feature_of_tokio() {
    let project = Project::new("few-features");
    project.edit("Cargo.toml", r#"["full"]"#, r#"["rt"]"#).lock();
    project.file("src/lib.rs", "pub use tokio::task::spawn;");
    project.sim(&["check"]).succeeds();
    project.file("src/lib.rs", "pub use tokio::net::TcpStream;");
    project.sim(&["check"]).exits(101).says("`net`");
}

#[test]
#[ignore = "compiles the simulator anew"]
fn build_scripts_and_macros_get_the_real_tokio() {
    const USE_THE_REAL_SYSTEM: &str = r#"tokio::runtime::Runtime::new().unwrap().block_on(async {
        let echo = tokio::process::Command::new("echo").arg("42").output().await.unwrap();
        String::from_utf8(echo.stdout).unwrap()
    })"#;
    let project = Project::new("build-time");
    let dependencies = format!("{TOKIO}\nanswer.path = \"answer\"\n[build-dependencies]\n{TOKIO}");
    let macros = format!(
        "#[proc_macro] pub fn answer(_: proc_macro::TokenStream) -> proc_macro::TokenStream {{
            {USE_THE_REAL_SYSTEM}.parse().unwrap()
        }}"
    );
    let script =
        format!(r#"fn main() {{ print!("cargo:rustc-env=ANSWER={{}}", {USE_THE_REAL_SYSTEM}) }}"#);
    let test =
        r#"#[test] fn built() { assert_eq!((answer::answer!(), env!("ANSWER")), (42, "42")) }"#;
    project
        .edit("Cargo.toml", TOKIO, &dependencies)
        .file("answer/Cargo.toml", &(package("answer", TOKIO, "") + "[lib]\nproc-macro = true"))
        .file("answer/src/lib.rs", &macros)
        .file("build.rs", &script)
        .file("src/lib.rs", &format!("{NAP}{test}"))
        .lock();

    project.sim(&["test", "--lib", "--locked"]).succeeds().says("2 passed");
    project.sim(&["test", "--lib"]).succeeds().never_says("Compiling");
}

#[test]
#[ignore = "compiles the simulator anew"]
fn vendored_sources_and_rustflags_with_no_registry_at_hand() {
    let mut project = Project::new("vendored");
    project.target = scratch().join("target-vendored");
    let sources = project.cargo(&["vendor"]).succeeds().stdout;
    project.file(".cargo/config.toml", &sources);
    let flagged =
        r#"#[allow(unexpected_cfgs)] #[test] fn flagged() { const { assert!(cfg!(mine)) } }"#;
    project.file("src/lib.rs", &format!("{NAP}{flagged}"));
    let before = project.snapshot();

    let mut command = project.sim_command();
    command
        .env("CARGO_HOME", scratch().join("empty-home"))
        .env("RUSTFLAGS", "--cfg mine -Dwarnings");
    run(command.args(["test", "--lib", "--frozen"])).succeeds().says("2 passed");
    assert!(project.snapshot() == before);
}

#[test]
#[ignore = "compiles the simulator anew"]
fn coverage_counters_survive_the_process_of_each_seed_and_host() {
    // The raw profile holds the counter as a little-endian word: 3 seeds of 77,777 rounds,
    // which the jobs share out among their files.
    const COUNTS: [u64; 3] = [77_777, 2 * 77_777, 3 * 77_777];
    let mut project = Project::new("covered");
    project.target = scratch().join("target-covered");
    project.file(
        "src/lib.rs",
        "fn round(n: u32) { std::hint::black_box(n); }
         #[sim::test(seeds = 3)] async fn counted() {
             (0..7_777).for_each(round);
             sim::host(\"a\").start().spawn(async { (0..70_000).for_each(round) }).await.unwrap();
         }",
    );
    let mut command = project.sim_command();
    command.env("RUSTFLAGS", "-Cinstrument-coverage");
    command.env("LLVM_PROFILE_FILE", project.root.join("profiles/%p-%m.profraw"));
    run(command.args(["test", "--lib"])).succeeds();

    let profiles = project.snapshot();
    let profiles =
        profiles.iter().filter(|(path, _)| path.starts_with(project.root.join("profiles")));
    let words =
        profiles.flat_map(|(_, bytes)| bytes.as_chunks().0).map(|it| u64::from_le_bytes(*it));
    assert_eq!(words.filter(|word| COUNTS.contains(word)).sum::<u64>(), COUNTS[2]);
}
