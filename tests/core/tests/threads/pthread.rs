//! The POSIX functions that linked C code calls.
#![allow(clippy::undocumented_unsafe_blocks, reason = "each test is C, with valid arguments")]

use std::cell::{Cell, UnsafeCell};
use std::mem::zeroed;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Instant;

use libc::*;

use crate::{MS, errno};

/// A C object that threads share.
#[repr(transparent)]
struct C<T>(UnsafeCell<T>);

unsafe impl<T> Sync for C<T> {}

impl<T> C<T> {
    fn new() -> Self {
        unsafe { zeroed() }
    }

    fn get(&self) -> *mut T {
        self.0.get()
    }
}

fn mutex(kind: c_int) -> C<pthread_mutex_t> {
    let (mutex, attributes) = (C::new(), C::new());
    unsafe {
        pthread_mutexattr_init(attributes.get());
        pthread_mutexattr_settype(attributes.get(), kind);
        pthread_mutex_init(mutex.get(), attributes.get());
    }
    mutex
}

fn in_2ms(clock: clockid_t) -> timespec {
    let now = C::<timespec>::new();
    unsafe { clock_gettime(clock, now.get()) };
    let now = now.0.into_inner();
    let nanos = now.tv_nsec + 2_000_000;
    timespec { tv_sec: now.tv_sec + nanos / 1_000_000_000, tv_nsec: nanos % 1_000_000_000 }
}

fn elsewhere<T: Send>(call: impl FnOnce() -> T + Send) -> T {
    scope(|scope| scope.spawn(call).join().unwrap())
}

fn on_threads(count: usize, call: impl Fn() + Sync) {
    scope(|scope| (0..count).for_each(|_| drop(scope.spawn(&call))));
}

both! {
    fn a_join_waits_for_a_keys_destructor() {
        unsafe extern "C" fn slow(done: *mut c_void) {
            sleep(MS);
            unsafe { &*done.cast::<AtomicBool>() }.store(true, SeqCst);
        }
        let (mut key, done) = (0, AtomicBool::new(false));
        unsafe { pthread_key_create(&mut key, Some(slow)) };
        let set = || unsafe { pthread_setspecific(key, (&raw const done).cast()) };
        scope(|scope| scope.spawn(set).join().unwrap());
        assert!(done.load(SeqCst));
    }

    fn a_thread_knows_its_id_name_and_stack() {
        extern "C" fn describe(_: *mut c_void) -> *mut c_void {
            let (mut name, attributes) = ([0; 16], C::new());
            let (mut stack, mut size) = (null_mut(), 0);
            unsafe {
                let too_long = c"far too long a name";
                assert_eq!(pthread_setname_np(pthread_self(), too_long.as_ptr()), ERANGE);
                assert_eq!(pthread_setname_np(pthread_self(), c"worker".as_ptr()), 0);
                assert_eq!(pthread_getname_np(pthread_self(), name.as_mut_ptr(), 16), 0);
                assert_eq!(std::ffi::CStr::from_ptr(name.as_ptr()), c"worker");
                assert_eq!(pthread_getattr_np(pthread_self(), attributes.get()), 0);
                pthread_attr_getstack(attributes.get(), &mut stack, &mut size);
                pthread_attr_destroy(attributes.get());
                assert!((stack.addr()..stack.addr() + size).contains(&name.as_ptr().addr()));
                assert_eq!(pthread_join(pthread_self(), null_mut()), EDEADLK);
                pthread_self() as *mut c_void
            }
        }
        let (mut id, mut result) = (0, null_mut());
        unsafe {
            assert_eq!(pthread_create(&mut id, null(), describe, null_mut()), 0);
            assert_eq!(pthread_join(id, &mut result), 0);
        }
        assert_eq!(result as pthread_t, id);
    }

    fn a_join_can_be_tried_and_timed() {
        extern "C" fn wait(gate: *mut c_void) -> *mut c_void {
            unsafe { sem_wait(gate.cast()) };
            null_mut()
        }
        let (gate, mut id) = (C::<sem_t>::new(), 0);
        unsafe {
            sem_init(gate.get(), 0, 0);
            pthread_create(&mut id, null(), wait, gate.get().cast());
            assert_eq!(pthread_tryjoin_np(id, null_mut()), EBUSY);
            assert_eq!(pthread_timedjoin_np(id, null_mut(), &in_2ms(CLOCK_REALTIME)), ETIMEDOUT);
            sem_post(gate.get());
            assert_eq!(pthread_join(id, null_mut()), 0);
        }
    }

    fn a_key_is_private_and_its_destructor_gets_the_value() {
        unsafe extern "C" fn count(counter: *mut c_void) {
            unsafe { &*counter.cast::<AtomicUsize>() }.fetch_add(1, SeqCst);
        }
        let (mut key, destroyed) = (0, AtomicUsize::new(0));
        unsafe {
            pthread_key_create(&mut key, Some(count));
            elsewhere(|| pthread_setspecific(key, (&raw const destroyed).cast()));
            assert!(pthread_getspecific(key).is_null());
            pthread_key_delete(key);
        }
        assert_eq!(destroyed.into_inner(), 1);
    }

    fn every_kind_of_mutex_excludes() {
        for kind in [PTHREAD_MUTEX_NORMAL, PTHREAD_MUTEX_RECURSIVE, PTHREAD_MUTEX_ERRORCHECK] {
            let (mutex, held) = (mutex(kind), AtomicBool::new(false));
            on_threads(3, || unsafe {
                assert_eq!(pthread_mutex_lock(mutex.get()), 0);
                assert!(!held.swap(true, SeqCst));
                sleep(MS);
                held.store(false, SeqCst);
                assert_eq!(pthread_mutex_unlock(mutex.get()), 0);
            });
            assert_eq!(unsafe { pthread_mutex_destroy(mutex.get()) }, 0);
        }
    }

    fn a_recursive_mutex_counts_for_its_owner_alone() {
        let mutex = mutex(PTHREAD_MUTEX_RECURSIVE);
        unsafe {
            assert_eq!(pthread_mutex_lock(mutex.get()), 0);
            assert_eq!(pthread_mutex_trylock(mutex.get()), 0);
            assert_eq!(pthread_mutex_unlock(mutex.get()), 0);
            assert_eq!(elsewhere(|| pthread_mutex_trylock(mutex.get())), EBUSY);
            let timed = || pthread_mutex_timedlock(mutex.get(), &in_2ms(CLOCK_REALTIME));
            assert_eq!(elsewhere(timed), ETIMEDOUT);
            assert_eq!(pthread_mutex_unlock(mutex.get()), 0);
            assert_eq!(pthread_mutex_unlock(mutex.get()), EPERM);
        }
    }

    fn a_checking_mutex_reports_misuse() {
        let mutex = mutex(PTHREAD_MUTEX_ERRORCHECK);
        unsafe {
            assert_eq!(pthread_mutex_lock(mutex.get()), 0);
            assert_eq!(pthread_mutex_lock(mutex.get()), EDEADLK);
            assert_eq!(elsewhere(|| pthread_mutex_unlock(mutex.get())), EPERM);
            assert_eq!(pthread_mutex_destroy(mutex.get()), EBUSY);
            assert_eq!(pthread_mutex_unlock(mutex.get()), 0);
        }
    }

    fn a_condition_times_out_by_its_own_clock() {
        for clock in [CLOCK_REALTIME, CLOCK_MONOTONIC] {
            let mutex = mutex(PTHREAD_MUTEX_ERRORCHECK);
            let (condition, attributes) = (C::new(), C::new());
            let start = Instant::now();
            unsafe {
                pthread_condattr_init(attributes.get());
                pthread_condattr_setclock(attributes.get(), clock);
                pthread_cond_init(condition.get(), attributes.get());
                pthread_mutex_lock(mutex.get());
                let waited = pthread_cond_timedwait(condition.get(), mutex.get(), &in_2ms(clock));
                assert_eq!(waited, ETIMEDOUT);
                assert_eq!(pthread_mutex_unlock(mutex.get()), 0);
            }
            assert!(start.elapsed() >= MS);
        }
    }

    fn a_condition_passes_turns() {
        let (mutex, condition) = (mutex(PTHREAD_MUTEX_NORMAL), C::new());
        let (tickets, turn) = (AtomicUsize::new(0), AtomicUsize::new(3));
        on_threads(4, || unsafe {
            let ticket = tickets.fetch_add(1, SeqCst);
            pthread_mutex_lock(mutex.get());
            while turn.load(SeqCst) != ticket {
                assert_eq!(pthread_cond_wait(condition.get(), mutex.get()), 0);
            }
            turn.fetch_sub(1, SeqCst);
            pthread_cond_broadcast(condition.get());
            pthread_mutex_unlock(mutex.get());
        });
        assert_eq!(turn.into_inner(), usize::MAX);
    }

    fn an_rwlock_admits_readers_together_and_a_writer_alone() {
        let (lock, written) = (C::new(), AtomicBool::new(false));
        scope(|scope| unsafe {
            pthread_rwlock_rdlock(lock.get());
            let read = || (pthread_rwlock_rdlock(lock.get()), pthread_rwlock_unlock(lock.get()));
            assert_eq!(elsewhere(read), (0, 0));
            scope.spawn(|| {
                assert_eq!(pthread_rwlock_wrlock(lock.get()), 0);
                written.store(true, SeqCst);
                assert_eq!(elsewhere(|| pthread_rwlock_tryrdlock(lock.get())), EBUSY);
                pthread_rwlock_unlock(lock.get());
            });
            sleep(MS);
            assert!(!written.load(SeqCst));
            pthread_rwlock_unlock(lock.get());
        });
        assert!(written.into_inner());
    }

    fn a_spin_lock_excludes() {
        let (lock, held) = (C::new(), AtomicBool::new(false));
        unsafe { pthread_spin_init(lock.get(), 0) };
        on_threads(2, || unsafe {
            pthread_spin_lock(lock.get());
            assert!(!held.swap(true, SeqCst));
            sleep(MS);
            held.store(false, SeqCst);
            pthread_spin_unlock(lock.get());
        });
    }

    fn once_makes_the_others_wait() {
        thread_local!(static RAN_HERE: Cell<bool> = const { Cell::new(false) });
        extern "C" fn initialise() {
            sleep(2 * MS);
            RAN_HERE.set(true);
        }
        let (once, runs, start) = (C::new(), AtomicUsize::new(0), Instant::now());
        on_threads(3, || {
            assert_eq!(unsafe { pthread_once(once.get(), initialise) }, 0);
            assert!(start.elapsed() >= 2 * MS);
            runs.fetch_add(RAN_HERE.get().into(), SeqCst);
        });
        assert_eq!(runs.into_inner(), 1);
    }

    fn a_barrier_is_reused() {
        let (barrier, serial) = (C::new(), AtomicUsize::new(0));
        unsafe { pthread_barrier_init(barrier.get(), null(), 3) };
        on_threads(3, || {
            for _ in 0..4 {
                let code = unsafe { pthread_barrier_wait(barrier.get()) };
                serial.fetch_add((code == PTHREAD_BARRIER_SERIAL_THREAD).into(), SeqCst);
            }
        });
        assert_eq!(serial.into_inner(), 4);
        assert_eq!(unsafe { pthread_barrier_destroy(barrier.get()) }, 0);
    }

    fn a_semaphore_counts_and_times_out() {
        let semaphore = C::new();
        unsafe {
            sem_init(semaphore.get(), 0, 1);
            assert_eq!(sem_wait(semaphore.get()), 0);
            assert_eq!((sem_trywait(semaphore.get()), errno()), (-1, EAGAIN));
            let timed = sem_timedwait(semaphore.get(), &in_2ms(CLOCK_REALTIME));
            assert_eq!((timed, errno()), (-1, ETIMEDOUT));
        }
    }

    fn a_futex_checks_its_word_and_times_out() {
        let (word, short) = (1u32, timespec { tv_sec: 0, tv_nsec: 1000 });
        let futex = |operation: c_int, value: u32| unsafe {
            syscall(SYS_futex, &word, operation | FUTEX_PRIVATE_FLAG, value, &short)
        };
        assert_eq!((futex(FUTEX_WAIT, 0), errno()), (-1, EAGAIN));
        assert_eq!((futex(FUTEX_WAIT, 1), errno()), (-1, ETIMEDOUT));
        assert_eq!(futex(FUTEX_WAKE, 1), 0);
    }
}

#[sim::test(seeds = 2, statics = "shared")]
async fn a_mutex_held_in_a_crash_passes_to_a_waiter() {
    static MUTEX: C<pthread_mutex_t> = C(UnsafeCell::new(PTHREAD_MUTEX_INITIALIZER));
    let holder = sim::host("holder").boot(|| async {
        unsafe { pthread_mutex_lock(MUTEX.get()) };
        sleep(1000 * MS);
    });
    sim::schedule(10 * MS, move || holder.crash());
    sim::sleep(MS).await;
    assert_eq!(unsafe { pthread_mutex_lock(MUTEX.get()) }, 0);
    assert!((10 * MS..11 * MS).contains(&sim::elapsed()));
}

#[sim::test(seeds = 1)]
async fn pthread_exit_ends_the_thread_with_a_result() {
    extern "C" fn leave(result: *mut c_void) -> *mut c_void {
        unsafe { pthread_exit(result) }
    }
    let (mut id, mut result) = (0, null_mut());
    unsafe {
        pthread_create(&mut id, null(), leave, 42 as *mut c_void);
        assert_eq!(pthread_join(id, &mut result), 0);
    }
    assert_eq!(result.addr(), 42);
}

#[sim::test(seeds = 8, time_limit = "2h")]
async fn c11_threads_wait_for_each_other() {
    const TIMED_OUT: c_int = 4;
    #[repr(C)]
    struct Pair(C<pthread_mutex_t>, C<pthread_cond_t>);
    unsafe extern "C" {
        fn thrd_create(
            out: *mut pthread_t,
            start: extern "C" fn(&Pair) -> c_int,
            it: &Pair,
        ) -> c_int;
        fn thrd_join(id: pthread_t, out: *mut c_int) -> c_int;
        fn thrd_sleep(length: *const timespec, left: *mut timespec) -> c_int;
        fn mtx_lock(mutex: *mut pthread_mutex_t) -> c_int;
        fn mtx_timedlock(mutex: *mut pthread_mutex_t, at: *const timespec) -> c_int;
        fn mtx_unlock(mutex: *mut pthread_mutex_t) -> c_int;
        fn cnd_wait(condition: *mut pthread_cond_t, mutex: *mut pthread_mutex_t) -> c_int;
        fn cnd_signal(condition: *mut pthread_cond_t) -> c_int;
    }
    extern "C" fn answer(Pair(mutex, condition): &Pair) -> c_int {
        unsafe {
            let first = mtx_timedlock(mutex.get(), &in_2ms(CLOCK_REALTIME));
            -first + mtx_lock(mutex.get()) + cnd_signal(condition.get()) + mtx_unlock(mutex.get())
        }
    }
    let (pair, start, mut id, mut result) = (Pair(C::new(), C::new()), Instant::now(), 0, 0);
    unsafe {
        assert_eq!([mtx_lock(pair.0.get()), thrd_create(&mut id, answer, &pair)], [0; 2]);
        assert_eq!(thrd_sleep(&timespec { tv_sec: 3600, tv_nsec: 0 }, null_mut()), 0);
        assert_eq!([cnd_wait(pair.1.get(), pair.0.get()), mtx_unlock(pair.0.get())], [0; 2]);
        assert_eq!((thrd_join(id, &mut result), result), (0, -TIMED_OUT));
    }
    assert_eq!(start.elapsed().as_secs(), 3600);
}
