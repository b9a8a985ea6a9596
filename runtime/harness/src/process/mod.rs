//! A fresh process for each seed.
//!
//! Statics, addresses and whatever else one run leaves behind must not reach the next, so three
//! kinds of process take part:
//!
//! - The **launcher** is the process that the user started. It plans, collects and reports, and
//!   holds a [`Worker`] for each job.
//! - A **worker** is the same binary, executed again for one test with addresses that are not
//!   randomised. It does nothing but fork, and allocates nothing between forks, so every child of
//!   every worker starts from the same state.
//! - A **child** runs one seed.
//!
//! Orders and results travel on a [`Board`] of shared memory, which outlives a child that crashes.
//! A socket between launcher and worker says whose turn it is.

mod board;
mod capture;
pub(crate) mod child;
mod coverage;
mod server;
mod signals;
mod watchdog;
mod worker;

use std::io;

pub(crate) use board::{Board, Log, Order, Shared, Steps, Verdict};
pub(crate) use server::Role;
pub(crate) use signals::describe_exit;
pub(crate) use watchdog::is_debugged;
pub(crate) use worker::{Forked, Reply, Worker, become_child, wait_for_any};

/// The result of a C function that returns -1 on failure.
fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Repeats `call` while signals interrupt it.
fn uninterrupted(mut call: impl FnMut() -> libc::c_int) -> io::Result<libc::c_int> {
    loop {
        match checked(call()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

/// Waits for one of this process's children to end, and returns its wait status.
fn reap(pid: libc::pid_t) -> io::Result<libc::c_int> {
    let mut status = 0;
    // SAFETY: `status` is a place for the result.
    uninterrupted(|| unsafe { libc::waitpid(pid, &mut status, 0) })?;
    Ok(status)
}

/// Has the system kill this process when the thread that made it ends.
fn die_with_parent() {
    // SAFETY: the option takes a signal's number and touches no memory.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) };
}

/// Ends the process without running destructors and `atexit`, which another process will run.
pub(crate) fn leave(status: libc::c_int) -> ! {
    loop {
        // SAFETY: this is `_exit`, without the cost of finding glibc's behind the shim's.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
