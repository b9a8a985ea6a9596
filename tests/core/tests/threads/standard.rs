//! `std::thread` and `std::sync`.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Condvar, Mutex, OnceLock, RwLock, mpsc};
use std::thread;
use std::time::Instant;

use crate::MS;

both! {
    fn join_gives_the_result_or_the_panic() {
        assert_eq!(thread::spawn(|| 7).join().unwrap(), 7);
        let payload = thread::spawn(|| std::panic::resume_unwind(Box::new(8))).join().unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&8));
    }

    fn a_thread_has_its_own_name_and_id() {
        let builder = thread::Builder::new().name("a name of over 15 bytes".into());
        let child = builder.spawn(thread::current).unwrap().join().unwrap();
        assert_eq!(child.name(), Some("a name of over 15 bytes"));
        assert_ne!(child.id(), thread::current().id());
    }

    fn a_thread_gets_the_stack_that_it_asks_for() {
        let fill = || std::hint::black_box([1u8; 12 << 20]).len();
        let child = thread::Builder::new().stack_size(64 << 20).spawn(fill).unwrap();
        assert_eq!(child.join().unwrap(), 12 << 20);
    }

    fn scoped_threads_borrow() {
        let mut slots = [0; 4];
        thread::scope(|scope| {
            for (number, slot) in slots.iter_mut().enumerate() {
                scope.spawn(move || *slot = number);
            }
        });
        assert_eq!(slots, [0, 1, 2, 3]);
    }

    fn sleep_lasts_at_least_as_long_as_asked() {
        let start = Instant::now();
        thread::sleep(3 * MS);
        assert!(start.elapsed() >= 3 * MS);
    }

    fn unpark_ends_a_park_even_if_it_comes_first() {
        thread::current().unpark();
        thread::park();
        thread::park_timeout(MS);

        let (me, done) = (thread::current(), AtomicBool::new(false));
        thread::scope(|scope| {
            scope.spawn(|| {
                done.store(true, SeqCst);
                me.unpark();
            });
            while !done.load(SeqCst) {
                thread::park();
            }
        });
    }

    fn yielding_lets_a_sleeper_finish() {
        let sleeper = thread::spawn(|| thread::sleep(MS));
        while !sleeper.is_finished() {
            thread::yield_now();
        }
    }

    fn thread_locals_are_private_and_destroyed_before_join_returns() {
        struct Farewell(Arc<AtomicUsize>);
        impl Drop for Farewell {
            fn drop(&mut self) {
                thread::sleep(MS);
                self.0.store(thread::current().name().unwrap().len(), SeqCst);
            }
        }
        thread_local! {
            static NUMBER: Cell<u32> = const { Cell::new(0) };
            static FAREWELL: RefCell<Option<Farewell>> = const { RefCell::new(None) };
        }

        NUMBER.set(1);
        let said = Arc::new(AtomicUsize::new(0));
        let farewell = Farewell(said.clone());
        let child = thread::Builder::new().name("four".into()).spawn(|| {
            FAREWELL.set(Some(farewell));
            NUMBER.replace(2)
        });
        assert_eq!(child.unwrap().join().unwrap(), 0);
        assert_eq!((NUMBER.get(), said.load(SeqCst)), (1, 4));
    }

    fn a_mutex_excludes_across_a_sleep() {
        let count = Mutex::new(0);
        thread::scope(|scope| {
            for _ in 0..5 {
                scope.spawn(|| {
                    let mut count = count.lock().unwrap();
                    let seen = *count;
                    thread::sleep(MS);
                    *count = seen + 1;
                });
            }
        });
        assert_eq!(count.into_inner().unwrap(), 5);
    }

    fn readers_share_and_a_writer_waits_for_them() {
        let (lock, all_reading) = (RwLock::new(0), Barrier::new(3));
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let value = lock.read().unwrap();
                    all_reading.wait();
                    thread::sleep(MS);
                    assert_eq!(*value, 0);
                });
            }
            all_reading.wait();
            *lock.write().unwrap() = 1;
        });
    }

    fn a_condvar_wakes_all_or_times_out() {
        let (open, opened) = (Mutex::new(false), Condvar::new());
        let closed = opened.wait_timeout_while(open.lock().unwrap(), MS, |open| !*open);
        assert!(closed.unwrap().1.timed_out());
        thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| drop(opened.wait_while(open.lock().unwrap(), |open| !*open)));
            }
            thread::sleep(MS);
            *open.lock().unwrap() = true;
            opened.notify_all();
        });
    }

    fn channels_block_time_out_and_close() {
        let (sender, receiver) = mpsc::sync_channel(0);
        assert_eq!(receiver.recv_timeout(MS), Err(mpsc::RecvTimeoutError::Timeout));
        thread::spawn(move || (0..10).for_each(|number| sender.send(number).unwrap()));
        assert!(receiver.iter().eq(0..10));
    }

    fn a_barrier_has_one_leader() {
        let (barrier, leaders) = (Barrier::new(4), AtomicUsize::new(0));
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| leaders.fetch_add(barrier.wait().is_leader().into(), SeqCst));
            }
        });
        assert_eq!(leaders.into_inner(), 1);
    }

    fn a_slow_initialiser_runs_once() {
        let (cell, runs) = (OnceLock::new(), AtomicUsize::new(0));
        let initialise = || {
            thread::sleep(MS);
            runs.fetch_add(1, SeqCst)
        };
        thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| assert_eq!(*cell.get_or_init(initialise), 0));
            }
        });
        assert_eq!(runs.into_inner(), 1);
    }
}
