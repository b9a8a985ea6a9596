//! What a blocked worker holds up, and how a hang reads. Plain cargo runs these on tokio's own workers.

use std::collections::HashSet;
use std::future::pending;
use std::hint::black_box;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use sim::{Builder, Cause};
use sim_tests::rerun::{Rerun, scenario};
use tokio::sync::{Mutex, oneshot};
use tokio::task::{block_in_place, spawn_blocking};
use tokio::time::{sleep, timeout};

use crate::{ms, swapped};

/// Spawns a child, and blocks for up to a second until that has run.
fn child_runs() -> bool {
    let (sender, receiver) = mpsc::channel();
    tokio::spawn(async move { sender.send(()) });
    receiver.recv_timeout(ms(1000)).is_ok()
}

#[sim::test(seeds = 8)]
async fn main_may_block_on_a_task_even_with_one_core() {
    assert!(child_runs());
}

#[sim::test(seeds = 8, cores = 4)]
async fn nobody_steals_the_task_in_a_lifo_slot() {
    assert!(!tokio::spawn(async { child_runs() }).await.unwrap());
    assert!(tokio::spawn(async { block_in_place(child_runs) }).await.unwrap());
    let displaced = tokio::spawn(async {
        let (sender, receiver) = mpsc::channel();
        tokio::spawn(async move { sender.send(()) });
        tokio::spawn(async {});
        receiver.recv_timeout(ms(1000)).is_ok()
    });
    assert!(displaced.await.unwrap());
}

#[sim::test(seeds = 4)]
async fn a_built_runtime_has_lifo_slots_too() {
    let build = || tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    let ran = thread::spawn(move || {
        build().block_on(async { tokio::spawn(async { child_runs() }).await })
    });
    assert!(!ran.join().unwrap().unwrap());
}

/// Whether a task that blocks for a second, after a timer or from its start, delays another timer.
async fn timers_are_held_up(after_a_timer: bool) -> bool {
    tokio::spawn(async move {
        if after_a_timer {
            sleep(ms(10)).await;
        }
        thread::sleep(ms(1000));
    });
    sleep(ms(100)).await;
    sim::elapsed() > ms(1000)
}

#[sim::test(seeds = 4)]
async fn the_only_worker_holds_up_the_timers_while_it_is_blocked() {
    assert!(timers_are_held_up(false).await);
}

#[test]
fn one_of_several_does_so_on_some_seeds_if_a_timer_woke_it() {
    let held_up = |after_a_timer| {
        let body = || async {
            sim::host("db").cores(2).start().spawn(timers_are_held_up(after_a_timer)).await
        };
        (0..8).filter(|&seed| Builder::new().seed(seed).run(body).unwrap().unwrap()).count()
    };
    assert!(held_up(true) > 0);
    assert_eq!(held_up(false), 0);
}

#[sim::test(seeds = 4)]
async fn an_idle_blocking_thread_is_reused_for_ten_seconds() {
    let mut threads = HashSet::new();
    for pause in [1, 1, 9, 11, 0] {
        threads.insert(spawn_blocking(|| thread::current().id()).await.unwrap());
        sleep(Duration::from_secs(pause)).await;
    }
    assert_eq!(threads.len(), 2);
}

fn use_stack(kib: usize) -> u8 {
    let top = black_box(&raw const kib).addr();
    fn descend(floor: usize) -> u8 {
        let frame = [0u8; 512];
        if black_box(&frame).as_ptr().addr() < floor {
            0
        } else {
            descend(floor) | black_box(&frame)[0]
        }
    }
    descend(top - (kib << 10))
}

#[sim::test(seeds = 1)]
#[ignore = "run by the test below"]
async fn recurses() {
    let scenario = scenario();
    let (place, kib) = scenario.split_once(' ').unwrap_or(("main", "0"));
    let kib = kib.parse().unwrap();
    let small = thread::Builder::new().stack_size(64 << 10);
    match place {
        "worker" => tokio::spawn(async move { use_stack(kib) }).await.unwrap(),
        "thread" => small.spawn(move || use_stack(kib)).unwrap().join().unwrap(),
        _ => use_stack(kib),
    };
}

#[test]
fn a_stack_overflows_at_about_its_real_size() {
    // On aarch64 glibc makes no stack smaller than 128 KiB.
    let beyond_small = if cfg!(target_arch = "aarch64") { 384 } else { 256 };
    for (place, fits, overflows) in
        [("worker", 1900, 2400), ("thread", 56, beyond_small), ("main", 7900, 8500)]
    {
        Rerun::new("workers::recurses", &format!("{place} {fits}")).passes();
        Rerun::new("workers::recurses", &format!("{place} {overflows}"))
            .fails()
            .has("stack overflowed");
    }
}

#[test]
fn a_deadlock_names_the_line_at_which_each_task_waits() {
    const LINE: u32 = line!();
    async fn lock_both(first: Arc<Mutex<()>>, second: Arc<Mutex<()>>) {
        let _first = first.lock().await;
        sleep(ms(1)).await;
        let _second = second.lock().await;
    }
    let failure = Builder::new().run(|| async {
        thread::spawn(thread::park);
        let (a, b) = (Arc::default(), Arc::default());
        let other = lock_both(Arc::clone(&b), Arc::clone(&a));
        drop(if swapped() { Ok(tokio::spawn(other)) } else { Err(sim::spawn(other)) });
        lock_both(a, b).await;
    });
    let report = failure.unwrap_err().to_string();
    let has = |what: &str, line: u32| {
        let at = format!("workers.rs:{}:", LINE + line);
        report
            .lines()
            .filter(|text| text.split_once(what).is_some_and(|(_, rest)| rest.contains(&at)))
            .count()
    };
    assert_eq!(has("waits in `tokio::sync::mutex` at ", 4), 2, "{report}");
    assert_eq!(has("spawned at ", 7), 1, "{report}");
}

#[test]
fn a_cancelled_timer_does_not_turn_a_deadlock_into_the_time_limit() {
    let hours = Duration::from_secs(10 * 3600);
    let cancelled = Builder::new().run(|| async {
        let (sender, receiver) = oneshot::channel();
        sim::schedule(ms(10), move || _ = sender.send(()));
        timeout(hours, receiver).await.unwrap().unwrap();
        pending::<()>().await
    });
    assert!(matches!(cancelled.unwrap_err().cause, Cause::Deadlock(_)));
    let live = Builder::new().run(|| async { sleep(hours).await });
    assert!(matches!(live.unwrap_err().cause, Cause::TimeLimit { .. }));
}

#[sim::test(seeds = 4, cpu = "seeded")]
async fn a_shutdown_cancels_the_job_for_which_an_idle_thread_has_just_been_woken() {
    let lose_a_job = || {
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(runtime.spawn_blocking(|| ())).unwrap();
        thread::sleep(ms(1));
        runtime.spawn_blocking(|| ())
    };
    let jobs = [(); 4].map(|()| thread::spawn(lose_a_job).join().unwrap());
    let ends = futures::future::join_all(jobs).await;
    assert!(ends.iter().any(|end| end.as_ref().is_err_and(|error| error.is_cancelled())));
}
