//! Processes and their threads.
//!
//! Each boot of a host has a main process, which is *linked*: its code runs in our address space.
//! The processes that descend from it are *traced*: real programs, each of whose threads is served
//! by a simulated thread of the host.

pub mod about;
mod cpu_time;
pub mod env;
pub mod family;
pub mod heap;
mod limits;
pub mod pthread;
pub mod signal;
mod thread;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};

use libc::pid_t;
use sim_kernel::thread::ThreadId;
use sim_kernel::{End, HostId, Rng, Time};

pub use limits::{Limit, exhaust_descriptors, limit};
pub use thread::Thread;

use crate::host::Hosts;
use crate::ipc::CpuClock;
use crate::{fd, fs, with};

/// The parent of every main process.
const INIT: pid_t = 1;

/// The user and the group of every traced process.
pub const PROGRAM_USER: libc::uid_t = 1000;

/// One process.
pub struct Process {
    /// Unique in the run.
    pub pid: pid_t,
    /// Where it runs.
    pub host: HostId,
    /// The pid of its parent.
    pub parent: Cell<pid_t>,
    /// Linked processes share one table, in which each owns the entries that it made.
    pub descriptors: Rc<fd::Table>,
    /// Its working directory and `umask`.
    pub fs: RefCell<fs::Context>,
    /// Its children, its group and its session.
    pub family: family::Family,
    /// Stands still if it is linked.
    pub cpu: Rc<CpuClock>,
    started: Time,
    /// What `atexit` was given.
    exit_handlers: RefCell<Vec<Box<dyn FnOnce()>>>,
    environment: env::Environment,
    limits: limits::Limits,
    account: heap::Account,
    signals: signal::OfProcess,
    threads: RefCell<BTreeMap<pid_t, Weak<Thread>>>,
}

impl Process {
    /// The calling thread's.
    pub fn current() -> Rc<Self> {
        with(|os| os.processes.current())
    }

    /// The living process with this pid, on any host.
    pub fn by_pid(pid: pid_t) -> Option<Rc<Self>> {
        with(|os| os.processes.living.borrow().get(&pid).cloned())
    }

    /// Its thread with this id.
    pub fn thread(&self, tid: pid_t) -> Option<Rc<Thread>> {
        self.threads.borrow().get(&tid)?.upgrade()
    }

    /// Its threads, oldest first. Those of the executor are among them once they have waited.
    pub fn threads(&self) -> Vec<Rc<Thread>> {
        self.threads.borrow().values().filter_map(Weak::upgrade).collect()
    }

    /// Whether its code runs in our address space.
    pub fn is_linked(&self) -> bool {
        self.descriptors.is_shared()
    }

    /// Its user and its group. A linked process has the real ones.
    pub fn credentials(&self) -> (libc::uid_t, libc::gid_t) {
        // SAFETY: neither call has preconditions.
        let real = || unsafe { (libc::geteuid(), libc::getegid()) };
        if self.is_linked() { sim_kernel::outside(real) } else { (PROGRAM_USER, PROGRAM_USER) }
    }

    /// Makes a traced child, which has no thread yet.
    pub fn fork(&self) -> Rc<Self> {
        with(|os| {
            let pid = os.processes.new_id();
            let child = os.processes.add(Self {
                parent: Cell::new(self.pid),
                fs: self.fs.clone(),
                limits: self.limits.clone(),
                signals: self.signals.inherited(self.is_linked()),
                ..Self::new(pid, self.host, Rc::new(self.descriptors.inherited(self.pid, pid)))
            });
            self.family.add_child(&child);
            child.enforce_cpu_limit();
            child
        })
    }

    /// What `execve` does to a process.
    pub fn exec(&self) {
        self.descriptors.exec();
        self.signals.exec();
    }

    /// `atexit`.
    pub fn at_exit(&self, handler: impl FnOnce() + 'static) {
        self.exit_handlers.borrow_mut().push(Box::new(handler));
    }

    /// What `exit` does first: runs those handlers, the last first.
    pub fn run_exit_handlers(&self) {
        std::iter::from_fn(|| self.exit_handlers.borrow_mut().pop()).for_each(|handler| handler());
    }

    /// Gives up all that it holds. Its threads must make no more calls.
    pub fn end(&self, how: End) {
        with(|os| {
            let all = &os.processes;
            all.living.borrow_mut().remove(&self.pid);
            all.by_host.borrow_mut()[self.host.index()].living.retain(|&pid| pid != self.pid);
            os.futexes.process_ended(self.pid);
            os.files.mappings.process_ended(self.pid);
            self.descriptors.process_ended(self.pid, how);
            self.signals.process_ended();
            self.fs.take();
            self.account.close();
            for id in self.threads().iter().filter_map(|thread| thread.simulated()) {
                all.threads.borrow_mut().remove(&id);
            }
        });
    }

    fn new(pid: pid_t, host: HostId, descriptors: Rc<fd::Table>) -> Self {
        Self {
            pid,
            host,
            parent: Cell::new(INIT),
            descriptors,
            fs: RefCell::default(),
            family: family::Family::of_leader(pid),
            started: sim_kernel::clock::now(),
            cpu: Rc::default(),
            exit_handlers: RefCell::default(),
            environment: env::Environment::default(),
            limits: limits::Limits::default(),
            account: heap::Account::default(),
            signals: signal::OfProcess::default(),
            threads: RefCell::default(),
        }
    }
}

#[derive(Default)]
struct Roster {
    /// The latest, which stays after its death because its destructors still make calls.
    main: Option<Rc<Process>>,
    living: Vec<pid_t>,
}

/// The processes of a run.
pub(crate) struct Processes {
    living: RefCell<BTreeMap<pid_t, Rc<Process>>>,
    by_host: RefCell<Vec<Roster>>,
    threads: RefCell<BTreeMap<ThreadId, Rc<Thread>>>,
    /// Until there is a traced thread, a caller's host says which process it is.
    any_traced: Cell<bool>,
    last_id: Cell<pid_t>,
    linked_descriptors: Rc<fd::Table>,
    pthreads: pthread::Started,
    environ: env::Environ,
    shared_signals: signal::Shared,
}

impl Processes {
    pub fn new(hosts: &Hosts) -> Self {
        // Ids start above any that Linux gives out, so none names a real process. They vary with
        // the seed, because programs name temporary files after them and seeds run side by side.
        const PID_MAX_LIMIT: pid_t = 1 << 22;
        let all = Self {
            living: RefCell::default(),
            by_host: RefCell::default(),
            threads: RefCell::default(),
            any_traced: Cell::default(),
            last_id: Cell::new(PID_MAX_LIMIT + Rng::salted("pid", 0).below(1 << 24) as pid_t),
            linked_descriptors: Rc::new(fd::Table::shared(sim_kernel::is_isolated())),
            pthreads: pthread::Started::default(),
            environ: env::Environ::default(),
            shared_signals: signal::Shared::default(),
        };
        let known = (0..sim_kernel::host::count()).map(HostId::from_index);
        known.filter(|&host| sim_kernel::host::is_up(host)).for_each(|host| all.boot(host, hosts));
        all
    }

    /// Gives `host` a new main process.
    pub fn boot(&self, host: HostId, hosts: &Hosts) {
        let main = self.add_main(host);
        let host = hosts.get(host);
        main.environment.begin(main.host, &self.environ, &host.variables.borrow());
        main.limits.begin(main.host, &host.limits.borrow());
        main.enforce_memory_limit();
    }

    pub fn current(&self) -> Rc<Process> {
        self.traced().unwrap_or_else(|| self.main(sim_kernel::host::current()))
    }

    /// The caller's process, except that what is made to be shared belongs to no host's.
    pub fn owner(&self) -> Rc<Process> {
        self.traced().unwrap_or_else(|| self.main(sim_kernel::process::current().host))
    }

    /// The caller's process, if that is traced.
    #[inline(always)]
    pub fn traced(&self) -> Option<Rc<Process>> {
        if !self.any_traced.get() {
            return None;
        }
        let process = self.threads.borrow().get(&sim_kernel::thread::current())?.process.clone();
        (!process.is_linked()).then_some(process)
    }

    #[inline(always)]
    pub fn linked_descriptors(&self) -> &fd::Table {
        &self.linked_descriptors
    }

    /// The living processes of `host`, oldest first.
    pub fn of_host(&self, host: HostId) -> Vec<Rc<Process>> {
        let (rosters, living) = (self.by_host.borrow(), self.living.borrow());
        let pids = rosters.get(host.index()).map_or(&[][..], |roster| &roster.living);
        pids.iter().map(|pid| living[pid].clone()).collect()
    }

    pub fn notes(&self) -> Vec<String> {
        self.shared_signals.notes()
    }

    fn main(&self, host: HostId) -> Rc<Process> {
        let known = self.by_host.borrow().get(host.index()).and_then(|roster| roster.main.clone());
        known.unwrap_or_else(|| self.add_main(host))
    }

    fn add_main(&self, host: HostId) -> Rc<Process> {
        let main = self.add(Process::new(self.new_id(), host, self.linked_descriptors.clone()));
        self.by_host.borrow_mut()[host.index()].main = Some(main.clone());
        main
    }

    fn add(&self, process: Process) -> Rc<Process> {
        let (process, mut rosters) = (Rc::new(process), self.by_host.borrow_mut());
        let length = rosters.len().max(process.host.index() + 1);
        rosters.resize_with(length, Roster::default);
        rosters[process.host.index()].living.push(process.pid);
        self.living.borrow_mut().insert(process.pid, process.clone());
        process
    }

    fn new_id(&self) -> pid_t {
        self.last_id.update(|last| last + 1);
        self.last_id.get()
    }
}

impl Drop for Processes {
    /// A thread that is blocked for good holds on to its process, which must not keep files open.
    fn drop(&mut self) {
        drop(std::mem::take(&mut self.environ));
        self.linked_descriptors.clear();
        for process in self.living.take().into_values() {
            process.descriptors.clear();
            process.fs.take();
        }
    }
}
