//! epoll, eventfd, timerfd and pipes.

use std::ffi::{c_int, c_uint};
use std::rc::Rc;
use std::time::Duration;

use libc::{O_CLOEXEC, O_NONBLOCK, O_RDWR, clockid_t, epoll_event, itimerspec, sigset_t};
use sim_kernel::{clock, cpu, process, thread};
use sim_os::clock::Clock;
use sim_os::fd::{self, Description, Errno, Result, Wait};
use sim_os::ipc::{self, Epoll, EventFd, Interest, Setting, TimerFd};

use crate::real::{answer, door, refuse};
use crate::time::{duration, store, time_left, to_timespec};

door! {
    fn epoll_create(size: c_int) -> c_int {
        if size > 0 { fd::open(Epoll::new(), O_RDWR) } else { refuse(Errno::INVAL) }
    }

    fn epoll_create1(flags: c_int) -> c_int {
        answer(only(flags, O_CLOEXEC).map(|flags| fd::open(Epoll::new(), flags | O_RDWR)))
    }

    fn epoll_ctl(set: c_int, operation: c_int, fd: c_int, event: *mut epoll_event) -> c_int
    where (fd::is_simulated(set)) {
        // SAFETY: the caller gives an event, or null.
        let event = unsafe { event.as_ref() };
        answer(on(set, |epoll| control(epoll, operation, fd, event)).map(|()| 0))
    }

    fn epoll_wait(set: c_int, events: *mut epoll_event, room: c_int, timeout_ms: c_int) -> c_int
    where (fd::is_simulated(set)) {
        // SAFETY: the caller gives room for that many events.
        answer(unsafe { wait(set, events, room, timeout_ms) })
    }

    fn epoll_pwait(
        set: c_int,
        events: *mut epoll_event,
        room: c_int,
        timeout_ms: c_int,
        _signals: *const sigset_t,
    ) -> c_int where (fd::is_simulated(set)) {
        // SAFETY: the caller gives room for that many events.
        answer(unsafe { wait(set, events, room, timeout_ms) })
    }

    fn eventfd(count: c_uint, flags: c_int) -> c_int {
        let semaphore = flags & libc::EFD_SEMAPHORE != 0;
        let flags = only(flags & !libc::EFD_SEMAPHORE, O_CLOEXEC | O_NONBLOCK);
        let counter = Rc::new(EventFd::new(count.into(), semaphore));
        answer(flags.map(|flags| fd::open(counter, flags | O_RDWR)))
    }

    fn eventfd_read(fd: c_int, count: *mut u64) -> c_int where (fd::is_simulated(fd)) {
        // SAFETY: the caller gives room for a count.
        unsafe { libc::read(fd, count.cast(), size_of::<u64>()) }.min(0) as c_int
    }

    fn eventfd_write(fd: c_int, count: u64) -> c_int where (fd::is_simulated(fd)) {
        // SAFETY: the count is a local.
        unsafe { libc::write(fd, (&raw const count).cast(), size_of::<u64>()) }.min(0) as c_int
    }

    fn pipe(ends: *mut [c_int; 2]) -> c_int {
        // SAFETY: the caller gives room for two descriptors.
        unsafe { pipe2(ends, 0) }
    }

    fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
        let flags = only(flags, O_CLOEXEC | O_NONBLOCK);
        // SAFETY: the caller gives room for two descriptors.
        answer(flags.and_then(|flags| unsafe { store(ends, ipc::pipe(flags)) }))
    }

    fn timerfd_create(id: clockid_t, flags: c_int) -> c_int {
        match (Clock::of(id), only(flags, O_CLOEXEC | O_NONBLOCK)) {
            (Some(clock), Ok(flags)) => fd::open(TimerFd::new(clock), flags | O_RDWR),
            _ => refuse(Errno::INVAL),
        }
    }

    fn timerfd_settime(
        fd: c_int,
        flags: c_int,
        new: *const itimerspec,
        old: *mut itimerspec,
    ) -> c_int where (fd::is_simulated(fd)) {
        answer(on(fd, |timer: &TimerFd| {
            // SAFETY: the caller gives a setting, and room for the old one or null.
            unsafe {
                let new = setting(timer.clock(), flags, new.as_ref().ok_or(Errno(libc::EFAULT))?)?;
                let _ = store(old, to_itimerspec(timer.setting()));
                timer.set(new);
            }
            Ok(0)
        }))
    }

    fn timerfd_gettime(fd: c_int, out: *mut itimerspec) -> c_int where (fd::is_simulated(fd)) {
        // SAFETY: the caller gives room for a setting.
        answer(on(fd, |timer: &TimerFd| unsafe { store(out, to_itimerspec(timer.setting())) }))
    }
}

fn only(flags: c_int, allowed: c_int) -> Result<c_int> {
    if flags & !allowed == 0 { Ok(flags) } else { Err(Errno::INVAL) }
}

/// Calls `call` with the description behind `fd`, which must be a `T`.
fn on<T: Description, R>(fd: c_int, call: impl FnOnce(&T) -> Result<R>) -> Result<R> {
    call(fd::get(fd)?.downcast().ok_or(Errno::INVAL)?)
}

fn control(epoll: &Epoll, operation: c_int, fd: c_int, event: Option<&epoll_event>) -> Result<()> {
    if !fd::is_simulated(fd) {
        return Err(refuse_real_descriptor(fd));
    }
    let interest = event.map(|event| Interest { events: event.events, token: event.u64 });
    let interest = interest.ok_or(Errno(libc::EFAULT));
    match operation {
        libc::EPOLL_CTL_ADD => epoll.add(fd, interest?),
        libc::EPOLL_CTL_MOD => epoll.modify(fd, interest?),
        libc::EPOLL_CTL_DEL => epoll.remove(fd),
        _ => Err(Errno::INVAL),
    }
}

fn refuse_real_descriptor(fd: c_int) -> Errno {
    match real_file_type(fd) {
        None => Errno::BADF,
        Some(libc::S_IFREG | libc::S_IFDIR) => Errno(libc::EPERM),
        Some(_) => {
            sim_kernel::fail(format!(
                "`epoll_ctl` was given descriptor {fd}, which was opened outside the simulation"
            ));
            Errno(libc::EPERM)
        }
    }
}

/// The `S_IF*` bits of a real descriptor, if it is open.
pub(crate) fn real_file_type(fd: c_int) -> Option<libc::mode_t> {
    let mut status = std::mem::MaybeUninit::uninit();
    // SAFETY: a successful `fstat` fills `status` in.
    sim_kernel::outside(|| unsafe {
        let open = libc::fstat(fd, status.as_mut_ptr()) == 0;
        open.then(|| status.assume_init().st_mode & libc::S_IFMT)
    })
}

unsafe fn wait(
    set: c_int,
    events: *mut epoll_event,
    room: c_int,
    timeout_ms: c_int,
) -> Result<c_int> {
    let room = usize::try_from(room).ok().filter(|&room| room > 0).ok_or(Errno::INVAL)?;
    let wait = Wait::at_most(u64::try_from(timeout_ms).ok().map(Duration::from_millis));
    let mut next = events;
    // SAFETY: at most `room` events are reported.
    let report = |event| unsafe {
        next.write(event);
        next = next.add(1);
    };
    on(set, |epoll: &Epoll| {
        // An event loop that always has work never blocks, and must not keep the core for ever.
        if wait == Wait::Never {
            thread::yield_now()
        } else {
            cpu::catch_up()
        }
        Ok(if process::is_dead() { 0 } else { epoll.wait(room, wait, report) as c_int })
    })
}

fn setting(clock: Clock, flags: c_int, new: &itimerspec) -> Result<Setting> {
    // SAFETY: both are references.
    let (first, interval) = unsafe { (duration(&new.it_value)?, duration(&new.it_interval)?) };
    let absolute = flags & libc::TFD_TIMER_ABSTIME != 0;
    let next = if absolute { clock.when(first) } else { clock::now() + first };
    Ok(Setting { next: (!first.is_zero()).then_some(next), interval })
}

fn to_itimerspec(setting: Setting) -> itimerspec {
    itimerspec {
        it_interval: to_timespec(setting.interval),
        it_value: to_timespec(setting.next.map_or(Duration::ZERO, time_left)),
    }
}
