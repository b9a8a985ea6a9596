//! Where real threads meet simulated ones.

use std::ffi::{c_int, c_void};
use std::time::Duration;

use libc::{pthread_attr_t, pthread_t};
use sim_kernel::ambient::Relative;
use sim_kernel::{outside, thread};

use super::threads::{Start, pthread_create, pthread_join, pthread_tryjoin_np};
use crate::bridge;

/// `pthread_exit` unwinds through the start function.
type UnwindingStart = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

struct Launch {
    relative: Relative,
    start: UnwindingStart,
    argument: *mut c_void,
}

/// Has glibc start a thread, which the ambient simulation knows to be the caller's relative.
///
/// # Safety
///
/// The arguments are what `pthread_create` requires.
pub(super) unsafe fn create(
    out: *mut pthread_t,
    attributes: *const pthread_attr_t,
    start: Start,
    argument: *mut c_void,
) -> c_int {
    unsafe extern "C-unwind" fn begin(launch: *mut c_void) -> *mut c_void {
        // SAFETY: `create` gave up this box.
        let Launch { relative, start, argument } = *unsafe { Box::from_raw(launch.cast()) };
        relative.assume();
        // SAFETY: the creator vouches for the function and its argument.
        unsafe { start(argument) }
    }
    // SAFETY: the two kinds of function are called alike. If no thread starts, the box is ours.
    unsafe {
        let start = std::mem::transmute::<Start, UnwindingStart>(start);
        let begin = std::mem::transmute::<UnwindingStart, Start>(begin);
        let relative = Relative::of_new_thread();
        let launch = Box::into_raw(Box::new(Launch { relative, start, argument }));
        let code = pthread_create::real(out, attributes, begin, launch.cast());
        if code != 0 {
            drop(Box::from_raw(launch));
        }
        code
    }
}

/// Joins a real thread from a simulated one. It may need the simulation to go on before it can end.
///
/// # Safety
///
/// `id` is a real thread, and `result` is null or has room for its result.
pub(super) unsafe fn join(id: pthread_t, result: *mut *mut c_void) -> c_int {
    if bridge::can_wait() {
        // SAFETY: as the caller promises.
        return bridge::aside(|| unsafe { pthread_join::real(id, result) });
    }
    loop {
        // SAFETY: as the caller promises.
        match unsafe { pthread_tryjoin_np::real(id, result) } {
            libc::EBUSY => outside(|| std::thread::sleep(Duration::from_micros(100))),
            code => return code,
        }
        thread::yield_now();
    }
}
