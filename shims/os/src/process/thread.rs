//! The threads of a process.

use std::cell::Cell;
use std::rc::Rc;

use libc::pid_t;
use sim_kernel::thread::{self, ThreadId};

use super::{Process, signal};
use crate::with;

/// One thread. That of the executor is made when it is first asked for.
pub struct Thread {
    /// From the same numbers as pids. The main thread has its process's.
    pub tid: pid_t,
    /// Whose it is.
    pub process: Rc<Process>,
    pub(super) cpu: Rc<crate::ipc::CpuClock>,
    pub(super) signals: signal::OfThread,
    /// What glibc's `pthread_self` gives on it.
    pub(super) block: Cell<libc::pthread_t>,
    /// The simulated thread that is this one, or serves it.
    simulated: Cell<Option<ThreadId>>,
}

impl Thread {
    /// The calling thread.
    pub fn current() -> Rc<Self> {
        let id = thread::current();
        // Events and the destructors of the dead run on threads that are not their own.
        if id.get() == 0 || sim_kernel::process::is_dead() {
            let process = Process::current();
            return Rc::new(Self::unlisted(process.pid, process));
        }
        let known = with(|os| os.processes.threads.borrow().get(&id).cloned());
        known.unwrap_or_else(|| {
            let process = Process::current();
            let is_main = thread::is_main() && process.thread(process.pid).is_none();
            let new =
                if is_main { Self::with_id(process.pid, &process) } else { Self::new(&process) };
            new.set_mask(process.signals.usual_mask.get());
            new.attach();
            new
        })
    }

    /// A new thread of `process`, for which a simulated thread has yet to [`attach`](Self::attach).
    pub fn new(process: &Rc<Process>) -> Rc<Self> {
        let is_main = !process.is_linked() && process.threads().is_empty();
        Self::with_id(if is_main { process.pid } else { with(|os| os.processes.new_id()) }, process)
    }

    /// From now until it exits, the calling simulated thread is this one.
    pub fn attach(self: &Rc<Self>) {
        let id = thread::current();
        self.simulated.set(Some(id));
        // SAFETY: it has no preconditions.
        self.block.set(sim_kernel::outside(|| unsafe { libc::pthread_self() }));
        let replaced = with(|os| {
            os.processes.any_traced.update(|any| any || !self.process.is_linked());
            os.processes.threads.borrow_mut().insert(id, self.clone())
        });
        match replaced {
            Some(replaced) if !Rc::ptr_eq(&replaced, self) => replaced.leave(),
            Some(_) => {}
            None => thread::at_exit(move || {
                with(|os| os.processes.threads.borrow_mut().remove(&id))
                    .inspect(|gone| gone.leave());
            }),
        }
    }

    /// What the calling thread, which this is, becomes by `execve`: the main thread.
    pub fn lead(&self) -> Rc<Self> {
        let main = Self::with_id(self.process.pid, &self.process);
        main.inherit(self, false);
        self.hand_pending_to(&main);
        main.attach();
        main
    }

    /// Takes no more signals, since it is exiting.
    pub fn leave(&self) {
        let mut threads = self.process.threads.borrow_mut();
        if threads.get(&self.tid).is_some_and(|listed| std::ptr::eq(listed.as_ptr(), self)) {
            threads.remove(&self.tid);
        }
        drop(threads);
        self.set_mask(!signal::Set::EMPTY);
    }

    pub(super) fn is_current(&self) -> bool {
        self.simulated.get() == Some(thread::current())
    }

    pub(super) fn simulated(&self) -> Option<ThreadId> {
        self.simulated.get()
    }

    fn with_id(tid: pid_t, process: &Rc<Process>) -> Rc<Self> {
        let new = Rc::new(Self::unlisted(tid, process.clone()));
        process.threads.borrow_mut().insert(tid, Rc::downgrade(&new));
        new
    }

    fn unlisted(tid: pid_t, process: Rc<Process>) -> Self {
        Self {
            tid,
            process,
            cpu: Rc::default(),
            signals: signal::OfThread::default(),
            block: Cell::new(0),
            simulated: Cell::new(None),
        }
    }
}
