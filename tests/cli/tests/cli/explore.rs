//! `cargo sim explore` and `cargo sim merge`.

use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, thread};

use serde_json::Value;
use sim_cli_tests::{Finished, Project, run};

const TESTS: &str = r#"
    #[sim::test]
    async fn two_bugs() {
        let seed = sim::seed();
        println!("<seed> & \u{1b}[31m {seed}");
        assert!(seed % 10 != 3, "lost <order> \"{seed}\" \u{1b}[2J");
        if seed % 20 == 6 {
            std::process::abort();
        }
    }

    #[sim::test]
    async fn returns() -> Result<(), &'static str> {
        [Ok(()), Err("stale"), Err("torn"), Ok(())][sim::seed() as usize % 4]
    }

    #[tokio::test]
    async fn sound() {
        sim::sometimes!(sim::seed() == 7, "seven");
        sim::sometimes!(false, "impossible");
    }

    #[sim::test]
    #[should_panic]
    async fn meant_to_panic() {
        panic!();
    }

    #[test]
    fn ordinary() {
        match std::env::var("ORDINARY").as_deref() {
            Ok("panic") => panic!("no fixture"),
            Ok("abort") => std::process::abort(),
            _ => {}
        }
    }

    #[sim::test]
    #[ignore]
    async fn endless() {
        std::fs::write("endless.began", "").unwrap();
        loop {}
    }
"#;

static PROJECT: LazyLock<Project> = LazyLock::new(|| {
    let project = Project::new("explored");
    project.file("src/lib.rs", TESTS);
    project
});

fn sim(line: &str) -> Finished {
    PROJECT.sim(&line.split(' ').collect::<Vec<_>>())
}

fn json(path: &str) -> Value {
    serde_json::from_str(&PROJECT.read(path)).unwrap()
}

/// Each test's name and runs, and the seeds of each of its causes.
fn findings(results: &Value) -> Vec<String> {
    let describe = |test: &Value| {
        let groups = test["failures"].as_array().unwrap().iter();
        let mut seeds: Vec<_> = groups.map(|group| group["seeds"].to_string()).collect();
        seeds.sort();
        format!("{} {} {}", test["name"].as_str().unwrap(), test["runs"], seeds.concat())
    };
    results["tests"].as_array().unwrap().iter().map(describe).collect()
}

const IN_21_SEEDS: [&str; 3] =
    ["returns 21 [1,5,9,13,17][2,6,10,14,18]", "sound 21 ", "two_bugs 21 [3,13][6]"];

#[test]
fn failures_are_grouped_by_cause_and_can_be_replayed() {
    let summary = sim("explore --seeds 21 --first-seed 0 --json a/r.json --junit a/r.xml")
        .exits(1)
        .says("FAILED two_bugs (explored::explored) in 2 of 21 runs")
        .says("Error: \"torn\"")
        .says("impossible (reached in 21 runs)")
        .says("63 runs of 3 tests")
        .says("13 failed, with 4 causes")
        .never_says("seven")
        .never_says("\u{1b}");
    assert_eq!(findings(&json("a/r.json")), IN_21_SEEDS);

    let xml = PROJECT.read("a/r.xml");
    assert!(xml.contains(r#"tests="6" skipped="1" failures="4" errors="0""#), "{xml}");
    assert!(xml.contains(r"lost &lt;order&gt; &quot;3&quot; \u{1b}[2J"), "{xml}");
    assert!(xml.contains(r"<system-out>&lt;seed&gt; &amp; \u{1b}[31m 3"), "{xml}");
    let line = summary.replay_line();
    run(PROJECT.command("sh").args(["-c", line])).exits(101).says("seed 1 failed");
}

#[test]
fn merged_shards_find_what_one_sweep_does() {
    for number in 1..=2 {
        sim(&format!("explore --seeds 21 --first-seed 0 --shard {number}/2 --json b/{number}"))
            .exits(1);
    }
    let merged = sim("merge b/2 b/1 --json -").exits(1).says("1 of 2 `sometimes!` never held");
    assert_eq!(findings(&serde_json::from_str(&merged.stdout).unwrap()), IN_21_SEEDS);
    let first = PROJECT.read("b/1");
    sim("merge --json b/1 b/2").exits(2).says("`b/1` holds the results of a sweep");
    sim("merge --junit b/1 b/2").exits(2).says("would be overwritten");
    assert_eq!(PROJECT.read("b/1"), first);
    for _ in 0..2 {
        sim("merge b/1 --json b/merged").exits(1).says("MISSING shards: 2/2");
    }
    sim("merge --json b/merged b/2").exits(2).says("would be overwritten");
    sim("merge b/merged b/2").exits(1).never_says("MISSING");
    sim("explore --seeds 21 --first-seed 0 --shard 2/2 --json b/other sound").succeeds();
    sim("merge b/1 b/other").exits(2).says("different sweeps: the choice of tests differs");
    sim("explore --seeds 21 --first-seed 0 --shard 2/2 --json b/guided --guided").exits(1);
    sim("merge b/1 b/guided").exits(2).says("different sweeps: --guided differs");
    PROJECT.file("b/costs.toml", "send_ns = 1");
    let mut costed = PROJECT.sim_command();
    costed.args(["explore", "--seeds=21", "--first-seed=0", "--shard=2/2", "--json=b/costed"]);
    run(costed.env("SIM_PROFILE", PROJECT.root.join("b/costs.toml"))).exits(1);
    sim("merge b/1 b/costed").exits(2).says("different sweeps: SIM_PROFILE differs");
    sim("merge b/1 b/1").exits(2).says("would count twice");
    sim("merge b/1 Cargo.toml").exits(2).says("cannot use the results in `Cargo.toml`");
}

#[test]
fn a_sweep_without_failures_tells_by_its_exit_code_what_else_is_amiss() {
    sim("explore sound --duration 1ms --shard 2/3 --json c/2").succeeds().says("none failed");
    assert_eq!(json("c/2")["sweeps"][0]["first_seed"].as_u64().unwrap() % 3, 0);
    sim("explore --duration 1ms --jobs 1 --first-seed 0").says("ended before it was tried");
    sim("merge c/2").exits(3).says("MISSING shards: 1/3, 3/3");
    sim("explore sound --seeds 2 --json c/all --require-sometimes").exits(4);
    sim("explore --test missing --json c/all").exits(101);
    sim("merge c/all").exits(130);
    let mut bad_setting = PROJECT.sim_command();
    run(bad_setting.args(["explore", "sound"]).env("SIM_CPU", "fast")).exits(3).says("SIM_CPU");
}

#[test]
fn a_test_that_dies_before_any_simulation_is_not_taken_for_an_ordinary_one() {
    for (death, report) in [("panic", "no fixture"), ("abort", "with signal 6")] {
        let mut command = PROJECT.sim_command();
        command.args(["explore", "--seeds=1", "--", "sound", "ordinary", "meant_to_panic"]);
        let sweep = run(command.env("ORDINARY", death)).exits(3).says("ERROR ordinary");
        sweep.says(report).never_says("ERROR meant_to_panic");
    }
}

#[test]
fn it_can_stop_at_the_first_failure() {
    sim("explore two_bugs --duration 1h --first-seed 0 --fail-fast -j1").exits(1).says("4 runs");
    sim("explore --seeds 1 --first-seed 13 --fail-fast -j1").exits(1).never_says("ERROR");
}

#[test]
fn a_terminal_shows_the_progress_and_the_kept_runs() {
    let line = "stty cols 200; cargo-sim explore sound --guided --seeds 200 -j1";
    let mut script = PROJECT.command("script");
    script.args(["-qec", line, "/dev/null"]).env("TERM", "xterm");
    run(&mut script).succeeds().says("/s), landmarks: ").says(", kept: ");
}

#[test]
fn bad_input_is_refused() {
    sim("explore --shard 0/4").exits(2).says("shards count from 1");
    sim("explore --duration 10").exits(2).says("such as 90s");
    sim("explore --seeds 0").exits(2).says("at least 1");
    sim("explore --json Cargo.toml/out").exits(2).says("cannot write `Cargo.toml/out`");
    sim("explore --json d/out --junit ./d/out").exits(2).says("cannot both write");
    sim("explore ordinary").exits(2).says("no simulated test");
}

#[test]
fn an_interrupt_gives_the_summary_and_leaves_no_process() {
    let mut command = PROJECT.sim_command();
    command.args(["explore", "-j1", "endless", "--", "--ignored"]);
    let mut sweep = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    while !PROJECT.root.join("endless.began").exists() {
        assert!(sweep.try_wait().unwrap().is_none(), "the sweep ended by itself");
        thread::sleep(Duration::from_millis(20));
    }
    // The test, its fork server and the seed's process.
    let started = descendants(&sweep.id().to_string());
    assert_eq!(started.len(), 3, "{started:?}");
    run(Command::new("sh").args(["-c", &format!("kill -INT {}", sweep.id())])).succeeds();
    let output = sweep.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130));
    assert!(String::from_utf8(output.stdout).unwrap().contains("interrupted: none failed"));

    for pid in started {
        assert!(!fs::exists(format!("/proc/{pid}")).unwrap(), "{pid} is left");
    }
}

fn descendants(parent: &str) -> Vec<String> {
    let child = |entry: fs::DirEntry| {
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let is_child = stat.rsplit_once(") ")?.1.split(' ').nth(1)? == parent;
        entry.file_name().into_string().ok().filter(|_| is_child)
    };
    let children = fs::read_dir("/proc").unwrap().flatten().filter_map(child);
    children.flat_map(|pid| [descendants(&pid), vec![pid]].concat()).collect()
}
