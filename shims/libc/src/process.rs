//! A host's process: its end.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use sim_image::Image;
use sim_kernel::{End, host, process};
use sim_os::process::Process;

use crate::real::door;

door! {
    fn exit(code: c_int) -> ! {
        forget_exiting_thread();
        Process::current().run_exit_handlers();
        crate::fs::stdio::flush_own();
        process::exit(code)
    }

    // What is in the test's own executable, or in a library, ends with the real process.
    fn __cxa_atexit(handler: unsafe extern "C" fn(*mut c_void), value: *mut c_void, object: *mut c_void) -> c_int
    where (sim_image::original_address(handler as usize) != handler as usize) {
        // SAFETY: the caller asked for this call at its process's exit.
        Process::current().at_exit(move || unsafe { handler(value) });
        0
    }

    fn _exit(code: c_int) -> ! {
        process::exit(code)
    }

    fn _Exit(code: c_int) -> ! {
        process::exit(code)
    }

    fn quick_exit(code: c_int) -> ! {
        process::exit(code)
    }

    fn abort() -> ! where (process::can_end_alone()) {
        process::end(End::Signal(libc::SIGABRT))
    }

    // glibc's would abort the real process. The dead see their calls fail, and may well assert.
    fn __assert_fail(claim: *const c_char, file: *const c_char, line: c_uint, _function: *const c_char) -> !
    where (process::can_end_alone()) {
        if !process::is_dead() && !host::allows_panics(host::current()) {
            // SAFETY: the caller gives C strings.
            let [claim, file] = [claim, file].map(|text| unsafe { CStr::from_ptr(text) }.to_string_lossy());
            sim_kernel::fail(format!("the assertion `{claim}` failed at {file}:{line}"));
        }
        process::end(End::Signal(libc::SIGABRT))
    }
}

/// `std::process::exit` lets one thread through in the life of its statics, and stops any other for
/// ever. Where hosts share those, it must forget each that has exited.
static EXITING_THREAD: LazyLock<Option<usize>> =
    LazyLock::new(|| sim_image::find_static("std::EXITING_THREAD_ID"));

/// To be called before runs that share a real process, where `exit` has no time to look.
pub fn prepare_for_exits() {
    sim_kernel::outside(|| LazyLock::force(&EXITING_THREAD));
}

fn forget_exiting_thread() {
    if Image::current() == Image::ORIGINAL
        && let Some(address) = sim_kernel::outside(|| *EXITING_THREAD)
    {
        // SAFETY: that static is an atomic word, which is zero while no thread exits.
        unsafe { AtomicUsize::from_ptr(address as *mut usize) }.store(0, Relaxed);
    }
}
