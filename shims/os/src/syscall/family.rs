//! Waiting for children, process groups and sessions.

use std::os::fd::RawFd;
use std::os::unix::process::ExitStatusExt;
use std::rc::Rc;

use libc::{c_int, idtype_t, pid_t, rusage};

use super::caller::{Caller, Outcome, only};
use crate::errno::{Errno, Result};
use crate::memory::{Plain, Ptr};
use crate::process::Process;
use crate::process::family::{Children, Pidfd, news_of};
use crate::signal::Info;

/// The options that choose between kinds of children. All are of one kind here.
const KINDS: c_int = libc::__WALL | libc::__WCLONE | libc::__WNOTHREAD;
const CHANGES: c_int = libc::WEXITED | libc::WSTOPPED | libc::WCONTINUED;

pub fn wait4(
    c: Caller<'_>,
    pid: pid_t,
    out: Ptr<c_int>,
    options: c_int,
    usage: Ptr<rusage>,
) -> Outcome<pid_t> {
    only(options, libc::WNOHANG | libc::WUNTRACED | libc::WCONTINUED | KINDS)?;
    let process = Process::current();
    let which = match pid {
        -1 => Children::All,
        0 => Children::Group(process.family.group.get()),
        ..0 => Children::Group(pid.wrapping_neg()),
        _ => Children::One(pid),
    };
    let Some((pid, status)) = process.wait(which, options | libc::WEXITED)? else { return Ok(0) };
    c.write_optional(out, &status.into_raw())?;
    c.write_optional(usage, &rusage::zeroed()).map(|()| pid)
}

pub fn waitid(
    c: Caller<'_>,
    kind: idtype_t,
    id: pid_t,
    out: Ptr<Info>,
    options: c_int,
    usage: Ptr<rusage>,
) -> Outcome<()> {
    if only(options, CHANGES | libc::WNOHANG | libc::WNOWAIT | KINDS)? & CHANGES == 0 {
        return Err(Errno::INVAL.into());
    }
    let process = Process::current();
    let which = match kind {
        libc::P_ALL => Children::All,
        libc::P_PID if id > 0 => Children::One(id),
        libc::P_PGID if id == 0 => Children::Group(process.family.group.get()),
        libc::P_PGID if id > 0 => Children::Group(id),
        libc::P_PIDFD => Children::One(pid_behind(c, id)?),
        _ => return Err(Errno::INVAL.into()),
    };
    let never_blocks = kind == libc::P_PIDFD && c.file(id)?.status().nonblocking();
    let info =
        match process.wait(which, if never_blocks { options | libc::WNOHANG } else { options })? {
            Some((pid, status)) => news_of(libc::SIGCHLD, pid, status),
            None if options & libc::WNOHANG == 0 => return Err(Errno::AGAIN.into()),
            None => Info::zeroed(),
        };
    c.write_optional(out, &info).and(c.write_optional(usage, &rusage::zeroed()))
}

pub fn pidfd_open(_: Caller<'_>, pid: pid_t, flags: c_int) -> Outcome<RawFd> {
    if pid <= 0 {
        return Err(Errno::INVAL.into());
    }
    Ok(find(pid)?.open_pidfd(only(flags, libc::O_NONBLOCK)?))
}

pub fn pidfd_send_signal(c: Caller<'_>, fd: RawFd, number: c_int) -> Outcome<()> {
    super::signal::kill(c, pid_behind(c, fd)?, number)
}

pub fn getpgid(_: Caller<'_>, pid: pid_t) -> Outcome<pid_t> {
    Ok(find(pid)?.family.group.get())
}

pub fn getsid(_: Caller<'_>, pid: pid_t) -> Outcome<pid_t> {
    Ok(find(pid)?.family.session.get())
}

pub fn setpgid(_: Caller<'_>, pid: pid_t, group: pid_t) -> Outcome<()> {
    let (own, process) = (Process::current().pid, find(pid)?);
    match group {
        ..0 => Err(Errno::INVAL.into()),
        _ if own != process.pid && own != process.parent.get() => Err(Errno(libc::ESRCH).into()),
        _ => Ok(process.join_group(group)?),
    }
}

pub fn setsid(_: Caller<'_>) -> Outcome<pid_t> {
    Ok(Process::current().start_session()?)
}

/// The caller is 0.
fn find(pid: pid_t) -> Result<Rc<Process>> {
    if pid == 0 { Ok(Process::current()) } else { super::signal::neighbour(pid) }
}

fn pid_behind(c: Caller<'_>, fd: RawFd) -> Result<pid_t> {
    c.file(fd).ok().and_then(|file| Some(file.downcast::<Pidfd>()?.pid)).ok_or(Errno::BADF)
}
