//! Failing the run over the panic of a thread that nobody joins.
//!
//! `std` catches a thread's panic in a frame that has none of the user's code. So a panic ends its
//! thread exactly if only one frame above the start routine would catch it.

use std::cell::Cell;
use std::ffi::{c_int, c_void};

use libc::pthread_t;
use sim_kernel::outside;
use sim_kernel::task::ForeignPanic;
use sim_os::process::pthread;

use super::{Payload, RUST_CLASS};

/// What `std::thread::scope` raises on behalf of the threads that it has waited for.
const SCOPE_FAILED: &str = "a scoped thread panicked";

thread_local! {
    /// An address in the frame that called the start routine, and the thread that created this one.
    static START: Cell<Option<(usize, pthread_t)>> = const { Cell::new(None) };
}

unsafe extern "C" {
    safe fn pthread_self() -> pthread_t;
    fn _Unwind_Backtrace(visit: Visit, state: *mut c_void) -> c_int;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
    fn rust_eh_personality(
        version: c_int,
        actions: c_int,
        class: u64,
        exception: *mut usize,
        frame: *mut c_void,
    ) -> c_int;
}

type Visit = unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int;

/// Calls the start routine of a thread that `parent` created.
///
/// # Safety
/// The routine may be called with the argument.
#[inline(never)]
pub(crate) unsafe fn start(
    parent: pthread_t,
    routine: unsafe extern "C" fn(*mut c_void) -> *mut c_void,
    argument: *mut c_void,
) -> *mut c_void {
    let here = 0u8;
    START.set(Some((std::hint::black_box(&raw const here).addr(), parent)));
    // SAFETY: the creator vouches for the function and its argument.
    let result = unsafe { routine(argument) };
    START.set(None);
    result
}

/// # Safety
/// The caller is about to raise `exception`.
pub(super) unsafe fn raised(exception: *mut usize, payload: &Payload) {
    if payload.downcast_ref::<&str>() == Some(&SCOPE_FAILED) {
        pthread::collect_children(pthread_self());
    }
    let Some((base, parent)) = START.get() else { return };
    // SAFETY: as the caller promises.
    let handlers = outside(|| unsafe { count_handlers(exception, base) });
    if let Some(panic) = (handlers == 1).then(|| ForeignPanic::new(payload)).flatten() {
        pthread::panicked(pthread_self(), parent, panic);
    }
}

/// How many frames below `base` would catch `exception`, but for [`start`] and the start routine.
///
/// # Safety
/// `exception` is one that the calling thread is raising.
unsafe fn count_handlers(exception: *mut usize, base: usize) -> usize {
    struct Search(*mut usize, usize, Vec<bool>);
    unsafe extern "C" fn visit(frame: *mut c_void, state: *mut c_void) -> c_int {
        const SEARCH_PHASE: c_int = 1;
        const END_OF_STACK: c_int = 5;
        const HANDLER_FOUND: c_int = 6;
        // SAFETY: `state` is the search below. In this phase a personality only reads its tables.
        unsafe {
            let Search(exception, base, catches) = &mut *state.cast();
            if _Unwind_GetCFA(frame) > *base {
                return END_OF_STACK;
            }
            let class = u64::from_ne_bytes(RUST_CLASS);
            let answer = rust_eh_personality(1, SEARCH_PHASE, class, *exception, frame);
            catches.push(answer == HANDLER_FOUND);
        }
        0
    }
    let mut search = Search(exception, base, Vec::new());
    // SAFETY: `visit` gets the type that it expects.
    unsafe { _Unwind_Backtrace(visit, (&raw mut search).cast()) };
    search.2.iter().rev().skip(2).filter(|&&catches| catches).count()
}
