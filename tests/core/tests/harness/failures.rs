//! The report of a failing seed.

use std::future::pending;
use std::time::Duration;

use sim_tests::rerun::{Rerun, scenario};

#[sim::test(time_limit = "1m")]
#[ignore = "run by the tests below"]
async fn subject() -> Result<(), String> {
    let db = sim::host("db").start();
    match scenario().as_str() {
        "panic" => drop(db.spawn(async {
            sim::sleep(Duration::from_secs(2)).await;
            assert!(sim::seed() < 4, "planted");
        })),
        "error" => return Err("out of stock".into()),
        "deadlock" => db.spawn(pending()).await.unwrap(),
        "slow" => sim::sleep(Duration::from_secs(90)).await,
        _ => {}
    }
    sim::sleep(Duration::from_secs(3)).await;
    Ok(())
}

fn rerun(scenario: &str) -> Rerun {
    Rerun::new("failures::subject", scenario)
}

#[test]
fn a_panic_comes_with_its_host_task_and_time() {
    let report = rerun("panic").fails();
    report.has("sim: seed 4 failed").has("planted\n  on host \"db\", in task ");
    report.has(&format!("spawned at {}:13:", file!())).has("at virtual time 2.");
}

#[test]
fn the_line_replays_the_failure() {
    for cpu in ["", "free", "measured"] {
        let first = rerun("panic").env("SIM_CPU", cpu).fails();
        let again = Rerun::paste(first.replay_line(), "panic").env("SIM_SEEDS", "2").fails();
        assert_eq!(again.failure(), first.failure());
        assert_eq!(again.replay_line(), first.replay_line());
    }
}

#[test]
fn the_line_names_the_command_of_the_swap() {
    let report = rerun("error").env("SIM_COMMAND", "cargo sim test -F 'a b'").fails();
    assert_eq!(
        report.replay_line(),
        "SIM_SEED=0 cargo sim test -F 'a b' --test harness -- \
         --exact failures::subject --include-ignored"
    );
}

#[test]
fn an_error_fails_the_test() {
    rerun("error").fails().has("Error: \"out of stock\"").has("the test returned an error");
}

#[test]
fn a_deadlock_lists_who_waits() {
    let report = rerun("deadlock").fails();
    report.has("deadlock").has("host \"db\": task ").has(&format!("at {}:18:", file!()));
    report.has("host \"test\": task ").has(&format!("(test body) spawned at {}:8:", file!()));
}

#[test]
fn the_time_limit_is_the_options_or_the_variables() {
    rerun("slow").fails().has("time limit of 60s");
    rerun("slow").env("SIM_TIME_LIMIT", "2m").passes();
    let report = rerun("").env("SIM_TIME_LIMIT", "1s").fails();
    assert!(report.replay_line().starts_with("SIM_SEED=0 SIM_TIME_LIMIT=1s "));
}

/// The body holds a lock and a sender. Two tasks queue for the one, and a thread waits for the other.
#[sim::test(seeds = 1)]
#[ignore = "run by the test below"]
async fn holder() {
    let lock = std::sync::Arc::new(tokio::sync::Mutex::new(()));
    let _guard = lock.lock().await;
    for lock in [lock.clone(), lock.clone()] {
        tokio::spawn(async move { drop(lock.lock().await) });
    }
    let (_sender, receiver) = std::sync::mpsc::channel::<()>();
    std::thread::spawn(move || receiver.recv());
    let (sender, receiver) = tokio::sync::oneshot::channel::<()>();
    std::mem::forget(sender);
    receiver.await.unwrap();
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "real threads cannot be copied to find one")]
fn a_deadlock_names_a_holder_only_where_there_is_one() {
    let report = Rerun::new("failures::holder", "").env("SIM_CHECK", "1").fails();
    let held = |what: &str| {
        let ends = report.after(what).into_iter().filter_map(|it| it.split_once(", for something"));
        ends.map(|(_, end)| end).collect::<Vec<_>>()
    };
    let both = [" that task 1 (test body) holds (and 1 more like it)"];
    assert_eq!(held("waits in `tokio::sync::mutex`"), both, "{}", report.0);
    assert_eq!(held("blocked, waits for"), [" that task 1 (test body) holds"], "{}", report.0);
    assert!(held("waits in `tokio::sync::oneshot`").is_empty(), "{}", report.0);
    report.has("waits in `tokio::sync::oneshot`").lacks("SIM_CHECK: two runs");
}
