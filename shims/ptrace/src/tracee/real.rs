//! The tracer's own system calls.

use std::io;

use libc::c_long;

/// Makes a system call on the real machine.
///
/// # Safety
/// The arguments must be what the call requires.
#[inline]
pub(super) unsafe fn call<const N: usize>(number: c_long, given: [u64; N]) -> io::Result<u64> {
    let mut all = [0; 6];
    all[..N].copy_from_slice(&given);
    let [a, b, c, d, e, f] = all;
    // SAFETY: the caller's promise.
    sim_kernel::outside(|| match unsafe { libc::syscall(number, a, b, c, d, e, f) } {
        -1 => Err(io::Error::last_os_error()),
        result => Ok(result as u64),
    })
}

/// A pointer as an argument of a system call.
pub(super) fn address<T: ?Sized>(pointer: *const T) -> u64 {
    pointer.expose_provenance() as u64
}

/// The bytes of a structure of the kernel's.
///
/// # Safety
/// `T` must have no padding.
pub(super) unsafe fn bytes_of<T: ?Sized>(value: &T) -> &[u8] {
    // SAFETY: without padding, every byte is initialised.
    unsafe { std::slice::from_raw_parts(std::ptr::from_ref(value).cast(), size_of_val(value)) }
}
