//! A host's process: its end, and the children that it cannot have.

use std::ffi::{c_char, c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use libc::{id_t, idtype_t, pid_t, rusage, siginfo_t};
use sim_image::Image;
use sim_kernel::{End, process};
use sim_os::process::Process;

use crate::bridge;
use crate::real::{door, refuse};
use crate::refused::no_child;

type Strings = *const *const c_char;

door! {
    fn exit(code: c_int) -> ! {
        forget_exiting_thread();
        Process::current().run_exit_handlers();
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

    fn system(command: *const c_char) -> c_int where (!bridge::is_open()) {
        no_child("system");
        refuse(libc::ENOSYS)
    } else if (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { system::real(command) })
    }

    fn posix_spawn(
        _pid: *mut pid_t,
        program: *const c_char,
        _actions: *const c_void,
        _attributes: *const c_void,
        _arguments: Strings,
        _environment: Strings,
    ) -> c_int where (!bridge::is_open()) {
        // SAFETY: the caller names a program.
        unsafe { no_program("posix_spawn", program) }
    }

    fn posix_spawnp(
        _pid: *mut pid_t,
        program: *const c_char,
        _actions: *const c_void,
        _attributes: *const c_void,
        _arguments: Strings,
        _environment: Strings,
    ) -> c_int where (!bridge::is_open()) {
        // SAFETY: the caller names a program.
        unsafe { no_program("posix_spawnp", program) }
    }

    // glibc would refuse a simulated descriptor here, before the call that says what is wrong.
    fn posix_spawn_file_actions_adddup2(_actions: *mut c_void, _from: c_int, _to: c_int) -> c_int
    where (!bridge::is_open()) {
        0
    }

    fn waitpid(child: pid_t, status: *mut c_int, options: c_int) -> pid_t where (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { waitpid::real(child, status, options) })
    }

    fn wait4(child: pid_t, status: *mut c_int, options: c_int, usage: *mut rusage) -> pid_t
    where (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { wait4::real(child, status, options, usage) })
    }

    fn waitid(kind: idtype_t, id: id_t, info: *mut siginfo_t, options: c_int) -> c_int
    where (bridge::can_wait()) {
        // SAFETY: the caller meant to call this very function.
        bridge::aside(|| unsafe { waitid::real(kind, id, info, options) })
    }
}

unsafe fn no_program(call: &str, program: *const c_char) -> c_int {
    // SAFETY: the caller gives a C string.
    let program = unsafe { std::ffi::CStr::from_ptr(program) };
    sim_kernel::fail(format!(
        "a simulation cannot start a child process: `{call}` was called for {program:?}"
    ));
    libc::ENOSYS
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
