//! Random bytes. None of these calls suspends: their callers often hold a process-wide lock.

use std::cell::Cell;
use std::ffi::{c_int, c_uint, c_void};
use std::hash::{DefaultHasher, Hasher};
use std::sync::LazyLock;

use sim_image::Single;
use sim_kernel::{FORK_SERVER_VARIABLE, inside};

use crate::bridge;
use crate::real::{door, refuse};
use crate::syscall::sys;

const GETENTROPY_MAX_BYTES: usize = 256;

door! {
    fn getrandom(buffer: *mut c_void, length: usize, flags: c_uint) -> isize {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { sys!(SYS_getrandom(buffer, length, flags)) }
    } else if (must_repeat() && !buffer.is_null()) {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { fill_without_seed(buffer.cast(), length) }
    }

    fn getentropy(buffer: *mut c_void, length: usize) -> c_int as well if (must_repeat()) {
        if length > GETENTROPY_MAX_BYTES {
            return refuse(libc::EIO);
        }
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { getrandom(buffer, length, 0) }.min(0) as c_int
    }

    fn arc4random_buf(buffer: *mut c_void, length: usize) as well if (must_repeat()) {
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { getrandom(buffer, length, 0) };
    }

    fn arc4random() -> u32 as well if (must_repeat()) {
        draw() as u32
    }

    fn arc4random_uniform(bound: u32) -> u32 as well if (must_repeat()) {
        ((u128::from(draw()) * u128::from(bound)) >> u64::BITS) as u32
    }
}

// C++'s `std::random_device`, for which libstdc++ prefers `rdseed`. It is weak, since a static
// libstdc++ has its own.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".weak _ZNSt13random_device9_M_getvalEv",
    ".type _ZNSt13random_device9_M_getvalEv, @function",
    "_ZNSt13random_device9_M_getvalEv: jmp {}",
    sym draw,
);

/// Whether bytes that no simulation can supply must still be the same every time: they are for an
/// allocator that the kernel has called, or for the state that each seed's process inherits.
fn must_repeat() -> bool {
    // The variable goes before the first fork, by when libtest's own hash maps have come here.
    // SAFETY: the name is a C string.
    static IS_FORK_SERVER: Single<LazyLock<bool>> = Single::new(LazyLock::new(|| unsafe {
        !libc::getenv(FORK_SERVER_VARIABLE.as_ptr()).is_null()
    }));
    inside() && !bridge::exists() || **IS_FORK_SERVER
}

/// Allocates nothing.
///
/// # Safety
/// `buffer` has room for `length` bytes.
unsafe fn fill_without_seed(buffer: *mut u8, length: usize) -> isize {
    thread_local!(static DRAWN: Cell<u64> = const { Cell::new(0) });
    for index in 0..length {
        let mut hasher = DefaultHasher::new();
        hasher.write_u64(DRAWN.replace(DRAWN.get() + 1));
        // SAFETY: the caller gives room for `length` bytes.
        unsafe { buffer.add(index).write(hasher.finish() as u8) };
    }
    length as isize
}

extern "C" fn draw() -> u64 {
    let mut bytes = [0; 8];
    // SAFETY: there is room for them.
    unsafe { getrandom(bytes.as_mut_ptr().cast(), bytes.len(), 0) };
    u64::from_le_bytes(bytes)
}
