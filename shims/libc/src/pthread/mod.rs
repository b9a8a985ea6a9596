//! POSIX threads. These functions return their error number, and leave `errno` alone.

mod c11;
mod locals;
mod locks;
mod mutex;
mod real_threads;
mod signalling;
mod threads;

use std::ffi::c_int;

use sim_os::fd::Result;

fn code(result: Result<()>) -> c_int {
    result.map_or_else(c_int::from, |()| 0)
}
