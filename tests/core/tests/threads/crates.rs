//! The ecosystem's locks, channels and thread pools.

use std::thread;

use crossbeam_channel::{RecvTimeoutError, after, bounded, select};
use parking_lot::{Condvar, Mutex, RwLock};
use rayon::prelude::*;

use crate::MS;

both! {
    fn parking_lot_mutexes_wake_every_waiter() {
        let counts = [Mutex::new(0), Mutex::new(0)];
        thread::scope(|scope| {
            for count in counts.iter().cycle().take(6) {
                scope.spawn(move || {
                    let mut count = count.lock();
                    thread::sleep(MS);
                    *count += 1;
                });
            }
        });
        assert_eq!(counts.map(Mutex::into_inner), [3, 3]);
    }

    fn parking_lot_waits_time_out() {
        let lock = RwLock::new(());
        let _reading = lock.read();
        thread::scope(|scope| drop(scope.spawn(|| assert!(lock.try_write_for(MS).is_none()))));
        assert!(Condvar::new().wait_for(&mut Mutex::new(()).lock(), MS).timed_out());
    }

    fn a_parking_lot_condvar_wakes_all() {
        let (open, opened) = (Mutex::new(false), Condvar::new());
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| opened.wait_while(&mut open.lock(), |open| !*open));
            }
            thread::sleep(MS);
            *open.lock() = true;
            opened.notify_all();
        });
    }

    fn crossbeam_channels_select_and_time_out() {
        let (sender, receiver) = bounded(0);
        assert_eq!(receiver.recv_timeout(MS), Err(RecvTimeoutError::Timeout));
        select! {
            recv(receiver) -> _ => panic!("nothing was sent"),
            recv(after(MS)) -> _ => {}
        }
        thread::spawn(move || (0..10).for_each(|number| sender.send(number).unwrap()));
        assert!(receiver.iter().eq(0..10));
    }

    fn rayon_sums_in_parallel() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        assert_eq!(pool.install(|| (1..=1000u64).into_par_iter().sum::<u64>()), 500_500);
    }
}

#[sim::test(seeds = 4)]
async fn a_shared_global_pool_outlives_the_host_that_made_it() {
    let first = sim::host("first").start();
    let make = || rayon::ThreadPoolBuilder::new().build_global().unwrap();
    first.spawn(async move { sim::shared(make) }).await.unwrap();
    first.crash();
    assert_eq!((1..=100u64).into_par_iter().sum::<u64>(), 5050);
}
