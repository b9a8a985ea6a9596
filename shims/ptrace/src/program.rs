//! A process whose code runs in tracees.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::future::poll_fn;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::task::{Poll, Waker};

use libc::{c_int, pid_t};
use sim_kernel::{End, Time, clock, host, thread};
use sim_os::process::{Process, Thread};
use sim_os::signal::is_fault;

use crate::load::Loaded;
use crate::machine::Machine;
use crate::space::Space;
use crate::tracee::Tracee;

/// One thread, and the tracee that runs it.
#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) thread: Rc<Thread>,
    pub(crate) tracee: Rc<Tracee>,
    /// The head of the list of robust locks that it holds, or 0.
    pub(crate) robust_list: Rc<Cell<u64>>,
}

impl Member {
    /// Marks its robust locks as those of a dead owner. As on Linux, a bad address ends the list.
    pub(crate) fn orphan_locks(&self, space: &Space) -> Option<()> {
        const MAX_LOCKS: usize = 2048;
        const WAITERS: u32 = 1 << 31;
        const OWNER_DIED: u32 = 1 << 30;
        let head = Some(self.robust_list.take()).filter(|&head| head != 0)?;
        let [mut entry, offset, pending] = self.tracee.read_words(head).ok()?;
        let orphan = |entry: u64| {
            // The lowest bit says that the lock inherits priority.
            let (lock, mut word) = ((entry & !1).wrapping_add(offset), [0; 4]);
            self.tracee.read(lock, &mut word).ok()?;
            let word = u32::from_ne_bytes(word);
            if word & !(WAITERS | OWNER_DIED) == self.thread.tid as u32 {
                self.tracee.write(lock, &(word & WAITERS | OWNER_DIED).to_ne_bytes()).ok()?;
                space.futex(lock as usize, false).wake(1);
            }
            Some(())
        };
        for _ in 0..MAX_LOCKS {
            if entry == head {
                break;
            }
            orphan(entry)?;
            [entry] = self.tracee.read_words(entry & !1).ok()?;
        }
        if pending == 0 { Some(()) } else { orphan(pending) }
    }
}

/// What a program is doing as a whole.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Phase {
    Running,
    /// By a signal.
    Stopped,
    /// All threads but this one leave, so that it can run another file.
    Replacing(pid_t),
    /// All threads leave, and the last ends the process.
    Exiting(ExitStatus),
}

pub(crate) struct Program {
    pub(crate) process: Rc<Process>,
    pub(crate) machine: Rc<Machine>,
    pub(crate) began: Time,
    pub(crate) loaded: RefCell<Rc<Loaded>>,
    /// A child of `vfork` has its parent's.
    pub(crate) space: RefCell<Rc<Space>>,
    /// By thread id.
    pub(crate) members: RefCell<BTreeMap<pid_t, Member>>,
    /// What `execve` has loaded. It waits here, as the stack of a thread that dies is never unwound.
    pub(crate) successor: Cell<Option<Tracee>>,
    /// Whether it has ever brought a signal on itself, by a fault or by `abort`.
    pub(crate) has_faulted: Cell<bool>,
    /// What it is blamed for, unless its status tells its parent of a failure.
    untold: Rc<Cell<Option<String>>>,
    phase: Cell<Phase>,
    waiters: RefCell<Vec<Waker>>,
}

impl Program {
    pub(crate) fn new(process: Rc<Process>, machine: Rc<Machine>) -> Self {
        Self {
            process,
            machine,
            began: clock::now(),
            loaded: RefCell::default(),
            space: RefCell::default(),
            members: RefCell::default(),
            successor: Cell::new(None),
            has_faulted: Cell::new(false),
            untold: Rc::default(),
            phase: Cell::new(Phase::Running),
            waiters: RefCell::default(),
        }
    }

    pub(crate) fn space(&self) -> Rc<Space> {
        self.space.borrow().clone()
    }

    pub(crate) fn phase(&self) -> Phase {
        self.phase.get()
    }

    /// Moves on to `phase`, unless it is exiting already.
    pub(crate) fn enter(&self, phase: Phase) {
        if !matches!(self.phase(), Phase::Exiting(_)) {
            self.phase.set(phase);
            let members = self.members.borrow().clone();
            let leaving = members.values().filter(|member| self.dismisses(member.thread.tid));
            leaving.for_each(|member| member.thread.interrupt());
            self.changed();
        }
    }

    /// Whether the thread `tid` has to leave.
    pub(crate) fn dismisses(&self, tid: pid_t) -> bool {
        match self.phase() {
            Phase::Running | Phase::Stopped => false,
            Phase::Replacing(survivor) => tid != survivor,
            Phase::Exiting(_) => true,
        }
    }

    /// Ready once `holds`, which is tried again whenever the program has [`changed`](Self::changed).
    pub(crate) fn until(&self, holds: impl Fn() -> bool) -> impl Future<Output = ()> {
        poll_fn(move |context| {
            if holds() {
                return Poll::Ready(());
            }
            self.waiters.borrow_mut().push(context.waker().clone());
            Poll::Pending
        })
    }

    /// Blocks [`until`](Self::until) then, whatever signals come.
    pub(crate) fn wait_until(&self, what: &'static str, holds: impl Fn() -> bool) {
        thread::block_on(what, None, self.until(holds));
    }

    pub(crate) fn changed(&self) {
        self.waiters.take().into_iter().for_each(sim_kernel::wake_later);
    }

    /// Gives up all that it holds of the real machine.
    pub(crate) fn release(&self) {
        self.members.take().values().for_each(|member| member.tracee.kill());
        self.successor.take();
        self.space.take();
    }

    /// It dies of a `signal` that it has brought on itself.
    pub(crate) fn crash(&self, signal: c_int) {
        let status = ExitStatus::from_raw(signal);
        self.blame(format_args!("crashed with {status}"));
        self.enter(Phase::Exiting(status));
    }

    /// Fails the run, unless its host allows panics. If the user's own code has started it, that is
    /// the judge of its status, so it has until the end of the run to exit with a failure.
    pub(crate) fn blame(&self, what: impl Display) {
        if host::allows_panics(self.process.host) {
            return;
        }
        if self.linked_parent().is_none_or(|parent| parent.stand_in().is_some()) {
            return self.fail(what);
        }
        let untold = self.untold.clone();
        if untold.replace(Some(self.report(what))).is_none() {
            sim_kernel::before_passing(move || {
                untold.take().into_iter().for_each(sim_kernel::fail)
            });
        }
    }

    /// Ends the process, whose threads have left.
    pub(crate) fn exit(&self, status: ExitStatus) {
        let is_failure = status.signal().map_or(!status.success(), is_fault);
        self.untold.take().filter(|_| !is_failure).into_iter().for_each(sim_kernel::fail);
        // A hook may have logged the panic in any form, or elsewhere.
        let is_host = self.linked_parent().is_some_and(|parent| parent.stand_in().is_some());
        if is_host && status.code().map(End::Exit) == Some(End::PANIC) {
            self.blame("exited with code 101, as Rust does after a panic");
        }
        self.process.exit(status);
    }

    fn linked_parent(&self) -> Option<Rc<Process>> {
        Process::by_pid(self.process.parent.get()).filter(|parent| parent.is_linked())
    }

    /// Fails the run. `what` completes a sentence about the program.
    pub(crate) fn fail(&self, what: impl Display) {
        sim_kernel::fail(self.report(what));
    }

    fn report(&self, what: impl Display) -> String {
        let (path, host) = (&self.loaded.borrow().invocation.path, self.process.host);
        format!("the program {path:?} on host {:?} {what}", host::name(host))
    }
}
