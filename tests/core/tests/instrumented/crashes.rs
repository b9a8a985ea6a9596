//! A host that dies or is paused while its threads are interrupted.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crate::{ms, work};

#[derive(Default)]
struct Captured {
    of_std: Mutex<()>,
    of_parking_lot: parking_lot::Mutex<()>,
    of_tokio: tokio::sync::Mutex<()>,
    count: AtomicU64,
}

impl Captured {
    fn use_locks(&self, millis: u64) {
        let _outer = self.of_std.lock().unwrap();
        work(millis);
        let _inner = self.of_parking_lot.lock();
        work(millis);
        self.count.fetch_add(1, SeqCst);
    }
}

async fn keep_locking(millis: u64) -> (sim::Host, Arc<Captured>) {
    let captured = Arc::new(Captured::default());
    let theirs = captured.clone();
    let host = sim::host("a").cores(3).boot(move || {
        for _ in 0..2 {
            let (of_thread, of_task) = (theirs.clone(), theirs.clone());
            thread::spawn(move || {
                loop {
                    of_thread.use_locks(millis);
                    thread::yield_now();
                }
            });
            tokio::spawn(async move {
                loop {
                    let _guard = of_task.of_tokio.lock().await;
                    of_task.use_locks(millis);
                    tokio::task::yield_now().await;
                }
            });
        }
        std::future::pending::<()>()
    });
    sim::sleep(
        Duration::from_micros(100 + sim::seed() * 37 % 500) + ms(millis * (sim::seed() % 7)),
    )
    .await;
    (host, captured)
}

async fn a_crash_frees_the_locks(millis: u64) {
    let (host, captured) = keep_locking(millis).await;
    host.crash();
    assert!(captured.of_std.try_lock().is_ok());
    assert!(captured.of_parking_lot.try_lock().is_some());
    assert!(captured.of_tokio.try_lock().is_ok());
}

#[sim::test(seeds = 100)]
async fn no_lock_stays_held_after_a_switch() {
    a_crash_frees_the_locks(0).await;
}

#[sim::test(seeds = 14)]
async fn no_lock_stays_held_after_long_work() {
    a_crash_frees_the_locks(2).await;
}

#[sim::test(seeds = 4)]
async fn a_thread_does_not_write_what_it_had_no_time_for() {
    let count = Arc::new(AtomicU64::new(0));
    let theirs = count.clone();
    let host = sim::host("a").main(move || {
        work(50);
        theirs.store(1, SeqCst);
    });
    sim::sleep(ms(5)).await;
    host.crash();
    assert_eq!(count.load(SeqCst), 0);
}

#[sim::test(seeds = 2)]
async fn a_task_that_spins_dies() {
    let host = sim::host("a").boot(|| async {
        let never = AtomicU64::new(0);
        while never.load(SeqCst) == 0 {}
    });
    sim::sleep(ms(5)).await;
    host.crash();
    assert!(!host.is_up());
}

#[sim::test(seeds = 50)]
async fn a_pause_leaves_no_thread_in_the_middle_of_its_locks() {
    let (host, captured) = keep_locking(sim::seed() % 5 / 4 * 2).await;
    for _ in 0..10 {
        host.pause();
        assert!(captured.of_std.try_lock().is_ok());
        host.resume();
        sim::sleep(Duration::from_micros(70)).await;
    }
}

#[sim::test(seeds = 2)]
async fn a_thread_does_not_die_with_a_lock_of_tokios() {
    let captured = Arc::new(Captured::default());
    let theirs = captured.clone();
    let host = sim::host("a").main(move || {
        let _guard = theirs.of_tokio.blocking_lock();
        work(50);
    });
    sim::sleep(ms(5)).await;
    host.crash();
    assert!(captured.of_tokio.try_lock().is_ok());
}

#[sim::test(seeds = 4)]
async fn an_event_loop_that_was_interrupted_stops_at_a_crash() {
    let host = sim::host("a").cores(2).boot(|| {
        thread::spawn(|| {
            work(20);
            COUNT.fetch_add(1, SeqCst);
            loop {
                // SAFETY: there is room for one event.
                unsafe { libc::epoll_wait(-1, &mut std::mem::zeroed(), 1, -1) };
            }
        });
        std::future::pending::<()>()
    });
    static COUNT: AtomicU64 = AtomicU64::new(0);
    sim::sleep(ms(1)).await;
    host.crash();
    assert!(!host.is_up());
}
