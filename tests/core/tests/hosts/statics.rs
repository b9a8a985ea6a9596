//! Each boot has statics of its own.

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::thread;

use sim_tests::rerun::{Rerun, scenario};

use crate::{SECOND, two_hosts};

static CALLS: AtomicU32 = AtomicU32::new(0);

/// How often it has been called in this process.
fn count() -> u32 {
    CALLS.fetch_add(1, SeqCst) + 1
}

#[sim::test(seeds = 2)]
async fn a_hosts_tasks_and_threads_have_the_same_statics() {
    count();
    for host in two_hosts() {
        let counts = host.spawn(async {
            let first = count();
            let task = tokio::spawn(async { count() }).await.unwrap();
            let blocking = tokio::task::spawn_blocking(count).await.unwrap();
            [first, task, blocking, thread::spawn(count).join().unwrap()]
        });
        assert_eq!(counts.await.unwrap(), [1, 2, 3, 4]);
    }
    assert_eq!(count(), 2);
}

#[sim::test(seeds = 2)]
async fn boxed_futures_trait_objects_and_function_pointers_use_the_hosts_statics() {
    let closure: Arc<dyn Fn() -> u32> = Arc::new(count);
    let nested = Rc::new(vec![closure]);
    for host in two_hosts() {
        let boxed: Pin<Box<dyn Future<Output = u32>>> = Box::pin(async { count() });
        assert_eq!(host.spawn(std::hint::black_box(boxed)).await.unwrap(), 1);
        let nested = nested.clone();
        assert_eq!(host.spawn(async move { nested[0]() }).await.unwrap(), 2);
        let pointer: fn() -> u32 = std::hint::black_box(count);
        assert_eq!(host.spawn(async move { pointer() }).await.unwrap(), 3);
    }
    assert_eq!(count(), 1);
}

#[sim::test(seeds = 2)]
async fn a_reference_to_a_static_outlives_its_boot() {
    static NAME: OnceLock<String> = OnceLock::new();
    let [host, _] = two_hosts();
    let name = |text: &'static str| host.spawn(async move { NAME.get_or_init(|| text.into()) });
    let first: &'static String = name("first").await.unwrap();
    host.restart();
    assert_eq!((name("second").await.unwrap().as_str(), first.as_str()), ("second", "first"));
}

#[sim::test(seeds = 2)]
async fn a_captured_reference_to_the_tests_static_is_shared() {
    let calls = &CALLS;
    for host in two_hosts() {
        host.spawn(async move { calls.fetch_add(1, SeqCst) }).await.unwrap();
    }
    assert_eq!(count(), 3);
}

#[sim::test(seeds = 2)]
async fn constructors_run_at_every_boot() {
    static BUILT: AtomicU32 = AtomicU32::new(0);
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn() = {
        extern "C" fn build() {
            BUILT.fetch_add(7, SeqCst);
        }
        build
    };
    let [host, _] = two_hosts();
    for _ in 0..2 {
        assert_eq!(host.spawn(async { BUILT.load(SeqCst) }).await.unwrap(), 7);
        host.restart();
    }
}

#[sim::test(seeds = 1)]
async fn a_backtrace_names_a_hosts_code() {
    #[inline(never)]
    fn deep_in_the_service() -> String {
        Backtrace::force_capture().to_string()
    }
    let [host, _] = two_hosts();
    let backtrace = host.spawn(async { deep_in_the_service() }).await.unwrap();
    assert!(
        backtrace.contains("deep_in_the_service") && backtrace.contains("statics.rs"),
        "{backtrace}"
    );
}

#[sim::test(seeds = 2)]
async fn a_global_pool_and_a_subscriber_are_set_up_at_every_boot() {
    use rayon::prelude::*;
    let hosts = two_hosts();
    for host in hosts.iter().chain(&hosts) {
        let sum = host.spawn(async {
            tracing_subscriber::fmt().init();
            tracing::info!("up");
            (1..=100u32).into_par_iter().sum::<u32>()
        });
        assert_eq!(sum.await.unwrap(), 5050);
        host.restart();
    }
}

#[sim::test(seeds = 2)]
async fn a_boot_closure_uses_the_statics_of_each_boot() {
    let counts = Rc::new(RefCell::new(Vec::new()));
    let (theirs, pointer) = (counts.clone(), std::hint::black_box(count as fn() -> u32));
    let host = sim::host("a").boot(move || {
        theirs.borrow_mut().extend([count(), pointer()]);
        std::future::pending::<()>()
    });
    sim::sleep(SECOND).await;
    host.restart();
    sim::sleep(SECOND).await;
    assert_eq!((counts.take(), count()), (vec![1, 2, 1, 2], 1));
}

#[sim::test(seeds = 2)]
async fn a_dying_process_drops_its_tasks_with_its_own_statics() {
    struct Counts;
    impl Drop for Counts {
        fn drop(&mut self) {
            count();
        }
    }
    let [host, _] = two_hosts();
    host.spawn(async {
        tokio::spawn(async {
            let _counts = Counts;
            std::future::pending::<()>().await
        });
        let _counts = Counts;
        std::future::pending::<()>().await
    });
    sim::sleep(SECOND).await;
    host.crash();
    assert_eq!(count(), 1);
}

/// Each boot's `std` asks for a key, and glibc has 1,024.
#[sim::test(seeds = 1)]
async fn a_host_restarts_more_often_than_there_are_thread_keys() {
    let [host, _] = two_hosts();
    for _ in 0..1100 {
        assert_eq!(host.spawn(async { thread::spawn(count).join().unwrap() }).await.unwrap(), 1);
        host.restart();
    }
}

#[sim::test(seeds = 2, statics = "shared")]
async fn statics_can_be_shared() {
    for (host, expected) in two_hosts().iter().zip(1..) {
        assert_eq!(host.spawn(async { count() }).await.unwrap(), expected);
    }
    assert_eq!(count(), 3);
}

#[sim::test(seeds = 1)]
#[ignore = "run by the tests below"]
async fn subject() {
    let [host, _] = two_hosts();
    match &*scenario() {
        "unseen" => {
            host.spawn(async { count() }).await.unwrap();
            assert_eq!(CALLS.load(SeqCst), 1);
        }
        "unrelated" => {
            host.spawn(async { CALLS.load(SeqCst) }).await.unwrap();
            assert_eq!(count(), 0);
        }
        "endless" => loop {
            host.spawn(async {}).await.unwrap();
            host.restart();
        },
        _ => {}
    }
}

#[test]
fn a_failure_names_the_static_that_the_test_cannot_see() {
    let note = "a host wrote to the static `hosts::statics::CALLS`; the test cannot see that";
    Rerun::new("statics::subject", "unseen").fails().has(note);
    Rerun::new("statics::subject", "unrelated").fails().lacks("a host wrote");
}

#[test]
fn too_many_boots_are_refused_with_advice() {
    Rerun::new("statics::subject", "endless").fails().has("4096 boots").has("statics = \"shared\"");
}
