//! Trying something out in a copy of the real process, which is then thrown away.

use std::fs::File;
use std::io::{self, Read, Write};
use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsRawFd, FromRawFd};
use std::ptr;

use crate::context::Sim;
use crate::{outside, unwatched};

/// What ends a copy that spins, and one that waits for something real.
const LIMIT_SECONDS: [(libc::c_int, libc::time_t); 2] =
    [(libc::ITIMER_VIRTUAL, 10), (libc::ITIMER_REAL, 300)];

/// Where a copy has the pipe to its original.
const PIPE: libc::c_int = libc::STDIN_FILENO;

/// Runs `work` in a copy, and returns what that has [told](tell) by the time it ends or crashes.
/// The run must be isolated, and on fibers.
pub(super) fn try_out(sim: &Sim, work: impl FnOnce()) -> String {
    let Ok((mut reader, writer)) = outside(io::pipe) else { return String::new() };
    // SAFETY: there is no other real thread. glibc's `fork` would look for the calling simulated
    // thread among its own.
    let pid = outside(|| unsafe { libc::syscall(libc::SYS_clone, libc::SIGCHLD, 0, 0, 0, 0) });
    if pid == 0 {
        // SAFETY: whatever the copy does ends with it.
        outside(|| unsafe { cut_off(writer.as_raw_fd()) });
        sim.world().journal.disconnect();
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        // SAFETY: the call takes no pointers.
        outside(|| unsafe { libc::syscall(libc::SYS_exit_group, 0) });
        unreachable!("the process has ended");
    }
    let wait = move || {
        drop(writer);
        let mut told = String::new();
        if pid > 0 {
            let _ = reader.read_to_string(&mut told);
            // SAFETY: the status may be null.
            unsafe { libc::waitpid(pid as libc::pid_t, ptr::null_mut(), 0) };
        }
        told
    };
    unwatched(|| outside(wait))
}

/// In a copy, sends a line to the original.
pub(super) fn tell(line: &str) {
    // SAFETY: `cut_off` has put the pipe there, and it stays open.
    let mut pipe = ManuallyDrop::new(unsafe { File::from_raw_fd(PIPE) });
    let _ = outside(|| pipe.write_all(format!("{line}\n").as_bytes()));
}

/// Takes the real files from a copy, and sees to it that it ends, without a word if it crashes.
///
/// # Safety
/// Nothing may rely on a descriptor afterwards.
unsafe fn cut_off(pipe: libc::c_int) {
    use libc::{SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGVTALRM};
    // SAFETY: each pointer is to a live local or a literal.
    unsafe {
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as usize);
        libc::dup2(pipe, PIPE);
        let nowhere = libc::open(c"/dev/null".as_ptr(), libc::O_WRONLY);
        libc::dup2(nowhere, libc::STDOUT_FILENO);
        libc::dup2(nowhere, libc::STDERR_FILENO);
        libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0);
        libc::setrlimit(libc::RLIMIT_CORE, &mem::zeroed());
        for signal in
            [SIGABRT, SIGALRM, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP, SIGVTALRM]
        {
            libc::signal(signal, libc::SIG_DFL);
        }
        for (timer, tv_sec) in LIMIT_SECONDS {
            let it_value = libc::timeval { tv_sec, tv_usec: 0 };
            libc::setitimer(timer, &libc::itimerval { it_value, ..mem::zeroed() }, ptr::null_mut());
        }
    }
    #[cfg(target_arch = "x86_64")]
    crate::traps::catch_calls();
}
