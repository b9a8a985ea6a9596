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
use std::rc::Rc;

use libc::pid_t;
use sim_kernel::{End, HostId, ProcessId, Subsystem};

pub use process::{env, signal};

struct Os {
    hosts: host::Hosts,
    processes: process::Processes,
    net: RefCell<net::Net>,
    futexes: futex::Waits,
    date: clock::Date,
    watcher: Cell<Option<activity::Watcher>>,
    is_lent: Cell<bool>,
}

impl Os {
    fn new() -> Self {
        let hosts = host::Hosts::default();
        Self {
            processes: process::Processes::new(&hosts),
            hosts,
            net: RefCell::default(),
            futexes: futex::Waits::default(),
            date: clock::Date::default(),
            watcher: Cell::default(),
            is_lent: Cell::default(),
        }
    }
}

struct Slot(Rc<Os>);

impl Default for Slot {
    fn default() -> Self {
        sim_kernel::with(|_: &mut Hooks| ());
        Self(Rc::new(Os::new()))
    }
}

impl Subsystem for Slot {}

#[derive(Default)]
struct Lender;

impl Subsystem for Lender {}

#[derive(Default)]
struct Hooks;

impl Subsystem for Hooks {
    fn process_started(&mut self, id: ProcessId) {
        with(|os| os.processes.boot(id.host, &os.hosts));
    }

    /// A host's processes close their files first. What is left is what its kernel held.
    fn process_ended(&mut self, ProcessId { host, .. }: ProcessId, how: End) {
        with(|os| {
            os.processes.of_host(host).iter().for_each(|process| process.end(how));
            net::host_went_down(host, how);
            os.hosts.get(host).went_down(how);
        });
    }

    fn notes(&self) -> Vec<String> {
        with(|os| [os.net.borrow().notes(), os.hosts.notes(), os.processes.notes()].concat())
    }
}

/// Lends this run's `Os` to `f`, which must not block. Its wakes are put off until it returns.
#[inline(always)]
fn with<R>(f: impl FnOnce(&Os) -> R) -> R {
    let os = sim_kernel::with(|slot: &mut Slot| slot.0.clone());
    if os.is_lent.replace(true) {
        return f(&os);
    }
    sim_kernel::with(|_: &mut Lender| {
        let _back = sim_kernel::OnDrop(|| os.is_lent.set(false));
        f(&os)
    })
}

fn with_clock<R>(host: HostId, f: impl FnOnce(&clock::Date, &clock::HostClock) -> R) -> R {
    with(|os| f(&os.date, &os.hosts.get(host).clock))
}

fn with_entropy(host: HostId, f: impl FnOnce(&entropy::Pool)) {
    with(|os| f(&os.hosts.get(host).entropy));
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

fn current_pid() -> pid_t {
    with(|os| os.processes.current().pid)
}
