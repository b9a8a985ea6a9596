//! No panic and no failing exit passes in silence.

use std::future::pending;
use std::os::unix::process::ExitStatusExt;
use std::panic::{catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use sim::{Builder, Cause};

const SECOND: Duration = Duration::from_secs(1);

fn broken() {
    assert_eq!(1 + 1, 3, "broken invariant");
}

struct Slow;

impl Drop for Slow {
    fn drop(&mut self) {
        thread::sleep(60 * SECOND);
    }
}

/// A boot that counts itself, and then does what `then` does.
fn counted<F: Future>(then: fn() -> F) -> (Arc<AtomicU32>, impl Fn() -> F) {
    let boots = Arc::new(AtomicU32::new(0));
    (boots.clone(), move || {
        boots.fetch_add(1, SeqCst);
        then()
    })
}

#[sim::test(seeds = 4)]
async fn the_process_ends_with_its_tasks_and_threads_when_its_boot_future_returns() {
    let flushed = Arc::new(AtomicU32::new(0));
    let theirs = flushed.clone();
    let db = sim::host("db").boot(move || {
        let (of_task, of_thread) = (theirs.clone(), theirs.clone());
        tokio::spawn(async move {
            tokio::time::sleep(SECOND).await;
            of_task.fetch_add(1, SeqCst);
        });
        thread::spawn(move || {
            thread::sleep(SECOND);
            of_thread.fetch_add(1, SeqCst);
        });
        async {}
    });
    assert!(db.exited().await.success());
    sim::sleep(5 * SECOND).await;
    assert_eq!((flushed.load(SeqCst), db.is_up()), (0, false));
}

#[sim::test]
#[should_panic(expected = "broken invariant")]
async fn a_hook_that_exits_with_success_does_not_hide_a_panic() {
    sim::host("db").restart_after(SECOND).boot(|| async {
        drop(std::panic::take_hook());
        std::panic::set_hook(Box::new(|_| std::process::exit(0)));
        broken();
    });
    sim::sleep(SECOND).await;
}

#[sim::test]
#[should_panic(expected = "broken invariant")]
async fn a_hook_that_calls_the_old_one_and_aborts_does_not_hide_a_panic() {
    let db = sim::host("db").boot(|| async {
        let old = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            old(info);
            std::process::abort()
        }));
        broken();
    });
    db.exited().await;
}

#[test]
fn a_destructor_that_blocks_does_not_hide_a_panic() {
    for crashes in [false, true] {
        let failure = Builder::new().run(|| async move {
            let db = sim::host("db").boot(|| async {
                let _slow = Slow;
                broken();
            });
            sim::sleep(SECOND).await;
            if crashes {
                db.crash();
            }
        });
        assert!(failure.unwrap_err().gist().contains("broken invariant"));
    }
}

#[test]
fn a_thread_that_nobody_joins_does_not_hide_a_panic() {
    for keeps_handle in [false, true] {
        let failure = Builder::new().run(|| async move {
            let handle = keeps_handle.then_some(thread::spawn(broken));
            sim::sleep(SECOND).await;
            handle.map(std::mem::forget)
        });
        assert!(failure.unwrap_err().gist().contains("broken invariant"));
    }
}

#[sim::test(seeds = 4)]
async fn a_panic_that_is_caught_or_collected_is_excused() {
    thread::spawn(|| drop(catch_unwind(broken)));
    thread::spawn(|| catch_unwind(|| resume_unwind(catch_unwind(broken).unwrap_err())));
    thread::spawn(broken).join().unwrap_err();
    let scope = || thread::scope(|scope| drop(scope.spawn(broken)));
    thread::spawn(scope).join().unwrap_err();
    tokio::spawn(async { drop(catch_unwind(broken)) });
    let payload = tokio::spawn(async { broken() }).await.unwrap_err().into_panic();
    assert!(payload.downcast::<String>().unwrap().contains("broken"));
    tokio::spawn(async { std::panic::panic_any(()) }).await.unwrap_err();
    sim::sleep(SECOND).await;
}

#[sim::test(seeds = 1)]
#[should_panic(expected = "not text")]
async fn a_payload_of_no_size_is_a_panic_too() {
    tokio::spawn(async { std::panic::panic_any(()) });
    sim::sleep(SECOND).await;
}

#[tokio::test]
async fn under_tokios_attribute_the_panic_of_a_task_or_thread_is_ignored() {
    tokio::spawn(async { broken() });
    thread::spawn(broken);
    tokio::time::sleep(Duration::from_millis(10)).await;
}

#[sim::test(seeds = 4)]
async fn where_panics_are_allowed_a_task_or_thread_dies_alone() {
    let (boots, boot) = counted(|| async {
        tokio::spawn(async { broken() });
        sim::spawn(async { broken() });
        thread::spawn(broken);
        pending::<()>().await
    });
    let db = sim::host("db").allow_panics().restart_after(SECOND).boot(boot);
    sim::sleep(5 * SECOND).await;
    assert_eq!((boots.load(SeqCst), db.is_up()), (1, true));
}

#[sim::test(seeds = 4)]
async fn where_panics_are_allowed_that_of_the_boot_future_ends_the_process() {
    let (boots, boot) = counted(|| async { broken() });
    let supervised = sim::host("a").allow_panics().restart_after(2 * SECOND).boot(boot);
    let alone = sim::host("b").allow_panics().boot(|| async { broken() });
    assert_eq!(supervised.exited().await.code(), Some(101));
    sim::sleep(5 * SECOND).await;
    assert_eq!((boots.load(SeqCst), alone.is_up()), (3, false));
}

#[test]
fn a_failing_exit_is_the_cause_even_if_the_test_then_waits_for_ever() {
    for waits in [false, true] {
        let failure = Builder::new().run(|| async move {
            sim::host("cli").boot(|| async { std::process::exit(2) });
            sim::sleep(SECOND).await;
            if waits {
                pending::<()>().await;
            }
        });
        let failure = failure.unwrap_err();
        assert!(matches!(failure.cause, Cause::Error(_)), "{failure}");
        assert_eq!(failure.gist(), r#"host "cli" exited with code 2"#);
    }
}

#[sim::test(seeds = 1)]
#[should_panic(expected = "exited with signal: 6")]
async fn an_abort_that_nobody_collects_fails_the_run() {
    sim::host("db").boot(|| async { std::process::abort() });
    sim::sleep(SECOND).await;
}

#[sim::test(seeds = 4)]
async fn exited_tells_how_each_process_ended_alone() {
    let exits = sim::host("exits").boot(|| async { std::process::exit(258) });
    let aborts = sim::host("aborts").boot(|| async { std::process::abort() });
    let server = sim::host("server").boot(pending::<()>);
    sim::sleep(SECOND).await;
    assert_eq!(exits.exited().await.code(), Some(2));
    assert_eq!(aborts.exited().await.signal(), Some(libc::SIGABRT));

    let first = server.exited();
    server.restart();
    server.signal(sim::Signal::Terminate);
    assert_eq!(first.await.signal(), Some(libc::SIGKILL));
    assert_eq!(server.exited().await.signal(), Some(libc::SIGTERM));
}

mod should_panic {
    use sim_tests::rerun::Rerun;

    #[sim::test(seeds = 1)]
    #[should_panic]
    #[ignore = "run by the test below"]
    async fn bare() {
        std::future::pending::<()>().await;
    }

    #[sim::test(seeds = 1)]
    #[should_panic(expected = "failed")]
    #[ignore = "run by the test below"]
    async fn with_a_word_of_the_report() {
        panic!("something else");
    }

    #[sim::test(seeds = 1)]
    #[should_panic(expected = "deadlock")]
    async fn may_name_a_cause_that_is_no_panic() {
        std::future::pending::<()>().await;
    }

    #[test]
    fn is_not_met_by_another_failure_or_by_our_own_words() {
        for subject in ["bare", "with_a_word_of_the_report"] {
            Rerun::new(&format!("failures::should_panic::{subject}"), "").fails();
        }
    }
}

#[sim::test(seeds = 1)]
#[should_panic(expected = "broken invariant")]
async fn a_panic_in_main_fails_the_run_even_if_its_status_is_collected() {
    sim::host("db").restart_after(SECOND).main(broken).exited().await;
}

#[sim::test(seeds = 2)]
async fn where_panics_are_allowed_that_of_main_ends_the_process() {
    assert_eq!(sim::host("db").allow_panics().main(broken).exited().await.code(), Some(101));
}

#[test]
fn a_failing_end_counts_even_if_the_body_ends_first() {
    for (exits, report) in [(false, "lost"), (true, "code 3")] {
        let run = Builder::new().run(|| async move {
            let (done, mut heard) = tokio::sync::mpsc::unbounded_channel();
            sim::host("job").boot(move || {
                let done = done.clone();
                async move {
                    done.send(()).unwrap();
                    (0..1000).for_each(|_| _ = std::time::Instant::now());
                    if exits { std::process::exit(3) } else { Err::<(), _>("lost") }
                }
            });
            heard.recv().await;
        });
        let failure = run.unwrap_err().to_string();
        assert!(failure.contains(report), "{failure}");
    }
}

#[test]
fn an_assertion_of_c_counts_as_a_panic() {
    unsafe extern "C" {
        fn __assert_fail(
            claim: *const libc::c_char,
            file: *const libc::c_char,
            line: u32,
            function: usize,
        ) -> !;
    }
    // SAFETY: both are C strings, and the function's name may be null.
    let fail = || async { unsafe { __assert_fail(c"1 > 2".as_ptr(), c"a.c".as_ptr(), 1, 0) } };
    let run = |host: fn() -> sim::HostBuilder| {
        sim::Builder::new().run(|| async move { host().boot(fail).exited().await })
    };
    let failure = run(|| sim::host("db").restart_after(Duration::from_secs(1))).unwrap_err();
    assert!(failure.to_string().contains("the assertion `1 > 2` failed at a.c:1"), "{failure}");
    let status = run(|| sim::host("db").allow_panics()).unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGABRT));
}
