//! A fresh process for each seed.
//!
//! Statics, addresses and whatever else one run leaves behind must not reach the next, so three
//! kinds of process take part:
//!
//! - The **launcher** is the process that the user started. It plans, collects and reports, and
//!   holds a [`ForkServer`] for each job.
//! - A **fork server** is the same binary, executed again for one test with addresses that are not
//!   randomised. It does nothing but fork, and allocates nothing between forks, so every child of
//!   every server starts from the same state.
//! - A **child** runs one seed.
//!
//! Orders and results travel on a [board](crate::board) of shared memory, which outlives a child that crashes.
//! A socket between launcher and server says whose turn it is.

mod capture;
pub(crate) mod checkpoint;
pub(crate) mod child;
mod launcher;
pub(crate) mod once;
mod server;
mod signals;
mod watchdog;

use std::io;

pub use launcher::with_steady_addresses;
pub(crate) use launcher::{ForkServer, Forked, become_child, wait_for_any};
use rustix::io::retry_on_intr;
use rustix::process::{self, Pid, Signal, WaitOptions};
pub(crate) use server::Role;
pub(crate) use watchdog::{REASON as WATCHDOG_REASON, is_debugged};

/// The result of a C function that returns -1 on failure.
fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

/// Returns the copy's id in the original, and `None` in the copy, which dies with it.
///
/// # Safety
///
/// No other thread may hold a lock.
unsafe fn fork() -> io::Result<Option<Pid>> {
    let parent = process::getpid();
    // SAFETY: the caller's promise.
    let child = Pid::from_raw(checked(unsafe { libc::fork() })?);
    if child.is_none() && (die_with_parent().is_err() || process::getppid() != Some(parent)) {
        leave(1);
    }
    Ok(child)
}

/// Waits for one of this process's children to end, and returns its wait status.
fn reap(pid: Pid) -> io::Result<libc::c_int> {
    let ended = retry_on_intr(|| process::waitpid(Some(pid), WaitOptions::empty()))?;
    Ok(ended.map_or(0, |(_, status)| status.as_raw()))
}

/// Has the system kill this process when the thread that made it ends.
fn die_with_parent() -> io::Result<()> {
    Ok(process::set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// A server has nobody to return an error to. The launcher shows what it printed.
fn or_leave<T>(work: impl FnOnce() -> io::Result<T>) -> T {
    work().unwrap_or_else(|error| {
        eprintln!("{error}");
        leave(1)
    })
}

/// Ends the process without running destructors and `atexit`, which another process will run.
pub(crate) fn leave(status: libc::c_int) -> ! {
    loop {
        // SAFETY: this is `_exit`, without the cost of finding glibc's behind the shim's.
        unsafe { libc::syscall(libc::SYS_exit_group, status) };
    }
}
