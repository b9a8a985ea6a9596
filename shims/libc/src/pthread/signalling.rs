//! Condition variables and barriers.

use std::ffi::{c_int, c_uint};
use std::mem::{MaybeUninit, zeroed};

use libc::{clockid_t, pthread_barrier_t, timespec};
use libc::{pthread_cond_t as Condition, pthread_mutex_t as Mutex};
use sim_os::clock::deadline;
use sim_os::futex::{Futex, Waited};

use crate::real::{aliases, door, real};

aliases! {
    fn pthread_cond_wait(condition: *mut Condition, mutex: *mut Mutex) -> c_int =
        pthread_cond_clockwait(condition, mutex, libc::CLOCK_REALTIME, std::ptr::null());
    fn pthread_cond_timedwait(condition: *mut Condition, mutex: *mut Mutex, at: *const timespec) -> c_int =
        pthread_cond_clockwait(condition, mutex, clock_of(condition), at);
}

door! {
    fn pthread_cond_clockwait(
        condition: *mut Condition,
        mutex: *mut Mutex,
        clock: clockid_t,
        at: *const timespec,
    ) -> c_int {
        // SAFETY: the caller gives a deadline or null.
        let Ok(deadline) = deadline(clock, unsafe { at.as_ref() }.copied()) else { return libc::EINVAL };
        if sim_kernel::preempt::wakes_spuriously() {
            return 0;
        }
        let mut unlocking = 0;
        let unlock = || {
            // SAFETY: the caller gives a mutex.
            unlocking = unsafe { libc::pthread_mutex_unlock(mutex) };
            unlocking == 0
        };
        let code = match Futex::at(condition).wait("a pthread condition", deadline, unlock) {
            Waited::Not => return unlocking,
            Waited::Woken | Waited::Interrupted(_) => 0,
            Waited::TimedOut => libc::ETIMEDOUT,
        };
        // SAFETY: the caller gives a mutex.
        match unsafe { libc::pthread_mutex_lock(mutex) } {
            0 => code,
            failure => failure,
        }
    }

    fn pthread_barrier_wait(barrier: *mut pthread_barrier_t) -> c_int {
        // SAFETY: the caller gives a barrier, which only simulated threads use at this time.
        unsafe { arrive(barrier.cast()) }
    }
}

real! {
    fn pthread_cond_signal(condition: *mut Condition) -> c_int;
    fn pthread_cond_broadcast(condition: *mut Condition) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_cond_signal(condition: *mut Condition) -> c_int {
    match Futex::at(condition).wake(1) {
        // SAFETY: the caller meant to call this very function.
        0 => unsafe { pthread_cond_signal::real(condition) },
        _ => 0,
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_cond_broadcast(condition: *mut Condition) -> c_int {
    // SAFETY: the caller meant to call this very function.
    let code = unsafe { pthread_cond_broadcast::real(condition) };
    Futex::at(condition).wake(usize::MAX);
    code
}

/// Where a condition keeps its clock varies with the version of glibc. It is the one bit that
/// tells a fresh monotonic condition from the default, which is all zeroes.
///
/// # Safety
/// `condition` is initialised.
unsafe fn clock_of(condition: *const Condition) -> clockid_t {
    type Bytes = [u8; size_of::<Condition>()];
    // SAFETY: the attributes are initialised before use, and a condition is plain bytes.
    let (monotonic, given) = unsafe {
        let (mut attributes, mut monotonic) = (MaybeUninit::uninit(), zeroed::<Condition>());
        libc::pthread_condattr_init(attributes.as_mut_ptr());
        libc::pthread_condattr_setclock(attributes.as_mut_ptr(), libc::CLOCK_MONOTONIC);
        libc::pthread_cond_init(&mut monotonic, attributes.as_ptr());
        ((&raw const monotonic).cast::<Bytes>().read(), condition.cast::<Bytes>().read())
    };
    let is_monotonic = monotonic.iter().zip(given).any(|(bit, byte)| bit & byte != 0);
    if is_monotonic { libc::CLOCK_MONOTONIC } else { libc::CLOCK_REALTIME }
}

/// glibc's barrier. Between rounds its counters are equal, as `pthread_barrier_destroy` expects.
#[repr(C)]
struct Barrier {
    arrived: c_uint,
    released: c_uint,
    parties: c_uint,
    _shared: c_int,
    departed: c_uint,
}

/// # Safety
/// `barrier` is initialised.
unsafe fn arrive(barrier: *mut Barrier) -> c_int {
    // SAFETY: the caller gives a barrier. The borrow ends before any other thread runs.
    let Barrier { arrived, released, parties, departed, .. } = unsafe { &mut *barrier };
    *arrived += 1;
    if *arrived - *released < *parties {
        // The barrier may be destroyed as soon as it opens, so it is not looked at again.
        Futex::at(barrier).wait("a pthread barrier", None, || true);
        return 0;
    }
    (*arrived, *released, *departed) = (0, 0, 0);
    Futex::at(barrier).wake(usize::MAX);
    libc::PTHREAD_BARRIER_SERIAL_THREAD
}
