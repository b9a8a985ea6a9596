//! Who the caller is, and its end.

use libc::{c_int, pid_t};

use super::caller::{Caller, Outcome};
use crate::process::{Process, Thread};

pub fn getpid(_: Caller<'_>) -> Outcome<pid_t> {
    Ok(crate::owner_pid())
}

pub fn getppid(_: Caller<'_>) -> Outcome<pid_t> {
    Ok(Process::current().parent.get())
}

pub fn gettid(_: Caller<'_>) -> Outcome<pid_t> {
    Ok(Thread::current().tid)
}

pub fn exit_group(_: Caller<'_>, code: c_int) -> Outcome {
    sim_kernel::process::exit(code)
}
