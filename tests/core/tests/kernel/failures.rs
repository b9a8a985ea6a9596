use std::future::pending;

use crate::{MS, exactly};

fn report<F: Future>(body: impl FnOnce() -> F) -> String {
    let builder = sim::Builder::new().cpu(sim::Cpu::Free).time_limit(1000 * MS);
    builder.run(body).err().expect("the run should fail").to_string()
}

#[track_caller]
fn assert_says(report: &str, parts: &[&str]) {
    for part in parts {
        assert!(report.contains(part), "no {part:?} in:\n{report}");
    }
}

async fn blow_up() {
    sim::sleep(5 * MS).await;
    panic!("boom");
}

#[test]
fn a_detached_panic_names_its_host_task_and_time() {
    let spawned_at = format!("spawned at {}:{}", file!(), line!() + 2);
    let report = report(|| async {
        sim::host("db").start().spawn(blow_up());
        pending::<()>().await;
    });
    assert_says(&report, &["boom", r#"host "db""#, &spawned_at, "0.005000s"]);
}

#[test]
fn a_collected_panic_does_not_fail_the_run() {
    assert!(exactly(|| async { sim::spawn(blow_up()).await }).unwrap_err().is_panic());
}

#[test]
fn a_handle_that_is_kept_but_never_awaited_hides_nothing() {
    let report = report(|| async {
        std::mem::forget(sim::spawn(blow_up()));
        sim::sleep(10 * MS).await;
    });
    assert_says(&report, &["boom"]);
}

#[test]
fn the_first_panic_comes_first() {
    let report = report(|| async { sim::host("db").start().spawn(blow_up()).await.unwrap() });
    assert!(report.starts_with("first panicked"), "{report}");
    assert!(report.find(r#"host "db""#) < report.find(r#"host "test""#), "{report}");
}

#[test]
fn a_panic_that_follows_the_failure_is_not_called_first() {
    let report = report(|| async {
        sim_kernel::fail("refused".to_owned());
        panic!("boom");
    });
    assert!(report.starts_with("refused"), "{report}");
}

#[test]
fn a_boot_error_fails_the_run() {
    let report = report(|| async {
        sim::host("db").boot(|| async { Err::<(), _>("no config") });
        sim::sleep(MS).await;
    });
    assert_says(&report, &["no config", r#"host "db""#]);
}

#[test]
fn a_deadlock_lists_who_waits() {
    let spawned_at = format!(r#"host "db": task 2 spawned at {}:{}"#, file!(), line!() + 1);
    let report = report(|| async { sim::host("db").start().spawn(pending::<()>()).await });
    assert_says(&report, &["deadlock", "test body", &spawned_at]);
}

#[test]
fn the_time_limit_stops_sleepers_and_spinners() {
    assert_says(&report(|| sim::sleep(2000 * MS)), &["time limit of 1s", "test body"]);
    let spinner = || async {
        loop {
            sim::cpu::spend(MS);
        }
    };
    assert_says(&report(spinner), &["time limit of 1s", "running"]);
}

#[test]
fn bad_hosts_are_refused_by_name() {
    let twice = report(|| async { (sim::host("db").start(), sim::host("DB").start()) });
    assert_says(&twice, &[r#"a host named "DB" already exists"#, file!()]);
    assert_says(&report(|| async { sim::host("a b").start() }), &[r#""a b""#]);
    assert_says(&report(|| async { sim::host("a").cores(0).start() }), &["cores, not 0"]);
    assert_says(&report(|| async { sim::host("a").speed(f64::NAN).start() }), &["NaN"]);
}

#[test]
fn a_panic_in_an_event_fails_the_run() {
    let report = report(|| async {
        sim::schedule(MS, || panic!("boom"));
        sim::sleep(2 * MS).await;
    });
    assert_says(&report, &["boom", "in an event"]);
}
