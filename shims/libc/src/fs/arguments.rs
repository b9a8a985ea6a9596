//! The pointers that doors are given.
//!
//! These types travel as plain pointers. Whoever makes one vouches for what the pointer
//! refers to during the call, which is why their methods are safe.

use std::ffi::{CStr, c_char};

use sim_os::fd::{Errno, Result};
use sim_os::fs::{Follow, Node};
use sim_os::syscall::Lookup;

const FAULT: Errno = Errno(libc::EFAULT);

/// A path, or null.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub(crate) struct CPath(pub(super) *const c_char);

impl CPath {
    pub(super) fn bytes(&self) -> Result<&[u8]> {
        // SAFETY: the caller of the door gave a C string or null.
        (!self.0.is_null()).then(|| unsafe { CStr::from_ptr(self.0) }.to_bytes()).ok_or(FAULT)
    }

    /// What is there.
    pub(super) fn node(self) -> Result<Node> {
        Lookup::from(Follow::Always).resolve(libc::AT_FDCWD, self.bytes()?)?.node()
    }
}

/// Room for a result, or null.
#[repr(transparent)]
pub(crate) struct Out<T>(*mut T);

impl<T> Out<T> {
    pub(super) fn put(self, value: T) -> Result<()> {
        // SAFETY: the caller of the door gave room for a `T`, or null.
        (!self.0.is_null()).then(|| unsafe { self.0.write_unaligned(value) }).ok_or(FAULT)
    }
}

/// Copies as much of `bytes` as fits in `room`, and says how much that was.
///
/// # Safety
///
/// `out` must have that room.
pub(super) unsafe fn copy_out(bytes: &[u8], out: *mut c_char, room: usize) -> usize {
    let length = bytes.len().min(room);
    // SAFETY: as the caller promises.
    unsafe { out.cast::<u8>().copy_from_nonoverlapping(bytes.as_ptr(), length) };
    length
}

/// Gives `text` as a C string, in `out` or, if that is null, in memory from `malloc`: `room`
/// bytes of it, or if there is no limit as many as it needs.
///
/// # Safety
///
/// `out` must be null or have `room` bytes.
pub(super) unsafe fn string_out(text: &[u8], out: *mut c_char, room: usize) -> Result<*mut c_char> {
    if text.len() >= room {
        return Err(Errno(libc::ERANGE));
    }
    // SAFETY: the text and its NUL fit.
    unsafe {
        let size = if room == usize::MAX { text.len() + 1 } else { room };
        let out = if out.is_null() { libc::malloc(size).cast() } else { out };
        if out.is_null() {
            return Err(Errno(libc::ENOMEM));
        }
        out.add(copy_out(text, out, room)).write(0);
        Ok(out)
    }
}
