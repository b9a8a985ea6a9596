//! Acting on the signals of a linked process.
//!
//! The thread that Linux would choose runs the handler, wherever it has stopped and with the locks
//! that it holds. A new thread stands in only for one that is between two tasks, or has yet to start.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io::IoSlice;
use std::rc::Rc;
use std::{mem, ptr};

use libc::{c_int, c_void};
use sim_kernel::task::Spawn;
use sim_kernel::{
    End, HostId, Statics, ambient, cpu, host, image, is_isolated, outside, process, thread,
};

use super::{Action, Effect, Info, Set, is_fault};
use crate::fd::OpenFile;
use crate::process::{Process, Thread};
use crate::with;

/// Returns whether the signal is dealt with. If not, it has to be queued.
pub(super) fn deliver(
    process: &Rc<Process>,
    info: Info,
    taker: Option<&Rc<Thread>>,
    is_for_one_thread: bool,
) -> bool {
    let signal = info.signal;
    if signal == libc::SIGCONT {
        host::resume(process.host);
    }
    let is_blocked = match taker {
        Some(thread) => thread.blocks(signal),
        None => is_for_one_thread || process.signals.usual_mask.get().contains(signal),
    };
    if is_blocked {
        return false;
    }
    let has_handler = process.action(signal).catches();
    let is_caught = has_handler || process.signals.listeners.hear(signal);
    match taker {
        Some(thread) if is_caught && thread.is_current() => {
            thread.signals.pending.push(info);
            thread.run_handlers();
        }
        Some(thread) if is_caught && thread.is_waiting() => {
            thread.signals.pending.push(info);
            thread.wake();
        }
        Some(thread) if has_handler && thread.interject() => thread.signals.pending.push(info),
        _ if has_handler => {
            let options = thread::Options { name: Some("signal handler".into()), stack_size: None };
            Spawn::new().host(process.host).thread(options, move || {
                let thread = Thread::current();
                thread.signals.mask.set(thread.mask() & !Set::of(signal));
                thread.signals.pending.push(info);
                thread.run_handlers();
            });
        }
        _ => _ = act_without_handler(process, signal),
    }
    true
}

impl Thread {
    /// Acts on what the calling thread, which this is, has pending and does not block. If anything
    /// was caught, tells whether the first had `SA_RESTART`.
    pub fn run_handlers(&self) -> Option<bool> {
        let mut restarts = None;
        while let Some(info) = self.take_signal(!self.mask()) {
            let action = self.process.action(info.signal);
            if action.catches() {
                restarts.get_or_insert(action.has(libc::SA_RESTART));
                self.process.signals.listeners.deliver(info.signal);
                self.call(action, info);
            } else if act_without_handler(&self.process, info.signal) {
                restarts.get_or_insert(true);
            }
        }
        restarts
    }

    fn interject(&self) -> bool {
        let handle = || {
            if !process::is_dead() {
                Self::current().run_handlers();
                let _ = cpu::try_catch_up();
            }
        };
        self.simulated().is_some_and(|id| thread::interject(self.process.host, id, handle))
    }

    fn call(&self, action: Action, mut info: Info) {
        type Handler = unsafe extern "C" fn(c_int, *mut Info, *mut c_void);
        let (signal, before) = (info.signal, self.mask());
        let itself = if action.has(libc::SA_NODEFER) { Set::EMPTY } else { Set::of(signal) };
        self.signals.mask.set(before | action.mask | itself);
        if action.has(libc::SA_RESETHAND) {
            self.process.set_action(signal, Action::default());
        }
        // SAFETY: it was installed to be called like this; a handler without `SA_SIGINFO` ignores
        // the last two arguments. Zeroes are a valid context.
        unsafe {
            let mut context: libc::ucontext_t = mem::zeroed();
            mem::transmute::<usize, Handler>(action.handler)(
                signal,
                &mut info,
                (&raw mut context).cast(),
            );
        }
        self.signals.mask.set(before);
        ring_doorbells(&self.process, signal);
    }
}

/// Returns whether a listener, which stands for tokio's handler, has caught it.
fn act_without_handler(process: &Process, signal: c_int) -> bool {
    if process.signals.listeners.hear(signal) {
        process.signals.listeners.deliver(signal);
        return true;
    }
    match Effect::of(signal) {
        _ if process.action(signal).ignores(signal) => {}
        Effect::Stop => host::pause(process.host),
        _ => host::stop(process.host, End::Signal(signal)),
    }
    false
}

pub(super) fn has_main_thread(process: &Process) -> bool {
    process.is_linked() && process::has_main(process.host)
}

/// What hosts have in common where they share statics: libraries install a handler once, and
/// remember in a static that they have.
#[derive(Default)]
pub(in crate::process) struct Shared {
    actions: RefCell<BTreeMap<c_int, Action>>,
    last_rung: Cell<Option<(HostId, c_int)>>,
}

impl Shared {
    pub(in crate::process) fn notes(&self) -> Vec<String> {
        let note = |(host, signal)| {
            format!(
                "signal {signal}, sent to {:?}, went to a handler that all hosts share, so their \
                 listeners heard it too; only hosts with statics of their own keep them apart",
                host::name(host)
            )
        };
        self.last_rung.get().map(note).into_iter().collect()
    }
}

fn all_share_statics() -> bool {
    image::statics() == Statics::Shared
}

fn has_the_tests_statics(process: &Process) -> bool {
    process.host <= HostId::TEST || all_share_statics()
}

/// Whether the real process has no use of its own for `signal`. The watchdog ticks with `SIGALRM`,
/// and each stop of a traced program raises `SIGCHLD`.
fn is_spare(signal: c_int) -> bool {
    match signal {
        libc::SIGALRM => !is_isolated(),
        libc::SIGCHLD => ambient::is_current(),
        _ => !is_fault(signal),
    }
}

/// The action of a process that has set none.
pub(super) fn first_action(process: &Process, signal: c_int) -> Action {
    // SAFETY: zeroes are a valid action, and with no new one the call only reads.
    let real = || unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        outside(|| libc::sigaction(signal, ptr::null(), &mut action));
        Action::from(action)
    };
    let shared = || {
        let known = with(|os| os.processes.shared_signals.actions.borrow().get(&signal).copied());
        known.or_else(|| is_spare(signal).then(real)).filter(|action| action.catches())
    };
    // Rust's runtime ignores SIGPIPE before `main`.
    let default = if signal == libc::SIGPIPE { Action::IGNORE } else { Action::default() };
    has_the_tests_statics(process).then(shared).flatten().unwrap_or(default)
}

pub(super) fn share_action(process: &Process, signal: c_int, action: Action) {
    if !has_the_tests_statics(process) {
        return;
    }
    if is_isolated() || !is_spare(signal) {
        with(|os| os.processes.shared_signals.actions.borrow_mut().insert(signal, action));
    } else {
        // The statics outlast this run, and so must the handler.
        // SAFETY: the program has asked for this very action.
        outside(|| unsafe { libc::sigaction(signal, &action.into(), ptr::null_mut()) });
    }
}

/// Has a byte written to `doorbell` whenever a handler has run in the calling process.
pub(crate) fn add_doorbell(doorbell: Rc<OpenFile>) {
    with(|os| os.processes.owner().signals.doorbells.borrow_mut().push(doorbell));
}

fn ring_doorbells(process: &Process, signal: c_int) {
    let doorbells = process.signals.doorbells.borrow().clone();
    if !doorbells.is_empty() {
        with(|os| os.processes.shared_signals.last_rung.set(Some((process.host, signal))));
    }
    for doorbell in doorbells {
        // If it is full it has been rung already, and if it is closed nobody listens.
        let _ = doorbell.write(&[IoSlice::new(&[1])]);
    }
}
