//! Signals. The real thread's mask and signal stack stay the harness's.

use std::ffi::{c_int, c_uint, c_void};
use std::ptr;
use std::time::Duration;

use libc::{EINTR, clockid_t, pid_t, sighandler_t, sigset_t, timer_t};
use sim_os::clock::to_timeval;
use sim_os::signal::{Action, Info, Set, is_fault};

use crate::real::{aliases, door, errno, store};
use crate::syscall::sys;

door! {
    fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int
    where (!is_fault(number)) {
        // SAFETY: the caller gives an action or null, and room for another or null.
        unsafe {
            let (new, mut before) = (new.as_ref().copied().map(Action::from), Action::default());
            let new = new.as_ref().map_or(ptr::null(), ptr::from_ref);
            let result = sys!(SYS_rt_sigaction(number, new, &raw mut before, size_of::<Set>()));
            if result == 0 {
                store(old, before.into());
            }
            result as c_int
        }
    }

    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t where (!is_fault(number)) {
        // SAFETY: the caller vouches for the handler.
        unsafe { install(number, handler, libc::SA_RESTART) }
    }

    fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t where (!is_fault(number)) {
        // SAFETY: the caller vouches for the handler.
        unsafe { install(number, handler, libc::SA_RESETHAND | libc::SA_NODEFER) }
    }

    fn raise(number: c_int) -> c_int where (!is_fault(number)) {
        // SAFETY: they take no pointers.
        unsafe { sys!(SYS_tkill(libc::gettid(), number)) as c_int }
    }

    fn sigqueue(pid: pid_t, number: c_int, value: u64) -> c_int {
        // SAFETY: the information is a local.
        unsafe { sys!(SYS_rt_sigqueueinfo(pid, number, ptr::from_ref(&queued(number, value)))) as c_int }
    }

    fn pthread_sigmask(how: c_int, new: *const sigset_t, old: *mut sigset_t) -> c_int {
        // SAFETY: the arguments mean the same there.
        if unsafe { libc::sigprocmask(how, new, old) } == 0 { 0 } else { errno() }
    }

    fn sigwait(wanted: *const sigset_t, out: *mut c_int) -> c_int {
        loop {
            // SAFETY: the caller gives a set, and room for a number.
            unsafe {
                match libc::sigwaitinfo(wanted, ptr::null_mut()) {
                    -1 if errno() == EINTR => continue,
                    -1 => return errno(),
                    number => store(out, number),
                }
            }
            return 0;
        }
    }

    fn alarm(seconds: c_uint) -> c_uint {
        let mut setting = [0, seconds.into()].map(Duration::from_secs).map(to_timeval);
        // SAFETY: the setting is a local.
        unsafe { sys!(SYS_setitimer(libc::ITIMER_REAL, &raw const setting, &raw mut setting)) };
        let left = setting[1];
        (left.tv_sec + i64::from(left.tv_usec >= 500_000 || left.tv_sec == 0 && left.tv_usec > 0)) as _
    }

    fn timer_create(clock: clockid_t, event: *mut c_void, out: *mut timer_t) -> c_int {
        // SAFETY: the caller gives an event or null, and room for an id, which is wider than ours.
        unsafe {
            store(out, ptr::null_mut());
            sys!(SYS_timer_create(clock, event, out)) as c_int
        }
    }
}

aliases! {
    fn pause() -> c_int = sys!(SYS_ppoll()) as c_int;
}

/// What `sigqueue` sends.
pub(crate) fn queued(number: c_int, value: u64) -> Info {
    // SAFETY: they take no arguments.
    let (pid, uid) = unsafe { (libc::getpid(), libc::getuid()) };
    Info::new(number, libc::SI_QUEUE).sent_by(pid, uid).with_value(value)
}

/// # Safety
/// `handler` is a disposition, or a function that can handle the signal.
unsafe fn install(number: c_int, handler: sighandler_t, flags: c_int) -> sighandler_t {
    let mut action: libc::sigaction =
        Action { handler, flags: (flags as u32).into(), ..Action::default() }.into();
    // SAFETY: the caller vouches for the handler, and the action is read before it is replaced.
    match unsafe { sigaction(number, &raw const action, &raw mut action) } {
        0 => action.sa_sigaction,
        _ => libc::SIG_ERR,
    }
}
