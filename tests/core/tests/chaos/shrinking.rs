use std::cell::Cell;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;
use std::{env, fs};

use sim::FaultKind;
use sim_tests::rerun::{Report, Rerun, Scratch, scenario};

/// With "buggy" it fails, at the very end, if `a` has restarted twice and `b` once.
#[sim::test(seed = 100)]
#[ignore = "run by the tests below"]
async fn subject() -> Result<(), &'static str> {
    let _real = set_up();
    let boots = [(); 3].map(|()| Rc::new(Cell::new(0)));
    let boot = |(name, boots): (_, &Rc<Cell<u32>>)| {
        let boots = boots.clone();
        sim::host(name).boot(move || {
            boots.set(boots.get() + 1);
            std::future::pending::<()>()
        })
    };
    let hosts: Vec<_> = ["a", "b", "c"].into_iter().zip(&boots).map(boot).collect();
    let kills = sim::chaos(&hosts).only([FaultKind::Crash]);
    let others = sim::chaos(&hosts).only([FaultKind::Partition, FaultKind::ClockJump]);
    if scenario() == "logged" {
        let level: tracing::Level = env::var("RUST_LOG").unwrap().parse().unwrap();
        tracing_subscriber::fmt().with_max_level(level).init();
        tracing::info!("in brief");
        (0..20).for_each(|_| tracing::debug!("in detail"));
    }
    sim::sleep(Duration::from_secs(10)).await;
    kills.stop();
    if scenario() == "edited" {
        sim::yield_now().await;
    }
    sim::sleep(Duration::from_secs(1)).await;
    let [a, b, _] = boots.map(|boots| boots.get() - 1);
    match scenario().as_str() {
        "buggy" | "edited" | "logged" => assert!(a < 2 || b < 1, "restarts: {a} and {b}"),
        "two errors" if a >= 2 && b >= 1 => return Err("the first bug"),
        "two errors" => return Err("another bug"),
        "two deadlocks" => {
            others.stop();
            let never = tokio::sync::Notify::new();
            if a >= 2 && b >= 1 {
                never.notified().await;
            }
            never.notified().await;
        }
        "two bugs" if a >= 2 && b >= 1 => panic!("the first bug"),
        "two bugs" | "always" => panic!("another bug"),
        "abort" if b >= 1 => std::process::abort(),
        _ => sim::sleep(Duration::from_secs(1)).await,
    }
    Ok(())
}

/// Adds a byte to the file in `SETUPS`. `KEEP` leaves that open, so that copies would share it.
fn set_up() -> Option<File> {
    let (path, keeps) = (env::var_os("SETUPS")?, env::var_os("KEEP").is_some());
    sim_kernel::outside(|| {
        let mut file = File::options().append(true).open(path).unwrap();
        file.write_all(b".").unwrap();
        keeps.then_some(file)
    })
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("shrinking::subject", scenario)
}

/// The hosts that the report lists as crashed. It lists nothing else.
fn crashed(report: &Report) -> Vec<&str> {
    let listed = report.failure().lines().skip_while(|line| !line.ends_with("):")).skip(1);
    let mut hosts: Vec<_> =
        listed.map(|line| &line.split_once("crash \"").unwrap().1[..1]).collect();
    hosts.sort_unstable();
    hosts
}

fn replay_file(report: &Report) -> PathBuf {
    let variable = report.replay_line().split(" --exact").next().unwrap();
    let path = Rerun::paste(&format!("set -- {variable}; printf %s \"$1\""), "").passes().0;
    path.strip_prefix("SIM_REPLAY=").unwrap().into()
}

#[test]
fn a_failure_is_cut_to_the_faults_that_it_needs_and_replays() {
    for cpu in ["seeded", "measured"] {
        let report = rerun("buggy").env("SIM_CPU", cpu).fails();
        report.has("restarts: 2 and 1").has(" faults to 3 (");
        assert_eq!(crashed(&report), ["a", "a", "b"]);

        let replayed = Rerun::paste(report.replay_line(), "buggy").fails();
        replayed.has("3 faults struck:").lacks("departs");
        assert_eq!(replayed.failure().lines().next(), report.failure().lines().next());
    }
}

#[test]
fn faults_are_shortened_and_any_number_of_jobs_agree() {
    let [one, three] = ["1", "3"].map(|jobs| rerun("buggy").env("SIM_JOBS", jobs).fails());
    assert_eq!((one.failure(), one.replay_line()), (three.failure(), three.replay_line()));
    for length in one.after(" for ") {
        let millis = length.strip_suffix("ms").map(|number| number.parse::<f64>().unwrap());
        assert!(length.ends_with("µs") || millis.is_some_and(|it| it < 4.0), "{}", one.0);
    }
}

#[test]
fn trials_share_their_beginning_unless_something_real_is_open() {
    let scratch = Scratch::new();
    let shrink = |variable| {
        let setups = scratch.write("setups", "");
        let run = rerun("buggy").env("SIM_JOBS", "1").env("SETUPS", &setups).env(variable, "1");
        let report = run.fails();
        let story = report.failure().split_once("Shrunk from").unwrap().1.to_owned();
        (story, fs::read(setups).unwrap().len())
    };
    // The seed, the first trial, and the result.
    let (story, setups) = shrink("SHARE");
    assert_eq!(setups, 3);
    let trials: usize = story.split(['(', ' ', ')']).nth(7).unwrap().parse().unwrap();
    assert_eq!(shrink("KEEP"), (story, trials + 2));
}

#[test]
fn a_shrunk_run_of_changed_code_goes_on_with_its_faults() {
    let found = rerun("buggy").fails();
    let replay = |scenario| rerun(scenario).env("SIM_REPLAY", replay_file(&found));
    let edited = replay("edited").fails();
    edited.has("restarts: 2 and 1").has("3 faults struck:").has("departs from the record at step ");
    replay("fixed").passes().has("which proves little");
}

#[test]
fn shrinking_does_not_slip_to_another_failure() {
    for scenario in ["two bugs", "two errors"] {
        assert_eq!(crashed(rerun(scenario).fails().has("the first bug")), ["a", "a", "b"]);
    }
    assert_eq!(crashed(rerun("two deadlocks").fails().has("deadlock")), ["a", "a", "b"]);
}

#[test]
fn a_replay_at_a_higher_log_level_still_fails() {
    let logged = |level| rerun("logged").env("RUST_LOG", level);
    let found = logged("info").fails();
    found.has("in brief").lacks("in detail");
    let replayed = logged("debug").env("SIM_REPLAY", replay_file(&found)).fails();
    replayed.has("in detail").has("restarts: 2 and 1").has("3 faults struck:");
}

#[test]
fn a_process_that_dies_is_shrunk_too() {
    assert_eq!(crashed(&rerun("abort").fails()), ["b"]);
}

#[test]
fn a_failure_that_needs_no_fault_says_so() {
    rerun("always").fails().has("to none: it fails without them");
}

#[test]
fn shrinking_can_be_cut_short_or_switched_off() {
    rerun("buggy").env("SIM_SHRINK", "1ns").fails().has("(trials: 0; SIM_SHRINK=");
    let whole = rerun("buggy").env("SIM_SHRINK", " Off").fails();
    assert!(whole.has(" faults struck:").replay_line().starts_with("SIM_SEED=100 "));
    rerun("buggy").env("SIM_SHRINK", "soon").fails().has("SIM_SHRINK=\"soon\" is not valid");
}

#[test]
fn a_saved_failure_runs_first_and_passes_once_it_is_fixed() {
    for cpu in ["seeded", "measured"] {
        let scratch = Scratch::new();
        let found = rerun("buggy").env("SIM_CPU", cpu).fails();
        scratch.write("from ci.replay", fs::read(replay_file(&found)).unwrap());
        scratch.write("README.md", "Not a failure.");
        let with_saved =
            |scenario| rerun(scenario).env("SIM_FAILURES", scratch.path("")).env("SIM_SEEDS", "1");

        let again = with_saved("buggy").fails();
        again.has("from ci.replay\" still fails").has("seed 100 failed").has("restarts: 2 and 1");
        with_saved("fixed").passes().lacks("proves little");
        with_saved("buggy").env("SIM_SEED", "7").fails().lacks("still fails");

        scratch.write("broken.replay", "text");
        with_saved("fixed").fails().has("broken.replay\": it is not a replay file");
    }
}

#[test]
fn no_saved_failure_is_skipped_without_a_word() {
    let scratch = Scratch::new();
    let with_saved = |scenario| rerun(scenario).env("SIM_FAILURES", scratch.path(""));
    rerun("").env("SIM_FAILURES", scratch.path("typo")).fails().has("typo\" (SIM_FAILURES)");
    rerun("").env("SIM_FAILURE", "x").fails().has("Did you mean SIM_FAILURES?");

    // Seed 100 with three faults, as 0.1 saved it.
    fs::create_dir_all(scratch.path("kept/old")).unwrap();
    scratch.write("kept/old/saved.replay", include_bytes!("shrunk-format-1.replay"));
    fs::create_dir(scratch.path("links")).unwrap();
    std::os::unix::fs::symlink("../kept", scratch.path("links/kept")).unwrap();
    rerun("fixed").env("SIM_FAILURES", scratch.path("links")).passes().has("proves little");
    fs::remove_dir_all(scratch.path("links")).unwrap();
    with_saved("always").env("SIM_SEEDS", "1").fails().has("still fails").has("seed 100 failed");
    with_saved("fixed").passes().has("proves little: it was recorded by async-sim 0.1");

    let recorded = fs::read(replay_file(&rerun("buggy").fails())).unwrap();
    let with_capital = |word: &[u8]| {
        let mut file = recorded.clone();
        let at = file.windows(word.len()).position(|it| it == word).unwrap();
        file[at].make_ascii_uppercase();
        let checksum = crc32fast::hash(&file[24..]);
        file[20..24].copy_from_slice(&checksum.to_le_bytes());
        scratch.write("renamed.replay", file);
        with_saved("fixed").passes()
    };
    with_capital(b"subject").has("is not run: there is no test \"shrinking::Subject\"");
    with_capital(b"chaos").has("is not run here").has("target \"Chaos\"");
}
