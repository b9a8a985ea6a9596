//! Address space.

use crate::outside;

/// Maps `size` zeroed bytes that take no memory until touched, at `preferred` if that is free.
pub(crate) fn reserve(preferred: usize, size: usize) -> *mut u8 {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
    let hint = std::ptr::without_provenance_mut(preferred);
    // SAFETY: without MAP_FIXED, a new anonymous mapping replaces nothing.
    let start = outside(|| unsafe { libc::mmap(hint, size, access, flags, -1, 0) });
    assert!(
        start != libc::MAP_FAILED,
        "the simulator could not reserve {size} bytes of address space \
         (see `ulimit -v` and `vm.max_map_count`): {}",
        std::io::Error::last_os_error()
    );
    start.cast()
}

/// Makes memory zero, if possible by giving its pages back. Linux refuses those that are locked.
///
/// # Safety
/// It is private and anonymous, and nothing in it is in use.
pub(super) unsafe fn clear(start: *mut u8, length: usize) {
    // SAFETY: as the caller promises, and only whole pages are given back.
    crate::outside(|| unsafe {
        let page = libc::getauxval(libc::AT_PAGESZ) as usize;
        if !length.is_multiple_of(page)
            || libc::madvise(start.cast(), length, libc::MADV_DONTNEED) != 0
        {
            start.write_bytes(0, length);
        }
    });
}
