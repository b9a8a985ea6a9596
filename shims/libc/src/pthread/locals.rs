//! The destructors of thread-locals.
//!
//! The values stay in glibc's hands, since each simulated thread has a thread block of its own.
//! But glibc never sees such a thread exit, so the destructors are run from here.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::pthread_key_t;
use sim_image::Single;
use sim_kernel::{inside, thread};

use crate::first_use;
use crate::real::real;

type Destructor = unsafe extern "C" fn(*mut c_void);

/// `PTHREAD_KEYS_MAX`.
const MAX_KEYS: usize = 1024;
/// `PTHREAD_DESTRUCTOR_ITERATIONS`.
const MAX_ROUNDS: usize = 4;

/// How many keys of each copy of the executable are [`LENT`].
const LENT_KEYS: usize = 32;

/// By key. Keys belong to the real process, whoever made them.
static DESTRUCTORS: Single<[AtomicUsize; MAX_KEYS]> =
    Single::new([const { AtomicUsize::new(0) }; MAX_KEYS]);
static KEYS_IN_USE: Single<AtomicUsize> = Single::new(AtomicUsize::new(0));

/// Keys that every copy is given, since there are more boots than keys and no thread is in two.
static LENT: Single<[OnceLock<pthread_key_t>; LENT_KEYS]> =
    Single::new([const { OnceLock::new() }; LENT_KEYS]);
/// Each image's own destructors for those.
static LENT_DESTRUCTORS: [AtomicUsize; LENT_KEYS] = [const { AtomicUsize::new(0) }; LENT_KEYS];
/// Each image's own count of the keys that it has asked for.
static BORROWED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static DESTROYING: Cell<bool> = const { Cell::new(false) };
}

real! {
    fn pthread_setspecific(key: pthread_key_t, value: *const c_void) -> c_int;
    fn __cxa_thread_atexit_impl(
        destructor: Destructor,
        value: *mut c_void,
        dso: *mut c_void,
    ) -> c_int;
    fn pthread_key_create(out: *mut pthread_key_t, destructor: Option<Destructor>) -> c_int;
    fn pthread_key_delete(key: pthread_key_t) -> c_int;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __cxa_thread_atexit_impl(
    destructor: Destructor,
    value: *mut c_void,
    dso: *mut c_void,
) -> c_int {
    if !first_use::announce(value) {
        return 0;
    }
    if !inside() {
        // SAFETY: the caller meant to call this very function.
        return unsafe { __cxa_thread_atexit_impl::real(destructor, value, dso) };
    }
    // SAFETY: the caller asked for this call at the thread's exit.
    thread::at_exit(move || unsafe { destructor(value) });
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_key_create(
    out: *mut pthread_key_t,
    destructor: Option<Destructor>,
) -> c_int {
    let address = destructor.map_or(0, |function| function as usize);
    let here = (&raw const BORROWED).addr();
    let is_copy = sim_image::original_address(here) != here;
    let loan = is_copy.then(|| BORROWED.fetch_add(1, Relaxed)).filter(|&loan| loan < LENT_KEYS);
    // SAFETY: the caller meant to call this very function, and gives room for the key.
    unsafe {
        let key = match loan.and_then(|loan| LENT[loan].get()) {
            Some(&key) => {
                out.write(key);
                key
            }
            None => match pthread_key_create::real(out, destructor.filter(|_| loan.is_none())) {
                0 => *out,
                error => return error,
            },
        };
        if let Some(loan) = loan {
            LENT[loan].get_or_init(|| key);
            LENT_DESTRUCTORS[loan].store(address, Relaxed);
        }
        DESTRUCTORS[key as usize].store(if loan.is_some() { 0 } else { address }, Relaxed);
        KEYS_IN_USE.fetch_max(key as usize + 1, Relaxed);
    }
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_key_delete(key: pthread_key_t) -> c_int {
    let Some(loan) = LENT.iter().position(|lent| lent.get() == Some(&key)) else {
        // SAFETY: the caller meant to call this very function.
        return unsafe { pthread_key_delete::real(key) };
    };
    LENT_DESTRUCTORS[loan].store(0, Relaxed);
    0
}

/// Allocators come here too, on any thread and at any time, so this allocates nothing.
#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_setspecific(key: pthread_key_t, value: *const c_void) -> c_int {
    // Keys go after thread-locals. That is glibc's order, and `std::thread::current` depends on it.
    if !DESTROYING.get() {
        thread::after_exit(|| {
            DESTROYING.set(true);
            (0..MAX_ROUNDS).take_while(|_| destroy_keys()).for_each(drop);
        });
    }
    // SAFETY: the caller meant to call this very function.
    unsafe { pthread_setspecific::real(key, value) }
}

/// Returns whether any destructor ran, and so may have set a key again.
fn destroy_keys() -> bool {
    let mut any = false;
    let lent = LENT.iter().map_while(OnceLock::get).copied().zip(&LENT_DESTRUCTORS);
    for (key, destructor) in (0..).zip(&DESTRUCTORS[..KEYS_IN_USE.load(Relaxed)]).chain(lent) {
        // SAFETY: a deleted key reads as null. The number is a `Destructor` for that key, or zero.
        unsafe {
            let value = libc::pthread_getspecific(key);
            let destructor =
                std::mem::transmute::<usize, Option<Destructor>>(destructor.load(Relaxed));
            if let Some(destructor) = destructor.filter(|_| !value.is_null()) {
                pthread_setspecific::real(key, ptr::null());
                destructor(value);
                any = true;
            }
        }
    }
    any
}
