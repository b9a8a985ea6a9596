//! Listeners, which stand for tokio's handler where tokio is ours.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::mem;
use std::task::{Context, Poll, Waker};

use libc::c_int;
use sim_kernel::{cpu, inside, wake_later};

use super::Action;
use crate::process::Process;
use crate::with;

/// Receives one kind of signal. Several that arrive between two polls count as one.
#[derive(Debug)]
pub struct Listener {
    pid: libc::pid_t,
    signal: c_int,
    id: u64,
}

/// Starts to listen. The calling process is spared the default action until it asks for it again.
pub fn listen(signal: c_int) -> Listener {
    cpu::catch_up();
    let process = with(|os| os.processes.owner());
    let Listeners { next_id, inboxes, .. } = &process.signals.listeners;
    let id = next_id.replace(next_id.get() + 1);
    inboxes.borrow_mut().entry(signal).or_default().insert(id, Inbox::default());
    Listener { pid: process.pid, signal, id }
}

impl Listener {
    /// Ready if the signal has arrived since this listener was made or was last ready.
    pub fn poll_recv(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let mut waker = Some(context.waker().clone());
        let arrived = self.with_inboxes(|inboxes| {
            let inbox = inboxes.get_mut(&self.id)?;
            if !inbox.arrived {
                mem::swap(&mut inbox.waker, &mut waker);
            }
            mem::take(&mut inbox.arrived).then_some(())
        });
        arrived.map_or(Poll::Pending, Poll::Ready)
    }

    fn with_inboxes<R>(&self, f: impl FnOnce(&mut BTreeMap<u64, Inbox>) -> Option<R>) -> Option<R> {
        f(Process::by_pid(self.pid)?
            .signals
            .listeners
            .inboxes
            .borrow_mut()
            .get_mut(&self.signal)?)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if inside() {
            self.with_inboxes(|inboxes| inboxes.remove(&self.id));
        }
    }
}

#[derive(Default)]
struct Inbox {
    arrived: bool,
    waker: Option<Waker>,
}

/// Those of one process.
#[derive(Default)]
pub(super) struct Listeners {
    next_id: Cell<u64>,
    inboxes: RefCell<BTreeMap<c_int, BTreeMap<u64, Inbox>>>,
    /// The signals for which the process has since chosen an action without a handler.
    displaced: RefCell<BTreeSet<c_int>>,
}

impl Listeners {
    /// Whether tokio's handler would be installed for `signal`.
    pub fn hear(&self, signal: c_int) -> bool {
        self.inboxes.borrow().contains_key(&signal) && !self.displaced.borrow().contains(&signal)
    }

    /// Makes both sides of a `sigaction` look as if tokio had a handler, which can be replaced and
    /// put back.
    pub fn stand_in(&self, signal: c_int, old: &mut Action, new: Option<&mut Action>) {
        extern "C" fn handler(_: c_int) {}
        let handler = handler as *const () as usize;
        if self.hear(signal) && !old.catches() {
            old.handler = handler;
        }
        let Some(new) = new.filter(|_| self.inboxes.borrow().contains_key(&signal)) else { return };
        let mut displaced = self.displaced.borrow_mut();
        _ = if new.catches() { displaced.remove(&signal) } else { displaced.insert(signal) };
        if new.handler == handler {
            *new = Action::default();
        }
    }

    pub fn deliver(&self, signal: c_int) {
        // A wake may drop a task and its listener, so it is put off until the borrow is over.
        with(|_| {
            let mut inboxes = self.inboxes.borrow_mut();
            for inbox in inboxes.get_mut(&signal).into_iter().flat_map(BTreeMap::values_mut) {
                inbox.arrived = true;
                inbox.waker.take().into_iter().for_each(wake_later);
            }
        });
    }

    pub fn process_ended(&self) {
        let inboxes = self.inboxes.take().into_values().flat_map(BTreeMap::into_values);
        inboxes.filter_map(|inbox| inbox.waker).for_each(wake_later);
    }
}
