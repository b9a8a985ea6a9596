use std::collections::BTreeSet;
use std::future::{pending, poll_fn};
use std::task::Poll;

use crate::{Log, MS, OnDrop, exactly};

fn order_and_digest(seed: u64) -> (Vec<&'static str>, u64) {
    let log = Log::default();
    let digest = sim::Builder::new().seed(seed).run(|| async {
        let tasks = ["a", "b", "c"].map(|name| {
            let log = log.clone();
            sim::spawn(async move { log.push(name) })
        });
        for task in tasks {
            task.await.unwrap();
        }
        sim::digest()
    });
    (log.entries(), digest.unwrap())
}

#[test]
fn seeds_reach_every_order_of_ready_tasks() {
    let orders: BTreeSet<_> = (0..100).map(|seed| order_and_digest(seed).0).collect();
    assert_eq!(orders.len(), 6);
}

#[test]
fn runs_on_several_threads_at_once_agree() {
    let sweep = || (0..50).map(order_and_digest).collect::<Vec<_>>();
    let threads = [(); 3].map(|()| std::thread::spawn(sweep));
    let alone = sweep();
    for thread in threads {
        assert_eq!(thread.join().unwrap(), alone);
    }
}

#[test]
fn wake_wake_polls_once() {
    exactly(|| async {
        let (log, (sender, receiver)) = (Log::default(), std::sync::mpsc::channel());
        let polls = log.clone();
        sim::spawn(poll_fn(move |cx| {
            polls.push("poll");
            sender.send(cx.waker().clone()).unwrap();
            Poll::<()>::Pending
        }));
        sim::sleep(MS).await;
        let waker = receiver.recv().unwrap();
        waker.wake_by_ref();
        waker.wake();
        sim::sleep(MS).await;
        assert_eq!(log.entries(), ["poll", "poll"]);
    });
}

#[test]
fn spawn_abort_drops_without_polling() {
    let log = Log::default();
    exactly(|| async {
        let (guard, polls) = (log.on_drop("dropped"), log.clone());
        let task = sim::spawn(async move {
            let _guard = guard;
            polls.push("polled");
        });
        task.abort();
        assert!(task.await.unwrap_err().is_cancelled());
        assert_eq!(log.entries(), ["dropped"]);
    });
}

#[test]
#[should_panic(expected = "in a destructor")]
fn detach_finish_drops_the_output_and_a_panic_in_that_fails_the_run() {
    let log = Log::default();
    exactly(|| async {
        let output = (log.on_drop("output"), OnDrop(|| panic!("in a destructor")));
        drop(sim::spawn(async move { output }));
        sim::sleep(MS).await;
        assert_eq!(log.entries(), ["output"]);
    });
}

#[test]
fn the_end_of_the_run_drops_waiting_tasks() {
    let log = Log::default();
    exactly(|| async {
        let guard = log.on_drop("dropped");
        sim::host("db").start().spawn(async move {
            let _guard = guard;
            pending::<()>().await;
        });
        sim::sleep(MS).await;
        assert!(log.entries().is_empty());
    });
    assert_eq!(log.entries(), ["dropped"]);
}

#[test]
fn a_waker_outlives_its_run_harmlessly() {
    let stale = exactly(|| poll_fn(|cx| Poll::Ready(cx.waker().clone())));
    stale.wake_by_ref();
    let digest = |wake: bool| {
        exactly(|| async {
            sim::sleep(MS).await;
            if wake {
                stale.wake_by_ref();
            }
            sim::sleep(MS).await;
            sim::digest()
        })
    };
    assert_eq!(digest(true), digest(false));
}

#[sim::test(seeds = 8)]
async fn a_future_that_is_not_send_keeps_its_thread_locals_and_still_gets_any_free_core() {
    let host = sim::host("db").cores(2).start();
    let task = |millis| {
        host.spawn(async move {
            let thread = std::thread::current().id();
            for _ in 0..10 {
                sim::yield_now().await;
                sim::cpu::spend(millis * MS);
                assert_eq!(std::thread::current().id(), thread);
            }
        })
    };
    for task in [1, 2, 3, 1, 2, 3].map(task) {
        task.await.unwrap();
    }
    assert!(sim::cpu::profile().host("db").unwrap().utilisation > 0.65);
}
