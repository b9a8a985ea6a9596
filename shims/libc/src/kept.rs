//! Calls on a descriptor that has outlived its run.

use std::ffi::{c_int, c_long};

use sim_os::fd;

use crate::real::{errno, real_syscall, set_errno};

/// Makes a call that has just failed again, if its descriptor is such a one.
///
/// # Safety
///
/// The arguments are what the call requires.
#[inline]
pub(crate) unsafe fn retry(number: c_long, mut arguments: [usize; 6]) -> isize {
    let stale = arguments[0] as c_int;
    if !fd::is_simulated(stale) || errno() != libc::EBADF || !takes_a_file(number) {
        return -1;
    }
    let result = match (number, fd::successor(stale)) {
        (libc::SYS_close, _) => -isize::from(!fd::close_kept(stale)),
        (_, Some(real)) => {
            arguments[0] = real as usize;
            // SAFETY: as the caller promises.
            return unsafe { real_syscall(number, arguments) };
        }
        // std asks this when it drops a descriptor, and aborts unless that is open.
        (libc::SYS_fcntl, None) if arguments[1] as c_int == libc::F_GETFD => {
            -isize::from(sim_kernel::inside() && !fd::is_kept(stale))
        }
        (_, None) => -1,
    };
    // Waiting for the lock that real threads share has perhaps changed it.
    set_errno(libc::EBADF);
    result
}

#[inline]
fn takes_a_file(number: c_long) -> bool {
    use libc::*;
    [
        SYS_read,
        SYS_readv,
        SYS_pread64,
        SYS_preadv,
        SYS_write,
        SYS_writev,
        SYS_pwrite64,
        SYS_pwritev,
        SYS_lseek,
        SYS_fsync,
        SYS_fdatasync,
        SYS_ftruncate,
        SYS_fallocate,
        SYS_fstat,
        SYS_statx,
        SYS_fcntl,
        SYS_flock,
        SYS_dup,
        SYS_close,
    ]
    .contains(&number)
}
