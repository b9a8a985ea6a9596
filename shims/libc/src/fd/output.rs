//! Copies what a host prints to the timeline.

use std::ffi::{c_int, c_void};

use libc::ssize_t;
use sim_kernel::host;
use sim_kernel::trace::{self, Mark};

use super::slices;

/// Whether writes to `fd` belong on a timeline that somebody wants.
#[inline]
pub(super) fn is_traced(fd: c_int) -> bool {
    matches!(fd, libc::STDOUT_FILENO | libc::STDERR_FILENO) && trace::is_on()
}

/// Marks what a real `write` or `writev` took from `buffers`, and passes its result on.
///
/// # Safety
///
/// The buffers must be those that the call was given. They are not looked at if it failed.
pub(super) unsafe fn mark(
    fd: c_int,
    buffers: impl Iterator<Item = (*const c_void, usize)>,
    written: ssize_t,
) -> ssize_t {
    let mut left = usize::try_from(written).unwrap_or(0);
    for (start, length) in buffers.take(if left > 0 { usize::MAX } else { 0 }) {
        // SAFETY: the system has just read these bytes.
        let bytes = unsafe { slices::array(start.cast(), length.min(left)) }.unwrap_or_default();
        let is_error = fd == libc::STDERR_FILENO;
        trace::mark(&Mark::Output { host: host::current(), is_error, bytes });
        left -= bytes.len();
    }
    written
}
