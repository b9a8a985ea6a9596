//! Clocks and sleeps.

use std::future::pending;
use std::time::Duration;

use libc::{c_int, clockid_t, rusage, timespec, timeval};
use sim_kernel::host;

use super::caller::{Caller, Outcome};
use crate::clock::{Clock, Deadline, from_timespec, to_timespec, to_timeval};
use crate::errno::{Errno, Restart, Result};
use crate::ipc::CpuClock;
use crate::memory::{Plain, Ptr};
use crate::process::about::ticks;

pub fn clock_gettime(c: Caller<'_>, id: clockid_t, out: Ptr<timespec>) -> Outcome<()> {
    let reading = Clock::of(id).map_or_else(|| cpu_time(id), |clock| Ok(read(clock)))?;
    c.write(out, &to_timespec(reading))
}

pub fn clock_getres(c: Caller<'_>, id: clockid_t, out: Ptr<timespec>) -> Outcome<()> {
    if Clock::of(id).is_none() {
        CpuClock::of(id)?;
    }
    c.write_optional(out, &to_timespec(Duration::from_nanos(1)))
}

pub fn gettimeofday(c: Caller<'_>, out: Ptr<timeval>, zone: Ptr<[c_int; 2]>) -> Outcome<()> {
    c.write_optional(out, &to_timeval(read(Clock::Wall))).and(c.write_optional(zone, &[0; 2]))
}

#[cfg(target_arch = "x86_64")]
pub fn time(c: Caller<'_>, out: Ptr<u64>) -> Outcome<u64> {
    let seconds = read(Clock::Wall).as_secs();
    c.write_optional(out, &seconds).map(|()| seconds)
}

pub fn getrusage(c: Caller<'_>, who: c_int, out: Ptr<rusage>) -> Outcome<()> {
    let mut usage = rusage::zeroed();
    usage.ru_utime = to_timeval(match who {
        libc::RUSAGE_CHILDREN => Duration::ZERO,
        libc::RUSAGE_THREAD => cpu_time(libc::CLOCK_THREAD_CPUTIME_ID)?,
        _ => cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID)?,
    });
    c.write(out, &usage)
}

pub fn times(c: Caller<'_>, out: Ptr<[u64; 4]>) -> Outcome<u64> {
    let used = ticks(cpu_time(libc::CLOCK_PROCESS_CPUTIME_ID)?);
    c.write_optional(out, &[used, 0, 0, 0]).map(|()| ticks(read(Clock::Monotonic)))
}

pub fn clock_nanosleep(
    c: Caller<'_>,
    id: clockid_t,
    flags: c_int,
    length: Ptr<timespec>,
    left: Ptr<timespec>,
) -> Outcome<()> {
    let (clock, length) = (Clock::of(id).ok_or(Errno::INVAL)?, from_timespec(c.read(length)?)?);
    let absolute = flags & libc::TIMER_ABSTIME != 0;
    let now = || Clock::Monotonic.at(sim_kernel::clock::now());
    let end = now().saturating_add(length);
    let deadline =
        if absolute { Deadline::at(clock, length) } else { Deadline::at(Clock::Monotonic, end) };
    let slept = crate::block_on("a sleep to end", deadline, Restart::Never, pending::<()>());
    if slept.is_err() && !absolute {
        c.write_optional(left, &to_timespec(end.saturating_sub(now())))?;
    }
    Ok(slept.map(drop)?)
}

fn read(clock: Clock) -> Duration {
    clock.at(sim_kernel::clock::read())
}

/// A loop that spins on CPU time ends too, because this is charged as a reading of the clock.
fn cpu_time(id: clockid_t) -> Result<Duration> {
    sim_kernel::clock::read();
    Ok(CpuClock::of(id)?.map_or_else(|| host::cpu_time(host::current()), |clock| clock.used()))
}
