//! What a program can learn about its machine: its name and its cores.

use std::ffi::{c_char, c_int, c_long};

use libc::{cpu_set_t, pid_t, utsname};
use sim_kernel::{host, thread};
use sim_os::fd::{Errno, Result};

use crate::real::{answer, door, refuse};

door! {
    fn gethostname(out: *mut c_char, room: usize) -> c_int {
        // SAFETY: the caller gives `room` bytes.
        let whole = unsafe { copy_name(host::name(host::current()).as_bytes(), out, room) };
        if whole { 0 } else { refuse(libc::ENAMETOOLONG) }
    }

    fn uname(out: *mut utsname) -> c_int {
        // SAFETY: the caller gives room for a `utsname`, which the real call has checked.
        unsafe {
            let result = uname::real(out);
            if result == 0 {
                let name = &mut (*out).nodename;
                name.fill(0);
                gethostname(name.as_mut_ptr(), name.len() - 1);
            }
            result
        }
    }

    fn sysconf(name: c_int) -> c_long
    where (matches!(name, libc::_SC_NPROCESSORS_ONLN | libc::_SC_NPROCESSORS_CONF)) {
        cores() as c_long
    }

    fn get_nprocs() -> c_int {
        cores() as c_int
    }

    fn get_nprocs_conf() -> c_int {
        cores() as c_int
    }

    fn sched_getaffinity(_thread: pid_t, size: usize, out: *mut cpu_set_t) -> c_int {
        // SAFETY: the caller gives `size` bytes.
        answer(unsafe { all_cores(size, out) })
    }

    // A host's cores are all alike, and the real thread must stay free to move.
    fn sched_setaffinity(_thread: pid_t, _size: usize, _cores: *const cpu_set_t) -> c_int {
        0
    }

    fn sched_getcpu() -> c_int {
        0
    }

    fn sched_yield() -> c_int {
        thread::yield_now();
        0
    }
}

fn cores() -> usize {
    host::cores(host::current())
}

/// # Safety
///
/// `out` has room for `size` bytes.
pub(crate) unsafe fn all_cores(size: usize, out: *mut cpu_set_t) -> Result<c_int> {
    let (cores, bytes) = (cores(), out.cast::<u8>());
    if size < cores.div_ceil(8) {
        return Err(Errno::INVAL);
    }
    for at in 0..size {
        let bits = cores.saturating_sub(at * 8).min(8);
        // SAFETY: it is within `size`.
        unsafe { bytes.add(at).write(((1u16 << bits) - 1) as u8) };
    }
    Ok(0)
}

/// Copies as much of `name` and its NUL as fits, and tells whether that was all.
///
/// # Safety
///
/// `out` has room for `room` bytes.
pub(crate) unsafe fn copy_name(name: &[u8], out: *mut c_char, room: usize) -> bool {
    for (at, &byte) in name.iter().chain(&[0]).take(room).enumerate() {
        // SAFETY: it is within `room`.
        unsafe { out.add(at).write(byte as c_char) };
    }
    name.len() < room
}
