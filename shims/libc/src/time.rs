//! Clocks and sleeps.

use std::ffi::{c_int, c_uint, c_void};
use std::time::Duration;

use libc::{clock_t, clockid_t, rusage, time_t, timespec, timeval, useconds_t};
use sim_kernel::{Time, host, thread};
use sim_os::clock::Clock;
use sim_os::fd::{Errno, Result};

use crate::real::{answer, door, refuse};

door! {
    fn clock_gettime(id: clockid_t, out: *mut timespec) -> c_int {
        // SAFETY: the caller gives room for a `timespec`.
        answer(reading(id).and_then(|reading| unsafe { store(out, to_timespec(reading)) }))
    } else if (sim_kernel::inside() && Clock::of(id) == Some(Clock::Monotonic)) {
        // The kernel has called an allocator, whose choice of addresses may follow the time.
        let now = sim_kernel::progress().map_or(Time::ZERO, |progress| progress.now);
        // SAFETY: the caller gives room for a `timespec`.
        answer(unsafe { store(out, to_timespec(Clock::Monotonic.at(now))) })
    }

    fn clock_getres(id: clockid_t, out: *mut timespec) -> c_int {
        if Clock::of(id).is_none() && !counts_cpu_time(id) {
            return refuse(Errno::INVAL);
        }
        // SAFETY: the caller gives room for a `timespec`, or null.
        let _ = unsafe { store(out, to_timespec(Duration::from_nanos(1))) };
        0
    }

    fn gettimeofday(out: *mut timeval, zone: *mut [c_int; 2]) -> c_int {
        // SAFETY: the caller gives room for each, or null.
        let _ = unsafe { (store(out, to_timeval(read(Clock::Wall))), store(zone, [0; 2])) };
        0
    }

    fn time(out: *mut time_t) -> time_t {
        let seconds = read(Clock::Wall).as_secs() as time_t;
        // SAFETY: the caller gives room for a `time_t`, or null.
        let _ = unsafe { store(out, seconds) };
        seconds
    }

    fn timespec_get(out: *mut timespec, base: c_int) -> c_int where (base == TIME_UTC) {
        // SAFETY: the caller gives room for a `timespec`.
        unsafe { store(out, to_timespec(read(Clock::Wall))) }.map_or(0, |_| base)
    }

    fn clock() -> clock_t {
        cpu_time().as_micros() as clock_t
    }

    fn getrusage(who: c_int, out: *mut rusage) -> c_int {
        // SAFETY: `rusage` holds only integers.
        let mut usage: rusage = unsafe { std::mem::zeroed() };
        if who != libc::RUSAGE_CHILDREN {
            usage.ru_utime = to_timeval(cpu_time());
        }
        // SAFETY: the caller gives room for a `rusage`.
        answer(unsafe { store(out, usage) })
    }

    // A simulated program is not root, and must never set the clock of the real machine.
    fn clock_settime(_id: clockid_t, _reading: *const timespec) -> c_int {
        refuse(libc::EPERM)
    }

    fn settimeofday(_reading: *const timeval, _zone: *const c_void) -> c_int {
        refuse(libc::EPERM)
    }

    fn clock_nanosleep(
        id: clockid_t,
        flags: c_int,
        length: *const timespec,
        _left: *mut timespec,
    ) -> c_int {
        // SAFETY: the caller gives a `timespec`.
        let (Some(clock), Ok(length)) = (Clock::of(id), unsafe { duration(length) }) else {
            return libc::EINVAL;
        };
        let absolute = flags & libc::TIMER_ABSTIME != 0;
        thread::sleep(if absolute { time_left(clock.when(length)) } else { length });
        0
    }

    fn nanosleep(length: *const timespec, _left: *mut timespec) -> c_int {
        // SAFETY: the caller gives a `timespec`.
        answer(unsafe { duration(length) }.map(thread::sleep).map(|()| 0))
    }

    fn usleep(microseconds: useconds_t) -> c_int {
        thread::sleep(Duration::from_micros(microseconds.into()));
        0
    }

    fn sleep(seconds: c_uint) -> c_uint {
        thread::sleep(Duration::from_secs(seconds.into()));
        0
    }
}

const TIME_UTC: c_int = 1;

fn reading(id: clockid_t) -> Result<Duration> {
    match Clock::of(id) {
        Some(clock) => Ok(read(clock)),
        None if counts_cpu_time(id) => Ok(cpu_time()),
        None => Err(Errno::INVAL),
    }
}

fn read(clock: Clock) -> Duration {
    clock.at(sim_kernel::clock::read())
}

fn counts_cpu_time(id: clockid_t) -> bool {
    matches!(id, libc::CLOCK_PROCESS_CPUTIME_ID | libc::CLOCK_THREAD_CPUTIME_ID)
}

/// A loop that spins on CPU time ends too, because this is charged as a reading of the clock.
fn cpu_time() -> Duration {
    sim_kernel::clock::read();
    host::cpu_time(host::current())
}

pub(crate) fn time_left(deadline: Time) -> Duration {
    deadline.since_start().saturating_sub(sim_kernel::clock::now().since_start())
}

/// Writes a result for the caller.
///
/// # Safety
///
/// `out` is null or has room for a `T`.
pub(crate) unsafe fn store<T>(out: *mut T, value: T) -> Result<c_int> {
    if out.is_null() {
        return Err(Errno(libc::EFAULT));
    }
    // SAFETY: it is not null.
    unsafe { out.write_unaligned(value) };
    Ok(0)
}

/// # Safety
///
/// `length` is null or points to a `timespec`.
pub(crate) unsafe fn duration(length: *const timespec) -> Result<Duration> {
    // SAFETY: as the caller promises.
    let length = unsafe { length.as_ref() }.ok_or(Errno(libc::EFAULT))?;
    match (u64::try_from(length.tv_sec), u32::try_from(length.tv_nsec)) {
        (Ok(seconds), Ok(nanos @ 0..1_000_000_000)) => Ok(Duration::new(seconds, nanos)),
        _ => Err(Errno::INVAL),
    }
}

/// The moment at which the clock `id` shows `reading`. Null, or the end of time, is never.
///
/// # Safety
///
/// `reading` is null or points to a `timespec`.
pub(crate) unsafe fn deadline(id: clockid_t, reading: *const timespec) -> Result<Option<Time>> {
    let clock = Clock::of(id).ok_or(Errno::INVAL)?;
    // SAFETY: as the caller promises.
    match unsafe { reading.as_ref() } {
        None => Ok(None),
        Some(reading) if reading.tv_sec < 0 => Ok(Some(Time::ZERO)),
        // SAFETY: it is a reference.
        Some(reading) => Ok(Some(clock.when(unsafe { duration(reading) }?))),
    }
    .map(|deadline| deadline.filter(|&deadline| deadline != Time::MAX))
}

pub(crate) fn to_timespec(duration: Duration) -> timespec {
    timespec { tv_sec: duration.as_secs() as time_t, tv_nsec: duration.subsec_nanos().into() }
}

fn to_timeval(duration: Duration) -> timeval {
    timeval { tv_sec: duration.as_secs() as time_t, tv_usec: duration.subsec_micros().into() }
}
