//! C's buffers as Rust's. C allows a null pointer with a length of 0; a slice does not.

use std::ffi::c_void;
use std::io::{IoSlice, IoSliceMut};
use std::slice;

use libc::iovec;
use sim_os::fd::{Errno, Result};

/// # Safety
///
/// `start` must be null, or valid for reading `count` items throughout `'a`.
pub(crate) unsafe fn array<'a, T>(start: *const T, count: usize) -> Result<&'a [T]> {
    if count == 0 {
        return Ok(&[]);
    }
    check(start, count)?;
    // SAFETY: as the caller promises.
    Ok(unsafe { slice::from_raw_parts(start, count) })
}

/// # Safety
///
/// `start` must be null, or valid for writing `count` items throughout `'a`.
pub(crate) unsafe fn array_mut<'a, T>(start: *mut T, count: usize) -> Result<&'a mut [T]> {
    if count == 0 {
        return Ok(&mut []);
    }
    check(start, count)?;
    // SAFETY: as the caller promises.
    Ok(unsafe { slice::from_raw_parts_mut(start, count) })
}

fn check<T>(start: *const T, count: usize) -> Result<()> {
    let is_possible = !start.is_null() && count <= isize::MAX as usize / size_of::<T>();
    if is_possible { Ok(()) } else { Err(Errno(libc::EFAULT)) }
}

/// # Safety
///
/// As for [`array`].
pub(crate) unsafe fn one<'a>(buffer: *const c_void, length: usize) -> Result<IoSlice<'a>> {
    // SAFETY: as the caller promises.
    unsafe { array(buffer.cast(), length) }.map(IoSlice::new)
}

/// # Safety
///
/// As for [`array_mut`].
pub(crate) unsafe fn one_mut<'a>(buffer: *mut c_void, length: usize) -> Result<IoSliceMut<'a>> {
    // SAFETY: as the caller promises.
    unsafe { array_mut(buffer.cast(), length) }.map(IoSliceMut::new)
}

/// # Safety
///
/// `vectors` must hold `count` vectors, each of which is fit for [`one`].
pub(crate) unsafe fn many<'a>(vectors: *const iovec, count: usize) -> Result<Vec<IoSlice<'a>>> {
    // SAFETY: as the caller promises.
    unsafe { list(vectors, count)?.iter().map(|each| one(each.iov_base, each.iov_len)).collect() }
}

/// # Safety
///
/// `vectors` must hold `count` vectors, each of which is fit for [`one_mut`].
pub(crate) unsafe fn many_mut<'a>(
    vectors: *const iovec,
    count: usize,
) -> Result<Vec<IoSliceMut<'a>>> {
    // SAFETY: as the caller promises.
    unsafe { list(vectors, count)?.iter().map(|v| one_mut(v.iov_base, v.iov_len)).collect() }
}

unsafe fn list<'a>(vectors: *const iovec, count: usize) -> Result<&'a [iovec]> {
    if count > libc::UIO_MAXIOV as usize {
        return Err(Errno::INVAL);
    }
    // SAFETY: as the caller promises.
    unsafe { array(vectors, count) }
}
