//! Sending and ignoring signals. No simulated program can signal a real process.

use std::ffi::{c_int, c_uint, c_void};
use std::future::pending;
use std::ptr;

use libc::{pid_t, sighandler_t, sigset_t, stack_t};
use sim_kernel::{ambient, host, thread};
use sim_os::{fd, signal as model};

use crate::ipc::real_file_type;
use crate::real::{answer, door, refuse, unsupported};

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
        // SAFETY: the caller meant to call this very function.
        unsafe { signal::real(number, handler) }
    }

    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int
    where (!is_fault(signal) && !new.is_null()) {
        // SAFETY: the caller gives an action, and meant to call this very function.
        unsafe {
            model::set_ignored(signal, (*new).sa_sigaction == libc::SIG_IGN);
            sigaction::real(signal, new, old)
        }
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

/// These end the real process, and their handlers run at moments when the kernel may be busy.
fn is_fault(signal: c_int) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    matches!(signal, SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGTRAP)
}

/// Whether this `fcntl` duplicates a real socket other than a standard stream.
///
/// Stock tokio's signal handler writes to a real socket that a static holds, and each runtime
/// watches a duplicate of its other end. Only the ambient simulation, which never has stock
/// tokio, has another use for a real socket.
pub(crate) fn copies_signal_socket(fd: c_int, command: c_int) -> bool {
    command == libc::F_DUPFD_CLOEXEC
        && !ambient::is_current()
        && (libc::STDERR_FILENO + 1..fd::FIRST).contains(&fd)
        && real_file_type(fd) == Some(libc::S_IFSOCK)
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
