//! The simulated operating system of the async-sim simulator.
//!
//! Each run has one `Os`, which owns its hosts, its processes and its network. The modules are
//! layers, and each uses only those before it:
//!
//! 1. `errno`, [`futex`] and [`memory`];
//! 2. the models: [`clock`], [`entropy`], [`fd`], [`ipc`], [`net`] and [`fs`];
//! 3. `host` and [`process`], which hold the models' state;
//! 4. [`syscall`], the one way in for programs.
//!
//! A model never sees a host or a process. The functions below lend it its own part of them.

pub mod activity;
pub mod clock;
pub mod entropy;
mod errno;
pub mod fd;
pub mod fs;
pub mod futex;
mod host;
pub mod ipc;
pub mod memory;
pub mod net;
pub mod process;
pub mod syscall;

use std::cell::{Cell, RefCell};

use libc::pid_t;
use sim_kernel::layer::{self, Layer, Owner};
use sim_kernel::{End, HostId, ProcessId};

pub use process::{env, signal};

struct Os {
    hosts: host::Hosts,
    processes: process::Processes,
    net: RefCell<net::Net>,
    files: fs::Files,
    futexes: futex::Waits,
    date: clock::Date,
    watcher: Cell<Option<activity::Watcher>>,
}

impl Default for Os {
    fn default() -> Self {
        let hosts = host::Hosts::default();
        Self {
            processes: process::Processes::new(&hosts),
            hosts,
            net: RefCell::default(),
            files: fs::Files::new(process::about::supply),
            futexes: futex::Waits::default(),
            date: clock::Date::default(),
            watcher: Cell::default(),
        }
    }
}

impl Owner for Os {
    const LAYER: Layer = Layer::Os;

    fn process_started(&self, id: ProcessId) {
        self.processes.boot(id.host, &self.hosts);
    }

    /// A host's processes close their files first. What is left is what its kernel held.
    fn process_ended(&self, ProcessId { host, .. }: ProcessId, how: End) {
        self.processes.of_host(host).iter().for_each(|process| process.end(how));
        net::host_went_down(host, how);
        self.hosts.get(host).went_down(how);
    }

    fn notes(&self) -> Vec<String> {
        [self.net.borrow().notes(), self.files.notes(), self.hosts.notes(), self.processes.notes()]
            .concat()
    }
}

/// Lends this run's `Os` to `f`, which must not block. Its wakes are put off until it returns.
#[inline(always)]
fn with<R>(f: impl FnOnce(&Os) -> R) -> R {
    layer::with(f)
}

fn with_clock<R>(host: HostId, f: impl FnOnce(&clock::Date, &clock::HostClock) -> R) -> R {
    with(|os| f(&os.date, &os.hosts.get(host).clock))
}

fn with_entropy(host: HostId, f: impl FnOnce(&entropy::Pool)) {
    with(|os| f(&os.hosts.get(host).entropy));
}

fn with_files<R>(f: impl FnOnce(&fs::Files) -> R) -> R {
    with(|os| f(&os.files))
}

fn with_mounts<R>(host: HostId, f: impl FnOnce(&fs::Mounts) -> R) -> R {
    with(|os| f(&os.hosts.get(host).mounts))
}

fn with_fs_context<R>(f: impl FnOnce(&mut fs::Context) -> R) -> R {
    with(|os| f(&mut os.processes.current().fs.borrow_mut()))
}

#[inline(always)]
fn with_descriptors<R>(f: impl FnOnce(&fd::Table) -> R) -> R {
    with(|os| match os.processes.traced() {
        Some(process) => f(&process.descriptors),
        None => f(os.processes.linked_descriptors()),
    })
}

/// The process that owns what the caller opens.
fn owner_pid() -> pid_t {
    with(|os| os.processes.owner().pid)
}

fn is_linked() -> bool {
    with(|os| os.processes.traced().is_none())
}

fn user() -> libc::uid_t {
    process::Process::current().credentials().0
}

/// The caller's `RLIMIT_FSIZE`.
fn largest_file() -> u64 {
    process::Process::current().soft_limit(libc::RLIMIT_FSIZE)
}

/// Tells the caller that it has run into that limit.
fn file_too_large() -> errno::Errno {
    signal::raise(libc::SIGXFSZ);
    errno::Errno(libc::EFBIG)
}

/// Whether the caller's host has a process with this pid.
fn is_alive_here(pid: pid_t) -> bool {
    process::Process::by_pid(pid).is_some_and(|it| it.host == sim_kernel::host::current())
}

fn current_pid() -> pid_t {
    with(|os| os.processes.current().pid)
}

/// Whether a signal would end a wait of the calling thread's.
fn has_signal() -> bool {
    process::Thread::current().has_signal()
}

/// Blocks the calling thread, until `future` is ready, `deadline` comes or a signal ends the wait.
fn block_on<F: Future>(
    what: &'static str,
    deadline: impl Into<clock::Deadline>,
    restart: errno::Restart,
    future: F,
) -> errno::Result<Option<F::Output>> {
    signal::block_on(what, deadline.into(), restart, future)
}

/// Has the threads of `host` that wait for a deadline look at it again.
fn clock_changed(host: HostId) {
    with(|os| {
        let processes = os.processes.of_host(host);
        processes.iter().flat_map(|process| process.threads()).for_each(|thread| thread.retime());
    });
}
