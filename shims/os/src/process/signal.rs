//! Signals sent to a host's process.
//!
//! A signal goes to the process's [`Listener`]s if it ever made one. Failing that it goes to the
//! handler that the program installed with `sigaction`, which is a static like any other and so is
//! shared by all hosts. Failing that, Linux's default action is taken.

use std::collections::BTreeMap;
use std::io::IoSlice;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::{mem, ptr};

use libc::{c_int, c_void, siginfo_t};
use sim_kernel::task::Spawn;
use sim_kernel::{End, HostId, cpu, host, inside, is_isolated, outside, process, wake_later};

use super::Process;
use crate::fd::OpenFile;
use crate::with;

/// Receives one kind of signal. Several that arrive between two polls count as one.
#[derive(Debug)]
pub struct Listener {
    pid: libc::pid_t,
    signal: c_int,
    id: u64,
}

/// Starts to listen. From now until it ends, the calling process is spared the default action.
pub fn listen(signal: c_int) -> Listener {
    cpu::catch_up();
    let process = with(|os| os.processes.owner());
    let signals = &mut *process.signals.borrow_mut();
    signals.last_id += 1;
    signals.listeners.entry(signal).or_default().insert(signals.last_id, Inbox::default());
    Listener { pid: process.pid, signal, id: signals.last_id }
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
        f(Process::by_pid(self.pid)?.signals.borrow_mut().listeners.get_mut(&self.signal)?)
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        if inside() {
            self.with_inboxes(|inboxes| inboxes.remove(&self.id));
        }
    }
}

/// Sends `signal` to the process of `host`, if it is up.
pub fn send(host: HostId, signal: c_int) {
    cpu::catch_up();
    if !host::is_up(host) || process::is_dead() {
        return;
    }
    if signal == libc::SIGCONT {
        host::resume(host);
    }
    if with(|os| os.processes.main(host).signals.borrow_mut().deliver(signal)) {
        return;
    }
    match Handler::installed(signal) {
        Some(handler) => drop(Spawn::new().name("signal handler").host(host).spawn(async move {
            handler.call(signal);
            ring_doorbells(signal);
        })),
        None => take_default_action(host, signal),
    }
}

/// Notes that the calling process has set `signal` to `SIG_IGN`, or has taken that back.
pub fn set_ignored(signal: c_int, ignored: bool) {
    let Some(bit) = bit_of(signal) else { return };
    let process = Process::current();
    let mask = &mut process.signals.borrow_mut().ignored;
    *mask = if ignored { *mask | bit } else { *mask & !bit };
}

/// Whether code brings `signal` on itself. Those end the real process, and their handlers belong to
/// Rust's runtime and to the harness.
pub fn is_fault(signal: c_int) -> bool {
    use libc::{SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    matches!(signal, SIGABRT | SIGBUS | SIGFPE | SIGILL | SIGSEGV | SIGSYS | SIGTRAP)
}

/// Whether the real process uses `signal` for its watchdog, which ticks in real time. The program's
/// handler for it is then only [remembered](exchange_alarm_action).
pub fn is_the_watchdogs(signal: c_int) -> bool {
    signal == libc::SIGALRM && is_isolated()
}

/// The program's action for the watchdog's signal, which becomes `new` if there is one.
pub fn exchange_alarm_action(new: Option<libc::sigaction>) -> libc::sigaction {
    with(|os| {
        let signals = &mut *os.processes.shared_signals.borrow_mut();
        let old = signals.alarm_action;
        signals.alarm_action = new.or(old);
        // SAFETY: zeroes are the default action.
        old.unwrap_or(unsafe { mem::zeroed() })
    })
}

/// Has a byte written to `doorbell` whenever a handler has run in the calling process.
pub fn add_doorbell(doorbell: Rc<OpenFile>) {
    with(|os| os.processes.owner().signals.borrow_mut().doorbells.push(doorbell));
}

fn ring_doorbells(signal: c_int) {
    with(|os| {
        os.processes.shared_signals.borrow_mut().last_handled = Some((host::current(), signal))
    });
    let doorbells = Process::current().signals.borrow().doorbells.clone();
    for doorbell in doorbells {
        // If it is full it has been rung already, and if it is closed nobody listens.
        let _ = doorbell.write(&[IoSlice::new(&[1])]);
    }
}

fn take_default_action(host: HostId, signal: c_int) {
    match signal {
        // Rust's runtime ignores SIGPIPE before `main`.
        libc::SIGCHLD | libc::SIGCONT | libc::SIGPIPE | libc::SIGURG | libc::SIGWINCH => {}
        libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU => host::pause(host),
        // The status that a shell, and so a supervisor, reports for a death by signal.
        _ => host::stop(host, End::Exit(128 + signal)),
    }
}

fn bit_of(signal: c_int) -> Option<u64> {
    let catchable = !matches!(signal, libc::SIGKILL | libc::SIGSTOP);
    1u64.checked_shl(u32::try_from(signal).ok()?.checked_sub(1)?).filter(|_| catchable)
}

/// A function that the real process has installed for a signal.
struct Handler(libc::sighandler_t);

impl Handler {
    fn installed(signal: c_int) -> Option<Self> {
        let address = match signal {
            _ if is_fault(signal) => return None,
            _ if is_the_watchdogs(signal) => exchange_alarm_action(None).sa_sigaction,
            // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only reads.
            _ => outside(|| unsafe {
                let mut action: libc::sigaction = mem::zeroed();
                libc::sigaction(signal, ptr::null(), &mut action);
                action.sa_sigaction
            }),
        };
        (address != libc::SIG_DFL && address != libc::SIG_IGN).then_some(Self(address))
    }

    fn call(self, signal: c_int) {
        type Function = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
        // SAFETY: it was installed to be called like this; a handler without `SA_SIGINFO` ignores
        // the last two arguments. Zeroes are valid for both structures.
        unsafe {
            let (mut info, mut context): (siginfo_t, libc::ucontext_t) = mem::zeroed();
            info.si_signo = signal;
            mem::transmute::<usize, Function>(self.0)(signal, &mut info, (&raw mut context).cast());
        }
    }
}

#[derive(Default)]
struct Inbox {
    arrived: bool,
    waker: Option<Waker>,
}

/// How one process takes signals.
#[derive(Default)]
pub(super) struct Signals {
    last_id: u64,
    listeners: BTreeMap<c_int, BTreeMap<u64, Inbox>>,
    ignored: u64,
    doorbells: Vec<Rc<OpenFile>>,
}

impl Signals {
    pub(super) fn inherited(&self) -> Self {
        Self { ignored: self.ignored, ..Self::default() }
    }

    pub(super) fn process_ended(self) {
        // Dropping a waker may drop a task and its listener, which must not happen in here.
        let inboxes = self.listeners.into_values().flat_map(BTreeMap::into_values);
        inboxes.filter_map(|inbox| inbox.waker).for_each(wake_later);
    }

    /// Returns whether that has dealt with the signal.
    fn deliver(&mut self, signal: c_int) -> bool {
        let Some(bit) = bit_of(signal) else { return false };
        let Some(inboxes) = self.listeners.get_mut(&signal) else { return self.ignored & bit != 0 };
        for inbox in inboxes.values_mut() {
            inbox.arrived = true;
            inbox.waker.take().into_iter().for_each(wake_later);
        }
        true
    }
}

/// What all hosts have in common, because handlers are statics.
#[derive(Default)]
pub(super) struct Shared {
    last_handled: Option<(HostId, c_int)>,
    alarm_action: Option<libc::sigaction>,
}

impl Shared {
    pub(super) fn notes(&self) -> Vec<String> {
        let note = |(host, signal)| {
            format!(
                "signal {signal}, sent to {:?}, went to a handler that all hosts share, so their \
                 listeners heard it too; `cargo sim test` keeps tokio's signals apart",
                host::name(host)
            )
        };
        self.last_handled.map(note).into_iter().collect()
    }
}
