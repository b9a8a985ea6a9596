//! The timers that send signals.

use libc::{c_int, clockid_t, itimerspec, timeval};

use super::caller::{Caller, Outcome, unsupported};
use crate::clock::{Clock, finer, from_timespec, to_timespec, to_timeval};
use crate::errno::{Errno, Result};
use crate::ipc::{Base, CpuClock, Timer};
use crate::memory::Ptr;
use crate::process::Process;
use crate::signal::{self, timers::Notice};

/// A `struct itimerval`: the interval, then the time left.
type Coarse = [timeval; 2];

#[cfg(target_arch = "x86_64")]
pub fn alarm(_: Caller<'_>, seconds: u32) -> Outcome<u64> {
    use std::time::Duration;
    let timer = Process::current().interval_timer(libc::ITIMER_REAL)?;
    let (left, _) = timer.left();
    timer.set(Duration::from_secs(seconds.into()), false, Duration::ZERO);
    Ok((left + Duration::from_millis(500)).as_secs().max((!left.is_zero()).into()))
}

pub fn getitimer(c: Caller<'_>, which: c_int, out: Ptr<Coarse>) -> Outcome<()> {
    setitimer(c, which, Ptr::at(0), out)
}

pub fn setitimer(c: Caller<'_>, which: c_int, new: Ptr<Coarse>, old: Ptr<Coarse>) -> Outcome<()> {
    let length = |given| from_timespec(finer(given));
    let new = c
        .read_optional(new)?
        .map(|[interval, first]| Result::Ok((length(first)?, length(interval)?)));
    let (new, process) = (new.transpose()?, Process::current());
    let timer = process.interval_timer(which)?;
    let is_armed = new.is_some_and(|(first, _)| !first.is_zero());
    if is_armed && which != libc::ITIMER_REAL && process.is_linked() {
        return Err(unsupported("setitimer on CPU time").into());
    }
    let (left, interval) = timer.left();
    new.inspect(|&(first, interval)| timer.set(first, false, interval));
    c.write_optional(old, &[interval, left].map(to_timeval))
}

/// A `struct sigevent` begins with its value, its signal, its kind and its thread.
pub fn timer_create(c: Caller<'_>, id: clockid_t, event: Ptr<u64>, out: Ptr<c_int>) -> Outcome<()> {
    let process = Process::current();
    let base = match Clock::of(id) {
        Some(clock) => Base::Host(process.host, clock),
        None => {
            Base::Cpu(CpuClock::of(id)?.ok_or_else(|| unsupported("timer_create on CPU time"))?)
        }
    };
    let mut notice = Notice { signal: libc::SIGALRM, value: None, thread: None };
    if let Some(value) = c.read_optional(event)? {
        let [signal, kind, tid]: [c_int; 3] = c.read(event.field(size_of::<u64>()))?;
        notice = Notice { signal, value: Some(value), thread: None };
        match kind {
            libc::SIGEV_NONE => notice.signal = 0,
            libc::SIGEV_THREAD => return Err(unsupported("timer_create with SIGEV_THREAD").into()),
            _ if !(1..=signal::LAST).contains(&signal) => return Err(Errno::INVAL.into()),
            libc::SIGEV_SIGNAL => {}
            libc::SIGEV_THREAD_ID if process.thread(tid).is_some() => notice.thread = Some(tid),
            _ => return Err(Errno::INVAL.into()),
        }
    }
    c.write(out, &process.add_timer(base, notice))
}

pub fn timer_settime(
    c: Caller<'_>,
    id: c_int,
    flags: c_int,
    new: Ptr<itimerspec>,
    old: Ptr<itimerspec>,
) -> Outcome<()> {
    set(c, &*Process::current().timer(id)?, flags, new, old)
}

pub fn timer_gettime(c: Caller<'_>, id: c_int, out: Ptr<itimerspec>) -> Outcome<()> {
    c.write(out, &get(&*Process::current().timer(id)?))
}

/// Overruns are told in the signal's `si_overrun` alone.
pub fn timer_getoverrun(_: Caller<'_>, id: c_int) -> Outcome<()> {
    Ok(Process::current().timer(id).map(drop)?)
}

pub fn timer_delete(_: Caller<'_>, id: c_int) -> Outcome<()> {
    Ok(Process::current().remove_timer(id)?)
}

pub(super) fn set(
    c: Caller<'_>,
    timer: &Timer,
    flags: c_int,
    new: Ptr<itimerspec>,
    old: Ptr<itimerspec>,
) -> Outcome<()> {
    let new = c.read(new)?;
    let (first, interval) = (from_timespec(new.it_value)?, from_timespec(new.it_interval)?);
    c.write_optional(old, &get(timer))?;
    timer.set(first, flags & libc::TIMER_ABSTIME != 0, interval);
    Ok(())
}

pub(super) fn get(timer: &Timer) -> itimerspec {
    let (left, interval) = timer.left();
    itimerspec { it_interval: to_timespec(interval), it_value: to_timespec(left) }
}
