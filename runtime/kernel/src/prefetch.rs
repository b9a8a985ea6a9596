//! Fetching into the processor's cache what is about to be needed. A wrong guess does no harm.

/// Starts fetching `bytes` from `start` on.
#[inline(always)]
pub(crate) fn fetch<T: ?Sized>(start: *const T, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for offset in (0..bytes + 56).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: every x86-64 processor has the instruction, and it takes any address.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.cast::<i8>().wrapping_add(offset)) };
    }
    let _ = (start, bytes);
}
