//! Leading the unwinder through copies of the executable, which the loader knows nothing of.

use std::ffi::c_void;

use sim_image::original_address;

use crate::real::real;

/// What the addresses in a frame's description are relative to.
#[repr(C)]
pub(crate) struct Bases {
    text: usize,
    data: usize,
    function: usize,
}

real! {
    fn _Unwind_Find_FDE(address: usize, bases: *mut Bases) -> usize;
    fn _Unwind_GetIP(context: *mut c_void) -> usize;
}

/// A copy has the original's descriptions of frames, at the same distance as its code.
#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_Find_FDE(address: usize, bases: *mut Bases) -> usize {
    let original = original_address(address);
    let distance = address.wrapping_sub(original);
    // SAFETY: the caller gives room for the bases, which are set if a description is found.
    unsafe {
        let description = _Unwind_Find_FDE::real(original, bases);
        if description == 0 {
            return 0;
        }
        (*bases).function = (*bases).function.wrapping_add(distance);
        description.wrapping_add(distance)
    }
}

/// Backtraces come here, and can name only the original's addresses. Unwinding does not.
#[unsafe(no_mangle)]
unsafe extern "C" fn _Unwind_GetIP(context: *mut c_void) -> usize {
    // SAFETY: the caller meant to call this very function.
    original_address(unsafe { _Unwind_GetIP::real(context) })
}
