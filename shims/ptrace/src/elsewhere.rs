//! What stands in for the tracer on processors other than x86-64.

use libc::pid_t;
use sim_kernel::HostId;
use sim_os::fd::{Errno, Result};

use crate::Spawn;

impl Spawn {
    /// Fails the run.
    pub fn start(self) -> Result<pid_t> {
        refuse(&format!("{:?}", self.invocation.path))
    }
}

/// Fails the run.
pub fn fork() -> Result<pid_t> {
    refuse("a child of `fork`")
}

/// There will be no calls to log.
pub fn log_calls(_: HostId) {}

fn refuse(what: &str) -> Result<pid_t> {
    let processor = std::env::consts::ARCH;
    sim_kernel::fail(format!(
        "{what} cannot run: a simulation runs programs only on x86-64, and this is {processor}"
    ));
    Err(Errno(libc::ENOSYS))
}
