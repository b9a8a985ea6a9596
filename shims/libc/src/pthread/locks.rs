//! Read-write locks, spin locks, semaphores and `pthread_once`.
//!
//! glibc blocks by inline system calls, which no door sees. So a simulated thread only ever *tries*
//! the real lock, and between tries waits on the lock's address. That keeps every kind of lock as
//! glibc defines it, and lets real threads share it: any release wakes those who wait here.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicI32, AtomicU64};

use libc::{CLOCK_REALTIME, EBUSY, ETIMEDOUT, clockid_t, pthread_once_t, sem_t, timespec};
use libc::{pthread_rwlock_t as RwLock, pthread_spinlock_t as SpinLock};
use sim_kernel::{cpu, inside, is_callable};
use sim_os::clock::deadline;
use sim_os::futex::{Futex, Waited};

use crate::real::{aliases, door, errno, real, refuse};

pub(super) const NEVER: *const timespec = std::ptr::null();

aliases! {
    fn pthread_rwlock_rdlock(lock: *mut RwLock) -> c_int =
        pthread_rwlock_clockrdlock(lock, CLOCK_REALTIME, NEVER);
    fn pthread_rwlock_timedrdlock(lock: *mut RwLock, at: *const timespec) -> c_int =
        pthread_rwlock_clockrdlock(lock, CLOCK_REALTIME, at);
    fn pthread_rwlock_wrlock(lock: *mut RwLock) -> c_int =
        pthread_rwlock_clockwrlock(lock, CLOCK_REALTIME, NEVER);
    fn pthread_rwlock_timedwrlock(lock: *mut RwLock, at: *const timespec) -> c_int =
        pthread_rwlock_clockwrlock(lock, CLOCK_REALTIME, at);
    fn sem_wait(semaphore: *mut sem_t) -> c_int =
        sem_clockwait(semaphore, CLOCK_REALTIME, NEVER);
    fn sem_timedwait(semaphore: *mut sem_t, at: *const timespec) -> c_int =
        sem_clockwait(semaphore, CLOCK_REALTIME, at);
}

door! {
    fn pthread_rwlock_clockrdlock(
        lock: *mut RwLock,
        clock: clockid_t,
        at: *const timespec,
    ) -> c_int {
        // SAFETY: the caller gives a lock and a deadline.
        unsafe {
            acquire("a pthread rwlock, to read", Futex::at(lock), clock, at, || {
                libc::pthread_rwlock_tryrdlock(lock)
            })
        }
    }

    fn pthread_rwlock_clockwrlock(
        lock: *mut RwLock,
        clock: clockid_t,
        at: *const timespec,
    ) -> c_int {
        // SAFETY: the caller gives a lock and a deadline.
        unsafe {
            acquire("a pthread rwlock, to write", Futex::at(lock), clock, at, || {
                libc::pthread_rwlock_trywrlock(lock)
            })
        }
    }

    fn pthread_spin_lock(lock: *mut SpinLock) -> c_int {
        // SAFETY: the caller gives a lock.
        unsafe {
            acquire("a pthread spin lock", Futex::at(lock), CLOCK_REALTIME, NEVER, || {
                libc::pthread_spin_trylock(lock)
            })
        }
    }

    fn sem_clockwait(semaphore: *mut sem_t, clock: clockid_t, at: *const timespec) -> c_int {
        // SAFETY: the caller gives a semaphore and a deadline.
        let code = unsafe {
            let shared = Semaphore::shared_futex(semaphore);
            let _waiting = shared.map(|_| Semaphore::count_waiter(semaphore));
            let futex = shared.unwrap_or(Futex::at(semaphore)).interruptible(!at.is_null());
            acquire("a semaphore", futex, clock, at, || match libc::sem_trywait(semaphore) {
                0 => 0,
                _ if errno() == libc::EAGAIN => EBUSY,
                _ => errno(),
            })
        };
        if code == 0 { 0 } else { refuse(code) }
    }
}

/// glibc's semaphore.
#[repr(C)]
struct Semaphore {
    /// The value, and in the upper half the number of waiters.
    state: AtomicU64,
    is_shared: c_int,
}

impl Semaphore {
    /// Where programs wait for it, if it is in a file that they can map.
    ///
    /// # Safety
    ///
    /// It is a semaphore.
    unsafe fn shared_futex(semaphore: *mut sem_t) -> Option<Futex> {
        // SAFETY: as the caller promises.
        let is_shared = unsafe { (*semaphore.cast::<Self>()).is_shared } != 0 && is_callable();
        is_shared.then(|| cpu::uncharged(|| sim_os::fs::shared_futex(semaphore.addr())))?
    }

    /// Counts the caller until the result is dropped. A program's post wakes nobody otherwise.
    ///
    /// # Safety
    ///
    /// It is a semaphore for that long.
    unsafe fn count_waiter(semaphore: *mut sem_t) -> impl Sized {
        const ONE: u64 = 1 << 32;
        // SAFETY: as the caller promises.
        let state = unsafe { &(*semaphore.cast::<Self>()).state };
        state.fetch_add(ONE, Relaxed);
        scopeguard::guard(state, |state| _ = state.fetch_sub(ONE, Relaxed))
    }
}

/// Repeats `attempt` while it finds the lock busy, until `clock` shows `at` if that is not null.
///
/// # Safety
/// `at` is null or points to a `timespec`.
pub(super) unsafe fn acquire(
    what: &'static str,
    lock: Futex,
    clock: clockid_t,
    at: *const timespec,
    attempt: impl Fn() -> c_int,
) -> c_int {
    let mut code = attempt();
    while code == EBUSY {
        // SAFETY: the caller gives a deadline or null.
        let Ok(deadline) = deadline(clock, unsafe { at.as_ref() }.copied()) else {
            return libc::EINVAL;
        };
        let still_busy = || {
            code = attempt();
            code == EBUSY
        };
        match lock.wait(what, deadline, still_busy) {
            Waited::Not => {}
            Waited::Woken => code = attempt(),
            Waited::TimedOut => return ETIMEDOUT,
            Waited::Interrupted(errno) => return errno.into(),
        }
    }
    code
}

/// Defines the doors that release a lock, for real and simulated threads alike.
macro_rules! releases {
    ($(fn $name:ident($type:ty) wakes $limit:expr $(, or at $shared:path)?;)*) => {$(
        real! { fn $name(lock: *mut $type) -> c_int; }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(lock: *mut $type) -> c_int {
            // SAFETY: the caller gives a lock, and meant to call this very function.
            let (shared, code) = unsafe { (None$(.or($shared(lock)))?, $name::real(lock)) };
            shared.unwrap_or(Futex::at(lock)).wake($limit);
            code
        }
    )*};
}

releases! {
    fn pthread_rwlock_unlock(RwLock) wakes usize::MAX;
    fn pthread_spin_unlock(SpinLock) wakes 1;
    fn sem_post(sem_t) wakes 1, or at Semaphore::shared_futex;
}

/// glibc sets this bit of a `pthread_once_t` while its routine runs.
const ONCE_RUNNING: c_int = 1;

/// May unwind: C++ retries a `std::call_once` whose routine threw.
#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn pthread_once(
    once: *mut pthread_once_t,
    routine: *const c_void,
) -> c_int {
    type Real = unsafe extern "C-unwind" fn(*mut pthread_once_t, *const c_void) -> c_int;
    static REAL: crate::real::Symbol = crate::real::Symbol::new("pthread_once\0");

    // SAFETY: the caller gives a once-control, which is an integer that is accessed atomically.
    let running = || unsafe { AtomicI32::from_ptr(once) }.load(Acquire) & ONCE_RUNNING != 0;
    while inside() && running() {
        cpu::uncharged(|| Futex::at(once).wait("a pthread_once", None, running));
    }
    scopeguard::defer!(_ = Futex::at(once).wake(usize::MAX););
    // SAFETY: that is its signature, and the caller meant to call it.
    unsafe { std::mem::transmute::<*mut c_void, Real>(REAL.address())(once, routine) }
}
