//! Mutexes.
//!
//! glibc tells owners apart by the id of the real thread, which simulated threads share. So they
//! lock the mutex themselves, in a way that real threads using the same mutex understand.

use std::cell::Cell;
use std::ffi::c_int;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use libc::{CLOCK_REALTIME, clockid_t, pthread_mutex_t, timespec};
use sim_image::Single;
use sim_kernel::process::Life;
use sim_os::futex::Futex;

use super::locks::{NEVER, acquire};
use crate::real::{aliases, door, real, real_syscall};

aliases! {
    fn pthread_mutex_timedlock(mutex: *mut pthread_mutex_t, at: *const timespec) -> c_int =
        pthread_mutex_clocklock(mutex, CLOCK_REALTIME, at);
}

door! {
    fn pthread_mutex_trylock(mutex: *mut pthread_mutex_t) -> c_int {
        // SAFETY: the caller gives a mutex.
        match unsafe { Mutex::at(mutex) }.try_lock() {
            libc::EDEADLK => libc::EBUSY,
            code => code,
        }
    }

    fn pthread_mutex_clocklock(
        mutex: *mut pthread_mutex_t,
        clock: clockid_t,
        at: *const timespec,
    ) -> c_int {
        // SAFETY: the caller gives a mutex.
        let mutex = unsafe { Mutex::at(mutex) };
        match mutex.try_lock() {
            // SAFETY: the caller gives a deadline or null.
            libc::EBUSY => unsafe {
                acquire("a pthread mutex", Futex::at(mutex).robust(), clock, at, || mutex.try_lock())
            },
            code => code,
        }
    }
}

real! {
    fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int;
    fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_mutex_lock(mutex: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the caller gives a mutex, and meant to call this very function.
    unsafe {
        if !sim_kernel::is_callable() {
            return pthread_mutex_lock::real(mutex);
        }
        sim_kernel::preempt::before_lock(mutex.addr());
        pthread_mutex_clocklock(mutex, CLOCK_REALTIME, NEVER)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_mutex_unlock(mutex: *mut pthread_mutex_t) -> c_int {
    // SAFETY: the caller gives a mutex, and meant to call this very function.
    let code = unsafe {
        if (*mutex.cast::<Mutex>()).owner.load(Relaxed) >= FIRST_OWNER {
            Mutex::unlock(mutex.cast())
        } else {
            pthread_mutex_unlock::real(mutex)
        }
    };
    Futex::at(mutex).wake(1);
    code
}

const UNLOCKED: c_int = 0;
const LOCKED: c_int = 1;
/// Above the id of any real thread.
const FIRST_OWNER: c_int = 1 << 30;

/// glibc's mutex, as its public headers lay it out.
#[repr(C)]
struct Mutex {
    /// Above [`LOCKED`] if real threads wait.
    state: AtomicI32,
    depth: Cell<u32>,
    owner: AtomicI32,
    users: Cell<u32>,
    kind: c_int,
    _spins: c_int,
    /// In place of the links of a robust mutex. Only valid while a simulated thread is the owner.
    holder: Cell<Life>,
}

const _: () = assert!(size_of::<Mutex>() <= size_of::<pthread_mutex_t>());

impl Mutex {
    /// # Safety
    /// `mutex` is initialised, and lasts for `'a`.
    unsafe fn at<'a>(mutex: *mut pthread_mutex_t) -> &'a Self {
        // SAFETY: the caller gives a mutex. Only its owner writes to its cells.
        unsafe { &*mutex.cast() }
    }

    fn kind(&self) -> c_int {
        self.kind & 3
    }

    fn is_ours(&self) -> bool {
        self.owner.load(Relaxed) == own_id()
    }

    /// A real process takes its locks to the grave. A host's are statics, which its next process
    /// and the other hosts still need.
    fn is_orphaned(&self) -> bool {
        self.owner.load(Acquire) >= FIRST_OWNER && self.holder.get().has_ended()
    }

    fn try_lock(&self) -> c_int {
        if self.state.compare_exchange(UNLOCKED, LOCKED, Acquire, Relaxed).is_ok() {
            self.users.set(self.users.get() + 1);
        } else if self.is_ours() {
            match self.kind() {
                libc::PTHREAD_MUTEX_RECURSIVE => self.depth.set(self.depth.get() + 1),
                libc::PTHREAD_MUTEX_ERRORCHECK => return libc::EDEADLK,
                _ => return libc::EBUSY,
            }
            return 0;
        } else {
            let heir = |_| self.is_orphaned().then_some(0);
            if self.owner.fetch_update(Acquire, Relaxed, heir).is_err() {
                return libc::EBUSY;
            }
        }
        self.depth.set(1);
        self.holder.set(Life::current());
        self.owner.store(own_id(), Release);
        0
    }

    /// Takes a pointer, since another thread may free the mutex the moment it is unlocked.
    ///
    /// # Safety
    /// `mutex` is initialised, and lasts until it is unlocked.
    unsafe fn unlock(mutex: *const Self) -> c_int {
        // SAFETY: the mutex is locked, so it is still there.
        let this = unsafe { &*mutex };
        let checked =
            matches!(this.kind(), libc::PTHREAD_MUTEX_RECURSIVE | libc::PTHREAD_MUTEX_ERRORCHECK);
        if checked && !this.is_ours() {
            return libc::EPERM;
        }
        if this.depth.replace(this.depth.get() - 1) > 1 {
            return 0;
        }
        this.owner.store(0, Relaxed);
        this.users.set(this.users.get() - 1);
        if this.state.swap(UNLOCKED, Release) > LOCKED {
            let wake = (libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG) as usize;
            // SAFETY: a wake only takes the address.
            unsafe { real_syscall(libc::SYS_futex, [mutex as usize, wake, 1, 0, 0, 0]) };
        }
        0
    }
}

/// Differs between all the simulated threads of a real process, and never affects a run.
fn own_id() -> c_int {
    static NEXT: Single<AtomicI32> = Single::new(AtomicI32::new(0));
    thread_local!(static ID: Cell<c_int> = const { Cell::new(0) });
    if ID.get() == 0 {
        ID.set(FIRST_OWNER | NEXT.fetch_add(1, Relaxed) & (FIRST_OWNER - 1));
    }
    ID.get()
}
