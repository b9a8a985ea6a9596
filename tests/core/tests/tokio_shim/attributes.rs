//! `#[tokio::test]` and `#[tokio::main]` keep tokio's rules.

use tokio as renamed;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::task::{self, LocalSet};

use crate::{Log, ms, swapped};

#[tokio::test]
async fn tasks_run_in_order_and_those_that_yield_come_back_latest_first() {
    let log = Log::default();
    let spawn = |first, second| {
        let log = log.clone();
        tokio::spawn(async move {
            log.push(first);
            task::yield_now().await;
            log.push(second);
        })
    };
    let tasks = [spawn("a1", "a2"), spawn("b1", "b2"), spawn("c1", "c2")];
    log.push("body");
    for task in tasks {
        task.await.unwrap();
    }
    assert_eq!(log.entries(), ["body", "a1", "b1", "c1", "c2", "b2", "a2"]);
}

#[tokio::test]
async fn local_tasks_run_in_order() {
    let (log, set) = (Log::default(), LocalSet::new());
    for name in ["a", "b", "c"] {
        let log = log.clone();
        set.spawn_local(async move { log.push(name) });
    }
    set.await;
    assert_eq!(log.entries(), ["a", "b", "c"]);
}

#[tokio::test]
async fn a_panic_that_nobody_collects_is_ignored() {
    let watch = tokio::spawn(async { panic!("on purpose") }).abort_handle();
    task::yield_now().await;
    assert!(watch.is_finished());
}

#[tokio::test]
async fn the_body_is_no_task_and_its_runtime_has_one_thread() {
    assert_eq!(task::try_id(), None);
    assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::CurrentThread);
    let task = tokio::spawn(async { task::id() });
    assert_eq!(task.id(), task.await.unwrap());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn options_reach_the_runtime() {
    assert_eq!(Handle::current().runtime_flavor(), RuntimeFlavor::MultiThread);
    assert_eq!(Handle::current().metrics().num_workers(), 3);
}

#[renamed::test(crate = "renamed")]
async fn the_crate_may_be_renamed_and_the_test_may_return_a_result() -> std::io::Result<()> {
    assert_eq!(renamed::spawn(async { 7 }).await?, 7);
    Ok(())
}

#[tokio::test]
#[should_panic(expected = "on purpose")]
async fn a_panic_may_be_expected() {
    panic!("on purpose");
}

#[tokio::test]
async fn under_the_swap_the_test_is_a_simulation() {
    assert_eq!(std::panic::catch_unwind(sim::seed).is_ok(), swapped());
}

#[test]
fn any_function_may_have_the_main_attribute() {
    #[tokio::main(flavor = "current_thread")]
    async fn double<T: Copy + std::ops::Add<Output = T>>(value: &T) -> T {
        tokio::time::sleep(ms(1)).await;
        *value + *value
    }
    assert_eq!(double(&21), 42);
}
