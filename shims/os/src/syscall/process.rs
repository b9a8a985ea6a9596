//! Who the caller is, and its limits, and its end.

use libc::{c_int, pid_t};

use super::caller::{Caller, Outcome};
use super::signal::neighbour;
use crate::memory::Ptr;
use crate::process::{Limit, Process, Thread};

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

pub fn prlimit(
    c: Caller<'_>,
    pid: pid_t,
    resource: u32,
    new: Ptr<Limit>,
    old: Ptr<Limit>,
) -> Outcome<()> {
    let process = if pid == 0 { Process::current() } else { neighbour(pid)? };
    let before = process.limit(resource)?;
    c.read_optional(new)?.map(|new| process.set_limit(resource, new)).transpose()?;
    c.write_optional(old, &before)
}
