//! Sending, catching and awaiting signals. No simulated program can signal a real process.

use std::future::pending;
use std::os::fd::RawFd;
use std::rc::Rc;

use libc::{c_int, pid_t, timespec};
use sim_kernel::{clock, cpu};

use super::caller::{Caller, Outcome, Stop, only, real};
use crate::clock::from_timespec;
use crate::errno::{Errno, Restart, Result};
use crate::memory::Ptr;
use crate::net::{Kind, Socket};
use crate::process::{Process, Thread};
use crate::signal::{self, Action, Info, Set, SignalFd, Stack};
use crate::{fd, with};

const NO_SUCH_PROCESS: Errno = Errno(libc::ESRCH);

pub fn sigaction(c: Caller<'_>, number: c_int, new: Ptr<Action>, old: Ptr<Action>) -> Outcome<()> {
    if c.is_linked && signal::is_fault(number) {
        return Err(Stop::PASS);
    }
    let (process, new) = (Process::current(), c.read_optional(new)?);
    if !(1..=signal::LAST).contains(&number) || new.is_some() && Set::UNCATCHABLE.contains(number) {
        return Err(Errno::INVAL.into());
    }
    c.write_optional(old, &process.exchange_action(number, new))
}

pub fn sigprocmask(c: Caller<'_>, how: c_int, new: Ptr<Set>, old: Ptr<Set>) -> Outcome<()> {
    let thread = Thread::current();
    let before = thread.mask();
    match (c.read_optional(new)?, how) {
        (None, _) => {}
        (Some(set), libc::SIG_BLOCK) => thread.change_mask(before | set),
        (Some(set), libc::SIG_UNBLOCK) => thread.change_mask(before & !set),
        (Some(set), libc::SIG_SETMASK) => thread.change_mask(set),
        _ => return Err(Errno::INVAL.into()),
    }
    c.write_optional(old, &before)
}

pub fn sigpending(c: Caller<'_>, out: Ptr<Set>) -> Outcome<()> {
    cpu::catch_up();
    let thread = Thread::current();
    c.write(out, &(thread.pending() & thread.mask()))
}

/// A linked thread's handlers run on its own stack whatever this says.
pub fn sigaltstack(c: Caller<'_>, new: Ptr<Stack>, old: Ptr<Stack>) -> Outcome<()> {
    let thread = Thread::current();
    let before = thread.stack();
    match c.read_optional(new)?.map(|new| (new, new.flags & !Stack::AUTO_DISARM)) {
        None => {}
        Some((_, libc::SS_DISABLE)) => thread.set_stack(Stack::default()),
        Some((new, 0 | libc::SS_ONSTACK)) if new.size >= libc::MINSIGSTKSZ => thread.set_stack(new),
        Some((_, 0 | libc::SS_ONSTACK)) => return Err(Errno(libc::ENOMEM).into()),
        Some(_) => return Err(Errno::INVAL.into()),
    }
    c.write_optional(old, &before)
}

pub fn pause(_: Caller<'_>) -> Outcome {
    Ok(crate::block_on("a signal", None, Restart::Never, pending())?.ok_or(Errno::INTR)?)
}

pub fn sigsuspend(c: Caller<'_>, mask: Ptr<Set>) -> Outcome {
    with_mask(c, mask.non_null().ok_or(Errno::FAULT)?, || pause(c))
}

/// Runs `wait` with the mask that its call was given, if any.
pub(super) fn with_mask(c: Caller<'_>, mask: Ptr<Set>, wait: impl FnOnce() -> Outcome) -> Outcome {
    let Some(mask) = c.read_optional(mask)? else { return wait() };
    Thread::current().with_mask(mask, wait, |outcome| *outcome == Err(Errno::INTR.into()))
}

pub fn sigtimedwait(
    c: Caller<'_>,
    wanted: Ptr<Set>,
    out: Ptr<Info>,
    timeout: Ptr<timespec>,
) -> Outcome<c_int> {
    cpu::catch_up();
    let deadline = c.read_optional(timeout)?.map(from_timespec).transpose()?.map(clock::after);
    let info = Thread::current().wait_for_signal(c.read(wanted)?, deadline)?;
    c.write_optional(out, &info).map(|()| info.signal)
}

pub fn signalfd(c: Caller<'_>, fd: RawFd, mask: Ptr<Set>, flags: c_int) -> Outcome<RawFd> {
    let (mask, flags) = (c.read(mask)?, only(flags, libc::O_NONBLOCK | libc::O_CLOEXEC)?);
    let fd = if fd == -1 { fd::open(SignalFd::new(), flags | libc::O_RDWR) } else { fd };
    c.file(fd)?.downcast::<SignalFd>().ok_or(Errno::INVAL)?.set_mask(mask);
    Ok(fd)
}

pub fn kill(_: Caller<'_>, target: pid_t, number: c_int) -> Outcome<()> {
    let info = from_caller(number, libc::SI_USER)?;
    let own = Process::current();
    let is_meant = |other: &Rc<Process>| match target {
        0 => other.family.group.get() == own.family.group.get(),
        -1 => other.pid != own.pid && !other.is_linked(),
        _ => other.family.group.get() == target.wrapping_neg(),
    };
    let targets = match target {
        1.. => vec![neighbour(target)?],
        _ => with(|os| os.processes.of_host(own.host)).into_iter().filter(is_meant).collect(),
    };
    targets.first().ok_or(NO_SUCH_PROCESS)?;
    targets.iter().filter(|_| number != 0).for_each(|process| process.send(info));
    Ok(())
}

/// A `pid` of 0 is the caller's.
pub fn tgkill(_: Caller<'_>, pid: pid_t, tid: pid_t, number: c_int) -> Outcome<()> {
    send(pid, Some(tid), from_caller(number, libc::SI_TKILL)?)
}

/// A `tid` of 0 is any.
pub fn sigqueueinfo(
    c: Caller<'_>,
    pid: pid_t,
    tid: pid_t,
    number: c_int,
    info: Ptr<Info>,
) -> Outcome<()> {
    let mut info = c.read(info)?;
    info.signal = from_caller(number, 0)?.signal;
    send(pid, (tid != 0).then_some(tid), info)
}

fn send(pid: pid_t, tid: Option<pid_t>, info: Info) -> Outcome<()> {
    let process = if pid == 0 { Thread::current().process.clone() } else { neighbour(pid)? };
    match tid.map(|tid| process.thread(tid).ok_or(NO_SUCH_PROCESS)).transpose()? {
        _ if info.signal == 0 => {}
        Some(thread) => thread.send(info),
        None => process.send(info),
    }
    Ok(())
}

/// The process `pid` of the caller's host.
pub(super) fn neighbour(pid: pid_t) -> Result<Rc<Process>> {
    Process::current().neighbour(pid).ok_or(NO_SUCH_PROCESS)
}

/// Also waits for the world to catch up with the caller, who is about to send it.
fn from_caller(number: c_int, code: c_int) -> Result<Info> {
    cpu::catch_up();
    match number {
        _ if sim_kernel::process::is_dead() => Err(NO_SUCH_PROCESS),
        0..=signal::LAST => {
            let sender = &Thread::current().process;
            Ok(Info::new(number, code).sent_by(sender.pid, sender.credentials().0))
        }
        _ => Err(Errno::INVAL),
    }
}

/// Whether this `fcntl` duplicates a real Unix socket other than a standard stream.
///
/// Where statics outlast a process, stock tokio's signal handler writes to a real pair that one of
/// them holds, and each runtime watches a duplicate of its other end.
pub(super) fn copies_signal_socket(fd: RawFd, command: c_int) -> bool {
    let (mut domain, mut length) = (libc::AF_UNSPEC, size_of::<c_int>() as libc::socklen_t);
    let out = (&raw mut domain).cast();
    command == libc::F_DUPFD_CLOEXEC
        && sim_kernel::image::statics() == sim_kernel::Statics::Shared
        && (libc::STDERR_FILENO + 1..fd::FIRST).contains(&fd)
        // SAFETY: `length` is the size of `domain`.
        && real(|| unsafe { libc::getsockopt(fd, libc::SOL_SOCKET, libc::SO_DOMAIN, out, &mut length) })
            .is_ok()
        && domain == libc::AF_UNIX
}

/// Stands in for that duplicate: a socket that is readable once a handler has run on this host.
pub(super) fn open_doorbell() -> Result<RawFd> {
    let [heard, rung] = Socket::pair(Kind::Stream, libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
    fd::get(rung).map(signal::add_doorbell).map(|()| heard)
}
