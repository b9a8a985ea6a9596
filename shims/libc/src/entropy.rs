//! Random bytes. None of these calls suspends: their callers often hold a process-wide lock.

use std::ffi::{c_int, c_uint, c_void};

use sim_os::entropy;

use crate::real::{door, refuse};

const GETENTROPY_MAX_BYTES: usize = 256;

door! {
    fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
        if flags & !(libc::GRND_NONBLOCK | libc::GRND_RANDOM | libc::GRND_INSECURE) != 0 {
            return refuse(libc::EINVAL);
        }
        if buffer.is_null() && length > 0 {
            return refuse(libc::EFAULT);
        }
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { fill(buffer, length) };
        length as isize
    }

    fn getentropy(buffer: *mut c_void, length: usize) -> c_int {
        if length > GETENTROPY_MAX_BYTES {
            return refuse(libc::EIO);
        }
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { getrandom(buffer, length, 0) }.min(0) as c_int
    }

    fn arc4random_buf(buffer: *mut c_void, length: usize) {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { fill(buffer, length) }
    }

    fn arc4random() -> u32 {
        draw() as u32
    }

    fn arc4random_uniform(bound: u32) -> u32 {
        ((u128::from(draw()) * u128::from(bound)) >> u64::BITS) as u32
    }
}

fn draw() -> u64 {
    let mut bytes = [0; 8];
    entropy::fill(&mut bytes);
    u64::from_le_bytes(bytes)
}

unsafe fn fill(buffer: *mut c_void, length: usize) {
    if length > 0 {
        // SAFETY: the caller gives room for `length` bytes, which are initialised first.
        entropy::fill(unsafe {
            buffer.cast::<u8>().write_bytes(0, length);
            std::slice::from_raw_parts_mut(buffer.cast(), length)
        });
    }
}
