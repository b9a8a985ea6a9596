//! Sending and ignoring signals. No simulated program can signal a real process.

use std::ffi::{c_int, c_uint, c_void};
use std::future::pending;
use std::{mem, ptr};

use libc::{pid_t, sighandler_t, sigset_t, stack_t};
use sim_kernel::{ambient, host, thread};
use sim_os::fd;
use sim_os::signal::{self as model, is_fault};

use crate::real::{answer, door, refuse, unsupported};
use crate::time::store;

door! {
    fn kill(target: pid_t, signal: c_int) -> c_int {
        if !(0..=libc::SIGRTMAX()).contains(&signal) {
            return refuse(libc::EINVAL);
        }
        // A host has one process, which is also the whole of its process group.
        if target != 0 && target.saturating_abs() != std::process::id().cast_signed() {
            return refuse(libc::ESRCH);
        }
        if signal != 0 {
            model::send(host::current(), signal);
        }
        0
    }

    fn killpg(group: pid_t, signal: c_int) -> c_int {
        // SAFETY: it has no preconditions.
        unsafe { kill(group, signal) }
    }

    fn raise(signal: c_int) -> c_int where (!is_fault(signal)) {
        // SAFETY: it has no preconditions.
        unsafe { kill(0, signal) }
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
            let _ = unsafe { store(old, model::exchange_alarm_action(action)) };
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
        thread::block_on("ever, in `pause`", None, pending()).unwrap_or(-1)
    }

    fn alarm(seconds: c_uint) -> c_uint {
        if seconds > 0 {
            unsupported::<c_int>("alarm");
        }
        0
    }

    fn setitimer(_which: c_int, _new: *const c_void, _old: *mut c_void) -> c_int {
        unsupported("setitimer")
    }

    fn timer_create(_clock: libc::clockid_t, _event: *mut c_void, _out: *mut c_void) -> c_int {
        unsupported("timer_create")
    }

    fn sigwaitinfo(_signals: *const sigset_t, _out: *mut c_void) -> c_int {
        unsupported("sigwaitinfo")
    }

    fn sigtimedwait(
        _signals: *const sigset_t,
        _out: *mut c_void,
        _timeout: *const c_void,
    ) -> c_int {
        unsupported("sigtimedwait")
    }

    fn sigwait(_signals: *const sigset_t, _out: *mut c_int) -> c_int {
        unsupported::<c_int>("sigwait");
        libc::ENOSYS
    }

    fn sigsuspend(_signals: *const sigset_t) -> c_int {
        unsupported("sigsuspend")
    }

    fn signalfd(_fd: c_int, _signals: *const sigset_t, _flags: c_int) -> c_int {
        unsupported("signalfd")
    }
}

/// Whether this `fcntl` duplicates a real Unix socket other than a standard stream.
///
/// Stock tokio's signal handler writes to a real pair that a static holds, and each runtime
/// watches a duplicate of its other end. The ambient simulation never has stock tokio.
pub(crate) fn copies_signal_socket(fd: c_int, command: c_int) -> bool {
    command == libc::F_DUPFD_CLOEXEC
        && !ambient::is_current()
        && (libc::STDERR_FILENO + 1..fd::FIRST).contains(&fd)
        && is_real_unix_socket(fd)
}

fn is_real_unix_socket(fd: c_int) -> bool {
    let (mut domain, mut length) = (libc::AF_UNSPEC, size_of::<c_int>() as libc::socklen_t);
    // SAFETY: `length` is the size of `domain`, which a failure leaves as it is.
    unsafe {
        libc::getsockopt(
            fd,
            libc::SOL_SOCKET,
            libc::SO_DOMAIN,
            (&raw mut domain).cast(),
            &mut length,
        )
    };
    domain == libc::AF_UNIX
}

/// Stands in for that duplicate: a socket that is readable once a handler has run on this host.
pub(crate) fn open_doorbell() -> c_int {
    let mut ends = [0; 2];
    let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
    // SAFETY: there is room for two descriptors.
    if unsafe { libc::socketpair(libc::AF_UNIX, kind, 0, ends.as_mut_ptr()) } != 0 {
        return -1;
    }
    answer(fd::get(ends[1]).map(model::add_doorbell).map(|()| ends[0]))
}
