//! Sending and ignoring signals. No simulated program can signal a real process.

use std::ffi::{c_int, c_uint};
use std::{mem, ptr};

use libc::{sighandler_t, sigset_t, stack_t};
use sim_os::signal::{self as model, is_fault};
use sim_os::syscall::unsupported;

use crate::real::{door, store};
use crate::syscall::sys;

door! {
    fn raise(signal: c_int) -> c_int where (!is_fault(signal)) {
        // SAFETY: it has no preconditions.
        unsafe { sys!(SYS_kill(0, signal)) as c_int }
    }

    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t where (!is_fault(number)) {
        model::set_ignored(number, handler == libc::SIG_IGN);
        if model::is_the_watchdogs(number) {
            // SAFETY: zeroes are a valid action.
            let action = libc::sigaction { sa_sigaction: handler, ..unsafe { mem::zeroed() } };
            return model::exchange_alarm_action(Some(action)).sa_sigaction;
        }
        // SAFETY: the caller meant to call this very function.
        unsafe { signal::real(number, handler) }
    }

    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int
    where (!is_fault(signal)) {
        // SAFETY: the caller gives an action or null.
        let action = unsafe { new.as_ref() }.copied();
        if let Some(action) = action {
            model::set_ignored(signal, action.sa_sigaction == libc::SIG_IGN);
        }
        if model::is_the_watchdogs(signal) {
            // SAFETY: the caller gives room for an action, or null.
            unsafe { store(old, model::exchange_alarm_action(action)) };
            return 0;
        }
        // SAFETY: the caller meant to call this very function.
        unsafe { sigaction::real(signal, new, old) }
    }

    // The real thread's mask and signal stack are the harness's, which needs them for its watchdog
    // and to report a crash. A simulated handler runs as a task, so it is never masked.
    fn pthread_sigmask(_how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int
    where (!new.is_null()) {
        // SAFETY: the caller gives room for a set, or null.
        unsafe { pthread_sigmask::real(libc::SIG_BLOCK, ptr::null(), old) }
    }

    fn sigprocmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
        // SAFETY: the arguments mean the same there.
        unsafe { pthread_sigmask(how, new, old) }
    }

    fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int where (!new.is_null()) {
        // SAFETY: the caller gives room for a stack's description, or null.
        unsafe { sigaltstack::real(ptr::null(), old) }
    }

    fn pause() -> c_int {
        sim_kernel::thread::block_on("ever, in `pause`", None, std::future::pending()).unwrap_or(-1)
    }

    fn alarm(seconds: c_uint) -> c_uint {
        if seconds > 0 {
            unsupported("alarm");
        }
        0
    }
}
