//! The numbers by which programs know processes and threads.

use std::collections::BTreeMap;

use libc::pid_t;
use sim_kernel::{HostId, ProcessId, Rng, Subsystem, with};

/// The id of `process`.
pub fn of(process: ProcessId) -> pid_t {
    with(|ids: &mut Ids| match ids.processes.get(&process.host) {
        Some(&(known, pid)) if known == process => pid,
        _ => {
            let pid = ids.next();
            ids.processes.insert(process.host, (process, pid));
            pid
        }
    })
}

/// A fresh id, for a thread.
pub fn next() -> pid_t {
    with(Ids::next)
}

struct Ids {
    last: pid_t,
    processes: BTreeMap<HostId, (ProcessId, pid_t)>,
}

impl Ids {
    fn next(&mut self) -> pid_t {
        self.last += 1;
        self.last
    }
}

impl Default for Ids {
    /// Ids start above any that Linux gives out, so none names a real process. They vary with the
    /// seed, because programs name temporary files after them and seeds run side by side.
    fn default() -> Self {
        const PID_MAX_LIMIT: pid_t = 1 << 22;
        let last = PID_MAX_LIMIT + Rng::stream("pid", 0).below(1 << 24) as pid_t;
        Self { last, processes: BTreeMap::new() }
    }
}

impl Subsystem for Ids {}
