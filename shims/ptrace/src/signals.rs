//! Acting on the signals of a program. They are queued by `sim-os`, and taken at each stop.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::c_int;
use sim_os::fd::Errno;
use sim_os::signal::{Action, Effect, Info, Set, Stack, is_fault};

use crate::program::Phase;
use crate::traced::{Fault, Traced};
use crate::tracee::{Call, Frame};

/// The wait status of a process that has been continued.
const CONTINUED: c_int = 0xffff;

/// Takes the signals that are due. `cut_short` is the call that one of them has ended, and how.
pub(crate) fn deliver(traced: &Traced, mut cut_short: Option<(Call, Errno)>) {
    let Traced { thread, program, tracee, .. } = traced;
    forget_handled_fault(traced);
    loop {
        stay_stopped(traced);
        let is_due = thread.has_signal() && !program.dismisses(thread.tid);
        let Some(info) = is_due.then(|| thread.take_signal(thread.due())).flatten() else {
            break;
        };
        let (signal, action) = (info.signal, program.process.action(info.signal));
        let is_own = is_fault(signal) && info.pid == program.process.pid;
        // That is `abort`. A handler for a fault often ends by raising it again.
        let is_raised = is_own && info.code == libc::SI_TKILL;
        program.has_faulted.update(|has| has || is_raised);
        if action.catches() {
            if let Some((call, Errno::RESTART)) = cut_short.take() {
                match action.has(libc::SA_RESTART) {
                    true => tracee.repeat(call),
                    false => tracee.answer(Err(libc::EINTR)),
                }
            }
            enter_handler(traced, action, info);
            if is_raised {
                note_fault(traced, signal);
            }
        } else if action.ignores(signal) {
        } else if Effect::of(signal) == Effect::Stop {
            program.enter(Phase::Stopped);
            program.process.report(ExitStatus::from_raw(libc::W_STOPCODE(signal)));
        } else if is_own && program.has_faulted.get() {
            program.crash(signal);
        } else {
            program.enter(Phase::Exiting(ExitStatus::from_raw(signal)));
        }
    }
    match cut_short {
        // Without a handler, the program never learns of it.
        Some((call, _)) => tracee.repeat(call),
        None => thread.forget_deadline(),
    }
    thread.take_saved_mask().inspect(|&mask| thread.set_mask(mask));
}

/// Acts on the fault of an instruction, which can be neither blocked nor ignored.
pub(crate) fn fault(traced: &Traced, signal: c_int, code: c_int, address: u64) {
    let action = traced.program.process.action(signal);
    traced.program.has_faulted.set(true);
    if action.catches() && !traced.thread.mask().contains(signal) {
        enter_handler(traced, action, Info::new(signal, code).at(address));
        note_fault(traced, signal);
    } else {
        traced.program.crash(signal);
    }
}

/// The thread has just entered the handler of a `signal` that it has brought on itself.
fn note_fault(Traced { fault, thread, tracee, .. }: &Traced, signal: c_int) {
    let frame = tracee.registers().rsp;
    let words = tracee.read_words(frame).ok().filter(|_| !thread.mask().contains(signal));
    let stack = Some(thread.stack()).filter(|stack| stack.holds(frame));
    let floor = stack.map_or(0, |stack| stack.base as u64);
    fault.update(|outer| outer.or(Some(Fault { signal, floor, frame, words })));
}

/// A handler may be left by a jump, which shows only in the mask or on the stack.
fn forget_handled_fault(Traced { fault, thread, tracee, .. }: &Traced) {
    let is_inside = |&Fault { signal, floor, frame, words }: &Fault| {
        let is_intact = |words| tracee.read_words(frame).is_ok_and(|now| now == words);
        (floor..=frame).contains(&tracee.registers().rsp)
            && words.map_or(thread.mask().contains(signal), is_intact)
    };
    fault.update(|fault| fault.filter(is_inside));
}

/// `exit_group`. From the handler of a fault, that is a crash.
pub(crate) fn exit(traced: &Traced, status: ExitStatus) {
    forget_handled_fault(traced);
    if let Some(Fault { signal, .. }) = traced.fault.get() {
        let cause = ExitStatus::from_raw(signal);
        traced.program.blame(format_args!("crashed with {cause}, and exited from its handler"));
    }
    traced.program.enter(Phase::Exiting(status));
}

/// `rt_sigreturn`.
pub(crate) fn come_back(Traced { thread, program, tracee, fault, .. }: &Traced) {
    fault.update(|fault| fault.filter(|fault| tracee.registers().rsp < fault.frame));
    let Ok((mask, stack)) = tracee.leave_handler() else { return program.crash(libc::SIGSEGV) };
    thread.set_mask(mask);
    if stack.flags & Stack::AUTO_DISARM != 0 {
        thread.set_stack(stack);
    }
}

fn enter_handler(Traced { thread, program, tracee, .. }: &Traced, action: Action, info: Info) {
    let stack = thread.stack();
    let is_free = stack.flags & libc::SS_DISABLE == 0 && !stack.holds(tracee.registers().rsp);
    let switch_to =
        (is_free && action.has(libc::SA_ONSTACK)).then(|| (stack.base + stack.size) as u64);
    let mask = thread.take_saved_mask().unwrap_or(thread.mask());
    if tracee.enter_handler(&Frame { action, info, mask, stack, switch_to }).is_err() {
        return program.crash(libc::SIGSEGV);
    }
    let itself = if action.has(libc::SA_NODEFER) { Set::EMPTY } else { Set::of(info.signal) };
    thread.set_mask(thread.mask() | action.mask | itself);
    if action.has(libc::SA_RESETHAND) {
        program.process.set_action(info.signal, Action::default());
    }
    if stack.flags & Stack::AUTO_DISARM != 0 {
        thread.set_stack(Stack::default());
    }
}

/// Waits while the program is stopped. It hears only `SIGCONT` and `SIGKILL` meanwhile.
fn stay_stopped(Traced { thread, program, .. }: &Traced) {
    while program.phase() == Phase::Stopped {
        if thread.pending().contains(libc::SIGKILL) {
            program.enter(Phase::Running);
        } else if thread.pending().contains(libc::SIGCONT) {
            program.enter(Phase::Running);
            program.process.report(ExitStatus::from_raw(CONTINUED));
        } else {
            thread.take_signal(Set::of(libc::SIGSTOP));
            let is_over = program.until(|| program.phase() != Phase::Stopped);
            thread.suspend("`SIGCONT`", !Set::of(libc::SIGCONT), is_over);
        }
    }
}
