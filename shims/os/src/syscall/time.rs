//! Clocks and sleeps.

use std::future::pending;
use std::time::Duration;

use libc::{c_int, clockid_t, rusage, timespec, timeval};
use sim_kernel::host;

use super::caller::{Caller, Outcome};
use crate::clock::{Clock, Deadline, from_timespec, to_timespec, to_timeval};
use crate::errno::{Errno, Restart};
use crate::memory::{Plain, Ptr};
use crate::process::about::ticks;

pub fn clock_gettime(c: Caller<'_>, id: clockid_t, out: Ptr<timespec>) -> Outcome<()> {
    match Clock::of(id) {
        Some(clock) => c.write(out, &to_timespec(read(clock))),
        None if counts_cpu_time(id) => c.write(out, &to_timespec(cpu_time())),
        None => Err(Errno::INVAL.into()),
    }
}

pub fn clock_getres(c: Caller<'_>, id: clockid_t, out: Ptr<timespec>) -> Outcome<()> {
    if Clock::of(id).is_none() && !counts_cpu_time(id) {
        return Err(Errno::INVAL.into());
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
    if who != libc::RUSAGE_CHILDREN {
        usage.ru_utime = to_timeval(cpu_time());
    }
    c.write(out, &usage)
}

pub fn times(c: Caller<'_>, out: Ptr<[u64; 4]>) -> Outcome<u64> {
    c.write_optional(out, &[ticks(cpu_time()), 0, 0, 0]).map(|()| ticks(read(Clock::Monotonic)))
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

fn counts_cpu_time(id: clockid_t) -> bool {
    // Those of other processes and threads are negative. With both low bits, one is a device's.
    matches!(id, libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID)
        || id < 0 && id & 3 != 3
}

/// A loop that spins on CPU time ends too, because this is charged as a reading of the clock.
fn cpu_time() -> Duration {
    sim_kernel::clock::read();
    host::cpu_time(host::current())
}
