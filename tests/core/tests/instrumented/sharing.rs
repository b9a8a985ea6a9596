//! Cores and memory are shared as real ones are.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;

use tokio::sync::oneshot;

use crate::{ms, timed, work};

async fn a_write_waits_for_its_work() {
    let flags: [_; 3] = std::array::from_fn(|_| Arc::new(AtomicBool::new(false)));
    let [of_task, of_thread, of_local] = flags.clone().map(|flag| {
        move || {
            work(100);
            flag.store(true, Relaxed);
        }
    });
    let (task, local) =
        (tokio::spawn(async move { of_task() }), sim::spawn(async move { of_local() }));
    thread::spawn(of_thread);
    let (sender, mut receiver) = oneshot::channel();
    let sending = tokio::task::spawn_blocking(|| {
        work(100);
        sender.send(())
    });

    sim::sleep(ms(5)).await;
    assert!(flags.iter().all(|flag| !flag.load(Relaxed)));
    assert!(receiver.try_recv().is_err());
    _ = tokio::join!(task, local, sending);
    assert!(flags[0].load(Relaxed) && flags[2].load(Relaxed) && receiver.try_recv().is_ok());
}

#[sim::test(seeds = 4, cores = 8)]
async fn a_write_is_not_seen_before_its_counted_work() {
    a_write_waits_for_its_work().await;
}

#[sim::test(seeds = 2, cores = 8, cpu = "measured")]
async fn a_write_is_not_seen_before_its_measured_work() {
    a_write_waits_for_its_work().await;
}

fn spin_until_another_thread_wakes(nap_millis: u64) {
    let is_set = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(ms(nap_millis));
            is_set.store(true, Release);
        });
        while !is_set.load(Acquire) {
            std::hint::spin_loop();
        }
    });
}

#[sim::test(seeds = 8)]
async fn a_counted_spin_ends_on_one_core() {
    assert!((ms(5)..ms(25)).contains(&timed(|| spin_until_another_thread_wakes(5))));
}

#[sim::test(seeds = 2, cpu = "seeded")]
async fn a_seeded_spin_ends() {
    assert!((ms(5)..ms(10)).contains(&timed(|| spin_until_another_thread_wakes(5))));
}

#[sim::test(seeds = 2, cpu = "measured")]
async fn a_measured_spin_ends() {
    spin_until_another_thread_wakes(5);
}

#[sim::test(seeds = 1, cpu = "free")]
async fn a_free_spin_ends_if_no_time_has_to_pass() {
    assert!(timed(|| spin_until_another_thread_wakes(0)).is_zero());
}

#[sim::test(seeds = 4)]
async fn a_spin_on_a_future_that_is_not_send_ends() {
    let is_set = Arc::new(AtomicBool::new(false));
    let theirs = is_set.clone();
    sim::host("other").start().spawn(async move {
        sim::sleep(ms(5)).await;
        theirs.store(true, Release);
    });
    while !is_set.load(Acquire) {}
}

#[sim::test(seeds = 1)]
async fn a_spin_on_a_task_ends_on_one_core() {
    let is_set = Arc::new(AtomicBool::new(false));
    let theirs = is_set.clone();
    tokio::spawn(async move { theirs.store(true, Release) });
    while !is_set.load(Acquire) {}
}

#[sim::test(seeds = 4)]
async fn threads_on_one_core_share_it() {
    let alone = timed(|| work(60));
    let (start, beats) = (sim::elapsed(), AtomicU64::new(0));
    let hog = || (work(60), sim::elapsed() - start, beats.load(Relaxed));
    thread::scope(|scope| {
        let hogs = [scope.spawn(hog), scope.spawn(hog)];
        for _ in 0..3 {
            thread::sleep(ms(1));
            beats.fetch_add(1, Relaxed);
        }
        for ((), took, beats) in hogs.map(|hog| hog.join().unwrap()) {
            assert!((1.6..2.2).contains(&took.div_duration_f64(alone)), "{took:?}, {alone:?}");
            assert_eq!(beats, 3);
        }
    });
    let busy = sim::Host::current().cpu_time();
    assert!((2.9..3.2).contains(&busy.div_duration_f64(alone)), "{busy:?}, {alone:?}");
}

#[sim::test(seeds = 4)]
async fn a_pause_and_a_change_of_speed_reach_work_that_waits_for_its_slice() {
    let alone = timed(|| work(40));
    let (host, start) = (sim::host("a").start(), sim::elapsed());
    let both = host.spawn(async {
        let hogs = [(); 2].map(|()| tokio::task::spawn_blocking(|| work(40)));
        for hog in hogs {
            hog.await.unwrap();
        }
    });
    sim::sleep(alone).await;
    host.pause();
    host.set_speed(0.5);
    sim::sleep(alone).await;
    host.resume();
    both.await.unwrap();
    let took = sim::elapsed() - start;
    assert!((3.8..4.3).contains(&took.div_duration_f64(alone)), "{took:?}, {alone:?}");
}

#[sim::test(seeds = 4)]
async fn work_in_block_in_place_shares_its_core() {
    let hog = tokio::spawn(async { tokio::task::block_in_place(|| work(100)) });
    let beat = tokio::spawn(async {
        tokio::time::sleep(ms(5)).await;
        sim::elapsed()
    });
    assert!(beat.await.unwrap() < ms(25));
    hog.await.unwrap();
}
