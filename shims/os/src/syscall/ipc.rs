//! epoll, eventfd, timerfd and pipes.

use std::os::fd::RawFd;
use std::rc::Rc;
use std::time::Duration;

use libc::{O_CLOEXEC, O_NONBLOCK, O_RDWR, c_int, clockid_t, epoll_event, itimerspec};
use sim_kernel::{cpu, process, thread};
use smallvec::SmallVec;

use super::caller::{Caller, Outcome, only, real_file_type};
use super::signal::with_mask;
use super::timers;
use crate::clock::Clock;
use crate::errno::Errno;
use crate::fd::{self, Wait};
use crate::ipc::{self, Epoll, EventFd, Interest, TimerFd};
use crate::memory::Ptr;
use crate::signal::Set;

#[cfg(target_arch = "x86_64")]
pub fn epoll_create(c: Caller<'_>, size: c_int) -> Outcome<RawFd> {
    if size > 0 { epoll_create1(c, 0) } else { Err(Errno::INVAL.into()) }
}

pub fn epoll_create1(_: Caller<'_>, flags: c_int) -> Outcome<RawFd> {
    Ok(fd::open(Epoll::new(), only(flags, O_CLOEXEC)? | O_RDWR))
}

pub fn epoll_ctl(
    c: Caller<'_>,
    set: RawFd,
    operation: c_int,
    fd: RawFd,
    event: Ptr<epoll_event>,
) -> Outcome<()> {
    let set = c.file(set)?;
    let epoll = set.downcast::<Epoll>().ok_or(Errno::INVAL)?;
    let interest =
        || c.read(event).map(|event| Interest { events: event.events, token: event.u64 });
    Ok(match operation {
        _ if c.is_linked && !c.serves(fd) => Err(refuse_real_descriptor(fd)),
        libc::EPOLL_CTL_ADD => epoll.add(fd, interest()?),
        libc::EPOLL_CTL_MOD => epoll.modify(fd, interest()?),
        libc::EPOLL_CTL_DEL => epoll.remove(fd),
        _ => Err(Errno::INVAL),
    }?)
}

fn refuse_real_descriptor(fd: RawFd) -> Errno {
    match real_file_type(fd) {
        None => return Errno::BADF,
        Some(libc::S_IFREG | libc::S_IFDIR) => {}
        Some(_) => sim_kernel::fail(format!(
            "`epoll_ctl` was given descriptor {fd}, which was opened outside the simulation"
        )),
    }
    Errno(libc::EPERM)
}

pub fn epoll_wait(
    c: Caller<'_>,
    set: RawFd,
    out: Ptr<u8>,
    room: c_int,
    millis: c_int,
    mask: Ptr<Set>,
) -> Outcome {
    let set = c.file(set)?;
    let room = usize::try_from(room).ok().filter(|&room| room > 0).ok_or(Errno::INVAL)?;
    let epoll = set.downcast::<Epoll>().ok_or(Errno::INVAL)?;
    let wait = Wait::at_most(u64::try_from(millis).ok().map(Duration::from_millis));
    // An event loop that always has work never blocks, and must not keep the core for ever.
    match wait {
        Wait::Never => thread::yield_now(),
        _ => cpu::catch_up(),
    }
    let mut events = SmallVec::<[_; 16]>::new();
    // The structure is packed on x86-64, and has a gap elsewhere.
    let report = |epoll_event { events: bits, u64: token }| {
        let mut event = [0; size_of::<epoll_event>() / 4];
        event[0] = bits;
        event[event.len() - 2] = token as u32;
        event[event.len() - 1] = (token >> 32) as u32;
        events.push(event);
    };
    let count = with_mask(c, mask, || {
        Ok(if process::is_dead() { 0 } else { epoll.wait(room, wait, report)? })
    })?;
    c.write_all(out.field(0), &events).map(|()| count)
}

pub fn eventfd2(_: Caller<'_>, count: u32, flags: c_int) -> Outcome<RawFd> {
    let counter = Rc::new(EventFd::new(count.into(), flags & libc::EFD_SEMAPHORE != 0));
    Ok(fd::open(counter, only(flags & !libc::EFD_SEMAPHORE, O_CLOEXEC | O_NONBLOCK)? | O_RDWR))
}

pub fn pipe2(c: Caller<'_>, ends: Ptr<[RawFd; 2]>, flags: c_int) -> Outcome<()> {
    c.write(ends, &ipc::pipe(only(flags, O_CLOEXEC | O_NONBLOCK)?))
}

pub fn timerfd_create(_: Caller<'_>, id: clockid_t, flags: c_int) -> Outcome<RawFd> {
    let timer = Rc::new(TimerFd::new(Clock::of(id).ok_or(Errno::INVAL)?));
    Ok(fd::open(timer, only(flags, O_CLOEXEC | O_NONBLOCK)? | O_RDWR))
}

pub fn timerfd_settime(
    c: Caller<'_>,
    fd: RawFd,
    flags: c_int,
    new: Ptr<itimerspec>,
    old: Ptr<itimerspec>,
) -> Outcome<()> {
    let file = c.file(fd)?;
    let file = file.downcast::<TimerFd>().ok_or(Errno::INVAL)?;
    timers::set(c, file.timer(), flags, new, old).map(|()| file.clear())
}

pub fn timerfd_gettime(c: Caller<'_>, fd: RawFd, out: Ptr<itimerspec>) -> Outcome<()> {
    c.write(out, &timers::get(c.file(fd)?.downcast::<TimerFd>().ok_or(Errno::INVAL)?.timer()))
}
