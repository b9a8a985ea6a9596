//! What a host's closure or future has captured is shared, although its statics are not.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::{SECOND, two_hosts};

/// Enough threads that `parking_lot` grows its table of waiters meanwhile.
#[sim::test(seeds = 4)]
async fn captured_locks_exclude_and_wake_across_hosts() {
    let locks = Arc::new((Mutex::new(0), parking_lot::Mutex::new(0), tokio::sync::Mutex::new(0)));
    let slowly = |count: &mut u32| {
        let before = *count;
        thread::sleep(SECOND);
        *count = before + 1;
    };
    let jobs = (0..12).map(|number| {
        let locks = locks.clone();
        sim::host(&format!("h{number}")).start().spawn(async move {
            slowly(&mut locks.1.lock());
            slowly(&mut locks.0.lock().unwrap());
            slowly(&mut *locks.2.lock().await);
        })
    });
    for job in jobs.collect::<Vec<_>>() {
        job.await.unwrap();
    }
    let counts = (*locks.0.lock().unwrap(), *locks.1.lock());
    assert_eq!((counts, *locks.2.lock().await), ((12, 12), 12));
}

#[sim::test(seeds = 4)]
async fn captured_channels_carry_across_hosts() {
    let [a, b] = two_hosts();
    let (first, from_first) = std::sync::mpsc::sync_channel(0);
    let (second, from_second) = crossbeam_channel::bounded(0);
    let (third, mut from_third) = tokio::sync::mpsc::channel(1);
    a.spawn(async move { from_first.iter().try_for_each(|n: u32| second.send(n)) });
    b.spawn(async move {
        let local = tokio::task::LocalSet::new();
        let relay = async move {
            for n in from_second {
                third.send(n).await.unwrap();
            }
        };
        local.run_until(async { tokio::task::spawn_local(relay).await }).await
    });
    thread::spawn(move || (0..10).try_for_each(|n| first.send(n)));
    for n in 0..10 {
        assert_eq!(from_third.recv().await, Some(n));
    }
}

#[sim::test(seeds = 2)]
async fn what_one_host_reads_is_not_freed_by_anothers_epoch() {
    let [a, b] = two_hosts();
    let freed = Arc::new(AtomicU32::new(0));
    let collect = || (0..1000).for_each(|_| crossbeam_epoch::pin().flush());
    let reader = a.spawn(async {
        let _reading = crossbeam_epoch::pin();
        thread::sleep(SECOND * 2);
    });
    sim::sleep(SECOND).await;
    let theirs = freed.clone();
    let retire = async move {
        crossbeam_epoch::pin().defer(move || theirs.fetch_add(1, SeqCst));
        collect();
    };
    b.spawn(retire).await.unwrap();
    assert_eq!(freed.load(SeqCst), 0);
    reader.await.unwrap();
    b.spawn(async move { collect() }).await.unwrap();
    assert_eq!(freed.load(SeqCst), 1);
}

#[sim::test(seeds = 2)]
async fn a_captured_map_finds_its_keys_on_every_host() {
    let map: Rc<hashbrown::HashSet<u32>> = Rc::new((0..100).collect());
    for host in two_hosts() {
        let map = map.clone();
        assert!(host.spawn(async move { (0..100).all(|key| map.contains(&key)) }).await.unwrap());
    }
}

#[sim::test(seeds = 2)]
async fn no_two_threads_have_the_same_id() {
    let mut ids = std::collections::HashSet::from([thread::current().id()]);
    for host in two_hosts() {
        for _ in 0..3 {
            let id = host.spawn(async { thread::spawn(|| thread::current().id()).join().unwrap() });
            assert!(ids.insert(id.await.unwrap()));
        }
    }
}

/// A function pointer behind another pointer stays the test's.
#[sim::test(seeds = 2)]
async fn a_host_catches_a_panic_that_the_tests_code_raised() {
    struct Witness(Rc<Cell<bool>>);
    impl Drop for Witness {
        fn drop(&mut self) {
            self.0.set(thread::panicking());
        }
    }
    let fail: Box<fn()> = Box::new(|| panic!("on purpose"));
    let [host, _] = two_hosts();
    let caught = host.spawn(async move {
        let seen = Rc::new(Cell::new(false));
        for _ in 0..2 {
            let witness = Witness(seen.clone());
            catch_unwind(AssertUnwindSafe(|| (witness, fail()))).map(drop).unwrap_err();
        }
        (seen.get(), thread::panicking())
    });
    assert_eq!(caught.await.unwrap(), (true, false));
}
