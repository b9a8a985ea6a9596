//! Where the loader has put code.

use std::ffi::{c_int, c_void};
use std::ops::Range;

/// The code of the executable or library that has `address` in any of its segments.
pub(crate) fn around(address: usize) -> Range<usize> {
    unsafe extern "C" fn visit(
        object: *mut libc::dl_phdr_info,
        _: usize,
        sought: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes an object with that many headers, and hands back `sought`.
        let (object, headers, sought) = unsafe {
            let object = &*object;
            let headers = std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into());
            (object, headers, &mut *sought.cast::<Range<usize>>())
        };
        let mut segments =
            headers.iter().filter(|header| header.p_type == libc::PT_LOAD).map(|header| {
                let start = object.dlpi_addr.wrapping_add(header.p_vaddr) as usize;
                (start..start + header.p_memsz as usize, header.p_flags & libc::PF_X != 0)
            });
        let is_found = segments.clone().any(|(range, _)| range.contains(&sought.start));
        if let Some((code, _)) = segments.find(|&(_, is_code)| is_found && is_code) {
            *sought = code;
        }
        is_found.into()
    }

    let mut sought = address..address;
    // SAFETY: `visit` is given the pointer that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut sought).cast()) };
    sought
}
