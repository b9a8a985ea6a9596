//! The CPU time of a traced thread or process. Linked code has only its host's.

use std::rc::Rc;
use std::time::Duration;

use libc::clockid_t;

use super::{Process, Thread};
use crate::errno::{Errno, Result};
use crate::ipc::CpuClock;

impl CpuClock {
    /// The clock that `id` names for the caller, or `None` if that is linked.
    pub(crate) fn of(id: clockid_t) -> Result<Option<Rc<Self>>> {
        // Other ids are negative, and hold the inverse of a pid, a bit for a thread, and a kind.
        const DEVICE: clockid_t = 3;
        let (owner, is_thread) = match id {
            libc::CLOCK_PROCESS_CPUTIME_ID => (0, false),
            libc::CLOCK_THREAD_CPUTIME_ID => (0, true),
            ..0 if id & 3 != DEVICE => (!(id >> 3), id & 4 != 0),
            _ => return Err(Errno::INVAL),
        };
        let own = Process::current();
        let clock = match (owner, is_thread) {
            _ if own.is_linked() => return Ok(None),
            (0, true) => Some(Thread::current().cpu.clone()),
            (0, false) => Some(own.cpu.clone()),
            (tid, true) => own.thread(tid).map(|thread| thread.cpu.clone()),
            (pid, false) => {
                Process::by_pid(pid).filter(|it| it.host == own.host).map(|it| it.cpu.clone())
            }
        };
        clock.ok_or(Errno::INVAL).map(Some)
    }
}

impl Thread {
    /// It has been on a core for this much longer.
    pub fn add_cpu_time(&self, time: Duration) {
        self.cpu.advance(time);
        self.process.cpu.advance(time);
    }
}
