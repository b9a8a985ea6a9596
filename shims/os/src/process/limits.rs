//! Resource limits.

use std::cell::Cell;
use std::time::Duration;

use libc::pid_t;
use sim_kernel::{HostId, event, host};

use super::Process;
use crate::errno::{Errno, Result};
use crate::{fd, with};

/// A soft limit and a hard one.
pub type Limit = [u64; 2];

const NONE: Limit = [libc::RLIM_INFINITY; 2];
/// The standard streams of a linked process, which are real.
const STANDARD_STREAMS: u64 = 3;

/// What systemd gives a service.
const DESCRIPTORS: Limit = [1024, 512 << 10];

/// The stack of every main thread.
const STACK_BYTES: u64 = sim_kernel::thread::STACK_SIZE as u64;

/// Sets the soft and the hard limit on `resource` with which `host` boots.
pub fn limit(host: HostId, resource: u32, most: u64) {
    let most = if resource == libc::RLIMIT_NOFILE { most.min(fd::FIRST as u64) } else { most };
    with(|os| os.hosts.get(host).limits.borrow_mut().push((resource, most)));
}

/// While this is on, the processes of `host` get `EMFILE` for every new descriptor.
pub fn exhaust_descriptors(host: HostId, on: bool) {
    with(|os| os.hosts.get(host).is_out_of_descriptors.set(on));
}

#[derive(Clone)]
pub(super) struct Limits([Cell<Limit>; 16]);

impl Default for Limits {
    /// Those of the test itself, which may play thousands of clients.
    fn default() -> Self {
        Self(std::array::from_fn(|resource| {
            Cell::new(match resource as u32 {
                libc::RLIMIT_NOFILE => [fd::FIRST as u64; 2],
                libc::RLIMIT_STACK => [STACK_BYTES, libc::RLIM_INFINITY],
                libc::RLIMIT_CORE => [0, libc::RLIM_INFINITY],
                libc::RLIMIT_MEMLOCK => [8 << 20; 2],
                libc::RLIMIT_MSGQUEUE => [819_200; 2],
                libc::RLIMIT_NICE | libc::RLIMIT_RTPRIO => [0; 2],
                _ => NONE,
            })
        }))
    }
}

impl Limits {
    pub(super) fn begin(&self, host: HostId, chosen: &[(u32, u64)]) {
        if host > HostId::TEST {
            self.0[libc::RLIMIT_NOFILE as usize].set(DESCRIPTORS);
        }
        chosen.iter().for_each(|&(resource, most)| self.0[resource as usize].set([most; 2]));
    }

    fn of(&self, resource: u32) -> Result<&Cell<Limit>> {
        self.0.get(resource as usize).ok_or(Errno::INVAL)
    }

    fn set(&self, resource: u32, new @ [soft, hard]: Limit) -> Result<()> {
        match self.of(resource)? {
            _ if soft > hard => Err(Errno::INVAL),
            limit if hard > limit.get()[1] => Err(Errno(libc::EPERM)),
            limit => {
                limit.set(new);
                Ok(())
            }
        }
    }
}

impl Process {
    /// `getrlimit`.
    pub fn limit(&self, resource: u32) -> Result<Limit> {
        self.limits.of(resource).map(Cell::get)
    }

    /// `setrlimit`, without the privilege to raise a hard limit.
    pub fn set_limit(&self, resource: u32, limit: Limit) -> Result<()> {
        self.limits.set(resource, limit)?;
        match resource {
            libc::RLIMIT_DATA | libc::RLIMIT_AS => self.enforce_memory_limit(),
            libc::RLIMIT_CPU => self.enforce_cpu_limit(),
            libc::RLIMIT_STACK if self.is_linked() && limit[0] < STACK_BYTES => {
                sim_kernel::fail(format!(
                    "host {:?} set `RLIMIT_STACK` to {} bytes, but a simulation cannot make a main \
                 thread's stack smaller than {STACK_BYTES}",
                    host::name(self.host),
                    limit[0],
                ))
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn enforce_cpu_limit(&self) {
        if self.soft_limit(libc::RLIMIT_CPU) != libc::RLIM_INFINITY {
            let pid = self.pid;
            event::schedule(Duration::ZERO, move || check_cpu_time(pid, None));
        }
    }

    /// The real kernel does that for a traced process.
    pub(super) fn enforce_memory_limit(&self) {
        let most = self.soft_limit(libc::RLIMIT_DATA).min(self.soft_limit(libc::RLIMIT_AS));
        if self.is_linked() {
            self.account.limit(self.host, most);
        }
    }

    /// The limit that is enforced.
    pub fn soft_limit(&self, resource: u32) -> u64 {
        self.limit(resource).unwrap_or(NONE)[0]
    }

    /// `EMFILE` unless it may open `count` more descriptors.
    pub fn check_descriptors(&self, count: u64) -> Result<()> {
        let open =
            self.descriptors.count(self.pid) + u64::from(self.is_linked()) * STANDARD_STREAMS;
        let (most, host) =
            (self.soft_limit(libc::RLIMIT_NOFILE), with(|os| os.hosts.get(self.host)));
        let is_full = open + count > most;
        host.reached_descriptors.update(|before| is_full.then_some(most).or(before));
        if is_full || host.is_out_of_descriptors.get() { Err(Errno(libc::EMFILE)) } else { Ok(()) }
    }

    /// `EAGAIN` unless `RLIMIT_NPROC` lets it start a thread or a child.
    pub fn check_threads(&self) -> Result<()> {
        let most = self.soft_limit(libc::RLIMIT_NPROC);
        let running = || {
            let all = with(|os| os.processes.of_host(self.host));
            all.iter().map(|process| process.threads.borrow().len().max(1) as u64).sum::<u64>()
        };
        if most == libc::RLIM_INFINITY || running() < most { Ok(()) } else { Err(Errno::AGAIN) }
    }
}

/// Fails the run once the host of `pid` has computed for as long as that process may, counting from
/// its CPU time `since`. Only hosts have a CPU time, so no process can be sent a true `SIGXCPU`.
fn check_cpu_time(pid: pid_t, since: Option<Duration>) {
    const LEAST_PAUSE: Duration = Duration::from_millis(100);
    let Some(process) = Process::by_pid(pid) else { return };
    let (host, seconds) = (process.host, process.soft_limit(libc::RLIMIT_CPU));
    let used = host::cpu_time(host);
    let since = since.unwrap_or(used);
    match Duration::from_secs(seconds).saturating_sub(used.saturating_sub(since)) {
        _ if seconds == libc::RLIM_INFINITY => {}
        Duration::ZERO => sim_kernel::fail(format!(
            "host {:?} has used the {seconds} s of CPU time that `RLIMIT_CPU` allows one of its \
             processes",
            host::name(host),
        )),
        left => {
            let pause = (left / host::cores(host) as u32).max(LEAST_PAUSE);
            event::schedule(pause, move || check_cpu_time(pid, Some(since)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hard_limit_only_comes_down() {
        let limits = Limits::default();
        assert_eq!(limits.set(libc::RLIMIT_NOFILE, [64, 128]), Ok(()));
        assert_eq!(limits.set(libc::RLIMIT_NOFILE, [128, 128]), Ok(()));
        assert_eq!(limits.set(libc::RLIMIT_NOFILE, [128, 129]), Err(Errno(libc::EPERM)));
        assert_eq!(limits.set(libc::RLIMIT_NOFILE, [128, 64]), Err(Errno::INVAL));
        assert_eq!(limits.set(16, [0, 0]), Err(Errno::INVAL));
    }
}
