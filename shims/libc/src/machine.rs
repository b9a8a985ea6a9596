//! What a program can learn about its machine: its name and its cores.

use std::ffi::{c_char, c_int, c_long};

use libc::{cpu_set_t, pid_t};
use sim_kernel::host;

use crate::bridge;
use crate::real::{door, refuse};
use crate::syscall::sys;

door! {
    fn gethostname(out: *mut c_char, room: usize) -> c_int where (!bridge::is_open()) {
        // SAFETY: the caller gives `room` bytes.
        let whole = unsafe { copy_name(host::name(host::current()).as_bytes(), out, room) };
        if whole { 0 } else { refuse(libc::ENAMETOOLONG) }
    }

    fn sysconf(name: c_int) -> c_long {
        // SAFETY: zeroes are a valid `sysinfo`, and the other calls take no pointers.
        unsafe {
            let mut memory = std::mem::zeroed::<libc::sysinfo>();
            match name {
                libc::_SC_NPROCESSORS_ONLN | libc::_SC_NPROCESSORS_CONF => cores() as c_long,
                libc::_SC_OPEN_MAX => getdtablesize().into(),
                libc::_SC_PHYS_PAGES | libc::_SC_AVPHYS_PAGES => {
                    libc::sysinfo(&mut memory);
                    let bytes = if name == libc::_SC_PHYS_PAGES { memory.totalram } else { memory.freeram };
                    bytes as c_long / sysconf::real(libc::_SC_PAGESIZE)
                }
                _ => sysconf::real(name),
            }
        }
    }

    fn getdtablesize() -> c_int {
        let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
        // SAFETY: there is room for the answer.
        unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
        limit.rlim_cur.try_into().unwrap_or(c_int::MAX)
    }

    fn getpriority(which: c_int, who: c_int) -> c_int {
        // SAFETY: it takes no pointers. Linux counts down from 20, so that no answer is negative.
        20 - unsafe { sys!(SYS_getpriority(which, who)) } as c_int
    }

    fn nice(_increment: c_int) -> c_int {
        0
    }

    fn getloadavg(out: *mut f64, room: c_int) -> c_int {
        let count = room.clamp(0, 3);
        // SAFETY: the caller gives that much room.
        unsafe { out.write_bytes(0, count as usize) };
        count
    }

    fn get_nprocs() -> c_int {
        cores() as c_int
    }

    fn get_nprocs_conf() -> c_int {
        cores() as c_int
    }

    fn sched_getaffinity(thread: pid_t, size: usize, out: *mut cpu_set_t) -> c_int {
        // SAFETY: the caller gives `size` bytes.
        unsafe {
            out.cast::<u8>().write_bytes(0, size);
            sys!(SYS_sched_getaffinity(thread, size, out)).min(0) as c_int
        }
    }

    fn sched_getcpu() -> c_int {
        0
    }
}

fn cores() -> usize {
    host::cores(host::current())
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
