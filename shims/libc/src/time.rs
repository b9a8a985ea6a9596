//! Clocks and sleeps.

use std::ffi::{c_int, c_uint};
use std::time::Duration;

use libc::{clock_t, clockid_t, time_t, timespec, tm, useconds_t};
use sim_kernel::Time;
use sim_os::clock::{Clock, to_timespec, uptime_at_start};

use crate::real::{door, errno};
use crate::syscall::sys;

const TIME_UTC: c_int = 1;

door! {
    fn clock_gettime(id: clockid_t, out: *mut timespec) -> c_int {
        // SAFETY: the caller gives room for a `timespec`.
        unsafe { sys!(SYS_clock_gettime(id, out)) as c_int }
    } else if (sim_kernel::inside() && Clock::of(id) == Some(Clock::Monotonic)) {
        // The kernel has called an allocator, whose choice of addresses may follow the time.
        let now = sim_kernel::progress().map_or(Time::ZERO, |progress| progress.now);
        // SAFETY: the caller gives room for a `timespec`.
        unsafe { out.write(to_timespec(uptime_at_start() + now.since_start())) };
        0
    }

    fn time(out: *mut time_t) -> time_t {
        let seconds = read(libc::CLOCK_REALTIME).tv_sec;
        // SAFETY: the caller gives room for a `time_t`, or null.
        unsafe { crate::real::store(out, seconds) };
        seconds
    }

    fn timespec_get(out: *mut timespec, base: c_int) -> c_int where (base == TIME_UTC) {
        // SAFETY: the caller gives room for a `timespec`.
        if unsafe { clock_gettime(libc::CLOCK_REALTIME, out) } == 0 { base } else { 0 }
    }

    fn clock() -> clock_t {
        let used = read(libc::CLOCK_PROCESS_CPUTIME_ID);
        used.tv_sec * 1_000_000 + used.tv_nsec / 1000
    }

    fn clock_nanosleep(id: clockid_t, flags: c_int, length: *const timespec, left: *mut timespec) -> c_int {
        // SAFETY: the caller gives a `timespec`, and room for another or null.
        if unsafe { sys!(SYS_clock_nanosleep(id, flags, length, left)) } == 0 { 0 } else { errno() }
    }

    fn localtime_r(time: *const time_t, out: *mut tm) -> *mut tm {
        // SAFETY: the caller meant to call this very function.
        in_own_zone(|| unsafe { localtime_r::real(time, out) })
    }

    fn localtime(time: *const time_t) -> *mut tm {
        // SAFETY: the caller meant to call this very function.
        in_own_zone(|| unsafe { localtime::real(time) })
    }

    fn mktime(date: *mut tm) -> time_t {
        // SAFETY: the caller meant to call this very function.
        in_own_zone(|| unsafe { mktime::real(date) })
    }

    fn usleep(microseconds: useconds_t) -> c_int {
        let length = to_timespec(Duration::from_micros(microseconds.into()));
        // SAFETY: the length is a local.
        unsafe { sys!(SYS_nanosleep(&raw const length)) as c_int }
    }

    fn sleep(seconds: c_uint) -> c_uint {
        let mut length = to_timespec(Duration::from_secs(seconds.into()));
        // SAFETY: the length is a local.
        let slept = unsafe { sys!(SYS_nanosleep(&raw const length, &raw mut length)) } == 0;
        if slept { 0 } else { length.tv_sec as c_uint }
    }
}

fn read(id: clockid_t) -> timespec {
    let mut reading = timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: there is room for the answer.
    unsafe { clock_gettime(id, &mut reading) };
    reading
}

/// glibc keeps the zone of whichever host asked first, and reads `TZ` without a door.
fn in_own_zone<T>(call: impl FnOnce() -> T) -> T {
    unsafe extern "C" {
        safe fn tzset();
    }
    sim_os::env::get(c"TZ");
    sim_kernel::outside(|| {
        tzset();
        call()
    })
}
