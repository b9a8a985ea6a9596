//! Signals. A process owns its actions, and each of its threads a mask. Both have a queue.
//!
//! A signal for a traced process is only queued, and ends a wait of the thread that is to take it;
//! whoever serves that thread takes it from there. One for a linked process is acted on here, as
//! `linked.rs` says.

mod abi;
mod descriptor;
mod linked;
mod listener;
mod queue;
pub(crate) mod timers;
mod wait;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::BitOr;
use std::rc::{Rc, Weak};
use std::task::Waker;

use libc::c_int;
use sim_kernel::{HostId, cpu, host, wake_later};

pub use abi::{Action, Effect, Info, LAST, Set, Stack, is_fault};
pub(crate) use descriptor::SignalFd;
pub(super) use linked::Shared;
pub(crate) use linked::add_doorbell;
pub use listener::{Listener, listen};
pub(crate) use wait::block_on;

use super::{Process, Thread};
use crate::clock::Deadline;
use crate::with;
use queue::Queue;

/// Sends `signal` to the main process of `host`, if it is up, as its supervisor would.
pub fn send(host: HostId, signal: c_int) {
    cpu::catch_up();
    if host::is_up(host) && !sim_kernel::process::is_dead() {
        let info = Info::new(signal, libc::SI_USER).sent_by(super::INIT, 0);
        let main = with(|os| os.processes.main(host));
        cpu::uncharged(|| main.stand_in().unwrap_or(main).send(info));
    }
}

/// Sends the calling thread a signal that its own call has earned.
pub(crate) fn raise(signal: c_int) {
    cpu::catch_up();
    if !sim_kernel::process::is_dead() {
        let thread = Thread::current();
        let (pid, user) = (thread.process.pid, thread.process.credentials().0);
        thread.send(Info::new(signal, libc::SI_USER).sent_by(pid, user));
    }
}

/// A process's side.
#[derive(Default)]
pub(super) struct OfProcess {
    actions: RefCell<BTreeMap<c_int, Action>>,
    pending: Queue,
    /// The mask of the executor's threads, until they set their own.
    pub(super) usual_mask: Cell<Set>,
    descriptors: RefCell<Vec<Weak<SignalFd>>>,
    listeners: listener::Listeners,
    doorbells: RefCell<Vec<Rc<crate::fd::OpenFile>>>,
    timers: timers::Timers,
}

impl OfProcess {
    /// What `fork` copies. The handlers of a linked process mean nothing to a program, and Rust
    /// gives its children the default for `SIGPIPE`.
    pub(super) fn inherited(&self, is_linked: bool) -> Self {
        let mut actions = self.actions.borrow().clone();
        actions
            .retain(|&signal, action| !is_linked || !action.catches() && signal != libc::SIGPIPE);
        Self { actions: actions.into(), descriptors: self.descriptors.clone(), ..Self::default() }
    }

    pub(super) fn exec(&self) {
        self.actions.borrow_mut().retain(|_, action| !action.catches());
        self.timers.exec();
    }

    pub(super) fn process_ended(&self) {
        self.timers.process_ended();
        self.listeners.process_ended();
        self.doorbells.take();
    }
}

/// A thread's side.
#[derive(Default)]
pub(super) struct OfThread {
    mask: Cell<Set>,
    saved_mask: Cell<Option<Set>>,
    /// What it waits for in `sigtimedwait`.
    awaited: Cell<Set>,
    pending: Queue,
    stack: Cell<Stack>,
    is_interrupted: Cell<bool>,
    /// Whether its wait has a deadline, and no clock has changed since that was worked out.
    has_deadline: Cell<bool>,
    /// That of a traced thread's interrupted wait, which holds when the call is made again.
    kept_deadline: Cell<Option<Deadline>>,
    /// While it is in a wait that a signal ends.
    waker: RefCell<Option<Waker>>,
}

impl Process {
    /// What it does about `signal`.
    pub fn action(&self, signal: c_int) -> Action {
        match self.signals.actions.borrow().get(&signal) {
            Some(&action) => action,
            None if self.is_linked() => linked::first_action(self, signal),
            None => Action::default(),
        }
    }

    /// `sigaction`. Returns the old action.
    pub fn exchange_action(&self, signal: c_int, mut new: Option<Action>) -> Action {
        let mut old = self.action(signal);
        self.signals.listeners.stand_in(signal, &mut old, new.as_mut());
        new.inspect(|&new| self.set_action(signal, new));
        old
    }

    /// Changes what it does about `signal`.
    pub fn set_action(&self, signal: c_int, action: Action) {
        if Set::UNCATCHABLE.contains(signal) {
            return;
        }
        let action = Action { mask: action.mask & !Set::UNCATCHABLE, ..action };
        self.signals.actions.borrow_mut().insert(signal, action);
        if self.is_linked() {
            linked::share_action(self, signal, action);
        }
        if action.ignores(signal) {
            self.discard(Set::of(signal));
        }
    }

    /// Sends a signal to whichever of its threads will take it.
    pub fn send(self: &Rc<Self>, info: Info) {
        self.post(info, None);
    }

    fn post(self: &Rc<Self>, info: Info, to: Option<Rc<Thread>>) {
        let signal = info.signal;
        if Self::by_pid(self.pid).is_none() {
            return;
        }
        match Effect::of(signal) {
            Effect::Stop => self.discard(Set::of(libc::SIGCONT)),
            Effect::Continue => {
                self.discard(
                    (libc::SIGSTOP..=libc::SIGTTOU).map(Set::of).fold(Set::EMPTY, Set::bitor),
                );
            }
            _ => {}
        }
        let taker = match &to {
            Some(thread) => Some(thread.clone()).filter(|thread| thread.wants(signal)),
            None => self.choose_taker(signal),
        };
        if self.is_linked() && linked::deliver(self, info, taker.as_ref(), to.is_some()) {
            return;
        }
        let is_blocked = taker.as_ref().is_none_or(|thread| thread.blocks(signal));
        if !is_blocked && signal != libc::SIGCONT && self.action(signal).ignores(signal) {
            return;
        }
        to.as_ref().map_or(&self.signals.pending, |thread| &thread.signals.pending).push(info);
        taker.inspect(|thread| thread.wake());
        self.refresh_descriptors(Set::of(signal));
    }

    /// As on Linux, the main thread unless it blocks the signal. `None` also for a main thread
    /// that has made no call yet.
    fn choose_taker(&self, signal: c_int) -> Option<Rc<Thread>> {
        let main = self.thread(self.pid);
        if main.as_ref().map_or_else(|| linked::has_main_thread(self), |main| main.wants(signal)) {
            return main;
        }
        let willing = self.threads().into_iter().filter(|thread| thread.wants(signal));
        willing.min_by_key(|thread| (!thread.is_current(), !thread.is_waiting()))
    }

    fn discard(&self, signals: Set) {
        self.signals.pending.discard(signals);
        self.threads().iter().for_each(|thread| thread.signals.pending.discard(signals));
        self.refresh_descriptors(Set::EMPTY);
    }
}

impl Thread {
    /// Sends a signal to this thread alone.
    pub fn send(self: &Rc<Self>, info: Info) {
        self.process.post(info, Some(self.clone()));
    }

    /// The signals that it blocks.
    pub fn mask(&self) -> Set {
        self.signals.mask.get()
    }

    /// `sigprocmask`. A linked thread then has to [`run_handlers`](Self::run_handlers).
    pub fn set_mask(&self, mask: Set) {
        self.signals.mask.set(mask & !Set::UNCATCHABLE);
        // What it was to take, it now leaves to the others.
        let left = self.process.signals.pending.set() & mask;
        for signal in (1..=LAST).filter(|&signal| left.contains(signal)) {
            self.process.choose_taker(signal).inspect(|other| other.wake());
        }
    }

    /// The mask to go back to, if a call that has its own, such as `sigsuspend`, was interrupted.
    pub fn take_saved_mask(&self) -> Option<Set> {
        self.signals.saved_mask.take()
    }

    /// Takes on the mask of the thread that made it, and after a `fork` its signal stack too.
    pub fn inherit(&self, from: &Self, is_fork: bool) {
        self.signals.mask.set(from.mask());
        if is_fork && !from.process.is_linked() {
            self.set_stack(from.stack());
        }
    }

    /// As `sigaltstack` set it.
    pub fn stack(&self) -> Stack {
        self.signals.stack.get()
    }

    /// `sigaltstack`.
    pub fn set_stack(&self, stack: Stack) {
        self.signals.stack.set(stack);
    }

    /// What is pending for it or for its process, blocked or not.
    #[inline(always)]
    pub fn pending(&self) -> Set {
        self.signals.pending.set() | self.process.signals.pending.set()
    }

    /// The pending signals that it is to take. A program's threads leave the handlers for those of the
    /// process to the main thread, if that will have them: Python runs them nowhere else.
    #[inline]
    pub fn due(&self) -> Set {
        let due = self.pending() & !self.mask();
        if due == Set::EMPTY || self.process.is_linked() || self.tid == self.process.pid {
            return due;
        }
        let unwanted = self.process.thread(self.process.pid).map_or(due, |main| main.mask());
        let is_uncaught =
            |&signal: &c_int| due.contains(signal) && !self.process.action(signal).catches();
        let uncaught = (1..=LAST).filter(is_uncaught).map(Set::of).fold(Set::EMPTY, Set::bitor);
        due & (self.signals.pending.set() | unwanted | uncaught)
    }

    /// Whether any is [`due`](Self::due).
    #[inline(always)]
    pub fn has_signal(&self) -> bool {
        self.due() != Set::EMPTY
    }

    /// Takes the next of the pending signals that are `allowed`.
    pub fn take_signal(&self, allowed: Set) -> Option<Info> {
        let own = self.signals.pending.take(allowed);
        let info = own.or_else(|| self.process.signals.pending.take(allowed))?;
        self.process.refresh_descriptors(Set::EMPTY);
        Some(info)
    }

    /// Ends its wait with `EINTR`, and every later one, so that it can leave.
    pub fn interrupt(&self) {
        self.signals.is_interrupted.set(true);
        self.wake();
    }

    pub(super) fn hand_pending_to(&self, heir: &Self) {
        while let Some(info) = self.signals.pending.take(!Set::EMPTY) {
            heir.signals.pending.push(info);
        }
    }

    fn blocks(&self, signal: c_int) -> bool {
        self.mask().contains(signal)
    }

    fn wants(&self, signal: c_int) -> bool {
        !self.blocks(signal) || self.signals.awaited.get().contains(signal)
    }

    fn is_waiting(&self) -> bool {
        self.signals.waker.borrow().is_some()
    }

    fn wake(&self) {
        let waker = self.signals.waker.borrow().clone();
        waker.into_iter().for_each(wake_later);
    }
}
