//! The way from a door to the table of system calls, and on to the real kernel.

use std::ffi::c_long;

use sim_kernel::is_callable;
use sim_os::syscall::{Caller, Outcome, Stop, serve};

use crate::real::{real_syscall, refuse};
use crate::{bridge, futex};

#[unsafe(no_mangle)]
unsafe extern "C" fn syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> isize {
    let arguments = [a, b, c, d, e, f];
    // SAFETY: the caller gives the arguments that the system call requires.
    unsafe {
        match number {
            libc::SYS_futex => futex::across_the_border(arguments, make),
            _ if is_callable() => make(number, arguments),
            // That door knows when bytes must repeat even here.
            libc::SYS_getrandom => libc::getrandom(a as _, b, c as _),
            _ => real_syscall(number, arguments),
        }
    }
}

/// Makes a system call from a simulated thread, and reports it as C does.
///
/// # Safety
///
/// The arguments are what the call requires.
pub(crate) unsafe fn make(number: c_long, mut arguments: [usize; 6]) -> isize {
    // SAFETY: as the caller promises. A detour means the same as the path that it replaces.
    unsafe {
        let detours = match attempt(number, arguments) {
            Ok(result) => return result as isize,
            Err(Stop::Failed(errno)) => return refuse(errno),
            Err(Stop::Pass(detours)) => detours,
        };
        detours.iter().for_each(|(position, path)| arguments[*position] = path.as_ptr() as usize);
        match bridge::may_block(number, arguments) {
            true => bridge::aside(|| real_syscall(number, arguments)),
            false => real_syscall(number, arguments),
        }
    }
}

/// Makes a system call unless it is the real kernel's.
///
/// # Safety
///
/// The arguments are what the call requires.
#[inline]
pub(crate) unsafe fn attempt(number: c_long, arguments: [usize; 6]) -> Outcome {
    // SAFETY: as the caller promises.
    unsafe {
        match bridge::takes(number, arguments) {
            true => Err(Stop::PASS),
            false => serve(Caller::linked(), number, bridge::translated(number, arguments)),
        }
    }
}

/// The six arguments of a call, from as many as it has.
macro_rules! words {
    ($($word:expr),*) => {{
        let [a, b, c, d, e, f, ..] = [$($word as usize,)* 0, 0, 0, 0, 0, 0];
        [a, b, c, d, e, f]
    }};
}
pub(crate) use words;

/// `sys!(SYS_close(fd))` is [`make`].
macro_rules! sys {
    ($number:ident($($word:expr),*)) => {
        $crate::syscall::make(libc::$number, $crate::syscall::words!($($word),*))
    };
}
pub(crate) use sys;
